//! What is wrong with a spec, and where.

use super::Reason;
use crate::kube::Path;

/// A fault in a spec. While there is one, nothing is written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {message}")]
pub struct Problem {
    /// The name of its [`Reason`], for the `Stalled` condition.
    pub reason: &'static str,
    /// The field at fault.
    pub path: Path,
    /// What is wrong, and the fix.
    pub message: String,
    /// The field's name is at fault, not its value.
    pub in_key: bool,
    /// Any other value of the same type would be wrong too, so a trial with made-up values can believe it.
    pub(crate) is_type_error: bool,
    /// The path starts at the manifest's root, so [`Self::under`] leaves it alone.
    pub(crate) absolute: bool,
}

impl Problem {
    /// A problem for a [`Reason`].
    pub fn new(reason: impl Into<&'static str>, path: Path, message: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            path,
            message: message.into(),
            in_key: false,
            is_type_error: false,
            absolute: false,
        }
    }

    /// A value that is not allowed.
    pub fn invalid(path: Path, message: impl Into<String>) -> Self {
        Self::new(Reason::InvalidSpec, path, message)
    }

    pub(crate) fn of_type(self) -> Self {
        Self { is_type_error: true, ..self }
    }

    /// The same problem, for a path that was relative to `parent`.
    pub(crate) fn under(self, parent: &Path) -> Self {
        if self.absolute { self } else { Self { path: parent.join(&self.path.0), ..self } }
    }
}
