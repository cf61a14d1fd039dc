//! Stand-ins for the other controllers. Each call does one piece of work on one object, so any order can happen.
//!
//! They mislead as the real ones do: a Cluster and a Kafka keep their Ready through a change, and a pool reports its
//! generation before any pod moves. What really runs is in `status.running`, which the engine never reads.

use platform_api::names::SPEC_HASH;
use platform_engine::kinds;
use platform_engine::object::{Kind, Object, ObjectKey};
use platform_engine::view::{Selection, View};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::names::{NAMESPACE, version_of};
use crate::spec::BAD;

/// How an operator behaves this time.
#[derive(Clone, Copy, PartialEq)]
pub enum Behaviour {
    Healthy,
    /// A pod falls over, or a Job or Backup fails for no fault of its own.
    Flaky,
    /// A Widget or a Backup reports success for work that has not begun.
    FalselyReady,
}

fn key(kind: Kind, name: &str) -> ObjectKey {
    ObjectKey::new(kind, NAMESPACE, name)
}

fn condition(type_: &str, holds: bool) -> Value {
    json!([{"type": type_, "status": if holds { "True" } else { "False" }}])
}

fn owned_by(owner: &Object) -> Value {
    json!([{"kind": owner.at("/kind"), "name": owner.name()}])
}

fn is_observed(object: &Object) -> bool {
    object.int("/status/observedGeneration") == Some(object.generation())
}

/// Whether an object really runs the version that it has been given.
pub fn is_in_effect(cluster: &Cluster, object: &Object) -> bool {
    let runs = |it: &Object| it.int("/status/running") == Some(version_of(object).into());
    match &*object.kind().name {
        "ConfigMap" | "Secret" | "PodDisruptionBudget" => true,
        "Job" => object.is("Complete"),
        "ScheduledBackup" => !object.at("/status/lastCheckTime").is_null(),
        "KafkaNodePool" => cluster.live(&pod_set(object)).is_some_and(|set| runs(&set)),
        _ => runs(object),
    }
}

/// Whether Kubernetes deletes a Job for its TTL.
pub fn is_expired(job: &Object) -> bool {
    (job.is("Complete") || job.is("Failed")) && job.int("/spec/ttlSecondsAfterFinished").is_some()
}

pub fn work(cluster: &mut Cluster, object: &Object, behaviour: Behaviour) {
    let (own, version) = (object.key(), version_of(object));
    if object.is_terminating() {
        // A topic's finalizer is removed by its Kafka's topic operator, so it stays once the Kafka is gone.
        if own.kind != kinds::KAFKA_TOPIC || cluster.live(&kafka_of(object)).is_some() {
            cluster.remove(&own);
        }
        return;
    }
    // An operator needs two calls: one to observe a new spec, and one to finish.
    let done = is_observed(object) && version != BAD && behaviour != Behaviour::Flaky;
    let mut status = match &*own.kind.name {
        "Cluster" => return postgres(cluster, object, behaviour),
        "Backup" => return backup(cluster, object, behaviour),
        "ScheduledBackup" => json!({"lastCheckTime": object.at("/metadata/creationTimestamp")}),
        "Kafka" => return kafka(cluster, object, behaviour),
        "Widget" if version == BAD => json!({"conditions": condition("Stalled", true)}),
        "Widget" => {
            let says_ready = done || behaviour == Behaviour::FalselyReady;
            json!({"conditions": condition("Ready", says_ready), "token": format!("t{version}")})
        }
        "Deployment" => {
            let (wanted, rolled_out) = (object.int("/spec/replicas").unwrap_or(1), "NewReplicaSetAvailable");
            let ready = if done { wanted } else { 0 };
            json!({
                "replicas": wanted, "updatedReplicas": wanted, "readyReplicas": ready, "availableReplicas": ready,
                "conditions": [{"type": "Available", "status": "True"}, {"type": "Progressing", "reason": rolled_out}],
            })
        }
        "Job" if is_expired(object) => return cluster.remove(&own),
        "Job" if object.is("Complete") || object.is("Failed") => return,
        "Job" if !is_observed(object) => json!({"active": 1}),
        "Job" => json!({"active": 0, "conditions": condition(if done { "Complete" } else { "Failed" }, true)}),
        "Database" => json!({"applied": done}),
        "KafkaTopic" => json!({"conditions": condition("Ready", done)}),
        _ => return,
    };
    status["observedGeneration"] = object.generation().into();
    status["running"] = done.then_some(version).into();
    cluster.merge(&own, &json!({"status": status}));
}

fn postgres(cluster: &mut Cluster, db: &Object, behaviour: Behaviour) {
    let (own, version, instance) = (db.key(), version_of(db), format!("{}-1", db.name()));
    let pod_key = key(kinds::POD, &instance);
    if db.annotation("cnpg.io/hibernation").is_some() {
        cluster.remove(&pod_key);
        let status = json!({"running": null, "conditions": condition("cnpg.io/hibernation", true)});
        cluster.merge(&own, &json!({"status": status}));
        return;
    }
    let hash = db.at("/spec/inheritedMetadata/annotations")[SPEC_HASH].as_str();
    let seen = cluster.live(&pod_key).is_some_and(|pod| pod.annotation(SPEC_HASH) == hash);
    let done = seen && version != BAD && behaviour != Behaviour::Flaky;
    let labels = json!({"cnpg.io/cluster": db.name(), "cnpg.io/podRole": "instance"});
    let metadata = json!({"labels": labels, "ownerReferences": owned_by(db)});
    let secret = json!({"metadata": metadata, "data": {"uri": db.time("/metadata/creationTimestamp")}});
    cluster.merge(&key(kinds::SECRET, &format!("{}-app", db.name())), &secret);
    cluster.merge(&key(kinds::PERSISTENT_VOLUME_CLAIM, &instance), &json!({"metadata": metadata}));
    // The pod shows the new hash at once and stays Ready. Only the Cluster's phase, which another watch delivers, shows
    // that the change is unfinished.
    let mut pod = json!({
        "metadata": metadata,
        "spec": {"containers": [{"name": "postgres", "image": db.at("/spec/imageName")}]},
        "status": {"conditions": condition("Ready", true)},
    });
    pod["metadata"]["annotations"][SPEC_HASH] = hash.into();
    cluster.merge(&pod_key, &pod);
    let status = json!({
        "phase": if done { "Cluster in healthy state" } else { "Upgrading cluster" },
        "conditions": condition("Ready", done), "image": db.at("/spec/imageName"),
        "instances": 1, "readyInstances": 1, "currentPrimary": instance, "targetPrimary": instance,
        "running": done.then_some(version),
    });
    cluster.merge(&own, &json!({"status": status}));
}

fn backup(cluster: &mut Cluster, backup: &Object, behaviour: Behaviour) {
    let has_primary = cluster.live(&key(kinds::POD, &format!("{}-1", backup.text("/spec/cluster/name")))).is_some();
    let status = match (backup.text("/status/phase"), behaviour) {
        ("completed" | "failed", _) => return,
        (_, Behaviour::FalselyReady) => json!({"phase": "completed"}),
        ("", _) => json!({"phase": "running"}),
        (_, Behaviour::Healthy) if has_primary => json!({"phase": "completed", "running": 0}),
        _ => json!({"phase": "failed"}),
    };
    cluster.merge(&backup.key(), &json!({"status": status}));
}

fn kafka_of(member: &Object) -> ObjectKey {
    key(kinds::KAFKA, member.label("strimzi.io/cluster").unwrap())
}

fn pod_set(pool: &Object) -> ObjectKey {
    key(kinds::STRIMZI_POD_SET, &format!("{}-{}", kafka_of(pool).name, pool.name()))
}

/// One stage of Strimzi's pass: the pools' status and pod sets, their pods, and then the Kafka's status. Strimzi writes
/// a pool's status and its pod set together, so the controller sees one without the other only through a lagging watch.
fn kafka(cluster: &mut Cluster, kafka: &Object, behaviour: Behaviour) {
    let (namespace, value) = (NAMESPACE.into(), kafka.name().into());
    let pools = cluster.actual.select(&Selection {
        kind: kinds::KAFKA_NODE_POOL,
        namespace,
        label: "strimzi.io/cluster",
        value,
    });
    let pools = pools.unwrap();
    let stages: [fn(&mut Cluster, &Object, Behaviour); 2] = [pool_status, pool_pods];
    for stage in stages {
        let before = cluster.revision;
        pools.iter().for_each(|pool| stage(cluster, pool, behaviour));
        if cluster.revision != before {
            return;
        }
    }
    if pools.iter().all(|pool| is_in_effect(cluster, pool)) {
        let status = json!({
            "observedGeneration": kafka.generation(), "conditions": condition("Ready", true), "running": 0,
            "kafkaNodePools": Value::from_iter(pools.iter().map(|pool| json!({"name": pool.name()}))),
            "kafkaVersion": "4.3.1", "clusterId": "id",
        });
        cluster.merge(&kafka.key(), &json!({"status": status}));
    }
}

fn pool_labels(pool: &Object) -> Value {
    json!({"strimzi.io/cluster": kafka_of(pool).name, "strimzi.io/pool-name": pool.name()})
}

fn pool_status(cluster: &mut Cluster, pool: &Object, _: Behaviour) {
    let owner = (pool.at("/spec/storage/deleteClaim") == true).then(|| owned_by(pool));
    let claim = json!({
        "metadata": {"labels": pool_labels(pool), "ownerReferences": owner},
        "status": {"phase": "Bound", "capacity": {"storage": pool.at("/spec/storage/size")}},
    });
    cluster.merge(&key(kinds::PERSISTENT_VOLUME_CLAIM, &format!("data-{}-0", pod_set(pool).name)), &claim);
    let status = json!({
        "observedGeneration": pool.generation(), "replicas": 1, "roles": pool.at("/spec/roles"),
        "nodeIds": [0], "clusterId": "id",
    });
    cluster.merge(&pool.key(), &json!({"status": status}));
    let metadata = json!({"labels": pool_labels(pool), "ownerReferences": owned_by(pool)});
    cluster.merge(&pod_set(pool), &json!({"metadata": metadata, "spec": {"version": version_of(pool).to_string()}}));
}

fn pool_pods(cluster: &mut Cluster, pool: &Object, behaviour: Behaviour) {
    let set = cluster.live(&pod_set(pool)).unwrap();
    let done = is_observed(&set) && version_of(pool) != BAD && behaviour != Behaviour::Flaky;
    let status = json!({
        "observedGeneration": set.generation(), "pods": 1, "currentPods": 1, "readyPods": u8::from(done),
        "running": done.then(|| version_of(pool)),
    });
    cluster.merge(&set.key(), &json!({"status": status}));
}
