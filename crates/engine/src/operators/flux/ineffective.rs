//! The fields of a `helm` component, and of Flux's objects, that would have no effect.

use platform_api::Helm;
use serde_json::Value;

use crate::kube::{Path, at};
use crate::render::Context;

/// `name` is that of the component's own objects.
pub(super) fn check(context: &Context, helm: &Helm, name: &str) {
    let (spec, path) = (&context.override_of("release")["spec"], Path::of("overrides.release.spec"));
    let account = spec["serviceAccountName"].as_str();
    let is_other = account.is_some() && account != context.inputs.platform.spec.service_account_name.as_deref();
    context.warn_of(
        &path,
        &[("serviceAccountName", is_other)],
        "Flux always acts as the Platform's serviceAccountName",
    );

    let source = at(spec, "/chart/spec/sourceRef");
    let ours = [("kind", "HelmRepository"), ("name", name), ("namespace", context.namespace())];
    if ours.iter().any(|(field, ours)| source[field].as_str().is_some_and(|it| it != *ours)) {
        let message = "this has no effect: overrides.release names another source; write the HelmRelease as a resource";
        context.warn(Path::of("helm.repository"), message);
    }
    if !helm.version.0.contains(|c: char| c.is_ascii_digit() || c == '*') && !["x", "X"].contains(&&*helm.version.0) {
        context.warn(
            Path::of("helm.version"),
            "no chart has such a version; write one such as 1.2.3, or * for the latest",
        );
    }
    flag_nulls(context, at(context.written, "/helm/values"), &Path::of("helm.values"));
}

/// To Helm, a null cancels one of the chart's defaults. Ours never reach it.
fn flag_nulls(context: &Context, values: &Value, path: &Path) {
    for (key, value) in values.as_object().into_iter().flatten() {
        let path = path.key(key);
        match value {
            Value::Null if !context.is_computed(&path) => {
                context
                    .warn(path, "this has no effect: a null is left out, so the chart's default stays; use valuesFrom");
            }
            _ => flag_nulls(context, value, &path),
        }
    }
}

/// The settings of a HelmRepository that Flux reads only for a registry.
pub(super) fn of_repository(repository: &Value) -> Vec<String> {
    let spec = &repository["spec"];
    let is_set = [
        ("insecure", spec["insecure"] == true),
        ("provider", spec["provider"].as_str().is_some_and(|it| it != "generic")),
    ];
    let ignored = is_set.into_iter().filter(|(_, is_set)| *is_set && spec["type"] != "oci");
    ignored
        .map(|(field, _)| format!("the HelmRepository's spec.{field} has no effect without an oci:// URL; remove it"))
        .collect()
}
