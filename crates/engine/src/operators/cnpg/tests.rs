use platform_api::PlatformSpec;
use serde_json::json;

use super::backup::backup_health;
use super::*;
use crate::kube::FixedView;
use crate::model::State::{Failed, Progressing, Ready};
use crate::model::{Remedy, SETTLE};
use crate::operators::testing::*;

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
    expect_verdicts(postgres(), "db", &[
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
    expect_verdicts(postgres(), "db", &[(json!({"db-1": broken("pg:bad")}), Failed, "delete that pod")]);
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
#[rustfmt::skip]
fn poolers_and_schedules() {
    let stamp = |hash| json!({"spec": {"template": {"metadata": {"annotations": {SPEC_HASH: hash}}}}});
    let labels = json!({"metadata": {"labels": {"cnpg.io/poolerName": "p"}}});
    for (pooler, state) in [
        (stamp("a"), Ready),
        (stamp("b"), Progressing),
        (json!({"spec": {"instances": 3}}), Progressing),
        (json!({"status": {"phase": "failed"}}), Failed),
    ] {
        let deployment = object(kinds::DEPLOYMENT, "p", patched(patched(rolled_out(), stamp("a")), labels.clone()));
        let verdict = judge(&object(POOLER, "p", pooler.clone()).into(), &FixedView::from_iter([deployment]));
        assert_eq!(verdict.state, state, "{pooler}");
        assert!(state != Ready || verdict.settle.is_some());
    }
    alone(SCHEDULED_BACKUP, json!({}), &[
        (json!({}), Progressing, "NoStatus"),
        (json!({"spec": {"suspend": true}}), Ready, "Suspended"),
        (json!({"status": {"lastCheckTime": BORN}}), Ready, "Scheduled"),
        (json!({"status": {"lastCheckTime": BORN, "error": "bad schedule"}}), Failed, "bad schedule"),
    ]);
}

#[test]
#[rustfmt::skip]
fn volumes_of_a_cluster() {
    let size = |size| json!({"storage": {"size": size}});
    let class = |class| json!({"storage": {"storageClass": class}});
    let rigid = json!({"fast": {"allowVolumeExpansion": null}});
    expect_checks(postgres(), "db", &[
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
    expect_checks(postgres(), "data", &[
        (json!({"resources": {"requests": {"storage": "1Gi"}}}), json!({}), "StorageShrink: spec.resources.requests.storage"),
        (json!({"resources": {"requests": {"storage": "1Ti"}}}), json!({}), "allowed"),
    ]);
}

#[test]
#[rustfmt::skip]
fn versions_and_bootstrap_of_a_cluster() {
    let image = |image| json!({"imageName": image});
    let initdb = |initdb| json!({"bootstrap": {"initdb": initdb}});
    expect_checks(postgres(), "db", &[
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
fn a_cluster_gets_what_its_schema_has_a_place_for() {
    let open = json!({"x-kubernetes-preserve-unknown-fields": true});
    let mut view = FixedView::default();
    view.set_schema(CLUSTER, "v1", json!({"properties": {"spec": open}}));
    let expected = json!({
        "imageName": "mirror/ghcr/pg:17",
        "imagePullSecrets": [{"name": "pull"}],
        "affinity": {
            "nodeSelector": {"tier": "data"}, "tolerations": [{"key": "a"}, {"key": "b"}], "additionalPodAntiAffinity": {"x": 1},
        },
        "priorityClassName": "high",
        "podSecurityContext": {"runAsUser": 1, "fsGroup": 1},
        "securityContext": {"privileged": false},
    });
    assert_eq!(configured(CLUSTER, json!({"imageName": "ghcr.io/pg:17"}), &view), (expected, vec![]));

    let older = json!({"properties": {"imagePullSecrets": {}, "affinity": open, "priorityClassName": {}}});
    view.set_schema(CLUSTER, "v1", json!({"properties": {"spec": older}}));
    let (spec, left_out) = configured(CLUSTER, json!({}), &view);
    assert_eq!(Vec::from_iter(spec.as_object().unwrap().keys()), ["affinity", "imagePullSecrets", "priorityClassName"]);
    let expected = [
        "podDefaults.securityContext (the served schema has no spec.podSecurityContext)",
        "podDefaults.containerSecurityContext (the served schema has no spec.securityContext)",
        "imageMirrors (the operator picks the image unless spec.imageName is set)",
    ];
    assert_eq!(left_out, expected);
    assert_eq!(configured(CLUSTER, json!({}), &FixedView::default()).0, spec);
}

#[test]
fn a_pooler_gets_the_container_list_that_its_schema_requires() {
    let only_secrets = PlatformSpec { image_pull_secrets: settings().image_pull_secrets, ..Default::default() };
    let mut pooler = object(POOLER, "p", json!({}));
    assert_eq!(configure(&mut pooler, &only_secrets, &FixedView::default()), Some(vec![]));
    assert_eq!(
        pooler["spec"],
        json!({"template": {"spec": {"containers": [], "imagePullSecrets": [{"name": "pull"}]}}})
    );

    let (spec, _) = configured(POOLER, json!({}), &FixedView::default());
    let containers = json!([{"name": "pgbouncer", "securityContext": {"privileged": false}}]);
    assert_eq!(spec["template"]["spec"]["containers"], containers);
}

#[test]
#[rustfmt::skip]
fn a_cluster_that_its_operator_has_halted() {
    let plugin = |store: &str| json!({"spec": {"plugins": [{"name": BARMAN, "parameters": {"barmanObjectName": store}}]}});
    let phase = |phase: &str| json!({"status": {"phase": phase, "phaseReason": "Unknown plugin: 'barman'"}});
    let objects = vec![
        object(CLUSTER, "db", patched(plugin("store"), json!({"status": {"image": "postgres:17"}}))),
        object(OBJECT_STORE, "store", json!({})),
    ];
    expect_causes(objects, "db", &[
        (json!({}), 60, "none"),
        (json!({"db": plugin("gone")}), 0, "ObjectStoreMissing: CloudNativePG has halted Cluster db: ObjectStore gone does not exist"),
        (json!({"db": phase("Setting up primary")}), 60, "none"),
        (json!({"db": phase("Cluster cannot proceed to reconciliation due to an unknown plugin being required")}), 0, "PluginUnavailable: CloudNativePG has halted Cluster db: Unknown plugin: 'barman'"),
        (json!({"db": phase("Cluster cannot proceed to reconciliation due to an error while interacting with plugins")}), 0, "PluginUnavailable"),
    ]);
}

fn cluster(spec: &Value) -> Value {
    json!({"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "metadata": {"namespace": "ns"}, "spec": spec})
}

#[test]
fn only_what_a_spec_adds_and_the_operator_reads_is_needed() {
    let plugin = |store: &str| json!({"name": BARMAN, "parameters": {"barmanObjectName": store}});
    let archives = |store| json!({"plugins": [plugin(store)]});
    let external = json!([{"name": "old", "plugin": plugin("a")}, {"name": "other", "plugin": plugin("b")}]);
    let from_backup = json!({"bootstrap": {"recovery": {"backup": {"name": "base"}}}});
    let (mut disabled, mut foreign) = (archives("a"), archives("a"));
    disabled["plugins"][0]["enabled"] = false.into();
    foreign["plugins"][0]["name"] = "other.example.com".into();
    for (spec, live, needed) in [
        (json!({}), None, ""),
        (archives("a"), None, "ObjectStore a"),
        (archives("a"), Some(json!({})), "ObjectStore a"),
        (archives("a"), Some(archives("b")), "ObjectStore a"),
        (archives("a"), Some(archives("a")), ""),
        (archives("a"), Some(disabled.clone()), "ObjectStore a"),
        (archives(""), None, ""),
        (disabled, None, ""),
        (foreign, None, ""),
        (json!({"externalClusters": external}), None, ""),
        (json!({"externalClusters": external, "bootstrap": {"recovery": {"source": "old"}}}), None, "ObjectStore a"),
        (json!({"externalClusters": external, "replica": {"source": "other"}}), None, "ObjectStore b"),
        (from_backup.clone(), None, "Backup base"),
        (from_backup.clone(), Some(from_backup), ""),
    ] {
        let found = CloudNativePg.prerequisites(&cluster(&spec), live.as_ref().map(|it| cluster(it).into()).as_ref());
        assert_eq!(found.iter().map(|it| it.key.to_string()).collect::<String>(), needed, "{spec} over {live:?}");
        assert!(found.iter().all(|it| it.key.namespace == "ns"));
    }
}

#[test]
fn adoption_may_not_remove_instances() {
    let live = Object::from(postgres().remove(0));
    for (instances, words) in [
        (
            json!(1),
            "AdoptionShrinks: adopting Cluster db would take it from 2 instances to 1; adopt it with instances: 2",
        ),
        (json!(2), "allowed"),
        (json!(3), "allowed"),
        (json!(null), "allowed"),
    ] {
        let desired = patched(live.json.clone(), json!({"spec": {"instances": instances}}));
        assert_says(CloudNativePg.check_adoption(&desired, &live), words, &instances);
    }
}

#[test]
fn a_deleted_cluster_waits_only_for_the_claims_that_go_with_it() {
    let key = |kind| ObjectKey::new(kind, "ns", "db");
    for (kind, claim, expected) in [
        (CLUSTER, owned(), "wait for data"),
        (CLUSTER, terminating(), "wait for data"),
        (CLUSTER, json!({}), ""),
        (CLUSTER, json!(null), ""),
        (POOLER, owned(), ""),
    ] {
        let view = world(postgres(), &json!({"data": claim}));
        assert_eq!(described(CloudNativePg.after_delete(&key(kind), &view)), expected, "{claim}");
    }
    assert_eq!(
        described(CloudNativePg.after_delete(&key(CLUSTER), &Blind::default())),
        "unknown PersistentVolumeClaim"
    );
}

#[test]
fn a_database_needs_its_cluster_deleted_if_no_primary_can_release_it() {
    let database = object(DATABASE, "orders", json!({"spec": {"cluster": {"name": "db"}}})).into();
    for (cluster, expected) in
        [(json!({}), false), (json!(null), false), (annotated(HIBERNATION, "on"), true), (terminating(), true)]
    {
        let view = world(postgres(), &json!({"db": cluster}));
        assert_eq!(CloudNativePg.needs_dependency_deleted(&database, &view), expected, "{cluster}");
    }
}

#[test]
fn each_kind_hibernates_by_its_own_field() {
    for (kind, change) in [
        (CLUSTER, annotated(HIBERNATION, "on")),
        (POOLER, json!({"spec": {"instances": 0}})),
        (SCHEDULED_BACKUP, json!({"spec": {"suspend": true}})),
    ] {
        assert_eq!(CloudNativePg.traits(&kind).hibernation, Hibernation::StopsLast, "{kind}");
        let before = object(kind, "x", json!({"spec": {"instances": 2}}));
        let mut manifest = before.clone();
        CloudNativePg.hibernate(&mut manifest);
        assert_eq!(manifest, patched(before, change));
    }
    assert_eq!(CloudNativePg.traits(&BACKUP).hibernation, Hibernation::Finishes);
    assert_eq!(CloudNativePg.traits(&DATABASE).hibernation, Hibernation::Unaffected);
}

#[test]
fn a_cluster_has_stopped_once_its_pods_are_gone_and_a_backup_once_it_has_ended() {
    let asked = annotated(HIBERNATION, "on");
    let hibernated = patched(asked.clone(), conditions(&[condition(HIBERNATION, "True", "Hibernated")]));
    let backup = |phase: &str| json!({"b": {"status": {"phase": phase}}});
    for (name, patches, expected) in [
        ("db", json!({}), false),
        ("db", json!({"db": asked, "db-1": null, "db-2": null}), false),
        ("db", json!({"db": hibernated, "db-1": null}), false),
        ("db", json!({"db": hibernated, "db-1": null, "db-2": null}), true),
        ("b", json!({}), false),
        ("b", backup("running"), false),
        ("b", backup("completed"), true),
        ("b", backup("failed"), true),
    ] {
        let view = world([postgres(), vec![object(BACKUP, "b", json!({}))]].concat(), &patches);
        assert_eq!(CloudNativePg.is_stopped(&named(&view, name), &view), expected, "{patches}");
    }
}
