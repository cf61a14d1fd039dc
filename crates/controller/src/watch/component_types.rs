//! The cluster's ComponentTypes. A Platform that runs a BlueprintRevision has its types from there, and needs none of
//! these.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use platform_api::ComponentType;
use platform_engine::compile::Types;
use platform_engine::kube::{Path, edit};
use platform_engine::model::{Problem, Reason};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;

use super::{Cache, Change, Query, informer, key_of};
use crate::client::{ApiError, ApiResult, COMPONENT_TYPES};
use crate::queue::{Dependency, Priority, WorkQueue};

/// Changes when a type comes or goes.
pub fn dependency() -> Dependency {
    Dependency::of("component types")
}

/// The problem of a spec that uses types, under a controller that cannot list them.
pub fn unreadable(error: &ApiError) -> Problem {
    let message =
        format!("this controller cannot read ComponentTypes; upgrade the CRDs, or set rbac.clusterReader: {error}");
    Problem::new(Reason::TypeNotFound, Path::of("spec.components"), message)
}

/// The types at one moment.
#[derive(Clone, Default)]
pub struct Catalog {
    pub types: Arc<Types>,
    /// Counts the changes to `types`.
    pub serial: u64,
}

#[derive(Default)]
pub struct ComponentTypes {
    stored: Mutex<BTreeMap<String, Arc<ComponentType>>>,
    /// `None` until they have been listed, or have proved unreadable.
    catalog: Mutex<Option<ApiResult<Catalog>>>,
    first_needed: Notify,
    /// The types whose status or finalizer may be out of date.
    pub queue: Arc<WorkQueue>,
}

impl ComponentTypes {
    /// `None` until they have been listed.
    pub fn catalog(&self) -> Option<ApiResult<Catalog>> {
        let catalog = self.catalog.lock().clone();
        if catalog.is_none() {
            self.first_needed.notify_one();
        }
        catalog
    }

    pub fn get(&self, name: &str) -> Option<Arc<ComponentType>> {
        self.stored.lock().get(name).cloned()
    }

    /// The oldest first, since that one counts where two have the same type and version.
    pub fn all(&self) -> Vec<Arc<ComponentType>> {
        let mut all = Vec::from_iter(self.stored.lock().values().cloned());
        all.sort_by_key(|it| it.metadata.creation_timestamp.clone());
        all
    }

    /// Says whether the type is new.
    fn put(&self, mut json: Value) -> bool {
        edit::take(&mut json, &["metadata", "managedFields"]);
        edit::take(&mut json, &["metadata", "annotations"]);
        let parsed = ComponentType::deserialize(&json);
        let Ok(new) = parsed.inspect_err(|error| tracing::error!(%error, "cannot read the type {}", key_of(&json)))
        else {
            return false;
        };
        let (name, uid) = (new.metadata.name.clone().unwrap_or_default(), new.metadata.uid.clone());
        self.stored.lock().insert(name, new.into()).is_none_or(|old| old.metadata.uid != uid)
    }
}

impl Cache {
    /// Runs for ever.
    pub async fn watch_component_types(self: Arc<Self>) {
        let types = &self.component_types;
        // A controller that is limited to namespaces may have no right to types, so it asks only once it must.
        if !self.options.is_cluster_wide() {
            types.first_needed.notified().await;
        }
        let mut is_listed = false;
        let handle = |change| {
            let is_changed = match change {
                Change::Applied(object, _) => {
                    let is_new = types.put(object.json());
                    self.enqueue_component_type(object.key().trim_start_matches('/'));
                    is_new
                }
                Change::Deleted(key) => types.stored.lock().remove(key.trim_start_matches('/')).is_some(),
                Change::Synced => !std::mem::replace(&mut is_listed, true),
                Change::Failed(error) => {
                    if !is_listed && (error.is_forbidden() || error.is_not_found()) {
                        *types.catalog.lock() = Some(Err(error));
                        self.tracker.enqueue_dependents(dependency());
                        self.enqueue_all_blueprints();
                    }
                    false
                }
            };
            if is_changed && is_listed {
                self.publish_component_types();
            }
        };
        informer::run(self.client.clone(), Query::new(COMPONENT_TYPES, "", ""), handle).await;
    }

    fn publish_component_types(&self) {
        let types = Arc::new(self.component_types.all().iter().map(|it| it.spec.clone()).collect());
        let mut catalog = self.component_types.catalog.lock();
        let serial = catalog.iter().flatten().map(|it| it.serial).sum::<u64>() + 1;
        *catalog = Some(Ok(Catalog { types, serial }));
        drop(catalog);
        self.tracker.enqueue_dependents(dependency());
        self.enqueue_all_blueprints();
        self.enqueue_all_component_types();
    }

    /// Does nothing in a controller that is limited to namespaces, which reconciles no type.
    pub(super) fn enqueue_component_type(&self, name: &str) {
        if self.options.is_cluster_wide() {
            self.component_types.queue.add(&name.into(), Priority::Dependency);
        }
    }

    pub(super) fn enqueue_all_component_types(&self) {
        self.component_types.stored.lock().keys().for_each(|name| self.enqueue_component_type(name));
        self.enqueue_component_type(LEAVING_MODULES);
    }
}

/// The key that stands for the ComponentModules which are being deleted. No type has this name.
pub const LEAVING_MODULES: &str = "(modules)";
