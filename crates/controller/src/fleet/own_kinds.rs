//! The watches for Blueprints that are served as kinds of their own: of their CRDs, and of each kind's instances.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use platform_api::{BLUEPRINT_LABEL, OwnKind};
use platform_engine::fleet::blueprint::own_kind;
use platform_engine::kube::{Kind, Object};
use serde_json::Value;
use tokio::task::JoinSet;

use super::Fleet;
use super::store::Store;
use crate::client::{CRDS, Endpoint};
use crate::queue::{Priority, Writer};
use crate::watch::{Change, Origin, Query, Running, SyncState, informer};

#[derive(Default)]
pub struct OwnKinds {
    /// The CRDs that Blueprints have made, without their schemas.
    crds: Store,
    pub crds_synced: AtomicBool,
    /// By Blueprint.
    watches: Mutex<HashMap<String, Running<Instances>>>,
}

/// One kind's instances.
pub struct Instances {
    pub api: OwnKind,
    pub endpoint: Endpoint,
    pub objects: Store,
    pub sync: Mutex<SyncState>,
}

impl OwnKinds {
    pub fn instances(&self, blueprint: &str) -> Option<Arc<Instances>> {
        self.watches.lock().get(blueprint).map(|it| it.store.clone())
    }

    pub fn has_instances(&self, blueprint: &str) -> bool {
        self.instances(blueprint).is_some_and(|instances| !instances.objects.keys().is_empty())
    }

    pub fn is_watching(&self, blueprint: &str, api: &OwnKind) -> bool {
        self.watches.lock().get(blueprint).is_some_and(|it| is_same_kind(&it.store.api, api))
    }

    pub fn stop_watch(&self, blueprint: &str) {
        self.watches.lock().remove(blueprint);
    }

    pub fn crd(&self, api: &OwnKind) -> Option<Object> {
        self.crds.get(&format!("/{}", own_kind::crd_name(api))).map(Object::from)
    }

    pub fn put_crd(&self, mut crd: Value, origin: Origin) {
        platform_engine::kube::edit::take(&mut crd, &["spec", "versions"]);
        self.crds.put(crd, origin);
    }
}

impl Fleet {
    pub(super) async fn watch_own_crds(self: Arc<Self>) {
        let handle = |change| {
            match change {
                Change::Applied(crd, origin) => self.own_kinds.put_crd(crd.json(), origin),
                Change::Deleted(key) => self.own_kinds.crds.remove(&key),
                Change::Failed(error) if !error.is_forbidden() => return,
                // Without the right to list CRDs, go on: the write that follows is refused too, and status says so.
                Change::Synced | Change::Failed(_) => self.own_kinds.crds_synced.store(true, Ordering::Relaxed),
            }
            self.cache.enqueue_all_blueprints();
        };
        informer::run(self.client.clone(), Query::new(CRDS, "", BLUEPRINT_LABEL), handle).await;
    }

    /// The instances of a Blueprint's kind. Their watch is started if need be, in place of that of any former kind.
    pub(super) fn watch_instances(self: &Arc<Self>, blueprint: &str, api: &OwnKind) -> Arc<Instances> {
        // Held until the entry is in, or an instance could be reconciled before its kind can be found.
        let mut watches = self.own_kinds.watches.lock();
        if let Some(running) = watches.get(blueprint).filter(|it| is_same_kind(&it.store.api, api)) {
            return running.store.clone();
        }
        let kind = Kind::new(&format!("{}/{}", api.group, own_kind::VERSION), &api.kind);
        let endpoint = Endpoint::new(kind, own_kind::VERSION, &own_kind::plural(api));
        let query = Query::new(endpoint.clone(), "", "");
        let (objects, sync) = Default::default();
        let instances = Arc::new(Instances { api: api.clone(), endpoint, objects, sync });
        let (fleet, name, watched) = (self.clone(), blueprint.to_owned(), instances.clone());
        let task = informer::run(self.client.clone(), query, move |it| fleet.on_instance_change(&name, &watched, it));
        watches.insert(blueprint.into(), Running { store: instances.clone(), _task: JoinSet::from_iter([task]) });
        instances
    }

    fn on_instance_change(&self, blueprint: &str, instances: &Instances, change: Change) {
        match change {
            Change::Applied(object, origin) if instances.objects.put(object.json(), origin) => {
                let priority = if origin == Origin::List { Priority::Background } else { Priority::Edit(Writer(0)) };
                self.instance_queue.add(&format!("{blueprint}/{}", object.key()).into(), priority);
            }
            Change::Deleted(key) => instances.objects.remove(&key),
            Change::Synced => *instances.sync.lock() = SyncState::Synced,
            Change::Failed(error) if error.is_forbidden() && *instances.sync.lock() == SyncState::Pending => {
                *instances.sync.lock() = SyncState::Failed(error);
            }
            Change::Applied(..) | Change::Failed(_) => return,
        }
        self.cache.enqueue_blueprint(blueprint);
    }

    /// Queues the instances that drive, or would drive, the Platform of a `namespace/name`.
    pub(super) fn enqueue_instances_named(&self, key: &str) {
        for (blueprint, _) in self.own_kinds.watches.lock().iter().filter(|(_, it)| it.store.objects.contains(key)) {
            self.instance_queue.add(&format!("{blueprint}/{key}").into(), Priority::Dependency);
        }
    }
}

pub fn is_same_kind(one: &OwnKind, other: &OwnKind) -> bool {
    one.kind == other.kind && own_kind::crd_name(one) == own_kind::crd_name(other)
}
