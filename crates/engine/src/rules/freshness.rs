//! Whether a status is about an object's current spec, by `observedGeneration` at its top or in its conditions.

use serde_json::Value;

use crate::kube::Object;
use crate::model::{SETTLE, State, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Current,
    Stale,
    /// The object reports no generation.
    Unknown,
}

/// The clause of a verdict that [`Freshness::Stale`] has decided.
pub const CLAUSE: &str = "observedGeneration is behind metadata.generation";

fn observed(part: &Value) -> Option<i64> {
    // Some operators write the number as a string.
    let observed = &part["observedGeneration"];
    observed.as_i64().or_else(|| observed.as_str()?.parse().ok())
}

impl Freshness {
    fn at(observed: Option<i64>, object: &Object) -> Self {
        observed.map_or(Self::Unknown, |it| if it >= object.generation() { Self::Current } else { Self::Stale })
    }

    /// Generations start at 1, so a 0 comes from an operator that has the field and never sets it.
    pub fn of_condition(condition: &Value, object: &Object) -> Self {
        Self::at(observed(condition).filter(|it| *it != 0), object)
    }

    /// Operators leave conditions behind that they no longer update, so of those only `Ready` must be current itself.
    pub fn of(object: &Object) -> Self {
        let top = Self::at(observed(object.at("/status")), object);
        let conditions = || object.items("/status/conditions").iter().map(|it| Self::of_condition(it, object));
        let ready = object.items("/status/conditions").iter().rfind(|it| it["type"] == "Ready");
        if top == Self::Stale || ready.is_some_and(|it| Self::of_condition(it, object) == Self::Stale) {
            return Self::Stale;
        }
        [Self::Current, Self::Stale].into_iter().find(|it| conditions().any(|own| own == *it)).unwrap_or(top)
    }

    /// Makes a Ready verdict say that it may be stale, and wait for the operator to notice an edit.
    pub fn qualify(self, verdict: Verdict, object: &Object) -> Verdict {
        if self != Self::Unknown || verdict.state != State::Ready || !object.has_status() {
            return verdict;
        }
        let message = format!("{}; no observedGeneration, so a stale status cannot be ruled out", verdict.message);
        Verdict { message, settle: (object.generation() > 1).then_some(SETTLE), ..verdict }
    }
}
