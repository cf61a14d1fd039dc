//! `postgres`: a CloudNativePG Cluster with its pooler, databases and backup schedule.

use platform_api::{Backup, ConfigChange, DeletionPolicy, ExternalPostgres, Postgres, Restore};
use serde_json::{Value, json};

use super::objects::{CLUSTER, NAME_LIMIT};
use super::prerequisite::BARMAN;
use crate::compile::Shape;
use crate::expr::{Data, Piece};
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
    Shape::outputs(
        &["host", "readHost", "port", "database", "secretName"],
        &["username", "password", "uri", "jdbcUri"],
        pooled.then_some(("poolerHost", Shape::Plain)),
    )
}

fn expand(context: &Context) -> Result<Expansion, Problem> {
    let postgres = given(&context.component.postgres, "postgres")?;
    if let Some(external) = &postgres.external {
        return Ok(elsewhere(context, postgres, external));
    }
    let path = Path::of("postgres");
    let first = context.service_name(NAME_LIMIT);
    let name = match &postgres.restore {
        Some(restore) => naming::fit_service(&format!("{first}-{}", restore.id), NAME_LIMIT),
        None => first.clone(),
    };
    let cluster = Cluster { context, postgres, first: &first, name: &name, pinned: context.pinned(CLUSTER, &name) };
    let (database, owner) = cluster.application();
    let role = if postgres.restore.is_some() { Role::Restored } else { Role::Plain };
    let spec = cluster.spec(&database, &owner)?;
    let mut drafts = vec![
        Draft::write("cluster", manifest(API_VERSION, "Cluster", &name, spec), Holds::Data { entry: None })
            .main()
            .role(role),
    ];
    // Their names follow the Cluster's: none of them can be pointed at another.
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
        add(
            format!("database.{}", entry.name),
            "Database",
            &entry.name,
            spec,
            Holds::Data { entry: entry.deletion_policy },
        );
    }
    if let Some(backup) = &postgres.backup {
        add("backup".into(), "ScheduledBackup", "backup", schedule(backup)?, Holds::Companion);
    }

    // With one instance the read-only Service has no endpoints.
    let read_service = format!("{name}-{}", if postgres.instances > 1 { "ro" } else { "r" });
    let own_secret = ["initdb", "recovery"].iter().find_map(|method| {
        let overridden = context.component.overrides.get("cluster").and_then(|patch| patch.0.get("spec"));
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
        compose_uris(
            &mut expansion,
            context,
            &secret,
            &format!("{name}-rw.{}.svc:5432/{database}", context.namespace()),
        );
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
        let previous = self.context.previous("cluster");
        let name = |step: &'_ platform_api::StepStatus| step.object.as_ref().map(|object| object.name.clone());
        let used = |step: &&platform_api::StepStatus| {
            step.applied.as_ref().is_some_and(|applied| !applied.unused) && name(step).is_some_and(|it| it != self.name)
        };
        // Once the new Cluster has taken the step's name, the old one is listed among those that have left.
        let prefix = format!("{}.cluster@", self.context.unit);
        let steps = self.context.volatile().reported.iter();
        let found = previous.into_iter().chain(steps.filter(|step| step.name.starts_with(&prefix))).find(used);
        found.and_then(|step| step.object.as_ref()).map_or(self.first, |object| &object.name)
    }

    /// A setting that is fixed at creation. A restored Cluster inherits it.
    fn inherited(&self, pointer: &str) -> Option<String> {
        self.pinned.text(pointer).or_else(|| {
            self.postgres.restore.as_ref().filter(|_| self.pinned.live.is_none())?;
            self.context.pinned(CLUSTER, self.predecessor()).text(pointer)
        })
    }

    /// The application's database and its owner.
    fn application(&self) -> (String, String) {
        let had = |field: &str| {
            let methods = ["initdb", "recovery", "pg_basebackup"].iter();
            methods.into_iter().find_map(|method| self.inherited(&format!("/spec/bootstrap/{method}/{field}")))
        };
        let database = self.postgres.database.clone().or_else(|| had("database")).unwrap_or_else(|| "app".into());
        let owner = self.postgres.owner.clone().or_else(|| had("owner")).unwrap_or_else(|| database.clone());
        (database, owner)
    }

    fn spec(&self, database: &str, owner: &str) -> Result<Value, Problem> {
        let (postgres, path) = (self.postgres, Path::of("postgres"));
        ensure(
            postgres.instances > 0,
            || path.key("instances"),
            "at least 1 is needed; to stop it, use spec.hibernate",
        )?;
        ensure(
            postgres.image.is_none() || postgres.version.is_none(),
            || path.key("image"),
            "set version or image, not both",
        )?;
        check_storage(postgres.storage.as_ref(), path.key("storage"))?;
        let size = postgres.storage.clone().map(|size| size.0).or_else(|| self.inherited("/spec/storage/size"));
        let class = postgres
            .storage_class
            .clone()
            .or_else(|| self.pinned.applied["spec"]["storage"]["storageClass"].as_str().map(Into::into));
        let parameters = settings(&postgres.config, &path.key("config"))?;
        let mut spec = json!({
            "instances": postgres.instances,
            "imageName": self.image(),
            "storage": {"size": size.as_deref().unwrap_or("10Gi"), "storageClass": class},
            "resources": resources(postgres.resources.as_ref(), &path)?,
        });
        if postgres.config_change == ConfigChange::Restart {
            // A changed variable replaces the pods, and a value that PostgreSQL rejects then stops the first replica.
            spec["env"] = json!([{"name": "PLATFORM_CONFIG_HASH", "value": digest::of(&json!(parameters))}]);
        }
        if postgres.pooler.is_some() {
            // A stopping primary refuses new connections while it waits for old ones, and PgBouncer keeps idle ones open.
            spec["smartShutdownTimeout"] = 15.into();
        }
        if !parameters.is_empty() {
            spec["postgresql"] = json!({"parameters": parameters});
        }
        if let Some(store) = postgres.backup.as_ref().and_then(|backup| backup.object_store.as_ref()) {
            // The archive's path is the Cluster's name, so a restored Cluster never writes into its source's.
            spec["plugins"] =
                json!([{"name": BARMAN, "isWALArchiver": true, "parameters": {"barmanObjectName": store}}]);
        }
        if let Some(class) = postgres.backup.as_ref().and_then(|backup| backup.volume_snapshot_class.as_ref()) {
            spec["backup"] = json!({"volumeSnapshot": {"className": class}});
        }
        let made_otherwise = self.pinned.live.as_ref().is_some_and(|live| {
            live.at("/spec/bootstrap").as_object().is_some_and(|methods| methods.keys().any(|it| it != "initdb"))
        });
        match &postgres.restore {
            Some(restore) => self.recover(&mut spec, restore, database, owner)?,
            // CloudNativePG refuses a second bootstrap method.
            None if made_otherwise => {}
            None => spec["bootstrap"] = json!({"initdb": {"database": database, "owner": owner}}),
        }
        Ok(spec)
    }

    /// With no image asked for, CloudNativePG writes its default into the spec, which pins it. One that we set
    /// earlier must stay set, or that default would take its place.
    fn image(&self) -> Option<String> {
        let asked = self.postgres.version.as_ref().map(|version| format!("{IMAGES}:{}", version.0));
        let asked = self.postgres.image.clone().or(asked);
        asked.or_else(|| match &self.pinned.live {
            Some(_) => self.pinned.applied["spec"]["imageName"].as_str().map(Into::into),
            None => self.inherited("/spec/imageName"),
        })
    }

    fn recover(&self, spec: &mut Value, restore: &Restore, database: &str, owner: &str) -> Result<(), Problem> {
        let path = Path::of("postgres.restore");
        let valid = restore.target_time.as_ref().is_none_or(|time| time.parse::<jiff::Timestamp>().is_ok());
        ensure(valid, || path.key("targetTime"), "write a time with its zone, such as \"2030-01-31T09:00:00Z\"")?;
        let target = restore.target_time.as_ref().map(|time| json!({"targetTime": time}));
        let mut recovery = json!({"database": database, "owner": owner, "recoveryTarget": target});
        if let Some(backup) = &restore.backup {
            recovery["backup"] = json!({"name": backup});
        } else {
            let store =
                restore.object_store.as_ref().or(self.postgres.backup.as_ref().and_then(|it| it.object_store.as_ref()));
            let message =
                "there is nothing to restore from; set restore.objectStore, backup.objectStore or restore.backup";
            ensure(store.is_some(), || path.clone(), message)?;
            let source = restore
                .source
                .clone()
                .or_else(|| self.pinned.text("/spec/externalClusters/0/plugin/parameters/serverName"));
            let parameters =
                json!({"barmanObjectName": store, "serverName": source.as_deref().unwrap_or(self.predecessor())});
            recovery["source"] = "origin".into();
            spec["externalClusters"] =
                json!([{"name": "origin", "plugin": {"name": BARMAN, "parameters": parameters}}]);
        }
        spec["bootstrap"] = json!({"recovery": recovery});
        edit::drop_nulls(spec);
        let unchanged = [
            "/bootstrap/recovery/recoveryTarget",
            "/bootstrap/recovery/backup",
            "/externalClusters/0/plugin/parameters/serverName",
        ]
        .iter()
        .all(|pointer| at(spec, pointer) == at(&self.pinned.applied["spec"], pointer));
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
    // An archive of WAL cannot be restored until there is a base backup.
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

/// A Secret that CloudNativePG did not make may hold only a user name and a password.
fn compose_uris(expansion: &mut Expansion, context: &Context, secret: &str, address: &str) {
    let [user, password] = ["username", "password"].map(|key| Piece::Secret(secret_key(secret, key)));
    let text = |text: &str| Piece::Text(text.into());
    let uri = vec![text("postgresql://"), user.clone(), text(":"), password.clone(), text(&format!("@{address}"))];
    let jdbc = vec![text(&format!("jdbc:postgresql://{address}?user=")), user, text("&password="), password];
    let missing = [("uri", uri), ("jdbc-uri", jdbc)].into_iter().filter(|(key, _)| !context.secret_has(secret, key));
    expansion.composed.extend(missing.map(|(key, pieces)| (secret_key(secret, key), pieces)));
}

fn elsewhere(context: &Context, postgres: &Postgres, external: &ExternalPostgres) -> Expansion {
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
