//! An admission webhook on loopback, which admits only objects with the label `owner`.

use platform_e2e::*;

use crate::case::Case;
use crate::subject::Subject;

const PLATFORM: &str = "platform-operator.dev/platform";

impl Case {
    /// Registers the webhook for one resource of the case's Platform. It drops every connection until it is started.
    pub fn register_webhook(self, resource: &'static str) -> Self {
        let registered = self.act("a webhook", move |it| drop(it.webhook.replace(Some(register(it, resource)))));
        registered.until("the webhook to be called", |it| {
            let metadata = json!({"name": "probe", "labels": {PLATFORM: it.name}});
            let probe = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
            it.try_send(Verb::Apply, "Secret/probe?fieldManager=probe&dryRun=All", &probe).is_err()
        })
    }

    pub fn start_webhook(self) -> Self {
        self.act("starting the webhook", |it| it.webhook.borrow().as_ref().unwrap().start())
    }
}

fn register(it: &Subject, resource: &str) -> Webhook {
    let review = |object: &Value| if object.label("owner").is_empty() { Err("set the label owner") } else { Ok(()) };
    let webhook = Webhook::new(it, review).unwrap();
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource, "secrets"]});
    let hook = json!({
        "name": "owners.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "rules": [rule],
        "objectSelector": {"matchLabels": {PLATFORM: it.name}},
        "clientConfig": webhook.client_config,
    });
    let (api_version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    it.try_apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": it.name}, "webhooks": [hook]}))
        .unwrap();
    webhook
}
