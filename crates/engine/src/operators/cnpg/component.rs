//! `postgres`: a CloudNativePG Cluster with its pooler, databases and backup schedule.

use platform_api::{Backup, ConfigChange, DeletionPolicy, ExternalPostgres, Postgres, Restore};
use serde_json::{Value, json};

use super::objects::{BARMAN, CLUSTER, NAME_LIMIT};
use crate::compile::Shape;
use crate::expr::{Data, Piece};
use crate::kube::secret::Syntax;
use crate::kube::{Path, at, digest, edit, naming, text};
use crate::model::{Problem, Role, Wait};
use crate::render::scope::data;
use crate::render::{
    Context, Draft, Expansion, Holds, Pinned, Type, check_storage, ensure, given, manifest, resources, secret_key,
    settings, unless_empty,
};

pub const TYPE: Type = Type { name: "postgres", main: "cluster", outputs, expand };

const API_VERSION: &str = "postgresql.cnpg.io/v1";
const IMAGES: &str = "ghcr.io/cloudnative-pg/postgresql";

fn outputs(written: &Value) -> Shape {
    let pooled = !written.is_object() || !written["pooler"].is_null() || !written["external"].is_null();
    let plain = ["host", "readHost", "port", "database", "secretName"];
    Shape::outputs(&plain, &["username", "password", "uri", "jdbcUri"], pooled.then_some(("poolerHost", Shape::Plain)))
}

fn expand(context: &Context) -> Result<Expansion, Problem> {
    let postgres = given(&context.component.postgres, "postgres")?;
    if let Some(external) = &postgres.external {
        return Ok(expand_external(context, postgres, external));
    }
    let path = Path::of("postgres");
    let first = context.service_name(NAME_LIMIT);
    let name = match &postgres.restore {
        Some(restore) => naming::fit_service(&format!("{first}-{}", restore.id), NAME_LIMIT),
        None => first.clone(),
    };
    let cluster = Cluster { context, postgres, first: &first, name: &name, pinned: context.pinned(CLUSTER, &name) };
    let database = postgres.database.clone().or_else(|| cluster.bootstrapped("database")).unwrap_or("app".into());
    let owner = postgres.owner.clone().or_else(|| cluster.bootstrapped("owner")).unwrap_or(database.clone());
    let role = if postgres.restore.is_some() { Role::Restored } else { Role::Plain };
    let main = manifest(API_VERSION, "Cluster", &name, cluster.spec(&database, &owner)?);
    let mut drafts = vec![Draft::write("cluster", main, Holds::Data { entry: None }).main().role(role)];
    // These objects are named after the Cluster: they cannot be pointed at another, so a restore needs new ones.
    let mut add = |step: String, kind: &str, suffix: &str, mut spec: Value, holds| {
        let own = naming::fit(&format!("{name}-{suffix}"), naming::LABEL);
        spec["cluster"] = json!({"name": name});
        drafts.push(Draft::write(step, manifest(API_VERSION, kind, &own, spec), holds).after([0], Wait::Ready));
        own
    };

    let host = |service: &str| data(format!("{service}.{}.svc", context.namespace()));
    let mut pooler_host = None;
    if let Some(pooler) = &postgres.pooler {
        let parameters = unless_empty(settings(&pooler.config, &path.key("pooler").key("config"))?);
        let pgbouncer = json!({"poolMode": pooler.mode, "parameters": parameters});
        let spec = json!({"type": "rw", "instances": pooler.instances, "pgbouncer": pgbouncer});
        pooler_host = Some(("poolerHost", host(&add("pooler".into(), "Pooler", "pooler", spec, Holds::Companion))));
    }
    for entry in &postgres.databases {
        let reclaim = if entry.deletion_policy == Some(DeletionPolicy::Delete) { "delete" } else { "retain" };
        let owner = entry.owner.as_ref().unwrap_or(&owner);
        let spec = json!({"name": entry.name, "owner": owner, "databaseReclaimPolicy": reclaim});
        let holds = Holds::Data { entry: entry.deletion_policy };
        add(format!("database.{}", entry.name), "Database", &entry.name, spec, holds);
    }
    if let Some(backup) = &postgres.backup {
        add("backup".into(), "ScheduledBackup", "backup", schedule(backup)?, Holds::Companion);
    }

    // With one instance the read-only Service has no endpoints.
    let read_service = format!("{name}-{}", if postgres.instances > 1 { "ro" } else { "r" });
    let overridden = context.component.overrides.get("cluster").and_then(|patch| patch.0.get("spec"));
    let own_secret = ["initdb", "recovery"].iter().find_map(|method| {
        let pointer = format!("/bootstrap/{method}/secret/name");
        let overridden = overridden.map(|spec| text(spec, &pointer).to_owned()).filter(|name| !name.is_empty());
        overridden.or_else(|| cluster.pinned.text(&format!("/spec{pointer}")))
    });
    let secret = own_secret.clone().unwrap_or_else(|| format!("{name}-app"));
    let plain = [
        ("host", host(&format!("{name}-rw"))),
        ("readHost", host(&read_service)),
        ("port", data(5432)),
        ("database", data(database.as_str())),
    ];
    let mut expansion = Expansion::new(drafts, plain.into_iter().chain(pooler_host).chain(credentials(&secret)));
    if own_secret.is_some() {
        let address = format!("{name}-rw.{}.svc:5432/{database}", context.namespace());
        compose_uris(&mut expansion, context, &secret, &address);
    }
    Ok(expansion)
}

struct Cluster<'a> {
    context: &'a Context<'a>,
    postgres: &'a Postgres,
    /// The Cluster's name before any restore.
    first: &'a str,
    name: &'a str,
    pinned: Pinned,
}

impl Cluster<'_> {
    /// The name of the Cluster that a restore replaces.
    fn predecessor(&self) -> &str {
        // Once the new Cluster has taken over the step, status lists the old one as `<unit>.cluster@...`.
        let prefix = format!("{}.cluster@", self.context.unit);
        let replaced = self.context.reported().iter().filter(|step| step.name.starts_with(&prefix));
        let steps = self.context.previous("cluster").into_iter().chain(replaced);
        let used = steps.filter(|step| step.applied.as_ref().is_some_and(|applied| !applied.unused));
        used.filter_map(|step| Some(&*step.object.as_ref()?.name)).find(|it| *it != self.name).unwrap_or(self.first)
    }

    /// A setting that is fixed at creation. A restored Cluster inherits it.
    fn inherited(&self, pointer: &str) -> Option<String> {
        self.pinned.text(pointer).or_else(|| {
            self.postgres.restore.as_ref().filter(|_| self.pinned.live.is_none())?;
            self.context.pinned(CLUSTER, self.predecessor()).text(pointer)
        })
    }

    /// The database or owner that the Cluster was bootstrapped with, by whichever method.
    fn bootstrapped(&self, field: &str) -> Option<String> {
        let methods = ["initdb", "recovery", "pg_basebackup"];
        methods.iter().find_map(|method| self.inherited(&format!("/spec/bootstrap/{method}/{field}")))
    }

    fn spec(&self, database: &str, owner: &str) -> Result<Value, Problem> {
        let (postgres, path) = (self.postgres, Path::of("postgres"));
        let message = "at least 1 is needed; to stop it, use spec.hibernate";
        ensure(postgres.instances > 0, || path.key("instances"), message)?;
        let message = "set version or image, not both";
        ensure(postgres.image.is_none() || postgres.version.is_none(), || path.key("image"), message)?;
        check_storage(postgres.storage.as_ref(), path.key("storage"))?;
        let size = postgres.storage.clone().map(|size| size.0).or_else(|| self.inherited("/spec/storage/size"));
        let class =
            postgres.storage_class.as_deref().or(at(&self.pinned.applied, "/spec/storage/storageClass").as_str());
        let parameters = settings(&postgres.config, &path.key("config"))?;
        let mut spec = json!({
            "instances": postgres.instances,
            "imageName": self.image(),
            "storage": {"size": size.as_deref().unwrap_or("10Gi"), "storageClass": class},
            "resources": resources(postgres.resources.as_ref(), &path)?,
        });
        if postgres.config_change == ConfigChange::Restart {
            // A reload silently ignores a value that PostgreSQL rejects. Changing this variable restarts the pods, so
            // such a value stops the first replica and shows.
            spec["env"] = json!([{"name": "PLATFORM_CONFIG_HASH", "value": digest::of(&json!(parameters))}]);
        }
        if postgres.pooler.is_some() {
            // A stopping primary refuses new connections while it waits for open ones. PgBouncer keeps idle ones open,
            // so with the default timeout every restart would be a long outage.
            spec["smartShutdownTimeout"] = 15.into();
        }
        if !parameters.is_empty() {
            spec["postgresql"] = json!({"parameters": parameters});
        }
        if let Some(Backup { object_store: Some(store), .. }) = &postgres.backup {
            // The archive's path is the Cluster's name, so a restored Cluster never writes into its source's.
            spec["plugins"] =
                json!([{"name": BARMAN, "isWALArchiver": true, "parameters": {"barmanObjectName": store}}]);
        }
        if let Some(Backup { volume_snapshot_class: Some(class), .. }) = &postgres.backup {
            spec["backup"] = json!({"volumeSnapshot": {"className": class}});
        }
        let methods = self.pinned.live.as_ref().and_then(|live| live.at("/spec/bootstrap").as_object());
        match &postgres.restore {
            Some(restore) => self.recover(&mut spec, restore, database, owner)?,
            // The live Cluster was bootstrapped another way, and CloudNativePG would refuse a second method.
            None if methods.is_some_and(|methods| methods.keys().any(|it| it != "initdb")) => {}
            None => spec["bootstrap"] = json!({"initdb": {"database": database, "owner": owner}}),
        }
        Ok(spec)
    }

    /// If the user names no image, CloudNativePG writes its default into the spec. An image that we applied earlier
    /// must stay in the manifest, or that default would replace it and change the PostgreSQL version.
    fn image(&self) -> Option<String> {
        let asked = self.postgres.version.as_ref().map(|version| format!("{IMAGES}:{}", version.0));
        let asked = self.postgres.image.clone().or(asked);
        asked.or_else(|| match &self.pinned.live {
            Some(_) => self.pinned.applied["spec"]["imageName"].as_str().map(Into::into),
            None => self.inherited("/spec/imageName"),
        })
    }

    fn recover(&self, spec: &mut Value, restore: &Restore, database: &str, owner: &str) -> Result<(), Problem> {
        const SOURCE_NAME: &str = "/externalClusters/0/plugin/parameters/serverName";
        let path = Path::of("postgres.restore");
        let valid = restore.target_time.as_ref().is_none_or(|time| time.parse::<jiff::Timestamp>().is_ok());
        ensure(valid, || path.key("targetTime"), "write a time with its zone, such as \"2030-01-31T09:00:00Z\"")?;
        let target = restore.target_time.as_ref().map(|time| json!({"targetTime": time}));
        let mut recovery = json!({"database": database, "owner": owner, "recoveryTarget": target});
        if let Some(backup) = &restore.backup {
            recovery["backup"] = json!({"name": backup});
        } else {
            let store = restore.object_store.as_ref().or_else(|| self.postgres.backup.as_ref()?.object_store.as_ref());
            let message =
                "there is nothing to restore from; set restore.objectStore, backup.objectStore or restore.backup";
            ensure(store.is_some(), || path.clone(), message)?;
            let source = restore.source.clone().or_else(|| self.pinned.text(&format!("/spec{SOURCE_NAME}")));
            let parameters =
                json!({"barmanObjectName": store, "serverName": source.as_deref().unwrap_or(self.predecessor())});
            recovery["source"] = "origin".into();
            spec["externalClusters"] =
                json!([{"name": "origin", "plugin": {"name": BARMAN, "parameters": parameters}}]);
        }
        spec["bootstrap"] = json!({"recovery": recovery});
        edit::drop_nulls(spec);
        let fixed = ["/bootstrap/recovery/recoveryTarget", "/bootstrap/recovery/backup", SOURCE_NAME];
        let unchanged = fixed.iter().all(|pointer| at(spec, pointer) == at(&self.pinned.applied["spec"], pointer));
        let message = "this restore has already begun, so changing it would do nothing; give the new one a new id";
        ensure(unchanged || self.pinned.applied.is_null(), || path.key("id"), message)
    }
}

fn schedule(backup: &Backup) -> Result<Value, Problem> {
    let path = Path::of("postgres.backup");
    // CloudNativePG's first field is seconds: it would read the usual five as a schedule that runs every hour.
    let schedule = match backup.schedule.split_whitespace().count() {
        5 => format!("0 {}", backup.schedule),
        6 => backup.schedule.clone(),
        _ if backup.schedule.starts_with('@') => backup.schedule.clone(),
        _ => return Err(Problem::invalid(path.key("schedule"), "write a cron schedule such as \"0 2 * * *\"")),
    };
    let (method, plugin) = match (&backup.object_store, &backup.volume_snapshot_class) {
        (Some(_), None) => ("plugin", json!({"name": BARMAN})),
        (None, Some(_)) => ("volumeSnapshot", Value::Null),
        _ => return Err(Problem::invalid(path, "set exactly one of objectStore and volumeSnapshotClass")),
    };
    // Take the first backup immediately: archived WAL cannot be restored without a base backup.
    Ok(json!({"schedule": schedule, "immediate": true, "method": method, "pluginConfiguration": plugin}))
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
