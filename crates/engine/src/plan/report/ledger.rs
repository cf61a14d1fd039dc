//! Bringing the ledger in line with the inventory. A change to it costs a request, so it holds only what rarely changes.

use std::collections::BTreeSet;

use platform_api::{Phase, PlatformStatus, StepStatus};
use serde_json::json;

use crate::kube::kinds::JOB;
use crate::model::{Content, Ledger, Step, Target, key_of, ledger};
use crate::plan::pass::{Pass, stem, uid_of};
use crate::plan::safety::Policies;
use crate::render::{Group, Rendering};

/// Notes where the children are, and gives `status` its copy of the ledger.
pub fn update(Pass { ledger, platform, .. }: &mut Pass, status: &mut PlatformStatus) {
    let targets = status.steps.iter().filter_map(|step| Target::owned_by(step, platform));
    ledger.kinds.extend(targets.map(|target| Ledger::place(&target.key, ledger::namespace(platform))));
    // With a serial of 0, the next pass would take names without a namespace for those of release 0.1.0.
    if ledger.history() != Ledger::recall(platform).history() || ledger.serial == 0 && ledger.has_history() {
        ledger.serial = ledger.serial.saturating_add(1);
    }
    status.ledger = (ledger.serial > 0).then(|| json!(ledger.history()).to_string());
}

/// Notes the data that is in use, and forgets what has left the spec.
pub fn follow_spec(pass: &mut Pass, rendering: &Rendering, status: &PlatformStatus) {
    Policies::note(pass, rendering);
    let Pass { ledger, platform, kinds, .. } = pass;
    // Losing an object's data matters only once a job has worked on it, or the Platform has served from it.
    let in_use = status.is("Ready") || ledger.jobs != Ledger::recall(platform).jobs;
    let (mut data, mut jobs) = (BTreeSet::new(), BTreeSet::new());
    for step in &status.steps {
        let Some(key) = step.object.as_ref().map(|object| key_of(object, platform)) else { continue };
        let may_be_data = step.retention.is_none_or(|it| it.data)
            && step.phase != Phase::Retained
            && kinds.traits(&key.kind).content != Content::Backup;
        if may_be_data && (in_use && is_made(step) || ledger.data.contains(&ledger.name_of(&key))) {
            data.insert(ledger.name_of(&key));
        }
        jobs.extend((key.kind == JOB).then(|| ledger.name_in(&key.namespace, &key.name)));
    }
    let is_hook = |group: &&Group| rendering.steps[group.own_steps()].iter().any(Step::is_deletion_hook);
    let has_served = in_use || !data.is_empty() || !ledger.hooks.is_empty();
    let hooks = rendering.groups.iter().filter(is_hook).filter(|_| has_served).map(|group| group.name.clone());
    let hooks: BTreeSet<String> = hooks.collect();
    for (step, reported) in rendering.steps.iter().zip(&status.steps).filter(|(_, it)| it.phase == Phase::Ready) {
        match step.desired().and_then(|it| it.memo.clone()) {
            Some(memo) => drop(ledger.memos.insert(reported.name.clone(), memo)),
            None => drop(ledger.memos.remove(&reported.name)),
        }
    }
    // After a loss of status, nothing lists the vanished objects of a component whose `when` has no value yet.
    if rendering.groups.iter().all(|group| group.complete) {
        ledger.data.clear();
        ledger.hooks.clear();
        ledger.memos.retain(|name, _| status.steps.iter().any(|step| stem(step) == name));
        // A job that leaves the spec and comes back gets a fresh try.
        ledger.failed.retain(|job, _| jobs.contains(job));
    }
    ledger.data.extend(data);
    ledger.hooks.extend(hooks);
}

/// Whether a step has an object of ours, and is not a retained one to which the spec waits to come back.
fn is_made(step: &StepStatus) -> bool {
    step.retention.is_some() && uid_of(step).is_some() && !step.former_dependents.as_ref().is_some_and(Vec::is_empty)
}
