//! The commands that change a Platform.

use platform_e2e::*;

use crate::support::*;

#[test]
fn approve_lets_through_only_what_is_named() {
    let s = Scenario::start();
    let map = "resource: {apiVersion: v1, kind: ConfigMap}";
    s.hold("Widget/acme-w");
    let p = s.platform("acme", WIDGET);
    p.change(&format!(
        "{{a: {{approval: Required, {map}}}, b: {{approval: Required, {map}}}, c: {{dependsOn: [w], {map}}}}}"
    ));
    p.step("a.object", "AwaitingApproval");
    p.step("b.object", "AwaitingApproval");
    assert_mentions(&s.cli("why acme").ok(), &["a.object: ApprovalRequired", "kubectl platform approve acme a -n"]);
    assert_mentions(&s.cli("approve acme").stderr, &["several changes", "--all"]);
    assert_mentions(&s.cli("approve acme c").stderr, &["c does not await approval"]);

    s.cli("approve acme a").ok();
    p.step("a.object", "Ready");
    assert!(s.find("ConfigMap/acme-b").is_none());
    s.cli("approve acme").ok();
    p.step("b.object", "Ready");

    assert!(s.find("ConfigMap/acme-c").is_none());
    s.cli("approve acme --skip-wait c").ok();
    p.step("c.object", "Ready");
}

#[test]
fn suspend_resume_and_release() {
    let s = Scenario::start();
    let p = s.platform("acme", "components: [{name: a, resource: {apiVersion: v1, kind: ConfigMap}}]");
    p.ready();
    assert_eq!(s.cli("suspend").code, 2);
    assert_eq!(s.cli("suspend --all").ok(), "platform/acme suspended\n");
    p.change("{b: {resource: {apiVersion: v1, kind: ConfigMap}}}");
    p.step_says("b.object", "Pending", "suspend");
    assert_mentions(&s.cli("why acme").ok(), &["Suspended", "kubectl platform resume acme"]);
    s.cli("resume acme").ok();
    p.ready();

    s.stop_controller();
    assert_mentions(&s.cli("release acme").stderr, &["not being deleted", "--force"]);
    s.patch("Platform/acme", "metadata: {finalizers: [platform-operator.dev/teardown, example.com/other]}");
    p.delete();
    assert_mentions(&s.cli("why acme").ok(), &["kubectl platform release acme"]);
    s.cli("release acme").ok();
    assert_eq!(p.get()["metadata"]["finalizers"], json!(["example.com/other"]));
    assert_mentions(&s.cli("why acme").ok(), &["FinalizerPending", "example.com/other"]);
    s.get("ConfigMap/acme-b");
}
