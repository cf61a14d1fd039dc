//! Reading the conditions of Flux's objects.

use serde_json::Value;

use crate::kube::Object;

/// A condition, unless it is about an earlier spec.
pub(super) fn current<'a>(object: &'a Object, type_: &str) -> Option<&'a Value> {
    object.condition(type_).filter(|it| it["observedGeneration"].as_i64() >= Some(object.generation()))
}

/// Whether Flux calls the current spec Ready.
pub(super) fn is_released(object: &Object) -> bool {
    object.is_observed() && current(object, "Ready").is_some_and(|it| it["status"] == "True")
}
