//! Readiness of CloudNativePG's kinds other than the Cluster.

use platform_api::names::SPEC_HASH;

use super::objects::of_pooler;
use crate::kube::{Object, View, kinds, or};
use crate::model::{Proof, Reason, Verdict, known, observed, require};
use crate::operators::{kubernetes, require_or, wait_until};

/// A Pooler's own status ignores whether its pods work, so its Deployment is judged.
pub(super) fn pooler(pooler: &Object, view: &dyn View) -> Proof<Verdict> {
    let deployments = of_pooler(view, kinds::DEPLOYMENT, pooler);
    let (phase, why) = (pooler.text("/status/phase"), pooler.text("/status/phaseReason"));
    require_or(phase != "failed", Reason::PoolerFailed, or(why, "The pooler has failed"))?;
    wait_until(phase != "inactive", or(why, "The pooler is inactive"))?;
    require_or(pooler.at("/spec/pgbouncer/paused") != true, Reason::Paused, "PgBouncer is paused")?;

    let deployments = known(deployments, "its Deployment")?;
    let Some(deployment) = deployments.iter().find(|it| it.name() == pooler.name() && !it.is_terminating()) else {
        require(pooler.has_status(), Verdict::no_status)?;
        return Ok(Verdict::working("Waiting for its Deployment"));
    };
    let stamp = |object: &Object| object.at("/spec/template/metadata/annotations")[SPEC_HASH].clone();
    require(stamp(pooler).is_null() || stamp(pooler) == stamp(deployment), Verdict::unobserved)?;
    let instances = pooler.int("/spec/instances");
    require(instances.is_none() || instances == deployment.int("/spec/replicas"), Verdict::unobserved)?;
    // Ready must hold for a while: the Pooler's Service still refuses connections just after its first pod is Ready.
    Ok(kubernetes::deployment(deployment)?.settling_if(true))
}

/// A Database, role, publication or subscription: something that the primary applies in SQL.
pub(super) fn declarative(object: &Object) -> Proof<Verdict> {
    let (applied, message) = (object.at("/status/applied"), object.text("/status/message"));
    // A failure does not advance `observedGeneration`, so checking that first would hide the error.
    require_or(applied != false, Reason::NotApplied, or(message, "PostgreSQL refused it"))?;
    observed(object)?;
    wait_until(applied == true, or(message, "Waiting for the primary to apply it"))?;
    Ok(Verdict::ready("Applied"))
}

pub(super) fn scheduled_backup(schedule: &Object) -> Proof<Verdict> {
    let error = schedule.text("/status/error");
    require_or(error.is_empty(), Reason::ScheduleFailed, error)?;
    if schedule.at("/spec/suspend") == true {
        return Ok(Verdict::ready("Suspended"));
    }
    require(!schedule.text("/status/lastCheckTime").is_empty(), Verdict::no_status)?;
    Ok(Verdict::ready("Scheduled"))
}

pub(super) fn backup(backup: &Object) -> Proof<Verdict> {
    Ok(match backup.text("/status/phase") {
        "" => Verdict::no_status(),
        "completed" => Verdict::ready("Completed"),
        phase @ ("failed" | "walArchivingFailing" | "invalid backup definition") => {
            Verdict::of(Reason::BackupFailed, or(backup.text("/status/error"), phase))
        }
        phase => Verdict::working(format!("The backup is {phase}")),
    })
}
