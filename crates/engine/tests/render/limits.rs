//! Specs that would take far more than they are long. Each is refused before that is spent.

use serde_json::{Value, json};

use super::rendered;

fn platform(spec: Value) -> Value {
    json!({"metadata": {"name": "p", "namespace": "n"}, "spec": spec})
}

fn map(name: &str, data: Value) -> Value {
    json!({"name": name, "resource": {"apiVersion": "v1", "kind": "ConfigMap", "data": data}})
}

fn entries(count: usize, prefix: &str, value: &str) -> Value {
    (0..count).map(|n| (format!("{prefix}{n}"), value)).collect()
}

fn named(count: usize) -> Value {
    (0..count).map(|n| json!({"name": format!("n{n}")})).collect()
}

#[test]
fn what_multiplies_is_refused_at_its_field() {
    let app = |fields: Value| json!({"name": "a", "app": fields});
    let pod =
        json!({"name": "a", "resource": {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": named(4000)}}});
    let context = json!({"containerSecurityContext": {"note": "x".repeat(500_000)}});
    let deep = (0..125).fold(json!(1), |inner, _| json!([inner]));
    let cases = [
        (
            json!({"components": [app(json!({"image": "x", "files": entries(30_000, "/f", "")}))]}),
            "[0].app: this has too many",
        ),
        (
            json!({"components": [app(json!({"image": "x", "env": entries(8000, "V", "x")}))]}),
            "[0].app: a list of variables",
        ),
        (
            json!({"components": [{"name": "a", "kafka": {"topics": named(600)}}]}),
            "[0]: this brings the Platform to more",
        ),
        (
            json!({"components": [pod], "podDefaults": context, "serviceAccountName": "a"}),
            "[0]: podDefaults or imageMirrors",
        ),
        (
            json!({"components": [map("a", json!({"k".repeat(400_000): vec!["${platform.name}"; 100]}))]}),
            "[0]: too many expressions",
        ),
        (
            json!({"components": [map("a", entries(200, "k", &format!("${{'{}'}}", "x".repeat(4000))))]}),
            "more than 512 KiB",
        ),
        (
            json!({"components": [map("a", json!({"k": "${params.deep}"}))], "parameters": {"deep": deep}}),
            "[0].resource: this is nested",
        ),
        (json!({"outputs": {"it": "${params.deep}"}, "parameters": {"deep": deep}}), "spec.outputs.it: this is nested"),
    ];
    for (spec, wanted) in cases {
        let refusal = rendered(platform(spec)).map(drop).unwrap_err();
        assert!(refusal.contains(wanted), "{wanted}: {refusal}");
    }
}

#[test]
fn a_product_of_500_ordinary_steps_has_room() {
    let app = json!({"image": "x", "env": entries(60, "VARIABLE_", "${params.text}-${each}")});
    let components = [json!({"name": "a", "forEach": "lists.range(500)", "app": app})];
    let steps = rendered(platform(json!({"components": components, "parameters": {"text": "x".repeat(40)}}))).unwrap();
    assert_eq!(steps.as_object().unwrap().len(), 500);
}
