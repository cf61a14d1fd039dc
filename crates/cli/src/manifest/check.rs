//! The problems of one document, each shown where the user wrote the field.

use platform_api::TypeId;
use platform_engine::compile::Types;
use platform_engine::expr::validate::{Checker, Fault};
use platform_engine::fleet::blueprint::{BLUEPRINT_ROOT, own_kind};
use platform_engine::kube::{Path, Segment, View, text};
use platform_engine::model::{self, Reason};
use platform_inspect::cluster::Cluster;
use platform_inspect::rules::Rules;
use serde_json::Value;

use crate::input::{Document, Problem};

/// What the files are read for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To find errors. A Platform whose Blueprint is missing is checked as far as it can be.
    Check,
    /// As `Check`, and to name the steps that may be unverified.
    Validate,
    /// To show objects. Every Platform must render, and a Blueprint with no Platform stands for one with its defaults.
    Show,
}

/// What files are checked against.
pub struct Context<'a> {
    pub view: &'a dyn View,
    pub rules: &'a Rules,
    pub cluster: Option<&'a Cluster>,
    /// The namespace of `-n`.
    pub asked_namespace: Option<&'a str>,
    pub purpose: Purpose,
}

/// The ComponentTypes of the files and of the cluster.
#[derive(Default)]
pub struct Library<'a> {
    pub types: Types,
    /// The types in the files, each with its manifest as the API server would store it.
    pub written: Vec<(&'a Document, TypeId, Value)>,
}

/// Where a Platform came from, which decides where in the document a problem with one of its fields is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// The document is the Platform, or the Blueprint, that is checked.
    Direct,
    /// The document is of a Blueprint's own kind, and the Platform is made from it.
    Instance,
    /// The document is a Blueprint, and the Platform is made up from its defaults.
    Example,
}

pub struct Check<'a> {
    pub document: &'a Document,
    pub checker: &'a Checker,
    pub context: &'a Context<'a>,
    pub library: &'a Library<'a>,
    /// The document of the Blueprint that the Platform uses, if it is in the files.
    pub blueprint: Option<&'a Document>,
    pub problems: Vec<Problem>,
    origin: Origin,
    /// The fields that break the schema. The engine would report the same mistakes a second time.
    faulty: Vec<Path>,
}

fn tail(path: &Path, skipped: usize) -> &[Segment] {
    path.0.get(skipped..).unwrap_or_default()
}

impl<'a> Check<'a> {
    pub fn new(
        document: &'a Document,
        origin: Origin,
        checker: &'a Checker,
        context: &'a Context,
        library: &'a Library,
    ) -> Self {
        Self { document, checker, context, library, blueprint: None, problems: Vec::new(), origin, faulty: Vec::new() }
    }

    pub fn has_errors(&self) -> bool {
        self.problems.iter().any(Problem::is_error)
    }

    /// An error at a field of the document itself.
    pub fn error(&mut self, path: &str, message: impl Into<String>) {
        self.problems.push(self.document.problem(&Path::of(path), message));
    }

    pub fn warn(&mut self, path: &str, message: impl Into<String>) {
        self.problems.push(self.document.problem(&Path::of(path), message).warning());
    }

    /// A way in which the document itself breaks its schema.
    pub fn fault(&mut self, fault: Fault) {
        self.faulty.push(fault.path.clone());
        self.problems.push(self.document.fault(fault));
    }

    /// Adds the problems that the engine found.
    pub fn add_all(&mut self, found: Vec<model::Problem>) {
        for problem in found {
            if problem.reason != Reason::InvalidSpec || !self.faulty.iter().any(|it| problem.path.overlaps(it)) {
                self.problems.push(self.locate(problem));
            }
        }
    }

    /// A fault in a type is shown there, and then at each `use` that led to it.
    pub fn locate(&self, model::Problem { path, message, in_key, used_at, .. }: model::Problem) -> Problem {
        let (mut message, mut found) = (Some(message), None::<Problem>);
        for (path, in_key) in [(path, in_key)].into_iter().chain(used_at.into_iter().map(|path| (path, true))) {
            let text = message.take().unwrap_or_else(|| "used here".into());
            let located = match model::in_type(&path) {
                None => self.locate_fault(Fault { path, message: text, in_key }),
                Some((id, within)) => match self.library.written.iter().find(|(_, written, _)| *written == id) {
                    Some((document, ..)) => document.fault(Fault { path: within, message: text, in_key }),
                    // The type is only in the cluster, so the next `use` says where in it the fault is.
                    None => {
                        message = Some(format!("in {}: {text}", model::place(&path)));
                        continue;
                    }
                },
            };
            match &mut found {
                Some(first) => first.used_at.push(located),
                None => found = Some(located),
            }
        }
        found.unwrap_or_else(|| self.document.problem(&Path::of("spec"), message.unwrap_or_default()))
    }

    pub fn at_blueprint(&self, message: String) -> Problem {
        self.locate_fault(Fault { path: Path::of("spec.blueprint"), message, in_key: false })
    }

    /// Finds where the user wrote a field, given its path in the Platform or the Blueprint.
    pub fn locate_fault(&self, fault: Fault) -> Problem {
        let Fault { path, message, .. } = &fault;
        let spec = Path::of("spec");
        match (path.key_at(0), self.blueprint, self.origin) {
            (BLUEPRINT_ROOT, Some(blueprint), _) => {
                let mut problem = blueprint.fault(Fault { path: Path(tail(path, 1).to_vec()), ..fault });
                let (kind, name) = (self.document.kind().name, text(&self.document.value, "/metadata/name"));
                problem.seen_with = (self.origin != Origin::Example).then(|| format!("{kind} {name}"));
                problem
            }
            (BLUEPRINT_ROOT, None, _) => {
                let message = format!("in the Blueprint, at {}: {message}", Path(tail(path, 1).to_vec()));
                self.document.problem(&spec.key("blueprint"), message)
            }
            (.., Origin::Example) => {
                let message = format!("its defaults are not enough, so add a Platform to the files: {path}: {message}");
                self.document.problem(&spec.key("schema"), message)
            }
            ("spec", _, Origin::Instance) if path.key_at(1) == "parameters" => {
                self.document.fault(Fault { path: spec.join(tail(path, 2)), ..fault })
            }
            ("spec", _, Origin::Instance) => {
                self.document.fault(Fault { path: spec.key(own_kind::PLATFORM_FIELD).join(tail(path, 1)), ..fault })
            }
            _ => self.document.fault(fault),
        }
    }
}
