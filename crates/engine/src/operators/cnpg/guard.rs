//! The checks before a Cluster is written: what cannot change, and what must exist first.

use std::sync::Arc;

use serde_json::Value;

use super::objects::{BACKUP, CATALOG_MAJOR, CLUSTER, instances, object_stores, of_cluster, volumes};
use super::{image, preflight, upgrade};
use crate::kube::{Object, ObjectKey, View, at, edit, kinds, text};
use crate::model::{Objection, Prerequisite, Reason, record, refuse};
use crate::operators::{refuse_if, volume};

pub(super) fn cluster(desired: &Value, live: &Object, view: &dyn View) -> Result<(), Objection> {
    let before = volumes(&live.json);
    for new in volumes(desired) {
        if let Some(old) = before.iter().find(|old| old.field == new.field) {
            volume::check_change(old, &new, || of_cluster(view, kinds::PERSISTENT_VOLUME_CLAIM, live), view)?;
        }
    }
    major_version(desired, live, view)?;
    preflight::check(desired, live)?;
    bootstrap(desired, live)
}

fn major_version(desired: &Value, live: &Object, view: &dyn View) -> Result<(), Objection> {
    let primary = live.text("/status/currentPrimary");
    let changed =
        image::asked_major(desired).filter(|new| !primary.is_empty() && image::asked_major(&live.json) != Some(*new));
    let Some(new) = changed else { return Ok(()) };
    // Compare with the version of the data. The live spec may name an image that never ran, and must be revertible.
    let mut old = live.int("/status/pgDataImageInfo/majorVersion");
    if old.is_none() {
        let pods = instances(view, live).ok_or(Objection::Unknown)?;
        old = pods
            .iter()
            .find(|it| it.name() == primary)
            .and_then(|it| image::major(it.text("/spec/containers/0/image")));
    }
    let Some(old) = old.filter(|old| new < *old) else { return Ok(()) };
    let field = if at(desired, CATALOG_MAJOR).is_i64() { "spec.imageCatalogRef.major" } else { "spec.imageName" };
    let back = upgrade::way_back(live, new).unwrap_or(format!("or restore a backup made on {new} into a new cluster"));
    let fix = format!("Stay on {old}, {back}");
    let message = format!("{field} cannot go from PostgreSQL {old} to {new}, which cannot read the data. {fix}");
    refuse(Reason::MajorDowngrade, message)
}

/// The manifest without its new parameters, if it also has a new image and CloudNativePG would refuse both at once.
pub(super) fn image_first(desired: &Value, live: &Object, view: &dyn View) -> Option<Value> {
    const PARAMETERS: &[&str] = &["spec", "postgresql", "parameters"];
    desired["spec"]["imageName"].as_str().filter(|it| *it != live.text("/spec/imageName"))?;
    let applied = record::last_applied(live)?;
    let old = Some(edit::get(&applied, PARAMETERS)).filter(|old| *old != edit::get(desired, PARAMETERS))?;
    // Release 1.28 brought this field, and refuses only where the primary is switched over.
    let has_field = |schema: Arc<Value>| !at(&schema, "/properties/spec/properties/podSecurityContext").is_null();
    let switches = [desired, &live.json].iter().any(|it| it["spec"]["primaryUpdateMethod"] == "switchover");
    (switches || !view.schema(&CLUSTER, "v1").is_some_and(has_field)).then(|| {
        let mut interim = desired.clone();
        edit::set(&mut interim, PARAMETERS, old.clone());
        edit::drop_nulls(&mut interim);
        interim
    })
}

/// CloudNativePG accepts edits of `bootstrap` and never acts on them.
fn bootstrap(desired: &Value, live: &Object) -> Result<(), Objection> {
    let (old, new) = (live.at("/spec/bootstrap"), at(desired, "/spec/bootstrap"));
    let message = "spec.bootstrap cannot change from initdb to recovery: nothing would be restored. \
                   Restore into a cluster with a new name";
    refuse_if(old["initdb"].is_object() && new["recovery"].is_object(), Reason::BootstrapChange, message)?;
    for method in ["initdb", "recovery"] {
        for (field, instead) in [("database", "a further database"), ("owner", "a managed role")] {
            let Some((old, new)) = old[method][field].as_str().zip(new[method][field].as_str()) else { continue };
            let change = format!("spec.bootstrap.{method}.{field} cannot change from {old} to {new}");
            let message = format!("{change}: it is used only at creation. Keep {old}, and add the other as {instead}");
            refuse_if(old != new, Reason::BootstrapChange, message)?;
        }
    }
    Ok(())
}

/// `instances` has a default, so adopting a running database without setting it could delete its replicas.
pub(super) fn adoption(desired: &Value, live: &Object) -> Result<(), Objection> {
    let Some((asked, has)) = desired["spec"]["instances"].as_i64().zip(live.int("/spec/instances")) else {
        return Ok(());
    };
    let fix = format!("adopt it with instances: {has}, then scale");
    let message = format!("adopting {} would take it from {has} instances to {asked}; {fix}", live.key());
    refuse_if(asked < has, Reason::AdoptionShrinks, message)
}

/// The objects that a Cluster's manifest refers to and the live one does not. While one is missing, CloudNativePG stops
/// reconciling the Cluster: it keeps its old status, and does not even fail over or replace a lost pod.
pub(super) fn prerequisites(manifest: &Value, live: Option<&Object>) -> Vec<Prerequisite> {
    let in_use = live.map(|live| object_stores(&live.json)).unwrap_or_default();
    let stores = object_stores(manifest).into_iter().filter(|key| !in_use.contains(key));
    let stores = stores.map(|key| Prerequisite { key, reason: Reason::ObjectStoreMissing });
    // A Backup is read only to create the first instance.
    let backup = text(manifest, "/spec/bootstrap/recovery/backup/name");
    let key = ObjectKey::new(BACKUP, text(manifest, "/metadata/namespace"), backup);
    let backup = (live.is_none() && !backup.is_empty()).then_some(Prerequisite { key, reason: Reason::BackupMissing });
    stores.chain(backup).collect()
}
