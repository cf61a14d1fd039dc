//! A Blueprint in a cluster, with its revisions and the Platforms that use it.

use std::sync::Arc;

use anyhow::Result;
use platform_api::{BLUEPRINT_LABEL, Blueprint, Platform, Release};
use platform_engine::blueprint::revisions::{self, Revisions};
use platform_engine::blueprint::{Choice, current_revision};
use platform_engine::object::ObjectKey;
use serde::Deserialize;

use crate::cluster::{BLUEPRINT, Cluster, PLATFORM, REVISION};

pub struct Family {
    pub name: String,
    /// Revisions can outlive it.
    pub blueprint: Option<Blueprint>,
    pub revisions: Revisions,
}

impl Family {
    pub fn read(cluster: &Cluster, name: &str) -> Result<Self> {
        let blueprint = cluster.get(&ObjectKey::new(BLUEPRINT, "", name))?.map(Blueprint::deserialize).transpose()?;
        let revisions = cluster.all(&REVISION, &format!("{BLUEPRINT_LABEL}={name}"))?.into_iter().collect();
        Ok(Self { name: name.into(), blueprint, revisions })
    }

    /// Adds the revision that a release would become, and gives its name.
    pub fn publish(&mut self, release: &Release) -> String {
        let (name, revision) = (revisions::name(&self.name, release), self.revisions.next(&self.name, release));
        self.revisions.0.entry(name.clone()).or_insert_with(|| Arc::new(revision));
        name
    }

    pub fn has(&self, platform: &Platform) -> bool {
        platform.spec.blueprint.as_ref().is_some_and(|it| it.name == self.name)
    }

    /// Its Platforms, in every namespace.
    pub fn platforms(&self, cluster: &Cluster) -> Result<Vec<Platform>> {
        Ok(cluster.all(&PLATFORM, "")?.into_iter().filter(|platform| self.has(platform)).collect())
    }

    /// A Platform's move to a revision. Going back deletes no data, so the direction matters.
    pub fn choice(&self, platform: &Platform, revision: &str) -> Choice {
        let number = |name: &str| self.revisions.get(name).map(|it| it.number);
        let from = current_revision(platform).and_then(|current| number(&current));
        Choice { revision: revision.into(), back: from.zip(number(revision)).is_some_and(|(from, to)| from > to) }
    }
}
