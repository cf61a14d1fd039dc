//! The Blueprints that the Platforms in some files can use: those in the files, then those in the cluster.

use std::cell::{OnceCell, RefCell};
use std::collections::hash_map::{Entry, HashMap};

use anyhow::Result;
use platform_api::{Blueprint, OwnKind, Platform};
use platform_engine::fleet::blueprint::{self, own_kind, revisions};
use platform_engine::kube::{Kind, text};
use platform_engine::model::Problem;
use platform_inspect::cluster::{BLUEPRINT, Cluster};
use platform_inspect::fleet::history::History;
use platform_inspect::plan::{Revision, merge_with_live};
use serde::Deserialize;
use serde_json::Value;

use super::check::Check;
use crate::input::Document;

pub struct Catalog<'a> {
    /// The Blueprints in the files. `None` stands for one with errors.
    written: Vec<(&'a Document, Option<Blueprint>)>,
    cluster: Option<&'a Cluster>,
    histories: RefCell<HashMap<String, History>>,
    live: OnceCell<Vec<Blueprint>>,
}

/// The revision that a Platform takes its components from, or why there is none.
pub enum Lookup<'a> {
    /// With its Blueprint's document, if it comes from the files.
    Revision { revision: Revision, document: Option<&'a Document> },
    /// Its Blueprint has errors, which have been reported.
    Invalid,
    /// It is not in the files, and there is no cluster to ask.
    Missing,
    /// The controller would stall on this.
    Refused(Problem),
}

impl<'a> Catalog<'a> {
    pub fn new(cluster: Option<&'a Cluster>) -> Self {
        Self { written: Vec::new(), cluster, histories: RefCell::default(), live: OnceCell::new() }
    }

    /// Checks a Blueprint, and keeps it.
    pub fn add(&mut self, check: &mut Check<'a>) {
        if self.named(text(&check.document.value, "/metadata/name")).is_some() {
            check.warn("metadata.name", "another Blueprint in these files has this name, and only the last counts");
        }
        let blueprint = match check.admit().map(Blueprint::deserialize) {
            Some(Ok(blueprint)) => {
                check.add_all(blueprint::check(&blueprint.spec).err().unwrap_or_default());
                Some(blueprint)
            }
            Some(Err(error)) if !check.has_errors() => {
                check.error("spec", error.to_string());
                None
            }
            _ => None,
        };
        self.written.push((check.document, blueprint.filter(|_| !check.has_errors())));
    }

    fn named(&self, name: &str) -> Option<&(&'a Document, Option<Blueprint>)> {
        self.written.iter().rfind(|(document, _)| document.value["metadata"]["name"] == name)
    }

    pub fn valid(&self) -> impl Iterator<Item = (&'a Document, &Blueprint)> {
        self.written.iter().filter_map(|(document, blueprint)| Some((*document, blueprint.as_ref()?)))
    }

    /// The CRD of a manifest's kind, if that is a Blueprint's own.
    pub fn crd_of(&self, manifest: &Value) -> Option<Value> {
        let kind = Kind::of(manifest);
        let serves = |api: &&OwnKind| api.group == kind.group && api.kind == kind.name;
        let crd = |it: &Blueprint| {
            let api = it.spec.api.as_ref().filter(serves)?;
            Some(own_kind::crd(it.metadata.name.as_deref()?, api, &it.spec.release))
        };
        let may_be_own_kind =
            text(manifest, "/apiVersion").ends_with(own_kind::VERSION) && kind.group != BLUEPRINT.group;
        self.valid().find_map(|(_, it)| crd(it)).or_else(|| {
            let cluster = self.cluster.filter(|_| may_be_own_kind)?;
            // Someone who may not list Blueprints can still check their Platforms.
            let live = self.live.get_or_init(|| cluster.all(&BLUEPRINT, "").unwrap_or_default());
            live.iter().find_map(crd)
        })
    }

    /// The revision that a Platform will run once the files are applied and rolled out.
    pub fn find(&self, platform: &Platform) -> Result<Lookup<'a>> {
        let Some(wanted) = &platform.spec.blueprint else { return Ok(Lookup::Missing) };
        let (document, written) = match self.named(&wanted.name) {
            Some((_, None)) => return Ok(Lookup::Invalid),
            Some((document, Some(blueprint))) => (Some(*document), Some(&blueprint.spec.release)),
            None => (None, None),
        };
        if let Some(release) = written
            && wanted.version.as_ref().is_none_or(|pin| self.cluster.is_none() && *pin == release.version)
        {
            let revision = Revision { name: revisions::name(&wanted.name, release), release: release.clone() };
            return Ok(Lookup::Revision { revision, document });
        }
        let Some(cluster) = self.cluster else { return Ok(Lookup::Missing) };

        let mut histories = self.histories.borrow_mut();
        let history = match histories.entry(wanted.name.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => vacant.insert(History::read(cluster, &wanted.name)?),
        };
        let written_name = written.map(|release| history.assume(release));
        let mut platform = platform.clone();
        merge_with_live(cluster, &mut platform)?;
        let name = match blueprint::follow(&platform, history.blueprint.as_ref(), &history.revisions) {
            Ok(choice) => choice.revision,
            Err(problem) => return Ok(Lookup::Refused(problem)),
        };
        let document = document.filter(|_| written_name.as_ref() == Some(&name));
        let revision = history.revisions.get(&name).map(|it| Revision { release: it.release.clone(), name });
        Ok(revision.map_or(Lookup::Missing, |revision| Lookup::Revision { revision, document }))
    }
}
