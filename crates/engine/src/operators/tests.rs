//! What holds across operators.

use platform_api::PlatformSpec;
use serde_json::{Value, json};

use super::cnpg::CLUSTER;
use super::testing::*;
use super::*;
use crate::kube::{FixedView, kinds};
use crate::model::State::Unknown;
use crate::model::{Objection, mirror};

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
            let _ = check(intact, Some(&live), &view);
            let _ = check(&damaged, Some(&intact.clone().into()), &view);
            let _ = check_removal(&live, &view);
            cause(&live, &view, jiff::Timestamp::MAX);
            configure(&mut damaged, &settings, &view);
        }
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

#[test]
fn the_view_is_asked_only_for_a_schema_that_matters() {
    let (blind, cluster) = (Blind::default(), object(CLUSTER, "db", json!({})));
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
fn only_listed_kinds_are_well_known() {
    for (kind, expected) in [
        ("Deployment.apps", true),
        ("Service.serving.knative.dev", false),
        ("Cluster.postgresql.cnpg.io", true),
        ("ObjectStore.barmancloud.cnpg.io", true),
        ("KafkaConnect.kafka.strimzi.io", false),
        ("Widget.example.com", false),
    ] {
        assert_eq!(is_well_known(&Kind::parse(kind).unwrap()), expected, "{kind}");
    }
}

#[test]
fn a_helm_release_leaves_its_images_to_the_chart() {
    let release = serde_json::json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease"});
    let picked = of(&Kind::of(&release)).picked_images(&release, &|_| None);
    assert_eq!(Vec::from_iter(picked.iter().map(|it| (it.purpose, it.image.is_ok()))), [("its chart", false)]);
}
