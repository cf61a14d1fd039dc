//! The workloads, pods and claims that an object's readiness rests on.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;
use platform_api::names::PLATFORM;

use super::{Cause, MOMENT, created, last_change, lasted, pod};
use crate::kinds;
use crate::object::{Kind, Object, ObjectKey, text};
use crate::readiness::below::{self, CNPG_POOLER, Found, STRIMZI_CLUSTER, STRIMZI_POOL};
use crate::readiness::is_observed;
use crate::view::View;

/// Labels by which to find pods that lack ours. Each costs a watch once it is used, so the list is short.
const COMMON_LABELS: &[&str] = &["app.kubernetes.io/name", "app.kubernetes.io/instance", "app"];

#[derive(Default)]
pub(super) struct Beneath {
    /// What makes the pods: the object itself, or its operator's Deployments, Jobs and pod sets.
    pub workloads: Vec<Arc<Object>>,
    /// The unready pods that still run or wait to, newest first.
    pub pods: Vec<Arc<Object>>,
    /// The unbound claims that those pods use, or that the operator made.
    pub claims: Vec<Arc<Object>>,
    /// The pods that have failed for good, newest first.
    failed: Vec<Arc<Object>>,
}

impl Beneath {
    /// `None` while the view cannot tell, since a cause found in half of the picture may be only a symptom.
    pub fn of(object: &Object, view: &dyn View, now: Timestamp) -> Option<Self> {
        let kind = object.kind();
        let itself = || vec![Arc::new(object.clone())];
        let (workloads, mut pods, claims) = match (&*kind.group, &*kind.name) {
            (kinds::CNPG, "Cluster") => {
                let [jobs, pods, claims] = [kinds::JOB, kinds::POD, kinds::PERSISTENT_VOLUME_CLAIM]
                    .map(|kind| below::of_cluster(view, kind, object));
                (jobs?, keep(pods?, |pod| pod.label(CNPG_POOLER).is_none()), claims?)
            }
            (kinds::CNPG, "Pooler") => {
                let [deployments, pods] = [kinds::DEPLOYMENT, kinds::POD]
                    .map(|kind| below::select(view, kind, object.namespace(), CNPG_POOLER, object.name()));
                (deployments?, pods?, Vec::new())
            }
            (kinds::STRIMZI, "Kafka") => {
                let [sets, deployments, pods, claims] = strimzi(&object.key(), view, |_| true);
                ([sets?, deployments?].concat(), pods?, claims?)
            }
            (kinds::STRIMZI, "KafkaNodePool") => {
                let in_pool = |it: &Object| it.label(STRIMZI_POOL) == Some(object.name());
                let [sets, _, pods, claims] = strimzi(&below::kafka_key(&object.json), view, in_pool);
                (sets?, pods?, claims?)
            }
            (kinds::STRIMZI, "KafkaTopic" | "KafkaUser") => {
                let pods = below::of_kafka(view, kinds::POD, &below::kafka_key(&object.json))?;
                let serves = |pod: &Object| pod.label("strimzi.io/component-type") == Some("entity-operator");
                (Vec::new(), keep(pods, serves), Vec::new())
            }
            ("batch", "Job") => (itself(), pods_of_job(object, view)?, Vec::new()),
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") if is_observed(object) => {
                (itself(), pods_of_workload(object, view, now)?, Vec::new())
            }
            ("", "Pod") => (Vec::new(), itself(), Vec::new()),
            ("", "PersistentVolumeClaim") => (Vec::new(), Vec::new(), itself()),
            _ => return Some(Self::default()),
        };

        pods.retain(|pod| !pod.is("Ready") && !pod.is_terminating() && pod.text("/status/phase") != "Succeeded");
        pods.sort_by_key(|pod| Reverse(created(pod)));
        let (failed, pods): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| pod.text("/status/phase") == "Failed");
        let claims = if claims.is_empty() { claims_of(&pods, view, now) } else { claims };
        let claims = keep(claims, |claim| claim.text("/status/phase") != "Bound" && !claim.is_terminating());
        Some(Self { workloads, pods, claims, failed })
    }

    /// The last failed attempt of a Job that has not gone on to succeed.
    pub fn failed_job(&self) -> Option<Cause> {
        let mut jobs = self.workloads.iter().filter(|it| it.kind() == kinds::JOB && !it.is("Complete"));
        jobs.find_map(|job| {
            let attempt = self.failed.iter().find(|pod| is_owned_by(pod, job));
            let failure = job.condition("Failed").filter(|it| it["status"] == "True");
            match failure {
                // The pod was killed, so its exit code would mislead.
                Some(failure) if failure["reason"] == "DeadlineExceeded" || attempt.is_none() => Some(Cause::new(
                    "JobFailed",
                    job,
                    format!("Job {} failed: {}", job.name(), text(failure, "/message")),
                    "Mend the Job or what it needs, then retry it",
                )),
                _ => attempt.map(|pod| pod::failed_attempt(pod, job, failure.is_some())),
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

fn keep(mut objects: Vec<Arc<Object>>, test: impl Fn(&Object) -> bool) -> Vec<Arc<Object>> {
    objects.retain(|object| test(object));
    objects
}

/// A Kafka's pod sets, Deployments, pods and claims. Kafka Connect and others use the same label for their own.
fn strimzi(kafka: &ObjectKey, view: &dyn View, test: impl Fn(&Object) -> bool) -> [Found; 4] {
    let all: [Kind; 4] = [kinds::STRIMZI_POD_SET, kinds::DEPLOYMENT, kinds::POD, kinds::PERSISTENT_VOLUME_CLAIM];
    all.map(|kind| {
        let found = below::select(view, kind, &kafka.namespace, STRIMZI_CLUSTER, &kafka.name)?;
        Some(keep(found, |it| it.label("strimzi.io/kind").is_none_or(|kind| kind == "Kafka") && test(it)))
    })
}

fn is_owned_by(pod: &Object, owner: &Object) -> bool {
    pod.items("/metadata/ownerReferences")
        .iter()
        .any(|it| it["name"] == owner.name() && text(it, "/uid") == owner.uid())
}

fn template_label<'a>(workload: &'a Object, label: &str) -> Option<&'a str> {
    workload.at("/spec/template/metadata/labels")[label].as_str()
}

pub(super) fn pods_of_job(job: &Object, view: &dyn View) -> Found {
    let ours = template_label(job, PLATFORM).map(|platform| (PLATFORM, platform));
    let (label, value) = ours.unwrap_or(("batch.kubernetes.io/job-name", job.name()));
    Some(keep(below::select(view, kinds::POD, job.namespace(), label, value)?, |pod| is_owned_by(pod, job)))
}

fn pods_of_workload(workload: &Object, view: &dyn View, now: Timestamp) -> Found {
    let revision = revision(workload);
    let labelled = |label: &&'static str| Some((*label, template_label(workload, label)?));
    // A normal start is not worth the watch that another label would open.
    let other =
        || COMMON_LABELS.iter().find_map(labelled).or(revision).filter(|_| lasted(last_change(workload), MOMENT, now));
    let Some((label, value)) = labelled(&PLATFORM).or_else(other) else { return Some(Vec::new()) };

    let selector = workload.at("/spec/selector/matchLabels").as_object();
    Some(keep(below::select(view, kinds::POD, workload.namespace(), label, value)?, |pod| {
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

/// The claims of the pods that have waited for a node for more than a moment.
fn claims_of(pods: &[Arc<Object>], view: &dyn View, now: Timestamp) -> Vec<Arc<Object>> {
    let waiting = pods.iter().filter(|pod| pod.text("/spec/nodeName").is_empty() && lasted(created(pod), MOMENT, now));
    let keys = waiting.take(1).flat_map(|pod| {
        let names = pod.items("/spec/volumes").iter().map(|volume| text(volume, "/persistentVolumeClaim/claimName"));
        names.map(|name| ObjectKey::new(kinds::PERSISTENT_VOLUME_CLAIM, pod.namespace(), name))
    });
    keys.filter_map(|key| below::find(view, &key).object().cloned()).collect()
}
