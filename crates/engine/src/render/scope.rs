//! Evaluating a component's fields against what is known so far.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use platform_api::Platform;
use serde_json::{Map, Value, json};

use super::draft::Composed;
use super::frame::Frame;
use crate::compile::sink::{self, SINKS, Sink};
use crate::compile::{Expression, Node, Program};
use crate::expr::{Budget, Data, Error, EvalError, Output, Piece, Rendered};
use crate::kube::{Path, Segment, size};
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

/// The Platform's program, or that of a type.
#[derive(Clone)]
pub enum Held<'a> {
    Own(&'a Program),
    OfType(Arc<Program>),
}

impl std::ops::Deref for Held<'_> {
    type Target = Program;

    fn deref(&self) -> &Program {
        match self {
            Self::Own(program) => program,
            Self::OfType(program) => program,
        }
    }
}

/// The Platform, or one use of a type.
pub struct Scope<'a> {
    pub program: Held<'a>,
    pub frame: Frame,
    pub platform: Data,
    pub params: Data,
    /// One for each component rendered so far.
    pub bindings: Vec<Binding>,
    /// The group of each of those.
    pub groups: Vec<usize>,
    /// Secret outputs that have no key of their own, and are put together from others.
    pub composed: BTreeMap<SecretKey, Composed>,
}

/// The variables that only some expressions have.
#[derive(Clone, Copy, Default)]
pub struct Locals<'a> {
    pub each: Option<&'a Data>,
    pub this: Option<&'a Data>,
}

/// Where a value may hold secret outputs.
#[derive(Clone, Copy, PartialEq)]
pub enum Sinks {
    Nowhere,
    /// It is a component, which has some fields for them.
    OfComponent,
    Anywhere,
}

/// Stands for a `secret`'s own name while its templates are evaluated. No real Secret has this name.
pub const OWN_SECRET: &str = "";

/// Values that hold secrets, by field (`env`, `files`, or a container such as `init[0]`) and key.
pub type Secrets = BTreeMap<(String, String), Vec<Piece>>;

/// The result of an evaluation.
#[derive(Default)]
pub struct Evaluated {
    pub value: Value,
    pub secrets: Secrets,
    /// The other strings that hold secrets, by their paths in `value`.
    pub embedded: Vec<(Path, Vec<Piece>)>,
    /// Fields whose values are not known yet, and why.
    pub unknown: Vec<(Path, String)>,
    pub problems: Vec<Problem>,
}

impl<'a> Scope<'a> {
    pub fn new(program: &'a Program, platform: &Platform, params: &Value) -> Self {
        let labels = platform.metadata.labels.clone().unwrap_or_default();
        let own = json!({"name": ledger::name(platform), "namespace": ledger::namespace(platform), "labels": labels});
        let (platform, params) = (data(own), data(params.clone()));
        Self::of(Held::Own(program), Frame::of_platform(program), platform, params)
    }

    pub fn of(program: Held<'a>, frame: Frame, platform: Data, params: Data) -> Self {
        Self { program, frame, platform, params, bindings: Vec::new(), groups: Vec::new(), composed: BTreeMap::new() }
    }

    pub fn evaluate(&self, node: &Node, locals: Locals, budget: &mut Budget) -> Evaluated {
        self.evaluate_with(Sinks::Nowhere, node, locals, budget)
    }

    pub fn evaluate_with(&self, sinks: Sinks, node: &Node, locals: Locals, budget: &mut Budget) -> Evaluated {
        let (path, found) = Default::default();
        let mut evaluation = Evaluation { scope: self, locals, sinks, budget, path, found };
        let value = evaluation.node(node);
        Evaluated { value, ..evaluation.found }
    }

    /// The groups of the live objects that a value reads, directly or through the arguments of a type.
    pub fn live_reads(&self, node: &Node) -> Vec<usize> {
        let live = self.reads(node).into_iter().filter(|it| self.is_live(*it));
        let reads_params =
            node.expressions().into_iter().flat_map(Expression::references).any(|it| it.root == "params");
        let through_params = self.frame.decided_by.iter().filter(|_| reads_params);
        live.filter_map(|it| self.groups.get(it)).chain(through_params).copied().collect()
    }

    /// The components that a value reads.
    pub fn reads(&self, node: &Node) -> Vec<usize> {
        let references = node.expressions().into_iter().flat_map(Expression::references);
        references.filter_map(|reference| self.program.variables.get(&reference.root).copied()).collect()
    }

    pub fn is_live(&self, component: usize) -> bool {
        matches!(self.bindings.get(component), Some(Binding::Known { live: true, .. } | Binding::Pending))
    }

    /// Whether a variable stands for the component that is being rendered.
    fn is_own(&self, root: &str) -> bool {
        root == "self" || self.program.variables.get(root) == Some(&self.bindings.len())
    }

    fn binding(&self, root: &str) -> Option<&Binding> {
        self.bindings.get(*self.program.variables.get(root)?)
    }
}

struct Evaluation<'a> {
    scope: &'a Scope<'a>,
    locals: Locals<'a>,
    budget: &'a mut Budget,
    sinks: Sinks,
    /// Where in the result it is. That is not the written path if a key is computed, or an earlier item was null.
    path: Path,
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
            Node::Expression(expression) => self.expression(expression),
            Node::List(items) => {
                let mut list = Vec::new();
                for item in items {
                    let index = list.len();
                    list.extend(self.present(item, || Segment::Index(index)));
                }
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
                    if let Some(value) = self.present(value, || Segment::Key(key.clone())) {
                        map.insert(key, value);
                    }
                }
                map.into()
            }
        }
    }

    /// An expression that gives null omits its field or item.
    fn present(&mut self, node: &Node, segment: impl FnOnce() -> Segment) -> Option<Value> {
        if let Node::Literal(_) = node {
            return Some(self.node(node));
        }
        self.path.0.push(segment());
        let value = match node {
            Node::Expression(expression) => Some(self.expression(expression)).filter(|value| !value.is_null()),
            _ => Some(self.node(node)),
        };
        self.path.0.pop();
        value
    }

    fn expression(&mut self, expression: &Expression) -> Value {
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
        let own_keys = self.own_keys(expression);
        let lookup = |root: &str| match root {
            _ if own_keys.is_some() && scope.is_own(root) => own_keys.as_ref(),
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
            || expression.references().iter().any(|it| match it.root.as_str() {
                "self" => own_keys.is_none(),
                root => root == "params" && !scope.frame.decided_by.is_empty(),
            });
        let problem = |reason, message: String| Problem::new(reason, expression.path.clone(), message);
        let problem = match expression.template.run(&|root| lookup(root).map(Cow::Borrowed), self.budget) {
            Ok(output) => {
                let (value, secrets) = match output {
                    Output::One(Rendered::Value(value)) => (value, Vec::new()),
                    Output::One(Rendered::Secret(pieces)) => ("".into(), vec![(Path::default(), pieces)]),
                    Output::Nested(value, secrets) => (value, secrets),
                };
                self.budget.hold(size::of(&value).bytes);
                match self.place_secrets(expression, value, secrets) {
                    Ok(value) => return value,
                    Err(message) => problem(Reason::SecretMisplaced, message),
                }
            }
            Err(EvalError { error, is_type_error }) => {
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

    /// What a `secret`'s template reads of its own Secret. Its type checks that it has these keys.
    fn own_keys(&self, expression: &Expression) -> Option<Data> {
        let own = expression.references().iter().filter(|it| self.scope.is_own(&it.root));
        let keys = own.filter_map(|it| it.path.first());
        let handle =
            |key: &String| (key.clone(), Data::Secret(SecretKey { secret: OWN_SECRET.into(), key: key.clone() }));
        (self.sinks == Sinks::OfComponent && expression.is_in_templates())
            .then(|| Data::Map(keys.map(handle).collect()))
    }

    /// Notes the strings in an expression's value that hold secrets, or says why one may not stand where it does.
    fn place_secrets(
        &mut self,
        expression: &Expression,
        mut value: Value,
        secrets: Vec<(Path, Vec<Piece>)>,
    ) -> Result<Value, String> {
        for (below, pieces) in secrets {
            let path = self.path.join(&below.0);
            let sink = match self.sinks {
                _ if expression.is_key() => None,
                Sinks::Nowhere => None,
                Sinks::OfComponent => sink::at(&path),
                Sinks::Anywhere => Some(Sink::Elsewhere),
            };
            let sink = sink.ok_or_else(|| match below.0.is_empty() {
                true => format!("a secret may stand only in {SINKS}"),
                false => format!("this holds a secret at {below}, which may stand only in {SINKS}; pick a field"),
            })?;
            let resolve = |piece: Piece| match &piece {
                Piece::Secret(key) => self.scope.composed.get(key).cloned().unwrap_or_else(|| Ok(vec![piece])),
                Piece::Text(_) => Ok(vec![piece]),
            };
            let pieces = match pieces.into_iter().map(resolve).collect::<Result<Vec<_>, _>>() {
                Ok(pieces) => pieces.concat(),
                Err(why) => {
                    let unknown = self.unknown(expression, why);
                    below.in_document(&mut value).into_iter().for_each(|place| place.clone_from(&unknown));
                    continue;
                }
            };
            let length = size::stored(&pieces);
            self.budget.hold(length + pieces.len() * size_of::<Piece>() + path.size());
            if matches!(path.key_at(1), "files" | "templates") {
                // To escape a value, the text before it is read.
                self.budget.work(pieces.len() * length / 256);
            }
            match sink {
                Sink::Pod { field, key } => drop(self.found.secrets.insert((field, key.into()), pieces)),
                Sink::Elsewhere => self.found.embedded.push((path, pieces)),
            }
        }
        Ok(value)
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
