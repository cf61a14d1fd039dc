//! What an apply would do to one Platform.
#![allow(missing_docs, reason = "most fields are plain from their names")]

use platform_api::Platform;
use platform_engine::model::{Problem, ledger};
use serde::{Deserialize, Serialize};

use crate::diff::Difference;

/// The plan of one Platform.
#[derive(Serialize)]
pub struct PlatformPlan {
    pub name: String,
    pub namespace: String,
    pub revision: Option<String>,
    #[serde(flatten)]
    pub effect: Effect,
}

/// What would happen to a Platform.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Effect {
    /// The Platform does not exist yet.
    pub new: bool,
    pub spec_changes: bool,
    /// In the order of their waves.
    pub changes: Vec<Change>,
    /// How many objects stay as they are. Unset in a group, whose Platforms may differ in that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unchanged: Option<usize>,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

/// What would happen to the object of one step.
#[derive(Serialize, Deserialize)]
pub struct Change {
    pub wave: usize,
    pub step: String,
    pub action: Action,
    pub object: String,
    pub fields: Vec<Difference>,
    pub warnings: Vec<String>,
    /// Why the change would not be made.
    pub error: Option<String>,
}

/// The kind of a [`Change`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    /// Deleted and created again.
    Replace,
    Delete,
    Retain,
    /// It depends on a value that is not known yet.
    Unknown,
}

impl PlatformPlan {
    pub(super) fn new(platform: &Platform, revision: Option<String>, effect: Effect) -> Self {
        Self { name: ledger::name(platform).into(), namespace: ledger::namespace(platform).into(), revision, effect }
    }
}

impl Change {
    pub(super) fn new(step: &str, action: Action, object: String) -> Self {
        Self { wave: 0, step: step.into(), action, object, fields: Vec::new(), warnings: Vec::new(), error: None }
    }

    pub(super) fn warn(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }
}

impl Effect {
    pub(super) fn refused(problems: &[Problem]) -> Self {
        Self { errors: problems.iter().map(Problem::to_string).collect(), ..Self::default() }
    }

    /// Whether the API server or the controller would refuse any of it.
    pub fn is_refused(&self) -> bool {
        !self.errors.is_empty() || self.changes.iter().any(|change| change.error.is_some())
    }

    pub(super) fn differs(&self) -> bool {
        self.spec_changes || !self.changes.is_empty()
    }
}
