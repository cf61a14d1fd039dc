//! KindRules in the controller and in the plugin. Each scenario has a kind of its own, whose status it writes itself.

use platform_e2e::*;

use crate::support::*;

const RUNNING: &str = "readyWhen: \"self.status.phase == 'Blue' && self.status.size == self.spec.size\"";

fn start(kind: &str) -> Scenario {
    let s = Scenario::with().allow("example.org", kind).start();
    s.create_crd("example.org", kind);
    s
}

fn rule(s: &Scenario, kind: &str, fields: &str) -> String {
    let spec = yaml(&format!("{{kinds: [{kind}.example.org], {fields}}}"));
    let metadata = json!({"name": s.namespace});
    json!({"apiVersion": "platform-operator.dev/v1alpha1", "kind": "KindRule", "metadata": metadata, "spec": spec})
        .to_string()
}

fn components(kind: &str, size: &str) -> String {
    format!(
        "[{{name: db, resource: {{apiVersion: example.org/v1, kind: {kind}, spec: {{size: {size}}}}}}},
          {{name: map, dependsOn: [db], resource: {{apiVersion: v1, kind: ConfigMap, data: {{size: {size}}}}}}}]"
    )
}

fn report(s: &Scenario, object: &str, status: &str) {
    s.exists(object);
    s.set_status(object, status);
}

#[test]
fn the_example_works_as_it_is_written() {
    let s = Scenario::with().cluster_wide().start();
    s.hold("Widget/acme-index");
    let p = s.example("kind-rule.yaml");
    s.wait("KindRule/widgets", &|rule| rule.is("Ready") && rule.int("/status/observedGeneration") == 1);
    report(&s, "Widget/acme-index", "{phase: Error, detail: no disk}");
    p.step_says("index.object", "Failed", "no disk");
    report(&s, "Widget/acme-index", "{phase: Running, version: '1', detail: null}");
    p.step_says("index.object", "Progressing", "self.status.version == self.spec.version");
    assert!(s.find("Deployment/acme-web").is_none());
    report(&s, "Widget/acme-index", "version: '2'");
    assert_eq!(p.ready().message(), "3 steps are ready");

    let mark = s.quiet();
    s.kill_controller();
    p.change("{index: {resource: {spec: {storage: {size: 4Gi}}}}, web: {app: {image: 'nginx:1.28'}}}");
    s.start_controller();
    assert_mentions(&p.stalled(), &["spec.storage.size cannot shrink from 5Gi to 4Gi", "KindRule widgets"]);
    s.writes().since(mark).to_children().assert_none();
}

#[test]
fn an_unverified_step_is_named_until_a_rule_covers_it() {
    let s = start("Gauge");
    let file = manifest(&s, &components("Gauge", "1Gi"));
    let advice = "write a KindRule with `kinds: [Gauge.example.org]`";
    assert_mentions(
        &s.cli(&format!("plan -f {file}")).stdout,
        &["db.object: Gauge.example.org may be unverified", advice],
    );
    s.kubectl(&format!("apply -f {file}")).ok();
    report(&s, "Gauge/acme-db", "{phase: Blue, size: 1Gi}");
    let p = s.existing_platform("acme");
    let ready = p.ready();
    assert_eq!(ready.message(), "2 steps are ready, 1 unverified");
    assert_eq!(ready.condition("db/Ready")["reason"], "Unverified");

    assert_mentions(&s.cli("status acme").ok(), &["Unverified: db.object", advice]);
    assert_mentions(&s.cli(&format!("plan -f {file}")).stdout, &["is unverified: status.phase is Blue", advice]);
    assert_mentions(&s.cli("doctor").stdout, &["no rule covers Gauge.example.org"]);
    assert_mentions(&s.cli("validate --strict acme").stderr, &["is unverified", advice]);
    assert_mentions(&s.cli("rule test gauges").ok(), &["Unverified", "acme-db", "the generic rule"]);

    let draft = s.file("rule.yaml", &s.cli("rule show gauge").ok());
    assert_eq!(data(&s, &format!("rule test Gauge.example.org/acme-db -f {draft}"))["items"][0]["verdict"], "Ready");
    s.kubectl(&format!("apply -f {draft}")).ok();
    p.wait("a verified step", &|it| it.message() == "2 steps are ready");
    assert!(!s.cli("validate --strict acme").stderr.contains("unverified"));
    assert!(!s.cli("doctor").stdout.contains("Gauge"));
}

#[test]
fn a_change_to_a_rule_takes_effect_at_once_and_rewrites_nothing() {
    let s = start("Lever");
    s.apply(&rule(&s, "Lever", RUNNING));
    let p = s.platform("acme", &format!("{{unverified: Wait, components: {}}}", components("Lever", "1Gi")));
    report(&s, "Lever/acme-db", "{phase: Blue, size: 1Gi}");
    p.ready();
    let mark = s.quiet();

    for (fields, phase, phrase) in [
        ("readyWhen: self.status.phase == 'Green'", "Degraded", "readyWhen is false"),
        ("readyWhen: 'self.status.phase =='", "Degraded", "is broken: spec.readyWhen"),
        ("statusless: true", "Ready", "Exists"),
        ("readyWhen: self.status.size > 1", "Degraded", "is broken: spec.readyWhen"),
        ("failedWhen: self.status.phase == 'Blue'", "Failed", "failedWhen is true"),
        (RUNNING, "Ready", "a stale status cannot be ruled out"),
    ] {
        s.apply(&rule(&s, "Lever", fields));
        p.step_says("db.object", phase, phrase);
    }
    s.delete(&format!("KindRule/{}", s.namespace));
    p.step_says("db.object", "Degraded", "waiting for a KindRule for Lever.example.org");
    s.writes().since(mark).to_children().assert_none();

    p.delete();
    p.gone();
}

#[test]
fn a_rule_orders_an_edit_refuses_another_and_leads_to_the_pods() {
    let s = start("Crank");
    let fields = format!("{RUNNING}, growOnly: [spec.size], pods: {{crank: '${{self.metadata.name}}'}}");
    s.apply(&rule(&s, "Crank", &fields));
    let p = s.platform("acme", &format!("{{components: {}}}", components("Crank", "2Gi")));
    report(&s, "Crank/acme-db", "{phase: Blue, size: 2Gi}");
    p.ready();

    let plan = s.cli(&format!("plan -f {}", manifest(&s, &components("Crank", "1Gi"))));
    assert!(plan.code == 2 && plan.stdout.contains("spec.size cannot shrink from 2Gi to 1Gi"), "{}", plan.stdout);

    p.replace(&format!("{{components: {}}}", components("Crank", "3Gi")));
    let pod = "spec: {containers: [{name: main, image: 'crank:missing'}]}";
    s.apply(&format!("{{apiVersion: v1, kind: Pod, metadata: {{name: crank-0, labels: {{crank: acme-db}}}}, {pod}}}"));
    explains(&s, "acme", "cannot pull image crank:missing", &["Crank acme-db → Pod crank-0"]);
    assert_eq!(s.get("ConfigMap/acme-map")["data"]["size"], "2Gi");
    report(&s, "Crank/acme-db", "size: 3Gi");
    p.ready();
    assert_eq!(s.get("ConfigMap/acme-map")["data"]["size"], "3Gi");
}

#[test]
fn a_rule_reaches_every_item_and_every_existing_object_of_a_large_platform() {
    let s = start("Dial");
    s.apply("{apiVersion: example.org/v1, kind: Dial, metadata: {name: theirs}}");
    let maps =
        (0..32).map(|n| format!("{{name: m{n}, dependsOn: [dials], resource: {{apiVersion: v1, kind: ConfigMap}}}}"));
    let p = s.platform(
        "acme",
        &format!(
            "{{unverified: Wait, components: [
               {{name: theirs, existing: {{apiVersion: example.org/v1, kind: Dial, name: theirs}}}},
               {{name: spare, when: 'false', resource: {{apiVersion: example.org/v1, kind: Dial}}}},
               {{name: dials, dependsOn: [theirs, spare], forEach: [a, b],
                 resource: {{apiVersion: example.org/v1, kind: Dial}}}},
               {}]}}",
            Vec::from_iter(maps).join(", ")
        ),
    );
    p.step_says("theirs.object", "Progressing", "first status");
    s.apply(&rule(&s, "Dial", "statusless: true"));
    assert_eq!(p.ready().message(), "35 steps are ready");
}
