//! Evaluating a component's fields against what is known so far.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use platform_api::Platform;
use serde_json::{Map, Value, json};

use super::draft::Composed;
use crate::compile::{Expression, Node, Program};
use crate::expr::{Budget, Data, Error, EvalError, Output, Piece, Rendered};
use crate::kube::{Path, size};
use crate::model::{Problem, Reason, SecretKey, UNKNOWN, ledger};

/// What a component's name stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Binding {
    /// Its outputs. `live` ones come from the cluster, and may gain fields later.
    Known { data: Data, live: bool },
    /// Not known yet.
    Pending,
    /// It is skipped.
    Skipped,
}

pub struct Scope<'a> {
    pub program: &'a Program,
    pub platform: Data,
    pub params: Data,
    /// One for each component rendered so far.
    pub bindings: Vec<Binding>,
    /// Secret outputs that have no key of their own, and are put together from others.
    pub composed: BTreeMap<SecretKey, Composed>,
}

/// The variables that only some expressions have.
#[derive(Clone, Copy, Default)]
pub struct Locals<'a> {
    pub each: Option<&'a Data>,
    pub this: Option<&'a Data>,
}

/// Values that hold secrets, by field (`env`, `files`, or a container such as `init[0]`) and key.
pub type Secrets = BTreeMap<(String, String), Vec<Piece>>;

/// The result of an evaluation.
#[derive(Default)]
pub struct Evaluated {
    pub value: Value,
    pub secrets: Secrets,
    /// Fields whose values are not known yet, and why.
    pub unknown: Vec<(Path, String)>,
    pub problems: Vec<Problem>,
}

impl<'a> Scope<'a> {
    pub fn new(program: &'a Program, platform: &Platform, params: &Value) -> Self {
        let labels = platform.metadata.labels.clone().unwrap_or_default();
        let own = json!({"name": ledger::name(platform), "namespace": ledger::namespace(platform), "labels": labels});
        let (platform, params) = (data(own), data(params.clone()));
        Self { program, platform, params, bindings: Vec::new(), composed: BTreeMap::new() }
    }

    pub fn evaluate(&self, node: &Node, locals: Locals, budget: &mut Budget) -> Evaluated {
        let mut evaluation = Evaluation { scope: self, locals, budget, position: 0, found: Evaluated::default() };
        let value = evaluation.node(node);
        Evaluated { value, ..evaluation.found }
    }

    /// The components that a value reads.
    pub fn reads(&self, node: &Node) -> Vec<usize> {
        let references = node.expressions().into_iter().flat_map(Expression::references);
        references.filter_map(|reference| self.program.variables.get(&reference.root).copied()).collect()
    }

    pub fn is_live(&self, component: usize) -> bool {
        matches!(self.bindings.get(component), Some(Binding::Known { live: true, .. } | Binding::Pending))
    }

    fn binding(&self, root: &str) -> Option<&Binding> {
        self.bindings.get(*self.program.variables.get(root)?)
    }
}

struct Evaluation<'a> {
    scope: &'a Scope<'a>,
    locals: Locals<'a>,
    budget: &'a mut Budget,
    /// The place of the list item that is being evaluated. It is not the written one if an earlier item was null.
    position: usize,
    found: Evaluated,
}

impl Evaluation<'_> {
    fn node(&mut self, node: &Node) -> Value {
        let own_size = match node {
            Node::Literal(value) => size::of(value).bytes,
            Node::Expression(_) | Node::List(_) => size::VALUE,
            Node::Map(_) => size::MAP,
        };
        match node {
            _ if !self.budget.hold(own_size) => Value::Null,
            Node::Literal(value) => value.clone(),
            Node::Expression(expression) => self.expression(expression, None),
            Node::List(items) => {
                let (outer, mut list) = (self.position, Vec::new());
                for item in items {
                    self.position = list.len();
                    list.extend(self.present(item, None));
                }
                self.position = outer;
                list.into()
            }
            Node::Map(fields) => {
                let mut map = Map::new();
                for (key, value) in fields {
                    let key = match self.node(key) {
                        Value::Null => continue,
                        Value::String(key) => key,
                        other => other.to_string(),
                    };
                    if let Some(value) = self.present(value, Some(&key)) {
                        map.insert(key, value);
                    }
                }
                map.into()
            }
        }
    }

    /// An expression that gives null omits its field or item.
    fn present(&mut self, node: &Node, key: Option<&str>) -> Option<Value> {
        match node {
            Node::Expression(expression) => Some(self.expression(expression, key)).filter(|value| !value.is_null()),
            _ => Some(self.node(node)),
        }
    }

    fn expression(&mut self, expression: &Expression, key: Option<&str>) -> Value {
        let Self { scope, locals, .. } = *self;
        if !self.budget.work(expression.references().len()) {
            return Value::Null;
        }
        let bindings: HashMap<&str, &Binding> = expression
            .references()
            .iter()
            .filter_map(|it| Some((it.root.as_str(), scope.binding(&it.root)?)))
            .collect();
        let first =
            |wanted: fn(&Binding) -> bool| bindings.iter().filter(|(_, it)| wanted(it)).map(|(root, _)| *root).min();
        if let Some(root) = first(|binding| matches!(binding, Binding::Pending)) {
            return self.unknown(expression, format!("`{root}` does not exist yet"));
        }
        let lookup = |root: &str| match root {
            "platform" => Some(&scope.platform),
            "params" => Some(&scope.params),
            "blueprint" if scope.program.blueprint.is_some() => scope.program.blueprint.as_ref(),
            "each" => locals.each,
            "self" => locals.this,
            _ => match bindings.get(root) {
                Some(Binding::Known { data, .. }) => Some(data),
                _ => None,
            },
        };
        let reads_live = first(|binding| matches!(binding, Binding::Known { live: true, .. })).is_some()
            || expression.references().iter().any(|reference| reference.root == "self");
        let takes_entries = expression.takes_entries();
        let problem = |reason, message: String| Problem::new(reason, expression.path.clone(), message);
        let problem = match (expression.template.run(&|root| lookup(root).map(Cow::Borrowed), self.budget), key) {
            (Ok(Output::One(Rendered::Value(mut value))), _) => {
                self.budget.hold(size::of(&value).bytes);
                if let Some(entries) = value.as_object_mut().filter(|_| takes_entries) {
                    entries.retain(|_, value| !value.is_null());
                }
                return value;
            }
            (Ok(Output::One(Rendered::Secret(pieces))), Some(key)) if expression.takes_secrets() && !takes_entries => {
                return self.secret(expression, key, pieces);
            }
            (Ok(Output::Entries(entries)), _) if takes_entries => {
                let entries = entries.into_iter().map(|(key, rendered)| match rendered {
                    Rendered::Value(value) => (value, key),
                    Rendered::Secret(pieces) => (self.secret(expression, &key, pieces), key),
                });
                let value = entries.filter(|(value, _)| !value.is_null()).map(|(value, key)| (key, value)).collect();
                self.budget.hold(size::of(&value).bytes);
                return value;
            }
            (Ok(Output::Entries(_)), _) => {
                let message = "a map that holds a secret may only be the env or files of an app or job; pick a field";
                problem(Reason::SecretMisplaced, message.into())
            }
            (Ok(Output::One(Rendered::Secret(_))), _) => {
                problem(Reason::SecretMisplaced, "a secret may stand only in the env or files of an app or job".into())
            }
            (Err(EvalError { error, is_type_error }), _) => {
                match (&error, first(|it| matches!(it, Binding::Skipped))) {
                    (Error::Secret(_), _) => problem(Reason::SecretMisplaced, error.to_string()),
                    // What another operator has put in a status, or has yet to, must not stall the whole Platform.
                    _ if reads_live => return self.unknown(expression, error.to_string()),
                    (Error::Missing(_), Some(root)) => {
                        let fix = "guard the reference with the same condition, as in `cond ? value : null`";
                        problem(
                            Reason::UnknownReference,
                            format!("{error}: `{root}` is skipped and has no outputs; {fix}"),
                        )
                        .of_type()
                    }
                    (Error::Missing(_), None) => problem(Reason::UnknownReference, error.to_string()),
                    _ => Problem { is_type_error, ..problem(Reason::InvalidExpression, error.to_string()) },
                }
            }
        };
        self.budget.hold(size_of::<Problem>() + 2 * problem.path.size() + problem.message.len());
        self.found.problems.push(problem);
        Value::Null
    }

    /// Notes the entry of `env` or `files` that holds secrets, and returns what stands in its place.
    fn secret(&mut self, expression: &Expression, key: &str, pieces: Vec<Piece>) -> Value {
        let resolve = |piece: Piece| match &piece {
            Piece::Secret(key) => self.scope.composed.get(key).cloned().unwrap_or_else(|| Ok(vec![piece])),
            Piece::Text(_) => Ok(vec![piece]),
        };
        let pieces = match pieces.into_iter().map(resolve).collect::<Result<Vec<_>, _>>() {
            Ok(pieces) => pieces.concat(),
            Err(why) => return self.unknown(expression, why),
        };
        self.budget.hold(size::stored(&pieces) + pieces.len() * size_of::<Piece>());
        let field = match expression.path.key_at(1) {
            field @ ("env" | "files") => field.into(),
            containers => format!("{containers}[{}]", self.position),
        };
        self.found.secrets.insert((field, key.into()), pieces);
        "".into()
    }

    fn unknown(&mut self, expression: &Expression, why: String) -> Value {
        self.budget.hold(size::ENTRY + expression.path.size() + why.len());
        self.found.unknown.push((expression.path.clone(), why));
        UNKNOWN.into()
    }
}

/// Plain JSON as a variable.
pub fn data(value: impl Into<Value>) -> Data {
    Data::Json(Arc::new(value.into()))
}
