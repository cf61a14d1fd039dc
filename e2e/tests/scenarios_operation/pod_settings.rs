//! Pull secrets, mirrors and pod defaults reach every pod, or status says where they did not.

use platform_e2e::*;

const SETTINGS: &str = "
    imagePullSecrets: [{name: registry}]
    imageMirrors: {ghcr.io: mirror.example.com/ghcr, docker.io: mirror.example.com/hub}
    podDefaults:
      nodeSelector: {pool: data}
      tolerations: [{key: dedicated, operator: Exists}]
      priorityClassName: system-cluster-critical
      securityContext: {runAsNonRoot: true}
      containerSecurityContext: {allowPrivilegeEscalation: false}";

/// What every kind of pod template takes under the same name.
const COMMON: &str = "
    imagePullSecrets: [{name: registry}]
    priorityClassName: system-cluster-critical";

fn platform<'a>(s: &'a Scenario, components: &str) -> Platform<'a> {
    let mut spec = yaml(SETTINGS);
    spec["components"] = yaml(components);
    s.platform("p", &spec.to_string())
}

#[track_caller]
fn assert_configured(pod: &Value) {
    assert_includes(pod, COMMON);
    assert_includes(pod, "{nodeSelector: {pool: data}, securityContext: {runAsNonRoot: true}}");
    assert_eq!(pod["tolerations"][0]["key"], "dedicated");
    for container in pod.items("/containers").iter().chain(pod.items("/initContainers")) {
        assert_eq!(container["securityContext"]["allowPrivilegeEscalation"], false, "{container}");
    }
}

#[test]
fn the_pods_of_apps_jobs_and_inner_platforms_get_every_setting() {
    let s = Scenario::start();
    let p = platform(
        &s,
        "
        - {name: task, job: {image: 'ghcr.io/shop/task:1'}}
        - name: web
          app: {image: nginx}
          overrides: {deployment: {spec: {template: {spec: {initContainers: [{name: wait, image: 'busybox:1'}]}}}}}
        - name: inner
          resource:
            apiVersion: platform-operator.dev/v1alpha1
            kind: Platform
            spec: {components: [{name: web, app: {image: ghcr.io/shop/inner}}]}",
    );
    assert!(!p.ready()["status"].to_string().contains("could not set"));
    let mut images = Vec::new();
    for pod in s.list("Pod") {
        assert_configured(&pod["spec"]);
        let containers = pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers"));
        images.extend(containers.map(|container| container.text("/image").to_owned()));
    }
    images.sort();
    let expected = ["ghcr/shop/inner", "ghcr/shop/task:1", "hub/library/busybox:1", "hub/library/nginx"];
    assert_eq!(images, expected.map(|image| format!("mirror.example.com/{image}")));
}

#[test]
fn postgres_gets_what_its_schema_has_a_place_for() {
    let s = Scenario::start();
    let status = platform(&s, "[{name: db, postgres: {version: 17, pooler: {}}}]").ready();
    let cluster = &s.get("Cluster/p-db")["spec"];
    assert_includes(cluster, COMMON);
    assert_includes(cluster, "affinity: {nodeSelector: {pool: data}, tolerations: [{key: dedicated}]}");
    assert_mentions(cluster.text("/imageName"), &["mirror.example.com/ghcr/cloudnative-pg/postgresql:17"]);

    let crd = s.get("CustomResourceDefinition/clusters.postgresql.cnpg.io");
    let fields = crd.at("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties");
    let message = status.named("/status/steps", "db.cluster").message();
    if fields.is_null() || !fields["podSecurityContext"].is_null() {
        assert_includes(cluster, "podSecurityContext: {runAsNonRoot: true}");
        assert_includes(cluster, "securityContext: {allowPrivilegeEscalation: false}");
        assert!(!message.contains("could not set"), "{message}");
    } else {
        assert_mentions(message, &["could not set podDefaults.securityContext", "containerSecurityContext"]);
    }

    assert_configured(s.get("Pooler/p-db-pooler").at("/spec/template/spec"));
    let message = status.named("/status/steps", "db.pooler").message();
    assert_mentions(message, &["could not set imageMirrors", "spec.pgbouncer.image"]);
}

#[test]
fn kafka_gets_the_settings_on_brokers_and_on_the_entity_operator() {
    let s = Scenario::start();
    let p = platform(&s, "[{name: events, kafka: {topics: [{name: orders}], users: [{name: api}]}}]");
    p.step_says(
        "events.cluster",
        "Ready",
        "imageMirrors (the operator picks the image unless spec.kafka.image is set)",
    );
    let kafka = s.get("Kafka/p-events");
    for (part, container) in [
        ("kafka", "kafkaContainer"),
        ("entityOperator", "topicOperatorContainer"),
        ("entityOperator", "userOperatorContainer"),
    ] {
        let template = &kafka["spec"][part]["template"];
        assert_includes(&template["pod"], COMMON);
        assert_includes(&template["pod"], "{tolerations: [{key: dedicated}], securityContext: {runAsNonRoot: true}}");
        assert_includes(
            template.at("/pod/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution"),
            "nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [data]}]}]",
        );
        assert_eq!(template[container]["securityContext"]["allowPrivilegeEscalation"], false, "{container}");
    }
    for pool in s.list("KafkaNodePool") {
        assert!(pool["spec"]["template"].is_null(), "a pool's template would hide the Kafka's");
    }
}
