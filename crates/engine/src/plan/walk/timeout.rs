//! A step's `timeout`.

use platform_api::{Phase, StepStatus};

use crate::kube::time::{later, whole_seconds};
use crate::model::{Reason, Severity, Step};
use crate::plan::outcome::Outcome;
use crate::plan::pass::Pass;

/// Keeps a step's clock, and fails the step when that runs out. The clock stops while the step waits for another.
pub fn apply(pass: &mut Pass, step: &Step, status: &mut StepStatus, outcome: Outcome) -> Outcome {
    let is_running = matches!(outcome.phase, Phase::Progressing | Phase::Degraded | Phase::Failed)
        || outcome.phase == Phase::Pending
            && outcome.severity == Severity::Blocked
            && outcome.reason != Reason::Suspended;
    if !is_running {
        if outcome.phase != Phase::Ready && outcome.severity != Severity::Working {
            status.started_at = None;
        }
        return outcome;
    }
    let restart = status.phase == Phase::Ready || pass.retrying;
    let started = status.started_at.filter(|_| !restart).unwrap_or_else(|| whole_seconds(pass.now));
    status.started_at = Some(started);
    if outcome.phase == Phase::Failed {
        return outcome;
    }
    pass.poll(Some(started));
    let Some(timeout) = step.rules.timeout else { return outcome };
    if later(started, timeout) > pass.now {
        pass.requeue_at(later(started, timeout));
        return outcome;
    }
    Outcome::new(Reason::Timeout, format!("not Ready within {timeout:#}: {}", outcome.message))
}
