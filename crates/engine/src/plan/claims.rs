//! The volume claims of a Cluster or a Kafka pool that is being deleted. They go with it, and are waited for.

use jiff::SignedDuration;
use platform_api::{Phase, StepStatus};
use serde_json::json;

use super::Write;
use super::inventory::owned;
use super::outcome::{Cause, Outcome};
use super::pass::Pass;
use super::removal::deleting;
use super::retention::Fate;
use crate::object::{Object, ObjectKey};
use crate::record::Record;
use crate::time::later;
use crate::view::{Seen, Selection};
use crate::{edit, kinds};

/// How long Strimzi gets to take ownership of the claims. It never does for a Kafka that is broken.
const CLAIM_HANDOVER: SignedDuration = SignedDuration::from_secs(30);
const KAFKA: &str = "strimzi.io/cluster";

fn claims_of(key: &ObjectKey) -> Option<Selection> {
    let label = match &key.kind {
        kind if *kind == kinds::CLUSTER => "cnpg.io/cluster",
        kind if *kind == kinds::KAFKA_NODE_POOL => "strimzi.io/pool-name",
        _ => return None,
    };
    Some(Selection {
        kind: kinds::PERSISTENT_VOLUME_CLAIM,
        namespace: key.namespace.clone(),
        label,
        value: key.name.clone(),
    })
}

fn is_owned(claim: &Object) -> bool {
    !claim.items("/metadata/ownerReferences").is_empty()
}

/// Strimzi leaves claims behind unless `deleteClaim` is set, and acts on that only while the Kafka exists.
pub fn hand_over(
    pass: &mut Pass,
    kafka: &StepStatus,
    key: &ObjectKey,
    steps: &[StepStatus],
    fates: &[Fate],
) -> Option<Outcome> {
    if key.kind != kinds::KAFKA {
        return None;
    }
    let leaving = steps
        .iter()
        .zip(fates)
        .filter(|(_, fate)| **fate == Fate::Goes)
        .filter_map(|(step, _)| Some((owned(step, pass.platform)?.key, step)));
    let pools: Vec<_> = leaving.filter(|(pool, _)| pool.kind == kinds::KAFKA_NODE_POOL).collect();
    let mut outcome = None;
    for (pool_key, step) in pools {
        let pool = match pass.view.child(&pool_key) {
            Seen::Unknown => return Some(pass.unobserved(&pool_key.kind)),
            Seen::Present(pool)
                if pool.label(KAFKA) == Some(&key.name) && pass.owns(&pool, Record::of(&pool).as_ref(), step) =>
            {
                pool
            }
            _ => continue,
        };
        let mut storage = pool.at("/spec/storage").clone();
        let volumes = match storage.get_mut("volumes").and_then(|volumes| volumes.as_array_mut()) {
            Some(volumes) => volumes.as_mut_slice(),
            None => std::slice::from_mut(&mut storage),
        };
        volumes
            .iter_mut()
            .filter(|it| it["type"] == "persistent-claim")
            .for_each(|it| edit::set(it, &["deleteClaim"], true));
        if storage != *pool.at("/spec/storage") {
            outcome = Some(pass.emit(Write::patch(&kafka.name, &pool, json!({"spec": {"storage": storage}}))));
        } else if claims_of(&pool_key)
            .and_then(|it| pass.view.select(&it))
            .is_none_or(|it| !it.iter().all(|claim| is_owned(claim)))
        {
            let since = *pass.memory.about(&pool_key).handing_over.get_or_insert(pass.now);
            if later(since, CLAIM_HANDOVER) > pass.now {
                pass.wake(later(since, CLAIM_HANDOVER));
                outcome.get_or_insert_with(|| {
                    deleting(Cause::Work, format!("waiting for Strimzi to mark the claims of {pool_key} for deletion"))
                });
            }
        }
    }
    outcome
}

/// Makes a pool the owner of the claims that Strimzi has not given it. The garbage collector then needs nothing from
/// us, whereas after the pool's deletion only status would tell its claims from those of a retained one.
pub fn tie_to_pool(pass: &mut Pass, step: &StepStatus, pool: &Object) -> Option<Outcome> {
    let selection = claims_of(&pool.key()).filter(|_| pool.kind() == kinds::KAFKA_NODE_POOL)?;
    let Some(claims) = pass.view.select(&selection) else { return Some(pass.unobserved(&selection.kind)) };
    let owner =
        json!({"apiVersion": pool.at("/apiVersion"), "kind": pool.at("/kind"), "name": pool.name(), "uid": pool.uid()});
    let patch = json!({"metadata": {"ownerReferences": [owner]}});
    // An earlier Kafka may have had a pool of the same name.
    let loose =
        claims.iter().filter(|it| it.label(KAFKA) == pool.label(KAFKA) && !is_owned(it) && !it.is_terminating());
    let outcomes = loose.map(|claim| pass.emit(Write::patch(&step.name, claim, patch.clone())));
    outcomes.max_by_key(|outcome| outcome.cause)
}

/// Waits for the volumes of an object that we have deleted.
pub fn outlasting(pass: &mut Pass, step: &StepStatus, key: &ObjectKey) -> Option<Outcome> {
    // Claims that merely share the name of an object which we never made, or never deleted, are not ours.
    let deleted = step.phase == Phase::Deleting && step.object.as_ref().is_some_and(|object| object.uid.is_some());
    let selection = claims_of(key).filter(|_| deleted)?;
    let Some(claims) = pass.view.select(&selection) else { return Some(pass.unobserved(&selection.kind)) };
    let mut outcome = None;
    for claim in claims {
        if claim.is_terminating() || is_owned(&claim) {
            pass.look_again(claim.time("/metadata/deletionTimestamp"));
            outcome.get_or_insert_with(|| deleting(Cause::Work, format!("waiting for {} to go", claim.key())));
        } else if claim.label(KAFKA).is_some_and(|kafka| key.name.starts_with(&format!("{kafka}-"))) {
            // The cache had yet to show it when its pool was deleted.
            outcome = Some(pass.emit(Write::delete(&step.name, &claim)));
        }
    }
    outcome
}
