//! A Kafka's reconciliations. Each works from the Kafka as it was at the start, and writes status only at the end.
//!
//! A change to a pool starts one of its own, and a change to the Kafka that arrives while it waits for pods is lost.
//! That generation stays unobserved until the Kafka changes again, or until the resync two minutes later.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::CLUSTER;
use super::pools::{self, Pool};
use crate::api::Answer;
use crate::stand_ins::pass::{Pass, child, condition, random};
use crate::value::{Fields, merge};

const RESYNC: Duration = Duration::from_secs(120);

pub(super) struct Reconciliation {
    kafka: Arc<Value>,
    /// What last started a reconciliation, or was lost.
    kafka_trigger: Value,
    pools_trigger: Value,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Running,
    /// Tried again on any change, in place of the operator's timeouts.
    Failed,
    Ended(Instant),
}

/// How far a reconciliation got.
pub(super) enum Progress {
    AwaitingPods,
    AwaitingOthers,
    Failed(&'static str, String),
    /// With the Kafka's new status.
    Done(Value),
}

pub(in crate::stand_ins) fn kafka(pass: &mut Pass, live: &Value) -> Answer<()> {
    let enabled = |annotation: &str| live.annotation(annotation) == "enabled";
    let ignored = is_old(live) && !(enabled("strimzi.io/kraft") && enabled("strimzi.io/node-pools"));
    if live.terminating() || ignored || pass.held(live) {
        return Ok(());
    }
    if live.annotation("strimzi.io/pause-reconciliation") == "true" {
        return pass
            .status(live, json!({"conditions": [condition(live, "ReconciliationPaused", true, "", "")]}))
            .map(drop);
    }
    if live["status"].is_null() {
        let creating = condition(live, "NotReady", true, "Creating", "Kafka cluster is being deployed");
        pass.status(live, json!({"observedGeneration": 0, "conditions": [creating]}))?;
    }

    let pools = pools::of(pass, live);
    let kafka_trigger = json!([live.generation(), live["metadata"]["annotations"], pass.failure(&live.id())]);
    let pools_trigger: Value = pools.iter().map(|pool| json!([pool.uid(), pool.generation()])).collect();
    let kafka = match pass.memory.strimzi.reconciliations.get(live.uid()) {
        Some(last) if matches!(last.state, State::Running) => last.kafka.clone(),
        Some(last @ Reconciliation { state: State::Ended(_), .. }) if last.pools_trigger != pools_trigger => {
            last.kafka.clone()
        }
        Some(last @ Reconciliation { state: State::Ended(at), .. })
            if last.kafka_trigger == kafka_trigger && at.elapsed() < RESYNC =>
        {
            if last.kafka.generation() != live.generation() {
                pass.again(RESYNC.saturating_sub(at.elapsed()));
            }
            return Ok(());
        }
        _ => {
            let kafka = Arc::new(live.clone());
            let (kafka_trigger, pools_trigger) = (kafka_trigger.clone(), Value::Null);
            let fresh = Reconciliation { kafka: kafka.clone(), kafka_trigger, pools_trigger, state: State::Running };
            pass.memory.strimzi.reconciliations.insert(live.uid().into(), fresh);
            kafka
        }
    };

    let progress = reconcile(pass, &kafka, live, &pools)?;
    let state = match &progress {
        Progress::AwaitingPods | Progress::AwaitingOthers => State::Running,
        Progress::Failed(reason, message) => {
            let conditions = [condition(live, "NotReady", true, reason, message)];
            let generation = kafka.generation();
            pass.status(live, json!({"observedGeneration": generation, "conditions": conditions, "kafkaNodePools": null, "listeners": null}))?;
            State::Failed
        }
        Progress::Done(status) => {
            pass.status(live, status.clone())?;
            // A trigger may have arrived meanwhile.
            pass.again(Duration::ZERO);
            State::Ended(Instant::now())
        }
    };
    if let Some(reconciliation) = pass.memory.strimzi.reconciliations.get_mut(live.uid()) {
        (reconciliation.state, reconciliation.pools_trigger) = (state, pools_trigger);
        if matches!(progress, Progress::AwaitingPods) {
            reconciliation.kafka_trigger = kafka_trigger;
        }
    }
    Ok(())
}

/// Whether the CRDs are those of Strimzi 0.47, which knows other Kafka versions and needs two annotations.
fn is_old(kafka: &Value) -> bool {
    kafka.text("/apiVersion").ends_with("v1beta2")
}

fn reconcile(pass: &mut Pass, kafka: &Value, live: &Value, pools: &[Arc<Value>]) -> Answer<Progress> {
    let supported: &[&str] =
        if is_old(kafka) { &["3.9.0", "3.9.1", "4.0.0"] } else { &["4.2.0", "4.2.1", "4.3.0", "4.3.1"] };
    let version = kafka["spec"]["kafka"]["version"].as_str().unwrap_or(supported[supported.len() - 1]);
    if let Some(message) = pass.failure(&kafka.id()) {
        return Ok(Progress::Failed("InvalidResourceException", message));
    }
    if !supported.contains(&version) {
        let message = format!(
            "Unsupported Kafka.spec.kafka.version: {version}. Supported versions are: [{}]",
            supported.join(", ")
        );
        return Ok(Progress::Failed("UnsupportedKafkaVersionException", message));
    }
    if pools.is_empty() {
        let message = format!("No KafkaNodePools found for Kafka cluster {}", kafka.name());
        return Ok(Progress::Failed("InvalidConfigurationException", message));
    }
    if let Some(role) =
        ["controller", "broker"].iter().find(|role| !pools.iter().any(|pool| pools::has_role(pool, role)))
    {
        return Ok(Progress::Failed(
            "InvalidResourceException",
            format!("At least one KafkaNodePool with the {role} role is required"),
        ));
    }

    let known_id = [live]
        .into_iter()
        .chain(pools.iter().map(|pool| &**pool))
        .find_map(|object| object["status"]["clusterId"].as_str());
    let cluster_id = known_id.map_or_else(random, Into::into);
    surroundings(pass, kafka)?;
    let plans = Pool::plan(pass, kafka, pools, &cluster_id, version);
    for plan in &plans {
        plan.write(pass)?;
    }
    if let Some(progress) = pools::roll(pass, &plans)? {
        return Ok(progress);
    }
    if !kafka["spec"]["entityOperator"].is_null() && entity_operator(pass, kafka)?.int("/status/readyReplicas") == 0 {
        return Ok(Progress::AwaitingOthers);
    }

    let warnings = plans.iter().flat_map(|plan| &plan.warnings);
    let mut conditions: Vec<Value> =
        warnings.map(|(reason, message)| condition(live, "Warning", true, reason, message)).collect();
    conditions.push(condition(live, "Ready", true, "", ""));
    let host = format!("{}-kafka-bootstrap.{}.svc", kafka.name(), pass.namespace);
    let listeners = kafka.items("/spec/kafka/listeners").iter().map(|listener| {
        let port = listener.int("/port");
        json!({"name": listener["name"], "bootstrapServers": format!("{host}:{port}"), "addresses": [{"host": host, "port": port}]})
    });
    let newest_metadata = format!("{}-IV0", version.rsplit_once('.').map_or(version, |(minor, _)| minor));
    Ok(Progress::Done(json!({
        "observedGeneration": kafka.generation(),
        "conditions": conditions,
        "clusterId": cluster_id,
        "kafkaVersion": version,
        "kafkaMetadataVersion": kafka["spec"]["kafka"]["metadataVersion"].as_str().unwrap_or(&newest_metadata),
        "kafkaNodePools": pools.iter().map(|pool| json!({"name": pool.name()})).collect::<Value>(),
        "listeners": listeners.collect::<Value>(),
    })))
}

/// Strimzi's labels for a part of a Kafka, on top of those of the object that it is made from.
pub(super) fn labels(from: &Value, kafka: &Value, component: &str) -> Value {
    let mut labels = from["metadata"]["labels"].clone();
    let name = format!("{}-{component}", kafka.name());
    let own = json!({CLUSTER: kafka.name(), "strimzi.io/kind": "Kafka", "strimzi.io/name": name, "strimzi.io/component-type": component});
    merge(&mut labels, &own);
    labels
}

fn surroundings(pass: &Pass, kafka: &Value) -> Answer<()> {
    let (name, labels) = (kafka.name(), labels(kafka, kafka, "kafka"));
    let authority = json!({"metadata": {"labels": labels}, "stringData": {"ca.crt": random()}});
    pass.create(&child(kafka, "v1/Secret", &format!("{name}-cluster-ca-cert"), authority))?;
    let listeners = kafka.items("/spec/kafka/listeners").iter();
    let ports =
        listeners.map(|listener| json!({"name": format!("tcp-{}", listener.text("/name")), "port": listener["port"]}));
    let ports: Value = [json!({"name": "tcp-replication", "port": 9091})].into_iter().chain(ports).collect();
    let annotations = kafka.at("/spec/kafka/template/bootstrapService/metadata/annotations");
    let service = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": {"selector": {CLUSTER: name}, "ports": ports}});
    pass.apply(child(kafka, "v1/Service", &format!("{name}-kafka-bootstrap"), service)).map(drop)
}

fn entity_operator(pass: &Pass, kafka: &Value) -> Answer<Arc<Value>> {
    let (name, labels) = (format!("{}-entity-operator", kafka.name()), labels(kafka, kafka, "entity-operator"));
    let containers = [json!({"name": "topic-operator", "image": "quay.io/strimzi/operator"})];
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let spec = json!({"selector": {"matchLabels": {"strimzi.io/name": name}}, "template": template});
    pass.apply(child(kafka, "apps/v1/Deployment", &name, json!({"metadata": {"labels": labels}, "spec": spec})))
}
