//! A JSON value with its expressions parsed.

use serde_json::Value;

use super::sink;
use crate::expr;
use crate::expr::vars::Vars;
use crate::expr::{Reference, Template};
use crate::kube::{Path, Segment, limits};
use crate::model::{Problem, Reason};

#[derive(Debug)]
pub enum Node {
    /// A value with no expression anywhere in it.
    Literal(Value),
    Expression(Box<Expression>),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

#[derive(Debug)]
pub struct Expression {
    /// Relative to the component or output.
    pub path: Path,
    pub template: Template,
    /// As the user wrote it.
    source: Box<str>,
    place: Place,
}

/// Where in a map an expression stands.
#[derive(Debug, PartialEq)]
enum Place {
    Key,
    Value,
}

impl Expression {
    pub fn references(&self) -> &[Reference] {
        self.template.references()
    }

    /// Whether it is a field that may hold a secret output, or gives a map or list with such a field.
    pub fn takes_secrets(&self) -> bool {
        self.place == Place::Value && sink::is_at_or_above(&self.path)
    }

    /// Whether it is the key of a map.
    pub fn is_key(&self) -> bool {
        self.place == Place::Key
    }

    /// Whether it is in a `secret`'s templates, where the component may read its own keys.
    pub fn is_in_templates(&self) -> bool {
        (self.path.key_at(0), self.path.key_at(1)) == ("secret", "templates")
    }
}

impl Node {
    /// Parses a value in which a string is an expression even without `${}`.
    pub fn parse_bare(value: &Value, mut path: Path, problems: &mut Vec<Problem>) -> Self {
        match value {
            Value::String(text) => Self::expression(text, Template::parse_bare, &path, Place::Value, problems),
            _ => Self::parse(value, &mut path, problems),
        }
    }

    pub fn parse(value: &Value, path: &mut Path, problems: &mut Vec<Problem>) -> Self {
        match value {
            _ if !holds_expression(value) => Self::Literal(value.clone()),
            Value::String(text) => Self::expression(text, Template::parse, path, Place::Value, problems),
            Value::Array(items) => {
                let items = items.iter().enumerate().map(|(index, item)| {
                    path.0.push(Segment::Index(index));
                    let item = Self::parse(item, path, problems);
                    path.0.pop();
                    item
                });
                Self::List(items.collect())
            }
            _ => {
                let fields = value.as_object().into_iter().flatten().map(|(key, value)| {
                    path.0.push(Segment::Key(key.clone()));
                    let key = match key.contains("${") {
                        true => Self::expression(key, Template::parse, path, Place::Key, problems),
                        false => Self::Literal(key.as_str().into()),
                    };
                    let value = Self::parse(value, path, problems);
                    path.0.pop();
                    (key, value)
                });
                Self::Map(fields.collect())
            }
        }
    }

    fn expression(
        text: &str,
        parse: fn(&str) -> Result<Template, expr::Error>,
        path: &Path,
        place: Place,
        found: &mut Vec<Problem>,
    ) -> Self {
        match parse(text) {
            Ok(template) => {
                Self::Expression(Box::new(Expression { path: path.clone(), template, source: text.into(), place }))
            }
            Err(error) => {
                found.push(Problem::new(Reason::InvalidExpression, path.clone(), error.to_string()));
                Self::Literal(Value::Null)
            }
        }
    }

    /// Puts the vars that it reads into it. An expression for which that fails becomes null.
    pub(super) fn resolve(&mut self, vars: &mut Vars, found: &mut Vec<Problem>) {
        match self {
            Self::Literal(_) => {}
            Self::Expression(expression) => {
                // A limit is reported once, and no more problems than a message can hold.
                if vars.is_spent() || found.len() >= limits::PROBLEMS {
                    *self = Self::Literal(Value::Null);
                } else if let Err(error) = vars.resolve(&mut expression.template) {
                    found.push(unresolved(&error, expression.path.clone()));
                    *self = Self::Literal(Value::Null);
                }
            }
            Self::List(items) => items.iter_mut().for_each(|item| item.resolve(vars, found)),
            Self::Map(fields) => {
                fields.iter_mut().flat_map(|(key, value)| [key, value]).for_each(|it| it.resolve(vars, found));
            }
        }
    }

    pub fn expressions(&self) -> Vec<&Expression> {
        match self {
            Self::Literal(_) => Vec::new(),
            Self::Expression(expression) => vec![expression],
            Self::List(items) => items.iter().flat_map(Self::expressions).collect(),
            Self::Map(fields) => {
                fields.iter().flat_map(|(key, value)| [key, value]).flat_map(Self::expressions).collect()
            }
        }
    }
}

/// A rule as the user wrote it, for messages.
impl std::fmt::Display for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Literal(value) => value.fmt(f),
            Self::Expression(expression) => f.write_str(expression.source.trim()),
            Self::List(_) | Self::Map(_) => f.write_str("..."),
        }
    }
}

/// The problem of a var that cannot be put into an expression.
pub(super) fn unresolved(error: &expr::Error, path: Path) -> Problem {
    let reason = if matches!(error, expr::Error::Limit(_)) { Reason::TooLarge } else { Reason::UnknownReference };
    Problem::new(reason, path, error.to_string())
}

fn holds_expression(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains("${"),
        Value::Array(items) => items.iter().any(holds_expression),
        Value::Object(fields) => fields.iter().any(|(key, value)| key.contains("${") || holds_expression(value)),
        _ => false,
    }
}
