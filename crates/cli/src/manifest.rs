//! From files to rendered Platforms, collecting every problem on the way: first the CRD's schema, as the API server
//! would check it, then the engine, as the controller would, then the schemas of the objects that result.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use anyhow::{Result, bail};
use jiff::Timestamp;
use platform_api::{Platform, names};
use platform_engine::access::Access;
use platform_engine::compile::{Source, compile};
use platform_engine::fixed_view::FixedView;
use platform_engine::object::{Kind, items, text};
use platform_engine::problem::Path;
use platform_engine::render::{Group, Inputs, Rendering, Step, render};
use platform_engine::view::{ApiInfo, Served, View};
use platform_engine::{edit, naming};
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::{CRD, Cluster, Connection, PLATFORM};
use crate::input::{Document, FieldPath, Files, Problem};
use crate::live::LiveView;
use crate::schema::{self, Checker, Fault};
use crate::term;

static OUR_CRDS: LazyLock<Vec<Value>> = LazyLock::new(platform_api::crds);

const METADATA: &str = "name namespace labels annotations finalizers ownerReferences generateName uid resourceVersion \
    generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds managedFields selfLink";

/// The flags of the commands that work on files.
#[derive(clap::Args)]
pub struct Sources {
    #[command(flatten)]
    pub files: Files,
    /// Check custom resources and references to them against the CRDs in this file or directory; may be repeated
    #[arg(long, value_name = "DIR")]
    crds: Vec<PathBuf>,
    /// Take CRDs and live values from the cluster
    #[arg(long, conflicts_with = "crds")]
    cluster: bool,
}

/// A Platform without errors, and its steps.
pub struct Expanded {
    pub platform: Platform,
    pub groups: Vec<Group>,
    pub steps: Vec<Step>,
}

#[derive(Default)]
pub struct Loaded {
    pub platforms: Vec<Expanded>,
    /// In the order of files and lines.
    pub problems: Vec<Problem>,
}

impl Loaded {
    pub fn errors(&self) -> usize {
        self.problems.iter().filter(|problem| problem.is_error()).count()
    }

    /// Shows the problems, and gives the Platforms unless one of them is an error.
    pub fn valid(self) -> Result<Vec<Expanded>> {
        crate::input::report(&self.problems);
        match self.errors() {
            0 => Ok(self.platforms),
            errors => bail!("the files have {}", term::count(errors, "error")),
        }
    }
}

impl Sources {
    pub fn load(&self, connection: &Connection) -> Result<Loaded> {
        let (documents, mut problems) = self.files.read()?;
        if self.cluster {
            let cluster = Cluster::connect(connection)?;
            cluster.fetch("/version")?;
            let view = LiveView::new(&cluster);
            let loaded = load(&documents, problems, &view, connection.namespace.as_deref(), &cluster.namespace);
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
        load(&documents, problems, &view, connection.namespace.as_deref(), "default")
    }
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

/// Checks and expands the Platforms among some documents. `asked` is the namespace of `-n`.
pub fn load(
    documents: &[Document],
    mut problems: Vec<Problem>,
    view: &dyn View,
    asked: Option<&str>,
    default_namespace: &str,
) -> Result<Loaded> {
    let (checker, mut platforms, mut seen) = (Checker::default(), Vec::new(), HashSet::new());
    let asked = asked.filter(|namespace| !namespace.is_empty());
    for document in documents {
        let mut check = Check { document, checker: &checker, view, problems: Vec::new(), faulty: HashSet::new() };
        if let Some(mut value) = check.ours().filter(|_| document.kind() == PLATFORM) {
            let namespace = Some(text(&value, "/metadata/namespace").to_owned()).filter(|own| !own.is_empty());
            if let Some((own, asked)) = namespace.as_ref().zip(asked).filter(|(own, asked)| own != asked) {
                check.error("metadata.namespace", format!("this says {own}, but -n says {asked}; drop one of them"));
            }
            let namespace = namespace.as_deref().or(asked).unwrap_or(default_namespace);
            if !seen.insert((namespace.to_owned(), text(&value, "/metadata/name").to_owned())) {
                check.error(
                    "metadata.name",
                    "another Platform in these files has this name, and only the last would count",
                );
            }
            edit::set(&mut value, &["metadata", "namespace"], namespace);
            platforms.extend(check.expand(value));
        }
        problems.extend(check.problems);
    }
    if platforms.is_empty()
        && !problems.iter().any(Problem::is_error)
        && !documents.iter().any(|it| it.kind().group == names::GROUP)
    {
        crate::input::report(&problems);
        bail!("the files hold no Platform of {}; `kubectl platform init` prints one", names::API_VERSION);
    }
    problems.sort_by_cached_key(Problem::order);
    problems.dedup_by(|a, b| a.order() == b.order() && a.message == b.message);
    Ok(Loaded { platforms, problems })
}

struct Check<'a> {
    document: &'a Document,
    checker: &'a Checker,
    view: &'a dyn View,
    problems: Vec<Problem>,
    /// The components that break the schema. What the engine finds invalid in them would be an echo.
    faulty: HashSet<Vec<String>>,
}

fn component_of(path: &FieldPath) -> Vec<String> {
    path.segments().iter().take(3).cloned().collect()
}

impl Check<'_> {
    fn error(&mut self, path: &str, message: impl Into<String>) {
        self.problems.push(self.document.problem(&FieldPath::of(path), message));
    }

    fn fault(&mut self, Fault { path, message, in_key }: Fault) {
        self.faulty.insert(component_of(&path));
        let document = self.document;
        self.problems.push(if in_key {
            document.key_problem(&path, message)
        } else {
            document.problem(&path, message)
        });
    }

    /// The document as the API server would store it, if it is of one of our kinds.
    fn ours(&mut self) -> Option<Value> {
        let (value, kind) = (&self.document.value, self.document.kind());
        if let Some(field) = ["apiVersion", "kind"].into_iter().find(|field| !value[field].is_string()) {
            self.error(field, format!("this is not a Kubernetes object: it has no `{field}`"));
            return None;
        }
        if kind.group != names::GROUP {
            if kind.name == PLATFORM.name {
                let message = format!("this Platform is skipped: ours is {}", names::API_VERSION);
                self.problems.push(self.document.problem(&FieldPath::of("apiVersion"), message).warning());
            }
            return None;
        }
        let Some(crd) = OUR_CRDS.iter().find(|crd| crd["spec"]["names"]["kind"] == *kind.name) else {
            let hint = schema::suggestion(&kind.name, OUR_CRDS.iter().map(|crd| text(crd, "/spec/names/kind")));
            self.error("kind", format!("there is no kind `{}`{hint}", kind.name));
            return None;
        };
        let Some(schema) = schema::of_version(crd, text(value, "/apiVersion").rsplit('/').next()?) else {
            self.error("apiVersion", format!("there is no such version; write {}", names::API_VERSION));
            return None;
        };
        let mut value = value.clone();
        schema::settle(&mut value, schema);
        self.checker.check(&value, schema).into_iter().for_each(|fault| self.fault(fault));
        self.metadata(&value["metadata"]);
        // A value that is an error already needs no warning besides.
        let surprises = self.document.surprises().into_iter();
        let fresh: Vec<_> =
            surprises.filter(|it| self.problems.iter().all(|known| known.order() != it.order())).collect();
        self.problems.extend(fresh);
        Some(value)
    }

    fn metadata(&mut self, metadata: &Value) {
        match metadata["name"].as_str() {
            Some(name) if naming::is_object_name(name) && name.len() <= naming::LABEL => {}
            None if metadata["name"].is_null() => self.error("metadata.name", "the field `metadata.name` is required"),
            _ => self.error("metadata.name", "a name is a string of up to 63 of a-z, 0-9, - and ."),
        }
        if !metadata["namespace"].is_null() && !metadata["namespace"].is_string() {
            self.error("metadata.namespace", "this must be a string; put it in quotes");
        }
        let here = FieldPath::of("metadata");
        for (key, value) in metadata.as_object().into_iter().flatten() {
            if !METADATA.split(' ').any(|known| known == key) {
                let message = format!("unknown field `{key}`{}", schema::suggestion(key, METADATA.split(' ')));
                self.fault(Fault { path: here.join(key), message, in_key: true });
            }
            let entries = value.as_object().filter(|_| key == "labels" || key == "annotations").into_iter().flatten();
            for (name, _) in entries.filter(|(_, value)| !value.is_string() && !value.is_null()) {
                let message = "this must be a string; put it in quotes".into();
                self.fault(Fault { path: here.join(key).join(name), message, in_key: false });
            }
        }
    }

    fn engine(&mut self, found: Vec<platform_engine::problem::Problem>) {
        for problem in found {
            let path = FieldPath::from(&problem.path);
            if problem.reason != "InvalidSpec" || !self.faulty.contains(&component_of(&path)) {
                self.problems.push(self.document.problem(&path, problem.message));
            }
        }
    }

    fn expand(&mut self, mut value: Value) -> Option<Expanded> {
        if !value["spec"]["blueprint"].is_null() {
            let message = "a Platform with a Blueprint is checked against its schema only, and is not expanded";
            self.problems.push(self.document.problem(&FieldPath::of("spec.blueprint"), message).warning());
            return None;
        }
        edit::take(&mut value, &["status"]);
        value.get_mut("metadata").into_iter().for_each(edit::drop_nulls);
        let platform = Platform::deserialize(&value);
        let source = match &platform {
            Ok(platform) => Source::of(&platform.spec),
            Err(error) => {
                if !self.problems.iter().any(Problem::is_error) {
                    self.error("spec", error.to_string());
                }
                // The components can still be checked, so that one run shows everything.
                let components = items(&value, "/spec/components").iter().cloned().enumerate();
                let components = components.map(|(index, body)| (Path::of("spec.components").index(index), body));
                Source { components: components.collect(), ..Default::default() }
            }
        };
        let program = compile(&source).map_err(|found| self.engine(found)).ok()?;
        let platform = platform.ok()?;

        let params = Value::Object(platform.spec.parameters.0.clone());
        // Which kinds the controller allows is set when it is installed, so here that is only worth a warning.
        let (lenient, usual) = (Access { any_kind: true, ..Default::default() }, Access::default());
        let inputs =
            Inputs { platform: &platform, params: &params, view: self.view, access: &lenient, now: Timestamp::now() };
        let Rendering { groups, steps, .. } = render(&program, inputs).map_err(|found| self.engine(found)).ok()?;
        for problem in render(&program, Inputs { access: &usual, ..inputs }).err().into_iter().flatten() {
            self.problems.push(self.document.problem(&FieldPath::from(&problem.path), problem.message).warning());
        }
        steps.iter().for_each(|step| self.object(&platform, &groups[step.group], step));
        (!self.problems.iter().any(Problem::is_error)).then_some(Expanded { platform, groups, steps })
    }

    /// Checks a step's object against its kind's schema, and blames the field that the user wrote.
    fn object(&mut self, platform: &Platform, group: &Group, step: &Step) {
        let Some(desired) = step.desired() else { return };
        let kind = &desired.target.key.kind;
        let version = desired.target.api_version.rsplit('/').next().unwrap_or_default();
        let Some(schema) = self.view.schema(kind, version).filter(|schema| schema.is_object()) else { return };
        let index = platform.spec.components.iter().position(|component| component["name"] == group.name.as_str());
        let Some(index) = index else { return };
        let (component, step_name) =
            (FieldPath::of("spec.components").join(index), &step.name[step.unit().len() + 1..]);
        let overridden = &platform.spec.components[index]["overrides"][step_name];

        let mut manifest = desired.manifest.clone();
        schema::settle(&mut manifest, &schema);
        for fault in self.checker.check(&manifest, &schema) {
            let segments: Vec<_> = fault.path.segments().iter().map(String::as_str).collect();
            let is_overridden = !edit::get(overridden, &segments[..segments.len().min(2)]).is_null();
            self.fault(if is_overridden {
                Fault { path: component.join("overrides").join(step_name).concat(&fault.path), ..fault }
            } else if group.type_name == "resource" {
                Fault { path: component.join("resource").concat(&fault.path), ..fault }
            } else {
                let message = format!("in {}, at {}: {}", desired.target.key, fault.path, fault.message);
                Fault { path: component.join(group.type_name), message, in_key: true }
            });
        }
    }
}

/// For each component, the length of the longest chain of dependencies before it.
pub fn waves(groups: &[Group]) -> Vec<usize> {
    let mut waves = Vec::new();
    for group in groups {
        waves.push(group.depends_on.iter().map(|other| waves[*other] + 1).max().unwrap_or(0));
    }
    waves
}
