//! Which Platforms care about what. A pass follows whatever it looks at, so no list of dependencies is kept by hand.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;
use platform_api::names;
use platform_engine::object::Kind;

use crate::queue::{Key, Lane, Queue};

/// Something that can change, as a keyed hash: a collision costs one needless pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Topic(u64);

impl Topic {
    /// Any topic. Start the value with a word that says what it is.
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

    /// The part of a cache that a labelled object falls in: one Platform's children, or else a whole namespace. Only
    /// parts that someone follows are kept.
    pub fn part(namespace: &str, label: &str, value: &str) -> Self {
        Self::of(("part", namespace, (label == names::PLATFORM).then_some(value)))
    }

    /// The parts that are kept for a Platform from the moment it is seen.
    pub fn parts_of(key: &str) -> [Self; 2] {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        [Self::part(namespace, names::PLATFORM, name), Self::part(namespace, "", "")]
    }
}

pub struct Topics {
    followers: RwLock<BTreeSet<(Topic, Key)>>,
    queue: Arc<Queue>,
}

impl Topics {
    pub fn new(queue: Arc<Queue>) -> Self {
        Self { followers: RwLock::default(), queue }
    }

    pub fn follow(&self, topic: Topic, key: &Key) {
        self.followers.write().insert((topic, key.clone()));
    }

    pub fn unfollow(&self, topic: Topic, key: &Key) {
        self.followers.write().remove(&(topic, key.clone()));
    }

    pub fn is_followed(&self, topic: Topic) -> bool {
        self.followers.read().range((topic, Key::default())..).next().is_some_and(|(first, _)| *first == topic)
    }

    pub fn announce(&self, topic: Topic, lane: Lane) {
        self.announce_to_others(topic, lane, "");
    }

    /// Wakes every follower but the Platform that has the news already.
    pub fn announce_to_others(&self, topic: Topic, lane: Lane, knows: &str) {
        let followers = self.followers.read();
        let all = followers.range((topic, Key::default())..).take_while(|(other, _)| *other == topic);
        all.filter(|(_, key)| **key != *knows).for_each(|(_, key)| self.queue.wake(key, lane));
    }
}
