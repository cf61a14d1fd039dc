//! A store of the objects of one kind that carry one label key.
//!
//! The watch delivers all of them, but only the [partitions](Dependency::partition) that a Platform of this controller
//! tracks are kept. So memory follows what we manage, and a shard needs no label of its own on children: changing
//! labels makes some operators restart their pods. A partition that has missed an event is listed before it is trusted.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use platform_engine::kube::{Object, text};
use serde_json::Value;

use super::EventType;
use super::packed::{Packed, sanitize, trim_pod};
use crate::client::Endpoint;
use crate::queue::{Dependency, SLOW};
use crate::watch::platforms::hash;
use crate::watch::{key_of, version_of};

pub struct Labelled {
    endpoint: Endpoint,
    label: &'static str,
    /// By `namespace/name`.
    objects: HashMap<Arc<str>, Entry>,
    /// An index of `objects` by selection.
    selections: BTreeSet<(Dependency, Arc<str>)>,
    /// The incomplete partitions.
    missed: HashMap<Dependency, Missed>,
    /// How many events all of them have missed.
    misses: u64,
    /// The highest resource version that the watch has delivered.
    watch_version: u64,
    /// Measures the watch's lag: the resource version of one of our responses, and when its request was sent.
    lag_probe: Option<(u64, Instant)>,
    /// When the list that filled this store ended.
    pub listed_at: Instant,
}

#[derive(Clone)]
pub struct Entry {
    /// Its namespace and label value. A change to the object queues the Platforms that track this selection.
    pub selection: Dependency,
    partition: Dependency,
    pub packed: Arc<Packed>,
}

/// What a partition lacks. Once those objects are deleted it is complete again, and nothing of it is kept.
#[derive(Default)]
struct Missed {
    /// The hashes of their keys.
    objects: Vec<u64>,
    /// The value of `misses` at its last missed event.
    last: u64,
}

/// The selections that an event changes: the object's own, and its former one if its label has changed.
type Changed = [Option<Dependency>; 2];

/// An incomplete partition at one moment. A list of it is current only if this has not changed during the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Incomplete {
    partition: Dependency,
    missed: u64,
    listed_at: Instant,
}

impl Labelled {
    pub fn new(endpoint: Endpoint, label: &'static str) -> Self {
        let (objects, selections, missed, misses, watch_version, lag_probe) = Default::default();
        Self {
            endpoint,
            label,
            objects,
            selections,
            missed,
            misses,
            watch_version,
            lag_probe,
            listed_at: Instant::now(),
        }
    }

    pub fn incomplete(&self, partition: Dependency) -> Option<Incomplete> {
        self.missed.get(&partition).map(|it| Incomplete { partition, missed: it.last, listed_at: self.listed_at })
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Entry> {
        self.objects.get(&*format!("{namespace}/{name}")).cloned()
    }

    pub fn select(&self, selection: Dependency) -> Vec<Arc<Packed>> {
        let keys = self.selections.range((selection, Arc::default())..).take_while(|(other, _)| *other == selection);
        keys.filter_map(|(_, key)| Some(self.objects.get(key)?.packed.clone())).collect()
    }

    /// Notes the version of a watch event, and says whether the store has that version or a later one, as it does after
    /// our own write.
    pub fn already_has(&mut self, key: &str, version: u64) -> bool {
        self.watch_version = self.watch_version.max(version);
        version != 0 && self.objects.get(key).is_some_and(|entry| entry.packed.version >= version)
    }

    /// Applies a watch event.
    pub fn observe(&mut self, json: Value, type_: EventType, is_tracked: impl Fn(Dependency) -> bool) -> Changed {
        let (key, version, partition) = (key_of(&json), version_of(&json), self.partition_of(&json));
        // A deletion may carry the version of the object's last write, and must not be taken for that write's echo.
        let cached_version = self.objects.get(&*key).map(|entry| entry.packed.version);
        if self.already_has(&key, version) && !(type_ == EventType::Deleted && cached_version == Some(version)) {
            return [None, None];
        }
        if !is_tracked(partition) || self.missed.contains_key(&partition) {
            self.miss(partition, &key, type_);
        } else if type_ == EventType::Applied {
            return self.put(&trim_pod(sanitize(&self.endpoint, json)));
        }
        self.remove(&key, self.selection_of(&json))
    }

    /// Caches the response to a request of ours, unless the watch may know better. The watch's event for it will then
    /// queue nobody, so the caller must.
    pub fn record_response(&mut self, object: &Object, sent_at: Instant) -> Changed {
        let is_kept = object.label(self.label).is_some() && !self.missed.contains_key(&self.partition_of(&object.json));
        if !is_kept || sent_at < self.listed_at {
            return [None, None];
        }
        let version = version_of(&object.json);
        // A request that a webhook has held up says nothing of the server, and must not slow down other namespaces.
        let sent_at = Instant::now().checked_sub(SLOW).map_or(sent_at, |earliest| sent_at.max(earliest));
        self.lag_probe.get_or_insert((version, sent_at));
        let is_newer = self.objects.get(&*key_of(&object.json)).is_none_or(|entry| entry.packed.version < version);
        if is_newer && version > self.watch_version { self.put(object) } else { [None, None] }
    }

    /// How long the probed request took to show on the watch, once it has.
    pub fn take_lag(&mut self) -> Option<Duration> {
        self.lag_probe.take_if(|(version, _)| *version <= self.watch_version).map(|(_, sent_at)| sent_at.elapsed())
    }

    /// Completes a partition from a list of it, unless it has missed another event since.
    pub fn fill(&mut self, before: Incomplete, objects: &[Arc<Object>]) {
        if self.incomplete(before.partition) == Some(before) {
            self.missed.remove(&before.partition);
            objects.iter().for_each(|object| _ = self.put(object));
        }
    }

    /// Drops the objects of the partitions that are untracked or incomplete.
    pub fn sweep(&mut self, is_tracked: impl Fn(Dependency) -> bool) {
        let unwanted = |entry: &Entry| !is_tracked(entry.partition) || self.missed.contains_key(&entry.partition);
        let unwanted: Vec<_> = self.objects.extract_if(|_, entry| unwanted(entry)).collect();
        for (key, entry) in unwanted {
            self.miss(entry.partition, &key, EventType::Applied);
            self.selections.remove(&(entry.selection, key));
        }
        self.objects.shrink_to_fit();
        self.missed.shrink_to_fit();
    }

    fn miss(&mut self, partition: Dependency, key: &str, type_: EventType) {
        let (missed, object) = (self.missed.entry(partition).or_default(), hash(key));
        self.misses += 1;
        missed.last = self.misses;
        match (missed.objects.binary_search(&object), type_) {
            (Err(place), EventType::Applied) => missed.objects.insert(place, object),
            (Ok(place), EventType::Deleted) => _ = missed.objects.remove(place),
            _ => {}
        }
        if missed.objects.is_empty() {
            self.missed.remove(&partition);
        }
    }

    fn selection_of(&self, json: &Value) -> Dependency {
        let value = json["metadata"]["labels"][self.label].as_str().unwrap_or_default();
        Dependency::selection(&self.endpoint.kind, text(json, "/metadata/namespace"), self.label, value)
    }

    fn partition_of(&self, json: &Value) -> Dependency {
        let value = json["metadata"]["labels"][self.label].as_str().unwrap_or_default();
        Dependency::partition(text(json, "/metadata/namespace"), self.label, value)
    }

    fn put(&mut self, object: &Object) -> Changed {
        let key = Arc::<str>::from(key_of(&object.json));
        let (selection, partition) = (self.selection_of(&object.json), self.partition_of(&object.json));
        let changed = self.remove(&key, selection);
        self.selections.insert((selection, key.clone()));
        self.objects.insert(key, Entry { selection, partition, packed: Packed::of(object) });
        changed
    }

    /// `selection` is the one that the object's latest version belongs to.
    fn remove(&mut self, key: &str, selection: Dependency) -> Changed {
        let Some((key, before)) = self.objects.remove_entry(key) else { return [Some(selection), None] };
        self.selections.remove(&(before.selection, key));
        [Some(selection), Some(before.selection).filter(|before| *before != selection)]
    }
}

#[cfg(test)]
mod tests {
    use platform_api::names::PLATFORM;
    use platform_engine::kube::kinds::CONFIG_MAP;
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
        store.get("n", "a").map(|entry| entry.packed.version)
    }

    #[test]
    fn our_own_write_is_seen_at_once_and_queues_nobody() {
        let mut store = store();
        store.record_response(&child("p", 7).into(), Instant::now());
        for echo in [5, 7] {
            assert_eq!(store.observe(child("p", echo), EventType::Applied, |_| true), [None, None]);
        }
        assert_eq!(version(&store), Some(7));
    }

    #[test]
    fn a_write_is_timed_until_the_watch_shows_it() {
        let mut store = store();
        store.record_response(&child("p", 7).into(), Instant::now());
        let timed = [6, 7, 8].map(|version| {
            store.already_has("n/a", version);
            store.take_lag().is_some()
        });
        assert_eq!(timed, [false, true, false]);
    }

    #[test]
    fn a_late_answer_does_not_revive_a_deleted_object() {
        let mut store = store();
        store.observe(child("p", 8), EventType::Deleted, |_| true);
        store.record_response(&child("p", 7).into(), Instant::now());
        assert_eq!(version(&store), None);
    }

    #[test]
    fn a_changed_label_queues_both_selections() {
        let (mut store, [p, q]) =
            (store(), ["p", "q"].map(|name| Dependency::selection(&CONFIG_MAP, "n", PLATFORM, name)));
        store.observe(child("p", 1), EventType::Applied, |_| true);
        assert_eq!(store.observe(child("q", 2), EventType::Applied, |_| true), [Some(q), Some(p)]);
        assert_eq!((store.select(p).len(), store.select(q).len()), (0, 1));
    }

    #[test]
    fn nothing_is_kept_of_a_deleted_platforms_children() {
        let mut store = store();
        store.observe(child("p", 1), EventType::Applied, |_| true);
        store.sweep(|_| false);
        assert_eq!(store.missed.len(), 1);
        store.observe(child("p", 2), EventType::Deleted, |_| false);
        assert!(store.missed.is_empty() && store.objects.is_empty() && store.selections.is_empty());
    }

    #[test]
    fn a_skipped_partition_is_complete_only_after_a_list_that_missed_nothing() {
        let (mut store, partition) = (store(), Dependency::partition("n", PLATFORM, "p"));
        store.observe(child("p", 1), EventType::Applied, |_| false);
        let stale = store.incomplete(partition).unwrap();
        store.observe(child("p", 2), EventType::Applied, |_| true);
        store.fill(stale, &[Arc::new(child("p", 1).into())]);
        assert_eq!(version(&store), None);
        store.fill(store.incomplete(partition).unwrap(), &[Arc::new(child("p", 2).into())]);
        assert_eq!((store.incomplete(partition), version(&store)), (None, Some(2)));
        store.sweep(|_| false);
        assert!(store.incomplete(partition).is_some() && version(&store).is_none());
    }
}
