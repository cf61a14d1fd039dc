//! Functions of whole values: merging, summing, encoding and hashing.

use cel::Value;
use cel::common::ast::operators;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::functions::{self, Style, to_json};
use super::value::{self, Cursor, present, type_name};
use super::{EvalError, excerpt};

/// Calls any function or operator.
pub(super) fn apply(function: &str, style: Style, args: Vec<Value>) -> Result<Value, EvalError> {
    match (function, &args[..]) {
        ("merge", [_, ..]) => merge(&args),
        ("sum", [Value::List(items)]) => sum(items),
        ("json.encode", [value]) => to_json(value).map(|json| json.to_string().into()),
        ("json.decode", [Value::String(text)]) => decode(text),
        ("yaml.encode", [value]) => to_json(value).and_then(|json| yaml(&json)),
        ("hash.sha256", [Value::String(text)]) => Ok(sha256(text.as_bytes())),
        ("hash.sha256", [Value::Bytes(bytes)]) => Ok(sha256(bytes)),
        _ => functions::apply(function, style, args),
    }
}

/// Not recursive: two sources of one `env` entry, merged field by field, would make an entry that is neither.
fn merge(maps: &[Value]) -> Result<Value, EvalError> {
    let mut merged = std::collections::HashMap::new();
    for (index, argument) in maps.iter().enumerate() {
        match present(argument) {
            None | Some(Value::Null) => {}
            Some(Value::Map(map)) => merged.extend(map.map.iter().map(|(key, value)| (key.clone(), value.clone()))),
            Some(other) => {
                let (place, found) = (index + 1, type_name(other));
                let hint = if matches!(other, Value::List(_)) { "; join lists with `+`" } else { "" };
                return Err(EvalError::mistyped(format!(
                    "`merge` takes maps, and argument {place} is a {found}{hint}"
                )));
            }
        }
    }
    Ok(value::map(merged))
}

fn sum(items: &[Value]) -> Result<Value, EvalError> {
    let adds_up = |item: &Value| {
        matches!(item, Value::Int(_) | Value::UInt(_) | Value::Float(_) | Value::Duration(_))
            || super::quantity::held_by(item).is_some()
    };
    if let Some(other) = items.iter().find(|item| !adds_up(item)) {
        return Err(EvalError::mistyped(format!(
            "`sum` adds numbers, durations or quantities, not a {}; convert the items, as in `.map(x, quantity(x))`",
            type_name(other)
        )));
    }
    let Some((first, rest)) = items.split_first() else { return Ok(Value::Int(0)) };
    rest.iter()
        .try_fold(first.clone(), |sum, item| functions::apply(operators::ADD, Style::Function, vec![sum, item.clone()]))
}

fn decode(text: &str) -> Result<Value, EvalError> {
    match serde_json::from_str::<Json>(text) {
        Ok(json) => Ok(Cursor::Json(&json).to_value()),
        Err(error) => Err(EvalError::failed(format!("`{}` is not JSON: {error}", excerpt(text)))),
    }
}

/// Every string is quoted where it could be misread: Ruby and Python read YAML 1.1, in which a bare `1:30` is 90.
fn yaml(json: &Json) -> Result<Value, EvalError> {
    let options = serde_saphyr::ser_options! { quote_all: true };
    match serde_saphyr::to_string_with_options(json, options) {
        Ok(text) => Ok(text.into()),
        Err(error) => Err(EvalError::failed(format!("`yaml.encode` failed: {error}"))),
    }
}

fn sha256(bytes: &[u8]) -> Value {
    format!("{:x}", Sha256::digest(bytes)).into()
}
