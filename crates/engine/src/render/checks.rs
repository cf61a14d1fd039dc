//! Checks of the fields that several component types have.

use std::collections::BTreeMap;

use platform_api::{Any, Quantity, Resources};
use serde_json::Value;

use super::draft::unless_empty;
use crate::kube::{Path, naming, quantity, scalar_text};
use crate::model::Problem;

/// The field of a type. It is missing only if an expression for the whole of it gave null.
pub fn given<'a, T>(field: &'a Option<T>, name: &str) -> Result<&'a T, Problem> {
    field.as_ref().ok_or_else(|| Problem::invalid(Path::of(name), "this is null; to leave a component out, use when"))
}

pub fn scalar(value: &Any, path: impl FnOnce() -> Path) -> Result<String, Problem> {
    scalar_text(&value.0).ok_or_else(|| Problem::invalid(path(), "this must be text, a number or a boolean"))
}

/// Settings as the strings that most operators want.
pub fn settings(config: &BTreeMap<String, Any>, path: &Path) -> Result<BTreeMap<String, String>, Problem> {
    config.iter().map(|(key, value)| Ok((key.clone(), scalar(value, || path.key(key))?))).collect()
}

pub fn ensure(holds: bool, path: impl FnOnce() -> Path, message: &str) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(Problem::invalid(path(), message)) }
}

/// The CRD's schema checks only literal quantities. One from an expression or a Blueprint is checked here.
pub fn check_quantity(quantity: &Quantity, path: Path) -> Result<(), Problem> {
    let valid = quantity::parse(&quantity.0).is_some() && !quantity.0.starts_with('-');
    ensure(valid, || path, &format!("`{}` is not a quantity; write one such as 10Gi or 500m", quantity.0))
}

pub fn check_storage(size: Option<&Quantity>, path: Path) -> Result<(), Problem> {
    let Some(size) = size else { return Ok(()) };
    check_quantity(size, path.clone())?;
    let usable = quantity::parse(&size.0) >= quantity::parse("1Mi");
    ensure(usable, || path, &format!("`{}` is less than a mebibyte; add a unit, as in 10Gi", size.0))
}

pub fn resources(resources: Option<&Resources>, path: &Path) -> Result<Value, Problem> {
    for (field, quantities) in resources.iter().flat_map(|it| [("requests", &it.requests), ("limits", &it.limits)]) {
        quantities.iter().try_for_each(|(name, it)| check_quantity(it, path.key("resources").key(field).key(name)))?;
    }
    Ok(unless_empty(resources))
}

/// What is wrong with the `commonLabels` or `commonAnnotations` of the spec at `parent`.
pub fn check_metadata(field: &str, entries: &BTreeMap<String, String>, parent: &Path) -> Vec<Problem> {
    let check = |(key, value): (&String, &String)| {
        let message = if !naming::is_label_key(key) {
            "a key is up to 63 letters, digits, dashes, dots and underscores, after an optional domain and slash"
        } else if field == "commonLabels" && !naming::is_label_value(value) {
            "a label's value is up to 63 letters, digits, dashes, dots and underscores"
        } else {
            return None;
        };
        Some(Problem::invalid(parent.key(field).key(key), message))
    };
    entries.iter().filter_map(check).collect()
}
