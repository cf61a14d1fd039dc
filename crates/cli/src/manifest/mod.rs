//! From files to rendered Platforms, collecting every problem on the way: first the CRD's schema, as the API server
//! would check it, then the engine, as the controller would, then the schemas of the objects that result.

mod blueprints;
mod check;
mod envelope;
mod expand;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use platform_api::{Blueprint, Platform, PlatformSpec, names};
use platform_engine::blueprint::own_kind;
use platform_engine::compile::Source;
use platform_engine::fixed_view::FixedView;
use platform_engine::object::{Kind, Object, items, text};
use platform_engine::render::{Group, Step};
use platform_engine::schema::Checker;
use platform_engine::view::{ApiInfo, Served, View};
use platform_engine::{edit, ledger};
use serde_json::{Value, json};

use self::blueprints::Shelf;
use self::check::{Check, Form};
use crate::cluster::{BLUEPRINT, CRD, Cluster, Connection, PLATFORM};
use crate::input::{Document, Files, Problem};
use crate::live::LiveView;
use crate::term;

/// The flags of the commands that work on files.
#[derive(clap::Args)]
pub struct Sources {
    /// A Platform in the cluster, instead of files
    #[arg(conflicts_with_all = ["paths", "crds"])]
    name: Option<String>,
    #[command(flatten)]
    pub files: Files,
    /// Check custom resources and references to them against the CRDs in this file or directory; may be repeated
    #[arg(long, value_name = "DIR")]
    crds: Vec<PathBuf>,
    /// Take CRDs, Blueprints and live values from the cluster
    #[arg(long, conflicts_with = "crds")]
    cluster: bool,
}

/// What the files are read for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To find errors. A Platform whose Blueprint is not at hand is checked as far as it can be.
    Check,
    /// To show objects. Every Platform must expand, and a Blueprint with no Platform stands for one with its defaults.
    Show,
}

/// What files are checked against.
pub struct Setting<'a> {
    pub view: &'a dyn View,
    pub cluster: Option<&'a Cluster>,
    /// The namespace of `-n`.
    pub asked_namespace: Option<&'a str>,
    pub purpose: Purpose,
}

/// What the engine makes a Platform's objects from.
pub struct Recipe {
    pub source: Source,
    pub params: Value,
}

/// A Platform without errors, and its steps.
pub struct Expanded {
    pub platform: Platform,
    pub recipe: Recipe,
    /// The revision that it was expanded with, if it uses a Blueprint.
    pub revision: Option<String>,
    pub groups: Vec<Group>,
    pub steps: Vec<Step>,
}

impl Expanded {
    pub fn name(&self) -> &str {
        ledger::name(&self.platform)
    }
}

/// What has no errors, and the problems of the rest.
pub struct Loaded {
    pub blueprints: Vec<Blueprint>,
    pub platforms: Vec<Expanded>,
    /// In the order of files and lines.
    pub problems: Vec<Problem>,
}

impl Loaded {
    pub fn errors(&self) -> usize {
        self.problems.iter().filter(|problem| problem.is_error()).count()
    }

    /// Shows the problems, and fails if one of them is an error.
    pub fn valid(self) -> Result<Self> {
        crate::input::report(&self.problems);
        match self.errors() {
            0 => Ok(self),
            errors => bail!("the files have {}", term::count(errors, "error")),
        }
    }
}

impl Sources {
    pub fn load(&self, connection: &Connection, purpose: Purpose) -> Result<Loaded> {
        if let Some(name) = self.name.as_ref().filter(|name| *name == "-" || std::path::Path::new(name).is_file()) {
            bail!("{name} would name a Platform in the cluster; for a file, write -f {name}");
        }
        let (mut documents, mut problems) = if self.name.is_some() { Default::default() } else { self.files.read()? };
        let asked_namespace = connection.namespace.as_deref();
        if self.cluster || self.name.is_some() {
            let cluster = Cluster::connect(connection)?;
            if let Some(name) = &self.name {
                documents = as_file(&cluster.platform(name)?)?;
            }
            cluster.fetch("/version")?;
            let view = LiveView::new(&cluster);
            let setting = Setting { view: &view, cluster: Some(&cluster), asked_namespace, purpose };
            let loaded = load(&documents, problems, &setting);
            view.failures().iter().for_each(|failure| term::warn(format!("not checked: {failure}")));
            return loaded;
        }
        let mut view = FixedView::default();
        if !self.crds.is_empty() {
            let (definitions, unreadable) = Files { paths: self.crds.clone(), recursive: true }.read()?;
            if unreadable.is_empty() && !definitions.iter().any(|document| document.kind() == CRD) {
                bail!("--crds names no CustomResourceDefinition; `kubectl get crd -o yaml` exports a cluster's");
            }
            problems.extend(unreadable);
            definitions.iter().for_each(|document| define(&mut view, &document.value));
        }
        documents.iter().for_each(|document| define(&mut view, &document.value));
        load(&documents, problems, &Setting { view: &view, cluster: None, asked_namespace, purpose })
    }
}

/// A live Platform as a file would hold it, so that its errors can be shown in place.
fn as_file(platform: &Object) -> Result<Vec<Document>> {
    let metadata =
        json!({"name": platform.name(), "namespace": platform.namespace(), "labels": platform.at("/metadata/labels")});
    let manifest = json!({"apiVersion": names::API_VERSION, "kind": PLATFORM.name, "metadata": metadata, "spec": platform.at("/spec")});
    let (name, text) = (format!("platform/{}", platform.name()), term::Format::Yaml.text(&manifest)?);
    crate::input::parse(&name, text.as_bytes())
        .map_err(|problem| anyhow::anyhow!("cannot read {name}: {}", problem.message))
}

/// Teaches the view a kind, if the manifest is a CRD.
fn define(view: &mut FixedView, crd: &Value) {
    let served: Vec<_> = items(crd, "/spec/versions").iter().filter(|version| version["served"] != false).collect();
    if Kind::of(crd) != CRD || served.is_empty() {
        return;
    }
    let kind = Kind::new(&format!("{}/", text(crd, "/spec/group")), text(crd, "/spec/names/kind"));
    for version in &served {
        view.set_schema(kind.clone(), text(version, "/name"), version["schema"]["openAPIV3Schema"].clone());
    }
    let info = ApiInfo {
        versions: served.iter().map(|version| text(version, "/name").to_owned()).collect(),
        plural: text(crd, "/spec/names/plural").to_owned(),
        namespaced: crd["spec"]["scope"] != "Cluster",
        has_status: served.iter().any(|version| version["subresources"].get("status").is_some()),
    };
    view.serve(kind, Served::As(Arc::new(info)));
}

/// Checks the Blueprints among some documents, then expands the Platforms and the instances of Blueprints' own kinds.
pub fn load(documents: &[Document], mut problems: Vec<Problem>, setting: &Setting) -> Result<Loaded> {
    let checker = Checker::default();
    let start = |document, form| Check::new(document, form, &checker, setting);
    let mut shelf = Shelf::new(setting.cluster);
    let (blueprints, others): (Vec<_>, Vec<_>) = documents.iter().partition(|document| document.kind() == BLUEPRINT);
    for document in &blueprints {
        let mut check = start(document, Form::Native);
        shelf.add(&mut check);
        problems.extend(check.problems);
    }

    let (mut platforms, mut seen) = (Vec::new(), HashSet::new());
    for document in others {
        let owner = shelf.owner_of(&document.value);
        let mut check = start(document, if owner.is_some() { Form::Instance } else { Form::Native });
        let value = match owner {
            Some(crd) => check.conforming(&crd).map(|instance| {
                let blueprint = crd["metadata"]["labels"][platform_api::BLUEPRINT_LABEL].as_str().unwrap_or_default();
                envelope::defaulted(own_kind::platform(blueprint, &instance))
            }),
            None => check.ours().filter(|_| document.kind() == PLATFORM),
        };
        if let Some(mut value) = value {
            let namespace = check.namespace(&value);
            if !seen.insert((namespace.clone(), text(&value, "/metadata/name").to_owned())) {
                let message = "another Platform in these files has this name, and only the last counts";
                check.warn("metadata.name", message);
            }
            edit::set(&mut value, &["metadata", "namespace"], namespace);
            platforms.extend(check.expand(value, &shelf));
        }
        problems.extend(check.problems);
    }

    for (document, blueprint) in shelf.valid().filter(|_| seen.is_empty() && setting.purpose == Purpose::Show) {
        let mut check = start(document, Form::Example);
        let mut value = json!(Platform::new("example", PlatformSpec::default()));
        value["metadata"]["namespace"] = check.namespace(&value).into();
        value["spec"] = json!({"blueprint": {"name": blueprint.metadata.name}});
        platforms.extend(check.expand(value, &shelf));
        problems.extend(check.problems);
        term::warn("the files hold no Platform, so this shows one named example, with the default parameters");
    }
    if seen.is_empty() && blueprints.is_empty() && !problems.iter().any(Problem::is_error) {
        crate::input::report(&problems);
        bail!(
            "the files hold no Platform or Blueprint of {}. `kubectl platform init` prints a Platform; \
             an object of a Blueprint's own kind needs that Blueprint too",
            names::API_VERSION
        );
    }
    problems.sort_by_cached_key(Problem::order);
    problems.dedup_by(|a, b| a.repeats(b));
    Ok(Loaded { blueprints: shelf.valid().map(|(_, blueprint)| blueprint.clone()).collect(), platforms, problems })
}

/// For each component, the length of the longest chain of dependencies before it.
pub fn waves(groups: &[Group]) -> Vec<usize> {
    let mut waves = Vec::new();
    for group in groups {
        waves.push(group.depends_on.iter().map(|other| waves[*other] + 1).max().unwrap_or(0));
    }
    waves
}
