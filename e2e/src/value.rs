//! Objects are plain JSON values here, so that scenarios share no code with what they test.

use serde_json::{Map, Value};

/// Reads Kubernetes objects. Paths are JSON pointers; a missing or mistyped field reads as empty.
pub trait Fields {
    /// The value at a pointer, or `Null`.
    fn at(&self, pointer: &str) -> &Value;

    /// The string at a pointer, or `""`.
    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    /// The integer at a pointer, or 0.
    fn int(&self, pointer: &str) -> i64 {
        self.at(pointer).as_i64().unwrap_or_default()
    }

    /// The list at a pointer, or none.
    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    /// The item with this `name` in the list at a pointer, or `Null`.
    fn named(&self, pointer: &str, name: &str) -> &Value {
        self.items(pointer).iter().find(|item| item["name"] == name).unwrap_or(&Value::Null)
    }

    /// The object's name.
    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// The object's UID.
    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// The object's generation.
    fn generation(&self) -> i64 {
        self.int("/metadata/generation")
    }

    /// `Kind/name`, which is how scenarios refer to an object.
    fn id(&self) -> String {
        format!("{}/{}", self.text("/kind"), self.name())
    }

    /// A label's value, or `""`.
    fn label(&self, key: &str) -> &str {
        self.at("/metadata/labels")[key].as_str().unwrap_or_default()
    }

    /// An annotation's value, or `""`.
    fn annotation(&self, key: &str) -> &str {
        self.at("/metadata/annotations")[key].as_str().unwrap_or_default()
    }

    /// Whether the object's deletion has begun.
    fn terminating(&self) -> bool {
        !self.at("/metadata/deletionTimestamp").is_null()
    }

    /// The condition of a type, of an object or of a Platform's step, or `Null`.
    fn condition(&self, type_: &str) -> &Value {
        let mut conditions = self.items("/status/conditions").iter().chain(self.items("/conditions"));
        conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
    }

    /// Whether the condition of a type is `True`.
    fn is(&self, type_: &str) -> bool {
        self.condition(type_)["status"] == "True"
    }

    /// The message of the `Ready` condition.
    fn message(&self) -> &str {
        self.condition("Ready").text("/message")
    }
}

impl Fields for Value {
    fn at(&self, pointer: &str) -> &Value {
        self.pointer(pointer).unwrap_or(&Value::Null)
    }
}

/// Parses every document of a YAML text, which may be indented as a whole.
#[track_caller]
pub fn documents(text: &str) -> Vec<Value> {
    let indent = |line: &str| line.len() - line.trim_start_matches(' ').len();
    let margin = text.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    let text: Vec<&str> = text.lines().map(|line| line.get(margin..).unwrap_or_default()).collect();
    match serde_saphyr::from_multiple::<Value>(&(text.join("\n") + "\n")) {
        Ok(documents) => documents.into_iter().filter(|document| !document.is_null()).collect(),
        Err(error) => panic!("invalid YAML: {error}"),
    }
}

/// Parses one YAML (or JSON) value.
#[track_caller]
pub fn yaml(text: &str) -> Value {
    documents(text).pop().unwrap_or_default()
}

/// Applies a JSON merge patch.
pub fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(fields) = patch else { return target.clone_from(patch) };
    if !target.is_object() {
        *target = Value::Object(Map::new());
    }
    let Value::Object(target) = target else { return };
    for (key, value) in fields {
        if value.is_null() {
            target.remove(key);
        } else {
            merge(target.entry(key).or_insert(Value::Null), value);
        }
    }
}

/// Whether `whole` has everything that `part` has. A null in `part` asks for an absent field; lists match item by item.
pub fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, value)| includes(&whole[key], value)),
        (Value::Array(all), Value::Array(some)) => {
            all.len() == some.len() && all.iter().zip(some).all(|(whole, part)| includes(whole, part))
        }
        _ => whole == part,
    }
}

/// Asserts that a value [`includes`] the given YAML.
#[track_caller]
pub fn assert_includes(whole: &Value, part: &str) {
    let part = yaml(part);
    assert!(includes(whole, &part), "expected at least {part:#}\nbut found {whole:#}");
}

/// Asserts that a text holds each of the phrases.
#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "expected {phrase:?} in: {text}");
    }
}

/// Whether a name fits a pattern, which is a whole name or a prefix followed by `*`.
pub fn fits(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}

/// Parses JSON of any depth, as the API server does.
pub(crate) fn parse<T: serde::de::DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    let mut parser = serde_json::Deserializer::from_slice(json);
    parser.disable_recursion_limit();
    T::deserialize(&mut parser).and_then(|value| parser.end().map(|()| value))
}
