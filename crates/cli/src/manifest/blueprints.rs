//! The Blueprints that the Platforms in some files can use: those in the files, then those in the cluster.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use anyhow::Result;
use platform_api::{Blueprint, OwnKind, Platform, Release};
use platform_engine::blueprint::{self, own_kind, revisions};
use platform_engine::object::{Kind, text};
use platform_engine::problem::Problem;
use serde::Deserialize;
use serde_json::Value;

use super::check::Check;
use crate::cluster::{BLUEPRINT, Cluster};
use crate::family::Family;
use crate::input::Document;
use crate::preview;

pub struct Shelf<'a> {
    /// `None` stands for one with errors.
    written: Vec<(&'a Document, Option<Blueprint>)>,
    cluster: Option<&'a Cluster>,
    families: RefCell<HashMap<String, Family>>,
    live: OnceCell<Vec<Blueprint>>,
}

/// The release that a Platform takes its components from.
pub enum Found<'a> {
    Release {
        release: Release,
        revision: String,
        document: Option<&'a Document>,
    },
    /// Its Blueprint has errors, which have been reported.
    Invalid,
    /// Neither in the files, nor is there a cluster to ask.
    NotAtHand,
    /// The controller would stall on this.
    Refused(Problem),
}

impl<'a> Shelf<'a> {
    pub fn new(cluster: Option<&'a Cluster>) -> Self {
        Self { written: Vec::new(), cluster, families: RefCell::default(), live: OnceCell::new() }
    }

    /// Checks a Blueprint, and keeps it.
    pub fn add(&mut self, check: &mut Check<'a>) {
        if self.named(text(&check.document.value, "/metadata/name")).is_some() {
            check.warn("metadata.name", "another Blueprint in these files has this name, and only the last counts");
        }
        let blueprint = match check.ours().map(Blueprint::deserialize) {
            Some(Ok(blueprint)) => {
                blueprint::check(&blueprint.spec).err().into_iter().for_each(|found| check.engine(found));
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
    pub fn owner_of(&self, manifest: &Value) -> Option<Value> {
        let kind = Kind::of(manifest);
        let serves = |api: &&OwnKind| api.group == kind.group && api.kind == kind.name;
        let crd = |it: &Blueprint| {
            let api = it.spec.api.as_ref().filter(serves)?;
            Some(own_kind::crd(it.metadata.name.as_deref()?, api, &it.spec.release))
        };
        let may_be = text(manifest, "/apiVersion").ends_with(own_kind::VERSION) && kind.group != BLUEPRINT.group;
        self.valid().find_map(|(_, it)| crd(it)).or_else(|| {
            let cluster = self.cluster.filter(|_| may_be)?;
            // Someone who may not list Blueprints can still check their Platforms.
            let live = self.live.get_or_init(|| cluster.all(&BLUEPRINT, "").unwrap_or_default());
            live.iter().find_map(crd)
        })
    }

    /// What a Platform is headed for once the files are applied and rolled out.
    pub fn find(&self, platform: &Platform) -> Result<Found<'a>> {
        let Some(wanted) = &platform.spec.blueprint else { return Ok(Found::NotAtHand) };
        let written = match self.named(&wanted.name) {
            Some((_, None)) => return Ok(Found::Invalid),
            Some((document, Some(blueprint))) => Some((*document, &blueprint.spec.release)),
            None => None,
        };
        let revision = written.map(|(_, release)| revisions::name(&wanted.name, release));
        if let Some(((document, release), revision)) = written.zip(revision.clone())
            && wanted.version.as_ref().is_none_or(|pin| self.cluster.is_none() && *pin == release.version)
        {
            return Ok(Found::Release { release: release.clone(), revision, document: Some(document) });
        }
        let Some(cluster) = self.cluster else { return Ok(Found::NotAtHand) };

        let mut families = self.families.borrow_mut();
        if !families.contains_key(&wanted.name) {
            let mut family = Family::read(cluster, &wanted.name)?;
            written.into_iter().for_each(|(_, release)| drop(family.publish(release)));
            families.insert(wanted.name.clone(), family);
        }
        let Family { blueprint, revisions, .. } = &families[&wanted.name];
        let mut platform = platform.clone();
        if let Some(live) = preview::live(cluster, &platform)? {
            preview::inherit(&mut platform, &live);
        }
        Ok(match blueprint::follow(&platform, blueprint.as_ref(), revisions) {
            Ok(choice) => revisions.get(&choice.revision).map_or(Found::NotAtHand, |it| Found::Release {
                release: it.release.clone(),
                document: written.map(|(document, _)| document).filter(|_| revision.as_ref() == Some(&choice.revision)),
                revision: choice.revision.clone(),
            }),
            Err(problem) => Found::Refused(problem),
        })
    }
}
