//! Finding objects in the shared caches, within the rights of the Platform's account.

use std::sync::Arc;

use platform_api::names;
use platform_engine::kinds;
use platform_engine::object::{Kind, Object, ObjectKey};
use platform_engine::view::{Selection, Served, View};

use super::Observer;
use super::answer::{Listing, Question};
use crate::api::{Account, ApiError, Endpoint, version_of};
use crate::cache::{Health, Known, Packed, Watch, WatchKey};
use crate::rights::Right;
use crate::topics::Topic;

/// Why there is no object to give.
pub enum Lack {
    Unknown,
    NoSuchKind,
}

pub type Found<T> = Result<T, Lack>;
type Objects = Vec<Arc<Object>>;

impl Observer<'_> {
    pub(super) fn endpoint(&self, kind: &Kind) -> Found<Endpoint> {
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

    pub(super) fn ask(&self, question: Question) -> Lack {
        let mut notes = self.notes.lock();
        if !notes.failed.contains(&question) {
            notes.open.insert(question);
        }
        Lack::Unknown
    }

    pub(super) fn troubled(&self, kind: &Kind, error: ApiError) -> Lack {
        self.notes.lock().troubles.insert(kind.clone(), error);
        Lack::Unknown
    }

    /// Whose rights decide on reading an object. What only serves to judge the Platform's own steps is read with ours.
    pub(super) fn reader(&self, key: &ObjectKey) -> Option<&Account> {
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
        self.notes.lock().unpacked.get(packed)
    }

    /// The watch for a selection, and a list to use in its place if it has skipped that part.
    fn labelled(
        &self,
        endpoint: &Endpoint,
        namespace: &str,
        label: &'static str,
        value: &str,
    ) -> Found<(Arc<Watch>, Option<Objects>)> {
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

    pub(super) fn find_live(&self, key: &ObjectKey) -> Found<Option<Arc<Object>>> {
        let endpoint = self.endpoint(&key.kind)?;
        let notes = self.notes.lock();
        let answer = notes.live.get(key).cloned().or_else(|| notes.deleted.contains_key(key).then_some(None));
        drop(notes);
        answer.ok_or_else(|| self.ask(Question::Read(endpoint, key.clone(), None)))
    }

    pub(super) fn find_child(&self, key: &ObjectKey) -> Found<Option<Arc<Object>>> {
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

    pub(super) fn find_named(&self, key: &ObjectKey) -> Found<Option<Arc<Object>>> {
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

    pub(super) fn find_all(&self, selection: &Selection) -> Found<Objects> {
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
        let is_gone = |it: &Object| notes.deleted.get(&it.key()).is_some_and(|last| version_of(&it.json) <= *last);
        found.retain(|object| object.label(label) == Some(value) && (notes.deleted.is_empty() || !is_gone(object)));
        found.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(found)
    }
}
