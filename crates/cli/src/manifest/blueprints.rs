//! The Blueprints that the Platforms in some files can use: those in the files, then those in the cluster.

use std::cell::{OnceCell, RefCell};
use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use anyhow::Result;
use platform_api::{Blueprint, BlueprintRevision, OwnKind, Platform};
use platform_engine::fleet::blueprint::revisions::Revisions;
use platform_engine::fleet::blueprint::{self, Review, own_kind};
use platform_engine::kube::{Kind, text};
use platform_inspect::cluster::{BLUEPRINT, Cluster};
use platform_inspect::fleet::history::History;
use platform_inspect::plan::merge_with_live;
use serde::Deserialize;
use serde_json::Value;

use super::check::{Check, Purpose};
use crate::input::Document;

#[derive(Default)]
pub struct Catalog<'a> {
    /// The Blueprints in the files. `None` stands for one with errors.
    written: Vec<(&'a Document, Option<Blueprint>)>,
    histories: RefCell<HashMap<String, History>>,
    live: OnceCell<Vec<Blueprint>>,
}

impl<'a> Catalog<'a> {
    /// Checks a Blueprint, and keeps it.
    pub fn add(&mut self, check: &mut Check<'a>) {
        if self.named(text(&check.document.value, "/metadata/name")).is_some() {
            check.warn("metadata.name", "another Blueprint in these files has this name, and only the last counts");
        }
        let parsed = check.admit().map(Blueprint::deserialize);
        match &parsed {
            Some(Ok(blueprint)) => {
                let Review { program, warnings } = blueprint::review_with(&blueprint.spec, &check.library.types);
                check.add_all(program.err().unwrap_or_default());
                warnings.into_iter().for_each(|warning| check.problems.push(check.locate(warning).warning()));
            }
            Some(Err(error)) if !check.has_errors() => check.error("spec", error.to_string()),
            _ => {}
        }
        self.written.push((check.document, parsed.and_then(Result::ok).filter(|_| !check.has_errors())));
    }

    fn named(&self, name: &str) -> Option<&(&'a Document, Option<Blueprint>)> {
        self.written.iter().rfind(|(document, _)| document.value["metadata"]["name"] == name)
    }

    pub fn valid(&self) -> impl Iterator<Item = (&'a Document, &Blueprint)> {
        self.written.iter().filter_map(|(document, blueprint)| Some((*document, blueprint.as_ref()?)))
    }

    /// The CRD of a manifest's kind, if that is a Blueprint's own.
    pub fn crd_of(&self, manifest: &Value, cluster: Option<&Cluster>) -> Option<Value> {
        let kind = Kind::of(manifest);
        let serves = |api: &&OwnKind| api.group == kind.group && api.kind == kind.name;
        let crd = |it: &Blueprint| {
            let api = it.spec.api.as_ref().filter(serves)?;
            Some(own_kind::crd(it.metadata.name.as_deref()?, api, &it.spec.release))
        };
        self.valid().find_map(|(_, it)| crd(it)).or_else(|| self.live_for(manifest, cluster).iter().find_map(crd))
    }

    /// The cluster's Blueprints, if a manifest could be of an own kind.
    fn live_for(&self, manifest: &Value, cluster: Option<&Cluster>) -> &[Blueprint] {
        let has_own_version = text(manifest, "/apiVersion").ends_with(own_kind::VERSION);
        let cluster = cluster.filter(|_| has_own_version && Kind::of(manifest).group != BLUEPRINT.group);
        // Someone who may not list Blueprints can still check their Platforms.
        cluster.map_or(&[], |cluster| self.live.get_or_init(|| cluster.all(&BLUEPRINT, "").unwrap_or_default()))
    }

    /// Flags a document that is nearly of a Blueprint's own kind. Skipping it would leave a customer out.
    pub fn flag_near_miss(&self, check: &mut Check) {
        let (manifest, kind) = (&check.document.value, check.document.kind());
        let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let blueprints = self.valid().map(|(_, it)| it).chain(self.live_for(manifest, check.context.cluster));
        let apis: Vec<&OwnKind> = blueprints.filter_map(|it| it.spec.api.as_ref()).collect();
        let is_spelling = |api: &&&OwnKind| [letters(&api.kind), own_kind::plural(api)].contains(&letters(&kind.name));
        let in_group = || apis.iter().filter(|api| api.group == kind.group);
        if let Some(api) = in_group().find(is_spelling) {
            return check.error("kind", format!("there is no kind `{}`; did you mean `{}`?", kind.name, api.kind));
        }
        // What follows may be someone else's kind. It surely is if we have its schema.
        let version = text(manifest, "/apiVersion").rsplit('/').next().unwrap_or_default();
        let is_known = || check.context.view.schema(&kind, version).is_some_and(|it| it.is_object());
        let near = in_group().find(|api| is_near(&kind.name, &api.kind));
        let (field, api) = match (near, apis.iter().find(is_spelling)) {
            (Some(api), _) if !is_known() => ("kind", api),
            (_, Some(api)) if is_near(&kind.group, &api.group) && !is_known() => ("apiVersion", api),
            _ => return,
        };
        let own = format!("{} of {}/{}", api.kind, api.group, own_kind::VERSION);
        check.warn(field, format!("this {} is skipped: the Blueprint's kind is {own}", kind.name));
    }

    /// The revision that a Platform will run once the files are applied and rolled out.
    /// Without one, the reason is among the problems of `check`, or among those of the Blueprint.
    pub fn find(&self, platform: &Platform, check: &mut Check<'a>) -> Result<Option<Arc<BlueprintRevision>>> {
        let Some(wanted) = &platform.spec.blueprint else { return Ok(None) };
        let (name, version) = (&wanted.name, &wanted.version);
        let (document, written) = match self.named(name) {
            Some((_, None)) => return Ok(None),
            Some((document, Some(blueprint))) => (Some(*document), Some(&blueprint.spec.release)),
            None => (None, None),
        };
        if let Some(release) = written
            && version.as_ref().is_none_or(|pin| check.context.cluster.is_none() && *pin == release.version)
        {
            check.blueprint = document;
            return Ok(Some(Revisions::default().next_with(name, release, &check.library.types).into()));
        }
        let Some(cluster) = check.context.cluster else {
            let version = version.as_ref().map(|it| format!("version {it} of ")).unwrap_or_default();
            let missing = format!("{version}the Blueprint `{name}` is not in these files");
            let fix = "add it with another -f, or pass --cluster";
            check.problems.push(match check.context.purpose {
                Purpose::Check | Purpose::Validate => {
                    check.at_blueprint(format!("{missing}, so little is checked; {fix}")).warning()
                }
                Purpose::Show => check.at_blueprint(format!("{missing}; {fix}")),
            });
            return Ok(None);
        };

        let mut histories = self.histories.borrow_mut();
        let history = match histories.entry(name.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => vacant.insert(History::read(cluster, name)?),
        };
        let (written, mut platform) =
            (written.map(|release| history.assume(release, &check.library.types)), platform.clone());
        merge_with_live(cluster, &mut platform)?;
        let choice = blueprint::follow(&platform, history.blueprint.as_ref(), &history.revisions);
        let choice = choice.map_err(|problem| check.add_all(vec![problem])).ok();
        let chosen = choice.and_then(|it| history.revisions.0.get(&it.revision));
        check.blueprint = document.filter(|_| chosen.map(Arc::as_ptr) == written.as_ref().map(Arc::as_ptr));
        Ok(chosen.cloned())
    }
}

fn is_near(written: &str, known: &str) -> bool {
    strsim::damerau_levenshtein(&written.to_lowercase(), &known.to_lowercase()) <= (known.len() / 3).max(1)
}
