//! A Platform in a cluster, and what its status amounts to.

use std::sync::Arc;

use anstyle::Style;
use anyhow::{Context, Result};
use platform_api::{Condition, Phase, PlatformStatus, StepStatus, names};
use platform_engine::object::{Kind, Object, ObjectKey};
use serde::{Deserialize, Serialize};

use crate::term::{CYAN, DIM, GREEN, RED, YELLOW};

/// The reasons of a Platform that needs only time.
const UNDER_WAY: [&str; 9] = [
    "Progressing",
    "Unobserved",
    "Hibernating",
    "Hibernated",
    "AwaitingBlueprint",
    "DependencyNotReady",
    "EarlierRunActive",
    "AwaitingDependents",
    "AwaitingRender",
];

pub struct Tracked {
    pub object: Arc<Object>,
    pub status: PlatformStatus,
}

/// A Platform's state in one word, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Health {
    Stalled,
    Degraded,
    /// On its way, but something that can be named holds it up.
    Blocked,
    AwaitingApproval,
    /// The controller has not reported on the current spec, or on the latest retry.
    Unobserved,
    Deleting,
    Progressing,
    Suspended,
    Hibernated,
    Ready,
}

impl Health {
    pub fn style(self) -> Style {
        match self {
            Self::Stalled | Self::Degraded | Self::Blocked => RED,
            Self::AwaitingApproval | Self::Unobserved | Self::Deleting | Self::Suspended => YELLOW,
            Self::Progressing => CYAN,
            Self::Hibernated | Self::Ready => GREEN,
        }
    }
}

impl Tracked {
    pub fn new(object: impl Into<Arc<Object>>) -> Result<Self> {
        let object: Arc<Object> = object.into();
        let status = Option::deserialize(object.at("/status"))
            .with_context(|| format!("cannot read the status of {}; upgrade kubectl-platform", object.name()))?;
        Ok(Self { object, status: status.unwrap_or_default() })
    }

    pub fn is_suspended(&self) -> bool {
        *self.object.at("/spec/suspend") == true
    }

    /// Whether the status describes the current spec.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.object.generation()
    }

    pub fn is_ready(&self) -> bool {
        self.is_observed() && self.status.is("Ready") && !self.object.is_terminating()
    }

    pub fn health(&self) -> Health {
        let any = |phase| self.status.steps.iter().any(|step| step.phase == phase);
        let retry = self.object.annotation(names::RETRY);
        let retrying = retry.is_some() && retry != self.status.last_handled_retry.as_deref() && !self.is_suspended();
        match () {
            () if !self.is_observed() => Health::Unobserved,
            () if self.status.is("Stalled") && retrying => Health::Unobserved,
            () if self.status.is("Stalled") => Health::Stalled,
            () if self.object.is_terminating() => Health::Deleting,
            () if any(Phase::Degraded) || any(Phase::Failed) => Health::Degraded,
            () if self.is_suspended() => Health::Suspended,
            () if any(Phase::AwaitingApproval) => Health::AwaitingApproval,
            () if self.is_ready() && *self.object.at("/spec/hibernate") == true => Health::Hibernated,
            () if self.is_ready() => Health::Ready,
            () if self.status.condition("Ready").is_some_and(|it| !UNDER_WAY.contains(&&*it.reason)) => Health::Blocked,
            () => Health::Progressing,
        }
    }

    /// The condition that explains the health.
    pub fn headline(&self) -> Option<&Condition> {
        let stalled = self.status.condition("Stalled").filter(|condition| condition.is_true());
        stalled.or(self.status.condition("Ready")).filter(|_| self.health() != Health::Unobserved)
    }

    pub fn message(&self) -> &str {
        self.headline().map_or("Waiting for the controller", |condition| &condition.message)
    }

    /// The revision of its Blueprint that it runs, and the one that it is headed for.
    pub fn revisions(&self) -> Option<String> {
        let target = self.status.target_revision.as_ref()?;
        let from = self.status.revision.as_ref().filter(|from| *from != target).map(|from| format!("{from} → "));
        let pinned = if self.object.at("/spec/blueprint/version").is_string() { " (pinned)" } else { "" };
        Some(format!("Revision {}{target}{pinned}", from.unwrap_or_default()))
    }

    pub fn key_of(&self, step: &StepStatus) -> Option<ObjectKey> {
        let object = step.object.as_ref()?;
        let namespace = object.namespace.as_deref().unwrap_or(self.object.namespace());
        Some(ObjectKey::new(Kind::new(&object.api_version, &object.kind), namespace, &object.name))
    }

    /// A command line for this Platform, such as `kubectl platform why acme -n shop`.
    pub fn command(&self, verb: &str) -> String {
        format!("kubectl platform {verb} {} -n {}", self.object.name(), self.object.namespace())
    }
}

pub fn message(step: &StepStatus) -> &str {
    step.ready().map_or("", |condition| &condition.message)
}

/// The symbol and colour of a phase. Each has its own symbol, so that colour is never the only cue.
pub fn look(phase: Phase) -> (&'static str, Style) {
    match phase {
        Phase::Pending => ("○", DIM),
        Phase::AwaitingApproval => ("?", YELLOW),
        Phase::Progressing => ("◐", CYAN),
        Phase::Ready => ("✓", GREEN),
        Phase::Degraded => ("!", RED),
        Phase::Failed => ("✗", RED),
        Phase::Skipped => ("-", DIM),
        Phase::Deleting => ("↓", YELLOW),
        Phase::Retained => ("■", YELLOW),
    }
}

/// How much a phase calls for attention; lower is more.
pub fn urgency(phase: Phase) -> u8 {
    match phase {
        Phase::Failed => 0,
        Phase::Degraded => 1,
        Phase::AwaitingApproval => 2,
        Phase::Progressing => 3,
        Phase::Deleting => 4,
        Phase::Pending => 5,
        Phase::Ready => 6,
        Phase::Retained => 7,
        Phase::Skipped => 8,
    }
}

pub fn is_settled(step: &StepStatus) -> bool {
    matches!(step.phase, Phase::Ready | Phase::Retained | Phase::Skipped)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stale_status_is_never_believed() {
        for (generation, condition, retry, expected) in [
            (1, "Ready", "old", Health::Ready),
            (2, "Ready", "old", Health::Unobserved),
            (1, "Stalled", "old", Health::Stalled),
            (2, "Stalled", "old", Health::Unobserved),
            (1, "Stalled", "new", Health::Unobserved),
        ] {
            let object = json!({
                "metadata": {"generation": generation, "annotations": {names::RETRY: retry}},
                "status": {"observedGeneration": 1, "lastHandledRetry": "old", "conditions": [
                    {"type": condition, "status": "True", "reason": "R", "lastTransitionTime": "2030-01-01T00:00:00Z"},
                ]},
            });
            let platform = Tracked::new(Object::from(object)).unwrap();
            assert_eq!((platform.health(), platform.is_ready()), (expected, expected == Health::Ready));
        }
    }
}
