//! The pods of Deployments, StatefulSets and DaemonSets: which they are, and whether all have stopped.

use jiff::Timestamp;
use platform_api::names::PLATFORM;

use crate::kube::{Found, Object, View, kinds, text};
use crate::operators::diagnose::{START_GRACE, has_elapsed, job, last_change};
use crate::operators::filtered;

/// Labels by which to find pods: ours, then those usual on adopted pods. Each costs a watch, so the list is short.
const POD_LABELS: &[&str] = &[PLATFORM, "app.kubernetes.io/name", "app.kubernetes.io/instance", "app"];

pub fn pods(workload: &Object, view: &dyn View, now: Timestamp) -> Found {
    let revision = revision(workload);
    // Any label but ours opens another watch, which is not worth it during a normal start.
    let is_overdue = has_elapsed(START_GRACE, last_change(workload), now);
    let label = template_label(workload).or(revision).filter(|(label, _)| *label == PLATFORM || is_overdue);
    let Some((label, value)) = label else { return Some(Vec::new()) };
    filtered(view.labelled(kinds::POD, workload.namespace(), label, value), |pod| {
        // Pods of a Deployment's earlier revision are being replaced, so their faults do not explain the rollout.
        let outdated = workload.kind() == kinds::DEPLOYMENT
            && revision.is_some_and(|(label, value)| pod.label(label).is_some_and(|own| own != value));
        (selects(workload, pod) || job::is_owned_by(pod, workload)) && !outdated
    })
}

/// The first of [`POD_LABELS`] that a workload gives its pods, and its value.
fn template_label(workload: &Object) -> Option<(&'static str, &str)> {
    POD_LABELS.iter().find_map(|label| Some((*label, workload.at("/spec/template/metadata/labels")[label].as_str()?)))
}

pub fn selects(workload: &Object, pod: &Object) -> bool {
    let selector = workload.at("/spec/selector/matchLabels").as_object();
    selector.is_some_and(|labels| labels.iter().all(|(key, value)| pod.label(key) == value.as_str()))
}

/// The label that the pods of a workload's newest revision carry.
fn revision(workload: &Object) -> Option<(&'static str, &str)> {
    if let Some(revision) = workload.at("/status/updateRevision").as_str() {
        return Some(("controller-revision-hash", revision));
    }
    // A Deployment names its newest ReplicaSet nowhere but in this message.
    let named = text(workload.condition("Progressing")?, "/message").split('"').nth(1)?;
    Some(("pod-template-hash", named.strip_prefix(workload.name())?.strip_prefix('-')?))
}

/// Whether a Deployment has been scaled to zero, and its last pod has ended.
pub fn is_stopped(deployment: &Object, view: &dyn View) -> bool {
    if deployment.int("/spec/replicas") != Some(0) || !deployment.is_observed() || deployment.count("replicas") != 0 {
        return false;
    }
    // A Deployment's status leaves out terminating pods, but those still need their database to shut down cleanly.
    let Some((label, value)) = template_label(deployment) else { return true };
    let runs = |pod: &Object| selects(deployment, pod) && !matches!(pod.text("/status/phase"), "Succeeded" | "Failed");
    filtered(view.labelled(kinds::POD, deployment.namespace(), label, value), runs).is_some_and(|pods| pods.is_empty())
}
