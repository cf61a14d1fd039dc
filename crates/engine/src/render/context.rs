//! What a component type may look at while it expands.

use std::cell::Cell;
use std::sync::Arc;

use platform_api::{Component, StepStatus};
use serde_json::Value;

use super::checks::ensure;
use super::rendering::Inputs;
use super::scope::Secrets;
use crate::kube::{Kind, Object, ObjectKey, Path, Seen, Served, at, kinds, naming};
use crate::model::{Kinds, Problem, Step, ledger, record};

/// One component, or one item of its `forEach`, with the cluster around it.
pub struct Context<'a> {
    pub inputs: Inputs<'a>,
    pub kinds: &'a dyn Kinds,
    pub component: &'a Component,
    /// The start of its step names.
    pub unit: &'a str,
    /// `-<item>` within a `forEach`.
    pub suffix: &'a str,
    pub secrets: &'a Secrets,
    /// The steps of the components before this one.
    pub earlier: &'a [Step],
    /// A kind that the view could not answer about. The expansion is then a guess, and its steps wait.
    pub unreadable: Cell<Option<Kind>>,
}

/// The object that a component already has. A default that was chosen at creation, such as a version, is read back from
/// here, so that a new default of ours or of its operator never changes what runs.
#[derive(Default)]
pub struct Pinned {
    pub live: Option<Arc<Object>>,
    pub applied: Value,
}

impl Pinned {
    /// What we last applied, or else what the object has.
    pub fn at(&self, pointer: &str) -> Option<Value> {
        let live = self.live.as_ref().map(|live| live.at(pointer));
        [Some(at(&self.applied, pointer)), live].into_iter().flatten().find(|value| !value.is_null()).cloned()
    }

    pub fn text(&self, pointer: &str) -> Option<String> {
        self.at(pointer)?.as_str().map(str::to_owned)
    }
}

impl Context<'_> {
    pub fn namespace(&self) -> &str {
        ledger::namespace(self.inputs.platform)
    }

    pub fn check_names(&self) -> Result<(), Problem> {
        let Component { object_name, renamed_from, .. } = self.component;
        let valid = object_name.as_deref().is_none_or(naming::is_object_name);
        ensure(valid, || Path::of("objectName"), "a name is lower-case letters, digits, dashes and dots")?;
        let valid = renamed_from.as_deref().is_none_or(naming::is_label);
        ensure(valid, || Path::of("renamedFrom"), "this must be the component's first name")
    }

    /// The main object's name, for a kind whose names may be `limit` long.
    pub fn name(&self, limit: usize) -> String {
        self.component.object_name.clone().unwrap_or_else(|| naming::fit(&self.stem(), limit))
    }

    /// As [`Self::name`], where a Service takes the name too.
    pub fn service_name(&self, limit: usize) -> String {
        self.component.object_name.clone().unwrap_or_else(|| naming::fit_service(&self.stem(), limit))
    }

    fn stem(&self) -> String {
        let component = self.component.renamed_from.as_ref().unwrap_or(&self.component.name);
        format!("{}-{component}{}", ledger::name(self.inputs.platform), self.suffix)
    }

    /// The steps as status last had them.
    pub fn reported(&self) -> &[StepStatus] {
        self.inputs.platform.status.as_ref().map_or(&[], |status| &status.steps)
    }

    /// A step as status last had it.
    pub fn previous(&self, step: &str) -> Option<&StepStatus> {
        let find = |name: String| self.reported().iter().find(|it| it.name == name);
        let former = self.component.renamed_from.as_ref().map(|former| format!("{former}{}", self.suffix));
        find(format!("{}.{step}", self.unit)).or_else(|| find(format!("{}.{step}", former?)))
    }

    /// The first of `versions` at which the cluster serves a kind; the first of all if it serves none.
    pub fn api_version(&self, kind: &Kind, versions: [&str; 2]) -> String {
        let served = match self.inputs.view.served(kind) {
            Served::As(api) => versions.into_iter().find(|version| api.versions.iter().any(|it| it == version)),
            Served::Missing | Served::Unknown => None,
        };
        kind.api_version(served.unwrap_or(versions[0]))
    }

    pub fn pinned(&self, kind: Kind, name: &str) -> Pinned {
        let view = self.inputs.view;
        let key = ObjectKey::new(kind, self.namespace(), name);
        if !naming::is_object_name(name) || matches!(view.served(&key.kind), Served::Missing) {
            return Pinned::default();
        }
        let seen = if self.component.adopt.is_some() { view.confirmed_child(&key) } else { view.child(&key) };
        if matches!(seen, Seen::Unknown) {
            self.unreadable.set(Some(key.kind));
        }
        let live = seen.object().cloned();
        Pinned { applied: live.as_deref().and_then(record::last_applied).unwrap_or_default(), live }
    }

    /// Whether a Secret is known to have a key.
    pub fn secret_has(&self, name: &str, key: &str) -> bool {
        naming::is_object_name(name)
            && match self.inputs.view.get(&ObjectKey::new(kinds::SECRET, self.namespace(), name)) {
                Seen::Present(secret) => !secret.json["data"][key].is_null(),
                Seen::Absent => false,
                Seen::Unknown => {
                    self.unreadable.set(Some(kinds::SECRET));
                    false
                }
            }
    }
}
