//! The checks on objects that someone else made: they are left alone, or else taken over in place.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use platform_api::{Adopt, Platform};
use platform_engine::object::{Object, ObjectKey};
use platform_engine::plan::{Op, Write};

use super::{Check, Violation, ensure};
use crate::names::{Id, Instance, component_of};
use crate::spec::Spec;

/// Fields of the objects made by hand that no spec sets.
const UNSET_FIELDS: [&str; 10] = [
    "/spec/selector",
    "/spec/template/spec/containers/0/name",
    "/spec/template/spec/containers/1",
    "/spec/bootstrap",
    "/spec/storage/size",
    "/spec/instances",
    "/spec/imageName",
    "/spec/postgresql/parameters/work_mem",
    "/spec/extra",
    "/data/extra",
];

/// Each object is kept as it was made.
#[derive(Default)]
pub struct Adoptions {
    foreign: BTreeMap<ObjectKey, Arc<Object>>,
    adopted: BTreeMap<ObjectKey, Arc<Object>>,
    ever_adopted: BTreeSet<ObjectKey>,
    /// The components that have at some time set `replicas`.
    scaled: BTreeSet<Id>,
}

impl Adoptions {
    pub fn made_by_hand(&mut self, object: Arc<Object>) {
        self.foreign.insert(object.key(), object);
    }

    pub fn deleted_by_hand(&mut self, key: &ObjectKey) {
        self.adopted.remove(key);
    }

    /// Whether an object was made by hand and has not been adopted.
    pub fn is_foreign(&self, key: &ObjectKey) -> bool {
        self.foreign.contains_key(key)
    }

    pub fn was_adopted(&self, key: &ObjectKey) -> bool {
        self.ever_adopted.contains(key)
    }

    /// An adopted object as it was made.
    pub fn original(&self, key: &ObjectKey) -> Option<&Arc<Object>> {
        self.adopted.get(key)
    }

    pub fn planning(&mut self, spec: &Spec) {
        self.scaled.extend(spec.components.iter().filter(|(_, it)| it.replicas != 1).map(|(id, _)| *id));
    }

    /// An apply or a patch has landed.
    pub fn written(&self, object: &Object) -> Result<(), Violation> {
        let key = object.key();
        let Some(original) = self.adopted.get(&key) else { return Ok(()) };
        let is_scaled = self.scaled.contains(&component_of(&key)) || object.int("/spec/replicas") == Some(0);
        UNSET_FIELDS.into_iter().chain((!is_scaled).then_some("/spec/replicas")).try_for_each(|field| {
            ensure(object.at(field) == original.at(field), Check::Adoption, || {
                format!("{field} of the adopted {key} became {}, although the spec leaves it unset", object.at(field))
            })
        })
    }

    /// A write is about to land. `existed` has every object that has been the Platform's.
    pub fn writing(
        &mut self,
        write: &Write,
        spec: &Spec,
        platform: &Platform,
        existed: &BTreeSet<ObjectKey>,
    ) -> Result<(), Violation> {
        let (key, instance) = (&write.target.key, Instance::of(&write.target.key));
        let component = spec.wanting(&instance).filter(|_| spec.main_object(&instance) == *key);
        let adopt = component.and_then(|it| it.adopt);
        let is_first_creation = matches!(write.op, Op::Create(_)) && !existed.contains(key);
        ensure(!(is_first_creation && adopt == Some(Adopt::Required)), Check::Adoption, || {
            format!("{key} was created, although adopt is Required")
        })?;

        if let Some(original) = self.foreign.remove(key) {
            let manifest = write.manifest().filter(|_| adopt.is_some());
            ensure(manifest.is_some(), Check::Adoption, || format!("{key} is not ours, and was written or deleted"))?;
            self.adopted.insert(key.clone(), original);
            self.ever_adopted.insert(key.clone());
        }
        if !self.adopted.contains_key(key) {
            return Ok(());
        }
        match &write.op {
            Op::Create(_) => ensure(false, Check::Adoption, || format!("the adopted {key} was made again")),
            Op::Update { .. } | Op::Patch { .. } => Ok(()),
            Op::Delete { .. } => {
                self.adopted.remove(key);
                ensure(component.is_none() || platform.metadata.deletion_timestamp.is_some(), Check::Adoption, || {
                    format!("the adopted {key} was deleted while the spec has it")
                })
            }
        }
    }
}
