//! A validating admission webhook on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::scenario::Scenario;
use crate::value::{Fields, yaml};

/// Admits an object, or gives the message with which it is refused.
type Review = fn(&Value) -> Result<(), &'static str>;

/// A webhook's server. It drops every connection until it is started.
pub struct Webhook {
    /// How a ValidatingWebhookConfiguration reaches it.
    pub client_config: Value,
    is_up: Arc<AtomicBool>,
}

impl Webhook {
    /// Listens with the API server's own certificate, which is for loopback too.
    pub fn new(s: &Scenario, review: Review) -> Result<Self> {
        let kubeconfig = yaml(&fs::read_to_string(&s.kubeconfig)?);
        let certificate = Path::new(kubeconfig.text("/clusters/0/cluster/certificate-authority"));
        let chain = CertificateDer::pem_file_iter(certificate)?.collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_file(certificate.with_extension("key"))?;
        #[allow(deprecated, reason = "ring is the one provider that the workspace builds")]
        let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
        let config = Arc::new(config.with_single_cert(chain, key)?);

        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("https://{}", listener.local_addr()?);
        let client_config = json!({"url": url, "caBundle": BASE64_STANDARD.encode(fs::read(certificate)?)});
        let webhook = Self { client_config, is_up: Arc::default() };
        let is_up = webhook.is_up.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten().filter(|_| is_up.load(Ordering::SeqCst)) {
                let config = config.clone();
                thread::spawn(move || answer(socket, config, review));
            }
        });
        Ok(webhook)
    }

    /// Answers from now on.
    pub fn start(&self) {
        self.is_up.store(true, Ordering::SeqCst);
    }
}

fn answer(socket: TcpStream, config: Arc<ServerConfig>, review: Review) -> Result<()> {
    let mut stream = StreamOwned::new(ServerConnection::new(config)?, socket);
    let mut request = BufReader::new(&mut stream);
    request.by_ref().lines().map_while(Result::ok).find(String::is_empty);
    let asked = serde_json::Deserializer::from_reader(request).into_iter::<Value>().next().transpose()?;
    let mut body = asked.unwrap_or_default();
    let refusal = review(body.at("/request/object")).err();
    body["response"] =
        json!({"uid": body["request"]["uid"], "allowed": refusal.is_none(), "status": {"message": refusal}});
    let body = body.to_string();
    let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close";
    write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
    Ok(stream.flush()?)
}
