//! Readiness of Strimzi's kinds.
//!
//! A Kafka stays Ready while a pool changes, while a broker is down, and after it has refused a change. A pool has no
//! Ready condition, and reports a generation as observed before any pod changes. So both are judged by their pod sets,
//! claims and warnings. We put a hash of the pools in the Kafka's spec, so that its generation changes with theirs:
//! once that generation is observed, Strimzi has finished a reconciliation with the new pools.

use std::collections::BTreeSet;
use std::sync::Arc;

use platform_api::names::NUDGE;
use serde_json::json;

use super::objects::*;
use crate::kube::{Object, ObjectKey, Seen, View, digest, kinds, text};
use crate::model::{Proof, Reason, Remedy, State, Verdict, known, observed, require};
use crate::operators::{require_or, stop_on, wait_until};

/// Warnings that mean that Strimzi refused a change, although the Kafka stays Ready.
const REFUSALS: &[Reason] =
    &[Reason::ScaleDownPreventionCheck, Reason::PvcResizingWarning, Reason::MetadataUpdateFailed];

/// What Strimzi has created for the pools of one Kafka.
struct Nodes {
    pod_sets: Vec<Arc<Object>>,
    claims: Vec<Arc<Object>>,
}

pub(super) fn kafka(kafka: &Object, view: &dyn View) -> Proof<Verdict> {
    let key = kafka.key();
    let (pools, nodes) = (of_kafka(view, KAFKA_NODE_POOL, &key), Nodes::of(&key, view));
    not_paused(kafka)?;
    require(kafka.has_status(), Verdict::no_status)?;
    let (pools, nodes) = (known(pools, "its pools")?, known(nodes, "its pod sets and claims")?);
    let pools_ready = pools.iter().try_for_each(|pool| nodes.check_pool(pool, kafka));

    let not_ready = not_ready_condition(kafka);
    if !kafka.is_observed() || not_ready.is_some() {
        let verdict = match not_ready.filter(|it| kafka.is_observed() || it["reason"] == "Creating") {
            Some(it) if is_terminal(it) && pools.is_empty() => Verdict::of(Reason::NoPools, "Waiting for a node pool"),
            // Each release of Strimzi drops old versions, and the user may never have written the one that we pinned.
            Some(it) if it["reason"] == "UnsupportedKafkaVersionException" => {
                let verdict = Verdict::quoting(State::Failed, it);
                let message = format!("{}; set the Kafka's version to a supported one", verdict.message);
                return Ok(Verdict { message, ..verdict });
            }
            Some(it) if is_terminal(it) => return Ok(Verdict::quoting(State::Failed, it)),
            Some(it) if it["reason"] != "Creating" || !pools.iter().any(|pool| pool.has_status()) => {
                Verdict::quoting(State::Progressing, it)
            }
            // The Kafka says only that it is being deployed, so report what its pools are doing.
            _ => pools_ready.clone().map(|()| Verdict::working("Waiting for Strimzi to finish its pass"))?,
        };
        return Ok(Verdict { remedy: pools_ready.ok().and_then(|()| nodes.nudge(kafka)), ..verdict });
    }
    pools_ready?;
    require(kafka.is("Ready"), Verdict::unobserved)?;
    stop_on(REFUSALS.iter().find_map(|reason| warning(kafka, *reason)), State::Failed)?;
    let listed: BTreeSet<_> = kafka.items("/status/kafkaNodePools").iter().map(|pool| text(pool, "/name")).collect();
    let lists_all = listed == pools.iter().map(|pool| pool.name()).collect();
    wait_until(lists_all, "Waiting for Strimzi to take in a change of pools")?;
    versions(kafka)?;

    let brokers = pools.iter().filter(|pool| roles(pool.at("/spec")).contains("broker"));
    let brokers = brokers.fold(0i64, |sum, pool| sum.saturating_add(pool.count("replicas")));
    Ok(Verdict::ready(format!("{brokers}/{brokers} brokers")).settling_if(pools.iter().any(|it| may_be_early(it))))
}

pub(super) fn pool(pool: &Object, view: &dyn View) -> Proof<Verdict> {
    let key = kafka_key(&pool.json);
    require(!key.name.is_empty(), || Verdict::failed(Reason::NoKafka, "It lacks the label strimzi.io/cluster"))?;
    let nodes = Nodes::of(&key, view);
    let kafka = match view.find(&key) {
        Seen::Unknown => return Ok(Verdict::unknown("its Kafka")),
        Seen::Present(kafka) if !kafka.is_terminating() => kafka,
        _ => return Ok(Verdict::of(Reason::NoKafka, format!("Waiting for {key}"))),
    };
    known(nodes, "its pod set and claims")?.check_pool(pool, &kafka)?;
    let count = pool.count("replicas");
    Ok(Verdict::ready(format!("{count}/{count} nodes")).settling_if(may_be_early(pool)))
}

/// A topic or a user.
pub(super) fn entity(entity: &Object) -> Proof<Verdict> {
    not_paused(entity)?;
    observed(entity)?;
    require_or(!entity.is("Unmanaged"), Reason::Unmanaged, "The annotation strimzi.io/managed is \"false\"")?;
    if let Some(it) = not_ready_condition(entity) {
        return Ok(Verdict::quoting(if is_terminal(it) { State::Failed } else { State::Progressing }, it));
    }
    require(entity.is("Ready"), Verdict::unobserved)?;
    wait_until(entity.at("/status/replicasChange").is_null(), "Changing the number of replicas")?;
    Ok(Verdict::ready("In effect"))
}

impl Nodes {
    fn of(kafka: &ObjectKey, view: &dyn View) -> Option<Self> {
        let [pod_sets, claims] = [STRIMZI_POD_SET, kinds::PERSISTENT_VOLUME_CLAIM].map(|it| of_kafka(view, it, kafka));
        Some(Self { pod_sets: pod_sets?, claims: claims? })
    }

    fn check_pool(&self, pool: &Object, kafka: &Object) -> Proof {
        let (name, wanted) = (pool.name(), pool.int("/spec/replicas").unwrap_or(0));
        let waiting = |doing: &str| Verdict::working(format!("{doing} pool {name}"));
        require(!pool.is_terminating(), || waiting("Removing"))?;
        require(pool.is_observed(), || waiting("Waiting for Strimzi to act on"))?;
        stop_on(warning(pool, Reason::KafkaStorage), State::Failed)?;
        let actual = pool.count("replicas");
        if let Some(refusal) = warning(kafka, Reason::ScaleDownPreventionCheck).filter(|_| actual > wanted) {
            // With automatic rebalancing, Strimzi gives the same warning while it empties the brokers itself.
            let is_emptying = kafka.text("/status/autoRebalance/state") == "RebalanceOnScaleDown";
            require(!is_emptying, || waiting("Moving partitions off the last nodes of"))?;
            let message = format!("Pool {name} stays at {actual} nodes, not {wanted}: move the partitions off first");
            return Err(Verdict::failed(text(refusal, "/reason"), message).into());
        }
        require(actual == wanted && roles(pool.at("/spec")) == roles(pool.at("/status")), || waiting("Resizing"))?;

        let set = pod_set(&self.pod_sets, kafka.name(), name).ok_or_else(|| waiting("Starting"))?;
        let [pods, ready, current] = ["pods", "readyPods", "currentPods"].map(|field| set.count(field));
        let is_done = set.is_observed() && !set.is_terminating() && [pods, ready, current] == [wanted; 3];
        let progress = |doing, done| Verdict::working(format!("{doing} pool {name} ({done}/{wanted} nodes)"));
        require(pods <= wanted, || progress("Shrinking", pods))?;
        require(current >= pods, || progress("Rolling", current.min(ready)))?;
        require(is_done, || progress("Waiting for", ready))?;

        let claims = claims_in_use(pool, &self.claims);
        let volumes = volumes(pool.at("/spec/storage"), kafka.name(), name);
        let grown = volumes.iter().try_for_each(|volume| volume.has_grown(&claims));
        stop_on(warning(kafka, Reason::PvcResizingWarning).filter(|_| grown.is_err()), State::Failed)?;
        grown
    }

    /// Strimzi misses a change that arrives during a long reconciliation until its next resync, two minutes later.
    /// Changing an annotation on the Kafka once its pods are ready starts a reconciliation at once.
    fn nudge(&self, kafka: &Object) -> Option<Remedy> {
        // A new Kafka's first reconciliation is still running, and there is no change that it could have missed.
        if kafka.generation() <= 1 && !kafka.is_observed() {
            return None;
        }
        // Pods also look ready just before their pod set is rewritten, so each rewrite allows another nudge.
        let pod_sets: Vec<_> = self.pod_sets.iter().map(|set| set.generation()).collect();
        let token = digest::of(&json!([kafka.generation(), kafka.is_observed(), pod_sets]));
        // A reconciliation outlasts the pods' start and may miss the nudge too, so repeat it until the spec is observed.
        let was_nudged = kafka.annotation(NUDGE).is_some_and(|nudge| nudge.starts_with(&token));
        (!was_nudged || !kafka.is_observed()).then_some(Remedy::Nudge { token })
    }
}

/// Whether Ready must hold for a while. Strimzi writes an edited pool's status before its pod set, and in between every
/// check passes. The Kafka's hash covers that gap, unless the pool is edited and reverted before the Kafka is written.
fn may_be_early(pool: &Object) -> bool {
    pool.generation() > 1
}

fn versions(kafka: &Object) -> Proof {
    let (wanted, actual) = (kafka.text("/spec/kafka/version"), kafka.text("/status/kafkaVersion"));
    wait_until(wanted.is_empty() || wanted == actual, format_args!("Moving to Kafka {wanted}"))?;
    // `4.3` asks for any of `4.3-IV0`, `4.3-IV1` and so on.
    let (wanted, actual) = (kafka.text("/spec/kafka/metadataVersion"), kafka.text("/status/kafkaMetadataVersion"));
    let is_reached = wanted.is_empty() || wanted == actual || actual.split('-').next() == Some(wanted);
    wait_until(is_reached, format_args!("Moving to metadata version {wanted}"))
}

fn not_paused(object: &Object) -> Proof {
    let is_reconciled = !is_paused(&object.json) && !object.is("ReconciliationPaused");
    require_or(is_reconciled, Reason::Paused, "The annotation strimzi.io/pause-reconciliation is \"true\"")
}
