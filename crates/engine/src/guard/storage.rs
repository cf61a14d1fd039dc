//! Volumes never shrink or change class, and grow only where their class allows it.

use std::sync::Arc;

use serde_json::Value;

use super::{Objection, known, refuse};
use crate::object::{Object, at, text};
use crate::readiness::below::{self, Volume, plain};
use crate::readiness::{has_status, or, strimzi};
use crate::view::{Seen, View};
use crate::{kinds, quantity};

/// What the volumes belong to.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Cluster,
    Pool,
    Claim,
}

impl Owner {
    /// The names of the size and class fields.
    fn fields(self) -> (&'static str, &'static str) {
        match self {
            Self::Cluster => ("size", "storageClass"),
            Self::Pool => ("size", "class"),
            Self::Claim => ("resources.requests.storage", "storageClassName"),
        }
    }

    /// How to get volumes of another kind.
    fn way_out(self) -> &'static str {
        match self {
            Self::Cluster => "restore a backup into a new cluster",
            Self::Pool => "add a new pool and move the partitions to it",
            Self::Claim => "copy the data to a new claim",
        }
    }
}

pub(super) fn cluster(desired: &Value, live: &Object, view: &dyn View) -> Result<(), Objection> {
    let before = Volume::of_cluster(&live.json);
    for new in Volume::of_cluster(desired) {
        if let Some(old) = before.iter().find(|old| old.field == new.field) {
            compare(Owner::Cluster, old, &new, || below::of_cluster(view, kinds::PERSISTENT_VOLUME_CLAIM, live), view)?;
        }
    }
    Ok(())
}

pub(super) fn claim(desired: &Value, live: &Object, view: &dyn View) -> Result<(), Objection> {
    let (old, new) = (Volume::of_claim(&live.json), Volume::of_claim(desired));
    compare(Owner::Claim, &old, &new, || Some(vec![Arc::new(live.clone())]), view)
}

pub(super) fn pool(desired: &Value, live: &Object, view: &dyn View) -> Result<(), Objection> {
    let storage = at(desired, "/spec/storage");
    if !has_status(live) || storage.is_null() || storage == live.at("/spec/storage") {
        return Ok(());
    }
    let kafka = below::kafka_key(&live.json);
    let in_effect = if strimzi::warning(live, "KafkaStorage").is_some() {
        // The live spec was refused. The pod set remembers the storage that Strimzi kept.
        let name = format!("{}-{}", kafka.name, live.name());
        let sets = known(below::of_kafka(view, kinds::STRIMZI_POD_SET, &kafka))?;
        let kept = sets.iter().find(|set| set.name() == name).and_then(|set| set.annotation("strimzi.io/storage"));
        let Some(kept) = kept.and_then(|kept| serde_json::from_str(kept).ok()) else { return Ok(()) };
        kept
    } else {
        live.at("/spec/storage").clone()
    };

    let way_out = Owner::Pool.way_out();
    let (old, new) = (text(&in_effect, "/type"), text(storage, "/type"));
    if old != new {
        let message = format!("spec.storage.type cannot change from {old} to {new}. Keep {old}, or {way_out}");
        return refuse("StorageTypeChange", message);
    }
    let claims = || Some(below::claims_in_use(live, &below::of_kafka(view, kinds::PERSISTENT_VOLUME_CLAIM, &kafka)?));
    let after = Volume::of_pool(storage, &kafka.name, live.name());
    for old in Volume::of_pool(&in_effect, &kafka.name, live.name()) {
        let Some(new) = after.iter().find(|new| new.field == old.field) else {
            let message = format!("{} would be dropped with the partitions on it. Keep it, or {way_out}", old.field);
            return refuse("VolumeRemoval", message);
        };
        compare(Owner::Pool, &old, new, claims, view)?;
    }
    Ok(())
}

fn compare(
    owner: Owner,
    old: &Volume,
    new: &Volume,
    claims: impl FnOnce() -> below::Found,
    view: &dyn View,
) -> Result<(), Objection> {
    let (field, (size, class), way_out) = (&new.field, owner.fields(), owner.way_out());
    let (from, to) = (plain(old.size), plain(new.size));
    let sizes = quantity::of(old.size).zip(quantity::of(new.size));
    if sizes.is_some_and(|(old, new)| new < old) {
        return refuse(
            "StorageShrink",
            format!("{field}.{size} cannot shrink from {from} to {to}. Keep {from}, or {way_out}"),
        );
    }
    let grows = sizes.is_some_and(|(old, new)| new > old);
    let moves = !new.class.is_empty() && new.class != old.class;
    if !grows && !moves {
        return Ok(());
    }

    let mut bound = known(claims())?;
    bound.retain(|claim| old.is_held_by(claim) && claim.text("/status/phase") == "Bound");
    let classes: Vec<_> = bound.iter().map(|claim| claim.text("/spec/storageClassName")).collect();
    // A mistyped class may be mended while nothing is bound, and the class in use may be spelled out. Strimzi alone
    // allows neither.
    let left = classes.iter().copied().find(|it| *it != new.class).or((owner == Owner::Pool).then_some(old.class));
    if let Some(left) = left.filter(|_| moves) {
        let left = or(left, "the default");
        let way_out = if bound.is_empty() { "delete the pool and its claims, which hold nothing" } else { way_out };
        let message = format!(
            "{field}.{class} cannot change from {left} to {}: volumes stay in their class. Go back, or {way_out}",
            new.class
        );
        return refuse("StorageClassChange", message);
    }
    for name in classes.into_iter().filter(|_| grows) {
        let obstacle = match below::storage_class(view, name) {
            Seen::Unknown => return Err(Objection::Unknown),
            Seen::Present(class) if class.at("/allowVolumeExpansion") == true => continue,
            Seen::Present(_) => format!("StorageClass {name} does not set allowVolumeExpansion"),
            Seen::Absent if name.is_empty() => "the volumes have no StorageClass".to_owned(),
            Seen::Absent => format!("StorageClass {name} does not exist"),
        };
        let message = format!("{field}.{size} cannot grow from {from} to {to}: {obstacle}. Keep {from}, or {way_out}");
        return refuse("StorageNotExpandable", message);
    }
    Ok(())
}
