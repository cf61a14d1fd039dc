//! A chart as a step, through Flux.

use platform_e2e::*;

use crate::installers::{self, Flux, assert_valid, flux_reports};
use crate::rights::{Account, MANAGE};

const SOURCE: &str = "HelmRepository/p-cache";
const RELEASE: &str = "HelmRelease/p-cache";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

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

/// A Platform whose release Flux has installed, with a Deployment and values from a Secret.
fn installed(s: &Scenario) -> Platform<'_> {
    Account::new(s, "deployer").may(MANAGE, "secrets deployments.apps");
    s.create_secret("values", "values.yaml: 'size: 1'");
    let p = s.platform(
        "p",
        "
        serviceAccountName: deployer
        components:
        - name: cache
          helm: {chart: valkey, repository: 'https://charts.example.com', version: 1.0.0}
          overrides: {release: {spec: {valuesFrom: [{kind: Secret, name: values}]}}}",
    );
    flux_reports(s, SOURCE, Flux::Succeeded);
    deploy(s, "valkey:1");
    s.wait(RELEASE, &|it| !it.annotation(REQUESTED_AT).is_empty());
    let entry = format!("{{id: {}_cache_apps_Deployment, v: v1}}", s.namespace);
    s.set_status(RELEASE, &format!("inventory: {{entries: [{entry}]}}"));
    flux_reports(s, RELEASE, Flux::Succeeded);
    p.ready();
    p
}

/// Applies the chart's Deployment, with the labels that Flux gives it.
fn deploy(s: &Scenario, image: &str) {
    let labels = format!("{{helm.toolkit.fluxcd.io/name: p-cache, helm.toolkit.fluxcd.io/namespace: {}}}", s.namespace);
    let pod =
        format!("{{metadata: {{labels: {{app: cache}}}}, spec: {{containers: [{{name: main, image: '{image}'}}]}}}}");
    let spec = format!("{{selector: {{matchLabels: {{app: cache}}}}, template: {pod}}}");
    s.apply(&format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: cache, labels: {labels}}}, spec: {spec}}}"
    ));
}

/// Does something, and waits until Flux has been asked to look at an object again.
#[track_caller]
fn asked(s: &Scenario, object: &str, act: &dyn Fn()) -> Value {
    let before = s.get(object);
    act();
    s.wait(object, &|it| it.annotation(REQUESTED_AT) != before.annotation(REQUESTED_AT))
}

#[test]
fn a_release_follows_its_secret_and_gets_its_deployment_back() {
    let s = scenario();
    let p = installed(&s);
    asked(&s, RELEASE, &|| drop(s.patch("Secret/values", "stringData: {values.yaml: 'size: 2'}")));
    p.step("cache.release", "Degraded");
    flux_reports(&s, RELEASE, Flux::Succeeded);
    p.ready();

    let release = asked(&s, RELEASE, &|| s.delete("Deployment/cache"));
    assert_eq!(release["spec"]["driftDetection"]["mode"], "enabled");
    flux_reports(&s, RELEASE, Flux::Succeeded);
    p.step_says("cache.release", "Degraded", "Deployment cache of the release is gone");
    deploy(&s, "valkey:1");
    s.wait(RELEASE, &|it| it["spec"]["driftDetection"].is_null());
    flux_reports(&s, RELEASE, Flux::Succeeded);
    p.ready();

    p.set("hibernate: true");
    p.wait("to name what runs on", &|it| it.message().contains("still running: cache"));
}

#[test]
fn a_failed_upgrade_is_explained_by_its_pod_and_can_be_retried() {
    let s = scenario();
    let p = installed(&s);
    asked(&s, SOURCE, &|| p.change("cache: {helm: {version: 2.0.0}}"));
    flux_reports(&s, SOURCE, Flux::Succeeded);
    deploy(&s, "valkey:2-crash");
    p.step_says("cache.release", "*", "of pod cache-");
    flux_reports(&s, RELEASE, Flux::GaveUp("timeout waiting for the Deployment"));
    p.step_says("cache.release", "Failed", "of pod cache-");
    assert_mentions(&s.cli("why p").stdout, &["Pod cache-", "kubectl platform retry p"]);

    deploy(&s, "valkey:2");
    let release = asked(&s, RELEASE, &|| drop(s.cli("retry p").ok()));
    assert_eq!(release.annotation("reconcile.fluxcd.io/resetAt"), release.annotation(REQUESTED_AT));
    flux_reports(&s, RELEASE, Flux::Succeeded);
    p.ready();
}

#[test]
fn the_advice_for_a_suspended_release_resumes_it() {
    let s = scenario();
    let p = installed(&s);
    s.patch(RELEASE, "spec: {suspend: true}");
    p.step_says("cache.release", "Degraded", "spec.suspend");
    let why = s.cli("why p").stdout;
    assert!(why.contains("kubectl patch helmrelease") && !why.contains("platform resume"), "{why}");
    s.patch(RELEASE, "spec: {suspend: false}");
    flux_reports(&s, RELEASE, Flux::Succeeded);
    p.ready();
}

#[test]
fn the_cookbooks_chart_gets_its_password_through_a_secret() {
    let page = std::fs::read_to_string(process::repository().join("docs/cookbook.md")).unwrap();
    let recipe = page.split("```").filter_map(|it| it.strip_prefix("yaml\n")).find(|it| it.contains(" helm:"));
    let s = scenario();
    Account::new(&s, "keeper")
        .may(MANAGE, "helmrepositories.source.toolkit.fluxcd.io helmreleases.helm.toolkit.fluxcd.io secrets");
    let p = s.platform("p", &format!("serviceAccountName: keeper\ncomponents:\n{}", recipe.unwrap()));
    flux_reports(&s, SOURCE, Flux::Succeeded);
    flux_reports(&s, RELEASE, Flux::Succeeded);
    p.ready();
    let expect_password = || {
        let (spec, password) = (s.get(RELEASE)["spec"].take(), s.secret("p-cache-login", "password"));
        let values = yaml(&s.secret(spec.text("/valuesFrom/0/name"), spec.text("/valuesFrom/0/valuesKey")));
        assert_eq!(values["auth"]["aclUsers"]["default"]["password"], password);
        assert!(spec["values"]["auth"]["enabled"] == true && !spec.to_string().contains(&password), "{spec}");
    };
    expect_password();
    assert_valid(&s, RELEASE);

    let before = s.get(RELEASE).annotation(REQUESTED_AT).to_owned();
    p.change("cache-login: {secret: {rotate: one}}");
    s.wait(RELEASE, &|it| it.annotation(REQUESTED_AT) != before);
    flux_reports(&s, RELEASE, Flux::Succeeded);
    p.ready();
    expect_password();
}
