//! Where CloudNativePG's kinds keep their pod settings.

use serde_json::json;

use crate::kube::{at, items};
use crate::model::{PodEditor, fill};

pub fn cluster(editor: &mut PodEditor) {
    for (setting, field) in [
        ("imagePullSecrets", "imagePullSecrets"),
        ("nodeSelector", "affinity/nodeSelector"),
        ("tolerations", "affinity/tolerations"),
        ("affinity/nodeAffinity", "affinity/nodeAffinity"),
        ("affinity/podAffinity", "affinity/additionalPodAffinity"),
        ("affinity/podAntiAffinity", "affinity/additionalPodAntiAffinity"),
        ("topologySpreadConstraints", "topologySpreadConstraints"),
        ("priorityClassName", "priorityClassName"),
    ] {
        editor.put(setting, &format!("/spec/{field}"));
    }
    // Older CloudNativePG releases reject these two fields, so leave them out if the schema cannot be read.
    for (setting, field) in [("securityContext", "podSecurityContext"), ("containerSecurityContext", "securityContext")]
    {
        if !editor.schema.is_null() {
            editor.put(setting, &format!("/spec/{field}"));
        } else if !editor.settings[setting].is_null() {
            editor.leave_out(setting, "the Cluster's schema cannot be read");
        }
    }
    editor.operand_image("/spec/imageName");
}

pub fn pooler(editor: &mut PodEditor) {
    const POD: &str = "/spec/template/spec";
    const CONTAINERS: &str = "/spec/template/spec/containers";
    if !editor.settings["containerSecurityContext"].is_null() {
        fill(editor.manifest, CONTAINERS, &json!([{"name": "pgbouncer"}]));
    }
    let pgbouncer = items(editor.manifest, CONTAINERS).iter().find(|it| it["name"] == "pgbouncer");
    let names_image = pgbouncer.is_some_and(|it| !it["image"].is_null());
    editor.pod_spec(POD);
    if !names_image {
        editor.operand_image("/spec/pgbouncer/image");
    }
    // The schema requires `containers` in any pod template, though CloudNativePG adds its container by itself.
    if at(editor.manifest, POD).is_object() {
        fill(editor.manifest, CONTAINERS, &json!([]));
    }
}
