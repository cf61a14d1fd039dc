//! A blocking, untyped client. Scenarios and stand-ins are plain functions on plain threads.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::{AsyncBufReadExt, TryStreamExt};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::RwLock;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::value::Fields;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("cannot start threads"));

/// A request that did not succeed.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// The HTTP status; 0 if no answer came.
    pub code: u16,
    /// The server's explanation.
    pub message: String,
}

impl Refusal {
    fn unanswered(error: impl fmt::Display) -> Self {
        Self { code: 0, message: error.to_string() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}

impl std::error::Error for Refusal {}

/// The server's answer.
pub type Answer<T = Value> = Result<T, Refusal>;

/// How a request is made.
#[derive(Clone, Copy, Debug)]
pub enum Verb {
    /// `GET`.
    Get,
    /// `POST`.
    Create,
    /// `PUT`.
    Replace,
    /// A server-side apply; the path needs a `fieldManager`.
    Apply,
    /// A JSON merge patch.
    Merge,
    /// A JSON patch.
    JsonPatch,
    /// `DELETE`, with `DeleteOptions` as the body.
    Delete,
}

/// A kind that the server serves, at its preferred version.
#[derive(Clone, Debug)]
pub(crate) struct Resource {
    pub group: String,
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    namespaced: bool,
}

impl Resource {
    /// The path of the collection; of all namespaces if `namespace` is empty.
    pub fn collection(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope =
            if self.namespaced && !namespace.is_empty() { format!("/namespaces/{namespace}") } else { "".into() };
        format!("/{root}/{}{scope}/{}", self.api_version, self.plural)
    }
}

/// A connection to the API server as one user. Objects are named `Kind/name` or `Kind.group/name`.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    resources: Arc<RwLock<Vec<Resource>>>,
}

impl Api {
    /// Connects as a kubeconfig file says.
    pub fn connect(kubeconfig: &Path) -> anyhow::Result<Self> {
        let client = RUNTIME.block_on(async {
            let file = Kubeconfig::read_from(kubeconfig)?;
            let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
            config.proxy_url = None;
            config.default_retry = false;
            anyhow::Ok(kube::Client::try_from(config)?)
        })?;
        Ok(Self { client, resources: Arc::default() })
    }

    /// Connects to a server that takes JSON over plain HTTP, as etcd's gateway does.
    pub(crate) fn plain(url: &str) -> anyhow::Result<Self> {
        let config = kube::Config::new(url.parse()?);
        Ok(Self { client: RUNTIME.block_on(async { kube::Client::try_from(config) })?, resources: Arc::default() })
    }

    /// Another user of the same server, who shares what this one has discovered.
    pub fn as_user(&self, kubeconfig: &Path) -> anyhow::Result<Self> {
        Ok(Self { resources: self.resources.clone(), ..Self::connect(kubeconfig)? })
    }

    /// Sends a request, and gives the status code and body of any answer.
    pub fn exchange(&self, verb: Verb, path: &str, body: &Value) -> Answer<(u16, Value)> {
        let (method, content) = match verb {
            Verb::Get => ("GET", "json"),
            Verb::Create => ("POST", "json"),
            Verb::Replace => ("PUT", "json"),
            Verb::Apply => ("PATCH", "apply-patch+yaml"),
            Verb::Merge => ("PATCH", "merge-patch+json"),
            Verb::JsonPatch => ("PATCH", "json-patch+json"),
            Verb::Delete => ("DELETE", "json"),
        };
        let accept = match path {
            "/api" | "/apis" => "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
            _ => "application/json",
        };
        let request = http::Request::builder().method(method).uri(path).header("accept", accept);
        let body = if body.is_null() { Body::empty() } else { body.to_string().into_bytes().into() };
        let request = request.header("content-type", format!("application/{content}")).body(body);
        let request = request.map_err(Refusal::unanswered)?;
        let answer = async {
            let response = self.client.send(request).await?;
            kube::Result::Ok((response.status().as_u16(), response.into_body().collect_bytes().await?))
        };
        let answer = RUNTIME.block_on(async { tokio::time::timeout(Duration::from_secs(90), answer).await });
        let (code, bytes) =
            answer.map_err(Refusal::unanswered)?.map_err(|error: kube::Error| Refusal::unanswered(error))?;
        Ok((code, crate::value::parse(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into())))
    }

    /// Sends a request that should succeed.
    pub fn send(&self, verb: Verb, path: &str, body: &Value) -> Answer {
        match self.exchange(verb, path, body)? {
            (200..300, body) => Ok(body),
            (code, body) => {
                Err(Refusal { code, message: body["message"].as_str().map_or_else(|| body.to_string(), Into::into) })
            }
        }
    }

    /// The path of an object.
    pub fn path(&self, namespace: &str, object: &str) -> Answer<String> {
        let (kind, name) = object.split_once('/').unwrap_or_else(|| panic!("{object:?} is not Kind/name"));
        Ok(format!("{}/{name}", self.resource(kind)?.collection(namespace)))
    }

    /// The path of a manifest's collection, at the manifest's version and in its namespace, if it has one.
    pub fn collection_of(&self, namespace: &str, manifest: &Value) -> Answer<String> {
        let api_version = manifest.text("/apiVersion");
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let resource = self.resource(&format!("{}.{group}", manifest.text("/kind")))?;
        let namespace = manifest["metadata"]["namespace"].as_str().unwrap_or(namespace);
        Ok(Resource { api_version: api_version.into(), ..resource }.collection(namespace))
    }

    /// An object, or `None` if there is none.
    pub fn get(&self, namespace: &str, object: &str) -> Answer<Option<Value>> {
        match self.path(namespace, object).and_then(|path| self.send(Verb::Get, &path, &Value::Null)) {
            Err(Refusal { code: 404, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The objects of a kind, and the version to watch from.
    pub fn list(&self, namespace: &str, kind: &str) -> Answer<(Vec<Value>, String)> {
        let resource = self.resource(kind)?;
        let mut list = self.send(Verb::Get, &resource.collection(namespace), &Value::Null)?;
        let mut items = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        for item in &mut items {
            item["apiVersion"] = resource.api_version.as_str().into();
            item["kind"] = resource.kind.as_str().into();
        }
        Ok((items, list.text("/metadata/resourceVersion").into()))
    }

    /// A forced server-side apply with strict validation.
    pub fn apply(&self, namespace: &str, manager: &str, manifest: &Value) -> Answer {
        let (collection, name) = (self.collection_of(namespace, manifest)?, manifest.name());
        let path = format!("{collection}/{name}?fieldManager={manager}&force=true&fieldValidation=Strict");
        self.send(Verb::Apply, &path, manifest)
    }

    /// Passes each event of a watch to `each`, until that returns false or the server ends the watch.
    pub fn watch(&self, path: &str, each: &mut dyn FnMut(Value) -> bool) -> anyhow::Result<()> {
        let stream = RUNTIME.block_on(self.client.request_stream(http::Request::get(path).body(Vec::new())?))?;
        let mut lines = Box::pin(stream.lines());
        while let Some(line) = RUNTIME.block_on(lines.try_next())? {
            if !each(crate::value::parse(line.as_bytes())?) {
                break;
            }
        }
        Ok(())
    }

    /// A resource that was served when the server was last asked.
    pub(crate) fn known(&self, matches: &dyn Fn(&Resource) -> bool) -> Option<Resource> {
        self.resources.read().iter().find(|resource| matches(resource)).cloned()
    }

    /// The resource of a `Kind` or `Kind.group`.
    pub(crate) fn resource(&self, kind: &str) -> Answer<Resource> {
        let (name, group) = kind.split_once('.').map_or((kind, None), |(name, group)| (name, Some(group)));
        let matches = |resource: &Resource| resource.kind == name && group.is_none_or(|group| resource.group == group);
        if let Some(resource) = self.known(&matches) {
            return Ok(resource);
        }
        self.discover()?;
        self.known(&matches).ok_or_else(|| Refusal { code: 404, message: format!("the server does not serve {kind}") })
    }

    /// Adds newly served kinds. None is forgotten, so that the record can still name objects of a removed CRD.
    fn discover(&self) -> Answer<()> {
        for root in ["/api", "/apis"] {
            let groups = self.send(Verb::Get, root, &Value::Null)?;
            let mut known = self.resources.write();
            for (group, version) in groups
                .items("/items")
                .iter()
                .flat_map(|group| group.items("/versions").iter().map(move |version| (group.name(), version)))
            {
                for resource in version.items("/resources") {
                    let plural = resource.text("/resource");
                    if !known.iter().any(|known| known.plural == plural && known.group == group) {
                        known.push(Resource {
                            group: group.into(),
                            api_version: format!("{group}/{}", version.text("/version")).trim_start_matches('/').into(),
                            kind: resource.text("/responseKind/kind").into(),
                            plural: plural.into(),
                            namespaced: resource["scope"] == "Namespaced",
                        });
                    }
                }
            }
        }
        Ok(())
    }
}
