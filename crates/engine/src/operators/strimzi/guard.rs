//! What a Kafka, its pools and its topics cannot change.

use std::sync::Arc;

use serde_json::Value;

use super::objects::{
    KAFKA_NODE_POOL, LAYOUT, POOL_LABEL, STRIMZI_POD_SET, claims_in_use, complaint, is_final, is_paused, kafka_key,
    of_kafka, roles, volumes, warning,
};
use crate::kube::{Object, ObjectKey, Seen, View, at, kinds, or, text};
use crate::model::{Objection, Reason, refuse};
use crate::operators::volume;

const FIXED_QUORUM: &str = "the controller quorum is fixed when a Kafka is created";

pub(super) fn new_kafka(desired: &Value, view: &dyn View) -> Result<(), Objection> {
    // Creating it paused is the first step of Strimzi's procedure for this very case.
    if is_paused(desired) {
        return Ok(());
    }
    let key = ObjectKey::of(desired);
    let (claims, pools) = (claims(&key, view), of_kafka(view, KAFKA_NODE_POOL, &key));
    match claims?.first() {
        Some(claim) if !pools.ok_or(Objection::Unknown)?.iter().any(|pool| has_cluster_id(pool)) => {
            old_claims(&key, claim)
        }
        _ => Ok(()),
    }
}

pub(super) fn new_pool(desired: &Value, view: &dyn View) -> Result<(), Objection> {
    let (key, name) = (kafka_key(desired), text(desired, "/metadata/name"));
    let (claims, pools) = (claims(&key, view), of_kafka(view, KAFKA_NODE_POOL, &key));
    let (claims, pools) = (claims?, pools.ok_or(Objection::Unknown)?);
    let kafka_is = |test: fn(&Object) -> bool| Ok(kafka(&key, view)?.is_some_and(|kafka| test(&kafka)));

    // A pool that returns to its own claims is not new to the quorum, but it needs the id that is written on them.
    if let Some(claim) = claims.iter().find(|claim| claim.label(POOL_LABEL) == Some(name)) {
        let safe = pools.iter().any(|pool| has_cluster_id(pool))
            || kafka_is(|kafka| has_cluster_id(kafka) || is_paused(&kafka.json))?;
        return if safe { Ok(()) } else { old_claims(&key, claim) };
    }
    let quorum = pools.iter().find(|pool| pool.name() != name && is_controller(pool.at("/status")) && nodes(pool) > 0);
    match quorum {
        Some(quorum) if is_controller(&desired["spec"]) => refuse(
            Reason::ControllerChange,
            format!(
                "spec.roles of the new pool {name} cannot include controller: {FIXED_QUORUM}, and pool {} holds it. \
                 Give the pool the broker role alone",
                quorum.name()
            ),
        ),
        _ => Ok(()),
    }
}

/// Strimzi would draw a new cluster id, and every node would crash on finding the old one on its disk.
fn old_claims(kafka: &ObjectKey, claim: &Object) -> Result<(), Objection> {
    let message = format!(
        "claim {} holds the data of an earlier {kafka}, whose cluster id is lost. To keep the data, create the Kafka \
         paused, set its status.clusterId from meta.properties on the volume, unpause it and adopt it. To start \
         empty: kubectl delete pvc -n {} -l strimzi.io/cluster={}",
        claim.name(),
        kafka.namespace,
        kafka.name
    );
    refuse(Reason::OldClaims, message)
}

pub(super) fn version(desired: &Value, live: &Object) -> Result<(), Objection> {
    let (new, metadata) = (text(desired, "/spec/kafka/version"), live.text("/status/kafkaMetadataVersion"));
    let old = live.text("/status/kafkaVersion");
    match (release(new), release(metadata)) {
        (Some(wanted), Some((major, minor))) if wanted < (major, minor) && new != live.text("/spec/kafka/version") => {
            let message = format!(
                "spec.kafka.version cannot go from {old} to {new}, which cannot read metadata version {metadata}. \
                 Stay on {major}.{minor} or later"
            );
            refuse(Reason::KafkaDowngrade, message)
        }
        _ => Ok(()),
    }
}

/// The major and minor numbers of `4.3.1` or `4.3-IV0`.
fn release(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split(['.', '-']).map(|part| part.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

/// Strimzi does not stop a change of controllers, though Kafka cannot survive one.
pub(super) fn quorum(desired: &Value, live: &Object) -> Result<(), Objection> {
    let (new, spec, status) = (&desired["spec"], live.at("/spec"), live.at("/status"));
    if status["roles"].is_null() || !(is_controller(status) || is_controller(new)) {
        return Ok(());
    }
    if !new["roles"].is_null() && roles(new) != roles(status) && roles(new) != roles(spec) {
        let [old, new] = [status, new].map(|part| Vec::from_iter(roles(part)).join(", "));
        let message = format!(
            "spec.roles cannot change from [{old}] to [{new}]: {FIXED_QUORUM}. Keep [{old}], and add a pool for brokers"
        );
        return refuse(Reason::ControllerChange, message);
    }
    let (old, new) = (&status["replicas"], &new["replicas"]);
    if !new.is_null() && new != old && *new != spec["replicas"] {
        let message = format!(
            "spec.replicas of a controller pool cannot change from {old} to {new}: {FIXED_QUORUM}. \
             Keep {old}, and scale a pool of brokers"
        );
        return refuse(Reason::ControllerChange, message);
    }
    Ok(())
}

/// Deleting a pool skips the check that keeps a scale-down from dropping partitions.
pub(super) fn pool_removal(pool: &Object, view: &dyn View) -> Result<(), Objection> {
    let (name, key) = (pool.name(), kafka_key(&pool.json));
    // A status that a restore dropped must not make a running pool look empty.
    let nodes = match nodes(pool) {
        0 => {
            let sets = of_kafka(view, STRIMZI_POD_SET, &key).ok_or(Objection::Unknown)?;
            let set = sets.iter().find(|set| set.name() == format!("{}-{name}", key.name));
            set.map_or(0, |set| set.items("/spec/pods").len())
        }
        nodes => nodes,
    };
    match nodes {
        0 => Ok(()),
        _ if is_controller(pool.at("/spec")) => {
            refuse(Reason::ControllerChange, format!("pool {name} cannot be removed: {FIXED_QUORUM}. Put it back"))
        }
        _ => refuse(
            Reason::PoolNotEmpty,
            format!(
                "pool {name} cannot be removed while its spec.replicas is {nodes}, not 0: its nodes may hold \
                 partitions. Put it back, move the partitions off, scale it to 0, then remove it"
            ),
        ),
    }
}

pub(super) fn topic(desired: &Value, live: &Object, view: &dyn View) -> Result<(), Objection> {
    if live.text("/status/topicId").is_empty() && !live.is("Ready") {
        return Ok(());
    }
    let name_in = |topic| or(text(topic, "/spec/topicName"), text(topic, "/metadata/name"));
    let (old, new) = (or(live.text("/status/topicName"), name_in(&live.json)), name_in(desired));
    if new != old && new != name_in(&live.json) {
        let message =
            format!("spec.topicName cannot change from {old} to {new}. Keep {old}, and add {new} as a new topic");
        return refuse(Reason::TopicRename, message);
    }
    // The live spec was refused and the status has no counts, so only Strimzi can tell what goes back.
    if complaint(live).is_some_and(is_final) {
        return Ok(());
    }
    let change = |field| live.int(field).zip(at(desired, field).as_i64()).filter(|(old, new)| old != new);
    if let Some((old, new)) = change("/spec/partitions").filter(|(old, new)| new < old) {
        let message = format!(
            "spec.partitions cannot go down from {old} to {new}: Kafka only adds partitions. \
             Keep {old}, or move to a new topic"
        );
        return refuse(Reason::FewerPartitions, message);
    }
    if let Some((old, new)) = change("/spec/replicas")
        && !kafka(&kafka_key(desired), view)?.is_some_and(|kafka| kafka.at("/spec/cruiseControl").is_object())
    {
        let message = format!(
            "spec.replicas of a topic cannot change from {old} to {new} without Cruise Control. \
             Keep {old}, or set the Kafka's spec.cruiseControl first"
        );
        return refuse(Reason::TopicReplicasChange, message);
    }
    Ok(())
}

fn kafka(key: &ObjectKey, view: &dyn View) -> Result<Option<Arc<Object>>, Objection> {
    match view.find(key) {
        Seen::Unknown => Err(Objection::Unknown),
        seen => Ok(seen.object().cloned()),
    }
}

/// A Kafka's claims that may hold data and are there to stay.
fn claims(kafka: &ObjectKey, view: &dyn View) -> Result<Vec<Arc<Object>>, Objection> {
    let mut claims = of_kafka(view, kinds::PERSISTENT_VOLUME_CLAIM, kafka).ok_or(Objection::Unknown)?;
    claims.retain(|claim| !claim.is_terminating() && claim.text("/status/phase") != "Pending");
    Ok(claims)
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

pub(super) fn storage(desired: &Value, live: &Object, view: &dyn View) -> Result<(), Objection> {
    let storage = at(desired, "/spec/storage");
    if !live.has_status() || storage.is_null() || storage == live.at("/spec/storage") {
        return Ok(());
    }
    let kafka = kafka_key(&live.json);
    let in_effect = if warning(live, Reason::KafkaStorage).is_some() {
        // The live spec was refused. The pod set remembers the storage that Strimzi kept.
        let name = format!("{}-{}", kafka.name, live.name());
        let sets = of_kafka(view, STRIMZI_POD_SET, &kafka).ok_or(Objection::Unknown)?;
        let kept = sets.iter().find(|set| set.name() == name).and_then(|set| set.annotation("strimzi.io/storage"));
        let Some(kept) = kept.and_then(|kept| serde_json::from_str(kept).ok()) else { return Ok(()) };
        kept
    } else {
        live.at("/spec/storage").clone()
    };

    let way_out = LAYOUT.way_out;
    let (old, new) = (text(&in_effect, "/type"), text(storage, "/type"));
    if old != new {
        let message = format!("spec.storage.type cannot change from {old} to {new}. Keep {old}, or {way_out}");
        return refuse(Reason::StorageTypeChange, message);
    }
    let claims = || Some(claims_in_use(live, &of_kafka(view, kinds::PERSISTENT_VOLUME_CLAIM, &kafka)?));
    let after = volumes(storage, &kafka.name, live.name());
    for old in volumes(&in_effect, &kafka.name, live.name()) {
        let Some(new) = after.iter().find(|new| new.field == old.field) else {
            let message = format!("{} would be dropped with the partitions on it. Keep it, or {way_out}", old.field);
            return refuse(Reason::VolumeRemoval, message);
        };
        volume::check_change(&old, new, claims, view)?;
    }
    Ok(())
}
