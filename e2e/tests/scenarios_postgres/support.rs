//! What the scenarios share.

use platform_e2e::*;

pub use crate::day_two::{because, create_object_store, lose, put_back, skip_wait};

pub const IMAGES: &str = "ghcr.io/cloudnative-pg/postgresql";

/// A Platform `p` whose database `db` runs PostgreSQL 16 and has been backed up. `more` is merged into the database.
pub fn backed_up<'a>(s: &'a Scenario, more: &str) -> Platform<'a> {
    create_object_store(s);
    let mut db = yaml("{name: db, postgres: {storage: 1Gi, version: 16, backup: {objectStore: backups}}}");
    merge(&mut db, &yaml(more));
    let web = yaml("{name: web, app: {image: web, env: {DSN: '${db.uri}'}}}");
    let p = s.platform("p", &json!({"components": [db, web]}).to_string());
    healthy(&p);
    p
}

#[track_caller]
pub fn healthy(p: &Platform) -> Value {
    p.wait("a backup", &|platform| platform.is("Ready") && platform.is("BackupHealthy"))
}

/// An override that names the archive.
pub fn server_name(name: &str) -> String {
    let plugin = format!("{{name: barman-cloud.cloudnative-pg.io, parameters: {{serverName: {name}}}}}");
    format!("overrides: {{cluster: {{spec: {{plugins: [{plugin}]}}}}}}")
}

pub fn archive(cluster: &Value) -> &str {
    cluster.at("/spec/plugins/0/parameters/serverName").as_str().unwrap_or(cluster.name())
}

/// What `plan` prints for a Platform with one of its components patched.
pub fn plan(s: &Scenario, p: &Platform, patch: &str) -> String {
    let it = p.get();
    let mut file = json!({"apiVersion": it["apiVersion"], "kind": "Platform", "metadata": {"name": it.name()}, "spec": it["spec"]});
    merge(&mut file["spec"]["components"][0], &yaml(patch));
    s.cli(&format!("plan -f {}", s.file("plan.json", &file.to_string()))).stdout
}
