//! Changing one object as it was read. Plain kubectl could send each of these requests too.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use platform_api::names;
use platform_engine::object::Object;
use serde_json::{Value, json};

use crate::cluster::{self, Cluster};
use crate::term::{self, Line};

const ATTEMPTS: usize = 10;
/// Earlier approvals stay, since the controller may not have finished acting on them.
const KEPT_APPROVALS: usize = 50;

pub struct Edit {
    body: Value,
    /// `body` is the object rather than a merge patch, which could not remove a key or keep a null.
    whole: bool,
    /// What it did, in words that follow the object's name.
    done: String,
}

impl Edit {
    pub fn merge(patch: Value, done: impl Into<String>) -> Self {
        Self { body: patch, whole: false, done: done.into() }
    }

    pub fn replace(object: Value, done: String) -> Self {
        Self { body: object, whole: true, done }
    }

    pub fn annotate(key: &str, value: &str, done: impl Into<String>) -> Self {
        Self::merge(json!({"metadata": {"annotations": {key: value}}}), done)
    }

    pub fn approve<'a>(object: &'a Object, mut tokens: Vec<&'a str>, done: String) -> Self {
        let earlier = object.annotation(names::APPROVE).unwrap_or_default().split(',').map(str::trim);
        tokens.extend(earlier.filter(|token| !token.is_empty()).take(KEPT_APPROVALS));
        let mut seen = HashSet::new();
        tokens.retain(|token| seen.insert(*token));
        Self::annotate(names::APPROVE, &tokens.join(","), done)
    }
}

/// The controller writes status all the time, so a conflict means "read and decide again".
pub fn apply(
    cluster: &Cluster,
    object: impl Into<Arc<Object>>,
    decide: &dyn Fn(Arc<Object>) -> Result<Edit>,
) -> Result<()> {
    let mut object = object.into();
    let key = object.key();
    for _ in 0..ATTEMPTS {
        let Edit { mut body, whole, done } = decide(object.clone())?;
        body["metadata"]["resourceVersion"] = object.resource_version().into();
        match if whole { cluster.replace(&body) } else { cluster.merge(&key, &body) } {
            Ok(_) => {
                return term::print([Line::plain(format!("{}/{} {done}", key.kind.name.to_lowercase(), key.name))]);
            }
            Err(error) if cluster::code(&error) != Some(409) => return Err(error),
            Err(_) => match cluster.get(&key)?.map(Object::from) {
                Some(again) if again.uid() == object.uid() => object = Arc::new(again),
                _ => bail!("{} was deleted meanwhile", key.name),
            },
        }
    }
    bail!("{} keeps changing; try again", key.name)
}
