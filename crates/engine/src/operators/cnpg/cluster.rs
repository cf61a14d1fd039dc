//! Readiness of a CloudNativePG Cluster.
//!
//! It has no `observedGeneration`, and its `Ready` condition stays True through a spec change, a lost pod and
//! hibernation. So the spec is compared with the instance pods and their claims. CloudNativePG copies a hash from
//! `spec.inheritedMetadata` to the pods without restarting them, which shows that it has seen the spec.

use std::sync::Arc;

use platform_api::names::SPEC_HASH;
use serde_json::Value;

use super::objects::{CATALOG_MAJOR, HIBERNATION, instances, of_cluster, volumes};
use super::{roles, upgrade};
use crate::kube::{Object, View, items, kinds, or, quantity, text};
use crate::model::{Proof, Reason, Remedy, Verdict, known, require};
use crate::operators::diagnose::PULL_ERRORS;
use crate::operators::{require_or, wait_until};

const HEALTHY: &str = "Cluster in healthy state";

/// The phases that last until someone acts, and our reason for each.
const FAILED_PHASES: &[(&str, Reason)] = &[
    ("Waiting for user action", Reason::WaitingForUser),
    ("Cluster is unrecoverable and needs manual intervention", Reason::Unrecoverable),
    ("Invalid cluster definition", Reason::InvalidSpec),
    ("Cluster has incomplete or invalid image catalog", Reason::InvalidImageCatalog),
    ("Cluster cannot execute instance online upgrade due to missing architecture binary", Reason::MissingArchitecture),
    ("Not enough disk space", Reason::DiskFull),
];

pub(super) fn verdict(cluster: &Object, view: &dyn View) -> Proof<Verdict> {
    // Ask for both before a check can return early, so that the view fetches them in one round.
    let pods = instances(view, cluster);
    let claims = of_cluster(view, kinds::PERSISTENT_VOLUME_CLAIM, cluster);

    require(cluster.has_status(), Verdict::no_status)?;
    not_paused(cluster, pods.as_deref())?;
    upgrade::not_upgrading(cluster, view)?;
    pods.iter().flatten().try_for_each(|pod| not_stuck_on_old_image(cluster, pod))?;
    let wanted = cluster.int("/spec/instances").unwrap_or(1);
    reports_healthy(cluster, wanted)?;

    let pods = known(pods, "its pods")?;
    let serving = pods.iter().filter(|pod| pod.is("Ready") && !pod.is_terminating()).count();
    let counts = [cluster.count("instances"), cluster.count("readyInstances"), pods.len() as i64, serving as i64];
    let doing = if pods.len() as i64 > wanted { "Removing an instance" } else { "Waiting for instances" };
    wait_until(counts == [wanted; 4], format_args!("{doing} ({serving}/{wanted} instances)"))?;
    let primary = cluster.text("/status/currentPrimary");
    wait_until(!primary.is_empty() && primary == cluster.text("/status/targetPrimary"), "Choosing a primary")?;
    up_to_date(cluster, &pods)?;
    // A resize has no phase, and CloudNativePG only logs a refused one, so look at the claims themselves.
    let mut claims = known(claims, "its claims")?;
    claims.retain(|claim| pods.iter().any(|pod| claim.label("cnpg.io/instanceName") == Some(pod.name())));
    volumes(&cluster.json).iter().try_for_each(|volume| volume.has_grown(&claims))?;
    roles::are_applied(cluster, view)?;

    // Ready must hold for a while. After an update, the pods get the new hash just before the phase shows a rollout.
    // After a start, the Services briefly refuse connections.
    Ok(Verdict::ready(format!("{wanted}/{wanted} instances, primary {primary}")).settling_if(true))
}

/// While a Cluster is hibernated, paused or fenced its phase is not updated, and may still say that it is healthy.
fn not_paused(cluster: &Object, pods: Option<&[Arc<Object>]>) -> Proof {
    if cluster.annotation(HIBERNATION) == Some("on") {
        let has_stopped = cluster.is(HIBERNATION) && known(pods, "its pods")?.is_empty();
        require_or(has_stopped, Reason::Hibernating, "Stopping instances")?;
        return Err(Verdict::progressing(Reason::Hibernated, "Hibernated; its volumes are kept").into());
    }
    let is_reconciled = cluster.annotation("cnpg.io/reconciliationLoop") != Some("disabled");
    require_or(is_reconciled, Reason::Paused, "The annotation cnpg.io/reconciliationLoop is \"disabled\"")?;
    let fenced = cluster.annotation("cnpg.io/fencedInstances").unwrap_or_default();
    let is_unfenced = fenced.trim_matches(['[', ']', ' ']).is_empty();
    require_or(is_unfenced, Reason::Fenced, format_args!("Instances are fenced: {fenced}"))
}

/// Checks the Cluster's own phase and Ready condition.
fn reports_healthy(cluster: &Object, wanted: i64) -> Proof {
    let (phase, detail) = (cluster.text("/status/phase"), cluster.text("/status/phaseReason"));
    if let Some((_, reason)) = FAILED_PHASES.iter().find(|(known, _)| *known == phase) {
        let message = if detail.is_empty() { phase.to_owned() } else { format!("{phase}: {detail}") };
        return Err(Verdict::of(*reason, message).into());
    }
    let doing = if phase == HEALTHY { "Waiting for instances" } else { or(phase, "Starting") };
    let ready = cluster.count("readyInstances");
    wait_until(phase == HEALTHY && cluster.is("Ready"), format_args!("{doing} ({ready}/{wanted} instances)"))
}

fn up_to_date(cluster: &Object, pods: &[Arc<Object>]) -> Proof {
    let stamp = cluster.at("/spec/inheritedMetadata/annotations")[SPEC_HASH].as_str();
    require(stamp.is_none() || pods.iter().all(|pod| pod.annotation(SPEC_HASH) == stamp), Verdict::unobserved)?;
    let image = wanted_image(cluster);
    require(cluster.text("/status/image") == image, Verdict::unobserved)?;
    let (data, major) = (cluster.at("/status/pgDataImageInfo"), cluster.at(CATALOG_MAJOR));
    let is_upgraded = data["image"] == image && (major.is_null() || data["majorVersion"] == *major);
    wait_until(data.is_null() || is_upgraded, "Upgrading the data directory")?;

    let containers = pods.iter().map(|pod| Postgres::of(pod));
    let current =
        containers.filter(|it| it.image() == image && it.has_resources(cluster.at("/spec/resources"))).count();
    wait_until(current == pods.len(), format_args!("Rolling out ({current}/{} instances updated)", pods.len()))
}

/// CloudNativePG updates no pod while one is unready. So a pod that a bad image broke stays broken after the image is
/// corrected, until it is deleted. We delete a replica, and leave a primary to the user.
fn not_stuck_on_old_image(cluster: &Object, pod: &Object) -> Proof {
    let start_errors = ["CrashLoopBackOff", "CreateContainerError", "RunContainerError"];
    let statuses = pod.items("/status/containerStatuses").iter().filter(|it| it["name"] == "postgres");
    let mut reasons = statuses.map(|status| text(status, "/state/waiting/reason"));
    let broken = reasons.any(|reason| PULL_ERRORS.contains(&reason) || start_errors.contains(&reason));
    let wanted = wanted_image(cluster);
    // Until the status shows the new image, CloudNativePG would recreate the pod with the old one.
    if !broken || pod.is("Ready") || pod.is_terminating() || cluster.text("/status/image") != wanted {
        return Ok(());
    }
    let container = Postgres::of(pod);
    let (name, image) = (pod.name(), container.image());
    if image == wanted || image.is_empty() {
        return Ok(());
    }
    let stuck = format!("{name} is stuck on the withdrawn image {image}");
    let primaries = [cluster.text("/status/currentPrimary"), cluster.text("/status/targetPrimary")];
    if primaries.contains(&name) || primaries.contains(&"") || pod.label("cnpg.io/instanceRole") == Some("primary") {
        let message = format!("Primary {stuck}; delete that pod (its claim is kept) to start it on {wanted}");
        return Err(Verdict::of(Reason::PrimaryWedged, message).into());
    }
    let why = format!("Replica {stuck}, and CloudNativePG does not replace an unready pod");
    let remedy = Some(Remedy::DeletePod { name: name.to_owned(), uid: pod.uid().to_owned(), why });
    Err(Verdict { remedy, ..Verdict::of(Reason::ReplicaWedged, format!("Replica {stuck}")) }.into())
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
            let mut amounts = part.as_object().into_iter().flatten();
            amounts.all(|(name, amount)| quantity::of(amount) == quantity::of(&whole[name]))
        };
        ["requests", "limits"].into_iter().all(|side| {
            let (wanted, actual) = (&wanted[side], &self.container["resources"][side]);
            within(wanted, actual) && (!self.as_requested || within(actual, wanted))
        })
    }
}
