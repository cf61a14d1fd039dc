//! Why a pod is not ready.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{STALL_TIMEOUT, START_GRACE, created, has_elapsed, newest_warning};
use crate::kube::{Object, View, at, or, plain, text};
use crate::model::{Cause, Reason};
use crate::operators::ALL;

/// How long a database or a broker may run before it is expected to be ready.
const SERVER_TIMEOUT: SignedDuration = SignedDuration::from_secs(120);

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
pub(super) fn fault(pod: &Object, now: Timestamp) -> Option<Cause> {
    let mut unready = containers(pod).filter(|it| it.status["ready"] != true);
    unready.find_map(|it| it.cannot_start().or_else(|| it.crashing(now))).or_else(|| {
        let why = unschedulable(pod).filter(|_| has_elapsed(START_GRACE, created(pod), now))?;
        // An unbound claim is normal during a start. If it stays unbound, the claim's own diagnosis says more.
        (!why.contains("unbound immediate PersistentVolumeClaims")).then(|| no_node(pod, why))
    })
}

/// A pod that shows no error, but has been starting for too long.
pub(super) fn stalled(pod: &Object, view: &dyn View, now: Timestamp) -> Option<Cause> {
    let failing_probe = containers(pod).find_map(|it| it.failing_probe(now));
    let is_overdue = pod.text("/status/phase") == "Pending" && has_elapsed(STALL_TIMEOUT, created(pod), now);
    if failing_probe.is_some() || !is_overdue {
        return failing_probe;
    }
    if let Some(why) = unschedulable(pod) {
        return Some(no_node(pod, why));
    }
    // Once a container has run, the volumes and the sandbox are fine, and old warnings about them would mislead.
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
    let exit_code = |it: &Container| at(it.status, "/state/terminated/exitCode").as_i64().unwrap_or(0);
    match containers(pod).find(|it| exit_code(it) != 0) {
        Some(it) if at(it.status, "/state/terminated/reason") == "OOMKilled" => it.out_of_memory(),
        Some(it) => it.cause(reason, &format!("exited with code {}", exit_code(&it)), fix),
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

/// The scheduler's message for a pod that fits no node, without its notes on preemption.
fn unschedulable(pod: &Object) -> Option<&str> {
    let message = text(pod.if_false("PodScheduled").filter(|it| it["reason"] == "Unschedulable")?, "/message");
    let message = message.split(" preemption:").next()?.split(" no new claims to deallocate").next()?;
    Some(message.trim_end_matches([' ', '.', ',']))
}

fn no_node(pod: &Object, why: &str) -> Cause {
    let fix = "Add a node that fits, or change the pod's requests, selectors or tolerations";
    Cause::new(Reason::Unschedulable, pod, format!("pod {} cannot be scheduled", pod.name()), fix).quoting(why)
}

/// The reason and fix for a kubelet's error about a Secret or ConfigMap.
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
        let states = ["/state/running", "/state/terminated", "/lastState/terminated"];
        states.iter().any(|state| at(self.status, state).is_object())
    }

    fn awaits_startup_probe(&self) -> bool {
        self.status["started"] == false && self.spec()["startupProbe"].is_object()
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
            // Leave out the runtime's message: it may quote the command line or the environment, and so a secret.
            reason @ ("CreateContainerError" | "RunContainerError") => Some(self.cause(
                Reason::ContainerCannotRun,
                &format!("cannot be started ({reason})"),
                "Check its command and mounts. The pod's description has the runtime's words",
            )),
            _ => None,
        }
    }

    /// The kubelet alternates between two long messages. Only their gist is kept, or status would flap between them.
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
        // A container that should keep running has crashed even if it exits with 0, as some do on a bad setting.
        let may_end = self.is_init || matches!(self.pod.text("/spec/restartPolicy"), "Never" | "OnFailure");
        let finished = may_end && current["exitCode"] == 0;
        let recovering = has_elapsed(self.start_timeout(), self.started(), now);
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
        let fix = "Read the log of its last run, and mend the fault";
        Some(self.cause(Reason::CrashLoop, &format!("keeps crashing{code}"), fix))
    }

    fn out_of_memory(&self) -> Cause {
        let limit = at(self.spec(), "/resources/limits/memory");
        let limit = if limit.is_null() { String::new() } else { format!(" (limit {})", plain(limit)) };
        let fix = "Raise its memory limit, or make it use less";
        self.cause(Reason::OutOfMemory, &format!("ran out of memory{limit}"), fix)
    }

    /// How long it may run before it is expected to be ready.
    fn start_timeout(&self) -> SignedDuration {
        let mut servers = ALL.iter().filter_map(|operator| operator.profile().servers.as_ref());
        let is_slow = servers.any(|it| self.pod.label(it.label).is_some()) || self.awaits_startup_probe();
        let delay = at(self.spec(), "/readinessProbe/initialDelaySeconds").as_i64().unwrap_or(0);
        if is_slow { SERVER_TIMEOUT } else { STALL_TIMEOUT }.saturating_add(SignedDuration::from_secs(delay))
    }

    /// Describes the probe from the pod's spec. The kubelet's event quotes the probe's output, which may hold a secret.
    fn failing_probe(&self, now: Timestamp) -> Option<Cause> {
        let kind = if self.awaits_startup_probe() { "startup" } else { "readiness" };
        let probe = &self.spec()[format!("{kind}Probe")];
        if self.status["ready"] == true || probe.is_null() || !has_elapsed(self.start_timeout(), self.started(), now) {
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
