//! Structural OpenAPI schemas, as CRDs have them.

use serde_json::Value;

use super::{limits, size};

/// The keyword that lets an object hold fields which its schema does not name.
pub const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
/// The keyword that lets a value be a string or a whole number.
pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
/// The keyword that holds CEL rules.
pub const RULES: &str = "x-kubernetes-validations";

/// The schema of one field of an object, if the object's schema describes it.
pub(crate) fn field_of<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or(schema.get("additionalProperties").filter(|other| **other != false))
}

/// Drops nulls and fills in defaults, as the API server does before it validates or stores. It adds no more defaults
/// than a pass may hold.
pub fn settle(value: &mut Value, schema: &Value) {
    let mut added = 0;
    settle_while(value, schema, &mut |bytes| {
        added += bytes;
        added <= limits::RENDERED_MEMORY
    });
}

/// As [`settle`], for as long as `may_take` grants the memory. A default for the items of a long list can take any
/// amount.
pub(crate) fn settle_while(value: &mut Value, schema: &Value, may_take: &mut dyn FnMut(usize) -> bool) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(|item| settle_while(item, &schema["items"], may_take)),
        Value::Object(fields) if may_take(schema["properties"].as_object().map_or(0, serde_json::Map::len)) => {
            fields
                .retain(|key, value| !value.is_null() || field_of(schema, key).is_none_or(|it| it["nullable"] == true));
            for (key, field) in schema["properties"].as_object().into_iter().flatten() {
                let default = field.get("default").filter(|_| !fields.contains_key(key));
                let first = if fields.is_empty() { size::MAP } else { 0 };
                let default = default.filter(|it| may_take(first + size::ENTRY + key.len() + size::of(it).bytes));
                fields.extend(default.map(|it| (key.clone(), it.clone())));
            }
            for (key, value) in fields {
                field_of(schema, key).into_iter().for_each(|field| settle_while(value, field, may_take));
            }
        }
        Value::Number(number) if schema["type"] == "integer" && number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 2f64.powi(53)) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

/// Whether an OpenAPI schema has a place for the field at a JSON pointer. `Null` allows every field.
pub(crate) fn allows(mut schema: &Value, pointer: &str) -> bool {
    if schema.is_null() {
        return true;
    }
    for segment in pointer.split('/').skip(1) {
        let inner = if schema["type"] == "array" { &schema["items"] } else { &schema["properties"][segment] };
        if inner.is_null() {
            return schema[KEEPS_UNKNOWN] == true;
        }
        schema = inner;
    }
    true
}
