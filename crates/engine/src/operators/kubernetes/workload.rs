//! The pods of Kubernetes' own workloads.

use std::sync::Arc;

use jiff::Timestamp;
use platform_api::names::PLATFORM;

use crate::kube::{Found, Object, View, kinds, text};
use crate::operators::diagnose::{MOMENT, is_owned_by, keep, last_change, lasted, template_label};

/// Labels by which to find pods that lack ours. Each costs a watch once it is used, so the list is short.
const COMMON_LABELS: &[&str] = &["app.kubernetes.io/name", "app.kubernetes.io/instance", "app"];

pub fn pods_of_workload(workload: &Object, view: &dyn View, now: Timestamp) -> Found {
    let revision = revision(workload);
    let labelled = |label: &&'static str| Some((*label, template_label(workload, label)?));
    // A normal start is not worth the watch that another label would open.
    let other =
        || COMMON_LABELS.iter().find_map(labelled).or(revision).filter(|_| lasted(last_change(workload), MOMENT, now));
    let Some((label, value)) = labelled(&PLATFORM).or_else(other) else { return Some(Vec::new()) };

    let selector = workload.at("/spec/selector/matchLabels").as_object();
    Some(keep(view.labelled(kinds::POD, workload.namespace(), label, value)?, |pod| {
        let selected = selector.is_some_and(|it| it.iter().all(|(key, value)| pod.label(key) == value.as_str()));
        // The pods of a Deployment's earlier revision are on their way out, and so are their faults.
        let outdated = workload.kind() == kinds::DEPLOYMENT
            && revision.is_some_and(|(label, value)| pod.label(label).is_some_and(|own| own != value));
        (selected || is_owned_by(pod, workload)) && !outdated
    }))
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
    deployment.int("/spec/replicas") == Some(0)
        && deployment.is_observed()
        && deployment.int("/status/replicas").unwrap_or(0) == 0
        && !may_have_pods(deployment, view)
}

/// A Deployment stops counting a pod when its shutdown begins, and that is when it most needs its database.
fn may_have_pods(deployment: &Object, view: &dyn View) -> bool {
    let (labels, selector) =
        (deployment.at("/spec/template/metadata/labels"), deployment.at("/spec/selector/matchLabels"));
    // An adopted Deployment's pods lack our label.
    let mut known = [PLATFORM].iter().chain(COMMON_LABELS);
    let Some((label, value)) = known.find_map(|label| Some((*label, labels[label].as_str()?))) else {
        return false;
    };
    let runs = |pod: &Arc<Object>| {
        selector.as_object().is_some_and(|it| it.iter().all(|(key, value)| pod.label(key) == value.as_str()))
            && !matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
    };
    view.labelled(kinds::POD, deployment.namespace(), label, value).is_none_or(|pods| pods.iter().any(runs))
}
