//! A store of watched objects that are seldom read, and so are kept compressed.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde_json::Value;

use crate::watch::{Compressed, Origin, key_of, version_of};

/// Objects with their resource versions, by `namespace/name`.
#[derive(Default)]
pub struct Store(Mutex<BTreeMap<String, (u64, Compressed)>>);

impl Store {
    /// Says whether the object was stored, which an outdated one is not.
    pub fn put(&self, mut json: Value, origin: Origin) -> bool {
        let (key, version) = (key_of(&json), version_of(&json));
        for (parent, field) in [("metadata", "managedFields"), ("status", "steps")] {
            json.get_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(field));
        }
        let mut all = self.0.lock();
        let replaces = origin.replaces(all.get(&key).map(|(cached, _)| *cached), version);
        all.extend(replaces.then(|| (key, (version, Compressed::of(&json)))));
        replaces
    }

    pub fn remove(&self, key: &str) {
        self.0.lock().remove(key);
    }

    pub fn contains(&self, key: &str) -> bool {
        self.0.lock().contains_key(key)
    }

    pub fn get(&self, key: &str) -> Option<Value> {
        self.0.lock().get(key)?.1.parse().ok()
    }

    /// Sorted.
    pub fn keys(&self) -> Vec<String> {
        self.0.lock().keys().cloned().collect()
    }
}
