//! What an operator's handler answers about an object: a readiness [`Verdict`], the root [`Cause`] of a stall, or an
//! [`Objection`] to a change.

use jiff::SignedDuration;
use platform_api::{ConditionStatus, Phase};
use serde_json::Value;

use super::Reason;
use crate::kube::{Object, ObjectKey, or, text};

/// How long Ready must last before it counts, for kinds that show a false Ready in the middle of a change. It is far
/// longer than any that was recorded, and twice what kube-proxy may take to route a Service to a newly Ready pod.
pub(crate) const SETTLE: SignedDuration = SignedDuration::from_secs(2);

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

impl From<State> for ConditionStatus {
    fn from(state: State) -> Self {
        match state {
            State::Ready => Self::True,
            State::Failed => Self::False,
            State::Progressing | State::Unknown => Self::Unknown,
        }
    }
}

/// A write that frees an object whose operator would otherwise wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Touch the object's nudge annotation, so that its operator reconciles it now and not at its next resync.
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
    pub(crate) fn new(state: State, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { state, reason: reason.into(), message: message.into(), settle: None, remedy: None }
    }

    /// A verdict for one of our own reasons, in the state that the table of reasons gives.
    pub fn of(reason: Reason, message: impl Into<String>) -> Self {
        let state = match reason.info().phase {
            Phase::Ready => State::Ready,
            Phase::Failed => State::Failed,
            _ => State::Progressing,
        };
        Self::new(state, reason, message)
    }

    /// A Ready verdict.
    pub fn ready(message: impl Into<String>) -> Self {
        Self::of(Reason::Ready, message)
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
        Self::new(State::Unknown, Reason::Unknown, format!("Looking up {what}"))
    }

    /// A verdict in the words of a status condition.
    pub(crate) fn quoting(state: State, condition: &Value) -> Self {
        let (type_, status) = (text(condition, "/type"), text(condition, "/status"));
        let fallback = if state == State::Failed { Reason::Failed } else { Reason::Progressing };
        let reason = or(text(condition, "/reason"), fallback.as_str());
        Self::new(state, reason, or(text(condition, "/message"), &format!("{type_} is {status}")))
    }

    pub(crate) fn working(message: impl Into<String>) -> Self {
        Self::of(Reason::Progressing, message)
    }

    pub(crate) fn no_status() -> Self {
        Self::of(Reason::NoStatus, "Waiting for its first status")
    }

    pub(crate) fn unobserved() -> Self {
        Self::of(Reason::SpecNotObserved, "Waiting for its controller to act on the new spec")
    }

    pub(crate) fn settling_if(self, needed: bool) -> Self {
        Self { settle: needed.then_some(SETTLE), ..self }
    }
}

/// One readiness check: `Err` holds the verdict that its failure leads to, so that a rule can chain checks with `?`.
pub type Proof<T = ()> = Result<T, Box<Verdict>>;

pub(crate) fn require(holds: bool, otherwise: impl FnOnce() -> Verdict) -> Proof {
    if holds { Ok(()) } else { Err(otherwise().into()) }
}

pub(crate) fn known<T>(answer: Option<T>, what: &str) -> Proof<T> {
    answer.ok_or_else(|| Verdict::unknown(what).into())
}

pub(crate) fn observed(object: &Object) -> Proof {
    require(object.has_status(), Verdict::no_status)?;
    require(object.is_observed(), Verdict::unobserved)
}

/// The root cause of a stall.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The kind of fault.
    pub reason: Reason,
    /// What is wrong, in one line.
    pub message: String,
    /// The object at fault.
    pub culprit: Option<ObjectKey>,
    /// The container at fault, if the culprit is a pod.
    pub container: Option<String>,
    /// The next thing to do.
    pub fix: String,
    /// The end of the message, if that quotes an Event or a condition.
    pub quote: Option<String>,
}

impl Cause {
    pub(crate) fn new(reason: Reason, culprit: &Object, message: impl Into<String>, fix: impl Into<String>) -> Self {
        let message = message.into().split_whitespace().collect::<Vec<_>>().join(" ");
        Self { reason, message, culprit: Some(culprit.key()), container: None, fix: fix.into(), quote: None }
    }

    /// Adds the cluster's own words to the message.
    pub(crate) fn quoting(self, words: &str) -> Self {
        let quote = words.split_whitespace().collect::<Vec<_>>().join(" ");
        Self { message: format!("{}: {quote}", self.message).trim_end().into(), quote: Some(quote), ..self }
    }
}

/// Why a write must not be made now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    /// The view could not answer yet.
    #[error("waiting to see what the change would affect")]
    Unknown,
    /// The change is refused.
    #[error("{message}")]
    Refused {
        /// The kind of harm.
        reason: Reason,
        /// The field, both values and the way out.
        message: String,
    },
}

pub(crate) fn refuse(reason: Reason, message: String) -> Result<(), Objection> {
    Err(Objection::Refused { reason, message })
}
