//! The `values` of a `helm` component that hold secret outputs. They move to a Secret, which `valuesFrom` names.

use std::collections::HashMap;

use platform_api::File;
use serde_json::{Value, json};

use crate::expr::Piece;
use crate::kube::escape::{Escape, in_double_quotes};
use crate::kube::{Path, Segment, edit, text};
use crate::model::recipe::Part;
use crate::render::secrets::{assembled, template};
use crate::render::{Context, Draft, Holds, Pinned};

const STEP: &str = "values";
const KEY: &str = "values.yaml";

/// Takes such values out of a HelmRelease, and gives the step of their Secret.
pub(super) fn move_out(context: &Context, release: &mut Value, pinned: &Pinned) -> Option<Draft> {
    let (name, mut moved) = (text(release, "/metadata/name").to_owned(), json!({}));
    for (path, _) in context.embedded {
        // Helm replaces a list whole, so one that holds a secret moves whole.
        let keys =
            path.0[2..].iter().map_while(|it| if let Segment::Key(key) = it { Some(key.as_str()) } else { None });
        let keys = Vec::from_iter(keys);
        edit::take(&mut release["spec"]["values"], &keys).into_iter().for_each(|it| edit::set(&mut moved, &keys, it));
    }
    let secret = (!context.embedded.is_empty()).then(|| {
        let secrets = context.embedded.iter().map(|(path, pieces)| (path.to_string(), &pieces[..])).collect();
        let mut parts = Vec::new();
        write(&moved, &Path::of("helm.values"), &secrets, &mut parts);
        // A release that is retained still needs its values.
        assembled(STEP, &name, [(KEY.into(), parts)].into(), Holds::Companion)
    });

    // An apply replaces the list whole, so the entries of an adopted release are carried along.
    let is_ours =
        |it: &Value| text(it, "/name").strip_prefix(&format!("{name}-{STEP}-")).is_some_and(|it| it.len() == 8);
    let running = pinned.at("/spec/valuesFrom").filter(|_| pinned.is_adopted());
    let running = running.as_ref().and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let was_carried = running.iter().any(is_ours)
        || context.override_of("release")["spec"]["valuesFrom"].is_null()
            && !pinned.applied["spec"]["valuesFrom"].is_null();
    if secret.is_some() || was_carried && !running.is_empty() {
        let own = secret.iter().map(|(_, name)| json!({"kind": "Secret", "name": name, "valuesKey": KEY}));
        release["spec"]["valuesFrom"] = running.iter().filter(|it| !is_ours(it)).cloned().chain(own).collect();
    }
    secret.map(|(draft, _)| draft)
}

/// Writes a value as JSON, which is YAML too.
fn write(value: &Value, path: &Path, secrets: &HashMap<String, &[Piece]>, parts: &mut Vec<Part>) {
    let text = |text: &str| Part::Text(text.into());
    match (value, secrets.get(&path.to_string())) {
        (_, Some(pieces)) => {
            parts.push(text("\""));
            parts.extend(template("", &File::default(), pieces).into_iter().map(|part| match part {
                Part::Text(part) => Part::Text(in_double_quotes(&part)),
                Part::Value(key, Escape::Url) => Part::Value(key, Escape::Url),
                Part::Value(key, _) => Part::Value(key, Escape::DoubleQuoted),
            }));
            parts.push(text("\""));
        }
        (Value::Object(fields), _) => {
            parts.push(text("{"));
            for (index, (key, inner)) in fields.iter().enumerate() {
                parts.push(text(&format!("{}{}: ", if index > 0 { ", " } else { "" }, json!(key))));
                write(inner, &path.key(key), secrets, parts);
            }
            parts.push(text("}"));
        }
        (Value::Array(items), _) => {
            parts.push(text("["));
            for (index, inner) in items.iter().enumerate() {
                parts.extend((index > 0).then(|| text(", ")));
                write(inner, &path.index(index), secrets, parts);
            }
            parts.push(text("]"));
        }
        (other, _) => parts.push(text(&other.to_string())),
    }
}
