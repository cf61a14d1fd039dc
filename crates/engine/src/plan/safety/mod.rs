//! The one place that decides whether data may go. Every deletion and every write to a Secret passes through here.
//!
//! Nothing that holds data is deleted, emptied or swapped unless the user said so. Where the spec, the status and an
//! object's record disagree about that, the safest of them wins.

mod policy;
mod replacement;
mod secret;
#[cfg(test)]
mod tests;

use platform_api::{DeletionPolicy, StepStatus};

pub use self::policy::Policies;
pub use self::replacement::{DroppedData, check_replacement, note_external};
pub use self::secret::{check_generated, kept_keys, note_generated};
use super::outcome::{Outcome, Permit};
use super::pass::Pass;
use crate::kube::{Object, ObjectKey, kinds};
use crate::model::{Content, DELETE, Op, Precondition, Reason, Record, State, Target, Write};

/// Why an object is to be deleted.
pub enum Ground<'a> {
    /// It has left the spec, or its Platform is going, and [`Policies`] does not retain it.
    Unwanted,
    /// An immutable field of it changes, and its component says `recreate`.
    Recreate(&'a mut StepStatus),
    /// A new run takes its place.
    Rerun,
    /// Its operator would wait for it for ever, or has left it behind with an object that we deleted.
    Leftover,
}

/// The write that deletes an object. `Err` says why it must stay.
pub fn deletion(pass: &mut Pass, step: &str, live: &Object, ground: Ground) -> Permit<Write> {
    let (key, record) = (live.key(), Record::of(live));
    let content = pass.kinds.traits(&key.kind).content;
    let stays = |why: &str| Err(Outcome::new(Reason::Failed, format!("not deleting {key}: {why}")));
    match ground {
        Ground::Unwanted => {}
        // The edit that asks for this has not reached the object, which was to be kept until then.
        Ground::Recreate(status)
            if content != Content::Nothing
                && record.as_ref().is_some_and(|it| it.retention.policy == DeletionPolicy::Retain) =>
        {
            let harm = format!("{key} would be deleted with its data, to change an immutable field");
            pass.accept_loss(status, Reason::DataReplaced, live.uid(), harm)?;
        }
        Ground::Recreate(_) => {}
        Ground::Rerun if key.kind == kinds::JOB || pass.kinds.judge(live, pass.view).state == State::Failed => {}
        Ground::Rerun => return stays("only a backup that has failed is taken again"),
        Ground::Leftover if record.is_some() => return stays("it is a step of its own, with its own deletionPolicy"),
        Ground::Leftover => {}
    }
    let has_pods = matches!(&*key.kind.group, "apps" | "batch");
    let op = Op::Delete { precondition: Precondition::of(live), foreground: has_pods };
    Ok(Write::new(step, Target::of(live), op, DELETE))
}

/// Whether a step's object holds data, whatever its policy.
pub fn holds_data(pass: &Pass, step: &StepStatus, key: &ObjectKey) -> bool {
    step.retention.is_some_and(|it| it.data) || pass.kinds.traits(&key.kind).content == Content::Data
}
