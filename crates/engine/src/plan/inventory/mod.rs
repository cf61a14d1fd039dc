//! First stage: which objects are ours, and how that differs from the spec.
//!
//! The inventory is `status.steps`. If status is lost, it is rebuilt from the records on the children. A step always
//! comes after those that it depends on, so going through it backwards gives the order of deletion.

pub mod edges;

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use platform_api::{Applied, ObjectRef, Phase, Platform, StepStatus, names};

use super::outcome::Entry;
use super::pass::Pass;
use super::safety::Policies;
use crate::kube::ObjectKey;
use crate::model::{Step, Target, ledger};
use crate::render::Rendering;

fn reference(target: &Target, platform: &Platform, uid: Option<String>) -> ObjectRef {
    let Target { key, api_version } = target.clone();
    let namespace = Some(key.namespace).filter(|it| it != ledger::namespace(platform));
    ObjectRef { api_version, kind: key.kind.name.into(), namespace, name: key.name, uid }
}

/// The inventory before this pass; `None` while it is being rebuilt.
pub fn load<'a>(pass: &mut Pass<'a>) -> Option<Cow<'a, [StepStatus]>> {
    let steps = match pass.platform.status.as_ref().filter(|status| !status.steps.is_empty()) {
        Some(status) => Cow::Borrowed(&status.steps[..]),
        None => Cow::Owned(rebuild(pass)?),
    };
    pass.memory.begin(&steps, pass.platform);
    Some(steps)
}

fn rebuild(pass: &Pass) -> Option<Vec<StepStatus>> {
    let platform = pass.platform;
    // Whoever may edit the Platform may edit its ledger, so the ledger must not widen what the Platform can reach.
    let places = pass.ledger.places(ledger::namespace(platform));
    let places =
        places.filter(|(kind, namespace)| pass.may_touch(&ObjectKey::new(kind.clone(), namespace, "")).is_ok());
    // Ask about every kind before giving up on one, so that the view learns them all in one round.
    let found: Vec<_> = places
        .map(|(kind, namespace)| pass.partial_view().labelled(kind, namespace, names::PLATFORM, ledger::name(platform)))
        .collect();
    let mut steps = Vec::new();
    for object in found.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten() {
        let Some(record) = pass.own_record(&object) else { continue };
        let mut step = StepStatus {
            name: record.step,
            object: Some(reference(&Target::of(&object), platform, Some(object.uid().into()))),
            depends_on: record.depends_on,
            retention: Some(record.retention),
            applied: Some(Applied { generation: object.generation(), ..Applied::default() }),
            ..StepStatus::default()
        };
        step.component =
            record.component.or(object.label(names::COMPONENT).filter(|it| *it != step.unit()).map(Into::into));
        steps.push(step);
    }
    Some(edges::in_order(steps))
}

/// The inventory compared with the spec.
pub struct Diff<'a> {
    pub before: Inventory<'a>,
    /// One for each step of the rendering.
    pub entries: Vec<Entry>,
    /// The steps that the spec no longer has, in their old order.
    pub dropped: Vec<StepStatus>,
}

pub fn diff<'a>(pass: &Pass, stored: &'a [StepStatus], rendering: &Rendering) -> Diff<'a> {
    let before = Inventory::new(stored, pass.platform);
    let entries = rendering.steps.iter().map(|step| before.entry(rendering, step, pass.platform)).collect();
    Diff { before, entries, dropped: dropped(pass, stored, rendering) }
}

/// The inventory before this pass, by object and by name.
pub struct Inventory<'a> {
    by_key: HashMap<ObjectKey, &'a StepStatus>,
    by_name: HashMap<&'a str, &'a StepStatus>,
}

impl<'a> Inventory<'a> {
    pub fn new(steps: &'a [StepStatus], platform: &Platform) -> Self {
        let by_key = steps.iter().filter_map(|step| Some((Target::owned_by(step, platform)?.key, step))).collect();
        Self { by_key, by_name: steps.iter().map(|step| (step.name.as_str(), step)).collect() }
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
            // The step has come back while its object was being deleted. Creating that again is no repair: it must
            // wait for its dependencies like any new object.
            status.applied = None;
        }
        let uid = status.object.take().and_then(|object| object.uid).filter(|_| status.retention.is_some());
        let component = &rendering.groups[step.group].name;
        Entry::of(StepStatus {
            name: step.name.clone(),
            component: (component != step.unit() || step.rules.depth > 0).then(|| component.clone()),
            object: step.target().map(|target| reference(target, platform, uid)),
            depends_on: step.depends_on.clone(),
            retention: step.desired().map(|desired| desired.retention),
            approval: None,
            former_dependents: None,
            ..status
        })
    }
}

fn dropped(pass: &Pass, stored: &[StepStatus], rendering: &Rendering) -> Vec<StepStatus> {
    let wanted: HashSet<&ObjectKey> =
        rendering.steps.iter().filter_map(Step::desired).map(|it| &it.target.key).collect();
    let mut names: HashSet<String> = rendering.steps.iter().map(|step| step.name.clone()).collect();
    let policies = LazyCell::new(|| Policies::rendered(rendering));
    let users = LazyCell::new(|| {
        let mut steps = stored.to_vec();
        let read: Vec<_> = steps.iter_mut().map(|step| edges::add_recorded(pass, step)).collect();
        read.into_iter().zip(edges::used_by_each(&steps)).zip(stored).collect::<Vec<_>>()
    });
    let mut dropped = Vec::new();
    for (place, step) in stored.iter().enumerate() {
        let is_wanted = match Target::owned_by(step, pass.platform) {
            Some(target) => wanted.contains(&target.key),
            // A step with no object of ours still counts: its dependencies order the deletion of those around it.
            None => names.contains(&step.name),
        };
        if is_wanted {
            continue;
        }
        let mut entry = StepStatus { approval: None, ..step.clone() };
        policies.settle(pass, &mut entry);
        entry.former_dependents.get_or_insert_with(|| {
            let users = users.iter().filter(|((read, used), _)| read.is_err() || used.binary_search(&place).is_ok());
            let components: BTreeSet<&str> =
                users.map(|(_, user)| *user).chain([step]).flat_map(StepStatus::components).collect();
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

#[cfg(test)]
mod tests;
