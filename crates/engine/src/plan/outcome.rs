//! Where one step stands after a pass.

use jiff::Timestamp;
use platform_api::{Phase, StepStatus};

use crate::model::{Failure, FailureKind, Op, Reason, ReasonInfo, Severity, State, Verdict, clean, condition};

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub phase: Phase,
    pub severity: Severity,
    /// One of our reasons, or one that another operator gave.
    pub reason: String,
    pub message: String,
}

/// Whether a step may go on. `Err` is the outcome at which it stops.
pub type Permit<T = ()> = Result<T, Outcome>;

impl Outcome {
    /// An outcome with the phase and severity that the table gives a reason.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        let ReasonInfo { phase, severity, .. } = reason.info();
        Self { phase, severity, reason: reason.into(), message: message.into() }
    }

    /// A step that only waits for something elsewhere in the Platform, whatever the reason usually means.
    pub fn waiting(reason: Reason, message: impl Into<String>) -> Self {
        Self { phase: Phase::Pending, severity: Severity::Idle, ..Self::new(reason, message) }
    }

    pub fn in_phase(self, phase: Phase) -> Self {
        Self { phase, ..self }
    }

    pub fn of_failure(failure: &Failure, op: &Op) -> Self {
        let reason = match failure.kind {
            FailureKind::Unavailable => Reason::ApiUnavailable,
            FailureKind::WebhookUnavailable => Reason::WebhookUnavailable,
            FailureKind::QuotaExceeded => Reason::QuotaExceeded,
            FailureKind::Refused => Reason::AdmissionRefused,
            FailureKind::Forbidden => Reason::Forbidden,
            FailureKind::Immutable if !matches!(op, Op::Create(_)) => {
                let fix = "undo the change, or set recreate: true on a component that holds no data";
                let message = format!("a field that cannot change was changed; {fix}: {}", failure.message);
                return Self::new(Reason::ImmutableField, message);
            }
            FailureKind::Immutable | FailureKind::Invalid => Reason::InvalidObject,
        };
        Self::new(reason, &failure.message)
    }
}

/// The verdict's state decides, not the table: another operator may use one of our words in a sense of its own.
impl From<Verdict> for Outcome {
    fn from(Verdict { state, reason, message, .. }: Verdict) -> Self {
        let like = match state {
            State::Ready => Reason::Ready,
            State::Failed => Reason::Failed,
            State::Progressing | State::Unknown => Reason::Progressing,
        };
        Self { reason, ..Self::new(like, message) }
    }
}

/// A step's entry in status, while a pass works it out.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub status: StepStatus,
    pub outcome: Outcome,
    /// The object has been given its current spec.
    pub applied: bool,
    /// Its dependents may go ahead although it is not Ready, because it cannot be until they do.
    pub needs_dependents: bool,
    pub backups: Option<Verdict>,
}

impl Entry {
    pub fn of(status: StepStatus) -> Self {
        Self { status, ..Self::default() }
    }

    /// The finished entry, with its message cut to `limit` bytes.
    pub fn into_status(self, generation: i64, now: Timestamp, limit: usize) -> StepStatus {
        let Self { mut status, outcome, backups, .. } = self;
        let make = |type_, holds, why| {
            condition(status.conditions.iter().find(|it| it.type_ == type_), (type_, holds), why, generation, now)
        };
        let message = clean(&outcome.message, limit);
        let ready = make("Ready", (outcome.phase == Phase::Ready).into(), (&*outcome.reason, &*message));
        let backups = backups.as_ref().map(|it| make(BACKUP_HEALTHY, it.state.into(), (&it.reason, &it.message)));
        status.conditions = [ready].into_iter().chain(backups).collect();
        status.phase = outcome.phase;
        status
    }
}

/// The condition that says whether backups work.
pub const BACKUP_HEALTHY: &str = "BackupHealthy";

/// For each component, by its place in the rendering: whether its dependents still have to wait for it.
pub type Unready = Vec<bool>;
