//! `app`: a Deployment, with a Service, an autoscaler, a disruption budget and an Ingress as needed.

mod adopted;

use platform_api::{App, Autoscale, Ingress, names};
use serde_json::{Value, json};

use self::adopted::Running;
use super::pod::Pod;
use crate::compile::Shape;
use crate::kube::{Kind, Path, at, edit, items, kinds, naming};
use crate::model::{Problem, Reason, Role, Wait};
use crate::render::scope::data;
use crate::render::{Context, Draft, Expansion, Holds, Type, ensure, given, manifest, unless_empty};

pub const TYPE: Type = Type { name: "app", main: "deployment", outputs, expand };

const AUTOSCALER: Kind = Kind::known("autoscaling", "HorizontalPodAutoscaler");
const BUDGET: Kind = Kind::known("policy", "PodDisruptionBudget");
const INGRESS: Kind = Kind::known("networking.k8s.io", "Ingress");
const CONTAINER: &str = "/spec/template/spec/containers/0";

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
    let pinned = context.pinned(kinds::DEPLOYMENT, &name);
    let running = Running::of(&pinned, &own_selector, app);
    // A selector is immutable, so an adopted Deployment keeps its own.
    let selector = running.as_ref().map_or(&own_selector, |it| it.deployment.at("/spec/selector"));
    let objects = Objects { context, app, name: &name, selector, running };

    let (deployment, container) = objects.deployment()?;
    let mut drafts = vec![deployment];
    let (service, port) = app.port.map(|port| objects.service(port, &container)).unzip();
    let autoscaler = app.autoscale.as_ref().map(|it| objects.autoscaler(it, &container)).transpose()?;
    let others = service.into_iter().chain(autoscaler).chain(objects.budget());
    drafts.extend(others.map(|draft| draft.after([0], Wait::Applied)));
    if let (Some(ingress), Some(port)) = (&app.ingress, port) {
        drafts.push(objects.ingress(ingress, port).after([1], Wait::Applied));
    }

    let host = format!("{name}.{}.svc", context.namespace());
    let outputs =
        port.map(|port| [("url", data(format!("http://{host}:{port}"))), ("port", data(port)), ("host", data(host))]);
    Ok(Expansion::new(drafts, outputs.into_iter().flatten()))
}

/// What the objects of one app share.
struct Objects<'a> {
    context: &'a Context<'a>,
    app: &'a App,
    name: &'a str,
    selector: &'a Value,
    /// The Deployment, if someone else made it.
    running: Option<Running<'a>>,
}

impl Objects<'_> {
    fn draft(&self, step: &str, api_version: &str, kind: &Kind, spec: Value, annotations: Value) -> Draft {
        let mut manifest = manifest(api_version, &kind.name, self.name, spec);
        manifest["metadata"]["annotations"] = annotations;
        Draft::write(step, manifest, Holds::Nothing)
    }

    fn is_written(&self, field: &str) -> bool {
        self.context.is_written(&format!("/app/{field}"))
    }

    /// The Deployment, and the app's container as the overrides leave it.
    fn deployment(&self) -> Result<(Draft, Value), Problem> {
        let Self { context, app, selector, .. } = *self;
        let App { image, command, args, env, files, resources, .. } = app;
        let pod = Pod { path: Path::of("app"), image, command, args, env, files, resources };
        let mut template = pod.template(context)?;
        let container = &mut template["spec"]["containers"][0];
        if let Some(port) = app.port {
            // A named port lets old and new pods serve side by side while the number changes.
            container["ports"] = json!([{"name": "main", "containerPort": port, "protocol": "TCP"}]);
            container["readinessProbe"] = match &app.health_path {
                Some(path) => json!({"httpGet": {"path": path, "port": port}, "periodSeconds": 5}),
                None => json!({"tcpSocket": {"port": port}, "periodSeconds": 5}),
            };
        }
        match &self.running {
            Some(running) => running.keep_pods_running(&mut template, app),
            None => edit::merge(&mut template["metadata"]["labels"], &selector["matchLabels"]),
        }
        let replicas = app.autoscale.as_ref().map_or(app.replicas, |autoscale| autoscale.min);
        let spec = json!({"replicas": replicas, "selector": selector, "template": template});
        let manifest = manifest("apps/v1", "Deployment", self.name, spec);
        let container = at(&context.overridden("deployment", manifest.clone()), CONTAINER).clone();

        let is_overruled =
            app.autoscale.is_some() && app.replicas != 1 && !context.is_computed(&Path::of("app.autoscale"));
        context.warn_of(&pod.path, &[("replicas", is_overruled)], "autoscale chooses the number of pods");
        let sets_replicas = self.is_written("replicas") && app.autoscale.is_none();
        let mut secrets = pod.secret_keys(context);
        if !app.restart_on_secret_change {
            let is_void = secrets.is_empty() && context.compiled.body.expressions().is_empty();
            context.warn_of(&pod.path, &[("restartOnSecretChange", is_void)], "env and files use no secret value");
            secrets.clear();
        }
        let mut draft = Draft::write("deployment", manifest, Holds::Nothing).main().role(Role::App(secrets));
        let is_overridden = !at(context.override_of("deployment"), "/spec/replicas").is_null();
        if app.autoscale.is_some() || self.is_adopted() && !sets_replicas && !is_overridden {
            draft.ignore = &["spec.replicas"];
        }
        let doubt = self.running.as_ref().and_then(|running| running.doubt(app));
        Ok((draft.default_unless(sets_replicas, "/spec/replicas").refused(Reason::AdoptionUnclear, doubt), container))
    }

    fn is_adopted(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.pinned.is_adopted())
    }

    /// The Service, and its port.
    fn service(&self, app_port: u16, container: &Value) -> (Draft, u16) {
        let service = self.app.service.clone().unwrap_or_default();
        // An override may have renamed the container's port.
        let is_named = self.running.is_none() && items(container, "/ports").iter().any(|it| it["name"] == "main");
        let target = if is_named { json!("main") } else { json!(app_port) };
        let (name, port) = (self.running.is_none().then_some("main"), service.port.unwrap_or(app_port));
        let mut entry = json!({"name": name, "port": port, "targetPort": target, "protocol": "TCP"});
        let theirs = self.context.adopted(kinds::SERVICE, self.name);
        let doubt =
            theirs.and_then(|it| adopted::keep_service_port(&mut entry, &it, self.running.as_ref(), self.app).err());

        let port = entry["port"].as_u64().and_then(|it| it.try_into().ok()).unwrap_or(port);
        let labels = self.running.as_ref().map_or(&self.selector["matchLabels"], Running::pod_labels);
        let spec = json!({"type": service.type_, "selector": labels, "ports": [entry]});
        let draft = self.draft("service", "v1", &kinds::SERVICE, spec, unless_empty(&service.annotations));
        let draft = draft.default_unless(self.is_written("service/type"), "/spec/type");
        (draft.default_unless(self.running.is_none(), "/spec/selector").refused(Reason::AdoptionUnclear, doubt), port)
    }

    fn autoscaler(&self, autoscale: &Autoscale, container: &Value) -> Result<Draft, Problem> {
        let path = Path::of("app.autoscale");
        ensure((1..=autoscale.max).contains(&autoscale.min), || path.clone(), "min must be from 1 to max")?;
        let theirs = self.context.adopted(AUTOSCALER, self.name);
        // Kubernetes takes a limit for the request if there is no request.
        let asks_for_cpu =
            |it: &Value| ["requests", "limits"].iter().any(|side| !it["resources"][side]["cpu"].is_null());
        let has_cpu = asks_for_cpu(container) || self.running.as_ref().is_some_and(|it| asks_for_cpu(it.container));
        if !has_cpu && theirs.is_none() && at(self.context.override_of("autoscaler"), "/spec/metrics").is_null() {
            self.context
                .warn(path, "this never scales: it aims at a share of the CPU request; set resources.requests.cpu");
        }

        let target = json!({"type": "Utilization", "averageUtilization": autoscale.cpu});
        let ours = json!({"type": "Resource", "resource": {"name": "cpu", "target": target}});
        let running = theirs.and_then(|it| Some(it.live?.items("/spec/metrics").to_vec()));
        let mut metrics = running.unwrap_or_default();
        match metrics.iter_mut().find(|metric| metric["resource"]["name"] == "cpu") {
            Some(cpu) => *cpu = ours,
            None => metrics.push(ours),
        }
        let spec = json!({
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": self.name},
            "minReplicas": autoscale.min,
            "maxReplicas": autoscale.max,
            "metrics": metrics,
        });
        Ok(self
            .draft("autoscaler", "autoscaling/v2", &AUTOSCALER, spec, Value::Null)
            .default_unless(self.is_written("autoscale/min"), "/spec/minReplicas")
            .default_unless(self.is_written("autoscale/cpu"), "/spec/metrics"))
    }

    fn budget(&self) -> Option<Draft> {
        let most = self.app.autoscale.as_ref().map_or(self.app.replicas, |autoscale| autoscale.max);
        // Adopted pods may have a budget under another name, and a pod with two can never be evicted.
        let is_wanted = || {
            !self.is_adopted()
                || self.context.override_of("budget").is_object()
                || self.context.exists(BUDGET, self.name)
        };
        // A pod that never turns ready must not block a node's drain.
        let spec = json!({"maxUnavailable": 1, "selector": self.selector, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
        (most > 1 && is_wanted()).then(|| {
            self.draft("budget", "policy/v1", &BUDGET, spec, Value::Null)
                .default_at("/spec/maxUnavailable")
                .default_at("/spec/unhealthyPodEvictionPolicy")
                .default_unless(self.running.is_none(), "/spec/selector")
        })
    }

    fn ingress(&self, ingress: &Ingress, port: u16) -> Draft {
        let backend = json!({"service": {"name": self.name, "port": {"number": port}}});
        let mut spec = json!({
            "ingressClassName": ingress.class_name,
            "tls": ingress.tls_secret_name.as_ref().map(|secret| json!([{"hosts": [ingress.host], "secretName": secret}])),
            "rules": [{"host": ingress.host, "http": {"paths": [{"path": ingress.path, "pathType": "Prefix", "backend": backend}]}}],
        });
        let theirs = self.context.adopted(INGRESS, self.name);
        let has_own_rules = !at(self.context.override_of("ingress"), "/spec/rules").is_null();
        let path = self.is_written("ingress/path").then_some(&*ingress.path);
        let doubt =
            theirs.and_then(|it| adopted::keep_ingress_rules(&mut spec, &it, path).err()).filter(|_| !has_own_rules);
        let annotations = unless_empty(&ingress.annotations);
        self.draft("ingress", "networking.k8s.io/v1", &INGRESS, spec, annotations)
            .refused(Reason::AdoptionUnclear, doubt)
    }
}
