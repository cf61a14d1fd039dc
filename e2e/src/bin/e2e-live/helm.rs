//! Takes a `helm` component through its life on real Flux, with a chart repository in the test's own namespace.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use platform_e2e::process::scratch;
use platform_e2e::real_cluster::{Namespace, PLATFORMS, expect_words, stage, text};
use serde_json::{Value, json};

use crate::platform::platform;

const NAME: &str = "store";
const DEPLOYMENT: &str = "deployment/store-cache";
const MANAGE: [&str; 7] = ["get", "list", "watch", "create", "update", "patch", "delete"];
/// The chart's program. With the value `needsLicence`, it crashes until the ConfigMap `licence` exists.
const SERVE: &str = r#"[ "$NEEDS" != true ] || [ -n "$LICENCE" ] || { echo "FATAL: no licence"; exit 1; }
trap exit TERM; sleep 86400 & wait"#;

#[derive(clap::Args)]
#[group(id = "helm")]
pub struct Args {
    /// An image with BusyBox, for the chart repository and the chart's pods.
    #[arg(long, default_value = "busybox:1.37")]
    busybox_image: String,
}

pub fn run(ns: &Namespace, args: &Args) -> Result<()> {
    let mut test =
        Test { ns, image: &args.busybox_image, charts: scratch("charts")?, version: "1.0.0", crashes: false };
    stage("plan names the rights that Helm lacks, and with them the chart installs", || test.install())?;
    stage("a changed Secret upgrades the release", || test.rotate())?;
    stage("a deleted Deployment is put back", || test.repair())?;
    stage("a version that was just published is found", || test.upgrade())?;
    stage("why reaches a pod that crashes, and retry retries", || test.crash_and_retry())?;
    stage("hibernation names the release, and deletion uninstalls it", || test.hibernate_and_delete())
}

struct Test<'a> {
    ns: &'a Namespace,
    image: &'a str,
    charts: PathBuf,
    version: &'static str,
    crashes: bool,
}

impl Test<'_> {
    fn manifest(&self) -> Value {
        let repository = format!("http://charts.{}.svc:8080", self.ns.name);
        let values = json!({"needsLicence": self.crashes});
        let cache = json!({
            "name": "cache",
            "deletionPolicy": "Delete",
            "helm": {"chart": "cache", "repository": repository, "version": self.version, "values": values},
            "overrides": {"release": {"spec": {"timeout": "40s", "valuesFrom": [{"kind": "Secret", "name": "values"}]}}},
        });
        platform(NAME, json!({"serviceAccountName": "deployer", "components": [cache]}))
    }

    fn install(&self) -> Result<()> {
        self.serve_charts()?;
        self.publish()?;
        self.set_greeting("hello")?;
        let file = self.charts.join("platform.json");
        fs::write(&file, self.manifest().to_string())?;
        let plan = || self.ns.plugin(&["plan", "--filename", &file.to_string_lossy()]);

        let mut rules = vec![
            json!({"apiGroups": ["source.toolkit.fluxcd.io"], "resources": ["helmrepositories"], "verbs": MANAGE}),
            json!({"apiGroups": ["helm.toolkit.fluxcd.io"], "resources": ["helmreleases"], "verbs": MANAGE}),
            json!({"apiGroups": ["apps"], "resources": ["deployments"], "verbs": MANAGE}),
        ];
        self.grant(&rules)?;
        expect_words(&plan()?, &["update secrets", "list replicasets"])?;
        rules.push(json!({"apiGroups": [""], "resources": ["secrets"], "verbs": MANAGE}));
        rules.push(
            json!({"apiGroups": ["", "apps"], "resources": ["pods", "replicasets"], "verbs": ["get", "list", "watch"]}),
        );
        self.grant(&rules)?;
        ensure!(!plan()?.contains("cannot"), "plan still warns:\n{}", plan()?);

        self.ns.apply(&self.manifest())?;
        self.ns.ready(NAME)?;
        self.expect_variable("GREETING", "hello")
    }

    fn rotate(&self) -> Result<()> {
        self.set_greeting("welcome")?;
        self.ns.eventually(|| self.expect_variable("GREETING", "welcome"))?;
        self.ns.ready(NAME).map(drop)
    }

    fn repair(&self) -> Result<()> {
        let revision = || Ok::<_, anyhow::Error>(self.release()?["status"]["history"][0]["version"].clone());
        let before = revision()?;
        self.ns.kubectl(&["delete", DEPLOYMENT])?;
        self.ns.eventually(|| self.expect_variable("GREETING", "welcome"))?;
        self.ns.ready(NAME)?;
        ensure!(revision()? == before, "the repair upgraded the release, which would run its hooks");
        ensure!(self.release()?["spec"]["driftDetection"].is_null(), "the repair left drift detection on");
        Ok(())
    }

    fn upgrade(&mut self) -> Result<()> {
        self.version = "1.1.0";
        self.publish()?;
        self.ns.apply(&self.manifest())?;
        self.ns.ready(NAME)?;
        self.expect_variable("VERSION", self.version)
    }

    fn crash_and_retry(&mut self) -> Result<()> {
        self.crashes = true;
        self.ns.apply(&self.manifest())?;
        self.ns.wait_for(NAME, "condition=Stalled")?;
        self.ns.eventually(|| {
            expect_words(&self.ns.plugin(&["why", NAME])?, &["store-cache-", "FATAL: no licence", "retry"])
        })?;
        self.ns.kubectl(&["create", "configmap", "licence", "--from-literal=LICENCE=yes"])?;
        self.ns.plugin(&["retry", NAME])?;
        self.ns.ready(NAME)?;
        self.expect_variable("NEEDS", "true")
    }

    fn hibernate_and_delete(&self) -> Result<()> {
        self.ns.kubectl(&["patch", PLATFORMS, NAME, "--type=merge", r#"--patch={"spec": {"hibernate": true}}"#])?;
        let asleep = self.ns.ready(NAME)?;
        expect_words(text(&asleep["status"]["conditions"][0]["message"]), &["still running: cache"])?;
        self.ns.delete(NAME)?;
        self.ns.kubectl(&["delete", "pod/charts", "service/charts"])?;
        self.ns.expect_none("helmreleases,deployments,pods", "")
    }

    fn release(&self) -> Result<Value> {
        self.ns.get("helmreleases.helm.toolkit.fluxcd.io/store-cache")
    }

    fn expect_variable(&self, name: &str, expected: &str) -> Result<()> {
        let value = self.ns.kubectl(&["exec", DEPLOYMENT, "--", "sh", "-c", &format!("echo ${name}")])?;
        ensure!(value == expected, "the pod has {name}={value}, not {expected}");
        Ok(())
    }

    fn set_greeting(&self, greeting: &str) -> Result<()> {
        let values = json!({"values.yaml": format!("greeting: {greeting}")});
        self.ns
            .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "values"}, "stringData": values}))
    }

    fn grant(&self, rules: &[Value]) -> Result<()> {
        let (rbac, metadata) = ("rbac.authorization.k8s.io", json!({"name": "deployer"}));
        self.ns.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))?;
        self.ns.apply(
            &json!({"apiVersion": format!("{rbac}/v1"), "kind": "Role", "metadata": metadata, "rules": rules}),
        )?;
        self.ns.apply(&json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "deployer"},
            "subjects": [{"kind": "ServiceAccount", "name": "deployer", "namespace": self.ns.name}],
        }))
    }

    /// A pod of one container that passes the `restricted` Pod Security level.
    fn pod(&self, app: &str, mut container: Value) -> Value {
        container["name"] = app.into();
        container["image"] = self.image.into();
        container["securityContext"] = json!({
            "runAsNonRoot": true, "runAsUser": 65532, "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        });
        json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [container], "terminationGracePeriodSeconds": 1}})
    }

    fn serve_charts(&self) -> Result<()> {
        let mut pod = self.pod("charts", json!({"command": ["httpd", "-f", "-p", "8080", "-h", "/tmp"]}));
        (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) = ("v1".into(), "Pod".into(), "charts".into());
        self.ns.apply(&pod)?;
        self.ns.kubectl(&["expose", "pod/charts", "--port=8080"])?;
        let timeout = format!("--timeout={}s", self.ns.timeout.as_secs());
        self.ns.kubectl(&["wait", "pod/charts", "--for=condition=Ready", &timeout]).map(drop)
    }

    /// Adds the present version of the chart to the repository.
    fn publish(&self) -> Result<()> {
        let env = [("GREETING", "Values.greeting"), ("NEEDS", "Values.needsLicence"), ("VERSION", "Chart.Version")];
        let container = json!({
            "command": ["sh", "-c", SERVE],
            "env": env.map(|(name, value)| json!({"name": name, "value": format!("{{{{ .{value} }}}}")})),
            "envFrom": [{"configMapRef": {"name": "licence", "optional": true}}],
            "readinessProbe": {"exec": {"command": ["true"]}, "initialDelaySeconds": 2, "periodSeconds": 1},
        });
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "{{ .Release.Name }}"},
            "spec": {"selector": {"matchLabels": {"app": "cache"}}, "template": self.pod("cache", container)},
        });
        let (source, repository) = (self.charts.join("cache"), self.charts.join("repository"));
        fs::create_dir_all(source.join("templates"))?;
        fs::write(source.join("Chart.yaml"), format!("{{apiVersion: v2, name: cache, version: {}}}", self.version))?;
        fs::write(source.join("templates/deployment.yaml"), format!("{deployment:#}"))?;
        let [source, repository] = [&source, &repository].map(|it| it.to_str().context("a path is not UTF-8"));
        let repository = repository?;
        self.ns.helm(&["package", source?, "--destination", repository])?;
        self.ns.helm(&["repo", "index", repository])?;
        for file in [format!("cache-{}.tgz", self.version), "index.yaml".into()] {
            self.ns.kubectl(&["cp", &format!("{repository}/{file}"), &format!("charts:/tmp/{file}")])?;
        }
        Ok(())
    }
}
