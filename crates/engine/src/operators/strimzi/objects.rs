//! Strimzi's kinds, how to find what it creates for them, and how to read their status.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::kube::{Found, Kind, Object, ObjectKey, View, items, kinds, text};
use crate::model::Reason;
use crate::operators::volume::{Layout, Volume};

/// Strimzi's API group.
pub const STRIMZI: &str = "kafka.strimzi.io";

kinds::kinds! {
    KAFKA = STRIMZI, "Kafka";
    KAFKA_NODE_POOL = STRIMZI, "KafkaNodePool";
    KAFKA_TOPIC = STRIMZI, "KafkaTopic";
    KAFKA_USER = STRIMZI, "KafkaUser";
    STRIMZI_POD_SET = "core.strimzi.io", "StrimziPodSet";
}

pub(super) const CLUSTER_LABEL: &str = "strimzi.io/cluster";
pub(super) const POOL_LABEL: &str = "strimzi.io/pool-name";
/// Strimzi adds `-kafka-bootstrap` to a Kafka's name for a Service, whose name must fit a label.
pub(super) const NAME_LIMIT: usize = 47;
/// With a topic operator there is less room: Strimzi puts `<name>-entity-topic-operator` in a label.
pub(super) const NAME_ROOM: usize = 41;

/// The objects of a kind that belong to a Kafka.
pub(super) fn of_kafka(view: &dyn View, kind: Kind, kafka: &ObjectKey) -> Found {
    view.labelled(kind, &kafka.namespace, CLUSTER_LABEL, &kafka.name)
}

/// The key of the Kafka that a pool, topic or user names. The name is empty if the label is missing.
pub(super) fn kafka_key(member: &Value) -> ObjectKey {
    let name = member["metadata"]["labels"][CLUSTER_LABEL].as_str().unwrap_or_default();
    ObjectKey::new(KAFKA, text(member, "/metadata/namespace"), name)
}

/// A pool's StrimziPodSet, among those of its Kafka.
pub(super) fn pod_set<'a>(sets: &'a [Arc<Object>], kafka: &str, pool: &str) -> Option<&'a Arc<Object>> {
    sets.iter().find(|set| set.name() == format!("{kafka}-{pool}"))
}

/// The claims of a pool's present nodes. Those that a scale-down left behind are never resized.
pub(super) fn claims_in_use(pool: &Object, claims: &[Arc<Object>]) -> Vec<Arc<Object>> {
    let node = |claim: &Object| claim.name().rsplit('-').next().and_then(|id| id.parse::<i64>().ok());
    let in_use = |claim: &Object| pool.items("/status/nodeIds").iter().any(|id| id.as_i64() == node(claim));
    claims.iter().filter(|claim| in_use(claim)).cloned().collect()
}

pub(super) const LAYOUT: Layout = Layout {
    size_field: "size",
    class_field: "class",
    workaround: "add a new pool and move the partitions to it",
    class_is_fixed: true,
};

/// The persistent volumes in a pool's `storage`.
pub(super) fn volumes<'a>(storage: &'a Value, kafka: &str, pool: &str) -> Vec<Volume<'a>> {
    let volume = |field, storage: &'a Value, id: String| {
        let prefix = format!("data-{id}{kafka}-{pool}-");
        (storage["type"] == "persistent-claim").then(|| Volume {
            field,
            size: &storage["size"],
            class: text(storage, "/class"),
            layout: &LAYOUT,
            selects: Box::new(move |claim| {
                claim.name().strip_prefix(&prefix).is_some_and(|node| node.parse::<u32>().is_ok())
            }),
        })
    };
    let disks = items(storage, "/volumes").iter().filter_map(|disk| {
        let id = disk["id"].as_i64()?;
        volume(format!("spec.storage.volumes[id={id}]"), disk, format!("{id}-"))
    });
    volume("spec.storage".into(), storage, String::new()).into_iter().chain(disks).collect()
}

/// Strimzi's reasons for a spec that it will refuse at every retry.
const TERMINAL_REASONS: &[&str] = &[
    "InvalidResourceException",
    "InvalidConfigurationException",
    "UnsupportedKafkaVersionException",
    "KafkaUpgradeException",
    "NotSupported",
    "ResourceConflict",
];

/// Kafka's own refusals. Strimzi gives them the same reason as a lost connection, so only the message tells.
const TERMINAL_ERRORS: &[&str] = &[
    "InvalidConfigurationException",
    "InvalidPartitionsException",
    "InvalidReplicationFactorException",
    "InvalidRequestException",
    "InvalidTopicException",
    "PolicyViolationException",
];

/// Whether Strimzi has been told to leave an object alone.
pub(super) fn is_paused(manifest: &Value) -> bool {
    manifest["metadata"]["annotations"]["strimzi.io/pause-reconciliation"] == "true"
}

/// The condition by which an object says that it is not ready. Topics use `Ready`, the other kinds `NotReady`.
pub(super) fn not_ready_condition(object: &Object) -> Option<&Value> {
    object.if_true("NotReady").or_else(|| object.if_false("Ready"))
}

/// Whether a not-ready condition refuses the spec, so that no retry will help.
pub(super) fn is_terminal(condition: &Value) -> bool {
    TERMINAL_REASONS.contains(&text(condition, "/reason"))
        || TERMINAL_ERRORS.iter().any(|error| text(condition, "/message").contains(error))
}

/// The Warning condition with this reason. An object may have several of that type.
pub(super) fn warning(object: &Object, reason: Reason) -> Option<&Value> {
    object.items("/status/conditions").iter().find(|it| it["type"] == "Warning" && it["reason"] == reason.as_str())
}

/// The roles in a pool's spec or status.
pub(super) fn roles(part: &Value) -> BTreeSet<&str> {
    items(part, "/roles").iter().filter_map(Value::as_str).collect()
}
