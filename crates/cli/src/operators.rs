//! The operators that a Platform relies on, and how each is installed in a cluster.

use anyhow::Result;
use platform_engine::kinds;
use platform_engine::object::{Kind, Object, items, text};

use crate::cluster::{Cluster, PLATFORM};

pub struct Operator {
    pub name: &'static str,
    /// A kind that it serves.
    pub kind: Kind,
    /// The labels of its Deployment, in its own chart and manifests.
    selector: &'static str,
    /// The variable that lists the namespaces it watches.
    pub scope_variable: Option<&'static str>,
    /// The oldest major and minor version whose schemas we are tested against.
    pub oldest: Option<(u32, u32)>,
    pub install: &'static str,
}

pub const CONTROLLER: Operator = Operator {
    name: "platform-operator",
    kind: PLATFORM,
    selector: "app.kubernetes.io/name=platform-operator",
    scope_variable: None,
    oldest: None,
    install: "install its Helm chart",
};

pub const CNPG: Operator = Operator {
    name: "CloudNativePG",
    kind: kinds::CLUSTER,
    selector: "app.kubernetes.io/name=cloudnative-pg",
    scope_variable: Some("WATCH_NAMESPACE"),
    oldest: Some((1, 26)),
    install: "see https://cloudnative-pg.io",
};

pub const STRIMZI: Operator = Operator {
    name: "Strimzi",
    kind: kinds::KAFKA,
    selector: "app=strimzi",
    scope_variable: Some("STRIMZI_NAMESPACE"),
    oldest: Some((0, 47)),
    install: "see https://strimzi.io",
};

pub const BARMAN: Operator = Operator {
    name: "Barman Cloud plugin",
    kind: Kind::known("barmancloud.cnpg.io", "ObjectStore"),
    selector: "app=barman-cloud",
    scope_variable: None,
    oldest: None,
    install: "see https://cloudnative-pg.io/plugin-barman-cloud",
};

impl Operator {
    /// The operator behind a kind's group, if we know it.
    pub fn of(kind: &Kind) -> Option<Self> {
        [CONTROLLER, CNPG, STRIMZI, BARMAN].into_iter().find(|operator| operator.kind.group == kind.group)
    }

    pub fn deployments(&self, cluster: &Cluster) -> Result<Vec<Object>> {
        Ok(cluster.list(&kinds::DEPLOYMENT, "", self.selector, "")?.into_iter().map(Object::from).collect())
    }

    /// Whether a Deployment of it watches a namespace, as far as its spec tells.
    pub fn watches(&self, deployment: &Object, namespace: &str) -> bool {
        let container = deployment.at("/spec/template/spec/containers/0");
        let variable = items(container, "/env").iter().find(|entry| entry["name"].as_str() == self.scope_variable);
        let mut watched: Vec<_> = match variable {
            Some(entry) if entry["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace" => {
                vec![deployment.namespace()]
            }
            Some(entry) => text(entry, "/value").split(',').map(str::trim).collect(),
            None => {
                let args = items(container, "/args").iter().filter_map(|arg| arg.as_str());
                args.filter_map(|arg| arg.strip_prefix("--watch-namespace=")).collect()
            }
        };
        watched.retain(|name| !name.is_empty());
        watched.is_empty() || watched.iter().any(|name| *name == "*" || *name == namespace)
    }

    /// Why none of its Deployments can be at work in a namespace, with the fix; `None` if one is, or none is known.
    pub fn obstacle(&self, deployments: &[Object], namespace: &str) -> Option<(String, String)> {
        let place = |deployment: &Object| format!("deployment/{} -n {}", deployment.name(), deployment.namespace());
        let watching: Vec<_> = deployments.iter().filter(|deployment| self.watches(deployment, namespace)).collect();
        let Some(first) = watching.first() else {
            let setting = self.scope_variable.unwrap_or("--watch-namespace");
            let fix = format!("add {namespace} to {setting} of {}", place(deployments.first()?));
            return Some((format!("{} does not watch namespace {namespace}", self.name), fix));
        };
        let running = watching.iter().any(|deployment| deployment.int("/status/availableReplicas") > Some(0));
        (!running).then(|| (format!("{} has no running pod", self.name), format!("kubectl describe {}", place(first))))
    }
}

/// The tag of a Deployment's image.
pub fn version(deployment: &Object) -> Option<&str> {
    let image = deployment.text("/spec/template/spec/containers/0/image").split('@').next()?;
    Some(image.rsplit('/').next()?.split_once(':')?.1)
}

/// The major and minor number of a version such as `v1.34.3-eks`.
pub fn major_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim_start_matches('v').split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
