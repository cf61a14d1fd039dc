//! A copy of watched objects that are seldom read.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::Value;

use crate::api::version_of;
use crate::compact::Compact;
use crate::mirror::id_of;

/// Objects with their resource versions, by `namespace/name`.
#[derive(Default)]
pub struct Copies(Mutex<HashMap<String, (u64, Compact)>>);

impl Copies {
    /// Says whether the object was news.
    pub fn put(&self, mut json: Value, listed: bool) -> bool {
        let (id, version) = (id_of(&json), version_of(&json));
        for (parent, field) in [("metadata", "managedFields"), ("status", "steps")] {
            json.get_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(field));
        }
        let mut all = self.0.lock();
        let is_news = listed || all.get(&id).is_none_or(|(known, _)| *known < version);
        if is_news {
            all.insert(id, (version, Compact::of(&json)));
        }
        is_news
    }

    /// Takes in the answer to a write of ours, unless the watch has since seen the object go.
    pub fn learn(&self, json: Value) {
        if self.contains(&id_of(&json)) {
            self.put(json, false);
        }
    }

    pub fn remove(&self, id: &str) {
        self.0.lock().remove(id);
    }

    pub fn contains(&self, id: &str) -> bool {
        self.0.lock().contains_key(id)
    }

    pub fn get(&self, id: &str) -> Option<Value> {
        self.0.lock().get(id)?.1.parse().ok()
    }

    /// In order.
    pub fn ids(&self) -> Vec<String> {
        let mut ids: Vec<String> = self.0.lock().keys().cloned().collect();
        ids.sort();
        ids
    }
}
