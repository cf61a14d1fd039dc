//! Someone who may only create Platforms in one namespace gains nothing outside it.

use platform_e2e::*;

use crate::rights::{Account, MANAGE, is_allowed, neighbour};

fn manifest(name: &str, spec: &str) -> Value {
    json!({
        "apiVersion": "platform-operator.dev/v1alpha1", "kind": "Platform",
        "metadata": {"name": name}, "spec": yaml(spec),
    })
}

/// The controller serves every namespace here, so only its own checks stand between the tenants.
#[test]
fn a_tenant_reaches_no_other_namespace_no_cluster_scoped_kind_and_no_rbac() {
    let s = Scenario::with().cluster_wide().start();
    let next = neighbour(&s);
    s.apply(&format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: theirs, namespace: {next}}}, data: {{key: private}}}}"
    ));
    let account = Account::new(&s, "tenant");
    let tenant = account.may(MANAGE, "platforms.platform-operator.dev").client();
    let create = |name: &str, spec: &str| {
        let spec = spec.replace("NEXT", &next);
        tenant.apply(&s.namespace, "tenant", &manifest(name, &spec)).unwrap_or_else(|no| panic!("{spec}: {no}"));
        s.existing_platform(name)
    };
    create("own", "components: [{name: a, resource: {apiVersion: v1, kind: ConfigMap}}]").ready();

    let start = s.mark();
    let outside = "outside the Platform's own";
    let cases = [
        ("resource: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: NEXT}}", outside),
        ("resource: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: '${\"NEXT\"}'}}", outside),
        (
            "adopt: Required, resource: {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: NEXT}}",
            outside,
        ),
        ("existing: {apiVersion: v1, kind: ConfigMap, name: theirs, namespace: NEXT}", outside),
        (
            "resource: {apiVersion: platform-operator.dev/v1alpha1, kind: Platform, metadata: {namespace: NEXT}}",
            outside,
        ),
        ("app: {image: web}, overrides: {deployment: {metadata: {namespace: NEXT}}}", "cannot change"),
        ("resource: {apiVersion: v1, kind: Namespace}", "cluster-scoped"),
        ("existing: {apiVersion: storage.k8s.io/v1, kind: StorageClass, name: standard}", "cluster-scoped"),
        ("resource: {apiVersion: platform-operator.dev/v1alpha1, kind: Blueprint}", "cluster-scoped"),
        ("resource: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding}", "cluster-scoped"),
        ("resource: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding}", "can grant more"),
        ("resource: {apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization}", "can grant more"),
        ("resource: {apiVersion: v1, kind: ResourceQuota}", "not an allowed kind"),
    ];
    for (index, (component, expected)) in cases.iter().enumerate() {
        let p = create(&format!("p{index}"), &format!("components: [{{name: a, {component}}}]"));
        assert_mentions(&p.stalled(), &[expected]);
    }
    s.writes().since(start).to_children().assert_none();

    // Naming an account lends that account's rights, and none of the controller's.
    let p = create(
        "borrowed",
        "
        serviceAccountName: default
        components:
        - {name: read, existing: {apiVersion: v1, kind: ConfigMap, name: theirs, namespace: NEXT}}
        - {name: write, resource: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: NEXT}}}
        outputs: {key: '${read.data.key}'}",
    );
    p.step_says("read.object", "Failed", "configmaps");
    p.step_says("write.object", "Failed", "configmaps");
    assert!(p.history().iter().all(|version| !version.to_string().contains("private")));
    let foreign = manifest("foreign", "{serviceAccountName: 'kube-system:default', components: []}");
    assert_eq!(tenant.apply(&s.namespace, "tenant", &foreign).expect_err("an account has no namespace").code, 422);

    // Deletion works from the inventory, so the tenant must not be able to write it.
    let status = s.plane.api.path(&s.namespace, "Platform/own/status").expect("Platforms are served");
    assert_eq!(tenant.send(Verb::Merge, &status, &json!({"status": {}})).expect_err("status is ours").code, 403);
    // It can write the ledger, from which a lost inventory is rebuilt.
    let ledger =
        json!({"platform": format!("{}/forged", s.namespace), "kinds": [format!("ConfigMap/{next}"), "Namespace/"]});
    let mut forged = manifest("forged", "components: [{name: a, resource: {apiVersion: v1, kind: ConfigMap}}]");
    forged["metadata"]["annotations"] = json!({"platform-operator.dev/ledger": ledger.to_string()});
    let record = s
        .get("ConfigMap/own-a")
        .annotation("platform-operator.dev/record")
        .replace("own-a", "theirs")
        .replace("/own", "/forged");
    let bait = json!({"labels": {"platform-operator.dev/platform": "forged"}, "annotations": {"platform-operator.dev/record": record}});
    let path = s.plane.api.path(&next, "ConfigMap/theirs").expect("ConfigMaps are served");
    s.plane.api.send(Verb::Merge, &path, &json!({"metadata": bait})).expect("cannot label it");
    tenant.apply(&s.namespace, "tenant", &forged).expect("it may annotate");
    assert_eq!(s.existing_platform("forged").ready().items("/status/steps").len(), 1);

    // An inventory restored from another cluster's backup may name anything.
    s.stop_controller();
    let mut steps = s.get("Platform/own")["status"]["steps"].take();
    let theirs = || s.plane.api.get(&next, "ConfigMap/theirs").expect("cannot read");
    let before = theirs().expect("it was made above");
    merge(&mut steps[0]["object"], &json!({"namespace": next, "name": "theirs", "uid": before.uid()}));
    s.set_status("Platform/own", &json!({"steps": steps}).to_string());
    s.delete("Platform/own");
    s.start_controller();
    s.existing_platform("own").step_says("a.object", "Deleting", outside);
    assert_eq!(theirs(), Some(before));
    let elsewhere = s.requests().filter(&|request| request.uri.contains(&format!("/namespaces/{next}/")));
    elsewhere.filter(&|request| request.code < 300).assert_none();
}

#[test]
fn the_controller_itself_cannot_hand_out_rights() {
    let s = Scenario::with().flags("--allow-kinds=*.rbac.authorization.k8s.io").start();
    let p =
        s.platform("p", "components: [{name: a, resource: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}}]");
    assert_mentions(&p.stalled(), &["can grant more"]);

    let (controller, next) = (s.requests()[0].user.clone(), neighbour(&s));
    assert!(is_allowed(&s, &controller, &s.namespace, "create", "deployments.apps"));
    for (namespace, verb, resource) in [
        (&*s.namespace, "create", "rolebindings.rbac.authorization.k8s.io"),
        (&s.namespace, "bind", "clusterroles.rbac.authorization.k8s.io"),
        (&s.namespace, "escalate", "roles.rbac.authorization.k8s.io"),
        (&s.namespace, "create", "pods"),
        (&next, "get", "secrets"),
        (&next, "impersonate", "serviceaccounts"),
        ("", "impersonate", "users"),
        ("", "impersonate", "groups"),
        ("", "create", "namespaces"),
        ("", "create", "customresourcedefinitions.apiextensions.k8s.io"),
    ] {
        assert!(!is_allowed(&s, &controller, namespace, verb, resource), "it may {verb} {resource}");
    }
}
