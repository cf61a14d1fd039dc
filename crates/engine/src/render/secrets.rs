//! The two ways in which a text with secret outputs reaches its reader: the kubelet joins it from variables, or the
//! controller puts it together in a Secret.

use std::collections::BTreeMap;

use platform_api::{File, Language};
use serde_json::{Value, json};

use super::draft::{Draft, Holds};
use crate::expr::Piece;
use crate::kube::escape::{Escape, language_of};
use crate::kube::{digest, naming};
use crate::model::recipe::Part;
use crate::model::{Recipe, SecretKey};

/// The entries of a container's `env` for one variable.
pub struct Variable {
    /// References to Secrets. The kubelet expands `$(NAME)` only from earlier variables, so these must come first.
    pub references: Vec<Value>,
    /// The text that names them, unless the variable is one whole key.
    pub text: Option<Value>,
}

pub fn variable(name: &str, pieces: &[Piece]) -> Variable {
    let reference = |name: &str, key: &SecretKey| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": key.secret, "key": key.key}}});
    if let [Piece::Secret(key)] = pieces {
        return Variable { references: vec![reference(name, key)], text: None };
    }
    let (mut joined, mut references) = (String::new(), Vec::new());
    for piece in pieces {
        match piece {
            Piece::Text(part) => joined.push_str(part),
            Piece::Secret(key) => {
                let helper = format!("PLATFORM_SECRET_{}", &digest::of(&json!(key))[..8].to_uppercase());
                // The kubelet reads `$$` as `$`, so double an unpaired `$` or it escapes ours.
                let odd = joined.chars().rev().take_while(|c| *c == '$').count() % 2 == 1;
                joined += &format!("{}$({helper})", if odd { "$" } else { "" });
                references.push(reference(&helper, key));
            }
        }
    }
    Variable { references, text: Some(json!({"name": name, "value": joined})) }
}

pub fn keys_in(pieces: &[Piece]) -> impl Iterator<Item = &SecretKey> {
    pieces.iter().filter_map(|piece| if let Piece::Secret(key) = piece { Some(key) } else { None })
}

/// The template for a file or key with a `name`.
pub fn template(name: &str, file: &File, pieces: &[Piece]) -> Vec<Part> {
    let language = match pieces {
        [Piece::Secret(_)] => Language::None,
        _ => file.escape.unwrap_or_else(|| language_of(name)),
    };
    let (mut text, mut places) = (String::new(), Vec::new());
    for piece in pieces {
        places.push(text.len());
        text.push_str(if let Piece::Text(part) = piece { part } else { "x" });
    }
    let part = |(piece, at): (&Piece, usize)| match piece {
        Piece::Text(part) => Part::Text(part.clone()),
        Piece::Secret(key) => {
            let (before, after) = (text[..at].rsplit('\n').next(), text[at + 1..].lines().next());
            Part::Value(key.clone(), Escape::between(language, before.unwrap_or_default(), after.unwrap_or_default()))
        }
    };
    pieces.iter().zip(places).map(part).collect()
}

/// The step of a Secret that holds only templates, and its name.
///
/// The name has a digest of the templates. So a changed text is a new Secret, which reaches its reader together with
/// the rest of the change, and a pod of the old spec that restarts still finds the old one.
pub fn assembled(step: &str, owner: &str, templates: BTreeMap<String, Vec<Part>>, holds: Holds) -> (Draft, String) {
    let name = format!("{}-{step}-{}", naming::fit(owner, naming::LABEL), &digest::of(&json!(templates))[..8]);
    let manifest = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "type": "Opaque"});
    (Draft::write(step, manifest, holds).recipe(Recipe { templates, ..Recipe::default() }), name)
}
