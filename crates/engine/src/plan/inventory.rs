//! The inventory: which objects are ours, kept in `status.steps` and rebuilt from the children when that is lost.
//!
//! An entry always comes after those that it depends on, so one sweep from the end finds the order of removal.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use platform_api::{Applied, ObjectRef, Phase, Platform, PlatformStatus, StepStatus, names};

use super::edges;
use super::outcome::Entry;
use super::pass::Pass;
use crate::ledger::{self, Ledger};
use crate::object::{Kind, ObjectKey};
use crate::record::Record;
use crate::render::{Rendering, Step, Target};
use crate::view::Selection;

/// The identity of the object that a step's status names.
pub fn key_of(object: &ObjectRef, platform: &Platform) -> ObjectKey {
    let namespace = object.namespace.as_deref().unwrap_or_else(|| ledger::namespace(platform));
    ObjectKey::new(Kind::new(&object.api_version, &object.kind), namespace, &object.name)
}

/// The object of an entry, if it is ours to remove.
pub fn owned(status: &StepStatus, platform: &Platform) -> Option<Target> {
    let object = status.object.as_ref().filter(|_| status.retention.is_some())?;
    Some(Target { key: key_of(object, platform), api_version: object.api_version.clone() })
}

fn reference(target: &Target, platform: &Platform, uid: Option<String>) -> ObjectRef {
    let Target { key, api_version } = target;
    let namespace = (key.namespace != ledger::namespace(platform)).then(|| key.namespace.clone());
    ObjectRef {
        api_version: api_version.clone(),
        kind: key.kind.name.to_string(),
        namespace,
        name: key.name.clone(),
        uid,
    }
}

/// The inventory before this pass; `None` while it is being rebuilt.
pub fn recover<'a>(pass: &mut Pass<'a>) -> Option<Cow<'a, [StepStatus]>> {
    let platform = pass.platform;
    if let Some(status) = platform.status.as_ref().filter(|status| !status.steps.is_empty()) {
        return Some(Cow::Borrowed(&status.steps));
    }
    let places = pass.ledger.places(ledger::namespace(platform));
    // Anyone who may edit the Platform may edit its ledger.
    let places = places.filter(|(kind, namespace)| {
        pass.inputs.access.check(platform, &ObjectKey::new(kind.clone(), namespace, "")).is_ok()
    });
    let value = ledger::name(platform);
    let selections =
        places.map(|(kind, it)| Selection { kind, namespace: it.into(), label: names::PLATFORM, value: value.into() });
    let found: Vec<_> = selections.map(|selection| pass.view.select(&selection)).collect();
    let mut steps = Vec::new();
    for object in found.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten() {
        let Some(record) = Record::of(&object).filter(|record| record.platform == pass.ledger.platform) else {
            continue;
        };
        let target = Target { key: object.key(), api_version: object.text("/apiVersion").into() };
        let mut step = StepStatus {
            name: record.step,
            object: Some(reference(&target, platform, Some(object.uid().into()))),
            depends_on: record.depends_on,
            retention: Some(record.retention),
            applied: Some(Applied { generation: object.generation(), ..Applied::default() }),
            ..StepStatus::default()
        };
        step.component = object.label(names::COMPONENT).filter(|it| *it != step.unit()).map(Into::into);
        steps.push(step);
    }
    Some(Cow::Owned(edges::in_order(steps)))
}

/// The inventory before this pass, by object and by name.
pub struct Prior<'a> {
    pub steps: &'a [StepStatus],
    by_key: HashMap<ObjectKey, &'a StepStatus>,
    by_name: HashMap<&'a str, &'a StepStatus>,
}

impl<'a> Prior<'a> {
    pub fn new(steps: &'a [StepStatus], platform: &Platform) -> Self {
        let by_key = steps.iter().filter_map(|step| Some((owned(step, platform)?.key, step))).collect();
        Self { steps, by_key, by_name: steps.iter().map(|step| (step.name.as_str(), step)).collect() }
    }

    pub fn of_object(&self, key: &ObjectKey) -> Option<&'a StepStatus> {
        self.by_key.get(key).copied()
    }

    /// A step's entry: what the spec says now, and what is known of its object. An object is followed through a
    /// change of step name or API version.
    pub fn entry(&self, rendering: &Rendering, step: &Step, platform: &Platform) -> Entry {
        let named = self.by_name.get(step.name.as_str()).copied().filter(|it| it.retention.is_none());
        let before = step.desired().and_then(|desired| self.of_object(&desired.target.key)).or(named);
        let mut status = before.cloned().unwrap_or_default();
        if status.phase == Phase::Deleting {
            // If it has gone meanwhile, making it again is no repair, and waits at the gate like any new object.
            status.applied = None;
        }
        let uid = status.object.take().and_then(|object| object.uid).filter(|_| status.retention.is_some());
        let component = &rendering.groups[step.group].name;
        Entry::of(StepStatus {
            name: step.name.clone(),
            component: (component != step.unit()).then(|| component.clone()),
            object: step.target().map(|target| reference(target, platform, uid)),
            depends_on: step.depends_on.clone(),
            retention: step.desired().map(|desired| desired.retention),
            approval: None,
            former_dependents: None,
            ..status
        })
    }

    /// The entries that the spec no longer has a step for, in their old order.
    pub fn dropped(&self, pass: &Pass, rendering: &Rendering) -> Vec<StepStatus> {
        let wanted: HashSet<&ObjectKey> =
            rendering.steps.iter().filter_map(Step::desired).map(|it| &it.target.key).collect();
        let mut names: HashSet<String> = rendering.steps.iter().map(|step| step.name.clone()).collect();
        let users = LazyCell::new(|| {
            let read = |mut step| (edges::add_recorded(pass, &mut step), step);
            self.steps.iter().cloned().map(read).collect::<Vec<_>>()
        });
        let mut dropped = Vec::new();
        for step in self.steps {
            let gone = match owned(step, pass.platform) {
                Some(target) => !wanted.contains(&target.key),
                // It has no object, but orders those around it.
                None => !names.contains(&step.name),
            };
            if !gone {
                continue;
            }
            let mut entry = step.clone();
            entry.approval = None;
            entry.former_dependents.get_or_insert_with(|| {
                let users = users.iter().filter(|(known, user)| !known || edges::uses(user, step));
                let components: BTreeSet<&str> =
                    users.map(|(_, user)| user).chain([step]).map(|it| it.component()).collect();
                components.into_iter().map(Into::into).collect()
            });
            if let Some(object) = entry.object.as_ref().filter(|_| names.contains(&step.name)) {
                entry.name = format!("{}@{}", step.name, object.name);
            }
            names.insert(entry.name.clone());
            dropped.push(entry);
        }
        dropped
    }
}

/// Brings the ledger in line with the inventory. It changes rarely, since each change costs a request.
pub fn update_ledger(ledger: &mut Ledger, status: &PlatformStatus, platform: &Platform) {
    let steps = &status.steps;
    // Data begins to matter once a job has worked on it, or the Platform serves from it.
    let in_use = status.is("Ready") || ledger.jobs != Ledger::of(platform).jobs;
    let ours: Vec<_> = steps.iter().filter_map(|step| Some((owned(step, platform)?.key, step))).collect();
    ledger.kinds.extend(ours.iter().map(|(key, _)| Ledger::place(key, ledger::namespace(platform))));
    let data = ours.iter().filter(|(key, step)| {
        step.retention.is_some_and(|it| it.data) && step.phase != Phase::Retained && key.kind != crate::kinds::BACKUP
    });
    let seen = |step: &StepStatus| step.object.as_ref().is_some_and(|object| object.uid.is_some());
    let data = data.map(|(key, step)| (key.short(), in_use && seen(step)));
    ledger.data = data.filter(|(name, new)| *new || ledger.data.contains(name)).map(|(name, _)| name).collect();
}
