//! The product's promises, as checks on every write and on the state at rest.
//!
//! The oracle knows the user's spec and what is really in the cluster. It shares no code with the planner, and reads
//! the Platform's status only where a promise is about what a user can see there.

mod adoptions;
mod data;
mod end_state;
mod jobs;
mod restores;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use platform_api::{Phase, Platform};
use platform_engine::kinds;
use platform_engine::object::{Object, ObjectKey};
use platform_engine::plan::key_of;
use serde_json::{Value, json};

pub use self::end_state::Snapshot;
use crate::cluster::Cluster;
use crate::names::{BUDGET, Id, Instance, component_of, restore_of, version_of};
use crate::operators::is_in_effect;
use crate::spec::{Policy, Spec, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// A new spec reaches an object only when all that it depends on has taken effect. A suspended or invalid
    /// Platform writes nothing.
    Order,
    /// An object is deleted only after those that use it.
    RemovalOrder,
    /// Data is deleted only where the user wrote `Delete`. Lost data is replaced only with approval, and data that
    /// never existed is not called lost.
    Data,
    /// No write drops or changes a Secret's value, and a generated value is made again only with approval.
    Values,
    /// A `BeforeDelete` job runs only in a teardown, and data that has been in use waits for it or for `skip-wait`.
    Hook,
    /// A completed run is not repeated, a running one is not replaced, and a failed one waits for an edit or a retry.
    JobOnce,
    /// A job with `backupFirst` starts only after a Backup that is newer than its last run. Backups are not deleted.
    Backup,
    /// A restore reads the archive of the Cluster that was in use.
    Restore,
    /// Someone else's object is written only with `adopt`. It is then kept in place, with every field that the spec
    /// leaves unset.
    Adoption,
    /// Nothing is left behind but data and what it depends on.
    Leak,
    /// Once the faults stop, the spec takes effect and the requests cease.
    Convergence,
    /// Writing the same spec in other words changes no object.
    Stability,
    /// What the controller does to save time changes no plan and delays no write.
    ShortCut,
}

#[derive(Debug)]
pub struct Violation {
    pub check: Check,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.check, self.detail)
    }
}

pub fn ensure(holds: bool, check: Check, detail: impl FnOnce() -> String) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(Violation { check, detail: detail() }) }
}

/// The deletion policies under which the planner may rightly act on an instance. `None` is the default policy.
#[derive(Default)]
struct Policies {
    /// An edit of the policy is certain to hold only once a status has been stored for it.
    in_force: Vec<Option<Policy>>,
    /// Those that the objects' annotations may have, and that a restore without status may therefore bring back.
    annotated: Vec<Option<Policy>>,
}

/// The objects that are given a spec together: those of one instance, and for a database those of one restore.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    instance: Instance,
    restore: Option<u8>,
}

/// The spec that a [`Group`] was last given.
struct Running {
    version: u8,
    /// What it read from each dependency.
    inputs: BTreeMap<Id, String>,
    /// The instances that it relies on.
    uses: BTreeSet<Instance>,
}

#[derive(Default)]
pub struct Oracle {
    types: Vec<Type>,
    /// The dependencies that each component has ever listed, skipped or not.
    ever_needed: BTreeMap<Id, BTreeSet<Id>>,
    policies: BTreeMap<Instance, Policies>,
    running: BTreeMap<Group, Running>,
    /// The [`essence`] of what the controller last wrote to each object.
    written: BTreeMap<ObjectKey, Value>,
    /// The version that has taken effect since that write. It stays if a pod fails later: no cache could know at once.
    in_effect: BTreeMap<ObjectKey, u8>,
    /// Every object that has been the Platform's.
    existed: BTreeSet<ObjectKey>,
    /// Data that the Platform has had in use, and that is missing.
    pub lost: BTreeSet<ObjectKey>,
    /// The components that have at some time been provided by someone else.
    ever_provided: BTreeSet<Id>,
    /// The teardown has met a new revision that does not compile, and that may say `Retain` of anything.
    pub is_revision_unread: bool,
    pub data: data::Data,
    pub adoptions: adoptions::Adoptions,
    pub jobs: jobs::Jobs,
    pub restores: restores::Restores,
}

/// The part of a manifest whose change is a new spec. Metadata, scaling, hibernation and secret rotation are not.
fn essence(manifest: &Object) -> Value {
    match &*manifest.kind().name {
        "Deployment" | "Job" => manifest.at("/spec/template/spec").clone(),
        "ScheduledBackup" => json!([manifest.at("/spec/cluster"), manifest.at("/spec/schedule")]),
        _ => json!([manifest.at("/spec"), manifest.at("/data/version")]),
    }
}

fn add<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

impl Group {
    fn of(key: &ObjectKey) -> Self {
        Self { instance: Instance::of(key), restore: restore_of(key) }
    }
}

impl Running {
    fn of(spec: &Spec, id: Id) -> Option<Self> {
        Some(Self {
            version: spec.active(id)?.version,
            inputs: spec.references(id).into_iter().map(|(other, it)| (other, it.value)).collect(),
            uses: (spec.needs(id).into_iter())
                .filter(|other| spec.components[other].type_ != Type::Postgres || !spec.components[other].provided)
                .flat_map(|other| spec.instances(other))
                .collect(),
        })
    }
}

impl Oracle {
    pub fn new(types: &[Type]) -> Self {
        Self { types: types.to_vec(), ..Self::default() }
    }

    fn type_of(&self, id: Id) -> Type {
        self.types[usize::from(id)]
    }

    pub fn has_existed(&self, key: &ObjectKey) -> bool {
        self.existed.contains(key)
    }

    /// Whether an object of the spec is left out: taking over a Deployment adds no disruption budget.
    fn is_left_out(&self, key: &ObjectKey) -> bool {
        key.kind == BUDGET && self.adoptions.was_adopted(&Instance::of(key).key(kinds::DEPLOYMENT, ""))
    }

    /// Notes what has taken effect.
    pub fn watch(&mut self, cluster: &Cluster) {
        for object in cluster.children().filter(|object| is_in_effect(cluster, object)) {
            let key = object.key();
            if key.kind == kinds::JOB && !self.in_effect.contains_key(&key) {
                self.jobs.completed(object);
                self.data.is_hook_over |= self.type_of(component_of(&key)) == Type::Hook;
            }
            if key.kind == kinds::CLUSTER {
                self.restores.came_up(&key);
            }
            self.in_effect.insert(key, version_of(object));
        }
    }

    /// The planner has been given a spec.
    pub fn planning(&mut self, spec: &Spec, cluster: &Cluster) {
        self.watch(cluster);
        for (instance, policies) in &mut self.policies {
            // An object that has left the spec may follow a later policy of its component, but need not.
            if let Some(component) = spec.components.get(&instance.id).filter(|it| it.policy != Some(Policy::Delete)) {
                add(&mut policies.annotated, component.policy);
            }
        }
        self.ever_provided.extend(spec.components.iter().filter(|(_, it)| it.provided).map(|(id, _)| *id));
        if spec.invalid {
            return;
        }
        for (id, component) in &spec.components {
            self.ever_needed.entry(*id).or_default().extend(&component.needs);
            let Some(current) = Running::of(spec, *id).filter(|_| !component.provided) else { continue };
            for instance in spec.instances(*id) {
                let policies = self.policies.entry(instance.clone()).or_default();
                add(&mut policies.in_force, component.policy);
                add(&mut policies.annotated, component.policy);
                // An edit that drops a dependency and changes nothing else says that the running spec never needed it.
                if let Some(running) = self.running.get_mut(&Group { instance, restore: component.restore })
                    && (running.version, &running.inputs) == (current.version, &current.inputs)
                {
                    running.uses = &running.uses & &current.uses;
                }
            }
        }
        self.lost.retain(|key| spec.wanting(&Instance::of(key)).is_some_and(|it| it.has_data()));
        self.restores.planning(spec, cluster);
        self.adoptions.planning(spec);
        self.data.planning(spec);
    }

    /// A status has been stored.
    pub fn stored(&mut self, spec: &Spec, platform: &Platform, cluster: &Cluster) -> Result<(), Violation> {
        let is_current = !spec.invalid && platform.metadata.deletion_timestamp.is_none();
        let Some(status) = platform.status.as_ref().filter(|it| is_current && !it.steps.is_empty()) else {
            return Ok(());
        };
        self.data.stored(spec, platform, status);
        let is_settled = status.is("Ready") && !spec.suspend && !spec.hibernate;
        // While a component's `when` has no value, status shows its objects with the policy that they had.
        for instance in spec.all_instances().into_iter().filter(|it| is_settled || spec.decider(it.id).is_none()) {
            let Some(component) = spec.components.get(&instance.id).filter(|it| !it.provided) else { continue };
            let policies = self.policies.entry(instance).or_default();
            policies.in_force = vec![component.policy];
            // A database or topic that left its list is never written again, so it keeps the annotation that it had.
            let has_list = matches!(component.type_, Type::Postgres | Type::Kafka);
            if is_settled && !has_list {
                policies.annotated = vec![component.policy];
            }
        }
        for step in &status.steps {
            let Some(key) = step.object.as_ref().map(|object| key_of(object, platform)) else { continue };
            let is_called_lost = step.ready().is_some_and(|it| it.reason == "DataLost");
            ensure(!is_called_lost || self.has_existed(&key), Check::Data, || {
                format!("{key} in {} is called lost, but never existed", key.namespace)
            })?;
            if key.kind == kinds::CLUSTER && step.phase == Phase::Ready && !spec.hibernate {
                cluster.live(&key).into_iter().for_each(|database| self.restores.shown_ready(&database));
            }
        }
        Ok(())
    }

    /// The Platform has been restored without its status.
    pub fn restored(&mut self) {
        self.policies.values_mut().for_each(|it| it.in_force.clone_from(&it.annotated));
        self.lost.clear();
    }

    /// An object has been restored without its status, and has to come up again before its dependents get a new spec.
    pub fn starts_over(&mut self, key: &ObjectKey) {
        self.in_effect.remove(key);
    }

    pub fn deleted_by_hand(&mut self, object: &Object) {
        self.adoptions.deleted_by_hand(&object.key());
        self.jobs.cleaned_up(object);
    }
}
