//! What a CloudNativePG Cluster cannot change.

use serde_json::Value;

use super::objects::{instances, of_cluster, volumes};
use crate::kube::{Object, View, at, kinds, text};
use crate::model::{Objection, Reason, refuse};
use crate::operators::volume;

pub(super) fn cluster(desired: &Value, live: &Object, view: &dyn View) -> Result<(), Objection> {
    let before = volumes(&live.json);
    for new in volumes(desired) {
        if let Some(old) = before.iter().find(|old| old.field == new.field) {
            volume::check_change(old, &new, || of_cluster(view, kinds::PERSISTENT_VOLUME_CLAIM, live), view)?;
        }
    }
    major_version(desired, live, view)?;
    bootstrap(desired, live)
}

fn major_version(desired: &Value, live: &Object, view: &dyn View) -> Result<(), Objection> {
    let (Some((field, new)), primary) = (major_of(desired), live.text("/status/currentPrimary")) else { return Ok(()) };
    if primary.is_empty() || major_of(&live.json).is_some_and(|(_, old)| old == new) {
        return Ok(());
    }
    // What counts is the version of the data, not that of an image that may never have run.
    let old = match live.int("/status/pgDataImageInfo/majorVersion") {
        Some(major) => Some(major),
        None => instances(view, live)
            .ok_or(Objection::Unknown)?
            .iter()
            .find(|pod| pod.name() == primary)
            .and_then(|pod| image_major(pod.text("/spec/containers/0/image"))),
    };
    match old {
        Some(old) if new < old => refuse(
            Reason::MajorDowngrade,
            format!(
                "{field} cannot go from PostgreSQL {old} to {new}, which cannot read the data. \
                 Stay on {old}, or restore a backup made on {new} into a new cluster"
            ),
        ),
        _ => Ok(()),
    }
}

/// The major version that a Cluster asks for, and the field that does so.
fn major_of(cluster: &Value) -> Option<(&'static str, i64)> {
    match at(cluster, "/spec/imageCatalogRef/major").as_i64() {
        Some(major) => Some(("spec.imageCatalogRef.major", major)),
        None => Some(("spec.imageName", image_major(text(cluster, "/spec/imageName"))?)),
    }
}

/// The number that an image's tag starts with.
fn image_major(image: &str) -> Option<i64> {
    let (_, tag) = image.split('@').next()?.rsplit('/').next()?.split_once(':')?;
    tag.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// CloudNativePG accepts edits of `bootstrap` and never acts on them.
fn bootstrap(desired: &Value, live: &Object) -> Result<(), Objection> {
    let (old, new) = (live.at("/spec/bootstrap"), at(desired, "/spec/bootstrap"));
    if old["initdb"].is_object() && new["recovery"].is_object() {
        let message = "spec.bootstrap cannot change from initdb to recovery: nothing would be restored. \
                       Restore into a cluster with a new name";
        return refuse(Reason::BootstrapChange, message.to_owned());
    }
    let ways_out = [("database", "add the other as a further database"), ("owner", "add the other as a managed role")];
    for method in ["initdb", "recovery"] {
        for (field, way_out) in ways_out {
            if let (Some(old), Some(new)) = (old[method][field].as_str(), new[method][field].as_str())
                && old != new
            {
                let message = format!(
                    "spec.bootstrap.{method}.{field} cannot change from {old} to {new}: it is used only at creation. \
                     Keep {old}, and {way_out}"
                );
                return refuse(Reason::BootstrapChange, message);
            }
        }
    }
    Ok(())
}

/// `instances` has a default, and leaving it out must not cost a running database its replicas.
pub(super) fn adoption(desired: &Value, live: &Object) -> Result<(), Objection> {
    match (at(desired, "/spec/instances").as_i64(), live.int("/spec/instances")) {
        (Some(asked), Some(has)) if asked < has => {
            let fix = format!("adopt it with instances: {has}, then scale");
            let message = format!("adopting {} would take it from {has} instances to {asked}; {fix}", live.key());
            refuse(Reason::AdoptionShrinks, message)
        }
        _ => Ok(()),
    }
}
