//! Which of a Secret's values a write makes anew, and which secret values a step depends on.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::pass::Pass;
use crate::kube::{Object, ObjectKey, Seen, digest, kinds, naming};
use crate::model::record::Made;
use crate::model::{Desired, Recipe, Record, Role, SecretKey};

/// How many `rotate` ids are remembered for each key.
const ROTATIONS: usize = 32;

/// What a write does to a Secret's generated keys.
#[derive(Default)]
pub struct Generation {
    /// The keys that have a value, and get a new one.
    pub renew: Vec<String>,
    /// For the record.
    pub made: BTreeMap<String, Made>,
}

/// `old` is our record on `live`. Without one, nothing tells which ids have been acted on, so none is: a value that was
/// adopted or restored must not be lost to an id that was meant for an earlier day.
pub fn generation(desired: &Desired, live: Option<&Object>, old: Option<&Record>) -> Generation {
    let (Role::Generated(lengths), none) = (&desired.role, Recipe::default()) else {
        return Generation { made: old.map(|it| it.made.clone()).unwrap_or_default(), ..Generation::default() };
    };
    let recipe = desired.recipe.as_deref().unwrap_or(&none);
    let (mut renew, mut all) = (Vec::new(), old.map(|it| it.made.clone()).unwrap_or_default());
    for (key, length) in lengths {
        let (mut made, shape) = (all.remove(key).unwrap_or_default(), recipe.describe(key, *length));
        let ids = recipe.rotations.get(key).map_or(&[][..], Vec::as_slice);
        let has_value = live.is_some_and(|it| !it.json["data"][key].is_null());
        let is_due = old.is_some_and(|old| {
            old.templates.contains(key) || old.keys.contains(key) && ids.iter().any(|id| !made.rotations.contains(id))
        });
        if !has_value || is_due || old.is_none_or(|old| !old.keys.contains(key)) {
            let is_plain = !recipe.formats.contains_key(key) && ids.is_empty() && made == Made::default();
            made.shape = if is_plain { String::new() } else { shape };
        }
        renew.extend((has_value && is_due).then(|| key.clone()));
        let new = Vec::from_iter(ids.iter().filter(|id| !made.rotations.contains(id)).cloned());
        made.rotations.extend(new);
        // The ids in the spec must not be forgotten, or they would count as new.
        while let Some(oldest) =
            made.rotations.iter().position(|it| !ids.contains(it)).filter(|_| made.rotations.len() > ROTATIONS)
        {
            made.rotations.remove(oldest);
        }
        all.extend((made != Made::default()).then(|| (key.clone(), made)));
    }
    Generation { renew, made: all }
}

/// Some secret values, as digests.
pub struct Values {
    /// Of all of them; `Err` names one that is missing.
    pub digest: Result<String, SecretKey>,
    /// Of the `rotate` ids that they have had, if they have had any.
    pub rotations: Option<String>,
}

/// `None` while a Secret cannot be read.
pub fn read<'a>(pass: &Pass, namespace: &str, keys: impl IntoIterator<Item = &'a SecretKey>) -> Option<Values> {
    // These names may come from a record, which anyone can edit, and they become part of a request's path.
    let look = |name| {
        if naming::is_object_name(name) {
            pass.view.get(&ObjectKey::new(kinds::SECRET, namespace, name))
        } else {
            Seen::Absent
        }
    };
    let seen: Vec<(&SecretKey, Seen)> = keys.into_iter().map(|key| (key, look(&key.secret))).collect();
    if seen.iter().any(|(_, seen)| *seen == Seen::Unknown) {
        return None;
    }
    let digests = seen.iter().map(|(key, seen)| match key.key.as_str() {
        // An optional Secret may be absent for good, and must not keep the others from being followed.
        SecretKey::ALL => Ok(seen.object().map_or(Value::Null, |secret| secret.json["data"].clone())),
        name => seen.object().and_then(|it| it.json["data"].get(name).cloned()).ok_or_else(|| SecretKey::clone(key)),
    });
    let secrets = BTreeMap::from_iter(seen.iter().filter_map(|(key, seen)| Some((&key.secret, seen.object()?))));
    let made = secrets.values().filter_map(|it| pass.own_record(it)).flat_map(|record| record.made.into_values());
    let rotations = Vec::from_iter(made.flat_map(|it| it.rotations));
    Some(Values {
        digest: digests.collect::<Result<Value, _>>().map(|digests| digest::of(&digests)),
        rotations: (!rotations.is_empty()).then(|| digest::of(&json!(rotations))),
    })
}
