//! The Secrets and ConfigMaps from which a HelmRelease takes values.

use std::collections::BTreeMap;

use crate::kube::{Object, ObjectKey, Seen, View, digest, kinds, naming, or, text};

/// A digest for each entry of `valuesFrom`, by a phrase such as `values.yaml of Secret cache`.
pub(super) type Digests = BTreeMap<String, String>;

/// `None` while the view cannot tell. A Secret's digest is made from the view's, which is salted.
pub(super) fn digests(release: &Object, view: &dyn View) -> Option<Digests> {
    let (mut digests, mut is_complete) = (Digests::new(), true);
    for source in release.items("/spec/valuesFrom") {
        let kind = [kinds::SECRET, kinds::CONFIG_MAP].into_iter().find(|kind| source["kind"] == *kind.name);
        let Some(kind) = kind.filter(|_| naming::is_object_name(text(source, "/name"))) else { continue };
        let key = ObjectKey::new(kind, release.namespace(), text(source, "/name"));
        let entry = or(text(source, "/valuesKey"), "values.yaml");
        let digest = match view.get(&key) {
            Seen::Present(object) => digest::of(&object.json["data"][entry]),
            Seen::Absent => "absent".into(),
            Seen::Unknown => {
                // Flux reads values with its own rights, so a release works although its account may not read them.
                is_complete &= view.trouble(&key.kind).is_some_and(|it| it.forbidden);
                continue;
            }
        };
        digests.insert(format!("{entry} of {key}"), digest);
    }
    is_complete.then_some(digests)
}

/// The first entry that both have, with different values.
pub(super) fn changed<'a>(old: &Digests, new: &'a Digests) -> Option<&'a str> {
    new.iter().find(|(source, digest)| old.get(*source).is_some_and(|old| old != *digest)).map(|(source, _)| &**source)
}
