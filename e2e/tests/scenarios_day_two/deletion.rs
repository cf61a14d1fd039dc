//! Deleting a Platform does what its policies say, and never hangs on us.

use platform_e2e::*;

use crate::support::*;

#[test]
fn offboarding_deletes_topics_before_their_kafka_and_awaits_the_claims() {
    let s = Scenario::start();
    let p = s.example("shop.yaml");
    p.change("keys: {deletionPolicy: Retain, secret: {keys: {token: {}}}}");
    p.ready();
    let claim = "PersistentVolumeClaim/data-acme-events-acme-events-brokers-0";
    s.patch(claim, "metadata: {finalizers: [example.com/slow-disk]}");

    let mark = s.mark();
    p.set("deletionPolicy: Delete");
    p.delete();
    p.step_says("events.pool.brokers", "Deleting", "data-acme-events-acme-events-brokers-0");
    s.wait(claim, &|claim| claim.terminating());
    s.patch(claim, "metadata: {finalizers: null}");
    p.gone();

    assert!(s.names("PersistentVolumeClaim").is_empty() && s.topics().is_empty());
    assert_eq!(Vec::from_iter(children(&s).into_keys()), ["Secret/acme-keys"], "an explicit Retain wins");
    let writes = s.writes().since(mark);
    let kafka = writes.deleted("Kafka/acme-events");
    kafka.assert_after(&writes.gone("KafkaTopic/acme-events-orders"));
    kafka.assert_after(&writes.turned("KafkaNodePool/*", &|pool| pool["spec"]["storage"]["deleteClaim"] == true));
    writes.deleted("KafkaNodePool/*").assert_after(&kafka);
    writes.deleted("Cluster/acme-db").assert_after(&writes.gone("Deployment/acme-api"));
}

#[test]
fn a_pool_takes_its_claims_along_without_strimzi_and_leaves_those_of_an_earlier_kafka() {
    let s = Scenario::start();
    let p = s.platform("p", "components: [{name: k, deletionPolicy: Delete, kafka: {storage: 1Gi}}]");
    p.ready();
    s.apply(
        "{apiVersion: v1, kind: PersistentVolumeClaim,
          metadata: {name: earlier, labels: {strimzi.io/cluster: old, strimzi.io/pool-name: p-k-brokers}},
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
    );
    s.delete("Kafka/p-k");
    p.step("k.cluster", "AwaitingApproval");

    let mark = s.mark();
    p.delete();
    p.gone();
    assert_eq!(s.names("PersistentVolumeClaim"), ["earlier"]);
    let writes = s.writes().since(mark);
    let is_owned = |claim: &Value| claim.text("/metadata/ownerReferences/0/name") == "p-k-brokers";
    let owned = writes.turned("PersistentVolumeClaim/data-p-k-p-k-brokers-0", &is_owned);
    writes.deleted("KafkaNodePool/p-k-brokers").assert_after(&owned);
}

#[test]
fn a_retained_topic_keeps_its_kafka_whatever_that_says() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: k, deletionPolicy: Delete, kafka: {storage: 1Gi, topics: [{name: audit, deletionPolicy: Retain}, {name: temp}]}}",
    );
    p.ready();
    p.delete();
    p.gone();
    assert_eq!((s.names("Kafka").len(), s.names("KafkaNodePool").len()), (1, 2));
    assert_eq!(s.topics(), ["audit"]);
}

#[test]
fn the_claims_of_a_retained_pool_stay_even_if_the_pool_has_been_lost() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components: [{name: k, kafka: {storage: 1Gi}}, {name: web, dependsOn: [k], app: {image: web}}]",
    );
    p.ready();
    let claims = s.names("PersistentVolumeClaim");
    s.delete("KafkaNodePool/p-k-brokers");
    p.step("k.pool.brokers", "AwaitingApproval");
    p.delete();
    p.gone();
    s.writes().to_children().of("PersistentVolumeClaim/*").assert_none();
    assert_eq!(s.names("PersistentVolumeClaim"), claims);
}

#[test]
fn orphan_leaves_everything_and_runs_no_hook() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "{deletionPolicy: Orphan, components: [
           {name: web, app: {image: web, port: 80}}, {name: export, job: {image: export, run: BeforeDelete}}]}",
    );
    p.ready();
    let mark = s.mark();
    p.delete();
    p.gone();
    s.writes().since(mark).to_children().assert_none();
    assert!(!s.get("Deployment/p-web").terminating());

    let stuck = s.platform("stuck", &format!("components: [{{name: it, {STATELESS_WIDGET}}}]"));
    stuck.ready();
    s.hold("Widget/stuck-it");
    stuck.delete();
    stuck.step_says("it.object", "Deleting", "example.com/widget");
    stuck.set("deletionPolicy: Orphan");
    stuck.gone();
}

#[test]
fn foreground_deletion_keeps_the_order_and_the_data() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        &format!(
            "components:
             - {{name: data, {WIDGET}}}
             - {{name: base, dependsOn: [data], {STATELESS_WIDGET}}}
             - {{name: top, dependsOn: [base], {STATELESS_WIDGET}}}"
        ),
    );
    p.ready();
    assert!(children(&s).values().all(|child| child.items("/metadata/ownerReferences").is_empty()));
    s.hold("Widget/p-top");
    s.kubectl("delete platform p --cascade=foreground --wait=false").ok();
    s.wait("Platform/p", &|it| it["metadata"]["finalizers"] == json!(["platform-operator.dev/teardown"]));
    assert!(!s.get("Widget/p-base").terminating());
    s.release("Widget/p-top");
    p.gone();
    assert_eq!(s.names("Widget"), ["p-data"]);
}

#[test]
fn a_namespace_that_is_deleted_gets_no_hook_and_no_order() {
    let s = Scenario::with().without_operators().cluster_wide().start();
    let p = s.platform(
        "p",
        &format!(
            "components:
             - {{name: slow, {STATELESS_WIDGET}}}
             - {{name: export, dependsOn: [slow], job: {{image: export, run: BeforeDelete}}}}"
        ),
    );
    // This one is already waiting for something when the namespace goes.
    let stuck = s.platform("stuck", &format!("components: [{{name: slow, {STATELESS_WIDGET}}}]"));
    p.ready();
    stuck.ready();
    s.hold("Widget/*");
    stuck.delete();
    stuck.step("slow.object", "Deleting");

    let namespace = format!("Namespace/{}", s.namespace);
    s.delete(&namespace);
    p.gone();
    stuck.gone();
    s.writes().to_children().of("Job/*").assert_none();
}

#[test]
fn teardown_needs_only_the_inventory() {
    let s = Scenario::start();
    s.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {tag: '1'}}");
    let p = s.platform(
        "p",
        "components:
         - {name: settings, existing: {apiVersion: v1, kind: ConfigMap, name: settings}}
         - {name: web, forEach: '${settings.data}', app: {image: web, port: 80}}
         - {name: export, job: {image: 'export:${settings.data.tag}', run: BeforeDelete}}",
    );
    p.ready();
    s.delete("ConfigMap/settings");
    p.step("settings.object", "Degraded");
    p.delete();
    p.gone();
    assert!(children(&s).is_empty());
    p.event(&["Warning HookSkipped", "export.job"]);
}

#[test]
fn a_platform_whose_blueprint_is_gone_is_still_torn_down() {
    let s = Scenario::with().without_operators().cluster_wide().start();
    s.apply(
        "{apiVersion: platform-operator.dev/v1alpha1, kind: Blueprint, metadata: {name: shop},
          spec: {version: 1.0.0, components: [{name: web, app: {image: web, port: 80}}]}}",
    );
    let p = s.platform("p", "blueprint: {name: shop}");
    let revision = format!("BlueprintRevision/{}", p.ready().text("/status/revision"));
    s.stop_controller();
    lose(&s, &revision);
    lose(&s, "Blueprint/shop");
    p.delete();
    s.start_controller();
    p.gone();
    assert!(s.names("Deployment").is_empty() && s.names("Service").is_empty());
}

fn gadgets(group: &str, setup: Setup) -> Scenario {
    let s = setup.allow(group, "Gadget").stopped().start();
    s.create_crd(group, "Gadget");
    s.start_controller();
    let gadget = format!("resource: {{apiVersion: {group}/v1, kind: Gadget}}");
    s.platform("p", &format!("components: [{{name: it, deletionPolicy: Delete, readyWhen: 'true', {gadget}}}]"))
        .ready();
    s
}

#[test]
fn a_removed_crd_means_that_its_objects_are_gone() {
    let s = gadgets("removed.example.com", Scenario::with());
    let p = s.existing_platform("p");
    s.kubectl("delete crd gadgets.removed.example.com").ok();
    assert_mentions(&because(&p, "MissingCRD"), &["Gadget.removed.example.com"]);
    p.delete();
    p.gone();
}

#[test]
fn failed_discovery_does_not_mean_that_objects_are_gone() {
    let s = gadgets("flaky.example.com", Scenario::with().without_operators());
    let p = s.existing_platform("p");
    s.stop_controller();
    // An aggregated API whose Service does not exist: the server answers 503 for it without dialling anything.
    let service = "APIService/v1.flaky.example.com";
    s.patch(service, "{metadata: {labels: null}, spec: {service: {namespace: default, name: absent}}}");
    s.wait(service, &|it| it.condition("Available")["reason"] == "ServiceNotFound");
    s.until("requests to fail", &|| s.plane.api.get(&s.namespace, "Gadget/p-it").is_err());
    p.delete();
    s.start_controller();
    p.step("it.object", "Deleting");
    because(&p, "ApiUnavailable");

    s.patch(service, "spec: {service: null}");
    p.gone();
    assert_eq!(s.find("Gadget/p-it"), None);
}
