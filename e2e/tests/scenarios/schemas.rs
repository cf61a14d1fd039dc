//! What we generate is valid for the CRDs in use. With `UPSTREAM_CRDS` those are the operators' real ones.

use platform_e2e::*;

/// Sends each of the controller's applies again as a dry run with strict validation, and gives the kinds seen.
fn validate_strictly(s: &Scenario) -> Vec<String> {
    let writes = s.writes().to_children().filter(&|write| !write.body["kind"].is_null() && write.verb == "patch");
    let mut kinds = Vec::new();
    for write in writes.iter() {
        assert!(matches!(write.code, 200 | 201 | 409), "{write}: {}", write.result);
        let mut manifest = write.body.clone();
        merge(&mut manifest, &json!({"metadata": {"resourceVersion": null, "uid": null}}));
        let request =
            format!("{}?fieldManager=platform-operator&force=true&fieldValidation=Strict&dryRun=All", write.object);
        s.try_send(Verb::Apply, &request, &manifest).unwrap_or_else(|refusal| panic!("{}: {refusal}", write.object));
        kinds.push(manifest.text("/kind").to_owned());
    }
    kinds.sort();
    kinds.dedup();
    kinds
}

/// The Platform-wide settings, which reach into every kind's pod template.
const EVERY_POD: &str = "
    commonLabels: {team: sales}
    commonAnnotations: {note: hello}
    imagePullSecrets: [{name: registry}]
    imageMirrors: {ghcr.io: mirror.example.com/ghcr, quay.io: mirror.example.com/quay}
    podDefaults:
      nodeSelector: {pool: data}
      tolerations: [{key: dedicated, operator: Exists, effect: NoSchedule}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 1, podAffinityTerm: {topologyKey: zone, labelSelector: {matchLabels: {team: sales}}}}
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
      priorityClassName: system-cluster-critical
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containerSecurityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}";

fn platform<'a>(s: &'a Scenario, components: &str) -> Platform<'a> {
    let mut spec = yaml(EVERY_POD);
    spec["components"] = yaml(components);
    s.platform("p", &spec.to_string())
}

#[test]
fn every_postgres_field() {
    let s = Scenario::start();
    s.apply("{apiVersion: barmancloud.cnpg.io/v1, kind: ObjectStore, metadata: {name: store}}");
    let p = platform(
        &s,
        "
        - name: db
          postgres:
            instances: 2
            storage: 2Gi
            storageClass: standard
            version: '17.5'
            resources: {requests: {cpu: 0.5, memory: 1Gi}, limits: {cpu: 1}}
            config: {max_connections: 200, work_mem: 8MB, jit: false, random_page_cost: 1.1}
            configChange: Restart
            database: shop
            owner: clerk
            databases: [{name: Order_Archive}, {name: scratch, owner: clerk, deletionPolicy: Delete}]
            pooler: {instances: 2, mode: transaction, config: {max_client_conn: 1000}}
            backup: {schedule: '0 3 * * *', objectStore: store}
        - {name: snap, postgres: {image: 'example.com/postgresql:16.4', backup: {volumeSnapshotClass: disks}}}
        - {name: migrate, job: {image: shop, backupFirst: [db, snap]}}",
    );
    p.ready();
    assert_includes(
        &s.get("Cluster/p-db")["spec"],
        "
        imageName: mirror.example.com/ghcr/cloudnative-pg/postgresql:17.5
        bootstrap: {initdb: {database: shop, owner: clerk}}
        postgresql: {parameters: {max_connections: '200', work_mem: 8MB, random_page_cost: '1.1'}}",
    );
    assert_eq!(s.get("ScheduledBackup/p-db-backup")["spec"]["schedule"], "0 0 3 * * *");
    s.writes().assert_waited("Pooler/p-db-pooler", &["Cluster/p-db"]);

    p.change("db: {postgres: {restore: {id: r1, targetTime: '2030-01-31T09:00:00Z'}}}");
    s.exists("Cluster/p-db-r1");
    assert_eq!(validate_strictly(&s), ["Backup", "Cluster", "Database", "Job", "Pooler", "ScheduledBackup"]);
}

#[test]
fn every_kafka_field() {
    let s = Scenario::start();
    let served = s.get("CustomResourceDefinition/kafkas.kafka.strimzi.io").text("/spec/versions/0/name").to_owned();
    let version = if served == "v1" { "4.2.0" } else { "3.9.1" };
    let components = "
        - name: events
          kafka:
            brokers: 2
            controllers: 1
            storage: 20Gi
            storageClass: standard
            version: VERSION
            resources: {requests: {cpu: 0.5, memory: 1Gi}, limits: {cpu: 2}}
            config: {log.retention.hours: 72, auto.create.topics.enable: false}
            pools: [{name: cold, replicas: 1, roles: [broker], storage: 1Ti, storageClass: fixed, resources: {limits: {cpu: 1}}}]
            topics:
            - {name: Orders_v1.DLQ, partitions: 6, replicas: 2, config: {cleanup.policy: compact}, deletionPolicy: Delete}
            - {name: audit}
            users:
            - {name: api, produce: [Orders_v1.DLQ], consume: ['audit*']}
            - {name: idle}";
    platform(&s, &components.replace("VERSION", version)).ready();
    assert_eq!(validate_strictly(&s), ["Kafka", "KafkaNodePool", "KafkaTopic", "KafkaUser"]);
    assert_mentions(&s.writes().applied("Kafka/p-events").uri, &[&format!("/kafka.strimzi.io/{served}/")]);

    assert_eq!(s.topics(), ["Orders_v1.DLQ", "audit"]);
    assert_eq!(s.get("KafkaTopic/p-events-audit")["spec"]["replicas"], 3);
    assert_includes(
        &s.get("Kafka/p-events")["spec"]["kafka"],
        "
        listeners: [{tls: true, authentication: {type: scram-sha-512}}]
        authorization: {type: simple}
        config: {default.replication.factor: 3, min.insync.replicas: 2, log.retention.hours: 72}",
    );
    assert_includes(
        s.get("KafkaUser/p-events-api").at("/spec/authorization/acls"),
        "
        - {resource: {type: topic, name: Orders_v1.DLQ, patternType: literal}, operations: [Describe, Write]}
        - {resource: {type: topic, name: audit, patternType: prefix}, operations: [Describe, Read]}
        - {resource: {type: group, patternType: prefix}, operations: [Read]}",
    );
}

#[test]
fn every_app_and_job_field() {
    let s = Scenario::start();
    let p = platform(
        &s,
        "
        - {name: keys, secret: {keys: {token: {length: 16}}}}
        - name: task
          job:
            image: ghcr.io/shop/task
            command: [task]
            args: [--retries, 3]
            env: {TOKEN: '${keys.token}'}
            files: {/etc/task.conf: 'verbose = true'}
            resources: {limits: {memory: 64Mi}}
            retries: 1
            runKey: 7
        - name: web
          app:
            image: ghcr.io/shop/web
            port: 8080
            command: [web]
            args: [--port, 8080]
            env: {DEBUG: false, POD: {fieldRef: {fieldPath: metadata.name}}, AUTH: 'Bearer ${keys.token}'}
            files: {/etc/web/web.conf: 'name = ${platform.name}', /etc/web/token: '${keys.token}'}
            resources: {requests: {cpu: 0.1}, limits: {cpu: 1}}
            healthPath: /healthz
            service: {type: NodePort, port: 80, annotations: {a: b}}
            autoscale: {min: 1, max: 4, cpu: 70}
            ingress: {host: shop.example.com, path: /web, className: nginx, tlsSecretName: tls, annotations: {c: d}}",
    );
    p.ready();
    assert_eq!(
        validate_strictly(&s),
        ["Deployment", "HorizontalPodAutoscaler", "Ingress", "Job", "PodDisruptionBudget", "Service"]
    );
}

#[test]
fn the_longest_names_give_valid_objects() {
    let s = Scenario::start();
    let [platform, db, events, task, web] = ["p", "d", "e", "t", "w"].map(|letter| letter.repeat(63));
    let spec = json!({"components": [
        {"name": db, "postgres": {"pooler": {}}},
        {"name": events, "kafka": {"topics": [{"name": "t".repeat(249)}], "users": [{"name": "u".repeat(100)}]}},
        {"name": task, "job": {"image": "task"}},
        {"name": web, "app": {"image": "web", "port": 80}},
    ]});
    s.platform(&platform, &spec.to_string()).ready();
    assert!(s.list("Cluster")[0].name().len() <= 43);
    assert!(s.list("Pod").iter().all(|pod| pod.label("strimzi.io/pool-name").is_empty() || pod.name().len() <= 63));
}
