//! A Blueprint's `schema`, and the parameters that it defaults and checks.

use platform_api::{Fields, Release};
use serde_json::{Map, Value};

use crate::expr::Template;
use crate::expr::validate::{Checker, Fault};
use crate::kube::schema::{self, INT_OR_STRING, KEEPS_UNKNOWN, RULES};
use crate::kube::{Path, items, nearest, suggest, text};
use crate::model::{Problem, Reason};

const MAX_DEPTH: usize = 16;
const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];

/// The value of `params`: a Platform's parameters with their defaults, or all that is wrong with them.
pub fn parameters(release: &Release, given: &Fields) -> Result<Value, Vec<Problem>> {
    let mut value = Value::Object(given.0.clone());
    let Some(schema) = &release.schema else { return Ok(value) };
    let schema = Value::Object(schema.0.clone());
    schema::settle(&mut value, &schema);
    let faults = Checker::default().check(&value, &schema, &Path::of("spec.parameters"));
    if faults.is_empty() { Ok(value) } else { Err(problems(Reason::InvalidParameters, faults)) }
}

fn problems(reason: Reason, faults: Vec<Fault>) -> Vec<Problem> {
    faults.into_iter().map(|it| Problem { in_key: it.in_key, ..Problem::new(reason, it.path, it.message) }).collect()
}

/// Checks that a schema is one that a CRD could have, and that its defaults fit it.
pub(super) fn check_schema(schema: &Value, path: &Path) -> Vec<Problem> {
    let mut validator = SchemaValidator::default();
    validator.node(schema, path, 0, Role::Structural);
    if schema["type"] != "object" && validator.problems.is_empty() {
        validator.problem(&path.key("type"), "parameters are a map; set this to object");
    }
    validator.problems
}

/// The two kinds of node in a CRD's schema.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It declares a value, and so needs a type.
    Structural,
    /// It is inside `allOf`, `anyOf`, `oneOf` or `not`, and only constrains a value that another node declares.
    ValueValidation,
}

/// The values that a schema keyword takes.
struct Takes {
    accepts: fn(&Value) -> bool,
    in_words: &'static str,
}

const STRING: Takes = Takes { accepts: Value::is_string, in_words: "a string" };
const BOOLEAN: Takes = Takes { accepts: Value::is_boolean, in_words: "true or false" };
const COUNT: Takes = Takes { accepts: Value::is_u64, in_words: "a whole number" };
const SCHEMA: Takes = Takes { accepts: |it| it.is_object() || it.is_boolean(), in_words: "a schema, true or false" };
const LIST: Takes = Takes { accepts: |it| it.get(0).is_some(), in_words: "a list with items" };
const NAMES: Takes = Takes {
    accepts: |it| it.as_array().is_some_and(|it| it.iter().all(Value::is_string)),
    in_words: "a list of field names",
};

const KEYWORDS: &[(&[&str], Takes)] = &[
    (&["default", "example", "externalDocs"], Takes { accepts: |_| true, in_words: "" }),
    (&["type", "title", "description", "format", "pattern"], STRING),
    (&["x-kubernetes-list-type", "x-kubernetes-map-type"], STRING),
    (&["nullable", "exclusiveMinimum", "exclusiveMaximum", "uniqueItems", KEEPS_UNKNOWN, INT_OR_STRING], BOOLEAN),
    (&["minimum", "maximum"], Takes { accepts: Value::is_number, in_words: "a number" }),
    (&["multipleOf"], Takes { accepts: |it| it.as_f64().is_some_and(|it| it > 0.0), in_words: "a number above 0" }),
    (&["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"], COUNT),
    (&["properties", "items", "not"], Takes { accepts: Value::is_object, in_words: "a map" }),
    (&["additionalProperties"], SCHEMA),
    (&["enum", "allOf", "anyOf", "oneOf", RULES], LIST),
    (&["required", "x-kubernetes-list-map-keys"], NAMES),
];

#[derive(Default)]
struct SchemaValidator {
    checker: Checker,
    problems: Vec<Problem>,
}

impl SchemaValidator {
    fn problem(&mut self, path: &Path, message: impl Into<String>) {
        self.problems.push(Problem::new(Reason::InvalidSchema, path.clone(), message));
    }

    fn node(&mut self, schema: &Value, path: &Path, depth: usize, role: Role) {
        let Some(keywords) = schema.as_object() else {
            return self.problem(path, "this must be a schema, such as {type: string}");
        };
        if depth > MAX_DEPTH {
            return self.problem(path, format!("a schema may be {MAX_DEPTH} levels deep at most"));
        }
        let before = self.problems.len();
        self.keywords(keywords, path);
        if role == Role::Structural && self.problems.len() == before {
            self.structure(schema, path);
        }
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            self.node(field, &path.key("properties").key(name), depth + 1, role);
        }
        for keyword in ["items", "additionalProperties", "not"].into_iter().filter(|it| schema[it].is_object()) {
            let role = if keyword == "not" { Role::ValueValidation } else { role };
            self.node(&schema[keyword], &path.key(keyword), depth + 1, role);
        }
        for keyword in ["allOf", "anyOf", "oneOf"] {
            for (index, branch) in schema[keyword].as_array().into_iter().flatten().enumerate() {
                self.node(branch, &path.key(keyword).index(index), depth + 1, Role::ValueValidation);
            }
        }
        if let Some(mut default) = schema.get("default").cloned().filter(|_| self.problems.len() == before) {
            schema::settle(&mut default, schema);
            let faults = self.checker.check(&default, schema, &path.key("default"));
            self.problems.extend(problems(Reason::InvalidSchema, faults));
        }
    }

    fn keywords(&mut self, keywords: &Map<String, Value>, path: &Path) {
        for (keyword, value) in keywords {
            match KEYWORDS.iter().find(|(names, _)| names.contains(&keyword.as_str())) {
                Some((_, takes)) if (takes.accepts)(value) => {}
                Some((_, takes)) => self.problem(&path.key(keyword), format!("this must be {}", takes.in_words)),
                None => {
                    let known = nearest(keyword, KEYWORDS.iter().flat_map(|(names, _)| names.iter().copied()));
                    let hint = known.map_or("; fields go under properties".into(), |it| suggest(keyword, [it]));
                    self.problem(&path.key(keyword), format!("a schema has no keyword `{keyword}`{hint}"));
                }
            }
        }
        if keywords.get("pattern").and_then(Value::as_str).is_some_and(|it| regex::Regex::new(it).is_err()) {
            self.problem(&path.key("pattern"), "this is not a regular expression in RE2's syntax");
        }
        for (index, rule) in keywords.get(RULES).and_then(Value::as_array).into_iter().flatten().enumerate() {
            let path = &path.key(RULES).index(index).key("rule");
            if let Err(error) = Template::parse_bare(text(rule, "/rule")) {
                self.problem(path, error.to_string());
            } else if text(rule, "/rule").contains("oldSelf") {
                self.problem(path, "a rule sees only the present parameters, not oldSelf");
            }
        }
    }

    fn structure(&mut self, schema: &Value, path: &Path) {
        match text(schema, "/type") {
            "" if schema[KEEPS_UNKNOWN] == true || schema[INT_OR_STRING] == true => {}
            "" => self.problem(path, format!("set type to one of {}", TYPES.join(", "))),
            "array" if schema["items"].is_null() => self.problem(path, "a list needs items, such as {type: string}"),
            known if TYPES.contains(&known) => {}
            other => self.problem(&path.key("type"), format!("there is no type `{other}`{}", suggest(other, TYPES))),
        }
        let Some(fields) = schema["properties"].as_object() else { return };
        if schema["additionalProperties"].is_object() {
            self.problem(&path.key("additionalProperties"), "a map has either properties or additionalProperties");
        }
        for (index, name) in items(schema, "/required").iter().filter_map(Value::as_str).enumerate() {
            if !fields.contains_key(name) {
                let hint = suggest(name, fields.keys().map(String::as_str));
                self.problem(&path.key("required").index(index), format!("there is no property `{name}`{hint}"));
            }
        }
    }
}
