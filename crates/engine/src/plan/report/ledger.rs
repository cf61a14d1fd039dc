//! Bringing the ledger in line with the inventory. A change to it costs a request, so it holds only what rarely changes.

use std::collections::BTreeSet;

use platform_api::{Phase, PlatformStatus};
use serde_json::json;

use crate::kube::kinds::JOB;
use crate::model::{Content, Ledger, Target, ledger};
use crate::plan::pass::{Pass, uid_of};

/// Also gives `status` its copy of the ledger.
pub fn update(pass: &mut Pass, status: &mut PlatformStatus) {
    let before = Ledger::recall(pass.platform);
    if !status.steps.is_empty() {
        follow_inventory(pass, status, &before);
    }
    let ledger = &mut pass.ledger;
    // With a serial of 0, the next pass would take names without a namespace for those of release 0.1.0.
    let has_names = ledger.has_history() || !ledger.data.is_empty();
    if ledger.history() != before.history() || ledger.serial == 0 && has_names {
        ledger.serial = ledger.serial.saturating_add(1);
    }
    status.ledger = (ledger.has_history() || ledger.serial > 1).then(|| json!(ledger.history()).to_string());
}

fn follow_inventory(Pass { ledger, platform, kinds, .. }: &mut Pass, status: &PlatformStatus, before: &Ledger) {
    // Losing an object's data matters only once a job has worked on it, or the Platform has served from it.
    let in_use = status.is("Ready") || ledger.jobs != before.jobs;
    if !in_use && !status.is("Stalled") {
        ledger.generated.clone_from(&before.generated);
    }
    let (mut data, mut jobs) = (BTreeSet::new(), BTreeSet::new());
    for step in &status.steps {
        let Some(Target { key, .. }) = Target::owned_by(step, platform) else { continue };
        ledger.kinds.insert(Ledger::place(&key, ledger::namespace(platform)));
        let is_live_data = step.retention.is_some_and(|it| it.data)
            && step.phase != Phase::Retained
            && kinds.traits(&key.kind).content != Content::Backup;
        if is_live_data && (in_use && uid_of(step).is_some() || ledger.data.contains(&ledger.name_of(&key))) {
            data.insert(ledger.name_of(&key));
        }
        jobs.extend((key.kind == JOB).then(|| ledger.name_in(&key.namespace, &key.name)));
    }
    ledger.data = data;
    // A job that leaves the spec and comes back gets a fresh try.
    ledger.failed.retain(|job, _| jobs.contains(job));
}
