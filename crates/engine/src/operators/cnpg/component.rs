//! `postgres`: a CloudNativePG Cluster with its pooler, databases and backup schedule.

use platform_api::{Backup, DeletionPolicy, ExternalPostgres, Pooler, Postgres};
use serde_json::{Value, json};

use super::objects::{API_VERSION, BARMAN, DATABASE};
use super::server::Server;
use super::{ineffective, schedule};
use crate::compile::Shape;
use crate::expr::{Data, Piece};
use crate::kube::secret::Syntax;
use crate::kube::{Path, naming};
use crate::model::{Problem, Wait};
use crate::render::scope::data;
use crate::render::{Context, Draft, Expansion, Holds, Type, given, manifest, secret_key, settings, unless_empty};

pub const TYPE: Type = Type { name: "postgres", main: "cluster", outputs, expand };

/// CloudNativePG adds a time to a schedule's name for each Backup, and puts that in a label of the snapshots.
const SNAPSHOT_SCHEDULE_LIMIT: usize = naming::LABEL - "-20300131090000".len();

fn outputs(written: &Value) -> Shape {
    let pooled = !written.is_object() || !written["pooler"].is_null() || !written["external"].is_null();
    let plain = ["host", "readHost", "port", "database", "secretName"];
    Shape::outputs(&plain, &["username", "password", "uri", "jdbcUri"], pooled.then_some(("poolerHost", Shape::Plain)))
}

fn expand(context: &Context) -> Result<Expansion, Problem> {
    let postgres = given(&context.component.postgres, "postgres")?;
    if let Some(external) = &postgres.external {
        ineffective::beside_external(context, postgres, external);
        return Ok(expand_external(context, postgres, external));
    }
    ineffective::in_restore(context, postgres);
    let (mut drafts, server) = Server::expand(context, postgres)?;
    let (name, main) = (&server.name, drafts.len() - 1);
    let parts = Parts { context, server: &server };
    let pooler = postgres.pooler.as_ref().map(|pooler| parts.pooler(pooler)).transpose()?;
    let databases = postgres.databases.iter().enumerate().map(|(index, entry)| parts.database(index, entry));
    let schedule = postgres.backup.as_ref().map(|backup| parts.schedule(backup)).transpose()?;
    drafts.extend(pooler.into_iter().chain(databases).chain(schedule).map(|it| it.after([main], Wait::Ready)));

    let host = |service: &str| data(format!("{service}.{}.svc", context.namespace()));
    // With one instance the read-only Service has no endpoints.
    let read_service = format!("{name}-{}", if postgres.instances > 1 { "ro" } else { "r" });
    let secret = server.own_secret.clone().unwrap_or_else(|| format!("{name}-app"));
    let plain = [
        ("host", host(&format!("{name}-rw"))),
        ("readHost", host(&read_service)),
        ("port", data(5432)),
        ("database", data(server.database.as_str())),
    ];
    let pooler_host = postgres.pooler.as_ref().map(|_| ("poolerHost", host(&parts.name("pooler", naming::LABEL))));
    let mut expansion = Expansion::new(drafts, plain.into_iter().chain(pooler_host).chain(credentials(&secret)));
    if server.own_secret.is_some() {
        let address = format!("{name}-rw.{}.svc:5432/{}", context.namespace(), server.database);
        compose_uris(&mut expansion, context, &secret, &address);
    }
    Ok(expansion)
}

/// The objects that refer to a Cluster.
struct Parts<'a> {
    context: &'a Context<'a>,
    server: &'a Server,
}

impl Parts<'_> {
    /// They are named after the Cluster: they cannot be pointed at another, so a restore needs new ones.
    fn name(&self, suffix: &str, limit: usize) -> String {
        naming::fit(&format!("{}-{suffix}", self.server.name), limit)
    }

    fn manifest(&self, kind: &str, name: &str, mut spec: Value) -> Value {
        spec["cluster"] = json!({"name": self.server.name});
        manifest(API_VERSION, kind, name, spec)
    }

    fn pooler(&self, pooler: &Pooler) -> Result<Draft, Problem> {
        let parameters = unless_empty(settings(&pooler.config, &Path::of("postgres.pooler.config"))?);
        let pgbouncer = json!({"poolMode": pooler.mode, "parameters": parameters});
        let spec = json!({"type": "rw", "instances": pooler.instances, "pgbouncer": pgbouncer});
        let manifest = self.manifest("Pooler", &self.name("pooler", naming::LABEL), spec);
        Ok(Draft::write("pooler", manifest, Holds::Companion)
            .default_unless(self.context.is_written("/postgres/pooler/instances"), "/spec/instances")
            .default_unless(self.context.is_written("/postgres/pooler/mode"), "/spec/pgbouncer/poolMode"))
    }

    fn database(&self, index: usize, entry: &platform_api::Database) -> Draft {
        let name = self.name(&entry.name, naming::LABEL);
        if let Some(role) = entry.owner.as_ref().filter(|it| **it != self.server.owner) {
            let database = self.context.pinned(DATABASE, &name).live;
            ineffective::unknown_owner(self.context, index, role, &self.server.pinned, database.as_deref());
        }
        // Even an adopted Database gets this policy: with its own `delete`, removing the object would drop the data.
        let reclaim = if entry.deletion_policy == Some(DeletionPolicy::Delete) { "delete" } else { "retain" };
        let owner = entry.owner.as_ref().unwrap_or(&self.server.owner);
        let spec = json!({"name": entry.name, "owner": owner, "databaseReclaimPolicy": reclaim});
        let holds = Holds::Data { entry: entry.deletion_policy };
        Draft::write(format!("database.{}", entry.name), self.manifest("Database", &name, spec), holds)
            .default_unless(entry.owner.is_some(), "/spec/owner")
    }

    fn schedule(&self, backup: &Backup) -> Result<Draft, Problem> {
        let path = Path::of("postgres.backup");
        let schedule =
            schedule::with_seconds(&backup.schedule).map_err(|why| Problem::invalid(path.key("schedule"), why))?;
        let (method, plugin, limit) = match (&backup.object_store, &backup.volume_snapshot_class) {
            (Some(_), None) => ("plugin", json!({"name": BARMAN}), naming::LABEL),
            (None, Some(_)) => ("volumeSnapshot", Value::Null, SNAPSHOT_SCHEDULE_LIMIT),
            _ => return Err(Problem::invalid(path, "set exactly one of objectStore and volumeSnapshotClass")),
        };
        // Archived WAL cannot be restored without a base backup. So a schedule takes its first one immediately, and
        // each major upgrade gets a new schedule.
        let spec = json!({"schedule": schedule, "immediate": true, "method": method, "pluginConfiguration": plugin});
        let suffix = self.server.upgraded_to.map_or("backup".into(), |major| format!("backup-pg{major}"));
        Ok(Draft::write("backup", self.manifest("ScheduledBackup", &self.name(&suffix, limit), spec), Holds::Companion)
            .default_unless(self.context.is_written("/postgres/backup/schedule"), "/spec/schedule")
            .default_at("/spec/immediate"))
    }
}

fn credentials(secret: &str) -> [(&'static str, Data); 5] {
    let handle = |key| Data::Secret(secret_key(secret, key));
    [
        ("secretName", data(secret)),
        ("username", handle("username")),
        ("password", handle("password")),
        ("uri", handle("uri")),
        ("jdbcUri", handle("jdbc-uri")),
    ]
}

/// Builds the URIs that a Secret lacks. One that CloudNativePG did not create may have only a user and a password.
fn compose_uris(expansion: &mut Expansion, context: &Context, secret: &str, address: &str) {
    let [user, password] = ["username", "password"].map(|key| Piece::Secret(secret_key(secret, key)));
    let text = |text: &str| Piece::Text(text.into());
    let uri = vec![text("postgresql://"), user.clone(), text(":"), password.clone(), text(&format!("@{address}"))];
    let jdbc = vec![text(&format!("jdbc:postgresql://{address}?user=")), user, text("&password="), password];
    for (key, pieces, syntax) in [("uri", uri, Syntax::UserInfo), ("jdbc-uri", jdbc, Syntax::Query)] {
        if !context.secret_has(secret, key) {
            expansion.composed.push(context.compose(secret_key(secret, key), pieces, syntax));
        }
    }
}

fn expand_external(context: &Context, postgres: &Postgres, external: &ExternalPostgres) -> Expansion {
    let ExternalPostgres { host, port, secret_name, .. } = external;
    let database = external.database.as_deref().or(postgres.database.as_deref()).unwrap_or("app");
    let plain = [
        ("host", data(host.as_str())),
        ("readHost", data(external.read_host.as_deref().unwrap_or(host))),
        ("poolerHost", data(host.as_str())),
        ("port", data(*port)),
        ("database", data(database)),
    ];
    let drafts = vec![Draft::awaiting_secret("external", secret_name).main()];
    let mut expansion = Expansion::new(drafts, plain.into_iter().chain(credentials(secret_name)));
    compose_uris(&mut expansion, context, secret_name, &format!("{host}:{port}/{database}"));
    expansion
}
