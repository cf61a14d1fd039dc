//! A CloudNativePG Cluster.
//!
//! It has no `observedGeneration`, and its `Ready` condition outlives a spec change, a lost pod and hibernation. So
//! the spec is compared with the instance pods and their claims. A hash in `spec.inheritedMetadata` reaches the pods
//! without a restart, and shows that the operator has seen a change that leaves no other mark.

use std::sync::Arc;

use platform_api::names::SPEC_HASH;
use serde_json::Value;

use super::objects::{HIBERNATION, instances, of_cluster, volumes};
use crate::kube::{Object, View, items, kinds, or, quantity, text};
use crate::model::{Proof, Reason, Remedy, Verdict, known, require};
use crate::operators::diagnose::PULL_ERRORS;

const HEALTHY: &str = "Cluster in healthy state";

/// The phases that waiting does not end, and our reason for each.
const NEEDS_A_HUMAN: &[(&str, Reason)] = &[
    ("Waiting for user action", Reason::WaitingForUser),
    ("Cluster is unrecoverable and needs manual intervention", Reason::Unrecoverable),
    ("Invalid cluster definition", Reason::InvalidSpec),
    ("Cluster has incomplete or invalid image catalog", Reason::InvalidImageCatalog),
    ("Cluster cannot execute instance online upgrade due to missing architecture binary", Reason::MissingArchitecture),
    ("Not enough disk space", Reason::DiskFull),
];

pub(super) fn verdict(cluster: &Object, view: &dyn View) -> Proof<Verdict> {
    // Both are asked before any proof can end the judgement, so that the view learns them in one round.
    let pods = instances(view, cluster);
    let claims = of_cluster(view, kinds::PERSISTENT_VOLUME_CLAIM, cluster);

    require(cluster.has_status(), Verdict::no_status)?;
    awake(cluster, pods.as_deref())?;
    if let Some(verdict) = pods.iter().flatten().find_map(|pod| wedged(cluster, pod)) {
        return Ok(verdict);
    }
    says_healthy(cluster)?;

    let pods = known(pods, "its pods")?;
    let wanted = cluster.int("/spec/instances").unwrap_or(1);
    let serving = pods.iter().filter(|pod| pod.is("Ready") && !pod.is_terminating()).count();
    let counts = [cluster.count("instances"), cluster.count("readyInstances"), pods.len() as i64, serving as i64];
    require(counts == [wanted; 4], || {
        let doing = if pods.len() as i64 > wanted { "Removing an instance" } else { "Waiting for instances" };
        Verdict::working(format!("{doing} ({serving}/{wanted} instances)"))
    })?;
    let primary = cluster.text("/status/currentPrimary");
    require(!primary.is_empty() && primary == cluster.text("/status/targetPrimary"), || {
        Verdict::working("Choosing a primary")
    })?;
    up_to_date(cluster, &pods)?;
    grown(cluster, &pods, &known(claims, "its claims")?)?;

    // After an update the pods show the new hash a moment before the phase admits to a rollout. After a start, the
    // Services refuse connections for a moment.
    Ok(Verdict::ready(format!("{wanted}/{wanted} instances, primary {primary}")).settling_if(true))
}

/// The states in which the phase freezes.
fn awake(cluster: &Object, pods: Option<&[Arc<Object>]>) -> Proof {
    if cluster.annotation(HIBERNATION) == Some("on") {
        let done = cluster.is(HIBERNATION) && known(pods, "its pods")?.is_empty();
        let (reason, message) = if done {
            (Reason::Hibernated, "Hibernated; its volumes are kept")
        } else {
            (Reason::Hibernating, "Stopping instances")
        };
        return Err(Verdict::progressing(reason, message).into());
    }
    require(cluster.annotation("cnpg.io/reconciliationLoop") != Some("disabled"), || {
        Verdict::of(Reason::Paused, "The annotation cnpg.io/reconciliationLoop is \"disabled\"")
    })?;
    let fenced = cluster.annotation("cnpg.io/fencedInstances").unwrap_or_default();
    require(fenced.trim_matches(['[', ']', ' ']).is_empty(), || {
        Verdict::of(Reason::Fenced, format!("Instances are fenced: {fenced}"))
    })
}

/// What the Cluster says of itself.
fn says_healthy(cluster: &Object) -> Proof {
    let phase = cluster.text("/status/phase");
    if let Some((_, reason)) = NEEDS_A_HUMAN.iter().find(|(known, _)| *known == phase) {
        let message = match cluster.text("/status/phaseReason") {
            "" => phase.to_owned(),
            detail => format!("{phase}: {detail}"),
        };
        return Err(Verdict::of(*reason, message).into());
    }
    require(phase == HEALTHY && cluster.is("Ready"), || {
        let doing = if phase == HEALTHY { "Waiting for instances" } else { or(phase, "Starting") };
        let (ready, wanted) = (cluster.count("readyInstances"), cluster.int("/spec/instances").unwrap_or(1));
        Verdict::working(format!("{doing} ({ready}/{wanted} instances)"))
    })
}

fn up_to_date(cluster: &Object, pods: &[Arc<Object>]) -> Proof {
    let stamp = cluster.at("/spec/inheritedMetadata/annotations")[SPEC_HASH].as_str();
    let image = wanted_image(cluster);
    let data = cluster.at("/status/pgDataImageInfo");
    let catalog_major = cluster.at("/spec/imageCatalogRef/major");
    require(stamp.is_none() || pods.iter().all(|pod| pod.annotation(SPEC_HASH) == stamp), Verdict::unobserved)?;
    require(cluster.text("/status/image") == image, Verdict::unobserved)?;
    require(
        data.is_null()
            || (data["image"] == image && (catalog_major.is_null() || data["majorVersion"] == *catalog_major)),
        || Verdict::working("Upgrading the data directory"),
    )?;

    let current = pods.iter().filter(|pod| {
        let container = Postgres::of(pod);
        container.image() == image && container.has_resources(cluster.at("/spec/resources"))
    });
    let current = current.count();
    require(current == pods.len(), || {
        Verdict::working(format!("Rolling out ({current}/{} instances updated)", pods.len()))
    })
}

/// Resizing has no phase, and a refused resize is only logged.
fn grown(cluster: &Object, pods: &[Arc<Object>], claims: &[Arc<Object>]) -> Proof {
    let in_use = |claim: &Object| pods.iter().any(|pod| claim.label("cnpg.io/instanceName") == Some(pod.name()));
    for volume in volumes(&cluster.json) {
        for claim in claims.iter().filter(|claim| (volume.selects)(claim) && in_use(claim)) {
            volume.has_grown(claim)?;
        }
    }
    Ok(())
}

/// The operator updates no pod while one is unready, so a pod that a withdrawn image broke stays broken.
fn wedged(cluster: &Object, pod: &Object) -> Option<Verdict> {
    let broken = pod.items("/status/containerStatuses").iter().any(|status| {
        let reason = text(status, "/state/waiting/reason");
        status["name"] == "postgres"
            && (PULL_ERRORS.contains(&reason)
                || matches!(reason, "CrashLoopBackOff" | "CreateContainerError" | "RunContainerError"))
    });
    let wanted = wanted_image(cluster);
    // Until the status shows the new image, the operator would make the same pod again.
    if !broken || pod.is("Ready") || pod.is_terminating() || cluster.text("/status/image") != wanted {
        return None;
    }
    let container = Postgres::of(pod);
    let (name, image) = (pod.name(), container.image());
    if image == wanted || image.is_empty() {
        return None;
    }
    let stuck = format!("{name} is stuck on the withdrawn image {image}");
    let primaries = [cluster.text("/status/currentPrimary"), cluster.text("/status/targetPrimary")];
    if primaries.contains(&name) || primaries.contains(&"") || pod.label("cnpg.io/instanceRole") == Some("primary") {
        let message = format!("Primary {stuck}; delete that pod (its claim is kept) to start it on {wanted}");
        return Some(Verdict::of(Reason::PrimaryWedged, message));
    }
    let why = format!("Replica {stuck}, and CloudNativePG does not replace an unready pod");
    Some(Verdict {
        remedy: Some(Remedy::DeletePod { name: name.to_owned(), uid: pod.uid().to_owned(), why }),
        ..Verdict::of(Reason::ReplicaWedged, format!("Replica {stuck}"))
    })
}

fn wanted_image(cluster: &Object) -> &str {
    or(cluster.text("/spec/imageName"), cluster.text("/status/image"))
}

/// An instance's `postgres` container.
struct Postgres {
    container: Value,
    /// Whether this is what the operator asked for, before a webhook or a LimitRange changed it.
    as_requested: bool,
}

impl Postgres {
    fn of(pod: &Object) -> Self {
        let find = |spec: &Value| items(spec, "/containers").iter().find(|c| c["name"] == "postgres").cloned();
        let requested = pod.annotation("cnpg.io/podSpec").and_then(|spec| find(&serde_json::from_str(spec).ok()?));
        Self { as_requested: requested.is_some(), container: requested.or_else(|| find(pod.at("/spec"))).into() }
    }

    fn image(&self) -> &str {
        text(&self.container, "/image")
    }

    fn has_resources(&self, wanted: &Value) -> bool {
        let within = |part: &Value, whole: &Value| {
            part.as_object()
                .into_iter()
                .flatten()
                .all(|(name, amount)| quantity::of(amount) == quantity::of(&whole[name]))
        };
        ["requests", "limits"].into_iter().all(|side| {
            let (wanted, actual) = (&wanted[side], &self.container["resources"][side]);
            within(wanted, actual) && (!self.as_requested || within(actual, wanted))
        })
    }
}
