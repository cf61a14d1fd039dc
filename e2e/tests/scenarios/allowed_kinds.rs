//! Without a ServiceAccount, a Platform reaches only its own namespace and the allowed kinds.

use platform_e2e::*;

#[test]
fn a_kind_is_refused_until_the_chart_allows_it() {
    let spec = "
        components:
        - {name: config, resource: {apiVersion: v1, kind: ConfigMap}}
        - {name: widget, resource: {apiVersion: example.com/v1, kind: Widget}}";
    let plain = Scenario::with().values("extraKinds: []").start();
    let message = plain.platform("p", spec).stalled();
    assert_mentions(&message, &["spec.components[1]", "--allow-kinds=Widget.example.com"]);
    plain.writes().to_children().assert_none();

    let extended = Scenario::start();
    extended.platform("p", spec).ready();
    assert_eq!(extended.names("Widget"), ["p-widget"]);
}

#[test]
fn other_namespaces_and_cluster_scoped_kinds_are_out_of_reach() {
    let s = Scenario::start();
    let cases = [
        ("resource: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: default}}", "namespace default"),
        ("existing: {apiVersion: v1, kind: Secret, name: theirs, namespace: default}", "namespace default"),
        ("app: {image: web}, overrides: {deployment: {metadata: {namespace: default}}}", "namespace"),
        ("resource: {apiVersion: v1, kind: Namespace}", "serviceAccountName"),
        ("resource: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}", "serviceAccountName"),
    ];
    for (index, (component, expected)) in cases.iter().enumerate() {
        let p = s.platform(&format!("p{index}"), &format!("components: [{{name: a, {component}}}]"));
        assert_mentions(&p.stalled(), &["spec.components[0]", expected]);
    }
    s.writes().to_children().assert_none();
    s.requests().filter(&|request| request.uri.contains("/namespaces/default/") || request.code == 403).assert_none();
}
