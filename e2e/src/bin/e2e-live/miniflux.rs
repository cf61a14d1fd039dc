//! Installs, upgrades and restores Miniflux from its example, and reads and writes only through its API.

use anyhow::{Result, ensure};
use platform_e2e::real_cluster::{Namespace, PLATFORMS, expect_words, items, stage, text};
use serde_json::{Value, json};

use crate::backups::archive;
use crate::platform::platform;

const NAME: &str = "reader";
const CLUSTER: &str = "reader-db";
const VERSIONS: [&str; 2] = ["2.2.10", "2.3.5"];

pub fn run(ns: &Namespace, repository: &str, store: &str) -> Result<()> {
    let mut test = Miniflux { ns, parameters: json!({"objectStore": store, "repository": repository}) };
    let outcome = test.stages();
    // A Blueprint is cluster-scoped, so it does not go with the namespace.
    outcome.and(ns.kubectl(&["delete", "blueprints.platform-operator.dev", &ns.name, "--wait=false"]).map(drop))
}

struct Miniflux<'a> {
    ns: &'a Namespace,
    parameters: Value,
}

impl Miniflux<'_> {
    fn stages(&mut self) -> Result<()> {
        stage("Miniflux is installed, and takes a write", || self.install())?;
        stage("an upgrade migrates its schema, after a backup", || self.upgrade())?;
        stage("a restore undoes a later write", || self.restore())?;
        stage("it is not taken back past its migration", || self.refuse_to_go_back())
    }

    fn install(&self) -> Result<()> {
        self.publish(VERSIONS[0])?;
        self.apply(None)?;
        self.ns.ready(NAME)?;
        self.add("first")?;
        self.expect(VERSIONS[0], &["All", "first"])?;
        let extension = self.sql(CLUSTER, "select count(*) from pg_extension where extname = 'pgstattuple'")?;
        ensure!(extension == "1", "pgstattuple is missing");
        Ok(())
    }

    fn upgrade(&self) -> Result<()> {
        let schema = || Ok::<u32, anyhow::Error>(self.sql(CLUSTER, "select version from schema_version")?.parse()?);
        let before = schema()?;
        self.publish(VERSIONS[1])?;
        let target =
            || Ok::<_, anyhow::Error>(self.ns.get(&format!("{PLATFORMS}/{NAME}"))?["status"]["targetRevision"].take());
        self.ns.eventually(|| expect_words(text(&target()?), &[VERSIONS[1]]))?;
        self.ns.ready(NAME)?;
        let after = schema()?;
        println!("      its schema went from version {before} to {after}");
        ensure!(after > before, "no migration ran");
        self.add("second")?;
        self.expect(VERSIONS[1], &["All", "first", "second"])
    }

    fn restore(&mut self) -> Result<()> {
        let moment = self.sql(CLUSTER, "select to_json(clock_timestamp()) #>> '{}'")?;
        self.add("mistake")?;
        archive(self.ns, CLUSTER)?;
        self.parameters["restore"] = json!({"id": "one", "targetTime": moment});
        self.apply(None)?;
        self.ns.ready(NAME)?;
        self.expect(VERSIONS[1], &["All", "first", "second"])?;

        let host = format!("{CLUSTER}-one");
        let login = format!("postgresql://reports:{}@{host}-rw/miniflux", self.password("reportsSecret")?);
        let as_reports = |query: &str| self.psql(&host, &login, query);
        ensure!(as_reports("select count(*) from categories")? == "3", "the role reads other rows");
        ensure!(as_reports("delete from categories").is_err(), "a role that may only read has written");
        Ok(())
    }

    fn refuse_to_go_back(&self) -> Result<()> {
        self.apply(Some(VERSIONS[0]))?;
        expect_words(&self.ns.because(NAME, "Irreversible")?, &["migrate"])?;
        self.expect(VERSIONS[1], &["All", "first", "second"])?;
        self.ns.delete(NAME)
    }

    fn publish(&self, version: &str) -> Result<()> {
        let mut blueprint: Value = serde_saphyr::from_str(include_str!("../../../../examples/products/miniflux.yaml"))?;
        blueprint["metadata"]["name"] = self.ns.name.as_str().into();
        blueprint["spec"]["version"] = version.into();
        self.ns.apply(&blueprint)
    }

    fn apply(&self, pin: Option<&str>) -> Result<()> {
        let spec = json!({"blueprint": {"name": self.ns.name, "version": pin}, "parameters": self.parameters});
        self.ns.apply(&platform(NAME, spec))
    }

    fn add(&self, category: &str) -> Result<()> {
        self.api("categories", &["--post-data", &json!({"title": category}).to_string()]).map(drop)
    }

    fn expect(&self, version: &str, categories: &[&str]) -> Result<()> {
        let (running, all) = (self.api("version", &[])?, self.api("categories", &[])?);
        let titles = Vec::from_iter(items(&all).map(|it| text(&it["title"])));
        ensure!(
            running["version"] == version && titles == categories,
            "Miniflux {} has {titles:?}",
            running["version"]
        );
        Ok(())
    }

    /// Calls the API through its Service, with the `wget` of Miniflux's own image.
    fn api(&self, path: &str, flags: &[&str]) -> Result<Value> {
        let url = self.output("url")?.replace("://", &format!("://admin:{}@", self.password("adminSecret")?));
        let wget = ["exec", "deployment/reader-web", "--", "wget", "-qO-"];
        Ok(serde_json::from_str(&self.ns.kubectl(&[&wget, flags, &[&format!("{url}/v1/{path}")]].concat())?)?)
    }

    fn output(&self, name: &str) -> Result<String> {
        Ok(text(&self.ns.get(&format!("{PLATFORMS}/{NAME}"))?["status"]["outputs"][name]).into())
    }

    fn password(&self, output: &str) -> Result<String> {
        self.ns.kubectl(&["get", "secret", &self.output(output)?, "--template={{.data.password | base64decode}}"])
    }

    fn sql(&self, cluster: &str, query: &str) -> Result<String> {
        self.psql(cluster, "miniflux", query)
    }

    fn psql(&self, cluster: &str, database: &str, query: &str) -> Result<String> {
        let service = format!("service/{cluster}-rw");
        self.ns.kubectl(&["exec", &service, "--container=postgres", "--", "psql", database, "-Atc", query])
    }
}
