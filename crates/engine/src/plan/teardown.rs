//! Deleting a Platform: its `BeforeDelete` jobs, then its objects in reverse order.
//!
//! The spec is used if it still renders, and is not needed.

use jiff::{SignedDuration, Timestamp};
use platform_api::{DeletionPolicy, Phase, PlatformDeletionPolicy, Retention, StepStatus};

use super::inventory::{Prior, owned};
use super::object::Gate;
use super::outcome::{Cause, Entry, Outcome};
use super::pass::Pass;
use super::{Note, Plan, removal, retention, walk};
use crate::object::ObjectKey;
use crate::render::{Rendering, Step};
use crate::view::Seen;
use crate::{kinds, ledger};

/// The condition that a Platform has once its hooks are over and its objects are being removed.
pub const DELETING: &str = "Deleting";

pub fn plan(mut pass: Pass, prior: &[StepStatus], rendering: Option<&Rendering>) -> Plan {
    let platform = pass.platform;
    let begun = platform.status.as_ref().and_then(|status| status.condition(DELETING));
    if platform.spec.deletion_policy == Some(PlatformDeletionPolicy::Orphan) {
        return pass.report_release(prior.to_vec());
    }
    match in_terminating_namespace(&mut pass, begun.map(|it| it.last_transition_time)) {
        // Jobs cannot be made there, accounts lose their rights, and everything is going anyway.
        Seen::Present(_) => return pass.report_release(prior.to_vec()),
        Seen::Unknown if pass.view.trouble(&kinds::NAMESPACE).is_none() => return pass.report_unobserved(),
        Seen::Unknown | Seen::Absent => {}
    }
    if platform.spec.suspend {
        let outcome = Outcome::pending(
            "Suspended",
            "deletion waits while spec.suspend is set; unset it, or set deletionPolicy: Orphan",
        );
        return pass.report_hold(prior.to_vec(), outcome);
    }

    let mut steps = prior.to_vec();
    if let Some(rendering) = rendering {
        // The policy may have been edited a moment before the deletion.
        for step in &mut steps {
            let key = owned(step, platform).map(|target| target.key);
            match rendering.steps.iter().filter_map(Step::desired).find(|it| Some(&it.target.key) == key.as_ref()) {
                Some(desired) => step.retention = Some(desired.retention),
                None => retention::inherit_policy(rendering, step),
            }
        }
    }
    if begun.is_none()
        && let Some(outcome) = hooks(&mut pass, &mut steps, rendering)
    {
        return pass.report_hold(steps, outcome);
    }

    let offboarding = platform.spec.deletion_policy == Some(PlatformDeletionPolicy::Delete);
    let keeps = |_: &StepStatus, it: Retention| it.policy == DeletionPolicy::Retain && (it.explicit || !offboarding);
    let entries = removal::sweep(&mut pass, steps, &keeps, &|_| None);
    pass.report_teardown(entries)
}

/// `Present` if the namespace is being deleted. A teardown that is quick asks only once, however long it has queued.
fn in_terminating_namespace(pass: &mut Pass, begun_at: Option<Timestamp>) -> Seen {
    pass.look_again(pass.platform.metadata.deletion_timestamp.as_ref().map(|time| time.0));
    if begun_at.is_some_and(|at| pass.now.duration_since(at) < SignedDuration::from_secs(5)) {
        return Seen::Absent;
    }
    match pass.view.read(&ObjectKey::new(kinds::NAMESPACE, "", ledger::namespace(pass.platform))) {
        Seen::Present(namespace) if !namespace.is_terminating() => Seen::Absent,
        seen => seen,
    }
}

/// Runs the `BeforeDelete` jobs, one after another, and says what it waits for.
fn hooks(pass: &mut Pass, steps: &mut Vec<StepStatus>, rendering: Option<&Rendering>) -> Option<Outcome> {
    let platform = pass.platform;
    let before = steps.clone();
    let prior = Prior::new(&before, platform);
    let hooks =
        rendering.iter().flat_map(|it| it.steps.iter().filter(|step| walk::is_hook(step)).map(move |step| (*it, step)));
    let mut ran = Vec::new();
    for (rendering, step) in hooks {
        let component = &rendering.groups[step.group].name;
        let lifted = pass.lists(
            platform_api::names::SKIP_WAIT,
            &format!("{component}@{}", platform.metadata.generation.unwrap_or(0)),
        );
        // A Platform that never came up has nothing to clean up after, and its hook could not succeed.
        let dependencies = rendering.groups[step.group].depends_on.iter().map(|group| &rendering.groups[*group]);
        let mut needed = dependencies
            .flat_map(|group| &rendering.steps[group.steps.clone()])
            .filter(|it| it.main && !walk::is_hook(it));
        let came_up = needed.all(|it| match it.desired() {
            Some(desired) if desired.target.key.kind != kinds::JOB => {
                prior.of_object(&desired.target.key).and_then(|it| it.applied.as_ref()).is_some_and(|it| !it.unused)
            }
            _ => true,
        });
        if !lifted && came_up && step.waiting.is_some() {
            // A lookup that has failed does not say that what the hook needs is gone.
            let mut kinds = rendering.steps.iter().filter_map(Step::target).map(|target| &target.key.kind);
            if let Some(kind) = kinds.find(|kind| pass.view.trouble(kind).is_some_and(|it| !it.forbidden)) {
                return Some(pass.unobserved(kind));
            }
        }
        if lifted || step.waiting.is_some() || !came_up {
            continue;
        }
        ran.push(&step.name);
        let mut entry: Entry = prior.entry(rendering, step, platform);
        let asleep =
            || Outcome::new(Phase::Pending, Cause::Stall, "Hibernated", "it cannot run until spec.hibernate is unset");
        let gate = Gate { closed: None, frozen: platform.spec.hibernate.then(asleep) };
        let outcome = walk::take_turn(pass, rendering, step, &mut entry, gate, None);
        entry.outcome = walk::timed(pass, step, &mut entry, outcome);
        let mut outcome = entry.outcome.clone();
        let status = pass.finish_step(entry, usize::MAX);
        match steps.iter_mut().find(|it| {
            it.name == status.name && it.object.as_ref().map(|it| &it.name) == status.object.as_ref().map(|it| &it.name)
        }) {
            Some(place) => *place = status,
            None => {
                steps.retain(|it| it.name != status.name || it.applied.is_some());
                steps.iter_mut().filter(|it| it.name == status.name).for_each(|it| it.name += "@earlier");
                steps.push(status);
            }
        }
        if outcome.phase != Phase::Ready {
            outcome.message = format!("{}: {}", step.name, outcome.message);
            if outcome.cause == Cause::Stall {
                let generation = platform.metadata.generation.unwrap_or(0);
                outcome.message +=
                    &format!("; to delete without it, set {}={component}@{generation}", platform_api::names::SKIP_WAIT);
            }
            return Some(outcome);
        }
    }
    let hooks = before.iter().filter(|step| step.ready().is_some_and(|it| it.reason == "BeforeDelete"));
    for skipped in hooks.filter(|step| !ran.contains(&&step.name)) {
        pass.notes.push(Note::warning(
            "HookSkipped",
            format!("{} was not run: it was skipped, or what it needs is not there", skipped.name),
        ));
    }
    None
}
