//! Finding objects in the shared caches, within the rights of the Platform's account.

use std::sync::Arc;

use platform_api::names;
use platform_engine::kube::{Kind, Object, ObjectKey, Selection, Served, View, kinds};

use super::lookup::{Lookup, Miss};
use super::{CacheView, Objects};
use crate::client::{Account, Endpoint};
use crate::queue::Dependency;
use crate::watch::objects::{Known, Packed, Watch, WatchKey};
use crate::watch::{Query, Right, SyncState, version_of};

pub type Found<T> = Result<T, Miss>;

impl CacheView<'_> {
    /// Where a kind is served: at `version`, else at the one that the Platform's steps use, else at the preferred one.
    pub fn endpoint(&self, kind: &Kind, version: Option<&str>) -> Found<Endpoint> {
        match self.served(kind) {
            Served::Unknown => Err(Miss::Unknown),
            Served::Missing => Err(Miss::NoSuchKind),
            Served::As(info) => {
                let in_use = self.snapshot.versions.get(kind).filter(|version| info.versions.contains(version));
                let default = in_use.or(info.versions.first()).ok_or(Miss::NoSuchKind)?;
                Ok(Endpoint::new(kind.clone(), version.unwrap_or(default), &info.plural))
            }
        }
    }

    pub(super) fn find_child(&self, key: &ObjectKey) -> Found<Option<Arc<Object>>> {
        let endpoint = self.endpoint(&key.kind, None)?;
        self.authorize(self.account.as_ref(), &endpoint, &key.namespace, "")?;
        let (kind, namespace) = (key.kind.clone(), key.namespace.clone());
        let children = Selection { kind, namespace, label: names::PLATFORM, value: self.name.into() };
        let watch = self.watch_for(&endpoint, &children)?;
        let listed = self.list_if_incomplete(&watch, &children)?;
        let cached = watch.labelled.lock().get(&key.namespace, &key.name);
        let reader = self.account.as_ref();
        match (listed, cached) {
            (_, cached) if self.knows_better(key, cached.as_ref().map_or(0, |it| it.packed.version)) => {
                self.find_live(key, reader)
            }
            (Some(listed), _) => Ok(listed.into_iter().find(|object| object.name() == key.name)),
            (None, None) => Ok(None),
            (None, Some(entry)) => {
                // The object may be another Platform's child, whose changes would not queue this one otherwise.
                self.track(entry.selection);
                self.unpack_or_fetch(key, entry.packed, reader)
            }
        }
    }

    /// `reader` is the account whose rights decide; `None` for the controller's.
    pub(super) fn find_named(&self, key: &ObjectKey, reader: Option<&Account>) -> Found<Option<Arc<Object>>> {
        let endpoint = self.endpoint(&key.kind, None)?;
        self.authorize(reader, &endpoint, &key.namespace, &key.name)?;
        let dependency = Dependency::object(&key.kind, &key.namespace, &key.name);
        self.track(dependency);
        let cached = self.watch(&endpoint, &key.namespace, None)?.named.lock().get(dependency);
        let version = if let Known::Present(packed) = &cached.known { packed.version } else { 0 };
        match cached.known {
            _ if self.knows_better(key, version) => self.find_live(key, reader),
            Known::Present(packed) => self.unpack_or_fetch(key, packed, reader),
            Known::Absent => Ok(None),
            Known::Nothing => {
                Err(self.miss(&key.kind, Lookup::Get(endpoint, key.clone(), reader.cloned(), Some(cached.epoch))))
            }
        }
    }

    pub(super) fn find_live(&self, key: &ObjectKey, reader: Option<&Account>) -> Found<Option<Arc<Object>>> {
        let endpoint = self.endpoint(&key.kind, None)?;
        let reads = self.reads.lock();
        let response = reads.live.get(key).cloned().or_else(|| reads.deleted.contains_key(key).then_some(None));
        drop(reads);
        response.ok_or_else(|| self.miss(&key.kind, Lookup::Get(endpoint, key.clone(), reader.cloned(), None)))
    }

    pub(super) fn find_all(&self, selection: &Selection) -> Found<Objects> {
        let Selection { kind, namespace, label, value } = selection;
        let endpoint = self.endpoint(kind, None)?;
        // What operators make below the Platform's children, such as pods, only serves readiness: it needs no right.
        let is_below_children = *label != names::PLATFORM && namespace == self.namespace;
        self.authorize(self.account.as_ref().filter(|_| !is_below_children), &endpoint, namespace, "")?;
        let query = || Query::new(endpoint.clone(), namespace, &format!("{label}={value}"));
        let mut found = if *kind == kinds::SECRET {
            self.listed(query(), |query| Lookup::List(query, self.account.clone()))?
        } else {
            let watch = self.watch_for(&endpoint, selection)?;
            let cached = || {
                let packed = watch.labelled.lock().select(Dependency::selection(kind, namespace, label, value));
                packed.into_iter().map(|packed| self.unpack(packed)).collect::<Option<Objects>>()
            };
            match self.list_if_incomplete(&watch, selection)?.or_else(cached) {
                Some(found) => found,
                None => self.listed(query(), |query| Lookup::List(query, watch.key.account.clone()))?,
            }
        };
        let deleted = &self.reads.lock().deleted;
        let is_gone = |it: &Object| deleted.get(&it.key()).is_some_and(|last| version_of(&it.json) <= *last);
        found.retain(|object| object.label(label) == Some(value) && (deleted.is_empty() || !is_gone(object)));
        found.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(found)
    }

    fn authorize(&self, account: Option<&Account>, endpoint: &Endpoint, namespace: &str, name: &str) -> Found<()> {
        let Some(account) = account else { return Ok(()) };
        let (group, resource) = (endpoint.kind.group.to_string(), endpoint.plural.to_string());
        let right = Right { account: account.clone(), group, resource, namespace: namespace.into(), name: name.into() };
        match self.cache.access_reviews.check(&right) {
            Some(result) => result.map_err(|error| self.record_error(&endpoint.kind, error)),
            None => Err(self.miss(&endpoint.kind, Lookup::Review(right))),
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
        let ours = key(if self.cache.options.is_cluster_wide() { "" } else { namespace }, None);
        let start = |key: &WatchKey| {
            self.track(key.dependency());
            self.cache.watch(key)
        };
        let is_forbidden = |it: &Watch| matches!(&*it.sync.lock(), SyncState::Failed(error) if error.is_forbidden());
        let watch = match self.account.as_ref().map(|account| key(namespace, Some(account.clone()))) {
            Some(theirs) if self.cache.objects.is_watched(&theirs) || is_forbidden(&start(&ours)) => start(&theirs),
            _ => start(&ours),
        };
        let sync = watch.sync.lock().clone();
        match sync {
            SyncState::Synced => {
                let watches = &mut self.reads.lock().watches;
                watches.extend((!watches.iter().any(|known| Arc::ptr_eq(known, &watch))).then(|| watch.clone()));
                Ok(watch)
            }
            SyncState::Failed(error) => Err(self.record_error(&endpoint.kind, error)),
            SyncState::Pending => {
                self.reads.lock().awaits_sync = true;
                Err(Miss::Unknown)
            }
        }
    }

    fn watch_for(&self, endpoint: &Endpoint, selection: &Selection) -> Found<Arc<Watch>> {
        let Selection { kind, namespace, label, value } = selection;
        self.track(Dependency::partition(namespace, label, value));
        self.track(Dependency::selection(kind, namespace, label, value));
        self.watch(endpoint, namespace, Some(label))
    }

    /// A list to use in place of the watch's store, if that has missed events of the selection's partition.
    fn list_if_incomplete(&self, watch: &Watch, selection: &Selection) -> Found<Option<Objects>> {
        let Selection { namespace, label, value, .. } = selection;
        let incomplete = watch.labelled.lock().incomplete(Dependency::partition(namespace, label, value));
        let Some(incomplete) = incomplete else { return Ok(None) };
        let labels = if *label == names::PLATFORM { format!("{label}={value}") } else { label.to_string() };
        let query = Query::new(watch.key.endpoint.clone(), namespace, &labels);
        self.listed(query, |query| Lookup::Fill(query, watch.key.clone(), incomplete)).map(Some)
    }

    fn listed(&self, query: Query, lookup: impl FnOnce(Query) -> Lookup) -> Found<Objects> {
        let listed = self.reads.lock().lists.get(&query).cloned();
        listed.ok_or_else(|| self.miss(&query.endpoint.kind, lookup(query.clone())))
    }

    /// Whether what this reconcile's own requests have shown of an object overrides the cache.
    fn knows_better(&self, key: &ObjectKey, cached_version: u64) -> bool {
        let reads = self.reads.lock();
        let is_deleted = reads.deleted.get(key).is_some_and(|version| cached_version <= *version);
        is_deleted || reads.live.contains_key(key) || reads.uncached.contains(key)
    }

    fn unpack_or_fetch(
        &self,
        key: &ObjectKey,
        packed: Arc<Packed>,
        reader: Option<&Account>,
    ) -> Found<Option<Arc<Object>>> {
        self.unpack(packed).map_or_else(|| self.find_live(key, reader), |object| Ok(Some(object)))
    }
}
