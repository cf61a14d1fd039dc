//! The fields that every component has, and servers that run elsewhere.

use platform_e2e::*;

#[test]
fn when_skips_a_component_and_its_dependents_go_on() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "
        parameters: {cache: false}
        components:
        - {name: cache, when: params.cache, app: {image: cache, port: 6379}}
        - {name: web, app: {image: web, env: {CACHE: \"${params.cache ? cache.host : 'none'}\"}}}",
    );
    assert_eq!(p.ready()["status"]["progress"], "1/1");
    assert!(
        p.get()
            .items("/status/steps")
            .iter()
            .any(|step| step.text("/name").starts_with("cache") && step["phase"] == "Skipped")
    );
    assert_eq!(s.names("Deployment"), ["p-web"]);
    assert_eq!(s.env("Deployment/p-web")["CACHE"], "none");

    let mark = s.mark();
    p.set("parameters: {cache: true}");
    p.ready();
    s.writes().since(mark).assert_waited("Deployment/p-web", &["Deployment/p-cache"]);
    assert_eq!(s.env("Deployment/p-web")["CACHE"], format!("p-cache.{}.svc", s.namespace));

    p.set("parameters: {cache: false}");
    s.gone("Deployment/p-cache");
}

#[test]
fn for_each_names_objects_by_value_so_that_a_removal_moves_nothing() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "
        parameters: {queues: [mail, sms, push]}
        components:
        - {name: worker, forEach: params.queues, app: {image: worker, args: ['${each}']}}
        - name: limit
          forEach: {small: 1, large: 9007199254740993}
          dependsOn: [worker]
          resource: {apiVersion: example.com/v1, kind: Widget, spec: {size: '${each.value}'}}",
    );
    p.ready();
    assert_eq!(s.names("Deployment"), ["p-worker-mail", "p-worker-push", "p-worker-sms"]);
    assert_eq!(s.get("Deployment/p-worker-sms").at("/spec/template/spec/containers/0/args"), &json!(["sms"]));
    assert_eq!(s.get("Widget/p-limit-large")["spec"]["size"], 9_007_199_254_740_993_i64);
    s.writes().assert_waited(
        "Widget/p-limit-small",
        &["Deployment/p-worker-mail", "Deployment/p-worker-push", "Deployment/p-worker-sms"],
    );

    let mark = s.mark();
    p.set("parameters: {queues: [push, sms]}");
    s.gone("Deployment/p-worker-mail");
    p.ready();
    assert_eq!(s.writes().since(mark).to_children().of("Deployment/*").objects(), ["Deployment/p-worker-mail"]);
    assert!(s.list("Widget").iter().all(|widget| widget.generation() == 1));
}

#[test]
fn ready_when_and_failed_when_judge_the_live_object() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - name: load
           resource: {apiVersion: example.com/v1, kind: Widget}
           readyWhen: self.status.state == 'done'
           failedWhen: ${self.status.state == 'aborted'}
         - {name: after, resource: {apiVersion: v1, kind: ConfigMap, data: {rows: '${string(load.status.rows)}'}}}",
    );
    s.wait("Widget/p-load", &|widget| widget.is("Ready"));
    p.step("load.object", "Progressing");
    s.set_status("Widget/p-load", "state: aborted");
    p.step("load.object", "Failed");
    assert_mentions(&p.stalled(), &["load.object", "aborted"]);
    s.writes().of("ConfigMap/p-after").assert_none();
    s.set_status("Widget/p-load", "{state: done, rows: 42}");
    p.ready();
    assert_eq!(s.get("ConfigMap/p-after")["data"]["rows"], "42");
}

#[test]
fn overrides_merge_by_name_and_outputs_are_published() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "
        commonLabels: {team: sales}
        commonAnnotations: {note: hello}
        outputs: {url: '${my_web.url}', port: '${my_web.port}'}
        components:
        - name: my-web
          app: {image: web, port: 80, env: {A: 1}}
          overrides:
            service: {spec: {sessionAffinity: ClientIP}}
            deployment:
              spec:
                template:
                  spec:
                    containers:
                    - {name: main, env: [{name: B, value: '${platform.name}'}], readinessProbe: null}
                    - {name: proxy, image: proxy}",
    );
    assert_eq!(
        p.ready()["status"]["outputs"],
        json!({"url": format!("http://p-my-web.{}.svc:80", s.namespace), "port": 80})
    );
    assert_includes(
        s.get("Deployment/p-my-web").at("/spec/template/spec/containers"),
        "[{name: main, image: web, readinessProbe: null, env: [{name: A, value: '1'}, {name: B, value: p}]}, {name: proxy}]",
    );
    let common = "{metadata: {labels: {team: sales}, annotations: {note: hello}}, spec: {sessionAffinity: ClientIP}}";
    assert_includes(&s.get("Service/p-my-web"), common);
}

#[test]
fn functions_compute_settings_that_the_api_server_keeps() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        r#"
        parameters: {memory: 2Gi, version: v2.10, env: {LOG: info}}
        components:
        - {name: bus, kafka: {}}
        - name: web
          when: semver(params.version, true) >= semver('2.9.0')
          app:
            image: web
            resources: {requests: {memory: "${quantity(params.memory) * 0.75}"}}
            env:
              MODE: ${bus.securityProtocol}
              LOG: "${merge({'LOG': 'debug'}, params.env).LOG}"
              HEAP: ${quantity(params.memory) / quantity('1Mi')}
              SASL: "${json.encode({'mechanism': bus.saslMechanism})}""#,
    );
    p.ready();
    let env = s.env("Deployment/p-web");
    let set = ["MODE", "LOG", "HEAP", "SASL"].map(|name| env[name].clone());
    assert_eq!(set, ["SASL_SSL", "info", "2048", r#"{"mechanism":"SCRAM-SHA-512"}"#]);
    let requested = "/spec/template/spec/containers/0/resources/requests/memory";
    assert_eq!(s.get("Deployment/p-web").text(requested), "1536Mi");
}

#[test]
fn a_generated_secret_is_made_once() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: keys, secret: {keys: {session: {length: 48}}}}
         - {name: web, app: {image: web, env: {AUTH: 'Bearer ${keys.session}'}}}",
    );
    p.ready();
    let session = s.secret("p-keys", "session");
    assert_eq!(session.len(), 48);
    assert_eq!(s.env("Deployment/p-web")["AUTH"], format!("Bearer {session}"));

    s.kill_controller();
    p.change("keys: {secret: {keys: {extra: {length: 8}}}}");
    s.start_controller();
    p.ready();
    assert_eq!((s.secret("p-keys", "session"), s.secret("p-keys", "extra").len()), (session, 8));
}

#[test]
fn external_servers_give_the_same_outputs_and_nothing_is_made_for_them() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: db, postgres: {external: {host: pg.example.com, database: shop, secretName: their-pg}}}
         - name: events
           kafka:
             external: {bootstrapServers: 'kafka.example.com:9093', secretName: their-kafka}
             users: [{name: api}]
         - name: api
           app:
             image: shop
             env:
               DATABASE_URL: ${db.uri}
               BROKERS: ${events.bootstrapServers}
               JAAS: ${events.users.api.jaasConfig}
             files:
               /etc/kafka/ca.crt: ${events.caCert}",
    );
    p.step_says("db.external", "*", "their-pg");
    s.create_secret("their-pg", "{username: shop, password: first}");
    s.create_secret("their-kafka", "{password: second, ca.crt: certificate}");
    p.ready();
    let env = s.env("Deployment/p-api");
    assert_eq!(env["DATABASE_URL"], "postgresql://shop:first@pg.example.com:5432/shop");
    assert_eq!(env["BROKERS"], "kafka.example.com:9093");
    assert_mentions(&env["JAAS"], &["username=\"api\"", "password=\"second\""]);
    s.writes().to_children().filter(&|write| write.object != "Deployment/p-api").assert_none();
}

#[test]
fn moving_an_environment_into_a_var_restarts_no_pod_and_reruns_no_job() {
    let s = Scenario::start();
    let env = "{HOST: '${db.host}', DSN: 'p=${db.password}', LOG: info}";
    let components = |env: &str| {
        format!(
            "components:
            - {{name: db, postgres: {{}}}}
            - {{name: migrate, job: {{image: web, env: {env}}}}}
            - {{name: web, app: {{image: web, env: {env}}}}}"
        )
    };
    let p = s.platform("p", &components(env));
    p.ready();
    let state = || {
        (s.get("Deployment/p-web")["metadata"]["generation"].clone(), s.get("Job/p-migrate")["metadata"]["uid"].clone())
    };
    let before = state();

    p.set(&format!("vars: {{env: {env}}}"));
    p.set(&components("'${vars.env}'"));
    p.ready();
    assert_eq!(state(), before);

    p.set("vars: {env: {HOST: '${db.host}', LOG: debug}}");
    p.ready();
    assert_eq!(s.env("Deployment/p-web")["LOG"], "debug");
    assert_ne!(state().1, before.1);
}
