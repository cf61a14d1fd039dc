//! What a status says in its counts of replicas.

use std::sync::Arc;

use serde_json::Value;

use super::Sign;
use crate::kube::Object;
use crate::model::Verdict;

const WANTED: [&str; 4] =
    ["/spec/replicas", "/spec/instances", "/status/desiredNumberScheduled", "/status/desiredReplicas"];
/// The counts that prove replicas to be serving.
const SERVING: [&str; 7] = [
    "readyReplicas",
    "availableReplicas",
    "updatedReadyReplicas",
    "updatedAvailableReplicas",
    "readyInstances",
    "numberReady",
    "numberAvailable",
];
const UPDATED: [&str; 2] = ["updatedReplicas", "updatedNumberScheduled"];

fn wanted(object: &Object) -> Option<i64> {
    WANTED.iter().chain(&["/status/replicas"]).find_map(|it| object.int(it))
}

fn count(field: &str, have: i64, wanted: i64) -> Sign {
    let said = format!("{field} is {have} of {wanted}");
    let verdict = if have < wanted { Verdict::working(&said) } else { Verdict::ready(&said) };
    Sign::new(verdict, format!("status.{said}"))
}

pub fn sign(object: &Object) -> Option<Sign> {
    let wanted = wanted(object)?;
    let counts = |fields: &'static [&'static str]| {
        fields.iter().filter_map(|field| Some((*field, object.json["status"][field].as_i64()?)))
    };
    let behind = counts(&UPDATED).filter(|(_, have)| *have < wanted);
    let signs = counts(&SERVING).chain(behind).map(|(field, have)| count(field, have, wanted));
    // Replicas of the earlier spec are still there.
    let all = object.int("/status/replicas").unwrap_or(0);
    let surplus = counts(&UPDATED).filter(|(_, have)| *have < all).map(|(field, have)| count(field, have, all));
    Sign::worst(signs.chain(surplus))
}

/// Go leaves out a count of zero, so a count that only the kind's schema has is zero.
pub fn left_out(object: &Object, schema: impl FnOnce() -> Option<Arc<Value>>) -> Option<Sign> {
    let wanted = wanted(object)?;
    let Some(schema) = schema() else { return Some(Sign::new(Verdict::unknown("its kind"), "")) };
    let field = SERVING.iter().find(|field| schema["properties"]["status"]["properties"][field].is_object())?;
    Some(count(field, 0, wanted))
}
