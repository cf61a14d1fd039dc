//! The fields of a `kafka` component that would have no effect, and what its topics and users need of the Kafka.

use platform_api::Kafka;
use serde_json::Value;

use crate::kube::{Path, at, items};
use crate::render::Context;

pub fn beside_external(context: &Context, kafka: &Kafka) {
    let path = Path::of("kafka");
    // A Blueprint's `external` may come from a parameter, and these fields then serve its other Platforms.
    if context.is_computed(&path.key("external")) {
        return;
    }
    const WHY: &str = "with external, nothing is created";
    let fields = [
        ("brokers", kafka.brokers.is_some()),
        ("controllers", kafka.controllers.is_some()),
        ("storage", kafka.storage.is_some()),
        ("storageClass", kafka.storage_class.is_some()),
        ("version", kafka.version.is_some()),
        ("resources", kafka.resources.is_some()),
        ("config", !kafka.config.is_empty()),
        ("pools", !kafka.pools.is_empty()),
    ];
    context.warn_of(&path, &fields, WHY);
    for (index, topic) in kafka.topics.iter().enumerate() {
        let fields = [
            ("objectName", topic.object_name.is_some()),
            ("partitions", topic.partitions.is_some()),
            ("replicas", topic.replicas.is_some()),
            ("config", !topic.config.is_empty()),
            ("deletionPolicy", topic.deletion_policy.is_some()),
        ];
        context.warn_of(&path.key("topics").index(index), &fields, WHY);
    }
    for (index, user) in kafka.users.iter().enumerate() {
        let fields = [("produce", !user.produce.is_empty()), ("consume", !user.consume.is_empty())];
        context.warn_of(&path.key("users").index(index), &fields, WHY);
    }
}

/// `pools` is how many pools the component writes.
pub fn check(context: &Context, kafka: &Kafka, pools: usize) {
    let path = Path::of("kafka");
    for (index, user) in kafka.users.iter().enumerate().filter(|_| !context.is_computed(&path.key("external"))) {
        let fields = [("secretName", user.secret_name.is_some())];
        context.warn_of(&path.key("users").index(index), &fields, "it is for a user of an external Kafka");
    }
    let all_are_listed = pools == kafka.pools.len();
    let fields = [
        ("storage", kafka.storage.is_some() && kafka.pools.iter().all(|it| it.storage.is_some())),
        ("storageClass", kafka.storage_class.is_some() && kafka.pools.iter().all(|it| it.storage_class.is_some())),
        ("resources", kafka.resources.is_some() && kafka.pools.iter().all(|it| it.resources.is_some())),
    ];
    context.warn_of(&path, if all_are_listed { &fields } else { &[] }, "no pool of the component takes it");
}

/// How clients reach a Kafka.
pub struct ClientAccess {
    /// The port of the listener that suits them best.
    pub port: Option<u64>,
    /// What the component's topics and users need and the Kafka lacks, with the fix.
    pub gap: Option<String>,
}

impl ClientAccess {
    pub fn of(manifest: &Value, kafka: &Kafka) -> Self {
        let is_scram = |listener: &Value| listener["authentication"]["type"] == "scram-sha-512";
        let listeners = items(manifest, "/spec/kafka/listeners").iter().rev();
        let best = listeners
            .max_by_key(|it| (it["name"] == "apps", is_scram(it), it["type"] == "internal", it["tls"] == true));

        let lacks = |pointer: &str| at(manifest, pointer).is_null();
        let has_acls = kafka.users.iter().any(|user| !user.produce.is_empty() || !user.consume.is_empty());
        let needs = [
            (
                !kafka.topics.is_empty() && lacks("/spec/entityOperator/topicOperator"),
                "topics",
                "entityOperator.topicOperator",
            ),
            (
                !kafka.users.is_empty() && lacks("/spec/entityOperator/userOperator"),
                "users",
                "entityOperator.userOperator",
            ),
            (
                !kafka.users.is_empty() && !best.is_some_and(is_scram),
                "users",
                "kafka.listeners with scram-sha-512 authentication",
            ),
            (has_acls && lacks("/spec/kafka/authorization"), "produce and consume", "kafka.authorization"),
        ];
        let gap = needs.into_iter().find(|(is_missing, ..)| *is_missing).map(|(_, fields, need)| {
            format!(
                "{fields} need spec.{need}, which this Kafka lacks; add that in overrides.cluster, or leave them out"
            )
        });
        Self { port: best.and_then(|listener| listener["port"].as_u64()), gap }
    }
}
