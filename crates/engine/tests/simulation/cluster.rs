//! A model of the API server, and of the controller's caches of it.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use platform_api::names;
use platform_engine::fixed_view::FixedView;
use platform_engine::object::{Kind, Object, ObjectKey};
use platform_engine::plan::{Op, Precondition, Write};
use platform_engine::view::{ApiInfo, Seen, Selection, Served, View};
use platform_engine::{digest, edit, kinds};
use serde_json::{Value, json};

use crate::spec::WIDGET;

/// A cache may miss any number of changes, but none for longer than this. A Cluster's settling time assumes as much.
const LONGEST_LAG: SignedDuration = SignedDuration::from_millis(1500);

pub struct Cluster {
    pub now: Timestamp,
    pub truth: FixedView,
    cache: FixedView,
    /// Changes that the cache has yet to see. Each kind has its own watch, so only its own order holds.
    unseen: BTreeMap<Kind, VecDeque<(Timestamp, ObjectKey, Option<Object>)>>,
    /// Objects that are seen as they are, as within a turn that has just written them.
    pub answered: Vec<ObjectKey>,
    /// A kind whose lookups fail.
    pub unreachable: Option<Kind>,
    /// Counts the lookups that go past the cache.
    pub reads: Cell<u64>,
    pub revision: u64,
}

/// A precondition did not hold.
pub struct Conflict;

impl Cluster {
    pub fn new() -> Self {
        let mut cache = FixedView::default();
        let api = ApiInfo { versions: vec!["v1".into()], plural: "widgets".into(), namespaced: true, has_status: true };
        cache.serve(WIDGET, Served::As(Arc::new(api)));
        let (now, truth) = (Timestamp::from_second(1_900_000_000).unwrap(), FixedView::default());
        let (unseen, answered) = Default::default();
        Self { now, truth, cache, unseen, answered, unreachable: None, reads: Cell::new(0), revision: 0 }
    }

    pub fn live(&self, key: &ObjectKey) -> Option<Arc<Object>> {
        self.truth.get(key).object().cloned()
    }

    /// The objects that the controller made, as opposed to those of other operators.
    pub fn children(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.truth.objects().filter(|object| object.label(names::PLATFORM).is_some())
    }

    /// Stores an object as the API server would: a write that changes nothing is no event.
    pub fn put(&mut self, mut object: Object) -> Arc<Object> {
        let key = object.key();
        let before = self.live(&key);
        if let Some(same) = before.clone().filter(|before| **before == object) {
            return same;
        }
        self.revision += 1;
        let changed = before.as_ref().is_none_or(|before| before.at("/spec") != object.at("/spec"));
        let generation = object.at("/spec").is_object().then(|| object.generation() + i64::from(changed));
        let mut metadata = json!({"resourceVersion": self.revision.to_string(), "generation": generation});
        if object.uid().is_empty() {
            edit::merge(
                &mut metadata,
                &json!({"uid": format!("uid-{}", self.revision), "creationTimestamp": self.now}),
            );
        }
        edit::merge(&mut object.json["metadata"], &metadata);
        self.unseen.entry(key.kind.clone()).or_default().push_back((self.now, key.clone(), Some(object.clone())));
        self.truth.insert(object);
        self.live(&key).unwrap()
    }

    /// Merges a patch into an object, which is made if it is not there.
    pub fn merge(&mut self, key: &ObjectKey, patch: &Value) -> Arc<Object> {
        let mut object = self.live(key).map_or_else(
            || {
                let metadata = json!({"name": key.name, "namespace": key.namespace});
                json!({"apiVersion": key.kind.api_version("v1"), "kind": key.kind.name, "metadata": metadata}).into()
            },
            Arc::unwrap_or_clone,
        );
        edit::merge(&mut object.json, patch);
        self.put(object)
    }

    /// Removes an object, and collects those that it owns.
    pub fn remove(&mut self, key: &ObjectKey) {
        if self.truth.remove(key).is_none() {
            return;
        }
        self.revision += 1;
        self.unseen.entry(key.kind.clone()).or_default().push_back((self.now, key.clone(), None));
        let is_owner = |owner: &Value| owner["kind"] == *key.kind.name && owner["name"] == key.name;
        let owned = self.truth.objects().filter(|it| it.items("/metadata/ownerReferences").iter().any(is_owner));
        owned.map(|it| it.key()).collect::<Vec<_>>().iter().for_each(|key| self.remove(key));
    }

    /// Whether the API server would take a write.
    pub fn admits(&self, write: &Write) -> Result<(), Conflict> {
        let holds = match (&write.op, self.live(&write.target.key)) {
            (Op::Create(_), live) => live.is_none(),
            (_, None) => false,
            (
                Op::Update { precondition, .. } | Op::Patch { precondition, .. } | Op::Delete { precondition, .. },
                Some(live),
            ) => {
                *precondition
                    == Precondition { uid: live.uid().into(), resource_version: live.resource_version().into() }
            }
        };
        if holds { Ok(()) } else { Err(Conflict) }
    }

    /// Makes an admitted write, and returns the object unless it was a deletion.
    pub fn execute(&mut self, write: &Write) -> Option<Arc<Object>> {
        let key = &write.target.key;
        match &write.op {
            Op::Create(manifest) | Op::Update { manifest, .. } => Some(self.apply(write, manifest.clone())),
            Op::Patch { patch, .. } => Some(self.merge(key, patch)),
            Op::Delete { foreground, .. } => {
                if *foreground || [WIDGET, kinds::KAFKA_TOPIC, kinds::DATABASE].contains(&key.kind) {
                    self.merge(
                        key,
                        &json!({"metadata": {"deletionTimestamp": self.now, "finalizers": ["example.com/hold"]}}),
                    );
                } else {
                    self.remove(key);
                }
                None
            }
        }
    }

    /// We are the only writer of every field but the server's own, the status, and what we patch in.
    fn apply(&mut self, write: &Write, mut json: Value) -> Arc<Object> {
        let owned_fields = Some(digest::of(&shape(&json)));
        let live = self.live(&write.target.key);
        if let Some(live) = &live {
            let mut kept = json!({"status": live.at("/status")});
            for field in
                ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "finalizers"]
            {
                kept["metadata"][field] = live.json["metadata"][field].clone();
            }
            kept["metadata"]["annotations"][names::NUDGE] = live.annotation(names::NUDGE).into();
            edit::merge(&mut json, &kept);
        }
        for name in write.generate.keys() {
            let had = live.as_ref().and_then(|live| live.json["data"].get(name).cloned());
            json["data"][name] = had.unwrap_or_else(|| self.revision.to_string().into());
        }
        self.put(Object { json, owned_fields })
    }

    /// Lets the watch of one kind deliver one change. `pick` chooses among so many kinds.
    pub fn deliver_one(&mut self, pick: impl FnOnce(usize) -> usize) {
        let mut behind: Vec<_> = self.unseen.values_mut().filter(|queue| !queue.is_empty()).collect();
        if !behind.is_empty() {
            let index = pick(behind.len());
            deliver(&mut self.cache, behind[index].pop_front());
        }
    }

    pub fn catch_up(&mut self) {
        self.deliver_until(self.now);
    }

    pub fn wait(&mut self, time: SignedDuration) {
        self.now += time;
        self.deliver_until(self.now - LONGEST_LAG);
    }

    fn deliver_until(&mut self, limit: Timestamp) {
        for queue in self.unseen.values_mut() {
            while queue.front().is_some_and(|(time, ..)| *time <= limit) {
                deliver(&mut self.cache, queue.pop_front());
            }
        }
    }

    fn reaches(&self, kind: &Kind) -> bool {
        self.unreachable.as_ref() != Some(kind)
    }
}

fn deliver(cache: &mut FixedView, change: Option<(Timestamp, ObjectKey, Option<Object>)>) {
    match change {
        Some((_, _, Some(object))) => cache.insert(object),
        Some((_, key, None)) => drop(cache.remove(&key)),
        None => {}
    }
}

/// A manifest's fields without their values, as `managedFields` lists them.
fn shape(value: &Value) -> Value {
    value
        .as_object()
        .map_or(Value::Null, |fields| fields.iter().map(|(name, value)| (name.clone(), shape(value))).collect())
}

impl View for Cluster {
    fn served(&self, kind: &Kind) -> Served {
        self.cache.served(kind)
    }

    fn child(&self, key: &ObjectKey) -> Seen {
        self.get(key)
    }

    fn get(&self, key: &ObjectKey) -> Seen {
        let source = if self.answered.contains(key) { &self.truth } else { &self.cache };
        if self.reaches(&key.kind) { source.get(key) } else { Seen::Unknown }
    }

    fn read(&self, key: &ObjectKey) -> Seen {
        self.reads.set(self.reads.get() + 1);
        if self.reaches(&key.kind) { self.truth.get(key) } else { Seen::Unknown }
    }

    fn select(&self, selection: &Selection) -> Option<Vec<Arc<Object>>> {
        self.cache.select(selection).filter(|_| self.reaches(&selection.kind))
    }
}
