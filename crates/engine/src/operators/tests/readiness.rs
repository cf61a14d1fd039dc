//! What the recordings do not show, and fixtures that the neighbouring modules' tests share.

mod other_kinds;

use std::cell::Cell;
use std::sync::Arc;

use platform_api::names::{NUDGE, POOLS_HASH, SPEC_HASH};
use serde_json::{Value, json};

use crate::fixed_view::FixedView;
use crate::kinds;
use crate::kube::{Object, View, text};
use crate::model::State::{Failed, Progressing, Ready, Unknown};
use crate::model::{Remedy, SETTLE, State};
use crate::object::{Kind, ObjectKey};
use crate::readiness::{backup_health, judge};
use crate::view::{Seen, Selection, Served};

pub const BORN: &str = "2026-01-01T00:00:00Z";

/// A JSON merge patch.
pub fn patched(mut base: Value, patch: Value) -> Value {
    let (Some(fields), Value::Object(changes)) = (base.as_object_mut(), &patch) else { return patch };
    for (name, change) in changes {
        let old = fields.remove(name).unwrap_or_default();
        if !change.is_null() {
            fields.insert(name.clone(), patched(old, change.clone()));
        }
    }
    base
}

pub fn object(kind: Kind, name: &str, rest: Value) -> Value {
    let namespace = if kind == kinds::STORAGE_CLASS { "" } else { "ns" };
    let metadata = json!({
        "name": name, "namespace": namespace, "uid": format!("uid-{name}"), "generation": 2, "creationTimestamp": BORN,
    });
    patched(json!({"apiVersion": kind.api_version("v1"), "kind": kind.name, "metadata": metadata}), rest)
}

pub fn condition(type_: &str, status: &str, reason: &str) -> Value {
    json!({"type": type_, "status": status, "reason": reason})
}

pub fn conditions(list: &[Value]) -> Value {
    json!({"status": {"conditions": list}})
}

/// Some objects, with patches for those of some names. A null patch removes the object.
pub fn world(objects: Vec<Value>, patches: &Value) -> FixedView {
    let objects = objects.into_iter().map(|object| match patches.get(text(&object, "/metadata/name")) {
        Some(patch) => patched(object, patch.clone()),
        None => object,
    });
    objects.filter(Value::is_object).collect()
}

pub fn named(view: &FixedView, name: &str) -> Arc<Object> {
    view.objects().find(|it| it.name() == name).unwrap().clone()
}

fn claim(name: &str, labels: Value) -> Value {
    let rest = json!({
        "metadata": {"labels": labels},
        "spec": {"storageClassName": "fast", "resources": {"requests": {"storage": "10Gi"}}},
        "status": {"phase": "Bound", "capacity": {"storage": "10Gi"}},
    });
    object(kinds::PERSISTENT_VOLUME_CLAIM, name, rest)
}

/// A settled Cluster `db` with pods `db-1` (the primary) and `db-2`, a claim `data` and its class `fast`.
pub fn postgres() -> Vec<Value> {
    let cluster = json!({
        "spec": {
            "instances": 2, "imageName": "pg:16.4", "storage": {"size": "10Gi"}, "resources": {"requests": {"cpu": 0.5}},
            "inheritedMetadata": {"annotations": {SPEC_HASH: "a"}},
            "bootstrap": {"initdb": {"database": "app", "owner": "app"}},
        },
        "status": {
            "phase": "Cluster in healthy state", "conditions": [condition("Ready", "True", "")],
            "instances": 2, "readyInstances": 2, "currentPrimary": "db-1", "targetPrimary": "db-1",
            "image": "pg:16.4", "pgDataImageInfo": {"image": "pg:16.4", "majorVersion": 16},
        },
    });
    let pod = json!({
        "metadata": {"labels": {"cnpg.io/cluster": "db", "cnpg.io/podRole": "instance"}, "annotations": {SPEC_HASH: "a"}},
        "spec": {"containers": [{"name": "postgres", "image": "pg:16.4", "resources": {"requests": {"cpu": "500m"}}}]},
        "status": {"conditions": [condition("Ready", "True", "")]},
    });
    vec![
        object(kinds::CLUSTER, "db", cluster),
        object(kinds::POD, "db-1", pod.clone()),
        object(kinds::POD, "db-2", pod),
        claim("data", json!({"cnpg.io/cluster": "db", "cnpg.io/instanceName": "db-1", "cnpg.io/pvcRole": "PG_DATA"})),
        object(kinds::STORAGE_CLASS, "fast", json!({"allowVolumeExpansion": true})),
    ]
}

/// A settled Kafka `k` with pools `brokers` and `quorum`, a topic `orders` and the class `fast`.
pub fn kafka() -> Vec<Value> {
    let labels = |pool| json!({"strimzi.io/cluster": "k", "strimzi.io/pool-name": pool});
    let pool = |name, role, id| {
        let pool = json!({
            "metadata": {"labels": {"strimzi.io/cluster": "k"}},
            "spec": {"replicas": 1, "roles": [role], "storage": {"type": "persistent-claim", "size": "10Gi"}},
            "status": {"observedGeneration": 2, "replicas": 1, "roles": [role], "nodeIds": [id], "clusterId": "id"},
        });
        let set = json!({
            "metadata": {"labels": labels(name)},
            "spec": {"pods": [{}]},
            "status": {"observedGeneration": 2, "pods": 1, "readyPods": 1, "currentPods": 1},
        });
        [
            object(kinds::KAFKA_NODE_POOL, name, pool),
            object(kinds::STRIMZI_POD_SET, &format!("k-{name}"), set),
            claim(&format!("data-k-{name}-{id}"), labels(name)),
        ]
    };
    let kafka = json!({
        "spec": {"kafka": {
            "version": "4.3.1", "template": {"bootstrapService": {"metadata": {"annotations": {POOLS_HASH: "a"}}}},
        }},
        "status": {
            "observedGeneration": 2, "conditions": [condition("Ready", "True", "")], "clusterId": "id",
            "kafkaNodePools": [{"name": "quorum"}, {"name": "brokers"}],
            "kafkaVersion": "4.3.1", "kafkaMetadataVersion": "4.2-IV1",
        },
    });
    let topic = json!({
        "metadata": {"labels": {"strimzi.io/cluster": "k"}},
        "spec": {"partitions": 6, "replicas": 3},
        "status": {
            "observedGeneration": 2, "topicId": "t", "topicName": "orders", "conditions": [condition("Ready", "True", "")],
        },
    });
    let class = object(kinds::STORAGE_CLASS, "fast", json!({"allowVolumeExpansion": true}));
    let rest = [object(kinds::KAFKA, "k", kafka), object(kinds::KAFKA_TOPIC, "orders", topic), class];
    [rest, pool("brokers", "broker", 0), pool("quorum", "controller", 1)].concat()
}

/// A view that knows nothing yet, and counts the questions.
#[derive(Default)]
pub struct Blind(pub Cell<u32>);

impl Blind {
    fn answer<T>(&self, answer: T) -> T {
        self.0.set(self.0.get() + 1);
        answer
    }
}

impl View for Blind {
    fn served(&self, _: &Kind) -> Served {
        self.answer(Served::Unknown)
    }
    fn child(&self, _: &ObjectKey) -> Seen {
        self.answer(Seen::Unknown)
    }
    fn get(&self, _: &ObjectKey) -> Seen {
        self.answer(Seen::Unknown)
    }
    fn read(&self, _: &ObjectKey) -> Seen {
        self.answer(Seen::Unknown)
    }
    fn select(&self, _: &Selection) -> Option<Vec<Arc<Object>>> {
        self.answer(None)
    }
    fn warnings(&self, _: &Object) -> Option<Vec<Arc<Object>>> {
        self.answer(None)
    }
    fn schema(&self, _: &Kind, _: &str) -> Option<Arc<Value>> {
        self.answer(None)
    }
}

/// Judges one object of a world under each set of patches, and expects words of `reason: message`.
#[track_caller]
fn expect(objects: Vec<Value>, name: &str, cases: &[(Value, State, &str)]) {
    for (patches, state, words) in cases {
        let view = world(objects.clone(), patches);
        let verdict = judge(&named(&view, name), &view);
        let said = format!("{}: {}", verdict.reason, verdict.message);
        assert!(verdict.state == *state && said.contains(words), "{patches}\n{verdict:?}");
    }
}

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

#[test]
fn a_cluster_needs_every_proof() {
    let container =
        |image, resources| json!({"containers": [{"name": "postgres", "image": image, "resources": resources}]});
    let more = json!({"requests": {"cpu": "500m"}, "limits": {"cpu": "1"}});
    let requested = |spec: Value| annotated("cnpg.io/podSpec", &spec.to_string());
    let admitted = patched(
        requested(container("pg:16.4", json!({"requests": {"cpu": "500m"}}))),
        json!({"spec": container("mirror/pg:16.4", json!({}))}),
    );
    let catalog = |major| json!({"db": {"spec": {"imageName": null, "imageCatalogRef": {"major": major}}}});
    #[rustfmt::skip]
    expect(postgres(), "db", &[
        (json!({}), Ready, "2/2 instances, primary db-1"),
        (json!({"db": {"status": null}}), Progressing, "NoStatus"),
        (json!({"db": {"spec": {"instances": 3}, "status": {"phase": "Creating a new replica"}}}), Progressing, "Creating a new replica (2/3 instances)"),
        (json!({"db": {"status": {"phase": "A phase of a later release"}}}), Progressing, "later release"),
        (json!({"db": {"status": {"phase": "Not enough disk space"}}}), Failed, "DiskFull"),
        (json!({"db": {"status": {"targetPrimary": "db-2"}}}), Progressing, "Choosing a primary"),
        (json!({"db": annotated("cnpg.io/fencedInstances", "[\"*\"]")}), Progressing, "Fenced"),
        (json!({"db": annotated("cnpg.io/fencedInstances", "[]")}), Ready, ""),
        (json!({"db": annotated("cnpg.io/reconciliationLoop", "disabled")}), Progressing, "Paused"),
        (json!({"db-2": null}), Progressing, "(1/2 instances)"),
        (json!({"db-2": annotated(SPEC_HASH, "old")}), Progressing, "SpecNotObserved"),
        (json!({"db-2": annotated(SPEC_HASH, "old"), "db": {"spec": {"inheritedMetadata": null}}}), Ready, ""),
        (json!({"db-2": {"spec": container("pg:16.3", more.clone())}}), Progressing, "1/2 instances updated"),
        (json!({"db": {"spec": {"resources": {"requests": {"cpu": 1}}}}}), Progressing, "0/2 instances updated"),
        // A LimitRange added the limit; then the limit was ours and has been taken away; then a webhook was at work.
        (json!({"db-2": {"spec": container("pg:16.4", more.clone())}}), Ready, ""),
        (json!({"db-2": requested(container("pg:16.4", more.clone()))}), Progressing, "1/2 instances updated"),
        (json!({"db-2": admitted}), Ready, ""),
        (catalog(16), Ready, ""),
        (catalog(17), Progressing, "data directory"),
        (json!({"db": {"spec": {"storage": {"size": "10240Mi"}}}}), Ready, ""),
        (json!({"db": {"spec": {"storage": {"size": "11Gi"}}}}), Progressing, "Growing claim data to 11Gi"),
        (json!({"db": {"spec": {"walStorage": {"size": "11Gi"}}}}), Ready, ""),
    ]);
}

#[test]
fn a_new_cluster_gives_its_services_time_to_route() {
    let view = world(postgres(), &json!({"db": {"metadata": {"generation": 1}}}));
    let verdict = judge(&named(&view, "db"), &view);
    assert_eq!((verdict.state, verdict.settle), (Ready, Some(SETTLE)));
}

#[test]
fn only_a_broken_replica_on_a_withdrawn_image_is_deleted() {
    let broken = |image: &str| {
        let status = json!({"name": "postgres", "state": {"waiting": {"reason": "ImagePullBackOff"}}});
        json!({
            "spec": {"containers": [{"name": "postgres", "image": image}]},
            "status": {"conditions": [], "containerStatuses": [status]},
        })
    };
    for (patches, deleted) in [
        (json!({"db-2": broken("pg:bad")}), true),
        (json!({"db-2": broken("pg:16.4")}), false),
        (json!({"db-1": broken("pg:bad")}), false),
        (json!({"db-2": broken("pg:bad"), "db": {"status": {"targetPrimary": "db-2"}}}), false),
        (json!({"db-2": broken("pg:bad"), "db": {"status": {"currentPrimary": null}}}), false),
        (json!({"db-2": broken("pg:bad"), "db": {"status": {"image": "pg:bad"}}}), false),
        (json!({"db-2": broken("pg:bad"), "db": annotated("cnpg.io/fencedInstances", "[\"db-2\"]")}), false),
    ] {
        let view = world(postgres(), &patches);
        let remedy = judge(&named(&view, "db"), &view).remedy;
        assert_eq!(matches!(remedy, Some(Remedy::DeletePod { uid, .. }) if uid == "uid-db-2"), deleted, "{patches}");
    }
    expect(postgres(), "db", &[(json!({"db-1": broken("pg:bad")}), Failed, "delete that pod")]);
}

#[test]
fn backups_have_a_health_of_their_own() {
    let plugin = json!({"plugins": [{"name": "barman-cloud.cloudnative-pg.io", "isWALArchiver": true}]});
    let snapshots = json!({"backup": {"volumeSnapshot": {}}});
    let (done, broken) = (condition("LastBackupSucceeded", "True", ""), condition("ContinuousArchiving", "False", ""));
    for (spec, list, expected) in [
        (&json!({}), vec![broken.clone()], None),
        (&plugin, vec![], Some((Progressing, "NoBackupYet"))),
        (&plugin, vec![done.clone()], Some((Ready, "BackupSucceeded"))),
        (&plugin, vec![done.clone(), broken], Some((Failed, "ArchivingFailing"))),
        (
            &plugin,
            vec![condition("LastBackupSucceeded", "False", "BackupStarted")],
            Some((Progressing, "BackupRunning")),
        ),
        (&snapshots, vec![condition("LastBackupSucceeded", "False", "")], Some((Failed, "LastBackupFailed"))),
    ] {
        let health = backup_health(&json!({"spec": spec, "status": {"conditions": list}}).into());
        assert_eq!(health.as_ref().map(|it| (it.state, &*it.reason)), expected, "{spec} {list:?}");
    }
}

#[test]
fn a_kafka_needs_every_proof() {
    let warned = |reason| conditions(&[condition("Warning", "True", reason), condition("Ready", "True", "")]);
    let not_ready = |reason| conditions(&[condition("NotReady", "True", reason)]);
    let grown = json!({"spec": {"storage": {"size": "20Gi"}}});
    let invalid = not_ready("InvalidConfigurationException");
    #[rustfmt::skip]
    expect(kafka(), "k", &[
        (json!({}), Ready, "1/1 brokers"),
        (json!({"k": annotated("strimzi.io/pause-reconciliation", "true")}), Progressing, "Paused"),
        (json!({"k": warned("KafkaStorage")}), Ready, ""),
        (json!({"k": warned("MetadataUpdateFailed")}), Failed, "MetadataUpdateFailed"),
        (json!({"k": not_ready("StrimziTimeoutException")}), Progressing, "StrimziTimeoutException"),
        (json!({"k": invalid}), Failed, "InvalidConfigurationException"),
        (json!({"k": patched(invalid.clone(), json!({"metadata": {"generation": 3}}))}), Progressing, "finish its pass"),
        (json!({"k": invalid, "brokers": null, "quorum": null}), Progressing, "NoPools"),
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
    expect(kafka(), "brokers", &[
        (json!({}), Ready, "1/1 nodes"),
        (json!({"k-quorum": {"status": {"readyPods": 0}}}), Ready, ""),
        (json!({"k": null}), Progressing, "NoKafka"),
        (json!({"brokers": {"metadata": {"labels": null}}}), Failed, "strimzi.io/cluster"),
    ]);
    #[rustfmt::skip]
    expect(kafka(), "orders", &[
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
fn what_cannot_be_seen_is_unknown() {
    let custom = object(Kind::new("example.com/v1", "Widget"), "w", json!({}));
    let view = world([postgres(), kafka(), vec![custom]].concat(), &json!({}));
    for name in ["db", "k", "brokers", "w"] {
        assert_eq!(judge(&named(&view, name), &Blind::default()).state, Unknown, "{name}");
    }
}

/// Replaces one value somewhere in an object by one of another type or an extreme size.
fn damage(value: &mut Value, random: &mut fastrand::Rng) {
    let mut inner: Vec<_> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if inner.is_empty() || random.u8(..8) == 0 {
        let odd = [json!(null), json!(""), json!("é-"), json!(i64::MAX), json!(i64::MIN), json!([1]), json!({"": {}})];
        *value = random.choice(odd).unwrap();
    } else {
        damage(inner.swap_remove(random.usize(..inner.len())), random);
    }
}

#[test]
fn no_shape_of_object_causes_a_panic() {
    let settings = json!({
        "imagePullSecrets": [{"name": "s"}], "imageMirrors": {"pg": "m"},
        "podDefaults": {"nodeSelector": {"a": "b"}, "containerSecurityContext": {}},
    });
    let settings = serde_json::from_value(settings).unwrap();
    let intact = [postgres(), kafka()].concat();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..400 {
        let mut objects = intact.clone();
        for _ in 0..10 {
            damage(&mut objects[random.usize(..intact.len())], &mut random);
        }
        let view: FixedView = objects.iter().cloned().collect();
        for (mut damaged, intact) in objects.into_iter().zip(&intact) {
            let live = Object::from(damaged.clone());
            assert!(!judge(&live, &view).reason.is_empty());
            let _ = crate::guard::check(intact, Some(&live), &view);
            let _ = crate::guard::check(&damaged, Some(&intact.clone().into()), &view);
            let _ = crate::guard::check_removal(&live, &view);
            crate::diagnose::cause(&live, &view, jiff::Timestamp::MAX);
            crate::pods::configure(&mut damaged, &settings, &view);
        }
    }
}
