//! The `BeforeDelete` jobs of a Platform that is being deleted.

use platform_api::{Phase, StepStatus, names};

use crate::kube::kinds;
use crate::model::{Body, Ledger, MESSAGE_LIMIT, Note, Reason, Severity, Step, Target, ledger};
use crate::plan::inventory::Inventory;
use crate::plan::outcome::Outcome;
use crate::plan::pass::{Pass, uid_of};
use crate::plan::removal;
use crate::plan::safety::{self, Policies};
use crate::plan::walk::{self, Gate};
use crate::render::Rendering;

/// Runs the hooks one after another and keeps their status in `steps`. `None` once the objects may go.
pub fn run(pass: &mut Pass, steps: &mut Vec<StepStatus>, policies: &Policies) -> Option<Outcome> {
    let before = steps.clone();
    let inventory = Inventory::new(&before, pass.platform);
    let mut ran = Vec::new();
    let all = policies.rendering.into_iter().flat_map(|it| it.steps.iter().map(move |step| (it, step)));
    for (rendering, step) in all.filter(|(_, step)| step.is_deletion_hook()) {
        let component = &rendering.groups[step.group].name;
        if pass.skips_wait(component) || !dependencies_came_up(rendering, step, &inventory) {
            continue;
        }
        if step.waiting.is_some() {
            // A hook that lacks a value is skipped, unless a lookup has failed: the value may then still exist.
            let mut kinds = rendering.steps.iter().filter_map(Step::target).map(|target| &target.key.kind);
            match kinds.find(|kind| pass.view.trouble(kind).is_some_and(|it| !it.forbidden)) {
                Some(kind) => return Some(pass.cannot_read(kind)),
                None => continue,
            }
        }
        ran.push(&step.name);
        let mut entry = inventory.entry(rendering, step, pass.platform);
        let asleep = Outcome::waiting(Reason::Hibernated, "it cannot run until spec.hibernate is unset");
        let hold = pass.platform.spec.hibernate.then_some(Outcome { severity: Severity::Stalled, ..asleep });
        walk::visit(pass, rendering, step, &mut entry, Gate { hold, ..Gate::default() });
        let mut outcome = entry.outcome.clone();
        store(steps, entry.into_status(pass.generation(), pass.now, MESSAGE_LIMIT));
        if outcome.phase != Phase::Ready {
            outcome.message = format!("{}: {}", step.name, outcome.message);
            if outcome.severity == Severity::Stalled {
                let token = ledger::skip_wait_token(pass.platform, component);
                outcome.message += &format!("; to delete without it, set {}={token}", names::SKIP_WAIT);
            }
            return Some(outcome);
        }
    }
    if let Some(outcome) = wait_for_unrun(pass, &before, policies, &ran) {
        return Some(outcome);
    }
    let hooks = before.iter().filter(|step| step.ready().is_some_and(|it| it.reason == Reason::BeforeDelete));
    for skipped in hooks.filter(|step| !ran.contains(&&step.name)) {
        let message = format!("{} was not run: it was skipped, or what it needs is not there", skipped.name);
        pass.notes.push(Note::warning(Reason::HookSkipped, message));
    }
    let mut unrun = std::mem::take(&mut pass.ledger.hooks);
    let is_due = |hook: &str| policies.rendering.is_none_or(|it| unrun_in(it, &[hook], &ran).any(|(it, _)| it == hook));
    unrun.retain(|hook| is_due(hook) && !pass.skips_wait(hook));
    pass.ledger.hooks = unrun;
    None
}

/// Holds a deletion that has begun without a hook, if an edit has since let it reach data.
pub fn recheck(pass: &mut Pass, steps: &[StepStatus], policies: &Policies) -> Option<Outcome> {
    let platform = pass.platform;
    pass.ledger.hooks.retain(|hook| !ledger::skips_wait(platform, hook));
    hold_data(pass, steps, policies, pass.ledger.hooks.first()?, "the deletion has begun without it; retain the data")
}

/// The hooks that are due and not among those that `ran`, each with what it waits for. `known` names the components
/// that were hooks before their steps became undecided.
fn unrun_in<'a>(
    rendering: &'a Rendering,
    known: &[&str],
    ran: &[&String],
) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    let component = |step: &Step| rendering.groups[step.group].name.as_str();
    let is_due = move |step: &&Step| {
        step.is_deletion_hook() || matches!(step.body, Body::Undecided) && known.contains(&component(step))
    };
    let unrun = rendering.steps.iter().filter(is_due).filter(|step| !ran.contains(&&step.name));
    unrun.map(move |step| (component(step), step.waiting.as_deref()))
}

/// Holds the deletion if a hook cannot run and data that has been in use would be deleted without it.
fn wait_for_unrun(pass: &Pass, steps: &[StepStatus], policies: &Policies, ran: &[&String]) -> Option<Outcome> {
    let hooks = Vec::from_iter(policies.hooks().chain(pass.ledger.hooks.iter().map(String::as_str)));
    let (hook, why) = match policies.rendering {
        Some(rendering) => {
            let (hook, waiting) = unrun_in(rendering, &hooks, ran).find(|(hook, _)| !pass.skips_wait(hook))?;
            (hook, waiting.unwrap_or("what it depends on has never been Ready"))
        }
        None => {
            let listed = steps.iter().filter(|step| step.ready().is_some_and(|it| it.reason == Reason::BeforeDelete));
            let mut hooks = hooks.iter().copied().chain(listed.map(StepStatus::component));
            (hooks.find(|hook| !pass.skips_wait(hook))?, "the spec is invalid")
        }
    };
    hold_data(pass, steps, policies, hook, &format!("{why}; mend that"))
}

fn hold_data(pass: &Pass, steps: &[StepStatus], policies: &Policies, hook: &str, why: &str) -> Option<Outcome> {
    // Until the Platform has been Ready or has run a job, nothing has used its data.
    let Ledger { data, jobs, hooks, .. } = &pass.ledger;
    let has_served = !(data.is_empty() && jobs.is_empty() && hooks.is_empty()) || steps.iter().all(is_up);
    let used = (removal::doomed(pass, steps, policies).into_iter())
        .filter(|step| has_served && step.applied.as_ref().map_or(uid_of(step).is_some(), |it| !it.unused));
    let mut keys = used.filter_map(|step| Some((step, Target::owned_by(step, pass.platform)?.key)));
    let (_, key) = keys.find(|(step, key)| safety::holds_data(pass, step, key))?;
    let skip = format!("{}={}", names::SKIP_WAIT, ledger::skip_wait_token(pass.platform, hook));
    let message = format!(
        "{key} is not deleted before the job {hook} has run, and that cannot: {why}, or to delete without it, set {skip}"
    );
    Some(Outcome::new(Reason::HookNotRun, message))
}

fn is_up(step: &StepStatus) -> bool {
    step.retention.is_none() || step.phase == Phase::Skipped || step.applied.as_ref().is_some_and(|it| !it.unused)
}

/// A Platform that never came up has nothing to clean up after, and its hook could not succeed.
fn dependencies_came_up(rendering: &Rendering, hook: &Step, inventory: &Inventory) -> bool {
    let groups = rendering.groups[hook.group].depends_on.iter().map(|group| &rendering.groups[*group]);
    let needed = groups.flat_map(|group| &rendering.steps[group.steps.clone()]).filter(|it| it.main);
    let mut keys = needed.filter_map(Step::desired).map(|it| &it.target.key).filter(|key| key.kind != kinds::JOB);
    keys.all(|key| inventory.of_object(key).and_then(|it| it.applied.as_ref()).is_some_and(|it| !it.unused))
}

/// Puts a hook's status into the inventory. An older object of the same step stays listed, so that it is deleted too.
fn store(steps: &mut Vec<StepStatus>, status: StepStatus) {
    let object_name = |step: &StepStatus| step.object.as_ref().map(|it| it.name.clone());
    match steps.iter_mut().find(|it| it.name == status.name && object_name(it) == object_name(&status)) {
        Some(place) => *place = status,
        None => {
            steps.retain(|it| it.name != status.name || it.applied.is_some());
            steps.iter_mut().filter(|it| it.name == status.name).for_each(|it| it.name += "@earlier");
            steps.push(status);
        }
    }
}
