//! The check on a database's restore: it reads the archive that has the latest data.

use std::collections::{BTreeMap, BTreeSet};

use platform_engine::kinds;
use platform_engine::object::{Object, ObjectKey};

use super::{Check, Violation, ensure};
use crate::cluster::Cluster;
use crate::names::{Instance, restore_of};
use crate::spec::Spec;

#[derive(Default)]
pub struct Restores {
    /// The Clusters that have run at some time.
    came_up: BTreeSet<ObjectKey>,
    /// For each database, the Clusters that may have its latest data, with their archives: the last one that status
    /// showed as Ready, and those that have been in the spec and up since.
    in_use: BTreeMap<Instance, BTreeMap<ObjectKey, Option<String>>>,
}

/// The name under which a Cluster writes to its object store, if it has one.
fn archive_of(database: &Object) -> Option<String> {
    let plugin = database.items("/spec/plugins").first()?;
    Some(plugin["parameters"]["serverName"].as_str().unwrap_or(database.name()).into())
}

impl Restores {
    pub fn came_up(&mut self, key: &ObjectKey) {
        self.came_up.insert(key.clone());
    }

    pub fn planning(&mut self, spec: &Spec, cluster: &Cluster) {
        for key in self.came_up.iter().filter(|key| spec.wants(key)) {
            if let Some(database) = cluster.live(key) {
                self.in_use
                    .entry(Instance::of(key))
                    .and_modify(|it| drop(it.insert(key.clone(), archive_of(&database))));
            }
        }
    }

    pub fn shown_ready(&mut self, database: &Object) {
        self.in_use.insert(Instance::of(&database.key()), [(database.key(), archive_of(database))].into());
    }

    pub fn deleted(&mut self, object: &Object) {
        if object.kind() == kinds::CLUSTER {
            // The user has asked for this database to be deleted, so no archive is the right one any more.
            self.came_up.retain(|key| Instance::of(key) != Instance::of(&object.key()));
            self.in_use.remove(&Instance::of(&object.key()));
        }
    }

    /// A Cluster is about to be created.
    pub fn creating(&self, database: &Object) -> Result<(), Violation> {
        let key = database.key();
        let recovers = database.at("/spec/bootstrap/recovery").is_object();
        ensure(recovers == restore_of(&key).is_some(), Check::Restore, || format!("{key} has the wrong bootstrap"))?;
        let Some(in_use) = self.in_use.get(&Instance::of(&key)).filter(|_| recovers) else { return Ok(()) };
        let source = database.text("/spec/externalClusters/0/plugin/parameters/serverName");
        // A database without an archive cannot be restored, whichever one is read.
        ensure(in_use.values().any(|archive| archive.as_ref().is_none_or(|it| it == source)), Check::Restore, || {
            format!("{key} reads the archive {source}, but the data is in {:?}", Vec::from_iter(in_use.values()))
        })
    }
}
