//! A new spec reaches a step only when all that it depends on is Ready for its own.

use platform_e2e::*;

use crate::support::*;

#[test]
fn one_edit_reaches_the_migration_after_the_database_and_the_apps_after_both() {
    let s = Scenario::start();
    let p = s.example("shop.yaml");
    p.ready();

    let mark = s.mark();
    s.hold("Cluster/acme-db");
    s.hold("Pod/acme-events-acme-events-brokers-*");
    p.change(
        "db: {postgres: {instances: 3}}
events: {kafka: {brokers: 2}}
migrate: {job: {image: 'shop:2'}}
api: {app: {image: 'shop:2'}}
worker: {app: {image: 'shop:2'}}",
    );
    p.step("db.cluster", "Progressing");
    p.step("events.cluster", "Progressing");
    s.quiet();
    assert!(s.get("Cluster/acme-db").is("Ready") && s.get("Kafka/acme-events").is("Ready"), "both mislead");
    p.step_says("migrate.job", "Pending", "db.cluster");
    s.writes().since(mark).to_children().of("Job/*").assert_none();

    s.release("Cluster/acme-db");
    p.step("migrate.job", "Ready");
    p.step_says("api.deployment", "Pending", "events.");
    s.writes().since(mark).to_children().of("Deployment/*").assert_none();

    // Without a nudge, the Kafka might wait for a resync that comes later than any wait here ends.
    s.release("Pod/acme-events-acme-events-brokers-*");
    p.ready();
    let writes = s.writes().since(mark);
    let scaled = writes.turned("Cluster/acme-db", &|db| db["status"]["readyInstances"] == 3 && db.is("Ready"));
    let grown = writes.turned("Kafka/acme-events", &|it| it.int("/status/observedGeneration") == it.generation());
    writes.deleted("Job/acme-migrate").assert_after(&scaled);
    writes.applied("Deployment/acme-api").assert_after(&grown);
    writes.assert_waited("Deployment/acme-api", &["Job/acme-migrate"]);
    writes.assert_waited("Deployment/acme-worker", &["Deployment/acme-api"]);
    writes.applied("Kafka/acme-events").assert_after(&writes.applied("KafkaNodePool/acme-events-brokers"));
}

#[test]
fn a_pool_change_that_strimzi_would_drop_is_nudged() {
    let s = Scenario::start();
    let p = s.platform("p", "components: [{name: k, kafka: {brokers: 1, storage: 1Gi}}]");
    p.ready();

    // The second change arrives while the pass for the first waits for a pod.
    let mark = s.mark();
    s.hold("Pod/p-k-p-k-brokers-*");
    p.change("k: {kafka: {brokers: 2}}");
    s.exists("Pod/p-k-p-k-brokers-2");
    p.change("k: {kafka: {storage: 2Gi}}");
    s.wait("PersistentVolumeClaim/data-p-k-p-k-brokers-2", &|claim| claim["status"]["capacity"]["storage"] == "2Gi");
    s.quiet();
    s.release("Pod/p-k-p-k-brokers-*");
    p.ready();
    let nudged = |kafka: &Value| !kafka.annotation("platform-operator.dev/nudge").is_empty();
    assert!(nudged(&s.get("Kafka/p-k")), "{}", s.writes().since(mark).to_children());
}

#[test]
fn a_scale_down_that_strimzi_refuses_fails_although_the_kafka_stays_ready() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: k, kafka: {brokers: 2, storage: 1Gi, topics: [{name: orders, partitions: 2, replicas: 1}]}}
         - {name: web, dependsOn: [k], app: {image: 'web:1'}}",
    );
    p.ready();
    p.change("{k: {kafka: {brokers: 1}}, web: {app: {image: 'web:2'}}}");
    p.step_says("k.cluster", "Failed", "move the partitions off");
    assert!(s.get("Kafka/p-k").is("Ready"));
    assert_eq!(image(&s.get("Deployment/p-web")), "web:1");

    p.change("k: {kafka: {brokers: 2}}");
    p.ready();
    assert_eq!(image(&s.get("Deployment/p-web")), "web:2");
}

#[test]
fn with_config_change_restart_a_bad_parameter_stops_at_the_first_replica() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: db, postgres: {instances: 2, storage: 1Gi, configChange: Restart, config: {work_mem: 4MB}}}
         - {name: web, dependsOn: [db], app: {image: 'web:1'}}",
    );
    p.ready();
    let primary = s.get("Pod/p-db-1");

    p.change("{db: {postgres: {config: {work_mem: invalid}}}, web: {app: {image: 'web:2'}}}");
    p.step_says("db.cluster", "Progressing", "p-db-2");
    p.step("web.deployment", "Pending");
    let serving = s.get("Pod/p-db-1");
    assert!(serving.uid() == primary.uid() && serving.is("Ready"));

    let mark = s.mark();
    p.change("db: {postgres: {config: {work_mem: 8MB}}}");
    p.ready();
    assert_ne!(s.get("Pod/p-db-1").uid(), primary.uid());
    s.writes().since(mark).assert_waited("Deployment/p-web", &["Cluster/p-db"]);
    let failed = |platform: &Value| platform.named("/status/steps", "db.cluster")["phase"] == "Failed";
    assert!(!p.history().iter().any(|platform| failed(platform)), "Ready=False during a restart is no failure");
}

#[test]
fn a_gate_holds_through_a_job_that_has_nothing_to_do() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        &format!(
            "components:
             - {{name: base, {WIDGET}}}
             - {{name: migrate, dependsOn: [base], job: {{image: 'migrate:1'}}}}
             - {{name: web, dependsOn: [migrate], app: {{image: 'web:1'}}}}"
        ),
    );
    p.ready();
    let mark = s.mark();
    s.hold("Widget/p-base");
    p.change("{base: {resource: {spec: {size: 2}}}, web: {app: {image: 'web:2'}}}");
    p.step_says("web.deployment", "Pending", "base.object");
    s.release("Widget/p-base");
    p.ready();
    s.writes().since(mark).assert_waited("Deployment/p-web", &["Widget/p-base"]);
    assert_eq!(runs(&s, "p-migrate"), ["migrate:1"]);
}

#[test]
fn a_degraded_database_holds_new_specs_but_no_repair_or_scaling() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: db, postgres: {instances: 2, storage: 1Gi}}
         - {name: web, app: {image: 'web:1', env: {DSN: '${db.uri}'}}}",
    );
    p.ready();
    let mark = s.mark();
    s.fail("Pod/p-db-2", "the node is gone");
    p.step("db.cluster", "Degraded");
    assert!(!p.get().is("Stalled"));

    p.change("web: {app: {replicas: 2}}");
    s.wait("Deployment/p-web", &|web| web["spec"]["replicas"] == 2);
    p.change("web: {app: {image: 'web:2'}}");
    p.step_says("web.deployment", "Pending", "db.cluster");
    p.change("web: {app: {replicas: 3}}");
    assert_eq!(image(&s.wait("Deployment/p-web", &|web| web["spec"]["replicas"] == 3)), "web:1");

    s.kubectl("set image deployment/p-web main=other").ok();
    s.wait("Deployment/p-web", &|web| image(web) == "web:1");
    s.writes().since(mark).to_children().filter(&|write| write.verb == "delete").assert_none();
    let running = s.get("Deployment/p-web");
    s.patch("Secret/p-db-app", "stringData: {uri: rotated}");
    let old = s.wait("Deployment/p-web", &|web| web["spec"]["template"] != running["spec"]["template"]);
    assert_eq!(image(&old), "web:1");
    s.delete("Deployment/p-web");
    assert_eq!(image(&s.wait("Deployment/p-web", &|new| new.uid() != old.uid())), "web:1");

    skip_wait(&p, "web");
    s.wait("Deployment/p-web", &|web| image(web) == "web:2");
    p.change("web: {app: {image: 'web:3'}}");
    p.step_says("web.deployment", "Pending", "db.cluster");
    s.release("Pod/p-db-2");
    p.ready();
    assert_eq!(image(&s.get("Deployment/p-web")), "web:3");
}

#[test]
fn a_spec_that_goes_a_b_a_ends_at_a_with_nothing_deleted() {
    let s = Scenario::start();
    let spec = |size: u32, tag: u32| {
        format!(
            "components:
             - {{name: base, resource: {{apiVersion: example.com/v1, kind: Widget, spec: {{size: {size}}}}}}}
             - {{name: web, dependsOn: [base], app: {{image: 'web:{tag}', port: 80}}}}"
        )
    };
    let p = s.platform("p", &spec(1, 1));
    p.ready();
    for _ in 0..10 {
        p.replace(&spec(2, 1));
        p.replace(&spec(1, 1));
    }
    p.ready();
    assert_eq!(s.get("Widget/p-base")["spec"]["size"], 1);

    // The status that the Widget had for A is not one for the A that follows B.
    s.hold("Widget/p-base");
    p.replace(&spec(2, 1));
    s.wait("Widget/p-base", &|base| base["spec"]["size"] == 2);
    p.replace(&spec(1, 2));
    s.wait("Widget/p-base", &|base| base["spec"]["size"] == 1);
    p.step("web.deployment", "Pending");
    let mark = s.mark();
    s.release("Widget/p-base");
    p.ready();
    s.writes().since(mark).assert_waited("Deployment/p-web", &["Widget/p-base"]);
    s.writes().to_children().filter(&|write| write.verb == "delete").assert_none();
}

#[test]
fn going_back_from_an_image_that_cannot_be_pulled_deletes_only_the_stuck_replica() {
    let s = Scenario::start();
    let p = s.platform("p", "components: [{name: db, postgres: {instances: 2, storage: 1Gi, image: 'pg:17.5'}}]");
    p.ready();
    let kept = || ["Pod/p-db-1", "PersistentVolumeClaim/p-db-2"].map(|object| s.get(object).uid().to_owned());
    let before = kept();

    p.change("db: {postgres: {image: 'pg:17.6-missing'}}");
    p.step_says("db.cluster", "Progressing", "pg:17.6-missing");
    p.change("db: {postgres: {image: 'pg:17.5'}}");
    p.ready();
    p.event(&["Warning ReplicaDeleted", "p-db-2"]);
    let deletes = s.writes().to_children().filter(&|write| write.verb == "delete" && write.code < 300);
    assert_eq!(deletes.objects(), ["Pod/p-db-2"]);
    assert_eq!(kept(), before);
}

#[test]
fn a_stuck_primary_is_named_and_never_deleted() {
    let s = Scenario::start();
    let p = s.platform("p", "components: [{name: db, postgres: {storage: 1Gi, image: 'pg:17.5'}}]");
    p.ready();
    p.change("db: {postgres: {image: 'pg:17.6-missing'}}");
    p.step_says("db.cluster", "Progressing", "pg:17.6-missing");
    p.change("db: {postgres: {image: 'pg:17.5'}}");
    assert_mentions(&because(&p, "PrimaryWedged"), &["p-db-1", "delete that pod"]);
    s.delete("Pod/p-db-1");
    p.ready();
    s.writes().to_children().filter(&|write| write.verb == "delete").assert_none();
}
