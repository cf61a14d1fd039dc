//! A tool such as Velero, which puts objects back with new UIDs and no status.

use platform_api::{Phase, PlatformStatus, names};
use platform_engine::object::{Object, ObjectKey};
use platform_engine::{edit, kinds};

use crate::names::{Instance, WIDGET};
use crate::oracle::Violation;
use crate::run::Run;

impl Run {
    /// Restores the Platform. Its children are as they were, but in half of the cases have new UIDs.
    pub fn restore(&mut self) {
        if !self.may_lose_status() {
            return;
        }
        if self.random.bool() {
            for mut child in self.cluster.children().map(|child| Object::clone(child)).collect::<Vec<_>>() {
                child.json["metadata"]["uid"] = format!("{}-restored", child.uid()).into();
                self.cluster.put(child);
            }
        }
        self.restore_platform();
    }

    /// Restores the Platform and its children as into a new cluster. Data may come back only after the controller has
    /// begun its work.
    pub fn restore_cluster(&mut self) -> Result<(), Violation> {
        if !self.may_lose_status() || self.platform.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        self.log("restore: whole cluster", String::new());
        let mut late = Vec::new();
        for child in self.cluster.children().cloned().collect::<Vec<_>>() {
            let key = child.key();
            let is_seen_complete =
                child.is("Complete") && self.stored_step(&child).is_some_and(|step| step.phase == Phase::Ready);
            // Velero leaves out completed Jobs, and objects that are being deleted.
            if is_seen_complete || child.is_terminating() {
                self.cluster.remove(&key);
                continue;
            }
            let copy = as_restored(&child);
            if copy.at("/status").is_null() {
                self.oracle.starts_over(&key);
            }
            self.cluster.remove_alone(&key);
            if self.is_data_in_use(&key) && self.random.bool() {
                late.push(copy);
            } else {
                self.cluster.put(copy);
            }
        }
        self.restore_platform();
        if late.is_empty() {
            return Ok(());
        }

        self.log("restore: data comes back late", format!("{:?}", Vec::from_iter(late.iter().map(Object::name))));
        // The user waits for the data, and approves no fresh start meanwhile.
        self.platform.metadata.annotations.get_or_insert_default().remove(names::APPROVE);
        self.oracle.lost.extend(late.iter().map(Object::key));
        (0..3).try_for_each(|_| self.round().map(drop))?;
        self.oracle.lost.clear();
        late.into_iter().for_each(|copy| drop(self.cluster.put(copy)));
        Ok(())
    }

    pub fn restore_platform(&mut self) {
        self.log("restore", String::new());
        (self.stored, self.platform.metadata.uid) = (None, Some(format!("restored-{}", self.story.len())));
        self.oracle.restored();
        self.crash();
    }

    fn may_lose_status(&self) -> bool {
        // A restore rests on the Platform's annotations, so nothing is promised of a backup that lacks them.
        let has_ledger = self.platform.metadata.annotations.as_ref().is_some_and(|it| it.contains_key(names::LEDGER));
        has_ledger && !self.is_ledger_old
    }

    /// Whether an object holds data of a Platform that is Ready for its current spec.
    fn is_data_in_use(&self, key: &ObjectKey) -> bool {
        let is_ready = |status: &Option<PlatformStatus>| {
            let ready = status.as_ref().filter(|it| it.is("Ready")).and_then(|it| it.condition("Ready"));
            ready.map(|it| it.observed_generation) == self.platform.metadata.generation
        };
        [WIDGET, kinds::SECRET, kinds::CLUSTER].contains(&key.kind)
            && is_ready(&self.stored)
            && is_ready(&self.platform.status)
            && self.spec.wants(key)
            && self.spec.components[&Instance::of(key).id].has_data()
    }
}

/// An object without what the API server and its operator gave it.
fn as_restored(object: &Object) -> Object {
    let mut copy = object.clone();
    for field in ["uid", "resourceVersion", "creationTimestamp"] {
        edit::take(&mut copy.json, &["metadata", field]);
    }
    // The manual asks for the status of Kafkas and their pools. Without theirs, Jobs and Backups would start again.
    if ![kinds::KAFKA, kinds::KAFKA_NODE_POOL, kinds::JOB, kinds::BACKUP].contains(&object.kind()) {
        edit::take(&mut copy.json, &["status"]);
        edit::take(&mut copy.json, &["metadata", "generation"]);
    } else if object.at("/spec").is_object() {
        // Storing it counts as a change, and its status must go on describing its generation.
        copy.json["metadata"]["generation"] = (object.generation() - 1).into();
    }
    copy
}
