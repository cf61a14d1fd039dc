//! The Platform under test. Its Jobs are never retried, so they succeed only if Ready was true when they started.

use anyhow::Result;
use platform_e2e::real_cluster::Namespace;
use serde_json::{Value, json};

use crate::Args;

/// The Platform's name.
pub const NAME: &str = "acme";
/// An empty pull secret, and a toleration of a taint that no node has. Both must reach every pod.
pub const MARKER: &str = "e2e-live";
/// The command of an app that is only there to run queries from.
pub const IDLE: [&str; 3] = ["sh", "-c", "trap exit TERM; sleep 86400 & wait"];

/// What differs between the stages.
#[derive(Clone, Debug)]
pub struct Shape {
    /// The Jobs run once for each release, and record its number.
    pub release: u32,
    pub postgres_image: Option<String>,
    pub max_connections: u32,
    pub brokers: u32,
    pub partitions: u32,
    pub retention_hours: u32,
    pub hibernate: bool,
    pub delete_data: bool,
}

pub fn manifest(args: &Args, shape: &Shape) -> Value {
    let job = |image: &str, script: &str, env: Value, mut files: Value| {
        files["/test/run.sh"] = script.replace("${", "$${").into();
        json!({"image": image, "command": ["sh", "/test/run.sh"], "retries": 0, "env": env, "files": files})
    };
    let sql = json!({
        "RELEASE": shape.release,
        "DATABASE_URL": "${db.uri}",
        "PGHOST": "${db.host}",
        "PGDATABASE": "${db.database}",
        "PGUSER": "${db.username}",
        "PGPASSWORD": "${db.password}",
        "READ_HOST": "${db.readHost}",
        "POOLER_HOST": "${db.poolerHost}",
    });
    let kafka = json!({
        "RELEASE": shape.release,
        "BROKERS": "${events.bootstrapServers}",
        "ORDERS": "${events.topics.orders.name}",
        "PAYMENTS": "${events.topics.payments.name}",
        "WRITER_JAAS": "${events.users.writer.jaasConfig}",
        "READER_JAAS": "${events.users.reader.jaasConfig}",
        "GROUP": "${events.users.reader.group}",
    });
    let spec = json!({
        "hibernate": shape.hibernate,
        "deletionPolicy": shape.delete_data.then_some("Delete"),
        "components": [
            {"name": "db", "postgres": {
                "instances": 2,
                "storage": "1Gi",
                "storageClass": args.storage_class,
                "image": shape.postgres_image,
                "config": {"max_connections": shape.max_connections},
                "configChange": "Restart",
                "databases": [{"name": "audit"}],
                "pooler": {"instances": 1},
            }},
            {"name": "events", "kafka": {
                "brokers": shape.brokers,
                "storage": "1Gi",
                "storageClass": args.storage_class,
                "config": {"log.retention.hours": shape.retention_hours},
                "topics": [{"name": "orders", "partitions": shape.partitions}, {"name": "payments"}],
                "users": [{"name": "writer", "produce": ["orders"]}, {"name": "reader", "consume": ["orders"]}],
            }},
            {"name": "migrate", "job": job(&args.psql_image, include_str!("sql.sh"), sql, json!({}))},
            {"name": "relay", "job": job(
                &args.kafka_client_image, include_str!("kafka.sh"), kafka, json!({"/kafka/ca.crt": "${events.caCert}"}),
            )},
            {"name": "api", "dependsOn": ["migrate", "relay"], "app": {
                "image": args.psql_image,
                "command": IDLE,
                "env": {"RELEASE": shape.release, "DATABASE_URL": "${db.uri}"},
            }},
        ],
    });
    platform(NAME, spec)
}

/// A Platform whose pods pass the `restricted` Pod Security level.
pub fn platform(name: &str, mut spec: Value) -> Value {
    spec["imagePullSecrets"] = json!([{"name": MARKER}]);
    spec["podDefaults"] = json!({
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"key": MARKER, "operator": "Exists"}],
        "containerSecurityContext": {
            "runAsNonRoot": true,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    drop_nulls(&mut spec);
    json!({"apiVersion": "platform-operator.dev/v1alpha1", "kind": "Platform", "metadata": {"name": name}, "spec": spec})
}

/// Runs a query in the pod of a Platform's app `api`, on the database that the app was given.
pub fn sql_from_app(ns: &Namespace, name: &str, query: &str) -> Result<String> {
    let psql = r#"psql "$DATABASE_URL" --no-psqlrc -Atc "$0""#;
    ns.kubectl(&["exec", &format!("deployment/{name}-api"), "--", "sh", "-c", psql, query])
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
