//! Fourth stage: removing the objects that the spec has dropped, once nothing uses them any more.

use platform_api::{DeletionPolicy, Retention, StepStatus};

use super::guard::Refusals;
use super::outcome::{Entry, Outcome, Unready};
use super::pass::{Pass, stem};
use super::removal;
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
    removal::sweep(pass, dropped, &|step, retention| is_retained(rendering, step, retention), &wait)
}

fn is_retained(rendering: &Rendering, step: &StepStatus, retention: Retention) -> bool {
    if rendering.main_step_of(step).is_none() {
        return retention.policy == DeletionPolicy::Retain;
    }
    // After a restore the list still has this entry, with a new object. Deleting the old one would drop a database of
    // the server that was kept to go back to.
    let is_still_listed = rendering.steps.iter().any(|it| it.name == stem(step));
    // The component stays and only one of its list entries goes. A slip in a list is the usual way to lose data, so
    // only the entry's own policy can delete that, never the component's.
    retention.data && (!retention.delete_with_entry || is_still_listed)
}

#[cfg(test)]
mod tests;
