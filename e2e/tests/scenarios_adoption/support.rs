//! What the scenarios share.

use platform_e2e::*;

/// Applies manifests as plain `kubectl apply` does, with its own field manager and annotation.
pub fn kubectl_apply(s: &Scenario, manifests: &[Value]) {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": manifests});
    s.kubectl(&format!("apply -f {}", s.file("objects.json", &list.to_string()))).ok();
}

/// Installs manifests as a release of real Helm.
pub fn helm_install(s: &Scenario, release: &str, manifests: &[Value]) {
    let chart = process::scratch("chart").unwrap();
    std::fs::create_dir_all(chart.join("templates")).unwrap();
    std::fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: old, version: 1.0.0}").unwrap();
    for (index, manifest) in manifests.iter().enumerate() {
        std::fs::write(chart.join(format!("templates/{index}.yaml")), manifest.to_string()).unwrap();
    }
    process::Output::of(s.command("helm").args(["upgrade", "--install", release]).arg(chart)).unwrap().ok();
}

pub fn object(api_version: &str, kind: &str, name: &str, spec: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": yaml(spec)})
}

/// A Deployment whose pods have the label `app`. `containers` is YAML.
pub fn deployment(name: &str, replicas: u32, containers: &str) -> Value {
    let template = format!("{{metadata: {{labels: {{app: {name}}}}}, spec: {{containers: {containers}}}}}");
    let spec = format!("{{replicas: {replicas}, selector: {{matchLabels: {{app: {name}}}}}, template: {template}}}");
    object("apps/v1", "Deployment", name, &spec)
}

pub fn service(name: &str, ports: &str) -> Value {
    object("v1", "Service", name, &format!("{{selector: {{app: {name}}}, ports: {ports}}}"))
}

/// A Platform with one component, `it`, that adopts the object of the Platform's own name.
pub fn adopt<'a>(s: &'a Scenario, name: &str, body: &str) -> Platform<'a> {
    s.platform(name, &format!("components: [{{name: it, objectName: {name}, adopt: Required, {body}}}]"))
}

/// Waits for the `Ready` condition to give a reason, and gives its message.
#[track_caller]
pub fn because(p: &Platform, reason: &str) -> String {
    p.wait(reason, &|platform| platform.condition("Ready")["reason"] == reason).message().into()
}

/// What `plan` says of a Platform with one component.
pub fn plan(s: &Scenario, name: &str, component: &str) -> Value {
    let spec = json!({"components": [yaml(component)]});
    let platform = json!({"apiVersion": "platform-operator.dev/v1alpha1", "kind": "Platform", "metadata": {"name": name}, "spec": spec});
    let output = s.cli(&format!("plan -o json -f {}", s.file("plan.json", &platform.to_string())));
    serde_json::from_str::<Value>(&output.stdout).expect(&output.stderr)["items"][0].take()
}

/// The fields that a plan changes, but for our own labels. It must refuse nothing.
#[track_caller]
pub fn changed_fields(plan: &Value) -> Vec<&str> {
    assert!(plan.items("/changes").iter().all(|change| change["error"].is_null()), "{plan:#}");
    let fields = plan.items("/changes").iter().flat_map(|change| change.items("/fields"));
    fields.map(|field| field.text("/path")).filter(|path| !path.contains("platform-operator.dev/")).collect()
}

/// A spec without our annotations, which some operators are given there to copy to their pods.
pub fn without_ours(spec: &Value) -> Value {
    let Some(fields) = spec.as_object() else { return spec.clone() };
    let theirs = fields.iter().filter(|(key, _)| !key.starts_with("platform-operator.dev/"));
    let rest = theirs.map(|(key, value)| (key, value, without_ours(value)));
    rest.filter(|(_, value, rest)| *value == rest || *rest != json!({})).map(|(key, _, rest)| (key, rest)).collect()
}
