//! The watches that all Platforms share. Each starts when a pass first needs it, and ends when none follows it.

mod labelled;
mod named;
mod packed;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

pub use self::labelled::{Gap, Labelled};
pub use self::named::{Known, Named};
pub use self::packed::{Packed, Unpacked, admit, trim};
use crate::Context;
use crate::api::{Account, ApiError, Endpoint};
use crate::queue::{Lane, Queue};
use crate::topics::{Topic, Topics};
use crate::watch::{self, Event, Query, Raw};

/// An API server that has just started refuses requests until it has read the roles.
const FORBIDDEN_PATIENCE: Duration = Duration::from_secs(10);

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
    /// Announced when the watch has listed, or has failed.
    pub fn topic(&self) -> Topic {
        Topic::of(("watch", self))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Starting,
    Live,
    Failed(ApiError),
}

/// One watch. The key's `label` says which of the two stores it fills.
pub struct Watch {
    pub key: WatchKey,
    pub labelled: Mutex<Labelled>,
    pub named: Mutex<Named>,
    health: Mutex<Health>,
    relist: Notify,
}

impl Watch {
    pub fn health(&self) -> Health {
        self.health.lock().clone()
    }

    /// Tells the queue how long a write took to come back, if one just has.
    pub fn report_lag(&self, queue: &Queue) {
        let lag = self.labelled.lock().take_lag();
        lag.into_iter().for_each(|lag| queue.note_lag(lag));
    }
}

#[derive(Default)]
pub struct Cache {
    watches: Mutex<HashMap<WatchKey, (Arc<Watch>, Task)>>,
}

struct Task(AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Cache {
    pub fn has(&self, key: &WatchKey) -> bool {
        self.watches.lock().contains_key(key)
    }

    /// A watch, started if need be. Follow its topic first, or it may end at any time.
    pub fn watch(&self, cx: &Arc<Context>, key: &WatchKey) -> Arc<Watch> {
        let mut watches = self.watches.lock();
        if let Some((watch, _)) = watches.get(key) {
            return watch.clone();
        }
        let watch = Arc::new(Watch {
            key: key.clone(),
            labelled: Labelled::new(key.endpoint.clone(), key.label.unwrap_or_default()).into(),
            named: Named::new(key.endpoint.kind.clone()).into(),
            health: Health::Starting.into(),
            relist: Notify::new(),
        });
        let task = Task(tokio::spawn(run(cx.clone(), watch.clone())).abort_handle());
        watches.insert(key.clone(), (watch.clone(), task));
        watch
    }

    pub fn count(&self) -> usize {
        self.watches.lock().len()
    }

    /// Ends the failed watches of a group, so that the next pass tries at once.
    pub fn drop_failed(&self, group: &str) {
        let failed =
            |watch: &Watch| watch.key.endpoint.kind.group == group && matches!(watch.health(), Health::Failed(_));
        self.watches.lock().retain(|_, (watch, _)| !failed(watch));
    }

    /// Reads a kind's objects again. After its CRD has changed, an open watch goes on for a second with the old schema,
    /// drops the fields that are new, and never sends those versions again.
    pub fn relist(&self, group: &str, plural: &str) {
        for (WatchKey { endpoint, label, .. }, (watch, _)) in self.watches.lock().iter() {
            if label.is_some() && endpoint.kind.group == group && endpoint.plural == plural {
                watch.relist.notify_one();
            }
        }
    }

    /// Lets go of all that no Platform follows.
    pub fn sweep(&self, topics: &Topics) {
        let watches: Vec<_> = {
            let mut watches = self.watches.lock();
            watches.retain(|key, _| topics.is_followed(key.topic()));
            watches.values().map(|(watch, _)| watch.clone()).collect()
        };
        for watch in watches {
            watch.labelled.lock().sweep(|part| topics.is_followed(part));
            watch.named.lock().sweep(|object| topics.is_followed(object));
        }
    }
}

async fn run(cx: Arc<Context>, watch: Arc<Watch>) {
    let WatchKey { endpoint, namespace, label, account } = &watch.key;
    let labels = label.unwrap_or_default().into();
    let query =
        Query { endpoint: endpoint.clone(), namespace: namespace.clone(), labels, metadata_only: label.is_none() };
    let api = cx.api.acting_as(account.as_ref());
    let mut events = watch::watch(&api, &query);
    let mut listing = None;
    let (mut failures, mut forbidden_since, mut failed_at) = (0, None, Instant::now());
    loop {
        let event = tokio::select! {
            event = events.next() => event,
            () = watch.relist.notified() => {
                events = watch::watch(&api, &query);
                continue;
            }
        };
        let Some(event) = event else { return };
        let error = match event {
            Ok(event) => {
                take_in(&cx.topics, &watch, &mut listing, event);
                watch.report_lag(&cx.queue);
                continue;
            }
            Err(error) => error,
        };
        // A quiet watch gives no sign that it has recovered, so time has to.
        if failed_at.elapsed() > Duration::from_secs(20) {
            (failures, forbidden_since) = (0, None);
        }
        failed_at = Instant::now();
        tracing::debug!(kind = %endpoint.kind, %error, "a watch failed");
        if error.is_not_found() {
            cx.discovery.forget(&endpoint.kind.group);
        }
        let revoked = error.is_forbidden() && forbidden_since.get_or_insert(failed_at).elapsed() > FORBIDDEN_PATIENCE;
        // Through any other failure the cache stays in use: writes carry preconditions.
        if watch.health() != Health::Live || revoked || error.is_not_found() {
            let before = std::mem::replace(&mut *watch.health.lock(), Health::Failed(error.clone()));
            if !matches!(before, Health::Failed(before) if before.code == error.code) {
                cx.topics.announce(watch.key.topic(), Lane::Background);
            }
            events = watch::watch(&api, &query);
        }
        watch::pause(failures).await;
        failures += 1;
    }
}

/// `listing` is the store that a list is filling. It replaces the one in use only when it is complete.
fn take_in(topics: &Topics, watch: &Watch, listing: &mut Option<Labelled>, event: Event<Raw>) {
    let is_kept = |part| topics.is_followed(part);
    let deleted = matches!(event, Event::Delete(_));
    let changed = match (watch.key.label, event) {
        (Some(label), Event::Init) => return *listing = Some(Labelled::new(watch.key.endpoint.clone(), label)),
        (None, Event::Init) => return watch.named.lock().begin_list(),
        (_, Event::InitApply(object)) => {
            // The end of the list wakes everyone.
            match listing {
                Some(listing) => _ = listing.observe(object.json(), false, is_kept),
                None => _ = watch.named.lock().observe(&object.json(), false),
            }
            return;
        }
        (Some(_), Event::Apply(object)) if watch.labelled.lock().passes_over(&object.id(), object.version()) => return,
        (Some(_), Event::Apply(object) | Event::Delete(object)) => {
            let json = object.json();
            watch.labelled.lock().observe(json, deleted, is_kept)
        }
        (None, Event::Apply(object) | Event::Delete(object)) => {
            let json = object.json();
            [watch.named.lock().observe(&json, deleted), None]
        }
        (_, Event::InitDone) => {
            watch.named.lock().end_list();
            if let Some(mut listed) = listing.take() {
                listed.listed_at = Instant::now();
                *watch.labelled.lock() = listed;
            }
            *watch.health.lock() = Health::Live;
            return topics.announce(watch.key.topic(), Lane::Background);
        }
    };
    changed.into_iter().flatten().for_each(|topic| topics.announce(topic, Lane::Step));
}
