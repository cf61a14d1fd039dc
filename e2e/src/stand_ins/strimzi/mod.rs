//! Strimzi: the Kafka in [`cluster`], its pools in [`pools`], and here the topic and user operators.

mod cluster;
mod pools;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};

pub(super) use self::cluster::kafka;
pub(super) use self::pools::pod_set;
use super::pass::{Pass, child, condition, random};
use crate::api::Answer;
use crate::value::Fields;

const CLUSTER: &str = "strimzi.io/cluster";

#[derive(Default)]
pub(super) struct Memory {
    /// By the Kafka's UID.
    reconciliations: HashMap<String, cluster::Reconciliation>,
    /// What is inside the brokers, by cluster id and name.
    topics: BTreeMap<(String, String), Topic>,
}

struct Topic {
    partitions: i64,
    replicas: i64,
    /// The nodes that hold its partitions.
    brokers: Vec<i64>,
}

impl Memory {
    pub fn topic_names(&self) -> Vec<String> {
        self.topics.keys().map(|(_, name)| name.clone()).collect()
    }

    fn holds_partitions(&self, cluster_id: &str, broker: i64) -> bool {
        self.topics.iter().any(|((id, _), topic)| id == cluster_id && topic.brokers.contains(&broker))
    }
}

/// The Kafka that an object is labelled for, if the operator for such objects runs. It goes with the Kafka.
fn operated(pass: &mut Pass, object: &Value, operator: &str) -> Option<Arc<Value>> {
    let kafka = pass.get("Kafka", object.label(CLUSTER))?;
    let deployment = pass.get("Deployment", &format!("{}-entity-operator", kafka.name()))?;
    let runs = deployment.int("/status/readyReplicas") > 0 && !kafka["spec"]["entityOperator"][operator].is_null();
    (runs && !kafka["status"]["clusterId"].is_null() && pass.noticed(object)).then_some(kafka)
}

/// Deleting a KafkaTopic deletes its data, unless it is unmanaged. Either way its finalizer needs the operator.
pub(super) fn topic(pass: &mut Pass, topic: &Value) -> Answer<()> {
    let Some(kafka) = operated(pass, topic, "topicOperator") else { return Ok(()) };
    let name = topic["spec"]["topicName"].as_str().unwrap_or(topic.name());
    let key = (kafka.text("/status/clusterId").to_owned(), name.to_owned());
    let managed = topic.annotation("strimzi.io/managed") != "false";
    if topic.terminating() && managed {
        pass.memory.strimzi.topics.remove(&key);
    }
    pass.finalizer(topic, "strimzi.io/topic-operator", !topic.terminating())?;
    if topic.terminating() {
        return Ok(());
    }
    let first_name = topic["status"]["topicName"].as_str().unwrap_or(name);
    let outcome = match pass.failure(&topic.id()) {
        _ if !managed => Ok("Unmanaged"),
        Some(message) => Err(("KafkaError", message)),
        None if first_name != name => Err(("NotSupported", "Changing spec.topicName is not supported".into())),
        None => store_topic(pass, &kafka, key, &topic["spec"]).map(|()| "Ready"),
    };
    let condition = match outcome {
        Ok(type_) => condition(topic, type_, true, "", ""),
        Err((reason, message)) => condition(topic, "Ready", false, reason, &message),
    };
    let status = json!({"observedGeneration": topic.generation(), "topicName": first_name, "conditions": [condition]});
    pass.status(topic, status).map(drop)
}

fn store_topic(
    pass: &mut Pass,
    kafka: &Value,
    key: (String, String),
    spec: &Value,
) -> Result<(), (&'static str, String)> {
    let mut brokers: Vec<i64> = pools::of(pass, kafka)
        .iter()
        .filter(|pool| pools::has_role(pool, "broker"))
        .flat_map(|pool| pools::node_ids(pool))
        .collect();
    let stored = pass.memory.strimzi.topics.get(&key);
    let default_replicas = kafka["spec"]["kafka"]["config"]["default.replication.factor"].as_i64().unwrap_or(1);
    let partitions = spec["partitions"].as_i64().or(stored.map(|topic| topic.partitions)).unwrap_or(1);
    let replicas = spec["replicas"].as_i64().or(stored.map(|topic| topic.replicas)).unwrap_or(default_replicas);
    match stored {
        Some(topic) if partitions < topic.partitions => {
            Err(("NotSupported", "Decreasing partitions not supported".into()))
        }
        Some(topic) if replicas != topic.replicas => {
            Err(("NotSupported", "Replication factor change not supported".into()))
        }
        Some(topic) if partitions == topic.partitions => Ok(()),
        _ if replicas > brokers.len() as i64 => Err((
            "KafkaError",
            format!(
                "org.apache.kafka.common.errors.InvalidReplicationFactorException: The target replication factor of \
                 {replicas} cannot be reached because only {} broker(s) are registered",
                brokers.len()
            ),
        )),
        _ => {
            brokers.truncate(partitions.saturating_mul(replicas) as usize);
            pass.memory.strimzi.topics.insert(key, Topic { partitions, replicas, brokers });
            Ok(())
        }
    }
}

/// A KafkaUser gets a Secret with SCRAM credentials. Failure is `NotReady=True`, not `Ready=False`.
pub(super) fn user(pass: &mut Pass, user: &Value) -> Answer<()> {
    let Some(kafka) = operated(pass, user, "userOperator").filter(|_| !user.terminating()) else { return Ok(()) };
    let name = user.name();
    let unenforced = !user["spec"]["authorization"].is_null() && kafka["spec"]["kafka"]["authorization"].is_null();
    let unenforced = unenforced.then(|| {
        "Simple authorization ACL rules are configured but not supported in the Kafka cluster configuration.".into()
    });
    let mut status = match pass.failure(&user.id()).or(unenforced) {
        Some(message) => {
            json!({"conditions": [condition(user, "NotReady", true, "InvalidResourceException", &message)]})
        }
        None => {
            let password = random();
            let module = "org.apache.kafka.common.security.scram.ScramLoginModule";
            let jaas = format!("{module} required username=\"{name}\" password=\"{password}\";");
            // The user's labels are copied, as Strimzi copies them.
            let metadata = json!({"labels": user["metadata"]["labels"]});
            let secret = json!({"metadata": metadata, "stringData": {"password": password, "sasl.jaas.config": jaas}});
            pass.create(&child(user, "v1/Secret", name, secret))?;
            json!({"conditions": [condition(user, "Ready", true, "", "")], "secret": name, "username": name})
        }
    };
    status["observedGeneration"] = user.generation().into();
    pass.status(user, status).map(drop)
}
