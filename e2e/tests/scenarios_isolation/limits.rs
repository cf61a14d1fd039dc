//! The budget of a pass, and what would run away without a limit.

use platform_e2e::extremes::Shape;
use platform_e2e::*;

use crate::support::*;

#[test]
fn a_platform_past_a_limit_is_refused_by_name_and_nothing_is_written() {
    let s = Scenario::with().flags("--leader-elect").start();
    let cases: [(Shape, &[&str]); 8] = [
        (Shape::RepeatedLiteral, &["spec.components[0]", "48 MiB", "forEach"]),
        (Shape::RepeatedMetadata, &["spec.components[0]", "48 MiB", "commonAnnotations"]),
        (Shape::CostlyRules, &["spec.components[0].", "When", "cost too much"]),
        (Shape::LongMerge, &["spec.components[0].overrides", "too long to merge"]),
        (Shape::ManyExpressions, &["spec.components[0]", "20000 expressions"]),
        (Shape::DeepParameters, &["spec.parameters", "levels deep"]),
        (Shape::ManyOutputs, &["spec.outputs", "etcd has room for"]),
        (Shape::ManyEdges, &["spec.components", "depend on fewer"]),
    ];
    for (shape, phrases) in cases {
        let (p, message) = run(&s, shape);
        assert_mentions(&message, phrases);
        assert!(p.get().is("Stalled"));
        p.delete();
        p.gone();
    }
    s.writes().to_children().filter(&|write| !write.object.starts_with("Lease/")).assert_none();
    assert_eq!(s.controller().exited(), None);
}

#[test]
fn a_platform_within_the_limits_runs() {
    let s = Scenario::start();
    for shape in [Shape::Regex, Shape::Long] {
        run(&s, shape);
    }
}

#[test]
fn a_chain_is_written_in_order_and_stops_at_a_step_that_fails_on_the_way() {
    let s = Scenario::start();
    let spec = |version: u32| {
        let link = |n: usize| {
            let spec = json!({"version": version, "after": n.checked_sub(1).map(|it| format!("${{c{it}.status.observedGeneration}}"))});
            json!({"name": format!("c{n}"), "resource": {"apiVersion": "example.com/v1", "kind": "Widget", "spec": spec}})
        };
        json!({"components": Value::from_iter((0..40).map(link))}).to_string()
    };
    let p = s.platform("p", &spec(1));
    p.ready();
    let writes = s.writes();
    (1..40).for_each(|n| writes.assert_waited(&format!("Widget/p-c{n}"), &[&format!("Widget/p-c{}", n - 1)]));
    assert_eq!(writes.to_children().len(), 40);

    s.hold("Widget/p-c20");
    p.replace(&spec(2));
    s.wait("Widget/p-c20", &|widget| widget["spec"]["version"] == 2);
    s.fail("Widget/p-c3", "broken");
    p.step("c3.object", "Failed");
    s.release("Widget/p-c20");
    p.step("c20.object", "Ready");
    p.step_says("c21.object", "Pending", "c3.object");
    assert_eq!(s.get("Widget/p-c21")["spec"]["version"], 1);
    s.release("Widget/p-c3");
    assert_eq!(p.ready()["status"]["progress"], "40/40");
}

#[test]
fn a_write_loop_is_backed_off_and_named_and_an_edit_ends_it() {
    let s = Scenario::start();
    let (p, message) = run(&s, Shape::SelfFeeding);
    assert_mentions(&message, &["copy.object", "again and again"]);
    assert!(s.writes().to_children().len() < 30, "{}", s.writes());
    p.change("copy: {resource: {data: {seen: once}}}");
    p.ready();
}

#[test]
fn two_platforms_that_feed_each_other_are_backed_off() {
    let s = Scenario::start();
    for name in ["ping-map", "pong-map"] {
        s.apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"));
    }
    let platforms = [("ping", "pong"), ("pong", "ping")].map(|(name, other)| {
        let spec = "components:
            - {name: other, existing: {apiVersion: v1, kind: ConfigMap, name: OTHER-map}}
            - name: map
              adopt: IfPresent
              resource: {apiVersion: v1, kind: ConfigMap, data: {seen: '${other.metadata.resourceVersion}'}}";
        s.platform(name, &spec.replace("OTHER", other))
    });
    s.until("one to back off", &|| platforms.iter().any(|p| p.get().condition("Ready")["reason"] == "WriteLoop"));
    assert!(s.writes().to_children().filter(&|write| write.code < 300).len() < 80, "{}", s.writes());
}

#[test]
fn a_loop_that_names_its_object_anew_each_time_is_backed_off_too() {
    let s = Scenario::start();
    s.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: clock}}");
    let p = s.platform(
        "p",
        &format!(
            "components:
            - {{name: clock, existing: {{apiVersion: v1, kind: ConfigMap, name: clock}}}}
            - {{name: item, forEach: '[clock.metadata.resourceVersion]', {MAP}}}"
        ),
    );
    s.until("the controller to back off", &|| {
        s.patch("ConfigMap/clock", &format!("data: {{now: '{}'}}", s.mark()));
        p.get().condition("Ready")["reason"] == "WriteLoop"
    });
    p.delete();
    p.gone();
    assert_eq!(s.names("ConfigMap"), ["clock"]);
}

#[test]
fn blueprints_cannot_multiply_platforms_or_defaults_without_end() {
    let s = Scenario::with()
        .cluster_wide()
        .values("ownKindGroups: [apps.example.org]")
        .allow("apps.example.org", "Doll")
        .start();
    let (p, message) = run(&s, Shape::SelfContaining);
    assert_mentions(&message, &["3 levels", "contain itself"]);
    assert_eq!(s.names("Platform").len(), 4);
    p.delete();
    s.until("all four to go", &|| s.names("Platform").is_empty());

    assert_mentions(&run(&s, Shape::RepeatedDefault).1, &["spec.parameters", "48 MiB"]);

    let head = "apiVersion: platform-operator.dev/v1alpha1";
    let doll = "apiVersion: apps.example.org/v1alpha1, kind: Doll";
    s.apply(&format!(
        "{{{head}, kind: Blueprint, metadata: {{name: doll}}, spec: {{version: '1', api: {{group: apps.example.org, kind: Doll}},
          components: [{{name: inner, forEach: 'lists.range(params.count)', resource: {{{doll}, spec: {{count: '${{params.next}}', next: '${{params.next}}'}}}}}}]}}}}"
    ));
    for (name, counts, limit) in
        [("deep", "count: 1, next: 1", "3 levels"), ("wide", "count: 3, next: 400", "1000 nested")]
    {
        let instance = yaml(&format!("{{{doll}, metadata: {{name: {name}}}, spec: {{{counts}}}}}"));
        s.until("the kind to be served", &|| s.try_apply(&instance).is_ok());
        s.wait(&format!("Doll/{name}"), &|it| it.is("Stalled") && it.message().contains(limit));
    }
    assert_eq!(s.names("Doll").len(), 4 + 4);
}

#[test]
fn with_no_room_in_the_caches_everything_is_fetched_and_a_settled_platform_still_costs_nothing() {
    let s = Scenario::with().flags("--cache-size=0").start();
    let p = s.example("shop.yaml");
    p.ready();
    s.quiet();
    p.set("deletionPolicy: Delete");
    p.delete();
    p.gone();
    assert_eq!(s.names("Deployment"), [""; 0]);
}
