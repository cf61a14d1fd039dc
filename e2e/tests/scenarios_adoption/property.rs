//! Adopting a random running object with the smallest spec changes nothing but our labels and annotations.
//!
//! A refusal counts only if writing what it asks for ends it. `ADOPTION_SEED` and `ADOPTION_CASES` choose other runs.

use fastrand::Rng;
use platform_e2e::*;

use crate::support::*;

/// Objects as someone else made them, and the least that a component must say about them.
struct Case {
    objects: Vec<Value>,
    body: Value,
}

fn pick(random: &mut Rng, choices: &[&str]) -> Value {
    yaml(random.choice(choices).unwrap())
}

/// Merges each of some patches with even odds.
fn vary(random: &mut Rng, value: &mut Value, patches: &[&str]) {
    patches.iter().filter(|_| random.bool()).for_each(|patch| merge(value, &yaml(patch)));
}

fn app(random: &mut Rng, name: &str) -> Case {
    let mut main = yaml("{name: server, image: 'shop:1'}");
    let variations = [
        "{args: [serve], env: [{name: Z, value: z}, {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}",
        "resources: {requests: {cpu: 100m}, limits: {memory: 64Mi}}",
        "readinessProbe: {httpGet: {path: /up, port: 8081}, periodSeconds: 3}",
        "ports: [{name: metrics, containerPort: 8081}, {name: http, containerPort: 8080}]",
    ];
    vary(random, &mut main, &variations);
    let target = if main["ports"].is_array() && random.bool() { json!("http") } else { json!(8080) };
    let mut containers = vec![main];
    containers.extend(random.bool().then(|| yaml("{name: proxy, image: 'envoy:1', ports: [{containerPort: 15000}]}")));
    random.shuffle(&mut containers);
    let mut deployment = deployment(name, random.u32(1..4), &json!(containers).to_string());
    let variations = [
        "{strategy: {type: Recreate}, minReadySeconds: 0, revisionHistoryLimit: 2}",
        "template: {metadata: {labels: {tier: web}, annotations: {checksum: abc}}, spec: {nodeSelector: {zone: a}}}",
        "selector: {matchLabels: null, matchExpressions: [{key: app, operator: Exists}]}",
    ];
    vary(random, &mut deployment["spec"], &variations);
    deployment
        .pointer_mut("/spec/selector/matchExpressions/0")
        .into_iter()
        .for_each(|it| merge(it, &json!({"operator": "In", "values": [name]})));

    let mut ports = vec![json!({"name": "web", "port": random.choice([80, 8080]), "targetPort": target})];
    ports.extend(random.bool().then(|| yaml("{name: metrics, port: 8081}")));
    random.shuffle(&mut ports);
    let mut service = service(name, &json!(ports).to_string());
    vary(random, &mut service["spec"], &["type: NodePort", "sessionAffinity: ClientIP"]);
    Case { objects: vec![deployment, service], body: yaml("app: {image: 'shop:1', port: 8080}") }
}

fn postgres(random: &mut Rng, name: &str) -> Case {
    let mut cluster = object("postgresql.cnpg.io/v1", "Cluster", name, &format!("instances: {}", random.u8(1..3)));
    cluster["spec"]["storage"] = pick(
        random,
        &["size: 2Gi", "{size: 1Gi, storageClass: fixed}", "pvcTemplate: {resources: {requests: {storage: 1Gi}}}"],
    );
    let variations = [
        "imageName: 'ghcr.io/cloudnative-pg/postgresql:16.4'",
        "bootstrap: {initdb: {database: shop, owner: clerk, dataChecksums: true}}",
        "{postgresql: {parameters: {max_connections: '150'}}, env: [{name: TZ, value: UTC}]}",
        "{resources: {requests: {memory: 256Mi}}, smartShutdownTimeout: 60}",
    ];
    vary(random, &mut cluster["spec"], &variations);
    Case { objects: vec![cluster], body: yaml("postgres: {}") }
}

fn kafka(random: &mut Rng, name: &str) -> Case {
    let mut kafka = object("kafka.strimzi.io/v1", "Kafka", name, "kafka: {}");
    let listeners = [
        "[{name: plain, port: 9092, type: internal, tls: false}]",
        "[{name: mtls, port: 9093, type: internal, tls: true, authentication: {type: tls}}]",
    ];
    kafka["spec"]["kafka"]["listeners"] = pick(random, &listeners);
    let variations = [
        "kafka: {authorization: {type: simple}}",
        "kafka: {config: {min.insync.replicas: 2}}",
        "entityOperator: {topicOperator: {}}",
    ];
    vary(random, &mut kafka["spec"], &variations);
    let pool_name = format!("{name}-{}", random.choice(["brokers", "nodes"]).unwrap());
    let mut pool = object(
        "kafka.strimzi.io/v1",
        "KafkaNodePool",
        &pool_name,
        &format!("{{replicas: {}, roles: [controller, broker]}}", random.u8(1..3)),
    );
    pool["spec"]["storage"] = pick(
        random,
        &["{type: persistent-claim, size: 2Gi}", "{type: jbod, volumes: [{id: 0, type: persistent-claim, size: 1Gi}]}"],
    );
    pool["metadata"]["labels"] = json!({"strimzi.io/cluster": name});
    Case { objects: vec![pool, kafka], body: yaml("kafka: {}") }
}

#[test]
fn adoption_changes_nothing_that_the_spec_leaves_unset() {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (seed, count) = (setting("ADOPTION_SEED", 1), setting("ADOPTION_CASES", 12));
    let (s, mut random) = (Scenario::start(), Rng::with_seed(seed));
    for number in 0..count {
        let name = format!("case{number}");
        let make = [app, postgres, app, kafka][number as usize % 4];
        let Case { objects, body } = make(&mut random, &name);
        if random.bool() {
            helm_install(&s, &name, &objects)
        } else {
            kubectl_apply(&s, &objects)
        }
        // An operator fills in its defaults first.
        let main = objects.iter().find(|it| it.name() == name).unwrap();
        s.wait(&main.id(), &|it| it.is("Ready") || it.is("Available"));
        let specs = || Vec::from_iter(objects.iter().map(|it| without_ours(&s.get(&it.id())["spec"])));
        let (before, mark) = (specs(), s.mark());

        let mut component = json!({"name": "it", "objectName": name, "adopt": "Required"});
        merge(&mut component, &body);
        let p = s.platform(&name, &json!({"components": [component]}).to_string());
        let first = p.wait("an answer", &|it| it.is("Ready") || it.is("Stalled"));
        if let Some((_, advice)) = first.message().split_once("adopt it with ") {
            s.writes().since(mark).to_children().assert_none();
            let type_name = body.as_object().unwrap().keys().next().unwrap();
            p.change(&format!("it: {{{type_name}: {{{}}}}}", advice.split(',').next().unwrap()));
        }
        p.ready();
        assert_eq!(specs(), before, "seed {seed}, case {number}");
        let written = s.writes().since(mark).to_children();
        let added = Vec::from_iter(written.objects().into_iter().filter(|id| objects.iter().all(|it| it.id() != *id)));
        assert_eq!(added, [""; 0], "seed {seed}, case {number}");
    }
}
