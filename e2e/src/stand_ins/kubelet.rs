//! The scheduler and the kubelet. A pod runs once its claims are bound and the Secrets and ConfigMaps it names hold the
//! keys it names; then it turns ready or, if it is not to be restarted, succeeds.
//!
//! An image whose reference contains `missing` cannot be pulled. One that contains `crash` exits with an error.

use serde_json::{Value, json};

use super::pass::{CRASH, Pass, condition};
use crate::api::{Answer, Verb};
use crate::value::Fields;

/// What becomes of a pod's containers.
enum Fate {
    Unschedulable(String),
    Waiting(&'static str, String),
    Starting,
    Ready,
    CrashLooping,
    Exited(i32),
}

pub(super) fn pod(pass: &mut Pass, pod: &Value) -> Answer<()> {
    let finished = matches!(pod.text("/status/phase"), "Succeeded" | "Failed");
    if pod.terminating() {
        if pod.int("/metadata/deletionGracePeriodSeconds") > 0 && pass.noticed(pod) {
            if !finished && pod["spec"]["restartPolicy"] != "Always" {
                pass.status(pod, status(pod, &Fate::Exited(143)))?;
            }
            pass.delete_within(pod, Some(0))?;
        }
        return Ok(());
    }
    // A change of metadata leaves the generation alone, so only a new pod waits here.
    if finished || !pass.paced(pod) {
        return Ok(());
    }
    let fate = fate(pass, pod);
    if pod["spec"]["nodeName"].is_null() && !matches!(fate, Fate::Unschedulable(_)) {
        let metadata = json!({"name": pod.name(), "uid": pod.uid()});
        pass.send(Verb::Create, pod, "/binding", &json!({"metadata": metadata, "target": {"name": "stand-in"}}))?;
    }
    pass.status(pod, status(pod, &fate)).map(drop)
}

fn fate(pass: &Pass, pod: &Value) -> Fate {
    let images = || pod.items("/spec/containers").iter().map(|container| container.text("/image"));
    if pod["status"]["phase"] != "Running" {
        if let Some(fate) = obstacle(pass, pod) {
            return fate;
        }
        let unpullable = |image: &&str| image.contains("missing") || pass.failure(&format!("Image/{image}")).is_some();
        if let Some(image) = images().find(unpullable) {
            return Fate::Waiting("ImagePullBackOff", format!("Back-off pulling image \"{image}\""));
        }
    }
    let crashes = images().any(|image| image.contains("crash"))
        || !pod.annotation(CRASH).is_empty()
        || pass.failure(&pod.id()).is_some();
    match pod.text("/spec/restartPolicy") {
        _ if pass.held(pod) && !pod.is("Ready") => Fate::Starting,
        "Never" if crashes => Fate::Exited(1),
        _ if crashes => Fate::CrashLooping,
        "Always" => Fate::Ready,
        _ => Fate::Exited(0),
    }
}

/// The first thing that the pod names and that is not there.
fn obstacle(pass: &Pass, pod: &Value) -> Option<Fate> {
    let lacks = |kind: &str, source: &Value, keys: Vec<&str>| {
        let name = source["name"].as_str().or(source["secretName"].as_str()).filter(|_| source["optional"] != true)?;
        let Some(object) = pass.get(kind, name) else {
            return Some(format!("{} \"{name}\" not found", kind.to_lowercase()));
        };
        let key = keys.into_iter().find(|key| object["data"][key].is_null() && object["binaryData"][key].is_null())?;
        Some(format!("couldn't find key {key} in {kind} {}/{name}", pass.namespace))
    };
    for volume in
        pod.items("/spec/volumes").iter().filter(|volume| !volume.text("/name").starts_with("kube-api-access"))
    {
        if let Some(name) = volume["persistentVolumeClaim"]["claimName"].as_str()
            && pass.get("PersistentVolumeClaim", name).is_none_or(|claim| claim["status"]["phase"] != "Bound")
        {
            let message = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims.";
            return Some(Fate::Unschedulable(message.into()));
        }
        for source in volume.items("/projected/sources").iter().chain([volume]) {
            for (kind, source) in [("Secret", &source["secret"]), ("ConfigMap", &source["configMap"])] {
                // The kubelet explains a volume that it cannot mount only in an Event.
                if lacks(kind, source, source.items("/items").iter().map(|item| item.text("/key")).collect()).is_some()
                {
                    return Some(Fate::Waiting("ContainerCreating", String::new()));
                }
            }
        }
    }
    let variables = pod.items("/spec/containers").iter().flat_map(|container| container.items("/env"));
    variables
        .flat_map(|variable| {
            [
                ("Secret", variable.at("/valueFrom/secretKeyRef")),
                ("ConfigMap", variable.at("/valueFrom/configMapKeyRef")),
            ]
        })
        .find_map(|(kind, source)| lacks(kind, source, vec![source.text("/key")]))
        .map(|message| Fate::Waiting("CreateContainerConfigError", message))
}

fn status(pod: &Value, fate: &Fate) -> Value {
    let since = pod.at("/metadata/creationTimestamp");
    let exited = |code: i32| {
        let reason = if code == 0 { "Completed" } else { "Error" };
        json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": since, "finishedAt": since}})
    };
    let (phase, state) = match fate {
        Fate::Unschedulable(message) => {
            return json!({"conditions": [condition(pod, "PodScheduled", false, "Unschedulable", message)]});
        }
        Fate::Waiting(reason, message) if message.is_empty() => ("Pending", json!({"waiting": {"reason": reason}})),
        Fate::Waiting(reason, message) => ("Pending", json!({"waiting": {"reason": reason, "message": message}})),
        Fate::Starting | Fate::Ready => ("Running", json!({"running": {"startedAt": since}})),
        Fate::CrashLooping => {
            let message = format!("back-off 20s restarting failed container in pod={}", pod.name());
            ("Running", json!({"waiting": {"reason": "CrashLoopBackOff", "message": message}}))
        }
        Fate::Exited(code) => (if *code == 0 { "Succeeded" } else { "Failed" }, exited(*code)),
    };
    let (ready, looping) = (matches!(fate, Fate::Ready), matches!(fate, Fate::CrashLooping));
    let containers = pod.items("/spec/containers");
    let names: Vec<&str> = containers.iter().map(|container| container.text("/name")).collect();
    let readiness = match phase {
        _ if ready => condition(pod, "Ready", true, "", ""),
        "Succeeded" => condition(pod, "Ready", false, "PodCompleted", ""),
        "Failed" => condition(pod, "Ready", false, "PodFailed", ""),
        _ => {
            let message = format!("containers with unready status: [{}]", names.join(" "));
            condition(pod, "Ready", false, "ContainersNotReady", &message)
        }
    };
    let statuses = containers.iter().map(|container| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "", "ready": ready, "state": state,
            "restartCount": if looping { 3 } else { 0 },
            "lastState": if looping { exited(1) } else { json!({}) },
        })
    });
    json!({
        "phase": phase,
        "startTime": since,
        "conditions": [condition(pod, "PodScheduled", true, "", ""), readiness],
        "containerStatuses": statuses.collect::<Value>(),
    })
}
