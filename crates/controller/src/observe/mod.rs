//! The engine's view of the cluster during one turn of one Platform.
//!
//! Questions are answered from the shared caches, and the Platform follows whatever it asked about. What a cache
//! cannot answer is noted; [`Observer::answer`] then makes the requests, and the engine runs again.

mod answer;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use platform_api::{Platform, names};
use platform_engine::object::{Kind, Object, ObjectKey};
use platform_engine::view::{Seen, Selection, Served, Trouble, View};
use platform_engine::{kinds, ledger};
use serde_json::Value;

pub use self::answer::PARALLEL;
use self::answer::{Listing, Question};
use crate::Context;
use crate::api::{Account, Api, ApiError, Endpoint};
use crate::cache::{Health, Known, Packed, Watch, WatchKey};
use crate::queue::Key;
use crate::rights::Right;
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
    /// By address. Holding the packed form keeps the address from being used again.
    unpacked: HashMap<usize, (Arc<Packed>, Arc<Object>)>,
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

/// Why there is no object to give.
enum Lack {
    Unknown,
    NoSuchKind,
}

type Found<T> = Result<T, Lack>;

impl<'a> Observer<'a> {
    pub fn new(cx: &'a Arc<Context>, key: &'a Key, platform: &Platform, followed_before: &'a [Topic]) -> Self {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        let account =
            platform.spec.service_account_name.as_ref().map(|it| Account::new(ledger::namespace(platform), it));
        let (parts, versions, notes) = (Topic::parts_of(key), HashMap::new(), Mutex::default());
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
    pub fn finish(self, complete: bool) -> Vec<Topic> {
        let mut followed = self.notes.into_inner().followed;
        for topic in self.followed_before {
            if !complete {
                followed.insert(*topic);
            } else if !followed.contains(topic) {
                self.cx.topics.unfollow(*topic, self.key);
            }
        }
        let mut followed: Vec<_> = followed.into_iter().collect();
        followed.sort_unstable();
        followed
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
            match (watch.key.label, &object) {
                (Some(_), Some(object)) => watch.labelled.lock().learn(object, sent_at),
                (Some(_), None) => {}
                (None, _) => {
                    let topic = Topic::object(&key.kind, &key.namespace, &key.name);
                    watch.named.lock().learn(topic, object.as_deref().map(Packed::of), mark);
                }
            }
        }
        notes.deleted.remove(key);
        notes.live.insert(key.clone(), object);
    }

    /// Where a kind is served, at a version if one is given.
    pub fn endpoint_at(&self, kind: &Kind, version: Option<&str>) -> Option<Endpoint> {
        self.endpoint(kind).ok().map(|it| Endpoint { version: version.map_or(it.version, Into::into), ..it })
    }

    fn endpoint(&self, kind: &Kind) -> Found<Endpoint> {
        match self.served(kind) {
            Served::Unknown => Err(Lack::Unknown),
            Served::Missing => Err(Lack::NoSuchKind),
            Served::As(info) => {
                let named = self.versions.get(kind).filter(|version| info.versions.contains(version));
                let version = named.or(info.versions.first()).ok_or(Lack::NoSuchKind)?;
                Ok(Endpoint::new(kind.clone(), version, &info.plural))
            }
        }
    }

    fn ask(&self, question: Question) -> Lack {
        let mut notes = self.notes.lock();
        if !notes.failed.contains(&question) {
            notes.open.insert(question);
        }
        Lack::Unknown
    }

    fn troubled(&self, kind: &Kind, error: ApiError) -> Lack {
        self.notes.lock().troubles.insert(kind.clone(), error);
        Lack::Unknown
    }

    /// Whose rights decide on reading an object. What only serves to judge the Platform's own steps is read with ours.
    fn reader(&self, key: &ObjectKey) -> Option<&Account> {
        self.account.as_ref().filter(|_| key.kind != kinds::STORAGE_CLASS)
    }

    fn permit(&self, account: Option<&Account>, endpoint: &Endpoint, namespace: &str, name: &str) -> Found<()> {
        let Some(account) = account else { return Ok(()) };
        let (group, resource) = (endpoint.kind.group.to_string(), endpoint.plural.clone());
        let right = Right { account: account.clone(), group, resource, namespace: namespace.into(), name: name.into() };
        match self.cx.rights.allows(&right) {
            Some(true) => Ok(()),
            Some(false) => Err(self.troubled(&endpoint.kind, right.refusal())),
            None => Err(self.ask(Question::Review(endpoint.kind.clone(), right))),
        }
    }

    /// The shared watch that covers a namespace or, if our role may not have one, a watch as the Platform's account.
    fn watch(&self, endpoint: &Endpoint, namespace: &str, label: Option<&'static str>) -> Found<Arc<Watch>> {
        let key = |namespace: &str, account| WatchKey {
            endpoint: endpoint.clone(),
            namespace: namespace.into(),
            label,
            account,
        };
        let ours = key(if self.cx.options.watch_namespace.is_empty() { "" } else { namespace }, None);
        let theirs = self.account.as_ref().map(|account| key(namespace, Some(account.clone())));
        let start = |key: &WatchKey| {
            self.follow(key.topic());
            self.cx.cache.watch(self.cx, key)
        };
        let watch = match theirs {
            Some(theirs) if self.cx.cache.has(&theirs) => start(&theirs),
            Some(theirs) => Some(start(&ours))
                .filter(|ours| !matches!(ours.health(), Health::Failed(error) if error.is_forbidden()))
                .unwrap_or_else(|| start(&theirs)),
            None => start(&ours),
        };
        let mut notes = self.notes.lock();
        match watch.health() {
            Health::Starting => notes.starting = true,
            Health::Failed(error) => drop(notes.troubles.insert(endpoint.kind.clone(), error)),
            Health::Live => {
                if !notes.watches.iter().any(|known| Arc::ptr_eq(known, &watch)) {
                    notes.watches.push(watch.clone());
                }
                return Ok(watch);
            }
        }
        Err(Lack::Unknown)
    }

    fn unpack(&self, packed: Arc<Packed>) -> Arc<Object> {
        let mut notes = self.notes.lock();
        notes.unpacked.entry(Arc::as_ptr(&packed).addr()).or_insert_with(|| (packed.clone(), packed.unpack())).1.clone()
    }

    /// The watch for a selection, and a list to use in its place if it has skipped that part.
    fn labelled(
        &self,
        endpoint: &Endpoint,
        namespace: &str,
        label: &'static str,
        value: &str,
    ) -> Found<(Arc<Watch>, Option<Vec<Arc<Object>>>)> {
        let part = Topic::part(namespace, label, value);
        self.follow(part);
        self.follow(Topic::selection(&endpoint.kind, namespace, label, value));
        let watch = self.watch(endpoint, namespace, Some(label))?;
        let Some(gap) = watch.labelled.lock().gap(part) else { return Ok((watch.clone(), None)) };
        let labels = if label == names::PLATFORM { format!("{label}={value}") } else { label.into() };
        let listing = Listing { endpoint: endpoint.clone(), namespace: namespace.into(), labels };
        let listed = self.notes.lock().lists.get(&listing).cloned();
        let listed = listed.ok_or_else(|| self.ask(Question::Fill(listing, watch.key.clone(), gap)))?;
        Ok((watch, Some(listed)))
    }

    /// What the API server has said of an object in this turn, if that settles it.
    fn answered(&self, key: &ObjectKey, cached_version: u64) -> Option<Found<Option<Arc<Object>>>> {
        let notes = self.notes.lock();
        if let Some(answer) = notes.live.get(key) {
            return Some(Ok(answer.clone()));
        }
        if notes.deleted.get(key).is_some_and(|version| cached_version <= *version) {
            return Some(Ok(None));
        }
        let distrusted = notes.distrusted.contains(key);
        drop(notes);
        distrusted.then(|| self.find_live(key))
    }

    fn find_live(&self, key: &ObjectKey) -> Found<Option<Arc<Object>>> {
        let endpoint = self.endpoint(&key.kind)?;
        let notes = self.notes.lock();
        let answer = notes.live.get(key).cloned().or_else(|| notes.deleted.contains_key(key).then_some(None));
        drop(notes);
        answer.ok_or_else(|| self.ask(Question::Read(endpoint, key.clone(), None)))
    }

    fn find_child(&self, key: &ObjectKey) -> Found<Option<Arc<Object>>> {
        let endpoint = self.endpoint(&key.kind)?;
        self.permit(self.account.as_ref(), &endpoint, &key.namespace, "")?;
        let (watch, listed) = self.labelled(&endpoint, &key.namespace, names::PLATFORM, self.name)?;
        let cached = watch.labelled.lock().get(&key.namespace, &key.name);
        if let Some(answer) = self.answered(key, cached.as_ref().map_or(0, |(_, packed)| packed.version)) {
            return answer;
        }
        Ok(match listed {
            Some(listed) => listed.into_iter().find(|object| object.name() == key.name),
            None => cached.map(|(selection, packed)| {
                // It may be another Platform's.
                self.follow(selection);
                self.unpack(packed)
            }),
        })
    }

    fn find_named(&self, key: &ObjectKey) -> Found<Option<Arc<Object>>> {
        let endpoint = self.endpoint(&key.kind)?;
        self.permit(self.reader(key), &endpoint, &key.namespace, &key.name)?;
        let topic = Topic::object(&key.kind, &key.namespace, &key.name);
        self.follow(topic);
        let (known, mark) = self.watch(&endpoint, &key.namespace, None)?.named.lock().get(topic);
        let version = if let Known::Present(packed) = &known { packed.version } else { 0 };
        self.answered(key, version).unwrap_or_else(|| match known {
            Known::Present(packed) => Ok(Some(self.unpack(packed))),
            Known::Absent => Ok(None),
            Known::Nothing => Err(self.ask(Question::Read(endpoint, key.clone(), Some(mark)))),
        })
    }

    fn find_all(&self, selection: &Selection) -> Found<Vec<Arc<Object>>> {
        let Selection { kind, namespace, label, value } = selection;
        let endpoint = self.endpoint(kind)?;
        let is_evidence = *label != names::PLATFORM && namespace == self.namespace;
        self.permit(self.account.as_ref().filter(|_| !is_evidence), &endpoint, namespace, "")?;
        let mut found = if *kind == kinds::SECRET {
            let listing = Listing { endpoint, namespace: namespace.clone(), labels: format!("{label}={value}") };
            let listed = self.notes.lock().lists.get(&listing).cloned();
            listed.ok_or_else(|| self.ask(Question::List(listing)))?
        } else {
            let (watch, listed) = self.labelled(&endpoint, namespace, label, value)?;
            listed.unwrap_or_else(|| {
                let packed = watch.labelled.lock().select(Topic::selection(kind, namespace, label, value));
                packed.into_iter().map(|packed| self.unpack(packed)).collect()
            })
        };
        let notes = self.notes.lock();
        let is_gone =
            |it: &Object| notes.deleted.get(&it.key()).is_some_and(|last| crate::api::version_of(&it.json) <= *last);
        found.retain(|object| object.label(label) == Some(value) && (notes.deleted.is_empty() || !is_gone(object)));
        found.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(found)
    }

    fn once<K: Clone + Eq + std::hash::Hash, V: Clone>(
        &self,
        memo: fn(&mut Round) -> &mut HashMap<K, V>,
        key: &K,
        find: impl FnOnce() -> V,
    ) -> V {
        let known = memo(&mut self.notes.lock().round).get(key).cloned();
        known.unwrap_or_else(|| {
            let found = find();
            memo(&mut self.notes.lock().round).insert(key.clone(), found.clone());
            found
        })
    }
}

fn seen(found: Found<Option<Arc<Object>>>) -> Seen {
    match found {
        Ok(Some(object)) => Seen::Present(object),
        Ok(None) | Err(Lack::NoSuchKind) => Seen::Absent,
        Err(Lack::Unknown) => Seen::Unknown,
    }
}

impl View for Observer<'_> {
    fn served(&self, kind: &Kind) -> Served {
        self.once(
            |round| &mut round.served,
            kind,
            || {
                self.follow(Topic::api_group(&kind.group));
                let served = self.cx.discovery.served(kind);
                if matches!(served, Served::Unknown) {
                    self.ask(Question::Discover(kind.clone()));
                }
                served
            },
        )
    }

    fn child(&self, key: &ObjectKey) -> Seen {
        // A watch by label would carry the values.
        if key.kind == kinds::SECRET {
            return self.get(key);
        }
        self.once(|round| &mut round.children, key, || seen(self.find_child(key)))
    }

    fn get(&self, key: &ObjectKey) -> Seen {
        self.once(|round| &mut round.named, key, || seen(self.find_named(key)))
    }

    fn read(&self, key: &ObjectKey) -> Seen {
        seen(self.find_live(key))
    }

    fn select(&self, selection: &Selection) -> Option<Vec<Arc<Object>>> {
        self.once(
            |round| &mut round.selections,
            selection,
            || match self.find_all(selection) {
                Ok(found) => Some(found),
                Err(Lack::NoSuchKind) => Some(Vec::new()),
                Err(Lack::Unknown) => None,
            },
        )
    }

    fn warnings(&self, about: &Object) -> Option<Vec<Arc<Object>>> {
        let known = self.notes.lock().warnings.get(about.uid()).cloned();
        if known.is_none() {
            self.ask(Question::Warnings { namespace: about.namespace().into(), uid: about.uid().into() });
        }
        known
    }

    fn schema(&self, kind: &Kind, version: &str) -> Option<Arc<Value>> {
        let endpoint = match self.endpoint(kind) {
            Ok(endpoint) if kind.group.contains('.') => Endpoint { version: version.into(), ..endpoint },
            Ok(_) | Err(Lack::NoSuchKind) => return Some(Arc::default()),
            Err(Lack::Unknown) => return None,
        };
        let known = self.cx.discovery.schema(kind, version);
        if known.is_none() {
            self.ask(Question::Schema(endpoint));
        }
        known
    }

    fn trouble(&self, kind: &Kind) -> Option<Trouble> {
        let notes = self.notes.lock();
        notes
            .troubles
            .get(kind)
            .map(|error| Trouble { forbidden: error.is_forbidden(), message: error.message.clone() })
    }
}
