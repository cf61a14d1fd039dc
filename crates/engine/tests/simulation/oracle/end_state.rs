//! The checks on a Platform that has settled, and on what a deleted one has left behind.

use std::collections::{BTreeMap, BTreeSet};

use platform_api::{Phase, Platform};
use platform_engine::kinds;
use platform_engine::object::{Object, ObjectKey, items};
use platform_engine::plan::key_of;
use serde_json::{Value, json};

use super::{Check, Oracle, Violation, ensure, essence};
use crate::cluster::Cluster;
use crate::names::{Id, Instance, LOGIN, component_of, version_of};
use crate::operators::is_in_effect;
use crate::spec::{Policy, Spec, Type, Wanted};

/// The identity and spec of each child at one moment.
pub struct Snapshot(BTreeMap<ObjectKey, Value>);

impl Snapshot {
    pub fn of(cluster: &Cluster) -> Self {
        Self(cluster.children().map(|it| (it.key(), json!([it.uid(), it.generation(), essence(it)]))).collect())
    }

    pub fn is_unchanged(&self, cluster: &Cluster) -> Result<(), Violation> {
        let now = Self::of(cluster);
        self.0.keys().chain(now.0.keys()).try_for_each(|key| {
            ensure(self.0.get(key) == now.0.get(key), Check::Stability, || {
                format!("{key} changed, although the spec means what it did")
            })
        })
    }
}

/// Why retained objects are being judged.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Edit,
    Teardown,
}

/// What a pod reads from its dependencies, in their order: a value, or the name of a Secret.
fn inputs_of(pod_spec: &Value) -> Vec<&Value> {
    let env = items(pod_spec, "/containers/0/env").iter();
    let by_name =
        env.map(|it| (it["name"].as_str(), it.get("value").unwrap_or(&it["valueFrom"]["secretKeyRef"]["name"])));
    by_name.collect::<BTreeMap<_, _>>().into_values().collect()
}

impl Oracle {
    /// The Platform is Ready and idle.
    pub fn at_rest(&self, spec: &Spec, platform: &Platform, cluster: &Cluster) -> Result<(), Violation> {
        for wanted in spec.all_objects().into_iter().filter(|it| !self.is_left_out(&it.key)) {
            ensure(self.is_as_written(&wanted, spec, cluster), Check::Convergence, || {
                let Wanted { key, version } = &wanted;
                format!("Ready, but {key} in {} does not run version {version} as written", key.namespace)
            })?;
        }
        let steps =
            platform.status.iter().flat_map(|status| &status.steps).filter(|step| step.phase == Phase::Retained);
        let retained: BTreeSet<_> = steps.filter_map(|step| Some(key_of(step.object.as_ref()?, platform))).collect();
        // Backups are the user's to delete, and status does not list those of earlier runs.
        for key in cluster.children().map(|it| it.key()).filter(|key| key.kind != kinds::BACKUP && !spec.wants(key)) {
            ensure(retained.contains(&key), Check::Leak, || format!("{key} is in neither the spec nor the status"))?;
            ensure(self.may_stay(&key, Occasion::Edit, spec, cluster), Check::Leak, || {
                format!("{key} is retained for no reason")
            })?;
        }
        Ok(())
    }

    fn is_as_written(&self, Wanted { key, version }: &Wanted, spec: &Spec, cluster: &Cluster) -> bool {
        let component = &spec.components[&component_of(key)];
        let references = spec.references(component_of(key));
        let are_current = |inputs: Vec<&Value>| inputs.into_iter().eq(references.values().map(|it| &it.value));
        if key.kind == kinds::JOB {
            // Only a job that runs on every change has to have run with the current outputs of its dependencies.
            return self.has_run(key, *version)
                && (component.type_ != Type::JobOnChange
                    || self.jobs.last_run(key).is_some_and(|run| are_current(inputs_of(run))));
        }
        let Some(live) = cluster.live(key) else { return false };
        let has_own_fields = match &*key.kind.name {
            "Widget" => {
                are_current(live.at("/spec/inputs").as_object().into_iter().flat_map(|it| it.values()).collect())
            }
            "Deployment" => {
                let replicas = live.at("/spec/replicas");
                let is_adopted = self.adoptions.original(key).is_some();
                are_current(inputs_of(live.at("/spec/template/spec")))
                    && (*replicas == component.replicas || component.replicas == 1 && is_adopted && *replicas != 0)
            }
            _ => true,
        };
        has_own_fields
            && version_of(&live) == *version
            && is_in_effect(cluster, &live)
            && live.label("team") == Some("a")
    }

    /// The Platform is gone.
    pub fn released(&self, spec: &Spec, cluster: &Cluster) -> Result<(), Violation> {
        let is_foreign = |object: &Object| {
            let owner = object.text("/metadata/ownerReferences/0/name");
            self.adoptions.is_foreign(&object.key())
                || self.adoptions.is_foreign(&ObjectKey::new(kinds::CLUSTER, object.namespace(), owner))
        };
        let mut left = cluster.actual.objects().filter(|it| !is_foreign(it));
        left.try_for_each(|object| {
            let key = object.key();
            if [kinds::BACKUP, kinds::OBJECT_STORE].contains(&key.kind) || key.name == LOGIN {
                return Ok(());
            }
            let is_orphan = !cluster.children().any(|child| Instance::of(&child.key()) == Instance::of(&key));
            let may_stay =
                !is_orphan && !object.is_terminating() && self.may_stay(&key, Occasion::Teardown, spec, cluster);
            ensure(may_stay, Check::Leak, || format!("{key} in {} outlived the Platform", key.namespace))
        })
    }

    /// Whether one component has ever depended on another, directly or not.
    fn has_depended_on(&self, user: Id, id: Id) -> bool {
        let mut needed = self.ever_needed.get(&user).into_iter().flatten();
        needed.any(|needed| *needed == id || self.has_depended_on(*needed, id))
    }

    /// Whether an object is data that was not to be deleted, or such data has depended on it.
    fn may_stay(&self, key: &ObjectKey, occasion: Occasion, spec: &Spec, cluster: &Cluster) -> bool {
        let instance = Instance::of(key);
        let type_ = self.type_of(instance.id);
        let offboards = occasion == Occasion::Teardown && spec.offboard;
        let keeps = |policy: &Option<Policy>| policy.map_or(!offboards, |it| it == Policy::Retain);
        let is_kept = self.policies.get(&instance).is_some_and(|it| it.in_force.iter().chain(&it.annotated).any(keeps));
        // An entry that left its list, or a Cluster that a restore replaced, stays whatever the component's policy.
        let outlasts_edit = occasion == Occasion::Edit && spec.wanting(&instance).is_some() && !spec.wants(key);
        let is_needed_by = |other: &ObjectKey| {
            self.has_depended_on(component_of(other), instance.id) && self.may_stay(other, occasion, spec, cluster)
        };
        !type_.is_job()
            && (type_.holds_data() && (is_kept || outlasts_edit || self.is_revision_unread)
                || self.ever_provided.contains(&instance.id)
                || cluster.children().any(|it| is_needed_by(&it.key())))
    }
}
