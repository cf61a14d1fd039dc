//! One entry of a schema's `x-kubernetes-validations`, and `self` as Kubernetes shows it to such a rule.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use cel::Value;
use serde_json::Value as Json;

use super::format::{self, Format};
use super::functions::{self, Style};
use super::syntax::{self, Node};
use super::types::{self, Type};
use super::value::{self, Cursor};
use super::{Budget, Error, Part, Template, eval, excerpt};
use crate::kube::schema::field_of;

/// A parsed `rule` or `messageExpression`.
pub(crate) struct Rule(Node);

/// The value of `self`.
pub(crate) struct Subject(Value);

impl Rule {
    /// Fails with the reason why only the API server, or nobody, could evaluate it.
    pub fn parse(source: &str) -> Result<Self, String> {
        // A rule may well look for the text `${`, which a template would take for an expression.
        let template = match syntax::parse(source) {
            Ok(tree) => Template::of(vec![Part::Expression { source: excerpt(source), tree }]),
            Err(_) => Template::parse_bare(source).map_err(|error| error.to_string())?,
        };
        match template.references.iter().map(|it| it.root.as_str()).find(|root| *root != "self") {
            Some("oldSelf") => return Err("a rule sees only the present parameters, not oldSelf".into()),
            Some(other) => return Err(format!("there is no variable `{other}`; a rule reads its value as `self`")),
            None => {}
        }
        match template.parts.into_iter().next() {
            Some(Part::Expression { tree, .. }) => Ok(Self(tree)),
            _ => Err("write one expression".into()),
        }
    }

    /// Checks that it can give true or false for some value of a schema.
    pub fn check_as_condition(&self, schema: &Json) -> Result<(), String> {
        types::of(&self.0, schema)?.expect(&Type::BOOL, "a rule")
    }

    /// Checks that it can give text for some value of a schema.
    pub fn check_as_message(&self, schema: &Json) -> Result<(), String> {
        types::of(&self.0, schema)?.expect(&Type::string(), "a message")
    }

    pub fn holds(&self, subject: &Subject, budget: &mut Budget) -> Result<bool, Error> {
        match eval::evaluate_rule(&self.0, &subject.0, budget).map_err(|it| it.error)? {
            Value::Bool(holds) => Ok(holds),
            other => Err(Error::Failed(format!("it gives {}, not true or false", value::type_name(&other)))),
        }
    }

    /// `None` if it fails or gives no text. Kubernetes then falls back on `message`.
    pub fn message(&self, subject: &Subject, budget: &mut Budget) -> Option<String> {
        match eval::evaluate_rule(&self.0, &subject.0, budget) {
            Ok(Value::String(text)) if !text.trim().is_empty() => Some(text.to_string()),
            _ => None,
        }
    }
}

impl Subject {
    pub fn new(value: &Json, schema: &Json) -> Self {
        Self(typed(value, schema))
    }
}

/// A value with the types that its schema gives it. A field that is null counts as unset.
fn typed(json: &Json, schema: &Json) -> Value {
    match json {
        Json::Array(items) => value::list(items.iter().map(|item| typed(item, &schema["items"])).collect()),
        Json::Object(fields) => {
            let set = fields.iter().filter(|(key, value)| !value.is_null() || schema["properties"][key].is_null());
            let entry = |(key, value): (&String, _)| {
                (key.as_str().into(), typed(value, field_of(schema, key).unwrap_or(&Json::Null)))
            };
            value::map(set.map(entry).collect())
        }
        Json::Number(number) if schema["type"] == "number" => number.as_f64().map_or(Value::Null, Value::Float),
        Json::String(text) => formatted(text, schema).unwrap_or_else(|| text.as_str().into()),
        _ => Cursor::Json(json).to_value(),
    }
}

fn formatted(text: &str, schema: &Json) -> Option<Value> {
    let (function, text) = match Format::of(schema)?.name {
        "byte" => return Some(Value::Bytes(Arc::new(BASE64_STANDARD.decode(text).ok()?))),
        "date" => ("timestamp", format::date(text)?.to_string()),
        "date-time" => ("timestamp", format::date_time(text)?.to_string()),
        "duration" => ("duration", format!("{}s", format::duration(text)?.as_secs_f64())),
        _ => return None,
    };
    functions::apply(function, Style::Function, vec![text.into()]).ok()
}
