//! A change that would destroy data or silently do nothing is refused before any write, with the way out.

use platform_e2e::*;

use crate::support::*;

/// Makes each change together with a harmless one to `web`, and takes both back.
#[track_caller]
fn assert_refused(s: &Scenario, p: &Platform, cases: &[(&str, &str, &[&str])]) {
    let spec = p.ready()["spec"].to_string();
    let mark = s.mark();
    for (change, reason, phrases) in cases {
        p.change(&format!("{{web: {{app: {{image: 'web:2'}}}}, {change}}}"));
        assert_mentions(&because(p, reason), phrases);
        assert!(p.get().is("Stalled"), "{change}");
        p.replace(&spec);
        p.ready();
    }
    s.writes().since(mark).to_children().assert_none();
}

#[test]
fn what_postgres_and_claims_cannot_take() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: db, postgres: {storage: 2Gi, storageClass: fixed, version: 17}}
         - name: disk
           resource:
             apiVersion: v1
             kind: PersistentVolumeClaim
             spec: {storageClassName: fixed, accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
         - {name: web, app: {image: 'web:1'}}",
    );
    let disk = |size| format!("disk: {{resource: {{spec: {{resources: {{requests: {{storage: {size}}}}}}}}}}}");
    assert_refused(
        &s,
        &p,
        &[
            ("db: {postgres: {storage: 1Gi}}", "StorageShrink", &["db.cluster", "2Gi to 1Gi", "restore a backup"]),
            ("db: {postgres: {storage: 3Gi}}", "StorageNotExpandable", &["fixed", "allowVolumeExpansion", "Keep 2Gi"]),
            ("db: {postgres: {storageClass: standard}}", "StorageClassChange", &["fixed to standard"]),
            ("db: {postgres: {version: 16}}", "MajorDowngrade", &["17 to 16", "Stay on 17"]),
            ("db: {postgres: {database: other}}", "BootstrapChange", &["app to other"]),
            (&disk("1Gi"), "StorageShrink", &["disk.object", "copy the data"]),
            (&disk("3Gi"), "StorageNotExpandable", &["disk.object"]),
        ],
    );
}

#[test]
fn storage_grows_where_its_class_allows_it() {
    let s = Scenario::start();
    let p = s.platform("p", "components: [{name: db, postgres: {storage: 1Gi}}]");
    p.ready();
    s.hold("PersistentVolumeClaim/p-db-1");
    p.change("db: {postgres: {storage: 2Gi}}");
    p.step_says("db.cluster", "Progressing", "p-db-1 to 2Gi");
    s.release("PersistentVolumeClaim/p-db-1");
    p.ready();
}

#[test]
fn what_kafka_cannot_take() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - name: k
           kafka:
             brokers: 1
             storage: 2Gi
             storageClass: fixed
             pools: [{name: extra, replicas: 1, roles: [broker]}]
             topics: [{name: orders, partitions: 3, replicas: 1}]
         - {name: web, app: {image: 'web:1'}}",
    );
    assert_refused(
        &s,
        &p,
        &[
            ("k: {kafka: {storage: 1Gi}}", "StorageShrink", &["2Gi to 1Gi", "add a new pool"]),
            ("k: {kafka: {storage: 3Gi}}", "StorageNotExpandable", &["fixed"]),
            ("k: {kafka: {topics: [{name: orders, partitions: 2}]}}", "FewerPartitions", &["k.topic.orders", "3 to 2"]),
            ("k: {kafka: {topics: [{name: orders, replicas: 2}]}}", "TopicReplicasChange", &["Cruise Control"]),
            ("k: {kafka: {controllers: 3}}", "ControllerChange", &["1 to 3", "pool of brokers"]),
            ("k: {kafka: {version: 4.2.0}}", "KafkaDowngrade", &["4.3.1 to 4.2.0"]),
            ("k: {kafka: {pools: null}}", "PoolNotEmpty", &["p-k-extra", "scale it to 0"]),
        ],
    );
}

#[test]
fn a_pool_can_go_once_it_is_empty() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components: [{name: k, kafka: {brokers: 1, pools: [{name: old, replicas: 1, roles: [broker]}]}}]",
    );
    p.ready();
    p.change("k: {kafka: {pools: [{name: old, replicas: 0, roles: [broker]}]}}");
    p.ready();
    p.change("k: {kafka: {pools: null}}");
    p.ready();
    p.step("k.pool.old", "Retained");

    // Moving to another Kafka removes no pool from this one.
    s.create_secret("login", "{password: one, ca.crt: two}");
    p.change("k: {kafka: {brokers: null, external: {bootstrapServers: 'kafka.example.com:9093', secretName: login}}}");
    p.ready();
    p.step("k.pool.brokers", "Retained");
}

#[test]
fn a_renamed_database_needs_renamed_from_or_approval() {
    let s = Scenario::start();
    let spec = |name: &str, more: &str| {
        format!(
            "components:
             - {{name: {name}, {more} postgres: {{storage: 1Gi}}}}
             - {{name: web, app: {{image: web, env: {{DSN: '${{{name}.uri}}'}}}}}}"
        )
    };
    let p = s.platform("p", &spec("db", ""));
    p.ready();
    let (cluster, pod, web) = (s.get("Cluster/p-db"), s.get("Pod/p-db-1"), s.get("Deployment/p-web"));

    let mark = s.mark();
    p.replace(&spec("main", ""));
    assert_mentions(&because(&p, "DataReplaced"), &["Cluster p-main", "Cluster p-db", "renamedFrom: db"]);
    s.writes().since(mark).to_children().assert_none();

    p.replace(&spec("main", "renamedFrom: db,"));
    p.ready();
    assert_eq!(s.names("Cluster"), ["p-db"]);
    assert_eq!([s.get("Cluster/p-db").uid(), s.get("Pod/p-db-1").uid()], [cluster.uid(), pod.uid()]);
    assert_eq!(s.get("Deployment/p-web")["spec"], web["spec"]);

    // Dropping `renamedFrom` later is the same mistake.
    p.replace(&spec("main", ""));
    p.annotate("approve", &token(&p, "main.cluster"));
    p.ready();
    p.step("main.cluster@p-db", "Retained");
    assert_eq!(s.names("Cluster"), ["p-db", "p-main"]);
}

#[test]
fn a_kafka_is_not_made_anew_over_the_volumes_of_an_earlier_one() {
    let s = Scenario::start();
    let spec = "components: [{name: k, kafka: {storage: 1Gi}}]";
    let p = s.platform("p", spec);
    p.ready();
    p.delete();
    p.gone();
    s.kubectl("delete kafkas,kafkanodepools --all").ok();
    s.until("the brokers to go", &|| s.list("Pod").is_empty());

    let mark = s.mark();
    let p = s.platform("p", spec);
    let message = because(&p, "OldClaims");
    assert_mentions(&message, &["data-p-k-", "status.clusterId"]);
    s.writes().since(mark).to_children().assert_none();
    s.kubectl(message.split_once("To start empty: kubectl").expect(&message).1).ok();
    p.ready();
}

#[test]
fn an_immutable_field_is_reported_or_recreated_but_retain_outranks_recreate() {
    let s = Scenario::start();
    let config = "resource: {apiVersion: v1, kind: ConfigMap, immutable: true, data: {size: '1'}}";
    let p = s.platform(
        "p",
        &format!(
            "components:
             - {{name: plain, {config}}}
             - {{name: again, recreate: true, {config}}}
             - {{name: kept, recreate: true, deletionPolicy: Retain, {config}}}"
        ),
    );
    p.ready();
    let change = "{resource: {data: {size: '2'}}}";
    p.change(&format!("{{plain: {change}, again: {change}, kept: {change}}}"));
    s.wait("ConfigMap/p-again", &|config| config["data"]["size"] == "2");
    p.step("again.object", "Ready");
    p.event(&["Recreating", "p-again"]);
    for step in ["plain.object", "kept.object"] {
        assert_eq!(p.step_says(step, "Failed", "recreate: true").condition("Ready")["reason"], "ImmutableField");
    }
    assert_eq!(s.writes().to_children().filter(&|write| write.verb == "delete").objects(), ["ConfigMap/p-again"]);

    p.change("{plain: {recreate: true}, kept: {resource: {data: {size: '1'}}}}");
    p.ready();
    assert_eq!(s.get("ConfigMap/p-plain")["data"]["size"], "2");
}
