//! Reading a component's evaluated fields as their types, with a message for each field that does not fit.

use platform_api::Component;
use serde::Deserialize;
use serde_json::Value;

use crate::kube::{Path, Segment, suggest};
use crate::model::Problem;

/// Each further fault takes another reading of the whole component.
const FAULTS: usize = 16;

pub fn component(fields: &Value) -> Result<Component, Vec<Problem>> {
    // Tracking each field's path doubles the cost of deserialising, so that is done only to explain an error.
    Component::deserialize(fields).map_err(|_| faults(fields.clone()))
}

/// serde stops at the first fault. So the field at fault is taken out, and the rest is read again.
fn faults(mut fields: Value) -> Vec<Problem> {
    let mut found: Vec<Problem> = Vec::new();
    for _ in 0..2 * FAULTS {
        let Err(error) = serde_path_to_error::deserialize::<_, Component>(&fields) else { break };
        let problem = explain(&error);
        let (mut parent, is_missing) = (problem.path.clone(), problem.message.starts_with("missing field"));
        // What is missing below an earlier fault was misspelt there, or has just been taken out.
        if !(is_missing && found.iter().any(|it| it.path.0.starts_with(&parent.0))) {
            found.push(problem);
        }
        match (parent.0.pop(), parent.in_document(&mut fields)) {
            (Some(Segment::Key(key)), Some(Value::Object(map))) if map.contains_key(&key) => drop(map.remove(&key)),
            // Taking an item out would renumber the others, so a copy of the first, which is sound, takes its place.
            (Some(Segment::Index(index)), Some(Value::Array(items))) if index > 0 && index < items.len() => {
                items[index] = items[0].clone();
            }
            (Some(Segment::Index(_)), Some(Value::Array(items))) => items.clear(),
            _ => break,
        }
        if found.len() == FAULTS {
            break;
        }
    }
    found
}

fn explain(error: &serde_path_to_error::Error<serde_json::Error>) -> Problem {
    let path = error.path().iter().filter_map(|segment| match segment {
        serde_path_to_error::Segment::Seq { index } => Some(Segment::Index(*index)),
        serde_path_to_error::Segment::Map { key } => Some(Segment::Key(key.clone())),
        _ => None,
    });
    let message = error.inner().to_string();
    // serde writes: unknown field `x`, expected one of `a`, `b`
    let mut quoted = message.split('`').skip(1).step_by(2);
    let in_key = message.starts_with("unknown field");
    let is_type_error = in_key || message.starts_with("invalid type") || message.starts_with("missing field");
    let message = match quoted.next() {
        Some(name) if in_key => format!("unknown field `{name}`{}", suggest(name, quoted)),
        Some(name) if message.starts_with("unknown variant") => {
            format!("unknown value `{name}`{}", suggest(name, quoted))
        }
        _ => message.replace("expected u32", "expected a whole number").replace("expected u16", "expected a port"),
    };
    Problem { in_key, is_type_error, ..Problem::invalid(Path(path.collect()), message) }
}
