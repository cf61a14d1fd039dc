//! Kubernetes' own kinds, by the rules of kstatus. One rule differs: a Job is Ready only once it has completed.

use crate::kube::{Object, View, or, text};
use crate::model::{Proof, Reason, State, Verdict, observed, require};

fn wanted(workload: &Object) -> i64 {
    workload.int("/spec/replicas").unwrap_or(1)
}

fn reaches(workload: &Object, field: &str, wanted: i64, word: &str) -> Proof {
    let have = workload.count(field);
    require(have >= wanted, || Verdict::working(format!("{have}/{wanted} replicas {word}")))
}

fn no_surplus(workload: &Object, wanted: i64) -> Proof {
    let have = workload.count("replicas");
    require(have <= wanted, || Verdict::working(format!("Rolling out ({have} replicas, {wanted} wanted)")))
}

fn all_ready(wanted: i64) -> Proof<Verdict> {
    Ok(Verdict::ready(format!("{wanted}/{wanted} replicas ready")))
}

pub fn deployment(deployment: &Object) -> Proof<Verdict> {
    observed(deployment)?;
    let progress = deployment.condition("Progressing");
    if let Some(late) = progress.filter(|it| it["reason"] == "ProgressDeadlineExceeded") {
        return Ok(Verdict::quoting(State::Failed, late));
    }
    let wanted = wanted(deployment);
    reaches(deployment, "updatedReplicas", wanted, "updated")?;
    no_surplus(deployment, wanted)?;
    reaches(deployment, "readyReplicas", wanted, "ready")?;
    reaches(deployment, "availableReplicas", wanted, "available")?;
    // The largest deadline means none, and then the condition is not kept.
    let untracked = deployment.int("/spec/progressDeadlineSeconds") == Some(i32::MAX.into());
    let complete = untracked || progress.is_some_and(|it| it["reason"] == "NewReplicaSetAvailable");
    require(complete && deployment.is("Available"), || {
        let paused = deployment.at("/spec/paused") == true;
        Verdict::working(if paused { "The rollout is paused" } else { "Finishing the rollout" })
    })?;
    all_ready(wanted)
}

pub(super) fn stateful_set(set: &Object) -> Proof<Verdict> {
    observed(set)?;
    let wanted = wanted(set);
    reaches(set, "readyReplicas", wanted, "ready")?;
    no_surplus(set, wanted)?;
    // With OnDelete it is for the user to roll the pods.
    if set.text("/spec/updateStrategy/type") != "OnDelete" {
        let held_back = set.int("/spec/updateStrategy/rollingUpdate/partition").unwrap_or(0);
        reaches(set, "updatedReplicas", wanted.saturating_sub(held_back), "updated")?;
        require(held_back > 0 || set.at("/status/currentRevision") == set.at("/status/updateRevision"), || {
            Verdict::working("Finishing the rollout")
        })?;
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
    if let Some(failure) = set.if_true("ReplicaFailure") {
        return Ok(Verdict::quoting(State::Progressing, failure));
    }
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
    if let Some(failure) = job.if_true("Failed") {
        return Ok(Verdict::quoting(State::Failed, failure));
    }
    require(job.at("/spec/suspend") != true, || Verdict::of(Reason::Suspended, "The Job is suspended"))?;
    let message = match (job.count("active"), job.count("failed")) {
        (0, 0) => "Starting".to_owned(),
        (_, 0) => "Running".to_owned(),
        (_, 1) => "Retrying after 1 failure".to_owned(),
        (_, failures) => format!("Retrying after {failures} failures"),
    };
    Ok(Verdict::working(message))
}

pub(super) fn pod(pod: &Object) -> Proof<Verdict> {
    let crashing = pod
        .items("/status/containerStatuses")
        .iter()
        .find(|status| text(status, "/state/waiting/reason") == "CrashLoopBackOff");
    Ok(match (pod.text("/status/phase"), crashing) {
        ("Succeeded", _) => Verdict::ready("Completed"),
        ("Failed", _) => {
            Verdict::failed(or(pod.text("/status/reason"), Reason::PodFailed.as_str()), "The pod has failed")
        }
        _ if pod.is("Ready") => Verdict::ready("Running"),
        (_, Some(status)) => {
            Verdict::of(Reason::CrashLoopBackOff, format!("Container {} keeps crashing", text(status, "/name")))
        }
        (phase, None) => Verdict::working(format!("{}, not ready", or(phase, "Pending"))),
    })
}

pub(super) fn claim(claim: &Object, view: &dyn View) -> Proof<Verdict> {
    match claim.text("/status/phase") {
        "Bound" => return Ok(Verdict::ready("Bound")),
        "Lost" => return Ok(Verdict::of(Reason::VolumeLost, "Its volume is gone")),
        _ => {}
    }
    // A class that cannot be read leaves the claim merely pending: the right to read it is optional.
    let class = view.storage_class(claim.text("/spec/storageClassName"));
    Ok(if class.object().is_some_and(|class| class.text("/volumeBindingMode") == "WaitForFirstConsumer") {
        Verdict::of(Reason::WaitForFirstConsumer, "It is bound once a pod uses it")
    } else {
        Verdict::working("Waiting for a volume")
    })
}

pub(super) fn service(service: &Object) -> Proof<Verdict> {
    require(service.text("/spec/type") != "LoadBalancer" || !service.text("/spec/clusterIP").is_empty(), || {
        Verdict::working("Waiting for a cluster IP")
    })?;
    Ok(Verdict::ready("Exists"))
}

pub(super) fn definition(definition: &Object) -> Proof<Verdict> {
    require(definition.has_status(), Verdict::no_status)?;
    if let Some(clash) = definition.if_false("NamesAccepted") {
        return Ok(Verdict::quoting(State::Failed, clash));
    }
    require(definition.is("Established"), || Verdict::working("Waiting to be served"))?;
    Ok(Verdict::ready("Established"))
}
