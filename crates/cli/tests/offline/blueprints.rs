//! `validate`, `render` and `graph` on a Blueprint and its users, with no cluster.

use serde_json::{Value, json};

use crate::support::*;

const BLUEPRINT: &str = "apiVersion: platform-operator.dev/v1alpha1
kind: Blueprint
metadata: {name: shop}
spec:
  version: 1.0.0
  api: {group: example.com, kind: Shop}
  schema:
    type: object
    properties:
      replicas: {type: integer, default: 1}
      storage: {type: string, default: 1Gi}
  components:
  - {name: db, postgres: {storage: '${params.storage}'}}
  - {name: api, dependsOn: [db], app: {image: shop, replicas: '${params.replicas}'}}
";

/// A Platform on lines 15 to 19, with its spec on the last.
fn with_platform(spec: &str) -> String {
    let head = "apiVersion: platform-operator.dev/v1alpha1\nkind: Platform\nmetadata: {name: acme}";
    format!("{BLUEPRINT}---\n{head}\nspec: {{blueprint: {{name: shop}}, {spec}}}\n")
}

/// An instance of the Blueprint's own kind, with its spec from line 20.
fn with_instance(spec: &str) -> String {
    format!("{BLUEPRINT}---\napiVersion: example.com/v1alpha1\nkind: Shop\nmetadata: {{name: acme}}\nspec:\n{spec}\n")
}

fn deployment(input: &str) -> Value {
    let list: Value = serde_json::from_str(&ok("render -f - -o json", input)).unwrap();
    let found = list["items"].as_array().unwrap().iter().find(|it| it["kind"] == "Deployment").unwrap();
    json!([found["metadata"]["name"], found["spec"]["replicas"]])
}

#[test]
fn parameters_patches_and_defaults_reach_the_objects() {
    assert_eq!(deployment(&with_platform("")), json!(["acme-api", 1]));
    assert_eq!(deployment(&with_platform("parameters: {replicas: 3}")), json!(["acme-api", 3]));
    assert_eq!(
        deployment(&with_platform("patches: [{component: api, patch: {app: {replicas: 4}}}]")),
        json!(["acme-api", 4])
    );
    assert_eq!(deployment(BLUEPRINT), json!(["example-api", 1]));
    assert!(ok("graph -f -", with_platform("")).contains("api (app) ← db"));
}

#[test]
fn an_instance_renders_as_its_platform_does() {
    assert_eq!(
        ok("render -f -", with_instance("  replicas: 3\n  platform: {commonLabels: {a: b}}")),
        ok("render -f -", with_platform("parameters: {replicas: 3}, commonLabels: {a: b}")),
    );
}

#[test]
fn each_error_is_placed_in_the_document_that_has_it() {
    assert_problems(&with_platform(""), &[]);
    assert_problems(
        &with_platform("").replace("params.replicas", "params.replica"),
        &[(14, "did you mean `replicas`?")],
    );
    assert_problems(&with_platform("parameters: {replicas: many}"), &[(19, "whole number")]);
    assert_problems(&with_platform("patches: [{component: apl, patch: {}}]"), &[(19, "did you mean `api`?")]);
    assert_problems(&with_instance("  replicas: 1\n  storge: 1Gi"), &[(21, "did you mean `storage`?")]);
    let patch = "  replicas: 1\n  platform:\n    patches: [{component: x, patch: {}}]";
    assert_problems(&with_instance(patch), &[(22, "no component `x`")]);

    let brought_out = with_platform("parameters: {storage: lots}");
    assert_problems(&brought_out, &[(13, "lots")]);
    assert!(run("validate -f -", brought_out).stderr.contains("seen with: Platform acme"));
}

#[test]
fn what_cannot_be_expanded_says_what_it_lacks() {
    let alone = with_platform("").replace(BLUEPRINT, "");
    assert_eq!((run("validate -f -", &alone).code, run("validate --strict -f -", &alone).code), (0, 1));
    let pinned = with_platform("").replace("blueprint: {name: shop", "blueprint: {version: 0.9.0, name: shop");
    let demanding = BLUEPRINT.replace(", default: 1Gi}", "}\n    required: [storage]");
    for (input, phrase) in [(alone, "pass --cluster"), (pinned, "version 0.9.0 of"), (demanding, "add a Platform")] {
        let output = run("render -f -", input);
        assert!(output.code == 2 && output.stdout.is_empty() && output.stderr.contains(phrase), "{}", output.stderr);
    }
}

#[test]
fn patches_need_a_blueprint() {
    let platform = "apiVersion: platform-operator.dev/v1alpha1
kind: Platform
metadata: {name: acme}
spec:
  components: [{name: api, app: {image: shop}}]
  patches: [{component: api, patch: {app: {replicas: 2}}}]
";
    assert_problems(platform, &[(6, "set spec.blueprint")]);
    assert_eq!(run("render -f -", platform).code, 2);
}

#[test]
fn a_rule_of_the_schema_is_enforced_or_refused() {
    let with_rule = |rule: &str, name: &str| {
        let schema = format!(
            "    x-kubernetes-validations: [{{rule: \"{rule}\"}}]\n    properties:\n      name: {{type: string}}"
        );
        with_platform(&format!("parameters: {{name: '{name}'}}")).replace("    properties:", &schema)
    };
    for (rule, name, is_valid) in [
        ("!self.name.contains('__')", "a_b", true),
        ("!self.name.contains('__')", "a__b", false),
        ("self.nmae.size() < 5", "too long", false),
        ("int(self.name) < 5", "4", true),
        ("int(self.name) < 5", "many", false),
        ("self.name.size()", "any", false),
    ] {
        let output = run("validate -f -", with_rule(rule, name));
        assert_eq!(output.code, i32::from(!is_valid), "{rule} with {name}: {}", output.stderr);
    }
}

#[test]
fn a_misspelt_own_kind_is_not_skipped() {
    for kind in ["SHOP", "shop", "Shop.", "Shops"] {
        let input = with_instance("  replicas: 1").replace("kind: Shop\n", &format!("kind: {kind}\n"));
        assert_problems(&input, &[(17, "did you mean `Shop`?")]);
        assert_eq!(run("render -f -", input).code, 2, "{kind}");
    }
    let other_group = with_instance("  replicas: 1").replace("example.com/", "exmaple.com/");
    assert_problems(&other_group, &[(16, "this Shop is skipped")]);
}

#[test]
fn a_null_that_kubectl_would_drop_draws_a_warning() {
    let patch = "patches: [{component: api, patch: {app: {replicas: null}}}]";
    assert_problems(&with_platform(patch), &[(19, "kubectl apply drops this null")]);
    let overridden = |value: &str| {
        let overrides = format!("overrides: {{deployment: {{spec: {{replicas: {value}}}}}}}, app:");
        BLUEPRINT.replace("app:", &overrides)
    };
    assert_problems(&overridden("null"), &[(14, "kubectl apply drops this null")]);
    assert_problems(&overridden("{$patch: delete}"), &[]);
}

#[test]
fn a_blueprint_is_warned_of_a_field_that_has_no_effect() {
    let void = BLUEPRINT.replace("image: shop,", "image: shop, autoscale: {max: 3},");
    let void = void.replace(", replicas: '${params.replicas}'", "");
    assert_problems(&void, &[(14, "this never scales")]);
    assert_eq!(run("validate -f -", void).code, 0);
}
