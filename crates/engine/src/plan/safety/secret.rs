//! A Secret's values. One that we generated is never made a second time unasked, and no apply drops one by accident.

use std::collections::BTreeMap;

use platform_api::StepStatus;
use serde_json::Value;

use crate::kube::field::Field;
use crate::kube::{Object, Path, kinds};
use crate::model::recipe::public_key;
use crate::model::record::Made;
use crate::model::{Desired, Problem, Reason, Recipe, Record, Role};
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

/// Notes a Secret's generated values in the ledger, and gives a warning for each that the spec wants in another shape.
pub fn note_generated(
    pass: &mut Pass,
    desired: &Desired,
    live: &Object,
    made: &BTreeMap<String, Made>,
) -> Vec<Problem> {
    let Role::Generated(lengths) = &desired.role else { return Vec::new() };
    let (mut warnings, plain) = (Vec::new(), Recipe::default());
    let known = pass.ledger.generated.entry(live.name().into()).or_default();
    if known.uid != live.uid() {
        known.uid = live.uid().into();
        known.keys.iter_mut().for_each(|(key, length)| *length = lengths.get(key).copied().unwrap_or(*length));
    }
    for (key, length) in lengths.iter().filter(|(key, _)| !live.json["data"][key].is_null()) {
        let had = *known.keys.entry(key.clone()).or_insert(*length);
        let had =
            made.get(key).map(|it| it.shape.clone()).filter(|it| !it.is_empty()).unwrap_or(plain.describe(key, had));
        let wanted = desired.recipe.as_deref().unwrap_or(&plain).describe(key, *length);
        if let Some((field, had)) = ["format", "length"]
            .into_iter()
            .zip(had.split(' ').zip(wanted.split(' ')))
            .find_map(|(field, (had, wanted))| (had != wanted).then_some((field, had)))
        {
            let message =
                format!("this has no effect: a value is never made again unasked; go back to {had}, or set rotate");
            warnings.push(Problem::new(Reason::FieldIgnored, Path::of("secret.keys").key(key).key(field), message));
        }
    }
    warnings
}

/// The keys of a live Secret that an apply must carry along although its manifest lacks their values: those that we
/// once generated, and those that are left to others.
pub fn kept_keys(manifest: &Value, role: &Role, ignore: &[String], live: &Object) -> Vec<String> {
    let (recorded, templates) = Record::of(live).map(|record| (record.keys, record.templates)).unwrap_or_default();
    let is_public = |key: &String| recorded.iter().any(|it| public_key(it) == *key);
    let may_be_generated = |key: &String| {
        matches!(role, Role::Generated(_)) && !templates.contains(key) || recorded.contains(key) || is_public(key)
    };
    let ignored: Vec<Field> = ignore.iter().filter_map(|text| Field::parse(text)).collect();
    let is_ignored = |key: &String| {
        let only_this = serde_json::json!({"data": {key: true}});
        ignored.iter().any(|field| field.get(&only_this).is_some())
    };
    let keys =
        live.at("/data").as_object().filter(|_| live.kind() == kinds::SECRET).into_iter().flatten().map(|(key, _)| key);
    keys.filter(|key| manifest["data"][key].is_null() && (may_be_generated(key) || is_ignored(key))).cloned().collect()
}
