//! An admission webhook on loopback, which admits only objects with the label `owner`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use base64::prelude::*;
use platform_e2e::*;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::case::Case;
use crate::subject::Subject;

const PLATFORM: &str = "platform-operator.dev/platform";

pub struct Webhook {
    is_up: Arc<AtomicBool>,
}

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
        self.act("starting the webhook", |it| it.webhook.borrow().as_ref().unwrap().is_up.store(true, Ordering::SeqCst))
    }
}

/// The test API server's certificate is for loopback, so it serves here too.
fn register(it: &Subject, resource: &str) -> Webhook {
    let kubeconfig = yaml(&fs::read_to_string(&it.kubeconfig).unwrap());
    let certificate = Path::new(kubeconfig.text("/clusters/0/cluster/certificate-authority"));
    let chain = CertificateDer::pem_file_iter(certificate).unwrap().map(Result::unwrap).collect();
    let key = PrivateKeyDer::from_pem_file(certificate.with_extension("key")).unwrap();
    #[allow(deprecated, reason = "ring is the one provider that the workspace builds")]
    let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(chain, key).unwrap());

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let webhook = Webhook { is_up: Arc::default() };
    let is_up = webhook.is_up.clone();
    thread::spawn(move || {
        for socket in listener.incoming().flatten().filter(|_| is_up.load(Ordering::SeqCst)) {
            let stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            thread::spawn(move || answer(stream));
        }
    });

    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource, "secrets"]});
    let hook = json!({
        "name": "owners.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "rules": [rule],
        "objectSelector": {"matchLabels": {PLATFORM: it.name}},
        "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(fs::read(certificate).unwrap())},
    });
    let (api_version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    it.try_apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": it.name}, "webhooks": [hook]}))
        .unwrap();
    webhook
}

fn answer(mut stream: StreamOwned<ServerConnection, TcpStream>) -> anyhow::Result<()> {
    let mut request = BufReader::new(&mut stream);
    request.by_ref().lines().map_while(Result::ok).find(String::is_empty);
    let mut review = serde_json::Deserializer::from_reader(request).into_iter::<Value>().next().transpose()?;
    let review = review.get_or_insert_default();
    let allowed = !review.at("/request/object").label("owner").is_empty();
    let status = json!({"message": "set the label owner"});
    review["response"] = json!({"uid": review["request"]["uid"], "allowed": allowed, "status": status});
    let body = review.to_string();
    let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close";
    write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
    Ok(stream.flush()?)
}
