//! The component types. Each turns what the user wrote into drafts of objects, and names its outputs.
//!
//! What a given spec renders to must stay the same in every release: a difference would restart users' databases.

mod app;
mod context;
mod helm;
mod job;
mod kafka;
mod object;
mod operator;
mod pod;
mod postgres;
mod secret;

use std::collections::BTreeMap;

use platform_api::{Any, DeletionPolicy, Quantity, Resources};
use serde_json::{Value, json};

pub use self::context::Context;
use crate::compile::shape::Shape;
use crate::expr::{Data, Piece, SecretKey};
use crate::object::Kind;
use crate::problem::{Path, Problem};
use crate::render::{Role, Wait};

pub static TYPES: [Type; 9] = [
    postgres::TYPE,
    kafka::TYPE,
    app::TYPE,
    job::TYPE,
    secret::TYPE,
    object::RESOURCE,
    object::EXISTING,
    helm::TYPE,
    operator::TYPE,
];

#[derive(Debug)]
pub struct Type {
    /// Its field in a component.
    pub name: &'static str,
    /// The name of its main step.
    pub main: &'static str,
    /// Its outputs, from its field as written, with expressions unevaluated.
    pub outputs: fn(&Value) -> Shape,
    /// Paths of problems are relative to the component.
    pub expand: fn(&Context) -> Result<Expansion, Problem>,
}

pub struct Expansion {
    /// In dependency order.
    pub drafts: Vec<Draft>,
    pub outputs: Outputs,
    /// Secret outputs that have no key of their own, and are put together from others.
    pub composed: Vec<(SecretKey, Vec<Piece>)>,
}

impl Expansion {
    fn new<'a>(drafts: Vec<Draft>, outputs: impl IntoIterator<Item = (&'a str, Data)>) -> Self {
        Self { drafts, outputs: Outputs::Fixed(map(outputs)), composed: Vec::new() }
    }
}

pub enum Outputs {
    Fixed(Data),
    /// The main object as the cluster has it.
    Live,
}

/// A step before the settings that all types share.
pub struct Draft {
    pub name: String,
    pub intent: Intent,
    /// Places of earlier drafts.
    pub after: Vec<(usize, Wait)>,
    pub main: bool,
    pub holds: Holds,
    pub role: Role,
    pub ignore: &'static [&'static str],
}

pub enum Intent {
    Write(Value),
    /// A manifest with nothing but an identity.
    Await(Value),
    Kinds(Vec<Kind>),
}

/// What would be lost with an object.
#[derive(Clone, Copy)]
pub enum Holds {
    Nothing,
    /// Nothing, but it stays with its component's data, as a backup schedule must.
    Companion,
    /// Data. `entry` is the policy of its own list entry.
    Data {
        entry: Option<DeletionPolicy>,
    },
    /// Its kind decides.
    Anything,
}

impl Draft {
    fn new(name: impl Into<String>, intent: Intent, holds: Holds) -> Self {
        Self { name: name.into(), intent, after: Vec::new(), main: false, holds, role: Role::Plain, ignore: &[] }
    }

    fn write(name: impl Into<String>, manifest: Value, holds: Holds) -> Self {
        Self::new(name, Intent::Write(manifest), holds)
    }

    fn awaiting_secret(step: impl Into<String>, name: &str) -> Self {
        Self::new(
            step,
            Intent::Await(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}})),
            Holds::Nothing,
        )
    }

    fn main(self) -> Self {
        Self { main: true, ..self }
    }

    fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    fn after(mut self, earlier: impl IntoIterator<Item = usize>, wait: Wait) -> Self {
        self.after.extend(earlier.into_iter().map(|draft| (draft, wait)));
        self
    }
}

/// The field of a type. It is missing only if an expression for the whole of it gave null.
fn given<'a, T>(field: &'a Option<T>, name: &str) -> Result<&'a T, Problem> {
    field.as_ref().ok_or_else(|| Problem::invalid(Path::of(name), "this is null; to leave a component out, use when"))
}

fn manifest(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Data)>) -> Data {
    Data::Map(entries.into_iter().map(|(name, data)| (name.to_owned(), data)).collect())
}

fn secret_key(secret: &str, key: &str) -> SecretKey {
    SecretKey { secret: secret.into(), key: key.into() }
}

/// A string, number or boolean as text.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn scalar(value: &Any, path: impl FnOnce() -> Path) -> Result<String, Problem> {
    text(&value.0).ok_or_else(|| Problem::invalid(path(), "this must be text, a number or a boolean"))
}

/// Settings as the strings that most operators want.
fn settings(config: &BTreeMap<String, Any>, path: &Path) -> Result<BTreeMap<String, String>, Problem> {
    config.iter().map(|(key, value)| Ok((key.clone(), scalar(value, || path.key(key))?))).collect()
}

/// Null for an empty list or map, so that the field is left out.
fn unless_empty(value: impl serde::Serialize) -> Value {
    match json!(value) {
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Object(fields) if fields.is_empty() => Value::Null,
        value => value,
    }
}

fn require(holds: bool, path: impl FnOnce() -> Path, message: &str) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(Problem::invalid(path(), message)) }
}

/// The CRD checks what is written out; this checks what an expression or a Blueprint gives.
fn check_quantity(quantity: &Quantity, path: Path) -> Result<(), Problem> {
    let valid = crate::quantity::parse(&quantity.0).is_some() && !quantity.0.starts_with('-');
    require(valid, || path, &format!("`{}` is not a quantity; write one such as 10Gi or 500m", quantity.0))
}

fn check_storage(size: Option<&Quantity>, path: Path) -> Result<(), Problem> {
    let Some(size) = size else { return Ok(()) };
    check_quantity(size, path.clone())?;
    let usable = crate::quantity::parse(&size.0) >= crate::quantity::parse("1Mi");
    require(usable, || path, &format!("`{}` is less than a mebibyte; add a unit, as in 10Gi", size.0))
}

fn resources(resources: Option<&Resources>, path: &Path) -> Result<Value, Problem> {
    for (field, quantities) in resources.iter().flat_map(|it| [("requests", &it.requests), ("limits", &it.limits)]) {
        quantities.iter().try_for_each(|(name, it)| check_quantity(it, path.key("resources").key(field).key(name)))?;
    }
    Ok(unless_empty(resources))
}
