//! Which of the objects that leave are left in place.

use platform_api::{DeletionPolicy, Retention, StepStatus};

use crate::kube::{ObjectKey, Seen, Served, kinds};
use crate::model::{Content, Record, Step, Target};
use crate::plan::inventory::edges::NeededBy;
use crate::plan::pass::Pass;
use crate::render::Rendering;

/// What becomes of a step's object.
#[derive(Clone, Debug, PartialEq)]
pub enum Disposition {
    /// It is left in place, as the message says.
    Retain(String),
    /// It was to be retained, but is gone. Whatever it left behind, such as its claims, is retained in its place.
    Vanished,
    Delete,
}

/// Whether a policy leaves a step's object in place.
pub type Policy<'a> = &'a dyn Fn(&StepStatus, Retention) -> bool;

/// Gives a dropped step the current policy of its component, unless its list entry said `Delete`, or it was
/// explicitly retained.
pub fn inherit_policy(rendering: &Rendering, step: &mut StepStatus) {
    let current = rendering.main_step_of(step).and_then(Step::desired).map(|main| main.retention).filter(|it| it.data);
    let inherits = |it: &&mut Retention| !(it.delete_with_entry || it.explicit && it.policy == DeletionPolicy::Retain);
    if let Some((retention, current)) = step.retention.as_mut().filter(inherits).zip(current) {
        (retention.policy, retention.explicit) = (current.policy, current.explicit);
    }
}

/// The disposition of each step, given in dependency order. An object that is retained keeps what it depends on.
pub fn dispositions(pass: &Pass, steps: &[StepStatus], retains: Policy) -> Vec<Disposition> {
    let mut needed_by = NeededBy::default();
    let mut dispositions = vec![Disposition::Delete; steps.len()];
    for (step, disposition) in steps.iter().zip(&mut dispositions).rev() {
        let mut user = needed_by.get(step);
        if let Some((Target { key, .. }, retention)) = Target::owned_by(step, pass.platform).zip(step.retention) {
            let is_backup = pass.kinds.traits(&key.kind).content == Content::Backup;
            let message = if is_backup && retention.policy == DeletionPolicy::Retain || retains(step, retention) {
                Some(format!("{key} is left in place"))
            } else {
                // A retained object has no use for a finished Job that it once waited for.
                let user = user.as_ref().filter(|_| key.kind != kinds::JOB);
                user.map(|user| format!("{key} is left in place for {user}"))
            };
            *disposition = match message {
                Some(message) if may_exist(pass, step, &key) => Disposition::Retain(message),
                Some(_) => Disposition::Vanished,
                None => Disposition::Delete,
            };
            // A backup is useful without the database that it was taken from.
            if matches!(disposition, Disposition::Retain(_)) && !is_backup {
                user.get_or_insert_with(|| step.name.clone());
            }
        }
        user.into_iter().for_each(|user| needed_by.pass_on(step, &user));
    }
    dispositions
}

/// When in doubt it exists: taking it for gone would delete what it depends on.
fn may_exist(pass: &Pass, step: &StepStatus, key: &ObjectKey) -> bool {
    if pass.view.served(&key.kind) == Served::Missing {
        return false;
    }
    pass.may_touch(key).is_err()
        || match pass.view.confirmed_child(key) {
            Seen::Present(live) => pass.owns(&live, Record::of(&live).as_ref(), step),
            Seen::Absent => false,
            Seen::Unknown => true,
        }
}
