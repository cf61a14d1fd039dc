//! How an app is reached: its Service, its Ingress and its HTTPRoute.

use platform_api::{Ingress, Protocol, Route};
use serde_json::{Value, json};

use super::adopted::{self, Running};
use super::{Objects, ports};
use crate::kube::{Kind, Object, Path, at, items, kinds, naming};
use crate::model::{Problem, Reason, UNKNOWN};
use crate::render::{Draft, ensure, unless_empty};

const INGRESS: Kind = Kind::known("networking.k8s.io", "Ingress");
const ROUTE: Kind = Kind::known("gateway.networking.k8s.io", "HTTPRoute");

impl Objects<'_> {
    /// The Service, and its port.
    pub(super) fn service(&self, app_port: u16, container: &Value) -> Result<(Draft, u16), Problem> {
        let (service, listed) = (self.app.service.clone().unwrap_or_default(), ports::listed(self.app));
        // An override may have renamed the container's port.
        let target = |name: &str, number: u16| {
            let is_named = self.running.is_none() && items(container, "/ports").iter().any(|it| it["name"] == name);
            if is_named { json!(name) } else { json!(number) }
        };
        let (name, protocol) = listed.map_or((ports::MAIN, Protocol::Tcp), |it| (&it.name, ports::protocol(it)));
        let port = service.port.unwrap_or(app_port);
        let mut entry = json!({
            "name": self.running.is_none().then_some(name),
            "port": port,
            "targetPort": target(name, app_port),
            "protocol": protocol,
        });
        let theirs = self.context.adopted(kinds::SERVICE, self.name);
        let doubt = theirs
            .as_ref()
            .and_then(|it| adopted::keep_service_port(&mut entry, it, self.running.as_ref(), self.app).err());

        let port = entry["port"].as_u64().and_then(|it| it.try_into().ok()).unwrap_or(port);
        let labels = self.running.as_ref().map_or(&self.selector["matchLabels"], Running::pod_labels);
        let (mut entries, running) = (vec![entry], theirs.as_ref().and_then(|it| it.live.as_ref()));
        for other in self.app.ports.iter().filter(|it| Some(*it) != listed) {
            let is_free = (other.port, ports::protocol(other)) != (port, protocol);
            ensure(is_free, || Path::of("app.service.port"), "an item of ports has this number; choose another")?;
            let (target, protocol) = (target(&other.name, other.port), json!(ports::protocol(other)));
            // An Ingress or a ServiceMonitor may use the name that a running Service has for the port.
            let is_same = |it: &&Value| it["port"] == other.port && it["protocol"] == protocol;
            let kept = running.and_then(|it| it.items("/spec/ports").iter().find(is_same));
            let (name, target) =
                kept.map_or((json!(other.name), target), |it| (it["name"].clone(), it["targetPort"].clone()));
            entries.push(json!({"name": name, "port": other.port, "targetPort": target, "protocol": protocol}));
        }
        // Once a Service has two ports, each needs a name.
        if entries.len() > 1 && entries[0]["name"].is_null() {
            entries[0]["name"] = name.into();
        }
        let spec = json!({"type": service.type_, "selector": labels, "ports": entries});
        let draft = self.draft("service", "v1", &kinds::SERVICE, spec, unless_empty(&service.annotations));
        let draft = draft.default_unless(self.is_written("service/type"), "/spec/type");
        Ok((
            draft.default_unless(self.running.is_none(), "/spec/selector").refused(Reason::AdoptionUnclear, doubt),
            port,
        ))
    }

    pub(super) fn ingress(&self, ingress: &Ingress, port: u16) -> Draft {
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

    pub(super) fn route(&self, Route { gateway, host, path }: &Route, port: u16) -> Result<Draft, Problem> {
        let check = |holds: bool, field: &str, text: &str, message| {
            ensure(holds || text.contains(UNKNOWN), || Path::of("app.route").key(field), message)
        };
        let (namespace, name) = gateway.split_once('/').map_or((None, &**gateway), |(it, name)| (Some(it), name));
        let is_gateway = namespace.is_none_or(naming::is_label) && naming::is_subdomain(name);
        check(is_gateway, "gateway", gateway, "write a Gateway's name, or namespace/name")?;
        let is_host = naming::is_subdomain(host.strip_prefix("*.").unwrap_or(host));
        check(is_host, "host", host, "write a lower-case host name such as shop.example.com, with no scheme or port")?;
        let prefix = path.as_deref().unwrap_or("/");
        check(prefix.starts_with('/'), "path", prefix, "a path starts with /")?;
        let spec = json!({
            "parentRefs": [{"name": name, "namespace": namespace}],
            "hostnames": [host],
            "rules": [{
                "matches": [{"path": {"type": "PathPrefix", "value": prefix}}],
                "backendRefs": [{"name": self.name, "port": port}],
            }],
        });
        // An apply replaces each of these lists whole.
        let has_several = |it: &Object| {
            ["parentRefs", "hostnames", "rules"].iter().any(|list| it.items(&format!("/spec/{list}")).len() > 1)
        };
        let theirs = self.context.adopted(ROUTE, self.name).and_then(|it| it.live).filter(|it| has_several(it));
        let doubt = theirs
            .filter(|_| !self.context.override_of("route").is_object())
            .map(|it| format!("{} has several gateways, hosts or rules; write them all in overrides.route", it.key()));
        let api_version = self.context.api_version(&ROUTE, ["v1", "v1beta1"]);
        Ok(self.draft("route", &api_version, &ROUTE, spec, Value::Null).refused(Reason::AdoptionUnclear, doubt))
    }
}
