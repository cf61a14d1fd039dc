use super::*;
use crate::kube::{ApiInfo, FixedView, Served};
use crate::model::State::{Failed, Progressing, Ready};
use crate::operators::testing::*;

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
    let left_behind = report("b", &[patched(accepted.clone(), json!({"observedGeneration": 1}))]);
    let second = |list: &[Value]| json!({"status": {"parents": [first, report("b", list)]}});
    let route = json!({"spec": {"parentRefs": [{"name": "a"}, {"name": "b", "kind": "Gateway"}]}});
    alone(Kind::new("gateway.networking.k8s.io/v1", "HTTPRoute"), route, &[
        (json!({}), Progressing, "NoStatus"),
        (json!({"status": {"parents": [first]}}), Progressing, "Waiting for b"),
        (second(std::slice::from_ref(&accepted)), Ready, ""),
        (json!({"status": {"parents": [left_behind, first, report("b", std::slice::from_ref(&accepted))]}}), Ready, ""),
        (second(&[patched(accepted.clone(), json!({"observedGeneration": 1}))]), Progressing, "Waiting for b"),
        (second(&[condition("Accepted", "False", "NotAllowedByListeners")]), Failed, "NotAllowedByListeners"),
        (second(&[accepted.clone(), condition("ResolvedRefs", "False", "BackendNotFound")]), Progressing, "BackendNotFound"),
    ]);
}

#[test]
fn a_pod_gets_what_it_does_not_set_itself() {
    let pod = json!({
        "imagePullSecrets": [{"name": "own"}],
        "tolerations": [{"key": "a", "value": "own"}],
        "priorityClassName": "own",
        "securityContext": {"runAsUser": 7},
        "initContainers": [{"image": "ghcr.io/init"}],
        "containers": [{"image": "quay.io/app", "securityContext": {"privileged": true}}],
    });
    let expected = json!({
        "imagePullSecrets": [{"name": "own"}, {"name": "pull"}],
        "nodeSelector": {"tier": "data"},
        "tolerations": [{"key": "a", "value": "own"}, {"key": "b"}],
        "affinity": {"podAntiAffinity": {"x": 1}},
        "priorityClassName": "own",
        "securityContext": {"runAsUser": 7, "fsGroup": 1},
        "initContainers": [{"image": "mirror/ghcr/init", "securityContext": {"privileged": false}}],
        "containers": [{"image": "quay.io/app", "securityContext": {"privileged": true}}],
    });
    let template = |pod: &Value| json!({"template": {"spec": pod}});
    let cron = |pod: &Value| json!({"jobTemplate": {"spec": template(pod)}});
    let view = FixedView::default();
    assert_eq!(configured(kinds::POD, pod.clone(), &view), (expected.clone(), vec![]));
    assert_eq!(configured(kinds::JOB, template(&pod), &view), (template(&expected), vec![]));
    assert_eq!(configured(kinds::CRON_JOB, cron(&pod), &view), (cron(&expected), vec![]));
    assert_eq!(configured(kinds::SERVICE, template(&pod), &view), (template(&pod), vec![]));
}

#[test]
fn an_inner_platform_inherits_what_it_does_not_set() {
    let own = json!({"imageMirrors": {"quay.io": "own"}, "podDefaults": {"priorityClassName": "own"}});
    let (spec, left_out) = configured(Kind::known(names::GROUP, "Platform"), own, &FixedView::default());
    assert_eq!(spec["imageMirrors"], json!({"ghcr.io": "mirror/ghcr", "quay.io": "own"}));
    assert_eq!(spec["imagePullSecrets"], json!([{"name": "pull"}]));
    assert_eq!(spec["podDefaults"]["priorityClassName"], "own");
    assert_eq!(spec["podDefaults"]["nodeSelector"], json!({"tier": "data"}));
    assert_eq!(left_out, [""; 0]);
}

#[test]
fn a_deployment_hibernates_by_scaling_to_zero() {
    assert_eq!(Kubernetes.traits(&kinds::DEPLOYMENT).hibernation, Hibernation::ScalesToZero);
    assert_eq!(Kubernetes.traits(&kinds::JOB).hibernation, Hibernation::Finishes);
    assert_eq!(Kubernetes.traits(&kinds::STATEFUL_SET).hibernation, Hibernation::KeepsRunning);
    let mut manifest = json!({"spec": {"replicas": 3, "paused": false}});
    Kubernetes.hibernate(&mut manifest);
    assert_eq!(manifest, json!({"spec": {"replicas": 0, "paused": false}}));
}

#[test]
fn a_deployment_has_stopped_once_its_last_pod_has_ended_and_a_job_once_it_has_finished() {
    let labels = json!({"app": "d", "tier": "web"});
    let spec =
        json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    let objects = vec![
        object(kinds::DEPLOYMENT, "d", json!({"spec": spec, "status": {"observedGeneration": 2}})),
        object(kinds::POD, "p", json!({"metadata": {"labels": labels}, "status": {"phase": "Running"}})),
        object(kinds::JOB, "j", json!({})),
    ];
    for (name, patches, expected) in [
        ("d", json!({"p": null}), true),
        ("d", json!({"p": terminating()}), false),
        ("d", json!({"p": {"status": {"phase": "Failed"}}}), true),
        ("d", json!({"p": {"metadata": {"labels": {"tier": "worker"}}}}), true),
        ("d", json!({"p": null, "d": {"spec": {"replicas": 1}}}), false),
        ("d", json!({"p": null, "d": {"status": {"replicas": 1}}}), false),
        ("d", json!({"p": null, "d": {"status": {"observedGeneration": 1}}}), false),
        ("j", json!({}), false),
        ("j", json!({"j": conditions(&[condition("Complete", "True", "")])}), true),
        ("j", json!({"j": conditions(&[condition("Failed", "True", "")])}), true),
    ] {
        let view = world(objects.clone(), &patches);
        assert_eq!(Kubernetes.is_stopped(&named(&view, name), &view), expected, "{patches}");
    }
    assert!(!Kubernetes.is_stopped(&objects[0].clone().into(), &Blind::default()));
}
