//! `status` and `list`.

use platform_e2e::*;

use crate::support::*;

#[test]
fn wait_ends_with_a_code_for_each_outcome() {
    let s = Scenario::start();
    s.hold("Widget/acme-w");
    let p = s.platform("acme", WIDGET);
    p.step("w.object", "Progressing");
    assert_eq!(s.cli("status acme --wait --timeout 1s").code, 3);

    let mut waiting = background(&s, "status acme --wait", "Progressing");
    s.release("Widget/acme-w");
    assert_eq!(exit_code(&mut waiting), Some(0));
    assert!(
        waiting.log().ends_with("acme is Ready (1/1 steps)\n") && !waiting.log().contains('\x1b'),
        "{}",
        waiting.log()
    );
    assert_mentions(&s.cli("status platform/acme").ok(), &["acme  Ready", "1/1 steps ready", "✓ w.object"]);

    // The status still says Ready, of the spec before.
    s.stop_controller();
    p.change("{w: {dependsOn: [nothing]}}");
    assert_eq!(s.cli("status acme --wait --timeout 1s").code, 3);
    s.start_controller();
    let stalled = s.cli("status acme --wait");
    assert_eq!(stalled.code, 1);
    assert_mentions(&stalled.stdout, &["acme is Stalled", "no component `nothing`"]);

    s.hold("Widget/brief-w");
    s.platform("brief", WIDGET).step("w.object", "Progressing");
    let mut waiting = background(&s, "status brief --wait", "Progressing");
    s.delete("Platform/brief");
    s.release("Widget/brief-w");
    assert_eq!(exit_code(&mut waiting), Some(4));

    let elsewhere = s.cli("status acme -n kube-public");
    assert_eq!(elsewhere.code, 2);
    assert_mentions(&elsewhere.stderr, &["no Platform \"acme\" in namespace kube-public", "add -n"]);
}

#[test]
fn list_puts_the_worst_first_and_finds_data_left_behind() {
    let s = Scenario::start();
    s.hold("Widget/b-w");
    let secrets = "components: [{name: key, secret: {keys: {k: {}}}}, {name: old, secret: {keys: {k: {}}}}]";
    let (a, gone) = (s.platform("a", secrets), s.platform("gone", secrets));
    s.platform("b", WIDGET).step("w.object", "Progressing");
    s.platform("c", "components: [{name: x, dependsOn: [z], app: {image: x}}]").stalled();
    a.ready();
    gone.ready();
    gone.delete();
    gone.gone();
    a.change("{old: null}");
    a.step("old.secret", "Retained");

    let fleet = columns(data(&s, "list").items("/items"), &["name", "state"]);
    assert_eq!(fleet, json!([["c", "Stalled"], ["b", "Progressing"], ["a", "Ready"]]));
    s.patch("Platform/b", "metadata: {labels: {tier: gold}}");
    assert_eq!(columns(data(&s, "list -l tier=gold").items("/items"), &["name"]), json!([["b"]]));
    assert_mentions(&s.cli("list -A").ok(), &["NAMESPACE", &s.namespace]);

    // A copy of our label and record, as other operators make, is not ours.
    let metadata = &s.get("Secret/gone-key")["metadata"];
    let metadata = json!({"name": "copy", "labels": metadata["labels"], "annotations": metadata["annotations"]});
    s.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}).to_string());
    let retained = columns(data(&s, "list --retained").items("/items"), &["name", "why"]);
    let gone = "its Platform is gone";
    assert_eq!(retained, json!([["a-old", "removed from the spec"], ["gone-key", gone], ["gone-old", gone]]));
}
