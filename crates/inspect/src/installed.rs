//! Whether an operator, or our own controller, is at work in a namespace.

use anyhow::Result;
use platform_engine::kube::{Object, items, kinds, text};
use platform_engine::operators::{self, Installation};
use serde_json::Value;

use crate::cluster::Cluster;
use crate::status::Suggestion;

pub static CONTROLLER: Installation = Installation {
    name: "platform-operator",
    kind: kinds::PLATFORM,
    selectors: &["app.kubernetes.io/name=platform-operator"],
    scope_variable: None,
    oldest: None,
    install: "install its Helm chart",
    needed_by: |_| true,
};

/// Our controller, then every operator that a component may need.
pub fn all() -> impl Iterator<Item = &'static Installation> {
    [&CONTROLLER].into_iter().chain(operators::ALL.iter().flat_map(|it| it.profile().installations))
}

/// Why an operator does nothing in a namespace.
pub struct Outage {
    pub message: String,
    pub fix: Suggestion,
}

/// An operator's Deployments, as they concern one namespace.
pub struct Deployments<'a> {
    operator: &'a Installation,
    namespace: &'a str,
    all: Vec<Object>,
}

impl<'a> Deployments<'a> {
    pub fn read(cluster: &Cluster, operator: &'a Installation, namespace: &'a str) -> Result<Self> {
        let mut all = Vec::new();
        for selector in operator.selectors {
            all.extend(cluster.list(&kinds::DEPLOYMENT, "", selector, "")?);
        }
        Ok(Self { operator, namespace, all })
    }

    /// Those that watch the namespace, as far as their spec tells.
    pub fn watching(&self) -> impl Iterator<Item = &Object> {
        self.all.iter().filter(|deployment| {
            let container = deployment.at("/spec/template/spec/containers/0");
            let variable =
                items(container, "/env").iter().find(|it| it["name"].as_str() == self.operator.scope_variable);
            let args = items(container, "/args").iter().filter_map(Value::as_str);
            let mut watched: Vec<_> = match variable {
                Some(it) if it["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace" => {
                    vec![deployment.namespace()]
                }
                Some(it) => text(it, "/value").split(',').map(str::trim).collect(),
                None => args.filter_map(|arg| arg.strip_prefix("--watch-namespace=")).collect(),
            };
            watched.retain(|name| !name.is_empty());
            watched.is_empty() || watched.contains(&"*") || watched.contains(&self.namespace)
        })
    }

    /// `None` if one of them is at work in the namespace, or if none was found.
    pub fn outage(&self) -> Option<Outage> {
        let (name, namespace) = (self.operator.name, self.namespace);
        let place = |deployment: &Object| format!("deployment/{} -n {}", deployment.name(), deployment.namespace());
        let Some(first) = self.watching().next() else {
            let setting = self.operator.scope_variable.unwrap_or("--watch-namespace");
            let fix = Suggestion::Advice(format!("add {namespace} to {setting} of {}", place(self.all.first()?)));
            return Some(Outage { message: format!("{name} does not watch namespace {namespace}"), fix });
        };
        let is_running = self.watching().any(|deployment| deployment.int("/status/availableReplicas") > Some(0));
        let fix = Suggestion::Command(format!("kubectl describe {}", place(first)));
        (!is_running).then(|| Outage { message: format!("{name} has no running pod"), fix })
    }
}
