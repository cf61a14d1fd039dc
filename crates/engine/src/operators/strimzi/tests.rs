use platform_api::names::NUDGE;
use serde_json::json;

use super::*;
use crate::kube::{FixedView, at};
use crate::model::State::{Failed, Progressing, Ready};
use crate::model::{Remedy, fill};
use crate::operators::testing::*;

#[test]
fn a_kafka_needs_every_proof() {
    let warned = |reason| conditions(&[condition("Warning", "True", reason), condition("Ready", "True", "")]);
    let not_ready = |reason| conditions(&[condition("NotReady", "True", reason)]);
    let grown = json!({"spec": {"storage": {"size": "20Gi"}}});
    let emptied = json!({"spec": {"replicas": 0}});
    let rebalancing =
        |state| patched(warned("ScaleDownPreventionCheck"), json!({"status": {"autoRebalance": {"state": state}}}));
    let invalid = not_ready("InvalidConfigurationException");
    #[rustfmt::skip]
    expect_verdicts(kafka(), "k", &[
        (json!({}), Ready, "1/1 brokers"),
        (json!({"k": annotated("strimzi.io/pause-reconciliation", "true")}), Progressing, "Paused"),
        (json!({"k": warned("KafkaStorage")}), Ready, ""),
        (json!({"k": warned("MetadataUpdateFailed")}), Failed, "MetadataUpdateFailed"),
        (json!({"k": not_ready("StrimziTimeoutException")}), Progressing, "StrimziTimeoutException"),
        (json!({"k": invalid}), Failed, "InvalidConfigurationException"),
        (json!({"k": patched(invalid.clone(), json!({"metadata": {"generation": 3}}))}), Progressing, "finish its pass"),
        (json!({"k": invalid, "brokers": null, "quorum": null}), Progressing, "NoPools"),
        (json!({"k": not_ready("UnsupportedKafkaVersionException")}), Failed, "set the Kafka's version"),
        (json!({"brokers": emptied, "k": rebalancing("Idle")}), Failed, "move the partitions off first"),
        (json!({"brokers": emptied, "k": rebalancing("RebalanceOnScaleDown")}), Progressing, "Moving partitions off"),
        (json!({"brokers": null}), Progressing, "change of pools"),
        (json!({"k": {"spec": {"kafka": {"version": "4.4.0"}}}}), Progressing, "Kafka 4.4.0"),
        (json!({"k": {"spec": {"kafka": {"metadataVersion": "4.2"}}}}), Ready, ""),
        (json!({"k": {"spec": {"kafka": {"metadataVersion": "4.3"}}}}), Progressing, "metadata version 4.3"),
        (json!({"k-brokers": {"status": {"currentPods": 0}}}), Progressing, "Rolling pool brokers (0/1 nodes)"),
        (json!({"brokers": grown}), Progressing, "Growing claim data-k-brokers-0"),
        (json!({"brokers": grown, "k": warned("PvcResizingWarning")}), Failed, "PvcResizingWarning"),
        (json!({"data-k-brokers-0": conditions(&[condition("FileSystemResizePending", "True", "")])}), Progressing, "Resizing"),
        // The claim was left behind by a scale-down.
        (json!({"brokers": patched(grown.clone(), json!({"status": {"nodeIds": [5]}}))}), Ready, ""),
    ]);
    #[rustfmt::skip]
    expect_verdicts(kafka(), "brokers", &[
        (json!({}), Ready, "1/1 nodes"),
        (json!({"k-quorum": {"status": {"readyPods": 0}}}), Ready, ""),
        (json!({"k": null}), Progressing, "NoKafka"),
        (json!({"brokers": {"metadata": {"labels": null}}}), Failed, "strimzi.io/cluster"),
    ]);
    #[rustfmt::skip]
    expect_verdicts(kafka(), "orders", &[
        (json!({"orders": conditions(&[condition("Ready", "False", "KafkaError")])}), Progressing, "KafkaError"),
        (json!({"orders": conditions(&[condition("Unmanaged", "True", "")])}), Progressing, "Unmanaged"),
        (json!({"orders": {"status": {"replicasChange": {"state": "ongoing"}}}}), Progressing, "replicas"),
    ]);
}

#[test]
fn a_nudge_is_offered_until_the_generation_is_observed() {
    let edited = json!({"metadata": {"generation": 3}});
    let remedy = |patch: Value| {
        let view = world(kafka(), &json!({"k": patch}));
        judge(&named(&view, "k"), &view).remedy
    };
    let Some(Remedy::Nudge { token }) = remedy(edited.clone()) else { panic!("no nudge") };
    let nudged = patched(edited, annotated(NUDGE, &token));
    assert_eq!(remedy(nudged.clone()), Some(Remedy::Nudge { token }));
    assert_eq!(remedy(patched(nudged, json!({"status": {"observedGeneration": 3}}))), None);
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
    expect_checks(kafka(), "brokers", &[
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
    expect_checks(kafka(), "quorum", &[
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
    expect_checks(kafka(), "orders", &[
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
    expect_checks(kafka(), "k", &[
        (version("4.10.0"), json!({}), "allowed"),
        (version("4.2.0"), json!({}), "allowed"),
        (version("4.1.9"), json!({}), "KafkaDowngrade: spec.kafka.version cannot go from 4.3.1 to 4.1.9"),
    ]);
}

#[test]
fn creations() {
    let pool = |name, role| {
        let rest = json!({"metadata": {"labels": {"strimzi.io/cluster": "k"}}, "spec": {"roles": [role]}});
        object(KAFKA_NODE_POOL, name, rest)
    };
    let new = object(KAFKA, "k", json!({}));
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
fn strimzi_gets_a_node_selector_as_affinity_and_no_new_parts() {
    let view = FixedView::default();
    let required = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
    let tier = json!({"key": "tier", "operator": "In", "values": ["data"]});

    let (spec, left_out) = configured(KAFKA, json!({"kafka": {}, "entityOperator": {"topicOperator": {}}}), &view);
    for pod in ["/kafka/template/pod", "/entityOperator/template/pod"] {
        assert_eq!(*at(at(&spec, pod), required), json!([{"matchExpressions": [tier]}]));
        assert_eq!(at(&spec, pod)["imagePullSecrets"], json!([{"name": "pull"}]));
    }
    assert_eq!(*at(&spec, "/kafka/template/kafkaContainer/securityContext/privileged"), false);
    assert!(spec["cruiseControl"].is_null() && spec["entityOperator"]["userOperator"].is_null());
    assert_eq!(left_out.len(), 2, "{left_out:?}");

    assert_eq!(configured(KAFKA_NODE_POOL, json!({"replicas": 1}), &view).0, json!({"replicas": 1}));
    let mut pod = Value::Null;
    fill(
        &mut pod,
        required,
        &json!([{"matchExpressions": [{"key": "zone"}]}, {"matchExpressions": [{"key": "tier"}]}]),
    );
    let (spec, _) = configured(KAFKA_NODE_POOL, json!({"template": {"pod": pod}}), &view);
    let expected = json!([{"matchExpressions": [{"key": "zone"}, tier]}, {"matchExpressions": [{"key": "tier"}]}]);
    assert_eq!(*at(&spec["template"]["pod"], required), expected);
}

const CLAIM: &str = "data-k-brokers-0";

#[test]
fn a_pool_may_be_removed_with_its_kafka() {
    let view = world(kafka(), &json!({}));
    assert_eq!(Strimzi.check_removal(&named(&view, "quorum"), &[named(&view, "k").key()], &view), Ok(()));
}

#[test]
fn before_a_kafka_is_deleted_strimzi_is_told_to_delete_the_claims_of_its_pools() {
    let storage = |storage: Value| json!({"spec": {"storage": storage}});
    let patch = |value: Value| format!("patch brokers {}", storage(value));
    let marked = storage(json!({"deleteClaim": true}));
    let jbod = |disk: Value| json!({"type": "jbod", "volumes": [disk, {"type": "ephemeral"}]});
    let disk = json!({"type": "persistent-claim"});
    let as_jbod = storage(patched(json!({}), jbod(disk.clone())));
    let marked_jbod = patched(json!({"size": "10Gi"}), jbod(patched(disk, json!({"deleteClaim": true}))));
    for (patches, expected) in [
        (json!({}), patch(json!({"type": "persistent-claim", "size": "10Gi", "deleteClaim": true}))),
        (json!({"brokers": as_jbod}), patch(marked_jbod)),
        (json!({"brokers": marked}), "wait 30s for brokers".into()),
        (json!({"brokers": marked, CLAIM: owned()}), String::new()),
        (json!({"brokers": {"metadata": {"labels": {CLUSTER_LABEL: "other"}}}}), String::new()),
    ] {
        let view = world(kafka(), &patches);
        let leaving = |kind: &Kind| (*kind == KAFKA_NODE_POOL).then(|| vec![named(&view, "brokers")]);
        assert_eq!(described(Strimzi.before_delete(&named(&view, "k"), &leaving, &view)), expected, "{patches}");
    }
    let view = world(kafka(), &json!({}));
    assert_eq!(described(Strimzi.before_delete(&named(&view, "k"), &|_| Some(Vec::new()), &view)), "");
    assert_eq!(described(Strimzi.before_delete(&named(&view, "k"), &|_| None, &view)), "unknown KafkaNodePool");
}

#[test]
fn a_pool_takes_its_own_claims_with_it_and_no_others() {
    let pool = object(KAFKA_NODE_POOL, "k-pool", json!({"metadata": {"labels": {CLUSTER_LABEL: "k"}}})).into();
    let owner =
        json!({"apiVersion": "kafka.strimzi.io/v1", "kind": "KafkaNodePool", "name": "k-pool", "uid": "uid-k-pool"});
    let adopt = format!("patch c {}", json!({"metadata": {"ownerReferences": [owner]}}));
    let cleanups = |view: &dyn View| {
        [Strimzi.before_delete(&pool, &|_| None, view), Strimzi.after_delete(&pool.key(), view)].map(described)
    };
    for (patch, before, after) in [
        (json!({}), &*adopt, "delete c"),
        (owned(), "", "wait for c"),
        (terminating(), "", "wait for c"),
        (json!({"metadata": {"labels": {CLUSTER_LABEL: "earlier"}}}), "", ""),
        (json!({"metadata": {"labels": {POOL_LABEL: "k-other"}}}), "", ""),
    ] {
        let claim = claim("c", json!({CLUSTER_LABEL: "k", POOL_LABEL: "k-pool"}));
        assert_eq!(cleanups(&world(vec![claim], &json!({"c": patch}))), [before, after], "{patch}");
    }
    assert_eq!(cleanups(&Blind::default()), ["unknown PersistentVolumeClaim"; 2]);
}
