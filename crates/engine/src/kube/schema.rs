//! Structural OpenAPI schemas, as CRDs have them.

use serde_json::Value;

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

/// Drops nulls and fills in defaults, as the API server does before it validates or stores.
pub fn settle(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(|item| settle(item, &schema["items"])),
        Value::Object(fields) => {
            fields
                .retain(|key, value| !value.is_null() || field_of(schema, key).is_none_or(|it| it["nullable"] == true));
            for (key, field) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = field.get("default") {
                    fields.entry(key).or_insert_with(|| default.clone());
                }
            }
            for (key, value) in fields {
                field_of(schema, key).into_iter().for_each(|field| settle(value, field));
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
