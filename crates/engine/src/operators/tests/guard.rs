use serde_json::{Value, json};

use crate::guard::{Objection, check, check_removal};
use crate::kinds;
use crate::kube::Object;
use crate::operators::tests::readiness::{
    Blind, condition, conditions, kafka, named, object, patched, postgres, world,
};

#[track_caller]
fn assert_says(outcome: Result<(), Objection>, words: &str, case: &dyn std::fmt::Debug) {
    let said = match outcome {
        Ok(()) => "allowed".to_owned(),
        Err(Objection::Refused { reason, message }) => format!("{reason}: {message}"),
        Err(Objection::Unknown) => "unknown".to_owned(),
    };
    assert!(said.starts_with(words), "{case:?}\nsaid: {said}\nexpected: {words}");
}

/// Each case is an edit of one object's spec, patches to the world, and how the answer starts.
#[track_caller]
fn expect(objects: Vec<Value>, name: &str, cases: &[(Value, Value, &str)]) {
    for case @ (edit, patches, words) in cases {
        let view = world(objects.clone(), patches);
        let live = named(&view, name);
        assert_says(check(&patched(live.json.clone(), json!({"spec": edit})), Some(&live), &view), words, case);
    }
}

#[test]
#[rustfmt::skip]
fn volumes_of_a_cluster() {
    let size = |size| json!({"storage": {"size": size}});
    let class = |class| json!({"storage": {"storageClass": class}});
    let rigid = json!({"fast": {"allowVolumeExpansion": null}});
    expect(postgres(), "db", &[
        (size("10240Mi"), rigid.clone(), "allowed"),
        (size("10G"), json!({}), "StorageShrink: spec.storage.size cannot shrink from 10Gi to 10G. Keep 10Gi, or restore"),
        (size("20Gi"), json!({}), "allowed"),
        (size("20Gi"), rigid, "StorageNotExpandable: spec.storage.size cannot grow from 10Gi to 20Gi: StorageClass fast does not set"),
        (size("20Gi"), json!({"fast": null}), "StorageNotExpandable"),
        (json!({"walStorage": {"size": "1Gi"}}), json!({}), "allowed"),
        (json!({"walStorage": {"size": "1Gi"}}), json!({"db": {"spec": {"walStorage": {"size": "2Gi"}}}}), "StorageShrink: spec.walStorage"),
        (class("slow"), json!({}), "StorageClassChange: spec.storage.storageClass cannot change from fast to slow"),
        (class("fast"), json!({}), "allowed"),
        (class("slow"), json!({"data": {"status": {"phase": "Pending"}}}), "allowed"),
    ]);
    expect(postgres(), "data", &[
        (json!({"resources": {"requests": {"storage": "1Gi"}}}), json!({}), "StorageShrink: spec.resources.requests.storage"),
        (json!({"resources": {"requests": {"storage": "1Ti"}}}), json!({}), "allowed"),
    ]);
}

#[test]
#[rustfmt::skip]
fn versions_and_bootstrap_of_a_cluster() {
    let image = |image| json!({"imageName": image});
    let initdb = |initdb| json!({"bootstrap": {"initdb": initdb}});
    expect(postgres(), "db", &[
        (image("pg:16.1"), json!({}), "allowed"),
        (image("pg:17"), json!({}), "allowed"),
        (image("host:5000/pg@sha256:15ab"), json!({}), "allowed"),
        (image("host:5000/pg:15.8-bookworm@sha256:ab"), json!({}), "MajorDowngrade: spec.imageName cannot go from PostgreSQL 16 to 15"),
        (json!({"imageCatalogRef": {"major": 15}}), json!({}), "MajorDowngrade: spec.imageCatalogRef.major"),
        (image("pg:15"), json!({"db": {"status": {"pgDataImageInfo": null}}}), "MajorDowngrade"),
        // The newer image never ran: the data is still that of 16, or there is none.
        (image("pg:16.4"), json!({"db": {"spec": image("pg:71"), "status": {"image": "pg:71"}}}), "allowed"),
        (image("pg:15"), json!({"db": {"status": {"currentPrimary": null}}}), "allowed"),
        (initdb(json!({"database": "shop"})), json!({}), "BootstrapChange: spec.bootstrap.initdb.database cannot change from app to shop"),
        (initdb(json!({"owner": "shop"})), json!({}), "BootstrapChange: spec.bootstrap.initdb.owner"),
        (json!({"bootstrap": {"initdb": null, "recovery": {}}}), json!({}), "BootstrapChange"),
        (json!({"bootstrap": null}), json!({}), "allowed"),
    ]);
}

#[test]
#[rustfmt::skip]
fn pools() {
    let storage = |storage| json!({"storage": storage});
    let disks = |ids: &[u8]| {
        let disks: Vec<_> = ids.iter().map(|id| json!({"id": id, "type": "persistent-claim", "size": "1Gi"})).collect();
        storage(json!({"type": "jbod", "size": null, "volumes": disks}))
    };
    let refused = json!({
        "brokers": patched(json!({"spec": storage(json!({"class": "slow"}))}), conditions(&[condition("Warning", "True", "KafkaStorage")])),
        "k-brokers": {"metadata": {"annotations": {"strimzi.io/storage": r#"{"type":"persistent-claim","size":"10Gi","class":"fast"}"#}}},
    });
    expect(kafka(), "brokers", &[
        (json!({"replicas": 3}), json!({}), "allowed"),
        (json!({"roles": ["broker", "controller"]}), json!({}), "ControllerChange: spec.roles cannot change from [broker] to [broker, controller]"),
        (storage(json!({"size": "20Gi"})), json!({}), "allowed"),
        (storage(json!({"size": "20Gi"})), json!({"fast": null}), "StorageNotExpandable"),
        (storage(json!({"deleteClaim": true})), json!({}), "allowed"),
        (storage(json!({"class": "slow"})), json!({}), "StorageClassChange: spec.storage.class cannot change from fast to slow"),
        (storage(json!({"class": "fast"})), refused.clone(), "allowed"),
        (storage(json!({"class": "fast", "size": "1Gi"})), refused, "StorageShrink"),
        (storage(json!({"type": "ephemeral"})), json!({}), "StorageTypeChange"),
        (disks(&[0, 1, 2]), json!({"brokers": {"spec": disks(&[0, 1])}}), "allowed"),
        (disks(&[0]), json!({"brokers": {"spec": disks(&[0, 1])}}), "VolumeRemoval: spec.storage.volumes[id=1]"),
    ]);
    expect(kafka(), "quorum", &[
        (json!({"replicas": 3}), json!({}), "ControllerChange: spec.replicas of a controller pool cannot change from 1 to 3"),
        (json!({"replicas": 3}), json!({"quorum": {"status": null}}), "allowed"),
        (json!({"roles": ["broker"]}), json!({}), "ControllerChange"),
    ]);
}

#[test]
#[rustfmt::skip]
fn topics_and_versions() {
    let refused = |spec| json!({"orders": patched(json!({"spec": spec}), conditions(&[condition("Ready", "False", "NotSupported")]))});
    let unreachable = json!({"orders": conditions(&[condition("Ready", "False", "KafkaError")])});
    expect(kafka(), "orders", &[
        (json!({"partitions": 12}), json!({}), "allowed"),
        (json!({"partitions": 3}), json!({}), "FewerPartitions: spec.partitions cannot go down from 6 to 3"),
        (json!({"partitions": 3}), unreachable, "FewerPartitions"),
        (json!({"partitions": 3}), json!({"orders": {"status": null}}), "allowed"),
        (json!({"replicas": 1}), json!({}), "TopicReplicasChange: spec.replicas of a topic cannot change from 3 to 1"),
        (json!({"replicas": 1}), json!({"k": {"spec": {"cruiseControl": {}}}}), "allowed"),
        (json!({"replicas": 3}), refused(json!({"replicas": 1})), "allowed"),
        (json!({"topicName": "orders"}), json!({}), "allowed"),
        (json!({"topicName": "sales"}), json!({}), "TopicRename: spec.topicName cannot change from orders to sales"),
        (json!({"topicName": "orders"}), refused(json!({"topicName": "sales"})), "allowed"),
    ]);
    let version = |version| json!({"kafka": {"version": version}});
    expect(kafka(), "k", &[
        (version("4.10.0"), json!({}), "allowed"),
        (version("4.2.0"), json!({}), "allowed"),
        (version("4.1.9"), json!({}), "KafkaDowngrade: spec.kafka.version cannot go from 4.3.1 to 4.1.9"),
    ]);
}

#[test]
fn creations() {
    let pool = |name, role| {
        let rest = json!({"metadata": {"labels": {"strimzi.io/cluster": "k"}}, "spec": {"roles": [role]}});
        object(kinds::KAFKA_NODE_POOL, name, rest)
    };
    let new = object(kinds::KAFKA, "k", json!({}));
    let paused =
        patched(new.clone(), json!({"metadata": {"annotations": {"strimzi.io/pause-reconciliation": "true"}}}));
    let only_claims = json!({"k": null, "brokers": null, "quorum": null});
    let first_time = json!({
        "k": null, "brokers": null, "quorum": {"status": null}, "data-k-brokers-0": null, "data-k-quorum-1": null,
    });
    for case @ (desired, patches, words) in &[
        (pool("more", "broker"), json!({}), "allowed"),
        (pool("more", "controller"), json!({}), "ControllerChange"),
        (pool("more", "controller"), first_time.clone(), "allowed"),
        (pool("quorum", "controller"), json!({"quorum": null}), "allowed"),
        (pool("quorum", "controller"), only_claims.clone(), "OldClaims: claim data-k-quorum-1"),
        (new.clone(), first_time, "allowed"),
        (new.clone(), json!({"k": null}), "allowed"),
        (new, only_claims.clone(), "OldClaims"),
        (paused, only_claims, "allowed"),
    ] {
        assert_says(check(desired, None, &world(kafka(), patches)), words, case);
    }
}

#[test]
fn removals() {
    let emptied = json!({"brokers": {"status": {"nodeIds": []}}, "k-brokers": {"spec": {"pods": []}}});
    for case @ (name, patches, words) in &[
        ("brokers", json!({}), "PoolNotEmpty"),
        ("brokers", json!({"brokers": {"status": null}}), "PoolNotEmpty"),
        ("brokers", emptied, "allowed"),
        ("quorum", json!({}), "ControllerChange"),
        ("orders", json!({}), "allowed"),
    ] {
        let view = world(kafka(), patches);
        assert_says(check_removal(&named(&view, name), &view), words, case);
    }
}

#[test]
fn a_risky_change_waits_for_the_view_and_no_other_asks_it() {
    let blind = Blind::default();
    for live in [postgres(), kafka()].concat() {
        assert_eq!(check(&live, Some(&live.clone().into()), &blind), Ok(()));
    }
    assert_eq!(blind.0.get(), 0);

    let live = Object::from(postgres().remove(0));
    let grown = patched(live.json.clone(), json!({"spec": {"storage": {"size": "1Ti"}}}));
    assert_eq!(check(&grown, Some(&live), &blind), Err(Objection::Unknown));
    assert_eq!(check(&kafka()[0], None, &blind), Err(Objection::Unknown));
}
