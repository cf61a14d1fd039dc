//! Whole products come up as their examples are written. Only stand-ins run here, so no container of theirs starts.

use platform_e2e::*;

use crate::support::*;

#[test]
fn the_forum_says_each_thing_once() {
    let s = start();
    s.kubectl("apply -f examples/forum.yaml").ok();
    let p = s.existing_platform("acme");
    p.ready();
    let (password, namespace) = (s.secret("acme-cache-auth", "password"), &s.namespace);
    assert!(password.len() == 32 && password.bytes().all(|it| it.is_ascii_hexdigit()));
    let config = secret_file(&s, "Deployment/acme-cache-server", "/etc/valkey/valkey.conf");
    assert_eq!(config, (format!("dir /data\nrequirepass {password}\n"), 0o440));
    let env = s.env("Deployment/acme-worker-mail");
    assert_eq!(env["CACHE_URL"], format!("redis://:{password}@acme-cache-server.{namespace}.svc:6379"));
    assert_eq!((&*env["QUEUE"], &*env["SITE"]), ("mail", r#"{"host":"forum.example.com"}"#));
    assert_only_in_secrets(&s, &password);
    s.writes().assert_waited("Job/acme-migrate", &["Cluster/acme-db", "Deployment/acme-cache-server"]);
    s.writes().assert_waited("CronJob/acme-digest", &["Job/acme-migrate"]);
    assert_mentions(&s.cli("plan -f examples/forum.yaml").ok(), &["No changes"]);

    p.set("hibernate: true");
    s.wait("Deployment/acme-cache-server", &|it| it["spec"]["replicas"] == 0);
    p.delete();
    p.gone();
    assert_eq!(s.names("Deployment"), [""; 0]);
    let claim = s.get("PersistentVolumeClaim/acme-cache-server-data");
    assert_eq!(claim.text("/spec/resources/requests/storage"), "2Gi");
    s.kubectl("apply -f examples/forum.yaml").ok();
    s.existing_platform("acme").ready();
    assert_eq!((s.get(&claim.id()).uid(), s.secret("acme-cache-auth", "password")), (claim.uid(), password));
}

#[test]
fn mastodon_migrates_before_and_after_a_release() {
    let s = start();
    s.create_secret("social-media", "{AWS_ACCESS_KEY_ID: id, AWS_SECRET_ACCESS_KEY: key}");
    s.kubectl("apply -f examples/products/redis.yaml -f examples/products/mastodon.yaml").ok();
    let p = s.existing_platform("social");
    p.ready();
    let env = s.env("Deployment/social-web");
    assert_eq!([&env["SECRET_KEY_BASE"], &env["VAPID_PUBLIC_KEY"]].map(String::len), [128, 88]);
    assert_ne!(env["REDIS_URL"], env["CACHE_REDIS_URL"]);
    assert_eq!(s.get("Cluster/social-db").label("app.kubernetes.io/part-of"), "mastodon");

    let mark = s.mark();
    s.patch("Blueprint/mastodon", "spec: {version: 4.6.4}");
    p.wait("the release", &|it| it.is("Ready") && it.text("/status/revision").contains("4.6.4"));
    let writes = s.writes().since(mark).filter(&|write| write.verb != "delete");
    let apps = ["web", "streaming", "worker-federation", "scheduler"].map(|it| format!("Deployment/social-{it}"));
    apps.iter().for_each(|app| writes.assert_waited(app, &["Job/social-migrate"]));
    writes.assert_waited("Job/social-finish", &apps.each_ref().map(String::as_str));
    writes.by_controller().of("Deployment/social-redis-server").assert_none();
    assert_eq!(s.env("Deployment/social-web"), env);
}

#[test]
fn sentry_fits_a_screen_and_then_costs_nothing() {
    let s = start();
    s.apply(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: errors-files},
          spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}",
    );
    s.fail("Pod/errors-relay*", "no upstream");
    s.kubectl("apply -f examples/products/redis.yaml -f examples/products/sentry.yaml").ok();
    let p = s.existing_platform("errors");
    p.step_says("relay.deployment", "*", "keeps crashing");
    s.still();
    let status = s.cli("status errors").stdout;
    assert!(status.lines().count() <= 45 && status.contains("keeps crashing"), "{status}");

    s.release("Pod/errors-relay*");
    let steps = p.ready().items("/status/steps").len();
    let [folded, all] = ["status errors", "status errors --all"].map(|it| s.cli(it).ok().lines().count());
    assert!(steps > 100 && folded <= 40 && all > steps, "{steps} steps in {folded} and {all} lines");
    let mark = s.quiet();
    s.patch("Platform/errors", "metadata: {labels: {team: sales}}");
    s.quiet();
    s.requests().since(mark).assert_none();
}

#[test]
fn images_include_those_that_strimzi_is_set_to_pull() {
    let s = start();
    s.apply(
        r#"
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: strimzi-cluster-operator, labels: {app: strimzi}}
        spec:
          selector: {matchLabels: {name: strimzi-cluster-operator}}
          template:
            metadata: {labels: {name: strimzi-cluster-operator, strimzi.io/kind: cluster-operator}}
            spec:
              containers:
              - name: strimzi-cluster-operator
                image: strimzi/operator:1.2.0
                env:
                - {name: STRIMZI_NAMESPACE, value: "*"}
                - {name: STRIMZI_KAFKA_IMAGES, value: "4.2.0=mirror/kafka:old\n4.3.1=mirror/kafka:new\n"}
                - {name: STRIMZI_DEFAULT_TOPIC_OPERATOR_IMAGE, value: mirror/topics:1}"#,
    );
    let listed = s.cli("render --images --cluster -f examples/shop.yaml");
    assert_mentions(&listed.stdout, &["mirror/kafka:new", "mirror/topics:1"]);
    assert!(!listed.stdout.contains("mirror/kafka:old"));
    assert_mentions(&listed.stderr, &["the user operator", "PostgreSQL"]);
}

#[test]
fn one_failure_among_150_steps_stays_on_the_screen() {
    let s = Scenario::start();
    let map = |n| json!({"name": format!("c{n}"), "resource": {"apiVersion": "v1", "kind": "ConfigMap"}});
    let mut components = Vec::from_iter((0..150).map(map));
    components[75]["failedWhen"] = "true".into();
    components[100..].iter_mut().for_each(|it| it["dependsOn"] = json!(["c75"]));
    let p = s.platform("p", &json!({"components": components}).to_string());
    p.wait("the others", &|it| it.is("Stalled") && it["status"]["progress"] == "99/150");
    let status = s.cli("status p").stdout;
    assert!(status.lines().count() <= 24, "{status}");
    assert_mentions(&status, &["c75.object", "99", "50"]);
}
