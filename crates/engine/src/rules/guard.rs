//! A rule's `growOnly` and `immutable`: the edits that are refused.

use serde_json::Value;

use crate::kube::field::Field;
use crate::kube::{plain, quantity};
use crate::model::{Objection, Reason, refuse};

/// A field that may not shrink, or may not change.
#[derive(Debug)]
pub struct Guard {
    /// The parts of its path between each `[*]`, with their text.
    parts: Vec<(String, Field)>,
    reason: Reason,
}

/// One field in the three documents that tell whether an edit changes it. `Null` where it is not set.
#[derive(Clone, Copy)]
pub struct Edit<'a> {
    pub desired: &'a Value,
    pub live: &'a Value,
    /// What we applied last.
    pub applied: &'a Value,
}

impl Guard {
    pub fn grow_only(path: &str) -> Result<Self, String> {
        Self::new(path, Reason::StorageShrink)
    }

    pub fn immutable(path: &str) -> Result<Self, String> {
        Self::new(path, Reason::ImmutableField)
    }

    fn new(path: &str, reason: Reason) -> Result<Self, String> {
        if let Some(root) = ["self", "status"].into_iter().find(|it| path.split('.').next() == Some(it)) {
            return Err(format!("a manifest has no field `{root}`; write a path such as spec.storage.size"));
        }
        let parts = path.split("[*]").map(|part| Some((part.to_owned(), Field::parse(part)?))).collect::<Option<_>>();
        let fix = "write one such as spec.storage.size or spec.pools[*].size";
        Ok(Self { parts: parts.ok_or_else(|| format!("`{path}` is not a field's path; {fix}"))?, reason })
    }

    /// The keys on the way to its field.
    pub fn keys(&self) -> Vec<&str> {
        self.parts.iter().flat_map(|(_, field)| field.keys()).collect()
    }

    /// `rule` names the rule, for the message.
    pub fn check(&self, edit: Edit, rule: &str) -> Result<(), Objection> {
        self.check_from(0, edit, String::new(), rule)
    }

    fn check_from(&self, depth: usize, edit: Edit, path: String, rule: &str) -> Result<(), Objection> {
        let Some((text, field)) = self.parts.get(depth) else { return Ok(()) };
        let get = |document| field.get(document).unwrap_or(&Value::Null);
        let (edit, path) =
            (Edit { desired: get(edit.desired), live: get(edit.live), applied: get(edit.applied) }, path + text);
        if depth + 1 == self.parts.len() {
            return self.harm(edit).map_or(Ok(()), |harm| refuse(self.reason, format!("{path} {harm} ({rule})")));
        }
        for (index, desired) in edit.desired.as_array().into_iter().flatten().enumerate() {
            let name = desired["name"].as_str().or(desired["metadata"]["name"].as_str());
            let has_name = |item: &&Value| item["name"].as_str().or(item["metadata"]["name"].as_str()) == name;
            let same = |list| same_item(list, index, name.map(|_| has_name));
            if let Some(live) = same(edit.live) {
                let item = Edit { desired, live, applied: same(edit.applied).unwrap_or(&Value::Null) };
                self.check_from(
                    depth + 1,
                    item,
                    format!("{path}[{}]", name.map_or(index.to_string(), Into::into)),
                    rule,
                )?;
            }
        }
        Ok(())
    }

    fn harm(&self, Edit { desired, live, applied }: Edit) -> Option<String> {
        let (from, to) = (plain(live), plain(desired));
        match () {
            // An operator may rewrite a value in its own way, which must not block edits of other fields.
            () if desired == applied && (desired.is_null() || self.reason == Reason::ImmutableField) => None,
            () if !desired.is_null() && holds(live, desired) && !drops(applied, desired) => None,
            // The operator's default would take the place of a field that we stop setting.
            () if desired.is_null() => {
                (!live.is_null()).then(|| format!("cannot be left out once it is set. Keep {from}"))
            }
            () if self.reason == Reason::StorageShrink => {
                let shrinks = quantity::of(live).zip(quantity::of(desired)).is_some_and(|(old, new)| new < old);
                shrinks.then(|| {
                    format!("cannot shrink from {from} to {to}. Keep {from}, or move the data to a new object")
                })
            }
            () if live.is_null() => Some(format!("cannot be set to {to} once the object exists. Leave it out")),
            () => Some(format!("cannot change from {from} to {to}. Keep {from}, or move the data to a new object")),
        }
    }
}

/// The item of a list that passes a test or, with no test, the one at an index.
fn same_item(list: &Value, index: usize, test: Option<impl Fn(&&Value) -> bool>) -> Option<&Value> {
    let items = list.as_array()?;
    test.map_or(items.get(index), |test| items.iter().find(test))
}

/// Whether a live value has all that is desired. The API server may have added defaults, or rewritten a quantity.
fn holds(live: &Value, desired: &Value) -> bool {
    let has_unit = |value: &Value| value.as_str().is_some_and(|it| it.ends_with(|c: char| c.is_ascii_alphabetic()));
    match (live, desired) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, it)| holds(&live[key], it)),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(a, b)| holds(a, b))
        }
        _ if has_unit(live) || has_unit(desired) => {
            live == desired || quantity::of(live).is_some_and(|it| Some(it) == quantity::of(desired))
        }
        _ => live == desired,
    }
}

/// Whether a map that we applied has a field, at any depth, that is no longer desired.
fn drops(applied: &Value, desired: &Value) -> bool {
    applied.as_object().into_iter().flatten().any(|(key, it)| desired.get(key).is_none_or(|new| drops(it, new)))
}
