//! The controller: watches, caches and requests around the engine's pure planner.
//!
//! A change in the cluster wakes the Platforms that follow it (`topics`), the `queue` gives each a turn, and
//! `reconcile` runs the engine against the caches (`observe`) and sends the writes that it asks for. `fleet` does
//! the same for Blueprints.

mod api;
mod cache;
mod compact;
pub mod crds;
mod discovery;
mod events;
mod fleet;
mod leader;
pub mod logging;
mod metrics;
mod mirror;
mod observe;
mod options;
mod platforms;
mod queue;
mod reconcile;
mod rights;
mod serve;
mod source;
mod topics;
mod watch;
mod workers;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use platform_engine::access::Access;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::api::{Api, Fence};
use crate::leader::Elector;
pub use crate::options::Options;
use crate::topics::Topic;

const SWEEP_EVERY: Duration = Duration::from_secs(30);
/// How long a shutdown waits for the requests that are under way.
const DRAIN: Duration = Duration::from_secs(5);

/// Why the controller stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no usable kubeconfig.
    #[error("cannot find a cluster; pass --kubeconfig, or run in a pod")]
    Config(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// An address is taken or not ours.
    #[error("cannot listen on {address}")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// Why not.
        source: std::io::Error,
    },
    /// The API server refused the selector of this shard.
    #[error("--watch-label-selector is not valid: {0}")]
    Selector(String),
    /// Another replica may be writing by now.
    #[error("lost the lease: {0}")]
    LeaseLost(String),
    /// A task that should run for ever has ended.
    #[error("a part of the controller has stopped; please report this")]
    Stopped,
}

/// What all tasks share.
struct Context {
    options: Options,
    access: Access,
    /// Writes only while we hold the lease.
    api: Api,
    cache: cache::Cache,
    discovery: discovery::Discovery,
    events: events::Events,
    fleet: fleet::Fleet,
    metrics: Arc<metrics::Metrics>,
    platforms: platforms::Platforms,
    programs: source::Programs,
    queue: Arc<queue::Queue>,
    rights: rights::Rights,
    topics: topics::Topics,
    /// Standing by with the lease in sight, or leading with the Platforms listed.
    ready: AtomicBool,
}

impl Context {
    fn new(options: Options, api: Api, metrics: Arc<metrics::Metrics>) -> Self {
        let queue = Arc::new(queue::Queue::with_window(options.concurrency.into()));
        Self {
            access: options.access(),
            cache: cache::Cache::default(),
            discovery: discovery::Discovery::default(),
            events: events::Events::start(api.clone()),
            fleet: fleet::Fleet::default(),
            platforms: platforms::Platforms::default(),
            programs: source::Programs::default(),
            rights: rights::Rights::default(),
            topics: topics::Topics::new(queue.clone()),
            ready: AtomicBool::new(false),
            api,
            metrics,
            options,
            queue,
        }
    }
}

/// Runs the controller until `shutdown` completes, or the lease is lost.
pub async fn run(options: Options, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
    let client = connect(&options).await.map_err(Error::Config)?;
    let lease_namespace =
        options.leader_election_namespace.clone().unwrap_or_else(|| client.default_namespace().into());
    let (metrics, fence) = (Arc::new(metrics::Metrics::default()), Arc::new(Fence::default()));
    let api = Api::new(client, metrics.clone());
    let cx = Arc::new(Context::new(options, api.behind(fence.clone()), metrics));
    for (address, pages) in
        [(cx.options.health_addr, serve::Pages::Health), (cx.options.metrics_addr, serve::Pages::Metrics)]
    {
        if let Some(address) = address {
            serve::start(cx.clone(), address, pages).await?;
        }
    }

    let mut shutdown = std::pin::pin!(shutdown);
    let mut elector =
        cx.options.leader_elect.then(|| Elector::new(api, fence.clone(), lease_namespace, cx.options.lease_name()));
    match &mut elector {
        None => fence.open(),
        Some(elector) => tokio::select! {
            () = elector.acquire(&cx.ready) => {}
            () = &mut shutdown => return Ok(()),
        },
    }
    cx.metrics.leader.set(1);
    let lost = async {
        match &mut elector {
            Some(elector) => elector.keep().await,
            None => std::future::pending().await,
        }
    };
    let result = tokio::select! {
        error = lost => return Err(Error::LeaseLost(error.message)),
        error = lead(&cx) => Err(error),
        () = shutdown => Ok(()),
    };

    fence.close();
    tracing::info!("shutting down");
    // If a write may still be under way, the lease is left to lapse.
    if tokio::time::timeout(DRAIN, fence.drain()).await.is_ok()
        && let Some(elector) = &mut elector
        && let Err(error) = elector.release().await
    {
        tracing::warn!(%error, "cannot release the lease");
    }
    result
}

async fn connect(options: &Options) -> Result<kube::Client, Box<dyn std::error::Error + Send + Sync>> {
    let mut config = match &options.kubeconfig {
        Some(path) => {
            kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await?
        }
        None => kube::Config::infer().await?,
    };
    // kube's own retries would outlast every deadline.
    config.default_retry = false;
    let agent = concat!("platform-operator/", env!("CARGO_PKG_VERSION"));
    config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(agent)));
    Ok(config.try_into()?)
}

/// Does the leader's work. Its tasks end when it is dropped.
async fn lead(cx: &Arc<Context>) -> Error {
    cx.ready.store(false, Ordering::Relaxed);
    let mut tasks = JoinSet::new();
    tokio::spawn(discovery::follow_definitions(cx.clone()));
    let mut lists = Vec::new();
    for namespace in cx.options.namespaces() {
        let (listed, list) = oneshot::channel();
        tasks.spawn(platforms::follow(cx.clone(), namespace, listed));
        lists.push(list);
    }
    // The caches keep only what the known Platforms may need, so all of those come first.
    for list in lists {
        match list.await {
            Ok(Ok(())) => {}
            Ok(Err(refusal)) => return Error::Selector(refusal.message),
            Err(_) => return Error::Stopped,
        }
    }
    tasks.spawn(reconcile::run(cx.clone()));
    tasks.spawn(sweep(cx.clone()));
    fleet::start(cx, &mut tasks);
    cx.ready.store(true, Ordering::Relaxed);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "controller started");
    tasks.join_next().await;
    Error::Stopped
}

async fn sweep(cx: Arc<Context>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        cx.cache.sweep(&cx.topics);
        cx.discovery.sweep(|group| cx.topics.is_followed(Topic::api_group(group)));
        cx.rights.sweep();
    }
}
