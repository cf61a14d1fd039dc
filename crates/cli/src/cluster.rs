//! A blocking client for the API server. Commands ask a few questions in a row, so they read best without async.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use futures::StreamExt;
use futures::stream::BoxStream;
use http::Method;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::{WatchStreamExt, watcher};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use platform_engine::object::{Kind, Object, ObjectKey, items, text};
use platform_engine::problem::suggest;
use platform_engine::view::ApiInfo;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const PLATFORM: Kind = Kind::known("platform-operator.dev", "Platform");
pub const BLUEPRINT: Kind = Kind::known("platform-operator.dev", "Blueprint");
pub const REVISION: Kind = Kind::known("platform-operator.dev", "BlueprintRevision");
const OUR_VERSION: &str = "v1alpha1";
pub const CRD: Kind = Kind::known("apiextensions.k8s.io", "CustomResourceDefinition");

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// kubectl's flags for choosing a cluster.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster options")]
pub struct Connection {
    /// The namespace; by default the context's
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Act as this user or service account
    #[arg(long = "as", global = true, value_name = "USER")]
    pub user: Option<String>,
    /// How long to wait for each request
    #[arg(long, global = true, default_value = "30s", value_name = "DURATION", value_parser = duration)]
    pub request_timeout: Duration,
}

/// Reads a duration such as `90s` or `1h30m`. As in kubectl, `0` means no limit.
pub fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let parsed = if text == "0" { Some(jiff::SignedDuration::ZERO) } else { text.parse().ok() };
    let duration = parsed.and_then(|parsed| Duration::try_from(parsed).ok()).ok_or("write it like 30s, 5m or 1h30m")?;
    Ok(if duration.is_zero() { YEAR } else { duration.min(YEAR) })
}

/// The API server's refusal of a request.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

/// The HTTP status of an error, if the API server answered at all.
pub fn code(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Refusal>().map(|refusal| refusal.code)
}

pub struct Cluster {
    /// The namespace that `-n` or the context names.
    pub namespace: String,
    server: String,
    timeout: Duration,
    client: kube::Client,
    discovery: Mutex<HashMap<String, Value>>,
    runtime: tokio::runtime::Runtime,
}

impl Cluster {
    pub fn connect(options: &Connection) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let choice = KubeConfigOptions { context: options.context.clone(), ..Default::default() };
        let config = runtime.block_on(async {
            anyhow::Ok(match (&options.kubeconfig, &options.context) {
                (Some(path), _) => kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &choice).await?,
                (None, Some(_)) => kube::Config::from_kubeconfig(&choice).await?,
                (None, None) => kube::Config::infer().await?,
            })
        });
        let mut config = config.map_err(|error| {
            anyhow!("no cluster to talk to: {}; check KUBECONFIG, --kubeconfig and --context", error.root_cause())
        })?;
        if options.user.is_some() {
            config.auth_info.impersonate.clone_from(&options.user);
        }
        // kube would retry a 503 for minutes; a person at a terminal wants to hear of it.
        config.default_retry = false;
        let namespace = options.namespace.clone().filter(|name| !name.is_empty());
        let namespace = namespace.unwrap_or_else(|| config.default_namespace.clone());
        let server = config.cluster_url.to_string();
        let client = runtime.block_on(async { kube::Client::try_from(config) })?;
        Ok(Self { namespace, server, timeout: options.request_timeout, client, discovery: Mutex::default(), runtime })
    }

    fn send(&self, method: Method, url: &str, content_type: &str, body: Vec<u8>) -> Result<Vec<u8>> {
        let request = http::Request::builder().method(method).uri(url).header("content-type", content_type);
        let request = request.body(body.into())?;
        let exchange = async {
            let response = self.client.send(request).await?;
            anyhow::Ok((response.status(), response.into_body().collect_bytes().await?))
        };
        let (status, body) = match self.runtime.block_on(async { tokio::time::timeout(self.timeout, exchange).await }) {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => bail!("cannot reach {}: {}", self.server, error.root_cause()),
            Err(_) => bail!("{} did not answer within {:?}; see --request-timeout", self.server, self.timeout),
        };
        if status.is_success() {
            return Ok(body.into());
        }
        let message = serde_json::from_slice(&body).ok().map(|status: Value| text(&status, "/message").to_owned());
        Err(Refusal { code: status.as_u16(), message: message.unwrap_or_else(|| status.to_string()) }.into())
    }

    fn exchange(&self, method: Method, url: &str, content_type: &str, body: Option<&Value>) -> Result<Value> {
        let body = self.send(method, url, content_type, body.map(Value::to_string).unwrap_or_default().into())?;
        serde_json::from_slice(&body).with_context(|| format!("{} did not answer in JSON", self.server))
    }

    /// What is at a URL; `None` if nothing is.
    pub fn fetch(&self, url: &str) -> Result<Option<Value>> {
        match self.exchange(Method::GET, url, "application/json", None) {
            Err(error) if code(&error) == Some(404) => Ok(None),
            result => result.map(Some),
        }
    }

    pub fn post(&self, url: &str, body: &Value) -> Result<Value> {
        self.exchange(Method::POST, url, "application/json", Some(body))
    }

    fn discover(&self, url: &str) -> Result<Value> {
        if let Some(known) = self.discovery.lock().get(url) {
            return Ok(known.clone());
        }
        let found = self.fetch(url)?.unwrap_or_default();
        self.discovery.lock().insert(url.to_owned(), found.clone());
        Ok(found)
    }

    /// The OpenAPI document of a group's version.
    pub fn openapi(&self, group: &str, version: &str) -> Result<Value> {
        self.discover(&format!("/openapi/v3{}", root(group, version)))
    }

    fn versions(&self, group: &str) -> Result<Vec<String>> {
        if group.is_empty() {
            return Ok(vec!["v1".to_owned()]);
        }
        let found = self.discover(&format!("/apis/{}", escape(group)))?;
        Ok(items(&found, "/versions").iter().map(|version| text(version, "/version").to_owned()).collect())
    }

    /// How the cluster serves a kind; `None` if it does not.
    pub fn served(&self, kind: &Kind) -> Result<Option<ApiInfo>> {
        let mut info: Option<ApiInfo> = None;
        for version in self.versions(&kind.group)? {
            let found = self.discover(&root(&kind.group, &version))?;
            let resources = items(&found, "/resources");
            let is_it = |resource: &&Value| resource["kind"] == *kind.name && !text(resource, "/name").contains('/');
            let Some(resource) = resources.iter().find(is_it) else { continue };
            let plural = text(resource, "/name");
            let info = info.get_or_insert_with(|| ApiInfo {
                versions: Vec::new(),
                plural: plural.to_owned(),
                namespaced: resource["namespaced"] == true,
                has_status: resources.iter().any(|other| other["name"] == format!("{plural}/status")),
            });
            info.versions.push(version);
        }
        Ok(info)
    }

    /// Every kind that can be listed and applied. Groups whose discovery fails are added to `unread`.
    pub fn listable_kinds(&self, cluster_scoped_too: bool, unread: &mut Vec<String>) -> Result<BTreeSet<Kind>> {
        let groups = self.discover("/apis")?;
        let versions = items(&groups, "/groups").iter().flat_map(|group| items(group, "/versions"));
        let mut kinds = BTreeSet::new();
        for api_version in versions.map(|version| text(version, "/groupVersion")).chain(["v1"]) {
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            let Ok(found) = self.discover(&root(group, version)) else {
                unread.push(api_version.to_owned());
                continue;
            };
            let wanted = items(&found, "/resources").iter().filter(|resource| {
                ["list", "patch"].iter().all(|verb| items(resource, "/verbs").iter().any(|known| known == verb))
                    && (cluster_scoped_too || resource["namespaced"] == true)
            });
            kinds.extend(wanted.map(|resource| Kind::new(api_version, text(resource, "/kind"))));
        }
        Ok(kinds)
    }

    /// The URL of a kind's objects in a namespace, or in all if that is empty; `None` if the kind is not served.
    fn collection(&self, kind: &Kind, version: Option<&str>, namespace: &str) -> Result<Option<String>> {
        Ok(self.served(kind)?.and_then(|info| {
            let root = root(&kind.group, version.or(info.versions.first().map(String::as_str))?);
            let scoped = info.namespaced && !namespace.is_empty();
            let scope = if scoped { format!("/namespaces/{}", escape(namespace)) } else { String::new() };
            Some(format!("{root}{scope}/{}", info.plural))
        }))
    }

    fn url(&self, key: &ObjectKey, version: Option<&str>) -> Result<String> {
        let collection = self.collection(&key.kind, version, &key.namespace)?;
        let unserved = || Refusal { code: 404, message: format!("this cluster does not serve {}", key.kind) };
        Ok(format!("{}/{}", collection.ok_or_else(unserved)?, escape(&key.name)))
    }

    pub fn get(&self, key: &ObjectKey) -> Result<Option<Value>> {
        self.get_at(key, None)
    }

    /// An object at one API version, or at the preferred one.
    pub fn get_at(&self, key: &ObjectKey, version: Option<&str>) -> Result<Option<Value>> {
        if key.name.is_empty() || self.served(&key.kind)?.is_none() {
            return Ok(None);
        }
        self.fetch(&self.url(key, version)?)
    }

    /// The objects of a kind that match label and field selectors. An empty namespace means all of them.
    pub fn list(&self, kind: &Kind, namespace: &str, labels: &str, fields: &str) -> Result<Vec<Value>> {
        let Some(url) = self.collection(kind, None, namespace)? else { return Ok(Vec::new()) };
        let url = format!("{url}?limit=500&labelSelector={}&fieldSelector={}", escape(labels), escape(fields));
        let (mut objects, mut token) = (Vec::new(), String::new());
        loop {
            let page = self.fetch(&format!("{url}&continue={}", escape(&token)))?.unwrap_or_default();
            // The items of a built-in kind's list do not say what they are.
            objects.extend(items(&page, "/items").iter().filter_map(Value::as_object).cloned().map(|mut object| {
                object.insert("apiVersion".into(), page["apiVersion"].clone());
                object.insert("kind".into(), kind.name.as_ref().into());
                Value::Object(object)
            }));
            text(&page, "/metadata/continue").clone_into(&mut token);
            if token.is_empty() {
                return Ok(objects);
            }
        }
    }

    /// The objects of one of our kinds, in every namespace.
    pub fn all<T: DeserializeOwned>(&self, kind: &Kind, labels: &str) -> Result<Vec<T>> {
        let objects = self.list(kind, "", labels, "")?.into_iter().map(serde_json::from_value);
        objects
            .collect::<Result<_, _>>()
            .with_context(|| format!("cannot read a {}; upgrade kubectl-platform", kind.name))
    }

    pub fn replace(&self, object: &Value) -> Result<Value> {
        let url = self.url(&ObjectKey::of(object), None)? + "?fieldManager=kubectl-platform";
        self.exchange(Method::PUT, &url, "application/json", Some(object))
    }

    pub fn merge(&self, key: &ObjectKey, patch: &Value) -> Result<Value> {
        let url = self.url(key, None)? + "?fieldManager=kubectl-platform";
        self.exchange(Method::PATCH, &url, "application/merge-patch+json", Some(patch))
    }

    /// What an object would become if `manager` applied this manifest. Nothing is stored.
    pub fn dry_run(&self, manifest: &Value, manager: &str) -> Result<Value> {
        let url = self.url(&ObjectKey::of(manifest), text(manifest, "/apiVersion").rsplit('/').next())?;
        let url = format!("{url}?dryRun=All&force=true&fieldValidation=Strict&fieldManager={manager}");
        self.exchange(Method::PATCH, &url, "application/apply-patch+yaml", Some(manifest))
    }

    /// Whether the server would take this as the whole object: new, or in place of the version that it names.
    pub fn dry_run_whole(&self, object: &Value) -> Result<Value> {
        let url = self.url(&ObjectKey::of(object), None)?;
        let (method, url) = match url.rsplit_once('/') {
            Some((collection, _)) if text(object, "/metadata/resourceVersion").is_empty() => (Method::POST, collection),
            _ => (Method::PUT, url.as_str()),
        };
        self.exchange(method, &format!("{url}?dryRun=All"), "application/json", Some(object))
    }

    /// The last lines of a container's log, from its previous run if asked.
    pub fn log(&self, pod: &Object, container: &str, previous: bool, lines: usize) -> Result<String> {
        let query = format!("container={}&previous={previous}&tailLines={lines}&limitBytes=1048576", escape(container));
        let url = format!("{}/log?{query}", self.url(&pod.key(), None)?);
        Ok(String::from_utf8_lossy(&self.send(Method::GET, &url, "application/json", Vec::new())?).into_owned())
    }

    pub fn require_platforms(&self) -> Result<()> {
        let missing = "this cluster does not serve Platforms; install platform-operator, or check --context";
        self.served(&PLATFORM)?.map(drop).context(missing)
    }

    pub fn platforms(&self, namespace: &str, labels: &str) -> Result<Vec<Object>> {
        self.require_platforms()?;
        Ok(self.list(&PLATFORM, namespace, labels, "")?.into_iter().map(Object::from).collect())
    }

    /// A Platform in the chosen namespace, named `acme` or, as `kubectl get -o name` prints it, `platform/acme`.
    pub fn platform(&self, name: &str) -> Result<Object> {
        self.require_platforms()?;
        let name = without_kind(name, "platform");
        if let Some(platform) = self.get(&ObjectKey::new(PLATFORM, &self.namespace, name))? {
            return Ok(platform.into());
        }
        let elsewhere = self.list(&PLATFORM, "", "", &format!("metadata.name={name}")).unwrap_or_default();
        let hint = match elsewhere.first() {
            Some(other) => format!("there is one in another: add -n {}", text(other, "/metadata/namespace")),
            None => "see `kubectl platform list -A`".to_owned(),
        };
        bail!("there is no Platform \"{name}\" in namespace {}; {hint}", self.namespace)
    }

    /// A Blueprint, named `shop` or `blueprint/shop`.
    pub fn blueprint(&self, name: &str) -> Result<Object> {
        self.require_platforms()?;
        let name = without_kind(name, "blueprint");
        if let Some(blueprint) = self.get(&ObjectKey::new(BLUEPRINT, "", name))? {
            return Ok(blueprint.into());
        }
        let known = self.list(&BLUEPRINT, "", "", "").unwrap_or_default();
        bail!("there is no Blueprint \"{name}\"{}", suggest(name, known.iter().map(|it| text(it, "/metadata/name"))))
    }

    /// Follows one Platform or Blueprint. The watch outlives restarts of the API server.
    pub fn watch(&self, object: &Object) -> Watch<'_> {
        let kind = GroupVersionKind::gvk(&PLATFORM.group, OUR_VERSION, object.text("/kind"));
        let resource = ApiResource::from_gvk(&kind);
        let api: Api<DynamicObject> = match object.namespace() {
            "" => Api::all_with(self.client.clone(), &resource),
            namespace => Api::namespaced_with(self.client.clone(), namespace, &resource),
        };
        let config = watcher::Config::default().fields(&format!("metadata.name={}", object.name()));
        Watch { cluster: self, events: watcher(api, config).default_backoff().boxed(), listed: false }
    }
}

pub struct Watch<'a> {
    cluster: &'a Cluster,
    events: BoxStream<'static, watcher::Result<watcher::Event<DynamicObject>>>,
    listed: bool,
}

pub enum Change {
    None,
    Became(Arc<Object>),
    Gone,
    /// The watch failed and will try again.
    Interrupted(String),
}

impl Watch<'_> {
    pub fn next(&mut self, patience: Duration) -> Result<Change> {
        use watcher::Event;
        let event = self.cluster.runtime.block_on(async { tokio::time::timeout(patience, self.events.next()).await });
        Ok(match event.ok().flatten() {
            Some(Ok(Event::Init)) => {
                self.listed = false;
                Change::None
            }
            Some(Ok(Event::Apply(object) | Event::InitApply(object))) => {
                self.listed = true;
                Change::Became(Arc::new(serde_json::to_value(object)?.into()))
            }
            Some(Ok(Event::InitDone)) if !self.listed => Change::Gone,
            Some(Ok(Event::Delete(_))) => Change::Gone,
            Some(Ok(Event::InitDone)) | None => Change::None,
            Some(Err(error)) => {
                let error = anyhow::Error::from(error);
                let forbidden = |cause: &kube::Error| matches!(cause, kube::Error::Api(status) if status.code == 403);
                if error.chain().filter_map(|cause| cause.downcast_ref()).any(forbidden) {
                    bail!("cannot watch it: {}", error.root_cause());
                }
                Change::Interrupted(error.root_cause().to_string())
            }
        })
    }
}

fn without_kind<'a>(name: &'a str, kind: &str) -> &'a str {
    name.split_once('/').filter(|(written, _)| written.to_lowercase().starts_with(kind)).map_or(name, |(_, name)| name)
}

fn root(group: &str, version: &str) -> String {
    if group.is_empty() { format!("/api/{}", escape(version)) } else { format!("/apis/{group}/{}", escape(version)) }
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}
