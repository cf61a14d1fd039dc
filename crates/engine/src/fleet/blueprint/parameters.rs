//! A Platform's parameters, defaulted and checked by its Blueprint's `schema`.

use platform_api::{Fields, Release};
use serde_json::Value;

use crate::expr::Budget;
use crate::expr::validate::{Checker, Fault};
use crate::kube::{Path, schema};
use crate::model::{Problem, Reason};

/// The value of `params`: a Platform's parameters with their defaults, or all that is wrong with them.
pub fn parameters(release: &Release, given: &Fields) -> Result<Value, Vec<Problem>> {
    parameters_within(release, given, &mut Budget::default())
}

/// As [`parameters`], drawing on a budget.
pub fn parameters_within(release: &Release, given: &Fields, budget: &mut Budget) -> Result<Value, Vec<Problem>> {
    let mut value = Value::Object(given.0.clone());
    let Some(schema) = &release.schema else { return Ok(value) };
    let (schema, path) = (Value::Object(schema.0.clone()), Path::of("spec.parameters"));
    schema::settle_while(&mut value, &schema, &mut |bytes| budget.hold(bytes));
    let faults = Checker::for_parameters().check_within(&value, &schema, &path, budget);
    budget.check(|| path).map_err(|problem| vec![problem])?;
    if faults.is_empty() { Ok(value) } else { Err(problems(Reason::InvalidParameters, faults)) }
}

pub(super) fn problems(reason: Reason, faults: Vec<Fault>) -> Vec<Problem> {
    faults.into_iter().map(|it| Problem { in_key: it.in_key, ..Problem::new(reason, it.path, it.message) }).collect()
}
