//! What a Platform leaves behind is listed, and is of use without it.

use platform_e2e::*;

use crate::support::*;

/// A component that is a StatefulSet with one claim template. `more` adds to its `spec`.
fn stateful_set(name: &str, more: &str) -> Value {
    let mut component = yaml(&format!(
        "{{name: {name}, deletionPolicy: Delete, resource: {{apiVersion: apps/v1, kind: StatefulSet, spec: {{
           selector: {{matchLabels: {{app: {name}}}}},
           template: {{metadata: {{labels: {{app: {name}}}}}, spec: {{containers: [{{name: main, image: cache}}]}}}},
           volumeClaimTemplates: [{{metadata: {{name: data}},
             spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}}}]}}}}}}"
    ));
    merge(&mut component["resource"]["spec"], &yaml(more));
    component
}

#[test]
fn the_claims_of_a_stateful_set_go_with_it_or_are_listed() {
    let s = Scenario::start();
    let components = [
        stateful_set("cache", "{}"),
        stateful_set("shrunk", "replicas: 2"),
        stateful_set("kept", "persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain}"),
    ];
    let p = s.platform("a", &json!({"deletionPolicy": "Delete", "components": components}).to_string());
    p.ready();
    p.change("shrunk: {resource: {spec: {replicas: 0}}}");
    p.ready();
    assert_eq!(s.names("PersistentVolumeClaim").len(), 4);
    p.delete();
    p.gone();
    s.until("the claims to go", &|| s.names("PersistentVolumeClaim") == ["data-a-kept-0"]);
    assert_eq!(retained(&s), ["PersistentVolumeClaim/data-a-kept-0"]);
}

#[test]
fn recreating_a_stateful_set_keeps_its_claims_and_lists_those_that_it_no_longer_has() {
    let s = Scenario::start();
    let p = s.platform("a", &json!({"components": [stateful_set("cache", "{}")]}).to_string());
    p.ready();
    let claim = s.get("PersistentVolumeClaim/data-a-cache-0");
    p.change("cache: {recreate: true, resource: {spec: {serviceName: other}}}");
    p.ready();
    assert!(retained(&s).is_empty());

    p.edit(&|spec| {
        spec["components"][0]["resource"]["spec"]["volumeClaimTemplates"][0]["metadata"]["name"] = "disk".into()
    });
    p.ready();
    assert_eq!(retained(&s), [claim.id()]);
    p.delete();
    p.gone();
    s.gone("PersistentVolumeClaim/disk-a-cache-0");
    assert_eq!(s.get(&claim.id()).uid(), claim.uid());
}

#[test]
fn a_webhook_goes_with_the_service_that_answers_it() {
    let s = Scenario::start();
    create_deployer(&s);
    // With no rules, the API server never calls it.
    let webhooks = format!(
        "[{{name: hook.example.com, failurePolicy: Fail, sideEffects: None, admissionReviewVersions: [v1],
            clientConfig: {{service: {{namespace: {}, name: hook}}}}}}]",
        s.namespace
    );
    let configuration = |name: &str, kind: &str| {
        let resource = format!("{{apiVersion: admissionregistration.k8s.io/v1, kind: {kind}, webhooks: {webhooks}}}");
        format!("{{name: {name}, objectName: {}, resource: {resource}}}", s.namespace)
    };
    let kinds = ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"];
    let p = s.platform(
        "a",
        &format!(
            "{{serviceAccountName: deployer, components: [{}, {},
               {{name: hook, objectName: hook, resource: {{apiVersion: v1, kind: Service, spec: {{ports: [{{port: 443}}]}}}}}}]}}",
            configuration("check", kinds[0]),
            configuration("change", kinds[1]),
        ),
    );
    p.ready();
    p.delete();
    p.gone();
    assert_eq!(s.find("Service/hook"), None);
    kinds.iter().for_each(|kind| assert_eq!(s.find(&format!("{kind}/{}", s.namespace)), None));
}

#[test]
fn whatever_stays_is_listed_at_each_stage() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        &format!(
            "components:
             - {{name: settings, resource: {{apiVersion: v1, kind: ConfigMap}}}}
             - {{name: data, dependsOn: [settings], {WIDGET}}}
             - {{name: keys, forEach: [a, b], secret: {{keys: {{token: {{}}}}}}}}
             - {{name: web, app: {{image: web}}}}"
        ),
    );
    p.ready();
    assert!(retained(&s).is_empty());
    p.change("{settings: null, data: null, keys: {forEach: [b]}}");
    p.ready();
    let dropped = ["ConfigMap/p-settings", "Secret/p-keys-a", "Widget/p-data"];
    assert_eq!(retained(&s), dropped);

    // With neither status nor annotations, the Platform no longer knows where to look.
    s.stop_controller();
    kubectl_replace(&s, &p);
    restore(&s, &p);
    s.start_controller();
    p.ready();
    assert_eq!(retained(&s), dropped);

    p.set("deletionPolicy: Orphan");
    p.delete();
    p.gone();
    assert_eq!(retained(&s), [dropped[0], "Deployment/p-web", dropped[1], "Secret/p-keys-b", dropped[2]]);
}
