//! Another operator as a step: its kinds are awaited, and OLM may install it.

use platform_e2e::*;

use crate::installers::{self, assert_valid, csv_enters, olm_reports};
use crate::rights::{Account, MANAGE};

const SUBSCRIPTION: &str = "Subscription.operators.coreos.com/p-op";
const CSVS: &str = "clusterserviceversions.operators.coreos.com";

#[test]
fn dependents_wait_until_every_kind_is_served() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "
        components:
        - {name: op, operator: {kinds: [Cog.gears.example.com, Axle.gears.example.com]}}
        - {name: config, dependsOn: [op], resource: {apiVersion: v1, kind: ConfigMap}}",
    );
    p.step_says("op.kinds", "Pending", "Cog.gears.example.com");
    s.create_crd("gears.example.com", "Cog");
    p.step_says("op.kinds", "Pending", "Axle.gears.example.com");
    s.writes().to_children().assert_none();
    s.create_crd("gears.example.com", "Axle");
    p.ready();
}

#[test]
fn a_subscription_is_ready_when_its_csv_has_succeeded() {
    let s = installers::scenario();
    let account = Account::new(&s, "installer");
    account.may(MANAGE, "subscriptions.operators.coreos.com configmaps").may("get list watch", CSVS);
    let p = s.platform(
        "p",
        "
        serviceAccountName: installer
        podDefaults: {nodeSelector: {pool: system}, tolerations: [{key: system, operator: Exists}]}
        components:
        - name: op
          operator: {kinds: [Widget.example.com], olm: {package: widgets, channel: stable, source: catalog}}
        - {name: config, dependsOn: [op], resource: {apiVersion: v1, kind: ConfigMap}}",
    );
    assert_includes(
        &s.exists(SUBSCRIPTION)["spec"],
        "{name: widgets, channel: stable, source: catalog, sourceNamespace: olm, config: {nodeSelector: {pool: system}}}",
    );
    assert_valid(&s, SUBSCRIPTION);
    olm_reports(
        &s,
        SUBSCRIPTION,
        "
        state: UpgradePending
        currentCSV: widgets.v1
        conditions: [{type: InstallPlanPending, status: 'True', reason: Installing, message: no operator group found}]",
    );
    p.step_says("op.subscription", "Progressing", "no operator group found");

    // The Subscription looks finished, and the kinds are served, while the operator does not run yet.
    csv_enters(&s, "widgets.v1", "Installing", "waiting for its deployment");
    olm_reports(&s, SUBSCRIPTION, "{state: AtLatestKnown, installedCSV: widgets.v1, conditions: []}");
    p.step_says("op.subscription", "Progressing", "widgets.v1: waiting for its deployment");
    csv_enters(&s, "widgets.v1", "Failed", "install timeout");
    assert_mentions(&p.stalled(), &["op.subscription", "widgets.v1: install timeout"]);
    s.writes().of("ConfigMap/p-config").assert_none();
    csv_enters(&s, "widgets.v1", "Succeeded", "");
    p.ready();

    olm_reports(&s, SUBSCRIPTION, "{state: UpgradePending, currentCSV: widgets.v2}");
    p.step_says("op.subscription", "Degraded", "widgets.v2");
    csv_enters(&s, "widgets.v2", "Succeeded", "");
    olm_reports(&s, SUBSCRIPTION, "{state: AtLatestKnown, installedCSV: widgets.v2}");
    p.step_says("op.subscription", "Ready", "widgets.v2");

    p.delete();
    p.gone();
    assert!(s.find(SUBSCRIPTION).is_some(), "others may rely on the operator");
}

#[test]
fn olm_needs_an_account_that_may_subscribe_and_read_the_csv() {
    let s = installers::scenario();
    let p = s.platform(
        "p",
        "components: [{name: op, operator: {kinds: [Widget.example.com], olm: {package: widgets, source: catalog}}}]",
    );
    assert_mentions(&p.stalled(), &["operator.olm", "spec.serviceAccountName"]);
    s.writes().to_children().assert_none();

    let account = Account::new(&s, "installer");
    account.may(MANAGE, "subscriptions.operators.coreos.com");
    p.set("serviceAccountName: installer");
    s.exists(SUBSCRIPTION);
    csv_enters(&s, "widgets.v1", "Succeeded", "");
    olm_reports(&s, SUBSCRIPTION, "{state: AtLatestKnown, currentCSV: widgets.v1, installedCSV: widgets.v1}");
    p.step_says("op.subscription", "Failed", "clusterserviceversions");
    account.may("get list watch", CSVS);
    p.ready();
}

#[test]
fn a_child_that_no_operator_touches_says_so() {
    let s = installers::scenario();
    Account::new(&s, "deployer")
        .may(MANAGE, "helmrepositories.source.toolkit.fluxcd.io helmreleases.helm.toolkit.fluxcd.io");
    for object in ["Kafka/p-events", "Cluster/p-db"] {
        s.hold(object);
    }
    let p = s.platform("p", "components: [{name: events, kafka: {}}, {name: db, postgres: {}}]");
    let chart = s.platform(
        "chart",
        "
        serviceAccountName: deployer
        components: [{name: c, helm: {chart: c, repository: 'oci://registry.example.com', version: '1'}}]",
    );
    // This comes with the passing of time alone, and takes longer than most waits may.
    let says = |p: &Platform, step| p.get().named("/status/steps", step).message().contains("no operator has touched");
    process::poll(|| says(&chart, "c.release").then_some(()));

    let kafka = p.step_says("events.cluster", "Progressing", "no operator has touched Kafka p-events");
    assert_mentions(kafka.message(), &["Strimzi", &s.namespace, "by default it watches only its own"]);
    p.step_says("db.cluster", "Progressing", "CloudNativePG is not running");
    chart.step_says("c.release", "Progressing", "no operator has touched HelmRelease chart-c");
    assert_eq!(p.get().condition("Ready")["reason"], "OperatorNotWatching");

    for object in ["Kafka/p-events", "Cluster/p-db"] {
        s.release(object);
    }
    p.ready();
}
