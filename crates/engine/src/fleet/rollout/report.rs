//! A Blueprint's status, by kstatus' conventions.

use platform_api::{BlueprintStatus, Condition, Finding, OwnKind, WavePhase, WaveStatus, names};

use super::standing::{Seat, Skip, Standing};
use super::waves::Survey;
use super::{Inputs, Rest, Round, annotation};
use crate::fleet::blueprint::own_kind;
use crate::plan::condition;
use crate::problem::Problem;

const LISTED: usize = 20;
const CANNOT_GO_BACK: &str = "CannotGoBack";

/// How a Blueprint's own kind stands.
#[derive(Clone, Debug, PartialEq)]
pub enum Served {
    /// Instances can be made.
    Yes(OwnKind),
    /// The API server is taking up its CRD.
    Soon(OwnKind),
    /// It cannot be served, for a reason and with a message. Platforms are served all the same.
    No(&'static str, String),
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    Reconciling,
    Stalled,
}

struct Headline(State, &'static str, String);

fn platforms(count: usize) -> String {
    if count == 1 { "1 Platform".into() } else { format!("{count} Platforms") }
}

pub fn failures(seats: &[Seat], survey: &Survey) -> Vec<Finding> {
    let finding = |seat: &Seat| {
        let member = seat.member;
        let (reason, message) = match &seat.granted {
            Some(granted) if !member.follows(&granted.revision) => {
                ("NotPickedUp", "no controller has acted on its move; is its shard running?".into())
            }
            _ if member.health.is_stalled() => (member.reason.as_str(), member.message.clone()),
            _ => ("Timeout", format!("not Ready within rollout.timeout: {}", member.message)),
        };
        let reason = if seat.is_going_back() { CANNOT_GO_BACK } else { reason };
        Finding { platform: member.id.clone(), reason: reason.into(), message }
    };
    let present = seats.iter().filter(|seat| seat.standing == Standing::Failed).map(finding);
    survey.departed.iter().cloned().chain(present).take(LISTED).collect()
}

fn skipped(round: &Round, seats: &[Seat]) -> Vec<Finding> {
    let behind = seats.iter().filter(|seat| seat.member.following.is_some() && !seat.member.follows(round.goal()));
    let found = behind.filter_map(|seat| match &seat.standing {
        Standing::Skipped(skip) if *skip != Skip::Resting(Rest::Deleting) => Some((skip, seat.member)),
        _ => None,
    });
    let mut found: Vec<_> = found.collect();
    found.sort_by_key(|(skip, _)| *skip);
    found.into_iter().take(LISTED).map(|(skip, member)| skip.explain(member)).collect()
}

/// `cause` holds the failures and waves that have just set off a rollback.
pub fn status(
    round: &Round,
    seats: &[Seat],
    mut survey: Survey,
    cause: Option<(Vec<Finding>, Vec<WaveStatus>)>,
) -> BlueprintStatus {
    let mut failures = failures(seats, &survey);
    let headline = if round.rolled_back {
        // The Platforms recover, but why the revision was given up must stay on record.
        let (mut kept, waves) = cause.unwrap_or_else(|| (round.before.failures.clone(), round.before.waves.clone()));
        kept.retain(|finding| finding.reason != CANNOT_GO_BACK);
        let headline = rollback(round, seats, &survey, kept.first(), &failures);
        failures.retain(|finding| finding.reason == CANNOT_GO_BACK);
        kept.truncate(LISTED - failures.len().min(LISTED / 2));
        failures = kept.into_iter().chain(failures).take(LISTED).collect();
        for (index, wave) in survey.waves.iter_mut().enumerate() {
            let stays = |seat: &&Seat| seat.wave == index && !matches!(seat.standing, Standing::Skipped(_));
            wave.updated = seats.iter().filter(stays).filter(|it| it.member.has_reached(round.target)).count() as u32;
            wave.failed = waves.iter().find(|it| it.name == wave.name).map_or(0, |it| it.failed);
            wave.phase = if wave.failed > 0 { WavePhase::Halted } else { WavePhase::Pending };
        }
        headline
    } else {
        forward(round, seats, &survey, &failures)
    };
    let (updated, total) = survey.waves.iter().fold((0, 0), |sum, wave| (sum.0 + wave.updated, sum.1 + wave.total));
    let waves = survey.waves.into_iter().zip(&round.policy.waves);
    let shown = waves.filter(|(wave, policy)| !policy.implied || wave.total + wave.skipped > 0);
    BlueprintStatus {
        revision: Some(round.target.into()),
        started_at: Some(round.started_at()),
        stable_revision: Some(round.stable.into()),
        progress: format!("{updated}/{total}"),
        waves: shown.map(|(wave, _)| wave).collect(),
        failures,
        skipped: skipped(round, seats),
        rolled_back: round.rolled_back,
        status_lost: round.status_lost,
        moves: seats.iter().filter_map(|seat| seat.granted.clone()).collect(),
        ..summary(round.inputs, round.before, headline)
    }
}

fn version<'a>(round: &Round<'a>, revision: &'a str) -> &'a str {
    round.inputs.revisions.get(revision).map_or(revision, |it| &it.release.version)
}

fn first(failures: Option<&Finding>) -> String {
    failures.map(|it| format!("{}: {}", it.platform, it.message)).unwrap_or_default()
}

fn rollback(round: &Round, seats: &[Seat], survey: &Survey, cause: Option<&Finding>, stuck: &[Finding]) -> Headline {
    let (given_up, stable) = (version(round, round.target), version(round, round.stable));
    let count = |test: fn(&Standing) -> bool| seats.iter().filter(|seat| test(&seat.standing)).count();
    let left = count(|it| matches!(it, Standing::Moving | Standing::Waiting(_)));
    let why = format!("{given_up} failed on {}", first(cause));
    if left > 0 && !survey.halted {
        let paused = if round.held { ", paused" } else { "" };
        Headline(State::Reconciling, "RollingBack", format!("returning {} to {stable}{paused}; {why}", platforms(left)))
    } else if stuck.is_empty() {
        Headline(State::Stalled, "RolledBack", format!("went back to {stable}; {why}"))
    } else {
        let stuck = format!(
            "{} cannot go back to {stable}; {}",
            platforms(count(|it| *it == Standing::Failed)),
            first(stuck.first())
        );
        Headline(State::Stalled, "RollbackIncomplete", format!("{stuck}; {why}"))
    }
}

fn forward(round: &Round, seats: &[Seat], survey: &Survey, failures: &[Finding]) -> Headline {
    let version = version(round, round.target);
    let count = |test: fn(&Seat) -> bool| seats.iter().filter(|seat| test(seat)).count();
    let failed = count(|seat| seat.standing == Standing::Failed);
    let stuck = failures.iter().find(|finding| finding.reason == CANNOT_GO_BACK);
    if round.status_lost {
        let fix = format!("once every Platform is back, set {} to a new value", names::RETRY);
        let message = format!("the status was lost before {version} had proved good; to go on {fix}");
        return Headline(State::Stalled, "StatusLost", message);
    }
    if survey.halted {
        let fix = if failed == 0 { format!("; to go on, set {} to a new value", names::RETRY) } else { String::new() };
        let failed = platforms(failed + survey.departed.len());
        let message = format!("{version} failed on {failed}{fix}; {}", first(failures.first()));
        return Headline(State::Stalled, "Halted", message);
    }
    let Some(wave) = survey.current.map(|index| &survey.waves[index]) else {
        if stuck.is_some() {
            return Headline(
                State::Stalled,
                "RollbackIncomplete",
                format!("cannot go back to {version}: {}", first(stuck)),
            );
        }
        let skipped = count(|seat| matches!(seat.standing, Standing::Skipped(_)));
        let updated = platforms(count(|seat| seat.standing == Standing::Updated));
        let rest = [(failed, "failed"), (skipped, "skipped")]
            .map(|(n, what)| if n > 0 { format!(", {n} {what}") } else { String::new() });
        return match round.is_proving() {
            true if round.held => Headline(
                State::Reconciling,
                "Paused",
                format!("{version} is not stable yet, and rollout.paused is set"),
            ),
            true => Headline(State::Ready, "Unproven", format!("no Platform can take {version} yet{}", rest.concat())),
            false => Headline(State::Ready, "RolledOut", format!("{version} is on {updated}{}", rest.concat())),
        };
    };
    let annotate =
        format!("annotate the Blueprint with {}={}", names::APPROVE, wave.approval.as_deref().unwrap_or_default());
    let unwell = seats
        .iter()
        .find(|seat| seat.standing == Standing::Unwell)
        .filter(|it| survey.wary || Some(it.wave) == survey.current);
    let (reason, detail) = match (wave.phase, unwell) {
        _ if round.held => ("Paused", "rollout.paused is set".into()),
        (_, Some(Seat { member, .. })) => {
            ("Progressing", format!("waiting for {} to recover: {}", member.id, member.message))
        }
        (WavePhase::AwaitingApproval, _) => ("AwaitingApproval", format!("to start it, {annotate}")),
        (WavePhase::Soaking, _) => ("Soaking", format!("soaking until {}", wave.soak_until.unwrap_or_default())),
        _ => match seats.iter().find(|seat| seat.is_changing()).filter(|_| wave.updating == 0) {
            Some(seat) => ("Progressing", format!("waiting for {} to finish an earlier move", seat.member.id)),
            None => ("Progressing", format!("{}/{} updated, {} updating", wave.updated, wave.total, wave.updating)),
        },
    };
    Headline(State::Reconciling, reason, format!("{version}, wave {}: {detail}", wave.name))
}

pub fn without_revision(inputs: Inputs, before: &BlueprintStatus) -> BlueprintStatus {
    summary(inputs, before, Headline(State::Stalled, "InvalidSpec", String::new()))
}

fn invalid(problems: &[Problem]) -> (&'static str, String) {
    let mut shown: Vec<String> = problems.iter().take(3).map(Problem::to_string).collect();
    shown.extend((problems.len() > 3).then(|| format!("and {} more", problems.len() - 3)));
    (problems.first().map_or("InvalidSpec", |problem| problem.reason), shown.join(" | "))
}

/// The conditions. What is wrong with the Blueprint itself outranks how its rollout stands.
fn summary(inputs: Inputs, before: &BlueprintStatus, rollout: Headline) -> BlueprintStatus {
    let Inputs { blueprint, members, served, now, .. } = inputs;
    let generation = blueprint.metadata.generation.unwrap_or(0);
    let make = |type_: &str, holds: bool, why: (&str, &str)| -> Condition {
        condition(before.condition(type_), (type_, holds.into()), why, generation, now)
    };
    let invalid = inputs.revision.err().map(invalid);
    let Headline(state, reason, message) = match (&invalid, served, rollout) {
        _ if blueprint.metadata.deletion_timestamp.is_some() => {
            let first =
                members.iter().map(|it| it.id.as_str()).min().map(|id| format!(", such as {id}")).unwrap_or_default();
            let message = format!("it is deleted once nothing uses it; in use by {}{first}", platforms(members.len()));
            Headline(State::Stalled, "InUse", message)
        }
        (Some((reason, message)), ..) => Headline(State::Stalled, reason, message.clone()),
        (_, Some(Served::Soon(api)), Headline(State::Ready, ..)) => Headline(
            State::Reconciling,
            "Progressing",
            format!("waiting for {} to be served", own_kind::qualified(api)),
        ),
        (_, Some(Served::No(_, why)), Headline(State::Ready, reason, message)) => {
            Headline(State::Ready, reason, format!("{message}; {why}"))
        }
        (.., rollout) => rollout,
    };
    let kstatus = [("Ready", State::Ready), ("Reconciling", State::Reconciling), ("Stalled", State::Stalled)];
    let kstatus = kstatus.map(|(type_, it)| {
        make(type_, it == state, (reason, if it == state || type_ == "Ready" { &message } else { "" }))
    });
    let valid = make("Valid", invalid.is_none(), invalid.as_ref().map_or(("Valid", ""), |(reason, it)| (reason, it)));
    let is_served = served.map(|served| match served {
        Served::Yes(api) => make("Served", true, ("Served", &format!("as {}", own_kind::qualified(api)))),
        Served::Soon(_) => make("Served", false, ("Progressing", "the API server is taking up the CRD")),
        Served::No(reason, message) => make("Served", false, (reason, message)),
    });
    BlueprintStatus {
        observed_generation: generation,
        conditions: kstatus.into_iter().chain([valid]).chain(is_served).collect(),
        last_handled_retry: annotation(blueprint, names::RETRY).map(Into::into),
        api: match served {
            Some(Served::Yes(api) | Served::Soon(api)) => Some(api.clone()),
            Some(Served::No(..)) => before.api.clone(),
            None => None,
        },
        ..BlueprintStatus::default()
    }
}
