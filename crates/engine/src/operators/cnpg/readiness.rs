//! CloudNativePG's kinds other than the Cluster.

use platform_api::names::SPEC_HASH;

use super::objects::of_pooler;
use crate::kube::{Object, View, kinds, or};
use crate::model::{Proof, Reason, Verdict, known, observed, require};
use crate::operators::kubernetes;

/// A Pooler's own status ignores whether its pods work, so its Deployment is judged.
pub(super) fn pooler(pooler: &Object, view: &dyn View) -> Proof<Verdict> {
    let deployments = of_pooler(view, kinds::DEPLOYMENT, pooler);
    let why = pooler.text("/status/phaseReason");
    match pooler.text("/status/phase") {
        "failed" => return Ok(Verdict::of(Reason::PoolerFailed, or(why, "The pooler has failed"))),
        "inactive" => return Ok(Verdict::working(or(why, "The pooler is inactive"))),
        _ => {}
    }
    require(pooler.at("/spec/pgbouncer/paused") != true, || Verdict::of(Reason::Paused, "PgBouncer is paused"))?;

    let deployments = known(deployments, "its Deployment")?;
    let Some(deployment) = deployments.iter().find(|it| it.name() == pooler.name() && !it.is_terminating()) else {
        require(pooler.has_status(), Verdict::no_status)?;
        return Ok(Verdict::working("Waiting for its Deployment"));
    };
    let stamp = |object: &Object| object.at("/spec/template/metadata/annotations")[SPEC_HASH].clone();
    require(stamp(pooler).is_null() || stamp(pooler) == stamp(deployment), Verdict::unobserved)?;
    let instances = pooler.int("/spec/instances");
    require(instances.is_none() || instances == deployment.int("/spec/replicas"), Verdict::unobserved)?;
    // Its Service refuses connections for a moment after the first pod is Ready.
    Ok(kubernetes::deployment(deployment)?.settling_if(true))
}

/// A Database, role, publication or subscription: something that the primary applies in SQL.
pub(super) fn declared(object: &Object) -> Proof<Verdict> {
    // A failure does not advance `observedGeneration`, so it has to be looked for first.
    require(object.at("/status/applied") != false, || {
        Verdict::of(Reason::NotApplied, or(object.text("/status/message"), "PostgreSQL refused it"))
    })?;
    observed(object)?;
    require(object.at("/status/applied") == true, || {
        Verdict::working(or(object.text("/status/message"), "Waiting for the primary to apply it"))
    })?;
    Ok(Verdict::ready("Applied"))
}

pub(super) fn scheduled_backup(schedule: &Object) -> Proof<Verdict> {
    let error = schedule.text("/status/error");
    require(error.is_empty(), || Verdict::of(Reason::ScheduleFailed, error))?;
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
