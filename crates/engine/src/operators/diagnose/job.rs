//! A Job's pods: why they failed, and whether any of them has started.

use std::sync::Arc;

use platform_api::names::PLATFORM;

use super::pod;
use crate::kube::{Found, Object, View, kinds, text};
use crate::model::{Cause, Reason};
use crate::operators::filtered;

pub fn pods(job: &Object, view: &dyn View) -> Found {
    let ours = job.at("/spec/template/metadata/labels")[PLATFORM].as_str().map(|platform| (PLATFORM, platform));
    let (label, value) = ours.unwrap_or(("batch.kubernetes.io/job-name", job.name()));
    filtered(view.labelled(kinds::POD, job.namespace(), label, value), |pod| is_owned_by(pod, job))
}

pub fn is_owned_by(pod: &Object, owner: &Object) -> bool {
    let owners = pod.items("/metadata/ownerReferences");
    owners.iter().any(|it| it["name"] == owner.name() && text(it, "/uid") == owner.uid())
}

/// Why the last attempt failed, for a Job that has not gone on to succeed. `failed_pods` has the newest first.
pub(super) fn failure(workload: &Object, failed_pods: &[Arc<Object>]) -> Option<Cause> {
    let job = Some(workload).filter(|it| it.kind() == kinds::JOB && !it.is("Complete"))?;
    let attempt = failed_pods.iter().find(|pod| is_owned_by(pod, job));
    let Some(failure) = job.if_true("Failed") else {
        return Some(pod::failed_attempt(attempt?, job, Reason::JobRetrying));
    };
    // At its deadline a Job's pod is killed, so the pod's exit code would mislead.
    if let Some(pod) = attempt.filter(|_| failure["reason"] != "DeadlineExceeded") {
        return Some(pod::failed_attempt(pod, job, Reason::JobFailed));
    }
    let (message, fix) = (format!("Job {} failed", job.name()), "Mend the Job or what it needs, then retry it");
    Some(Cause::new(Reason::JobFailed, job, message, fix).quoting(text(failure, "/message")))
}

/// Whether a Job has pods and each is stuck before its first start, so that replacing it interrupts nothing.
pub fn never_started(job: &Object, view: &dyn View) -> bool {
    let pods = pods(job, view).unwrap_or_default();
    // The Job's counters may include a pod that the cache does not show, and that pod may have run.
    let counted = ["active", "succeeded", "failed"].map(|field| job.json["status"][field].as_u64().unwrap_or(0));
    let all_are_seen = !pods.is_empty() && matches!(counted, [active, 0, 0] if active <= pods.len() as u64);
    job.kind() == kinds::JOB && all_are_seen && pods.iter().all(|it| pod::is_stuck_before_start(it))
}
