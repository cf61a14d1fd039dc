//! Server-side apply on an object that someone else made, whose manager keeps a share of its fields.

use platform_engine::kube::managed_fields::Takeover;
use serde_json::Value;

/// The field of `metadata` that holds the other manager's fields with their values, in place of `managedFields`.
pub const THEIRS: &str = "otherManager";

/// The object that results from our manifest. Without a takeover, a field that we set to its old value stays shared,
/// and so outlives its removal from the manifest.
pub fn apply(manifest: Value, mut theirs: Value, takeover: Option<&Takeover>) -> Value {
    takeover.into_iter().for_each(|takeover| takeover.remove_from(&mut theirs));
    give_up(&mut theirs, &manifest, takeover.is_some());
    let mut object = overlay(theirs.clone(), manifest);
    object["metadata"][THEIRS] = theirs;
    object
}

fn is_named(items: &[Value]) -> bool {
    items.iter().all(|item| item["name"].is_string())
}

/// Takes our fields out of theirs. Returns whether they still have a share of this one.
fn give_up(theirs: &mut Value, ours: &Value, is_takeover: bool) -> bool {
    match (theirs, ours) {
        (_, Value::Null) => true,
        (Value::Object(fields), Value::Object(_)) => {
            fields.retain(|name, value| name == "name" || give_up(value, &ours[name], is_takeover));
            fields.keys().any(|name| name != "name")
        }
        (Value::Array(items), Value::Array(own)) if is_named(items) => {
            items.retain_mut(|item| {
                own.iter().find(|it| it["name"] == item["name"]).is_none_or(|it| give_up(item, it, is_takeover))
            });
            !items.is_empty()
        }
        (theirs, ours) => !is_takeover && theirs == ours,
    }
}

fn overlay(theirs: Value, ours: Value) -> Value {
    match (theirs, ours) {
        (Value::Object(mut fields), Value::Object(own)) => {
            for (name, value) in own {
                let below = fields.remove(&name).unwrap_or_default();
                fields.insert(name, overlay(below, value));
            }
            fields.into()
        }
        (Value::Array(items), Value::Array(mut own)) if is_named(&items) => {
            for item in items {
                match own.iter_mut().find(|it| it["name"] == item["name"]) {
                    Some(same) => *same = overlay(item, same.take()),
                    None => own.push(item),
                }
            }
            own.into()
        }
        (_, ours) => ours,
    }
}
