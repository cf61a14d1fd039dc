//! What a Platform may touch with the controller's own rights: no more than `edit` on its namespace would allow.

use std::str::FromStr;

use platform_api::Platform;

use super::{Allows, Kinds, ledger};
use crate::kube::{Kind, ObjectKey, naming};

/// The controller's policy.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// Kinds allowed besides those that each operator's [`ApiGroup`] lists.
    pub extra_kinds: Vec<KindPattern>,
    /// Refuse every Platform that has no `serviceAccountName`.
    pub require_service_account: bool,
    /// Allow every kind: for previews, which do not know the controller's flags.
    pub any_kind: bool,
}

/// `Kind.group`, `*.group`, or a core `Kind`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KindPattern {
    group: String,
    name: Option<String>,
}

/// A text that is not a [`KindPattern`].
#[derive(Debug, thiserror::Error)]
#[error("write a kind as Kind.group or *.group, such as Certificate.cert-manager.io")]
pub struct InvalidPattern;

impl FromStr for KindPattern {
    type Err = InvalidPattern;

    fn from_str(text: &str) -> Result<Self, InvalidPattern> {
        match text.strip_prefix("*.") {
            Some(group) if naming::is_subdomain(group) => Ok(Self { group: group.into(), name: None }),
            Some(_) => Err(InvalidPattern),
            None => Kind::parse(text)
                .map(|kind| Self { group: kind.group.into(), name: Some(kind.name.into()) })
                .ok_or(InvalidPattern),
        }
    }
}

impl KindPattern {
    /// The API group.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The kind's name; `None` for a whole group.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

impl Access {
    /// Checks that a Platform may read and write an object. With a ServiceAccount, the API server decides instead.
    pub(crate) fn check(&self, kinds: &dyn Kinds, platform: &Platform, key: &ObjectKey) -> Result<(), String> {
        const FIX: &str = "set spec.serviceAccountName to an account that may manage it";
        let group = || kinds.group(&key.kind);
        if platform.spec.service_account_name.is_some() {
            Ok(())
        } else if self.require_service_account {
            Err("this controller acts only as a Platform's account; set spec.serviceAccountName".into())
        } else if key.namespace.is_empty() {
            Err(format!("{} is cluster-scoped; {FIX}", key.kind))
        } else if key.namespace != ledger::namespace(platform) {
            Err(format!("{key} is in namespace {}, outside the Platform's own; {FIX}", key.namespace))
        } else if group().is_some_and(|it| it.allows == Allows::Nothing) {
            Err(format!("{} can grant more than this namespace's editors have; {FIX}", key.kind))
        } else if group().is_some_and(|it| it.allows.covers(&key.kind)) || self.has_extra(&key.kind) {
            Ok(())
        } else {
            Err(format!("{0} is not an allowed kind; {FIX}, or start the controller with --allow-kinds={0}", key.kind))
        }
    }

    fn has_extra(&self, kind: &Kind) -> bool {
        let fits = |it: &KindPattern| it.group == kind.group && it.name.as_ref().is_none_or(|name| *name == kind.name);
        self.any_kind || self.extra_kinds.iter().any(fits)
    }
}
