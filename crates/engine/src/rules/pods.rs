//! A rule's `pods`: where the root cause of a stall is looked for.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use super::clause::{evaluate, over_self};
use crate::expr::{Budget, Data, Template};
use crate::kube::{Found, Object, View, kinds, naming, scalar_text};

/// The labels of an object's pods.
#[derive(Debug)]
pub struct Selector {
    labels: Vec<Label>,
    /// The place of the label that the pods are looked up by.
    main: usize,
}

#[derive(Debug)]
pub struct Label {
    key: &'static str,
    value: Template,
}

impl Selector {
    pub fn label(key: &str, value: &str) -> Result<Label, String> {
        if !naming::is_label_key(key) {
            return Err(
                "a key is up to 63 letters, digits, dashes, dots and underscores, after an optional domain".into()
            );
        }
        if !value.contains("${") && !naming::is_label_value(value) {
            return Err("a label's value is up to 63 letters, digits, dashes, dots and underscores".into());
        }
        if value.starts_with("self.") {
            return Err(format!("this is taken as text; write `${{{value}}}`"));
        }
        Ok(Label { value: over_self(Template::parse(value))?, key: interned(key) })
    }

    /// Pods are looked up by a label that tells one object from another, so that few others come with them.
    pub fn new(labels: Vec<Label>) -> Option<Self> {
        let main = labels.iter().position(|it| !it.value.references().is_empty()).unwrap_or(0);
        (!labels.is_empty()).then_some(Self { labels, main })
    }

    /// There are none if a label's value cannot be worked out, or is not one that a pod could have.
    pub fn select(&self, object: &Object, this: &Data, view: &dyn View, budget: &mut Budget) -> Found {
        let value_of = |label: &Label| {
            scalar_text(&evaluate(&label.value, this, budget).ok()?).filter(|it| naming::is_label_value(it))
        };
        let values = self.labels.iter().map(value_of).collect::<Option<Vec<_>>>();
        let Some(values) = values.filter(|_| !object.namespace().is_empty()) else { return Some(Vec::new()) };
        let mut pods = view.labelled(kinds::POD, object.namespace(), self.labels[self.main].key, &values[self.main])?;
        pods.retain(|pod| self.labels.iter().zip(&values).all(|(label, value)| pod.label(label.key) == Some(value)));
        Some(pods)
    }
}

/// A [`Selection`](crate::kube::Selection) names its label for good. Only admins write rules, so the keys are few.
fn interned(key: &str) -> &'static str {
    static KEYS: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut keys = KEYS.lock().unwrap_or_else(PoisonError::into_inner);
    let key = keys.get(key).copied().unwrap_or_else(|| key.to_owned().leak());
    keys.insert(key);
    key
}
