//! A list-and-watch of any kind, as plain JSON.

use std::borrow::Cow;
use std::cell::Cell;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::{HeaderValue, Uri};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::DynamicResourceScope;
use kube::runtime::watcher;
pub use kube::runtime::watcher::Event;
use platform_engine::kube::{text, unreadable};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::client::{ApiError, ApiResult, Client, Endpoint, METADATA, is_watch};

const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// A page is held in memory whole, so its size sets the controller's peak of memory at start.
const FIRST_PAGE: u32 = 64;
const LARGEST_PAGE: u32 = 1024;

/// Makes a list's pages grow with the number of objects read so far. The API server's work for each page grows with the
/// whole list, so pages of a fixed size would cost it quadratic time.
#[derive(Default)]
struct Paging {
    read: Cell<u32>,
}

impl Paging {
    /// A list's URI with the limit for its next page; `None` for any other request.
    fn resize(&self, uri: &Uri) -> Option<Uri> {
        let parameters: Vec<&str> = uri.query()?.split('&').collect();
        let at = parameters.iter().position(|it| it.starts_with("limit="))?;
        let read = if parameters.iter().any(|it| it.starts_with("continue=")) { self.read.get() } else { 0 };
        let size = (read / 64).clamp(FIRST_PAGE, LARGEST_PAGE);
        self.read.set(read.saturating_add(size));
        let query = [&parameters[..at], &[&*format!("limit={size}")], &parameters[at + 1..]].concat().join("&");
        format!("{}?{query}", uri.path()).parse().ok()
    }
}

/// What to list or watch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub endpoint: Endpoint,
    /// Empty for the whole cluster.
    pub namespace: String,
    /// A label selector; empty for all.
    pub labels: String,
    pub metadata_only: bool,
}

impl Query {
    pub fn new(endpoint: Endpoint, namespace: &str, labels: &str) -> Self {
        Self { endpoint, namespace: namespace.into(), labels: labels.into(), metadata_only: false }
    }
}

pub type Events = BoxStream<'static, ApiResult<Event<Raw>>>;

/// Lists, then watches, and lists again when it has fallen behind. After an error it goes on when next polled, so the
/// caller decides how long to pause.
pub fn list_watch(client: &Client, query: &Query) -> Events {
    let (client, metadata_only, paging) = (client.clone(), query.metadata_only, Paging::default());
    let service = tower::service_fn(move |mut request: http::Request<kube::client::Body>| {
        if let Some(uri) = paging.resize(request.uri()) {
            *request.uri_mut() = uri;
        }
        if metadata_only {
            let accept = if is_watch(&request) { METADATA } else { METADATA_LIST };
            request.headers_mut().insert(http::header::ACCEPT, HeaderValue::from_static(accept));
        }
        client.clone().exchange(request)
    });
    let client = kube::Client::new(service, "");
    let objects = match &*query.namespace {
        "" => kube::Api::<Raw>::all_with(client, &query.endpoint),
        namespace => kube::Api::namespaced_with(client, namespace, &query.endpoint),
    };
    let label_selector = Some(query.labels.clone()).filter(|labels| !labels.is_empty());
    let events = watcher(objects, watcher::Config { label_selector, ..Default::default() }.page_size(FIRST_PAGE));
    events
        .map_err(|error| match error {
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error) => error.into(),
            watcher::Error::WatchError(status) => kube::Error::Api(status).into(),
            other => ApiError::other(other),
        })
        .boxed()
}

/// An object's `namespace/name`. That of a cluster-scoped object is `/name`.
pub fn key_of(object: &Value) -> String {
    format!("{}/{}", text(object, "/metadata/namespace"), text(object, "/metadata/name"))
}

/// An object's resource version as a number; 0 if it is not one, which an aggregated API allows itself.
pub fn version_of(object: &Value) -> u64 {
    text(object, "/metadata/resourceVersion").parse().unwrap_or(0)
}

/// Any object, as unparsed JSON: half of all events only echo our own writes, and need no parsing. Deserializing one
/// cannot fail, so a malformed object never stops a watch or gets quoted in a log.
#[derive(Clone, Debug)]
pub struct Raw {
    /// Only the name, the namespace and the resource version. Boxed, since an event is moved often.
    meta: Box<ObjectMeta>,
    text: Box<RawValue>,
}

impl Raw {
    /// See [`key_of`].
    pub fn key(&self) -> String {
        let [namespace, name] = [&self.meta.namespace, &self.meta.name].map(|it| it.as_deref().unwrap_or_default());
        format!("{namespace}/{name}")
    }

    /// See [`version_of`].
    pub fn version(&self) -> u64 {
        self.meta.resource_version.as_ref().and_then(|it| it.parse().ok()).unwrap_or(0)
    }

    /// See [`unreadable::parse`].
    pub fn json(&self) -> Value {
        unreadable::parse(self.text.get()).unwrap_or_default()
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

#[cfg(test)]
mod tests {
    use kube::core::Request;
    use kube::core::params::{ListParams, WatchParams};

    use super::*;

    #[test]
    fn pages_grow_with_the_list_and_start_small_again() {
        let (paging, request) = (Paging::default(), Request::new("/api/v1/pods"));
        let page = |token: Option<&str>| -> u32 {
            let params = ListParams::default().labels("limit=7,continue=x").limit(FIRST_PAGE);
            let asked = request.list(&ListParams { continue_token: token.map(Into::into), ..params }).unwrap();
            let sent = paging.resize(asked.uri()).unwrap().to_string();
            let size = sent.split("&limit=").nth(1).unwrap().split('&').next().unwrap();
            assert_eq!(sent, asked.uri().to_string().replace("&limit=64", &format!("&limit={size}")));
            size.parse().unwrap()
        };
        let mut sizes = vec![page(None)];
        sizes.extend((0..300).map(|_| page(Some("next"))));
        assert!(sizes.is_sorted() && sizes.iter().sum::<u32>() > 100_000);
        assert_eq!([sizes[0], sizes[60], sizes[300]], [FIRST_PAGE, FIRST_PAGE, LARGEST_PAGE]);
        assert_eq!(page(None), FIRST_PAGE);
        assert_eq!(paging.resize(request.watch(&WatchParams::default(), "1").unwrap().uri()), None);
    }
}
