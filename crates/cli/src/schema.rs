//! Checks a manifest against a CRD's schema as the API server would, but finds every fault at once, and offline.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use platform_engine::expr::{Budget, Data, Rendered, Template};
use platform_engine::object::{items, text};
use platform_engine::render::UNKNOWN;
use regex::Regex;
use serde_json::{Map, Value};

use crate::input::FieldPath;

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

#[derive(Debug)]
pub struct Fault {
    pub path: FieldPath,
    pub message: String,
    /// The key is at fault, not its value.
    pub in_key: bool,
}

/// Holds compiled patterns and rules, which repeat for every item of a list.
#[derive(Default)]
pub struct Checker {
    patterns: RefCell<HashMap<String, Option<Regex>>>,
    rules: RefCell<HashMap<String, Option<Template>>>,
}

/// The schema of one version of a CRD.
pub fn of_version<'a>(crd: &'a Value, version: &str) -> Option<&'a Value> {
    let entry =
        items(crd, "/spec/versions").iter().find(|entry| entry["name"] == version && entry["served"] != false)?;
    Some(&entry["schema"]["openAPIV3Schema"])
}

/// Drops nulls and fills in defaults, as the API server does before it validates or stores.
pub fn settle(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(|item| settle(item, &schema["items"])),
        Value::Object(fields) => {
            let of = |key: &str| schema["properties"].get(key).or(schema.get("additionalProperties"));
            fields.retain(|key, value| !value.is_null() || of(key).is_none_or(|field| field["nullable"] == true));
            for (key, field) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = field.get("default") {
                    fields.entry(key).or_insert_with(|| default.clone());
                }
            }
            fields.iter_mut().for_each(|(key, value)| of(key).into_iter().for_each(|field| settle(value, field)));
        }
        _ => {}
    }
}

/// "; did you mean ...?" if one of the names is close.
pub fn suggestion<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let score = |name: &str| strsim::jaro_winkler(&word.to_lowercase(), &name.to_lowercase());
    let scored = names.into_iter().filter(|_| word.len() < 100).map(|name| (score(name), name));
    let best = scored.filter(|(score, _)| *score > 0.82).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!("; did you mean `{name}`?")).unwrap_or_default()
}

impl Checker {
    /// The faults of a settled manifest. A value that is not known yet may stand for any.
    pub fn check(&self, manifest: &Value, schema: &Value) -> Vec<Fault> {
        let mut walk = Walk { checker: self, faults: Vec::new() };
        let mut body = manifest.clone();
        if let Some(fields) = body.as_object_mut() {
            // The server checks these itself, whatever the schema says.
            fields.retain(|key, _| !["apiVersion", "kind", "metadata", "status"].contains(&key.as_str()));
        }
        body.as_object().into_iter().for_each(|fields| walk.object(fields, schema, &FieldPath::default()));
        walk.faults
    }
}

struct Walk<'a> {
    checker: &'a Checker,
    faults: Vec<Fault>,
}

impl Walk<'_> {
    fn fault(&mut self, path: &FieldPath, message: impl Into<String>) {
        self.faults.push(Fault { path: path.clone(), message: message.into(), in_key: false });
    }

    fn value(&mut self, value: &Value, schema: &Value, path: &FieldPath) {
        if !schema.is_object() || value.as_str().is_some_and(|text| text.contains(UNKNOWN)) {
            return;
        }
        if let Some(message) = mistyped(value, schema) {
            return self.fault(path, message);
        }
        let before = self.faults.len();
        if let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.contains(value)) {
            let names: Vec<_> =
                allowed.iter().map(|name| name.as_str().map_or(name.to_string(), str::to_owned)).collect();
            self.fault(path, format!("this must be one of {}", names.join(", ")));
        }
        match value {
            Value::Object(fields) => self.object(fields, schema, path),
            Value::Array(list) => self.list(list, schema, path),
            Value::String(text) => self.string(text, schema, path),
            Value::Number(number) => {
                self.bounds(number.as_f64().unwrap_or(0.0), schema, ["minimum", "maximum"], "", path)
            }
            _ => {}
        }
        // A misspelt field would also break the rules that ask for it; one message is enough.
        if self.faults.len() == before
            && schema.get("x-kubernetes-validations").is_some()
            && !value.to_string().contains(UNKNOWN)
        {
            self.rules(value, schema, path);
        }
    }

    fn bounds(&mut self, size: f64, schema: &Value, [least, most]: [&str; 2], unit: &str, path: &FieldPath) {
        let verb = if unit.is_empty() { "be" } else { "have" };
        if schema[least].as_f64().is_some_and(|least| size < least) {
            self.fault(path, format!("this must {verb} at least {}{unit}", schema[least]));
        } else if schema[most].as_f64().is_some_and(|most| size > most) {
            self.fault(path, format!("this must {verb} at most {}{unit}", schema[most]));
        }
    }

    fn string(&mut self, value: &str, schema: &Value, path: &FieldPath) {
        self.bounds(value.chars().count() as f64, schema, ["minLength", "maxLength"], " characters", path);
        let Some(pattern) = schema["pattern"].as_str() else { return };
        let mut patterns = self.checker.patterns.borrow_mut();
        let regex = patterns.entry(pattern.to_owned()).or_insert_with(|| Regex::new(pattern).ok());
        if regex.as_ref().is_some_and(|regex| !regex.is_match(value)) {
            let wanted = match pattern {
                _ if pattern.contains("[KMGTPE]i") => "be a quantity such as 10Gi or 500m".to_owned(),
                _ if pattern.contains("([0-9]+h)?") => "be a duration such as 90s, 10m or 1h30m".to_owned(),
                "^[a-z]([-a-z0-9]*[a-z0-9])?$" => {
                    "be made of a-z, 0-9 and -, start with a letter and not end in -".to_owned()
                }
                _ => format!("match {pattern}"),
            };
            self.fault(path, format!("this must {wanted}"));
        }
    }

    fn list(&mut self, list: &[Value], schema: &Value, path: &FieldPath) {
        self.bounds(list.len() as f64, schema, ["minItems", "maxItems"], " items", path);
        let keys: Vec<_> = items(schema, "/x-kubernetes-list-map-keys").iter().filter_map(Value::as_str).collect();
        let mut seen = BTreeSet::new();
        for (index, item) in list.iter().enumerate() {
            let identity: Vec<_> = keys.iter().filter_map(|key| item.get(key)).map(Value::to_string).collect();
            if !identity.is_empty() && !seen.insert(identity.clone()) {
                let message = format!("another item already has the {} {}", keys.join(" and "), identity.join(", "));
                self.fault(&path.join(index).join(keys[0]), message);
            }
            self.value(item, &schema["items"], &path.join(index));
        }
    }

    fn object(&mut self, fields: &Map<String, Value>, schema: &Value, path: &FieldPath) {
        self.bounds(fields.len() as f64, schema, ["minProperties", "maxProperties"], " entries", path);
        let known = || schema["properties"].as_object().into_iter().flatten();
        let mut suggested = String::new();
        for (key, value) in fields {
            match schema["properties"].get(key).or(schema.get("additionalProperties")) {
                Some(field) => self.value(value, field, &path.join(key)),
                None if schema[KEEPS_UNKNOWN] == true || schema["x-kubernetes-embedded-resource"] == true => {}
                None => {
                    let mut hint = suggestion(key, known().map(|(name, _)| name.as_str()));
                    // A slip of indentation puts a field one level too high.
                    let mut homes = known()
                        .filter(|(name, field)| fields.contains_key(*name) && field["properties"].get(key).is_some());
                    if let Some((home, _)) = homes.next() {
                        hint = format!("; it belongs under `{home}`");
                    }
                    suggested += &hint;
                    self.faults.push(Fault {
                        path: path.join(key),
                        message: format!("unknown field `{key}`{hint}"),
                        in_key: true,
                    });
                }
            }
        }
        for name in items(schema, "/required").iter().filter_map(Value::as_str) {
            let is_server_field = path.segments().is_empty() && name == "metadata";
            if !fields.contains_key(name) && !is_server_field && !suggested.contains(&format!("`{name}`")) {
                self.fault(path, format!("the field `{name}` is required"));
            }
        }
    }

    /// The schema's CEL rules. One that needs the old object, or a function only the server has, is left to it.
    fn rules(&mut self, value: &Value, schema: &Value, path: &FieldPath) {
        for rule in items(schema, "/x-kubernetes-validations") {
            let source = text(rule, "/rule");
            let mut rules = self.checker.rules.borrow_mut();
            let parsed = rules.entry(source.to_owned()).or_insert_with(|| Template::parse_bare(source).ok());
            // The server escapes some field names with `__`, which our expressions do not.
            let Some(template) = parsed.as_ref().filter(|_| !source.contains("oldSelf") && !source.contains("__"))
            else {
                continue;
            };
            let scope = |name: &str| (name == "self").then(|| Data::Json(Arc::new(value.clone())));
            if template.evaluate(&scope, &mut Budget::default()) == Ok(Rendered::Value(false.into())) {
                let field = text(rule, "/fieldPath").split('.').filter(|segment| !segment.is_empty());
                let message =
                    rule["message"].as_str().map_or_else(|| format!("this breaks the rule {source}"), str::to_owned);
                self.fault(&field.fold(path.clone(), |path, segment| path.join(segment)), message);
            }
        }
    }
}

fn mistyped(value: &Value, schema: &Value) -> Option<String> {
    let is_integer = value.is_i64() || value.is_u64();
    let (fits, wanted) = match text(schema, "/type") {
        _ if value.is_null() && schema["nullable"] == true => return None,
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (is_integer || value.is_string(), "a string or a whole number")
        }
        "object" => (value.is_object(), "a map"),
        "array" => (value.is_array(), "a list"),
        "string" => (value.is_string(), "a string"),
        "integer" => (is_integer, "a whole number"),
        "number" => (value.is_number(), "a number"),
        "boolean" => (value.is_boolean(), "true or false"),
        _ => return None,
    };
    let hint = match value {
        Value::Bool(_) | Value::Number(_) if wanted.starts_with("a string") => {
            format!(", but YAML reads it as {value}; put it in quotes")
        }
        Value::String(text) if text.contains("${") => "; an expression cannot stand here".to_owned(),
        Value::String(text) if text.parse::<f64>().is_ok() || text.parse::<bool>().is_ok() => {
            "; take away the quotes".to_owned()
        }
        Value::Array(_) if wanted == "a map" => ", not a list; write `key: value` lines without `-`".to_owned(),
        _ => String::new(),
    };
    (!fits).then(|| format!("this must be {wanted}{hint}"))
}
