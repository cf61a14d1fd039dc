//! Noticing a component that is written again and again although nobody edits its Platform.
//!
//! Its values then depend on what its own writes change. Writes are counted by component, because such a loop may give
//! its objects and steps a new name each time.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use platform_api::{Platform, PlatformStatus};

use crate::kube::kinds;
use crate::kube::time::later;
use crate::model::{Op, Write};

/// A component may make this many writes in quick succession, and [`PER_STEP`] more for each of its steps.
const ALLOWED: usize = 16;
const PER_STEP: usize = 4;
/// The count starts afresh when a component has gone this long without a write that it was free to make.
const CALM: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub(super) struct Loops {
    by_component: HashMap<String, Writes>,
    /// The generation and revision that the counts are for.
    spec: (Option<i64>, Option<String>),
    /// That spec has been Ready.
    has_settled: bool,
}

#[derive(Clone, Debug)]
struct Writes {
    count: usize,
    paused_until: Timestamp,
    /// Platforms that write each other's specs move each other's generation, so that must not clear the count.
    writes_platforms: bool,
}

impl Loops {
    /// Forgets the counts that time or an edit has outdated.
    pub fn begin(&mut self, platform: &Platform, now: Timestamp) {
        let spec = (platform.metadata.generation, platform.status.as_ref().and_then(|it| it.target_revision.clone()));
        let is_edited = std::mem::replace(&mut self.spec, spec) != self.spec;
        self.has_settled &= !is_edited;
        self.by_component.retain(|_, it| now < later(it.paused_until, CALM) && (it.writes_platforms || !is_edited));
    }

    pub fn clear(&mut self) {
        self.by_component = HashMap::new();
    }

    /// Forgets the writes that have made a spec Ready, so that a settled Platform keeps nothing here. Later ones stay:
    /// a loop through another Platform or an operator is Ready between its writes.
    pub fn settle(&mut self) {
        if !std::mem::replace(&mut self.has_settled, true) {
            self.by_component.retain(|_, it| it.writes_platforms);
            self.by_component.shrink_to_fit();
        }
    }

    pub fn count(&mut self, status: &PlatformStatus, write: &Write, now: Timestamp) {
        let Some(component) = status.step(&write.step).filter(|_| counts(write)).map(|it| it.component()) else {
            return;
        };
        let writes_platforms = write.target.key.kind == kinds::PLATFORM;
        let first = Writes { count: 0, paused_until: now, writes_platforms };
        let writes = self.by_component.entry(component.into()).or_insert(first);
        (writes.count, writes.paused_until) = (writes.count + 1, now);
        if writes.count > ALLOWED {
            // Steps that are leaving must not raise the allowance: a loop may leave one behind in each round.
            let wanted = status.steps.iter().filter(|it| it.component() == component && it.former_dependents.is_none());
            let steps = wanted.count().max(1);
            if let Some(beyond) = writes.count.checked_sub(ALLOWED + PER_STEP * steps) {
                writes.paused_until = later(now, SignedDuration::from_secs((5 << (beyond / steps).min(6)).min(300)));
            }
        }
    }

    /// The component of a write that has to wait, and until when.
    pub fn pause(&self, platform: &Platform, write: &Write, now: Timestamp) -> Option<(&str, Timestamp)> {
        let owns = |component: &str| match platform.status.as_ref().and_then(|status| status.step(&write.step)) {
            Some(step) => step.component() == component,
            None => write.step.strip_prefix(component).is_some_and(|rest| rest.starts_with(['.', '-'])),
        };
        let mut paused = self.by_component.iter().filter(|(_, it)| it.paused_until > now && counts(write));
        paused.find(|(component, _)| owns(component)).map(|(component, it)| (component.as_str(), it.paused_until))
    }
}

/// A repair has a backoff of its own, which names the other writer. A deletion must never be held up.
fn counts(write: &Write) -> bool {
    !matches!(write.op, Op::Delete { .. } | Op::Update { repair: true, .. })
}
