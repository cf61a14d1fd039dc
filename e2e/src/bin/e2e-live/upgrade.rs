//! Takes a database through a major upgrade, restores it on both sides of that, and counts its rows.

use anyhow::{Result, ensure};
use platform_e2e::process::scratch;
use platform_e2e::real_cluster::{Namespace, expect_words, stage, text};
use serde_json::{Value, json};

use crate::Args;
use crate::backups::archive;
use crate::platform::{IDLE, platform, sql_from_app};

const NAME: &str = "ledger";
const CLUSTER: &str = "clusters.postgresql.cnpg.io/ledger-db";

/// `new` is an image of a later major version than that of `args`.
pub fn run(ns: &Namespace, args: &Args, store: &str, new: &str) -> Result<()> {
    let old = args.postgres_image.as_deref().unwrap_or_default();
    let postgres = json!({
        "instances": 2, "storage": "1Gi", "storageClass": args.storage_class, "image": old, "backup": {"objectStore": store},
    });
    let mut test = Upgrade { ns, psql: &args.psql_image, old, new, postgres };
    stage("a new major version that cannot be pulled stops nothing", || test.try_a_missing_image())?;
    stage("a failed pg_upgrade is Stalled, and going back brings 1,000 rows back", || test.fail_and_go_back())?;
    stage("a major upgrade keeps 1,000 rows, and starts a new archive", || test.upgrade())?;
    stage("a restore after it has all 1,500 rows", || test.restore_the_latest())?;
    stage("a restore from before it has 1,000 rows, on the old version", || test.restore_the_old_version())
}

struct Upgrade<'a> {
    ns: &'a Namespace,
    psql: &'a str,
    old: &'a str,
    new: &'a str,
    postgres: Value,
}

impl Upgrade<'_> {
    fn manifest(&self) -> Value {
        let app = json!({"image": self.psql, "command": IDLE, "env": {"DATABASE_URL": "${db.uri}"}});
        let components = json!([{"name": "db", "postgres": self.postgres}, {"name": "api", "app": app}]);
        platform(NAME, json!({"deletionPolicy": "Delete", "components": components}))
    }

    fn apply(&mut self, image: &str) -> Result<()> {
        self.postgres["image"] = image.into();
        self.ns.apply(&self.manifest())
    }

    fn expect_healthy(&self, rows: u32) -> Result<()> {
        self.ns.ready(NAME)?;
        self.ns.wait_for(NAME, "condition=BackupHealthy")?;
        self.expect_rows(rows)
    }

    fn expect_rows(&self, expected: u32) -> Result<()> {
        let rows = sql_from_app(self.ns, NAME, "select count(*) from rows")?;
        ensure!(rows == expected.to_string(), "the app sees {rows} rows, not {expected}");
        Ok(())
    }

    fn sql(&self, query: &str) -> Result<()> {
        sql_from_app(self.ns, NAME, query).map(drop)
    }

    fn try_a_missing_image(&mut self) -> Result<()> {
        self.apply(self.old)?;
        self.ns.ready(NAME)?;
        self.sql("create table rows as select generate_series(1, 1000) as id")?;
        self.expect_healthy(1000)?;
        self.apply("localhost/no-such-image:99")?;
        expect_words(&self.ns.because(NAME, "ImagePullFailed")?, &["db.upgrade-trial"])?;
        self.expect_rows(1000)
    }

    fn fail_and_go_back(&mut self) -> Result<()> {
        // pg_upgrade refuses a column of this type.
        self.sql("create table obstacle (function regproc)")?;
        self.apply(self.new)?;
        expect_words(&self.ns.because(NAME, "UpgradeFailed")?, &["the database is down", self.old])?;
        self.ns.eventually(|| expect_words(&self.ns.plugin(&["why", NAME])?, &["major-upgrade", "Undo the change"]))?;
        self.apply(self.old)?;
        self.expect_healthy(1000)?;
        self.sql("drop table obstacle")
    }

    fn upgrade(&mut self) -> Result<()> {
        self.postgres["image"] = self.new.into();
        let file = scratch("upgrade")?.join("platform.json");
        std::fs::write(&file, self.manifest().to_string())?;
        expect_words(
            &self.ns.plugin(&["plan", "--filename", &file.to_string_lossy()])?,
            &["major", "offline", "one-way"],
        )?;
        self.apply(self.new)?;
        self.expect_healthy(1000)?;
        let cluster = self.ns.get(CLUSTER)?;
        ensure!(cluster["status"]["pgDataImageInfo"]["image"] == self.new, "the data is not of {}", self.new);
        expect_words(text(&cluster["spec"]["plugins"][0]["parameters"]["serverName"]), &["ledger-db_pg"])
    }

    fn restore_the_latest(&mut self) -> Result<()> {
        self.sql("insert into rows select generate_series(1001, 1500)")?;
        archive(self.ns, "ledger-db")?;
        self.postgres["instances"] = 1.into();
        self.postgres["restore"] = json!({"id": "r1"});
        self.apply(self.old)?;
        expect_words(
            &self.ns.because(NAME, "RestoreUnreachable")?,
            &["the latest state", "restore.source: ledger-db "],
        )?;
        self.apply(self.new)?;
        self.expect_healthy(1500)
    }

    fn restore_the_old_version(&mut self) -> Result<()> {
        self.ns.kubectl(&["delete", CLUSTER])?;
        self.postgres["restore"] = json!({"id": "r2", "source": "ledger-db"});
        self.apply(self.old)?;
        self.expect_healthy(1000)?;
        self.ns.delete(NAME)?;
        self.ns.expect_none("pods,persistentvolumeclaims", "")
    }
}
