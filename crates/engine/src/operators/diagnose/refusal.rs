//! Pods that the API server refused to create. Their only trace is a condition or an event on their workload.

use jiff::Timestamp;

use super::{STALL_TIMEOUT, START_GRACE, has_elapsed, last_change, newest_warning};
use crate::kube::{Object, View, text};
use crate::model::Reason::*;
use crate::model::{Cause, Reason};

/// Each row has a phrase of the API server's refusal, our reason for it, and the fix.
const REFUSALS: &[(&str, Reason, &str)] = &[
    ("exceeded quota", QuotaExceeded, "Raise the namespace's ResourceQuota, or ask for less"),
    ("failed quota", QuotaExceeded, "Set the requests and limits that the namespace's ResourceQuota requires"),
    ("violates PodSecurity", PodSecurityRefused, "Meet the namespace's Pod Security level, as through podDefaults"),
    ("failed calling webhook", WebhookDown, "Bring the webhook's service back, or remove its configuration"),
    ("admission webhook", WebhookRefused, "Change the pod as the webhook asks"),
    ("ValidatingAdmissionPolicy", PolicyRefused, "Change the pod as the policy asks"),
    ("error looking up service account", ServiceAccountMissing, "Create the ServiceAccount, or correct its name"),
];

/// Deployments and ReplicaSets report a refusal in `ReplicaFailure`. Some pod sets use `Error`, with status "true".
pub(super) fn in_conditions(workload: &Object) -> Option<Cause> {
    let raised = |type_| workload.condition(type_).filter(|it| text(it, "/status").eq_ignore_ascii_case("true"));
    let condition = raised("ReplicaFailure").or_else(|| raised("Error"))?;
    Some(refused(workload, text(condition, "/message")))
}

/// Jobs, StatefulSets and DaemonSets report a refusal only in events.
pub(super) fn in_events(workload: &Object, view: &dyn View, now: Timestamp) -> Option<Cause> {
    let is_over = ["Complete", "Failed", "Suspended"].iter().any(|end| workload.is(end));
    // A Job creates its pod at once. The others pause between pods, so a missing one is normal for longer.
    let timeout = match &*workload.kind().name {
        "Job" if !is_over && workload.count("active") == 0 => START_GRACE,
        "StatefulSet" | "DaemonSet" => STALL_TIMEOUT,
        _ => return None,
    };
    let overdue = Some(workload).filter(|it| has_elapsed(timeout, last_change(it), now))?;
    Some(refused(overdue, &newest_warning(overdue, &["FailedCreate"], view)?))
}

fn refused(workload: &Object, message: &str) -> Cause {
    let known = REFUSALS.iter().copied().find(|(phrase, ..)| message.contains(phrase));
    let (_, reason, fix) = known.unwrap_or(("", PodRefused, "Change the pod as the message asks"));
    // Drop the pod's name: it differs at every attempt, and would rewrite status each time.
    let why = message.split_once("is forbidden: ").map_or(message, |(_, why)| why);
    let why = why.strip_prefix("Error creating: ").unwrap_or(why);
    Cause::new(reason, workload, format!("{} cannot create pods", workload.key()), fix).quoting(why)
}

/// Whether a root cause is that pods are being refused.
pub fn is_refusal(reason: Reason) -> bool {
    reason == PodRefused || REFUSALS.iter().any(|(_, known, _)| *known == reason)
}
