//! A null in a patch is meant to remove a field, but never reaches the cluster through plain `kubectl apply`.

use platform_engine::fleet::blueprint::own_kind::PLATFORM_FIELD;
use platform_engine::kube::{Path, items};
use serde_json::Value;

use super::check::Check;

const DROPPED: &str = "kubectl apply drops this null unless it has --server-side, and the field then stays; \
    write {$patch: delete}";

impl Check<'_> {
    /// Warns of each null in `overrides` and `patches`.
    pub fn flag_nulls(&mut self) {
        let (spec, path) = (&self.document.value["spec"], Path::of("spec"));
        let mut found = Vec::new();
        for (spec, path) in [(&spec[PLATFORM_FIELD], path.key(PLATFORM_FIELD)), (spec, path)] {
            for (index, component) in items(spec, "/components").iter().enumerate() {
                for (step, patch) in component["overrides"].as_object().into_iter().flatten() {
                    nulls_below(patch, &path.key("components").index(index).key("overrides").key(step), &mut found);
                }
            }
            for (index, entry) in items(spec, "/patches").iter().enumerate() {
                nulls_below(&entry["patch"], &path.key("patches").index(index).key("patch"), &mut found);
            }
        }
        self.problems.extend(found.iter().map(|path| self.document.problem(path, DROPPED).warning()));
    }
}

fn nulls_below(value: &Value, path: &Path, found: &mut Vec<Path>) {
    for (key, field) in value.as_object().into_iter().flatten() {
        found.extend(field.is_null().then(|| path.key(key)));
        nulls_below(field, &path.key(key), found);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        nulls_below(item, &path.index(index), found);
    }
}
