//! Deleting a Platform goes in reverse order and keeps data.

use platform_e2e::*;

#[test]
fn deleting_the_shop_removes_its_apps_in_reverse_and_keeps_its_data() {
    let s = Scenario::start();
    let p = s.example("shop.yaml");
    p.ready();
    let data = || ["Cluster", "Kafka", "KafkaNodePool", "KafkaTopic", "PersistentVolumeClaim"].map(|kind| s.list(kind));
    let before = data();

    let mark = s.mark();
    p.delete();
    p.gone();
    let writes = s.writes().since(mark);
    writes.deleted("Deployment/acme-api").assert_after(&writes.gone("Deployment/acme-worker"));
    writes.deleted("Job/acme-migrate").assert_after(&writes.gone("Deployment/acme-api"));
    writes.gone("Platform/acme").assert_after(&writes.gone("Job/acme-migrate"));
    for object in ["Service/acme-api", "PodDisruptionBudget/acme-api"] {
        assert_eq!(s.find(object), None);
    }
    for delete in writes.to_children().iter() {
        assert!(
            delete.verb == "delete" && delete.body["preconditions"]["uid"].is_string(),
            "{delete}: {}",
            delete.body
        );
    }
    assert_eq!(data(), before);
    assert_eq!(s.topics(), ["orders"]);
}

#[test]
fn a_step_is_deleted_only_once_its_dependents_are_gone() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: kept, resource: {apiVersion: example.com/v1, kind: Widget}}
         - {name: base, deletionPolicy: Delete, dependsOn: [kept], resource: {apiVersion: example.com/v1, kind: Widget}}
         - {name: top, deletionPolicy: Delete, dependsOn: [base], resource: {apiVersion: example.com/v1, kind: Widget}}",
    );
    p.ready();
    s.hold("Widget/p-top");
    p.delete();
    p.step("top.object", "Deleting");
    p.wait("to name what it waits for", &|platform| platform.message().contains("top.object"));
    s.release("Widget/p-top");
    p.gone();

    let writes = s.writes();
    writes.deleted("Widget/p-base").assert_after(&writes.gone("Widget/p-top"));
    assert_eq!(s.names("Widget"), ["p-kept"]);
}

#[test]
fn a_platform_that_never_came_up_can_be_deleted() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: web, app: {image: 'web:missing'}}
         - {name: absent, existing: {apiVersion: v1, kind: ConfigMap, name: absent}}
         - {name: after, dependsOn: [web, absent], job: {image: task}}",
    );
    s.exists("Deployment/p-web");
    p.change("after: {dependsOn: [nothing]}");
    p.stalled();
    p.delete();
    p.gone();
    assert_eq!(s.find("Deployment/p-web"), None);
    s.writes().of("Job/*").assert_none();
}
