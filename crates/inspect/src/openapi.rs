//! A kind's schema from the API server's OpenAPI document, in the form that a CRD would give it.

use platform_engine::kube::schema::KEEPS_UNKNOWN;
use platform_engine::kube::{Kind, items};
use serde_json::{Map, Value, json};

/// `Null` if the document does not describe the kind.
pub fn schema(document: &Value, kind: &Kind) -> Value {
    let definitions = &document["components"]["schemas"];
    let describes = |definition: &&Value| {
        let kinds = items(definition, "/x-kubernetes-group-version-kind");
        kinds.iter().any(|it| it["group"] == *kind.group && it["kind"] == *kind.name)
    };
    let found = definitions.as_object().into_iter().flat_map(Map::values).find(describes);
    found.map(|root| inline(root, definitions, &[])).unwrap_or_default()
}

/// Resolves references, and keeps only names and types. The document also lists defaults and required fields that the
/// server does not enforce, which would make us refuse valid manifests.
fn inline(schema: &Value, definitions: &Value, ancestors: &[&str]) -> Value {
    let reference = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str());
    if let Some(name) = reference.and_then(|it| it.rsplit('/').next()) {
        let is_cycle = ancestors.contains(&name);
        let inner = || inline(&definitions[name], definitions, &[ancestors, &[name]].concat());
        return if is_cycle { json!({KEEPS_UNKNOWN: true}) } else { inner() };
    }
    let mut result = json!({});
    if let Some(type_) = schema.get("type") {
        result["type"] = type_.clone();
    }
    for keyword in ["items", "additionalProperties"].into_iter().filter(|keyword| schema[keyword].is_object()) {
        result[keyword] = inline(&schema[keyword], definitions, ancestors);
    }
    if let Some(fields) = schema["properties"].as_object() {
        result["properties"] =
            fields.iter().map(|(name, field)| (name.clone(), inline(field, definitions, ancestors))).collect();
    }
    let is_closed = ["properties", "additionalProperties"].iter().any(|keyword| result.get(keyword).is_some());
    if schema[KEEPS_UNKNOWN] == true || !is_closed && schema["type"].as_str().is_none_or(|type_| type_ == "object") {
        result[KEEPS_UNKNOWN] = true.into();
    }
    result
}
