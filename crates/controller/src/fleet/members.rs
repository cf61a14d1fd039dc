//! The members of each Blueprint's fleet: a summary of every Platform that names it, whichever shard serves it.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use platform_api::{BlueprintRef, DRIVEN_BY_ANNOTATION};
use platform_engine::fleet::rollout::Member;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::sync::Notify;

use super::Fleet;
use super::store::Store;
use crate::client::{ApiResult, PLATFORMS, escape};
use crate::watch::{Change, Origin, Query, Raw, informer, typed};

#[derive(Default)]
pub struct Members {
    /// By Blueprint, then by `namespace/name`.
    by_blueprint: Mutex<HashMap<String, HashMap<String, Arc<Member>>>>,
    /// The Platforms that instances of own kinds drive.
    pub driven: Store,
    /// Since when the watch has been unbroken; `None` until its first list.
    watching_since: Mutex<Option<Timestamp>>,
    first_needed: Notify,
}

impl Members {
    /// `None` until the Platforms have been listed.
    pub fn watching_since(&self) -> Option<Timestamp> {
        let since = *self.watching_since.lock();
        if since.is_none() {
            self.first_needed.notify_one();
        }
        since
    }

    pub fn of(&self, blueprint: &str) -> Vec<Arc<Member>> {
        self.by_blueprint.lock().get(blueprint).into_iter().flat_map(HashMap::values).cloned().collect()
    }
}

/// Enough of a Platform to tell whether it belongs to a fleet, so that any other is never parsed in full.
#[derive(Default, Deserialize)]
#[serde(default)]
struct PartialPlatform {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    annotations: HashMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct Spec {
    blueprint: Option<BlueprintRef>,
}

impl Fleet {
    /// Takes the members from the controller's own watch of Platforms, if that shows them all.
    pub fn on_served_platform_change(&self, change: &Change) {
        if self.cache.options.is_cluster_wide() && self.cache.options.watch_label_selector.is_none() {
            self.on_platform_change(change);
        }
    }

    /// A shard's own watch shows only part of a fleet, so a shard starts a second one once it has a Blueprint.
    pub(super) async fn watch_platforms_of_all_shards(self: Arc<Self>) {
        self.members.first_needed.notified().await;
        informer::run(self.client.clone(), Query::new(PLATFORMS, "", ""), |it| self.on_platform_change(&it)).await;
    }

    fn on_platform_change(&self, change: &Change) {
        match change {
            Change::Applied(object, origin) => self.on_platform_applied(object, *origin),
            Change::Deleted(key) => {
                self.members.driven.remove(key);
                self.set_member(key, None);
            }
            Change::Synced => {
                self.members.watching_since.lock().get_or_insert_with(Timestamp::now);
                self.cache.enqueue_all_blueprints();
            }
            Change::Failed(_) => self.members.watching_since.lock().iter_mut().for_each(|it| *it = Timestamp::now()),
        }
    }

    fn on_platform_applied(&self, object: &Raw, origin: Origin) {
        let (key, PartialPlatform { metadata, spec }) = (object.key(), object.parse().unwrap_or_default());
        match metadata.annotations.get(DRIVEN_BY_ANNOTATION) {
            Some(_) => _ = self.members.driven.put(object.json(), origin),
            None => self.members.driven.remove(&key),
        }
        let member = spec.blueprint.as_ref().map(|blueprint| {
            // A Platform that cannot be parsed is a member too, or its Blueprint could be deleted from under it.
            let unparsed = || Member { id: key.clone(), ..Member::default() };
            (
                &*blueprint.name,
                Arc::new(typed::platform(object.json()).map_or_else(unparsed, |it| Member::of(&it.object))),
            )
        });
        self.set_member(&key, member);
    }

    /// Puts a Platform in the fleet of the named Blueprint or in none, and queues the Blueprints whose fleets change.
    fn set_member(&self, key: &str, member: Option<(&str, Arc<Member>)>) {
        let mut all = self.members.by_blueprint.lock();
        all.retain(|blueprint, members| {
            if member.as_ref().is_none_or(|(own, _)| own != blueprint) && members.remove(key).is_some() {
                self.cache.enqueue_blueprint(blueprint);
            }
            !members.is_empty()
        });
        if let Some((blueprint, member)) = member
            && all.entry(blueprint.into()).or_default().insert(key.into(), member.clone()) != Some(member)
        {
            self.cache.enqueue_blueprint(blueprint);
        }
        drop(all);
        self.enqueue_instances_named(key);
    }

    pub(super) async fn has_live_members(&self, blueprint: &str) -> ApiResult<bool> {
        Ok(self.find_live_platform(|it| (it["spec"]["blueprint"]["name"] == blueprint).then_some(())).await?.is_some())
    }

    /// Lists the Platforms from the API server: the watch may lag, and a deletion cannot be undone.
    pub(super) async fn find_live_platform<T>(&self, pick: impl Fn(&Value) -> Option<T>) -> ApiResult<Option<T>> {
        let mut token = String::new();
        loop {
            let path = format!("{}?limit=200&continue={}", PLATFORMS.collection(""), escape(&token));
            let page = self.client.list(&path, |platform| pick(&platform)).await?;
            let found = page.items.into_iter().flatten().next();
            token = page.next;
            if found.is_some() || token.is_empty() {
                return Ok(found);
            }
        }
    }
}
