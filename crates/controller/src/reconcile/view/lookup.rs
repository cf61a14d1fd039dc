//! The requests for what the engine asked and no cache could answer.

use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use platform_engine::kube::{Kind, ObjectKey, kinds};
use serde_json::Value;

use super::{CacheView, Objects};
use crate::client::{Account, ApiError, ApiResult, EVENTS, Endpoint, escape};
use crate::watch::objects::{Epoch, Incomplete, WatchKey, sanitize, trim_pod};
use crate::watch::{Query, Right};

/// How many requests one Platform has in flight.
pub const PARALLEL_REQUESTS: usize = 8;

/// Why a cache has no answer.
pub enum Miss {
    Unknown,
    NoSuchKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lookup {
    Discover(Kind),
    Schema(Endpoint),
    Review(Right),
    /// It has an epoch if it is for the store of named objects, and none if the engine asked for a live read.
    Get(Endpoint, ObjectKey, Option<Epoch>),
    List(Query),
    /// A list that completes a partition of a watch's store.
    Fill(Query, WatchKey, Incomplete),
    Warnings {
        namespace: String,
        uid: String,
    },
}

impl CacheView<'_> {
    /// Notes a cache miss. A lookup that has failed is not tried again in the same reconcile.
    pub(super) fn miss(&self, kind: &Kind, lookup: Lookup) -> Miss {
        let mut reads = self.reads.lock();
        if !reads.failed.contains(&lookup) {
            reads.misses.insert(lookup, kind.clone());
        }
        Miss::Unknown
    }

    pub(super) fn record_error(&self, kind: &Kind, error: ApiError) -> Miss {
        self.reads.lock().errors.insert(kind.clone(), error);
        Miss::Unknown
    }

    /// The account whose rights decide on reading an object. A StorageClass only serves to judge the Platform's own
    /// volumes, so it is read with the controller's rights.
    pub(super) fn reader(&self, key: &ObjectKey) -> Option<&Account> {
        self.account.as_ref().filter(|_| key.kind != kinds::STORAGE_CLASS)
    }

    pub fn has_misses(&self) -> bool {
        !self.reads.lock().misses.is_empty()
    }

    pub async fn fetch_misses(&self) {
        let misses = futures::stream::iter(std::mem::take(&mut self.reads.lock().misses));
        let fetches = misses.for_each_concurrent(PARALLEL_REQUESTS, |(lookup, kind)| async move {
            if let Err(error) = self.fetch(&lookup).await {
                tracing::debug!(%kind, %error, "a lookup failed");
                self.record_error(&kind, error);
                self.reads.lock().failed.insert(lookup);
            }
        });
        fetches.await;
    }

    async fn fetch(&self, lookup: &Lookup) -> ApiResult<()> {
        let (cache, client) = (self.cache, &self.cache.client);
        match lookup {
            Lookup::Discover(kind) => cache.discovery.discover(client, kind).await?,
            Lookup::Schema(endpoint) => cache.discovery.read_schema(client, endpoint).await?,
            Lookup::Review(right) => cache.access_reviews.review(client, right).await?,
            Lookup::Get(endpoint, key, epoch) => {
                // Teardown asks whether the Platform's namespace is terminating. By then the account may have lost its
                // rights, so that is read with the controller's.
                let is_own_namespace = epoch.is_none() && key.kind == kinds::NAMESPACE && key.name == self.namespace;
                let (reader, sent_at) = (self.reader(key).filter(|_| !is_own_namespace), Instant::now());
                let found = client.impersonating(reader).get_opt(&endpoint.object(&key.namespace, &key.name)).await?;
                self.record_response(endpoint, key, found, sent_at, *epoch);
            }
            Lookup::List(query) => drop(self.list(query, self.account.as_ref()).await?),
            Lookup::Fill(query, watch, incomplete) => {
                let objects = self.list(query, watch.account.as_ref()).await?;
                cache.watch(watch).labelled.lock().fill(*incomplete, &objects);
            }
            Lookup::Warnings { namespace, uid } => {
                let client = client.impersonating(self.account.as_ref().filter(|_| namespace != self.namespace));
                let fields = format!("type=Warning,involvedObject.uid={uid}");
                let path = format!("{}?limit=100&fieldSelector={}", EVENTS.collection(namespace), escape(&fields));
                // Events only add detail to a message, so a failure to list them is ignored.
                let mut events = objects_of(&EVENTS, client.get(&path).await.unwrap_or_default());
                events.sort_by_key(|event| event.time("/lastTimestamp").or(event.time("/eventTime")));
                self.reads.lock().warnings.insert(uid.clone(), events);
            }
        }
        Ok(())
    }

    async fn list(&self, query: &Query, account: Option<&Account>) -> ApiResult<Objects> {
        let path = format!("{}?labelSelector={}", query.endpoint.collection(&query.namespace), escape(&query.labels));
        let objects = objects_of(&query.endpoint, self.cache.client.impersonating(account).get(&path).await?);
        self.reads.lock().lists.insert(query.clone(), objects.clone());
        Ok(objects)
    }
}

fn objects_of(endpoint: &Endpoint, mut list: Value) -> Objects {
    let Some(Value::Array(items)) = list.get_mut("items").map(Value::take) else { return Vec::new() };
    items.into_iter().map(|json| Arc::new(trim_pod(sanitize(endpoint, json)))).collect()
}
