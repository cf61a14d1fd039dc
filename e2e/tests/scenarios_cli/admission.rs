//! `why` names the webhook or policy that stops a write.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;

use base64::prelude::*;
use platform_e2e::*;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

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

/// Serves a webhook that refuses everything, and gives its `clientConfig`. The test API server's certificate is for
/// loopback, so it serves here too.
fn refusing_webhook(s: &Scenario, message: &'static str) -> Value {
    let kubeconfig = yaml(&std::fs::read_to_string(&s.kubeconfig).unwrap());
    let file = Path::new(kubeconfig.text("/clusters/0/cluster/certificate-authority"));
    let chain = CertificateDer::pem_file_iter(file).unwrap().map(Result::unwrap).collect();
    let key = PrivateKeyDer::from_pem_file(file.with_extension("key")).unwrap();
    #[allow(deprecated, reason = "ring is the one provider that the workspace builds")]
    let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(chain, key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            std::thread::spawn(move || refuse(stream, message));
        }
    });
    json!({"url": url, "caBundle": BASE64_STANDARD.encode(std::fs::read(file).unwrap())})
}

fn refuse(mut stream: StreamOwned<ServerConnection, TcpStream>, message: &str) -> anyhow::Result<()> {
    let mut request = BufReader::new(&mut stream);
    request.by_ref().lines().map_while(Result::ok).find(String::is_empty);
    let mut review = serde_json::Deserializer::from_reader(request).into_iter::<Value>().next().transpose()?;
    let review = review.get_or_insert_default();
    review["response"] = json!({"uid": review["request"]["uid"], "allowed": false, "status": {"message": message}});
    let body = review.to_string();
    let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close";
    write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
    Ok(stream.flush()?)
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
    register_webhook(&s, refusing_webhook(&s, "name an owner\x1b[2J"));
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
