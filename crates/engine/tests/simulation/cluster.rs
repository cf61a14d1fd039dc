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

use crate::fields::{self, THEIRS};
use crate::names::{LOGIN, NAMESPACE, OBJECT_STORE, WIDGET};

/// The label of an object that someone other than the controller made, until it is adopted.
pub const HAND_MADE: &str = "hand-made";

/// The longest that a cache lags behind. The planner waits longer than this before it believes that a Cluster is Ready.
const LONGEST_LAG: SignedDuration = SignedDuration::from_millis(1500);

pub struct Cluster {
    pub now: Timestamp,
    /// What the API server has.
    pub actual: FixedView,
    cache: FixedView,
    /// Changes that the cache has yet to see. Each kind has its own watch, so order holds only within a kind.
    unseen: BTreeMap<Kind, VecDeque<Change>>,
    /// Objects that the controller reads past the cache in its next pass, because creating them met a conflict.
    pub distrusted: Vec<ObjectKey>,
    /// Objects that the controller has just written, and knows from the API server's answer.
    pub answered: Vec<ObjectKey>,
    /// A kind whose lookups fail.
    pub unreachable: Option<Kind>,
    /// Counts the lookups that go past the cache.
    pub reads: Cell<u64>,
    /// Counts the changes, as etcd's revision does.
    pub revision: u64,
}

/// An event of a watch.
struct Change {
    time: Timestamp,
    key: ObjectKey,
    /// `None` for a deletion.
    object: Option<Object>,
}

/// A precondition did not hold.
pub struct Conflict;

impl Cluster {
    pub fn new() -> Self {
        let mut cache = FixedView::default();
        let api = ApiInfo { versions: vec!["v1".into()], plural: "widgets".into(), namespaced: true, has_status: true };
        cache.serve(WIDGET, Served::As(Arc::new(api)));
        let (now, actual) = (Timestamp::from_second(1_900_000_000).unwrap(), FixedView::default());
        let (unseen, distrusted, answered, reads) = Default::default();
        let mut cluster =
            Self { now, actual, cache, unseen, distrusted, answered, unreachable: None, reads, revision: 0 };
        cluster.merge(&ObjectKey::new(kinds::OBJECT_STORE, NAMESPACE, OBJECT_STORE), &json!({}));
        cluster.merge(
            &ObjectKey::new(kinds::SECRET, NAMESPACE, LOGIN),
            &json!({"data": {"username": "a", "password": "b"}}),
        );
        cluster.catch_up();
        cluster
    }

    pub fn live(&self, key: &ObjectKey) -> Option<Arc<Object>> {
        self.actual.get(key).object().cloned()
    }

    /// The objects that the controller has made or adopted.
    pub fn children(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.actual.objects().filter(|object| object.label(names::PLATFORM).is_some())
    }

    /// The objects that the stand-in operators work on.
    pub fn operated(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.actual.objects().filter(|object| object.label(names::PLATFORM).or(object.label(HAND_MADE)).is_some())
    }

    /// Stores an object as the API server would: a write that changes nothing sends no watch event.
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
        self.notify(&key, Some(object.clone()));
        self.actual.insert(object);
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

    fn notify(&mut self, key: &ObjectKey, object: Option<Object>) {
        self.unseen.entry(key.kind.clone()).or_default().push_back(Change { time: self.now, key: key.clone(), object });
    }

    /// Removes an object, and leaves those that it owns.
    pub fn remove_alone(&mut self, key: &ObjectKey) {
        if self.actual.remove(key).is_some() {
            self.revision += 1;
            self.notify(key, None);
        }
    }

    /// Removes an object and, as the garbage collector would, those that it owns.
    pub fn remove(&mut self, key: &ObjectKey) {
        self.remove_alone(key);
        let is_owner = |owner: &Value| owner["kind"] == *key.kind.name && owner["name"] == key.name;
        let owned = self.actual.objects().filter(|it| it.items("/metadata/ownerReferences").iter().any(is_owner));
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

    /// Server-side apply, simplified: the manifest replaces all but the server's own fields, another manager's, the
    /// status and our nudge.
    fn apply(&mut self, write: &Write, mut json: Value) -> Arc<Object> {
        let owned_fields = Some(digest::of(&shape(&json)));
        let live = self.live(&write.target.key);
        if let Some(live) = &live {
            for name in &write.keep {
                json["data"][name] = live.json["data"][name].clone();
            }
            if let Some(theirs) = live.json["metadata"].get(THEIRS) {
                json = fields::apply(json, theirs.clone(), write.takeover.as_ref());
            }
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
        if write.target.key.kind == kinds::DEPLOYMENT && json["spec"]["replicas"].is_null() {
            json["spec"]["replicas"] = 1.into();
        }
        let applied = self.put(Object { json, owned_fields });
        // The controller never takes an object that it has just adopted for missing: it keeps the answer to its write.
        if live.is_some_and(|live| live.label(HAND_MADE).is_some()) {
            for change in self.unseen.remove(&write.target.key.kind).unwrap_or_default() {
                deliver(&mut self.cache, Some(change));
            }
        }
        applied
    }

    /// Lets the watch of one kind deliver one change. `pick` gets the number of watches that lag, and chooses one.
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
            while queue.front().is_some_and(|change| change.time <= limit) {
                deliver(&mut self.cache, queue.pop_front());
            }
        }
    }

    fn reaches(&self, kind: &Kind) -> bool {
        self.unreachable.as_ref() != Some(kind)
    }
}

fn deliver(cache: &mut FixedView, change: Option<Change>) {
    match change {
        Some(Change { object: Some(object), .. }) => cache.insert(object),
        Some(Change { key, .. }) => drop(cache.remove(&key)),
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
        if self.distrusted.contains(key) {
            return self.read(key);
        }
        match self.get(key) {
            // The watch of children selects by our label.
            Seen::Present(object) if object.label(names::PLATFORM).is_none() => Seen::Absent,
            seen => seen,
        }
    }

    fn get(&self, key: &ObjectKey) -> Seen {
        let source = if self.answered.contains(key) { &self.actual } else { &self.cache };
        if self.reaches(&key.kind) { source.get(key) } else { Seen::Unknown }
    }

    fn read(&self, key: &ObjectKey) -> Seen {
        self.reads.set(self.reads.get() + 1);
        if self.reaches(&key.kind) { self.actual.get(key) } else { Seen::Unknown }
    }

    fn select(&self, selection: &Selection) -> Option<Vec<Arc<Object>>> {
        self.cache.select(selection).filter(|_| self.reaches(&selection.kind))
    }
}
