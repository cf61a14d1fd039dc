//! The Platforms that this controller serves, as last stored.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use platform_api::{Phase, Platform};
use platform_engine::object::{items, text};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::Context;
use crate::api::{ApiError, Endpoint, version_of};
use crate::compact::Compact;
use crate::mirror::{self, Change};
use crate::queue::{Key, Lane};
use crate::topics::Topic;
use crate::watch::{Query, Raw};

pub fn endpoint() -> Endpoint {
    Endpoint::ours("Platform", "platforms")
}

pub fn path(key: &str) -> String {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    endpoint().object(namespace, name)
}

/// A Platform at rest.
#[derive(Debug)]
pub struct Stored {
    pub version: u64,
    pub state: State,
    json: Compact,
}

/// Where a Platform stands, for metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    Ready,
    Progressing,
    Degraded,
    Stalled,
    Suspended,
    Hibernated,
    Deleting,
}

impl State {
    pub const ALL: [Self; 7] = [
        Self::Ready,
        Self::Progressing,
        Self::Degraded,
        Self::Stalled,
        Self::Suspended,
        Self::Hibernated,
        Self::Deleting,
    ];

    fn of(platform: &Platform) -> Self {
        let status = platform.status.as_ref();
        let current = status.filter(|it| Some(it.observed_generation) == platform.metadata.generation);
        let is = |type_| current.is_some_and(|status| status.is(type_));
        match () {
            () if is("Stalled") => Self::Stalled,
            () if platform.metadata.deletion_timestamp.is_some() => Self::Deleting,
            () if platform.spec.suspend => Self::Suspended,
            () if status.iter().flat_map(|it| &it.steps).any(|step| step.phase == Phase::Degraded) => Self::Degraded,
            () if !is("Ready") => Self::Progressing,
            () if platform.spec.hibernate => Self::Hibernated,
            () => Self::Ready,
        }
    }
}

impl Stored {
    /// Also gives the Platform, which it has had to parse.
    pub fn of(mut json: Value) -> (Self, serde_json::Result<Platform>) {
        if let Some(Value::Object(metadata)) = json.get_mut("metadata") {
            metadata.remove("managedFields");
            if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
                annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
            }
        }
        let (version, compact) = (version_of(&json), Compact::of(&json));
        let platform = serde_json::from_value(json);
        (Self { version, state: platform.as_ref().map_or(State::Stalled, State::of), json: compact }, platform)
    }

    /// What a write of ours has left at a version.
    pub fn written(platform: &Platform, version: u64) -> Self {
        Self { version, state: State::of(platform), json: Compact::of(platform) }
    }

    pub fn parse(&self) -> serde_json::Result<Platform> {
        self.json.parse()
    }

    /// The length of its JSON.
    pub fn size(&self) -> usize {
        self.json.size()
    }
}

pub fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

#[derive(Default)]
pub struct Platforms {
    stored: Mutex<HashMap<Key, Arc<Stored>>>,
    /// The watches that are failing, by namespace, and since when.
    failing: Mutex<HashMap<String, (Instant, ApiError)>>,
}

impl Platforms {
    pub fn get(&self, key: &str) -> Option<Arc<Stored>> {
        self.stored.lock().get(key).cloned()
    }

    /// The key of a Platform that this controller serves.
    pub fn key(&self, id: &str) -> Option<Key> {
        self.stored.lock().get_key_value(id).map(|(key, _)| key.clone())
    }

    /// Takes in the answer to a write of ours, so that its echo on the watch wakes nobody.
    pub fn learn(&self, key: &str, stored: Stored) {
        if let Some(known) = self.stored.lock().get_mut(key).filter(|known| known.version < stored.version) {
            *known = Arc::new(stored);
        }
    }

    pub fn count(&self, state: State) -> usize {
        self.stored.lock().values().filter(|stored| stored.state == state).count()
    }

    /// The last error of a watch of Platforms, and when it came.
    pub fn failure(&self) -> Option<(Instant, ApiError)> {
        self.failing.lock().values().max_by_key(|(at, _)| *at).cloned()
    }
}

/// Watches the Platforms of one namespace, or of all. `listed` is told when the first list is complete, or that the
/// selector is not valid.
pub async fn follow(cx: Arc<Context>, namespace: String, listed: oneshot::Sender<Result<(), ApiError>>) {
    let labels = cx.options.watch_label_selector.clone().unwrap_or_default();
    let query = Query { endpoint: endpoint(), namespace: namespace.clone(), labels, metadata_only: false };
    let (mut listed, mut failing) = (Some(listed), false);
    let report = |change| {
        crate::fleet::observe(&cx, &change);
        if std::mem::take(&mut failing) && !matches!(change, Change::Failed(_)) {
            cx.platforms.failing.lock().remove(&namespace);
        }
        match change {
            Change::Put(object, listed) => arrive(&cx, &object, listed),
            Change::Gone(id) => leave(&cx, &id),
            Change::Listed => drop(listed.take().map(|listed| listed.send(Ok(())))),
            Change::Failed(error) if error.code == Some(http::StatusCode::BAD_REQUEST) && listed.is_some() => {
                listed.take().map(|listed| listed.send(Err(error)));
            }
            Change::Failed(error) => {
                failing = true;
                cx.platforms.failing.lock().insert(namespace.clone(), (Instant::now(), error));
            }
        }
    };
    mirror::follow(&cx.api, query, report).await;
}

fn arrive(cx: &Context, object: &Raw, listed: bool) {
    let id = object.id();
    let key = cx.platforms.key(&id).unwrap_or_else(|| id.into());
    let is_news = |known: Option<&Arc<Stored>>, version| known.is_none_or(|known| known.version < version);
    if !is_news(cx.platforms.get(&key).as_ref(), object.version()) && !listed {
        return;
    }
    let json = object.json();
    let lane = if listed { Lane::Background } else { Lane::Edit(last_writer(&json)) };
    let stored = Arc::new(Stored::of(json).0);
    let mut all = cx.platforms.stored.lock();
    // A list is believed whatever its versions: they go back when etcd is restored.
    let listed_anew = listed && all.get(&key).is_some_and(|known| known.version != stored.version);
    if is_news(all.get(&key), stored.version) || listed_anew {
        if all.insert(key.clone(), stored).is_none() {
            Topic::parts_of(&key).into_iter().for_each(|part| cx.topics.follow(part, &key));
        }
        cx.queue.wake(&key, lane);
    }
}

fn leave(cx: &Context, id: &str) {
    let mut all = cx.platforms.stored.lock();
    if let Some((key, _)) = all.remove_entry(id) {
        Topic::parts_of(&key).into_iter().for_each(|part| cx.topics.unfollow(part, &key));
        cx.queue.wake(&key, Lane::Step);
    }
}

/// Stands for the field manager that last wrote to a Platform, other than us.
fn last_writer(json: &Value) -> u64 {
    let writers = items(json, "/metadata/managedFields").iter();
    let others = writers.filter(|entry| entry["manager"] != platform_api::names::FIELD_MANAGER);
    hash(others.max_by_key(|entry| text(entry, "/time")).map(|entry| text(entry, "/manager")))
}
