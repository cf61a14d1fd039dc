//! Counts what the runs have done. A simulation in which a feature never comes up would pass too.

use std::collections::{BTreeMap, BTreeSet};

use platform_api::Platform;
use platform_engine::kinds;
use platform_engine::object::Object;
use platform_engine::plan::{Op, Write, key_of};

use crate::cluster::{Cluster, HAND_MADE};
use crate::manifest::merge_patch;
use crate::names::{Instance, NAMESPACE, restore_of};
use crate::spec::{Spec, Type};

/// What a default run must reach. A feature counts when the controller acts on it, not when a spec merely has it.
pub const REQUIRED: &[&str] = &[
    "create",
    "update",
    "delete",
    "conflict",
    "crash",
    "restore",
    "awaited",
    "partial pass",
    "forEach: added item created",
    "forEach: removed item deleted",
    "forEach: reordered at rest",
    "when: turned on and created",
    "when: turned off and deleted",
    "when: object kept while undecided",
    "adoption: taken over",
    "adoption: refused",
    "restore: whole cluster",
    "restore: data comes back late",
    "restore: database",
    "restore: dependent moved to the new database",
    "backupFirst: job created",
    "other namespace: created",
    "other namespace: deleted",
    "kubectl replace",
    "kubectl replace: old export",
    "job: deleted by its TTL",
    "hook: job created",
    "secret: key removed by hand",
    "secret: value kept after its key left the spec",
    "existing: own object handed over",
    "external: leaving awaits approval",
    "patches: patched component written",
    "edit: several components",
    "edit: several fields of one component",
];

#[derive(Default)]
pub struct Coverage {
    pub counts: BTreeMap<&'static str, u64>,
    /// Items that an edit has added to a `forEach`, until their first object is created.
    added: BTreeSet<Instance>,
    /// Instances whose `when` an edit has made true, until their first object is created.
    turned_on: BTreeSet<Instance>,
}

impl Coverage {
    pub fn count(&mut self, event: &'static str) {
        *self.counts.entry(event).or_default() += 1;
    }

    fn count_if(&mut self, happened: bool, event: &'static str) {
        if happened {
            self.count(event);
        }
    }

    pub fn edited(&mut self, before: &Spec, after: &Spec) {
        for instance in after.all_instances() {
            let Some(old) = before.components.get(&instance.id) else { continue };
            if old.skips(instance.item) {
                self.turned_on.insert(instance);
            } else if old.items.as_ref().zip(instance.item).is_some_and(|(items, item)| !items.contains(&item)) {
                self.added.insert(instance);
            }
        }
        let changed =
            after.components.iter().filter(|(id, new)| before.components.get(id).is_some_and(|it| it != *new));
        let fields = changed.map(|(id, _)| merge_patch(&before.component_json(*id), &after.component_json(*id)));
        let fields: Vec<_> = fields.map(|patch| patch.as_object().unwrap().len()).filter(|it| *it > 0).collect();
        self.count_if(fields.len() > 1, "edit: several components");
        self.count_if(fields.iter().any(|count| *count > 1), "edit: several fields of one component");
    }

    pub fn rephrased(&mut self, spec: &Spec) {
        self.count_if(spec.components.keys().any(|id| spec.instances(*id).len() > 1), "forEach: reordered at rest");
    }

    /// A status has been stored.
    pub fn stored(&mut self, spec: &Spec, platform: &Platform) {
        for step in platform.status.iter().flat_map(|status| &status.steps) {
            let Some((ready, object)) = step.ready().zip(step.object.as_ref()) else { continue };
            self.count_if(ready.reason == "NotOurs", "adoption: refused");
            let component = step.name[1..2].parse().ok().and_then(|id| spec.components.get(&id));
            let is_provided = component.is_some_and(|it| it.provided && it.type_.is_resource());
            self.count_if(ready.reason == "Retained" && is_provided, "existing: own object handed over");
            self.count_if(ready.message.contains("has been using"), "external: leaving awaits approval");
            let is_undecided = ready.reason == "AwaitingRender" && spec.wants(&key_of(object, platform));
            self.count_if(is_undecided, "when: object kept while undecided");
        }
    }

    /// A write is about to land.
    pub fn writing(&mut self, write: &Write, spec: &Spec, cluster: &Cluster) {
        let key = &write.target.key;
        let (instance, live) = (Instance::of(key), cluster.live(key));
        let component = spec.components.get(&instance.id);
        match write.op {
            Op::Create(_) => {
                let (is_added, is_turned_on) = (self.added.remove(&instance), self.turned_on.remove(&instance));
                self.count_if(is_added, "forEach: added item created");
                self.count_if(is_turned_on, "when: turned on and created");
                self.count_if(key.namespace != NAMESPACE, "other namespace: created");
                self.count_if(key.kind == kinds::CLUSTER && restore_of(key).is_some(), "restore: database");
                let backs_up = key.kind == kinds::JOB && !spec.clusters_to_back_up(instance.id).is_empty();
                self.count_if(backs_up, "backupFirst: job created");
                self.count_if(component.is_some_and(|it| it.type_ == Type::Hook), "hook: job created");
            }
            Op::Update { .. } => {
                let is_dropped = |key: &String| key != "extra" && !write.generate.contains_key(key);
                self.count_if(write.keep.iter().any(is_dropped), "secret: value kept after its key left the spec");
                self.count_if(live.as_ref().is_some_and(|it| it.label(HAND_MADE).is_some()), "adoption: taken over");
            }
            Op::Delete { .. } => {
                let items = component.and_then(|it| it.items.as_ref()).zip(instance.item);
                let is_removed = items.is_some_and(|(items, item)| !items.contains(&item));
                self.count_if(is_removed, "forEach: removed item deleted");
                self.count_if(component.is_some_and(|it| it.skips(instance.item)), "when: turned off and deleted");
                self.count_if(key.namespace != NAMESPACE, "other namespace: deleted");
            }
            Op::Patch { .. } => {}
        }
        let Some(manifest) = write.manifest() else { return };
        self.count_if(spec.patch(instance.id).is_some(), "patches: patched component written");
        let restored = |it: &Object| {
            let env = it.items("/spec/template/spec/containers/0/env").iter();
            let secrets = env.filter_map(|it| it["valueFrom"]["secretKeyRef"]["name"].as_str());
            secrets.filter(|name| name.contains("-r")).map(String::from).collect::<BTreeSet<_>>()
        };
        let has_moved =
            !restored(&manifest.clone().into()).is_subset(&live.map(|it| restored(&it)).unwrap_or_default());
        self.count_if(has_moved, "restore: dependent moved to the new database");
    }
}
