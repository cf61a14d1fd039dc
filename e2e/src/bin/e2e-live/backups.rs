//! Backs a database up to a real object store, and restores it twice.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use platform_e2e::real_cluster::{Namespace, component_selector, items, stage, text};
use serde_json::{Value, json};

use crate::Args;
use crate::platform::platform;

const NAME: &str = "vault";
const CLUSTERS: &str = "clusters.postgresql.cnpg.io";

/// Applies a manifest with an ObjectStore, and returns that one's name.
pub fn create_store(ns: &Namespace, file: &Path) -> Result<String> {
    ns.kubectl(&["apply", "--filename", &file.to_string_lossy()])?;
    let stores = ns.list("objectstores.barmancloud.cnpg.io", "")?;
    let store = stores.first().with_context(|| format!("{} holds no ObjectStore", file.display()))?;
    Ok(text(&store["metadata"]["name"]).into())
}

/// Waits until all that was written so far is in a Cluster's archive, which may otherwise take five minutes.
pub fn archive(ns: &Namespace, cluster: &str) -> Result<()> {
    let cluster = ns.get(&format!("{CLUSTERS}/{cluster}"))?;
    let pod = text(&cluster["status"]["currentPrimary"]);
    let sql = |query: &str| ns.kubectl(&["exec", pod, "--container=postgres", "--", "psql", "-Atc", query]);
    let last = sql("select pg_walfile_name(pg_switch_wal())")?;
    ns.eventually(|| {
        ensure!(sql("select last_archived_wal from pg_stat_archiver")? >= last, "{last} is not archived");
        Ok(())
    })
}

pub fn run(ns: &Namespace, args: &Args, store: &str) -> Result<()> {
    let postgres = json!({
        "instances": 1,
        "storage": "1Gi",
        "storageClass": args.storage_class,
        "image": args.postgres_image,
        "database": "shop",
        "databases": [{"name": "audit"}],
    });
    let mut test = Backups { ns, image: &args.psql_image, postgres, release: 1 };
    stage("backups are turned on for a running database", || test.turn_on(store))?;
    stage("backupFirst: a backup completes before the Job starts", || test.backup_first())?;
    stage("restore to a point in time: a mistake is undone", || test.undo_a_mistake())?;
    stage("a lost Cluster is restored from its archive", || test.lose_and_restore())
}

struct Backups<'a> {
    ns: &'a Namespace,
    image: &'a str,
    postgres: Value,
    release: u32,
}

impl Backups<'_> {
    fn apply(&self) -> Result<Value> {
        let migration = format!("create table if not exists notes (note text); select {}", self.release);
        let env = json!({"DATABASE_URL": "${db.uri}"});
        let components = json!([
            {"name": "db", "postgres": self.postgres, "deletionPolicy": "Delete"},
            {"name": "migrate", "job": {
                "image": self.image,
                "command": ["psql", "$(DATABASE_URL)", "--no-psqlrc", "--command", migration],
                "retries": 0,
                "backupFirst": (self.release > 1).then_some(["db"]),
                "env": env,
            }},
            {"name": "api", "dependsOn": ["migrate"], "app": {"image": self.image, "command": crate::platform::IDLE, "env": env}},
        ]);
        self.ns.apply(&platform(NAME, json!({"components": components})))?;
        self.ns.ready(NAME)
    }

    fn turn_on(&mut self, store: &str) -> Result<()> {
        self.apply()?;
        self.note("first")?;
        self.postgres["backup"] = json!({"objectStore": store});
        self.apply()?;
        self.expect_healthy()
    }

    fn backup_first(&mut self) -> Result<()> {
        self.release = 2;
        self.apply()?;
        let [backups, jobs] =
            ["backups.postgresql.cnpg.io", "jobs"].map(|kind| self.ns.list(kind, &component_selector("migrate")));
        let (backups, jobs) = (backups?, jobs?);
        let finished = text(&backups.first().context("no Backup")?["status"]["stoppedAt"]);
        let started = jobs.iter().map(|job| text(&job["metadata"]["creationTimestamp"])).max().context("no Job")?;
        ensure!(!finished.is_empty() && finished <= started, "the Job began at {started}, before the backup's end");
        Ok(())
    }

    fn undo_a_mistake(&mut self) -> Result<()> {
        self.note("second")?;
        let before = self.sql("select to_json(clock_timestamp()) #>> '{}'")?;
        self.sql("delete from notes")?;
        archive(self.ns, "vault-db")?;

        self.postgres["restore"] = json!({"id": "one", "targetTime": before});
        let restored = self.apply()?;
        self.expect_notes("first,second")?;
        let old = |step: &&Value| step["object"]["name"] == "vault-db";
        let old = items(&restored["status"]["steps"]).find(old).context("the old Cluster is not listed")?;
        ensure!(old["phase"] == "Retained", "the old Cluster is {}", old["phase"]);
        self.ns.kubectl(&["delete", CLUSTERS, "vault-db"])?;
        self.expect_healthy()
    }

    fn lose_and_restore(&mut self) -> Result<()> {
        self.note("third")?;
        archive(self.ns, "vault-db-one")?;
        self.ns.kubectl(&["delete", CLUSTERS, "vault-db-one"])?;
        self.ns.wait_for(NAME, r#"jsonpath={.status.conditions[?(@.type=="Stalled")].reason}=DataLost"#)?;

        self.postgres["restore"] = json!({"id": "two"});
        self.apply()?;
        self.expect_notes("first,second,third")?;
        self.expect_healthy()?;
        self.ns.delete(NAME)?;
        self.ns.expect_none("pods,persistentvolumeclaims", "")
    }

    fn expect_healthy(&self) -> Result<()> {
        self.ns.wait_for(NAME, "condition=BackupHealthy")
    }

    fn note(&self, note: &str) -> Result<()> {
        self.sql(&format!("insert into notes values ('{note}')")).map(drop)
    }

    fn expect_notes(&self, expected: &str) -> Result<()> {
        let notes = self.sql("select string_agg(note, ',' order by note) from notes")?;
        ensure!(notes == expected, "the app sees {notes:?}, not {expected:?}");
        Ok(())
    }

    fn sql(&self, query: &str) -> Result<String> {
        crate::platform::sql_from_app(self.ns, NAME, query)
    }
}
