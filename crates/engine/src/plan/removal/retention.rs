//! Which of the objects that leave are left in place.

use platform_api::{DeletionPolicy, Retention, StepStatus, names};
use serde_json::json;

use crate::kube::{ObjectKey, Seen, Served, kinds};
use crate::model::{Content, Record, Target, Write};
use crate::plan::inventory::edges::NeededBy;
use crate::plan::pass::Pass;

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

/// Puts a step's `Retain` on its object, if the record there says `Delete`: after a loss of status, that would count.
pub fn record_retention(pass: &mut Pass, step: &StepStatus, key: &ObjectKey) {
    let is_retained = |it: &Retention| it.policy == DeletionPolicy::Retain;
    let Some(retention) = step.retention.filter(|it| is_retained(it) && pass.may_touch(key).is_ok()) else { return };
    let seen = pass.view.child(key);
    let Some((live, record)) = seen.object().and_then(|live| Some((live, pass.own_record(live)?))) else { return };
    if !is_retained(&record.retention) && !live.is_terminating() && !pass.is_deleting() {
        let record = json!(Record { retention, ..record }).to_string();
        pass.request(Write::patch(&step.name, live, json!({"metadata": {"annotations": {names::RECORD: record}}})));
    }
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
