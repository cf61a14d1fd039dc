//! What is wrong with a spec, and where.

use std::fmt;

use platform_api::TypeId;

use super::Reason;
use crate::kube::Path;

/// A fault in a spec. While there is one, nothing is written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Problem {
    /// The name of its [`Reason`], for the `Stalled` condition.
    pub reason: &'static str,
    /// The field at fault.
    pub path: Path,
    /// What is wrong, and the fix.
    pub message: String,
    /// The field's name is at fault, not its value.
    pub in_key: bool,
    /// For a fault in a type: the `use` that led there, then the one that led to that, and so on.
    pub used_at: Vec<Path>,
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
            used_at: Vec::new(),
            is_type_error: false,
            absolute: false,
        }
    }

    /// A value that is not allowed.
    pub fn invalid(path: Path, message: impl Into<String>) -> Self {
        Self::new(Reason::InvalidSpec, path, message)
    }

    /// A type's module cannot be loaded from its parts.
    pub fn module_missing(path: Path, why: &str) -> Self {
        let message = format!("the module cannot be run: {why}; run `kubectl platform type push` on the type's file");
        Self::new(Reason::ModuleMissing, path, message)
    }

    /// The same problem, met by way of the `use` of a component.
    pub(crate) fn used_by(mut self, component: &Path) -> Self {
        if !self.path.0.starts_with(&component.0) {
            self.used_at.push(component.key("use"));
        }
        self
    }

    /// The field at fault or, if that is in a type, the outermost `use`.
    pub fn outermost(&self) -> &Path {
        self.used_at.last().unwrap_or(&self.path)
    }

    pub(crate) fn of_type(self) -> Self {
        Self { is_type_error: true, ..self }
    }

    /// The same problem, for a path that was relative to `parent`.
    pub(crate) fn under(self, parent: &Path) -> Self {
        if self.absolute { self } else { Self { path: parent.join(&self.path.0), ..self } }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", place(&self.path), self.message)?;
        self.used_at.iter().try_for_each(|path| write!(f, " (used at {})", place(path)))
    }
}

/// The first key of a path that leads into a ComponentType. Its name and version follow.
const TYPE_ROOT: &str = "componentType";

/// The path of a ComponentType's `spec`.
pub(crate) fn path_of_type(id: &TypeId) -> Path {
    Path::of(TYPE_ROOT).key(&id.type_).key(&id.version).key("spec")
}

/// The type that a path leads into, and the path within that ComponentType.
pub fn in_type(path: &Path) -> Option<(TypeId, Path)> {
    let id = || TypeId { type_: path.key_at(1).into(), version: path.key_at(2).into() };
    path.0.get(3..).filter(|_| path.key_at(0) == TYPE_ROOT).map(|rest| (id(), Path(rest.to_vec())))
}

/// A path as messages give it.
pub fn place(path: &Path) -> String {
    in_type(path).map_or_else(|| path.to_string(), |(id, path)| format!("ComponentType {id}, {path}"))
}
