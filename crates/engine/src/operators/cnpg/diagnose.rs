//! Where to look when one of CloudNativePG's objects is not Ready.

use super::objects::{CLUSTER, CNPG, DECLARATIVE, POOLER, POOLER_LABEL, cluster_key, of_cluster, of_pooler};
use super::prerequisite;
use crate::kube::{Object, Seen, View, kinds, or};
use crate::model::{Cause, Reason};
use crate::operators::Beneath;
use crate::operators::operator::Suspicion;

pub fn beneath(object: &Object, view: &dyn View) -> Option<Beneath> {
    let kind = object.kind();
    if kind == CLUSTER {
        let [jobs, pods, claims] =
            [kinds::JOB, kinds::POD, kinds::PERSISTENT_VOLUME_CLAIM].map(|kind| of_cluster(view, kind, object));
        let pods = pods?.into_iter().filter(|pod| pod.label(POOLER_LABEL).is_none()).collect();
        Some(Beneath { workloads: jobs?, pods, claims: claims? })
    } else if kind == POOLER {
        let [deployments, pods] = [kinds::DEPLOYMENT, kinds::POD].map(|kind| of_pooler(view, kind, object));
        Some(Beneath { workloads: deployments?, pods: pods?, claims: Vec::new() })
    } else {
        Some(Beneath::default())
    }
}

/// `usual` is what would be suspected of any other operator's object.
pub fn untouched(object: &Object, usual: Option<Suspicion>) -> Option<Suspicion> {
    let kind = object.kind();
    if kind.group != CNPG {
        usual
    } else if DECLARATIVE.contains(&&*kind.name) {
        let cluster = cluster_key(object);
        let fix = format!("Check that {cluster} exists and is running");
        Some(Suspicion::new(format!("it is applied by the primary of {cluster}"), fix))
    } else {
        let likely = format!("CloudNativePG is not running, or does not watch namespace {}", object.namespace());
        let fix = "Check the CloudNativePG Deployment (usually in cnpg-system) and its WATCH_NAMESPACE";
        usual.map(|_| Suspicion::new(likely, fix))
    }
}

/// A Cluster for which CloudNativePG does nothing.
pub(super) fn halted(cluster: &Object, view: &dyn View) -> Option<Cause> {
    if cluster.kind() != CLUSTER {
        return None;
    }
    let phase = cluster.text("/status/phase");
    if phase.starts_with("Cluster cannot proceed to reconciliation") {
        let why = or(cluster.text("/status/phaseReason"), phase);
        let message = format!("CloudNativePG has halted {}: {why}", cluster.key());
        let fix = "Check that the plugin runs in CloudNativePG's namespace, and read its log";
        return Some(Cause::new(Reason::PluginUnavailable, cluster, message, fix));
    }
    let store = prerequisite::object_stores(&cluster.json).find(|key| view.get(key) == Seen::Absent)?;
    let message = format!("CloudNativePG has halted {}: {store} does not exist", cluster.key());
    Some(Cause::new(Reason::ObjectStoreMissing, cluster, message, format!("Create {store}, or name another")))
}
