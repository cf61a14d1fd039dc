//! Checking the names that expressions use, and finding the dependencies that they make.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::sink::SINKS;
use super::{Compiled, Expression, Node, Shape, shape, variable};
use crate::expr::{Reference, vars};
use crate::kube::{Path, limits, nearest, suggest};
use crate::model::{Problem, Reason};

/// What holds an expression.
#[derive(Clone, Copy)]
pub(super) enum Owner<'a> {
    Component(&'a Compiled),
    /// A Platform's output, which goes into status.
    Output,
    /// A var, or the output of a type. Whoever reads it decides where its secrets go.
    Var,
}

/// The names that expressions may use.
pub(super) struct Scope<'a> {
    pub variables: HashMap<String, usize>,
    pub shapes: Vec<Shape>,
    pub schema: Option<&'a Value>,
    pub has_blueprint: bool,
}

impl Scope<'_> {
    /// The components that one depends on, each with the field that says so.
    pub fn edges(&self, component: &Compiled, raw: &Value, problems: &mut Vec<Problem>) -> Vec<(usize, Path)> {
        let (mut edges, mut referred_to) = (Vec::new(), BTreeSet::new());
        for field in ["dependsOn", "job.backupFirst"] {
            let list = component.path.join(&Path::of(field).0);
            let names = field.split('.').fold(raw, |value, key| &value[key]);
            if !names.is_null() && !names.is_array() {
                problems.push(Problem::invalid(list.clone(), "this is a list of component names, not an expression"));
            }
            for (index, name) in names.as_array().into_iter().flatten().enumerate() {
                let name = name.as_str().unwrap_or_default();
                match self.variables.get(&variable(name)) {
                    Some(other) => edges.push((*other, list.index(index))),
                    None if problems.len() >= limits::PROBLEMS => {}
                    None => {
                        let known: BTreeSet<_> = self.variables.keys().map(|it| it.replace('_', "-")).collect();
                        let hint = suggest(name, known.iter().map(String::as_str));
                        let message = format!("there is no component `{name}`{hint}");
                        problems.push(Problem::new(Reason::UnknownReference, list.index(index), message));
                    }
                }
            }
        }
        for expression in component.expressions() {
            for reference in expression.references() {
                let is_own_key = expression.is_in_templates() && reference.root == variable(&component.name);
                if let Some(other) =
                    self.variables.get(&reference.root).filter(|it| !is_own_key && referred_to.insert(**it))
                {
                    edges.push((*other, component.path.join(&expression.path.0)));
                }
                if problems.len() < limits::PROBLEMS {
                    let checked = self.check(expression, reference, Owner::Component(component));
                    problems.extend(checked.err().map(|problem| problem.under(&component.path)));
                }
            }
        }
        edges
    }

    pub fn check_all(&self, value: &Node, owner: Owner, found: &mut Vec<Problem>) {
        let references = value.expressions().into_iter().flat_map(|it| it.references().iter().map(move |r| (it, r)));
        let faults = references.filter_map(|(expression, it)| self.check(expression, it, owner).err());
        found.extend(faults.take(limits::PROBLEMS));
    }

    fn check(&self, expression: &Expression, reference: &Reference, owner: Owner) -> Result<(), Problem> {
        let component = if let Owner::Component(component) = owner { Some(component) } else { None };
        let unknown = |message: String| Problem::new(Reason::UnknownReference, expression.path.clone(), message);
        let field = if component.is_some() { expression.path.key_at(0) } else { "" };
        let root = reference.root.as_str();
        let shape = match root {
            "self" if matches!(field, "readyWhen" | "failedWhen") => return Ok(()),
            "self" if component.is_some() && expression.is_in_templates() => &Shape::any_key(Shape::Secret),
            "self" => return Err(unknown("`self` exists only in readyWhen, failedWhen and secret.templates".into())),
            "each" if field != "forEach" && component.is_some_and(|it| it.for_each.is_some()) => return Ok(()),
            "each" => return Err(unknown("`each` exists only in a component that has forEach".into())),
            "params" => return self.schema.map_or(Ok(()), |it| shape::check_schema(it, reference).map_err(unknown)),
            "platform" => &Shape::fields(["name", "namespace", "labels"].map(|name| (name, Shape::Any))),
            _ => match self.variables.get(root) {
                Some(index) => &self.shapes[*index],
                None if root == "blueprint" && self.has_blueprint => &Shape::outputs(&["name", "version"], &[], []),
                None if root == "blueprint" => {
                    return Err(unknown(
                        "`blueprint` exists only with spec.blueprint, and reaches a type as an argument".into(),
                    ));
                }
                None => return Err(unknown(self.unknown_name(reference))),
            },
        };
        if !shape.is_secret(reference).map_err(unknown)? {
            return Ok(());
        }
        let handle = format!("`{root}.{}` is secret", reference.path.join("."));
        let message = if !(matches!(owner, Owner::Var) || component.is_some() && expression.takes_secrets()) {
            format!("{handle}, so it may stand only in {SINKS}; elsewhere use secretName")
        } else if !reference.passed && !reference.optional {
            format!("{handle} and cannot be computed with; put it in the text, as in \"before-${{...}}-after\"")
        } else {
            return Ok(());
        };
        Err(Problem::new(Reason::SecretMisplaced, expression.path.clone(), message))
    }

    fn unknown_name(&self, reference: &Reference) -> String {
        let root = &reference.root;
        let known: BTreeSet<&str> =
            self.variables.keys().map(String::as_str).chain(["platform", "params", "blueprint", vars::NAME]).collect();
        if let Some(dashed) = known.iter().find(|name| name.split('_').any(|part| part == root)) {
            return format!("there is no component `{root}`; did you mean `{dashed}`? Expressions write - as _");
        }
        let is_typo = nearest(root, known.iter().copied()).is_some() && root.contains(char::is_lowercase);
        if reference.path.is_empty() && !is_typo {
            return format!("there is no component `{root}`; if this is meant for a shell, write `$${{{root}}}`");
        }
        format!("there is no component `{root}`{}", suggest(root, known))
    }
}
