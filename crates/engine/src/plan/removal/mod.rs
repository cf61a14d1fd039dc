//! Removing objects, dependents first, for pruning and for teardown. It needs only the inventory, not the spec.

mod delete;
mod retention;

use std::collections::BTreeSet;

use platform_api::{Phase, StepStatus};

use self::delete::Progress;
pub use self::delete::clean_up;
use self::retention::Disposition;
use super::inventory::edges::{self, NeededBy};
use super::outcome::{Entry, Outcome};
use super::pass::Pass;
use super::safety::Policies;
use crate::model::{Content, Reason, Target};

/// Whether an earlier pass has retained a step's object or begun to delete it.
pub fn is_decided(step: &StepStatus) -> bool {
    matches!(step.phase, Phase::Retained | Phase::Deleting)
}

/// The steps whose objects [`sweep`] would delete.
pub fn doomed<'a>(pass: &Pass, steps: &'a [StepStatus], policies: &Policies) -> Vec<&'a StepStatus> {
    to_delete(steps, &retention::dispositions(pass, steps, policies))
}

fn to_delete<'a>(steps: &'a [StepStatus], dispositions: &[Disposition]) -> Vec<&'a StepStatus> {
    steps
        .iter()
        .zip(dispositions)
        .filter(|(_, it)| matches!(it, Disposition::Delete(_)))
        .map(|(step, _)| step)
        .collect()
}

/// Deletes or retains each step's object, and returns the steps that still have one. `wait` says why a step may not go
/// yet.
pub fn sweep(
    pass: &mut Pass,
    mut steps: Vec<StepStatus>,
    policies: &Policies,
    wait: &dyn Fn(&StepStatus) -> Option<Outcome>,
) -> Vec<Entry> {
    let unreadable =
        steps.iter_mut().filter_map(|step| edges::add_recorded(pass, step).err().map(|_| step.name.clone()));
    let unreadable: Vec<String> = unreadable.collect();
    let steps = edges::in_order(steps);
    let dispositions = retention::dispositions(pass, &steps, policies);
    let doomed = to_delete(&steps, &dispositions);
    let has_hooks = policies.hooks().next().is_some() || !pass.ledger.hooks.is_empty();
    let mut needed_by = NeededBy::default();
    // `None` for a step that leaves the inventory.
    let mut outcomes = vec![None; steps.len()];
    for (index, step) in steps.iter().enumerate().rev() {
        let mut user = needed_by.get(step);
        let wait_to_decide = || if is_decided(step) { None } else { wait(step) };
        let kinds = pass.kinds;
        let is_backup = |it: &Target| kinds.traits(&it.key.kind).content == Content::Backup;
        outcomes[index] = match (&dispositions[index], Target::owned_by(step, pass.platform)) {
            (Disposition::NoObject, _) | (_, None) => None,
            // Every run of a job leaves a backup, and listing them all would make status grow without end.
            (Disposition::Retain(_) | Disposition::Vanished, Some(target)) if is_backup(&target) => None,
            (Disposition::Retain(message), Some(target)) => {
                let recording = retention::record_retention(pass, step, &target.key).filter(|_| pass.is_deleting());
                recording.or_else(wait_to_decide).or_else(|| Some(Outcome::new(Reason::Retained, message)))
            }
            // Keep a vanished database listed until the Platform settles: a restore finds its archive by name.
            (Disposition::Vanished, _) => wait_to_decide(),
            (Disposition::Delete(consent), Some(_)) => {
                let waiting = |message| Outcome::waiting(Reason::Deleting, message).in_phase(Phase::Deleting);
                let for_user = user.as_ref().map(|name| waiting(format!("waiting for {name} to go")));
                let for_unreadable = unreadable.first().filter(|_| !unreadable.contains(&step.name)).map(|name| {
                    pass.poll(None);
                    waiting(format!("waiting until {name} can be read"))
                });
                let progress = match wait(step).or(for_user).or(for_unreadable) {
                    None => delete::run(pass, step, consent, &doomed, has_hooks),
                    Some(outcome) if step.phase != Phase::Deleting => Progress::Going(outcome),
                    // The deletion may have been sent. If status forgot that, the absence would look like a loss.
                    Some(outcome) => Progress::Going(outcome.in_phase(Phase::Deleting)),
                };
                match progress {
                    Progress::Gone => None,
                    Progress::NeedsDependencyDeleted(outcome) => Some(outcome),
                    Progress::Going(outcome) => {
                        user.get_or_insert_with(|| step.name.clone());
                        Some(outcome)
                    }
                }
            }
        };
        user.into_iter().for_each(|user| needed_by.pass_on(step, &user));
    }
    remaining(steps, outcomes)
}

/// The steps that stay take over the dependencies of those that leave. Otherwise order and retention would be lost
/// between the two ends of a chain when its middle goes.
fn remaining(steps: Vec<StepStatus>, outcomes: Vec<Option<Outcome>>) -> Vec<Entry> {
    let used = edges::used_by_each(&steps);
    let kept = outcomes.iter().enumerate().filter_map(|(index, outcome)| Some((index, outcome.clone()?)));
    let entry = |(index, outcome): (usize, Outcome)| {
        let (mut status, mut through, mut next) = (steps[index].clone(), BTreeSet::new(), vec![index]);
        while let Some(user) = next.pop() {
            let gone = used[user].iter().filter(|other| **other < user && outcomes[**other].is_none());
            next.extend(gone.filter(|other| through.insert(**other)));
        }
        let inherited: BTreeSet<&String> = through.iter().flat_map(|gone| &steps[*gone].depends_on).collect();
        edges::add(&mut status, inherited.into_iter().cloned());
        Entry { outcome, ..Entry::of(status) }
    };
    kept.map(entry).collect()
}

#[cfg(test)]
mod tests;
