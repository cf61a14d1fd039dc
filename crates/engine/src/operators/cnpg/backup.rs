//! Whether a Cluster's backups work, and the Backup that a job takes before it runs.

use serde_json::json;

use super::objects::{CLUSTER, SCHEDULED_BACKUP};
use crate::kube::{Object, digest, naming, or, text};
use crate::model::{Body, Reason, Role, Run, Verdict};
use crate::render::{Context, Draft, Holds, manifest};

/// Whether a Cluster's backups work; `None` if it has none configured. A Cluster stays Ready while they fail.
pub fn backup_health(cluster: &Object) -> Option<Verdict> {
    let plugin = cluster.items("/spec/plugins").iter().any(|plugin| {
        plugin["enabled"] != false && (plugin["isWALArchiver"] == true || text(plugin, "/name").starts_with("barman-"))
    });
    let archives = plugin || cluster.at("/spec/backup/barmanObjectStore").is_object();
    if !archives && !cluster.at("/spec/backup/volumeSnapshot").is_object() {
        return None;
    }
    if let Some(archiving) = cluster.if_false("ContinuousArchiving").filter(|_| archives) {
        return Some(Verdict::of(
            Reason::ArchivingFailing,
            or(text(archiving, "/message"), "WAL archiving is failing"),
        ));
    }
    Some(match cluster.if_false("LastBackupSucceeded") {
        // CloudNativePG also sets this condition to False while a backup runs, which is no failure.
        Some(last) if last["reason"] == "BackupStarted" => Verdict::of(Reason::BackupRunning, "A backup is running"),
        Some(last) => Verdict::of(Reason::LastBackupFailed, or(text(last, "/message"), "The last backup failed")),
        None if cluster.is("LastBackupSucceeded") => Verdict::of(Reason::BackupSucceeded, "The last backup succeeded"),
        None => Verdict::of(Reason::NoBackupYet, "No backup has completed yet"),
    })
}

/// A Backup by the same method as the database's ScheduledBackup. A skipped database needs none.
pub fn backup_before(context: &Context, database: &str, run: &Run) -> Result<Option<Draft>, String> {
    let steps = || context.earlier.iter().filter(|step| step.unit() == database);
    match steps().next().map(|step| &step.body) {
        Some(Body::Skipped(_)) => return Ok(None),
        Some(Body::Undecided) => {
            context.unreadable.set(Some(CLUSTER));
            return Ok(None);
        }
        _ => {}
    }
    let schedule = steps().filter_map(|step| step.desired()).find(|it| it.target.key.kind == SCHEDULED_BACKUP);
    let schedule = schedule
        .ok_or_else(|| format!("`{database}` cannot be backed up; it must be a postgres component with backup"))?;
    let from = &schedule.manifest["spec"];
    let spec = json!({"cluster": from["cluster"], "method": from["method"], "pluginConfiguration": from["pluginConfiguration"]});

    // The name holds the time when this run was first planned, so a job that is reverted does not reuse a stale Backup.
    let step = format!("backup.{database}");
    let ending = format!("-{}", &digest::of(&json!([run.id.text(), spec]))[..6]);
    let planned = context.previous(&step).and_then(|step| step.object.as_ref()).filter(|it| it.name.ends_with(&ending));
    let name = planned.map(|it| it.name.clone()).unwrap_or_else(|| {
        let time = context.inputs.now.strftime("%Y%m%d%H%M%S");
        format!("{}-{time}{ending}", naming::fit(&format!("{}-{database}", run.job), 40))
    });
    let manifest = manifest(&schedule.target.api_version, "Backup", &name, spec);
    Ok(Some(Draft::write(step, manifest, Holds::Data { entry: None }).role(Role::Backup(run.clone()))))
}
