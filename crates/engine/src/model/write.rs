//! The requests that a plan asks for. Each carries the precondition that makes it safe for a stale planner to send.

use std::collections::BTreeMap;
use std::sync::Arc;

use platform_api::{Phase, Platform, PlatformStatus};
use serde_json::Value;

use super::{Kinds, Ledger, Recipe, State, Target, key_of, ledger};
use crate::kube::managed_fields::Takeover;
use crate::kube::{Object, View, kinds};

/// The intent of every deletion.
pub(crate) const DELETE: &str = "delete";

/// One request.
#[derive(Clone, Debug)]
pub struct Write {
    /// The step that it is for.
    pub step: String,
    /// The object.
    pub target: Target,
    /// What to do.
    pub op: Op,
    /// The digest of the manifest, or a word for any other request. After a failure, only a write with the same intent
    /// backs off.
    pub intent: String,
    /// For a Secret: keys that must have a value. Keep the values that it has, and make the rest at these lengths.
    pub generate: BTreeMap<String, u32>,
    /// For a Secret: keys that keep their live values, which only the sender may hold.
    pub keep: Vec<String>,
    /// For a Secret: the formats of those keys, and the keys to put together from others.
    pub recipe: Arc<Recipe>,
    /// For a Secret: keys of `generate` that get a new value although they have one.
    pub renew: Vec<String>,
    /// For an update: what must change in `managedFields` first. The same follows the update, with nothing removed.
    pub takeover: Option<Takeover>,
    /// An Event to publish once it has succeeded.
    pub note: Option<Note>,
    /// Status must say beforehand that its step is leaving the inventory.
    pub leaves: bool,
    /// Nothing else can be written until this write's object is Ready by its kind's own rule.
    pub(crate) awaited: bool,
}

/// What a write does.
#[derive(Clone, Debug)]
pub enum Op {
    /// Applies a manifest only if there is no such object.
    Create(Value),
    /// Applies a manifest to the object that was seen.
    Update {
        /// What to apply.
        manifest: Value,
        /// The object that was seen.
        precondition: Precondition,
        /// Someone has changed our fields, and this takes them back.
        repair: bool,
    },
    /// Sends a JSON merge patch, outside our applied fields.
    Patch {
        /// The patch.
        patch: Value,
        /// The object that was seen.
        precondition: Precondition,
    },
    /// Deletes the object that was seen.
    Delete {
        /// The object that was seen.
        precondition: Precondition,
        /// Use foreground deletion, so that the object stays until its pods are gone.
        foreground: bool,
    },
}

/// The state of an object on which a decision rests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Precondition {
    /// Its UID.
    pub uid: String,
    /// Its resource version.
    pub resource_version: String,
}

impl Precondition {
    pub(crate) fn of(object: &Object) -> Self {
        Self { uid: object.uid().into(), resource_version: object.resource_version().into() }
    }
}

/// The text of an Event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// A Warning, not a Normal event.
    pub warning: bool,
    /// One word for programs.
    pub reason: String,
    /// For people.
    pub message: String,
}

impl Note {
    /// Something that went as it should.
    pub fn normal(reason: impl AsRef<str>, message: String) -> Self {
        Self { warning: false, reason: reason.as_ref().into(), message }
    }

    /// Something that a person should know of.
    pub fn warning(reason: impl AsRef<str>, message: String) -> Self {
        Self { warning: true, reason: reason.as_ref().into(), message }
    }
}

impl Write {
    pub(crate) fn new(step: &str, target: Target, op: Op, intent: &str) -> Self {
        Self {
            step: step.into(),
            target,
            op,
            intent: intent.into(),
            generate: BTreeMap::new(),
            keep: Vec::new(),
            recipe: Arc::default(),
            renew: Vec::new(),
            takeover: None,
            note: None,
            leaves: false,
            awaited: false,
        }
    }

    pub(crate) fn patch(step: &str, object: &Object, patch: Value) -> Self {
        Self::new(step, Target::of(object), Op::Patch { patch, precondition: Precondition::of(object) }, "patch")
    }

    pub(crate) fn noting(self, note: Note) -> Self {
        Self { note: Some(note), ..self }
    }

    /// The manifest that it applies.
    pub fn manifest(&self) -> Option<&Value> {
        match &self.op {
            Op::Create(manifest) | Op::Update { manifest, .. } => Some(manifest),
            Op::Patch { .. } | Op::Delete { .. } => None,
        }
    }

    /// Whether nothing can follow from this write until another operator has acted on its `result`. Planning again at
    /// once would then change only the status.
    pub fn waits_for_operator(&self, kinds: &dyn Kinds, result: &Object, view: &dyn View) -> bool {
        self.awaited && {
            let verdict = kinds.judge(result, view);
            verdict.state == State::Progressing && verdict.remedy.is_none() && !kinds.needs_dependents(result, &verdict)
        }
    }

    /// Whether the plan's status must be stored first: nothing stored yet leads to this object, so a crash after the
    /// write would leak it; or status does not say that it is leaving, so its absence would look like a loss.
    pub fn needs_inventory(&self, platform: &Platform, stored: Option<&PlatformStatus>) -> bool {
        if !self.leaves && stored.is_none_or(|status| status.steps.is_empty()) && self.is_found_by_ledger(platform) {
            return false;
        }
        let steps = stored.iter().flat_map(|status| &status.steps);
        let mut ours = steps.filter(|step| step.retention.is_some());
        let listed = |step: &platform_api::StepStatus| {
            step.object
                .as_ref()
                .is_some_and(|it| it.name == self.target.key.name && key_of(it, platform) == self.target.key)
        };
        match self.leaves {
            true => !ours.any(|step| listed(step) && step.phase == Phase::Deleting),
            false => self.manifest().is_some() && !ours.any(listed),
        }
    }

    /// While status lists no step, the inventory is rebuilt from the records on the objects of the ledger's kinds.
    fn is_found_by_ledger(&self, platform: &Platform) -> bool {
        let places = Ledger::of(platform).kinds;
        // No watch shows a Platform's Secrets, and its account need not have the right to list them.
        let lists_secrets = || places.iter().any(|place| place.split('/').next() == Some(&kinds::SECRET.name));
        places.contains(&Ledger::place(&self.target.key, ledger::namespace(platform)))
            && !(platform.spec.service_account_name.is_some() && lists_secrets())
    }
}
