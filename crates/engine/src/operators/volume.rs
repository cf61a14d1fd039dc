//! Persistent volumes of any operator. They never shrink or change class, and grow only where their class allows it.

use std::sync::Arc;

use serde_json::Value;

use super::{refuse_if, require_or};
use crate::kube::{Found, Object, Seen, View, kinds, or, plain, quantity};
use crate::model::{Cleanup, Objection, Proof, Reason, refuse};

/// A volume of which each database instance or Kafka node has its own copy, such as its data or its WAL.
pub struct Volume<'a> {
    /// Where the manifest describes it.
    pub field: String,
    pub size: &'a Value,
    pub class: &'a str,
    pub layout: &'static Layout,
    /// Tells this volume's claims from its owner's other claims.
    pub selects: Box<dyn Fn(&Object) -> bool + 'a>,
}

/// How a kind describes its volumes.
#[derive(Clone, Copy)]
pub struct Layout {
    pub size_field: &'static str,
    pub class_field: &'static str,
    /// How to get volumes of another size or class.
    pub workaround: &'static str,
    /// The operator refuses any edit of the class field, even one that no bound volume contradicts.
    pub class_is_fixed: bool,
}

impl Volume<'_> {
    /// Waits until those of the claims that are this volume's have grown to its size.
    pub fn has_grown(&self, claims: &[Arc<Object>]) -> Proof {
        let size = plain(self.size);
        claims.iter().filter(|claim| (self.selects)(claim)).try_for_each(|claim| {
            let is_large_enough = quantity::of(claim.at("/status/capacity/storage")) >= quantity::of(self.size);
            let is_done = is_large_enough && !claim.is("Resizing") && !claim.is("FileSystemResizePending");
            require_or(is_done, Reason::Resizing, format_args!("Growing claim {} to {size}", claim.name()))
        })
    }
}

/// The cleanup for each claim that needs one. While the claims are unknown, the deletion waits.
pub fn clean_up(claims: Found, cleanup: impl Fn(&Arc<Object>) -> Option<Cleanup>) -> Vec<Cleanup> {
    claims.map_or(vec![Cleanup::Unknown(kinds::PERSISTENT_VOLUME_CLAIM)], |it| it.iter().filter_map(cleanup).collect())
}

/// Waits for a deleted object's claim, if it is terminating or the garbage collector is about to delete it.
pub fn wait_for_claim(claim: &Arc<Object>) -> Option<Cleanup> {
    (claim.is_terminating() || has_owner(claim)).then(|| Cleanup::WaitUntilGone(claim.clone()))
}

/// Whether a claim is bound only once a pod uses it. False if we may not read its StorageClass, an optional right.
pub fn waits_for_pod(claim: &Object, view: &dyn View) -> bool {
    let class = view.storage_class(claim.text("/spec/storageClassName"));
    class.object().is_some_and(|class| class.text("/volumeBindingMode") == "WaitForFirstConsumer")
}

pub fn has_owner(claim: &Object) -> bool {
    !claim.items("/metadata/ownerReferences").is_empty()
}

/// Refuses a change from one volume to another. `claims` gives the claims of the volume's owner.
pub fn check_change(
    old: &Volume,
    new: &Volume,
    claims: impl FnOnce() -> Found,
    view: &dyn View,
) -> Result<(), Objection> {
    let (field, Layout { size_field: size, class_field: class, workaround, class_is_fixed }) =
        (&new.field, *new.layout);
    let (from, to) = (plain(old.size), plain(new.size));
    let sizes = quantity::of(old.size).zip(quantity::of(new.size));
    let message = format!("{field}.{size} cannot shrink from {from} to {to}. Keep {from}, or {workaround}");
    refuse_if(sizes.is_some_and(|(old, new)| new < old), Reason::StorageShrink, message)?;
    let grows = sizes.is_some_and(|(old, new)| new > old);
    let moves = !new.class.is_empty() && new.class != old.class;
    if !grows && !moves {
        return Ok(());
    }

    let mut bound = claims().ok_or(Objection::Unknown)?;
    bound.retain(|claim| (old.selects)(claim) && claim.text("/status/phase") == "Bound");
    let classes: Vec<_> = bound.iter().map(|claim| claim.text("/spec/storageClassName")).collect();
    // The class field may change while no claim is bound, to correct a typo, or to name the class already in use.
    let in_use = classes.iter().copied().find(|it| *it != new.class).or(class_is_fixed.then_some(old.class));
    if let Some(in_use) = in_use.filter(|_| moves) {
        let (in_use, wanted) = (or(in_use, "the default"), new.class);
        let workaround =
            if bound.is_empty() { "delete the pool and its claims, which hold nothing" } else { workaround };
        let message = format!("{field}.{class} cannot change from {in_use} to {wanted}: volumes stay in their class");
        return refuse(Reason::StorageClassChange, format!("{message}. Go back, or {workaround}"));
    }
    for name in classes.into_iter().filter(|_| grows) {
        let obstacle = match view.storage_class(name) {
            Seen::Unknown => return Err(Objection::Unknown),
            Seen::Present(class) if class.at("/allowVolumeExpansion") == true => continue,
            Seen::Present(_) => format!("StorageClass {name} does not set allowVolumeExpansion"),
            Seen::Absent if name.is_empty() => "the volumes have no StorageClass".to_owned(),
            Seen::Absent => format!("StorageClass {name} does not exist"),
        };
        let message =
            format!("{field}.{size} cannot grow from {from} to {to}: {obstacle}. Keep {from}, or {workaround}");
        return refuse(Reason::StorageNotExpandable, message);
    }
    Ok(())
}
