//! Strimzi's kinds.
//!
//! A Kafka stays Ready while a pool changes, while a broker is down, and after it has refused a change. A pool is
//! never Ready, and reports a generation before any pod moves. So both are judged by their pod sets, claims and
//! warnings. A hash of the pools in the Kafka's spec moves its generation with theirs: once that generation is
//! observed, a whole pass has run over the new pools.

use std::collections::BTreeSet;
use std::sync::Arc;

use platform_api::names::NUDGE;
use serde_json::json;

use super::objects::{
    KAFKA_NODE_POOL, STRIMZI_POD_SET, claims_in_use, complaint, is_final, is_paused, kafka_key, of_kafka, roles,
    volumes, warning,
};
use crate::kube::{Object, ObjectKey, Seen, View, digest, kinds, text};
use crate::model::{Proof, Reason, Remedy, State, Verdict, known, observed, require};

/// Warnings by which a Ready Kafka admits that it did not do as asked.
const REFUSALS: &[Reason] =
    &[Reason::ScaleDownPreventionCheck, Reason::PvcResizingWarning, Reason::MetadataUpdateFailed];

/// What Strimzi made for the pools of one Kafka.
struct Made {
    kafka: String,
    pod_sets: Vec<Arc<Object>>,
    claims: Vec<Arc<Object>>,
}

pub(super) fn kafka(kafka: &Object, view: &dyn View) -> Proof<Verdict> {
    let key = kafka.key();
    let (pools, made) = (of_kafka(view, KAFKA_NODE_POOL, &key), Made::of(&key, view));
    running(kafka)?;
    require(kafka.has_status(), Verdict::no_status)?;
    let (pools, made) = (known(pools, "its pools")?, known(made, "its pod sets and claims")?);
    let nodes = pools.iter().try_for_each(|pool| made.prove(pool, kafka));

    let complaint = complaint(kafka);
    if !kafka.is_observed() || complaint.is_some() {
        let verdict = match complaint.filter(|it| kafka.is_observed() || it["reason"] == "Creating") {
            Some(it) if is_final(it) && pools.is_empty() => Verdict::of(Reason::NoPools, "Waiting for a node pool"),
            Some(it) if is_final(it) => return Ok(Verdict::quoting(State::Failed, it)),
            Some(it) if it["reason"] != "Creating" || !pools.iter().any(|pool| pool.has_status()) => {
                Verdict::quoting(State::Progressing, it)
            }
            // The pools tell more than "being deployed" does.
            _ => nodes.clone().map(|()| Verdict::working("Waiting for Strimzi to finish its pass"))?,
        };
        return Ok(Verdict { remedy: nodes.ok().and_then(|()| made.nudge(kafka)), ..verdict });
    }
    nodes?;
    require(kafka.is("Ready"), Verdict::unobserved)?;
    if let Some(refusal) = REFUSALS.iter().find_map(|reason| warning(kafka, *reason)) {
        return Ok(Verdict::quoting(State::Failed, refusal));
    }
    let listed: BTreeSet<_> = kafka.items("/status/kafkaNodePools").iter().map(|pool| text(pool, "/name")).collect();
    require(listed == pools.iter().map(|pool| pool.name()).collect(), || {
        Verdict::working("Waiting for Strimzi to take in a change of pools")
    })?;
    versions(kafka)?;

    let brokers = pools.iter().filter(|pool| roles(pool.at("/spec")).contains("broker"));
    let brokers = brokers.fold(0i64, |sum, pool| sum.saturating_add(pool.count("replicas")));
    let verdict = Verdict::ready(format!("{brokers}/{brokers} brokers"));
    Ok(verdict.settling_if(pools.iter().any(|pool| may_be_early(pool))))
}

pub(super) fn pool(pool: &Object, view: &dyn View) -> Proof<Verdict> {
    let key = kafka_key(&pool.json);
    require(!key.name.is_empty(), || Verdict::failed(Reason::NoKafka, "It lacks the label strimzi.io/cluster"))?;
    let made = Made::of(&key, view);
    let kafka = match view.find(&key) {
        Seen::Unknown => return Ok(Verdict::unknown("its Kafka")),
        Seen::Present(kafka) if !kafka.is_terminating() => kafka,
        _ => return Ok(Verdict::of(Reason::NoKafka, format!("Waiting for {key}"))),
    };
    known(made, "its pod set and claims")?.prove(pool, &kafka)?;
    let nodes = pool.count("replicas");
    Ok(Verdict::ready(format!("{nodes}/{nodes} nodes")).settling_if(may_be_early(pool)))
}

/// A topic or a user.
pub(super) fn entity(entity: &Object) -> Proof<Verdict> {
    running(entity)?;
    observed(entity)?;
    require(!entity.is("Unmanaged"), || {
        Verdict::of(Reason::Unmanaged, "The annotation strimzi.io/managed is \"false\"")
    })?;
    if let Some(it) = complaint(entity) {
        return Ok(Verdict::quoting(if is_final(it) { State::Failed } else { State::Progressing }, it));
    }
    require(entity.is("Ready"), Verdict::unobserved)?;
    require(entity.at("/status/replicasChange").is_null(), || Verdict::working("Changing the number of replicas"))?;
    Ok(Verdict::ready("In effect"))
}

impl Made {
    fn of(kafka: &ObjectKey, view: &dyn View) -> Option<Self> {
        let pod_sets = of_kafka(view, STRIMZI_POD_SET, kafka);
        let claims = of_kafka(view, kinds::PERSISTENT_VOLUME_CLAIM, kafka);
        Some(Self { kafka: kafka.name.clone(), pod_sets: pod_sets?, claims: claims? })
    }

    fn prove(&self, pool: &Object, kafka: &Object) -> Proof {
        let (name, wanted) = (pool.name(), pool.int("/spec/replicas").unwrap_or(0));
        let waiting = |doing: &str| Verdict::working(format!("{doing} pool {name}"));
        require(!pool.is_terminating(), || waiting("Removing"))?;
        require(pool.is_observed(), || waiting("Waiting for Strimzi to act on"))?;
        if let Some(refusal) = warning(pool, Reason::KafkaStorage) {
            return Err(Verdict::quoting(State::Failed, refusal).into());
        }
        let granted = pool.count("replicas");
        if let Some(refusal) = warning(kafka, Reason::ScaleDownPreventionCheck).filter(|_| granted > wanted) {
            let message = format!("Pool {name} stays at {granted} nodes, not {wanted}: move the partitions off first");
            return Err(Verdict::failed(text(refusal, "/reason"), message).into());
        }
        require(granted == wanted && roles(pool.at("/spec")) == roles(pool.at("/status")), || waiting("Resizing"))?;

        let set_name = format!("{}-{name}", self.kafka);
        let set = self.pod_sets.iter().find(|set| set.name() == set_name).ok_or_else(|| waiting("Starting"))?;
        let [pods, ready, current] = ["pods", "readyPods", "currentPods"].map(|field| set.count(field));
        require(set.is_observed() && !set.is_terminating() && [pods, ready, current] == [wanted; 3], || {
            let (doing, done) = if pods > wanted {
                ("Shrinking", pods)
            } else if current < pods {
                ("Rolling", current.min(ready))
            } else {
                ("Waiting for", ready)
            };
            Verdict::working(format!("{doing} pool {name} ({done}/{wanted} nodes)"))
        })?;

        let claims = claims_in_use(pool, &self.claims);
        for volume in volumes(pool.at("/spec/storage"), &self.kafka, name) {
            for claim in claims.iter().filter(|claim| (volume.selects)(claim)) {
                let refusal =
                    || warning(kafka, Reason::PvcResizingWarning).map(|it| Verdict::quoting(State::Failed, it).into());
                volume.has_grown(claim).map_err(|growing| refusal().unwrap_or(growing))?;
            }
        }
        Ok(())
    }

    /// A change that arrives during a long pass is dropped until the next resync, two minutes later. Touching the
    /// Kafka once its pods are done starts a pass at once.
    fn nudge(&self, kafka: &Object) -> Option<Remedy> {
        // The first pass is still running, and no change has come since.
        if kafka.generation() <= 1 && !kafka.is_observed() {
            return None;
        }
        // Pods also look done just before a pod set is rewritten. A nudge spent then must not be the last.
        let pod_sets: Vec<_> = self.pod_sets.iter().map(|set| set.generation()).collect();
        let token = digest::of(&json!([kafka.generation(), kafka.is_observed(), pod_sets]));
        // The pass goes on after the pods are done, so it may drop the nudge too.
        let made = kafka.annotation(NUDGE).is_some_and(|nudge| nudge.starts_with(&token));
        (!made || !kafka.is_observed()).then_some(Remedy::Nudge { token })
    }
}

/// Every proof holds between the write of a pool's status and that of its pod set. The hash rules that out, except for
/// a pool that changes and changes back before its Kafka is written.
fn may_be_early(pool: &Object) -> bool {
    pool.generation() > 1
}

fn versions(kafka: &Object) -> Proof {
    let (wanted, actual) = (kafka.text("/spec/kafka/version"), kafka.text("/status/kafkaVersion"));
    require(wanted.is_empty() || wanted == actual, || Verdict::working(format!("Moving to Kafka {wanted}")))?;
    // `4.3` asks for any of `4.3-IV0`, `4.3-IV1` and so on.
    let (wanted, actual) = (kafka.text("/spec/kafka/metadataVersion"), kafka.text("/status/kafkaMetadataVersion"));
    require(wanted.is_empty() || wanted == actual || actual.split('-').next() == Some(wanted), || {
        Verdict::working(format!("Moving to metadata version {wanted}"))
    })
}

fn running(object: &Object) -> Proof {
    require(!is_paused(&object.json) && !object.is("ReconciliationPaused"), || {
        Verdict::of(Reason::Paused, "The annotation strimzi.io/pause-reconciliation is \"true\"")
    })
}
