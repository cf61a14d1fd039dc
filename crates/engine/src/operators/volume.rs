//! Persistent volumes of any operator. They never shrink or change class, and grow only where their class allows it.

use std::sync::Arc;

use serde_json::Value;

use crate::kube::{Found, Object, Seen, View, or, plain, quantity};
use crate::model::{Cleanup, Objection, Proof, Reason, Verdict, refuse, require};

/// One kind of volume that every instance or node of a server has.
pub struct Volume<'a> {
    /// Where the manifest describes it.
    pub field: String,
    pub size: &'a Value,
    pub class: &'a str,
    pub layout: &'static Layout,
    /// Tells this volume's claims from the server's other claims.
    pub selects: Box<dyn Fn(&Object) -> bool + 'a>,
}

/// How a kind describes its volumes.
#[derive(Clone, Copy)]
pub struct Layout {
    pub size_field: &'static str,
    pub class_field: &'static str,
    /// How to get volumes of another size or class.
    pub way_out: &'static str,
    /// The operator refuses any edit of the class field, even one that no bound volume contradicts.
    pub class_is_fixed: bool,
}

impl Volume<'_> {
    /// Waits until a claim has grown to this volume's size.
    pub fn has_grown(&self, claim: &Object) -> Proof {
        let is_large_enough = quantity::of(claim.at("/status/capacity/storage")) >= quantity::of(self.size);
        require(is_large_enough && !claim.is("Resizing") && !claim.is("FileSystemResizePending"), || {
            Verdict::of(Reason::Resizing, format!("Growing claim {} to {}", claim.name(), plain(self.size)))
        })
    }
}

/// Waits for the claims of a deleted object that the garbage collector is about to delete.
pub fn wait_for_claim(claim: &Arc<Object>) -> Option<Cleanup> {
    (claim.is_terminating() || has_owner(claim)).then(|| Cleanup::WaitUntilGone(claim.clone()))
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
    let (field, Layout { size_field: size, class_field: class, way_out, class_is_fixed }) = (&new.field, *new.layout);
    let (from, to) = (plain(old.size), plain(new.size));
    let sizes = quantity::of(old.size).zip(quantity::of(new.size));
    if sizes.is_some_and(|(old, new)| new < old) {
        return refuse(
            Reason::StorageShrink,
            format!("{field}.{size} cannot shrink from {from} to {to}. Keep {from}, or {way_out}"),
        );
    }
    let grows = sizes.is_some_and(|(old, new)| new > old);
    let moves = !new.class.is_empty() && new.class != old.class;
    if !grows && !moves {
        return Ok(());
    }

    let mut bound = claims().ok_or(Objection::Unknown)?;
    bound.retain(|claim| (old.selects)(claim) && claim.text("/status/phase") == "Bound");
    let classes: Vec<_> = bound.iter().map(|claim| claim.text("/spec/storageClassName")).collect();
    // A mistyped class may be mended while nothing is bound, and the class in use may be spelled out.
    let left = classes.iter().copied().find(|it| *it != new.class).or(class_is_fixed.then_some(old.class));
    if let Some(left) = left.filter(|_| moves) {
        let left = or(left, "the default");
        let way_out = if bound.is_empty() { "delete the pool and its claims, which hold nothing" } else { way_out };
        let message = format!(
            "{field}.{class} cannot change from {left} to {}: volumes stay in their class. Go back, or {way_out}",
            new.class
        );
        return refuse(Reason::StorageClassChange, message);
    }
    for name in classes.into_iter().filter(|_| grows) {
        let obstacle = match view.storage_class(name) {
            Seen::Unknown => return Err(Objection::Unknown),
            Seen::Present(class) if class.at("/allowVolumeExpansion") == true => continue,
            Seen::Present(_) => format!("StorageClass {name} does not set allowVolumeExpansion"),
            Seen::Absent if name.is_empty() => "the volumes have no StorageClass".to_owned(),
            Seen::Absent => format!("StorageClass {name} does not exist"),
        };
        let message = format!("{field}.{size} cannot grow from {from} to {to}: {obstacle}. Keep {from}, or {way_out}");
        return refuse(Reason::StorageNotExpandable, message);
    }
    Ok(())
}
