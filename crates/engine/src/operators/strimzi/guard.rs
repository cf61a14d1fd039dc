//! The checks before a Kafka, a pool or a topic is created, changed or removed.

use std::sync::Arc;

use serde_json::Value;

use super::objects::*;
use crate::kube::{Object, ObjectKey, Seen, View, at, kinds, or, text};
use crate::model::{Objection, Reason, refuse};
use crate::operators::{filtered, refuse_if, volume};

const FIXED_QUORUM: &str = "the controller quorum is fixed when a Kafka is created";

pub(super) fn new_kafka(desired: &Value, view: &dyn View) -> Result<(), Objection> {
    // Creating the Kafka paused is how Strimzi's own procedure recovers it from old claims.
    if is_paused(desired) {
        return Ok(());
    }
    let key = ObjectKey::of(desired);
    let (claims, pools) = (claims(&key, view), of_kafka(view, KAFKA_NODE_POOL, &key));
    let Some(claim) = claims?.into_iter().next() else { return Ok(()) };
    let knows_id = pools.ok_or(Objection::Unknown)?.iter().any(|pool| has_cluster_id(pool));
    refuse_if(!knows_id, Reason::OldClaims, lost_cluster_id(&key, &claim))
}

pub(super) fn new_pool(desired: &Value, view: &dyn View) -> Result<(), Objection> {
    let (key, name) = (kafka_key(desired), text(desired, "/metadata/name"));
    let (claims, pools) = (claims(&key, view), of_kafka(view, KAFKA_NODE_POOL, &key));
    let (claims, pools) = (claims?, pools.ok_or(Objection::Unknown)?);
    // A pool that is recreated over its old claims does not change the quorum, but needs the cluster id stored on them.
    if let Some(claim) = claims.iter().find(|claim| claim.label(POOL_LABEL) == Some(name)) {
        let safe = pools.iter().any(|pool| has_cluster_id(pool))
            || kafka(&key, view)?.is_some_and(|kafka| has_cluster_id(&kafka) || is_paused(&kafka.json));
        return refuse_if(!safe, Reason::OldClaims, lost_cluster_id(&key, claim));
    }
    let quorum = pools.iter().find(|pool| pool.name() != name && is_controller(pool.at("/status")) && nodes(pool) > 0);
    let Some(quorum) = quorum.map(|pool| pool.name()) else { return Ok(()) };
    let why = format!("{FIXED_QUORUM}, and pool {quorum} holds it. Give the pool the broker role alone");
    let message = format!("spec.roles of the new pool {name} cannot include controller: {why}");
    refuse_if(is_controller(&desired["spec"]), Reason::ControllerChange, message)
}

/// Strimzi would generate a new cluster id, and every node would crash on finding the old one on its disk.
fn lost_cluster_id(kafka: &ObjectKey, claim: &Object) -> String {
    let (claim, ObjectKey { namespace, name, .. }) = (claim.name(), kafka);
    format!(
        "claim {claim} holds the data of an earlier {kafka}, whose cluster id is lost. To keep the data, create the \
         Kafka paused, set its status.clusterId from meta.properties on the volume, unpause it and adopt it. To start \
         empty: kubectl delete pvc -n {namespace} -l strimzi.io/cluster={name}"
    )
}

pub(super) fn version(desired: &Value, live: &Object) -> Result<(), Objection> {
    let (old, new) = (live.text("/status/kafkaVersion"), text(desired, "/spec/kafka/version"));
    let metadata = live.text("/status/kafkaMetadataVersion");
    let (Some(wanted), Some((major, minor))) = (release(new), release(metadata)) else { return Ok(()) };
    let why = format!("which cannot read metadata version {metadata}. Stay on {major}.{minor} or later");
    let is_downgrade = wanted < (major, minor) && new != live.text("/spec/kafka/version");
    refuse_if(is_downgrade, Reason::KafkaDowngrade, format!("spec.kafka.version cannot go from {old} to {new}, {why}"))
}

/// The major and minor numbers of `4.3.1` or `4.3-IV0`.
fn release(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split(['.', '-']).map(|part| part.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

/// Strimzi accepts a change of the controllers, which breaks the Kafka's quorum.
fn quorum(desired: &Value, live: &Object) -> Result<(), Objection> {
    let (new, spec, status) = (&desired["spec"], live.at("/spec"), live.at("/status"));
    if status["roles"].is_null() || !(is_controller(status) || is_controller(new)) {
        return Ok(());
    }
    let changes_roles = !new["roles"].is_null() && roles(new) != roles(status) && roles(new) != roles(spec);
    let [from, to] = [status, new].map(|part| Vec::from_iter(roles(part)).join(", "));
    let why = format!("{FIXED_QUORUM}. Keep [{from}], and add a pool for brokers");
    let message = format!("spec.roles cannot change from [{from}] to [{to}]: {why}");
    refuse_if(changes_roles, Reason::ControllerChange, message)?;

    let (from, to) = (&status["replicas"], &new["replicas"]);
    let why = format!("{FIXED_QUORUM}. Keep {from}, and scale a pool of brokers");
    let message = format!("spec.replicas of a controller pool cannot change from {from} to {to}: {why}");
    refuse_if(!to.is_null() && to != from && *to != spec["replicas"], Reason::ControllerChange, message)
}

/// Strimzi refuses to scale down brokers that hold partitions, but deletes a whole pool without that check.
pub(super) fn pool_removal(pool: &Object, view: &dyn View) -> Result<(), Objection> {
    let (name, key, mut nodes) = (pool.name(), kafka_key(&pool.json), nodes(pool));
    // A pool that was restored from a backup has lost its status and looks empty, so ask its pod set too.
    if nodes == 0 {
        let sets = of_kafka(view, STRIMZI_POD_SET, &key).ok_or(Objection::Unknown)?;
        nodes = pod_set(&sets, &key.name, name).map_or(0, |set| set.items("/spec/pods").len());
    }
    let message = format!("pool {name} cannot be removed: {FIXED_QUORUM}. Put it back");
    refuse_if(nodes > 0 && is_controller(pool.at("/spec")), Reason::ControllerChange, message)?;
    let why = "its nodes may hold partitions. Put it back, move the partitions off, scale it to 0, then remove it";
    let message = format!("pool {name} cannot be removed while its spec.replicas is {nodes}, not 0: {why}");
    refuse_if(nodes > 0, Reason::PoolNotEmpty, message)
}

pub(super) fn topic(desired: &Value, live: &Object, view: &dyn View) -> Result<(), Objection> {
    if live.text("/status/topicId").is_empty() && !live.is("Ready") {
        return Ok(());
    }
    let name_in = |topic| or(text(topic, "/spec/topicName"), text(topic, "/metadata/name"));
    let (old, new) = (or(live.text("/status/topicName"), name_in(&live.json)), name_in(desired));
    let message = format!("spec.topicName cannot change from {old} to {new}. Keep {old}, and add {new} as a new topic");
    refuse_if(new != old && new != name_in(&live.json), Reason::TopicRename, message)?;
    // If Strimzi refused the live spec, its counts are not those in effect. Status has none, so allow any correction.
    if not_ready_condition(live).is_some_and(is_terminal) {
        return Ok(());
    }
    let change = |field| live.int(field).zip(at(desired, field).as_i64()).filter(|(old, new)| old != new);
    if let Some((old, new)) = change("/spec/partitions") {
        let why = format!("Kafka only adds partitions. Keep {old}, or move to a new topic");
        let message = format!("spec.partitions cannot go down from {old} to {new}: {why}");
        refuse_if(new < old, Reason::FewerPartitions, message)?;
    }
    let Some((old, new)) = change("/spec/replicas") else { return Ok(()) };
    let can_reassign = kafka(&kafka_key(desired), view)?.is_some_and(|it| it.at("/spec/cruiseControl").is_object());
    let fix = format!("Keep {old}, or set the Kafka's spec.cruiseControl first");
    let message = format!("spec.replicas of a topic cannot change from {old} to {new} without Cruise Control. {fix}");
    refuse_if(!can_reassign, Reason::TopicReplicasChange, message)
}

fn kafka(key: &ObjectKey, view: &dyn View) -> Result<Option<Arc<Object>>, Objection> {
    let seen = view.find(key);
    if seen == Seen::Unknown { Err(Objection::Unknown) } else { Ok(seen.object().cloned()) }
}

/// A Kafka's claims that may hold data and are not being deleted.
fn claims(kafka: &ObjectKey, view: &dyn View) -> Result<Vec<Arc<Object>>, Objection> {
    let has_data = |claim: &Object| !claim.is_terminating() && claim.text("/status/phase") != "Pending";
    filtered(of_kafka(view, kinds::PERSISTENT_VOLUME_CLAIM, kafka), has_data).ok_or(Objection::Unknown)
}

fn has_cluster_id(object: &Object) -> bool {
    !object.text("/status/clusterId").is_empty()
}

fn is_controller(part: &Value) -> bool {
    roles(part).contains("controller")
}

fn nodes(pool: &Object) -> usize {
    pool.items("/status/nodeIds").len()
}

pub(super) fn pool(desired: &Value, live: &Object, view: &dyn View) -> Result<(), Objection> {
    quorum(desired, live)?;
    let storage = at(desired, "/spec/storage");
    if !live.has_status() || storage.is_null() || storage == live.at("/spec/storage") {
        return Ok(());
    }
    let kafka = kafka_key(&live.json);
    let in_effect = if warning(live, Reason::KafkaStorage).is_some() {
        // Strimzi refused the live spec. The storage that is in effect is in an annotation of the pod set.
        let sets = of_kafka(view, STRIMZI_POD_SET, &kafka).ok_or(Objection::Unknown)?;
        let kept = pod_set(&sets, &kafka.name, live.name()).and_then(|set| set.annotation("strimzi.io/storage"));
        let Some(kept) = kept.and_then(|kept| serde_json::from_str(kept).ok()) else { return Ok(()) };
        kept
    } else {
        live.at("/spec/storage").clone()
    };

    let workaround = LAYOUT.workaround;
    let (old, new) = (text(&in_effect, "/type"), text(storage, "/type"));
    let message = format!("spec.storage.type cannot change from {old} to {new}. Keep {old}, or {workaround}");
    refuse_if(old != new, Reason::StorageTypeChange, message)?;
    let claims = || Some(claims_in_use(live, &of_kafka(view, kinds::PERSISTENT_VOLUME_CLAIM, &kafka)?));
    let after = volumes(storage, &kafka.name, live.name());
    for old in volumes(&in_effect, &kafka.name, live.name()) {
        let Some(new) = after.iter().find(|new| new.field == old.field) else {
            let message = format!("{} would be dropped with the partitions on it. Keep it, or {workaround}", old.field);
            return refuse(Reason::VolumeRemoval, message);
        };
        volume::check_change(&old, new, claims, view)?;
    }
    Ok(())
}
