//! A status fits whatever the texts in it, and one that cannot be stored does not go unnoticed.

use platform_e2e::*;

use crate::support::*;

#[test]
fn messages_are_shortened_to_fit_beside_a_large_spec() {
    let s = Scenario::with().allow("fits.example.org", "Gauge").start();
    s.create_crd("fits.example.org", "Gauge");
    let item = json!({"name": "it", "forEach": "lists.range(60)", "resource": {"apiVersion": "fits.example.org/v1", "kind": "Gauge"}});
    let p =
        s.platform("p", &json!({"parameters": {"unused": "x".repeat(1_200_000)}, "components": [item]}).to_string());
    // The API server stores each `<` as six bytes.
    let stalled = json!({"type": "Stalled", "status": "True", "reason": "Broken", "message": "<".repeat(2000)});
    s.until("all objects to exist", &|| s.names("Gauge").len() == 60);
    s.stop_controller();
    for name in s.names("Gauge") {
        s.set_status(&format!("Gauge/{name}"), &json!({"observedGeneration": 1, "conditions": [stalled]}).to_string());
    }
    s.start_controller();
    p.annotate("retry", &"7".repeat(100_000));
    let all_failed =
        |it: &Value| it.items("/status/steps").iter().filter(|step| step["phase"] == "Failed").count() == 60;
    let platform = p.wait("all steps to fail", &|it| all_failed(it) && it.text("/status/lastHandledRetry").len() == 16);
    assert_eq!(platform.condition("Ready")["reason"], "Broken");
    assert!(
        platform
            .items("/status/steps")
            .iter()
            .all(|step| step.message().starts_with("<<<") && step.message().len() <= 256)
    );
}

#[test]
fn a_refused_write_to_the_platform_shows_in_status_or_else_in_an_event() {
    let s = Scenario::start();
    let rule = |resource: &str| {
        format!(
            "{{apiGroups: [platform-operator.dev], apiVersions: ['*'], operations: [UPDATE], resources: [{resource}]}}"
        )
    };
    let spec = format!("components: [{{name: map, {MAP}}}]");

    let policy =
        s.admit_only(&rule("platforms"), "{expression: '!has(object.metadata.finalizers)', message: no finalizers}");
    let p = s.platform("p", &spec);
    assert_mentions(&because(&p, "CannotStore"), &["no finalizers"]);
    s.writes().to_children().assert_none();
    policy.lift();
    p.annotate("retry", "1");
    p.ready();

    let _policy = s.admit_only(&rule("platforms/status"), "{expression: 'false', message: no status}");
    s.platform("q", &spec).event(&["Warning CannotStore", "no status"]);
}

#[test]
fn a_blueprint_whose_status_is_refused_gets_an_event() {
    let s = Scenario::with().cluster_wide().start();
    let rule = "{apiGroups: [platform-operator.dev], apiVersions: ['*'], operations: [UPDATE], resources: [blueprints/status]}";
    let _policy = s.admit_only(rule, "{expression: 'false', message: no status}");
    let head = "apiVersion: platform-operator.dev/v1alpha1, kind: Blueprint, metadata: {name: b}";
    s.apply(&format!("{{{head}, spec: {{version: '1', components: [{{name: map, {MAP}}}]}}}}"));
    let tells = |event: &Value| event["reason"] == "CannotStore" && event.text("/message").contains("no status");
    s.until("the Event", &|| s.plane.api.list("default", "Event").unwrap().0.iter().any(tells));
}
