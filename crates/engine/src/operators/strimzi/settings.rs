//! What Strimzi accepts in a manifest, and then ignores or cannot run.

use serde_json::Value;

use super::objects::{NAME_ROOM, kafka_key};
use crate::kube::{at, items, naming, text};

/// The keys that Strimzi drops from a map of settings, with only a line in its own log.
struct Forbidden {
    kind: &'static str,
    field: &'static str,
    /// Separated by white space, as are the exceptions.
    prefixes: &'static str,
    exceptions: &'static str,
}

const FORBIDDEN: &[Forbidden] = &[
    Forbidden {
        kind: "Kafka",
        field: "/spec/kafka/config",
        prefixes: "advertised. authorizer. broker. controller. cordoned.log.dirs host.name inter.broker.listener.name
            listener. listeners log.dir metadata.log.dir node.id password. port process.roles sasl. security. ssl.
            super.user prometheus.metrics.reporter.
            client.quota.callback.static.excluded.principal.name.list client.quota.callback.static.fetch
            client.quota.callback.static.kafka.admin. client.quota.callback.static.produce
            client.quota.callback.static.storage.per.volume.limit.min.available.
            cruise.control.metrics.reporter.bootstrap.servers cruise.control.metrics.topic
            zookeeper.connect zookeeper.metadata.migration.enable zookeeper.set.acl zookeeper.ssl",
        exceptions: "broker.heartbeat.interval.ms broker.session.timeout.ms controller.socket.timeout.ms
            controller.quorum.election.backoff.max.ms controller.quorum.election.timeout.ms
            controller.quorum.fetch.timeout.ms
            cruise.control.metrics.topic.auto.create.retries cruise.control.metrics.topic.auto.create.timeout.ms
            cruise.control.metrics.topic.min.insync.replicas cruise.control.metrics.topic.num.partitions
            cruise.control.metrics.topic.replication.factor cruise.control.metrics.topic.retention.ms
            sasl.server.max.receive.size ssl.cipher.suites ssl.enabled.protocols ssl.protocol
            ssl.secure.random.implementation zookeeper.connection.timeout.ms",
    },
    Forbidden {
        kind: "KafkaConnect",
        field: "/spec/config",
        prefixes: "bootstrap.servers consumer.interceptor.classes listeners plugin.path producer.interceptor.classes
            prometheus.metrics.reporter. rest. sasl. security. ssl.",
        exceptions: "ssl.cipher.suites ssl.enabled.protocols ssl.endpoint.identification.algorithm ssl.protocol",
    },
];

/// The settings that a Kafka may have for one of its listeners, after `listener.name.<name>-<port>.`.
const PER_LISTENER: [&str; 3] = ["connections.max.reauth.ms", "max.connection.creation.rate", "max.connections"];

/// A sentence for each setting or name in a manifest that will not work.
pub(super) fn ignored(manifest: &Value) -> Vec<String> {
    let forbidden = FORBIDDEN.iter().filter(|it| manifest["kind"] == it.kind).flat_map(|rule| {
        let keys = at(manifest, rule.field).as_object().into_iter().flatten().map(|(key, _)| key);
        keys.filter(|key| rule.forbids(key) && !is_for_a_listener(manifest, key))
    });
    let sentence = |key| format!("`{key}` in config has no effect: Strimzi forbids this setting; remove it");
    forbidden.map(sentence).chain(name_too_long(manifest)).collect()
}

impl Forbidden {
    fn forbids(&self, key: &str) -> bool {
        let lower = key.to_lowercase();
        self.prefixes.split_whitespace().any(|prefix| lower.starts_with(prefix))
            && !self.exceptions.split_whitespace().any(|exception| exception == key)
    }
}

fn is_for_a_listener(kafka: &Value, key: &str) -> bool {
    let prefix = |listener: &Value| format!("listener.name.{}-{}.", text(listener, "/name"), listener["port"]);
    let mut listeners = items(kafka, "/spec/kafka/listeners").iter();
    listeners.any(|it| key.strip_prefix(&prefix(it)).is_some_and(|setting| PER_LISTENER.contains(&setting)))
}

fn name_too_long(manifest: &Value) -> Option<String> {
    let (kind, name) = (text(manifest, "/kind"), text(manifest, "/metadata/name"));
    let (room, part) = match kind {
        "Kafka" if at(manifest, "/spec/entityOperator/topicOperator").is_object() => (NAME_ROOM, "topic operator"),
        "KafkaNodePool" => (naming::LABEL.saturating_sub(kafka_key(manifest).name.len() + "--0".len()), "pods"),
        _ => return None,
    };
    let fix = format!("set an objectName of at most {room} characters");
    (name.len() > room).then(|| format!("the name of {kind} {name} is too long for Strimzi to make its {part}; {fix}"))
}
