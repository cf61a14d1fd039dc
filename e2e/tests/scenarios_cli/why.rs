//! `why` names each cause, and so does the step's condition. Causes that need a kubelet are in `real_pods`.

use platform_e2e::*;

use crate::support::*;

const APP: &str = "components: [{name: api, app: {image: 'shop:1'}}]";

#[test]
fn a_failed_migration_and_its_retry() {
    let s = Scenario::start();
    s.fail("Pod/acme-migrate*", "");
    let p = s.platform(
        "acme",
        "components: [{name: migrate, job: {image: x, retries: 0}}, {name: api, dependsOn: [migrate], app: {image: x}}]",
    );
    p.stalled();
    let why = explains(
        &s,
        "acme",
        "exited with code 1",
        &["migrate.job: JobFailed", "kubectl logs acme-migrate-", "kubectl platform retry acme"],
    );
    assert_eq!(why.matches('✗').count(), 1, "{why}");

    s.release("Pod/acme-migrate*");
    s.cli("retry acme").ok();
    s.cli("status acme --wait").ok();
    assert_eq!(s.cli("why acme").ok(), "acme is Ready (2/2 steps ready)\n");
}

/// The stand-in kubelet reports these as the real one does, so they are checked on every run.
#[test]
fn pods_that_do_not_start() {
    let s = Scenario::start();
    s.create_secret("licence", "{key: x}");
    s.platform("pull", "components: [{name: db, postgres: {storage: 1Gi, image: 'missing:17'}}]");
    s.platform("crash", "components: [{name: api, app: {image: 'crash:1'}}]");
    s.platform(
        "key",
        "components: [{name: licence, existing: {apiVersion: v1, kind: Secret, name: licence}},
                      {name: api, app: {image: x, env: {KEY: '${licence.nope}'}}}]",
    );
    explains(
        &s,
        "pull",
        "cannot pull image missing:17",
        &["pull is Blocked", "ImagePullFailed", "Cluster pull-db → Pod pull-db-1"],
    );
    explains(&s, "crash", "keeps crashing (exit code 1)", &["CrashLoop", "kubectl logs crash-api-"]);
    explains(&s, "key", "nope", &["SecretKeyMissing"]);
}

#[test]
fn a_ready_platform_may_have_failing_backups_or_be_asleep() {
    let s = Scenario::start();
    s.apply("{apiVersion: barmancloud.cnpg.io/v1, kind: ObjectStore, metadata: {name: backups}}");
    let p = s.platform("acme", "components: [{name: db, postgres: {storage: 1Gi, backup: {objectStore: backups}}}]");
    p.ready();
    s.fail("Archive/acme-db", "access denied");
    p.wait("the failure", &|platform| platform.condition("BackupHealthy")["status"] == "False");
    assert_mentions(&s.cli("why acme").ok(), &["acme is Ready", "ArchivingFailing", "access denied"]);
    assert_mentions(&s.cli("status acme").ok(), &["Backups: db.cluster: access denied"]);

    s.release("Archive/acme-db");
    p.set("hibernate: true");
    assert_mentions(&s.cli("status acme --wait").ok(), &["acme is Hibernated"]);
}

#[test]
fn an_exceeded_quota() {
    let s = Scenario::start();
    s.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: small}, spec: {hard: {pods: 0}}}");
    s.set_status("ResourceQuota/small", "{hard: {pods: 0}, used: {pods: 0}}");
    s.platform("acme", APP);
    explains(&s, "acme", "exceeded quota: small", &["QuotaExceeded", "ResourceQuota"]);
}

#[test]
fn a_pod_security_refusal() {
    let s = Scenario::start();
    s.kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=baseline", s.namespace)).ok();
    s.platform("acme", "components: [{name: api, app: {image: x}, overrides: {deployment: {spec: {template: {spec: {hostPID: true}}}}}}]");
    explains(&s, "acme", "violates PodSecurity", &["PodSecurityRefused", "hostPID"]);
}

#[test]
fn a_missing_crd_a_missing_right_and_an_invalid_spec() {
    let s = Scenario::with().allow("absent.example.com", "Gadget").start();
    s.platform("crd", "components: [{name: g, resource: {apiVersion: absent.example.com/v1, kind: Gadget}}]");
    s.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: weak}}");
    s.platform("rbac", &format!("{{serviceAccountName: weak, {MAP}}}"));
    s.platform("typo", "components: [{name: api, app: {image: x, env: {A: '${bd.host}'}}}]");

    explains(&s, "crd", "does not serve Gadget.absent.example.com", &["MissingCRD", "kubectl platform doctor"]);
    explains(&s, "rbac", "configmaps", &["Forbidden", "kubectl auth can-i --list --as system:serviceaccount:"]);
    explains(&s, "typo", "no component `bd`", &["UnknownReference", "kubectl platform validate typo"]);
    assert_mentions(&s.cli("validate typo").stderr, &["--> platform/typo:", "A: ${bd.host}", "^^^"]);
    assert_mentions(&s.cli("graph crd").ok(), &["Gadget crd-g"]);
}

#[test]
fn an_operator_that_watches_other_namespaces() {
    let s = Scenario::with().own_plane().stopped().start();
    s.apply(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: strimzi, labels: {app: strimzi}}, spec: {
          selector: {matchLabels: {app: strimzi}}, template: {metadata: {labels: {app: strimzi}}, spec: {containers: [
            {name: main, image: 'quay.io/strimzi/operator:0.45.0', env: [{name: STRIMZI_NAMESPACE, value: 'a,b'}]}]}}}}",
    );
    s.platform("acme", "components: [{name: events, kafka: {storage: 1Gi}}]");
    let doctor = s.cli("doctor");
    assert_eq!(doctor.code, 1);
    assert_mentions(
        &doctor.stdout,
        &["Strimzi does not watch namespace", "to STRIMZI_NAMESPACE of deployment/strimzi"],
    );
    s.wait("Deployment/strimzi", &|deployment| deployment.int("/status/availableReplicas") == 1);
    assert_mentions(&s.cli("doctor -n a").ok(), &["0.45.0 is older than 0.47"]);
    assert_mentions(&s.cli("why acme").ok(), &["acme is Unobserved", "kubectl platform doctor"]);
}
