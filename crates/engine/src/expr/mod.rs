//! Expressions: CEL inside `${...}`.
//!
//! `scan` cuts a string into text and expressions. `syntax` has the cel crate parse each into a small tree of our
//! own, which `eval` walks, handing operators and functions back to cel (`functions`), but for those that it lacks
//! (`data`, `quantity`, `version`). The walk is ours because cel's has no cost limit, visits maps in random order, and
//! needs whole objects converted before it starts.

mod budget;
mod call;
mod data;
mod escape;
mod eval;
pub(crate) mod format;
mod functions;
#[cfg(test)]
mod library_tests;
mod matching;
mod output;
mod pattern;
mod quantity;
mod references;
pub(crate) mod rule;
mod scan;
mod syntax;
#[cfg(test)]
mod tests;
mod types;
pub mod validate;
mod value;
pub(crate) mod vars;
mod version;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

pub use self::budget::{Budget, Share};
pub(crate) use self::matching::check_pattern;
pub(crate) use self::output::Output;
use self::scan::Segment;
pub(crate) use self::scan::operands;
use self::syntax::Node;
use crate::kube::{self, Object, Path};
pub use crate::model::SecretKey;

/// A part of a string that holds secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Piece {
    /// Plain text; never empty, and never next to other text.
    Text(String),
    /// The place of a secret value.
    Secret(SecretKey),
}

/// What a variable stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Data {
    /// Plain data.
    Json(Arc<Value>),
    /// A live object.
    Object(Arc<Object>),
    /// A reference to a key of a Secret.
    Secret(SecretKey),
    /// A string that holds at least one secret reference.
    Text(Vec<Piece>),
    /// A map that may hold secret references.
    Map(BTreeMap<String, Data>),
    /// A list that may hold secret references.
    List(Vec<Data>),
}

impl Data {
    /// A value with strings that hold secrets put in at their places.
    pub(crate) fn with_secrets(value: Value, secrets: impl IntoIterator<Item = (Path, Vec<Piece>)>) -> Self {
        let mut data = Self::Json(value.into());
        for (path, pieces) in secrets {
            if let Some(place) = path.0.iter().try_fold(&mut data, Self::open) {
                *place = Self::Text(pieces);
            }
        }
        data
    }

    fn open(&mut self, segment: &kube::Segment) -> Option<&mut Self> {
        if let Self::Json(json) = self {
            let plain = |it: Value| Self::Json(it.into());
            *self = match Arc::unwrap_or_clone(std::mem::take(json)) {
                Value::Object(fields) => Self::Map(fields.into_iter().map(|(key, it)| (key, plain(it))).collect()),
                Value::Array(items) => Self::List(items.into_iter().map(plain).collect()),
                other => plain(other),
            };
        }
        match (self, segment) {
            (Self::Map(fields), kube::Segment::Key(key)) => fields.get_mut(key),
            (Self::List(items), kube::Segment::Index(index)) => items.get_mut(*index),
            _ => None,
        }
    }
}

/// Gives the value of a variable.
type Variables<'a> = dyn Fn(&str) -> Option<Cow<'a, Data>> + 'a;

/// A use of a free variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    /// The variable.
    pub root: String,
    /// The fields and indexes that follow it, as far as they are constant: `a.b['c'][0]` gives `b`, `c`, `0`.
    pub path: Vec<String>,
    /// Whether it stands under `has()` or uses `.?` or `[?]`.
    pub optional: bool,
    /// Whether the value at `path` goes straight to the result (as the whole expression, a branch of `?:`, a
    /// side of `orValue`, a value of a map or an argument of `merge`) rather than into a computation.
    pub passed: bool,
}

/// The result of a template.
#[derive(Clone, Debug, PartialEq)]
pub enum Rendered {
    /// A plain value. A template that is one expression keeps that expression's type.
    Value(Value),
    /// A string that holds at least one secret reference.
    Secret(Vec<Piece>),
}

/// Why a template cannot be parsed or evaluated. The message is complete and names the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It is not a valid expression.
    #[error("{0}")]
    Syntax(String),
    /// It is too long, too deep or too costly.
    #[error("{0}")]
    Limit(String),
    /// There is no such variable, key or index; a live object may get it later.
    #[error("{0}")]
    Missing(String),
    /// A secret reference was computed with, or nested in a list or map.
    #[error("{0}")]
    Secret(String),
    /// Any other failure, such as a wrong type or an overflow.
    #[error("{0}")]
    Failed(String),
}

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Expression { source: String, tree: Node },
}

/// A parsed string with any number of expressions in it.
#[derive(Clone, Debug)]
pub struct Template {
    parts: Vec<Part>,
    references: Vec<Reference>,
    /// How deep its evaluation recurses; known once its vars are resolved.
    depth: usize,
}

impl Template {
    /// Parses text with `${...}` in it; `$${` is a literal `${`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let segments = scan::segments(text)?;
        let alone = segments.len() == 1;
        let parts = segments.into_iter().map(|segment| match segment {
            Segment::Text(text) => Ok(Part::Text(text)),
            // Valid CEL, but amid text it is a shell's positional parameter, and would silently become a digit.
            Segment::Expression(source) if !alone && source.parse::<u8>().is_ok() => {
                Err(scan::meant_for_a_shell(source, "a number is not worth an expression"))
            }
            Segment::Expression(source) => match syntax::parse(source) {
                Ok(tree) => Ok(Part::Expression { source: excerpt(source.trim()), tree }),
                Err(Error::Syntax(problem)) => Err(scan::meant_for_a_shell(source, &problem)),
                Err(error) => Err(error),
            },
        });
        Ok(Self::of(parts.collect::<Result<_, _>>()?))
    }

    /// Parses one expression, with or without `${...}` around it.
    pub fn parse_bare(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let mixed = || Error::Syntax("write one expression: put `${...}` around all of it, or leave it out".into());
        if text.starts_with("${") {
            return Some(Self::parse(text)?).filter(Self::is_whole).ok_or_else(mixed);
        }
        match syntax::parse(text) {
            Ok(tree) => Ok(Self::of(vec![Part::Expression { source: excerpt(text), tree }])),
            Err(Error::Syntax(_)) if text.contains("${") => Err(mixed()),
            Err(Error::Syntax(problem)) => Err(Error::Syntax(format!("in `{}`: {problem}", excerpt(text)))),
            Err(error) => Err(error),
        }
    }

    fn of(parts: Vec<Part>) -> Self {
        let mut references = Vec::new();
        for part in &parts {
            if let Part::Expression { tree, .. } = part {
                references::collect(tree, references::Use::Passed, &mut references);
            }
        }
        Self { parts, references, depth: 0 }
    }

    /// Every use of a free variable, in the order written.
    pub fn references(&self) -> &[Reference] {
        &self.references
    }

    /// Whether the template is exactly one expression.
    pub fn is_whole(&self) -> bool {
        matches!(self.parts[..], [Part::Expression { .. }])
    }

    /// Checks that an expression can give true or false, whatever its one variable holds.
    pub(crate) fn check_as_condition(&self) -> Result<(), String> {
        let [Part::Expression { tree, .. }] = &self.parts[..] else { return Err("write one expression".into()) };
        types::of(tree, &Value::Null)?.expect(&types::Type::BOOL, "a condition")
    }

    /// Evaluates the template; `scope` gives the value of a variable.
    pub fn evaluate(&self, scope: &dyn Fn(&str) -> Option<Data>, budget: &mut Budget) -> Result<Rendered, Error> {
        match self.run(&|name| scope(name).map(Cow::Owned), budget).map_err(|fault| fault.error)? {
            Output::One(rendered) => Ok(rendered),
            Output::Nested(..) => Err(Error::Secret("this holds a secret; pick one of its fields".into())),
        }
    }

    pub(crate) fn run(&self, scope: &Variables, budget: &mut Budget) -> Result<Output, EvalError> {
        let mut text = output::Text::default();
        for part in &self.parts {
            match part {
                Part::Text(part) => text.push_text(part),
                Part::Expression { source, tree } => {
                    let result = eval::evaluate(tree, scope, budget).map_err(|error| error.within(source))?;
                    if self.is_whole() {
                        return output::whole(&result).map_err(|error| error.within(source));
                    }
                    text.push(source, &result)?;
                }
            }
        }
        Ok(Output::One(text.finish()))
    }
}

/// The length of each expression in a text, without parsing any.
pub(crate) fn lengths(text: &str) -> Vec<usize> {
    let segments = if text.contains("${") { scan::segments(text).unwrap_or_default() } else { Vec::new() };
    segments
        .iter()
        .filter_map(|it| if let Segment::Expression(source) = it { Some(source.len()) } else { None })
        .collect()
}

/// An evaluation's error, and whether any other value of the same type would have met it too.
#[derive(Debug)]
pub(crate) struct EvalError {
    pub error: Error,
    pub is_type_error: bool,
}

impl From<Error> for EvalError {
    fn from(error: Error) -> Self {
        Self { error, is_type_error: false }
    }
}

impl EvalError {
    fn failed(message: impl Into<String>) -> Self {
        Error::Failed(message.into()).into()
    }

    fn mistyped(message: String) -> Self {
        Self { is_type_error: true, ..Self::failed(message) }
    }

    /// Names the expression, since a string may hold several.
    fn within(mut self, source: &str) -> Self {
        if let Error::Failed(message) | Error::Limit(message) | Error::Secret(message) = &mut self.error {
            *message = format!("in `{source}`: {message}");
        }
        self
    }
}

/// The start of a text, on one line, for a message.
fn excerpt(text: &str) -> String {
    const LENGTH: usize = 80;
    let mut chars = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = chars.by_ref().take(LENGTH).collect();
    if chars.next().is_some() { start + "..." } else { start }
}
