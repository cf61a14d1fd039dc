//! The objects of one kind that carry one label key.
//!
//! The watch delivers all of them, but only the [parts](Topic::part) that a Platform of this controller follows are
//! kept. So memory follows what we manage, and a shard needs no label of its own on children: changing labels makes
//! some operators restart their pods. A part of which anything was skipped is listed afresh before it is trusted.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use platform_engine::object::{Object, text};
use serde_json::Value;

use super::packed::{self, Packed};
use crate::api::{Endpoint, version_of};
use crate::topics::Topic;

pub struct Labelled {
    endpoint: Endpoint,
    label: &'static str,
    /// By `namespace/name`.
    objects: HashMap<Arc<str>, Entry>,
    selections: BTreeSet<(Topic, Arc<str>)>,
    /// The incomplete parts, each with a count of the events that it has missed.
    skipped: HashMap<Topic, u64>,
    /// The highest resource version that the watch has delivered.
    reached: u64,
    /// The request that is being timed until the watch reaches its version, and when it was sent.
    timed: Option<(u64, Instant)>,
    /// When the list that it was built from ended.
    pub listed_at: Instant,
}

struct Entry {
    selection: Topic,
    part: Topic,
    packed: Arc<Packed>,
}

/// The state of an incomplete part, to tell afterwards whether a list of it is still current.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gap {
    part: Topic,
    missed: u64,
    listed_at: Instant,
}

impl Labelled {
    pub fn new(endpoint: Endpoint, label: &'static str) -> Self {
        let (objects, selections, skipped) = Default::default();
        Self { endpoint, label, objects, selections, skipped, reached: 0, timed: None, listed_at: Instant::now() }
    }

    pub fn gap(&self, part: Topic) -> Option<Gap> {
        self.skipped.get(&part).map(|missed| Gap { part, missed: *missed, listed_at: self.listed_at })
    }

    /// An object, and the topic under which its changes are announced.
    pub fn get(&self, namespace: &str, name: &str) -> Option<(Topic, Arc<Packed>)> {
        self.objects.get(&*format!("{namespace}/{name}")).map(|entry| (entry.selection, entry.packed.clone()))
    }

    pub fn select(&self, selection: Topic) -> Vec<Arc<Packed>> {
        let ids = self.selections.range((selection, Arc::default())..).take_while(|(other, _)| *other == selection);
        ids.filter_map(|(_, id)| Some(self.objects.get(id)?.packed.clone())).collect()
    }

    /// Whether an event of the watch is our own write, already taken in, or something older.
    pub fn passes_over(&mut self, id: &str, version: u64) -> bool {
        self.reached = self.reached.max(version);
        version != 0 && self.objects.get(id).is_some_and(|entry| entry.packed.version >= version)
    }

    /// Takes in an event of the watch, and gives the selections that changed.
    pub fn observe(&mut self, json: Value, deleted: bool, is_kept: impl Fn(Topic) -> bool) -> [Option<Topic>; 2] {
        let (version, (id, selection, part)) = (version_of(&json), self.place(&json));
        // A deletion may come with the version of the object's last write.
        let is_its_end = deleted && self.objects.get(&id).is_some_and(|entry| entry.packed.version == version);
        if self.passes_over(&id, version) && !is_its_end {
            return [None, None];
        }
        let before = self.remove(&id);
        if !is_kept(part) || self.skipped.contains_key(&part) {
            *self.skipped.entry(part).or_default() += 1;
        } else if !deleted {
            let mut object = packed::admit(&self.endpoint, json);
            packed::trim(&mut object);
            self.insert(id, Entry { selection, part, packed: Packed::of(&object) });
        }
        [Some(selection), before.filter(|before| *before != selection)]
    }

    /// Takes in the answer to a request that was sent at some time, unless the watch may know better. Gives the
    /// selections that changed, since the watch's event will no longer be news.
    pub fn learn(&mut self, object: &Object, sent_at: Instant) -> [Option<Topic>; 2] {
        let (version, (id, selection, part)) = (version_of(&object.json), self.place(&object.json));
        let newer = self.objects.get(&id).is_none_or(|entry| entry.packed.version < version);
        let watched = object.label(self.label).is_some() && !self.skipped.contains_key(&part);
        if !watched || sent_at < self.listed_at {
            return [None, None];
        }
        self.timed.get_or_insert((version, sent_at));
        if !newer || version <= self.reached {
            return [None, None];
        }
        let before = self.remove(&id);
        self.insert(id, Entry { selection, part, packed: Packed::of(object) });
        [Some(selection), before.filter(|before| *before != selection)]
    }

    /// How long a request took to show on the watch, once it has.
    pub fn take_lag(&mut self) -> Option<Duration> {
        self.timed.take_if(|(version, _)| *version <= self.reached).map(|(_, sent_at)| sent_at.elapsed())
    }

    /// Completes a part from a list of it, unless the watch has skipped more of it since.
    pub fn fill(&mut self, gap: Gap, objects: &[Arc<Object>]) {
        if self.gap(gap.part) != Some(gap) {
            return;
        }
        self.skipped.remove(&gap.part);
        for object in objects {
            let (id, selection, part) = self.place(&object.json);
            self.remove(&id);
            self.insert(id, Entry { selection, part, packed: Packed::of(object) });
        }
    }

    /// Drops the parts that are no longer kept.
    pub fn sweep(&mut self, is_kept: impl Fn(Topic) -> bool) {
        let unwanted = |entry: &Entry| !is_kept(entry.part) || self.skipped.contains_key(&entry.part);
        let unwanted: Vec<_> = self.objects.extract_if(|_, entry| unwanted(entry)).collect();
        for (id, entry) in unwanted {
            self.selections.remove(&(entry.selection, id));
            *self.skipped.entry(entry.part).or_default() += 1;
        }
    }

    fn place(&self, json: &Value) -> (Arc<str>, Topic, Topic) {
        let (namespace, name) = (text(json, "/metadata/namespace"), text(json, "/metadata/name"));
        let value = json["metadata"]["labels"][self.label].as_str().unwrap_or_default();
        let selection = Topic::selection(&self.endpoint.kind, namespace, self.label, value);
        (format!("{namespace}/{name}").into(), selection, Topic::part(namespace, self.label, value))
    }

    fn insert(&mut self, id: Arc<str>, entry: Entry) {
        self.selections.insert((entry.selection, id.clone()));
        self.objects.insert(id, entry);
    }

    fn remove(&mut self, id: &str) -> Option<Topic> {
        let (id, entry) = self.objects.remove_entry(id)?;
        self.selections.remove(&(entry.selection, id));
        Some(entry.selection)
    }
}

#[cfg(test)]
mod tests {
    use platform_api::names::PLATFORM;
    use platform_engine::kinds::CONFIG_MAP;
    use serde_json::json;

    use super::*;

    fn store() -> Labelled {
        Labelled::new(Endpoint::new(CONFIG_MAP, "v1", "configmaps"), PLATFORM)
    }

    fn child(platform: &str, version: u64) -> Value {
        let labels = json!({PLATFORM: platform});
        json!({"metadata": {"namespace": "n", "name": "a", "resourceVersion": version.to_string(), "labels": labels}})
    }

    fn version(store: &Labelled) -> Option<u64> {
        store.get("n", "a").map(|(_, packed)| packed.version)
    }

    #[test]
    fn our_own_write_is_seen_at_once_and_wakes_nobody() {
        let mut store = store();
        store.learn(&child("p", 7).into(), Instant::now());
        for echo in [5, 7] {
            assert_eq!(store.observe(child("p", echo), false, |_| true), [None, None]);
        }
        assert_eq!(version(&store), Some(7));
    }

    #[test]
    fn a_write_is_timed_until_the_watch_shows_it() {
        let mut store = store();
        store.learn(&child("p", 7).into(), Instant::now());
        let timed = [6, 7, 8].map(|version| {
            store.passes_over("n/a", version);
            store.take_lag().is_some()
        });
        assert_eq!(timed, [false, true, false]);
    }

    #[test]
    fn a_late_answer_does_not_revive_a_deleted_object() {
        let mut store = store();
        store.observe(child("p", 8), true, |_| true);
        store.learn(&child("p", 7).into(), Instant::now());
        assert_eq!(version(&store), None);
    }

    #[test]
    fn a_changed_label_wakes_both_selections() {
        let (mut store, [p, q]) = (store(), ["p", "q"].map(|name| Topic::selection(&CONFIG_MAP, "n", PLATFORM, name)));
        store.observe(child("p", 1), false, |_| true);
        assert_eq!(store.observe(child("q", 2), false, |_| true), [Some(q), Some(p)]);
        assert_eq!((store.select(p).len(), store.select(q).len()), (0, 1));
    }

    #[test]
    fn a_skipped_part_is_complete_only_after_a_list_that_missed_nothing() {
        let (mut store, part) = (store(), Topic::part("n", PLATFORM, "p"));
        store.observe(child("p", 1), false, |_| false);
        let stale = store.gap(part).unwrap();
        store.observe(child("p", 2), false, |_| true);
        store.fill(stale, &[Arc::new(child("p", 1).into())]);
        assert_eq!(version(&store), None);
        store.fill(store.gap(part).unwrap(), &[Arc::new(child("p", 2).into())]);
        assert_eq!((store.gap(part), version(&store)), (None, Some(2)));
        store.sweep(|_| false);
        assert!(store.gap(part).is_some() && version(&store).is_none());
    }
}
