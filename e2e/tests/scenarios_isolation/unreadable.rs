//! Objects that the API server stores and the controller cannot take in.

use platform_e2e::*;

use crate::support::*;

const API: &str = "platform-operator.dev/v1alpha1";

#[test]
fn an_unreadable_platform_blueprint_or_instance_is_stalled_goes_when_deleted_and_blocks_nothing() {
    let s = Scenario::with().cluster_wide().values("ownKindGroups: [apps.example.org]").start();
    let components = yaml(&format!("[{{name: map, {MAP}}}]"));
    let blueprint = |name: &str, more: Value| {
        let mut spec = json!({"version": "1", "components": components});
        merge(&mut spec, &more);
        s.try_apply(&json!({"apiVersion": API, "kind": "Blueprint", "metadata": {"name": name}, "spec": spec}))
            .unwrap();
    };
    let is_unreadable = |it: &Value| it.is("Stalled") && it.condition("Ready")["reason"] == "Unreadable";

    let p =
        s.platform("p", &format!("components: [{{name: map, {MAP}}}, {{name: kept, deletionPolicy: Retain, {MAP}}}]"));
    p.ready();
    p.edit(&|spec| spec["parameters"] = nested(130));
    assert_mentions(&because(&p, "Unreadable"), &["spec.parameters", "132 levels"]);
    s.platform("other", &format!("components: [{{name: map, {MAP}}}]")).ready();
    assert_mentions(&s.cli("list").ok(), &["cannot be read", "other"]);
    assert_mentions(&s.cli("why p").stdout, &["spec.parameters"]);

    blueprint("unused", json!({}));
    blueprint("deep", json!({"outputs": {"it": nested(130)}}));
    s.wait("Blueprint/unused", &|it| it.is("Ready"));
    assert_mentions(s.wait("Blueprint/deep", &is_unreadable).message(), &["spec.outputs"]);
    for name in ["Blueprint/unused", "Blueprint/deep"] {
        s.delete(name);
        s.gone(name);
    }
    p.delete();
    p.gone();
    assert_eq!(s.names("ConfigMap"), ["other-map", "p-kept"]);

    blueprint("mill", json!({"api": {"group": "apps.example.org", "kind": "Mill"}}));
    let mill = |size| json!({"apiVersion": "apps.example.org/v1alpha1", "kind": "Mill", "metadata": {"name": "m"}, "spec": {"size": size}});
    s.until("the kind to be served", &|| s.try_apply(&mill(json!(1))).is_ok());
    s.wait("Mill/m", &|it| it.is("Ready"));
    s.try_apply(&mill(nested(130))).unwrap();
    s.wait("Mill/m", &is_unreadable);
    assert_eq!(s.get("Platform/m")["spec"]["parameters"], json!({"size": 1}));
    s.delete("Mill/m");
    ["Mill/m", "Platform/m", "ConfigMap/m-map"].into_iter().for_each(|object| s.gone(object));
}

#[test]
fn a_retain_among_unreadable_components_is_not_overlooked() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components: [{name: it, deletionPolicy: Delete, resource: {apiVersion: example.com/v1, kind: Widget}}]",
    );
    p.ready();
    p.edit(&|spec| {
        merge(&mut spec["components"][0], &json!({"deletionPolicy": "Retain", "resource": {"spec": nested(130)}}))
    });
    assert_mentions(&because(&p, "Unreadable"), &["spec.components"]);
    p.delete();
    p.gone();
    assert_eq!(s.names("Widget"), ["p-it"]);
}

#[test]
fn an_unreadable_child_fails_its_own_step_alone_and_can_be_removed() {
    let s = Scenario::start();
    let widget = "deletionPolicy: Delete, resource: {apiVersion: example.com/v1, kind: Widget}";
    let p = s.platform("p", &format!("components: [{{name: a, {widget}}}, {{name: b, {widget}}}]"));
    p.ready();
    let spoil = |name: &str| {
        s.hold(name);
        s.try_send(Verb::Merge, &format!("{name}/status"), &json!({"status": {"report": nested(130)}})).unwrap();
    };
    spoil("Widget/p-a");
    assert_mentions(&because(&p, "Unreadable"), &["a.object", "status.report of Widget p-a"]);
    p.change("b: {resource: {spec: {size: 2}}}");
    p.step("b.object", "Ready");
    assert_eq!(s.get("Widget/p-b")["spec"]["size"], 2);
    p.change("a: null");
    let let_go = |name: &str| {
        s.wait(name, &|widget| widget.at("/metadata/deletionTimestamp").is_string());
        s.release(name);
    };
    let_go("Widget/p-a");
    s.gone("Widget/p-a");
    p.ready();

    spoil("Widget/p-b");
    because(&p, "Unreadable");
    p.delete();
    let_go("Widget/p-b");
    p.gone();
    assert_eq!(s.names("Widget"), [""; 0]);
}

#[test]
fn a_platform_that_reads_too_much_is_stalled_and_can_be_deleted() {
    let s = Scenario::start();
    // Each takes 26 MiB once it is parsed.
    let heavy = json!({"list": vec![json!({"a": 1}); 36_000]});
    for name in ["w0", "w1", "w2", "w3"] {
        s.hold(&format!("Widget/{name}"));
        s.try_apply(
            &json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": heavy}),
        )
        .unwrap();
    }
    let existing = "existing: {apiVersion: example.com/v1, kind: Widget, name: 'w${each}'}";
    let p = s.platform(
        "p",
        &format!("components: [{{name: it, forEach: 'lists.range(4)', {existing}}}, {{name: map, {MAP}}}]"),
    );
    assert_mentions(&because(&p, "Unreadable"), &["80 MiB", "split the Platform"]);
    s.exists("ConfigMap/p-map");
    p.delete();
    p.gone();
    s.gone("ConfigMap/p-map");
}
