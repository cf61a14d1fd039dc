//! The ComponentTypes that a spec may use.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use platform_api::{ComponentTypeSpec, PlatformSpec, Release, TypeId};
use serde::Deserialize;
use serde_json::{Map, Value};

/// Types by name and version. Of several with the same, the first that is added counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Types(BTreeMap<TypeId, Arc<ComponentTypeSpec>>);

impl<T: Into<Arc<ComponentTypeSpec>>> Extend<T> for Types {
    fn extend<I: IntoIterator<Item = T>>(&mut self, specs: I) {
        for spec in specs.into_iter().map(Into::into) {
            self.0.entry(spec.id()).or_insert(spec);
        }
    }
}

impl<T: Into<Arc<ComponentTypeSpec>>> FromIterator<T> for Types {
    fn from_iter<I: IntoIterator<Item = T>>(specs: I) -> Self {
        let mut types = Self::default();
        types.extend(specs);
        types
    }
}

impl Types {
    /// One version of a type.
    pub fn get(&self, id: &TypeId) -> Option<&Arc<ComponentTypeSpec>> {
        self.0.get(id)
    }

    /// In the order of their names and versions.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<ComponentTypeSpec>> {
        self.0.values()
    }

    /// Some types and all that they use in turn, whether or not they are here.
    pub fn reached_from(&self, used: impl IntoIterator<Item = TypeId>) -> BTreeSet<TypeId> {
        let (mut open, mut reached) = (Vec::from_iter(used), BTreeSet::new());
        while let Some(id) = open.pop() {
            let spec = self.get(&id);
            if reached.insert(id) {
                open.extend(spec.into_iter().flat_map(|it| used_by_type(it)));
            }
        }
        reached
    }

    /// The specs that a revision of a release keeps.
    pub fn needed_by(&self, release: &Release) -> Vec<ComponentTypeSpec> {
        let reached = self.reached_from(used_by_release(release));
        reached.iter().filter_map(|id| self.get(id)).map(|it| ComponentTypeSpec::clone(it)).collect()
    }
}

/// The type that a component names.
pub(super) fn used_by(component: &Map<String, Value>) -> Option<TypeId> {
    TypeId::deserialize(component.get("use")?).ok()
}

/// The types that a release's components name.
pub fn used_by_release(release: &Release) -> BTreeSet<TypeId> {
    release.components.iter().filter_map(|it| used_by(&it.0)).collect()
}

/// The types that a type's components name, or that its module may use.
pub fn used_by_type(spec: &ComponentTypeSpec) -> BTreeSet<TypeId> {
    let declared = spec.wasm.iter().flat_map(|it| it.uses.iter().cloned());
    spec.components.iter().filter_map(|it| used_by(&it.0)).chain(declared).collect()
}

/// The types that a Platform's own components and patches name. A patch may give only a version, and leaves the other
/// half empty.
pub fn used_by_platform(spec: &PlatformSpec) -> BTreeSet<TypeId> {
    let patched = spec.patches.iter().filter_map(|it| it.patch.0.get("use")).map(|it| {
        let [type_, version] = ["type", "version"].map(|field| it[field].as_str().unwrap_or_default().into());
        TypeId { type_, version }
    });
    let own = spec.components.iter().filter_map(|it| used_by(it.as_object()?));
    own.chain(patched.filter(|it| *it != TypeId::default())).collect()
}
