//! Changing JSON documents. None of these functions panics, whatever shape the document has.

use serde_json::{Map, Value};

/// Sets a field, making the objects above it and replacing whatever else stands in the way.
pub fn set(document: &mut Value, path: &[&str], value: impl Into<Value>) {
    let mut place = document;
    for key in path {
        if !place.is_object() {
            *place = Value::Object(Map::new());
        }
        place = &mut place[*key];
    }
    *place = value.into();
}

/// Removes a field, and any object above it that this leaves empty.
pub fn take(document: &mut Value, path: &[&str]) -> Option<Value> {
    let (key, rest) = path.split_first()?;
    let fields = document.as_object_mut()?;
    if rest.is_empty() {
        return fields.remove(*key);
    }
    let nested = fields.get_mut(*key)?;
    let taken = take(nested, rest)?;
    if nested.as_object().is_some_and(Map::is_empty) {
        fields.remove(*key);
    }
    Some(taken)
}

/// The field at a path, or `Null`.
pub fn get<'a>(document: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(document, |value, key| &value[*key])
}

/// Removes every field whose value is null.
pub fn drop_nulls(document: &mut Value) {
    match document {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Applies a JSON merge patch, except that lists of named items merge by `name`. See [`super::merge`].
pub fn merge(document: &mut Value, patch: &Value) {
    super::merge::merge(document, patch, super::merge::Place::ANY);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn merges() {
        let named = json!([{"name": "a", "x": 1}, {"name": "b"}]);
        for (mut document, patch, expected) in [
            (json!({"a": 1, "b": {"c": 2}}), json!({"a": null, "b": {"d": 3}}), json!({"b": {"c": 2, "d": 3}})),
            (json!({"a": [1, 2]}), json!({"a": [3]}), json!({"a": [3]})),
            (json!({"a": 1}), json!({"a": {"b": 2}}), json!({"a": {"b": 2}})),
            (named.clone(), json!([{"name": "a", "y": 2}]), json!([{"name": "a", "x": 1, "y": 2}, {"name": "b"}])),
            (
                named.clone(),
                json!([{"name": "a", "$patch": "delete"}, {"name": "c"}]),
                json!([{"name": "b"}, {"name": "c"}]),
            ),
            (named, json!([]), json!([])),
        ] {
            super::merge(&mut document, &patch);
            assert_eq!(document, expected);
        }
    }
}
