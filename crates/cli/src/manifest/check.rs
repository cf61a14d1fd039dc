//! The problems of one document, each placed where the user wrote the field.

use platform_engine::blueprint::{BLUEPRINT_ROOT, own_kind};
use platform_engine::object::text;
use platform_engine::problem::{self, Path};
use platform_engine::schema::{Checker, Fault};

use super::Setting;
use crate::input::{Document, Problem};

/// How a document relates to the object that the engine's paths lead into.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// It is that object.
    Native,
    /// It is of a Blueprint's own kind, and drives that Platform.
    Instance,
    /// It is a Blueprint, and the Platform is made up.
    Example,
}

pub struct Check<'a> {
    pub document: &'a Document,
    pub checker: &'a Checker,
    pub setting: &'a Setting<'a>,
    /// The document of the Blueprint that the Platform uses, if it is in the files.
    pub blueprint: Option<&'a Document>,
    pub problems: Vec<Problem>,
    form: Form,
    /// The components that break the schema. What the engine finds invalid in them would be an echo.
    faulty: Vec<Path>,
}

fn tail(path: &Path, skipped: usize) -> &[problem::Segment] {
    path.0.get(skipped..).unwrap_or_default()
}

fn component_of(path: &Path) -> Path {
    Path(path.0.iter().take(3).cloned().collect())
}

impl<'a> Check<'a> {
    pub fn new(document: &'a Document, form: Form, checker: &'a Checker, setting: &'a Setting) -> Self {
        Self { document, checker, setting, blueprint: None, problems: Vec::new(), form, faulty: Vec::new() }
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
        self.faulty.push(component_of(&fault.path));
        self.problems.push(self.document.fault(fault));
    }

    pub fn engine(&mut self, found: Vec<problem::Problem>) {
        for problem in found {
            if problem.reason != "InvalidSpec" || !self.faulty.contains(&component_of(&problem.path)) {
                self.problems.push(self.placed(problem.path, problem.message));
            }
        }
    }

    /// An error at one of the engine's paths.
    pub fn placed(&self, path: Path, message: impl Into<String>) -> Problem {
        let message = message.into();
        self.placed_fault(Fault { path, in_key: message.starts_with("unknown field"), message })
    }

    pub fn placed_fault(&self, fault: Fault) -> Problem {
        let Fault { path, message, .. } = &fault;
        let spec = Path::of("spec");
        match (path.key_at(0), self.blueprint, self.form) {
            (BLUEPRINT_ROOT, Some(blueprint), _) => {
                let problem = blueprint.fault(Fault { path: Path(tail(path, 1).to_vec()), ..fault });
                let (kind, name) = (self.document.kind().name, text(&self.document.value, "/metadata/name"));
                if self.form == Form::Example { problem } else { problem.seen_with(format!("{kind} {name}")) }
            }
            (BLUEPRINT_ROOT, None, _) => {
                let message = format!("in the Blueprint, at {}: {message}", Path(tail(path, 1).to_vec()));
                self.document.problem(&spec.key("blueprint"), message)
            }
            (.., Form::Example) => {
                let message = format!("its defaults are not enough, so add a Platform to the files: {path}: {message}");
                self.document.problem(&spec.key("schema"), message)
            }
            ("spec", _, Form::Instance) if path.key_at(1) == "parameters" => {
                self.document.fault(Fault { path: spec.join(tail(path, 2)), ..fault })
            }
            ("spec", _, Form::Instance) => {
                self.document.fault(Fault { path: spec.key(own_kind::PLATFORM_FIELD).join(tail(path, 1)), ..fault })
            }
            _ => self.document.fault(fault),
        }
    }
}
