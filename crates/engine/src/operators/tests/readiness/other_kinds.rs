//! Kinds that are judged by themselves, or nearly so.

use super::*;
use crate::view::ApiInfo;

/// Judges one object under each patch.
#[track_caller]
fn alone(kind: Kind, base: Value, cases: &[(Value, State, &str)]) {
    let cases: Vec<_> = cases.iter().map(|(patch, state, words)| (json!({"x": patch}), *state, *words)).collect();
    let lazy = object(kinds::STORAGE_CLASS, "lazy", json!({"volumeBindingMode": "WaitForFirstConsumer"}));
    expect(vec![object(kind, "x", base), lazy], "x", &cases);
}

fn rolled_out() -> Value {
    json!({"spec": {"replicas": 2}, "status": {
        "observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2,
        "conditions": [condition("Available", "True", ""), condition("Progressing", "True", "NewReplicaSetAvailable")],
    }})
}

#[test]
#[rustfmt::skip]
fn workloads_are_ready_once_rolled_out() {
    let late = conditions(&[condition("Progressing", "False", "ProgressDeadlineExceeded")]);
    alone(kinds::DEPLOYMENT, rolled_out(), &[
        (json!({}), Ready, "2/2 replicas ready"),
        (json!({"status": null}), Progressing, "NoStatus"),
        (json!({"metadata": {"generation": 3}}), Progressing, "SpecNotObserved"),
        (json!({"metadata": {"deletionTimestamp": BORN}}), Progressing, "Terminating"),
        (json!({"status": {"updatedReplicas": 1}}), Progressing, "1/2 replicas updated"),
        (json!({"status": {"replicas": 3}}), Progressing, "3 replicas, 2 wanted"),
        (json!({"status": {"availableReplicas": null}}), Progressing, "0/2 replicas available"),
        (json!({"spec": {"replicas": 0}, "status": {"replicas": null, "readyReplicas": null}}), Ready, "0/0"),
        (late.clone(), Failed, "ProgressDeadlineExceeded"),
        (patched(late, json!({"metadata": {"generation": 3}})), Progressing, "SpecNotObserved"),
    ]);
    let rolling = json!({"updatedReplicas": 1, "currentRevision": "a", "updateRevision": "b"});
    alone(kinds::STATEFUL_SET, rolled_out(), &[
        (json!({}), Ready, ""),
        (json!({"status": rolling}), Progressing, "1/2 replicas updated"),
        (json!({"status": rolling, "spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}}), Ready, ""),
        (json!({"status": rolling, "spec": {"updateStrategy": {"type": "OnDelete"}}}), Ready, ""),
    ]);
    let scheduled = json!({"status": {
        "observedGeneration": 2, "desiredNumberScheduled": 3, "currentNumberScheduled": 3, "updatedNumberScheduled": 3,
        "numberReady": 3, "numberAvailable": 3,
    }});
    alone(kinds::DAEMON_SET, scheduled, &[
        (json!({}), Ready, "3/3"),
        (json!({"status": {"updatedNumberScheduled": 2}}), Progressing, "2/3 replicas updated"),
    ]);
    alone(kinds::REPLICA_SET, rolled_out(), &[
        (json!({}), Ready, ""),
        (conditions(&[condition("ReplicaFailure", "True", "FailedCreate")]), Progressing, "FailedCreate"),
    ]);
}

#[test]
#[rustfmt::skip]
fn other_built_in_kinds() {
    alone(kinds::JOB, json!({}), &[
        (json!({"status": {"active": 1, "failed": 2}}), Progressing, "after 2 failures"),
        (json!({"status": {"succeeded": 1}}), Progressing, ""),
        (conditions(&[condition("FailureTarget", "True", "")]), Progressing, ""),
        (conditions(&[condition("Complete", "True", "")]), Ready, "Completed"),
        (conditions(&[condition("Failed", "True", "BackoffLimitExceeded")]), Failed, "BackoffLimitExceeded"),
    ]);
    alone(kinds::PERSISTENT_VOLUME_CLAIM, json!({"status": {"phase": "Pending"}}), &[
        (json!({}), Progressing, "Waiting for a volume"),
        (json!({"spec": {"storageClassName": "lazy"}}), Progressing, "WaitForFirstConsumer"),
        (json!({"status": {"phase": "Bound"}}), Ready, ""),
        (json!({"status": {"phase": "Lost"}}), Failed, ""),
    ]);
    alone(kinds::POD, json!({"status": {"phase": "Running"}}), &[
        (json!({}), Progressing, "Running, not ready"),
        (conditions(&[condition("Ready", "True", "")]), Ready, ""),
        (json!({"status": {"phase": "Failed", "reason": "Evicted"}}), Failed, "Evicted"),
    ]);
    alone(kinds::SERVICE, json!({}), &[(json!({}), Ready, ""), (json!({"spec": {"type": "LoadBalancer"}}), Progressing, "")]);
}

#[test]
#[rustfmt::skip]
fn custom_kinds_go_by_their_conditions() {
    let ready = condition("Ready", "True", "");
    let stale = |it: &Value| patched(it.clone(), json!({"observedGeneration": 1}));
    alone(Kind::new("example.com/v1", "Widget"), conditions(std::slice::from_ref(&ready)), &[
        (json!({}), Ready, ""),
        (json!({"status": {"observedGeneration": 1}}), Progressing, "SpecNotObserved"),
        (json!({"status": {"observedGeneration": "1"}}), Progressing, "SpecNotObserved"),
        (conditions(&[stale(&ready)]), Progressing, "SpecNotObserved"),
        (conditions(&[condition("Ready", "False", "Issuing")]), Progressing, "Issuing: Ready is False"),
        (conditions(&[condition("Available", "False", "")]), Progressing, "Available is False"),
        (conditions(&[ready.clone(), condition("Reconciling", "True", "Busy")]), Progressing, "Busy"),
        (conditions(&[condition("Stalled", "True", "Bad")]), Failed, "Bad"),
        (conditions(&[stale(&condition("Stalled", "True", "Bad"))]), Progressing, "SpecNotObserved"),
        (json!({"status": {"conditions": null, "url": "x"}}), Ready, ""),
    ]);
}

#[test]
fn an_empty_status_is_not_ready_unless_none_is_to_come() {
    for (api_version, name, has_status, state) in [
        ("example.com/v1", "Widget", true, Progressing),
        ("example.com/v1", "Widget", false, Ready),
        ("barmancloud.cnpg.io/v1", "ObjectStore", true, Ready),
        ("batch/v1", "CronJob", true, Ready),
        ("networking.k8s.io/v1", "Ingress", true, Ready),
    ] {
        let (kind, mut view) = (Kind::new(api_version, name), FixedView::default());
        let api = ApiInfo { versions: vec![], plural: String::new(), namespaced: true, has_status };
        view.serve(kind.clone(), Served::As(Arc::new(api)));
        assert_eq!(judge(&object(kind, "x", json!({"status": {}})).into(), &view).state, state, "{name}");
    }
}

#[test]
#[rustfmt::skip]
fn a_route_needs_every_parent() {
    let report = |name, list: &[Value]| json!({"parentRef": {"name": name, "namespace": "ns"}, "conditions": list});
    let accepted = condition("Accepted", "True", "");
    let first = report("a", std::slice::from_ref(&accepted));
    let second = |list: &[Value]| json!({"status": {"parents": [first, report("b", list)]}});
    let route = json!({"spec": {"parentRefs": [{"name": "a"}, {"name": "b", "kind": "Gateway"}]}});
    alone(Kind::new("gateway.networking.k8s.io/v1", "HTTPRoute"), route, &[
        (json!({}), Progressing, "NoStatus"),
        (json!({"status": {"parents": [first]}}), Progressing, "Waiting for b"),
        (second(std::slice::from_ref(&accepted)), Ready, ""),
        (second(&[patched(accepted.clone(), json!({"observedGeneration": 1}))]), Progressing, "Waiting for b"),
        (second(&[condition("Accepted", "False", "NotAllowedByListeners")]), Failed, "NotAllowedByListeners"),
        (second(&[accepted.clone(), condition("ResolvedRefs", "False", "BackendNotFound")]), Progressing, "BackendNotFound"),
    ]);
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
        let verdict = judge(&object(kinds::POOLER, "p", pooler.clone()).into(), &FixedView::from_iter([deployment]));
        assert_eq!(verdict.state, state, "{pooler}");
        assert!(state != Ready || verdict.settle.is_some());
    }
    alone(kinds::SCHEDULED_BACKUP, json!({}), &[
        (json!({}), Progressing, "NoStatus"),
        (json!({"spec": {"suspend": true}}), Ready, "Suspended"),
        (json!({"status": {"lastCheckTime": BORN}}), Ready, "Scheduled"),
        (json!({"status": {"lastCheckTime": BORN, "error": "bad schedule"}}), Failed, "bad schedule"),
    ]);
}
