//! The status of a ComponentType.

use jiff::Timestamp;
use platform_api::ComponentTypeStatus;

use super::kstatus::State;
use crate::model::{Problem, Reason};

/// What is known of a type.
pub enum Standing<'a> {
    /// What is wrong with it, or with its module; nothing if it can be used.
    Checked(&'a [Problem]),
    /// The ComponentType of this name is older, and has another spec for the same type and version.
    Shadowed(&'a str),
    /// It is being deleted, and this still uses it.
    InUse(&'a str),
}

/// The status of a type, if the `stored` one does not say as much.
pub fn new_status(
    standing: &Standing,
    generation: i64,
    stored: &ComponentTypeStatus,
    now: Timestamp,
) -> Option<ComponentTypeStatus> {
    let summary = match standing {
        Standing::Checked([]) => State::Ready.because(Reason::Valid, "it can be used".into()),
        Standing::Checked(all @ [first, ..]) => {
            State::Stalled.because(first.reason, Vec::from_iter(all.iter().take(3).map(Problem::to_string)).join(" | "))
        }
        Standing::Shadowed(older) => {
            let message =
                format!("the older ComponentType {older} has this type and version; give this one another version");
            State::Stalled.because(Reason::TypeConflict, message)
        }
        Standing::InUse(user) => {
            State::Stalled.because(Reason::InUse, format!("it is deleted once nothing uses it; in use by {user}"))
        }
    };
    let conditions = summary.conditions(&stored.conditions, generation, now).into();
    Some(ComponentTypeStatus { observed_generation: generation, conditions }).filter(|new| new != stored)
}
