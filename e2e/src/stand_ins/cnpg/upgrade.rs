//! A major upgrade: every instance stops, and one Job runs `pg_upgrade`. If that fails, the phase does not change.

use serde_json::{Value, json};

use super::resources::part;
use crate::api::{Answer, Verb};
use crate::stand_ins::pass::{CRASH, Pass, condition};
use crate::value::Fields;

pub(super) fn asked_major(cluster: &Value) -> i64 {
    let tag = cluster.text("/spec/imageName").split('@').next().and_then(|it| it.rsplit(':').next());
    tag.and_then(|it| it.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()).unwrap_or(17)
}

pub(super) fn is_due(cluster: &Value) -> bool {
    let has_data = !cluster["status"]["currentPrimary"].is_null();
    has_data && cluster.at("/status/pgDataImageInfo/majorVersion").as_i64().is_some_and(|it| it < asked_major(cluster))
}

/// Takes the next step of an upgrade, and tells whether there was one.
pub(super) fn run(pass: &mut Pass, cluster: &Value) -> Answer<bool> {
    let (job, primary) = (pass.owned("Job", cluster).pop(), cluster.text("/status/currentPrimary"));
    let (image, major) = (cluster.text("/spec/imageName"), asked_major(cluster));
    match job {
        // A Job's pods outlive it unless its deletion says otherwise.
        Some(job) if !is_due(cluster) => {
            pass.send(Verb::Delete, &job, "", &json!({"propagationPolicy": "Background"}))?;
        }
        None if !is_due(cluster) => return Ok(false),
        Some(job) if job.is("Complete") => {
            let replicas = pass.owned("PersistentVolumeClaim", cluster).into_iter().filter(|it| it.name() != primary);
            replicas.into_iter().try_for_each(|claim| pass.delete(&claim))?;
            pass.status(cluster, json!({"pgDataImageInfo": {"image": image, "majorVersion": major}}))?;
        }
        Some(_) => {}
        None => {
            let others = cluster.items("/status/conditions").iter().filter(|it| it["type"] != "Ready").cloned();
            let unready = condition(cluster, "Ready", false, "ClusterIsNotReady", "Cluster Is Not Ready");
            let conditions = Vec::from_iter([unready].into_iter().chain(others));
            pass.status(cluster, json!({"phase": "Upgrading Postgres major version", "conditions": conditions}))?;
            let pods = pass.owned("Pod", cluster);
            pods.iter().try_for_each(|pod| pass.delete(pod))?;
            if pods.is_empty() {
                pass.create(&pg_upgrade(pass, cluster, &format!("{primary}-major-upgrade")))?;
            }
        }
    }
    Ok(true)
}

fn pg_upgrade(pass: &Pass, cluster: &Value, name: &str) -> Value {
    let labels = json!({super::CLUSTER: cluster.name(), "cnpg.io/jobRole": "major-upgrade"});
    let template = json!({
        "metadata": {"labels": labels, "annotations": {CRASH: pass.failure(&format!("Upgrade/{}", cluster.name()))}},
        "spec": {"restartPolicy": "Never", "containers": [{"name": "major-upgrade", "image": cluster["spec"]["imageName"]}]},
    });
    let fields = json!({"metadata": {"labels": labels}, "spec": {"backoffLimit": 0, "template": template}});
    part(cluster, "batch/v1/Job", name, fields)
}
