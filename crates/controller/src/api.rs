//! Requests to the API server. Each has a deadline, is counted, and cannot write once the lease has lapsed.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, Response, StatusCode};
use kube::client::Body;
use parking_lot::Mutex;
use platform_engine::object::{Kind, text};
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;

use crate::metrics::Metrics;

/// How long one request may take. For a watch this covers only the start of the response.
const DEADLINE: Duration = Duration::from_secs(30);
/// How long a write may outlive the right to write. Less than the time until another replica takes over.
const FENCE_SLACK: Duration = Duration::from_secs(4);
/// How often a request that the server turns away with 429 is sent again, after the pause that it asks for.
const THROTTLED_RETRIES: u32 = 3;

const WHOLE: &str = "application/json";
/// The media type of an object without its spec and status.
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

/// A connection to the API server, as ourselves or as a ServiceAccount.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    metrics: Arc<Metrics>,
    fence: Option<Arc<Fence>>,
    account: Option<Account>,
    deadline: Duration,
}

/// A ServiceAccount's user name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Account(Arc<str>);

impl Account {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(format!("system:serviceaccount:{namespace}:{name}").into())
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Until when this process may write. It starts closed.
#[derive(Default)]
pub struct Fence {
    permit: Mutex<Option<Permit>>,
    /// Held for reading by each write that is under way.
    writing: tokio::sync::RwLock<()>,
}

#[derive(Clone, Copy)]
enum Permit {
    Until(Instant),
    Always,
}

impl Fence {
    /// For a process that runs without a lease.
    pub fn open(&self) {
        *self.permit.lock() = Some(Permit::Always);
    }

    pub fn open_until(&self, until: Instant) {
        *self.permit.lock() = Some(Permit::Until(until));
    }

    pub fn close(&self) {
        *self.permit.lock() = None;
    }

    /// Waits until no write is under way.
    pub async fn drain(&self) {
        drop(self.writing.write().await);
    }

    /// How long a write that starts now may take; `None` if it may not start.
    fn allowance(&self) -> Option<Duration> {
        match (*self.permit.lock())? {
            Permit::Always => Some(DEADLINE),
            Permit::Until(until) => Some(until.checked_duration_since(Instant::now())? + FENCE_SLACK),
        }
    }
}

/// A request with a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    Replace,
    Apply,
    MergePatch,
    JsonPatch,
    Delete,
}

/// A request that failed. Its message never holds a request's or response's body.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// `None` if no response came.
    pub code: Option<StatusCode>,
    pub message: String,
}

impl ApiError {
    pub fn unanswered(message: impl ToString) -> Self {
        Self { code: None, message: message.to_string() }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(StatusCode::NOT_FOUND)
    }

    pub fn is_conflict(&self) -> bool {
        self.code == Some(StatusCode::CONFLICT)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(StatusCode::FORBIDDEN)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: StatusCode::from_u16(status.code).ok(), message: status.message },
            kube::Error::Service(error) => match error.downcast::<Self>() {
                Ok(ours) => *ours,
                Err(error) => Self::unanswered(format!("cannot reach the API server: {}", root_cause(&*error))),
            },
            other => Self::unanswered(format!("cannot reach the API server: {}", root_cause(&other))),
        }
    }
}

fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, root_cause)
}

/// Where a kind is served, at one version.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub kind: Kind,
    pub version: String,
    pub plural: String,
}

impl Endpoint {
    pub fn new(kind: Kind, version: &str, plural: &str) -> Self {
        Self { kind, version: version.into(), plural: plural.into() }
    }

    /// One of our own kinds.
    pub fn ours(kind: &'static str, plural: &str) -> Self {
        Self::new(Kind::known(platform_api::names::GROUP, kind), "v1alpha1", plural)
    }

    /// The path of its objects in a namespace; with `""`, in the whole cluster.
    pub fn collection(&self, namespace: &str) -> String {
        let Self { kind, version, plural } = self;
        let root = if kind.group.is_empty() { "/api".into() } else { format!("/apis/{}", escape(&kind.group)) };
        match namespace {
            "" => format!("{root}/{}/{plural}", escape(version)),
            _ => format!("{root}/{}/namespaces/{}/{plural}", escape(version), escape(namespace)),
        }
    }

    pub fn object(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), escape(name))
    }
}

/// Makes text safe as one segment of a path or one value of a query.
pub fn escape(text: &str) -> impl fmt::Display {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    percent_encoding::utf8_percent_encode(text, RESERVED)
}

/// An object's resource version as a number; 0 if it is none, as an aggregated API's may be.
pub fn version_of(object: &Value) -> u64 {
    text(object, "/metadata/resourceVersion").parse().unwrap_or(0)
}

impl Api {
    pub fn new(client: kube::Client, metrics: Arc<Metrics>) -> Self {
        Self { client, metrics, fence: None, account: None, deadline: DEADLINE }
    }

    /// The same connection, writing only while a fence is open.
    pub fn behind(&self, fence: Arc<Fence>) -> Self {
        Self { fence: Some(fence), ..self.clone() }
    }

    /// The same connection, with a shorter deadline for each request.
    pub fn within(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    /// The same connection, as an account if one is given.
    pub fn acting_as(&self, account: Option<&Account>) -> Self {
        Self { account: account.cloned(), ..self.clone() }
    }

    pub async fn get(&self, path: &str) -> Result<Value, ApiError> {
        self.json(Request::get(path).header(ACCEPT, WHOLE), Vec::new()).await
    }

    /// Like [`Self::get`], with `None` for an object that does not exist.
    pub async fn find(&self, path: &str) -> Result<Option<Value>, ApiError> {
        match self.get(path).await {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }

    pub async fn send(&self, verb: Verb, path: &str, body: &impl Serialize) -> Result<Value, ApiError> {
        self.write(verb, path, body, WHOLE).await
    }

    /// Like [`Self::send`], but only the object's metadata comes back.
    pub async fn send_for_metadata(&self, verb: Verb, path: &str, body: &impl Serialize) -> Result<Value, ApiError> {
        self.write(verb, path, body, METADATA).await
    }

    async fn write(&self, verb: Verb, path: &str, body: &impl Serialize, accept: &str) -> Result<Value, ApiError> {
        let (method, content_type) = match verb {
            Verb::Create => (Method::POST, "application/json"),
            Verb::Replace => (Method::PUT, "application/json"),
            Verb::Apply => (Method::PATCH, "application/apply-patch+yaml"),
            Verb::MergePatch => (Method::PATCH, "application/merge-patch+json"),
            Verb::JsonPatch => (Method::PATCH, "application/json-patch+json"),
            Verb::Delete => (Method::DELETE, "application/json"),
        };
        let body = serde_json::to_string(body).map_err(ApiError::unanswered)?;
        let body = if verb == Verb::Apply { as_yaml(body) } else { body };
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
        self.json(request.header(ACCEPT, accept), body.into()).await
    }

    async fn json(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Value, ApiError> {
        let request = request.body(Body::from(body));
        let response = self.exchange(request.map_err(ApiError::unanswered)?).await?;
        let code = response.status();
        let json = serde_json::from_slice::<Value>(&response.into_body().collect_bytes().await?);
        if code.is_success() {
            return json.map_err(|error| ApiError::unanswered(format!("the API server's answer is not JSON: {error}")));
        }
        let said = json.ok().and_then(|status| status["message"].as_str().map(Into::into));
        Err(ApiError { code: Some(code), message: said.unwrap_or_else(|| format!("the API server answered {code}")) })
    }

    /// Sends any request. Unless it is a watch, the response comes with its whole body read.
    pub async fn exchange(&self, mut request: Request<Body>) -> Result<Response<Body>, ApiError> {
        if let Some(account) = &self.account {
            request.headers_mut().insert("impersonate-user", account.0.parse().map_err(ApiError::unanswered)?);
        }
        let (head, body) = request.into_parts();
        let mut retries = 0..THROTTLED_RETRIES;
        loop {
            let response =
                self.once(Request::from_parts(head.clone(), body.try_clone().unwrap_or(Body::empty()))).await?;
            if response.status() != StatusCode::TOO_MANY_REQUESTS {
                return Ok(response);
            }
            let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let pause = Duration::from_secs(asked.unwrap_or(1)).min(DEADLINE);
            tokio::time::sleep(pause.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
            // After the pause, so that the caller's own retry does not come early either.
            if retries.next().is_none() {
                return Ok(response);
            }
        }
    }

    async fn once(&self, request: Request<Body>) -> Result<Response<Body>, ApiError> {
        let verb = match *request.method() {
            Method::GET if request.uri().query().is_some_and(|query| query.contains("watch=true")) => "watch",
            Method::GET => "get",
            Method::POST => "create",
            Method::PUT => "update",
            Method::DELETE => "delete",
            _ => "patch",
        };
        let (_writing, deadline) = match &self.fence {
            Some(fence) if request.method() != Method::GET => {
                let writing = fence.writing.read().await;
                (
                    Some(writing),
                    fence.allowance().ok_or_else(|| ApiError::unanswered("this replica may no longer write"))?,
                )
            }
            _ => (None, self.deadline),
        };
        let round_trip = async {
            let response = self.client.send(request).await?;
            if verb == "watch" && response.status().is_success() {
                return Ok(response);
            }
            let (head, body) = response.into_parts();
            Ok(Response::from_parts(head, Body::from(body.collect_bytes().await?)))
        };
        let result = tokio::time::timeout(deadline, round_trip).await.unwrap_or_else(|_| {
            Err(ApiError::unanswered(format!("the API server did not answer within {} s", deadline.as_secs())))
        });
        self.metrics.request(verb, result.as_ref().ok().map(Response::status));
        result
    }
}

/// The server reads an apply as YAML, which refuses or folds some characters that JSON leaves unescaped.
fn as_yaml(json: String) -> String {
    let special =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if !json.contains(special) {
        return json;
    }
    json.chars().map(|c| if special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_segment() {
        let secrets = Endpoint::new(platform_engine::kinds::SECRET, "v1", "secrets");
        assert_eq!(secrets.object("a/b", "../c?d"), "/api/v1/namespaces/a%2Fb/secrets/..%2Fc%3Fd");
        assert_eq!(
            Endpoint::ours("Blueprint", "blueprints").collection(""),
            "/apis/platform-operator.dev/v1alpha1/blueprints"
        );
    }

    #[test]
    fn a_fence_is_closed_until_opened_and_lapses_by_itself() {
        let fence = Fence::default();
        assert_eq!(fence.allowance(), None);
        fence.open_until(Instant::now() + Duration::from_secs(60));
        assert!(fence.allowance().is_some());
        fence.open_until(Instant::now() - Duration::from_millis(1));
        assert_eq!(fence.allowance(), None);
    }
}
