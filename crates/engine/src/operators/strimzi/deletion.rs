//! Deleting a Kafka's volume claims with it. Strimzi leaves them behind unless it is told otherwise.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::json;

use super::objects::{CLUSTER_LABEL, KAFKA_NODE_POOL, POOL_LABEL};
use crate::kube::{Found, Object, ObjectKey, View, edit, kinds};
use crate::model::Cleanup;
use crate::operators::volume::{clean_up, has_owner, wait_for_claim};

/// How long to wait for Strimzi to make a pool the owner of its claims. It never does so for a broken Kafka.
const CLAIM_HANDOVER: SignedDuration = SignedDuration::from_secs(30);

fn claims_of(pool: &ObjectKey, view: &dyn View) -> Found {
    view.labelled(kinds::PERSISTENT_VOLUME_CLAIM, &pool.namespace, POOL_LABEL, &pool.name)
}

/// Sets `deleteClaim` on the pools that go with a Kafka. Strimzi acts on that field only while the Kafka exists.
pub fn before_kafka(kafka: &Object, leaving_pools: Found, view: &dyn View) -> Vec<Cleanup> {
    let Some(pools) = leaving_pools else { return vec![Cleanup::Unknown(KAFKA_NODE_POOL)] };
    let hand_over = |pool: Arc<Object>| {
        let mut storage = pool.at("/spec/storage").clone();
        let volumes = match storage.get_mut("volumes").and_then(|volumes| volumes.as_array_mut()) {
            Some(volumes) => volumes.as_mut_slice(),
            None => std::slice::from_mut(&mut storage),
        };
        for volume in volumes.iter_mut().filter(|it| it["type"] == "persistent-claim") {
            edit::set(volume, &["deleteClaim"], true);
        }
        if storage != *pool.at("/spec/storage") {
            return Some(Cleanup::Patch { object: pool, patch: json!({"spec": {"storage": storage}}) });
        }
        let object = pool.key();
        let is_done = claims_of(&object, view).is_some_and(|claims| claims.iter().all(|claim| has_owner(claim)));
        let message = format!("waiting for Strimzi to mark the claims of {object} for deletion");
        (!is_done).then_some(Cleanup::WaitAtMost { patience: CLAIM_HANDOVER, object, message })
    };
    pools.into_iter().filter(|pool| pool.label(CLUSTER_LABEL) == Some(kafka.name())).filter_map(hand_over).collect()
}

/// Makes a pool the owner of any claims that Strimzi has not given it, so that the garbage collector deletes them.
/// Once the pool is gone, only our status could tell its claims from those of a retained pool, and status can be lost.
pub fn before_pool(pool: &Object, view: &dyn View) -> Vec<Cleanup> {
    let owner =
        json!({"apiVersion": pool.at("/apiVersion"), "kind": pool.at("/kind"), "name": pool.name(), "uid": pool.uid()});
    // An earlier Kafka may have had a pool of the same name, and its claims are not this pool's.
    let is_ours = |claim: &Object| claim.label(CLUSTER_LABEL) == pool.label(CLUSTER_LABEL);
    clean_up(claims_of(&pool.key(), view), |claim| {
        let patch = Cleanup::Patch { object: claim.clone(), patch: json!({"metadata": {"ownerReferences": [owner]}}) };
        (is_ours(claim) && !has_owner(claim) && !claim.is_terminating()).then_some(patch)
    })
}

/// Waits for a deleted pool's claims. One with no owner was missing from the cache when the pool went, so we delete it.
pub fn after_pool(pool: &ObjectKey, view: &dyn View) -> Vec<Cleanup> {
    let is_ours =
        |claim: &Object| claim.label(CLUSTER_LABEL).is_some_and(|kafka| pool.name.starts_with(&format!("{kafka}-")));
    let delete = |claim: &Arc<Object>| is_ours(claim).then(|| Cleanup::Delete(claim.clone()));
    clean_up(claims_of(pool, view), |claim| wait_for_claim(claim).or_else(|| delete(claim)))
}
