//! CloudNativePG's kinds other than the Cluster, and the health of a Cluster's backups.

use platform_api::names::SPEC_HASH;

use super::below::{self, CNPG_POOLER};
use super::{Proof, State, Verdict, builtin, has_status, known, observed, or, require};
use crate::kinds;
use crate::object::{Object, text};
use crate::view::View;

/// A Pooler's own status ignores whether its pods work, so its Deployment is judged.
pub(super) fn pooler(pooler: &Object, view: &dyn View) -> Proof<Verdict> {
    let deployments = below::select(view, kinds::DEPLOYMENT, pooler.namespace(), CNPG_POOLER, pooler.name());
    let why = pooler.text("/status/phaseReason");
    match pooler.text("/status/phase") {
        "failed" => return Ok(Verdict::failed("PoolerFailed", or(why, "The pooler has failed"))),
        "inactive" => return Ok(Verdict::progressing("Progressing", or(why, "The pooler is inactive"))),
        _ => {}
    }
    require(pooler.at("/spec/pgbouncer/paused") != true, || Verdict::progressing("Paused", "PgBouncer is paused"))?;

    let deployments = known(deployments, "its Deployment")?;
    let Some(deployment) = deployments.iter().find(|it| it.name() == pooler.name() && !it.is_terminating()) else {
        require(has_status(pooler), Verdict::no_status)?;
        return Ok(Verdict::progressing("Progressing", "Waiting for its Deployment"));
    };
    let stamp = |object: &Object| object.at("/spec/template/metadata/annotations")[SPEC_HASH].clone();
    require(stamp(pooler).is_null() || stamp(pooler) == stamp(deployment), Verdict::unobserved)?;
    let instances = pooler.int("/spec/instances");
    require(instances.is_none() || instances == deployment.int("/spec/replicas"), Verdict::unobserved)?;
    // Its Service refuses connections for a moment after the first pod is Ready.
    Ok(builtin::deployment(deployment)?.settling(true))
}

/// A Database, role, publication or subscription: something that the primary applies in SQL.
pub(super) fn declared(object: &Object) -> Proof<Verdict> {
    // A failure does not advance `observedGeneration`, so it has to be looked for first.
    require(object.at("/status/applied") != false, || {
        Verdict::failed("NotApplied", or(object.text("/status/message"), "PostgreSQL refused it"))
    })?;
    observed(object)?;
    require(object.at("/status/applied") == true, || {
        Verdict::progressing("Progressing", or(object.text("/status/message"), "Waiting for the primary to apply it"))
    })?;
    Ok(Verdict::ready("Applied"))
}

pub(super) fn scheduled_backup(schedule: &Object) -> Proof<Verdict> {
    let error = schedule.text("/status/error");
    require(error.is_empty(), || Verdict::failed("ScheduleFailed", error))?;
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
            Verdict::failed("BackupFailed", or(backup.text("/status/error"), phase))
        }
        phase => Verdict::progressing("Progressing", format!("The backup is {phase}")),
    })
}

/// Whether a Cluster's backups work; `None` if it has none configured. A Cluster stays Ready while they fail.
pub fn backup_health(cluster: &Object) -> Option<Verdict> {
    let plugin = cluster.items("/spec/plugins").iter().any(|plugin| {
        plugin["enabled"] != false && (plugin["isWALArchiver"] == true || text(plugin, "/name").starts_with("barman-"))
    });
    let archives = plugin || cluster.at("/spec/backup/barmanObjectStore").is_object();
    if !archives && !cluster.at("/spec/backup/volumeSnapshot").is_object() {
        return None;
    }
    let failing = |type_| cluster.condition(type_).filter(|condition| condition["status"] == "False");
    Some(match (failing("ContinuousArchiving").filter(|_| archives), failing("LastBackupSucceeded")) {
        (Some(archiving), _) => {
            Verdict::failed("ArchivingFailing", or(text(archiving, "/message"), "WAL archiving is failing"))
        }
        // The same condition turns False for as long as a backup runs.
        (_, Some(last)) if last["reason"] == "BackupStarted" => {
            Verdict::progressing("BackupRunning", "A backup is running")
        }
        (_, Some(last)) => Verdict::failed("LastBackupFailed", or(text(last, "/message"), "The last backup failed")),
        _ if cluster.is("LastBackupSucceeded") => {
            Verdict::new(State::Ready, "BackupSucceeded", "The last backup succeeded")
        }
        _ => Verdict::progressing("NoBackupYet", "No backup has completed yet"),
    })
}
