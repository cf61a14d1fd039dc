//! Who may still be using an object.
//!
//! Status lists the edges of the newest spec, but an object whose new spec is held back, or has not rolled out, still
//! relies on what the old one did. Its record knows those edges, and outlives a lost status too.

use std::collections::HashMap;

use platform_api::{Phase, StepStatus};

use super::inventory::owned;
use super::pass::Pass;
use crate::record::Record;
use crate::render::Target;
use crate::view::{Seen, Served};

/// A step's name as edges have it, without the `@<object>` that it gets when another object takes its place.
pub fn stem(step: &StepStatus) -> &str {
    step.name.split_once('@').map_or(&step.name, |(stem, _)| stem)
}

/// Whether one step has an edge to another.
pub fn uses(user: &StepStatus, step: &StepStatus) -> bool {
    user.depends_on.iter().any(|name| name == stem(step) || step.is_named_by(name))
}

/// Adds the edges in the record of a step's object. False if that cannot be read now.
pub fn add_recorded(pass: &Pass, step: &mut StepStatus) -> bool {
    let in_reach = |Target { key, .. }: &Target| {
        pass.inputs.access.check(pass.platform, key).is_ok() && !matches!(pass.view.served(&key.kind), Served::Missing)
    };
    let Some(target) = owned(step, pass.platform).filter(in_reach) else { return true };
    let seen = match pass.view.child(&target.key) {
        // Nothing writes to a retained object, so its cached record is the last.
        Seen::Present(_) if step.phase != Phase::Retained => pass.observe(&target, step),
        seen => seen,
    };
    let record = seen.object().and_then(|live| Record::of(live)).filter(|it| it.platform == pass.ledger.platform);
    add(step, record.into_iter().flat_map(|record| record.depends_on.into_iter().chain(record.depended_on)));
    !matches!(seen, Seen::Unknown) || step.applied.is_none()
}

pub fn add(step: &mut StepStatus, edges: impl IntoIterator<Item = String>) {
    for name in edges {
        if !step.depends_on.contains(&name) {
            step.depends_on.push(name);
        }
    }
}

/// Puts each step after those that it uses. Edges of different ages may form a cycle, which is then broken anywhere.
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

/// Passes a mark from entries to those that they depend on.
#[derive(Default)]
pub struct Marks(HashMap<String, String>);

impl Marks {
    pub fn on(&self, entry: &StepStatus) -> Option<String> {
        self.0
            .get(&entry.name)
            .or_else(|| self.0.get(stem(entry)))
            .or_else(|| self.0.get(&format!("{}.*", entry.component())))
            .cloned()
    }

    pub fn spread(&mut self, from: &StepStatus, mark: &str) {
        for name in &from.depends_on {
            self.0.entry(name.clone()).or_insert_with(|| mark.into());
        }
    }
}
