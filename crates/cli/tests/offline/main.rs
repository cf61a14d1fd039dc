//! The commands that need no cluster, run as a user runs them.

mod blueprints;
mod manual;
mod rules;
mod support;
mod types;

use std::io::Write;

use serde_json::{Value, json};

use self::support::*;

const SHOP: &str = include_str!("../../../../examples/shop.yaml");
const HEAD: &str =
    "apiVersion: platform-operator.dev/v1alpha1\nkind: Platform\nmetadata: {name: acme}\nspec:\n  components:\n";

const WIDGET_CRD: &str = "
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, required: [colour], properties: {colour: {type: string}, size: {type: integer}}}
          status: {type: object, properties: {address: {type: string}}}
";

#[test]
fn the_examples_and_everything_init_prints_are_valid() {
    assert!(ok("validate -f examples", "").contains("acme is valid: 5 components, 12 steps"));
    for arguments in ["init", "init no -n 123 --with postgres --image 1.10", "init --with kafka,migration"] {
        assert_problems(&ok(arguments, ""), &[]);
    }
    assert_eq!(run("init Acme", "").code, 2);
}

#[test]
fn validate_shows_every_error_at_once() {
    let components = "  - name: db
    postgres: {storage: 5GB, instances: '2'}
  - name: api
    replicas: 2
    app:
      imgae: shop:1
      env:
        A: ${db.hots}
        B: ${HOME}
        C: ${size(db.password)}
  - {name: a, dependsOn: [b], job: {image: x}}
  - {name: b, dependsOn: [a], job: {image: x}}
  - {name: empty}
";
    let expected = [
        (7, "a quantity such as 10Gi"),
        (7, "take away the quotes"),
        (9, "belongs under `app`"),
        (11, "did you mean `image`?"),
        (13, "did you mean `host`?"),
        (14, "$${HOME}"),
        (15, "is secret"),
        (16, "a -> b -> a"),
        (18, "exactly one of"),
    ];
    assert_problems(&format!("{HEAD}{components}"), &expected);
    let shown = run("validate -f -", format!("{HEAD}{components}")).stderr;
    assert!(shown.contains("<stdin>:11:7") && shown.contains("11 |       imgae: shop:1\n   |       ^^^^^"), "{shown}");
}

#[test]
fn validate_checks_the_envelope() {
    let valid = format!("{HEAD}  - {{name: web, app: {{image: x}}}}\n");
    assert_problems(&valid.replace("v1alpha1", "v1"), &[(1, "no such version")]);
    assert_problems(&valid.replace("kind: Platform", "kind: Platfrom"), &[(2, "did you mean `Platform`?")]);
    assert_problems(&valid.replace("name: acme", "name: acme, labels: {v: 1}"), &[(3, "quotes")]);
    assert_problems(&format!("{valid}---\n{valid}"), &[(10, "another Platform")]);
    assert_problems(&valid.replace("image: x", "image: x, env: {V: 1.10}"), &[(6, "YAML reads 1.10 as 1.1")]);
    assert_eq!(run("validate -f -", "apiVersion: v1\nkind: Service\n").code, 2);
}

#[test]
fn crds_check_bodies_and_references() {
    let platform = |spec: &str, field: &str| {
        let widget = format!("  - name: w\n    resource: {{apiVersion: example.com/v1, kind: Widget, spec: {spec}}}\n");
        format!("{HEAD}{widget}  - {{name: web, app: {{image: x, env: {{A: '${{w.status.{field}}}'}}}}}}\n{WIDGET_CRD}")
    };
    let errors = |input: String| run("validate -f -", input).stderr;
    assert!(errors(platform("{color: red, size: big}", "address")).contains("did you mean `colour`?"));
    assert!(errors(platform("{color: red, size: big}", "address")).contains("must be a whole number"));
    assert!(errors(platform("{colour: red}", "adress")).contains("did you mean `address`?"));
    ok("validate -f -", platform("{colour: red}", "address"));
}

#[test]
fn every_spelling_of_a_file_renders_the_same() {
    let expected = ok("render -f -", SHOP);
    let value: Value = serde_saphyr::from_str(SHOP).unwrap();
    let other = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "acme"}});
    let windows = format!("\u{feff}{}", SHOP.replace('\n', "\r\n"));
    for variant in [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
        format!("---\n{other}\n---\n{SHOP}---\n").into(),
        format!("{other:#}\n{value:#}").into(),
        json!({"apiVersion": "v1", "kind": "List", "items": [other, value]}).to_string().into(),
    ] {
        assert_eq!(ok("render -f -", variant), expected);
    }
}

#[test]
fn env_takes_numbers_booleans_and_merge_keys() {
    let components = "  - {name: a, job: {image: x, env: &env {PORT: 8080, DEBUG: true}}}
  - {name: b, job: {image: x, env: {<<: *env, PORT: 9090}}}";
    let list: Value = serde_json::from_str(&ok("render -f - -o json", format!("{HEAD}{components}"))).unwrap();
    let env = &list["items"][1]["spec"]["template"]["spec"]["containers"][0]["env"];
    assert_eq!(*env, json!([{"name": "DEBUG", "value": "true"}, {"name": "PORT", "value": "9090"}]));
}

#[test]
fn images_are_listed_once_and_the_gaps_named() {
    let output = run("render --images -f -", SHOP);
    assert_eq!(output.stdout, "registry.example.com/shop:1.4.0\n");
    assert!(output.stderr.contains("CloudNativePG") && output.stderr.contains("Strimzi"), "{}", output.stderr);
}

#[test]
fn graphs_show_the_order() {
    let graph: Value = serde_json::from_str(&ok("graph -f - -o json", SHOP)).unwrap();
    let components = graph["items"][0]["components"].as_array().unwrap();
    let waves: Value = components.iter().map(|it| json!([it["name"], it["wave"]])).collect();
    assert_eq!(waves, json!([["db", 1], ["events", 1], ["migrate", 2], ["api", 3], ["worker", 4]]));
    assert!(ok("graph -f -", SHOP).contains("migrate (job) ← db"));
    assert!(ok("graph -f - -o mermaid", SHOP).contains("p0c0 --> p0c2"));
    assert!(ok("graph -f - -o dot", SHOP).contains("[ltail=cluster_p0c0, lhead=cluster_p0c2]"));
}

#[test]
fn a_file_cannot_write_to_the_terminal() {
    for field in ["\"\\e[2J\\u009b\"", "\x1b[2J"] {
        let output = run("validate -f -", format!("{HEAD}  - {{name: a, {field}: 1, app: {{image: x}}}}"));
        assert_eq!(output.code, 1);
        assert!(!output.stderr.contains(|c: char| c.is_control() && c != '\n'), "{:?}", output.stderr);
    }
}

#[test]
fn an_oversized_file_is_refused() {
    let output = run("validate -f -", vec![b'#'; 17 << 20]);
    assert!(output.code == 2 && output.stderr.contains("larger than 16 MiB"), "{}", output.stderr);
}

#[test]
fn a_closed_pipe_is_quiet() {
    let mut child = command("render -f -").spawn().unwrap();
    drop(child.stdout.take());
    child.stdin.take().unwrap().write_all(SHOP.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr.len()), (Some(141), 0));
}
