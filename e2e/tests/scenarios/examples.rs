//! The files of `examples/` work as they are written.

use platform_e2e::*;

#[test]
fn shop_comes_up_in_order_and_then_costs_nothing() {
    let s = Scenario::start();
    s.kubectl("apply -f examples/shop.yaml").ok();
    let p = s.existing_platform("acme");
    let platform = p.ready();
    s.kubectl("wait platform/acme --for=condition=Ready --for=condition=db/Ready --timeout=0").ok();

    let writes = s.writes();
    for pool in ["KafkaNodePool/acme-events-controllers", "KafkaNodePool/acme-events-brokers"] {
        writes.applied("Kafka/acme-events").assert_after(&writes.applied(pool));
    }
    let entities = ["KafkaTopic/acme-events-orders", "KafkaUser/acme-events-api", "KafkaUser/acme-events-worker"];
    for entity in entities {
        writes.applied(entity).assert_after(&writes.turned("Kafka/acme-events", &|kafka| kafka.is("Ready")));
    }
    writes.assert_waited("Job/acme-migrate", &["Cluster/acme-db"]);
    writes.assert_waited("Deployment/acme-api", &["Job/acme-migrate", "Kafka/acme-events"]);
    writes.assert_waited("Deployment/acme-api", &entities);
    writes.assert_waited("Deployment/acme-worker", &["Deployment/acme-api"]);

    let steps = platform.items("/status/steps");
    assert_eq!(platform["status"]["progress"], format!("{0}/{0}", steps.len()));
    for (place, step) in steps.iter().enumerate() {
        let earlier = |name: &Value| steps[..place].iter().any(|step| step["name"] == *name);
        assert!(step.items("/dependsOn").iter().all(earlier), "steps are listed in graph order: {step}");
        let id = format!("{}/{}", step.text("/object/kind"), step.text("/object/name"));
        let child = s.get(&id);
        assert_eq!((step.text("/phase"), step.text("/object/uid")), ("Ready", child.uid()), "{id}");
        assert_eq!(child.label("platform-operator.dev/platform"), "acme", "{id}");
        assert_eq!(Some(child.label("platform-operator.dev/component")), step.text("/name").split('.').next(), "{id}");
        assert_eq!(child.at("/metadata/ownerReferences"), &Value::Null, "{id}");

        let created = writes.applied(&id);
        assert_mentions(&created.uri, &["fieldManager=platform-operator"]);
        assert_eq!((created.code, created.body.text("/metadata/resourceVersion")), (201, "1"), "{id}");
        let kind = format!("\"{}", step.text("/object/kind"));
        let is_noted = |platform: &Value| platform.annotation("platform-operator.dev/ledger").contains(&kind);
        created.assert_after(&writes.turned("Platform/acme", &is_noted));
    }

    let (namespace, password) = (&s.namespace, s.secret("acme-db-app", "password"));
    let (api, worker) = (s.env("Deployment/acme-api"), s.env("Deployment/acme-worker"));
    assert_eq!(api["DATABASE_URL"], s.secret("acme-db-app", "uri"));
    assert_eq!(api["KAFKA_BROKERS"], s.get("Kafka/acme-events").text("/status/listeners/0/bootstrapServers"));
    assert_eq!(api["KAFKA_USER"], s.get("KafkaUser/acme-events-api").text("/status/username"));
    assert_eq!(api["KAFKA_PASSWORD"], s.secret("acme-events-api", "password"));
    assert_eq!(worker["API_URL"], format!("http://acme-api.{namespace}.svc:8080"));
    assert_eq!(worker["DSN"], format!("host=acme-db-rw.{namespace}.svc dbname=app user=app password={password}"));
    assert_eq!(worker["KAFKA_JAAS"], s.secret("acme-events-worker", "sasl.jaas.config"));
    assert!(writes.iter().all(|write| !write.body.to_string().contains(&password)), "a password was copied");
    assert_mentions(&s.kubectl("get platforms").ok(), &["READY", "PROGRESS", "REASON", "MESSAGE", "AGE", "True"]);

    // Changes that concern no step wake the controller, and still cost no request.
    let mark = s.quiet();
    s.patch("Platform/acme", "metadata: {labels: {team: sales}}");
    s.patch("Service/acme-api", "metadata: {annotations: {note: hello}}");
    s.create_secret("unrelated", "key: value");
    s.quiet();
    s.requests().since(mark).assert_none();

    s.stop_controller();
    s.start_controller();
    s.quiet();
    s.writes().since(mark).by_controller().assert_none();
}

#[test]
fn nginx_needs_no_other_operator() {
    let s = Scenario::with().without_operators().cluster_wide().start();
    // By kstatus' rules a Service needs no outside address, so this works on a cluster with no load balancer.
    s.hold("Service/site-web");
    s.example("nginx.yaml").ready();

    let (deployment, service) = (s.get("Deployment/site-web"), s.get("Service/site-web"));
    assert_includes(
        &deployment,
        "{status: {availableReplicas: 2}, spec: {template: {spec: {containers: [{name: main, image: 'nginx:1.27'}]}}}}",
    );
    assert_includes(&service["spec"], "{type: LoadBalancer, ports: [{port: 8080}]}");
    let target = service.text("/spec/ports/0/targetPort");
    assert_eq!(deployment.named("/spec/template/spec/containers/0/ports", target)["containerPort"], 80);
    let selected = |pod: &&Value| includes(pod.at("/metadata/labels"), service.at("/spec/selector"));
    assert_eq!(s.list("Pod").iter().filter(selected).count(), 2);
}

#[test]
fn any_operator_can_gate_an_app() {
    let s = Scenario::start();
    s.hold("Certificate/portal-cert");
    let p = s.example("any-operator.yaml");
    p.step("cert.object", "Progressing");
    s.release("Certificate/portal-cert");
    p.step("tls.object", "Ready");
    p.step_says("licence.object", "*", "portal-licence");
    p.step_says("web.deployment", "Pending", "licence");
    s.create_secret("portal-licence", "key: ABC-123");
    p.ready();

    let writes = s.writes();
    writes.assert_waited("Deployment/portal-web", &["Certificate/portal-cert"]);
    writes.applied("Deployment/portal-web").assert_after(&writes.of("Secret/portal-licence")[0]);
    writes.by_controller().of("Secret/*").assert_none();
    assert_includes(
        &s.get("Certificate/portal-cert")["spec"],
        "{secretName: portal-tls, dnsNames: [portal.example.com]}",
    );
    assert_eq!(s.env("Deployment/portal-web")["LICENCE_KEY"], "ABC-123");
    let pod = s.get("Deployment/portal-web")["spec"]["template"]["spec"].take();
    assert_eq!(pod.at("/containers/0/command/2"), "exec portal --home ${HOME}");
    assert_mentions(&pod["volumes"].to_string(), &["portal-tls", "tls.crt", "tls.key"]);
}
