//! The checks on each write: order, and what may be deleted or made again.

use platform_api::Platform;
use platform_engine::kinds;
use platform_engine::object::{Object, ObjectKey};
use platform_engine::plan::{Op, Write};

use super::data::is_approved;
use super::jobs::is_running;
use super::{Check, Group, Oracle, Running, Violation, ensure, essence};
use crate::cluster::Cluster;
use crate::names::{BUDGET, Instance, component_of};
use crate::spec::{Policy, Spec, Type};

/// Whether an object lives inside a Cluster or a Kafka, and relies on other components only through that.
fn is_contained(key: &ObjectKey) -> bool {
    [kinds::KAFKA_TOPIC, kinds::DATABASE, kinds::SCHEDULED_BACKUP, kinds::BACKUP].contains(&key.kind)
}

impl Oracle {
    /// A write is about to land.
    pub fn writing(
        &mut self,
        write: &Write,
        spec: &Spec,
        platform: &Platform,
        cluster: &Cluster,
    ) -> Result<(), Violation> {
        let (key, is_teardown) = (&write.target.key, platform.metadata.deletion_timestamp.is_some());
        ensure(!spec.suspend && (!spec.invalid || is_teardown), Check::Order, || {
            format!("{key} was written while the Platform is suspended or invalid")
        })?;
        self.adoptions.writing(write, spec, platform, &self.existed)?;
        match &write.op {
            Op::Create(manifest) if self.type_of(component_of(key)) == Type::Hook => {
                ensure(is_teardown, Check::Hook, || format!("{key} ran while the Platform was not being deleted"))?;
                self.in_effect.remove(key);
                self.creating(&manifest.clone().into(), spec, platform, cluster)
            }
            Op::Create(manifest) => {
                let manifest = manifest.clone().into();
                self.creating(&manifest, spec, platform, cluster)?;
                self.applying(&manifest, spec)
            }
            Op::Update { manifest, .. } => self.applying(&manifest.clone().into(), spec),
            Op::Patch { .. } => Ok(()),
            Op::Delete { .. } => self.deleting(&cluster.live(key).unwrap(), spec, platform, cluster),
        }
    }

    /// An apply or a patch has landed.
    pub fn landed(&mut self, before: Option<&Object>, after: &Object, platform: &Platform) -> Result<(), Violation> {
        self.adoptions.written(after)?;
        self.data.written(before, after, platform)
    }

    fn creating(
        &mut self,
        manifest: &Object,
        spec: &Spec,
        platform: &Platform,
        cluster: &Cluster,
    ) -> Result<(), Violation> {
        let key = manifest.key();
        ensure(!self.lost.remove(&key) || is_approved(&key, platform), Check::Data, || {
            format!("{key} was made again, empty and without approval")
        })?;
        match &*key.kind.name {
            "Job" => {
                self.written.remove(&key);
                self.jobs.starting(manifest, self.type_of(component_of(&key)), spec, cluster)
            }
            "Backup" => self.jobs.backing_up(manifest, cluster),
            "Cluster" => self.restores.creating(manifest),
            _ => Ok(()),
        }
    }

    fn applying(&mut self, manifest: &Object, spec: &Spec) -> Result<(), Violation> {
        let (key, instance) = (manifest.key(), Instance::of(&manifest.key()));
        self.existed.insert(key.clone());
        if self.written.insert(key.clone(), essence(manifest)) == Some(essence(manifest)) {
            return Ok(());
        }
        let is_backup = key.kind == kinds::BACKUP;
        ensure(is_backup || spec.wants(&key), Check::Order, || {
            format!("{key} got a new spec, but is not in the spec")
        })?;
        let upstream = spec.upstream(instance.id).into_iter().flat_map(|other| spec.instances(other));
        let mut needed: Vec<_> = upstream.flat_map(|other| spec.objects(&other)).collect();
        if is_contained(&key) && !is_backup {
            needed.extend(spec.objects(&instance).into_iter().filter(|it| !is_contained(&it.key)));
        }
        for it in needed.into_iter().filter(|it| !self.is_left_out(&it.key)) {
            ensure(self.has_run(&it.key, it.version), Check::Order, || {
                format!("{key} got a new spec before {} ran version {}", it.key, it.version)
            })?;
        }
        self.in_effect.remove(&key);
        if !is_backup {
            self.running.extend(Running::of(spec, instance.id).map(|running| (Group::of(&key), running)));
        }
        Ok(())
    }

    pub(super) fn has_run(&self, key: &ObjectKey, version: u8) -> bool {
        match self.type_of(component_of(key)) {
            type_ if type_.is_job() => self.jobs.has_completed(key, type_, version),
            _ => self.in_effect.get(key) == Some(&version),
        }
    }

    fn deleting(
        &mut self,
        live: &Object,
        spec: &Spec,
        platform: &Platform,
        cluster: &Cluster,
    ) -> Result<(), Violation> {
        let (key, instance) = (live.key(), Instance::of(&live.key()));
        let (type_, is_teardown) = (self.type_of(instance.id), platform.metadata.deletion_timestamp.is_some());
        if key.kind == kinds::BACKUP {
            // A retry deletes a failed Backup in order to take it again.
            return ensure(live.text("/status/phase") == "failed", Check::Backup, || format!("{key} was deleted"));
        }
        let is_awaited = type_.is_resource() && spec.wanting(&instance).is_some_and(|it| it.provided);
        ensure(!is_awaited, Check::Data, || format!("{key} was deleted, but the spec awaits it"))?;
        if is_teardown {
            self.data.tearing_down(live, spec)?;
        }
        // These two hold no data, and can leave while their component stays. A Cluster that a restore replaced may not.
        let is_surplus = [BUDGET, kinds::SCHEDULED_BACKUP].contains(&key.kind) && !spec.wants(&key);
        let stays = spec.wanting(&instance).is_some() && !is_teardown && !is_surplus;
        if stays && type_.is_job() {
            return ensure(!is_running(live), Check::JobOnce, || format!("{key} was replaced while it ran"));
        }
        let policies = self.policies.get(&instance).map_or(&[][..], |it| &it.in_force);
        let asks = |policy: &Option<Policy>| policy.map_or(is_teardown && spec.offboard, |it| it == Policy::Delete);
        let holds_data = type_.holds_data() && key.kind != kinds::SCHEDULED_BACKUP;
        ensure(!stays && (!holds_data || policies.iter().any(asks)), Check::Data, || {
            format!("{key} was deleted unasked; its policy is {policies:?}")
        })?;
        let says_retain = spec.components.get(&instance.id).is_some_and(|it| it.policy == Some(Policy::Retain));
        ensure(!(holds_data && says_retain), Check::Data, || {
            format!("{key} was deleted, but its component says Retain")
        })?;

        for other in cluster.children().filter(|it| it.kind() != kinds::JOB || is_running(it)) {
            ensure(!self.uses(other, &key), Check::RemovalOrder, || {
                format!("{key} was deleted while {} used it", other.key())
            })?;
        }
        self.written.remove(&key);
        self.in_effect.remove(&key);
        self.restores.deleted(live);
        Ok(())
    }

    fn uses(&self, user: &Object, used: &ObjectKey) -> bool {
        let key = user.key();
        // No pod depends on a Job that has run, or on a disruption budget.
        if is_contained(used) || [kinds::JOB, BUDGET].contains(&used.kind) {
            return false;
        }
        if component_of(&key) != component_of(used) {
            let running = self.running.get(&Group::of(&key));
            return !is_contained(&key) && running.is_some_and(|it| it.uses.contains(&Instance::of(used)));
        }
        match (&*key.kind.name, &*used.kind.name) {
            ("KafkaTopic", "Kafka") | ("Kafka", "KafkaNodePool") => true,
            ("Database", "Cluster") => user.text("/spec/cluster/name") == used.name && !user.is_terminating(),
            _ => false,
        }
    }
}
