//! Overrides, as the API server takes them. `kube::merge` has the table of how they merge.

use platform_e2e::*;

use crate::support::*;

#[test]
fn a_strategy_changes_although_the_server_has_filled_in_the_old_one() {
    let s = Scenario::start();
    for (name, strategy) in
        [("plain", "{type: Recreate}"), ("nulled", "{type: Recreate, rollingUpdate: {$patch: delete}}")]
    {
        let p = s.platform(name, "components: [{name: web, app: {image: 'web:1'}}]");
        p.ready();
        let overrides = format!("overrides: {{deployment: {{spec: {{strategy: {strategy}}}}}}}");
        let planned = plan(&s, name, &format!("{{name: web, app: {{image: 'web:1'}}, {overrides}}}"));
        assert!(changed_fields(&planned).contains(&"spec.strategy.type"), "{planned:#}");

        p.change(&format!("web: {{{overrides}}}"));
        p.ready();
        let strategy = || s.get(&format!("Deployment/{name}-web"))["spec"]["strategy"].take();
        assert_eq!(strategy(), yaml("type: Recreate"));
        p.change("web: {overrides: null}");
        p.ready();
        assert_eq!(strategy()["type"], "RollingUpdate");
    }
}

#[test]
fn a_field_is_removed_through_plain_kubectl_apply() {
    let s = Scenario::start();
    let component =
        "{name: web, app: {image: 'web:1', port: 8080}, overrides: {service: {spec: {selector: {$patch: delete}}}}}";
    kubectl_apply(
        &s,
        &[object("platform-operator.dev/v1alpha1", "Platform", "a", &format!("components: [{component}]"))],
    );
    s.existing_platform("a").ready();
    assert_includes(&s.get("Service/a-web")["spec"], "selector: null");
}

#[test]
fn a_probe_a_port_and_a_mount_of_the_users_take_the_place_of_ours() {
    let s = Scenario::start();
    let container = "{name: main, readinessProbe: {exec: {command: [check]}},
                      ports: [{containerPort: 8080, name: http}, {containerPort: 9090}],
                      volumeMounts: [{name: files, mountPath: /etc/all}]}";
    let overrides = format!("{{deployment: {{spec: {{template: {{spec: {{containers: [{container}]}}}}}}}}}}");
    let app = "{image: 'web:1', port: 8080, files: {/etc/a: text}}";
    s.platform("a", &format!("components: [{{name: web, app: {app}, overrides: {overrides}}}]")).ready();
    assert_includes(
        s.get("Deployment/a-web").at("/spec/template/spec/containers/0"),
        "{readinessProbe: {tcpSocket: null, exec: {}}, ports: [{name: http}, {containerPort: 9090}],
          volumeMounts: [{mountPath: /etc/a}, {mountPath: /etc/all}]}",
    );
    assert_includes(&s.get("Service/a-web")["spec"], "ports: [{targetPort: 8080}]");
}

#[test]
fn a_variable_comes_after_those_that_it_names() {
    let s = Scenario::start();
    let env = "{HOST: db, ADDRESS: '$(HOST):5432', A_URL: 'tcp://$(ADDRESS)', B: '$$(ZONE)', ZONE: eu}";
    let p = s.platform("a", &format!("components: [{{name: web, app: {{image: 'web:1', env: {env}}}}}]"));
    assert!(p.ready().condition("Warning").is_null());
    assert_eq!(s.env("Deployment/a-web")["A_URL"], "tcp://db:5432");
    let deployment = s.get("Deployment/a-web");
    let names = deployment.items("/spec/template/spec/containers/0/env").iter().map(|it| it.text("/name"));
    assert_eq!(Vec::from_iter(names), ["B", "HOST", "ADDRESS", "A_URL", "ZONE"]);

    p.change("web: {app: {env: {HOST: '$(A_URL)'}}}");
    assert_mentions(p.ready().condition("Warning").text("/message"), &["app.env.ADDRESS", "circle"]);
}
