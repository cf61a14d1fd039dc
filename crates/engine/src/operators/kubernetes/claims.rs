//! The volume claims of a StatefulSet that is deleted. Kubernetes leaves them behind unless it is told otherwise.

use std::sync::Arc;

use platform_api::{DeletionPolicy, Retention, names};
use serde_json::{Value, json};

use super::workload::selects;
use crate::kube::kinds::PERSISTENT_VOLUME_CLAIM as CLAIM;
use crate::kube::{Found, Object, ObjectKey, Seen, View, at, items, text};
use crate::model::{Cleanup, Record, record};
use crate::operators::volume::has_owner;

const WHEN_DELETED: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted";
/// Claims are looked up one by one, so this bounds the requests for one template.
const MOST_REPLICAS: i64 = 1000;

/// Makes the set the owner of its claims, so that they go with it. If they must stay, they get a record
/// instead, by which `list --retained` finds them.
pub fn before_stateful_set(set: &Object, view: &dyn View) -> Vec<Cleanup> {
    let Some(claims) = claims_of(set, |_| true, view) else { return vec![Cleanup::Unknown(CLAIM)] };
    // A claim with a record has its own policy, and Kubernetes would delete it along with the others.
    let must_stay = claims.iter().any(|claim| Record::of(claim).is_some())
        || record::last_applied(set).is_some_and(|manifest| at(&manifest, WHEN_DELETED) == "Retain");
    if must_stay {
        return list_as_retained(set, claims);
    }
    let claims = claims.into_iter().filter(|claim| is_loose(set, claim));
    // While its own policy says Retain, Kubernetes would take the owner off again.
    if set.text(WHEN_DELETED) == "Retain" && !set.items("/spec/volumeClaimTemplates").is_empty() {
        let patch = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
        return vec![Cleanup::Patch { object: Arc::new(set.clone()), patch }];
    }
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": set.name(), "uid": set.uid(), "controller": true});
    claims.map(|object| Cleanup::Patch { object, patch: json!({"metadata": {"ownerReferences": [owner]}}) }).collect()
}

/// Lists as retained the claims for which a set that is made again as `desired` has no template.
pub fn abandoned(set: &Object, desired: &Value, view: &dyn View) -> Vec<Cleanup> {
    let templates = items(desired, "/spec/volumeClaimTemplates");
    let is_dropped = |old: &Value| templates.iter().all(|new| new["metadata"]["name"] != old["metadata"]["name"]);
    claims_of(set, is_dropped, view).map_or(vec![Cleanup::Unknown(CLAIM)], |claims| list_as_retained(set, claims))
}

/// Whether a claim is a set's, and nothing else decides about it.
fn is_loose(set: &Object, claim: &Object) -> bool {
    selects(set, claim) && !has_owner(claim) && Record::of(claim).is_none()
}

fn list_as_retained(set: &Object, claims: Vec<Arc<Object>>) -> Vec<Cleanup> {
    let loose = claims.into_iter().filter(|claim| is_loose(set, claim));
    loose.filter_map(|claim| Some(Cleanup::Patch { patch: listing(set, &claim)?, object: claim })).collect()
}

/// The claims that have the names of some of a set's templates, including those that a scale-down left behind. There
/// are none for an account that may not read them.
fn claims_of(set: &Object, is_wanted: impl Fn(&Value) -> bool, view: &dyn View) -> Found {
    let first = set.int("/spec/ordinals/start").unwrap_or(0);
    let (mut seen, replicas) = (Vec::new(), set.int("/spec/replicas").unwrap_or(1));
    for template in set.items("/spec/volumeClaimTemplates").iter().filter(|it| is_wanted(it)) {
        for offset in 0..MOST_REPLICAS {
            let name = format!("{}-{}-{}", text(template, "/metadata/name"), set.name(), first.saturating_add(offset));
            let claim = view.get(&ObjectKey::new(CLAIM, set.namespace(), &name));
            let is_last = offset >= replicas && claim.object().is_none();
            seen.push(claim);
            if is_last {
                break;
            }
        }
    }
    let is_known = !seen.contains(&Seen::Unknown) || view.trouble(&CLAIM).is_some_and(|trouble| trouble.forbidden);
    is_known.then(|| seen.iter().filter_map(|claim| claim.object().cloned()).collect())
}

/// The patch that marks a claim as retained by its set's Platform.
fn listing(set: &Object, claim: &Object) -> Option<Value> {
    let (own, key) = (Record::of(set)?, claim.key());
    let retention = Retention { policy: DeletionPolicy::Retain, explicit: true, data: true, delete_with_entry: false };
    let step = format!("{}@{}", own.step, key.name);
    let record =
        json!({"platform": own.platform, "object": key.short(), "step": step, "retention": retention, "hash": ""});
    let labels = json!({names::PLATFORM: set.label(names::PLATFORM), names::COMPONENT: set.label(names::COMPONENT)});
    Some(json!({"metadata": {"labels": labels, "annotations": {names::RECORD: record.to_string()}}}))
}
