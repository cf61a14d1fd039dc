use platform_api::names::PLATFORM;
use serde_json::{Value, json};

use super::never_started;
use crate::kube::{FixedView, Kind, Object, ObjectKey, Seen, Selection, Served, View, kinds};
use crate::model::Reason;
use crate::operators::cnpg::CLUSTER;
use crate::operators::testing::*;

/// A workload `w`, its pending pod `p`, and a claim `c` of the class `fast` that the pod uses.
fn workload(kind: Kind) -> Vec<Value> {
    let labels = json!({PLATFORM: "acme", "app": "w", "batch.kubernetes.io/job-name": "w"});
    let workload = json!({
        "spec": {"selector": {"matchLabels": {"app": "w"}}, "template": {"metadata": {"labels": labels}}},
        "status": {"observedGeneration": 2},
    });
    let container = json!({
        "name": "main", "image": "api:2", "resources": {"limits": {"memory": "64Mi"}},
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}},
    });
    let pod = json!({
        "metadata": {"labels": labels, "ownerReferences": [{"name": "w", "uid": "uid-w"}]},
        "spec": {"containers": [container], "volumes": [{"persistentVolumeClaim": {"claimName": "c"}}]},
        "status": {"phase": "Pending"},
    });
    let claim = json!({"spec": {"storageClassName": "fast"}, "status": {"phase": "Bound"}});
    vec![
        object(kind, "w", workload),
        object(kinds::POD, "p", pod),
        object(kinds::PERSISTENT_VOLUME_CLAIM, "c", claim),
        object(kinds::STORAGE_CLASS, "fast", json!({"provisioner": "csi.example.com"})),
        object(kinds::EVENT, "e", json!({"type": "Warning"})),
    ]
}

fn container(status: Value) -> Value {
    json!({"status": {"containerStatuses": [patched(json!({"name": "main"}), status)]}})
}

fn waiting(reason: &str, message: &str) -> Value {
    container(json!({"state": {"waiting": {"reason": reason, "message": message}}}))
}

fn exit(code: i32, reason: &str) -> Value {
    json!({"terminated": {"exitCode": code, "reason": reason, "message": CANARY}})
}

fn raised(type_: &str, status: &str, reason: &str, message: &str) -> Value {
    conditions(&[patched(condition(type_, status, reason), json!({"message": message}))])
}

fn unschedulable(message: &str) -> Value {
    raised("PodScheduled", "False", "Unschedulable", message)
}

fn event(kind: &str, name: &str, reason: &str, message: &str) -> Value {
    json!({"involvedObject": {"kind": kind, "name": name}, "reason": reason, "message": message})
}

#[test]
#[rustfmt::skip]
fn containers_that_cannot_start_or_stay_up() {
    let config = |message| json!({"p": waiting("CreateContainerConfigError", message)});
    let crashed = |state, last| json!({"p": container(json!({"restartCount": 3, "state": state, "lastState": last}))});
    let (backing_off, running) = (json!({"waiting": {"reason": "CrashLoopBackOff"}}), json!({"running": {"startedAt": BORN}}));
    let crash = "CrashLoop: container main of pod p keeps crashing (exit code 3)";
    let unready = json!({"p": container(json!({"state": running})), "e": event("Pod", "p", "Unhealthy", CANARY)});
    let mount = |message| json!({"e": event("Pod", "p", "FailedMount", message)});
    expect_causes(workload(kinds::DEPLOYMENT), "w", &[
        (json!({"p": waiting("ContainerCreating", "")}), 600, "none"),
        (json!({"p": waiting("ErrImagePull", "api:2: not found")}), 0, "ImagePullFailed: pod p cannot pull image api:2 (not found)"),
        (json!({"p": waiting("ImagePullBackOff", "401 Unauthorized")}), 0, "ImagePullFailed: pod p cannot pull image api:2 (access denied)"),
        (config("couldn't find key uri in Secret ns/db"), 0, "SecretKeyMissing: container main of pod p cannot start: couldn't find key uri"),
        (config("secret \"db\" not found"), 0, "SecretMissing"),
        (config("couldn't find key a in ConfigMap ns/secrets"), 0, "ConfigMapMissing"),
        (config("container has runAsNonRoot and image will run as root"), 0, "ContainerConfigError"),
        (json!({"p": waiting("RunContainerError", CANARY)}), 0, "ContainerCannotRun"),
        (crashed(backing_off.clone(), exit(3, "Error")), 0, crash),
        (crashed(running.clone(), exit(3, "Error")), 2, crash),
        (crashed(exit(3, "Error"), exit(3, "Error")), 0, crash),
        (crashed(backing_off, exit(137, "OOMKilled")), 0, "OutOfMemory: container main of pod p ran out of memory (limit 64Mi)"),
        (crashed(running.clone(), exit(137, "OOMKilled")), 600, "ProbeFailing"),
        (unready.clone(), 20, "none"),
        (unready, 30, "ProbeFailing: container main of pod p runs but fails its readiness probe (GET /healthz on port 8080)"),
        (mount("references non-existent secret key: tls.key"), 20, "none"),
        (mount("references non-existent secret key: tls.key"), 30, "SecretKeyMissing"),
        (mount("timed out"), 30, "PodStuck: pod p cannot start: timed out"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_pod_without_a_node_is_explained_by_its_claim_if_it_can_be() {
    let full = unschedulable("0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3 nodes are available");
    let unbound = json!({"p": unschedulable("pod has unbound immediate PersistentVolumeClaims"), "c": {"status": {"phase": "Pending"}}});
    let with = |more| patched(json!({"p": unbound["p"], "c": unbound["c"]}), more);
    let renamed = |class: Value| with(json!({"c": {"spec": {"storageClassName": class}}}));
    expect_causes(workload(kinds::STATEFUL_SET), "w", &[
        (json!({"p": full}), 1, "none"),
        (json!({"p": full}), 5, "Unschedulable: pod p cannot be scheduled: 0/3 nodes are available: 3 Insufficient cpu"),
        (unbound.clone(), 20, "none"),
        (unbound.clone(), 30, "ClaimUnbound: claim c is not bound: csi.example.com has provided no volume"),
        (with(json!({"e": event("PersistentVolumeClaim", "c", "ProvisioningFailed", "out of\ndisks")})), 30, "ClaimUnbound: claim c is not bound: out of disks"),
        (renamed(json!("fats")), 5, "StorageClassMissing: claim c asks for StorageClass fats"),
        (with(json!({"c": {"spec": {"storageClassName": ""}}})), 5, "none"),
        (json!({"c": {"spec": null, "status": null}}), 5, "StorageClassMissing: claim c names no StorageClass"),
        (with(json!({"p": full, "fast": {"volumeBindingMode": "WaitForFirstConsumer"}})), 60, "Unschedulable"),
    ]);
}

#[test]
#[rustfmt::skip]
fn only_the_workloads_own_current_pods_count() {
    let broken = |labels| patched(waiting("ErrImagePull", ""), json!({"metadata": {"labels": labels, "ownerReferences": null}}));
    let rolling = raised("Progressing", "True", "ReplicaSetUpdated", "ReplicaSet \"w-new\" is progressing.");
    let foreign = json!({"spec": {"template": {"metadata": {"labels": {PLATFORM: null}}}}});
    let bare = patched(rolling.clone(), json!({"spec": {"template": null}}));
    expect_causes(workload(kinds::DEPLOYMENT), "w", &[
        (json!({"p": broken(json!({"app": "other"}))}), 0, "none"),
        (json!({"w": rolling, "p": broken(json!({"pod-template-hash": "old"}))}), 0, "none"),
        (json!({"w": rolling, "p": broken(json!({"pod-template-hash": "new"}))}), 0, "ImagePullFailed"),
        (json!({"w": foreign, "p": broken(json!({PLATFORM: null}))}), 5, "ImagePullFailed"),
        (json!({"w": bare, "p": broken(json!({"pod-template-hash": "new"}))}), 5, "ImagePullFailed"),
    ]);
}

#[test]
#[rustfmt::skip]
fn pods_that_are_refused() {
    let quota = "Error creating: pods \"w-x7\" is forbidden: exceeded quota: small, requested: pods=1";
    let failure = |message| json!({"p": null, "w": raised("ReplicaFailure", "True", "FailedCreate", message)});
    expect_causes(workload(kinds::DEPLOYMENT), "w", &[
        (failure(quota), 0, "QuotaExceeded: Deployment w cannot create pods: exceeded quota: small"),
        (failure("pods \"w\" is forbidden: violates PodSecurity \"restricted:latest\""), 0, "PodSecurityRefused"),
        (failure("Internal error occurred: failed calling webhook \"a.example.com\""), 0, "WebhookDown"),
        (failure("admission webhook \"a.example.com\" denied the request"), 0, "WebhookRefused"),
    ]);
    let refused = event("Job", "w", "FailedCreate", quota);
    expect_causes(workload(kinds::JOB), "w", &[
        (json!({"p": null, "e": refused}), 1, "none"),
        (json!({"p": null, "e": refused}), 5, "QuotaExceeded: Job w"),
        (json!({"p": null, "e": patched(refused.clone(), json!({"involvedObject": {"uid": "earlier"}}))}), 5, "none"),
        (json!({"e": refused}), 60, "none"),
    ]);
    expect_causes(kafka(), "k", &[(json!({"k-brokers": raised("Error", "true", "", quota)}), 0, "QuotaExceeded: StrimziPodSet k-brokers")]);
}

#[test]
#[rustfmt::skip]
fn jobs_that_fail() {
    let failed = |state| patched(container(json!({"state": state})), json!({"status": {"phase": "Failed"}}));
    let gave_up = |reason| raised("Failed", "True", reason, "It ran too long");
    let earlier = patched(failed(exit(1, "Error")), json!({"metadata": {"ownerReferences": [{"name": "w", "uid": "earlier"}]}}));
    expect_causes(workload(kinds::JOB), "w", &[
        (json!({"p": failed(exit(1, "Error"))}), 0, "JobRetrying: container main of pod p exited with code 1"),
        (json!({"p": failed(exit(1, "Error")), "w": gave_up("BackoffLimitExceeded")}), 0, "JobFailed: container main of pod p exited with code 1"),
        (json!({"p": failed(exit(137, "OOMKilled"))}), 0, "OutOfMemory"),
        (json!({"p": failed(exit(143, "Error")), "w": gave_up("DeadlineExceeded")}), 0, "JobFailed: Job w failed: It ran too long"),
        (json!({"p": earlier}), 0, "none"),
    ]);
}

#[test]
#[rustfmt::skip]
fn controllers_that_are_absent() {
    let untouched = json!({"status": null});
    expect_causes(kafka(), "k", &[
        (json!({"k": untouched}), 29, "none"),
        (json!({"k": untouched}), 30, "OperatorNotWatching: no operator has touched Kafka k: Strimzi is not running, or does not watch namespace ns"),
    ]);
    expect_causes(kafka(), "brokers", &[
        (json!({"brokers": untouched}), 60, "none"),
        (json!({"brokers": untouched, "k": untouched}), 60, "OperatorNotWatching"),
    ]);
    let held = json!({"orders": {"metadata": {"deletionTimestamp": BORN, "finalizers": ["example.com/hold"]}}});
    expect_causes(kafka(), "orders", &[
        (json!({"orders": untouched}), 30, "OperatorNotWatching: no operator has touched KafkaTopic orders: Kafka k runs no topicOperator"),
        (held.clone(), 1, "none"),
        (held, 10, "FinalizerPending: the deletion of KafkaTopic orders is held by finalizer example.com/hold"),
    ]);
    expect_causes(vec![object(CLUSTER, "db", json!({}))], "db", &[(json!({}), 30, "OperatorNotWatching")]);
}

/// A view on which any request to the API server is a failure.
struct NoRequests(FixedView);

impl View for NoRequests {
    fn served(&self, kind: &Kind) -> Served {
        self.0.served(kind)
    }
    fn child(&self, key: &ObjectKey) -> Seen {
        self.0.child(key)
    }
    fn get(&self, key: &ObjectKey) -> Seen {
        self.0.get(key)
    }
    fn read(&self, key: &ObjectKey) -> Seen {
        panic!("read {key}")
    }
    fn select(&self, selection: &Selection) -> Option<Vec<std::sync::Arc<Object>>> {
        self.0.select(selection)
    }
    fn warnings(&self, about: &Object) -> Option<Vec<std::sync::Arc<Object>>> {
        panic!("listed the warnings of {}", about.key())
    }
}

#[test]
fn events_are_not_listed_during_a_start_or_once_the_cause_is_known() {
    let running = patched(container(json!({"state": {"running": {}}})), json!({"status": {"phase": "Running"}}));
    for kind in [kinds::DEPLOYMENT, kinds::STATEFUL_SET, kinds::JOB] {
        for (patches, age) in [
            (json!({"p": null}), 4),
            (json!({"c": {"status": {"phase": "Pending"}}}), 29),
            (json!({"p": waiting("ErrImagePull", "")}), 600),
            (json!({"p": running}), 600),
        ] {
            let view = NoRequests(world(workload(kind.clone()), &patches));
            let found = cause(&named(&view.0, "w"), &view, after(age));
            assert!(found.is_none_or(|it| it.reason == Reason::ImagePullFailed));
        }
    }
}

#[test]
fn a_job_has_never_started_only_if_every_pod_is_stuck() {
    let stuck = waiting("ImagePullBackOff", "");
    let init =
        |state| patched(stuck.clone(), json!({"status": {"initContainerStatuses": [{"name": "i", "state": state}]}}));
    let restarted = container(json!({"state": {"waiting": {"reason": "ErrImagePull"}}, "lastState": exit(1, "Error")}));
    for (patches, expected) in [
        (json!({"p": stuck}), true),
        (json!({"p": waiting("CreateContainerConfigError", "")}), true),
        (json!({"p": unschedulable("no room")}), true),
        (json!({"p": stuck, "w": {"spec": {"template": null}}}), true),
        (json!({"p": init(exit(0, "Completed"))}), true),
        (json!({"p": init(json!({"running": {}}))}), false),
        (json!({"p": waiting("ContainerCreating", "")}), false),
        (json!({"p": restarted}), false),
        (json!({"p": null}), false),
        (json!({"p": stuck, "w": {"status": {"active": 2}}}), false),
    ] {
        let view = world(workload(kinds::JOB), &patches);
        assert_eq!(never_started(&named(&view, "w"), &view), expected, "{patches}");
        assert!(!never_started(&named(&view, "w"), &Blind::default()));
    }
}
