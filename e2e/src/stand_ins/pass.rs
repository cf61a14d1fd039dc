//! What a stand-in can do during one pass over a namespace. Every write is skipped if it would change nothing.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Shared, cnpg, strimzi};
use crate::api::{Answer, Refusal, Verb};
use crate::value::{Fields, includes, merge};

/// An annotation by which one stand-in tells the kubelet that a pod's program would crash.
pub(super) const CRASH: &str = "stand-in.example.com/crash";
const APPLIED: &str = "stand-in.example.com/applied";

/// What the stand-ins know of a namespace beyond its objects.
#[derive(Default)]
pub(super) struct Memory {
    first_seen: HashMap<String, Instant>,
    pub errors: Vec<String>,
    pub failed_passes: u32,
    pub cnpg: cnpg::Memory,
    pub strimzi: strimzi::Memory,
}

pub(super) struct Pass<'a> {
    pub shared: &'a Shared,
    pub namespace: &'a str,
    pub memory: &'a mut Memory,
}

impl Pass<'_> {
    pub fn get(&self, kind: &str, name: &str) -> Option<Arc<Value>> {
        self.shared.store.get(self.namespace, kind, name)
    }

    pub fn list(&self, kind: &str) -> Vec<Arc<Value>> {
        self.shared.store.list(self.namespace, kind)
    }

    pub fn labelled(&self, kind: &str, label: &str, value: &str) -> Vec<Arc<Value>> {
        self.list(kind).into_iter().filter(|object| object.label(label) == value).collect()
    }

    pub fn owned(&self, kind: &str, owner: &Value) -> Vec<Arc<Value>> {
        self.list(kind)
            .into_iter()
            .filter(|object| object.text("/metadata/ownerReferences/0/uid") == owner.uid())
            .collect()
    }

    pub fn held(&self, object: &Value) -> bool {
        self.shared.steering.lock().get(self.namespace).is_some_and(|steering| steering.holds(&object.id()))
    }

    /// The message with which the scenario wants `Kind/name` to fail.
    pub fn failure(&self, object: &str) -> Option<String> {
        self.shared.steering.lock().get(self.namespace)?.failure(object)
    }

    /// Whether it is time to act on this generation of an object: it is not held, and the pace has passed.
    pub fn noticed(&mut self, object: &Value) -> bool {
        self.paced(object) && !self.held(object)
    }

    /// Whether the pace has passed since this generation of an object was first seen.
    pub fn paced(&mut self, object: &Value) -> bool {
        let key = format!("{} {}", object.uid(), object.generation());
        let elapsed = self.memory.first_seen.entry(key).or_insert_with(Instant::now).elapsed();
        let left = self.shared.pace.checked_sub(elapsed);
        left.inspect(|left| self.again(*left)).is_none()
    }

    /// Asks for another pass, even if nothing changes.
    pub fn again(&self, delay: Duration) {
        self.shared.wake(self.namespace, delay);
    }

    /// Creates an object unless one of that name exists.
    pub fn create(&self, manifest: &Value) -> Answer<()> {
        if self.get(manifest.text("/kind"), manifest.name()).is_none() {
            let api = &self.shared.api;
            self.shared.store.put(api.send(Verb::Create, &api.collection_of(self.namespace, manifest)?, manifest)?);
        }
        Ok(())
    }

    /// Creates or updates an object.
    pub fn apply(&self, mut manifest: Value) -> Answer<Arc<Value>> {
        let hash = digest(&manifest);
        match self.get(manifest.text("/kind"), manifest.name()) {
            Some(live) if live.annotation(APPLIED) == hash => Ok(live),
            _ => {
                manifest["metadata"]["annotations"][APPLIED] = hash.into();
                Ok(self.shared.store.put(self.shared.api.apply(self.namespace, "stand-in", &manifest)?))
            }
        }
    }

    /// Merges a patch into an object, and tells whether that took a write.
    pub fn patch(&self, object: &Value, patch: Value) -> Answer<bool> {
        self.merge_into(object, "", patch)
    }

    /// Merges fields into an object's status, and tells whether that took a write.
    pub fn status(&self, object: &Value, status: Value) -> Answer<bool> {
        self.merge_into(object, "/status", json!({"status": status}))
    }

    /// Records a warning about an object, once.
    pub fn warn(&self, object: &Value, reason: &str, message: &str) -> Answer<()> {
        let about = json!({
            "apiVersion": "v1", "kind": object["kind"], "namespace": self.namespace, "name": object.name(), "uid": object.uid(),
        });
        let event = json!({
            "metadata": {"name": object.uid()}, "involvedObject": about,
            "type": "Warning", "reason": reason, "message": message, "count": 1, "lastTimestamp": now(),
        });
        match self.shared.api.send(Verb::Create, &format!("/api/v1/namespaces/{}/events", self.namespace), &event) {
            Ok(_) | Err(Refusal { code: 409, .. }) => Ok(()),
            Err(refusal) => Err(refusal),
        }
    }

    /// Adds or removes a finalizer.
    pub fn finalizer(&self, object: &Value, name: &str, wanted: bool) -> Answer<()> {
        let mut finalizers = object.items("/metadata/finalizers").to_vec();
        if finalizers.contains(&name.into()) != wanted {
            finalizers.retain(|finalizer| finalizer != name);
            finalizers.extend(wanted.then(|| name.into()));
            let version = object.at("/metadata/resourceVersion");
            self.patch(object, json!({"metadata": {"finalizers": finalizers, "resourceVersion": version}}))?;
        }
        Ok(())
    }

    /// Begins an object's deletion.
    pub fn delete(&self, object: &Value) -> Answer<()> {
        if object.terminating() { Ok(()) } else { self.delete_within(object, None) }
    }

    pub fn delete_within(&self, object: &Value, grace_seconds: Option<u32>) -> Answer<()> {
        let options = json!({"preconditions": {"uid": object.uid()}, "gracePeriodSeconds": grace_seconds});
        match self.send(Verb::Delete, object, "", &options) {
            Ok(left) if left.terminating() => drop(self.shared.store.put(left)),
            Ok(_) | Err(Refusal { code: 404, .. }) => {}
            Err(refusal) => return Err(refusal),
        }
        Ok(())
    }

    pub fn send(&self, verb: Verb, object: &Value, suffix: &str, body: &Value) -> Answer {
        let collection = self.shared.api.collection_of(self.namespace, object)?;
        self.shared.api.send(verb, &format!("{collection}/{}{suffix}", object.name()), body)
    }

    fn merge_into(&self, object: &Value, subresource: &str, mut patch: Value) -> Answer<bool> {
        let latest = self.get(object.text("/kind"), object.name());
        if includes(latest.as_deref().unwrap_or(object), &patch) {
            return Ok(false);
        }
        patch["metadata"]["uid"] = object.uid().into();
        let suffix = format!("{subresource}?fieldManager=stand-in");
        self.shared.store.put(self.send(Verb::Merge, object, &suffix, &patch)?);
        Ok(true)
    }
}

/// A manifest of `apiVersion/Kind` that `owner` controls, with `fields` merged in.
pub(super) fn child(owner: &Value, type_: &str, name: &str, fields: Value) -> Value {
    let (api_version, kind) = type_.rsplit_once('/').expect("a type has a version");
    let metadata = json!({"name": name, "ownerReferences": owned_by(owner)});
    let mut manifest = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    merge(&mut manifest, &fields);
    manifest
}

pub(super) fn owned_by(owner: &Value) -> Value {
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(), "controller": true}])
}

/// A condition for an object, which keeps the transition time while its status stays the same.
pub(super) fn condition(object: &Value, type_: &str, holds: bool, reason: &str, message: &str) -> Value {
    let status = if holds { "True" } else { "False" };
    let old = object.condition(type_);
    let since = if old["status"] == status { old["lastTransitionTime"].clone() } else { now().into() };
    let text = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let mut condition = json!({"type": type_, "status": status, "lastTransitionTime": since});
    merge(&mut condition, &json!({"reason": text(reason), "message": text(message)}));
    condition
}

pub(super) fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

pub(super) fn digest(value: &Value) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// A random string, for passwords and ids.
pub(super) fn random() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(22).collect()
}

/// The bytes of a storage quantity.
pub(super) fn bytes(quantity: &str) -> f64 {
    let (number, unit) = quantity.split_at(quantity.find(char::is_alphabetic).unwrap_or(quantity.len()));
    let power =
        unit.chars().next().and_then(|prefix| "KMGTPE".find(prefix.to_ascii_uppercase())).map_or(0, |at| at + 1);
    let base: f64 = if unit.ends_with('i') { 1024.0 } else { 1000.0 };
    number.parse::<f64>().unwrap_or(0.0) * base.powi(power as i32)
}

/// Whether a pod serves.
pub(super) fn serving(pod: &Value) -> bool {
    pod.is("Ready") && !pod.terminating()
}

/// Asks for a larger volume. The server refuses if the class cannot expand; the operators only log that.
pub(super) fn grow(pass: &Pass, claim: &Value, size: &str) {
    if bytes(size) > bytes(claim.text("/spec/resources/requests/storage")) {
        let _ = pass.patch(claim, json!({"spec": {"resources": {"requests": {"storage": size}}}}));
    }
}
