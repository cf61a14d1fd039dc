//! Adopting a Deployment and what goes with it, and editing them afterwards.

use platform_e2e::*;

use crate::support::*;

const CONTAINER: &str = "/spec/template/spec/containers/0";

#[test]
fn a_default_never_resizes_an_adopted_deployment() {
    let s = Scenario::start();
    kubectl_apply(&s, &[deployment("web", 5, "[{name: web, image: 'web:1'}]")]);
    let before = s.get("Deployment/web");
    let planned = plan(&s, "web", "{name: it, objectName: web, adopt: Required, app: {image: 'web:1'}}");
    assert_mentions(planned.text("/changes/0/error"), &["from 5 to 1", "replicas: 5"]);

    let p = adopt(&s, "web", "app: {image: 'web:1'}");
    assert_mentions(&because(&p, "AdoptionShrinks"), &["Deployment web", "app.replicas", "replicas: 5"]);
    s.writes().to_children().assert_none();
    p.change("it: {app: {replicas: 5}}");
    p.ready();
    assert_eq!(s.get("Deployment/web")["spec"], before["spec"]);
    assert_eq!(s.names("PodDisruptionBudget"), [""; 0], "its pods may have a budget under another name");

    p.change("it: {app: {replicas: 1}}");
    p.ready();
    assert_eq!(s.get("Deployment/web")["spec"]["replicas"], 1);
}

#[test]
fn a_size_that_is_known_to_be_unset_stays_even_through_hibernation() {
    let s = Scenario::start();
    kubectl_apply(&s, &[deployment("web", 3, "[{name: web, image: 'web:1'}]")]);
    // The API server fills no defaults into a Blueprint's components, nor into an override.
    let p = adopt(&s, "web", "ignoreFields: [spec.replicas], app: {image: 'web:1'}");
    p.ready();
    let replicas = || s.get("Deployment/web")["spec"]["replicas"].clone();
    assert_eq!(replicas(), 3);
    p.set("hibernate: true");
    because(&p, "Hibernated");
    assert_eq!(replicas(), 0);
    p.set("hibernate: false");
    p.ready();
    assert_eq!(replicas(), 3);
}

#[test]
fn later_edits_go_through_whoever_made_the_objects() {
    let s = Scenario::start();
    let containers = "[{name: web, image: 'web:1', ports: [{containerPort: 8080}], args: [serve],
                        env: [{name: TOKEN, value: plain}, {name: OLD, value: x}, {name: THEIRS, value: z}]}]";
    let objects = |name| [deployment(name, 1, containers), service(name, "[{port: 8080}]")];
    kubectl_apply(&s, &objects("kubectl"));
    helm_install(&s, "old", &objects("helm"));
    s.create_secret("token", "token: secret");

    for name in ["kubectl", "helm"] {
        let p = adopt(&s, name, "app: {image: 'web:1', port: 8080, env: {TOKEN: plain, OLD: x}}");
        p.ready();
        assert_eq!(s.get(&format!("Deployment/{name}")).generation(), 2, "only the annotations have changed");

        let edit = "{port: 9090, env: {OLD: null, TOKEN: {secretKeyRef: {name: token, key: token}}}}";
        p.change(&format!("it: {{app: {edit}}}"));
        p.ready();
        let container = s.get(&format!("Deployment/{name}")).at(CONTAINER).clone();
        let env = "[{name: TOKEN, value: null, valueFrom: {secretKeyRef: {name: token}}}, {name: THEIRS}]";
        assert_includes(&container, &format!("{{args: [serve], ports: [{{containerPort: 9090}}], env: {env}}}"));
        assert_includes(&s.get(&format!("Service/{name}"))["spec"], "ports: [{port: 9090, targetPort: 9090}]");
    }
}

#[test]
fn the_adoption_itself_may_choose_another_alternative_or_remove_a_field() {
    let s = Scenario::start();
    let containers =
        "[{name: web, image: 'web:1', args: [debug], env: [{name: TOKEN, value: plain}, {name: OLD, value: x}],
                        readinessProbe: {tcpSocket: {port: 8080}}}]";
    kubectl_apply(&s, &[deployment("web", 1, containers), service("web", "[{port: 80, targetPort: 8080}]")]);
    s.create_secret("token", "token: secret");
    let patch = "{spec: {template: {spec: {containers: [{name: main, env: [{name: OLD, $patch: delete}]}]}}}}";
    let app = "{image: 'web:1', port: 8080, healthPath: /up, env: {TOKEN: {secretKeyRef: {name: token, key: token}}}}";
    let body = format!("app: {app}, overrides: {{deployment: {patch}}}");
    let planned = plan(&s, "web", &format!("{{name: it, objectName: web, adopt: Required, {body}}}"));
    let fields = changed_fields(&planned).join(" ");
    assert_mentions(
        &fields,
        &["env[TOKEN].value ", "env[OLD].value", "readinessProbe.tcpSocket", "readinessProbe.httpGet"],
    );

    let p = adopt(&s, "web", &body);
    p.ready();
    let container = || s.get("Deployment/web").at(CONTAINER).clone();
    let probe = "{tcpSocket: null, httpGet: {path: /up}}";
    assert_includes(
        &container(),
        &format!("{{args: [debug], env: [{{name: TOKEN, value: null}}], readinessProbe: {probe}}}"),
    );
    assert_includes(&s.get("Service/web")["spec"], "ports: [{port: 80, targetPort: 8080}]");

    // This leaves our manifest as it is, since we never set the field.
    p.change("it: {overrides: {deployment: {spec: {template: {spec: {containers: [{name: main, args: {$patch: delete}}]}}}}}}");
    p.ready();
    assert_includes(&container(), "args: null");
}

#[test]
fn what_the_spec_does_not_single_out_is_refused_with_what_to_write() {
    let s = Scenario::start();
    let containers =
        "[{name: proxy, image: 'envoy:1'}, {name: shop, image: 'shop:1', ports: [{name: http, containerPort: 8080}]}]";
    kubectl_apply(&s, &[deployment("web", 1, containers), service("web", "[{name: web, port: 80, targetPort: http}]")]);
    let before = ["Deployment/web", "Service/web"].map(|it| s.get(it)["spec"].take());

    let p = adopt(&s, "web", "app: {image: 'other:2', port: 8080}");
    assert_mentions(&because(&p, "AdoptionUnclear"), &["proxy (envoy:1), shop (shop:1)", "set app.image"]);
    p.change("it: {app: {image: 'shop:1', port: 9090}}");
    p.wait("the port", &|it| it.message().contains("set app.port"));
    s.writes().to_children().assert_none();
    p.change("it: {app: {port: 8080}}");
    p.ready();
    assert_eq!(["Deployment/web", "Service/web"].map(|it| s.get(it)["spec"].take()), before);

    p.change("it: {app: {image: 'other:2', port: 9090}}");
    p.ready();
    let containers =
        "[{name: proxy, image: 'envoy:1'}, {name: shop, image: 'other:2', ports: [{name: http, containerPort: 9090}]}]";
    assert_includes(&s.get("Deployment/web")["spec"]["template"]["spec"], &format!("containers: {containers}"));
    assert_eq!(s.get("Service/web")["spec"], before[1]);
}

#[test]
fn an_ingress_an_autoscaler_and_a_budget_keep_what_they_have() {
    let s = Scenario::start();
    let route = |host, path, service| {
        format!(
            "{{host: {host}, http: {{paths: [{{path: {path}, pathType: Exact, backend: {{service: {{name: {service}, port: {{name: web}}}}}}}}]}}}}"
        )
    };
    let rules = [route("docs.example.com", "/", "docs"), route("shop.example.com", "/", "web")].join(", ");
    let tls = "[{hosts: [docs.example.com], secretName: docs}, {hosts: [shop.example.com], secretName: shop}]";
    let metric = |name, share| {
        format!(
            "{{type: Resource, resource: {{name: {name}, target: {{type: Utilization, averageUtilization: {share}}}}}}}"
        )
    };
    let (target, metrics) =
        ("{apiVersion: apps/v1, kind: Deployment, name: web}", [metric("memory", 70), metric("cpu", 60)].join(", "));
    let objects = [
        deployment("web", 2, "[{name: web, image: 'web:1'}]"),
        service("web", "[{name: web, port: 8080}]"),
        object("networking.k8s.io/v1", "Ingress", "web", &format!("{{rules: [{rules}], tls: {tls}}}")),
        object(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "web",
            &format!("{{scaleTargetRef: {target}, minReplicas: 2, maxReplicas: 6, metrics: [{metrics}]}}"),
        ),
        object("policy/v1", "PodDisruptionBudget", "web", "{minAvailable: 1, selector: {matchLabels: {app: web}}}"),
    ];
    kubectl_apply(&s, &objects);
    let specs = || objects.each_ref().map(|it| s.get(&it.id())["spec"].take());
    let before = specs();

    let p = adopt(
        &s,
        "web",
        "app: {image: 'web:1', port: 8080, autoscale: {min: 2, max: 6}, ingress: {host: shop.example.com, tlsSecretName: shop}}",
    );
    assert_mentions(&because(&p, "AdoptionUnclear"), &["from 60 to 80", "cpu: 60"]);
    p.change("it: {app: {autoscale: {cpu: 60}}}");
    p.ready();
    assert_eq!(specs(), before);

    p.change("it: {app: {autoscale: {cpu: 50}, ingress: {tlsSecretName: renewed}}}");
    p.ready();
    let [.., ingress, autoscaler, _] = specs();
    assert_includes(&ingress, "tls: [{secretName: docs}, {secretName: renewed}]");
    assert_eq!(autoscaler["metrics"], yaml(&format!("[{}, {}]", metric("memory", 70), metric("cpu", 50))));
}

#[test]
fn what_an_earlier_platform_had_set_stays_too() {
    let s = Scenario::start();
    let app = "{image: 'web:1', port: 8080, env: {A: b}, resources: {requests: {cpu: 100m}}}";
    let old = s.platform(
        "old",
        &format!("{{deletionPolicy: Orphan, components: [{{name: it, objectName: web, app: {app}}}]}}"),
    );
    old.ready();
    old.delete();
    old.gone();
    let specs = || ["Deployment/web", "Service/web"].map(|it| s.get(it)["spec"].take());
    let before = specs();

    let planned = plan(&s, "web", "{name: it, objectName: web, adopt: Required, app: {image: 'web:1', port: 8080}}");
    assert_eq!(changed_fields(&planned), [""; 0]);
    adopt(&s, "web", "app: {image: 'web:1', port: 8080}").ready();
    assert_eq!(specs(), before);
}
