//! Every Blueprint with its revisions. Each shard keeps all of them, since any Platform may name any.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use platform_api::{Blueprint, BlueprintRevision};
use platform_engine::blueprint::revisions::Revisions;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Notify;

use crate::Context;
use crate::api::{ApiError, Endpoint};
use crate::mirror::{self, Change};
use crate::queue::Lane;
use crate::topics::Topic;

/// Moves share the queue as one writer's edits do, so that a rollout does not hold up a person's change.
const ROLLOUT: Lane = Lane::Edit(0);

pub fn blueprints() -> Endpoint {
    Endpoint::ours("Blueprint", "blueprints")
}

pub fn revisions() -> Endpoint {
    Endpoint::ours("BlueprintRevision", "blueprintrevisions")
}

/// Announced when a Blueprint changes in a way that may matter to a Platform which is pinned or has no revision.
pub fn topic(blueprint: &str) -> Topic {
    Topic::of(("blueprint", blueprint))
}

/// Announced when the catalog has been read, or cannot be.
pub fn whole() -> Topic {
    Topic::of("catalog")
}

#[derive(Clone, Default)]
pub struct Entry {
    pub blueprint: Option<Arc<Blueprint>>,
    pub revisions: Arc<Revisions>,
}

#[derive(Clone, Default)]
enum Progress {
    #[default]
    Reading,
    Refused(ApiError),
    Listed,
}

#[derive(Default)]
pub struct Catalog {
    entries: Mutex<HashMap<String, Entry>>,
    /// Of Blueprints, and of revisions.
    progress: Mutex<[Progress; 2]>,
    wanted: Notify,
}

impl Catalog {
    /// `None` while the catalog is being read.
    pub fn get(&self, name: &str) -> Option<Result<Entry, ApiError>> {
        let progress = self.progress.lock().clone();
        match progress {
            [Progress::Listed, Progress::Listed] => {
                Some(Ok(self.entries.lock().get(name).cloned().unwrap_or_default()))
            }
            [Progress::Refused(error), _] | [_, Progress::Refused(error)] => Some(Err(error)),
            _ => {
                self.wanted.notify_one();
                None
            }
        }
    }

    pub fn names(&self) -> Vec<String> {
        self.entries.lock().keys().cloned().collect()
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

/// Where an object comes from, which decides whether it replaces the one that is known.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    List,
    /// The watch, or the answer to a create.
    Event,
    /// The answer to an update, which may arrive after the watch has seen the object go.
    Update,
}

impl Origin {
    fn replaces(self, known: Option<&kube::core::ObjectMeta>, new: &kube::core::ObjectMeta) -> bool {
        let version = |it: &kube::core::ObjectMeta| it.resource_version.as_ref().and_then(|it| it.parse::<u64>().ok());
        self == Self::List || known.map_or(self == Self::Event, |known| version(known) < version(new))
    }
}

fn parse<T: DeserializeOwned>(mut json: Value) -> Option<T> {
    let id = crate::mirror::id_of(&json);
    json.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("managedFields"));
    let log = |error: &_| tracing::error!(%error, "cannot read {id}; are the CRDs of this release installed?");
    serde_json::from_value(json).inspect_err(log).ok()
}

/// Takes in a Blueprint, and wakes the Platforms that it concerns: during a rollout, only those with a new move.
pub fn put_blueprint(cx: &Context, json: Value, origin: Origin) {
    let Some(new) = parse::<Blueprint>(json).map(Arc::new) else { return };
    let name = new.metadata.name.as_deref().unwrap_or_default();
    let replaced = cx.fleet.catalog.edit(name, |entry| {
        let replaces = origin.replaces(entry.blueprint.as_ref().map(|it| &it.metadata), &new.metadata);
        replaces.then(|| entry.blueprint.replace(new.clone()))
    });
    let Some(old) = replaced else { return };
    let gist = |it: &Blueprint| it.status.as_ref().map(|it| (it.observed_generation, it.stable_revision.clone()));
    if old.as_ref().is_none_or(|old| gist(old) != gist(&new)) {
        cx.topics.announce(topic(name), Lane::Background);
    }
    wake_movers(cx, &new, old.as_deref());
    super::wake(cx, name);
}

fn wake_movers(cx: &Context, blueprint: &Blueprint, before: Option<&Blueprint>) {
    let before = before.iter().flat_map(|it| &it.status).flat_map(|status| &status.moves);
    let known: HashSet<_> = before.map(|it| (&it.platform, &it.revision)).collect();
    let moves = blueprint.status.iter().flat_map(|status| &status.moves);
    for granted in moves.filter(|it| !known.contains(&(&it.platform, &it.revision))) {
        cx.platforms.key(&granted.platform).inspect(|key| cx.queue.wake(key, ROLLOUT));
    }
}

pub fn put_revision(cx: &Context, json: Value, origin: Origin) {
    let Some(new) = parse::<BlueprintRevision>(json).map(Arc::new) else { return };
    let (name, owner) = (new.metadata.name.clone().unwrap_or_default(), &new.spec.blueprint);
    let (is_new, blueprint) = cx.fleet.catalog.edit(owner, |entry| {
        let replaces = origin.replaces(entry.revisions.0.get(&name).map(|it| &it.metadata), &new.metadata);
        (replaces && Arc::make_mut(&mut entry.revisions).0.insert(name, new.clone()).is_none(), entry.blueprint.clone())
    });
    if is_new {
        // The two watches are independent, so a move may have been seen before its revision.
        blueprint.inspect(|blueprint| wake_movers(cx, blueprint, None));
        cx.topics.announce(topic(owner), Lane::Background);
    }
    super::wake(cx, owner);
}

fn remove_blueprint(cx: &Context, name: &str) {
    cx.fleet.catalog.edit(name, |entry| entry.blueprint = None);
    cx.topics.announce(topic(name), Lane::Background);
    super::wake(cx, name);
}

fn remove_revision(cx: &Context, name: &str) {
    let entries = cx.fleet.catalog.entries.lock();
    let owner = entries.iter().find(|(_, it)| it.revisions.0.contains_key(name)).map(|(owner, _)| owner.clone());
    drop(entries);
    if let Some(owner) = owner {
        cx.fleet.catalog.edit(&owner, |entry| Arc::make_mut(&mut entry.revisions).0.remove(name));
        super::wake(cx, &owner);
    }
}

/// A controller that is limited to namespaces may have no right to Blueprints, so it asks only once it must.
pub async fn follow(cx: Arc<Context>) {
    if !cx.options.watch_namespace.is_empty() {
        cx.fleet.catalog.wanted.notified().await;
    }
    tokio::join!(
        follow_kind(&cx, 0, blueprints(), put_blueprint, remove_blueprint),
        follow_kind(&cx, 1, revisions(), put_revision, remove_revision),
    );
}

async fn follow_kind(
    cx: &Context,
    index: usize,
    endpoint: Endpoint,
    put: fn(&Context, Value, Origin),
    remove: fn(&Context, &str),
) {
    let report = |change| {
        let progress = match change {
            Change::Put(object, listed) => {
                return put(cx, object.json(), if listed { Origin::List } else { Origin::Event });
            }
            Change::Gone(id) => return remove(cx, id.trim_start_matches('/')),
            Change::Listed => Progress::Listed,
            Change::Failed(error) if error.is_forbidden() || error.is_not_found() => Progress::Refused(error),
            Change::Failed(_) => return,
        };
        // What has been read once goes on serving while a watch fails.
        if let known @ (Progress::Reading | Progress::Refused(_)) = &mut cx.fleet.catalog.progress.lock()[index] {
            *known = progress;
        }
        cx.topics.announce(whole(), Lane::Background);
        super::wake_all(cx);
    };
    mirror::follow(&cx.api, mirror::everywhere(endpoint, ""), report).await;
}
