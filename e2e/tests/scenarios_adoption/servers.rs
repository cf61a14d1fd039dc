//! Adopting a Kafka or a PostgreSQL that someone made by hand.

use platform_e2e::*;

use crate::support::*;

fn pool(name: &str, role: &str) -> Value {
    let spec = format!("{{replicas: 3, roles: [{role}], storage: {{type: persistent-claim, size: 1Gi}}}}");
    let mut pool = object("kafka.strimzi.io/v1", "KafkaNodePool", name, &spec);
    pool["metadata"]["labels"] = json!({"strimzi.io/cluster": "bus"});
    pool
}

#[test]
fn a_kafka_keeps_its_listeners_its_settings_and_its_brokers() {
    let s = Scenario::start();
    let spec = "kafka:
      listeners: [{name: plain, port: 9092, type: internal, tls: false}]
      config: {min.insync.replicas: 2, default.replication.factor: 3}";
    let kafka = object("kafka.strimzi.io/v1", "Kafka", "bus", spec);
    kubectl_apply(&s, &[pool("controllers", "controller"), pool("brokers", "broker"), kafka]);
    s.wait("Kafka/bus", &|it| it.is("Ready"));
    let specs = || {
        ["Kafka/bus", "KafkaNodePool/controllers", "KafkaNodePool/brokers"].map(|id| without_ours(&s.get(id)["spec"]))
    };
    let before = specs();

    let pools = |brokers: &str| {
        format!(
            "kafka: {{pools: [{{name: controllers, objectName: controllers, roles: [controller], replicas: 3}},
                              {{name: brokers, objectName: brokers, roles: [broker], {brokers}}}]}}"
        )
    };
    let p = adopt(&s, "bus", &pools(""));
    assert_mentions(&because(&p, "AdoptionShrinks"), &["KafkaNodePool brokers", "from 3 to 1", "replicas: 3"]);
    assert_eq!(specs(), before);

    p.change(&format!("it: {{{}}}", pools("replicas: 3")));
    p.set("outputs: {servers: '${it.bootstrapServers}', protocol: '${it.securityProtocol}'}");
    assert_eq!(p.ready()["status"]["outputs"]["protocol"], "PLAINTEXT");
    assert!(p.ready().text("/status/outputs/servers").ends_with(":9092"));
    assert_eq!(specs(), before);
}

#[test]
fn a_cluster_whose_size_stands_in_its_claim_template_gets_no_other() {
    let s = Scenario::start();
    let spec = "{instances: 1, storage: {pvcTemplate: {resources: {requests: {storage: 1Gi}}}}}";
    kubectl_apply(&s, &[object("postgresql.cnpg.io/v1", "Cluster", "pg", spec)]);
    let before = s.wait("Cluster/pg", &|it| it.is("Ready"));
    adopt(&s, "pg", "postgres: {}").ready();
    assert_eq!(s.get("Cluster/pg")["spec"]["storage"], before["spec"]["storage"]);
}

#[test]
fn the_version_that_a_kafka_runs_stays_pinned_while_strimzi_reports_none() {
    let s = Scenario::start();
    let p = s.platform("a", "components: [{name: bus, kafka: {}}]");
    p.ready();
    let pinned = s.wait("Kafka/a-bus", &|it| it["spec"]["kafka"]["version"].is_string());
    s.hold("Kafka/a-bus");
    s.set_status("Kafka/a-bus", "kafkaVersion: null");
    p.change("bus: {kafka: {config: {log.retention.hours: 1}}}");
    let edited = s.wait("Kafka/a-bus", &|it| it["spec"]["kafka"]["config"]["log.retention.hours"] == 1);
    assert_eq!(edited["spec"]["kafka"]["version"], pinned["spec"]["kafka"]["version"]);
}
