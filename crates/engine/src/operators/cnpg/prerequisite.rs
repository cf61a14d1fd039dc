//! The objects that a CloudNativePG Cluster names, and without which its operator does nothing for it.
//!
//! A halted Cluster keeps its old status, and does not even fail over or replace a lost pod. So a spec that names a
//! missing object is held back, and an object that goes missing later is reported as the root cause.

use serde_json::Value;

use super::objects::{BACKUP, OBJECT_STORE};
use crate::kube::{Kind, ObjectKey, items, text};
use crate::model::{Prerequisite, Reason};

/// The name of the Barman Cloud plugin.
pub const BARMAN: &str = "barman-cloud.cloudnative-pg.io";

/// The ObjectStores that a Cluster archives to, was restored from or replicates from. It needs them all for life.
pub fn object_stores(cluster: &Value) -> impl Iterator<Item = ObjectKey> {
    let sources = ["/spec/bootstrap/recovery/source", "/spec/replica/source"].map(|at| text(cluster, at));
    let external = items(cluster, "/spec/externalClusters").iter();
    let read_from = external.filter(move |it| sources.contains(&text(it, "/name"))).map(|it| &it["plugin"]);
    let plugins = items(cluster, "/spec/plugins").iter().chain(read_from);
    plugins
        .filter(|plugin| plugin["name"] == BARMAN && plugin["enabled"] != false)
        .filter_map(|plugin| beside(cluster, OBJECT_STORE, text(plugin, "/parameters/barmanObjectName")))
}

/// All that a manifest needs and the live object, if there is one, does not need already.
pub fn added(manifest: &Value, live: Option<&Value>) -> Vec<Prerequisite> {
    // A Backup is read only to make the first instance.
    let backup = beside(manifest, BACKUP, text(manifest, "/spec/bootstrap/recovery/backup/name"));
    let stores = object_stores(manifest).filter(|key| live.is_none_or(|live| object_stores(live).all(|it| it != *key)));
    let stores = stores.map(|key| Prerequisite { key, reason: Reason::ObjectStoreMissing });
    stores
        .chain(backup.filter(|_| live.is_none()).map(|key| Prerequisite { key, reason: Reason::BackupMissing }))
        .collect()
}

fn beside(cluster: &Value, kind: Kind, name: &str) -> Option<ObjectKey> {
    (!name.is_empty()).then(|| ObjectKey::new(kind, text(cluster, "/metadata/namespace"), name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cluster(spec: &Value) -> Value {
        json!({"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "metadata": {"namespace": "ns"}, "spec": spec})
    }

    #[test]
    fn only_what_a_spec_adds_and_the_operator_reads_is_needed() {
        let plugin = |store: &str| json!({"name": BARMAN, "parameters": {"barmanObjectName": store}});
        let archives = |store| json!({"plugins": [plugin(store)]});
        let external = json!([{"name": "old", "plugin": plugin("a")}, {"name": "other", "plugin": plugin("b")}]);
        let from_backup = json!({"bootstrap": {"recovery": {"backup": {"name": "base"}}}});
        let (mut disabled, mut foreign) = (archives("a"), archives("a"));
        disabled["plugins"][0]["enabled"] = false.into();
        foreign["plugins"][0]["name"] = "other.example.com".into();
        for (spec, live, needed) in [
            (json!({}), None, ""),
            (archives("a"), None, "ObjectStore a"),
            (archives("a"), Some(json!({})), "ObjectStore a"),
            (archives("a"), Some(archives("b")), "ObjectStore a"),
            (archives("a"), Some(archives("a")), ""),
            (archives("a"), Some(disabled.clone()), "ObjectStore a"),
            (archives(""), None, ""),
            (disabled, None, ""),
            (foreign, None, ""),
            (json!({"externalClusters": external}), None, ""),
            (
                json!({"externalClusters": external, "bootstrap": {"recovery": {"source": "old"}}}),
                None,
                "ObjectStore a",
            ),
            (json!({"externalClusters": external, "replica": {"source": "other"}}), None, "ObjectStore b"),
            (from_backup.clone(), None, "Backup base"),
            (from_backup.clone(), Some(from_backup), ""),
        ] {
            let found = added(&cluster(&spec), live.as_ref().map(cluster).as_ref());
            assert_eq!(found.iter().map(|it| it.key.to_string()).collect::<String>(), needed, "{spec} over {live:?}");
            assert!(found.iter().all(|it| it.key.namespace == "ns"));
        }
    }
}
