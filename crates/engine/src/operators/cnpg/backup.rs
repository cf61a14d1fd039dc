//! Whether a Cluster's backups work, and the Backup that comes before a job or an upgrade.

use serde_json::{Value, json};

use super::objects::{API_VERSION, CLUSTER, SCHEDULED_BACKUP};
use super::upgrade;
use crate::kube::{Object, at, digest, items, naming, or, text};
use crate::model::{Body, Reason, Role, Run, Step, Verdict};
use crate::render::{Context, Draft, Holds, manifest};

/// How a Cluster can be backed up, as fields of a Backup's spec; `None` if it cannot.
pub(super) fn method(cluster: &Value) -> Option<Value> {
    let plugin = items(cluster, "/spec/plugins").iter().find(|plugin| {
        plugin["enabled"] != false && (plugin["isWALArchiver"] == true || text(plugin, "/name").starts_with("barman-"))
    });
    let built_in =
        ["barmanObjectStore", "volumeSnapshot"].into_iter().find(|it| at(cluster, "/spec/backup")[it].is_object());
    let by_plugin = plugin.map(|it| json!({"method": "plugin", "pluginConfiguration": {"name": it["name"]}}));
    by_plugin.or(built_in.map(|method| json!({"method": method})))
}

/// Whether a Cluster's backups work; `None` if it has none configured. A Cluster stays Ready while they fail.
pub fn backup_health(cluster: &Object) -> Option<Verdict> {
    let archives = method(&cluster.json)?["method"] != "volumeSnapshot";
    if let Some(archiving) = cluster.if_false("ContinuousArchiving").filter(|_| archives) {
        return Some(Verdict::of(
            Reason::ArchivingFailing,
            or(text(archiving, "/message"), "WAL archiving is failing"),
        ));
    }
    Some(match cluster.if_false("LastBackupSucceeded") {
        // CloudNativePG also sets this condition to False while a backup runs, which is no failure.
        Some(last) if last["reason"] != "BackupStarted" => {
            Verdict::of(Reason::LastBackupFailed, or(text(last, "/message"), "The last backup failed"))
        }
        _ if upgrade::lacks_base_backup(cluster) => {
            Verdict::of(Reason::NoBackupSinceUpgrade, "No backup has completed since the major upgrade")
        }
        Some(_) => Verdict::of(Reason::BackupRunning, "A backup is running"),
        None if cluster.is("LastBackupSucceeded") => Verdict::of(Reason::BackupSucceeded, "The last backup succeeded"),
        None => Verdict::of(Reason::NoBackupYet, "No backup has completed yet"),
    })
}

/// A Backup by the same method as the database's ScheduledBackup, for each database if the component uses a type.
/// A skipped database needs none.
pub fn backup_before(context: &Context, database: &str, run: &Run) -> Result<Vec<Draft>, String> {
    let unit = format!("{}{database}.", context.frame.unit);
    let steps = || context.earlier.iter().filter(|step| step.name.starts_with(&unit));
    if steps().any(|step| matches!(step.body, Body::Undecided)) {
        context.unreadable.set(Some(CLUSTER));
        return Ok(Vec::new());
    }
    let backup = |step: &Step| {
        let from = &step.desired().filter(|it| it.target.key.kind == SCHEDULED_BACKUP)?.manifest["spec"];
        let spec = json!({"cluster": from["cluster"], "method": from["method"], "pluginConfiguration": from["pluginConfiguration"]});
        let name = &step.unit()[context.frame.unit.len()..];
        Some(draft(context, &format!("backup.{name}"), &format!("{}-{name}", run.job), spec, run))
    };
    let backups = Vec::from_iter(steps().filter_map(backup));
    if backups.is_empty() && !steps().any(|step| matches!(step.body, Body::Skipped(_))) {
        return Err(format!("`{database}` cannot be backed up; it must be a postgres component with backup"));
    }
    Ok(backups)
}

/// A Backup of a Cluster as it runs; `None` if it has no way to take one.
pub(super) fn of_running(context: &Context, step: &str, cluster: &Object, run: &Run) -> Option<Draft> {
    let mut spec = method(&cluster.json)?;
    spec["cluster"] = json!({"name": cluster.name()});
    Some(draft(context, step, &run.job, spec, run))
}

/// The name holds the time when this run was first planned, so a run that is reverted does not reuse a stale Backup.
fn draft(context: &Context, step: &str, stem: &str, spec: Value, run: &Run) -> Draft {
    let ending = format!("-{}", &digest::of(&json!([run.id.text(), spec]))[..6]);
    let planned = context.previous(step).and_then(|step| step.object.as_ref()).filter(|it| it.name.ends_with(&ending));
    let name = planned.map(|it| it.name.clone()).unwrap_or_else(|| {
        format!("{}-{}{ending}", naming::fit(stem, 40), context.inputs.now.strftime("%Y%m%d%H%M%S"))
    });
    let manifest = manifest(API_VERSION, "Backup", &name, spec);
    Draft::write(step, manifest, Holds::Data { entry: None }).role(Role::Backup(run.clone()))
}
