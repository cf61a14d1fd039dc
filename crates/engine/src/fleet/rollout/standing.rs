//! Where each Platform stands with respect to the goal.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use platform_api::{Finding, Move, Purpose};

use super::moves::has_failed;
use super::{Health, Member, Rest, Round};
use crate::time::later;

/// How long a wave waits for a Platform that is busy with a change of its own, before it goes on without it. One commit
/// often edits both the Blueprint and a canary.
const PATIENCE: SignedDuration = SignedDuration::from_secs(60);

/// A Platform's place in the rollout.
pub struct Seat<'a> {
    pub member: &'a Member,
    pub wave: usize,
    pub granted: Option<Move>,
    pub standing: Standing,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// It has become Ready on the goal.
    Updated,
    /// It was Ready on the revision being proved, and is not now. It may recover, or turn into a failure.
    Unwell,
    Moving,
    Failed,
    Waiting(Queue),
    Skipped(Skip),
}

/// Those that wait are served in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    /// It is on its way to another revision, and holds a place in the budget already.
    Underway,
    /// A revision that never proved good has broken it.
    Harmed,
    Ready,
    /// It cannot be told to move just now.
    Busy,
}

/// Those that most need attention come first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    /// `upgradeFrom` rules it out, for this reason.
    Blocked(String),
    /// It was not Ready to begin with.
    Broken,
    Resting(Rest),
    Pinned,
}

impl Skip {
    pub fn explain(&self, member: &Member) -> Finding {
        let (reason, message) = match self {
            Self::Blocked(why) => ("UpgradeBlocked", why.clone()),
            Self::Broken => {
                ("NotReady", "it is not Ready; it follows once it is, or once the revision is stable".into())
            }
            Self::Resting(Rest::Suspended) => ("Suspended", "it follows once it is resumed".into()),
            Self::Resting(Rest::Hibernated) => ("Hibernated", "it follows once it wakes".into()),
            Self::Resting(Rest::Deleting) => ("Deleting", "it is being deleted".into()),
            Self::Pinned => ("Pinned", format!("pinned to {}", member.pin.as_deref().unwrap_or_default())),
        };
        Finding { platform: member.id.clone(), reason: reason.into(), message }
    }
}

impl Seat<'_> {
    /// Whether it takes up a place in the budget.
    pub fn is_changing(&self) -> bool {
        let Some(granted) = self.granted.as_ref().filter(|it| it.purpose != Purpose::CatchUp) else { return false };
        !has_failed(granted, self.member) && self.standing != Standing::Waiting(Queue::Harmed)
    }

    /// Whether it was sent back and has not got there.
    pub fn is_going_back(&self) -> bool {
        self.granted.as_ref().is_some_and(|granted| granted.purpose == Purpose::Back)
    }

    /// Whether its failure counts towards `maxFailures`. A refused way back has changed nothing, and others may have one.
    pub fn counts_as_failure(&self) -> bool {
        self.standing == Standing::Failed && !(self.is_going_back() && self.member.health == Health::Refused)
    }

    /// Whether it is broken, and could be given the goal.
    pub fn is_left_broken(&self, round: &Round) -> bool {
        let elsewhere = self.member.following.as_deref().is_some_and(|revision| revision != round.goal());
        self.standing == Standing::Skipped(Skip::Broken) && self.granted.is_none() && elsewhere
    }
}

/// In the order of the Platforms' names.
pub fn seat<'a>(round: &Round<'a>, moves: Vec<Move>) -> Vec<Seat<'a>> {
    let mut moves: HashMap<String, Move> = moves.into_iter().map(|it| (it.platform.clone(), it)).collect();
    let seats = round.inputs.members.iter().map(|member| {
        let granted = moves.remove(&member.id).or_else(|| adopt(round, member));
        let standing = standing(round, member, granted.as_ref());
        Seat { member, wave: round.policy.wave_of(&member.labels), granted, standing }
    });
    let mut seats: Vec<Seat> = seats.collect();
    seats.sort_by_key(|seat| &seat.member.id);

    // With no healthy Platform, the broken ones are the only way to try a revision, which may well be their cure.
    if round.is_proving() && seats.iter().all(|seat| matches!(seat.standing, Standing::Skipped(_) | Standing::Failed)) {
        for seat in seats.iter_mut().filter(|seat| seat.is_left_broken(round)) {
            seat.standing = Standing::Waiting(Queue::Ready);
        }
    }
    if round.is_proving() {
        await_newcomers(round, &mut seats);
    }
    seats
}

/// A wave in which nobody takes part lets a revision through untried. So it waits a little for those that are only
/// coming up: a canary that was applied with the release, or restored without its status.
fn await_newcomers(round: &Round, seats: &mut [Seat]) {
    let mut is_empty = vec![true; round.policy.waves.len()];
    seats.iter().for_each(|seat| is_empty[seat.wave] &= matches!(seat.standing, Standing::Skipped(_)));
    for seat in seats.iter_mut().filter(|seat| is_empty[seat.wave] && seat.standing == Standing::Skipped(Skip::Broken))
    {
        let Member { health, ready_on, since, .. } = seat.member;
        let is_coming_up = *health == Health::Working && ready_on.is_none() && seat.granted.is_none();
        if is_coming_up && is_patient(round, round.inputs.watching_since.max(*since)) {
            seat.standing = Standing::Waiting(Queue::Busy);
        }
    }
}

fn is_patient(round: &Round, since: Timestamp) -> bool {
    !round.has_come(later(since, PATIENCE.min(round.policy.timeout)))
}

/// A Platform may be on its way without a move: it was suspended halfway, or the Blueprint's status was lost.
fn adopt(round: &Round, member: &Member) -> Option<Move> {
    let underway = member.follows(round.target) && !member.has_reached(round.target) && !round.was_broken(member);
    (round.is_proving() && underway && member.pin.is_none() && member.rest.is_none())
        .then(|| super::grant::to_goal(round, member, Purpose::Forward))
}

fn standing(round: &Round, member: &Member, granted: Option<&Move>) -> Standing {
    let goal = round.goal();
    match (&member.pin, member.rest, granted) {
        (Some(_), ..) => return Standing::Skipped(Skip::Pinned),
        (_, Some(rest), _) => return Standing::Skipped(Skip::Resting(rest)),
        (_, _, Some(granted)) if granted.purpose == Purpose::CatchUp => return Standing::Skipped(Skip::Broken),
        (_, _, Some(granted)) if granted.revision == goal => {
            return if has_failed(granted, member) { Standing::Failed } else { Standing::Moving };
        }
        (_, _, None) if member.has_reached(goal) => return arrived(round, member),
        (_, _, None) if member.follows(goal) => return Standing::Skipped(Skip::Broken),
        _ => {}
    }
    let Some(following) = member.following.as_deref() else { return Standing::Skipped(Skip::Broken) };
    let revisions = round.inputs.revisions;
    // A mandatory release counts only once the Platform has been Ready on it.
    let from = member.ready_on.as_deref().unwrap_or(following);
    if let Some(why) = revisions.get(goal).and_then(|goal| revisions.obstacle(from, &goal.release)) {
        return Standing::Skipped(Skip::Blocked(why));
    }
    Standing::Waiting(match granted {
        // It may have begun the other move unseen, and would then seem to have arrived the moment it was redirected.
        Some(granted) if following == goal && !granted.timed_out => Queue::Busy,
        Some(granted) if has_failed(granted, member) => Queue::Harmed,
        Some(granted) if following == granted.revision && member.health == Health::Troubled => Queue::Harmed,
        Some(_) => Queue::Underway,
        None if member.health == Health::Ready => Queue::Ready,
        None if member.health == Health::Working && member.ready_on.is_some() && is_patient(round, member.since) => {
            Queue::Busy
        }
        None if round.is_ahead(following) && !round.was_broken(member) => Queue::Harmed,
        None => return Standing::Skipped(Skip::Broken),
    })
}

/// Until a revision has proved good, whatever befalls a Platform on it is held against it.
fn arrived(round: &Round, member: &Member) -> Standing {
    match member.health {
        _ if !round.is_proving() => Standing::Updated,
        Health::Ready | Health::AwaitingApproval => Standing::Updated,
        _ if round.was_broken(member) => Standing::Skipped(Skip::Broken),
        // The revision cannot have changed, so what is refused is an edit of the Platform's own.
        Health::Refused => Standing::Skipped(Skip::Broken),
        Health::Failed => Standing::Failed,
        _ if round.has_timed_out(member.since) => Standing::Failed,
        Health::Working | Health::Troubled => Standing::Unwell,
    }
}
