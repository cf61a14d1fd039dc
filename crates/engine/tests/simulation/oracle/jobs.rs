//! The checks on jobs: each run happens once, and after the Backups that it asks for.

use std::collections::{BTreeMap, BTreeSet};

use platform_engine::kinds;
use platform_engine::object::{Object, ObjectKey};
use serde_json::Value;

use super::{Check, Violation, ensure, essence};
use crate::cluster::Cluster;
use crate::names::{Instance, component_of, version_of};
use crate::operators::is_in_effect;
use crate::spec::{Spec, Type};

struct CompletedRun {
    version: u8,
    pod_spec: Value,
}

#[derive(Default)]
pub struct Jobs {
    /// By Job, the latest last.
    completed: BTreeMap<ObjectKey, Vec<CompletedRun>>,
    /// The Jobs that were made since the user's last edit or retry.
    untouched: BTreeSet<ObjectKey>,
    /// Those of them that failed and were then deleted.
    failed: BTreeSet<ObjectKey>,
    /// The Backups taken since their job last completed. An older one lacks what that run did.
    recent_backups: BTreeSet<ObjectKey>,
}

pub fn is_running(job: &Object) -> bool {
    !job.is("Complete") && !job.is("Failed")
}

impl Jobs {
    fn runs(&self, job: &ObjectKey) -> &[CompletedRun] {
        self.completed.get(job).map_or(&[], Vec::as_slice)
    }

    pub fn has_completed(&self, job: &ObjectKey, type_: Type, version: u8) -> bool {
        self.runs(job).iter().any(|run| type_ == Type::JobOnce || run.version == version)
    }

    /// The pod spec of a job's latest completed run.
    pub fn last_run(&self, job: &ObjectKey) -> Option<&Value> {
        self.runs(job).last().map(|run| &run.pod_spec)
    }

    pub fn completed(&mut self, job: &Object) {
        let run = CompletedRun { version: version_of(job), pod_spec: essence(job) };
        self.completed.entry(job.key()).or_default().push(run);
        self.recent_backups.retain(|backup| Instance::of(backup) != Instance::of(&job.key()));
    }

    /// Someone other than the controller has deleted an object.
    pub fn cleaned_up(&mut self, object: &Object) {
        if object.is("Failed") && self.untouched.contains(&object.key()) {
            self.failed.insert(object.key());
        }
    }

    pub fn allow_retries(&mut self) {
        self.untouched.clear();
        self.failed.clear();
    }

    /// A Job is about to be created.
    pub fn starting(&mut self, job: &Object, type_: Type, spec: &Spec, cluster: &Cluster) -> Result<(), Violation> {
        let (key, version) = (job.key(), version_of(job));
        let is_repeated = match type_ {
            Type::JobOnce | Type::JobByKey => self.has_completed(&key, type_, version),
            _ => self.last_run(&key) == Some(&essence(job)),
        };
        ensure(!is_repeated, Check::JobOnce, || format!("{key} ran again at version {version}"))?;
        ensure(!self.failed.contains(&key), Check::JobOnce, || format!("{key} failed, and ran again with no retry"))?;
        self.untouched.insert(key.clone());

        spec.clusters_to_back_up(component_of(&key)).iter().try_for_each(|database| {
            let own = self.recent_backups.iter().filter(|backup| Instance::of(backup) == Instance::of(&key));
            let is_backed_up = own
                .filter_map(|backup| cluster.live(backup))
                .any(|backup| backup.text("/spec/cluster/name") == database.name && is_in_effect(cluster, &backup));
            ensure(is_backed_up, Check::Backup, || format!("{key} started before a new Backup of {database} completed"))
        })
    }

    /// A Backup is about to be created.
    pub fn backing_up(&mut self, backup: &Object, cluster: &Cluster) -> Result<(), Violation> {
        let (key, job) = (backup.key(), Instance::of(&backup.key()).key(kinds::JOB, ""));
        ensure(!cluster.live(&job).is_some_and(|job| is_running(&job)), Check::Backup, || {
            format!("{key} was taken in the middle of a run of {job}")
        })?;
        self.recent_backups.insert(key);
        Ok(())
    }
}
