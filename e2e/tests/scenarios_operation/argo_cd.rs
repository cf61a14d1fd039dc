//! Argo CD's health checks, run by plain Lua on statuses that the controller wrote.

use platform_e2e::process::Output;
use platform_e2e::*;

fn lua(value: &Value) -> String {
    let table = |fields: Vec<String>| format!("{{{}}}", fields.join(","));
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => format!("{text:?}"),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(fields) => table(fields.iter().map(|(key, value)| format!("[{key:?}]={}", lua(value))).collect()),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

fn health(s: &Scenario, object: &Value) -> String {
    let file = if object["kind"] == "Blueprint" { "blueprint_health" } else { "health" };
    let script = format!(
        "local health = loadfile('deploy/argocd/{file}.lua', 't', {{obj = {}, ipairs = ipairs}})()
         io.write(health.status, ': ', health.message)",
        lua(object)
    );
    Output::of(s.command("lua").args(["-e", &script])).expect("cannot run lua").ok()
}

#[test]
fn health_follows_a_platform_through_its_life() {
    let s = Scenario::with().stopped().start();
    s.hold("Widget/p-w");
    let p = s.platform("p", "components: [{name: w, resource: {apiVersion: example.com/v1, kind: Widget}}]");
    assert_mentions(&health(&s, &p.get()), &["Progressing: Waiting for the controller"]);
    s.start_controller();
    p.step("w.object", "Progressing");
    assert_mentions(&health(&s, &p.get()), &["Progressing: w.object"]);
    s.release("Widget/p-w");
    p.ready();
    assert_mentions(&health(&s, &p.get()), &["Healthy"]);

    p.change("next: {approval: Required, resource: {apiVersion: v1, kind: ConfigMap}}");
    p.step("next.object", "AwaitingApproval");
    assert_mentions(&health(&s, &p.get()), &["Suspended: next.object"]);
    p.change("next: {dependsOn: [nothing]}");
    p.wait("the mistake to show", &|platform| platform.message().contains("nothing"));
    assert_mentions(&health(&s, &p.get()), &["Degraded: spec.components[1]"]);
}

#[test]
fn health_follows_a_blueprint_through_its_rollouts() {
    // Blueprints need a controller for all namespaces. As a shard, it leaves the other scenarios alone.
    let s = Scenario::with().values("watchNamespaces: []").flags("--watch-label-selector=shard=argo").start();
    let apply = |kind: &str, spec: &str| {
        let head = "apiVersion: platform-operator.dev/v1alpha1, metadata: {name: argo, labels: {shard: argo}}";
        s.apply(&format!("{{{head}, kind: {kind}, spec: {{{spec}}}}}"));
    };
    let release = |version: &str, component: &str, rest: &str| {
        let widget = format!("{{apiVersion: example.com/v1, kind: Widget, spec: {{version: {version}}}}}");
        apply(
            "Blueprint",
            &format!("version: {version}, components: [{{name: w, resource: {widget}, {component}}}], {rest}"),
        );
    };
    let turns = |expected: &str, reason: &str| {
        let blueprint = s.wait("Blueprint/argo", &|it| {
            it.int("/status/observedGeneration") == it.generation() && it.condition("Ready")["reason"] == reason
        });
        assert_mentions(&health(&s, &blueprint), &[expected]);
    };
    release("1.0.0", "", "");
    apply("Platform", "blueprint: {name: argo}");
    s.existing_platform("argo").ready();
    let settled = s.wait("Blueprint/argo", &|it| it.is("Ready") && it["status"]["progress"] == "1/1");
    assert_mentions(&health(&s, &settled), &["Healthy"]);

    release("1.1.0", "", "rollout: {paused: true}");
    turns("Suspended", "Paused");
    release("1.1.1", "", "rollout: {waves: [{name: gated, approval: Required}]}");
    turns("Suspended", "AwaitingApproval");
    release("1.2.0", "failedWhen: 'true'", "");
    turns("Degraded", "Halted");
}
