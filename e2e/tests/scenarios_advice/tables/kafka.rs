//! Kafka.

use crate::case::{given, running};
use crate::table::Table;

const TAKE_BACK: &str = "Take the change back";
const TOPIC: &str = "KafkaTopic/NAME-k-orders";

fn k(fields: &str) -> String {
    format!("k: {{kafka: {{{fields}}}}}")
}

fn storage(storage: &str) -> String {
    format!("k: {{overrides: {{pool.brokers: {{spec: {{storage: {storage}}}}}}}}}")
}

fn jbod(ids: &[u8]) -> String {
    let volume = |id| format!("{{id: {id}, type: persistent-claim, size: 1Gi}}");
    format!("{{type: jbod, volumes: [{}]}}", Vec::from_iter(ids.iter().map(volume)).join(", "))
}

pub fn kafka() -> Table {
    let with_topic =
        "{name: k, kafka: {brokers: 2, storage: 1Gi, topics: [{name: orders, partitions: 3, replicas: 1}]}}";
    let refusals = [
        ("FewerPartitions", k("topics: [{name: orders, partitions: 2}]")),
        ("TopicReplicasChange", k("topics: [{name: orders, replicas: 2}]")),
        ("TopicRename", "k: {overrides: {topic.orders: {spec: {topicName: sales}}}}".into()),
        ("ControllerChange", k("controllers: 3")),
        ("KafkaDowngrade", k("version: 3.8.0")),
        ("StorageTypeChange", storage("{type: ephemeral}")),
    ];
    let taken_back = refusals.into_iter().fold(running(with_topic), |case, (reason, change)| {
        case.change(&change).shows(reason, TAKE_BACK).take_back().recovers()
    });
    let spare_pool = |replicas: u8| k(&format!("pools: [{{name: spare, replicas: {replicas}, roles: [broker]}}]"));
    let two_brokers = || {
        running(
            "{name: k, kafka: {brokers: 2, topics: [{name: orders, partitions: 2, replicas: 1, deletionPolicy: Delete}]}}",
        )
    };
    Table::of([
        taken_back
            .patch(TOPIC, "metadata: {annotations: {strimzi.io/managed: 'false'}}")
            .shows("Unmanaged", "Undo that")
            .patch(TOPIC, "metadata: {annotations: {strimzi.io/managed: null}}")
            .recovers(),
        given(&format!(
            "{{name: k, kafka: {{brokers: 1}}, overrides: {{pool.brokers: {{spec: {{storage: {}}}}}}}}}",
            jbod(&[0, 1])
        ))
        .ready()
        .change(&storage(&jbod(&[0])))
        .shows("VolumeRemoval", TAKE_BACK)
        .take_back()
        .recovers(),
        running("{name: k, kafka: {brokers: 1, pools: [{name: spare, replicas: 1, roles: [broker]}]}}")
            .change(&k("pools: null"))
            .shows("PoolNotEmpty", "Put it back, move its partitions off and scale it to 0")
            .change(&spare_pool(0))
            .recovers()
            .change(&k("pools: null"))
            .ready(),
        two_brokers()
            .change(&k("brokers: 1"))
            .shows("ScaleDownPreventionCheck", TAKE_BACK)
            .take_back()
            .recovers()
            .change(&k("brokers: 1"))
            .shows("ScaleDownPreventionCheck", "move their partitions first")
            .take_back()
            .ready()
            // The stand-in cannot move partitions. Without the topic, the broker has none either.
            .change(&k("topics: null"))
            .gone(TOPIC)
            .change(&k("brokers: 1"))
            .recovers(),
        // We refuse such a change, so it has to come from someone else, in a field that we leave alone.
        running("{name: k, ignoreFields: ['pool.brokers:spec.storage'], kafka: {brokers: 1, storage: 2Gi}}")
            .patch("KafkaNodePool/NAME-k-brokers", POOL_SIZE.replace("SIZE", "1Gi").as_str())
            .shows("KafkaStorage", TAKE_BACK)
            .patch("KafkaNodePool/NAME-k-brokers", POOL_SIZE.replace("SIZE", "2Gi").as_str())
            .recovers(),
        running("{name: k, kafka: {storage: 1Gi}}")
            .delete("Platform/NAME")
            .gone("Platform/NAME")
            .run("kubectl delete kafkas,kafkanodepools -l platform-operator.dev/platform=NAME")
            .until("the brokers to go", |it| !it.names("Pod").iter().any(|pod| pod.starts_with(&it.fill("NAME-"))))
            .components("{name: k, kafka: {storage: 1Gi}}")
            .shows("OldClaims", "To start empty")
            .run_printed("kubectl delete pvc")
            .recovers(),
    ])
}

const POOL_SIZE: &str = "spec: {storage: {volumes: [{id: 0, type: persistent-claim, size: SIZE}]}}";
