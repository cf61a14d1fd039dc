//! `suspend`, `hibernate`, `timeout` and `approval`. Retry is in [`crate::jobs`], skip-wait in [`crate::updates`].

use platform_e2e::*;

use crate::support::*;

#[test]
fn a_suspended_platform_writes_nothing_and_goes_on_reporting() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        &format!(
            "components:
             - {{name: base, {WIDGET}}}
             - {{name: old, resource: {{apiVersion: v1, kind: ConfigMap}}}}
             - {{name: web, app: {{image: 'web:1', port: 80}}}}"
        ),
    );
    p.ready();
    p.set("suspend: true");
    p.ready();
    let mark = s.mark();
    s.delete("Service/p-web");
    p.change("{old: null, web: {app: {image: 'web:2'}}}");
    p.step_says("web.deployment", "Pending", "spec.suspend");
    s.fail("Widget/p-base", "the spring is broken");
    p.step_says("base.object", "Failed", "the spring is broken");
    s.release("Widget/p-base");
    s.writes().since(mark).to_children().assert_none();

    p.set("suspend: false");
    p.ready();
    assert_eq!(Vec::from_iter(children(&s).into_keys()), ["Deployment/p-web", "Service/p-web", "Widget/p-base"]);
    assert_eq!(image(&s.get("Deployment/p-web")), "web:2");

    p.set("suspend: true");
    p.delete();
    assert_mentions(&because(&p, "Suspended"), &["deletion waits"]);
    assert!(!s.get("Deployment/p-web").terminating());
    p.set("suspend: false");
    p.gone();
}

#[test]
fn hibernation_stops_apps_then_postgres_and_waking_reverses_it() {
    let s = Scenario::start();
    create_object_store(&s);
    let p = s.platform(
        "p",
        "components:
         - {name: db, postgres: {storage: 1Gi, pooler: {}, databases: [{name: more}], backup: {objectStore: backups}}}
         - {name: k, kafka: {storage: 1Gi}}
         - {name: migrate, job: {image: 'shop:1', env: {DSN: '${db.uri}'}}}
         - {name: web, dependsOn: [migrate], app: {image: 'shop:1', replicas: 2}}
         - {name: auto, dependsOn: [migrate], app: {image: 'shop:1', autoscale: {min: 1, max: 3}}}",
    );
    p.ready();
    let awake = rendered(&s);

    let mark = s.mark();
    s.hold("Pod/p-web-*");
    p.set("hibernate: true");
    p.step_says("db.cluster", "Progressing", "web.deployment");
    s.writes().since(mark).to_children().of("Cluster/*").assert_none();
    s.release("Pod/p-web-*");
    assert_eq!(p.ready().condition("Ready")["reason"], "Hibernated");
    s.until("only Kafka to run", &|| {
        s.list("Pod").iter().all(|pod| pod.name().starts_with("p-k-") || pod["status"]["phase"] == "Succeeded")
    });
    s.writes().since(mark).to_children().of("Kafka*").assert_none();
    assert_eq!(s.get("ScheduledBackup/p-db-backup")["spec"]["suspend"], true);

    // A release waits for the morning.
    let mark = s.mark();
    p.change("migrate: {job: {image: 'shop:2'}}");
    p.step_says("migrate.job", "Pending", "wakes");
    s.writes().since(mark).to_children().assert_none();
    p.set("hibernate: false");
    assert_eq!(p.ready().condition("Ready")["reason"], "Ready");
    let writes = s.writes().since(mark);
    writes.assert_waited("Job/p-migrate", &["Cluster/p-db"]);
    writes.assert_waited("Deployment/p-web", &["Job/p-migrate"]);
    assert_eq!(s.get("Deployment/p-auto")["spec"]["replicas"], 1);
    let mut woken = rendered(&s);
    woken["Job/p-migrate"] = awake["Job/p-migrate"].clone();
    assert_eq!(woken, awake);
}

#[test]
fn a_timeout_stalls_and_the_step_still_recovers_by_itself() {
    let s = Scenario::start();
    s.hold("Widget/p-slow");
    let p = s.platform(
        "p",
        &format!("components: [{{name: slow, timeout: 1s, {WIDGET}}}, {{name: next, timeout: 1s, dependsOn: [slow], {WIDGET}}}]"),
    );
    assert_mentions(&because(&p, "Timeout"), &["slow.object", "within 1s"]);
    assert!(p.get().is("Stalled"));
    p.step_says("next.object", "Pending", "slow.object");
    s.release("Widget/p-slow");
    p.ready();
}

#[test]
fn an_approval_is_for_one_exact_change() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: web, approval: Required, app: {image: 'web:1', port: 80}}
         - {name: other, app: {image: 'other:1'}}",
    );
    p.annotate("approve", &token(&p, "web.deployment"));
    p.ready();

    p.change("{web: {app: {image: 'web:2'}}, other: {app: {image: 'other:2'}}}");
    let reviewed = token(&p, "web.deployment");
    assert_mentions(&because(&p, "ApprovalRequired"), &[&reviewed]);
    p.step("other.deployment", "Ready");

    // Someone slips in another change before the reviewer's approval lands.
    p.change("web: {app: {image: 'web:3'}}");
    p.annotate("approve", &reviewed);
    let current = token(&p, "web.deployment");
    assert_ne!(current, reviewed);
    s.kubectl("set image deployment/p-web main=edited").ok();
    s.wait("Deployment/p-web", &|web| image(web) == "web:1");

    p.annotate("approve", &format!("{reviewed}, {current}"));
    p.ready();
    let writes = s.writes().to_children().of("Deployment/p-web").filter(&|write| write.code < 300);
    assert_eq!(Vec::from_iter(writes.iter().map(|write| image(&write.result))), ["web:1", "web:1", "web:3"]);
}

#[test]
fn what_already_runs_needs_no_approval_to_wake_or_to_get_a_rotated_secret() {
    let s = Scenario::start();
    s.create_secret("login", "password: one");
    let p = s.platform(
        "p",
        "components:
         - {name: login, existing: {apiVersion: v1, kind: Secret, name: login}}
         - {name: web, app: {image: web, env: {PASSWORD: '${login.password}'}}}",
    );
    p.ready();
    p.change("web: {approval: Required}");
    p.ready();
    let before = s.get("Deployment/p-web");
    s.create_secret("login", "password: two");
    s.wait("Deployment/p-web", &|web| web["spec"]["template"] != before["spec"]["template"]);
    for hibernate in [true, false] {
        p.set(&format!("hibernate: {hibernate}"));
        p.ready();
    }
    assert_eq!(s.get("Deployment/p-web")["spec"]["replicas"], 1);
}
