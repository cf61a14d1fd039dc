//! CloudNativePG: the Cluster in [`instances`], and here the kinds that hang on one.

mod instances;
mod resources;
mod roles;
mod upgrade;

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

pub(super) use self::instances::cluster;
use super::pass::{Pass, child, now, serving};
use crate::api::Answer;
use crate::value::{Fields, merge};

const CLUSTER: &str = "cnpg.io/cluster";

/// The contents of the object stores.
#[derive(Default)]
pub(super) struct Memory {
    /// The UID of the Cluster that writes to each archive.
    archives: HashMap<String, String>,
    /// The archives that hold a base backup, with the major version of the latest.
    backed_up: HashMap<String, i64>,
    /// When each Cluster's last Backup ended, or why it failed, by UID.
    last_backup: HashMap<String, Result<String, String>>,
}

/// The archive that a plugin configuration names, as `store/server`.
fn archive(plugin: &Value, default_server: &str) -> String {
    let server = plugin["parameters"]["serverName"].as_str().unwrap_or(default_server);
    format!("{}/{server}", plugin.text("/parameters/barmanObjectName"))
}

fn archiver(cluster: &Value) -> Option<&Value> {
    cluster.items("/spec/plugins").iter().find(|plugin| plugin["isWALArchiver"] == true)
}

/// The Cluster that an object refers to, if its primary is up.
fn running_cluster(pass: &Pass, object: &Value) -> Option<Arc<Value>> {
    let cluster = pass.get("Cluster", object.text("/spec/cluster/name"))?;
    serving(&*pass.get("Pod", cluster.text("/status/currentPrimary"))?).then_some(cluster)
}

/// A Pooler is `active` whether or not its pods run.
pub(super) fn pooler(pass: &mut Pass, pooler: &Value) -> Answer<()> {
    let (name, cluster) = (pooler.name(), pooler.text("/spec/cluster/name"));
    if pooler.terminating() || pass.get("Cluster", cluster).is_none() || !pass.noticed(pooler) {
        return Ok(());
    }
    let labels = json!({CLUSTER: cluster, "cnpg.io/podRole": "pooler", "cnpg.io/poolerName": name});
    let image = pooler.named("/spec/template/spec/containers", "pgbouncer")["image"].as_str();
    let container = json!({"name": "pgbouncer", "image": image.unwrap_or("ghcr.io/cloudnative-pg/pgbouncer:1.24.1")});
    let mut template = json!({"metadata": pooler.at("/spec/template/metadata")});
    merge(&mut template, &json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}}));
    let replicas = pooler["spec"]["instances"].as_i64().unwrap_or(1);
    let selector = json!({"cnpg.io/poolerName": name});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": selector}, "template": template});
    pass.apply(child(pooler, "apps/v1/Deployment", name, json!({"metadata": {"labels": labels}, "spec": spec})))?;
    let spec = json!({"selector": selector, "ports": [{"name": "pgbouncer", "port": 5432}]});
    pass.create(&child(pooler, "v1/Service", name, json!({"metadata": {"labels": labels}, "spec": spec})))?;
    // Releases before 1.30 have no phase, and their schema drops it.
    if pooler["status"]["instances"] != replicas {
        pass.status(pooler, json!({"instances": replicas, "phase": "active"}))?;
    }
    Ok(())
}

/// The primary applies a Database and releases its finalizer. A failure does not advance `observedGeneration`.
pub(super) fn database(pass: &mut Pass, database: &Value) -> Answer<()> {
    const FINALIZER: &str = "cnpg.io/deleteDatabase";
    if !pass.noticed(database) {
        return Ok(());
    }
    if pass.get("Cluster", database.text("/spec/cluster/name")).is_none() {
        return pass.finalizer(database, FINALIZER, false);
    }
    if running_cluster(pass, database).is_none() {
        return Ok(());
    }
    pass.finalizer(database, FINALIZER, !database.terminating())?;
    let status = match pass.failure(&database.id()) {
        _ if database.terminating() => return Ok(()),
        Some(message) => json!({"applied": false, "message": message}),
        None => json!({"applied": true, "message": null, "observedGeneration": database.generation()}),
    };
    pass.status(database, status).map(drop)
}

/// A ScheduledBackup is checked once. Its schedule never comes round, but `immediate` is honoured.
pub(super) fn scheduled_backup(pass: &mut Pass, schedule: &Value) -> Answer<()> {
    let spec = &schedule["spec"];
    if spec["suspend"] == true || !schedule["status"]["lastCheckTime"].is_null() || !pass.noticed(schedule) {
        return Ok(());
    }
    if spec["immediate"] == true {
        let labels = json!({CLUSTER: spec["cluster"]["name"], "cnpg.io/scheduled-backup": schedule.name()});
        let backup = json!({
            "metadata": {"ownerReferences": null, "labels": labels},
            "spec": {"cluster": spec["cluster"], "method": spec["method"], "pluginConfiguration": spec["pluginConfiguration"]},
        });
        let name = format!(
            "{}-{}",
            schedule.name(),
            schedule.text("/metadata/creationTimestamp").replace(|c: char| !c.is_ascii_digit(), "")
        );
        pass.create(&child(schedule, "postgresql.cnpg.io/v1/Backup", &name, backup))?;
    }
    pass.status(schedule, json!({"lastCheckTime": now()})).map(drop)
}

/// A Backup ends for good, one way or the other. A held one stays `running`.
pub(super) fn backup(pass: &mut Pass, backup: &Value) -> Answer<()> {
    if matches!(backup.text("/status/phase"), "completed" | "failed" | "walArchivingFailing") || !pass.paced(backup) {
        return Ok(());
    }
    let Some(cluster) = running_cluster(pass, backup) else {
        return pass.status(backup, json!({"phase": "pending"})).map(drop);
    };
    if pass.held(backup) {
        return pass.status(backup, json!({"phase": "running"})).map(drop);
    }
    let plugin = archiver(&cluster).filter(|_| backup["spec"]["method"] == "plugin");
    let archiving = cluster.condition("ContinuousArchiving");
    let (phase, error) = match pass.failure(&backup.id()) {
        Some(message) => ("failed", Some(message)),
        None if plugin.is_none() && cluster["spec"]["backup"].is_null() => {
            ("failed", Some("cannot proceed with the backup as the cluster has no backup section".into()))
        }
        None if archiving["status"] == "False" => ("walArchivingFailing", Some(archiving.text("/message").into())),
        None => ("completed", None),
    };
    let memory = &mut pass.memory.cnpg;
    let archive = plugin.filter(|_| error.is_none()).map(|plugin| archive(plugin, cluster.name()));
    memory.backed_up.extend(archive.map(|archive| (archive, upgrade::asked_major(&cluster))));
    memory.last_backup.insert(cluster.uid().into(), error.clone().map_or(Ok(now()), Err));
    pass.status(backup, json!({"phase": phase, "error": error, "startedAt": now(), "stoppedAt": now()})).map(drop)
}
