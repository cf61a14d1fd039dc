//! Changes that would destroy data or silently do nothing. One of them holds back the whole of a new spec, so that
//! half a release is never out.

use std::collections::HashMap;

use platform_api::{Phase, StepStatus};

use super::inventory::{Prior, owned};
use super::outcome::{Cause, Entry, Outcome};
use super::pass::Pass;
use super::retention;
use crate::guard::{self, Objection};
use crate::object::{Object, ObjectKey, at};
use crate::readiness::below;
use crate::record::Record;
use crate::render::{Desired, Rendering, Role, Step};
use crate::view::{Seen, Served};
use crate::{digest, kinds};

#[derive(Default)]
pub struct Refusals {
    /// By step name. Such a step is not written at all.
    pub outcomes: HashMap<String, Outcome>,
    /// The first step that is refused outright.
    pub first: Option<String>,
}

impl Refusals {
    fn add(&mut self, step: &str, outcome: Outcome) {
        if outcome.cause == Cause::Stall {
            self.first.get_or_insert_with(|| step.into());
        }
        self.outcomes.insert(step.into(), outcome);
    }
}

pub fn check(
    pass: &mut Pass,
    prior: &Prior,
    rendering: &Rendering,
    entries: &mut [Entry],
    dropped: &[StepStatus],
) -> Refusals {
    let mut refusals = Refusals::default();
    let undecided: Vec<(&StepStatus, ObjectKey)> = dropped
        .iter()
        .filter(|step| {
            !matches!(step.phase, Phase::Retained | Phase::Deleting) && step.retention.is_some_and(|it| it.data)
        })
        .filter(|step| rendering.groups.iter().all(|group| group.complete || group.name != step.component()))
        .filter_map(|step| Some((step, owned(step, pass.platform)?.key)))
        .collect();
    for (step, entry) in rendering.steps.iter().zip(entries) {
        let Some(desired) = step.desired() else { continue };
        if let Some(outcome) =
            replacement(pass, prior, step, desired, &undecided, entry).or_else(|| guarded(pass, step, desired, entry))
        {
            refusals.add(&step.name, outcome);
        }
    }
    let platform = pass.platform;
    let leaves = |key: &ObjectKey| dropped.iter().filter_map(|it| owned(it, platform)).any(|it| it.key == *key);
    for (step, key) in undecided.iter().filter(|(step, _)| retention::main_of(rendering, step).is_some()) {
        let checked = match pass.view.child(key) {
            // A pool whose Kafka is leaving too takes no partitions away from it.
            Seen::Present(live) if leaves(&below::kafka_key(&live.json)) => Ok(()),
            Seen::Present(live) => guard::check_removal(&live, pass.view),
            Seen::Absent => Ok(()),
            Seen::Unknown => Err(Objection::Unknown),
        };
        if let Err(objection) = checked {
            refusals.add(&step.name, objected(pass, key, objection));
        }
    }
    refusals
}

/// A data component that appears as another of its kind disappears is most likely a rename.
fn replacement(
    pass: &Pass,
    prior: &Prior,
    step: &Step,
    desired: &Desired,
    undecided: &[(&StepStatus, ObjectKey)],
    entry: &mut Entry,
) -> Option<Outcome> {
    let key = &desired.target.key;
    let before = prior.of_object(key).filter(|before| before.applied.is_some());
    let in_use = before.is_some_and(|before| before.former_dependents.is_none());
    if !step.main || !desired.retention.data || in_use || desired.role == Role::Restored && before.is_none() {
        return None;
    }
    let used = |old: &StepStatus| old.applied.as_ref().is_some_and(|applied| !applied.unused);
    let (old, old_key) = undecided.iter().find(|(old, old_key)| old_key.kind == key.kind && used(old))?;
    let uid = old.object.as_ref().and_then(|object| object.uid.as_deref()).unwrap_or_default();
    let token = format!("{}@{}", step.unit(), &digest::of_bytes(format!("{uid} {key}"))[..10]);
    let fix = match old.component() {
        former if old.unit() != step.unit() && old.component.is_none() => {
            format!("for a rename, set renamedFrom: {former}")
        }
        _ => "to keep the data, undo the change of name".into(),
    };
    let what = format!("{key} would take the place of {old_key}, without its data; {fix}; to go ahead,");
    let outcome = pass.ask(&mut entry.status, &token, Cause::Stall, "DataReplaced", &what)?;
    // A retained object that the spec has come back to is not in use again until this is approved.
    entry.status.former_dependents = before.and_then(|before| before.former_dependents.clone());
    Some(outcome)
}

fn guarded(pass: &mut Pass, step: &Step, desired: &Desired, entry: &Entry) -> Option<Outcome> {
    let key = &desired.target.key;
    let concerned = guard::covers(&key.kind) && step.waiting.is_none();
    if !concerned || !matches!(pass.view.served(&key.kind), Served::As(_)) {
        return None;
    }
    let live = match pass.observe(&desired.target, &entry.status) {
        Seen::Absent if step.rules.adopt.is_some() => pass.view.read(key),
        seen => seen,
    };
    let checked = match &live {
        Seen::Unknown => return None,
        Seen::Absent => guard::check(&desired.manifest, None, pass.view),
        Seen::Present(live) => match Record::of(live) {
            Some(record) if record.hash == digest::of(&desired.manifest) => Ok(()),
            record if pass.owns(live, record.as_ref(), &entry.status) => check_update(pass, desired, live),
            _ if step.rules.adopt.is_some() => {
                check_adoption(desired, live).and_then(|()| check_update(pass, desired, live))
            }
            _ => Ok(()),
        },
    };
    checked.err().map(|objection| objected(pass, key, objection))
}

fn check_update(pass: &Pass, desired: &Desired, live: &Object) -> Result<(), Objection> {
    guard::check(&super::for_update(desired.manifest.clone(), &desired.ignore, live), Some(live), pass.view)
}

/// `instances` has a default, and leaving it out must not cost a running database its replicas.
fn check_adoption(desired: &Desired, live: &Object) -> Result<(), Objection> {
    match (at(&desired.manifest, "/spec/instances").as_i64(), live.int("/spec/instances")) {
        (Some(asked), Some(has)) if asked < has && desired.target.key.kind == kinds::CLUSTER => {
            Err(Objection::Refused {
                reason: "AdoptionShrinks",
                message: format!(
                    "adopting {} would take it from {has} instances to {asked}; adopt it with instances: {has}, then scale",
                    live.key()
                ),
            })
        }
        _ => Ok(()),
    }
}

fn objected(pass: &mut Pass, key: &ObjectKey, objection: Objection) -> Outcome {
    match objection {
        Objection::Refused { reason, message } => Outcome::failed(reason, message),
        Objection::Unknown => {
            let read = [kinds::STORAGE_CLASS, kinds::PERSISTENT_VOLUME_CLAIM];
            let kind = read.iter().find(|kind| pass.view.trouble(kind).is_some()).unwrap_or(&key.kind);
            let outcome = pass.unobserved(kind);
            Outcome { message: format!("cannot check that changing {key} is safe: {}", outcome.message), ..outcome }
        }
    }
}
