//! Why a pod is not ready.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{MOMENT, STALL, created, lasted, newest_warning};
use crate::kube::{Object, View, at, or, plain, text};
use crate::model::{Cause, Reason};
use crate::operators::ALL;

/// How long a database or a broker may run before it is expected to be ready.
const SERVER_START: SignedDuration = SignedDuration::from_secs(120);

/// The reasons that a kubelet gives for a container whose image it cannot get.
pub const PULL_ERRORS: &[&str] =
    &["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"];
const CONFIG_ERROR: &str = "CreateContainerConfigError";

/// A container's status, beside its pod.
struct Container<'a> {
    pod: &'a Object,
    status: &'a Value,
    is_init: bool,
}

fn containers(pod: &Object) -> impl Iterator<Item = Container<'_>> {
    let list = move |field, is_init| pod.items(field).iter().map(move |status| Container { pod, status, is_init });
    list("/status/initContainerStatuses", true).chain(list("/status/containerStatuses", false))
}

/// A fault that the pod's own status proves.
pub(super) fn certain(pod: &Object, now: Timestamp) -> Option<Cause> {
    let mut unready = containers(pod).filter(|it| it.status["ready"] != true);
    unready.find_map(|it| it.cannot_start().or_else(|| it.crashing(now))).or_else(|| {
        let why = unschedulable(pod).filter(|_| lasted(created(pod), MOMENT, now))?;
        // An unbound claim is normal for a while, and after that the claim is the one to explain.
        (!why.contains("unbound immediate PersistentVolumeClaims")).then(|| no_node(pod, why))
    })
}

/// A pod that shows no error, but has been on its way for too long.
pub(super) fn stalled(pod: &Object, view: &dyn View, now: Timestamp) -> Option<Cause> {
    if let Some(cause) = containers(pod).find_map(|it| it.failing_probe(now)) {
        return Some(cause);
    }
    if pod.text("/status/phase") != "Pending" || !lasted(created(pod), STALL, now) {
        return None;
    }
    if let Some(why) = unschedulable(pod) {
        return Some(no_node(pod, why));
    }
    // Volumes and the sandbox come before any container, so their old warnings explain nothing after that.
    if containers(pod).any(|it| it.has_run()) {
        return None;
    }
    let why = newest_warning(pod, &["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"], view)?;
    let (reason, fix) = missing_reference(&why).unwrap_or((Reason::PodStuck, "Check the pod's volumes and its node"));
    Some(Cause::new(reason, pod, format!("pod {} cannot start", pod.name()), fix).quoting(&why))
}

/// A Job's pod that has failed.
pub(super) fn failed_attempt(pod: &Object, job: &Object, reason: Reason) -> Cause {
    let fix = "Read the pod's log and mend the fault, then retry the Job";
    let exited = containers(pod).find_map(|it| Some((failure(at(it.status, "/state/terminated"))?, it)));
    match exited {
        Some((exit, container)) if exit["reason"] == "OOMKilled" => container.out_of_memory(),
        Some((exit, container)) => container.cause(reason, &format!("exited with code {}", exit["exitCode"]), fix),
        None => {
            let how = or(pod.text("/status/reason"), "no container reported why");
            Cause::new(reason, pod, format!("pod {} of Job {} failed: {how}", pod.name(), job.name()), fix)
        }
    }
}

/// Whether a pod is blocked, with no main container ever started and no init container at work.
pub(super) fn is_stuck_before_start(pod: &Object) -> bool {
    let blocked = |it: Container| PULL_ERRORS.contains(&it.waiting()) || it.waiting() == CONFIG_ERROR;
    let idle = |it: Container| {
        let is_sidecar = it.spec()["restartPolicy"] == "Always";
        !it.has_run() || (it.is_init && (is_sidecar || at(it.status, "/state/terminated/exitCode") == 0))
    };
    pod.text("/status/phase") == "Pending"
        && containers(pod).all(idle)
        && (unschedulable(pod).is_some() || containers(pod).any(blocked))
}

/// The scheduler's words, without its notes on preemption.
fn unschedulable(pod: &Object) -> Option<&str> {
    let condition =
        pod.condition("PodScheduled").filter(|it| it["status"] == "False" && it["reason"] == "Unschedulable")?;
    let message = text(condition, "/message");
    let message = message.split(" preemption:").next()?.split(" no new claims to deallocate").next()?;
    Some(message.trim_end_matches([' ', '.', ',']))
}

fn no_node(pod: &Object, why: &str) -> Cause {
    let fix = "Add a node that fits, or change the pod's requests, selectors or tolerations";
    Cause::new(Reason::Unschedulable, pod, format!("pod {} cannot be scheduled", pod.name()), fix).quoting(why)
}

/// The reason and fix for a kubelet's complaint about a Secret or ConfigMap.
fn missing_reference(message: &str) -> Option<(Reason, &'static str)> {
    let message = message.to_lowercase();
    let no_key = message.contains("couldn't find key") || message.contains("non-existent");
    let absent = |kind| message.contains(&format!("{kind} \"")) && message.contains("not found");
    if no_key && (message.contains("in secret") || message.contains("secret key")) {
        Some((Reason::SecretKeyMissing, "Add the key to the Secret, or refer to one that it has"))
    } else if absent("secret") {
        Some((Reason::SecretMissing, "Create the Secret, or correct its name"))
    } else if no_key || absent("configmap") {
        Some((Reason::ConfigMapMissing, "Create the ConfigMap with that key, or correct the reference"))
    } else {
        None
    }
}

/// A `terminated` state, if it is a failure.
fn failure(terminated: &Value) -> Option<&Value> {
    terminated["exitCode"].as_i64().is_some_and(|code| code != 0).then_some(terminated)
}

impl Container<'_> {
    fn name(&self) -> &str {
        text(self.status, "/name")
    }

    fn spec(&self) -> &Value {
        let list = self.pod.items(if self.is_init { "/spec/initContainers" } else { "/spec/containers" });
        list.iter().find(|spec| spec["name"] == self.name()).unwrap_or(&Value::Null)
    }

    fn waiting(&self) -> &str {
        text(self.status, "/state/waiting/reason")
    }

    fn has_run(&self) -> bool {
        ["/state/running", "/state/terminated", "/lastState/terminated"]
            .iter()
            .any(|it| at(self.status, it).is_object())
    }

    fn started(&self) -> Option<Timestamp> {
        text(self.status, "/state/running/startedAt").parse().ok()
    }

    fn cause(&self, reason: Reason, what: &str, fix: &str) -> Cause {
        let message = format!("container {} of pod {} {what}", self.name(), self.pod.name());
        Cause { container: Some(self.name().to_owned()), ..Cause::new(reason, self.pod, message, fix) }
    }

    fn cannot_start(&self) -> Option<Cause> {
        let message = text(self.status, "/state/waiting/message");
        match self.waiting() {
            reason if PULL_ERRORS.contains(&reason) => Some(self.cannot_pull(reason, message)),
            CONFIG_ERROR => {
                let (reason, fix) = missing_reference(message)
                    .unwrap_or((Reason::ContainerConfigError, "Correct the container's settings"));
                Some(self.cause(reason, "cannot start", fix).quoting(message))
            }
            // The runtime's message may quote the command line or the environment.
            reason @ ("CreateContainerError" | "RunContainerError") => Some(self.cause(
                Reason::ContainerCannotRun,
                &format!("cannot be started ({reason})"),
                "Check its command and mounts; kubectl describe pod has the runtime's words",
            )),
            _ => None,
        }
    }

    /// The kubelet alternates between two long messages, so only their gist is kept.
    fn cannot_pull(&self, reason: &str, message: &str) -> Cause {
        let message = message.to_lowercase();
        let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
        let gist = match reason {
            "ErrImageNeverPull" => " (not on the node, and the pull policy is Never)",
            "InvalidImageName" => " (not a valid name)",
            _ if says(&["unauthorized", "denied", "forbidden"]) => " (access denied)",
            _ if says(&["not found", "manifest unknown"]) => " (not found)",
            _ if says(&["dial tcp", "no such host", "timeout", "x509"]) => " (cannot reach the registry)",
            _ => "",
        };
        let image = or(text(self.spec(), "/image"), text(self.status, "/image"));
        let message = format!("pod {} cannot pull image {image}{gist}", self.pod.name());
        let fix = "Check the image's name and tag, and the Platform's imagePullSecrets and imageMirrors";
        Cause { container: Some(self.name().to_owned()), ..Cause::new(Reason::ImagePullFailed, self.pod, message, fix) }
    }

    /// A crash loop passes through waiting, running and terminated. All three give the same cause.
    fn crashing(&self, now: Timestamp) -> Option<Cause> {
        let (current, last) = (at(self.status, "/state/terminated"), at(self.status, "/lastState/terminated"));
        let restarts = self.status["restartCount"].as_i64().unwrap_or(0);
        // A server that exits with 0 has crashed too: CloudNativePG's does so on a bad parameter.
        let may_end = self.is_init || matches!(self.pod.text("/spec/restartPolicy"), "Never" | "OnFailure");
        let finished = may_end && current["exitCode"] == 0;
        let recovering = lasted(self.started(), self.patience(), now);
        let exit = if current.is_object() { current } else { last };
        let killed = exit["reason"] == "OOMKilled";
        // One restart is no loop: it may have been a dependency that was not up yet.
        let looping = self.waiting() == "CrashLoopBackOff" || restarts >= 2 || (restarts == 1 && current.is_object());
        if finished || recovering || !(looping || killed) {
            return None;
        }
        if killed {
            return Some(self.out_of_memory());
        }
        let code = exit["exitCode"].as_i64().map(|code| format!(" (exit code {code})")).unwrap_or_default();
        Some(self.cause(
            Reason::CrashLoop,
            &format!("keeps crashing{code}"),
            "Read the log of its last run, and mend the fault",
        ))
    }

    fn out_of_memory(&self) -> Cause {
        let limit = at(self.spec(), "/resources/limits/memory");
        let limit = if limit.is_null() { String::new() } else { format!(" (limit {})", plain(limit)) };
        self.cause(
            Reason::OutOfMemory,
            &format!("ran out of memory{limit}"),
            "Raise its memory limit, or make it use less",
        )
    }

    /// How long it may run before it is expected to be ready.
    fn patience(&self) -> SignedDuration {
        let mut servers = ALL.iter().filter_map(|operator| operator.profile().servers.as_ref());
        let is_server = servers.any(|it| self.pod.label(it.label).is_some());
        let starting = self.status["started"] == false && self.spec()["startupProbe"].is_object();
        let delay = at(self.spec(), "/readinessProbe/initialDelaySeconds").as_i64().unwrap_or(0);
        if is_server || starting { SERVER_START } else { STALL }.saturating_add(SignedDuration::from_secs(delay))
    }

    /// Told from the pod's spec: the event about it would quote the probe's output.
    fn failing_probe(&self, now: Timestamp) -> Option<Cause> {
        let (kind, probe) = match &self.spec()["startupProbe"] {
            probe if probe.is_object() && self.status["started"] == false => ("startup", probe),
            _ => ("readiness", &self.spec()["readinessProbe"]),
        };
        if self.status["ready"] == true || probe.is_null() || !lasted(self.started(), self.patience(), now) {
            return None;
        }
        let port = |handler: &str| plain(&probe[handler]["port"]);
        let how = match ["httpGet", "tcpSocket", "grpc"].into_iter().find(|handler| probe[handler].is_object()) {
            Some("httpGet") => format!("GET {} on port {}", or(text(probe, "/httpGet/path"), "/"), port("httpGet")),
            Some(handler) => format!("port {}", port(handler)),
            None => "a command".to_owned(),
        };
        let fix = "Check that the program answers there, and read its log";
        Some(self.cause(Reason::ProbeFailing, &format!("runs but fails its {kind} probe ({how})"), fix))
    }
}
