//! The rollout decision: from a Blueprint and the state of its Platforms to the Blueprint's next status.
//!
//! A Platform changes revision only when `status.moves` tells it to, and a move stays listed until the Platform is
//! Ready there. So the list is the budget, and whoever stores it with a `resourceVersion` precondition keeps that
//! budget through restarts, leader changes and shards. Everything else is worked out afresh each time, but for what
//! must not be forgotten: the stable revision, a halt or rollback, a wave that has started and a soak that has begun.
//!
//! The fleet is headed for one *goal*. While that is a new revision it is *proving*: waves, approvals and soaks apply.
//! When the goal is the stable revision (after a rollout, a revert or a rollback) only the budget does.

mod grant;
mod member;
mod moves;
mod policy;
mod preview;
mod report;
mod standing;
#[cfg(test)]
mod tests;
mod waves;

use std::cell::Cell;

use jiff::{SignedDuration, Timestamp};
use platform_api::{Blueprint, BlueprintStatus, OnFailure, names};

pub use self::member::{Health, Member, Rest};
pub(crate) use self::policy::Policy;
pub use self::preview::{Placement, preview};
pub use self::report::Served;
use self::standing::{Seat, Standing};
use self::waves::Survey;
use crate::fleet::blueprint::revisions::{Revisions, proved_at};
use crate::ledger;
use crate::problem::Problem;
use crate::time::{later, whole_seconds};

/// How long a controller watches before it calls a timeout. What it first sees may date from before an outage.
const WARM_UP: SignedDuration = SignedDuration::from_secs(60);

/// What a decision reads.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    /// The Blueprint, with its stored status.
    pub blueprint: &'a Blueprint,
    /// The name of its spec's revision, or what is wrong with that spec.
    pub revision: Result<&'a str, &'a [Problem]>,
    /// Its revisions.
    pub revisions: &'a Revisions,
    /// Every Platform that names it, in any shard.
    pub members: &'a [&'a Member],
    /// How its own kind stands, if it asks for one.
    pub served: Option<&'a Served>,
    /// Since when the caller has been watching.
    pub watching_since: Timestamp,
    /// The time.
    pub now: Timestamp,
}

/// What was decided.
#[derive(Clone, Debug)]
pub struct Decision {
    /// The Blueprint's status.
    pub status: BlueprintStatus,
    /// When to decide again even if nothing changes. Unset for a settled fleet.
    pub wake_at: Option<Timestamp>,
}

/// Decides one step of a rollout.
pub fn decide(inputs: Inputs) -> Decision {
    let fresh = BlueprintStatus::default();
    let before = inputs.blueprint.status.as_ref().unwrap_or(&fresh);
    let Some(target) = inputs.revision.ok().or(before.revision.as_deref()) else {
        return Decision { status: report::without_revision(inputs, before), wake_at: None };
    };
    let retry = annotation(inputs.blueprint, names::RETRY);
    let retrying = retry.is_some() && retry != before.last_handled_retry.as_deref();
    let is_new = before.revision.as_deref() != Some(target);
    let known = before.stable_revision.as_deref().filter(|name| inputs.revisions.get(name).is_some());
    // A restore drops status; the first revision has nothing to be compared with.
    let stable = known.or(inputs.revisions.last_proved()).unwrap_or(target);
    let rolled_back = before.rolled_back && !is_new && !retrying && stable != target;
    // It may have been halted, and its canaries may not have been restored yet. Only a person can know.
    let status_lost = stable != target && (before.revision.is_none() || before.status_lost && !is_new && !retrying);
    let mut round = Round {
        inputs,
        before,
        policy: Policy::of(&inputs.blueprint.spec.rollout).0,
        target,
        stable,
        rolled_back,
        status_lost,
        afresh: is_new || before.rolled_back && !rolled_back,
        retrying,
        held: inputs.revision.is_err() || inputs.blueprint.spec.rollout.paused || status_lost,
        wake_at: Cell::new(None),
    };

    let mut seats = standing::seat(&round, moves::carry_over(&round));
    let mut survey = waves::survey(&round, &seats);
    let mut cause = None;
    if round.is_proving() && !round.held {
        if survey.halted && round.policy.on_failure == OnFailure::Rollback {
            cause = Some((report::failures(&seats, &survey), survey.waves.clone()));
            round.rolled_back = true;
        } else if has_proved_good(&seats, &survey) {
            round.stable = target;
        }
        if !round.is_proving() {
            seats = standing::seat(&round, seats.into_iter().filter_map(|seat| seat.granted).collect());
            survey = waves::survey(&round, &seats);
        }
    }
    if !round.held && grant::grant(&round, &mut seats, &survey) {
        survey = waves::survey(&round, &seats);
    }
    Decision { status: report::status(&round, &seats, survey, cause), wake_at: round.wake_at.get() }
}

/// A revision that no Platform has run has proved nothing, unless there is none that could ever run it.
fn has_proved_good(seats: &[Seat], survey: &Survey) -> bool {
    let has_run = seats.iter().any(|seat| seat.standing == Standing::Updated);
    survey.current.is_none() && !survey.halted && (has_run || seats.iter().all(|seat| seat.member.pin.is_some()))
}

fn annotation<'a>(blueprint: &'a Blueprint, key: &str) -> Option<&'a str> {
    blueprint.metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// The facts that every stage of one decision shares.
struct Round<'a> {
    inputs: Inputs<'a>,
    before: &'a BlueprintStatus,
    policy: Policy,
    /// The newest valid revision.
    target: &'a str,
    stable: &'a str,
    rolled_back: bool,
    status_lost: bool,
    /// The stored waves are about another attempt.
    afresh: bool,
    retrying: bool,
    /// Paused, invalid or without its status: report, and change nothing.
    held: bool,
    wake_at: Cell<Option<Timestamp>>,
}

impl<'a> Round<'a> {
    fn goal(&self) -> &'a str {
        if self.rolled_back { self.stable } else { self.target }
    }

    fn is_proving(&self) -> bool {
        self.goal() != self.stable
    }

    /// Whether a revision came after the stable one, and has not proved good.
    fn is_ahead(&self, revision: &str) -> bool {
        let number = |name| self.inputs.revisions.get(name).map(|it| it.number);
        let is_later = number(revision) > number(self.stable) && !self.was_stable(revision);
        revision != self.stable && (revision == self.target || is_later)
    }

    fn was_stable(&self, revision: &str) -> bool {
        self.inputs.revisions.0.get(revision).is_some_and(|it| proved_at(it).is_some())
    }

    fn started_at(&self) -> Timestamp {
        self.before.started_at.filter(|_| !self.afresh).unwrap_or(self.now())
    }

    /// Whether a Platform was unready before this rollout, on a revision that had proved good. After an undo, such a
    /// Platform may be on the target without ever having moved.
    fn was_broken(&self, member: &Member) -> bool {
        let on_proved = member.following.as_deref().is_some_and(|revision| self.was_stable(revision));
        member.health != Health::Ready && on_proved && member.since < self.started_at()
    }

    /// The time as status stores it.
    fn now(&self) -> Timestamp {
        whole_seconds(self.inputs.now)
    }

    /// Whether a moment has come. If not, the decision is made again then.
    fn has_come(&self, moment: Timestamp) -> bool {
        if moment > self.inputs.now {
            self.wake_at.set(Some(self.wake_at.get().map_or(moment, |earlier| earlier.min(moment))));
        }
        moment <= self.inputs.now
    }

    fn has_timed_out(&self, since: Timestamp) -> bool {
        let timeout = self.policy.timeout;
        self.has_come(later(since, timeout).max(later(self.inputs.watching_since, timeout.min(WARM_UP))))
    }

    fn is_approved(&self, token: &str) -> bool {
        annotation(self.inputs.blueprint, names::APPROVE).is_some_and(|list| ledger::lists(list, token))
    }
}
