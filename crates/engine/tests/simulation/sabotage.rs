//! Deliberate faults, each of which shows that one of the oracle's checks can fail.

use platform_api::{Adopt, Platform};
use platform_engine::kinds;
use platform_engine::object::Kind;
use serde_json::{Value, json};

use crate::names::WIDGET;
use crate::spec::{Policy, Spec, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    /// Widgets say Ready before they are.
    OperatorsLie,
    /// Backups say that they have completed before they have.
    BackupsLie,
    /// Edits reach the planner without their dependencies.
    EdgesAreHidden,
    /// Every component reaches the planner with `deletionPolicy: Delete`.
    PolicyIsForged,
    /// Every component reaches the planner with `adopt: IfPresent`.
    AdoptionIsForged,
    /// Every restore reaches the planner with another archive as its source.
    RestoreSourceIsForged,
    /// The Platform reaches the planner without its patches.
    PatchesAreDropped,
    /// Apps and jobs get the list of their `forEach` as arguments, so reordering it changes them.
    ItemOrderLeaks,
    /// The Platform reaches the planner without its `BeforeDelete` job.
    HookIsHidden,
    /// The controller drops the values of a Secret that a write is to keep.
    KeysAreNotKept,
    /// The controller stores neither copy of the ledger.
    LedgerIsLost,
    /// The controller forgets an object in place of deleting it.
    DeletesAreSkipped,
    /// The controller sends no update.
    UpdatesAreSkipped,
}

impl Sabotage {
    /// The kind whose stand-in operator reports success too early.
    pub fn lying_kind(self) -> Option<Kind> {
        match self {
            Self::OperatorsLie => Some(WIDGET),
            Self::BackupsLie => Some(kinds::BACKUP),
            _ => None,
        }
    }

    /// The Platform's `spec` that the planner gets in place of the user's.
    pub fn forge(self, spec: &Spec, platform: &Platform) -> Value {
        let mut spec = spec.clone();
        for component in spec.components.values_mut() {
            match self {
                Self::PolicyIsForged => component.policy = Some(Policy::Delete),
                Self::AdoptionIsForged => component.adopt = Some(Adopt::IfPresent),
                Self::HookIsHidden if component.type_ == Type::Hook => component.enabled = false,
                Self::EdgesAreHidden if platform.status.is_some() => component.needs.clear(),
                _ => {}
            }
        }
        let mut written = spec.platform_json();
        if self == Self::PatchesAreDropped {
            written["patches"] = json!([]);
        }
        for component in written["components"].as_array_mut().unwrap() {
            let pod = ["app", "job"].into_iter().find(|type_| component[type_].is_object());
            match (self, pod) {
                (Self::RestoreSourceIsForged, _) if component["postgres"]["restore"].is_object() => {
                    component["postgres"]["restore"]["source"] = "elsewhere".into();
                }
                (Self::ItemOrderLeaks, Some(type_)) if component["forEach"].is_array() => {
                    component[type_]["args"] = component["forEach"].clone();
                }
                _ => {}
            }
        }
        written
    }
}
