//! Namespaces in which requests hang.

use std::sync::RwLock;

use platform_e2e::*;

use crate::support::*;

#[test]
fn a_namespace_whose_webhook_hangs_leaves_the_workers_to_others() {
    static GATE: RwLock<()> = RwLock::new(());
    let s = Scenario::with().cluster_wide().start();
    let quiet = s.platform("quiet", &format!("components: [{{name: map, {MAP}}}]"));
    quiet.ready();

    let review =
        |object: &Value| if object.name() == "probe" { Err("probed") } else { GATE.read().map(drop).or(Ok(())) };
    let (webhook, closed) = (Webhook::new(&s, review).unwrap(), GATE.write().unwrap());
    webhook.start();
    let hook = json!({
        "name": "hangs.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps", "events"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "slow"}},
        "clientConfig": webhook.client_config,
    });
    let (api, kind) = (&s.plane.api, "ValidatingWebhookConfiguration");
    s.plane.create_namespace("slow").unwrap();
    s.try_apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "hangs"}, "webhooks": [hook]}))
        .unwrap();
    let probe = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "probe"}});
    s.until("the webhook to be called", &|| api.apply("slow", "probe", &probe).is_err());

    let mut platform =
        json!({"apiVersion": "platform-operator.dev/v1alpha1", "kind": "Platform", "spec": quiet.get()["spec"]});
    for n in 0..48 {
        platform["metadata"] = json!({"name": format!("p{n}")});
        api.apply("slow", "scenario", &platform).unwrap();
    }
    let slow =
        |state: &dyn Fn(&Value) -> bool| api.list("slow", "Platform").unwrap().0.into_iter().filter(state).count();
    s.until("every worker to wait", &|| slow(&|it| !it.items("/metadata/finalizers").is_empty()) >= 16);

    // The same field manager makes this edit, so it has no share of its own.
    s.platform("quiet", &format!("components: [{{name: map, {MAP}}}, {{name: more, {MAP}}}]")).ready();
    quiet.event(&["Ready", "more.object"]);
    assert_eq!(slow(&|it| !it.items("/status/conditions").is_empty()), 0, "a hanging request has ended first");

    drop(closed);
    s.until("the slow namespace to catch up", &|| slow(&|it| it.is("Ready")) == 48);
}
