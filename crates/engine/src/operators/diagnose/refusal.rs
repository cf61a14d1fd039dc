//! Pods that the API server refused to create. They leave no trace but a condition or an event on their maker.

use jiff::Timestamp;

use super::{MOMENT, STALL, last_change, lasted, newest_warning};
use crate::kube::{Object, View, kinds, text};
use crate::model::{Cause, Reason};

/// Words in a refusal, our reason for it, and the fix.
const REFUSALS: &[(&str, Reason, &str)] = &[
    ("exceeded quota", Reason::QuotaExceeded, "Raise the namespace's ResourceQuota, or ask for less"),
    ("failed quota", Reason::QuotaExceeded, "Set the requests and limits that the namespace's ResourceQuota requires"),
    (
        "violates PodSecurity",
        Reason::PodSecurityRefused,
        "Meet the namespace's Pod Security level, as through podDefaults",
    ),
    ("failed calling webhook", Reason::WebhookDown, "Bring the webhook's service back, or remove its configuration"),
    ("admission webhook", Reason::WebhookRefused, "Change the pod as the webhook asks"),
    ("ValidatingAdmissionPolicy", Reason::PolicyRefused, "Change the pod as the policy asks"),
    (
        "error looking up service account",
        Reason::ServiceAccountMissing,
        "Create the ServiceAccount, or correct its name",
    ),
];

/// A Deployment or ReplicaSet has a condition for it, and some operators' pod sets have it in `Error`, as "true".
pub(super) fn in_conditions(workload: &Object) -> Option<Cause> {
    let raised = |type_| workload.condition(type_).filter(|it| text(it, "/status").eq_ignore_ascii_case("true"));
    let condition = raised("ReplicaFailure").or_else(|| raised("Error"))?;
    Some(refused(workload, text(condition, "/message")))
}

/// Jobs, StatefulSets and DaemonSets only have events.
pub(super) fn in_events(maker: &Object, view: &dyn View, now: Timestamp) -> Option<Cause> {
    // A Job that has no pod after a moment is already unusual. The others wait between pods.
    let patience = if maker.kind() == kinds::JOB { MOMENT } else { STALL };
    if !lasted(last_change(maker), patience, now) {
        return None;
    }
    Some(refused(maker, &newest_warning(maker, &["FailedCreate"], view)?))
}

fn refused(maker: &Object, message: &str) -> Cause {
    let known = REFUSALS.iter().find(|(words, ..)| message.contains(words));
    let (reason, fix) = known.map_or((Reason::PodRefused, "Change the pod as the message asks"), |it| (it.1, it.2));
    // What comes before names the pod, which is another one at every attempt.
    let why = message.split_once("is forbidden: ").map_or(message, |(_, why)| why);
    let why = why.strip_prefix("Error creating: ").unwrap_or(why);
    Cause::new(reason, maker, format!("{} cannot create pods", maker.key()), fix).quoting(why)
}

/// Whether a root cause is that pods are being refused.
pub fn is_refusal(reason: Reason) -> bool {
    reason == Reason::PodRefused || REFUSALS.iter().any(|(_, known, _)| *known == reason)
}
