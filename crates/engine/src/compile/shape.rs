//! What a reference can lead to, known before any value is.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::expr::Reference;
use crate::kube::schema::KEEPS_UNKNOWN;
use crate::kube::suggest;

/// The outputs of a component.
#[derive(Clone, Debug)]
pub enum Shape {
    /// Anything, such as a live object.
    Any,
    /// A string or number.
    Plain,
    /// A reference to a key of a Secret.
    Secret,
    /// Known fields, and the shape of any other if there may be others.
    Fields(BTreeMap<String, Shape>, Option<Box<Shape>>),
}

impl Shape {
    pub(crate) fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Fields(fields.into_iter().map(|(name, shape)| (name.to_owned(), shape)).collect(), None)
    }

    /// Fields that are plain, fields that are secret, and any others.
    pub fn outputs<'a>(plain: &[&'a str], secret: &[&'a str], more: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let plain = plain.iter().map(|name| (*name, Self::Plain));
        Self::fields(plain.chain(secret.iter().map(|name| (*name, Self::Secret))).chain(more))
    }

    pub(crate) fn any_key(shape: Self) -> Self {
        Self::Fields(BTreeMap::new(), Some(Box::new(shape)))
    }

    /// One field for each item of a list of named items, as far as the names are written out.
    pub fn named(list: &Value, shape: &Self) -> Self {
        let items = list.as_array().map(Vec::as_slice).or(list.is_null().then_some(&[]));
        let names: Option<Vec<&str>> = items
            .and_then(|items| items.iter().map(|item| item["name"].as_str().filter(|it| !it.contains("${"))).collect());
        names.map_or_else(
            || Self::any_key(shape.clone()),
            |names| Self::fields(names.into_iter().map(|name| (name, shape.clone()))),
        )
    }

    /// Whether a reference ends at a secret, or why it cannot exist.
    pub fn is_secret(&self, reference: &Reference) -> Result<bool, String> {
        let mut shape = self;
        for (depth, key) in reference.path.iter().enumerate() {
            shape = match shape {
                Self::Any => return Ok(false),
                Self::Plain => return Err(format!("`{}` has no field `{key}`", prefix(reference, depth))),
                Self::Secret => return Err(format!("`{}` is a secret and has no fields", prefix(reference, depth))),
                Self::Fields(known, other) => known.get(key).or(other.as_deref()).ok_or_else(|| {
                    let hint = suggest(key, known.keys().map(String::as_str));
                    format!("`{}` has no output `{key}`{hint}", prefix(reference, depth))
                })?,
            };
        }
        Ok(matches!(shape, Self::Secret))
    }
}

/// Checks that an OpenAPI schema leaves room for a reference's path.
pub fn check_schema(schema: &Value, reference: &Reference) -> Result<(), String> {
    let mut schema = schema;
    for (depth, key) in reference.path.iter().enumerate() {
        let open = schema[KEEPS_UNKNOWN] == true || schema["additionalProperties"] == true;
        schema = match (schema["type"].as_str(), schema["properties"].as_object()) {
            (_, Some(known)) if known.contains_key(key) && (depth > 0 || key != "metadata") => &known[key],
            _ if open || depth == 0 && reference.root != "params" && key == "metadata" => return Ok(()),
            _ if schema["additionalProperties"].is_object() => &schema["additionalProperties"],
            (Some("array"), _) if key.parse::<usize>().is_ok() => &schema["items"],
            (None | Some("object"), None) => return Ok(()),
            (_, known) => {
                let hint = suggest(key, known.into_iter().flatten().map(|(name, _)| name.as_str()));
                return Err(format!("`{}` has no field `{key}`{hint}", prefix(reference, depth)));
            }
        };
    }
    Ok(())
}

fn prefix(reference: &Reference, depth: usize) -> String {
    reference.path.iter().take(depth).fold(reference.root.clone(), |text, key| text + "." + key)
}
