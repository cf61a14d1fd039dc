//! The step of a Secret with random values. The engine only says how each is made; the controller makes it.

use std::collections::BTreeMap;

use platform_api::{Any, KeyFormat, names};
use serde_json::{Value, json};

use super::checks::scalar;
use super::draft::{Draft, Holds};
use crate::kube::{Path, digest, edit};
use crate::model::{Problem, Recipe, Role};

#[derive(Default)]
pub struct Generated {
    lengths: BTreeMap<String, u32>,
    pub recipe: Recipe,
    /// The `rotate` ids as they are written, by key.
    ids: BTreeMap<String, Vec<String>>,
}

impl Generated {
    pub fn add(&mut self, key: &str, format: KeyFormat, length: u32) {
        self.lengths.insert(key.into(), length);
        self.recipe.formats.extend((format != KeyFormat::Alphanumeric).then(|| (key.into(), format)));
    }

    /// Gives a key the id in the field at `path`. Fields of different `scope` count their ids apart.
    pub fn rotate(&mut self, key: &str, scope: &str, id: Option<&Any>, path: Path) -> Result<(), Problem> {
        // An empty id is what a Blueprint's parameter has until the first rotation.
        let Some(id) = id.map(|id| scalar(id, || path)).transpose()?.filter(|id| !id.is_empty()) else { return Ok(()) };
        self.recipe.rotations.entry(key.into()).or_default().push(digest::of(&json!([scope, id]))[..8].into());
        self.ids.entry(key.into()).or_default().push(id.chars().take(63).collect());
        Ok(())
    }

    pub fn draft(self, step: &str, mut manifest: Value, holds: Holds) -> Draft {
        if !self.ids.is_empty() {
            let ids = Vec::from_iter(self.ids.iter().map(|(key, ids)| format!("{key}={}", ids.join("+"))));
            edit::set(&mut manifest, &["metadata", "annotations", names::ROTATE], ids.join(", "));
        }
        Draft::write(step, manifest, holds).role(Role::Generated(self.lengths)).recipe(self.recipe)
    }
}
