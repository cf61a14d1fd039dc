//! A store of the objects of one kind that Platforms ask for by name, Secrets among them.
//!
//! No selector can find them, so the watch carries only metadata, and all but the wanted names are dropped as they
//! arrive. A wanted object is fetched when the watch shows that it has changed.

use std::collections::HashMap;
use std::sync::Arc;

use platform_engine::kube::{Kind, text};
use serde_json::Value;

use super::EventType;
use super::packed::Packed;
use crate::queue::Dependency;
use crate::watch::version_of;

pub struct Named {
    kind: Kind,
    wanted: HashMap<Dependency, Entry>,
}

/// Counts the changes to an entry. A 404 has no resource version, so only this shows whether it is outdated.
pub type Epoch = u64;

#[derive(Clone, Default)]
pub struct Entry {
    pub known: Known,
    pub epoch: Epoch,
    /// The last resource version that the watch has shown.
    watch_version: u64,
    /// The list that is under way has shown it.
    listed: bool,
}

#[derive(Clone, Default)]
pub enum Known {
    /// It has to be fetched.
    #[default]
    Nothing,
    Absent,
    Present(Arc<Packed>),
}

impl Named {
    pub fn new(kind: Kind) -> Self {
        Self { kind, wanted: HashMap::new() }
    }

    /// What is known of an object, which is wanted from now on.
    pub fn get(&mut self, object: Dependency) -> Entry {
        self.wanted.entry(object).or_default().clone()
    }

    /// Caches the response to a request sent in the epoch `sent_in`, unless the watch has shown something newer. Gives
    /// the object back if that changes it: the watch's event will then queue nobody, so the caller must.
    pub fn record_response(
        &mut self,
        object: Dependency,
        found: Option<Arc<Packed>>,
        sent_in: Option<Epoch>,
    ) -> Option<Dependency> {
        let entry = self.wanted.get_mut(&object)?;
        let version = found.as_ref().map_or(0, |packed| packed.version);
        let is_current = match &entry.known {
            Known::Present(known) if version != 0 => version > known.version,
            _ => sent_in == Some(entry.epoch) || version != 0 && version >= entry.watch_version,
        };
        if !is_current {
            return None;
        }
        let is_change = found.is_some() || matches!(entry.known, Known::Present(_));
        entry.known = found.map_or(Known::Absent, Known::Present);
        entry.epoch += u64::from(is_change);
        is_change.then_some(object)
    }

    /// Applies a watch event, and gives the object if what was known of it no longer holds.
    pub fn observe(&mut self, json: &Value, type_: EventType) -> Option<Dependency> {
        let object = Dependency::object(&self.kind, text(json, "/metadata/namespace"), text(json, "/metadata/name"));
        let (entry, version, deleted) = (self.wanted.get_mut(&object)?, version_of(json), type_ == EventType::Deleted);
        entry.listed = true;
        entry.watch_version = entry.watch_version.max(version);
        match &entry.known {
            Known::Present(known) if version != 0 && known.version >= version + u64::from(deleted) => return None,
            Known::Absent if deleted => return None,
            _ => (entry.known, entry.epoch) = (Known::Nothing, entry.epoch + 1),
        }
        Some(object)
    }

    pub fn begin_list(&mut self) {
        self.wanted.values_mut().for_each(|entry| entry.listed = false);
    }

    /// An object that the list did not show may have been deleted while there was no watch, so it is fetched again.
    pub fn end_list(&mut self) {
        for entry in self.wanted.values_mut().filter(|it| !it.listed && !matches!(it.known, Known::Absent)) {
            (entry.known, entry.epoch) = (Known::Nothing, entry.epoch + 1);
        }
    }

    pub fn sweep(&mut self, is_tracked: impl Fn(Dependency) -> bool) {
        self.wanted.retain(|object, _| is_tracked(*object));
        self.wanted.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use platform_engine::kube::kinds::SECRET;
    use serde_json::json;

    use super::*;

    fn secret(version: u64) -> Value {
        json!({"metadata": {"namespace": "n", "name": "a", "resourceVersion": version.to_string()}})
    }

    #[test]
    fn an_answer_counts_only_if_the_watch_has_shown_nothing_newer() {
        let (mut store, object) = (Named::new(SECRET), Dependency::object(&SECRET, "n", "a"));
        let answer = |version| Some(Packed::of(&secret(version).into()));
        assert_eq!(store.observe(&secret(1), EventType::Applied), None, "nobody wants it yet");

        let epoch = store.get(object).epoch;
        assert_eq!(store.observe(&secret(3), EventType::Applied), Some(object));
        for stale in [None, answer(2)] {
            store.record_response(object, stale, Some(epoch));
            assert!(matches!(store.get(object).known, Known::Nothing));
        }
        store.record_response(object, answer(4), Some(epoch));
        assert_eq!(store.observe(&secret(4), EventType::Applied), None);
        assert!(matches!(store.get(object).known, Known::Present(_)));

        let epoch = store.get(object).epoch;
        assert_eq!(store.record_response(object, answer(5), None), Some(object));
        store.record_response(object, None, Some(epoch));
        assert!(matches!(store.get(object).known, Known::Present(_)), "a slow 404 undid a later write");

        store.begin_list();
        store.end_list();
        assert!(matches!(store.get(object).known, Known::Nothing));
    }
}
