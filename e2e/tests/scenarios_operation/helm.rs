//! A chart as a step, through Flux.

use platform_e2e::*;

use crate::installers::{self, Flux, assert_valid, flux_reports};
use crate::rights::{Account, MANAGE};

const SOURCE: &str = "HelmRepository/p-cache";
const RELEASE: &str = "HelmRelease/p-cache";

fn scenario() -> Scenario {
    let s = installers::scenario();
    let kinds = "helmrepositories.source.toolkit.fluxcd.io helmreleases.helm.toolkit.fluxcd.io configmaps";
    Account::new(&s, "deployer").may(MANAGE, kinds);
    s
}

#[test]
fn a_chart_holds_its_dependents_through_install_and_upgrade() {
    let s = scenario();
    let p = s.platform(
        "p",
        "
        serviceAccountName: deployer
        components:
        - name: cache
          timeout: 20m
          helm: {chart: valkey, repository: 'https://charts.example.com', version: 1.0.0, values: {replicas: 2}}
        - {name: config, resource: {apiVersion: v1, kind: ConfigMap, data: {host: '${cache.releaseName}', v: one}}}",
    );
    flux_reports(&s, SOURCE, Flux::Retrying("no such host"));
    p.step_says("cache.source", "Progressing", "no such host");
    flux_reports(&s, SOURCE, Flux::Succeeded);
    flux_reports(&s, RELEASE, Flux::Succeeded);
    p.ready();
    s.writes().assert_waited(RELEASE, &[SOURCE]);
    s.writes().assert_waited("ConfigMap/p-config", &[RELEASE]);
    assert_eq!(s.get("ConfigMap/p-config")["data"]["host"], "p-cache");
    assert_includes(
        &s.get(RELEASE)["spec"],
        "
        serviceAccountName: deployer
        releaseName: p-cache
        timeout: 1200s
        values: {replicas: 2}
        chart: {spec: {chart: valkey, version: 1.0.0, sourceRef: {kind: HelmRepository, name: p-cache}}}",
    );
    assert_valid(&s, SOURCE);
    assert_valid(&s, RELEASE);

    let upgrade = s.mark();
    p.change("{cache: {helm: {version: 2.0.0}}, config: {resource: {data: {v: two}}}}");
    p.step_says("cache.release", "Progressing", "new spec");
    assert!(s.get(RELEASE).is("Ready"), "the old Ready is still there to mislead");
    flux_reports(&s, RELEASE, Flux::GaveUp("the pre-upgrade hook failed"));
    assert_mentions(&p.stalled(), &["cache.release", "the pre-upgrade hook failed"]);
    s.writes().since(upgrade).of("ConfigMap/p-config").assert_none();
    flux_reports(&s, RELEASE, Flux::Succeeded);
    p.ready();
    assert_eq!(s.get("ConfigMap/p-config")["data"]["v"], "two");

    p.delete();
    p.gone();
    assert_eq!([s.names("HelmRepository"), s.names("HelmRelease")], [["p-cache"]; 2], "a release may hold data");
}

#[test]
fn a_chart_from_a_registry_is_uninstalled_before_its_source_goes() {
    let s = scenario();
    let p = s.platform(
        "p",
        "
        serviceAccountName: deployer
        imagePullSecrets: [{name: registry}]
        components:
        - name: cache
          deletionPolicy: Delete
          helm: {chart: valkey, repository: 'oci://registry.example.com/charts', version: '1.x'}
          overrides:
            source: {spec: {secretRef: {name: registry}}}
            release: {spec: {serviceAccountName: helm-controller, valuesFrom: [{kind: Secret, name: values}]}}",
    );
    flux_reports(&s, RELEASE, Flux::Succeeded);
    p.step_says("cache.release", "Ready", "could not set imagePullSecrets (use the chart's values)");
    assert_includes(&s.get(SOURCE)["spec"], "{type: oci, secretRef: {name: registry}}");
    assert_eq!(s.get(RELEASE)["spec"]["serviceAccountName"], "deployer");
    assert_valid(&s, SOURCE);
    assert_valid(&s, RELEASE);

    s.patch(RELEASE, "metadata: {finalizers: [finalizers.fluxcd.io]}");
    p.delete();
    p.step("cache.release", "Deleting");
    s.wait(RELEASE, &Value::terminating);
    s.patch(RELEASE, "metadata: {finalizers: []}");
    p.gone();
    s.writes().deleted(SOURCE).assert_after(&s.writes().gone(RELEASE));
}

#[test]
fn a_chart_that_cannot_be_installed_is_refused_before_any_write() {
    let s = scenario();
    let good = yaml("{chart: c, repository: 'https://charts.example.com', version: '1'}");
    let cases = [
        (None, json!({}), "spec.serviceAccountName"),
        (Some("deployer"), json!({"helm": {"repository": "charts.example.com"}}), "helm.repository"),
        (Some("deployer"), json!({"helm": {"chart": ""}}), "helm.chart"),
        (Some("deployer"), json!({"objectName": "x".repeat(54)}), "53"),
    ];
    for (index, (account, fault, expected)) in cases.iter().enumerate() {
        let mut component = json!({"name": "cache", "helm": good});
        merge(&mut component, fault);
        let mut spec = json!({"components": [component]});
        merge(&mut spec, &json!({"serviceAccountName": account}));
        assert_mentions(&s.platform(&format!("p{index}"), &spec.to_string()).stalled(), &[expected]);
    }
    s.writes().to_children().assert_none();
}
