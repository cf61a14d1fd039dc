//! A Cluster's instances: made one at a time, and replaced one at a time with the primary last.
//!
//! As in the real operator, status has no generation and stays healthy for a while after a change; the inherited
//! metadata reaches the pods before the phase turns; and nothing is replaced while any instance is unready, so a pod
//! with an image that cannot be pulled blocks the Cluster until someone deletes it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::resources::{self, serial};
use super::{CLUSTER, archive, archiver, upgrade};
use crate::api::Answer;
use crate::stand_ins::pass::{CRASH, Pass, condition, grow, owned_by, serving};
use crate::value::Fields;

const HEALTHY: &str = "Cluster in healthy state";
const UNRECOVERABLE: &str = "Cluster is unrecoverable and needs manual intervention";
const HIBERNATION: &str = "cnpg.io/hibernation";

struct Instances<'a> {
    cluster: &'a Value,
    /// In the order of their serial numbers.
    claims: Vec<Arc<Value>>,
    pods: Vec<Arc<Value>>,
    bootstrap_pods: Vec<Arc<Value>>,
    primary: String,
}

/// The phase to report, and what to do after reporting it.
#[derive(Default)]
struct Step {
    phase: String,
    reason: String,
    create: Vec<Value>,
    delete: Vec<Arc<Value>>,
}

impl Step {
    fn new(phase: &str, reason: &str) -> Self {
        Self { phase: phase.into(), reason: reason.into(), ..Self::default() }
    }

    fn waiting() -> Self {
        Self::new("Waiting for the instances to become active", "Some instances are not yet active. Please wait.")
    }
}

pub(in crate::stand_ins) fn cluster(pass: &mut Pass, cluster: &Value) -> Answer<()> {
    let disabled = cluster.annotation("cnpg.io/reconciliationLoop") == "disabled";
    if cluster.terminating() || disabled || pass.held(cluster) || resources::default(pass, cluster)? {
        return Ok(());
    }
    let image = cluster.text("/spec/imageName");
    if cluster["status"]["image"] != image {
        let data = json!({"image": image, "majorVersion": upgrade::asked_major(cluster)});
        let data = if upgrade::is_due(cluster) { cluster.at("/status/pgDataImageInfo") } else { &data };
        pass.status(cluster, json!({"image": image, "pgDataImageInfo": data}))?;
    }
    if !pass.paced(cluster) {
        return Ok(());
    }
    resources::surroundings(pass, cluster)?;
    if lacks_a_store(pass, cluster) || upgrade::run(pass, cluster)? {
        return Ok(());
    }
    maintain(pass, cluster)?;

    let mut instances = Instances::of(pass, cluster);
    let step = instances.next_step(pass);
    let status = instances.status(pass, &step);
    pass.status(cluster, status)?;
    super::roles::apply(pass, cluster)?;
    for pod in instances.pods.iter().filter(|pod| !pod.terminating()) {
        let role = if pod.name() == instances.primary { "primary" } else { "replica" };
        pass.patch(pod, json!({"metadata": {"labels": {"cnpg.io/instanceRole": role, "role": role}}}))?;
    }
    step.create.iter().try_for_each(|manifest| pass.create(manifest))?;
    step.delete.iter().try_for_each(|object| pass.delete(object))
}

/// The Barman Cloud plugin then halts the real operator, with no word in the Cluster's status.
fn lacks_a_store(pass: &Pass, cluster: &Value) -> bool {
    let source = cluster.named("/spec/externalClusters", cluster.text("/spec/bootstrap/recovery/source"));
    let mut stores = archiver(cluster).into_iter().chain([&source["plugin"]]);
    stores
        .any(|it| it["parameters"]["barmanObjectName"].as_str().is_some_and(|it| pass.get("ObjectStore", it).is_none()))
}

/// What changes without a restart: metadata, volume size, and the configuration that a crashing instance retries with.
fn maintain(pass: &Pass, cluster: &Value) -> Answer<()> {
    for claim in pass.labelled("PersistentVolumeClaim", CLUSTER, cluster.name()) {
        if claim.items("/metadata/ownerReferences").is_empty() {
            pass.patch(&claim, json!({"metadata": {"ownerReferences": owned_by(cluster)}}))?;
        }
    }
    for claim in pass.owned("PersistentVolumeClaim", cluster) {
        pass.patch(&claim, resources::inherited(cluster))?;
        grow(pass, &claim, resources::size(cluster));
    }
    for pod in pass.owned("Pod", cluster) {
        if pod.label("cnpg.io/podRole") == "instance" {
            pass.patch(&pod, resources::inherited(cluster))?;
            if !resources::misconfigured(cluster) {
                pass.patch(&pod, json!({"metadata": {"annotations": {CRASH: null}}}))?;
            }
        } else if pod["status"]["phase"] == "Succeeded" && !pod.terminating() {
            if let Some(claim) = pass.get("PersistentVolumeClaim", pod.label("cnpg.io/instanceName")) {
                pass.patch(&claim, json!({"metadata": {"annotations": {"cnpg.io/pvcStatus": "ready"}}}))?;
            }
            pass.delete(&pod)?;
        }
    }
    Ok(())
}

impl<'a> Instances<'a> {
    fn of(pass: &Pass, cluster: &'a Value) -> Self {
        let mut claims = pass.owned("PersistentVolumeClaim", cluster);
        claims.retain(|claim| !claim.terminating());
        claims.sort_by_key(|claim| serial(claim.name()));
        let is_instance = |pod: &Arc<Value>| pod.label("cnpg.io/podRole") == "instance";
        let (pods, bootstrap_pods) = pass.owned("Pod", cluster).into_iter().partition(is_instance);
        let first = claims.first().map_or_else(|| format!("{}-1", cluster.name()), |claim| claim.name().into());
        let primary = cluster["status"]["targetPrimary"].as_str().map_or(first, Into::into);
        Self { cluster, claims, pods, bootstrap_pods, primary }
    }

    fn pod(&self, instance: &str) -> Option<&Arc<Value>> {
        self.pods.iter().find(|pod| pod.name() == instance)
    }

    fn hibernating(&self) -> bool {
        self.cluster.annotation(HIBERNATION) == "on"
    }

    fn next_step(&mut self, pass: &Pass) -> Step {
        let cluster = self.cluster;
        let was_healthy = cluster["status"]["phase"] == HEALTHY;
        if let Some(message) = pass.failure(&cluster.id()) {
            return Step::new(UNRECOVERABLE, &message);
        }
        if self.hibernating() && was_healthy {
            return Step { delete: self.pods.iter().take(1).cloned().collect(), ..Step::new(HEALTHY, "") };
        }
        if let Some(pod) = self.bootstrap_pods.iter().find(|pod| pod["status"]["phase"] == "Failed") {
            return Step::new(
                UNRECOVERABLE,
                &format!("Instance creation failed for the following jobs: {}", pod.name()),
            );
        }
        if was_healthy
            && !self.pod(&self.primary).is_some_and(|pod| serving(pod))
            && let Some(replica) = self.pods.iter().find(|pod| serving(pod))
        {
            let reason = format!("Failing over from {} to {}", self.primary, replica.name());
            self.primary = replica.name().into();
            return Step::new("Failing over", &reason);
        }
        if let Some(claim) = self.claims.iter().find(|claim| claim.annotation("cnpg.io/pvcStatus") != "ready") {
            return self.bootstrap(pass, claim.name());
        }
        if let Some(claim) = self.claims.iter().find(|claim| self.pod(claim.name()).is_none()) {
            return Step { create: vec![resources::instance_pod(cluster, claim.name())], ..Step::waiting() };
        }
        let wanted = cluster["spec"]["instances"].as_u64().unwrap_or(1) as usize;
        if self.claims.len() > wanted
            && let Some(claim) = self.claims.iter().rfind(|claim| claim.name() != self.primary)
        {
            return Step {
                delete: self.pod(claim.name()).into_iter().chain([claim]).cloned().collect(),
                ..Step::waiting()
            };
        }
        if !self.pods.iter().all(|pod| serving(pod)) {
            return Step::waiting();
        }
        if self.claims.len() < wanted {
            let free = (1..).find(|number| self.claims.iter().all(|claim| serial(claim.name()) != *number));
            return self.bootstrap(pass, &format!("{}-{}", cluster.name(), free.unwrap_or(1)));
        }
        self.roll().unwrap_or_else(|| Step::new(HEALTHY, ""))
    }

    fn bootstrap(&self, pass: &Pass, instance: &str) -> Step {
        let is_primary = instance == self.primary;
        let mut step = match is_primary {
            true => Step::new("Setting up primary", &format!("Creating primary instance {instance}")),
            false => Step::new("Creating a new replica", &format!("Creating replica {instance}-join")),
        };
        step.create.push(resources::claim(self.cluster, instance));
        // A claim of that name may be left from a deleted Cluster or instance, and about to go.
        if self.claims.iter().any(|claim| claim.name() == instance) {
            step.create.push(resources::bootstrap_pod(pass, self.cluster, instance, is_primary));
        }
        step
    }

    fn roll(&self) -> Option<Step> {
        let wanted = resources::pod_spec(self.cluster);
        let outdated = self.pods.iter().filter(|pod| pod.annotation("cnpg.io/podSpec") != wanted);
        let pod = outdated.min_by_key(|pod| pod.name() == self.primary)?;
        let (old, new) = (pod.text("/spec/containers/0/image"), self.cluster.text("/spec/imageName"));
        let why = match old == new {
            true => "original and target PodSpec differ in containers".into(),
            false => format!("the instance is using a different image: {old} -> {new}"),
        };
        let step = match pod.name() {
            name if name == self.primary => Step::new("Primary instance is being restarted without a switchover", &why),
            name => Step::new("Upgrading cluster", &format!("Restarting instance {name}, because: {why}")),
        };
        Some(Step { delete: vec![pod.clone()], ..step })
    }

    fn status(&self, pass: &mut Pass, step: &Step) -> Value {
        let cluster = self.cluster;
        let mut conditions = vec![match step.phase.as_str() {
            HEALTHY => condition(cluster, "Ready", true, "ClusterIsReady", "Cluster is Ready"),
            _ => condition(cluster, "Ready", false, "ClusterIsNotReady", "Cluster Is Not Ready"),
        }];
        let started =
            self.pod(&self.primary).is_some_and(|pod| serving(pod)) || !cluster["status"]["currentPrimary"].is_null();
        if started {
            conditions.push(match archiving_failure(pass, cluster) {
                Some(message) => {
                    condition(cluster, "ContinuousArchiving", false, "ContinuousArchivingFailing", &message)
                }
                None => condition(
                    cluster,
                    "ContinuousArchiving",
                    true,
                    "ContinuousArchivingSuccess",
                    "Continuous archiving is working",
                ),
            });
        }
        let last_backup = pass.memory.cnpg.last_backup.get(cluster.uid()).map(|outcome| match outcome {
            // The real condition is False while a backup runs, so each success has a time of its own.
            Ok(time) => json!({
                "type": "LastBackupSucceeded", "status": "True", "reason": "LastBackupSucceeded",
                "message": "Backup was successful", "lastTransitionTime": time,
            }),
            Err(message) => condition(cluster, "LastBackupSucceeded", false, "LastBackupFailed", message),
        });
        // A Cluster from a snapshot had its last backup before this stand-in started.
        let reported = Some(cluster.condition("LastBackupSucceeded")).filter(|it| !it.is_null());
        conditions.extend(last_backup.or_else(|| reported.cloned()));
        conditions.extend(self.hibernating().then(|| match (step.phase.as_str(), self.pods.is_empty()) {
            (HEALTHY, true) => condition(cluster, HIBERNATION, true, "Hibernated", "Cluster has been hibernated"),
            (HEALTHY, false) => condition(cluster, HIBERNATION, false, "DeletingPods", "Hibernation is in progress"),
            _ => condition(cluster, HIBERNATION, false, "WaitingForHealthy", "Waiting for the cluster to be healthy"),
        }));
        let count = |count: usize| Some(count).filter(|count| *count > 0);
        json!({
            "phase": step.phase,
            "phaseReason": Some(&step.reason).filter(|reason| !reason.is_empty()),
            "conditions": conditions,
            "instances": count(self.claims.len()),
            "readyInstances": count(self.pods.iter().filter(|pod| serving(pod)).count()),
            "instanceNames": self.claims.iter().map(|claim| claim.name()).collect::<Vec<_>>(),
            "targetPrimary": self.primary,
            "currentPrimary": started.then_some(&self.primary),
            "writeService": format!("{}-rw", cluster.name()),
            "readService": format!("{}-r", cluster.name()),
        })
    }
}

/// Archiving needs a path that no other Cluster has written to.
fn archiving_failure(pass: &mut Pass, cluster: &Value) -> Option<String> {
    if let Some(message) = pass.failure(&format!("Archive/{}", cluster.name())) {
        return Some(message);
    }
    let plugin = archiver(cluster)?;
    let writer =
        pass.memory.cnpg.archives.entry(archive(plugin, cluster.name())).or_insert_with(|| cluster.uid().into());
    (writer != cluster.uid()).then(|| "WAL archive check failed: Expected empty archive".into())
}
