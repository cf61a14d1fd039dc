//! What CloudNativePG and Strimzi make for their resources, found by their own labels.

use std::sync::Arc;

use serde_json::Value;

use crate::kinds;
use crate::object::{Kind, Object, ObjectKey, at, items, text};
use crate::quantity;
use crate::view::{Seen, Selection, View};

pub const CNPG_CLUSTER: &str = "cnpg.io/cluster";
pub const CNPG_POOLER: &str = "cnpg.io/poolerName";
pub const STRIMZI_CLUSTER: &str = "strimzi.io/cluster";
pub const STRIMZI_POOL: &str = "strimzi.io/pool-name";

/// The reasons that a kubelet gives for a container whose image it cannot get.
pub const PULL_ERRORS: &[&str] =
    &["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"];

/// Some objects, or `None` while the view cannot tell.
pub type Found = Option<Vec<Arc<Object>>>;

pub fn select(view: &dyn View, kind: Kind, namespace: &str, label: &'static str, value: &str) -> Found {
    view.select(&Selection { kind, namespace: namespace.to_owned(), label, value: value.to_owned() })
}

/// The objects of a kind that belong to a CloudNativePG Cluster.
pub fn of_cluster(view: &dyn View, kind: Kind, cluster: &Object) -> Found {
    select(view, kind, cluster.namespace(), CNPG_CLUSTER, cluster.name())
}

/// The objects of a kind that belong to a Kafka.
pub fn of_kafka(view: &dyn View, kind: Kind, kafka: &ObjectKey) -> Found {
    select(view, kind, &kafka.namespace, STRIMZI_CLUSTER, &kafka.name)
}

/// A Cluster's PostgreSQL pods, without those of its Jobs and poolers.
pub fn instances(view: &dyn View, cluster: &Object) -> Found {
    let mut pods = of_cluster(view, kinds::POD, cluster)?;
    pods.retain(|pod| pod.label("cnpg.io/podRole") == Some("instance"));
    Some(pods)
}

/// The key of the Kafka that a pool, topic or user names. The name is empty if the label is missing.
pub fn kafka_key(member: &Value) -> ObjectKey {
    let name = member["metadata"]["labels"][STRIMZI_CLUSTER].as_str().unwrap_or_default();
    ObjectKey::new(kinds::KAFKA, text(member, "/metadata/namespace"), name)
}

/// An object that is probably ours, and so already watched.
pub fn find(view: &dyn View, key: &ObjectKey) -> Seen {
    if key.name.is_empty() {
        return Seen::Absent;
    }
    match view.child(key) {
        Seen::Absent => view.get(key),
        seen => seen,
    }
}

pub fn storage_class(view: &dyn View, name: &str) -> Seen {
    if name.is_empty() { Seen::Absent } else { view.get(&ObjectKey::new(kinds::STORAGE_CLASS, "", name)) }
}

/// One kind of volume that every instance or node has.
pub struct Volume<'a> {
    /// Where the manifest describes it.
    pub field: String,
    pub size: &'a Value,
    pub class: &'a str,
    role: Role<'a>,
}

enum Role<'a> {
    Postgres { role: &'static str, tablespace: Option<&'a str> },
    Kafka { claim_prefix: String },
    Claim,
}

impl<'a> Volume<'a> {
    /// The volumes of a Cluster.
    pub fn of_cluster(cluster: &'a Value) -> Vec<Self> {
        let volume = |field: String, storage: &'a Value, role, tablespace| {
            let template = &storage["pvcTemplate"];
            let sized = !text(storage, "/size").is_empty();
            storage.is_object().then(|| Self {
                field,
                size: if sized { &storage["size"] } else { at(template, "/resources/requests/storage") },
                class: storage["storageClass"].as_str().unwrap_or(text(template, "/storageClassName")),
                role: Role::Postgres { role, tablespace },
            })
        };
        let spec = &cluster["spec"];
        let tablespaces = items(spec, "/tablespaces").iter().map(|space| {
            let name = text(space, "/name");
            volume(format!("spec.tablespaces[{name}].storage"), &space["storage"], "PG_TABLESPACE", Some(name))
        });
        let data = volume("spec.storage".into(), &spec["storage"], "PG_DATA", None);
        let wal = volume("spec.walStorage".into(), &spec["walStorage"], "PG_WAL", None);
        [data, wal].into_iter().chain(tablespaces).flatten().collect()
    }

    /// The persistent volumes in a pool's `storage`.
    pub fn of_pool(storage: &'a Value, kafka: &str, pool: &str) -> Vec<Self> {
        let volume = |field, storage: &'a Value, id: String| {
            (storage["type"] == "persistent-claim").then(|| Self {
                field,
                size: &storage["size"],
                class: text(storage, "/class"),
                role: Role::Kafka { claim_prefix: format!("data-{id}{kafka}-{pool}-") },
            })
        };
        let disks = items(storage, "/volumes").iter().filter_map(|disk| {
            let id = disk["id"].as_i64()?;
            volume(format!("spec.storage.volumes[id={id}]"), disk, format!("{id}-"))
        });
        volume("spec.storage".into(), storage, String::new()).into_iter().chain(disks).collect()
    }

    /// The volume of a plain claim.
    pub fn of_claim(claim: &'a Value) -> Self {
        let (size, class) = (at(claim, "/spec/resources/requests/storage"), text(claim, "/spec/storageClassName"));
        Self { field: "spec".into(), size, class, role: Role::Claim }
    }

    /// Whether a claim of the same owner is for this volume.
    pub fn is_held_by(&self, claim: &Object) -> bool {
        match &self.role {
            Role::Postgres { role, tablespace } => {
                claim.label("cnpg.io/pvcRole") == Some(role) && claim.label("cnpg.io/tablespaceName") == *tablespace
            }
            Role::Kafka { claim_prefix } => {
                claim.name().strip_prefix(claim_prefix).is_some_and(|node| node.parse::<u32>().is_ok())
            }
            Role::Claim => true,
        }
    }

    /// Whether a claim has finished growing to this volume's size.
    pub fn fits(&self, claim: &Object) -> bool {
        quantity::of(claim.at("/status/capacity/storage")) >= quantity::of(self.size)
            && !claim.is("Resizing")
            && !claim.is("FileSystemResizePending")
    }
}

/// The claims of a pool's present nodes. Those that a scale-down left behind are never resized.
pub fn claims_in_use(pool: &Object, claims: &[Arc<Object>]) -> Vec<Arc<Object>> {
    let node = |claim: &Object| claim.name().rsplit('-').next().and_then(|id| id.parse::<i64>().ok());
    let in_use = |claim: &Object| pool.items("/status/nodeIds").iter().any(|id| id.as_i64() == node(claim));
    claims.iter().filter(|claim| in_use(claim)).cloned().collect()
}

/// A string without its quotes, or any other value as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
