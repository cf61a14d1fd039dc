//! The objects that CloudNativePG makes for a Cluster.

use serde_json::{Value, json};

use super::upgrade::asked_major;
use super::{CLUSTER, archive};
use crate::api::Answer;
use crate::stand_ins::pass::{CRASH, Pass, child, random};
use crate::value::{Fields, merge};

/// Fills in defaults, as the operator does when it runs without its webhook, and tells whether any was missing.
pub(super) fn default(pass: &Pass, cluster: &Value) -> Answer<bool> {
    let spec = &cluster["spec"];
    let mut defaults = json!({});
    if spec["imageName"].is_null() {
        defaults["imageName"] = "ghcr.io/cloudnative-pg/postgresql:17.5".into();
    }
    if spec["bootstrap"].is_null() {
        defaults["bootstrap"] = json!({"initdb": {"database": "app", "owner": "app", "encoding": "UTF8"}});
    }
    for (name, value) in [("archive_mode", "on"), ("wal_level", "logical"), ("max_worker_processes", "32")] {
        if spec["postgresql"]["parameters"][name].is_null() {
            defaults["postgresql"]["parameters"][name] = value.into();
        }
    }
    if defaults == json!({}) {
        return Ok(false);
    }
    pass.patch(
        cluster,
        json!({"metadata": {"resourceVersion": cluster.at("/metadata/resourceVersion")}, "spec": defaults}),
    )
}

/// The labels and annotations that everything of a Cluster's inherits.
pub(super) fn inherited(cluster: &Value) -> Value {
    let mut metadata = json!({"labels": {CLUSTER: cluster.name()}});
    if let inherited @ Value::Object(_) = cluster.at("/spec/inheritedMetadata") {
        merge(&mut metadata, inherited);
    }
    json!({"metadata": metadata})
}

pub(super) fn part(cluster: &Value, type_: &str, name: &str, fields: Value) -> Value {
    let mut manifest = child(cluster, type_, name, inherited(cluster));
    merge(&mut manifest, &fields);
    manifest
}

/// Creates the ServiceAccount, the Services and the Secrets.
pub(super) fn surroundings(pass: &Pass, cluster: &Value) -> Answer<()> {
    let name = cluster.name();
    pass.create(&part(cluster, "v1/ServiceAccount", name, json!({})))?;
    for suffix in ["rw", "ro", "r"] {
        let spec = json!({"selector": {CLUSTER: name}, "ports": [{"name": "postgres", "port": 5432}]});
        pass.create(&part(cluster, "v1/Service", &format!("{name}-{suffix}"), json!({"spec": spec})))?;
    }
    let bootstrap = &cluster["spec"]["bootstrap"];
    let bootstrap = bootstrap.get("recovery").unwrap_or(&bootstrap["initdb"]);
    let database = bootstrap["database"].as_str().unwrap_or("app");
    let (user, password) = (bootstrap["owner"].as_str().unwrap_or(database), random());
    let address = format!("{name}-rw.{}:5432/{database}", pass.namespace);
    let credentials = json!({
        "username": user, "user": user, "password": password, "dbname": database, "host": format!("{name}-rw"), "port": "5432",
        "pgpass": format!("{name}-rw:5432:{database}:{user}:{password}\n"),
        "uri": format!("postgresql://{user}:{password}@{address}"),
        "jdbc-uri": format!("jdbc:postgresql://{address}?password={password}&user={user}"),
    });
    for (suffix, data) in [("app", credentials), ("ca", json!({"ca.crt": random(), "ca.key": random()}))] {
        pass.create(&part(cluster, "v1/Secret", &format!("{name}-{suffix}"), json!({"stringData": data})))?;
    }
    Ok(())
}

pub(super) fn size(cluster: &Value) -> &str {
    let in_template = cluster.text("/spec/storage/pvcTemplate/resources/requests/storage");
    cluster["spec"]["storage"]["size"].as_str().unwrap_or(in_template)
}

pub(super) fn claim(cluster: &Value, instance: &str) -> Value {
    let storage = &cluster["spec"]["storage"];
    let fields = json!({
        "metadata": {
            "labels": {"cnpg.io/instanceName": instance, "cnpg.io/pvcRole": "PG_DATA"},
            "annotations": {"cnpg.io/nodeSerial": serial(instance).to_string(), "cnpg.io/pvcStatus": "initializing"},
        },
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": storage["storageClass"],
            "resources": {"requests": {"storage": size(cluster)}},
        },
    });
    part(cluster, "v1/PersistentVolumeClaim", instance, fields)
}

pub(super) fn serial(instance: &str) -> u32 {
    instance.rsplit('-').next().and_then(|serial| serial.parse().ok()).unwrap_or(0)
}

/// The part of a pod whose change takes a restart, as the annotation `cnpg.io/podSpec` holds it.
pub(super) fn pod_spec(cluster: &Value) -> String {
    json!({"containers": [container(cluster)]}).to_string()
}

fn container(cluster: &Value) -> Value {
    let spec = &cluster["spec"];
    let mut container = json!({"name": "postgres"});
    merge(&mut container, &json!({"image": spec["imageName"], "env": spec["env"]}));
    container["resources"] = spec.get("resources").cloned().unwrap_or_else(|| json!({}));
    container
}

/// Whether PostgreSQL would refuse to start: a parameter has the value `invalid`.
pub(super) fn misconfigured(cluster: &Value) -> bool {
    let parameters = cluster.at("/spec/postgresql/parameters").as_object();
    parameters.is_some_and(|parameters| parameters.values().any(|value| value == "invalid"))
}

pub(super) fn instance_pod(cluster: &Value, instance: &str) -> Value {
    let container = container(cluster);
    let fields = json!({
        "metadata": {
            "labels": {"cnpg.io/instanceName": instance, "cnpg.io/podRole": "instance"},
            "annotations": {
                "cnpg.io/podSpec": pod_spec(cluster),
                CRASH: misconfigured(cluster).then_some("invalid parameter"),
            },
        },
        "spec": {"containers": [container], "volumes": [{"name": "pgdata", "persistentVolumeClaim": {"claimName": instance}}]},
    });
    part(cluster, "v1/Pod", instance, fields)
}

/// The pod that fills an instance's volume. The operator wraps it in a Job, which would only cost time here.
pub(super) fn bootstrap_pod(pass: &Pass, cluster: &Value, instance: &str, is_primary: bool) -> Value {
    let recovery = cluster.at("/spec/bootstrap/recovery");
    let role = match (is_primary, recovery.is_null()) {
        (false, _) => "join",
        (true, true) => "initdb",
        (true, false) => "full-recovery",
    };
    let source = recovery.text("/source");
    let plugin = &cluster.named("/spec/externalClusters", source)["plugin"];
    let fault = match pass.memory.cnpg.backed_up.get(&archive(plugin, source)) {
        _ if !is_primary || plugin.is_null() => None,
        None => Some("no target backup found"),
        Some(backed_up) => {
            (*backed_up != asked_major(cluster)).then_some("database files are incompatible with server")
        }
    };
    let fields = json!({
        "metadata": {
            "labels": {"cnpg.io/instanceName": instance, "cnpg.io/jobRole": role},
            "annotations": {CRASH: fault},
        },
        "spec": {
            "restartPolicy": "Never",
            "containers": [{"name": role, "image": cluster["spec"]["imageName"]}],
            "volumes": [{"name": "pgdata", "persistentVolumeClaim": {"claimName": instance}}],
        },
    });
    part(cluster, "v1/Pod", &format!("{instance}-{role}"), fields)
}
