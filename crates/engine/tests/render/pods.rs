//! The pod fields of apps and jobs.

use platform_engine::kube::at;
use serde_json::json;

use super::{rendered, with_components};

#[test]
fn bad_input_names_its_field_and_the_fix() {
    #[rustfmt::skip]
    let cases = [
        ("app", "ports: [{name: a-name-that-is-too-long, port: 1}]", "ports[0].name: a port's name is up to 15"),
        ("app", "port: 1, ports: [{name: main, port: 2}]", "ports[0].name: another port has this name"),
        ("app", "ports: [{name: a, port: 1}, {name: b, port: 1}]", "ports[1].port: this port is listed twice"),
        ("app", "ports: [{name: a, port: 1}, {name: b, port: 2}], service: {port: 2}", "service.port: an item of ports"),
        ("app", "port: 1, probes: {readiness: {httpGet: {port: http}}}", "readiness.httpGet.port: no port is named `http`"),
        ("app", "probes: {liveness: {tcpSocket: {port: '80'}}}", "write a number without quotes"),
        ("app", "probes: {liveness: {periodSeconds: 5}}", "probes.liveness: set exactly one of httpGet"),
        ("app", "probes: {startup: {grpc: {port: 1}, periodSecond: 5}}", "did you mean `periodSeconds`?"),
        ("app", "probes: {startup: {grpc: {port: 1}, successThreshold: 2}}", "successThreshold: this can only be 1"),
        ("app", "volumes: [{path: /d}]", "volumes[0]: set exactly one of size, claim and temporary"),
        ("app", "volumes: [{path: d, temporary: true}]", "volumes[0].path: write the absolute path"),
        ("app", "volumes: [{path: /d, size: 10}]", "volumes[0].size: `10` is less than a mebibyte"),
        ("app", "volumes: [{path: /d, claim: a}, {path: /d/, claim: b}]", "volumes[1].path: another volume"),
        ("app", "volumes: [{path: /a/b, claim: a}, {path: /a-b, claim: b}]", "another volume is named a-b; set name"),
        ("app", "replicas: 2, volumes: [{path: /d, size: 1Gi}]", "volumes[0].size: a volume with a size serves one pod"),
        ("app", "strategy: recreate", "strategy: write Recreate, RollingUpdate"),
        ("app", "strategy: {type: Recreate, rollingUpdate: {maxSurge: 1}}", "strategy: write Recreate"),
        ("app", "route: {gateway: g, host: h}", "port: a route needs a port"),
        ("app", "port: 1, route: {gateway: g, host: 'https://h'}", "route.host: write a lower-case host name"),
        ("app", "port: 1, route: {gateway: a/b/c, host: h}", "route.gateway: write a Gateway's name"),
        ("app", "init: [{name: a}], sidecars: [{name: a}]", "sidecars[0].name: another container has this name"),
        ("job", "init: [{name: a, image: 'a b'}]", "init[0].image: write an image"),
        ("job", "init: [{name: a, args: ['${auth.token}']}]", "init[0].args[0]: `auth.token` is secret"),
        ("job", "envFrom: [{prefix: A}]", "envFrom[0]: set exactly one of secretRef and configMapRef"),
        ("job", "serviceAccount: 'A B'", "serviceAccount: write the name"),
        ("job", "schedule: '0 0 2 * * *'", "schedule: write a cron schedule such as \"0 2 * * *\""),
        ("job", "schedule: '0 24 * * *'", "schedule: `24` is not a valid hour"),
        ("job", "schedule: '@daily', timeZone: 'Berlin time'", "timeZone: write a zone"),
        ("job", "schedule: '@daily', run: Once", "run: this is for a job that the Platform runs itself"),
    ];
    for (type_name, fields, expected) in cases {
        let components = format!(
            "{{name: a, {type_name}: {{image: x, {fields}}}}}, {{name: auth, secret: {{keys: {{token: {{}}}}}}}}"
        );
        let said = rendered(with_components(&components)).expect_err(fields);
        assert!(said.contains(&format!("[0].{type_name}.")) && said.contains(expected), "{fields}: {said}");
    }
}

#[test]
fn a_secret_reaches_only_the_container_that_names_it() {
    let components = r#"{name: auth, secret: {keys: {a: {}, b: {}}}}, {name: web, app: {image: x, env: {K: plain},
        sidecars: ['${null}', {name: one, env: {K: '${auth.a}'}}, {name: two, env: "${{'K': auth.b}}"}]}}"#;
    let steps = rendered(with_components(components)).unwrap();
    let variable = |index: usize| at(&steps, &format!("/web.deployment/spec/template/spec/containers/{index}/env/0"));
    assert_eq!(variable(0)["value"], "plain");
    assert_eq!([1, 2].map(|index| &variable(index)["valueFrom"]["secretKeyRef"]["key"]), ["a", "b"]);
}

#[test]
fn a_route_leads_to_the_service() {
    let app =
        "{name: web, app: {image: x, port: 3000, service: {port: 80}, route: {gateway: edge/public, host: a.io}}}";
    let route = &rendered(with_components(app)).unwrap()["web.route"]["spec"];
    assert_eq!(route["parentRefs"], json!([{"namespace": "edge", "name": "public"}]));
    assert_eq!(route["rules"][0]["backendRefs"], json!([{"name": "p-web", "port": 80}]));
}
