//! What a HelmRelease's ServiceAccount needs, whatever its chart holds.

use serde_json::Value;

use crate::kube::{items, or, text};
use crate::operators::Need;

pub(super) fn of_release(release: &Value) -> Vec<Need> {
    let namespace = |field: &str| or(text(release, field), text(release, "/metadata/namespace")).to_owned();
    let mut needs = Vec::new();
    // With a kubeconfig, Helm acts in another cluster.
    if release["spec"]["kubeConfig"].is_null() {
        let (storage, target) = (namespace("/spec/storageNamespace"), namespace("/spec/targetNamespace"));
        let (verbs, purpose) = (&["get", "list", "create", "update", "delete"], "Helm keeps its releases in them");
        needs.push(Need { namespace: storage, group: "", resource: "secrets", verbs, purpose });
        let (verbs, purpose) = (&["list"], "Flux would wait for the chart's workloads until its timeout");
        needs.push(Need { namespace: target.clone(), group: "apps", resource: "replicasets", verbs, purpose });
        needs.push(Need { namespace: target, group: "", resource: "pods", verbs, purpose });
    }
    if items(release, "/spec/valuesFrom").iter().any(|source| source["kind"] == "ConfigMap") {
        let (namespace, purpose) = (namespace("/metadata/namespace"), "a change of valuesFrom would go unnoticed");
        needs.push(Need { namespace, group: "", resource: "configmaps", verbs: &["get"], purpose });
    }
    needs
}
