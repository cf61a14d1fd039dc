//! A Blueprint's `podDefaults` and `commonLabels`, put under those of the Platform.

use std::collections::BTreeMap;

use platform_api::{Any, Platform, PodDefaults};
use serde::Deserialize;
use serde_json::json;

use super::checks::{check_metadata, settings};
use super::scope::{Locals, Scope};
use crate::expr::Budget;
use crate::model::{Problem, fill};

/// The Platform as its components are rendered for it; `None` if its Blueprint has neither field.
pub fn apply(scope: &Scope, platform: &Platform, budget: &mut Budget) -> Result<Option<Platform>, Vec<Problem>> {
    let Some(defaults) = &scope.program.defaults else { return Ok(None) };
    let (evaluated, path) = (scope.evaluate(&defaults.value, Locals::default(), budget), &defaults.path);
    if !evaluated.problems.is_empty() {
        return Err(evaluated.problems.into_iter().map(|problem| problem.under(path)).collect());
    }
    let labels = BTreeMap::<String, Any>::deserialize(&evaluated.value["commonLabels"]).unwrap_or_default();
    let mut labels = settings(&labels, &path.key("commonLabels")).map_err(|problem| vec![problem])?;
    let problems = check_metadata("commonLabels", &labels, path);
    if !problems.is_empty() {
        return Err(problems);
    }
    let mut platform = platform.clone();
    labels.append(&mut platform.spec.common_labels);
    platform.spec.common_labels = labels;

    if let Some(fields) = evaluated.value["podDefaults"].as_object() {
        let mut own = json!(platform.spec.pod_defaults.take().unwrap_or_default());
        fields.iter().for_each(|(field, default)| fill(&mut own, &format!("/{field}"), default));
        let invalid = |error: serde_json::Error| vec![Problem::invalid(path.key("podDefaults"), error.to_string())];
        platform.spec.pod_defaults = Some(PodDefaults::deserialize(own).map_err(invalid)?);
    }
    Ok(Some(platform))
}
