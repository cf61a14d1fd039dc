//! Which steps may still be using an object.
//!
//! Status lists the dependencies of the newest spec. An object whose new spec is held back, or has not rolled out,
//! still relies on those of the old one. Its record has them, and also outlives a lost status.

use std::collections::HashMap;

use platform_api::{Phase, StepStatus};

use crate::kube::{Seen, Served};
use crate::model::Target;
use crate::plan::pass::Pass;
use crate::plan::pass::stem;

/// Whether one step depends on another.
pub fn uses(user: &StepStatus, step: &StepStatus) -> bool {
    user.depends_on.iter().any(|name| name == stem(step) || step.is_named_by(name))
}

/// A step's object cannot be read now, so it may be using any other.
pub struct Unreadable;

/// Adds the dependencies in the record of a step's object.
pub fn add_recorded(pass: &Pass, step: &mut StepStatus) -> Result<(), Unreadable> {
    let in_reach =
        |Target { key, .. }: &Target| pass.may_touch(key).is_ok() && pass.view.served(&key.kind) != Served::Missing;
    let Some(Target { key, .. }) = Target::owned_by(step, pass.platform).filter(in_reach) else { return Ok(()) };
    let seen = match pass.view.child(&key) {
        // We no longer write to a retained object, so its cached record cannot be out of date.
        Seen::Present(_) if step.phase != Phase::Retained => pass.observe(&key, step),
        seen => seen,
    };
    let record = seen.object().and_then(|live| pass.own_record(live));
    add(step, record.into_iter().flat_map(|record| record.depends_on.into_iter().chain(record.depended_on)));
    if seen == Seen::Unknown && step.applied.is_some() { Err(Unreadable) } else { Ok(()) }
}

pub fn add(step: &mut StepStatus, edges: impl IntoIterator<Item = String>) {
    for name in edges {
        if !step.depends_on.contains(&name) {
            step.depends_on.push(name);
        }
    }
}

/// Puts each step after those that it uses. Old and new dependencies together may form a cycle,
/// which is broken at an arbitrary edge.
pub fn in_order(steps: Vec<StepStatus>) -> Vec<StepStatus> {
    fn visit(index: usize, rest: &mut [Option<StepStatus>], sorted: &mut Vec<StepStatus>) {
        let Some(step) = rest[index].take() else { return };
        for other in 0..rest.len() {
            if rest[other].as_ref().is_some_and(|other| uses(&step, other)) {
                visit(other, rest, sorted);
            }
        }
        sorted.push(step);
    }
    let (mut rest, mut sorted) = (steps.into_iter().map(Some).collect::<Vec<_>>(), Vec::new());
    (0..rest.len()).for_each(|index| visit(index, &mut rest, &mut sorted));
    sorted
}

/// For each dependency, the first step found that needs it, directly or through others.
#[derive(Default)]
pub struct NeededBy(HashMap<String, String>);

impl NeededBy {
    pub fn get(&self, step: &StepStatus) -> Option<String> {
        [&step.name, stem(step), &format!("{}.*", step.component())].iter().find_map(|name| self.0.get(*name)).cloned()
    }

    /// Notes that all of a step's dependencies are needed by `user`.
    pub fn pass_on(&mut self, step: &StepStatus, user: &str) {
        for name in &step.depends_on {
            self.0.entry(name.clone()).or_insert_with(|| user.into());
        }
    }
}
