//! `app`: a Deployment, with a Service, an autoscaler, a disruption budget, claims, an Ingress and an HTTPRoute as needed.

mod adopted;
mod network;
mod ports;

use std::borrow::Cow;

use platform_api::{App, Autoscale, Protocol, names};
use serde_json::{Value, json};

use self::adopted::Running;
use super::pod::{Pod, Storage};
use crate::compile::Shape;
use crate::kube::{Kind, Path, at, edit, items, kinds, naming};
use crate::model::{Problem, Reason, Role, UNKNOWN, Wait};
use crate::render::scope::data;
use crate::render::{Context, Draft, Expansion, Holds, Type, ensure, given, manifest, map, unless_empty};

pub const TYPE: Type = Type { name: "app", main: "deployment", outputs, expand };

const AUTOSCALER: Kind = Kind::known("autoscaling", "HorizontalPodAutoscaler");
const BUDGET: Kind = Kind::known("policy", "PodDisruptionBudget");
const CONTAINER: &str = "/spec/template/spec/containers/0";

fn outputs(written: &Value) -> Shape {
    let listens = !written.is_object() || !written["port"].is_null() || !written["ports"].is_null();
    let ports = Shape::named(if written.is_object() { &written["ports"] } else { written }, &Shape::Plain);
    Shape::outputs(if listens { &["host", "port", "url"] } else { &[] }, &[], listens.then_some(("ports", ports)))
}

fn expand(context: &Context) -> Result<Expansion, Problem> {
    let mut app = Cow::Borrowed(given(&context.component.app, "app")?);
    if let (None, Some(first)) = (app.port, app.ports.first().map(|it| it.port)) {
        app.to_mut().port = Some(first);
    }
    let (app, path) = (&*app, Path::of("app"));
    context.note(ports::check(app));
    let needs_port = app.service.is_some() || app.ingress.is_some() || app.health_path.is_some();
    context.note(ensure(
        app.port.is_some() || !needs_port,
        || path.key("port"),
        "service, ingress and healthPath need a port",
    ));
    context.note(ensure(app.port.is_some() || app.route.is_none(), || path.key("port"), "a route needs a port"));
    context.note(ensure(app.port != Some(0), || path.key("port"), "a port is from 1 to 65535"));
    let is_shared = most_pods(app) > 1;
    if let Some(index) = app.volumes.iter().position(|it| it.size.is_some()) {
        let message = "a volume with a size serves one pod; keep to one replica, or use a claim that is ReadWriteMany";
        context.note(ensure(!is_shared, || path.key("volumes").index(index).key("size"), message));
    }

    let name = context.service_name(naming::LABEL);
    let own_selector = json!({"matchLabels": {names::APP: naming::fit(&name, naming::LABEL)}});
    let pinned = context.pinned(kinds::DEPLOYMENT, &name);
    let running = Running::of(&pinned, &own_selector, app);
    // A selector is immutable, so an adopted Deployment keeps its own.
    let selector = running.as_ref().map_or(&own_selector, |it| it.deployment.at("/spec/selector"));
    let objects = Objects { context, app, name: &name, selector, running };

    let (storage, mut drafts) = (Pod::of_app(app).storage(context, &name), Vec::new());
    let (deployment, container) = objects.deployment(&storage);
    storage.before(deployment, &mut drafts);
    let main = drafts.len() - 1;
    let (service, port) = app.port.map(|port| objects.service(port, &container)).transpose()?.unzip();
    let autoscaler = app.autoscale.as_ref().map(|it| objects.autoscaler(it, &container)).transpose()?;
    let others = service.into_iter().chain(autoscaler).chain(objects.budget());
    drafts.extend(others.map(|draft| draft.after([main], Wait::Applied)));
    let Some(port) = port else { return Ok(Expansion::new(drafts, [])) };
    let ingress = app.ingress.as_ref().map(|it| objects.ingress(it, port));
    let route = app.route.as_ref().map(|it| objects.route(it, port)).transpose()?;
    drafts.extend(ingress.into_iter().chain(route).map(|draft| draft.after([main + 1], Wait::Applied)));

    let host = format!("{name}.{}.svc", context.namespace());
    let own = ports::listed(app);
    let number = |it| if Some(it) == own { port } else { it.port };
    let listed =
        (!app.ports.is_empty()).then(|| ("ports", map(app.ports.iter().map(|it| (&*it.name, data(number(it)))))));
    let outputs = [("url", data(format!("http://{host}:{port}"))), ("port", data(port)), ("host", data(host))];
    Ok(Expansion::new(drafts, outputs.into_iter().chain(listed)))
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
    fn deployment(&self, storage: &Storage) -> (Draft, Value) {
        let Self { context, app, selector, .. } = *self;
        let pod = Pod::of_app(app);
        let mut template = pod.template(context, storage);
        let (container, listed) = (&mut template["spec"]["containers"][0], ports::listed(app));
        if let Some(port) = app.port {
            // A named port lets old and new pods serve side by side while the number changes.
            container["ports"] = json!([{"name": ports::MAIN, "containerPort": port, "protocol": "TCP"}]);
            container["readinessProbe"] = match &app.health_path {
                Some(path) => json!({"httpGet": {"path": path, "port": port}, "periodSeconds": 5}),
                None if listed.is_some_and(|it| ports::protocol(it) != Protocol::Tcp) => Value::Null,
                None => json!({"tcpSocket": {"port": port}, "periodSeconds": 5}),
            };
        }
        let mut doubt = None;
        match &self.running {
            Some(running) => {
                running.keep_pods_running(&mut template, app);
                doubt = running.doubt(app).or_else(|| running.keep_volumes(&mut template, &storage.volumes).err());
            }
            None => edit::merge(&mut template["metadata"]["labels"], &selector["matchLabels"]),
        }
        let container = &mut template["spec"]["containers"][0];
        let unlisted = items(container, "/ports").iter().filter(|_| listed.is_none()).cloned();
        container["ports"] = unless_empty(Vec::from_iter(unlisted.chain(app.ports.iter().map(ports::of_container))));
        context.note(ports::add_probes(context, app, container));
        let replicas = app.autoscale.as_ref().map_or(app.replicas, |autoscale| autoscale.min);
        let spec = json!({"replicas": replicas, "selector": selector, "strategy": context.note(strategy(app)), "template": template});
        let manifest = manifest("apps/v1", "Deployment", self.name, spec);
        let container = at(&context.overridden("deployment", manifest.clone()), CONTAINER).clone();

        let is_overruled =
            app.autoscale.is_some() && app.replicas != 1 && !context.is_computed(&Path::of("app.autoscale"));
        context.warn_of(&pod.path, &[("replicas", is_overruled)], "autoscale chooses the number of pods");
        let sets_replicas = self.is_written("replicas") && app.autoscale.is_none();
        let mut secrets = pod.secret_keys(context, storage);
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
        (draft.default_unless(sets_replicas, "/spec/replicas").refused(Reason::AdoptionUnclear, doubt), container)
    }

    fn is_adopted(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.pinned.is_adopted())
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
        // Adopted pods may have a budget under another name, and a pod with two can never be evicted.
        let is_wanted = || {
            !self.is_adopted()
                || self.context.override_of("budget").is_object()
                || self.context.exists(BUDGET, self.name)
        };
        // A pod that never turns ready must not block a node's drain.
        let spec = json!({"maxUnavailable": 1, "selector": self.selector, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
        (most_pods(self.app) > 1 && is_wanted()).then(|| {
            self.draft("budget", "policy/v1", &BUDGET, spec, Value::Null)
                .default_at("/spec/maxUnavailable")
                .default_at("/spec/unhealthyPodEvictionPolicy")
                .default_unless(self.running.is_none(), "/spec/selector")
        })
    }
}

fn most_pods(app: &App) -> u32 {
    app.autoscale.as_ref().map_or(app.replicas, |autoscale| autoscale.max)
}

fn strategy(app: &App) -> Result<Value, Problem> {
    let (path, has_data) = (|| Path::of("app.strategy"), app.volumes.iter().any(|it| it.size.is_some()));
    let strategy = match app.strategy.as_ref().map(|it| &it.0) {
        // In a rolling update two pods would write to one volume, or the new one would wait for it for ever.
        None => return Ok(if has_data { json!({"type": "Recreate"}) } else { Value::Null }),
        Some(Value::String(name)) => json!({"type": name}),
        Some(other) => other.clone(),
    };
    let has_only =
        |it: &Value, known: [&str; 2]| it.as_object().is_some_and(|it| it.keys().all(|key| known.contains(&&**key)));
    let rolling = &strategy["rollingUpdate"];
    let is_valid = has_only(&strategy, ["type", "rollingUpdate"])
        && match strategy.get("type").map_or(Some("RollingUpdate"), Value::as_str) {
            Some("Recreate") => rolling.is_null(),
            Some("RollingUpdate") => rolling.is_null() || has_only(rolling, ["maxSurge", "maxUnavailable"]),
            other => other.is_some_and(|it| it.contains(UNKNOWN)),
        };
    let message = "write Recreate, RollingUpdate, or {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}";
    ensure(is_valid, path, message).map(|()| strategy)
}
