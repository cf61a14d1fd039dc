//! Finding wrong types and fields by rendering a Blueprint, since CEL has no type checker here.
//!
//! The first trial uses the defaults, and a made-up value for each parameter that has none. Each further trial changes
//! one choice: another value of an enum, the other boolean, an item in an empty list. A made-up value may well be a bad
//! one, so where one is involved only type errors are reported.

use std::collections::BTreeSet;

use jiff::Timestamp;
use platform_api::{Platform, PlatformSpec};
use serde_json::{Value, json};

use crate::BUILT_IN;
use crate::compile::{Expression, Program};
use crate::expr::validate::Checker;
use crate::kube::{FixedView, Path, edit, schema};
use crate::model::{Access, Problem, Reason};
use crate::render::Inputs;

/// Bounds the work for one Blueprint: the trials together render about this many components.
const EFFORT: usize = 2000;

pub(super) fn run(program: &Program, schema: Option<&Value>) -> Vec<Problem> {
    let mut choices = Choices::default();
    let first = schema.map_or_else(|| json!({}), |schema| choices.fill(None, schema, &[]));
    let reads_only_real_values = |problem: &Problem| {
        let mut readers = expressions_at(program, &problem.path).into_iter().flat_map(Expression::references);
        !readers.any(|it| match (it.root.as_str(), it.path.first()) {
            ("params", Some(name)) => schema.is_none() || choices.made_up.contains(name),
            ("params", None) => schema.is_none() || !choices.made_up.is_empty(),
            ("platform", field) => field.is_none_or(|field| field == "labels"),
            _ => false,
        })
    };
    let mut problems = attempt(program, &first);
    problems.retain(|problem| is_type_error(problem) || reads_only_real_values(problem));

    let Some(schema) = schema else { return problems };
    let checker = Checker::default();
    let faults = |params: &Value| checker.check(params, schema, &Path::default()).len();
    let tolerated = faults(&first);
    for (path, value) in choices.others.iter().take(EFFORT / program.components.len().max(1)) {
        let mut params = first.clone();
        edit::set(&mut params, &path.iter().map(String::as_str).collect::<Vec<_>>(), value.clone());
        if faults(&params) > tolerated {
            continue;
        }
        for mut problem in attempt(program, &params).into_iter().filter(is_type_error) {
            if problems.iter().all(|known| known.path != problem.path) {
                problem.message += &format!(" (when params.{} is {value})", path.join("."));
                problems.push(problem);
            }
        }
    }
    problems
}

fn is_type_error(problem: &Problem) -> bool {
    problem.is_type_error || problem.reason == Reason::SecretMisplaced
}

fn expressions_at<'a>(program: &'a Program, path: &Path) -> Vec<&'a Expression> {
    let components = program.components.iter().filter(|it| path.0.starts_with(&it.path.0));
    let outputs = program.outputs.iter().filter(|it| path.0.starts_with(&it.path.0));
    components.flat_map(|it| it.expressions()).chain(outputs.flat_map(|it| it.value.expressions())).collect()
}

fn attempt(program: &Program, params: &Value) -> Vec<Problem> {
    // With an account every kind is allowed: what a Platform may touch is that Platform's business.
    let spec = PlatformSpec { service_account_name: Some("example".into()), ..PlatformSpec::default() };
    let (platform, view, access) = (&Platform::new("example", spec), &FixedView::default(), &Access::default());
    BUILT_IN
        .render(program, Inputs { platform, params, view, access, now: Timestamp::UNIX_EPOCH })
        .err()
        .unwrap_or_default()
}

#[derive(Default)]
struct Choices {
    /// The top-level parameters that hold a made-up value.
    made_up: BTreeSet<String>,
    /// Other values to try, each with its place.
    others: Vec<(Vec<String>, Value)>,
}

impl Choices {
    /// A value for a schema in which every field that can be set is set.
    fn fill(&mut self, given: Option<&Value>, schema: &Value, path: &[String]) -> Value {
        let mut given = given.or(schema.get("default")).cloned();
        given.iter_mut().for_each(|value| schema::settle(value, schema));
        if let Some(fields) = schema["properties"].as_object() {
            let mut map = given.and_then(|it| it.as_object().cloned()).unwrap_or_default();
            for (name, field) in fields {
                let value = self.fill(map.get(name), field, &[path, std::slice::from_ref(name)].concat());
                map.extend((!value.is_null()).then(|| (name.clone(), value)));
            }
            return map.into();
        }
        if given.is_none() {
            self.made_up.extend(path.first().cloned());
        }
        let value = given.unwrap_or_else(|| example(schema));
        let others = match (&value, schema["enum"].as_array()) {
            (_, Some(allowed)) => allowed.iter().filter(|it| **it != value).cloned().collect(),
            (Value::Bool(value), _) => vec![(!value).into()],
            (Value::Array(list), _) if list.is_empty() => vec![example(schema)],
            (Value::Object(map), _) if map.is_empty() => vec![example(schema)],
            _ => Vec::new(),
        };
        self.others.extend(others.into_iter().map(|other| (path.to_vec(), other)));
        value
    }
}

/// Null for a schema that names no one type.
fn example(schema: &Value) -> Value {
    if let Some(given) = schema.get("example").or(schema["enum"].get(0)) {
        return given.clone();
    }
    let nested = |schema: &Value| Some(Choices::default().fill(None, schema, &[])).filter(|it| !it.is_null());
    match schema["type"].as_str() {
        Some("string") => "example".into(),
        Some("integer") => schema["minimum"].as_i64().unwrap_or(1).into(),
        Some("number") => schema["minimum"].as_f64().unwrap_or(1.0).into(),
        Some("boolean") => true.into(),
        Some("array") => nested(&schema["items"]).into_iter().collect(),
        Some("object") => {
            nested(&schema["additionalProperties"]).map_or_else(|| json!({}), |it| json!({"example": it}))
        }
        _ => Value::Null,
    }
}
