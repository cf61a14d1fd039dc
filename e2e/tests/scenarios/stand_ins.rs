//! The stand-ins mislead in the ways that the real operators do. Otherwise the other scenarios would prove little.

use platform_e2e::*;

const CLUSTER: &str = "
    apiVersion: postgresql.cnpg.io/v1
    kind: Cluster
    metadata: {name: db}
    spec: {instances: 2, imageName: 'postgresql:17.1', storage: {size: 1Gi}}";

fn healthy_cluster(s: &Scenario, image: &str) {
    s.until("healthy instances", &|| {
        let pods = s.list("Pod");
        pods.len() == 2 && pods.iter().all(|pod| pod.is("Ready") && pod.text("/spec/containers/0/image") == image)
    });
    s.wait("Cluster/db", &|cluster| cluster.is("Ready"));
}

#[test]
fn a_cluster_rolls_behind_a_stale_ready_and_wedges_on_a_bad_image() {
    let s = Scenario::with().stopped().start();
    s.apply(CLUSTER);
    healthy_cluster(&s, "postgresql:17.1");
    assert!(s.secret("db-app", "uri").starts_with("postgresql://app:"));

    let mark = s.mark();
    let changed =
        s.patch("Cluster/db", "spec: {imageName: 'postgresql:17.2', inheritedMetadata: {annotations: {hash: b}}}");
    assert!(changed.is("Ready"));
    healthy_cluster(&s, "postgresql:17.2");
    let writes = s.writes().since(mark);
    let stamped = writes.turned("Pod/db-2", &|pod| pod.annotation("hash") == "b");
    writes.turned("Cluster/db", &|cluster| !cluster.is("Ready")).assert_after(&stamped);
    writes.turned("Pod/db-1", &|pod| pod.terminating()).assert_after(&writes.ready("Pod/db-2"));

    s.patch("Cluster/db", "spec: {imageName: 'postgresql:17.3-missing'}");
    let broken = s.wait("Pod/db-2", &|pod| pod.to_string().contains("ImagePullBackOff"));
    s.patch("Cluster/db", "spec: {imageName: 'postgresql:17.2', inheritedMetadata: {annotations: {hash: c}}}");
    assert_eq!(s.wait("Pod/db-2", &|pod| pod.annotation("hash") == "c").uid(), broken.uid());
    s.delete("Pod/db-2");
    healthy_cluster(&s, "postgresql:17.2");

    let shrink = s.try_send(Verb::Merge, "Cluster/db", &yaml("spec: {storage: {size: 500Mi}}"));
    assert_mentions(&shrink.unwrap_err().message, &["can't shrink"]);

    s.delete("Pod/db-1");
    s.wait("Cluster/db", &|cluster| cluster.is("Ready") && cluster["status"]["currentPrimary"] == "db-2");

    s.patch("Cluster/db", "metadata: {annotations: {cnpg.io/hibernation: 'on'}}");
    assert!(s.wait("Cluster/db", &|cluster| cluster.is("cnpg.io/hibernation")).is("Ready"));
    assert_eq!(s.names("Pod"), [""; 0]);

    s.delete("Cluster/db");
    s.gone("PersistentVolumeClaim/db-1");
}

#[test]
fn a_cluster_recovers_only_from_a_backup_and_archives_only_to_an_empty_path() {
    let s = Scenario::with().stopped().start();
    let plugin = json!({"name": "barman-cloud.cloudnative-pg.io", "parameters": {"barmanObjectName": "store", "serverName": "db"}});
    let cluster = |name: &str, recovered: bool| {
        let mut cluster = yaml(CLUSTER);
        merge(&mut cluster, &json!({"metadata": {"name": name}, "spec": {"instances": 1, "plugins": [plugin]}}));
        cluster["spec"]["plugins"][0]["isWALArchiver"] = true.into();
        if recovered {
            cluster["spec"]["bootstrap"] = json!({"recovery": {"source": "old"}});
            cluster["spec"]["externalClusters"] = json!([{"name": "old", "plugin": plugin}]);
        }
        s.try_apply(&cluster).unwrap();
    };
    s.apply("{apiVersion: barmancloud.cnpg.io/v1, kind: ObjectStore, metadata: {name: store}}");
    cluster("db", false);
    cluster("early", true);
    s.wait("Cluster/early", &|cluster| cluster.text("/status/phase").contains("unrecoverable"));
    s.wait("Cluster/db", &|cluster| cluster.is("ContinuousArchiving"));

    s.apply(
        "apiVersion: postgresql.cnpg.io/v1
kind: Backup
metadata: {name: base}
spec: {cluster: {name: db}, method: plugin, pluginConfiguration: {name: barman-cloud.cloudnative-pg.io}}",
    );
    s.wait("Backup/base", &|backup| backup["status"]["phase"] == "completed");
    cluster("late", true);
    let late = s.wait("Cluster/late", &|cluster| cluster.is("Ready"));
    assert_mentions(late.condition("ContinuousArchiving").text("/message"), &["Expected empty archive"]);
}

fn create_kafka(s: &Scenario) {
    let crd = s.get("CustomResourceDefinition/kafkas.kafka.strimzi.io");
    let version = crd.text("/spec/versions/0/name");
    s.apply(&format!(
        "
        apiVersion: kafka.strimzi.io/{version}
        kind: KafkaNodePool
        metadata: {{name: all, labels: {{strimzi.io/cluster: k}}}}
        spec: {{replicas: 1, roles: [controller, broker], storage: {{type: persistent-claim, size: 2Gi}}}}
        ---
        apiVersion: kafka.strimzi.io/{version}
        kind: Kafka
        metadata: {{name: k, annotations: {{strimzi.io/kraft: enabled, strimzi.io/node-pools: enabled}}}}
        spec:
          kafka: {{listeners: [{{name: apps, port: 9093, type: internal, tls: true}}]}}
          entityOperator: {{topicOperator: {{}}}}
        ---
        apiVersion: kafka.strimzi.io/{version}
        kind: KafkaTopic
        metadata: {{name: orders, labels: {{strimzi.io/cluster: k}}}}
        spec: {{partitions: 1}}"
    ));
}

#[test]
fn a_kafka_needs_a_nudge_and_stays_ready_when_it_refuses_a_change() {
    let s = Scenario::with().stopped().start();
    create_kafka(&s);
    s.wait("KafkaTopic/orders", &|topic| topic.is("Ready"));

    s.hold("Pod/k-all-1");
    s.patch("KafkaNodePool/all", "spec: {replicas: 2}");
    s.patch("Kafka/k", "spec: {kafka: {template: {bootstrapService: {metadata: {annotations: {hash: b}}}}}}");
    s.wait("Pod/k-all-1", &|pod| pod["status"]["phase"] == "Running");
    s.release("Pod/k-all-1");
    s.wait("StrimziPodSet/k-all", &|pod_set| pod_set.int("/status/readyPods") == 2);
    s.patch("KafkaTopic/orders", "spec: {partitions: 4}");
    s.wait("KafkaTopic/orders", &|topic| topic.int("/status/observedGeneration") == 2);
    assert_includes(
        &s.get("Kafka/k"),
        "{metadata: {generation: 2}, status: {observedGeneration: 1, conditions: [{type: Ready}]}}",
    );
    s.patch("Kafka/k", "metadata: {annotations: {nudge: '1'}}");
    s.wait("Kafka/k", &|kafka| kafka.int("/status/observedGeneration") == 2);

    s.patch("KafkaNodePool/all", "spec: {replicas: 1, storage: {size: 1Gi}}");
    let kafka = s.wait("Kafka/k", &|kafka| kafka.is("Warning"));
    assert_includes(
        &kafka["status"],
        "conditions: [{reason: ScaleDownPreventionCheck}, {reason: KafkaStorage}, {type: Ready}]",
    );

    s.delete("Kafka/k");
    s.delete("KafkaNodePool/all");
    s.gone("Deployment/k-entity-operator");
    s.gone("Pod/k-all-0");
    s.delete("KafkaTopic/orders");
    assert_eq!(s.names("PersistentVolumeClaim"), ["data-k-all-0", "data-k-all-1"]);
    create_kafka(&s);
    s.wait("Pod/k-all-0", &|pod| pod.to_string().contains("CrashLoopBackOff"));
    assert!(s.get("KafkaTopic/orders").terminating());
    assert_eq!(s.topics(), ["orders"]);
}

#[test]
fn the_kubelet_runs_a_pod_only_with_the_keys_that_it_names() {
    let s = Scenario::with().stopped().start();
    s.apply(
        "apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: tool, env: [{name: KEY, valueFrom: {secretKeyRef: {name: keys, key: b}}}]}]",
    );
    s.create_secret("keys", "a: canary-value");
    s.until("the missing key to show", &|| {
        s.list("Pod").iter().any(|pod| pod.to_string().contains("couldn't find key b"))
    });
    s.create_secret("keys", "b: canary-value");
    s.wait("Job/once", &|job| job.is("Complete"));

    let writes = s.writes().of("Secret/keys");
    assert_eq!(writes.iter().map(|write| write.code).collect::<Vec<_>>(), [201, 200]);
    assert!(
        writes.iter().all(|write| write.body.is_null() && write.result.is_null()),
        "Secrets are recorded without bodies"
    );
}

#[test]
fn the_stand_ins_and_the_record_outlast_a_restart_of_the_api_server() {
    let s = Scenario::with().without_operators().stopped().start();
    s.plane.restart_api_server().unwrap();
    s.apply("{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}");
    s.wait("Widget/w", &|widget| widget.is("Ready"));
    s.delete("Widget/w");
    s.gone("Widget/w");
    let writes = s.writes();
    writes.gone("Widget/w").assert_after(&writes.ready("Widget/w"));
    assert_eq!(writes.gone("Widget/w").user, "stand-in");
}
