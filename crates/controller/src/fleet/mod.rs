//! Blueprints: their revisions, their rollouts and their own kinds.
//!
//! Every controller reads the `catalog`, to learn which revision each of its Platforms follows. One controller *runs* a
//! Blueprint: it must serve all namespaces, and its label selector, if it has one, must match the Blueprint's own
//! labels. It keeps a `roster` of the whole fleet, and is the only writer of that Blueprint's status.

pub mod catalog;
mod copies;
mod instance;
mod kinds;
mod reconcile;
mod revisions;
mod roster;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use platform_api::names::FIELD_MANAGER;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use crate::api::{ApiError, Verb};
use crate::mirror::{self, Change};
use crate::queue::{Key, Lane, Queue, Timers, Turn};
use crate::{Context, watch, workers};

#[derive(Default)]
pub struct Fleet {
    pub catalog: catalog::Catalog,
    roster: roster::Roster,
    kinds: kinds::Kinds,
    /// Blueprints, by name.
    queue: Arc<Queue>,
    /// In a shard: the Blueprints that its selector matches.
    selected: Mutex<HashSet<String>>,
    between: Mutex<HashMap<Key, reconcile::Between>>,
}

impl Fleet {
    pub fn queues(&self) -> [&Queue; 2] {
        [&self.queue, &self.kinds.queue]
    }
}

fn is_cluster_wide(cx: &Context) -> bool {
    cx.options.watch_namespace.is_empty()
}

fn runs(cx: &Context, blueprint: &str) -> bool {
    cx.options.watch_label_selector.is_none() || cx.fleet.selected.lock().contains(blueprint)
}

fn wake(cx: &Context, blueprint: &str) {
    if is_cluster_wide(cx) {
        cx.fleet.queue.wake(&blueprint.into(), Lane::Step);
    }
}

fn wake_all(cx: &Context) {
    cx.fleet.catalog.names().iter().for_each(|name| wake(cx, name));
}

/// Starts the tasks, which run for ever.
pub fn start(cx: &Arc<Context>, tasks: &mut JoinSet<()>) {
    tasks.spawn(catalog::follow(cx.clone()));
    if !is_cluster_wide(cx) {
        return;
    }
    tasks.spawn(work(cx.clone(), cx.fleet.queue.clone(), reconcile::turn));
    if let Some(selector) = cx.options.watch_label_selector.clone() {
        tasks.spawn(follow_selected(cx.clone(), selector));
        tasks.spawn(roster::follow_all_shards(cx.clone()));
    }
    if !cx.options.own_kind_groups.is_empty() {
        tasks.spawn(kinds::follow_definitions(cx.clone()));
        tasks.spawn(work(cx.clone(), cx.fleet.kinds.queue.clone(), instance::turn));
    }
}

fn shares_the_watch(cx: &Context) -> bool {
    is_cluster_wide(cx) && cx.options.watch_label_selector.is_none()
}

/// Feeds the roster from the controller's own watch of Platforms, where that shows them all.
pub fn observe(cx: &Context, change: &Change) {
    if shares_the_watch(cx) {
        roster::take_in(cx, change);
    }
}

async fn follow_selected(cx: Arc<Context>, selector: String) {
    let query = watch::Query { metadata_only: true, ..mirror::everywhere(catalog::blueprints(), &selector) };
    let report = |change| {
        let (id, selected) = match change {
            Change::Put(object, _) => (object.id(), true),
            Change::Gone(id) => (id, false),
            Change::Listed | Change::Failed(_) => return,
        };
        let (name, mut all) = (id.trim_start_matches('/'), cx.fleet.selected.lock());
        if if selected { all.insert(name.into()) } else { all.remove(name) } {
            wake(&cx, name);
        }
    };
    mirror::follow(&cx.api, query, report).await;
}

/// When a key wants its next turn, if nothing wakes it first.
type Outcome = Result<Option<Instant>, ApiError>;

/// Gives queued keys their turns, and tries a failed one again.
async fn work<F>(cx: Arc<Context>, queue: Arc<Queue>, turn: fn(Arc<Context>, Key) -> F)
where
    F: Future<Output = Outcome> + Send + 'static,
{
    let failures = Arc::new(Mutex::new(HashMap::<Key, u32>::new()));
    let take = |Turn { key, .. }| {
        let (failures, span) = (failures.clone(), tracing::error_span!("fleet", blueprint = &*key));
        let taken = turn(cx.clone(), key.clone()).map(move |outcome| {
            let before = failures.lock().remove(&key).unwrap_or(0);
            let retry = outcome.unwrap_or_else(|error| {
                if !error.is_conflict() {
                    tracing::warn!(%error, "will try again");
                }
                failures.lock().insert(key, before + 1);
                Some(Instant::now() + watch::backoff(before, Duration::from_millis(100), Duration::from_secs(30)))
            });
            Timers { retry, report: None }
        });
        taken.instrument(span)
    };
    workers::dispatch(&queue, cx.options.concurrency, take).await;
}

/// Whether the API server has turned down the request itself, so that sending it again will not help.
fn is_refusal(error: &ApiError) -> bool {
    error.code.is_some_and(|code| matches!(code.as_u16(), 400 | 403 | 413 | 422))
}

async fn send(cx: &Context, verb: Verb, path: &str, body: &Value) -> Result<Value, ApiError> {
    let force = if verb == Verb::Apply { "&force=true" } else { "" };
    cx.api.send(verb, &format!("{path}?fieldManager={FIELD_MANAGER}{force}"), body).await
}

/// Replaces the status of the object at `path`, if that is still at `version`.
async fn store_status(cx: &Context, path: &str, version: &Value, status: Value) -> Result<Value, ApiError> {
    let patch = json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
        {"op": "add", "path": "/status", "value": status},
    ]);
    send(cx, Verb::JsonPatch, &format!("{path}/status"), &patch).await
}

/// Puts a finalizer on or takes it off. Gives the object if that took a write.
async fn hold(
    cx: &Context,
    path: &str,
    metadata: &Value,
    finalizer: &str,
    on: bool,
) -> Result<Option<Value>, ApiError> {
    let all = metadata["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if all.clone().any(|it| it == finalizer) == on {
        return Ok(None);
    }
    let finalizers: Vec<&str> = all.filter(|it| *it != finalizer).chain(on.then_some(finalizer)).collect();
    let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": finalizers}});
    match send(cx, Verb::MergePatch, path, &patch).await {
        Err(error) if error.is_not_found() && !on => Ok(None),
        answer => answer.map(Some),
    }
}
