//! The Platforms that this controller serves. A Platform's path through the controller starts here.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use platform_api::Platform;
use platform_engine::kube::{edit, items, text};
use serde_json::Value;

use super::{Cache, Change, Compressed, Origin, Raw};
use crate::client::ApiError;
use crate::metrics::PlatformState;
use crate::queue::{Dependency, Key, Priority, Writer};

/// A failing watch is retried more often than this, so an older error means that it has recovered.
const RECENT: Duration = Duration::from_secs(15);

impl Cache {
    /// Handles an event of the watch of one namespace's Platforms, or with `""` of all.
    pub fn on_platform_change(&self, namespace: &str, change: Change) {
        self.platforms.watch_errors.lock().remove(namespace);
        match change {
            Change::Applied(object, origin) => self.on_platform_applied(&object, origin),
            Change::Deleted(key) => self.on_platform_deleted(&key),
            Change::Synced => {}
            Change::Failed(error) => {
                self.platforms.watch_errors.lock().insert(namespace.into(), (Instant::now(), error));
            }
        }
    }

    fn on_platform_applied(&self, object: &Raw, origin: Origin) {
        let key = self.platforms.key(&object.key()).unwrap_or_else(|| object.key().into());
        let version = object.version();
        let is_new = |cached: Option<u64>| cached != Some(version) && origin.replaces(cached, version);
        if !is_new(self.platforms.get(&key).map(|it| it.version)) {
            return;
        }
        let json = object.json();
        let priority = if origin == Origin::List { Priority::Background } else { Priority::Edit(last_writer(&json)) };
        let json = trimmed(json);
        let compressed = Compressed::of(&json);
        let state = serde_json::from_value(json).as_ref().map_or(PlatformState::Stalled, PlatformState::of);

        // Check again under the lock: a reconcile may have recorded its own write meanwhile.
        let mut all = self.platforms.cached.lock();
        if is_new(all.get(&key).map(|it| it.version)) {
            if all.insert(key.clone(), Arc::new(CachedPlatform { version, state, json: compressed })).is_none() {
                Dependency::partitions_of(&key).into_iter().for_each(|it| self.tracker.track(it, &key));
            }
            self.platform_queue.add(&key, priority);
        }
    }

    fn on_platform_deleted(&self, key: &str) {
        if let Some((key, _)) = self.platforms.cached.lock().remove_entry(key) {
            Dependency::partitions_of(&key).into_iter().for_each(|it| self.tracker.untrack(it, &key));
            self.platform_queue.add(&key, Priority::Dependency);
        }
    }
}

/// The field manager that last wrote to a Platform, other than us.
fn last_writer(json: &Value) -> Writer {
    let writers = items(json, "/metadata/managedFields").iter();
    let others = writers.filter(|entry| entry["manager"] != platform_api::names::FIELD_MANAGER);
    Writer(hash(others.max_by_key(|entry| text(entry, "/time")).map(|entry| text(entry, "/manager"))))
}

pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// A Platform without its `managedFields`, which are large and which nothing reads.
pub fn trimmed(mut json: Value) -> Value {
    edit::take(&mut json, &["metadata", "managedFields"]);
    json
}

pub struct CachedPlatform {
    pub version: u64,
    state: PlatformState,
    pub json: Compressed,
}

#[derive(Default)]
pub struct Platforms {
    cached: Mutex<HashMap<Key, Arc<CachedPlatform>>>,
    /// The last error of each failing watch and when it came, by namespace.
    watch_errors: Mutex<HashMap<String, (Instant, ApiError)>>,
}

impl Platforms {
    pub fn get(&self, key: &str) -> Option<Arc<CachedPlatform>> {
        self.cached.lock().get(key).cloned()
    }

    /// The shared copy of a `namespace/name`, if this controller serves that Platform.
    pub fn key(&self, key: &str) -> Option<Key> {
        self.cached.lock().get_key_value(key).map(|(key, _)| key.clone())
    }

    /// Caches the result of our own write, so that its watch event does not queue the Platform again.
    pub fn record_write(&self, key: &str, platform: &Platform, version: u64) {
        let written = CachedPlatform { version, state: PlatformState::of(platform), json: Compressed::of(platform) };
        if let Some(cached) = self.cached.lock().get_mut(key).filter(|cached| cached.version < version) {
            *cached = Arc::new(written);
        }
    }

    pub fn states(&self) -> Vec<PlatformState> {
        self.cached.lock().values().map(|cached| cached.state).collect()
    }

    /// Why a watch of Platforms is failing, if one is.
    pub fn watch_error(&self) -> Option<ApiError> {
        let latest = self.watch_errors.lock().values().max_by_key(|(at, _)| *at).cloned();
        latest.filter(|(at, _)| at.elapsed() < RECENT).map(|(_, error)| error)
    }
}
