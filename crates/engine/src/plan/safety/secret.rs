//! A Secret's values. One that we generated is never made a second time unasked, and no apply drops one by accident.

use platform_api::StepStatus;
use serde_json::Value;

use crate::kube::field::Field;
use crate::kube::{Object, Path, kinds};
use crate::model::{Desired, Problem, Reason, Record, Role};
use crate::plan::outcome::Permit;
use crate::plan::pass::{Pass, uid_of};

/// Asks a person before a key of a Secret that exists gets its second generated value.
pub fn check_generated(pass: &mut Pass, status: &mut StepStatus, desired: &Desired, live: &Object) -> Permit {
    let (Role::Generated(keys), object) = (&desired.role, &desired.target.key) else { return Ok(()) };
    let (record, known) = (pass.own_record(live), pass.ledger.generated.get(&object.name));
    // Whoever replaced the whole Secret has taken its record too, so any key may have had a value.
    let is_stripped =
        record.is_none() && known.is_none() && status.applied.is_some() && uid_of(status) == Some(live.uid());
    let had_value = |key: &String| {
        is_stripped
            || known.is_some_and(|it| it.keys.contains_key(key))
            || record.as_ref().is_some_and(|it| it.keys.contains(key))
    };
    match keys.keys().find(|key| live.json["data"][key].is_null() && had_value(key)) {
        Some(key) => pass.accept_remaking(status, &format!("key {key} of {object} is gone"), live.resource_version()),
        None => Ok(()),
    }
}

/// Notes a Secret's generated values in the ledger. `component` is the path of its component.
pub fn note_generated(pass: &mut Pass, desired: &Desired, live: &Object, component: &Path) {
    let Role::Generated(lengths) = &desired.role else { return };
    let known = pass.ledger.generated.entry(live.name().into()).or_default();
    if known.uid != live.uid() {
        known.uid = live.uid().into();
        known.keys.iter_mut().for_each(|(key, length)| *length = lengths.get(key).copied().unwrap_or(*length));
    }
    for (key, length) in lengths.iter().filter(|(key, _)| !live.json["data"][key].is_null()) {
        let had = *known.keys.entry(key.clone()).or_insert(*length);
        if had != *length {
            let message =
                format!("this has no effect: a value is never made again; go back to {had}, or add another key");
            let path = component.key("secret").key("keys").key(key).key("length");
            pass.warnings.push(Problem::new(Reason::FieldIgnored, path, message));
        }
    }
}

/// The keys of a live Secret that an apply must carry along although its manifest lacks their values: those that we
/// once generated, and those that are left to others.
pub fn kept_keys(manifest: &Value, role: &Role, ignore: &[String], live: &Object) -> Vec<String> {
    let recorded = Record::of(live).map(|record| record.keys).unwrap_or_default();
    let may_be_generated = |key: &String| matches!(role, Role::Generated(_)) || recorded.contains(key);
    let ignored: Vec<Field> = ignore.iter().filter_map(|text| Field::parse(text)).collect();
    let is_ignored = |key: &String| {
        let only_this = serde_json::json!({"data": {key: true}});
        ignored.iter().any(|field| field.get(&only_this).is_some())
    };
    let keys =
        live.at("/data").as_object().filter(|_| live.kind() == kinds::SECRET).into_iter().flatten().map(|(key, _)| key);
    keys.filter(|key| manifest["data"][key].is_null() && (may_be_generated(key) || is_ignored(key))).cloned().collect()
}
