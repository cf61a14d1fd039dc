//! Why a claim is not bound.

use std::sync::Arc;

use jiff::Timestamp;

use super::{STALL_TIMEOUT, START_GRACE, created, has_elapsed, newest_warning};
use crate::kube::{Object, ObjectKey, Seen, View, kinds, text};
use crate::model::{Cause, Reason};
use crate::operators::volume::waits_for_pod;

/// The claims of the first pod that is overdue for a node.
pub(super) fn of_unscheduled_pod(pods: &[Arc<Object>], view: &dyn View, now: Timestamp) -> Vec<Arc<Object>> {
    let is_overdue =
        |pod: &Object| pod.text("/spec/nodeName").is_empty() && has_elapsed(START_GRACE, created(pod), now);
    let Some(pod) = pods.iter().find(|pod| is_overdue(pod)) else { return Vec::new() };
    let names = pod.items("/spec/volumes").iter().map(|volume| text(volume, "/persistentVolumeClaim/claimName"));
    let keys = names.map(|name| ObjectKey::new(kinds::PERSISTENT_VOLUME_CLAIM, pod.namespace(), name));
    keys.filter_map(|key| view.find(&key).object().cloned()).collect()
}

/// A lost volume or a missing StorageClass.
pub(super) fn fault(claim: &Object, view: &dyn View, now: Timestamp) -> Option<Cause> {
    let (name, class) = (claim.name(), claim.text("/spec/storageClassName"));
    if claim.text("/status/phase") == "Lost" {
        let message = format!("claim {name} has lost its volume {}", claim.text("/spec/volumeName"));
        let fix = "Bring the volume back, or restore from a backup";
        return Some(Cause::new(Reason::ClaimUnbound, claim, message, fix));
    }
    // A statically provisioned volume needs no StorageClass: give it time to bind. An empty class asks for one.
    if !has_elapsed(START_GRACE, created(claim), now) || claim.at("/spec/storageClassName") == "" {
        return None;
    }
    let (message, fix) = match view.storage_class(class) {
        Seen::Absent if class.is_empty() => (
            format!("claim {name} names no StorageClass, and the cluster has no default"),
            "Mark a StorageClass as the default, or name one and delete the empty claim".to_owned(),
        ),
        Seen::Absent => (
            format!("claim {name} asks for StorageClass {class}, which does not exist"),
            format!("Create StorageClass {class}, or name another and delete the empty claim"),
        ),
        Seen::Unknown | Seen::Present(_) => return None,
    };
    Some(Cause::new(Reason::StorageClassMissing, claim, message, fix))
}

/// A claim that has waited too long for its volume.
pub(super) fn stalled(claim: &Object, view: &dyn View, now: Timestamp) -> Option<Cause> {
    // If the claim is waiting for its pod to be scheduled, the fault is the pod's.
    let has_node = claim.annotation("volume.kubernetes.io/selected-node").is_some();
    if !has_elapsed(STALL_TIMEOUT, created(claim), now) || waits_for_pod(claim, view) && !has_node {
        return None;
    }
    let why = newest_warning(claim, &["ProvisioningFailed", "FailedBinding", "VolumeMismatch"], view);
    let why = why.unwrap_or_else(|| match view.storage_class(claim.text("/spec/storageClassName")).object() {
        Some(class) => format!("{} has provided no volume", class.text("/provisioner")),
        None => "no volume matches it".to_owned(),
    });
    let fix = "Check the provisioner of its StorageClass, or add a matching volume";
    Some(Cause::new(Reason::ClaimUnbound, claim, format!("claim {} is not bound", claim.name()), fix).quoting(&why))
}
