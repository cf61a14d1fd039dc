//! Checking a Blueprint's `schema`: that a CRD could have it, and that each of its keywords has an effect.

use serde_json::{Map, Value, json};

use super::parameters::problems;
use crate::expr::format::{FORMATS, Format, misfits};
use crate::expr::rule::Rule;
use crate::expr::validate::{Checker, field_path, parsing_cost};
use crate::expr::{Budget, check_pattern};
use crate::kube::schema::{self, INT_OR_STRING, KEEPS_UNKNOWN, RULES};
use crate::kube::{Path, edit, items, nearest, suggest, text};
use crate::model::{Problem, Reason};

const MAX_DEPTH: usize = 16;
const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];
const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
const RULE_FIELDS: [&str; 5] = ["rule", "message", "messageExpression", "reason", "fieldPath"];

/// Keywords that constrain only values of some types.
const TYPED_KEYWORDS: [(&[&str], &[&str]); 4] = [
    (&["string"], &["pattern", "minLength", "maxLength"]),
    (&["integer", "number"], &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]),
    (&["array"], &["items", "minItems", "maxItems", "uniqueItems", LIST_TYPE, LIST_KEYS]),
    (&["object"], &["properties", "additionalProperties", "required", "minProperties", "maxProperties"]),
];

const BOUNDS: [[&str; 2]; 4] =
    [["minimum", "maximum"], ["minLength", "maxLength"], ["minItems", "maxItems"], ["minProperties", "maxProperties"]];

/// What a check has found.
#[derive(Default)]
pub struct Findings {
    /// What is wrong.
    pub problems: Vec<Problem>,
    /// What has no effect. It refuses nothing.
    pub warnings: Vec<Problem>,
}

/// Checks that a schema is one that a CRD could have, and that its defaults fit it.
pub(super) fn check(schema: &Value, path: &Path) -> Findings {
    let mut budget = Budget::default();
    if !charge(schema, &mut budget) {
        let message = "the schema's defaults, rules and patterns take too much to check; write fewer or smaller ones";
        return Findings {
            problems: vec![Problem::new(Reason::TooLarge, path.clone(), message)],
            warnings: Vec::new(),
        };
    }
    let mut validator = SchemaValidator {
        budget: Budget::default(),
        checker: Checker::for_parameters(),
        problems: Vec::new(),
        warnings: Vec::new(),
    };
    validator.node(schema, path, 0, Role::Structural);
    if schema["type"] != "object" && validator.problems.is_empty() {
        validator.problem(&path.key("type"), "parameters are a map; set this to object");
    }
    Findings { problems: validator.problems, warnings: validator.warnings }
}

/// Charges for what checking a schema and using it will take, and says whether the budget covers that.
fn charge(schema: &Value, budget: &mut Budget) -> bool {
    let checker = Checker::default();
    if let Some(mut default) = schema.get("default").cloned() {
        schema::settle_while(&mut default, schema, &mut |bytes| budget.hold(bytes));
        checker.check_within(&default, schema, &Path::default(), budget);
    }
    if let Some(pattern) = schema.get("pattern") {
        checker.check_within(&"".into(), &json!({"pattern": pattern}), &Path::default(), budget);
    }
    let rules =
        items(schema, &format!("/{RULES}")).iter().flat_map(|it| [text(it, "/rule"), text(it, "/messageExpression")]);
    let fields = schema["properties"].as_object().into_iter().flat_map(Map::values);
    let single = ["items", "additionalProperties", "not"].into_iter().filter_map(|keyword| schema.get(keyword));
    let branches = ["/allOf", "/anyOf", "/oneOf"].into_iter().flat_map(|keyword| items(schema, keyword));
    budget.work(rules.map(parsing_cost).sum())
        && fields.chain(single).chain(branches).all(|inner| charge(inner, budget))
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
    (&[LIST_TYPE, "x-kubernetes-map-type"], STRING),
    (&["nullable", "exclusiveMinimum", "exclusiveMaximum", "uniqueItems", KEEPS_UNKNOWN, INT_OR_STRING], BOOLEAN),
    (&["minimum", "maximum"], Takes { accepts: Value::is_number, in_words: "a number" }),
    (&["multipleOf"], Takes { accepts: |it| it.as_f64().is_some_and(|it| it > 0.0), in_words: "a number above 0" }),
    (&["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"], COUNT),
    (&["properties", "items", "not"], Takes { accepts: Value::is_object, in_words: "a map" }),
    (&["additionalProperties"], SCHEMA),
    (&["enum", "allOf", "anyOf", "oneOf", RULES], LIST),
    (&["required", LIST_KEYS], NAMES),
];

struct SchemaValidator {
    checker: Checker,
    /// For compiling patterns.
    budget: Budget,
    problems: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl SchemaValidator {
    fn problem(&mut self, path: &Path, message: impl Into<String>) {
        self.problems.push(Problem::new(Reason::InvalidSchema, path.clone(), message));
    }

    fn void(&mut self, path: Path, why: impl AsRef<str>) {
        self.warnings.push(Problem::new(Reason::FieldIgnored, path, format!("this has no effect: {}", why.as_ref())));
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
        if self.problems.len() == before {
            self.void_keywords(schema, path, role);
            self.unreachable_values(schema, path);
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
        // A fault in a field's schema would show again in each rule that reads the field.
        let entries = if self.problems.len() == before { items(schema, &format!("/{RULES}")) } else { &[] };
        for (index, entry) in entries.iter().enumerate() {
            self.rule(entry, schema, &path.key(RULES).index(index));
        }
        if let Some(mut default) = schema.get("default").cloned().filter(|_| self.problems.len() == before) {
            schema::settle(&mut default, schema);
            let faults = self.checker.check(&default, schema, &path.key("default"));
            self.problems.extend(problems(Reason::InvalidSchema, faults));
            self.warnings.extend(misfits(&schema["default"], schema, &path.key("default")));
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
        if let Some(Err(why)) =
            keywords.get("pattern").and_then(Value::as_str).map(|it| check_pattern(it, &mut self.budget))
        {
            self.problem(&path.key("pattern"), why);
        }
    }

    fn rule(&mut self, entry: &Value, schema: &Value, path: &Path) {
        if let Err(why) = Rule::parse(text(entry, "/rule")).and_then(|it| it.check_as_condition(schema)) {
            self.problem(&path.key("rule"), why);
        }
        let message = entry["messageExpression"].as_str();
        if let Some(Err(why)) = message.map(|it| Rule::parse(it)?.check_as_message(schema)) {
            self.problem(&path.key("messageExpression"), why);
        }
        for field in entry.as_object().into_iter().flat_map(Map::keys).filter(|it| !RULE_FIELDS.contains(&it.as_str()))
        {
            self.void(path.key(field), format!("a rule has no field `{field}`{}", suggest(field, RULE_FIELDS)));
        }
        if !allows_keys(schema, field_path(text(entry, "/fieldPath"))) {
            self.void(path.key("fieldPath"), "the schema has no such field; write a path such as .mail.host");
        }
    }

    fn void_keywords(&mut self, schema: &Value, path: &Path, role: Role) {
        let type_ = text(schema, "/type");
        for (types, keywords) in TYPED_KEYWORDS.iter().filter(|(types, _)| !type_.is_empty() && !types.contains(&type_))
        {
            for keyword in keywords.iter().filter(|it| !schema[it].is_null()) {
                self.void(path.key(keyword), format!("it is for the type {}; remove it", types.join(" or ")));
            }
        }
        for (keyword, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
            if schema[keyword] == true && schema[bound].is_null() {
                self.void(path.key(keyword), format!("there is no {bound}; set one"));
            }
        }
        match (schema["format"].as_str(), Format::of(schema)) {
            (Some(name), None) => {
                let hint = nearest(name, FORMATS.iter().map(|it| it.name)).map(|it| suggest(name, [it]));
                let hint = hint.unwrap_or_else(|| "; write a pattern or a rule".into());
                self.void(path.key("format"), format!("the format `{name}` is not checked{hint}"));
            }
            (_, Some(format)) if !type_.is_empty() && !format.is_for(type_) => {
                self.void(path.key("format"), format!("it is not a format of the type {type_}; remove it"));
            }
            _ => {}
        }
        match schema[LIST_TYPE].as_str() {
            Some("map") if schema[LIST_KEYS].is_null() => self.void(path.key(LIST_TYPE), format!("set {LIST_KEYS}")),
            None | Some("atomic" | "set" | "map") => {}
            Some(_) => self.void(path.key(LIST_TYPE), "write atomic, set or map"),
        }
        for (index, key) in items(schema, &format!("/{LIST_KEYS}")).iter().filter_map(Value::as_str).enumerate() {
            if !allows_keys(&schema["items"], [key].into_iter()) {
                self.void(path.key(LIST_KEYS).index(index), format!("the items have no property `{key}`"));
            }
        }
        if role == Role::ValueValidation && schema.get("default").is_some() {
            self.void(path.key("default"), "allOf, anyOf, oneOf and not set no default; move it to the property");
        }
    }

    /// Flags what no Platform could ever set.
    fn unreachable_values(&mut self, schema: &Value, path: &Path) {
        let mut warn = |path, message| self.warnings.push(Problem::new(Reason::FieldIgnored, path, message));
        for [least, most] in BOUNDS {
            if schema[least].as_f64().zip(schema[most].as_f64()).is_some_and(|(least, most)| least > most) {
                warn(path.key(least), format!("no value fits: this is above {most}"));
            }
        }
        let mut constraints = schema.clone();
        let allowed = edit::take(&mut constraints, &["enum"]).unwrap_or_default();
        for (index, value) in allowed.as_array().into_iter().flatten().enumerate().filter(|(_, it)| !it.is_null()) {
            if let Some(fault) = self.checker.check(value, &constraints, path).first() {
                warn(path.key("enum").index(index), format!("this can never be chosen: {}", fault.message));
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

/// Whether a schema has a place for the field at a path.
fn allows_keys<'a>(schema: &Value, mut keys: impl Iterator<Item = &'a str>) -> bool {
    let Some(key) = keys.next() else { return true };
    match schema::field_of(schema, key) {
        Some(field) => !field.is_object() || allows_keys(field, keys),
        None => schema[KEEPS_UNKNOWN] == true,
    }
}
