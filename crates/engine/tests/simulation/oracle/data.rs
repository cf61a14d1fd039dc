//! The checks on data that is swapped or emptied without being deleted, and on the job that must come before its end.

use std::collections::BTreeSet;

use platform_api::{Phase, Platform, PlatformStatus, names};
use platform_engine::kinds;
use platform_engine::object::{Object, ObjectKey};
use platform_engine::plan::key_of;

use super::{Check, Violation, ensure};
use crate::names::{Instance, component_of, restore_of};
use crate::spec::{Spec, Type};

#[derive(Default)]
pub struct Data {
    /// Each Secret and key that status has shown to have its value.
    generated: BTreeSet<(ObjectKey, String)>,
    /// The databases that status has shown as Ready on an external server, until they get a Cluster.
    external: BTreeSet<Instance>,
    /// The UIDs of the objects of a Platform that was Ready with its `BeforeDelete` job.
    awaiting_hook: BTreeSet<String>,
    /// The job has completed, or the user has said to go on without it.
    pub is_hook_over: bool,
}

/// Whether the user has approved anything for an object's component.
pub fn is_approved(key: &ObjectKey, platform: &Platform) -> bool {
    let approvals = platform.metadata.annotations.as_ref().and_then(|it| it.get(names::APPROVE));
    approvals.is_some_and(|it| it.contains(&format!("{}@", Instance::of(key).step_prefix())))
}

impl Data {
    pub fn planning(&mut self, spec: &Spec) {
        self.external.retain(|database| spec.wanting(database).is_some());
        if spec.hook().is_none() {
            self.awaiting_hook.clear();
        }
    }

    /// The status of a valid spec has been stored.
    pub fn stored(&mut self, spec: &Spec, platform: &Platform, status: &PlatformStatus) {
        let ready = status.steps.iter().filter(|step| step.phase == Phase::Ready && step.retention.is_some());
        for key in ready.clone().filter_map(|step| Some(key_of(step.object.as_ref()?, platform))) {
            let Some(component) = spec.wanting(&Instance::of(&key)).filter(|it| it.type_ == Type::Secret) else {
                continue;
            };
            self.generated.extend(component.secret_keys().map(|name| (key.clone(), name)));
        }
        if status.is("Ready") && !spec.hibernate {
            let is_external =
                |it: &Instance| spec.wanting(it).is_some_and(|it| it.provided && it.type_ == Type::Postgres);
            self.external = spec.all_instances().into_iter().filter(is_external).collect();
            let uids = ready.filter_map(|step| step.object.as_ref()?.uid.clone());
            self.awaiting_hook = uids.filter(|_| spec.hook().is_some()).collect();
        }
    }

    /// An apply or a patch has landed.
    pub fn written(&mut self, before: Option<&Object>, after: &Object, platform: &Platform) -> Result<(), Violation> {
        let key = after.key();
        if key.kind == kinds::CLUSTER && self.external.contains(&Instance::of(&key)) && before.is_none() {
            self.external.remove(&Instance::of(&key));
            ensure(restore_of(&key).is_some() || is_approved(&key, platform), Check::Data, || {
                format!("the empty {key} took the place of an external database without approval")
            })?;
        }
        if key.kind != kinds::SECRET {
            return Ok(());
        }
        let values = |secret: &Object| secret.at("/data").as_object().cloned().unwrap_or_default();
        let (had, has) = (before.map(values).unwrap_or_default(), values(after));
        for (name, value) in &had {
            ensure(has.get(name) == Some(value), Check::Values, || format!("{key} lost the value of {name}"))?;
        }
        has.keys().filter(|name| !had.contains_key(*name)).try_for_each(|name| {
            let is_first = !self.generated.contains(&(key.clone(), name.clone()));
            ensure(is_first || is_approved(&key, platform), Check::Values, || {
                format!("{name} of {key} got a second value without approval")
            })
        })
    }

    /// A teardown is about to delete an object.
    pub fn tearing_down(&self, live: &Object, spec: &Spec) -> Result<(), Violation> {
        let holds_data = spec.components.get(&component_of(&live.key())).is_some_and(|it| it.type_.holds_data())
            && live.kind() != kinds::SCHEDULED_BACKUP;
        let must_wait = holds_data && spec.hook().is_some() && self.awaiting_hook.contains(live.uid());
        ensure(!must_wait || self.is_hook_over, Check::Hook, || {
            format!("{} was deleted before the BeforeDelete job had run", live.key())
        })
    }
}
