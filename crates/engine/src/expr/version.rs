//! `semver('1.2.3')`: the methods that Kubernetes gives it in a CRD's rules, and comparisons.

use std::sync::Arc;

use cel::Value;
use cel::objects::Opaque;
use semver::Version;

use super::call::{Called, compare};
use super::{EvalError, excerpt};

/// The budget counts a version as one small value, so its text must be short.
const MAX_LENGTH: usize = 256;

#[derive(Debug, Eq)]
struct Semver(Version);

/// Build metadata takes no part in a comparison.
impl PartialEq for Semver {
    fn eq(&self, other: &Self) -> bool {
        self.0.cmp_precedence(&other.0).is_eq()
    }
}

impl Opaque for Semver {
    fn runtime_type_name(&self) -> &str {
        "semver"
    }
}

pub(super) fn held_by(value: &Value) -> Option<&Version> {
    let Value::Opaque(opaque) = value else { return None };
    opaque.downcast_ref().map(|Semver(version)| version)
}

pub(super) fn call(function: &str, args: &[Value]) -> Called {
    let (text, lenient) = match (function, args) {
        ("semver" | "isSemver", [Value::String(text)]) => (text, false),
        ("semver" | "isSemver", [Value::String(text), Value::Bool(lenient)]) => (text, *lenient),
        (_, [one]) => return part(function, held_by(one)?),
        (_, [left, right]) => return compare(function, held_by(left)?.cmp_precedence(held_by(right)?)),
        _ => return None,
    };
    Some(match parse(text, lenient) {
        parsed if function == "isSemver" => Ok(parsed.is_some().into()),
        Some(version) => Ok(Value::Opaque(Arc::new(Semver(version)))),
        None => {
            let fix = parse(text, true).map_or("write one such as 1.2.3", |_| "`semver(text, true)` accepts it");
            Err(EvalError::failed(format!("`{}` is not a semantic version; {fix}", excerpt(text))))
        }
    })
}

/// A `lenient` one may start with `v`, have leading zeros, and lack its minor or patch number.
fn parse(text: &str, lenient: bool) -> Option<Version> {
    if text.len() > MAX_LENGTH {
        return None;
    }
    if !lenient {
        return text.parse().ok();
    }
    let text = text.strip_prefix('v').unwrap_or(text);
    let (core, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    match core.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()?[..] {
        [major] if suffix.is_empty() => Some(Version::new(major, 0, 0)),
        [major, minor] if suffix.is_empty() => Some(Version::new(major, minor, 0)),
        [major, minor, patch] => format!("{major}.{minor}.{patch}{suffix}").parse().ok(),
        _ => None,
    }
}

fn part(function: &str, version: &Version) -> Called {
    let number = match function {
        "string" => return Some(Ok(version.to_string().into())),
        "major" => version.major,
        "minor" => version.minor,
        "patch" => version.patch,
        _ => return None,
    };
    Some(Ok(i64::try_from(number).map_or(Value::UInt(number), Value::Int)))
}
