//! Strimzi's kinds.
//!
//! A Kafka stays Ready while a pool changes, while a broker is down, and after it has refused a change. A pool is
//! never Ready, and reports a generation before any pod moves. So both are judged by their pod sets, claims and
//! warnings. A hash of the pools in the Kafka's spec moves its generation with theirs: once that generation is
//! observed, a whole pass has run over the new pools.

use std::collections::BTreeSet;
use std::sync::Arc;

use platform_api::names::NUDGE;
use serde_json::{Value, json};

use super::below::{self, Volume, plain};
use super::{Proof, Remedy, State, Verdict, count, has_status, is_observed, known, observed, require};
use crate::object::{Object, ObjectKey, text};
use crate::view::{Seen, View};
use crate::{digest, kinds};

/// Warnings by which a Ready Kafka admits that it did not do as asked.
const REFUSALS: &[&str] = &["ScaleDownPreventionCheck", "PvcResizingWarning", "MetadataUpdateFailed"];

/// Reasons that no retry mends.
const FINAL_REASONS: &[&str] = &[
    "InvalidResourceException",
    "InvalidConfigurationException",
    "UnsupportedKafkaVersionException",
    "KafkaUpgradeException",
    "NotSupported",
    "ResourceConflict",
];

/// Kafka's own refusals, which Strimzi passes on under a reason that it also uses for a lost connection.
const FINAL_ERRORS: &[&str] = &[
    "InvalidConfigurationException",
    "InvalidPartitionsException",
    "InvalidReplicationFactorException",
    "InvalidRequestException",
    "InvalidTopicException",
    "PolicyViolationException",
];

/// What Strimzi made for the pools of one Kafka.
struct Made {
    kafka: String,
    pod_sets: Vec<Arc<Object>>,
    claims: Vec<Arc<Object>>,
}

pub(super) fn kafka(kafka: &Object, view: &dyn View) -> Proof<Verdict> {
    let key = kafka.key();
    let (pools, made) = (below::of_kafka(view, kinds::KAFKA_NODE_POOL, &key), Made::of(&key, view));
    running(kafka)?;
    require(has_status(kafka), Verdict::no_status)?;
    let (pools, made) = (known(pools, "its pools")?, known(made, "its pod sets and claims")?);
    let nodes = pools.iter().try_for_each(|pool| made.prove(pool, kafka));

    let complaint = complaint(kafka);
    if !is_observed(kafka) || complaint.is_some() {
        let verdict = match complaint.filter(|it| is_observed(kafka) || it["reason"] == "Creating") {
            Some(it) if is_final(it) && pools.is_empty() => Verdict::progressing("NoPools", "Waiting for a node pool"),
            Some(it) if is_final(it) => return Ok(Verdict::quoting(State::Failed, it)),
            Some(it) if it["reason"] != "Creating" || !pools.iter().any(|pool| has_status(pool)) => {
                Verdict::quoting(State::Progressing, it)
            }
            // The pools tell more than "being deployed" does.
            _ => {
                nodes.clone().map(|()| Verdict::progressing("Progressing", "Waiting for Strimzi to finish its pass"))?
            }
        };
        return Ok(Verdict { remedy: nodes.ok().and_then(|()| made.nudge(kafka)), ..verdict });
    }
    nodes?;
    require(kafka.is("Ready"), Verdict::unobserved)?;
    if let Some(refusal) = REFUSALS.iter().find_map(|reason| warning(kafka, reason)) {
        return Ok(Verdict::quoting(State::Failed, refusal));
    }
    let listed: BTreeSet<_> = kafka.items("/status/kafkaNodePools").iter().map(|pool| text(pool, "/name")).collect();
    require(listed == pools.iter().map(|pool| pool.name()).collect(), || {
        Verdict::progressing("Progressing", "Waiting for Strimzi to take in a change of pools")
    })?;
    versions(kafka)?;

    let brokers = pools.iter().filter(|pool| roles(pool.at("/spec")).contains("broker"));
    let brokers = brokers.fold(0i64, |sum, pool| sum.saturating_add(count(pool, "replicas")));
    let verdict = Verdict::ready(format!("{brokers}/{brokers} brokers"));
    Ok(verdict.settling(pools.iter().any(|pool| may_be_early(pool))))
}

pub(super) fn pool(pool: &Object, view: &dyn View) -> Proof<Verdict> {
    let key = below::kafka_key(&pool.json);
    require(!key.name.is_empty(), || Verdict::failed("NoKafka", "It lacks the label strimzi.io/cluster"))?;
    let made = Made::of(&key, view);
    let kafka = match below::find(view, &key) {
        Seen::Unknown => return Ok(Verdict::unknown("its Kafka")),
        Seen::Present(kafka) if !kafka.is_terminating() => kafka,
        _ => return Ok(Verdict::progressing("NoKafka", format!("Waiting for {key}"))),
    };
    known(made, "its pod set and claims")?.prove(pool, &kafka)?;
    let nodes = count(pool, "replicas");
    Ok(Verdict::ready(format!("{nodes}/{nodes} nodes")).settling(may_be_early(pool)))
}

/// A topic or a user.
pub(super) fn entity(entity: &Object) -> Proof<Verdict> {
    running(entity)?;
    observed(entity)?;
    require(!entity.is("Unmanaged"), || {
        Verdict::progressing("Unmanaged", "The annotation strimzi.io/managed is \"false\"")
    })?;
    if let Some(it) = complaint(entity) {
        return Ok(Verdict::quoting(if is_final(it) { State::Failed } else { State::Progressing }, it));
    }
    require(entity.is("Ready"), Verdict::unobserved)?;
    require(entity.at("/status/replicasChange").is_null(), || {
        Verdict::progressing("Progressing", "Changing the number of replicas")
    })?;
    Ok(Verdict::ready("In effect"))
}

impl Made {
    fn of(kafka: &ObjectKey, view: &dyn View) -> Option<Self> {
        let pod_sets = below::of_kafka(view, kinds::STRIMZI_POD_SET, kafka);
        let claims = below::of_kafka(view, kinds::PERSISTENT_VOLUME_CLAIM, kafka);
        Some(Self { kafka: kafka.name.clone(), pod_sets: pod_sets?, claims: claims? })
    }

    fn prove(&self, pool: &Object, kafka: &Object) -> Proof {
        let (name, wanted) = (pool.name(), pool.int("/spec/replicas").unwrap_or(0));
        let waiting = |doing: &str| Verdict::progressing("Progressing", format!("{doing} pool {name}"));
        require(!pool.is_terminating(), || waiting("Removing"))?;
        require(is_observed(pool), || waiting("Waiting for Strimzi to act on"))?;
        if let Some(refusal) = warning(pool, "KafkaStorage") {
            return Err(Verdict::quoting(State::Failed, refusal).into());
        }
        let granted = count(pool, "replicas");
        if let Some(refusal) = warning(kafka, "ScaleDownPreventionCheck").filter(|_| granted > wanted) {
            let message = format!("Pool {name} stays at {granted} nodes, not {wanted}: move the partitions off first");
            return Err(Verdict::failed(text(refusal, "/reason"), message).into());
        }
        require(granted == wanted && roles(pool.at("/spec")) == roles(pool.at("/status")), || waiting("Resizing"))?;

        let set_name = format!("{}-{name}", self.kafka);
        let set = self.pod_sets.iter().find(|set| set.name() == set_name).ok_or_else(|| waiting("Starting"))?;
        let [pods, ready, current] = ["pods", "readyPods", "currentPods"].map(|field| count(set, field));
        require(is_observed(set) && !set.is_terminating() && [pods, ready, current] == [wanted; 3], || {
            let (doing, done) = if pods > wanted {
                ("Shrinking", pods)
            } else if current < pods {
                ("Rolling", current.min(ready))
            } else {
                ("Waiting for", ready)
            };
            Verdict::progressing("Progressing", format!("{doing} pool {name} ({done}/{wanted} nodes)"))
        })?;

        let claims = below::claims_in_use(pool, &self.claims);
        for volume in Volume::of_pool(pool.at("/spec/storage"), &self.kafka, name) {
            for claim in claims.iter().filter(|claim| volume.is_held_by(claim)) {
                require(volume.fits(claim), || match warning(kafka, "PvcResizingWarning") {
                    Some(refusal) => Verdict::quoting(State::Failed, refusal),
                    None => Verdict::progressing(
                        "Resizing",
                        format!("Growing claim {} to {}", claim.name(), plain(volume.size)),
                    ),
                })?;
            }
        }
        Ok(())
    }

    /// A change that arrives during a long pass is dropped until the next resync, two minutes later. Touching the
    /// Kafka once its pods are done starts a pass at once.
    fn nudge(&self, kafka: &Object) -> Option<Remedy> {
        // The first pass is still running, and no change has come since.
        if kafka.generation() <= 1 && !is_observed(kafka) {
            return None;
        }
        // Pods also look done just before a pod set is rewritten. A nudge spent then must not be the last.
        let pod_sets: Vec<_> = self.pod_sets.iter().map(|set| set.generation()).collect();
        let token = digest::of(&json!([kafka.generation(), is_observed(kafka), pod_sets]));
        // The pass goes on after the pods are done, so it may drop the nudge too.
        let made = kafka.annotation(NUDGE).is_some_and(|nudge| nudge.starts_with(&token));
        (!made || !is_observed(kafka)).then_some(Remedy::Nudge { token })
    }
}

/// Every proof holds between the write of a pool's status and that of its pod set. The hash rules that out, except for
/// a pool that changes and changes back before its Kafka is written.
fn may_be_early(pool: &Object) -> bool {
    pool.generation() > 1
}

fn versions(kafka: &Object) -> Proof {
    let (wanted, actual) = (kafka.text("/spec/kafka/version"), kafka.text("/status/kafkaVersion"));
    require(wanted.is_empty() || wanted == actual, || {
        Verdict::progressing("Progressing", format!("Moving to Kafka {wanted}"))
    })?;
    // `4.3` asks for any of `4.3-IV0`, `4.3-IV1` and so on.
    let (wanted, actual) = (kafka.text("/spec/kafka/metadataVersion"), kafka.text("/status/kafkaMetadataVersion"));
    require(wanted.is_empty() || wanted == actual || actual.split('-').next() == Some(wanted), || {
        Verdict::progressing("Progressing", format!("Moving to metadata version {wanted}"))
    })
}

fn running(object: &Object) -> Proof {
    require(!is_paused(&object.json) && !object.is("ReconciliationPaused"), || {
        Verdict::progressing("Paused", "The annotation strimzi.io/pause-reconciliation is \"true\"")
    })
}

/// Whether Strimzi has been told to leave an object alone.
pub(crate) fn is_paused(manifest: &Value) -> bool {
    manifest["metadata"]["annotations"]["strimzi.io/pause-reconciliation"] == "true"
}

/// The condition by which an object says that it is not ready. Topics use `Ready`, the other kinds `NotReady`.
pub(crate) fn complaint(object: &Object) -> Option<&Value> {
    let not_ready = object.condition("NotReady").filter(|it| it["status"] == "True");
    not_ready.or_else(|| object.condition("Ready").filter(|it| it["status"] == "False"))
}

/// Whether a complaint refuses the spec, so that no retry will mend it.
pub(crate) fn is_final(complaint: &Value) -> bool {
    FINAL_REASONS.contains(&text(complaint, "/reason"))
        || FINAL_ERRORS.iter().any(|error| text(complaint, "/message").contains(error))
}

/// The warning with a reason. An object may carry several.
pub(crate) fn warning<'a>(object: &'a Object, reason: &str) -> Option<&'a Value> {
    object.items("/status/conditions").iter().find(|it| it["type"] == "Warning" && it["reason"] == reason)
}

/// The roles in a pool's spec or status.
pub(crate) fn roles(part: &Value) -> BTreeSet<&str> {
    part["roles"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}
