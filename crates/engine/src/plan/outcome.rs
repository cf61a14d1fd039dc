//! Where one step stands after a pass.

use platform_api::{Phase, StepStatus};

use super::{Failure, FailureKind};
use crate::readiness::Verdict;

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub phase: Phase,
    pub reason: String,
    pub message: String,
    pub cause: Cause,
}

/// How well an outcome explains why the Platform is not Ready. The best explanation is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// Another step is the cause.
    #[default]
    Elsewhere,
    /// It is under way.
    Work,
    /// Something that can be named is in its way.
    Named,
    /// It will not go on by itself.
    Stall,
}

impl Outcome {
    pub fn new(phase: Phase, cause: Cause, reason: &str, message: impl Into<String>) -> Self {
        Self { phase, reason: reason.into(), message: message.into(), cause }
    }

    pub fn ready(reason: &str, message: impl Into<String>) -> Self {
        Self::new(Phase::Ready, Cause::Elsewhere, reason, message)
    }

    pub fn held(reason: &str, message: impl Into<String>) -> Self {
        Self::new(Phase::Pending, Cause::Elsewhere, reason, message)
    }

    pub fn pending(reason: &str, message: impl Into<String>) -> Self {
        Self::new(Phase::Pending, Cause::Named, reason, message)
    }

    pub fn progressing(reason: &str, message: impl Into<String>) -> Self {
        Self::new(Phase::Progressing, Cause::Work, reason, message)
    }

    pub fn failed(reason: &str, message: impl Into<String>) -> Self {
        Self::new(Phase::Failed, Cause::Stall, reason, message)
    }

    pub fn of_failure(failure: &Failure, creating: bool) -> Self {
        let waits = |reason| Self::new(Phase::Progressing, Cause::Named, reason, &failure.message);
        match failure.kind {
            FailureKind::Unavailable => waits("ApiUnavailable"),
            FailureKind::WebhookUnavailable => waits("WebhookUnavailable"),
            FailureKind::QuotaExceeded => waits("QuotaExceeded"),
            FailureKind::Refused => Self::failed("AdmissionRefused", &failure.message),
            FailureKind::Forbidden => Self::failed("Forbidden", &failure.message),
            FailureKind::Immutable if !creating => {
                let fix = "undo the change, or set recreate: true on a component that holds no data";
                Self::failed(
                    "ImmutableField",
                    format!("a field that cannot change was changed; {fix}: {}", failure.message),
                )
            }
            FailureKind::Immutable | FailureKind::Invalid => Self::failed("InvalidObject", &failure.message),
        }
    }
}

/// A step's status in the making.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub status: StepStatus,
    pub outcome: Outcome,
    /// The object has been given its current spec.
    pub applied: bool,
    /// Its dependents may go ahead although it is not Ready: it cannot be until they do.
    pub lets_through: bool,
    pub backups: Option<Verdict>,
}

impl Entry {
    pub fn of(status: StepStatus) -> Self {
        Self { status, ..Self::default() }
    }
}
