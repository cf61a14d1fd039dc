//! What a manifest needs when its object is someone else's work: none of our defaults, and no way for its old manager
//! to delete it.

use platform_api::names;
use serde_json::Value;

use super::context::{Context, Pinned};
use crate::kube::merge::has_removal;
use crate::kube::{Object, Path, at, digest, edit};
use crate::model::Pruner;

fn segments(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|segment| segment.replace("~1", "/")).collect()
}

fn put(manifest: &mut Value, pointer: &str, value: &Value) {
    let path = segments(pointer);
    let path: Vec<&str> = path.iter().map(String::as_str).collect();
    if value.is_null() { drop(edit::take(manifest, &path)) } else { edit::set(manifest, &path, value.clone()) }
}

/// Takes our defaults out of a manifest, before its `patch` is merged in.
///
/// A value that we have applied before stays, because leaving it out would remove it from the object. A list that the
/// patch changes starts from the running one, because an apply replaces such a list whole.
pub(super) fn drop_defaults(manifest: &mut Value, defaults: &[String], patch: &Value, pinned: &Pinned) {
    for pointer in defaults {
        let running = if at(patch, pointer).is_array() { pinned.at(pointer) } else { None };
        put(manifest, pointer, running.as_ref().unwrap_or(at(&pinned.applied, pointer)));
    }
}

/// Marks a manifest as that of an adopted object. A removal in `patch` may leave the manifest as it is, so it changes
/// the mark: only a changed manifest is applied.
pub(super) fn mark(manifest: &mut Value, patch: &Value) {
    let removes = patch.is_object() && has_removal(patch);
    let mark = if removes { digest::of(patch) } else { "true".into() };
    edit::set(manifest, &["metadata", "annotations", names::ADOPTED], mark);
}

/// Tells each tool that has deployed an object to keep it, and adds the removal of that tool's annotations to `removes`.
pub(super) fn disarm_pruners(context: &Context, manifest: &mut Value, removes: &mut Value, pinned: &Pinned) {
    let Some(live) = pinned.live.as_deref() else { return };
    let has =
        |object: &Value, key: &str| ["labels", "annotations"].iter().any(|it| !object["metadata"][it][key].is_null());
    for Pruner { marks, annotation, options, caveat } in context.kinds.pruners() {
        let theirs: Vec<&str> = marks
            .iter()
            .copied()
            .filter(|it| has(&live.json, it) && !has(manifest, it) && !has(&pinned.applied, it))
            .collect();
        // A Secret keeps no copy of our last manifest, so there the annotation itself shows that we have set it.
        let was_kept = has(if pinned.applied.is_null() { &live.json } else { &pinned.applied }, annotation);
        if (was_kept || !theirs.is_empty()) && !has(manifest, annotation) {
            edit::set(manifest, &["metadata", "annotations", annotation], with_options(live, annotation, options));
        }
        caveat(live).filter(|_| !theirs.is_empty()).into_iter().for_each(|it| context.warn(Path::of("adopt"), it));
        theirs.iter().for_each(|mark| edit::set(removes, &["metadata", "annotations", mark], Value::Null));
    }
}

/// An annotation's `name=value` options with some more, which replace those of the same names.
fn with_options(live: &Object, annotation: &str, options: &[&str]) -> String {
    let name = |option: &str| option.split_once('=').map(|(name, _)| name.to_owned());
    let present = live.annotation(annotation).unwrap_or_default().split(',').map(str::trim);
    let others = present.filter(|it| name(it).is_some() && options.iter().all(|ours| name(ours) != name(it)));
    Vec::from_iter(others.chain(options.iter().copied())).join(",")
}
