//! Children, and every other object that a reconcile reads, through watches that all Platforms share.
//!
//! A watch starts when a reconcile first needs it, and stops when no Platform depends on it.

mod labelled;
mod named;
mod packed;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;

pub use self::labelled::{Incomplete, Labelled};
pub use self::named::{Epoch, Known, Named};
pub use self::packed::{Packed, Unpacked, sanitize, trim_pod};
use super::{Cache, Event, Query, Raw, Running, SyncState, list_watch};
use crate::client::{Account, Endpoint};
use crate::queue::{Backoff, Dependency, Tracker};

/// For how long a synced watch outlasts a 403. An API server that has just started answers so until it has read RBAC.
const FORBIDDEN_GRACE: Duration = Duration::from_secs(10);
/// A watch without events gives no sign that it has recovered, so this long without an error counts as one.
const RECOVERED_AFTER: Duration = Duration::from_secs(20);

/// What tells one watch from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WatchKey {
    pub endpoint: Endpoint,
    /// Empty for the whole cluster.
    pub namespace: String,
    /// The label key that its objects carry; `None` for objects that are asked for by name.
    pub label: Option<&'static str>,
    /// Whose rights it uses, if not ours.
    pub account: Option<Account>,
}

impl WatchKey {
    /// Changes when the watch has listed, or has failed.
    pub fn dependency(&self) -> Dependency {
        Dependency::of(("watch", self))
    }
}

/// One watch. It fills `labelled` if its key has a label, and `named` otherwise.
pub struct Watch {
    pub key: WatchKey,
    pub labelled: Mutex<Labelled>,
    pub named: Mutex<Named>,
    pub sync: Mutex<SyncState>,
    relist: Notify,
}

/// What a watch event says of its object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EventType {
    Applied,
    Deleted,
}

#[derive(Default)]
pub struct Objects {
    watches: Mutex<HashMap<WatchKey, Running<Watch>>>,
}

impl Objects {
    pub fn is_watched(&self, key: &WatchKey) -> bool {
        self.watches.lock().contains_key(key)
    }

    pub fn watch_count(&self) -> usize {
        self.watches.lock().len()
    }

    /// Stops the failed watches of a group, so that the next reconcile starts them again without their backoff.
    pub fn stop_failed_watches(&self, group: &str) {
        let has_failed = |watch: &Watch| matches!(*watch.sync.lock(), SyncState::Failed(_));
        self.watches.lock().retain(|key, it| key.endpoint.kind.group != group || !has_failed(&it.store));
    }

    /// Lists a kind's objects again. For a second after its CRD has changed, an open watch prunes objects by the old
    /// schema, and it never sends those versions again with their new fields.
    pub fn relist(&self, group: &str, plural: &str) {
        for (WatchKey { endpoint, label, .. }, running) in self.watches.lock().iter() {
            if label.is_some() && endpoint.kind.group == group && endpoint.plural == plural {
                running.store.relist.notify_one();
            }
        }
    }

    /// Drops the watches and objects that no Platform depends on.
    pub fn sweep(&self, tracker: &Tracker) {
        self.watches.lock().retain(|key, _| tracker.is_tracked(key.dependency()));
        let watches: Vec<_> = self.watches.lock().values().map(|it| it.store.clone()).collect();
        for watch in watches {
            watch.labelled.lock().sweep(|partition| tracker.is_tracked(partition));
            watch.named.lock().sweep(|object| tracker.is_tracked(object));
        }
    }
}

impl Cache {
    /// A shared watch, started if need be. Track its dependency first, or a sweep may stop it at any time.
    pub fn watch(self: &Arc<Self>, key: &WatchKey) -> Arc<Watch> {
        let mut watches = self.objects.watches.lock();
        if let Some(running) = watches.get(key) {
            return running.store.clone();
        }
        let watch = Arc::new(Watch {
            key: key.clone(),
            labelled: Labelled::new(key.endpoint.clone(), key.label.unwrap_or_default()).into(),
            named: Named::new(key.endpoint.kind.clone()).into(),
            sync: SyncState::Pending.into(),
            relist: Notify::new(),
        });
        let _task = JoinSet::from_iter([self.clone().run_watch(watch.clone())]);
        watches.insert(key.clone(), Running { store: watch.clone(), _task });
        watch
    }

    async fn run_watch(self: Arc<Self>, watch: Arc<Watch>) {
        let WatchKey { endpoint, namespace, label, account } = &watch.key;
        let query = Query::new(endpoint.clone(), namespace, label.unwrap_or_default());
        let query = Query { metadata_only: label.is_none(), ..query };
        let client = self.client.impersonating(account.as_ref());
        let (mut events, mut next_store) = (list_watch(&client, &query), None);
        let (mut backoff, mut forbidden_since, mut failed_at) = (Backoff::default(), None, Instant::now());
        loop {
            let event = tokio::select! {
                event = events.next() => event,
                () = watch.relist.notified() => {
                    events = list_watch(&client, &query);
                    continue;
                }
            };
            let error = match event {
                None => return,
                Some(Err(error)) => error,
                Some(Ok(event)) => {
                    self.on_object_event(&watch, &mut next_store, event);
                    self.report_lag(&watch);
                    continue;
                }
            };
            if std::mem::replace(&mut failed_at, Instant::now()).elapsed() > RECOVERED_AFTER {
                (backoff.failures, forbidden_since) = (0, None);
            }
            tracing::debug!(kind = %endpoint.kind, %error, "a watch failed");
            if error.is_not_found() {
                self.discovery.invalidate(&endpoint.kind.group);
            }
            let revoked = error.is_forbidden() && forbidden_since.get_or_insert(failed_at).elapsed() > FORBIDDEN_GRACE;
            // Through any other failure a synced store stays in use. It may be stale, but writes carry preconditions.
            if *watch.sync.lock() != SyncState::Synced || revoked || error.is_not_found() {
                let before = std::mem::replace(&mut *watch.sync.lock(), SyncState::Failed(error.clone()));
                if !matches!(before, SyncState::Failed(before) if before.code == error.code) {
                    self.tracker.enqueue_dependents(watch.key.dependency());
                }
                events = list_watch(&client, &query);
            }
            backoff.pause().await;
        }
    }

    /// A list fills `next_store`, which replaces the store in use only when it is complete.
    fn on_object_event(&self, watch: &Watch, next_store: &mut Option<Labelled>, event: Event<Raw>) {
        let is_tracked = |partition| self.tracker.is_tracked(partition);
        let type_ = if matches!(event, Event::Delete(_)) { EventType::Deleted } else { EventType::Applied };
        let (changed, object) = match (watch.key.label, event) {
            (Some(label), Event::Init) => return *next_store = Some(Labelled::new(watch.key.endpoint.clone(), label)),
            (None, Event::Init) => return watch.named.lock().begin_list(),
            // A listed object queues nobody, because the end of the list queues every Platform that uses the watch.
            (_, Event::InitApply(object)) => {
                return match next_store {
                    Some(store) => _ = store.observe(object.json(), type_, is_tracked),
                    None => _ = watch.named.lock().observe(&object.json(), type_),
                };
            }
            (_, Event::InitDone) => {
                watch.named.lock().end_list();
                if let Some(mut store) = next_store.take() {
                    store.listed_at = Instant::now();
                    *watch.labelled.lock() = store;
                }
                *watch.sync.lock() = SyncState::Synced;
                return self.tracker.enqueue_dependents(watch.key.dependency());
            }
            (Some(_), Event::Apply(it)) if watch.labelled.lock().already_has(&it.key(), it.version()) => return,
            (label, Event::Apply(object) | Event::Delete(object)) => match (label, object.json()) {
                (Some(_), json) => (watch.labelled.lock().observe(json, type_, is_tracked), object),
                (None, json) => ([watch.named.lock().observe(&json, type_), None], object),
            },
        };
        let key = object.key();
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        let object = Dependency::object(&watch.key.endpoint.kind, namespace, name);
        changed.into_iter().flatten().for_each(|tracked| self.tracker.enqueue_readers(tracked, object, ""));
    }

    /// Tells the queue how long one of our writes took to show on a watch, if one just has.
    pub fn report_lag(&self, watch: &Watch) {
        let lag = watch.labelled.lock().take_lag();
        lag.into_iter().for_each(|lag| self.platform_queue.record_watch_lag(lag));
    }
}
