//! A faulty spec is refused by the API server, or else stalls with the field's path before anything is written.

use platform_e2e::*;

#[test]
fn the_api_server_refuses_what_the_schema_can_catch() {
    let s = Scenario::with().stopped().start();
    for (components, expected) in [
        ("{name: a}", "set exactly one of"),
        ("{name: a, app: {image: x}, job: {image: x}}", "set exactly one of"),
        ("{name: a, app: {image: x}}, {name: a, job: {image: x}}", "duplicate"),
        ("{name: a, postgres: {storage: 5 gigs}}", "spec.components[0].postgres.storage"),
        ("{name: a, app: {image: x, resources: {limits: {memory: 1GB}}}}", "resources.limits.memory"),
        ("{name: Not_A_Name, app: {image: x}}", "spec.components[0].name"),
        ("{name: params, app: {image: x}}", "reserved"),
        ("{name: a, app: {}}", "spec.components[0].app.image"),
        ("{name: a, app: {image: x, port: 70000}}", "spec.components[0].app.port"),
        ("{name: a, app: {image: x, replica: 2}}", "replica"),
        ("{name: a, timeout: soon, app: {image: x}}", "spec.components[0].timeout"),
    ] {
        let refusal = s.try_platform("p", &format!("components: [{components}]")).err().expect(components);
        assert_mentions(&refusal.message, &[expected]);
    }
    assert_eq!(s.names("Platform"), [""; 0]);
}

#[test]
fn the_crd_gives_defaults_and_explains_itself() {
    let s = Scenario::with().stopped().start();
    let p = s.platform("p", "components: [{name: db, postgres: {}}, {name: web, app: {image: web}}]");
    assert_includes(
        &p.get()["spec"],
        "components: [{postgres: {instances: 1}}, {app: {replicas: 1, restartOnSecretChange: true}}]",
    );
    s.until("the schema to be published", &|| {
        s.kubectl("explain platform.spec.components.postgres.storage").stdout.contains("never shrink")
    });
}

#[test]
fn an_invalid_spec_stalls_with_its_path_and_nothing_is_written() {
    let s = Scenario::start();
    let deep = format!("{{name: a, when: '{}true{}', app: {{image: x}}}}", "(".repeat(200), ")".repeat(200));
    let range = format!("{:?}", (0..100).collect::<Vec<_>>());
    let costly = format!(
        "{{name: a, when: '{range}.all(a, {range}.all(b, {range}.all(c, {range}.all(d, true))))', app: {{image: x}}}}"
    );
    let cases: [(&str, &[&str]); 13] = [
        (
            "{name: a, dependsOn: [b], app: {image: x, port: 80}}, {name: b, app: {image: x, env: {A: '${a.url}'}}}",
            &["spec.components[", "a -> b -> a"],
        ),
        ("{name: a, dependsOn: [bd], app: {image: x}}", &["spec.components[1].dependsOn[0]", "did you mean `db`"]),
        ("{name: a, app: {image: x, env: {H: '${dbb.host}'}}}", &["spec.components[1].app.env.H", "did you mean `db`"]),
        (
            "{name: a, app: {image: x, env: {H: '${db.hots}'}}}",
            &["spec.components[1].app.env.H", "did you mean `host`"],
        ),
        (
            "{name: a, job: {image: x, command: [sh, -c, 'cd ${HOME}']}}",
            &["spec.components[1].job.command[2]", "$${HOME}"],
        ),
        ("{name: a, app: {image: x, args: ['${db.password}']}}", &["spec.components[1].app.args[0]", "secret"]),
        (
            "{name: a, resource: {apiVersion: v1, kind: ConfigMap, data: {uri: '${db.uri}'}}}",
            &["spec.components[1].resource.data.uri", "secret"],
        ),
        ("{name: a, app: {image: '${1 +}'}}", &["spec.components[1].app.image"]),
        ("{name: a, app: {image: '${params.tag}'}}", &["spec.components[1].app.image", "tag"]),
        (
            "{name: a, app: {image: x}, overrides: {deploymnet: {}}}",
            &["spec.components[1].overrides", "did you mean `deployment`"],
        ),
        (
            "{name: a, objectName: same, app: {image: x}}, {name: b, objectName: same, app: {image: x}}",
            &["spec.components[2]", "same"],
        ),
        (&deep, &["spec.components[1].when"]),
        (&costly, &["spec.components[1].when"]),
    ];
    for (index, (components, expected)) in cases.iter().enumerate() {
        let p = s.platform(&format!("p{index}"), &format!("components: [{{name: db, postgres: {{}}}}, {components}]"));
        assert_mentions(&p.stalled(), expected);
    }
    let p = s.platform("output", "{components: [{name: db, postgres: {}}], outputs: {uri: '${db.uri}'}}");
    assert_mentions(&p.stalled(), &["spec.outputs.uri", "secret"]);
    p.event(&["Warning", "spec.outputs.uri"]);
    s.quiet();
    s.writes().to_children().assert_none();
}

#[test]
fn an_invalid_edit_leaves_what_runs_and_a_mended_one_goes_on() {
    let s = Scenario::start();
    let p = s.platform("p", "components: [{name: a, app: {image: 'a:1'}}, {name: b, app: {image: 'b:1'}}]");
    p.ready();
    let mark = s.mark();
    p.change("{a: {app: {image: 'a:2'}, dependsOn: [b]}, b: null}");
    assert_mentions(&p.stalled(), &["spec.components[0].dependsOn[0]"]);
    s.quiet();
    s.writes().since(mark).to_children().assert_none();
    assert_eq!(p.get().named("/status/steps", "b.deployment")["object"]["name"], "p-b");

    p.change("a: {dependsOn: null}");
    p.ready();
    s.gone("Deployment/p-b");
    assert_eq!(s.get("Deployment/p-a").text("/spec/template/spec/containers/0/image"), "a:2");
}

#[test]
fn an_unknown_field_in_a_resource_is_refused_and_not_dropped() {
    let s = Scenario::start();
    let cases = [
        "{apiVersion: v1, kind: ConfigMap, colour: red}",
        "{apiVersion: v1, kind: Service, spec: {ports: [{port: 80, colour: red}]}}",
        "{apiVersion: example.com/v1, kind: Widget, metadata: {colour: red}}",
        "{apiVersion: platform-operator.dev/v1alpha1, kind: Platform, spec: {colour: red}}",
    ];
    for (n, resource) in cases.iter().enumerate() {
        let p = s.platform(&format!("p{n}"), &format!("components: [{{name: it, resource: {resource}}}]"));
        assert_mentions(&p.stalled(), &["colour"]);
    }
    s.writes().to_children().filter(&|write| write.code < 300).assert_none();
}
