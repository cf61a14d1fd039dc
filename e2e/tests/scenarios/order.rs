//! A step starts when all it depends on is Ready, and no later.

use platform_e2e::*;

const DIAMOND: &str = "
    components:
    - {name: last, dependsOn: [left, right], resource: {apiVersion: example.com/v1, kind: Widget}}
    - {name: left, dependsOn: [first], resource: {apiVersion: example.com/v1, kind: Widget}}
    - {name: right, resource: {apiVersion: example.com/v1, kind: Widget, spec: {after: '${first.metadata.name}'}}}
    - {name: first, resource: {apiVersion: example.com/v1, kind: Widget}}";

#[test]
fn independent_branches_run_side_by_side() {
    let s = Scenario::start();
    s.hold("Widget/p-left");
    s.hold("Widget/p-right");
    let p = s.platform("p", DIAMOND);
    p.step("left.object", "Progressing");
    p.step("right.object", "Progressing");
    assert_eq!(p.get()["status"]["progress"], "1/4");

    s.release("Widget/p-right");
    p.step("right.object", "Ready");
    let last = p.step_says("last.object", "Pending", "left");
    assert_eq!(last["dependsOn"], json!(["left.object", "right.object"]));
    let platform = p.get();
    assert!(platform.is("Reconciling") && platform.is("right/Ready") && !platform.is("left/Ready"));
    assert_mentions(platform.message(), &["left.object"]);

    s.release("Widget/p-left");
    p.ready();
    let writes = s.writes();
    writes.assert_waited("Widget/p-left", &["Widget/p-first"]);
    writes.assert_waited("Widget/p-right", &["Widget/p-first"]);
    writes.assert_waited("Widget/p-last", &["Widget/p-left", "Widget/p-right"]);
    assert_eq!(writes.to_children().len(), 4, "each object takes one write:\n{}", writes.to_children());
}

#[test]
fn a_failure_holds_only_its_descendants_and_shows_in_events() {
    let s = Scenario::start();
    s.fail("Widget/p-left", "the spring is broken");
    let p = s.platform("p", DIAMOND);
    assert_mentions(&p.stalled(), &["left.object", "the spring is broken"]);
    p.step("left.object", "Failed");
    p.step("right.object", "Ready");
    p.step_says("last.object", "Pending", "left");
    p.event(&["Warning", "left.object", "the spring is broken"]);
    p.event(&["Normal", "right.object"]);

    s.release("Widget/p-left");
    p.ready();
    p.event(&["Normal", "last.object"]);
    s.writes().assert_waited("Widget/p-last", &["Widget/p-left"]);
}

#[test]
fn the_database_and_kafka_do_not_wait_for_each_other() {
    let s = Scenario::start();
    s.hold("Cluster/acme-db");
    s.hold("Kafka/acme-events");
    let p = s.example("shop.yaml");
    p.step("db.cluster", "Progressing");
    p.step("events.cluster", "Progressing");

    s.hold("Pod/acme-db-2");
    s.release("Cluster/acme-db");
    p.step_says("db.cluster", "Progressing", "1/2");
    p.step_says("migrate.job", "Pending", "db");
    s.release("Pod/acme-db-2");
    p.step("migrate.job", "Ready");
    p.step_says("api.deployment", "Pending", "events");
    s.writes().of("Deployment/*").assert_none();
}

#[test]
fn a_custom_resource_counts_only_with_a_status_for_its_generation() {
    let s = Scenario::with().allow("order.example.com", "Gadget").stopped().start();
    s.create_crd("order.example.com", "Gadget");
    s.start_controller();
    let p = s.platform(
        "p",
        "components:
         - {name: gadget, resource: {apiVersion: order.example.com/v1, kind: Gadget, spec: {size: 1}}}
         - {name: after, dependsOn: [gadget], resource: {apiVersion: v1, kind: ConfigMap}}",
    );
    p.step("gadget.object", "Progressing");
    s.set_status(
        "Gadget/p-gadget",
        "{observedGeneration: 1, conditions: [{type: Ready, status: 'False', message: warming up}]}",
    );
    p.step_says("gadget.object", "Progressing", "warming up");
    s.set_status("Gadget/p-gadget", "conditions: [{type: Ready, status: 'True'}]");
    p.ready();
    s.writes().assert_waited("ConfigMap/p-after", &["Gadget/p-gadget"]);

    let mark = s.mark();
    p.change("{gadget: {resource: {spec: {size: 2}}}, after: {resource: {data: {size: two}}}}");
    p.step("gadget.object", "Progressing");
    p.step("after.object", "Pending");
    s.set_status("Gadget/p-gadget", "observedGeneration: 2");
    p.ready();
    s.writes().since(mark).assert_waited("ConfigMap/p-after", &["Gadget/p-gadget"]);
}

#[test]
fn a_status_field_that_comes_with_an_upgrade_of_its_crd_is_seen() {
    let s = Scenario::with().allow("upgrade.example.com", "Gizmo").stopped().start();
    let definition = |fields: &str| {
        let mut crd = crds::minimal("upgrade.example.com", "Gizmo");
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
            yaml(&format!("{{type: object, properties: {{status: {{type: object, properties: {fields}}}}}}}"));
        crd
    };
    crds::install(&s.plane.api, &[definition("{}")]).unwrap();
    s.start_controller();
    let p = s.platform(
        "p",
        "components: [{name: a, resource: {apiVersion: upgrade.example.com/v1, kind: Gizmo}, readyWhen: self.status.up}]",
    );
    p.step("a.object", "Progressing");

    s.try_apply(&definition("{up: {type: boolean}}")).unwrap();
    s.until("the new field", &|| s.set_status("Gizmo/p-a", "up: true")["status"]["up"] == true);
    p.ready();
}

#[test]
fn a_cluster_given_as_a_resource_is_judged_like_a_typed_one() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - name: db
           resource: {apiVersion: postgresql.cnpg.io/v1, kind: Cluster, spec: {instances: 1, storage: {size: 1Gi}}}
         - {name: after, dependsOn: [db], resource: {apiVersion: v1, kind: ConfigMap}}",
    );
    p.ready();
    s.writes().assert_waited("ConfigMap/p-after", &["Cluster/p-db"]);

    // Nothing but the hash on the pods tells this change from the one before.
    let mark = s.mark();
    s.hold("Cluster/p-db");
    p.change("{db: {resource: {spec: {env: [{name: TZ, value: UTC}]}}}, after: {resource: {data: {zone: UTC}}}}");
    p.step("db.object", "Progressing");
    s.quiet();
    assert!(s.get("Cluster/p-db").is("Ready"));
    p.step("after.object", "Pending");
    s.release("Cluster/p-db");
    p.ready();
    s.writes().since(mark).assert_waited("ConfigMap/p-after", &["Cluster/p-db"]);
}

#[test]
fn a_claim_that_waits_for_its_first_consumer_does_not_hold_that_consumer() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - name: disk
           resource:
             apiVersion: v1
             kind: PersistentVolumeClaim
             spec: {storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
         - name: web
           app: {image: web}
           overrides:
             deployment:
               spec: {template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: '${disk.metadata.name}'}}]}}}",
    );
    p.ready();
    assert_eq!(s.get("PersistentVolumeClaim/p-disk")["status"]["phase"], "Bound");
}

#[test]
fn a_stall_names_the_pod_or_volume_under_another_operator() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: db, postgres: {storage: 1Gi, storageClass: gold}}
         - {name: other, postgres: {storage: 1Gi, image: 'postgresql:17-missing'}}
         - {name: web, app: {image: 'web:crash'}}
         - {name: task, job: {image: 'task:crash', retries: 0}}",
    );
    p.step_says("db.cluster", "*", "gold");
    p.step_says("other.cluster", "*", "postgresql:17-missing");
    p.step_says("web.deployment", "*", "keeps crashing");
    p.step("task.job", "Failed");
    assert!(!p.get().is("Ready"));
}

#[test]
fn a_missing_crd_holds_only_its_step_until_it_appears() {
    let s = Scenario::with().without_operators().start();
    let p = s.platform(
        "p",
        "components:
         - {name: db, postgres: {storage: 1Gi}}
         - {name: events, kafka: {storage: 1Gi}}
         - {name: unused, when: false, resource: {apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute}}
         - {name: web, app: {image: web}}",
    );
    p.step_says("db.cluster", "*", "CloudNativePG");
    p.step_says("events.pool.brokers", "*", "Strimzi");
    p.step("web.deployment", "Ready");
    s.install_operators();
    p.ready();
    assert_eq!(s.names("Cluster"), ["p-db"]);
    assert_eq!(s.names("Kafka"), ["p-events"]);
}

#[test]
fn a_platform_is_woken_by_what_another_one_writes() {
    let s = Scenario::start();
    let source = |value: &str| {
        format!("components: [{{name: keys, resource: {{apiVersion: v1, kind: Secret, stringData: {{a: {value}}}}}}}]")
    };
    let maker = s.platform("maker", &source("one"));
    let user = "components:
                - {name: keys, existing: {apiVersion: v1, kind: Secret, name: maker-keys}}
                - {name: web, app: {image: web, env: {A: '${keys.a}'}}}";
    s.platform("user", user).ready();
    // A settled Platform has no timer that could hide a lost wake.
    for (generation, value) in [(2, "two"), (3, "three")] {
        maker.replace(&source(value));
        s.wait("Deployment/user-web", &|web| web.generation() == generation);
        s.existing_platform("user").ready();
    }
}
