//! The one place that decides whether data may go. Every deletion and every write to a Secret passes through here.
//!
//! Nothing that holds data is deleted, emptied or swapped unless the user said so. Where the spec, the status and an
//! object's record disagree about that, the safest of them wins.

mod policy;
mod replacement;
mod secret;

use platform_api::{DeletionPolicy, StepStatus};

pub use self::policy::{Consent, Policies, is_safer};
pub use self::replacement::{DroppedData, check_replacement, forget_external, keep_dropped, note_external};
pub use self::secret::{check_generated, kept_keys, note_generated};
use super::outcome::{Outcome, Permit};
use super::pass::Pass;
use crate::kube::{Object, ObjectKey, kinds};
use crate::model::{Content, DELETE, Op, Precondition, Reason, Record, State, Target, Write};

/// Why an object is to be deleted.
pub enum Ground<'a> {
    /// It has left the spec, or its Platform is going.
    Unwanted(&'a Consent),
    /// Its operator has left it behind with an unwanted object.
    Leftover(&'a Consent),
    /// An immutable field of it changes, and its component says `recreate`.
    Recreate(&'a mut StepStatus),
    /// A new run takes its place.
    Rerun,
    /// It is a pod for which its operator would wait for ever.
    Stuck,
}

/// The write that deletes an object. `Err` says why it must stay.
pub fn deletion(pass: &mut Pass, step: &str, live: &Object, ground: Ground) -> Permit<Write> {
    let (key, record) = (live.key(), Record::of(live));
    let content = pass.kinds.traits(&key.kind).content;
    let is_allowed = match ground {
        Ground::Unwanted(consent) => *consent.object() == key,
        // An object with a record is a step of its own, with its own policy.
        Ground::Leftover(consent) => consent.object().namespace == key.namespace && record.is_none(),
        Ground::Recreate(status) => {
            let is_disposable = status.retention.is_some_and(|it| it.policy == DeletionPolicy::Delete && !it.data);
            // The edit that says `Delete` has not reached the object, which was to be kept until then.
            let was_kept = record.is_some_and(|it| it.retention.policy == DeletionPolicy::Retain);
            if is_disposable && was_kept && content != Content::Nothing {
                let harm = format!("{key} would be deleted with its data, to change an immutable field");
                pass.accept_loss(status, Reason::DataReplaced, live.uid(), harm)?;
            }
            is_disposable
        }
        Ground::Rerun if content == Content::Backup => pass.kinds.judge(live, pass.view).state == State::Failed,
        Ground::Rerun => key.kind == kinds::JOB,
        Ground::Stuck => key.kind == kinds::POD && record.is_none(),
    };
    if !is_allowed {
        return Err(Outcome::new(Reason::Failed, format!("not deleting {key}: no deletionPolicy allows it")));
    }
    let has_pods = matches!(&*key.kind.group, "apps" | "batch");
    let op = Op::Delete { precondition: Precondition::of(live), foreground: has_pods };
    Ok(Write::new(step, Target::of(live), op, DELETE))
}

/// Whether a step's object holds data, whatever its policy.
pub fn holds_data(pass: &Pass, step: &StepStatus, key: &ObjectKey) -> bool {
    step.retention.is_some_and(|it| it.data) || pass.kinds.traits(&key.kind).content == Content::Data
}
