//! Prometheus metrics. Every label has a fixed set of values.

use std::time::Duration;

use http::StatusCode;
use jiff::SignedDuration;
use platform_api::ObjectRef;
use platform_engine::access::DEFAULT_KINDS;
use platform_engine::kinds;
use platform_engine::object::Kind;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::Context;
use crate::platforms::State;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Registry,
    platforms: Family<Labels<1>, Gauge>,
    step_duration: Family<Labels<1>, Histogram, fn() -> Histogram>,
    reconcile_duration: Histogram,
    requests: Family<Labels<2>, Counter>,
    queue_depth: Gauge,
    watches: Gauge,
    pub leader: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut it = Self {
            registry: Registry::with_prefix("platform_operator"),
            platforms: Family::default(),
            step_duration: Family::new_with_constructor(|| Histogram::new(exponential_buckets(1.0, 2.0, 13))),
            reconcile_duration: Histogram::new(exponential_buckets(0.001, 3.0, 11)),
            requests: Family::default(),
            queue_depth: Gauge::default(),
            watches: Gauge::default(),
            leader: Gauge::default(),
        };
        let registry = &mut it.registry;
        registry.register("platforms", "Platforms by state", it.platforms.clone());
        registry.register(
            "step_duration_seconds",
            "Time from a step's start until it is Ready",
            it.step_duration.clone(),
        );
        registry.register(
            "reconcile_duration_seconds",
            "Time of one turn of a Platform",
            it.reconcile_duration.clone(),
        );
        registry.register("api_requests", "Requests to the API server", it.requests.clone());
        registry.register("queue_depth", "Platforms that wait for a worker", it.queue_depth.clone());
        registry.register("watches", "Watches of children and of what lies below them", it.watches.clone());
        registry.register("leader", "1 if this replica is the one that writes", it.leader.clone());
        it
    }
}

impl Metrics {
    pub fn request(&self, verb: &'static str, code: Option<StatusCode>) {
        let code = code.as_ref().map_or("error", StatusCode::as_str);
        self.requests.get_or_create(&[("verb", verb.into()), ("code", code.into())]).inc();
    }

    pub fn reconciled(&self, took: Duration) {
        self.reconcile_duration.observe(took.as_secs_f64());
    }

    pub fn step_ready(&self, object: &ObjectRef, took: SignedDuration) {
        const TYPED: [Kind; 9] = [
            kinds::BACKUP,
            kinds::CLUSTER,
            kinds::DATABASE,
            kinds::POOLER,
            kinds::SCHEDULED_BACKUP,
            kinds::KAFKA,
            kinds::KAFKA_NODE_POOL,
            kinds::KAFKA_TOPIC,
            kinds::KAFKA_USER,
        ];
        let kind = Kind::new(&object.api_version, &object.kind);
        let listed = DEFAULT_KINDS.iter().any(|(group, names)| *group == kind.group && names.contains(&&*kind.name));
        let label = if listed || TYPED.contains(&kind) { &kind.name } else { "other" };
        self.step_duration.get_or_create(&[("kind", label.into())]).observe(took.as_secs_f64().max(0.0));
    }
}

/// The metrics in the OpenMetrics text format.
pub fn render(cx: &Context) -> String {
    let metrics = &cx.metrics;
    let count = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
    for state in State::ALL {
        let label = format!("{state:?}").to_lowercase();
        metrics.platforms.get_or_create(&[("state", label)]).set(count(cx.platforms.count(state)));
    }
    metrics.queue_depth.set(count(cx.queue.depth()));
    metrics.watches.set(count(cx.cache.count()));
    let mut text = String::new();
    // Writing to a String cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &metrics.registry);
    text
}
