//! Fourth stage: removing the objects that the spec has dropped, once nothing uses them any more.

use platform_api::StepStatus;

use super::guard::Refusals;
use super::outcome::{Entry, Outcome, Unready};
use super::pass::Pass;
use super::removal;
use super::safety::Policies;
use crate::model::Reason;
use crate::render::Rendering;

/// Returns the dropped steps that still have an object.
pub fn run(
    pass: &mut Pass,
    rendering: &Rendering,
    dropped: Vec<StepStatus>,
    refusals: &Refusals,
    unready: &Unready,
) -> Vec<Entry> {
    if dropped.is_empty() {
        return Vec::new();
    }
    let incomplete = rendering.groups.iter().find(|group| !group.complete).map(|group| &group.name);
    let is_unready =
        |name: &&String| rendering.groups.iter().zip(unready).any(|(it, unready)| it.name == **name && *unready);
    let unknown = incomplete.map(|name| format!("stays until it is known which objects {name} has"));
    let wait = |step: &StepStatus| {
        let dependent = step.former_dependents.iter().flatten().find(is_unready);
        let in_use = dependent.map(|name| format!("stays until {name} is Ready without it"));
        (refusals.on(&step.name))
            .or(unknown.as_ref().map(|message| Outcome::new(Reason::AwaitingRender, message)))
            .or(in_use.map(|message| Outcome::new(Reason::AwaitingDependents, message)))
    };
    removal::sweep(pass, dropped, &Policies::rendered(rendering), &wait)
}

#[cfg(test)]
mod tests;
