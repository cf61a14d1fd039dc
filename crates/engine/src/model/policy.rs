//! What a component says about deletion. It can be read even if the component is skipped or the spec is invalid.

use platform_api::StepStatus;
use serde_json::Value;

use crate::kube::{ObjectKey, or, text};

/// The value of a `deletionPolicy` field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stated {
    Unset,
    Retain,
    Delete,
    /// An expression that has no value now, or a misspelt word.
    Unknown,
}

impl Stated {
    pub fn of(field: &Value) -> Self {
        match field {
            Value::Null => Self::Unset,
            _ if field == "Retain" => Self::Retain,
            _ if field == "Delete" => Self::Delete,
            _ => Self::Unknown,
        }
    }

    /// The policy of a type's component, given that of the component which uses the type. The safer one wins.
    pub fn inside(self, outer: Self) -> Self {
        let safest_first = [Self::Retain, Self::Unknown, Self::Delete];
        safest_first.into_iter().find(|it| [self, outer].contains(it)).unwrap_or(Self::Unset)
    }
}

/// One component's words on deletion.
#[derive(Clone, Debug)]
pub(crate) struct StatedPolicy {
    pub name: String,
    renamed_from: String,
    pub policy: Stated,
    /// The entries of its lists, such as topics, by name.
    entries: Vec<(String, Stated)>,
    /// It is a job that runs before the Platform is deleted.
    pub is_hook: bool,
    /// Its `existing`, or `Null`.
    existing: Value,
}

impl StatedPolicy {
    /// Reads a component as it is written, with its expressions unevaluated.
    pub fn of(component: &Value) -> Self {
        let bodies = component.as_object().into_iter().flat_map(|fields| fields.values()).filter_map(Value::as_object);
        let lists = bodies.flat_map(|body| body.values()).filter_map(Value::as_array);
        let entry = |entry: &Value| Some((entry["name"].as_str()?.to_owned(), Stated::of(&entry["deletionPolicy"])));
        Self {
            name: text(component, "/name").into(),
            renamed_from: text(component, "/renamedFrom").into(),
            policy: Stated::of(&component["deletionPolicy"]),
            entries: lists.flatten().filter_map(entry).collect(),
            is_hook: component["job"]["run"] == "BeforeDelete",
            existing: component["existing"].clone(),
        }
    }

    /// The same component as part of a type, which `outer` uses.
    pub fn inside(mut self, outer: &Self) -> Self {
        if !(outer.renamed_from.is_empty() && self.renamed_from.is_empty()) {
            self.renamed_from =
                format!("{}.{}", or(&outer.renamed_from, &outer.name), or(&self.renamed_from, &self.name));
        }
        Self { name: format!("{}.{}", outer.name, self.name), policy: self.policy.inside(outer.policy), ..self }
    }

    /// Whether it is the component of a type that a step is inside.
    pub fn encloses(&self, step: &StepStatus) -> bool {
        step.components().rev().skip(1).any(|name| name == self.name || name == self.renamed_from)
    }

    /// A component whose policy cannot be read.
    pub fn unknown(name: &str) -> Self {
        Self { name: name.into(), policy: Stated::Unknown, ..Self::of(&Value::Null) }
    }

    /// Whether its `existing` names a step's object. An expression may name any that the component has had.
    pub fn may_await(&self, step: &StepStatus, key: &ObjectKey) -> bool {
        let fits = |written: &str, value: &str| written == value || written.contains("${") && self.covers(step);
        fits(text(&self.existing, "/kind"), &key.kind.name) && fits(text(&self.existing, "/name"), &key.name)
    }

    /// Whether a step in status belongs to this component.
    pub fn covers(&self, step: &StepStatus) -> bool {
        [&self.name, &self.renamed_from].iter().any(|name| *name == step.component())
    }

    /// The policy of the list entry that a step such as `topic.orders` stands for, if it is still listed.
    pub fn of_entry(&self, step: &str) -> Option<Stated> {
        let (_, name) = step.split_once('.')?;
        let stated = self.entries.iter().filter(|(entry, _)| entry == name).map(|(_, stated)| *stated);
        // A user may have the name of a topic, and has no policy.
        stated.max_by_key(|it| *it != Stated::Unset)
    }
}
