//! Our CRDs as YAML, and as the API reference.

use std::fmt::Write;

use platform_engine::kube::{at, items, text};
use serde_json::Value;

/// The CRDs, one document each.
pub fn yaml() -> Result<String, serde_saphyr::ser::Error> {
    platform_api::crds().iter().map(|crd| Ok(format!("---\n{}", serde_saphyr::to_string(crd)?))).collect()
}

/// The API reference: a table for each object in the schemas.
pub fn markdown() -> String {
    let mut page = String::from(
        "# API reference\n\nGenerated from the CRDs by `./dev generate`; `kubectl explain platform.spec` shows the same \
         text. Required fields are **bold**. All kinds are in `platform-operator.dev/v1alpha1`.\n",
    );
    for crd in platform_api::crds() {
        let (kind, schema) = (text(&crd, "/spec/names/kind"), at(&crd, "/spec/versions/0/schema/openAPIV3Schema"));
        let scope = if crd["spec"]["scope"] == "Cluster" { "Cluster-scoped." } else { "Namespaced." };
        let _ = write!(page, "\n## {kind}\n\n{} {scope}\n", text(schema, "/description"));
        let mut shown = Vec::new();
        for part in ["spec", "status"] {
            section(&mut page, &format!("{kind}.{part}"), &schema["properties"][part], &mut shown);
        }
    }
    page
}

/// `shown` holds each table so far with its heading, so that a type which several fields share gets only one.
fn section<'a>(page: &mut String, path: &str, schema: &'a Value, shown: &mut Vec<(&'a Value, String)>) {
    let Some(fields) = schema["properties"].as_object() else { return };
    let _ = write!(page, "\n### {path}\n\n| Field | Type | Meaning |\n|---|---|---|\n");
    let mut below = Vec::new();
    for (name, field) in fields {
        let (inner, mut type_) = (innermost(field), type_of(field));
        if inner["properties"].is_object() {
            let known = shown.iter().find(|(other, _)| **other == inner["properties"]).map(|(_, path)| path.clone());
            let target = known.unwrap_or_else(|| {
                shown.push((&inner["properties"], format!("{path}.{name}")));
                below.push((format!("{path}.{name}"), inner));
                format!("{path}.{name}")
            });
            type_ = format!("[{type_}](#{})", target.to_lowercase().replace('.', ""));
        }
        let mark = if items(schema, "/required").iter().any(|it| it == name) { "**" } else { "" };
        let default = match &field["default"] {
            Value::Null | Value::Array(_) | Value::Object(_) => String::new(),
            value => format!(" Default: `{}`.", value.to_string().trim_matches('"')),
        };
        let meaning = text(field, "/description").replace('|', "\\|");
        let _ = writeln!(page, "| {mark}`{name}`{mark} | {type_} | {meaning}{default} |");
    }
    below.into_iter().for_each(|(path, schema)| section(page, &path, schema, shown));
}

fn innermost(schema: &Value) -> &Value {
    ["items", "additionalProperties"]
        .into_iter()
        .find_map(|key| schema.get(key).filter(|it| it.is_object()))
        .map_or(schema, innermost)
}

fn type_of(schema: &Value) -> String {
    match (text(schema, "/type"), items(schema, "/enum")) {
        (_, values @ [_, ..]) => {
            values.iter().map(|it| format!("`{}`", it.as_str().unwrap_or_default())).collect::<Vec<_>>().join(", ")
        }
        ("array", _) => format!("list of {}", type_of(&schema["items"])),
        ("object", _) if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        ("", _) if schema["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        ("", _) => "any".into(),
        (type_, _) => type_.into(),
    }
}
