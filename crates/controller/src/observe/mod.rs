//! The engine's view of the cluster during one turn of one Platform.
//!
//! Questions are answered from the shared caches, and the Platform follows whatever it asked about. What a cache
//! cannot answer is noted; [`Observer::answer`] then makes the requests, and the engine runs again.

mod answer;
mod find;
mod view;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use platform_api::Platform;
use platform_engine::ledger;
use platform_engine::object::{Kind, Object, ObjectKey};
use platform_engine::view::{Seen, Selection, Served};

pub use self::answer::PARALLEL;
use self::answer::{Listing, Question};
use crate::Context;
use crate::api::{Account, Api, ApiError, Endpoint};
use crate::cache::{Packed, Unpacked, Watch, WatchKey};
use crate::queue::{Key, Lane};
use crate::topics::Topic;

pub struct Observer<'a> {
    cx: &'a Arc<Context>,
    key: &'a Key,
    namespace: &'a str,
    name: &'a str,
    account: Option<Account>,
    /// What the Platform followed before this turn, sorted.
    followed_before: &'a [Topic],
    /// What it follows for as long as it exists.
    parts: [Topic; 2],
    /// The version at which each kind is read, where the steps name one.
    versions: HashMap<Kind, String>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    followed: HashSet<Topic>,
    /// One run of the engine gets the same answer each time it asks.
    round: Round,
    open: HashSet<Question>,
    failed: HashSet<Question>,
    troubles: HashMap<Kind, ApiError>,
    /// A watch has yet to finish its first list.
    starting: bool,
    watches: Vec<Arc<Watch>>,
    unpacked: Unpacked,
    /// Answers from the API server itself. They outrank the caches until the Platform is woken.
    live: HashMap<ObjectKey, Option<Arc<Object>>>,
    lists: HashMap<Listing, Vec<Arc<Object>>>,
    /// Objects that we deleted, with the last resource version that they had.
    deleted: HashMap<ObjectKey, u64>,
    /// Objects about which a cache has proved wrong.
    distrusted: HashSet<ObjectKey>,
    warnings: HashMap<String, Vec<Arc<Object>>>,
}

#[derive(Default)]
struct Round {
    served: HashMap<Kind, Served>,
    children: HashMap<ObjectKey, Seen>,
    named: HashMap<ObjectKey, Seen>,
    selections: HashMap<Selection, Option<Vec<Arc<Object>>>>,
}

impl<'a> Observer<'a> {
    pub fn new(
        cx: &'a Arc<Context>,
        key: &'a Key,
        platform: &Platform,
        followed_before: &'a [Topic],
        unpacked: Unpacked,
    ) -> Self {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        let account =
            platform.spec.service_account_name.as_ref().map(|it| Account::new(ledger::namespace(platform), it));
        let (parts, versions, notes) =
            (Topic::parts_of(key), HashMap::new(), Notes { unpacked, ..Notes::default() }.into());
        Self { cx, key, namespace, name, account, followed_before, parts, versions, notes }
    }

    /// The connection for this Platform's writes.
    pub fn api(&self) -> Api {
        self.cx.api.acting_as(self.account.as_ref())
    }

    /// Wakes the Platform when a topic is announced. Call it before looking, so that no change falls in between.
    pub fn follow(&self, topic: Topic) {
        let is_new = !self.parts.contains(&topic) && self.notes.lock().followed.insert(topic);
        if is_new && self.followed_before.binary_search(&topic).is_err() {
            self.cx.topics.follow(topic, self.key);
        }
    }

    /// Ends the turn, and gives what the Platform follows now. Only a complete turn shows what it no longer needs.
    pub fn finish(self, complete: bool) -> (Vec<Topic>, Unpacked) {
        let Notes { mut followed, mut unpacked, .. } = self.notes.into_inner();
        unpacked.forget_replaced();
        for topic in self.followed_before {
            if !complete {
                followed.insert(*topic);
            } else if !followed.contains(topic) {
                self.cx.topics.unfollow(*topic, self.key);
            }
        }
        let mut followed: Vec<_> = followed.into_iter().collect();
        followed.sort_unstable();
        (followed, unpacked)
    }

    /// Prepares a run of the engine.
    pub fn begin_round(&mut self, platform: &Platform) {
        self.notes.get_mut().round = Round::default();
        self.versions.clear();
        let steps = platform.status.iter().flat_map(|status| &status.steps);
        for object in steps.filter_map(|step| step.object.as_ref()) {
            let version = object.api_version.rsplit('/').next().unwrap_or_default();
            self.versions.entry(Kind::new(&object.api_version, &object.kind)).or_insert_with(|| version.into());
        }
    }

    /// Something has changed, so a cache may know better than an earlier answer.
    pub fn forget_answers(&mut self) {
        let notes = self.notes.get_mut();
        notes.live.clear();
        notes.lists.clear();
    }

    pub fn is_waiting_for_a_watch(&self) -> bool {
        self.notes.lock().starting
    }

    /// A lookup that failed in a way that waiting may mend.
    pub fn passing_trouble(&self) -> Option<ApiError> {
        self.notes.lock().troubles.values().find(|error| !error.is_forbidden()).cloned()
    }

    pub fn distrust(&self, key: &ObjectKey) {
        let mut notes = self.notes.lock();
        notes.live.remove(key);
        notes.deleted.remove(key);
        notes.distrusted.insert(key.clone());
    }

    pub fn deleted(&self, key: &ObjectKey, version: u64) {
        let mut notes = self.notes.lock();
        notes.live.remove(key);
        notes.deleted.insert(key.clone(), version);
    }

    /// Takes in the answer to a request that was sent at some time, and hands it on to the caches.
    pub fn learn(
        &self,
        endpoint: &Endpoint,
        key: &ObjectKey,
        object: Option<Arc<Object>>,
        sent_at: Instant,
        mark: Option<u64>,
    ) {
        let mut notes = self.notes.lock();
        let covers =
            |watch: &WatchKey| watch.endpoint == *endpoint && ["", &key.namespace].contains(&&*watch.namespace);
        for watch in notes.watches.iter().filter(|watch| covers(&watch.key)) {
            let changed = match (watch.key.label, &object) {
                (Some(_), Some(object)) => watch.labelled.lock().learn(object, sent_at),
                (Some(_), None) => continue,
                (None, _) => {
                    let topic = Topic::object(&key.kind, &key.namespace, &key.name);
                    [watch.named.lock().learn(topic, object.as_deref().map(Packed::of), mark), None]
                }
            };
            changed.into_iter().flatten().for_each(|it| self.cx.topics.announce_to_others(it, Lane::Step, self.key));
            watch.report_lag(&self.cx.queue);
        }
        notes.deleted.remove(key);
        notes.live.insert(key.clone(), object);
    }

    /// Where a kind is served, at a version if one is given.
    pub fn endpoint_at(&self, kind: &Kind, version: Option<&str>) -> Option<Endpoint> {
        self.endpoint(kind).ok().map(|it| Endpoint { version: version.map_or(it.version, Into::into), ..it })
    }
}
