//! The engine's [`View`] trait.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use platform_api::Platform;
use platform_engine::kube::{Kind, LoadedModule, Object, ObjectKey, Seen, Selection, Served, Trouble, View, kinds};
use serde_json::Value;

use super::find::Found;
use super::lookup::{Lookup, Miss};
use super::{CacheView, Objects, Readers};
use crate::client::MODULES;
use crate::queue::Dependency;
use crate::watch::modules;

/// The answers given to one run of the engine. Watches go on changing the caches, and a plan must not see two states.
#[derive(Default)]
pub struct Snapshot {
    /// The version at which each kind is read, where the Platform's steps name one.
    pub(super) versions: HashMap<Kind, String>,
    readers: Option<Mutex<Readers>>,
    served: Mutex<HashMap<Kind, Served>>,
    children: Mutex<HashMap<ObjectKey, Seen>>,
    named: Mutex<HashMap<ObjectKey, Seen>>,
    evidence: Mutex<HashMap<ObjectKey, Seen>>,
    selections: Mutex<HashMap<Selection, Option<Objects>>>,
}

impl Snapshot {
    /// It adds to `readers`, if given, which component asks what.
    pub fn new(platform: &Platform, readers: Option<Readers>) -> Self {
        let mut versions = HashMap::new();
        let mut objects =
            Vec::from_iter(platform.status.iter().flat_map(|it| &it.steps).filter_map(|it| it.object.as_ref()));
        objects.dedup_by(|a, b| (&a.kind, &a.api_version) == (&b.kind, &b.api_version));
        for object in objects {
            let version = object.api_version.rsplit('/').next().unwrap_or_default();
            versions.entry(Kind::new(&object.api_version, &object.kind)).or_insert_with(|| version.into());
        }
        Self { versions, readers: readers.map(Mutex::new), ..Self::default() }
    }

    pub fn take_readers(&mut self) -> Option<Readers> {
        self.readers.take().map(Mutex::into_inner)
    }

    fn note(&self, read: impl FnOnce() -> Dependency) {
        self.readers.as_ref().inspect(|readers| readers.lock().note(read()));
    }

    fn note_object(&self, key: &ObjectKey) {
        self.note(|| Dependency::object(&key.kind, &key.namespace, &key.name));
    }

    pub(super) fn answers_about(&self, key: &ObjectKey) -> impl Iterator<Item = Arc<Object>> {
        [&self.children, &self.named].into_iter().filter_map(|answers| answers.lock().get(key)?.object().cloned())
    }
}

fn once<K: Clone + Eq + Hash, V: Clone>(answers: &Mutex<HashMap<K, V>>, key: &K, find: impl FnOnce() -> V) -> V {
    let mut answers = answers.lock();
    answers.get(key).cloned().unwrap_or_else(|| answers.entry(key.clone()).or_insert(find()).clone())
}

fn seen(found: Found<Option<Arc<Object>>>) -> Seen {
    match found {
        Ok(Some(object)) => Seen::Present(object),
        Ok(None) | Err(Miss::NoSuchKind) => Seen::Absent,
        Err(Miss::Unknown) => Seen::Unknown,
    }
}

impl View for CacheView<'_> {
    fn served(&self, kind: &Kind) -> Served {
        once(&self.snapshot.served, kind, || {
            self.track(Dependency::api_group(&kind.group));
            let served = self.cache.discovery.served(kind);
            if matches!(served, Served::Unknown) {
                self.miss(kind, Lookup::Discover(kind.clone()));
            }
            served
        })
    }

    fn child(&self, key: &ObjectKey) -> Seen {
        self.snapshot.note_object(key);
        // Secrets are watched by metadata only. The watch of children would bring every value into the process.
        if key.kind == kinds::SECRET {
            return self.get(key);
        }
        once(&self.snapshot.children, key, || seen(self.find_child(key)))
    }

    fn get(&self, key: &ObjectKey) -> Seen {
        self.snapshot.note_object(key);
        once(&self.snapshot.named, key, || seen(self.find_named(key, self.account.as_ref())))
    }

    fn evidence(&self, key: &ObjectKey) -> Seen {
        self.snapshot.note_object(key);
        once(&self.snapshot.evidence, key, || seen(self.find_named(key, None)))
    }

    fn read(&self, key: &ObjectKey) -> Seen {
        self.snapshot.note_object(key);
        // Teardown asks whether the Platform's namespace is terminating. By then the account may have lost its rights,
        // so that is read with the controller's. No expression sees the answer to a live read.
        let is_own_namespace = key.kind == kinds::NAMESPACE && key.name == self.namespace;
        seen(self.find_live(key, self.account.as_ref().filter(|_| !is_own_namespace)))
    }

    fn select(&self, selection: &Selection) -> Option<Objects> {
        let Selection { kind, namespace, label, value } = selection;
        self.snapshot.note(|| Dependency::selection(kind, namespace, label, value));
        once(&self.snapshot.selections, selection, || match self.find_all(selection) {
            Err(Miss::NoSuchKind) => Some(Vec::new()),
            found => found.ok(),
        })
    }

    fn warnings(&self, about: &Object) -> Option<Objects> {
        let known = self.reads.lock().warnings.get(about.uid()).cloned();
        if known.is_none() {
            self.miss(&kinds::EVENT, Lookup::Warnings { namespace: about.namespace().into(), uid: about.uid().into() });
        }
        known
    }

    fn schema(&self, kind: &Kind, version: &str) -> Option<Arc<Value>> {
        let endpoint = match self.endpoint(kind, Some(version)) {
            // The group of a CRD always has a dot.
            Ok(endpoint) if kind.group.contains('.') => endpoint,
            Ok(_) | Err(Miss::NoSuchKind) => return Some(Arc::default()),
            Err(Miss::Unknown) => return None,
        };
        self.cache.discovery.schema(&endpoint).ok_or_else(|| self.miss(kind, Lookup::Schema(endpoint))).ok()
    }

    fn module(&self, sha256: &str) -> Option<LoadedModule> {
        self.track(modules::dependency(sha256));
        let fetched = self.reads.lock().modules.get(sha256).cloned();
        let known = fetched.or_else(|| self.cache.modules.get(sha256));
        known.ok_or_else(|| self.miss(&MODULES.kind, Lookup::Module(sha256.into()))).ok()
    }

    fn focus(&self, component: Option<usize>) {
        self.snapshot.readers.as_ref().inspect(|readers| readers.lock().focus = component);
    }

    fn trouble(&self, kind: &Kind) -> Option<Trouble> {
        let error = self.reads.lock().errors.get(kind)?.clone();
        Some(Trouble { forbidden: error.is_forbidden(), message: error.message })
    }
}
