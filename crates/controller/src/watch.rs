//! A list-and-watch of any kind, as plain JSON.

use std::borrow::Cow;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::HeaderValue;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::DynamicResourceScope;
use kube::runtime::watcher;
pub use kube::runtime::watcher::Event;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::api::{Api, ApiError, Endpoint, METADATA};

/// A page is held whole, as parsed JSON, so this sets the peak of memory at start.
const PAGE: u32 = 64;

/// What to watch.
#[derive(Clone, Debug)]
pub struct Query {
    pub endpoint: Endpoint,
    /// Empty for the whole cluster.
    pub namespace: String,
    /// A label selector; empty for all.
    pub labels: String,
    pub metadata_only: bool,
}

/// Lists, then watches, and lists again when it has fallen behind. After an error it goes on when next polled, so the
/// caller decides how long to pause.
pub fn watch(api: &Api, query: &Query) -> BoxStream<'static, Result<Event<Value>, ApiError>> {
    let (api, metadata_only) = (api.clone(), query.metadata_only);
    let service = tower::service_fn(move |mut request: http::Request<kube::client::Body>| {
        if metadata_only {
            let accept = if request.uri().query().is_some_and(|query| query.contains("watch=true")) {
                METADATA
            } else {
                "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
            };
            request.headers_mut().insert(http::header::ACCEPT, HeaderValue::from_static(accept));
        }
        let api = api.clone();
        async move { api.exchange(request).await }
    });
    let client = kube::Client::new(service, "");
    let objects = match &*query.namespace {
        "" => kube::Api::<Json>::all_with(client, &query.endpoint),
        namespace => kube::Api::namespaced_with(client, namespace, &query.endpoint),
    };
    let label_selector = Some(query.labels.clone()).filter(|labels| !labels.is_empty());
    let events = watcher(objects, watcher::Config { label_selector, ..Default::default() }.page_size(PAGE));
    let events = events.map_ok(|event| match event {
        Event::Apply(object) => Event::Apply(object.json),
        Event::Delete(object) => Event::Delete(object.json),
        Event::Init => Event::Init,
        Event::InitApply(object) => Event::InitApply(object.json),
        Event::InitDone => Event::InitDone,
    });
    events
        .map_err(|error| match error {
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error) => error.into(),
            watcher::Error::WatchError(status) => kube::Error::Api(status).into(),
            other => ApiError::unanswered(other),
        })
        .boxed()
}

/// The pause after a failure: it doubles, with jitter, up to a limit.
pub fn backoff(failures: u32, first: Duration, limit: Duration) -> Duration {
    first.saturating_mul(1 << failures.min(16)).min(limit).mul_f64(0.75 + fastrand::f64() / 4.0)
}

/// The pause before a watch that has failed is polled again.
pub async fn pause(failures: u32) {
    tokio::time::sleep(backoff(failures, Duration::from_millis(100), Duration::from_secs(10))).await;
}

/// Any object. Reading it cannot fail, so one odd object never stops a watch or lands in a log.
#[derive(Clone, Debug)]
struct Json {
    /// Only the resource version: kube needs no more.
    meta: ObjectMeta,
    json: Value,
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(deserializer)?;
        let resource_version = json["metadata"]["resourceVersion"].as_str().map(Into::into);
        Ok(Self { meta: ObjectMeta { resource_version, ..ObjectMeta::default() }, json })
    }
}

impl kube::Resource for Json {
    type DynamicType = Endpoint;
    type Scope = DynamicResourceScope;

    fn kind(endpoint: &Endpoint) -> Cow<'_, str> {
        Cow::Borrowed(&endpoint.kind.name)
    }

    fn group(endpoint: &Endpoint) -> Cow<'_, str> {
        Cow::Borrowed(&endpoint.kind.group)
    }

    fn version(endpoint: &Endpoint) -> Cow<'_, str> {
        Cow::Borrowed(&endpoint.version)
    }

    fn plural(endpoint: &Endpoint) -> Cow<'_, str> {
        Cow::Borrowed(&endpoint.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
