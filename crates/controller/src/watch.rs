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
use serde_json::value::RawValue;

use crate::api::{Api, ApiError, Endpoint, METADATA};

/// A page is held whole, so this sets the peak of memory at start.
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
pub fn watch(api: &Api, query: &Query) -> BoxStream<'static, Result<Event<Raw>, ApiError>> {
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
        "" => kube::Api::<Raw>::all_with(client, &query.endpoint),
        namespace => kube::Api::namespaced_with(client, namespace, &query.endpoint),
    };
    let label_selector = Some(query.labels.clone()).filter(|labels| !labels.is_empty());
    let events = watcher(objects, watcher::Config { label_selector, ..Default::default() }.page_size(PAGE));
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

/// Any object, as text: half of all events are the echoes of our own writes, and are dropped unparsed. Reading one
/// cannot fail, so an odd object never stops a watch or lands in a log.
#[derive(Clone, Debug)]
pub struct Raw {
    /// Only the name, the namespace and the resource version. Boxed, since an event is moved often.
    meta: Box<ObjectMeta>,
    text: Box<RawValue>,
}

impl Raw {
    /// Its `namespace/name`.
    pub fn id(&self) -> String {
        let [namespace, name] = [&self.meta.namespace, &self.meta.name].map(|it| it.as_deref().unwrap_or_default());
        format!("{namespace}/{name}")
    }

    /// See [`version_of`](crate::api::version_of).
    pub fn version(&self) -> u64 {
        self.meta.resource_version.as_ref().and_then(|it| it.parse().ok()).unwrap_or(0)
    }

    pub fn json(&self) -> Value {
        self.parse().unwrap_or_default()
    }

    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        serde_json::from_str(self.text.get()).ok()
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        struct Head {
            metadata: Identity,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let Identity { name, namespace, resource_version } =
            serde_json::from_str::<Head>(text.get()).unwrap_or_default().metadata;
        Ok(Self { meta: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }.into(), text })
    }
}

impl kube::Resource for Raw {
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
