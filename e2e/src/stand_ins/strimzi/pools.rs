//! Node pools, their claims and their StrimziPodSets.
//!
//! A pool's status is written before its pods exist. Smaller storage and the removal of a broker that holds partitions
//! are ignored with a warning. A claim remembers its cluster id, and a node of another cluster crashes on it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::CLUSTER;
use super::cluster::{Progress, labels};
use crate::api::Answer;
use crate::stand_ins::pass::{CRASH, Pass, bytes, child, condition, digest, grow, owned_by, serving};
use crate::value::{Fields, merge};

const REVISION: &str = "strimzi.io/revision";
const STORAGE: &str = "strimzi.io/storage";
const FORMATTED_FOR: &str = "stand-in.example.com/cluster-id";

/// The pools of a Kafka.
pub(super) fn of(pass: &Pass, kafka: &Value) -> Vec<Arc<Value>> {
    pass.labelled("KafkaNodePool", CLUSTER, kafka.name()).into_iter().filter(|pool| !pool.terminating()).collect()
}

pub(super) fn has_role(pool: &Value, role: &str) -> bool {
    pool.items("/spec/roles").contains(&role.into())
}

pub(super) fn node_ids(pool: &Value) -> Vec<i64> {
    pool.items("/status/nodeIds").iter().filter_map(Value::as_i64).collect()
}

/// What a pool is to become, once the changes that Strimzi refuses are taken out.
pub(super) struct Pool<'a> {
    kafka: &'a Value,
    pool: &'a Value,
    cluster_id: &'a str,
    version: &'a str,
    nodes: Vec<i64>,
    storage: Value,
    /// Reasons and messages.
    pub warnings: Vec<(&'static str, String)>,
}

impl<'a> Pool<'a> {
    pub fn plan(
        pass: &Pass,
        kafka: &'a Value,
        pools: &'a [Arc<Value>],
        cluster_id: &'a str,
        version: &'a str,
    ) -> Vec<Self> {
        let mut taken: Vec<i64> = pools.iter().flat_map(|pool| node_ids(pool)).collect();
        let mut plans = Vec::new();
        for pool in pools {
            let (nodes, storage) = (node_ids(pool), pool["spec"]["storage"].clone());
            let mut plan = Self { kafka, pool, cluster_id, version, nodes, storage, warnings: Vec::new() };
            plan.scale(pass, &mut taken);
            plan.keep_storage(pass);
            plans.push(plan);
        }
        plans
    }

    fn name(&self) -> String {
        format!("{}-{}", self.kafka.name(), self.pool.name())
    }

    fn scale(&mut self, pass: &Pass, taken: &mut Vec<i64>) {
        let replicas = self.pool.int("/spec/replicas") as usize;
        while self.nodes.len() < replicas {
            let id = (0..).find(|id| !taken.contains(id)).unwrap_or(0);
            taken.push(id);
            self.nodes.push(id);
        }
        let checked = self.kafka.annotation("strimzi.io/skip-broker-scaledown-check") != "true";
        if checked && self.nodes[replicas..].iter().any(|id| pass.memory.strimzi.holds_partitions(self.cluster_id, *id))
        {
            let (name, count) = (self.pool.name(), self.nodes.len());
            let message =
                format!("Reverting scale-down of KafkaNodePool {name} by changing number of replicas to {count}");
            self.warnings.push(("ScaleDownPreventionCheck", message));
        } else {
            self.nodes.truncate(replicas);
        }
    }

    fn keep_storage(&mut self, pass: &Pass) {
        let Some(pod_set) = pass.get("StrimziPodSet", &self.name()) else { return };
        let Ok(old) = serde_json::from_str::<Value>(pod_set.annotation(STORAGE)) else { return };
        let refused = |((_, old), (_, new)): (&(String, &Value), (String, &Value))| {
            old["class"] != new["class"] || bytes(new.text("/size")) < bytes(old.text("/size"))
        };
        if old["type"] != self.storage["type"] || volumes(&old).iter().zip(volumes(&self.storage)).any(refused) {
            let message = format!(
                "The desired Kafka storage configuration in the KafkaNodePool resource {}/{} contains changes which are \
                 not allowed. As a result, all storage changes will be ignored.",
                pass.namespace,
                self.pool.name()
            );
            self.warnings.push(("KafkaStorage", message));
            self.storage = old;
        }
    }

    /// Writes the claims, the pool's status and the StrimziPodSet, in that order.
    pub fn write(&self, pass: &Pass) -> Answer<()> {
        let mut labels = labels(self.pool, self.kafka, "kafka");
        labels["strimzi.io/pool-name"] = self.pool.name().into();
        let pods = self.nodes.iter().map(|id| self.node(pass, *id, &labels)).collect::<Answer<Value>>()?;
        for id in node_ids(self.pool).iter().filter(|id| !self.nodes.contains(id)) {
            for (prefix, _) in volumes(&self.storage).iter().filter(|(_, volume)| volume["deleteClaim"] == true) {
                let claim = pass.get("PersistentVolumeClaim", &format!("{prefix}-{}-{id}", self.name()));
                claim.iter().try_for_each(|claim| pass.delete(claim))?;
            }
        }

        let warnings = self.warnings.iter().filter(|(reason, _)| *reason == "KafkaStorage");
        let status = json!({
            "observedGeneration": self.pool.generation(),
            "clusterId": self.cluster_id,
            "nodeIds": self.nodes,
            "replicas": self.nodes.len(),
            "roles": self.pool["spec"]["roles"],
            "conditions": warnings.map(|(reason, message)| condition(self.pool, "Warning", true, reason, message)).collect::<Value>(),
        });
        pass.status(self.pool, status)?;

        let mut metadata =
            json!({"labels": labels, "annotations": self.pool.at("/spec/template/podSet/metadata/annotations")});
        merge(
            &mut metadata,
            &json!({"annotations": {STORAGE: self.storage.to_string(), "strimzi.io/kafka-version": self.version}}),
        );
        let selector = json!({"matchLabels": {CLUSTER: self.kafka.name(), "strimzi.io/pool-name": self.pool.name()}});
        let fields = json!({"metadata": metadata, "spec": {"selector": selector, "pods": pods}});
        let type_ = self.kafka.text("/apiVersion").replace("kafka.", "core.") + "/StrimziPodSet";
        pass.apply(child(self.pool, &type_, &self.name(), fields)).map(drop)
    }

    /// Makes a node's claims, and gives its pod.
    fn node(&self, pass: &Pass, id: i64, labels: &Value) -> Answer<Value> {
        let name = format!("{}-{id}", self.name());
        let (mut mounts, mut foreign) = (Vec::new(), false);
        for (prefix, volume) in volumes(&self.storage) {
            let (claim_name, deleted) = (format!("{prefix}-{name}"), volume["deleteClaim"] == true);
            let ownership = json!({"metadata": {
                "ownerReferences": deleted.then(|| owned_by(self.pool)),
                "annotations": {"strimzi.io/delete-claim": deleted.to_string()},
            }});
            if let Some(claim) = pass.get("PersistentVolumeClaim", &claim_name) {
                pass.patch(&claim, ownership)?;
                grow(pass, &claim, volume.text("/size"));
                foreign |= claim.annotation(FORMATTED_FOR) != self.cluster_id;
            } else {
                let mut claim = child(self.pool, "v1/PersistentVolumeClaim", &claim_name, ownership);
                let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": volume["class"], "resources": {"requests": {"storage": volume["size"]}}});
                merge(
                    &mut claim,
                    &json!({"metadata": {"labels": labels, "annotations": {FORMATTED_FOR: self.cluster_id}}, "spec": spec}),
                );
                pass.create(&claim)?;
            }
            mounts.push(json!({"name": prefix, "persistentVolumeClaim": {"claimName": claim_name}}));
        }

        let (kafka, pool) = (&self.kafka["spec"]["kafka"], &self.pool["spec"]);
        let image =
            kafka["image"].as_str().map_or_else(|| format!("quay.io/strimzi/kafka:{}", self.version), Into::into);
        let revision = digest(&json!([
            image,
            kafka["config"],
            kafka["listeners"],
            pool["resources"],
            pool["template"]["pod"],
            foreign
        ]));
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": labels}});
        let roles = json!({
            "strimzi.io/broker-role": has_role(self.pool, "broker").to_string(),
            "strimzi.io/controller-role": has_role(self.pool, "controller").to_string(),
        });
        let annotations = json!({REVISION: revision, CRASH: foreign.then_some("Invalid cluster.id")});
        let mut container = json!({"name": "kafka", "image": image});
        merge(&mut container, &json!({"resources": pool["resources"]}));
        let spec = json!({"containers": [container], "volumes": mounts});
        merge(
            &mut pod,
            &json!({"metadata": {"name": name, "labels": roles, "annotations": annotations}, "spec": spec}),
        );
        Ok(pod)
    }
}

/// The persistent volumes of a storage spec, each with the prefix of its claims' names.
fn volumes(storage: &Value) -> Vec<(String, &Value)> {
    let all = storage.items("/volumes").iter().map(|volume| (format!("data-{}", volume.int("/id")), volume));
    all.chain([("data".into(), storage)]).filter(|(_, volume)| volume["type"] == "persistent-claim").collect()
}

/// Replaces outdated pods one at a time. `None` means that all are current and ready.
pub(super) fn roll(pass: &Pass, pools: &[Pool]) -> Answer<Option<Progress>> {
    let (mut outdated, mut unready) = (Vec::new(), Vec::new());
    for pod_set in pools.iter().filter_map(|pool| pass.get("StrimziPodSet", &pool.name())) {
        let pods = pass.owned("Pod", &pod_set);
        if pod_set.int("/status/observedGeneration") != pod_set.generation()
            || pods.len() != pod_set.items("/spec/pods").len()
        {
            return Ok(Some(Progress::AwaitingPods));
        }
        for pod in pods {
            if !is_current(&pod_set, &pod) && !pod.terminating() {
                outdated.push(pod);
            } else if !serving(&pod) {
                unready.push(pod);
            }
        }
    }
    let is_stuck = |pod: &Value| {
        !pod.terminating() && pod.text("/status/containerStatuses/0/state/waiting/reason").ends_with("BackOff")
    };
    if let Some(pod) = unready.iter().find(|pod| is_stuck(pod)) {
        return Ok(Some(Progress::Failed(
            "FatalProblem",
            format!("Error while waiting for pod {} to become ready", pod.name()),
        )));
    }
    if unready.is_empty() {
        let Some(pod) = outdated.iter().min_by_key(|pod| serving(pod)) else { return Ok(None) };
        pass.delete(pod)?;
    }
    Ok(Some(Progress::AwaitingPods))
}

fn is_current(pod_set: &Value, pod: &Value) -> bool {
    let mut wanted = pod_set.items("/spec/pods").iter();
    wanted.any(|wanted| wanted.name() == pod.name() && wanted.annotation(REVISION) == pod.annotation(REVISION))
}

/// Keeps the listed pods in being, and counts them. It never replaces an outdated one.
pub(in crate::stand_ins) fn pod_set(pass: &mut Pass, pod_set: &Value) -> Answer<()> {
    if pod_set.terminating() || pass.held(pod_set) {
        return Ok(());
    }
    let wanted = pod_set.items("/spec/pods");
    for pod in wanted {
        pass.create(&child(pod_set, "v1/Pod", pod.name(), pod.clone()))?;
    }
    let is_wanted = |pod: &Arc<Value>| wanted.iter().any(|wanted| wanted.name() == pod.name());
    let (pods, surplus): (Vec<_>, Vec<_>) = pass.owned("Pod", pod_set).into_iter().partition(is_wanted);
    surplus.iter().try_for_each(|pod| pass.delete(pod))?;
    let status = json!({
        "observedGeneration": pod_set.generation(),
        "pods": wanted.len(),
        "readyPods": pods.iter().filter(|pod| serving(pod)).count(),
        "currentPods": pods.iter().filter(|pod| is_current(pod_set, pod)).count(),
    });
    pass.status(pod_set, status).map(drop)
}
