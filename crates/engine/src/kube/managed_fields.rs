//! Editing an object's `managedFields`, so that our next apply can remove fields that others have set.
//!
//! An apply removes only the fields that we own alone. A field that we share with an earlier manager would stay for
//! ever, and so would one that excludes a field of ours.

use platform_api::names::FIELD_MANAGER;
use serde_json::{Map, Value, json};

use super::object::items;

/// The manager that keeps the fields which we applied for an object's earlier Platform.
const EARLIER_MANAGER: &str = "platform-operator-earlier";

/// What an update needs of its object's `managedFields`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Takeover {
    /// This is the adoption itself, which must remove none of the fields that we applied for another Platform.
    pub is_adoption: bool,
    /// The fields that the update removes, whoever has set them, as a `fieldsV1` set.
    pub removed: Map<String, Value>,
}

/// Whether an entry of `managedFields` is that of our applies.
pub fn is_ours(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply" && entry["subresource"].is_null()
}

impl Takeover {
    /// The `managedFields` in which we alone own our fields and those to remove; `None` if the object has them.
    pub fn managed_fields(&self, live: &Value) -> Option<Vec<Value>> {
        let before = items(live, "/metadata/managedFields");
        let mut entries = before.to_vec();
        for entry in entries.iter_mut().filter(|entry| self.is_adoption && is_ours(entry)) {
            (entry["manager"], entry["operation"]) = (EARLIER_MANAGER.into(), "Update".into());
        }
        if !self.removed.is_empty() && !entries.iter().any(is_ours) {
            let (manager, version) = (FIELD_MANAGER, &live["apiVersion"]);
            entries.push(json!({"manager": manager, "operation": "Apply", "apiVersion": version, "fieldsType": "FieldsV1", "fieldsV1": {}}));
        }
        if let Some(ours) = entries.iter_mut().find(|it| is_ours(it)).and_then(|it| it["fieldsV1"].as_object_mut()) {
            // Earlier releases applied a Secret's `stringData`, and so do not own the keys that it became.
            if let Some(keys) = ours.remove("f:stringData") {
                add(ours, &Map::from_iter([("f:data".into(), keys)]));
            }
            add(ours, &self.removed);
            let ours = ours.clone();
            entries.retain_mut(|entry| {
                let is_other = !is_ours(entry) && entry["subresource"].is_null();
                let Some(theirs) = entry["fieldsV1"].as_object_mut().filter(|_| is_other) else { return true };
                subtract(theirs, &ours);
                drop_subtrees(theirs, &self.removed);
                !theirs.is_empty()
            });
        }
        (entries != before).then_some(entries)
    }

    /// Takes the removed fields out of a copy of the object, for a preview.
    pub fn remove_from(&self, object: &mut Value) {
        remove(object, &self.removed);
    }
}

fn remove(value: &mut Value, set: &Map<String, Value>) {
    // Whether a field or item stays, after any removals inside it.
    let stays = |below: &Value, value: &mut Value| {
        below.as_object().filter(|it| !it.is_empty()).inspect(|it| remove(value, it)).is_some()
    };
    for (member, below) in set {
        match (member.split_once(':'), &mut *value) {
            (Some(("f", name)), Value::Object(fields)) => {
                fields.retain(|key, value| key != name || stays(below, value))
            }
            (Some(("k", keys)), Value::Array(list)) => {
                let keys: Map<String, Value> = serde_json::from_str(keys).unwrap_or_default();
                list.retain_mut(|item| keys.iter().any(|(key, value)| item[key] != *value) || stays(below, item));
            }
            _ => {}
        }
    }
}

/// Adds one `fieldsV1` set to another.
pub(crate) fn add(set: &mut Map<String, Value>, more: &Map<String, Value>) {
    for (member, below) in more {
        if let (Value::Object(own), Value::Object(below)) = (set.entry(member).or_insert(json!({})), below) {
            add(own, below);
        }
    }
}

fn subtract(theirs: &mut Map<String, Value>, ours: &Map<String, Value>) {
    theirs.retain(|member, below| {
        let (Some(Value::Object(ours)), Value::Object(below)) = (ours.get(member), below) else { return true };
        subtract(below, ours);
        !below.is_empty()
    });
}

fn drop_subtrees(theirs: &mut Map<String, Value>, removed: &Map<String, Value>) {
    theirs.retain(|member, below| {
        let (Some(Value::Object(removed)), Value::Object(below)) = (removed.get(member), below) else { return true };
        drop_subtrees(below, removed);
        !removed.is_empty() && !below.is_empty()
    });
}
