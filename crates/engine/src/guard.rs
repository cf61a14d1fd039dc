//! Changes that are refused before they are written, because they would destroy data or silently do nothing.
//!
//! A guard compares the desired manifest with what is in effect, which is not always the live spec: going back from
//! a value that the operator refused, or that never ran, is always allowed. So is a field that does not change, or
//! that the manifest leaves out.

mod kafka;
mod postgres;
mod storage;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::kinds;
use crate::object::{Kind, Object};
use crate::view::View;

/// Why a write must not be made now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    /// The view could not answer yet.
    #[error("waiting to see what the change would affect")]
    Unknown,
    /// The change is refused.
    #[error("{message}")]
    Refused {
        /// The kind of harm, as one CamelCase word.
        reason: &'static str,
        /// The field, both values and the way out.
        message: String,
    },
}

/// Whether [`check`] may object to objects of a kind.
pub fn covers(kind: &Kind) -> bool {
    [kinds::CLUSTER, kinds::KAFKA, kinds::KAFKA_NODE_POOL, kinds::KAFKA_TOPIC, kinds::PERSISTENT_VOLUME_CLAIM]
        .contains(kind)
}

/// Checks that a manifest may be applied over the live object, or created if there is none.
pub fn check(desired: &Value, live: Option<&Object>, view: &dyn View) -> Result<(), Objection> {
    let kind = Kind::of(desired);
    match (&*kind.group, &*kind.name, live) {
        (kinds::CNPG, "Cluster", Some(live)) => postgres::cluster(desired, live, view),
        (kinds::STRIMZI, "Kafka", None) => kafka::new_kafka(desired, view),
        (kinds::STRIMZI, "Kafka", Some(live)) => kafka::version(desired, live),
        (kinds::STRIMZI, "KafkaNodePool", None) => kafka::new_pool(desired, view),
        (kinds::STRIMZI, "KafkaNodePool", Some(live)) => {
            kafka::quorum(desired, live)?;
            storage::pool(desired, live, view)
        }
        (kinds::STRIMZI, "KafkaTopic", Some(live)) => kafka::topic(desired, live, view),
        ("", "PersistentVolumeClaim", Some(live)) => storage::claim(desired, live, view),
        _ => Ok(()),
    }
}

/// Checks that an object may be dropped from a component that stays.
pub fn check_removal(live: &Object, view: &dyn View) -> Result<(), Objection> {
    if live.kind() == kinds::KAFKA_NODE_POOL { kafka::pool_removal(live, view) } else { Ok(()) }
}

fn refuse(reason: &'static str, message: String) -> Result<(), Objection> {
    Err(Objection::Refused { reason, message })
}

fn known<T>(answer: Option<T>) -> Result<T, Objection> {
    answer.ok_or(Objection::Unknown)
}
