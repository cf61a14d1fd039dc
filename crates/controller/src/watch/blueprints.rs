//! Every Blueprint with its revisions. Each shard caches all of them, since any Platform may name any.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kube::core::ObjectMeta;
use parking_lot::Mutex;
use platform_api::{Blueprint, BlueprintRevision};
use platform_engine::fleet::blueprint::revisions::Revisions;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Notify;

use super::{Cache, Change, Origin, Query, SyncState, informer, key_of};
use crate::client::{ApiResult, BLUEPRINTS, Endpoint, REVISIONS};
use crate::queue::{Dependency, Priority, WorkQueue, Writer};

/// All moves of rollouts count as one writer's edits, so that a rollout does not hold up a person's change.
const ROLLOUT: Priority = Priority::Edit(Writer(0));

/// Changes when a Blueprint changes in a way that may matter to a Platform which is pinned or has no revision.
pub fn dependency(blueprint: &str) -> Dependency {
    Dependency::of(("blueprint", blueprint))
}

/// Changes when Blueprints or revisions have been listed, or cannot be.
pub fn sync_dependency() -> Dependency {
    Dependency::of("blueprints synced")
}

#[derive(Clone, Default)]
pub struct Entry {
    pub blueprint: Option<Arc<Blueprint>>,
    pub revisions: Arc<Revisions>,
}

#[derive(Default)]
pub struct Blueprints {
    entries: Mutex<HashMap<String, Entry>>,
    blueprints_sync: Mutex<SyncState>,
    revisions_sync: Mutex<SyncState>,
    first_needed: Notify,
    pub queue: Arc<WorkQueue>,
}

impl Blueprints {
    /// `None` until Blueprints and revisions have been listed.
    pub fn get(&self, name: &str) -> Option<ApiResult<Entry>> {
        match [&self.blueprints_sync, &self.revisions_sync].map(|sync| sync.lock().clone()) {
            [SyncState::Synced, SyncState::Synced] => {
                Some(Ok(self.entries.lock().get(name).cloned().unwrap_or_default()))
            }
            [SyncState::Failed(error), _] | [_, SyncState::Failed(error)] => Some(Err(error)),
            _ => {
                self.first_needed.notify_one();
                None
            }
        }
    }

    fn edit<T>(&self, name: &str, change: impl FnOnce(&mut Entry) -> T) -> T {
        let mut entries = self.entries.lock();
        let entry = entries.entry(name.into()).or_default();
        let result = change(entry);
        if entry.blueprint.is_none() && entry.revisions.0.is_empty() {
            entries.remove(name);
        }
        result
    }
}

impl Cache {
    /// Runs for ever.
    pub async fn watch_blueprints(self: Arc<Self>) {
        let Blueprints { blueprints_sync, revisions_sync, first_needed, .. } = &self.blueprints;
        // A controller that is limited to namespaces may have no right to Blueprints, so it asks only once it must.
        if !self.options.is_cluster_wide() {
            first_needed.notified().await;
        }
        tokio::join!(
            self.watch_kind(BLUEPRINTS, blueprints_sync, Self::put_blueprint, Self::remove_blueprint),
            self.watch_kind(REVISIONS, revisions_sync, Self::put_revision, Self::remove_revision),
        );
    }

    async fn watch_kind(
        &self,
        kind: Endpoint,
        sync: &Mutex<SyncState>,
        put: fn(&Self, Value, Origin),
        remove: fn(&Self, &str),
    ) {
        let handle = |change| {
            let state = match change {
                Change::Applied(object, origin) => return put(self, object.json(), origin),
                Change::Deleted(key) => return remove(self, key.trim_start_matches('/')),
                Change::Synced => SyncState::Synced,
                Change::Failed(error) if error.is_forbidden() || error.is_not_found() => SyncState::Failed(error),
                Change::Failed(_) => return,
            };
            // Once synced, the cache stays in use while its watch fails, so that Platforms keep their revisions.
            if let unsynced @ (SyncState::Pending | SyncState::Failed(_)) = &mut *sync.lock() {
                *unsynced = state;
            }
            self.tracker.enqueue_dependents(sync_dependency(), Priority::Background);
            self.enqueue_all_blueprints();
        };
        informer::run(self.client.clone(), Query::new(kind, "", ""), handle).await;
    }

    /// Caches a Blueprint, and queues the Platforms that it concerns: during a rollout, only those with a new move.
    pub fn put_blueprint(&self, json: Value, origin: Origin) {
        let Some(new) = parse::<Blueprint>(json).map(Arc::new) else { return };
        let name = new.metadata.name.as_deref().unwrap_or_default();
        let replaced = self.blueprints.edit(name, |entry| {
            let cached = entry.blueprint.as_ref().map(|it| version(&it.metadata));
            origin.replaces(cached, version(&new.metadata)).then(|| entry.blueprint.replace(new.clone()))
        });
        let Some(old) = replaced else { return };
        let release =
            |it: &Blueprint| it.status.as_ref().map(|it| (it.observed_generation, it.stable_revision.clone()));
        if old.as_ref().is_none_or(|old| release(old) != release(&new)) {
            self.tracker.enqueue_dependents(dependency(name), Priority::Background);
        }
        self.enqueue_new_moves(&new, old.as_deref());
        self.enqueue_blueprint(name);
    }

    pub fn put_revision(&self, json: Value, origin: Origin) {
        let Some(new) = parse::<BlueprintRevision>(json).map(Arc::new) else { return };
        let (name, owner) = (new.metadata.name.clone().unwrap_or_default(), &new.spec.blueprint);
        let added_to = self.blueprints.edit(owner, |entry| {
            let cached = entry.revisions.0.get(&name).map(|it| version(&it.metadata));
            let is_added = origin.replaces(cached, version(&new.metadata))
                && Arc::make_mut(&mut entry.revisions).0.insert(name, new.clone()).is_none();
            is_added.then(|| entry.clone())
        });
        if let Some(entry) = added_to {
            // The two watches are independent, so a move may have been seen before its revision.
            entry.blueprint.inspect(|blueprint| self.enqueue_new_moves(blueprint, None));
            self.tracker.enqueue_dependents(dependency(owner), Priority::Background);
        }
        self.enqueue_blueprint(owner);
    }

    fn remove_blueprint(&self, name: &str) {
        self.blueprints.edit(name, |entry| entry.blueprint = None);
        self.tracker.enqueue_dependents(dependency(name), Priority::Background);
        self.enqueue_blueprint(name);
    }

    fn remove_revision(&self, name: &str) {
        let revision = self.blueprints.entries.lock().values().find_map(|it| it.revisions.0.get(name).cloned());
        if let Some(owner) = revision.as_ref().map(|it| &it.spec.blueprint) {
            self.blueprints.edit(owner, |entry| Arc::make_mut(&mut entry.revisions).0.remove(name));
            self.enqueue_blueprint(owner);
        }
    }

    fn enqueue_new_moves(&self, blueprint: &Blueprint, before: Option<&Blueprint>) {
        let before = before.iter().flat_map(|it| &it.status).flat_map(|status| &status.moves);
        let known: HashSet<_> = before.map(|it| (&it.platform, &it.revision)).collect();
        let moves = blueprint.status.iter().flat_map(|status| &status.moves);
        for granted in moves.filter(|it| !known.contains(&(&it.platform, &it.revision))) {
            self.platforms.key(&granted.platform).inspect(|key| self.platform_queue.add(key, ROLLOUT));
        }
    }

    /// Does nothing in a controller that is limited to namespaces, which reconciles no Blueprint.
    pub fn enqueue_blueprint(&self, name: &str) {
        if self.options.is_cluster_wide() {
            self.blueprints.queue.add(&name.into(), Priority::Dependency);
        }
    }

    pub fn enqueue_all_blueprints(&self) {
        self.blueprints.entries.lock().keys().for_each(|name| self.enqueue_blueprint(name));
    }
}

fn version(metadata: &ObjectMeta) -> u64 {
    metadata.resource_version.as_ref().and_then(|it| it.parse().ok()).unwrap_or(0)
}

fn parse<T: DeserializeOwned>(mut json: Value) -> Option<T> {
    let key = key_of(&json);
    platform_engine::kube::edit::take(&mut json, &["metadata", "managedFields"]);
    let log = |error: &_| tracing::error!(%error, "cannot read {key}; are the CRDs of this release installed?");
    serde_json::from_value(json).inspect_err(log).ok()
}
