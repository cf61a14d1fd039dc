//! Which of the objects that leave the spec are left in place.

use platform_api::{DeletionPolicy, Retention, StepStatus};

use super::edges::Marks;
use super::inventory::owned;
use super::pass::Pass;
use crate::kinds;
use crate::object::ObjectKey;
use crate::record::Record;
use crate::render::{Rendering, Step};
use crate::view::{Seen, Served};

/// What becomes of an entry's object.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// It is left in place, for this reason.
    Stays(String),
    /// It was to stay, but is not there. Whatever it left behind, such as its claims, stays in its place.
    Lost,
    Goes,
}

/// Whether a policy leaves an entry's object in place.
pub type Keeps<'a> = &'a dyn Fn(&StepStatus, Retention) -> bool;

/// The main step of an entry's component, if the spec still has that component.
pub fn main_of<'a>(rendering: &'a Rendering, entry: &StepStatus) -> Option<&'a Step> {
    let same = |step: &Step| step.unit() == entry.unit() || step.rules.former_unit.as_deref() == Some(entry.unit());
    rendering.steps.iter().find(|step| step.main && step.target().is_some() && same(step))
}

/// What a dropped entry has left behind follows its component's policy, unless it was retained in so many words.
pub fn inherit_policy(rendering: &Rendering, entry: &mut StepStatus) {
    let current = main_of(rendering, entry).and_then(Step::desired).map(|main| main.retention).filter(|it| it.data);
    let follows = |it: &&mut Retention| !(it.delete_with_entry || it.explicit && it.policy == DeletionPolicy::Retain);
    if let Some((retention, current)) = entry.retention.as_mut().filter(follows).zip(current) {
        (retention.policy, retention.explicit) = (current.policy, current.explicit);
    }
}

/// Whether pruning leaves an entry's object in place.
pub fn outlasts_edit(rendering: &Rendering, entry: &StepStatus, retention: Retention) -> bool {
    // After a restore the entry is still listed, and deleting its old object would drop a database of the old Cluster.
    let still_listed = || rendering.steps.iter().any(|step| step.name == super::edges::stem(entry));
    match main_of(rendering, entry) {
        // Editing a list is the usual way to lose data, so the component's own policy does not cover it.
        Some(_) => retention.data && (!retention.delete_with_entry || still_listed()),
        None => retention.policy == DeletionPolicy::Retain,
    }
}

/// The fate of each entry, given in dependency order. An object that stays keeps what it depends on.
pub fn fates(pass: &Pass, steps: &[StepStatus], keeps: Keeps) -> Vec<Fate> {
    let mut keepers = Marks::default();
    let mut fates = vec![Fate::Goes; steps.len()];
    for (index, step) in steps.iter().enumerate().rev() {
        let mut mark = keepers.on(step);
        if let Some((target, retention)) = owned(step, pass.platform).zip(step.retention) {
            let key = &target.key;
            // A Backup is what is left to go back to when the rest has been deleted.
            let is_backup = key.kind == kinds::BACKUP && retention.policy == DeletionPolicy::Retain;
            // A finished Job is of no use to anything.
            let why = match mark.as_ref().filter(|_| key.kind != kinds::JOB) {
                _ if is_backup || keeps(step, retention) => Some(format!("{key} is left in place")),
                Some(keeper) => Some(format!("{key} is left in place for {keeper}")),
                None => None,
            };
            fates[index] = match why {
                Some(why) if may_exist(pass, step, key) => Fate::Stays(why),
                Some(_) => Fate::Lost,
                None => Fate::Goes,
            };
            if matches!(fates[index], Fate::Stays(_)) && key.kind != kinds::BACKUP {
                mark.get_or_insert_with(|| step.name.clone());
            }
        }
        mark.into_iter().for_each(|mark| keepers.spread(step, &mark));
    }
    fates
}

fn may_exist(pass: &Pass, step: &StepStatus, key: &ObjectKey) -> bool {
    if matches!(pass.view.served(&key.kind), Served::Missing) {
        return false;
    }
    if pass.inputs.access.check(pass.platform, key).is_err() {
        return true;
    }
    let seen = match pass.view.child(key) {
        // The cache may lag, and what this object keeps would be deleted on its word.
        Seen::Absent => pass.view.read(key),
        seen => seen,
    };
    match seen {
        Seen::Present(live) => pass.owns(&live, Record::of(&live).as_ref(), step),
        Seen::Absent => false,
        Seen::Unknown => true,
    }
}
