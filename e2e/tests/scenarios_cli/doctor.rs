//! `doctor` and `support-bundle`.

use std::fs;
use std::process::Command;

use platform_e2e::process::{Output, scratch};
use platform_e2e::*;

use crate::support::*;

#[test]
fn doctor_fails_for_what_a_platform_needs() {
    let s = Scenario::with().stopped().start();
    let outcomes =
        |arguments: &str| columns(data(&s, arguments).items("/items"), &["check", "outcome", "message"]).to_string();
    assert_mentions(&outcomes("doctor"), &[r#""Kubernetes","ok""#, r#""Storage","ok""#, r#""Your rights","ok""#]);
    let file = manifest(&s, "[{name: db, postgres: {storage: 1Gi, storageClass: gold}}]");
    assert_mentions(&outcomes(&format!("doctor -f {file}")), &[r#""Storage","failed""#, "gold"]);
    assert_eq!(s.cli(&format!("doctor -f {file}")).code, 1);
    assert_mentions(&outcomes("doctor --as nobody"), &["you cannot get platforms", "not checked"]);
}

#[test]
fn doctor_passes_on_a_fresh_install_beside_a_plugin_from_helm() {
    let s = Scenario::with().cluster_wide().stopped().start();
    let home = &s.installation.namespace;
    let mut helm = s.command("helm");
    helm.args(["template", home, "charts/platform-operator", "--show-only=templates/deployment.yaml", "-n", home]);
    let controller = documents(&Output::of(&mut helm).unwrap().ok()).remove(0);
    let labels = "{app.kubernetes.io/name: plugin-barman-cloud}";
    let plugin = yaml(&format!(
        "apiVersion: apps/v1
kind: Deployment
metadata: {{name: plugin-barman-cloud, labels: {labels}}}
spec:
  selector: {{matchLabels: {labels}}}
  template: {{metadata: {{labels: {labels}}}, spec: {{containers: [{{name: main, image: 'barman:v0.14.0'}}]}}}}"
    ));
    for deployment in [controller, plugin] {
        s.plane.api.apply(home, "helm", &deployment).unwrap();
        s.until("it to run", &|| s.plane.api.get(home, &deployment.id()).unwrap().unwrap().is("Available"));
    }
    let outcomes = columns(data(&s, "doctor").items("/items"), &["check", "outcome"]).to_string();
    for check in ["platform-operator", "Controller's rights", "Barman Cloud plugin"] {
        assert_mentions(&outcomes, &[&json!([check, "ok"]).to_string()]);
    }
    s.cli("doctor").ok();
}

#[test]
fn a_support_bundle_holds_the_evidence_and_no_secret() {
    let s = Scenario::start();
    s.create_secret("licence", "{key: from-a-secret}");
    let p = s.platform(
        "acme",
        r#"
        parameters: {note: from-a-secret, value: through-a-parameter}
        components:
        - {name: db, postgres: {storage: 1Gi}}
        - {name: licence, existing: {apiVersion: v1, kind: Secret, name: licence}}
        - {name: own, resource: {apiVersion: v1, kind: Secret, stringData: {a: in-a-manifest, b: "${params.value}"}}}
        - {name: api, app: {image: "missing:1", env: {DSN: "${db.uri}", API_TOKEN: in-the-env, MODE: fast-mode}}}"#,
    );
    p.step_says("api.deployment", "*", "cannot pull");
    let archive = scratch("bundle").unwrap().join("bundle.tar.gz").display().to_string();
    s.cli(&format!("support-bundle acme -o {archive}")).ok();

    let tar = |flags: &str| Output::of(Command::new("tar").args([flags, &archive])).unwrap().ok();
    assert_mentions(
        &tar("-tzf"),
        &["why.txt", "doctor.txt", "Cluster.postgresql.cnpg.io/acme-db.yaml", "Pod/acme-db-1.yaml"],
    );
    let everything = tar("-xzOf");
    assert_mentions(&everything, &["ImagePullFailed", "fast-mode", "${db.uri}"]);
    let stored = s.get("Secret/acme-db-app");
    let (password, encoded) = (s.secret("acme-db-app", "password"), stored.text("/data/password"));
    for secret in [&password, encoded, "from-a-secret", "through-a-parameter", "in-a-manifest", "in-the-env"] {
        assert!(!everything.contains(secret), "{secret} is in the bundle");
    }

    let size = fs::metadata(&archive).unwrap().len();
    assert_eq!(s.cli(&format!("support-bundle acme -o {archive}")).code, 2);
    assert_eq!(fs::metadata(&archive).unwrap().len(), size);
}
