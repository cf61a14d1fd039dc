//! Why a claim is not bound.

use jiff::Timestamp;

use super::{MOMENT, STALL, created, lasted, newest_warning};
use crate::kube::{Object, Seen, View};
use crate::model::{Cause, Reason};

/// A fault that the claim and its class prove.
pub(super) fn certain(claim: &Object, view: &dyn View, now: Timestamp) -> Option<Cause> {
    let (name, class) = (claim.name(), claim.text("/spec/storageClassName"));
    if claim.text("/status/phase") == "Lost" {
        let message = format!("claim {name} has lost its volume {}", claim.text("/spec/volumeName"));
        return Some(Cause::new(
            Reason::ClaimUnbound,
            claim,
            message,
            "Bring the volume back, or restore from a backup",
        ));
    }
    // A volume made by hand binds within moments, whatever the class. An empty class asks for just that.
    if !lasted(created(claim), MOMENT, now) || claim.at("/spec/storageClassName") == "" {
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
    if !lasted(created(claim), STALL, now) {
        return None;
    }
    let class = view.storage_class(claim.text("/spec/storageClassName"));
    let lazy = class.object().is_some_and(|class| class.text("/volumeBindingMode") == "WaitForFirstConsumer");
    // Such a claim waits for its pod to be placed, which makes the pod the one to explain.
    if lazy && claim.annotation("volume.kubernetes.io/selected-node").is_none() {
        return None;
    }
    let why = newest_warning(claim, &["ProvisioningFailed", "FailedBinding", "VolumeMismatch"], view);
    let why = why.unwrap_or_else(|| match class.object() {
        Some(class) => format!("{} has provided no volume", class.text("/provisioner")),
        None => "no volume matches it".to_owned(),
    });
    let fix = "Check the provisioner of its StorageClass, or add a matching volume";
    Some(Cause::new(Reason::ClaimUnbound, claim, format!("claim {} is not bound", claim.name()), fix).quoting(&why))
}
