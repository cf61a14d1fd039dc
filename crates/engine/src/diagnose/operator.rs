//! Stalls that are another controller's absence: it never came to an object, has halted, or does not let it go.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Cause, STALL, created, lasted};
use crate::object::{Object, ObjectKey};
use crate::readiness::{self, below, has_status};
use crate::view::{Seen, View};
use crate::{kinds, prerequisite};

/// How long a finalizer may take.
const RELEASE: SignedDuration = SignedDuration::from_secs(10);

/// A finalizer that holds a deletion.
pub(super) fn finalizers(object: &Object, now: Timestamp) -> Option<Cause> {
    let held: Vec<_> = object.items("/metadata/finalizers").iter().filter_map(Value::as_str).collect();
    let fix = match *held.first().filter(|_| lasted(object.time("/metadata/deletionTimestamp"), RELEASE, now))? {
        "foregroundDeletion" => "Its pods or other dependents are still stopping: look at those",
        "kubernetes.io/pvc-protection" => "Stop the pods that use the claim",
        "strimzi.io/topic-operator" => {
            "Bring back its Kafka's entity operator; if the Kafka is gone, remove the finalizer"
        }
        "cnpg.io/deleteDatabase" => "Wake or mend its Cluster: the primary releases this finalizer",
        _ => "Check the controller that owns the finalizer; remove it by hand only if that controller is gone for good",
    };
    let message = format!("the deletion of {} is held by finalizer {}", object.key(), held.join(", "));
    Some(Cause::new("FinalizerPending", object, message, fix))
}

/// A Cluster for which CloudNativePG does nothing.
pub(super) fn halted(cluster: &Object, view: &dyn View) -> Option<Cause> {
    if cluster.kind() != kinds::CLUSTER {
        return None;
    }
    let phase = cluster.text("/status/phase");
    if phase.starts_with("Cluster cannot proceed to reconciliation") {
        let why = readiness::or(cluster.text("/status/phaseReason"), phase);
        let message = format!("CloudNativePG has halted {}: {why}", cluster.key());
        let fix = "Check that the plugin runs in CloudNativePG's namespace, and read its log";
        return Some(Cause::new("PluginUnavailable", cluster, message, fix));
    }
    let store = prerequisite::object_stores(&cluster.json).find(|key| view.get(key) == Seen::Absent)?;
    let message = format!("CloudNativePG has halted {}: {store} does not exist", cluster.key());
    Some(Cause::new(prerequisite::reason(&store), cluster, message, format!("Create {store}, or name another")))
}

/// An object that no operator has touched, with the likely cause.
pub(super) fn absent(object: &Object, view: &dyn View, now: Timestamp) -> Option<Cause> {
    if has_status(object) || !lasted(created(object), STALL, now) {
        return None;
    }
    let (kind, namespace) = (object.kind(), object.namespace());
    let strimzi = || {
        (
            format!(
                "Strimzi is not running, or does not watch namespace {namespace} (by default it watches only its own)"
            ),
            format!("Add {namespace} to Strimzi's watchNamespaces (STRIMZI_NAMESPACE), and check that it runs"),
        )
    };
    let (likely, fix) = match (&*kind.group, &*kind.name) {
        (kinds::STRIMZI, member @ ("KafkaNodePool" | "KafkaTopic" | "KafkaUser")) => {
            let key = below::kafka_key(&object.json);
            let part = if member == "KafkaTopic" { "topicOperator" } else { "userOperator" };
            match below::find(view, &key) {
                Seen::Unknown => return None,
                // We create a Kafka after its pools, and it may be waiting for something else.
                Seen::Absent if member == "KafkaNodePool" => return None,
                Seen::Absent => (
                    format!("its label strimzi.io/cluster names no Kafka in namespace {namespace}"),
                    "Set the label to the name of a Kafka in the same namespace".to_owned(),
                ),
                Seen::Present(kafka) if !has_status(&kafka) => strimzi(),
                Seen::Present(kafka)
                    if member != "KafkaNodePool" && kafka.at("/spec/entityOperator")[part].is_null() =>
                {
                    (format!("{key} runs no {part}"), format!("Add spec.entityOperator.{part} to the Kafka"))
                }
                // Strimzi is there, so the cause lies with the Kafka or its pods.
                Seen::Present(_) => return None,
            }
        }
        (kinds::STRIMZI, _) => strimzi(),
        (kinds::CNPG, "Database" | "DatabaseRole" | "Publication" | "Subscription") => {
            let cluster = ObjectKey::new(kinds::CLUSTER, namespace, object.text("/spec/cluster/name"));
            (
                format!("it is applied by the primary of {cluster}"),
                format!("Check that {cluster} exists and is running"),
            )
        }
        _ if !kind.group.contains('.') || readiness::judge(object, view).reason != "NoStatus" => return None,
        (kinds::CNPG, _) => (
            format!("CloudNativePG is not running, or does not watch namespace {namespace}"),
            "Check the CloudNativePG Deployment (usually in cnpg-system) and its WATCH_NAMESPACE".to_owned(),
        ),
        (group, _) => (
            format!("the operator for {group} is not running, or does not watch it"),
            "Start the operator or widen what it watches. If the kind never gets a status, set readyWhen".to_owned(),
        ),
    };
    let message = format!("no operator has touched {}: {likely}", object.key());
    Some(Cause::new("OperatorNotWatching", object, message, fix))
}
