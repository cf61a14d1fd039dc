//! The lines of a Platform's spec that use a type or a Blueprint, with a line for each field of its schema.

use anyhow::{Context, Result};
use platform_api::{ComponentTypeSpec, RESERVED_NAMES};
use platform_engine::fleet::blueprint::version;
use platform_engine::kube::{Kind, items, suggest, text};
use platform_inspect::cluster::BLUEPRINT;
use platform_inspect::text::clean;
use platform_inspect::types::COMPONENT_TYPE;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::connection::Connection;
use crate::input::{self, Files};

/// The objects of a kind in the files or, with no file, in the cluster.
fn all(kind: &Kind, files: &Files, connection: &Connection) -> Result<Vec<Value>> {
    if files.paths.is_empty() {
        return Ok(connection.connect()?.list(kind, "", "", "")?.into_iter().map(|it| it.json).collect());
    }
    let read = files.read()?;
    input::report(&read.problems);
    Ok(read.documents.into_iter().filter(|it| it.kind() == *kind).map(|it| it.value).collect())
}

/// Without a version in `wanted`, it takes the highest.
pub fn of_type(wanted: &str, files: &Files, connection: &Connection) -> Result<Vec<String>> {
    let all = all(&COMPONENT_TYPE, files, connection)?;
    let all = Vec::from_iter(all.iter().filter_map(|it| ComponentTypeSpec::deserialize(&it["spec"]).ok()));
    let (name, pin) = wanted.split_once('@').map_or((wanted, None), |(name, version)| (name, Some(version)));
    let fitting = all.iter().filter(|it| it.type_ == name && pin.is_none_or(|pin| pin == it.version));
    let spec = fitting.max_by_key(|it| version::parse(&it.version)).with_context(|| {
        let known = Vec::from_iter(
            all.iter().map(|it| if pin.is_some() { format!("{}@{}", it.type_, it.version) } else { it.type_.clone() }),
        );
        format!("there is no ComponentType {wanted}{}", suggest(wanted, known.iter().map(String::as_str)))
    })?;
    let component = if RESERVED_NAMES.contains(&name) { format!("my-{name}") } else { name.into() };
    let mut lines =
        vec!["  components:".into(), format!("    - name: {}", scalar(&json!(component))), "      use:".into()];
    lines.extend(
        [("type", name), ("version", &spec.version)]
            .map(|(field, it)| format!("        {field}: {}", scalar(&json!(it)))),
    );
    lines.extend(block("with", &json!(spec.schema), 8));
    Ok(lines)
}

pub fn of_blueprint(name: &str, files: &Files, connection: &Connection) -> Result<Vec<String>> {
    let all = all(&BLUEPRINT, files, connection)?;
    let blueprint = all.iter().rfind(|it| it["metadata"]["name"] == name).with_context(|| {
        format!("there is no Blueprint {name}{}", suggest(name, all.iter().map(|it| text(it, "/metadata/name"))))
    })?;
    let heading = ["  blueprint:".into(), format!("    name: {}", scalar(&json!(name)))];
    Ok(heading.into_iter().chain(block("parameters", &blueprint["spec"]["schema"], 2)).collect())
}

/// A map's key and fields. Only the required fields are set: a default that is copied would no longer follow its schema.
fn block(key: &str, schema: &Value, indent: usize) -> Vec<String> {
    let Some(fields) = schema["properties"].as_object().filter(|it| !it.is_empty()) else { return Vec::new() };
    let is_required =
        |name: &str| items(schema, "/required").iter().any(|it| it == name) && fields[name].get("default").is_none();
    let has_required = fields.keys().any(|name| is_required(name));
    let mut lines = vec![format!("{:indent$}{}{key}:", "", if has_required { "" } else { "# " })];
    let mut sorted = Vec::from_iter(fields);
    sorted.sort_by_key(|(name, _)| !is_required(name));
    for (name, field) in sorted {
        let (start, need) = if is_required(name) { ("  ", "Required. ") } else { ("#   ", "") };
        let choices = field.get("enum").map(|it| format!(" One of {it}.")).unwrap_or_default();
        let about = clean(format!("{need}{}{choices}", text(field, "/description")).trim());
        let about = if about.is_empty() { about.to_string() } else { format!(" # {about}") };
        lines.push(format!("{:indent$}{start}{}: {}{about}", "", scalar(&json!(name)), scalar(&sample(field))));
    }
    lines
}

fn sample(schema: &Value) -> Value {
    if let Some(given) = schema.get("default").or(schema.get("example")).or(schema["enum"].get(0)) {
        return given.clone();
    }
    let required = items(schema, "/required").iter().filter_map(Value::as_str);
    match text(schema, "/type") {
        "integer" | "number" => schema.get("minimum").cloned().unwrap_or(json!(1)),
        "boolean" => json!(false),
        "array" => json!([sample(&schema["items"])]),
        "object" => required.map(|name| (name, sample(&schema["properties"][name]))).collect(),
        _ => json!("example"),
    }
}

/// A value on one line: a word as it is, and anything else as JSON, which is YAML too.
fn scalar(value: &Value) -> String {
    let is_word = |text: &&str| {
        let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        is_plain && serde_saphyr::from_str::<Value>(text).is_ok_and(|read| read == **text)
    };
    value.as_str().filter(is_word).map_or_else(|| clean(&value.to_string()).to_string(), Into::into)
}
