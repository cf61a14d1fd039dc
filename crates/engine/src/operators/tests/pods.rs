use platform_api::{PlatformSpec, names};
use serde_json::{Value, json};

use crate::fixed_view::FixedView;
use crate::kinds;
use crate::kube::{Kind, at};
use crate::model::fill;
use crate::operators::tests::readiness::{Blind, object};
use crate::pods::{configure, mirror};

fn settings() -> PlatformSpec {
    let spec = json!({
        "imagePullSecrets": [{"name": "pull"}],
        "imageMirrors": {"ghcr.io": "mirror/ghcr"},
        "podDefaults": {
            "nodeSelector": {"tier": "data"},
            "tolerations": [{"key": "a"}, {"key": "b"}],
            "affinity": {"podAntiAffinity": {"x": 1}},
            "priorityClassName": "high",
            "securityContext": {"runAsUser": 1, "fsGroup": 1},
            "containerSecurityContext": {"privileged": false},
        },
    });
    serde_json::from_value(spec).unwrap()
}

/// The spec after configuring, and what was left out. A second round must change nothing.
fn configured(kind: Kind, spec: Value, view: &FixedView) -> (Value, Vec<String>) {
    let mut manifest = object(kind, "x", json!({"spec": spec}));
    let left_out = configure(&mut manifest, &settings(), view).unwrap();
    let once = manifest.clone();
    configure(&mut manifest, &settings(), view);
    assert_eq!(manifest, once);
    (manifest["spec"].take(), left_out)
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
fn a_cluster_gets_what_its_schema_has_a_place_for() {
    let open = json!({"x-kubernetes-preserve-unknown-fields": true});
    let mut view = FixedView::default();
    view.set_schema(kinds::CLUSTER, "v1", json!({"properties": {"spec": open}}));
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
    assert_eq!(configured(kinds::CLUSTER, json!({"imageName": "ghcr.io/pg:17"}), &view), (expected, vec![]));

    let older = json!({"properties": {"imagePullSecrets": {}, "affinity": open, "priorityClassName": {}}});
    view.set_schema(kinds::CLUSTER, "v1", json!({"properties": {"spec": older}}));
    let (spec, left_out) = configured(kinds::CLUSTER, json!({}), &view);
    assert_eq!(Vec::from_iter(spec.as_object().unwrap().keys()), ["affinity", "imagePullSecrets", "priorityClassName"]);
    let expected = [
        "podDefaults.securityContext (the served schema has no spec.podSecurityContext)",
        "podDefaults.containerSecurityContext (the served schema has no spec.securityContext)",
        "imageMirrors (the operator picks the image unless spec.imageName is set)",
    ];
    assert_eq!(left_out, expected);
    assert_eq!(configured(kinds::CLUSTER, json!({}), &FixedView::default()).0, spec);
}

#[test]
fn a_pooler_gets_the_container_list_that_its_schema_requires() {
    let only_secrets = PlatformSpec { image_pull_secrets: settings().image_pull_secrets, ..Default::default() };
    let mut pooler = object(kinds::POOLER, "p", json!({}));
    assert_eq!(configure(&mut pooler, &only_secrets, &FixedView::default()), Some(vec![]));
    assert_eq!(
        pooler["spec"],
        json!({"template": {"spec": {"containers": [], "imagePullSecrets": [{"name": "pull"}]}}})
    );

    let (spec, _) = configured(kinds::POOLER, json!({}), &FixedView::default());
    let containers = json!([{"name": "pgbouncer", "securityContext": {"privileged": false}}]);
    assert_eq!(spec["template"]["spec"]["containers"], containers);
}

#[test]
fn strimzi_gets_a_node_selector_as_affinity_and_no_new_parts() {
    let view = FixedView::default();
    let required = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
    let tier = json!({"key": "tier", "operator": "In", "values": ["data"]});

    let (spec, left_out) =
        configured(kinds::KAFKA, json!({"kafka": {}, "entityOperator": {"topicOperator": {}}}), &view);
    for pod in ["/kafka/template/pod", "/entityOperator/template/pod"] {
        assert_eq!(*at(at(&spec, pod), required), json!([{"matchExpressions": [tier]}]));
        assert_eq!(at(&spec, pod)["imagePullSecrets"], json!([{"name": "pull"}]));
    }
    assert_eq!(*at(&spec, "/kafka/template/kafkaContainer/securityContext/privileged"), false);
    assert!(spec["cruiseControl"].is_null() && spec["entityOperator"]["userOperator"].is_null());
    assert_eq!(left_out.len(), 2, "{left_out:?}");

    assert_eq!(configured(kinds::KAFKA_NODE_POOL, json!({"replicas": 1}), &view).0, json!({"replicas": 1}));
    let mut pod = Value::Null;
    fill(
        &mut pod,
        required,
        &json!([{"matchExpressions": [{"key": "zone"}]}, {"matchExpressions": [{"key": "tier"}]}]),
    );
    let (spec, _) = configured(kinds::KAFKA_NODE_POOL, json!({"template": {"pod": pod}}), &view);
    let expected = json!([{"matchExpressions": [{"key": "zone"}, tier]}, {"matchExpressions": [{"key": "tier"}]}]);
    assert_eq!(*at(&spec["template"]["pod"], required), expected);
}

#[test]
fn the_view_is_asked_only_for_a_schema_that_matters() {
    let (blind, cluster) = (Blind::default(), object(kinds::CLUSTER, "db", json!({})));
    assert_eq!(configure(&mut cluster.clone(), &PlatformSpec::default(), &blind), Some(vec![]));
    assert_eq!(configure(&mut object(kinds::JOB, "j", json!({})), &settings(), &blind), Some(vec![]));
    assert_eq!(blind.0.get(), 0);

    let mut untouched = cluster.clone();
    assert_eq!(configure(&mut untouched, &settings(), &blind), None);
    assert_eq!(untouched, cluster);
}

#[test]
fn the_longest_whole_prefix_is_mirrored() {
    let mirrors = [
        ("docker.io", "m/hub"),
        ("ghcr.io/", "m/ghcr/"),
        ("ghcr.io/acme", "m/acme"),
        ("quay.io", "quay.io/cache"),
        ("redis", "m/redis"),
    ];
    let mirrors = mirrors.into_iter().map(|(from, to)| (from.to_owned(), to.to_owned())).collect();
    for (image, expected) in [
        ("nginx:1", "m/hub/library/nginx:1"),
        ("bitnami/kubectl", "m/hub/bitnami/kubectl"),
        ("redis@sha256:ab", "m/redis@sha256:ab"),
        ("ghcr.io/acme/api:1", "m/acme/api:1"),
        ("ghcr.io/acme2/api:1", "m/ghcr/acme2/api:1"),
        ("ghcr.io.example.com/api", "ghcr.io.example.com/api"),
        ("ghcr.io:5000/api", "ghcr.io:5000/api"),
        ("localhost/api", "localhost/api"),
        ("quay.io/api", "quay.io/cache/api"),
        ("quay.io/cache/api", "quay.io/cache/api"),
    ] {
        assert_eq!(mirror(image, &mirrors), expected);
    }
}

#[test]
fn a_chart_and_a_subscription_name_what_they_cannot_take() {
    let view = FixedView::default();
    let (spec, left_out) = configured(Kind::known("helm.toolkit.fluxcd.io", "HelmRelease"), json!({"a": 1}), &view);
    assert_eq!(spec, json!({"a": 1}));
    assert!(
        matches!(&left_out[..], [one] if one.starts_with("imageMirrors, imagePullSecrets, podDefaults.affinity, "))
    );

    let (spec, left_out) = configured(Kind::known("operators.coreos.com", "Subscription"), json!({}), &view);
    let placement = json!({
        "nodeSelector": {"tier": "data"},
        "tolerations": [{"key": "a"}, {"key": "b"}],
        "affinity": {"podAntiAffinity": {"x": 1}},
    });
    assert_eq!(spec, json!({"config": placement}));
    let rest = "imageMirrors, imagePullSecrets, podDefaults.containerSecurityContext, podDefaults.priorityClassName, \
                podDefaults.securityContext (a Subscription has no such field)";
    assert_eq!(left_out, [rest]);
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
