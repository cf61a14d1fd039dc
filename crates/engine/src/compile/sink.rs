//! The fields of a component that may hold a secret output, because they never reach an object as text.

use crate::kube::{Path, Segment};

/// How a message names them.
pub const SINKS: &str = "env, files, secret.templates, helm.values or use.with";

/// What becomes of a secret output in a field.
#[derive(Debug, PartialEq)]
pub enum Sink<'a> {
    /// An entry of the `env` or `files` of an app or job. `field` is one of those, or a container such as `init[0]`.
    Pod { field: String, key: &'a str },
    /// The component's type finds it by its path.
    Elsewhere,
}

/// `*` is any one level, and `**` any number.
const FIELDS: [&[&str]; 4] = [
    &["secret", "templates", "*"],
    &["secret", "templates", "*", "content"],
    &["helm", "values", "*", "**"],
    &["use", "with", "*", "**"],
];
const POD_FIELDS: [&[&str]; 5] = [
    &["env", "*"],
    &["files", "*"],
    &["files", "*", "content"],
    &["init", "*", "env", "*"],
    &["sidecars", "*", "env", "*"],
];

#[derive(Clone, Copy, PartialEq)]
enum Fit {
    Exact,
    /// The path may also end above the field.
    Above,
}

fn fits(path: &[Segment], pattern: &[&str], fit: Fit) -> bool {
    match (path, pattern) {
        (_, ["**"]) | ([], []) => true,
        ([], _) => fit == Fit::Above,
        ([_, path @ ..], ["*", pattern @ ..]) => fits(path, pattern, fit),
        ([Segment::Key(key), path @ ..], [name, pattern @ ..]) => key == name && fits(path, pattern, fit),
        _ => false,
    }
}

fn is_in_pod(path: &Path, fit: Fit) -> bool {
    matches!(path.key_at(0), "app" | "job") && POD_FIELDS.iter().any(|it| fits(&path.0[1..], it, fit))
}

/// A manifest may have a list of variables at any depth.
fn is_in_resource(path: &Path, fit: Fit) -> bool {
    let is_variable = |start: usize| match &path.0[start..] {
        [_, Segment::Key(_), ..] => false,
        rest => fits(rest, &["env", "*", "value"], fit),
    };
    path.key_at(0) == "resource" && (2..path.0.len()).any(is_variable)
}

/// What becomes of a secret output at a path; `None` if it may not stand there.
pub fn at(path: &Path) -> Option<Sink<'_>> {
    if is_in_pod(path, Fit::Exact) {
        return Some(match (path.key_at(1), &path.0[2]) {
            (list, Segment::Index(index)) => Sink::Pod { field: format!("{list}[{index}]"), key: path.key_at(4) },
            (field, Segment::Key(key)) => Sink::Pod { field: field.into(), key },
        });
    }
    let is_sink = is_in_resource(path, Fit::Exact) || FIELDS.iter().any(|it| fits(&path.0, it, Fit::Exact));
    is_sink.then_some(Sink::Elsewhere)
}

/// Whether a path leads to a field that may hold a secret output, or to a map or list with such a field in it.
pub fn is_at_or_above(path: &Path) -> bool {
    is_in_pod(path, Fit::Above)
        || is_in_resource(path, Fit::Above)
        || FIELDS.iter().any(|it| fits(&path.0, it, Fit::Above))
}
