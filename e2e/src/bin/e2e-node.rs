//! Installs the chart on the cluster of `scripts/node` and tests it with the controller and its workloads as real pods.
//!
//! `./dev e2e-node` runs it inside the node's network, from the repository's root.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Parser;
use platform_e2e::real_cluster::{Namespace, PLATFORMS, component_selector, items, run, stage, text};
use serde_json::{Value, json};

const BUSYBOX: &str = "localhost/busybox:1";
const CHART: &str = "charts/platform-operator";
const RELEASE: &str = "platform-operator";
const CRD: &str = "crd/platforms.platform-operator.dev";

#[derive(Parser)]
struct Args {
    /// The controller's image archive.
    image: PathBuf,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let kubeconfig = node(&["exec", "printenv", "KUBECONFIG"]).context("no node is up: run ./dev e2e-node")?;
    let namespace = |name: &str| Namespace {
        kubeconfig: kubeconfig.clone().into(),
        name: name.into(),
        timeout: Duration::from_secs(120),
    };
    let test = Test { system: namespace("platform-operator"), shop: namespace("shop") };
    node(&["load", &args.image.to_string_lossy()])?;
    test.run().inspect_err(|_| {
        test.shop.describe();
        test.system.describe();
        let logs = test.controller_logs().unwrap_or_default();
        logs.lines().skip(logs.lines().count().saturating_sub(20)).for_each(|line| eprintln!("{line}"));
    })
}

struct Test {
    system: Namespace,
    shop: Namespace,
}

impl Test {
    fn run(&self) -> Result<()> {
        stage("the chart installs under the restricted Pod Security level", || self.install())?;
        stage("a Job, then a web app that answers through its Service", || self.bring_up())?;
        stage("a generated secret arrives in the container, and so does its next value", || self.secret())?;
        stage("replicas and port change", || self.change())?;
        stage("a deleted Service returns", || self.repair())?;
        stage("the leader is killed and work goes on", || self.kill_leader())?;
        stage("a shard takes over the Platform that is labelled for it", || self.shard())?;
        stage("a chart upgrade mends the CRD, narrows the rights and restarts no workload", || self.upgrade())?;
        stage("uninstalling leaves the CRD and the workloads", || self.uninstall())?;
        stage("the plain manifest takes over, and tears the Platform down", || self.plain_manifest())
    }

    fn install(&self) -> Result<()> {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        for metadata in [json!({"name": self.system.name, "labels": labels}), json!({"name": self.shop.name})] {
            self.system.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))?;
        }
        self.system.helm(&["install", RELEASE, CHART, "--wait", "--timeout=2m"])?;

        for (role, verb, expected) in [("view", "list", true), ("view", "create", false), ("edit", "create", true)] {
            let user = format!("{role}-{verb}");
            self.shop.kubectl(&["create", "rolebinding", &user, "--clusterrole", role, "--user", &user])?;
            self.shop.eventually(|| {
                let allowed = self.shop.kubectl(&["auth", "can-i", verb, PLATFORMS, "--as", &user]).is_ok();
                ensure!(allowed == expected, "{role} may {verb} Platforms: {allowed}");
                Ok(())
            })?;
        }
        self.shop.kubectl(&["run", "client", "--image", BUSYBOX, "--", "sleep", "86400"]).map(drop)
    }

    fn bring_up(&self) -> Result<()> {
        self.deploy(1, 8080)?;
        ensure!(self.shop.logs("prepare")? == "prepared shop", "the Job did not print its line");
        let job = self.shop.list("jobs", &component_selector("prepare"))?.pop().context("no Job")?;
        let (finished, app) = (text(&job["status"]["completionTime"]), self.shop.get("deployment/site-web")?);
        ensure!(!finished.is_empty() && finished <= text(&app["metadata"]["creationTimestamp"]), "the app came first");
        self.expect("site-web:8080/index.html", "hello")?;

        let metrics = format!("{RELEASE}-metrics.{}:8080/metrics", self.system.name);
        ensure!(self.shop.eventually(|| self.fetch(&metrics))?.contains("platform_operator_"), "no metrics");
        Ok(())
    }

    fn secret(&self) -> Result<()> {
        let secret = self.shop.get("secret/site-keys")?;
        let token = String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"]["token"]))?)?;
        ensure!(token.len() == 24, "the token has {} characters", token.len());
        self.expect("site-web:8080/env", &format!("Bearer {token}"))?;
        self.expect("site-web:8080/file", &token)?;
        let public = self.shop.kubectl(&["get", &format!("{PLATFORMS},deployments,pods,events"), "--output=json"])?;
        ensure!(!(public + &self.controller_logs()?).contains(&token), "the token is visible outside its Secret");

        self.shop.kubectl(&["patch", "secret/site-keys", "--patch", r#"{"stringData":{"token":"rotated"}}"#])?;
        self.expect("site-web:8080/env", "Bearer rotated")
    }

    fn change(&self) -> Result<()> {
        self.deploy(3, 9090)?;
        self.expect("site-web:9090/index.html", "hello")?;
        let ports = &self.shop.get("service/site-web")?["spec"]["ports"];
        ensure!(items(ports).count() == 1, "the old port is still there: {ports}");
        Ok(())
    }

    fn repair(&self) -> Result<()> {
        self.shop.kubectl(&["delete", "service/site-web"])?;
        self.shop.eventually(|| self.shop.kubectl(&["get", "service/site-web"]))?;
        self.expect("site-web:9090/index.html", "hello")
    }

    fn kill_leader(&self) -> Result<()> {
        let holder = || -> Result<String> {
            let lease = self.system.list("leases", "")?.pop().context("no Lease")?;
            Ok(text(&lease["spec"]["holderIdentity"]).to_owned())
        };
        let before = holder()?;
        let pods = self.system.list("pods", "")?;
        let leader = pods.iter().find(|pod| before.starts_with(text(&pod["metadata"]["name"])));
        let leader = leader.with_context(|| format!("no pod is {before}"))?;
        let container = text(&leader["status"]["containerStatuses"][0]["containerID"]);
        node(&["ctr", "tasks", "kill", "--signal=KILL", container.trim_start_matches("containerd://")])?;

        self.deploy(2, 9090)?;
        ensure!(holder()? != before, "the Lease still names the killed process");
        Ok(())
    }

    fn shard(&self) -> Result<()> {
        self.system.helm(&["upgrade", RELEASE, CHART, "--set", "shards={a},replicas=1", "--wait", "--timeout=2m"])?;
        self.shop.kubectl(&["label", PLATFORMS, "site", "platform-operator.dev/shard=a"])?;
        self.shop.eventually(|| {
            let platform = self.shop.get(&format!("{PLATFORMS}/site"))?;
            let writer = text(&platform["metadata"]["annotations"]["platform-operator.dev/controller"]);
            ensure!(writer == format!("{RELEASE}-a"), "its writer is {writer:?}");
            Ok(())
        })?;
        self.repair()?;
        self.shop.kubectl(&["label", PLATFORMS, "site", "platform-operator.dev/shard-"])?;
        self.repair()
    }

    fn upgrade(&self) -> Result<()> {
        let workloads = self.web_pods(2)?;
        // What an older release's CRD looks like: one field short.
        let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/suspend";
        let patch = json!([{"op": "remove", "path": field}]).to_string();
        self.system.kubectl(&["patch", CRD, "--type=json", "--field-manager=helm", "--patch", &patch])?;

        let values = "watchNamespaces={shop},networkPolicy.enabled=true,podSecurityContext.runAsUser=1000710000";
        self.system.helm(&["upgrade", RELEASE, CHART, "--set", values, "--wait", "--force-conflicts"])?;
        ensure!(self.system.get(CRD)?.pointer(field).is_some(), "the CRD was not upgraded");
        let account = format!("system:serviceaccount:{}:{RELEASE}", self.system.name);
        let reads_secrets = |ns: &Namespace| ns.kubectl(&["auth", "can-i", "get", "secrets", "--as", &account]).is_ok();
        ensure!(reads_secrets(&self.shop) && !reads_secrets(&self.system), "the rights are not limited to shop");

        self.repair()?;
        self.shop.ready("site")?;
        ensure!(self.web_pods(2)? == workloads, "the upgrade replaced the app's pods");
        Ok(())
    }

    fn uninstall(&self) -> Result<()> {
        let workloads = self.web_pods(2)?;
        self.system.helm(&["uninstall", RELEASE, "--wait"])?;
        self.system.kubectl(&["wait", "pods", "--all", "--for=delete", "--timeout=300s"])?;
        let platform = self.shop.get(&format!("{PLATFORMS}/site"))?;
        ensure!(platform.is_object() && platform["metadata"]["deletionTimestamp"].is_null(), "the Platform is going");
        ensure!(self.web_pods(2)? == workloads, "the app's pods were replaced");
        self.expect("site-web:9090/index.html", "hello")
    }

    fn plain_manifest(&self) -> Result<()> {
        self.system.kubectl(&["apply", "--server-side", "--kustomize=deploy"])?;
        self.shop.kubectl(&["delete", PLATFORMS, "site", "--timeout=300s"])?;
        let left = self.shop.list("deployments,services,jobs,secrets", "platform-operator.dev/platform=site")?;
        let left: Vec<_> = left.iter().map(|object| text(&object["metadata"]["name"])).collect();
        ensure!(left == ["site-keys"], "only the Secret is retained, but found {left:?}");
        Ok(())
    }

    /// Applies the Platform and waits until it is Ready, which must mean that all its pods are.
    fn deploy(&self, replicas: usize, port: u16) -> Result<()> {
        self.shop.apply(&platform(replicas, port))?;
        self.shop.ready("site")?;
        let status = &self.shop.get("deployment/site-web")?["status"];
        ensure!(status["updatedReplicas"] == replicas && status["readyReplicas"] == replicas, "Ready at {status}");
        Ok(())
    }

    /// The UIDs of the app's pods, once there are this many.
    fn web_pods(&self, count: usize) -> Result<Vec<Value>> {
        self.shop.eventually(|| {
            let pods = self.shop.list("pods", &component_selector("web"))?;
            ensure!(pods.len() == count, "{} pods, not {count}", pods.len());
            Ok(pods.iter().map(|pod| pod["metadata"]["uid"].clone()).collect())
        })
    }

    /// An HTTP answer, as another pod gets it through DNS and the Service.
    fn fetch(&self, address: &str) -> Result<String> {
        self.shop.kubectl(&["exec", "client", "--", "timeout", "5", "wget", "-qO-", &format!("http://{address}")])
    }

    fn expect(&self, address: &str, body: &str) -> Result<()> {
        self.shop.eventually(|| {
            let answer = self.fetch(address)?;
            ensure!(answer == body, "{address} answers {answer:?}");
            Ok(())
        })
    }

    fn controller_logs(&self) -> Result<String> {
        self.system.kubectl(&["logs", "--selector=app.kubernetes.io/name=platform-operator", "--tail=-1"])
    }
}

fn platform(replicas: usize, port: u16) -> Value {
    let serve = format!(
        "trap exit TERM; cd /tmp; cp /site/index.html .; cp /keys/token file; echo \"$AUTH\" >env; httpd -f -p {port} & wait"
    );
    json!({
        "apiVersion": "platform-operator.dev/v1alpha1",
        "kind": "Platform",
        "metadata": {"name": "site"},
        "spec": {"components": [
            {"name": "keys", "secret": {"keys": {"token": {"length": 24}}}},
            {"name": "prepare", "job": {"image": BUSYBOX, "command": ["sh", "-c", "sleep 2; echo prepared ${platform.namespace}"]}},
            {"name": "web", "dependsOn": ["prepare"], "app": {
                "image": BUSYBOX,
                "replicas": replicas,
                "port": port,
                "healthPath": "/index.html",
                "command": ["sh", "-c", serve],
                "env": {"AUTH": "Bearer ${keys.token}"},
                "files": {"/site/index.html": "hello", "/keys/token": "${keys.token}"},
            }},
        ]},
    })
}

fn node(args: &[&str]) -> Result<String> {
    run(Command::new("scripts/node").args(args), "")
}
