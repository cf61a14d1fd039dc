//! Who may still be using an object.
//!
//! Status lists the edges of the newest spec, but an object whose new spec is held back, or has not rolled out, still
//! relies on what the old one did. Its record knows those edges, and outlives a lost status too.

use platform_api::StepStatus;

use super::inventory::owned;
use super::pass::Pass;
use crate::record::Record;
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
    let served = |target: &crate::render::Target| !matches!(pass.view.served(&target.key.kind), Served::Missing);
    let Some(target) = owned(step, pass.platform).filter(served) else { return true };
    let seen = match pass.view.child(&target.key) {
        Seen::Present(_) => pass.observe(&target, step),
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
