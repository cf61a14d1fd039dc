//! The requests for what the engine asked and no cache could answer.

use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use platform_engine::kube::{Kind, ObjectKey};

use super::{CacheView, Objects, Response};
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
    Module(String),
    /// It has an epoch if it is for the store of named objects, and none if the engine asked for a live read.
    Get(Endpoint, ObjectKey, Option<Account>, Option<Epoch>),
    List(Query, Option<Account>),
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

    pub fn has_misses(&self) -> bool {
        !self.reads.lock().misses.is_empty()
    }

    pub async fn fetch_misses(&self) {
        let misses = futures::stream::iter(std::mem::take(&mut self.reads.lock().misses));
        let fetches = misses.for_each_concurrent(PARALLEL_REQUESTS, |(lookup, kind)| async move {
            if !self.needs_larger_share()
                && let Err(error) = self.fetch(&lookup).await
            {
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
            Lookup::Module(sha256) => {
                let module = match cache.load_module(sha256).await {
                    Err(error) if error.is_forbidden() || error.is_not_found() => Err(error.message),
                    loaded => loaded?,
                };
                self.reads.lock().modules.insert(sha256.clone(), module);
            }
            Lookup::Get(endpoint, key, reader, epoch) => {
                let (path, sent_at) = (endpoint.object(&key.namespace, &key.name), Instant::now());
                let found = client.impersonating(reader.as_ref()).get_opt(&path).await?;
                self.record_response(endpoint, key, found, sent_at, *epoch, Response::Read);
            }
            Lookup::List(query, reader) => drop(self.list(query, reader.as_ref()).await?),
            Lookup::Fill(query, watch, incomplete) => {
                let objects = self.list(query, watch.account.as_ref()).await?;
                // An object that was cut down to fit this reconcile's memory must not reach the shared cache so.
                if !self.is_anything_cut_down() {
                    cache.watch(watch).labelled.lock().fill(*incomplete, &objects);
                }
            }
            Lookup::Warnings { namespace, uid } => {
                let client = client.impersonating(self.account.as_ref().filter(|_| namespace != self.namespace));
                let fields = format!("type=Warning,involvedObject.uid={uid}");
                let path = format!("{}?limit=100&fieldSelector={}", EVENTS.collection(namespace), escape(&fields));
                // Events only add detail to a message, so a failure to list them is ignored.
                let page = client.list(&path, |json| Arc::new(sanitize(&EVENTS, json))).await;
                let mut events = page.map(|page| page.items).unwrap_or_default();
                events.sort_by_key(|event| event.time("/lastTimestamp").or(event.time("/eventTime")));
                self.reads.lock().warnings.insert(uid.clone(), events);
            }
        }
        Ok(())
    }

    async fn list(&self, query: &Query, account: Option<&Account>) -> ApiResult<Objects> {
        let path = format!("{}?labelSelector={}", query.endpoint.collection(&query.namespace), escape(&query.labels));
        let each = |json| self.admit(Arc::new(trim_pod(sanitize(&query.endpoint, json))));
        let objects = self.cache.client.impersonating(account).list(&path, each).await?.items;
        self.reads.lock().lists.insert(query.clone(), objects.clone());
        Ok(objects)
    }
}
