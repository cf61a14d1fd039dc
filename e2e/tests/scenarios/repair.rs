//! Children that someone else edits or deletes, and objects that are not ours.

use platform_e2e::*;

#[test]
fn an_edited_child_is_restored_and_additions_stay() {
    let s = Scenario::start();
    let p = s.platform("p", "components: [{name: web, app: {image: 'web:1', port: 80, env: {MODE: live}}}]");
    p.ready();
    let container = "/spec/template/spec/containers/0";

    s.kubectl("annotate deployment/p-web note=mine").ok();
    s.kubectl("set image deployment/p-web main=web:2").ok();
    s.wait("Deployment/p-web", &|web| web.at(container)["image"] == "web:1");
    s.kubectl("set env deployment/p-web MODE-").ok();
    s.wait("Deployment/p-web", &|web| web.at(container)["env"][0]["value"] == "live");

    // Without our label the object drops out of the controller's watch, as if it had been deleted.
    let service = s.patch("Service/p-web", "metadata: {labels: {platform-operator.dev/platform: null}}");
    let restored = s.wait("Service/p-web", &|service| service.label("platform-operator.dev/platform") == "p");
    assert_eq!(restored.uid(), service.uid());
    p.ready();
    assert_eq!(s.get("Deployment/p-web").annotation("note"), "mine");
}

#[test]
fn a_deleted_child_returns_unless_it_held_data() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: db, postgres: {storage: 1Gi}}
         - {name: keys, secret: {keys: {token: {length: 16}}}}
         - {name: web, app: {image: web, port: 80}}",
    );
    p.ready();
    for object in ["Deployment/p-web", "Service/p-web"] {
        let old = s.get(object);
        s.delete(object);
        s.wait(object, &|new| new.uid() != old.uid());
    }
    p.ready();

    let mark = s.mark();
    s.delete("Cluster/p-db");
    s.delete("Secret/p-keys");
    p.step("db.cluster", "AwaitingApproval");
    let token = p.step("keys.secret", "AwaitingApproval").text("/approval").to_owned();
    p.stalled();
    s.quiet();
    s.writes().since(mark).to_children().assert_none();

    p.annotate("approve", &token);
    p.step("keys.secret", "Ready");
    assert_eq!(s.find("Cluster/p-db"), None);
}

#[test]
fn a_manifest_that_the_server_normalises_takes_one_write() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - name: policy
           resource:
             apiVersion: networking.k8s.io/v1
             kind: NetworkPolicy
             spec: {podSelector: {matchLabels: {}}, ingress: [{ports: [{port: 80}]}], egress: []}
         - name: set
           resource:
             apiVersion: apps/v1
             kind: StatefulSet
             spec:
               selector: {matchLabels: {app: set}}
               template:
                 metadata: {labels: {app: set}, creationTimestamp: null}
                 spec:
                   containers: [{name: main, image: set, ports: [{containerPort: 80}], resources: {limits: {cpu: 1, memory: 1024Mi}}}]",
    );
    p.ready();
    s.quiet();
    let writes = s.writes().to_children();
    assert_eq!(writes.len(), 2, "{writes}");
}

#[test]
fn two_platforms_whose_names_collide_never_share_an_object() {
    let s = Scenario::start();
    let config = |name: &str| {
        format!("components: [{{name: {name}, resource: {{apiVersion: v1, kind: ConfigMap, data: {{by: {name}}}}}}}]")
    };
    let first = s.platform("acme", &config("db-x"));
    first.ready();
    let before = s.get("ConfigMap/acme-db-x");

    let second = s.platform("acme-db", &config("x"));
    assert_mentions(&second.stalled(), &["acme-db-x"]);
    second.delete();
    second.gone();
    assert_eq!(s.get("ConfigMap/acme-db-x"), before);
    first.ready();
}

/// Creating relies on this, and Kubernetes does not document it.
#[test]
fn an_apply_at_resource_version_1_creates_and_never_overwrites() {
    let s = Scenario::with().stopped().start();
    for (api_version, kind) in [("v1", "ConfigMap"), ("example.com/v1", "Widget")] {
        let path = s.plane.api.path(&s.namespace, &format!("{kind}/pin?fieldManager=test&force=true")).unwrap();
        let apply = |by: &str| {
            let metadata = json!({"name": "pin", "resourceVersion": "1", "labels": {"by": by}});
            s.plane
                .api
                .exchange(Verb::Apply, &path, &json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}))
                .unwrap()
                .0
        };
        assert_eq!([apply("first"), apply("second")], [201, 409], "{kind}");
        assert_eq!(s.get(&format!("{kind}/pin")).label("by"), "first");
    }
}
