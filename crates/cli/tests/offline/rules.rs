//! `rule show`, `rule test`, and what `validate` says about rules.

use serde_json::Value;

use crate::support::*;

const EXAMPLE: &str = include_str!("../../../../examples/kind-rule.yaml");
const RULE: &str = "apiVersion: platform-operator.dev/v1alpha1\nkind: KindRule\nmetadata: {name: widgets}\nspec:\n";

fn widget(name: &str, expected: &str, status: &str) -> String {
    let metadata = format!("{{name: {name}, annotations: {{platform-operator.dev/expect: {expected}}}}}");
    format!(
        "---\n{{apiVersion: example.com/v1, kind: Widget, metadata: {metadata}, spec: {{version: b}}, status: {status}}}\n"
    )
}

fn example_rule() -> &'static str {
    EXAMPLE.split("---").next().unwrap()
}

#[test]
fn rule_test_names_the_clause_and_holds_objects_to_their_expectations() {
    let cases =
        widget("new", "Progressing", "null") + &widget("upgrading", "Progressing", "{phase: Running, version: a}");
    let shown = ok("rule test -f -", example_rule().to_owned() + &cases);
    let manual = include_str!("../../../../docs/cli.md");
    assert!(manual.contains(&shown[shown.find("Progressing upgrading").unwrap()..]), "{shown}");

    let failing = run("rule test -f - -o json", example_rule().to_owned() + &widget("bad", "Ready", "{phase: Error}"));
    let report: Value = serde_json::from_str(&failing.stdout).unwrap();
    assert_eq!((failing.code, &report["items"][0]["verdict"]), (1, &"Failed".into()));
    assert_eq!(report["items"][0]["clause"], "failedWhen is true: self.status.phase == 'Error'");

    let unverified = ok("rule test -f -", widget("odd", "Unverified", "{phase: \"\\e[2JBlue\"}"));
    assert!(unverified.contains("the generic rule") && !unverified.contains('\x1b'), "{unverified}");
    for (input, phrase) in [
        (example_rule(), "no object to judge"),
        (&example_rule().replace("KindRule", "Kindrule"), "a rule is a KindRule"),
        ("status: {}", "not a Kubernetes object"),
    ] {
        let output = run("rule test -f -", input);
        assert!(output.code == 2 && output.stderr.contains(phrase), "{}", output.stderr);
    }
}

#[test]
fn the_catalog_passes_as_files_too() {
    ok("rule test -f crates/engine/src/operators/catalog", "");
}

#[test]
fn rule_show_prints_what_can_be_applied() {
    for (kind, phrases) in [
        ("certificate", &["judged by catalog rule cert-manager", "cert-manager/cert-manager v1.", "readyWhen"][..]),
        ("Queue.rabbitmq.com", &["judged by catalog rule rabbitmq-topology", "rabbitmq-queues adds to that"]),
        ("Bucket.s3.services.k8s.aws", &["judged by catalog rule aws"]),
        ("Gadget.example.com", &["judged by the generic rule", "# A draft", "- Gadget.example.com"]),
        ("widget -f examples/kind-rule.yaml", &["Widget.example.com is judged by KindRule widgets"]),
    ] {
        let shown = ok(&format!("rule show --offline {kind}"), "");
        assert!(phrases.iter().all(|phrase| shown.contains(phrase)), "{shown}");
        ok("validate --strict -f -", shown);
    }
    let alone = run("rule show Cluster.postgresql.cnpg.io", "");
    assert!(alone.stdout.contains("the built-in proof") && alone.stderr.contains("KindRules are left out"));
    assert!(run("rule show --offline Certificat", "").stderr.contains("Certificate"));
}

#[test]
fn validate_finds_broken_rules_and_kinds_that_have_none() {
    let example = EXAMPLE.replace("  unverified: Wait\n", "  serviceAccountName: deployer\n");
    assert_problems(&example, &[]);
    let platform = example.split("---\n").nth(1).unwrap();
    assert_problems(platform, &[(11, "write a KindRule with `kinds: [Widget.example.com]`")]);
    assert_problems(
        &platform.replace("      resource:", "      readyWhen: has(self.status.url)\n      resource:"),
        &[],
    );
    let blueprint =
        platform.replace("kind: Platform", "kind: Blueprint").replace("serviceAccountName: deployer", "version: 1.0.0");
    assert_problems(&blueprint, &[(11, "Widget.example.com may be unverified")]);
    ok("validate -f -", platform);

    let rule = |fields: &str| format!("{RULE}  kinds: [Widget.example.com]\n  {fields}\n");
    assert_problems(&rule("readyWhen: status.ready"), &[(6, "there is no variable `status`")]);
    assert_problems(&rule("readywhen: 'true'"), &[(6, "readyWhen")]);
    let twice = rule("statusless: true") + "---\n" + &rule("statusless: true").replace("widgets", "zwei");
    assert_problems(&twice, &[(12, "KindRule widgets decides for Widget.example.com too")]);
}
