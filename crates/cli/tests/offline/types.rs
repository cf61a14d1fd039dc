//! ComponentTypes, and the commands at the size of a whole product, with no cluster.

use serde_json::Value;

use crate::support::*;

/// A type whose component is on line 8.
fn type_(name: &str, component: &str) -> String {
    format!(
        "apiVersion: platform-operator.dev/v1alpha1
kind: ComponentType
metadata: {{name: {name}}}
spec:
  type: {name}
  version: 1.0.0
  components:
  - {component}
  schema: {{type: object, properties: {{size: {{type: string, default: 1Gi}}}}}}
  outputs: {{host: here}}
---
"
    )
}

/// A Platform whose components start on its line 6.
fn platform(components: &[&str]) -> String {
    let head = "apiVersion: platform-operator.dev/v1alpha1\nkind: Platform\nmetadata: {name: p}\nspec:\n  components:";
    format!("{head}\n  - {}\n", components.join("\n  - "))
}

fn report(arguments: &str, input: &str) -> Value {
    let output = run(arguments, input);
    serde_json::from_str(&output.stdout).expect(&output.stderr)
}

const DISK: &str = "{name: disk, app: {image: a, volumes: [{path: /data, size: '${params.size}'}]}}";

#[test]
fn an_error_in_a_type_points_at_its_line_and_at_each_use() {
    let outer = type_("outer", "{name: it, use: {type: inner, version: 1.0.0, with: {size: '${params.size}'}}}");
    let user = platform(&["{name: a, use: {type: outer, version: 1.0.0, with: {size: lots}}}"]);
    let found = report("validate -f - -o json", &(type_("inner", DISK) + &outer + &user));
    let [problem] = &found["problems"].as_array().unwrap()[..] else { panic!("{found:#}") };
    assert_eq!([&problem["line"], &problem["usedAt"][0]["line"], &problem["usedAt"][1]["line"]], [8, 19, 28]);
}

#[test]
fn a_bad_use_names_its_field_and_the_fix() {
    for (component, phrase) in [
        ("{name: a, use: {type: dsik, version: 1.0.0}}", "did you mean `disk`"),
        ("{name: a, use: {type: disk, version: 2.0.0}}", "use 1.0.0"),
        ("{name: a, use: {type: disk, version: '${params.v}'}}", "write the version out"),
        ("{name: a, use: {type: disk, version: 1.0.0, with: {sise: 1Gi}}}", "`size`"),
        ("{name: a, use: {type: disk, version: 1.0.0, with: {size: [1]}}}", "string"),
        ("{name: a, readyWhen: 'true', use: {type: disk, version: 1.0.0}}", "inside the type"),
        ("{name: a, overrides: {disk.deploy: {}}, use: {type: disk, version: 1.0.0}}", "deployment"),
    ] {
        assert_problems(&(type_("disk", DISK) + &platform(&[component])), &[(17, phrase)]);
    }
    let reader = ["{name: a, use: {type: disk, version: 1.0.0}}", "{name: b, app: {image: '${a.hots}'}}"];
    assert_problems(&(type_("disk", DISK) + &platform(&reader)), &[(18, "did you mean `host`")]);
}

#[test]
fn types_that_nest_too_deep_or_multiply_are_refused() {
    let uses = |name: &str, level: usize| format!("{{name: {name}, use: {{type: t{level}, version: 1.0.0}}}}");
    let tower = |height: usize, width: usize| {
        let floor = |level| Vec::from_iter((0..width).map(|at| uses(&format!("c{at}"), level))).join("\n  - ");
        let types: String = (1..height).map(|level| type_(&format!("t{level}"), &floor(level - 1))).collect();
        run("validate -f -", type_("t0", DISK) + &types + &platform(&[&uses("top", height - 1)]))
    };
    assert_eq!(tower(8, 1).code, 0);
    for (output, phrase) in [(tower(9, 1), "more than 8 types"), (tower(8, 20), "5000")] {
        assert!(output.code == 1 && (output.stdout + &output.stderr).contains(phrase), "{phrase}");
    }
}

#[test]
fn one_run_gives_the_errors_of_every_stage() {
    let components = [
        "{name: a, app: {image: '${nobody.host}', port: 80}}",
        "{name: b, app: {image: a, env: {A: '${a.host}'}}}",
        "{name: c, dependsOn: [b], app: {image: 'two words'}}",
        "{name: d, job: {image: a, files: {relative: text, /b: {content: a, mode: rw}}}}",
        "{name: e, secret: {keys: {k: {format: RSA, bits: 7}}}}",
    ];
    let expected = [(6, "nobody"), (8, "write an image"), (9, "absolute path"), (9, "octal"), (10, "2048")];
    assert_problems(&platform(&components), &expected);
    let blueprint = platform(&components).replace("kind: Platform", "kind: Blueprint") + "  version: 1.0.0\n";
    assert_problems(&blueprint, &expected);
}

#[test]
fn the_products_are_valid_and_have_no_escape_hatch() {
    ok("validate --strict -f examples/products -f examples/forum.yaml", "");
    for product in ["mastodon", "sentry", "miniflux", "redis"] {
        let file = format!("{}/../../examples/products/{product}.yaml", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(file).unwrap();
        assert!(!text.contains(" overrides:") && !text.contains(" resource:"), "{product}");
    }
}

#[test]
fn what_init_prints_for_a_type_or_a_blueprint_is_valid() {
    for start in ["--type redis", "--type redis@1.0.0", "--blueprint mastodon", "--blueprint sentry"] {
        let printed = ok(&format!("init fresh {start} -f examples/products"), "");
        assert!(printed.contains(start.rsplit(' ').next().unwrap().split('@').next().unwrap()), "{printed}");
        ok("validate -f examples/products -f -", printed);
    }
    assert!(run("init fresh --type reddis -f examples/products", "").stderr.contains("redis"));
}

#[test]
fn images_include_those_of_types_and_name_what_is_not_known() {
    let found = report("render --images -o json -f examples/products/redis.yaml -f examples/products/sentry.yaml", "");
    assert!(found["images"].to_string().contains("valkey/valkey:8.1-alpine"), "{found:#}");
    let unknown = found["unknown"].to_string();
    assert!(
        unknown.contains("Kafka") && unknown.contains("CloudNativePG") && unknown.contains("--cluster"),
        "{unknown}"
    );
}

#[test]
fn a_bad_secret_file_or_role_names_its_field_and_the_fix() {
    for (component, phrase) in [
        ("{name: a, secret: {keys: {k: {format: hex}}}}", "Hex"),
        ("{name: a, secret: {keys: {k: {}}, templates: {k: text}}}", "choose another"),
        ("{name: a, secret: {keys: {k: {}}, templates: {t: '${self.j}'}}}", "did you mean `k`"),
        ("{name: a, app: {image: a, files: {/a: {content: a, mode: 440}}}}", "in quotes"),
        ("{name: a, job: {image: a, run: EveryRevision, runKey: one}}", "leave out run"),
        ("{name: a, postgres: {storage: 1Gi, roles: [{name: postgres}]}}", "keeps this name"),
        ("{name: a, postgres: {storage: 1Gi, databases: [{name: x, extensions: [{nam: a}]}]}}", "pg_trgm"),
    ] {
        assert_problems(&platform(&[component]), &[(6, phrase)]);
    }
    let database = "{name: db, postgres: {storage: 1Gi, databases: [{name: x, owner: nobody}]}}";
    let reader = |output| format!("{{name: web, app: {{image: a, env: {{A: '${{db.databases.x.{output}}}'}}}}}}");
    assert_problems(&platform(&[database, &reader("uri")]), &[(6, "add its owner")]);
    assert_problems(&platform(&[database, &reader("database")]), &[(6, "nothing makes the role")]);
}
