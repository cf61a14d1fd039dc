//! Maps a change in the cluster to the Platforms that must be queued for it.
//!
//! A reconcile tracks whatever it reads, so no list of dependencies is kept by hand.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;
use platform_api::names;
use platform_engine::kube::Kind;

use super::{Key, Priority, WorkQueue};

/// Something that a reconcile has read and that can change. It is a keyed hash: a collision costs one extra reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dependency(u64);

impl Dependency {
    /// Start `what` with a word for its sort, so that two sorts of dependency never hash the same value.
    pub fn of(what: impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(what))
    }

    pub fn api_group(group: &str) -> Self {
        Self::of(("group", group))
    }

    pub fn object(kind: &Kind, namespace: &str, name: &str) -> Self {
        Self::of(("object", kind, namespace, name))
    }

    pub fn selection(kind: &Kind, namespace: &str, label: &str, value: &str) -> Self {
        Self::of(("selection", kind, namespace, label, value))
    }

    /// The partition of a cache that a labelled object falls in: one Platform's children, or else a whole namespace.
    /// Caches keep only the partitions that are tracked.
    pub fn partition(namespace: &str, label: &str, value: &str) -> Self {
        Self::of(("partition", namespace, (label == names::PLATFORM).then_some(value)))
    }

    /// The partitions that are tracked for a Platform for as long as it exists: its children, and its namespace.
    pub fn partitions_of(key: &str) -> [Self; 2] {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        [Self::partition(namespace, names::PLATFORM, name), Self::partition(namespace, "", "")]
    }
}

/// What has changed since a Platform was last planned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Changes {
    /// These objects and selections, and nothing else.
    Only(Vec<Dependency>),
    Any,
}

impl Default for Changes {
    fn default() -> Self {
        Self::Only(Vec::new())
    }
}

impl Changes {
    /// With more changes than this, a partial pass would save little.
    const MOST: usize = 64;

    pub fn add(&mut self, more: &[Dependency]) {
        match self {
            Self::Only(known) if known.len() < Self::MOST => known.extend(more),
            _ => *self = Self::Any,
        }
    }

    pub fn merge(&mut self, more: Self) {
        if let Self::Only(more) = more { self.add(&more) } else { *self = more }
    }
}

pub struct Tracker {
    dependents: RwLock<BTreeSet<(Dependency, Key)>>,
    queue: Arc<WorkQueue>,
}

impl Tracker {
    pub fn new(queue: Arc<WorkQueue>) -> Self {
        Self { dependents: RwLock::default(), queue }
    }

    pub fn track(&self, dependency: Dependency, key: &Key) {
        self.dependents.write().insert((dependency, key.clone()));
    }

    pub fn untrack(&self, dependency: Dependency, key: &Key) {
        self.dependents.write().remove(&(dependency, key.clone()));
    }

    pub fn is_tracked(&self, dependency: Dependency) -> bool {
        self.dependents.read().range((dependency, Key::default())..).next().is_some_and(|(it, _)| *it == dependency)
    }

    /// For a change that concerns many Platforms at once.
    pub fn enqueue_dependents(&self, changed: Dependency) {
        self.for_each_dependent(changed, |key| self.queue.add(key, Priority::Background));
    }

    /// For a change of one `object`, which is or belongs to what is `tracked`. The Platform `except` has seen it
    /// already.
    pub fn enqueue_readers(&self, tracked: Dependency, object: Dependency, except: &str) {
        self.for_each_dependent(tracked, |key| {
            if **key != *except {
                self.queue.add_for(key, &[tracked, object]);
            }
        });
    }

    fn for_each_dependent(&self, changed: Dependency, each: impl FnMut(&Key)) {
        let dependents = self.dependents.read();
        let all = dependents.range((changed, Key::default())..).take_while(|(other, _)| *other == changed);
        all.map(|(_, key)| key).for_each(each);
    }
}
