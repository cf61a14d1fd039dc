//! `why` names the webhook or policy that stops a write.

use platform_e2e::*;

use crate::support::*;

const RULE: &str = "{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}";

/// The start of an admission configuration, which is named after the scenario.
fn head(s: &Scenario, kind: &str) -> String {
    format!("apiVersion: admissionregistration.k8s.io/v1, kind: {kind}, metadata: {{name: {}}}", s.namespace)
}

fn only_here(s: &Scenario) -> String {
    format!("namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {}}}}}", s.namespace)
}

fn register_webhook(s: &Scenario, client_config: Value) {
    s.apply(&format!(
        "{{{}, webhooks: [{{name: gate.example.com, {}, rules: [{RULE}], sideEffects: None,
          admissionReviewVersions: [v1], clientConfig: {client_config}}}]}}",
        head(s, "ValidatingWebhookConfiguration"),
        only_here(s),
    ));
}

/// Admission takes a moment to load its configuration.
fn create_once_refused(s: &Scenario) {
    let probe = yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: probe}}");
    s.until("the refusal", &|| s.try_apply(&probe).map(|_| s.delete("ConfigMap/probe")).is_err());
    s.platform("acme", MAP);
}

#[test]
fn a_webhook_that_is_down() {
    let s = Scenario::start();
    register_webhook(&s, json!({"service": {"namespace": s.namespace, "name": "absent"}}));
    create_once_refused(&s);
    explains(&s, "acme", "gate.example.com", &["WebhookUnavailable", "kubectl get validatingwebhookconfigurations"]);
}

#[test]
fn a_webhook_that_refuses() {
    let s = Scenario::start();
    let webhook = Webhook::new(&s, |_| Err("name an owner\x1b[2J")).unwrap();
    webhook.start();
    register_webhook(&s, webhook.client_config);
    create_once_refused(&s);
    let why = explains(&s, "acme", "name an owner", &["AdmissionRefused", "gate.example.com"]);
    assert!(!why.contains('\x1b'), "{why:?}");
}

#[test]
fn a_policy_that_refuses() {
    let s = Scenario::start();
    s.admit_only(RULE, "{expression: 'false', message: name a cost centre}");
    create_once_refused(&s);
    explains(&s, "acme", "name a cost centre", &["AdmissionRefused"]);
}

#[test]
fn plan_hides_a_secret_value_that_a_refusal_quotes() {
    let s = Scenario::start();
    s.admit_only(&RULE.replace("configmaps", "configmaps, secrets"), "{expression: 'false', message: hunter2 is weak}");
    create_once_refused(&s);
    let file =
        manifest(&s, "[{name: login, resource: {apiVersion: v1, kind: Secret, stringData: {password: hunter2}}}]");
    let plan = s.cli(&format!("plan -f {file}"));
    assert!(plan.stdout.contains("(redacted) is weak") && !plan.stdout.contains("hunter2"), "{plan:?}");
}
