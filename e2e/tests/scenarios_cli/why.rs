//! `why` names each cause, and so does the step's condition. Causes that need a kubelet are in `real_pods`.

use platform_e2e::*;

const APP: &str = "components: [{name: api, app: {image: 'shop:1'}}]";
const MAP: &str = "components: [{name: map, resource: {apiVersion: v1, kind: ConfigMap}}]";

/// Waits until plain `kubectl get` shows a cause, then expects `why` to give it with the other phrases.
#[track_caller]
fn explains(s: &Scenario, name: &str, cause: &str, phrases: &[&str]) -> String {
    s.existing_platform(name).wait(cause, &|platform| platform.message().contains(cause));
    let why = s.cli(&format!("why {name}")).ok();
    assert_mentions(&why, &[&[cause, "Next"], phrases].concat());
    why
}

/// The head of an admission configuration that is for this scenario's ConfigMaps only.
fn admission(s: &Scenario, kind: &str) -> (String, String) {
    let head =
        format!("apiVersion: admissionregistration.k8s.io/v1, kind: {kind}, metadata: {{name: {}}}", s.namespace);
    (head, format!("namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {}}}}}", s.namespace))
}

const RULE: &str = "[{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]";

/// Admission takes a moment to load its configuration.
fn until_config_maps_are_refused(s: &Scenario) {
    let probe = yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: probe}}");
    s.until("the refusal", &|| s.try_apply(&probe).map(|_| s.delete("ConfigMap/probe")).is_err());
}

/// These count as faults only after a wait, so they share one.
#[test]
fn causes_that_take_time_to_show() {
    let s = Scenario::start();
    s.hold("Cluster/unwatched-db");
    s.hold("PersistentVolumeClaim/unbound-db*");
    let database = |fields: &str| {
        format!(
            "components: [{{name: db, postgres: {{storage: 1Gi, {fields}}}}}, {{name: api, dependsOn: [db], app: {{image: x}}}}]"
        )
    };
    s.platform("unwatched", &database(""));
    s.platform("unbound", &database(""));
    s.platform("classless", &database("storageClass: gold"));

    let held = s.platform("held", MAP);
    held.ready();
    s.patch("ConfigMap/held-map", "metadata: {finalizers: [example.com/audit]}");
    held.delete();

    let below = "Cluster classless-db → PersistentVolumeClaim classless-db-1";
    let why = explains(
        &s,
        "classless",
        "StorageClass gold, which does not exist",
        &["StorageClassMissing", below, "Blocks  api.deployment"],
    );
    assert_eq!(why.matches('✗').count(), 1, "only the root cause is shown: {why}");
    explains(&s, "held", "held by finalizer example.com/audit", &["held is Deleting", "FinalizerPending"]);
    explains(&s, "unbound", "is not bound", &["ClaimUnbound"]);
    explains(&s, "unwatched", "does not watch namespace", &["OperatorNotWatching", "CloudNativePG"]);
}

#[test]
fn a_failed_migration_and_its_retry() {
    let s = Scenario::start();
    s.fail("Pod/acme-migrate*", "");
    let p = s.platform(
        "acme",
        "components: [{name: migrate, job: {image: x, retries: 0}}, {name: api, dependsOn: [migrate], app: {image: x}}]",
    );
    p.stalled();
    let why = explains(
        &s,
        "acme",
        "exited with code 1",
        &["migrate.job: JobFailed", "kubectl logs acme-migrate-", "kubectl platform retry acme"],
    );
    assert_eq!(why.matches('✗').count(), 1, "{why}");

    s.release("Pod/acme-migrate*");
    s.cli("retry acme").ok();
    s.cli("status acme --wait").ok();
    assert_eq!(s.cli("why acme").ok(), "acme is Ready (2/2 steps ready)\n");
}

#[test]
fn an_exceeded_quota() {
    let s = Scenario::start();
    s.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: small}, spec: {hard: {pods: 0}}}");
    s.set_status("ResourceQuota/small", "{hard: {pods: 0}, used: {pods: 0}}");
    s.platform("acme", APP);
    explains(&s, "acme", "exceeded quota: small", &["QuotaExceeded", "ResourceQuota"]);
}

#[test]
fn a_pod_security_refusal() {
    let s = Scenario::start();
    s.kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=baseline", s.namespace)).ok();
    s.platform("acme", "components: [{name: api, app: {image: x}, overrides: {deployment: {spec: {template: {spec: {hostPID: true}}}}}}]");
    explains(&s, "acme", "violates PodSecurity", &["PodSecurityRefused", "hostPID"]);
}

#[test]
fn a_missing_crd_a_missing_right_and_an_invalid_spec() {
    let s = Scenario::with().allow("absent.example.com", "Gadget").start();
    s.platform("crd", "components: [{name: g, resource: {apiVersion: absent.example.com/v1, kind: Gadget}}]");
    s.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: weak}}");
    s.platform("rbac", &format!("{{serviceAccountName: weak, {MAP}}}"));
    s.platform("typo", "components: [{name: api, app: {image: x, env: {A: '${bd.host}'}}}]");

    explains(&s, "crd", "does not serve Gadget.absent.example.com", &["MissingCRD", "kubectl platform doctor"]);
    explains(&s, "rbac", "configmaps", &["Forbidden", "kubectl auth can-i --list --as system:serviceaccount:"]);
    explains(&s, "typo", "no component `bd`", &["UnknownReference", "kubectl platform validate"]);
}

#[test]
fn a_webhook_that_is_down() {
    let s = Scenario::start();
    let (head, selector) = admission(&s, "ValidatingWebhookConfiguration");
    s.apply(&format!(
        "{{{head}, webhooks: [{{name: gate.example.com, {selector}, rules: {RULE}, sideEffects: None,
          admissionReviewVersions: [v1], clientConfig: {{service: {{namespace: {}, name: absent}}}}}}]}}",
        s.namespace
    ));
    until_config_maps_are_refused(&s);
    s.platform("acme", MAP);
    explains(&s, "acme", "gate.example.com", &["WebhookUnavailable", "kubectl get validatingwebhookconfigurations"]);
}

#[test]
fn a_policy_that_refuses() {
    let s = Scenario::start();
    let (head, selector) = admission(&s, "ValidatingAdmissionPolicy");
    s.apply(&format!(
        "{{{head}, spec: {{matchConstraints: {{{selector}, resourceRules: {RULE}}},
          validations: [{{expression: 'false', message: name a cost centre}}]}}}}"
    ));
    let (head, _) = admission(&s, "ValidatingAdmissionPolicyBinding");
    s.apply(&format!("{{{head}, spec: {{policyName: {}, validationActions: [Deny]}}}}", s.namespace));
    until_config_maps_are_refused(&s);
    s.platform("acme", MAP);
    explains(&s, "acme", "name a cost centre", &["AdmissionRefused"]);
}

#[test]
fn an_operator_that_watches_other_namespaces() {
    let s = Scenario::with().own_plane().stopped().start();
    s.apply(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: strimzi, labels: {app: strimzi}}, spec: {
          selector: {matchLabels: {app: strimzi}}, template: {metadata: {labels: {app: strimzi}}, spec: {containers: [
            {name: main, image: 'quay.io/strimzi/operator:0.45.0', env: [{name: STRIMZI_NAMESPACE, value: 'a,b'}]}]}}}}",
    );
    s.platform("acme", "components: [{name: events, kafka: {storage: 1Gi}}]");
    let doctor = s.cli("doctor");
    assert_eq!(doctor.code, 1);
    assert_mentions(
        &doctor.stdout,
        &["Strimzi does not watch namespace", "to STRIMZI_NAMESPACE of deployment/strimzi"],
    );
    s.wait("Deployment/strimzi", &|deployment| deployment.int("/status/availableReplicas") == 1);
    assert_mentions(&s.cli("doctor -n a").ok(), &["0.45.0 is older than 0.47"]);
    assert_mentions(&s.cli("why acme").ok(), &["acme is Unobserved", "kubectl platform doctor"]);
}
