//! The types' WASI modules. Their parts are watched by metadata only, and read when a module is first needed. Each
//! module is then compiled once for all Platforms.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use clru::CLruCache;
use parking_lot::Mutex;
use platform_api::{ComponentModuleSpec, MODULE_LABEL};
use platform_engine::kube::{LoadedModule, edit};
use platform_engine::wasm::parts;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Notify, OnceCell};

use super::{Cache, Change, Query, informer};
use crate::client::{ApiResult, MODULES, escape};
use crate::queue::Dependency;

/// How many modules stay compiled.
const KEPT: NonZeroUsize = NonZeroUsize::new(8).unwrap();

/// Changes when a part of a module that could not be loaded comes or goes.
pub fn dependency(sha256: &str) -> Dependency {
    Dependency::of(("module", parts::label(sha256)))
}

pub struct Modules {
    /// By SHA-256.
    loaded: Mutex<CLruCache<String, Arc<OnceCell<LoadedModule>>>>,
    /// The metadata of each part, by name.
    parts: Mutex<BTreeMap<String, Value>>,
    first_needed: Notify,
}

impl Default for Modules {
    fn default() -> Self {
        Self { loaded: CLruCache::new(KEPT).into(), parts: Mutex::default(), first_needed: Notify::new() }
    }
}

impl Modules {
    pub fn get(&self, sha256: &str) -> Option<LoadedModule> {
        self.loaded.lock().get(sha256)?.get().cloned()
    }

    /// The metadata of each part, with its module's label.
    pub fn parts(&self) -> Vec<(String, Value)> {
        self.parts.lock().values().map(|it| (label_of(it).into(), it.clone())).collect()
    }
}

fn label_of(metadata: &Value) -> &str {
    metadata["labels"][MODULE_LABEL].as_str().unwrap_or_default()
}

impl Cache {
    /// Those that need one module at the same time wait for one of them to compile it.
    pub async fn load_module(&self, sha256: &str) -> ApiResult<LoadedModule> {
        self.modules.first_needed.notify_one();
        let cell =
            self.modules.loaded.lock().put_or_modify(sha256.into(), |_, ()| Arc::default(), |_, _, ()| {}, ()).clone();
        let load = || async {
            let path =
                format!("{}?limit=64&labelSelector={}", MODULES.collection(""), escape(&parts::selector(sha256)));
            let page = self.client.list(&path, |json| ComponentModuleSpec::deserialize(&json["spec"]).ok()).await?;
            let module = parts::join(sha256, page.items.into_iter().flatten()).map(Arc::new);
            module.iter().for_each(|_| tracing::info!(sha256, "compiled a module"));
            ApiResult::Ok(module)
        };
        cell.get_or_try_init(load).await.cloned()
    }

    /// Runs for ever.
    pub async fn watch_modules(self: Arc<Self>) {
        if !self.options.is_cluster_wide() {
            self.modules.first_needed.notified().await;
        }
        let handle = |change| {
            let metadata = match change {
                Change::Applied(object, _) => {
                    let mut metadata = object.json()["metadata"].take();
                    ["managedFields", "annotations"].iter().for_each(|field| drop(edit::take(&mut metadata, &[field])));
                    self.modules.parts.lock().insert(object.key(), metadata.clone());
                    metadata
                }
                Change::Deleted(key) => self.modules.parts.lock().remove(&*key).unwrap_or_default(),
                Change::Synced | Change::Failed(_) => return,
            };
            let label = label_of(&metadata);
            self.modules
                .loaded
                .lock()
                .retain(|sha256, it| parts::label(sha256) != label || matches!(it.get(), Some(Ok(_))));
            self.tracker.enqueue_dependents(dependency(label));
            self.enqueue_all_component_types();
        };
        informer::run(self.client.clone(), Query { metadata_only: true, ..Query::new(MODULES, "", "") }, handle).await;
    }
}
