//! The kinds that the engine knows by name.

use crate::object::Kind;

/// CloudNativePG's API group.
pub const CNPG: &str = "postgresql.cnpg.io";
/// Strimzi's API group.
pub const STRIMZI: &str = "kafka.strimzi.io";

macro_rules! kinds {
    ($($constant:ident = $group:expr, $name:literal;)*) => {
        $(#[doc = concat!("The `", $name, "` kind.")] pub const $constant: Kind = Kind::known($group, $name);)*
    };
}

kinds! {
    CONFIG_MAP = "", "ConfigMap";
    EVENT = "", "Event";
    NAMESPACE = "", "Namespace";
    PERSISTENT_VOLUME_CLAIM = "", "PersistentVolumeClaim";
    POD = "", "Pod";
    SECRET = "", "Secret";
    SERVICE = "", "Service";
    DAEMON_SET = "apps", "DaemonSet";
    DEPLOYMENT = "apps", "Deployment";
    REPLICA_SET = "apps", "ReplicaSet";
    STATEFUL_SET = "apps", "StatefulSet";
    CRON_JOB = "batch", "CronJob";
    JOB = "batch", "Job";
    STORAGE_CLASS = "storage.k8s.io", "StorageClass";
    BACKUP = CNPG, "Backup";
    CLUSTER = CNPG, "Cluster";
    DATABASE = CNPG, "Database";
    POOLER = CNPG, "Pooler";
    SCHEDULED_BACKUP = CNPG, "ScheduledBackup";
    OBJECT_STORE = "barmancloud.cnpg.io", "ObjectStore";
    KAFKA = STRIMZI, "Kafka";
    KAFKA_NODE_POOL = STRIMZI, "KafkaNodePool";
    KAFKA_TOPIC = STRIMZI, "KafkaTopic";
    KAFKA_USER = STRIMZI, "KafkaUser";
    STRIMZI_POD_SET = "core.strimzi.io", "StrimziPodSet";
}
