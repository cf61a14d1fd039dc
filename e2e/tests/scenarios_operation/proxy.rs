//! Reaching the API server where `HTTPS_PROXY` is set.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::{fs, thread};

use parking_lot::Mutex;
use platform_e2e::process::{Output, Process, scratch};
use platform_e2e::*;

const HOST: &str = "cluster.invalid";

/// An HTTP proxy on loopback that tunnels every request to the scenario's API server, whatever host it names.
struct Proxy {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = proxy.requests.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let head = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                requests.lock().extend(head.filter(|line| line.starts_with("CONNECT")));
                let _ = tunnel(client, port);
            }
        });
        proxy
    }
}

fn tunnel(mut client: TcpStream, port: u16) -> io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", port))?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
        thread::spawn(move || io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Both)));
    }
    Ok(())
}

/// A copy of a kubeconfig with a server that only the proxy can reach.
fn behind_the_proxy(s: &Scenario, kubeconfig: &Path) -> String {
    let mut config: Value = serde_json::from_slice(&fs::read(kubeconfig).unwrap()).unwrap();
    let cluster = json!({"server": format!("https://{HOST}:6443"), "tls-server-name": "kubernetes"});
    merge(&mut config["clusters"][0]["cluster"], &cluster);
    s.file("kubeconfig", &config.to_string())
}

/// Runs the controller until a new Platform is Ready, and lists that with the plugin.
fn both_connect(s: &Scenario, [controller, admin]: [&str; 2], environment: &[(&str, &str)]) {
    let command = |name: &str, kubeconfig: &str| -> Command {
        let mut command = s.command(name);
        command.env_remove("NO_PROXY").env_remove("no_proxy").envs(environment.iter().copied());
        command.env("KUBECONFIG", kubeconfig);
        command
    };
    let log = scratch("proxy").unwrap().join("log");
    let mut run = command("platform-operator", controller);
    let mut running = Process::spawn(run.args(["run", "--watch-namespace", &s.namespace]), &log).unwrap();
    running.started("the controller", &|it| it.log().contains("controller started")).unwrap();
    s.platform("acme", "components: [{name: map, resource: {apiVersion: v1, kind: ConfigMap}}]").ready();
    assert_mentions(&Output::of(command("kubectl-platform", admin).arg("list")).unwrap().ok(), &["acme"]);
}

#[test]
fn the_controller_and_the_plugin_connect_through_a_proxy() {
    let s = Scenario::with().stopped().start();
    let proxy = Proxy::to(s.plane.port());
    let [controller, admin] = [&s.installation.kubeconfig, &s.kubeconfig].map(|it| behind_the_proxy(&s, it));
    both_connect(&s, [&controller, &admin], &[("HTTPS_PROXY", &proxy.url)]);
    let requests = proxy.requests.lock();
    assert!(requests.len() > 1 && requests.iter().all(|it| it.contains(HOST)), "{requests:?}");
}

#[test]
fn no_proxy_takes_both_past_it() {
    let s = Scenario::with().stopped().start();
    let proxy = Proxy::to(s.plane.port());
    let [controller, admin] = [&s.installation.kubeconfig, &s.kubeconfig].map(|it| it.to_str().unwrap());
    both_connect(&s, [controller, admin], &[("HTTPS_PROXY", &proxy.url), ("NO_PROXY", "example.com,127.0.0.1")]);
    assert_eq!(*proxy.requests.lock(), [""; 0]);
}
