//! Readiness of Kubernetes' own kinds, as kstatus has it, except that a Job is Ready only once it has completed.

use crate::kube::{Object, View, or, text};
use crate::model::{Proof, Reason, State, Verdict, observed, require};
use crate::operators::volume::waits_for_pod;
use crate::operators::{stop_on, wait_until};

fn wanted(workload: &Object) -> i64 {
    workload.int("/spec/replicas").unwrap_or(1)
}

fn reaches(workload: &Object, field: &str, wanted: i64, word: &str) -> Proof {
    let have = workload.count(field);
    wait_until(have >= wanted, format_args!("{have}/{wanted} replicas {word}"))
}

fn no_surplus(workload: &Object, wanted: i64) -> Proof {
    let have = workload.count("replicas");
    wait_until(have <= wanted, format_args!("Rolling out ({have} replicas, {wanted} wanted)"))
}

fn all_ready(wanted: i64) -> Proof<Verdict> {
    Ok(Verdict::ready(format!("{wanted}/{wanted} replicas ready")))
}

pub fn deployment(deployment: &Object) -> Proof<Verdict> {
    observed(deployment)?;
    let progress = deployment.condition("Progressing");
    stop_on(progress.filter(|it| it["reason"] == "ProgressDeadlineExceeded"), State::Failed)?;
    let wanted = wanted(deployment);
    reaches(deployment, "updatedReplicas", wanted, "updated")?;
    no_surplus(deployment, wanted)?;
    reaches(deployment, "readyReplicas", wanted, "ready")?;
    reaches(deployment, "availableReplicas", wanted, "available")?;
    // A deadline of `i32::MAX` means none, and Kubernetes then sets no Progressing condition to wait for.
    let untracked = deployment.int("/spec/progressDeadlineSeconds") == Some(i32::MAX.into());
    let complete = untracked || progress.is_some_and(|it| it["reason"] == "NewReplicaSetAvailable");
    let message = if deployment.at("/spec/paused") == true { "The rollout is paused" } else { "Finishing the rollout" };
    wait_until(complete && deployment.is("Available"), message)?;
    all_ready(wanted)
}

pub(super) fn stateful_set(set: &Object) -> Proof<Verdict> {
    observed(set)?;
    let wanted = wanted(set);
    reaches(set, "readyReplicas", wanted, "ready")?;
    no_surplus(set, wanted)?;
    // With OnDelete no pod is updated until the user deletes it, so waiting for that could take for ever.
    if set.text("/spec/updateStrategy/type") != "OnDelete" {
        let partition = set.int("/spec/updateStrategy/rollingUpdate/partition").unwrap_or(0);
        reaches(set, "updatedReplicas", wanted.saturating_sub(partition), "updated")?;
        let is_current = set.at("/status/currentRevision") == set.at("/status/updateRevision");
        wait_until(partition > 0 || is_current, "Finishing the rollout")?;
    }
    all_ready(wanted)
}

pub(super) fn daemon_set(set: &Object) -> Proof<Verdict> {
    observed(set)?;
    let wanted = set.count("desiredNumberScheduled");
    reaches(set, "currentNumberScheduled", wanted, "scheduled")?;
    reaches(set, "updatedNumberScheduled", wanted, "updated")?;
    reaches(set, "numberReady", wanted, "ready")?;
    reaches(set, "numberAvailable", wanted, "available")?;
    all_ready(wanted)
}

pub(super) fn replica_set(set: &Object) -> Proof<Verdict> {
    observed(set)?;
    stop_on(set.if_true("ReplicaFailure"), State::Progressing)?;
    let wanted = wanted(set);
    reaches(set, "readyReplicas", wanted, "ready")?;
    reaches(set, "availableReplicas", wanted, "available")?;
    no_surplus(set, wanted)?;
    all_ready(wanted)
}

pub(super) fn job(job: &Object) -> Proof<Verdict> {
    if job.is("Complete") {
        return Ok(Verdict::ready("Completed"));
    }
    stop_on(job.if_true("Failed"), State::Failed)?;
    require(job.at("/spec/suspend") != true, || Verdict::of(Reason::Suspended, "The Job is suspended"))?;
    Ok(match job.count("failed") {
        0 => Verdict::working(if job.count("active") == 0 { "Starting" } else { "Running" }),
        1 => Verdict::working("Retrying after 1 failure"),
        failures => Verdict::working(format!("Retrying after {failures} failures")),
    })
}

pub(super) fn pod(pod: &Object) -> Proof<Verdict> {
    let containers = pod.items("/status/containerStatuses");
    let crashing = containers.iter().find(|it| text(it, "/state/waiting/reason") == "CrashLoopBackOff");
    let failure = or(pod.text("/status/reason"), Reason::PodFailed.as_str());
    Ok(match (pod.text("/status/phase"), crashing) {
        ("Succeeded", _) => Verdict::ready("Completed"),
        ("Failed", _) => Verdict::failed(failure, "The pod has failed"),
        _ if pod.is("Ready") => Verdict::ready("Running"),
        (_, Some(status)) => {
            Verdict::of(Reason::CrashLoopBackOff, format!("Container {} keeps crashing", text(status, "/name")))
        }
        (phase, None) => Verdict::working(format!("{}, not ready", or(phase, "Pending"))),
    })
}

pub(super) fn claim(claim: &Object, view: &dyn View) -> Proof<Verdict> {
    Ok(match claim.text("/status/phase") {
        "Bound" => Verdict::ready("Bound"),
        "Lost" => Verdict::of(Reason::VolumeLost, "Its volume is gone"),
        _ if waits_for_pod(claim, view) => Verdict::of(Reason::WaitForFirstConsumer, "It is bound once a pod uses it"),
        _ => Verdict::working("Waiting for a volume"),
    })
}

pub(super) fn service(service: &Object) -> Proof<Verdict> {
    let has_address = service.text("/spec/type") != "LoadBalancer" || !service.text("/spec/clusterIP").is_empty();
    wait_until(has_address, "Waiting for a cluster IP")?;
    Ok(Verdict::ready("Exists"))
}

pub(super) fn crd(crd: &Object) -> Proof<Verdict> {
    require(crd.has_status(), Verdict::no_status)?;
    stop_on(crd.if_false("NamesAccepted"), State::Failed)?;
    wait_until(crd.is("Established"), "Waiting to be served")?;
    Ok(Verdict::ready("Established"))
}
