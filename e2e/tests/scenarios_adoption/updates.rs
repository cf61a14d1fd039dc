//! Updates of children and of the Platform's own status, beside other writers and rules.

use platform_e2e::*;

use crate::support::*;

#[test]
fn a_status_write_leaves_the_owners_of_labels_and_annotations_alone() {
    let s = Scenario::start();
    let platform = |metadata: &str| {
        let spec = "{components: [{name: map, resource: {apiVersion: v1, kind: ConfigMap}}]}";
        format!(
            "{{apiVersion: platform-operator.dev/v1alpha1, kind: Platform, metadata: {{name: a, {metadata}}}, spec: {spec}}}"
        )
    };
    s.apply(&platform("labels: {ring: canary}, annotations: {note: x}, finalizers: [example.com/audit]"));
    s.existing_platform("a").ready();
    let applied = s.apply(&platform(""));
    assert_eq!((applied.label("ring"), applied.annotation("note")), ("", ""));
    assert_eq!(applied["metadata"]["finalizers"], yaml("[platform-operator.dev/teardown]"));
}

#[test]
fn a_nested_platform_is_never_repaired() {
    let s = Scenario::start();
    let step = |n: usize| {
        let after = Vec::from_iter(n.checked_sub(1).map(|it| format!("w{it}")));
        json!({"name": format!("w{n}"), "dependsOn": after, "resource": {"apiVersion": "example.com/v1", "kind": "Widget"}})
    };
    (0..7).for_each(|n| s.hold(&format!("Widget/outer-inner-w{n}")));
    let inner = json!({"apiVersion": "platform-operator.dev/v1alpha1", "kind": "Platform", "spec": {"components": Vec::from_iter((0..7).map(step))}});
    let outer = s.platform("outer", &json!({"components": [{"name": "inner", "resource": inner}]}).to_string());
    for n in 0..7 {
        s.exists("Platform/outer-inner");
        s.existing_platform("outer-inner").step(&format!("w{n}.object"), "Progressing");
        s.release(&format!("Widget/outer-inner-w{n}"));
    }
    outer.ready();
    let applies = s.writes().of("Platform/outer-inner").by_controller().filter(&|it| it.uri.contains("force="));
    assert_eq!(applies.objects().len(), 1);
    assert!(outer.events().iter().all(|event| !event.contains("Restored")), "{:?}", outer.events());
}

/// A kind whose `size` cannot change, by a rule that says so in words of its own.
const DISK: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: disks.wording.example.com}
spec:
  group: wording.example.com
  scope: Namespaced
  names: {kind: Disk, plural: disks}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              size: {type: integer, maximum: 10, x-kubernetes-validations: [{rule: self == oldSelf, message: pick once}]}";

#[test]
fn an_immutable_field_is_recognised_whatever_the_refusal_says() {
    let s = Scenario::with().allow("wording.example.com", "Disk").start();
    s.apply(DISK);
    let disk = "deletionPolicy: Delete, resource: {apiVersion: wording.example.com/v1, kind: Disk, spec: {size: 1}}";
    let p = s.platform("a", &format!("components: [{{name: disk, {disk}}}]"));
    p.ready();
    let first = s.get("Disk/a-disk");

    p.change("disk: {resource: {spec: {size: 2}}}");
    assert_mentions(&because(&p, "ImmutableField"), &["pick once", "recreate: true"]);
    // A new object would be refused too, so nothing must be deleted for this.
    p.change("disk: {recreate: true, resource: {spec: {size: 11}}}");
    because(&p, "InvalidObject");
    assert_eq!(s.get("Disk/a-disk").uid(), first.uid());

    let planned = plan(&s, "a", &format!("{{name: disk, recreate: true, {}}}", disk.replace("size: 1", "size: 2")));
    assert_eq!(planned.text("/changes/0/action"), "replace");
    p.change("disk: {resource: {spec: {size: 2}}}");
    p.ready();
    assert_ne!(s.get("Disk/a-disk").uid(), first.uid());
}

#[test]
fn a_policy_that_fixes_a_field_is_told_from_one_that_freezes_every_update() {
    let s = Scenario::start();
    let p = s.platform(
        "a",
        "components: [{name: map, recreate: true, resource: {apiVersion: v1, kind: ConfigMap, data: {zone: a}}}]",
    );
    p.ready();
    let first = s.get("ConfigMap/a-map");
    let updates = "{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}";

    let freeze = s.admit_only(updates, "{expression: 'false', message: frozen}");
    p.change("map: {resource: {data: {zone: b}}}");
    assert_mentions(&because(&p, "AdmissionRefused"), &["frozen"]);
    assert_eq!(s.get("ConfigMap/a-map").uid(), first.uid());

    let _fixed =
        s.admit_only(updates, "{expression: 'has(object.data) && object.data == oldObject.data', message: fixed}");
    freeze.lift();
    p.annotate("retry", "1");
    p.ready();
    assert_ne!(s.get("ConfigMap/a-map").uid(), first.uid());
}

#[test]
fn a_key_of_a_secret_in_another_namespace_is_refused_with_the_way_out() {
    let s = Scenario::start();
    let components = "[{name: theirs, existing: {apiVersion: v1, kind: Secret, name: login, namespace: other}},
                       {name: web, app: {image: 'web:1', env: {PASSWORD: '${theirs.password}'}}}]";
    let p = s.platform("a", &format!("{{serviceAccountName: deployer, components: {components}}}"));
    assert_mentions(&because(&p, "SecretMisplaced"), &["env.PASSWORD", "namespace other", "copy it"]);
}

#[test]
fn a_kind_in_lower_case_is_made_tracked_and_deleted() {
    let s = Scenario::with().allow("acid.example.org", "postgresql").start();
    s.create_crd("acid.example.org", "postgresql");
    let resource = "{apiVersion: acid.example.org/v1, kind: postgresql, spec: {size: 1}}";
    let p = s.platform("a", &format!("{{deletionPolicy: Delete, components: [{{name: db, resource: {resource}}}]}}"));
    s.exists("postgresql/a-db");
    s.set_status("postgresql/a-db", "conditions: [{type: Ready, status: 'True'}]");
    p.ready();
    s.patch("postgresql/a-db", "spec: {size: 2}");
    s.wait("postgresql/a-db", &|it| it["spec"]["size"] == 1);
    p.delete();
    s.gone("postgresql/a-db");
    p.gone();
}
