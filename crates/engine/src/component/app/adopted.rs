//! Fitting an app's manifests to objects that already run, so that taking them over changes only what the user wrote.

use std::collections::BTreeMap;

use platform_api::App;
use serde_json::{Value, json};

use super::CONTAINER;
use crate::component::pod::Volumes;
use crate::kube::{Object, at, items, text};
use crate::render::Pinned;

/// A Deployment that someone else made.
pub struct Running<'a> {
    pub pinned: &'a Pinned,
    pub deployment: &'a Object,
    /// The app's container; `Null` if we cannot tell which that is.
    pub container: &'a Value,
}

/// An image without its tag and digest.
fn repository(image: &str) -> &str {
    let image = image.split('@').next().unwrap_or_default();
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(repository, _)| repository)
}

impl<'a> Running<'a> {
    pub fn of(pinned: &'a Pinned, own_selector: &Value, app: &App) -> Option<Self> {
        // Release 0.1.0 did not mark what it adopted, so there only the selector tells.
        let is_foreign =
            |live: &&Object| live.at("/spec/selector").is_object() && live.at("/spec/selector") != own_selector;
        let deployment = pinned.live.as_deref().filter(|live| pinned.is_adopted() || is_foreign(live))?;
        let containers = deployment.items("/spec/template/spec/containers");
        let only = |test: &dyn Fn(&Value) -> bool| {
            let mut found = containers.iter().filter(|it| test(it));
            found.next().filter(|_| found.next().is_none())
        };
        let default = &deployment.at("/spec/template/metadata/annotations")["kubectl.kubernetes.io/default-container"];
        let container = only(&|it| it["name"] == at(&pinned.applied, CONTAINER)["name"])
            .or_else(|| only(&|_| true))
            .or_else(|| only(&|it| it["image"] == app.image))
            .or_else(|| only(&|it| repository(text(it, "/image")) == repository(&app.image)))
            .or_else(|| only(&|it| it["name"] == *default));
        Some(Self { pinned, deployment, container: container.unwrap_or(&Value::Null) })
    }

    /// Why the Deployment cannot be taken over.
    pub fn doubt(&self, app: &App) -> Option<String> {
        self.container.is_null().then(|| {
            let containers = self.deployment.items("/spec/template/spec/containers").iter();
            let listed = Vec::from_iter(containers.map(|it| format!("{} ({})", text(it, "/name"), text(it, "/image"))));
            let fix = "set app.image to the image that the app's container runs now, or adopt it as a resource";
            format!(
                "{} has the containers {}, and {} does not single one out; {fix}",
                self.deployment.key(),
                listed.join(", "),
                app.image
            )
        })
    }

    /// Labels that select its pods. A selector may consist of expressions alone, which a Service cannot have.
    pub fn pod_labels(&self) -> &Value {
        let labels = self.deployment.at("/spec/selector/matchLabels");
        if labels.is_null() { self.deployment.at("/spec/template/metadata/labels") } else { labels }
    }

    /// The container's port that `app.port` stands for, even while its number is being changed.
    fn port(&self, app: &App) -> Option<&Value> {
        let find = |number: &Value| items(self.container, "/ports").iter().find(|it| it["containerPort"] == *number);
        find(&json!(app.port)).or_else(|| find(&at(&self.pinned.applied, CONTAINER)["ports"][0]["containerPort"]))
    }

    /// Leaves our own additions out of the pod template, since any difference restarts the pods.
    pub fn keep_pods_running(&self, template: &mut Value, app: &App) {
        template["metadata"]["labels"] = self.deployment.at("/spec/selector/matchLabels").clone();
        let (theirs, container) = (self.container, &mut template["spec"]["containers"][0]);
        container["name"] = theirs["name"].clone();
        container["readinessProbe"] = match (&app.health_path, &theirs["readinessProbe"]["httpGet"]["port"]) {
            (None, _) => Value::Null,
            (Some(path), Value::String(named)) => json!({"httpGet": {"path": path, "port": named}}),
            // The probe may have a port of its own, beside the one that the app serves on.
            (Some(path), Value::Number(own)) if self.pinned.is_adopted() && !self.is_served_on(own, app) => {
                json!({"httpGet": {"path": path, "port": own}})
            }
            (Some(path), _) => json!({"httpGet": {"path": path, "port": app.port}}),
        };
        container["ports"] = match (app.port, self.port(app)) {
            (Some(port), Some(it)) if self.pinned.is_adopted() => {
                json!([{"name": it["name"], "containerPort": port, "protocol": it["protocol"].as_str().unwrap_or("TCP")}])
            }
            (Some(port), _) if !self.pinned.is_adopted() && !theirs["ports"].is_null() => {
                json!([{"containerPort": port, "protocol": "TCP"}])
            }
            _ => Value::Null,
        };
        // Server-side apply puts shared variables in our order, which would restart the pods. So use the live order.
        let place = |variable: &Value| items(theirs, "/env").iter().position(|it| it["name"] == variable["name"]);
        if let Some(env) = container["env"].as_array_mut().filter(|env| env.iter().all(|it| place(it).is_some())) {
            env.sort_by_key(place);
        }
    }

    /// Gives each of our volumes the name of the one that is mounted at its path. Fails if that would swap its data.
    pub fn keep_volumes(&self, template: &mut Value, volumes: &Volumes) -> Result<(), String> {
        let claim = |source: &Value| source["persistentVolumeClaim"]["claimName"].as_str().map(str::to_owned);
        let directory = |mount: &Value| text(mount, "/mountPath").trim_end_matches('/').to_owned();
        let (mounts, sources) =
            (items(self.container, "/volumeMounts"), self.deployment.items("/spec/template/spec/volumes"));
        let is_ours = |source: &Value| {
            items(&self.pinned.applied, "/spec/template/spec/volumes").iter().any(|it| it["name"] == source["name"])
        };
        let mut names = BTreeMap::new();
        for (mount, source) in volumes.mounts.iter().zip(&volumes.sources) {
            let (key, path, name) = (self.deployment.key(), directory(mount), text(source, "/name"));
            let mounted = mounts.iter().find(|it| directory(it) == path).map(|it| text(it, "/name"));
            let Some(theirs) = sources.iter().find(|it| it["name"] == mounted.unwrap_or(name)) else { continue };
            let is_same =
                claim(theirs) == claim(source) && theirs["emptyDir"].is_null() == source["emptyDir"].is_null();
            match claim(theirs) {
                _ if is_same || is_ours(theirs) => drop(names.insert(name, theirs["name"].clone())),
                _ if mounted.is_none() => {
                    return Err(format!("{key} has another volume named {name}; set a name for {path}"));
                }
                Some(claim) => return Err(format!("{key} keeps {path} in the claim {claim}; write claim: {claim}")),
                None => return Err(format!("{key} has another sort of volume at {path}; leave it out of volumes")),
            }
        }
        let rename = |list: Option<&mut Value>| {
            for item in list.and_then(Value::as_array_mut).into_iter().flatten() {
                names.get(text(item, "/name")).cloned().into_iter().for_each(|name| item["name"] = name);
            }
        };
        rename(template.pointer_mut("/spec/volumes"));
        for list in ["/spec/containers", "/spec/initContainers"] {
            let containers = template.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            containers.for_each(|container| rename(container.get_mut("volumeMounts")));
        }
        Ok(())
    }

    fn is_served_on(&self, number: &serde_json::Number, app: &App) -> bool {
        number.as_u64() == self.port(app).map_or(app.port.map(u64::from), |it| it["containerPort"].as_u64())
    }
}

/// Makes `entry` the running Service's port for the app, with its name, its protocol and, unless written, its number.
pub fn keep_service_port(entry: &mut Value, service: &Pinned, pods: Option<&Running>, app: &App) -> Result<(), String> {
    let Some(live) = &service.live else { return Ok(()) };
    let (ports, asked) = (live.items("/spec/ports"), app.service.as_ref().and_then(|it| it.port));
    let port_name = pods.and_then(|it| it.port(app)).map_or(&Value::Null, |it| &it["name"]);
    let is_named = |port: &Value| port["targetPort"].is_string() && port["targetPort"] == *port_name;
    let numbered = |number: &Value| ports.iter().find(|port| port["port"] == *number);
    let theirs = numbered(&json!(asked))
        .or_else(|| numbered(at(&service.applied, "/spec/ports/0/port")))
        .or_else(|| ports.iter().find(|port| is_named(port) || port["targetPort"] == json!(app.port)));
    let Some(theirs) = theirs else {
        let known =
            Vec::from_iter(ports.iter().map(|port| format!("{} to {}", port["port"], port["targetPort"]))).join(", ");
        let fix = "set app.port to the port that the pods have now, or app.service.port to the one to change";
        return if ports.is_empty() {
            Ok(())
        } else {
            Err(format!("{} sends {known}, and none to app.port; {fix}", live.key()))
        };
    };
    (entry["name"], entry["protocol"]) = (theirs["name"].clone(), theirs["protocol"].clone());
    if is_named(theirs) {
        entry["targetPort"] = port_name.clone();
    }
    // A port that has the number of its target follows `app.port`, as that of our own Service does.
    if asked.is_none() && theirs["port"] != theirs["targetPort"] {
        entry["port"] = theirs["port"].clone();
    }
    Ok(())
}

/// Puts our rule and certificate in the places of the running Ingress' own. An apply replaces both lists whole.
pub fn keep_ingress_rules(spec: &mut Value, ingress: &Pinned, path: Option<&str>) -> Result<(), String> {
    let Some(live) = &ingress.live else { return Ok(()) };
    let (ours, host) = (at(spec, "/rules/0/http/paths/0").clone(), at(spec, "/rules/0/host").clone());
    let unclear = |what: &str| {
        format!("{} has several {what}, and none for {host}; write them all in overrides.ingress", live.key())
    };

    let mut rules = live.items("/spec/rules").to_vec();
    let routes = rules.iter().map(|rule| items(rule, "/http/paths").len()).sum::<usize>();
    let mut is_routed = false;
    for rule in rules.iter_mut().filter(|rule| routes == 1 || rule["host"] == host) {
        rule["host"] = host.clone();
        for route in rule.pointer_mut("/http/paths").and_then(Value::as_array_mut).into_iter().flatten() {
            let is_the_apps = route["backend"]["service"]["name"] == ours["backend"]["service"]["name"];
            if routes == 1 || path.map_or(is_the_apps, |path| route["path"] == path) {
                is_routed = true;
                path.into_iter().for_each(|path| route["path"] = path.into());
                // One of several routes may lead to another port of the Service. So may a port's name.
                if !is_the_apps || routes == 1 && route["backend"]["service"]["port"]["name"].is_null() {
                    route["backend"] = ours["backend"].clone();
                }
            }
        }
    }
    match (routes, is_routed) {
        (0, _) => {}
        (_, true) => spec["rules"] = rules.into(),
        (_, false) => return Err(unclear("routes")),
    }

    let (mut tls, secret) = (live.items("/spec/tls").to_vec(), at(spec, "/tls/0/secretName").clone());
    match tls.iter().position(|it| items(it, "/hosts").contains(&host) || it["secretName"] == secret && routes > 1) {
        _ if secret.is_null() => {}
        Some(index) => {
            tls[index]["secretName"] = secret;
            spec["tls"] = tls.into();
        }
        None if tls.len() > 1 => return Err(unclear("certificates")),
        None => {}
    }
    Ok(())
}
