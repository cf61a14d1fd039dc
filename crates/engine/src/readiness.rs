//! Whether an object is ready for its current spec.
//!
//! An object's own `Ready` condition is a claim, often about the previous spec. Where a kind is known to make false
//! claims, the verdict rests on proofs from what its operator made: pods, claims, Deployments and pod sets. A
//! verdict depends on nothing but the objects as they are now, so a failure is never latched.

pub(crate) mod below;
mod builtin;
mod cnpg;
mod conditions;
mod flux;
mod olm;
mod postgres;
pub(crate) mod strimzi;
#[cfg(test)]
pub(crate) mod tests;

use jiff::SignedDuration;
use serde_json::Value;

use crate::kinds;
use crate::object::{Object, text};
use crate::view::View;

pub use cnpg::backup_health;

/// How long operators were seen to keep a false Ready after every proof held, with a wide margin. It is also twice the
/// time for which kube-proxy may put off routing a Service to a pod that has turned Ready.
const SETTLE: SignedDuration = SignedDuration::from_secs(2);

/// What is known of an object's readiness.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The answer.
    pub state: State,
    /// Why, as one CamelCase word. It may come from another operator.
    pub reason: String,
    /// Why, as a short phrase.
    pub message: String,
    /// How long a Ready verdict must hold before it counts.
    pub settle: Option<SignedDuration>,
    /// A write that would get the object moving. It is for objects that we manage, never for those we only read.
    pub remedy: Option<Remedy>,
}

/// The answer of a [`Verdict`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The current spec is in effect.
    Ready,
    /// Not yet, and waiting may be enough.
    Progressing,
    /// Someone has to act.
    Failed,
    /// The view could not answer yet.
    Unknown,
}

/// A write that frees an object whose operator would otherwise wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Set the object's nudge annotation, which makes its operator look again. Offered until it has.
    Nudge {
        /// What the annotation starts with. It changes when there is something new to look at.
        token: String,
    },
    /// Delete an unready replica that its operator will not replace. It is never a primary.
    DeletePod {
        /// The pod's name, in the object's namespace.
        name: String,
        /// Its UID, the precondition of the deletion.
        uid: String,
        /// The reason, for an Event.
        why: String,
    },
}

impl Verdict {
    fn new(state: State, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { state, reason: reason.into(), message: message.into(), settle: None, remedy: None }
    }

    /// A Ready verdict.
    pub fn ready(message: impl Into<String>) -> Self {
        Self::new(State::Ready, "Ready", message)
    }

    /// A Progressing verdict.
    pub fn progressing(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(State::Progressing, reason, message)
    }

    /// A Failed verdict.
    pub fn failed(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(State::Failed, reason, message)
    }

    /// The verdict while the view cannot show something, such as `"its pods"`.
    pub fn unknown(what: &str) -> Self {
        Self::new(State::Unknown, "Unknown", format!("Looking up {what}"))
    }

    /// A verdict in the words of a status condition.
    fn quoting(state: State, condition: &Value) -> Self {
        let (type_, status) = (text(condition, "/type"), text(condition, "/status"));
        let reason = or(text(condition, "/reason"), if state == State::Failed { "Failed" } else { "Progressing" });
        Self::new(state, reason, or(text(condition, "/message"), &format!("{type_} is {status}")))
    }

    fn no_status() -> Self {
        Self::progressing("NoStatus", "Waiting for its first status")
    }

    fn unobserved() -> Self {
        Self::progressing("SpecNotObserved", "Waiting for its controller to act on the new spec")
    }

    fn settling(self, needed: bool) -> Self {
        Self { settle: needed.then_some(SETTLE), ..self }
    }
}

/// A proof holds, or gives the verdict that its failure leads to. Rules are chains of proofs joined by `?`.
type Proof<T = ()> = Result<T, Box<Verdict>>;

/// Judges an object of any kind.
pub fn judge(object: &Object, view: &dyn View) -> Verdict {
    if object.is_terminating() {
        return Verdict::progressing("Terminating", "Being deleted");
    }
    let kind = object.kind();
    let outcome = match (&*kind.group, &*kind.name) {
        (kinds::CNPG, "Cluster") => postgres::cluster(object, view),
        (kinds::CNPG, "Pooler") => cnpg::pooler(object, view),
        (kinds::CNPG, "Database" | "DatabaseRole" | "Publication" | "Subscription") => cnpg::declared(object),
        (kinds::CNPG, "ScheduledBackup") => cnpg::scheduled_backup(object),
        (kinds::CNPG, "Backup") => cnpg::backup(object),
        (kinds::STRIMZI, "Kafka") => strimzi::kafka(object, view),
        (kinds::STRIMZI, "KafkaNodePool") => strimzi::pool(object, view),
        (kinds::STRIMZI, "KafkaTopic" | "KafkaUser") => strimzi::entity(object),
        ("apps", "Deployment") => builtin::deployment(object),
        ("apps", "StatefulSet") => builtin::stateful_set(object),
        ("apps", "DaemonSet") => builtin::daemon_set(object),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => builtin::replica_set(object),
        ("batch", "Job") => builtin::job(object),
        ("", "Pod") => builtin::pod(object),
        ("", "PersistentVolumeClaim") => builtin::claim(object, view),
        ("", "Service") => builtin::service(object),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => builtin::definition(object),
        ("gateway.networking.k8s.io", name) if name.ends_with("Route") => conditions::route(object),
        ("helm.toolkit.fluxcd.io" | "kustomize.toolkit.fluxcd.io" | "source.toolkit.fluxcd.io", _) => flux::any(object),
        ("operators.coreos.com", "Subscription") => olm::subscription(object, view),
        ("operators.coreos.com", "ClusterServiceVersion") => olm::csv(object),
        ("operators.coreos.com", "CatalogSource") => olm::catalog(object),
        _ => conditions::any(object, &kind, view),
    };
    outcome.unwrap_or_else(|verdict| *verdict)
}

fn require(holds: bool, otherwise: impl FnOnce() -> Verdict) -> Proof {
    if holds { Ok(()) } else { Err(otherwise().into()) }
}

fn known<T>(answer: Option<T>, what: &str) -> Proof<T> {
    answer.ok_or_else(|| Verdict::unknown(what).into())
}

/// Whether any controller has written to an object's status.
pub(crate) fn has_status(object: &Object) -> bool {
    // Flux's CRDs, and ours, default to this.
    let written = |(field, value): (&String, &Value)| field != "observedGeneration" || *value != -1;
    object.at("/status").as_object().is_some_and(|status| status.iter().any(written))
}

/// Whether the status describes the current spec, for a kind that reports `observedGeneration`.
pub(crate) fn is_observed(object: &Object) -> bool {
    object.int("/status/observedGeneration").is_some_and(|observed| observed >= object.generation())
}

fn observed(object: &Object) -> Proof {
    require(has_status(object), Verdict::no_status)?;
    require(is_observed(object), Verdict::unobserved)
}

/// A counter in a status, where zero is left out.
fn count(object: &Object, field: &str) -> i64 {
    object.json["status"][field].as_i64().unwrap_or(0)
}

/// Some text, or a fallback if it is empty.
pub(crate) fn or<'a>(text: &'a str, fallback: &'a str) -> &'a str {
    if text.is_empty() { fallback } else { text }
}
