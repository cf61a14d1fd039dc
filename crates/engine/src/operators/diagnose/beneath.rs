//! The workloads, pods and claims that an object's readiness rests on.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;
use platform_api::names::PLATFORM;

use super::{MOMENT, created, lasted, pod};
use crate::kube::{Found, Object, ObjectKey, View, kinds, text};
use crate::model::{Cause, Reason};

/// What an object's readiness rests on.
#[derive(Debug, Default)]
pub struct Beneath {
    /// What makes the pods: the object itself, or its operator's Deployments, Jobs and pod sets.
    pub workloads: Vec<Arc<Object>>,
    /// Their pods.
    pub pods: Vec<Arc<Object>>,
    /// The claims that the operator made. Leave it empty to have them found through the pods.
    pub claims: Vec<Arc<Object>>,
}

/// The parts of [`Beneath`] that may be at fault.
pub(super) struct Suspects {
    pub workloads: Vec<Arc<Object>>,
    /// The unready pods that still run or wait to, newest first.
    pub pods: Vec<Arc<Object>>,
    /// The unbound claims.
    pub claims: Vec<Arc<Object>>,
    /// The pods that have failed for good, newest first.
    failed: Vec<Arc<Object>>,
}

impl Suspects {
    pub fn among(Beneath { workloads, mut pods, claims }: Beneath, view: &dyn View, now: Timestamp) -> Self {
        pods.retain(|pod| !pod.is("Ready") && !pod.is_terminating() && pod.text("/status/phase") != "Succeeded");
        pods.sort_by_key(|pod| Reverse(created(pod)));
        let (failed, pods): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| pod.text("/status/phase") == "Failed");
        let claims = if claims.is_empty() { claims_of(&pods, view, now) } else { claims };
        let claims = keep(claims, |claim| claim.text("/status/phase") != "Bound" && !claim.is_terminating());
        Self { workloads, pods, claims, failed }
    }

    /// The last failed attempt of a Job that has not gone on to succeed.
    pub fn failed_job(&self) -> Option<Cause> {
        let mut jobs = self.workloads.iter().filter(|it| it.kind() == kinds::JOB && !it.is("Complete"));
        jobs.find_map(|job| {
            let attempt = self.failed.iter().find(|pod| is_owned_by(pod, job));
            let failure = job.if_true("Failed");
            match failure {
                // The pod was killed, so its exit code would mislead.
                Some(failure) if failure["reason"] == "DeadlineExceeded" || attempt.is_none() => {
                    let fix = "Mend the Job or what it needs, then retry it";
                    let cause = Cause::new(Reason::JobFailed, job, format!("Job {} failed", job.name()), fix);
                    Some(cause.quoting(text(failure, "/message")))
                }
                _ => attempt.map(|pod| {
                    pod::failed_attempt(pod, job, failure.map_or(Reason::JobRetrying, |_| Reason::JobFailed))
                }),
            }
        })
    }

    /// The objects whose pods may have been refused, since no unready pod explains the stall.
    pub fn short_of_pods(&self) -> impl Iterator<Item = &Object> {
        let waiting = |it: &&Object| match &*it.kind().name {
            "Job" => {
                !["Complete", "Failed", "Suspended"].iter().any(|end| it.is(end))
                    && it.int("/status/active").unwrap_or(0) == 0
            }
            "StatefulSet" | "DaemonSet" => true,
            _ => false,
        };
        self.workloads.iter().map(|it| &**it).filter(waiting).filter(|_| self.pods.is_empty())
    }
}

pub fn keep(mut objects: Vec<Arc<Object>>, test: impl Fn(&Object) -> bool) -> Vec<Arc<Object>> {
    objects.retain(|object| test(object));
    objects
}

pub fn is_owned_by(pod: &Object, owner: &Object) -> bool {
    pod.items("/metadata/ownerReferences")
        .iter()
        .any(|it| it["name"] == owner.name() && text(it, "/uid") == owner.uid())
}

pub fn template_label<'a>(workload: &'a Object, label: &str) -> Option<&'a str> {
    workload.at("/spec/template/metadata/labels")[label].as_str()
}

pub fn pods_of_job(job: &Object, view: &dyn View) -> Found {
    let ours = template_label(job, PLATFORM).map(|platform| (PLATFORM, platform));
    let (label, value) = ours.unwrap_or(("batch.kubernetes.io/job-name", job.name()));
    Some(keep(view.labelled(kinds::POD, job.namespace(), label, value)?, |pod| is_owned_by(pod, job)))
}

/// The claims of the pods that have waited for a node for more than a moment.
fn claims_of(pods: &[Arc<Object>], view: &dyn View, now: Timestamp) -> Vec<Arc<Object>> {
    let waiting = pods.iter().filter(|pod| pod.text("/spec/nodeName").is_empty() && lasted(created(pod), MOMENT, now));
    let keys = waiting.take(1).flat_map(|pod| {
        let names = pod.items("/spec/volumes").iter().map(|volume| text(volume, "/persistentVolumeClaim/claimName"));
        names.map(|name| ObjectKey::new(kinds::PERSISTENT_VOLUME_CLAIM, pod.namespace(), name))
    });
    keys.filter_map(|key| view.find(&key).object().cloned()).collect()
}
