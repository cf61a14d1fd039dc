//! `app`: a Deployment, with a Service, an autoscaler, a disruption budget and an Ingress as needed.

use platform_api::{App, Ingress, names};
use serde_json::{Value, json};

use super::pod::Pod;
use crate::compile::Shape;
use crate::kube::{Object, Path, edit, items, kinds, naming};
use crate::model::{Problem, Role, Wait};
use crate::render::scope::data;
use crate::render::{Context, Draft, Expansion, Holds, Type, ensure, given, manifest, unless_empty};

pub const TYPE: Type = Type { name: "app", main: "deployment", outputs, expand };

fn outputs(written: &Value) -> Shape {
    let listens = !written.is_object() || !written["port"].is_null();
    Shape::outputs(if listens { &["host", "port", "url"] } else { &[] }, &[], [])
}

fn expand(context: &Context) -> Result<Expansion, Problem> {
    let app = given(&context.component.app, "app")?;
    let path = Path::of("app");
    let needs_port = app.service.is_some() || app.ingress.is_some() || app.health_path.is_some();
    ensure(app.port.is_some() || !needs_port, || path.key("port"), "service, ingress and healthPath need a port")?;
    ensure(app.port != Some(0), || path.key("port"), "a port is from 1 to 65535")?;
    let name = context.service_name(naming::LABEL);
    let own_selector = json!({"matchLabels": {names::APP: naming::fit(&name, naming::LABEL)}});
    let live = context.pinned(kinds::DEPLOYMENT, &name).live;
    // A selector is immutable, so an adopted Deployment keeps its own.
    let is_foreign = |selector: &Value| selector.is_object() && *selector != own_selector;
    let adopted = live.as_deref().filter(|live| is_foreign(live.at("/spec/selector")));
    let selector = adopted.map_or(&own_selector, |live| live.at("/spec/selector"));

    let App { image, command, args, env, files, resources, .. } = app;
    let pod = Pod { path: path.clone(), image, command, args, env, files, resources };
    let mut template = pod.template(context)?;
    // A named port lets old and new pods serve side by side while the number changes.
    let target_port = if adopted.is_some() { json!(app.port) } else { json!("main") };
    let container = &mut template["spec"]["containers"][0];
    if let Some(port) = app.port {
        container["ports"] = json!([{"name": target_port.as_str(), "containerPort": port, "protocol": "TCP"}]);
        container["readinessProbe"] = match &app.health_path {
            Some(path) => json!({"httpGet": {"path": path, "port": port}, "periodSeconds": 5}),
            None => json!({"tcpSocket": {"port": port}, "periodSeconds": 5}),
        };
    }
    match adopted {
        Some(live) => keep_pods_running(&mut template, app, live),
        None => edit::merge(&mut template["metadata"]["labels"], &selector["matchLabels"]),
    }
    let replicas = app.autoscale.as_ref().map_or(app.replicas, |autoscale| autoscale.min);
    let spec = json!({"replicas": replicas, "selector": selector, "template": template});
    let secrets = if app.restart_on_secret_change { pod.secret_keys(context) } else { Vec::new() };
    let mut deployment = Draft::write("deployment", manifest("apps/v1", "Deployment", &name, spec), Holds::Nothing);
    if app.autoscale.is_some() {
        deployment.ignore = &["spec.replicas"];
    }
    let mut drafts = vec![deployment.main().role(Role::App(secrets))];
    let mut add = |step, manifest| drafts.push(Draft::write(step, manifest, Holds::Nothing).after([0], Wait::Applied));

    let service = app.service.clone().unwrap_or_default();
    let port = app.port.map(|port| service.port.unwrap_or(port));
    if let Some(port) = port {
        let ports = json!([{"name": adopted.is_none().then_some("main"), "port": port, "targetPort": target_port, "protocol": "TCP"}]);
        let spec = json!({"type": service.type_, "selector": selector["matchLabels"], "ports": ports});
        let mut manifest = manifest("v1", "Service", &name, spec);
        manifest["metadata"]["annotations"] = unless_empty(&service.annotations);
        add("service", manifest);
    }
    if let Some(autoscale) = &app.autoscale {
        ensure((1..=autoscale.max).contains(&autoscale.min), || path.key("autoscale"), "min must be from 1 to max")?;
        let target = json!({"type": "Utilization", "averageUtilization": autoscale.cpu});
        let spec = json!({
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
            "minReplicas": autoscale.min,
            "maxReplicas": autoscale.max,
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        });
        add("autoscaler", manifest("autoscaling/v2", "HorizontalPodAutoscaler", &name, spec));
    }
    if app.autoscale.as_ref().map_or(app.replicas, |autoscale| autoscale.max) > 1 {
        // A pod that never turns ready must not block a node's drain.
        let spec = json!({"maxUnavailable": 1, "selector": selector, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
        add("budget", manifest("policy/v1", "PodDisruptionBudget", &name, spec));
    }
    if let (Some(given), Some(port)) = (&app.ingress, port) {
        drafts.push(Draft::write("ingress", ingress(given, &name, port), Holds::Nothing).after([1], Wait::Applied));
    }

    let host = format!("{name}.{}.svc", context.namespace());
    let outputs =
        port.map(|port| [("url", data(format!("http://{host}:{port}"))), ("port", data(port)), ("host", data(host))]);
    Ok(Expansion::new(drafts, outputs.into_iter().flatten()))
}

/// Leaves our own additions out of an adopted Deployment's pod template, since any difference restarts its pods.
fn keep_pods_running(template: &mut Value, app: &App, live: &Object) {
    template["metadata"]["labels"] = live.at("/spec/selector/matchLabels").clone();
    let theirs = live.at("/spec/template/spec/containers/0");
    let container = &mut template["spec"]["containers"][0];
    container["name"] = theirs["name"].clone();
    container["readinessProbe"] = match (&app.health_path, &theirs["readinessProbe"]["httpGet"]["port"]) {
        (None, _) => Value::Null,
        (Some(path), Value::String(named)) => json!({"httpGet": {"path": path, "port": named}}),
        (Some(path), _) => json!({"httpGet": {"path": path, "port": app.port}}),
    };
    if theirs["ports"].is_null() {
        container["ports"] = Value::Null;
    }
    // Server-side apply puts shared variables in our order, which would restart the pods. So use the live order.
    let place = |variable: &Value| items(theirs, "/env").iter().position(|it| it["name"] == variable["name"]);
    if let Some(env) = container["env"].as_array_mut().filter(|env| env.iter().all(|it| place(it).is_some())) {
        env.sort_by_key(place);
    }
}

fn ingress(ingress: &Ingress, name: &str, port: u16) -> Value {
    let backend = json!({"service": {"name": name, "port": {"number": port}}});
    let spec = json!({
        "ingressClassName": ingress.class_name,
        "tls": ingress.tls_secret_name.as_ref().map(|secret| json!([{"hosts": [ingress.host], "secretName": secret}])),
        "rules": [{"host": ingress.host, "http": {"paths": [{"path": ingress.path, "pathType": "Prefix", "backend": backend}]}}],
    });
    let mut manifest = manifest("networking.k8s.io/v1", "Ingress", name, spec);
    manifest["metadata"]["annotations"] = unless_empty(&ingress.annotations);
    manifest
}
