//! Why a claim is not bound.

use jiff::Timestamp;

use super::{Cause, MOMENT, STALL, created, lasted, newest_warning};
use crate::object::Object;
use crate::readiness::below;
use crate::view::{Seen, View};

/// A fault that the claim and its class prove.
pub(super) fn certain(claim: &Object, view: &dyn View, now: Timestamp) -> Option<Cause> {
    let (name, class) = (claim.name(), claim.text("/spec/storageClassName"));
    if claim.text("/status/phase") == "Lost" {
        let message = format!("claim {name} has lost its volume {}", claim.text("/spec/volumeName"));
        return Some(Cause::new("ClaimUnbound", claim, message, "Bring the volume back, or restore from a backup"));
    }
    // A volume made by hand binds within moments, whatever the class. An empty class asks for just that.
    if !lasted(created(claim), MOMENT, now) || claim.at("/spec/storageClassName") == "" {
        return None;
    }
    let (message, fix) = match below::storage_class(view, class) {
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
    Some(Cause::new("StorageClassMissing", claim, message, fix))
}

/// A claim that has waited too long for its volume.
pub(super) fn stalled(claim: &Object, view: &dyn View, now: Timestamp) -> Option<Cause> {
    if !lasted(created(claim), STALL, now) {
        return None;
    }
    let class = below::storage_class(view, claim.text("/spec/storageClassName"));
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
    let message = format!("claim {} is not bound: {why}", claim.name());
    Some(Cause::new(
        "ClaimUnbound",
        claim,
        message,
        "Check the provisioner of its StorageClass, or add a matching volume",
    ))
}
