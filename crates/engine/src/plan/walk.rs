//! The walk over a living Platform's graph.
//!
//! A step *passes* when it is Ready for its current spec and all that it depends on passes. Only then does a new spec
//! reach its dependents. The rule is transitive because an unchanged step in the middle proves nothing: its inputs
//! may be about to change, and a finished Job says nothing of the database that it once migrated.

use platform_api::{Phase, StepStatus, names};

use super::inventory::Prior;
use super::object::{Gate, Turn};
use super::outcome::{Cause, Entry, Outcome};
use super::pass::Pass;
use super::{Plan, hibernate, refuse, removal};
use crate::kinds;
use crate::render::{Body, Rendering, Role, Step, Target, Wait};
use crate::time::{later, whole_seconds};
use crate::view::Seen;

pub fn plan(mut pass: Pass, prior: &[StepStatus], rendering: &Rendering) -> Plan {
    let platform = pass.platform;
    let prior = Prior::new(prior, platform);
    let mut entries: Vec<Entry> = rendering.steps.iter().map(|step| prior.entry(rendering, step, platform)).collect();
    let dropped = prior.dropped(&pass, rendering);
    let sleep = platform.spec.hibernate.then(|| hibernate::Progress::of(&pass, rendering));
    let refusals = match sleep {
        Some(_) => refuse::Refusals::default(),
        None => refuse::check(&mut pass, &prior, rendering, &mut entries, &dropped),
    };
    let frozen = match (&sleep, &refusals.first) {
        (Some(_), _) => Some(Outcome::held(hibernate::REASON, "changes wait until the Platform wakes")),
        (_, Some(step)) => Some(Outcome::held("ChangeRefused", format!("no change is made while {step} is refused"))),
        (None, None) => None,
    };

    // For each step and each group: the step at the root of what keeps it from passing.
    let mut blockers: Vec<Option<usize>> = Vec::with_capacity(entries.len());
    let mut group_blockers: Vec<Option<usize>> = Vec::with_capacity(rendering.groups.len());
    for group in &rendering.groups {
        let first = |groups: &[usize]| groups.iter().find_map(|other| group_blockers[*other]);
        let lifted =
            pass.lists(names::SKIP_WAIT, &format!("{}@{}", group.name, platform.metadata.generation.unwrap_or(0)));
        let (upstream, undecided) = (first(&group.depends_on).filter(|_| !lifted), first(&group.decided_by));
        for index in group.steps.clone() {
            let step = &rendering.steps[index];
            let own = step.after.iter().find_map(|(other, wait)| match wait {
                Wait::Ready => blockers[*other],
                Wait::Applied => (!entries[*other].applied).then(|| blockers[*other].unwrap_or(*other)),
            });
            let blocker = upstream.or(own);
            let closed = blocker.map(|root| waiting_for(&entries[root]));
            let entry = &mut entries[index];
            let refusal = refusals.outcomes.get(&step.name);
            // A refused step goes on being repaired to the spec that it has.
            let gate = Gate { closed, frozen: refusal.or(frozen.as_ref()).cloned() };
            let earlier_writes = pass.writes.len();
            let outcome = match refusal {
                Some(refusal) if entry.status.approval.is_some() => refusal.clone(),
                _ => take_turn(&mut pass, rendering, step, entry, gate, sleep.as_ref()),
            };
            for write in pass.writes[earlier_writes..].iter_mut().filter(|write| write.manifest().is_some()) {
                let mut edges = rendering.steps[group.steps.clone()].iter().flat_map(|it| &it.after);
                write.awaited = step.rules.ready_when.is_none() && !edges.any(|it| *it == (index, Wait::Applied));
            }
            entry.outcome = timed(&mut pass, step, entry, outcome);
            blockers.push(match entry.outcome.phase {
                Phase::Skipped => undecided,
                Phase::Ready => blocker,
                Phase::Progressing | Phase::Degraded if entry.lets_through && entry.applied => blocker,
                _ if entry.outcome.cause == Cause::Elsewhere => blocker.or(Some(index)),
                _ => Some(index),
            });
        }
        // Of several roots, the one that explains most.
        let roots = blockers[group.steps.clone()].iter().rev().flatten();
        group_blockers.push(roots.max_by_key(|root| entries[**root].outcome.cause).copied());
    }

    let incomplete = rendering.groups.iter().find(|group| !group.complete).map(|group| &group.name);
    let wait = |step: &StepStatus| {
        let unready = |name: &String| {
            rendering.groups.iter().zip(&group_blockers).any(|(it, root)| it.name == *name && root.is_some())
        };
        let dependent = step.former_dependents.iter().flatten().find(|name| unready(name));
        let hold = refusals.outcomes.get(&step.name).or(frozen.as_ref()).cloned();
        hold.or_else(|| {
            incomplete.map(|name| {
                Outcome::held("AwaitingRender", format!("stays until it is known which objects {name} has"))
            })
        })
        .or_else(|| {
            dependent.map(|name| Outcome::held("AwaitingDependents", format!("stays until {name} is Ready without it")))
        })
    };
    entries.extend(removal::prune(&mut pass, rendering, dropped, &wait));
    pass.report_walk(rendering, entries, &group_blockers)
}

fn waiting_for(root: &Entry) -> Outcome {
    let name = &root.status.name;
    match root.outcome.phase {
        Phase::Failed => Outcome::held("DependencyFailed", format!("waiting for {name}, which has failed")),
        _ => Outcome::held("DependencyNotReady", format!("waiting for {name}")),
    }
}

pub fn take_turn(
    pass: &mut Pass,
    rendering: &Rendering,
    step: &Step,
    entry: &mut Entry,
    gate: Gate,
    sleep: Option<&hibernate::Progress>,
) -> Outcome {
    let skipped = |reason, message: &str| Outcome::new(Phase::Skipped, Cause::Elsewhere, reason, message);
    let deleting = pass.platform.metadata.deletion_timestamp.is_some();
    let outcome = match &step.body {
        Body::Skipped(why) => return skipped("Skipped", why),
        Body::Write(_) if !deleting && is_hook(step) => {
            return skipped("BeforeDelete", "runs when the Platform is deleted");
        }
        Body::Write(desired) => {
            let mut outcome = Turn { pass, rendering, step, desired, entry, gate }.run(sleep);
            if !desired.unset.is_empty() {
                outcome.message += &format!("; could not set {}", desired.unset.join(", "));
            }
            return outcome;
        }
        Body::Undecided => Outcome::pending("AwaitingValue", step.waiting.as_deref().unwrap_or_default()),
        Body::Await(target) => awaited(pass, rendering, step, target, entry),
        Body::Kinds(kinds) => {
            kinds.iter().find_map(|kind| pass.unserved(kind, None)).unwrap_or_else(|| Outcome::ready("Ready", "served"))
        }
    };
    // What we only wait for may well be made by a dependency.
    gate.closed.filter(|_| !matches!(outcome.phase, Phase::Ready | Phase::Degraded)).unwrap_or(outcome)
}

pub fn is_hook(step: &Step) -> bool {
    step.desired()
        .is_some_and(|desired| matches!(&desired.role, Role::Job(run) | Role::Backup(run) if run.before_delete))
}

fn awaited(pass: &mut Pass, rendering: &Rendering, step: &Step, target: &Target, entry: &mut Entry) -> Outcome {
    let key = &target.key;
    if let Some(outcome) = pass.unserved(&key.kind, Some(&target.api_version)) {
        return outcome;
    }
    match pass.view.get(key) {
        Seen::Unknown => pass.unobserved(&key.kind),
        Seen::Absent => {
            let phase = if matches!(entry.status.phase, Phase::Ready | Phase::Degraded) {
                Phase::Degraded
            } else {
                Phase::Progressing
            };
            Outcome::new(phase, Cause::Named, "NotFound", format!("waiting for {key} to exist"))
        }
        Seen::Present(live) => {
            entry.applied = true;
            // A Secret's UID salts the digests of its values, so only those who may read the Secret learn it.
            if let Some(reference) = entry.status.object.as_mut().filter(|_| key.kind != kinds::SECRET) {
                reference.uid = Some(live.uid().into());
            }
            pass.judge(rendering, step, &live, entry)
        }
    }
}

/// Keeps a step's clock, which runs while the step itself is the one that is not done.
pub fn timed(pass: &mut Pass, step: &Step, entry: &mut Entry, outcome: Outcome) -> Outcome {
    let status = &mut entry.status;
    let working = matches!(outcome.phase, Phase::Progressing | Phase::Degraded | Phase::Failed)
        || outcome.phase == Phase::Pending && outcome.cause == Cause::Named && outcome.reason != "Suspended";
    if !working {
        if outcome.phase != Phase::Ready && outcome.cause != Cause::Work {
            status.started_at = None;
        }
        return outcome;
    }
    let restart = status.phase == Phase::Ready || pass.retrying;
    let started = status.started_at.filter(|_| !restart).unwrap_or_else(|| whole_seconds(pass.now));
    status.started_at = Some(started);
    if outcome.phase == Phase::Failed {
        return outcome;
    }
    pass.look_again(Some(started));
    let Some(timeout) = step.rules.timeout else { return outcome };
    if later(started, timeout) > pass.now {
        pass.wake(later(started, timeout));
        return outcome;
    }
    Outcome::failed("Timeout", format!("not Ready within {timeout:#}: {}", outcome.message))
}
