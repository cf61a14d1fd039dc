//! Changing one object, on the condition that it is still as it was read.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use platform_api::names;
use platform_engine::kube::{Object, ObjectKey};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cluster::{Cluster, status_code};
use crate::status::Live;

const ATTEMPTS: usize = 10;
/// Earlier approvals stay in the annotation, since the controller may not have finished acting on them.
const KEPT_APPROVALS: usize = 50;

/// The new value of a field such as `spec.suspend`.
#[derive(Clone, Copy, PartialEq)]
pub enum Toggle {
    /// Set it to true.
    On,
    /// Remove it.
    Off,
}

pub struct Edit {
    /// [`Cluster::merge_patch`] or [`Cluster::replace`].
    pub send: fn(&Cluster, &ObjectKey, &Value) -> Result<Value>,
    pub body: Value,
    /// What it did, in words that follow the object's name.
    pub done: String,
}

impl Edit {
    pub fn merge(patch: Value, done: impl Into<String>) -> Self {
        Self { send: Cluster::merge_patch, body: patch, done: done.into() }
    }

    pub fn annotate(key: &str, value: &str, done: impl Into<String>) -> Self {
        Self::merge(json!({"metadata": {"annotations": {key: value}}}), done)
    }

    pub fn retry(note: &str) -> Self {
        Self::annotate(names::RETRY, &Timestamp::now().to_string(), format!("will be retried{note}"))
    }

    pub fn approve<'a>(object: &'a Object, mut tokens: Vec<&'a str>, done: String) -> Self {
        let earlier = object.annotation(names::APPROVE).unwrap_or_default().split(',').map(str::trim);
        tokens.extend(earlier.filter(|token| !token.is_empty()).take(KEPT_APPROVALS));
        let mut seen = HashSet::new();
        tokens.retain(|token| seen.insert(*token));
        Self::annotate(names::APPROVE, &tokens.join(","), done)
    }
}

/// Conflicts are common, since the controller writes status all the time. After one, this reads and decides again.
pub fn apply<S: DeserializeOwned + Default>(
    cluster: &Cluster,
    mut object: Object,
    decide: impl Fn(&Live<S>) -> Result<Edit>,
) -> Result<String> {
    let key = object.key();
    for _ in 0..ATTEMPTS {
        let live = Live::new(object)?;
        let Edit { send, mut body, done } = decide(&live)?;
        body["metadata"]["resourceVersion"] = live.object.resource_version().into();
        match send(cluster, &key, &body) {
            Err(error) if status_code(&error) == Some(409) => {}
            result => return result.map(|_| format!("{}/{} {done}", key.kind.name.to_lowercase(), key.name)),
        }
        let again = cluster.get(&key)?.filter(|again| again.uid() == live.object.uid());
        object = again.with_context(|| format!("{} was deleted meanwhile", key.name))?;
    }
    bail!("{} keeps changing; try again", key.name)
}
