//! The operators that a Platform relies on, and how each is installed in a cluster.

use anyhow::Result;
use platform_engine::kinds;
use platform_engine::object::{Kind, Object, items, text};
use serde_json::Value;

use crate::cluster::{Cluster, PLATFORM};
use crate::diff::Difference;
use crate::status::Suggestion;

pub(crate) struct Operator {
    pub name: &'static str,
    /// A kind that it serves.
    pub kind: Kind,
    /// The labels of its Deployment, in its own chart and manifests.
    selector: &'static str,
    /// The variable that lists the namespaces it watches.
    scope_variable: Option<&'static str>,
    /// The oldest major and minor version whose schemas we are tested against.
    pub oldest: Option<(u32, u32)>,
    pub install: &'static str,
    /// Whether a component, as it is written, needs this operator.
    pub needed_by: fn(&Value) -> bool,
}

pub(crate) static CONTROLLER: Operator = Operator {
    name: "platform-operator",
    kind: PLATFORM,
    selector: "app.kubernetes.io/name=platform-operator",
    scope_variable: None,
    oldest: None,
    install: "install its Helm chart",
    needed_by: |_| true,
};

const CNPG: Operator = Operator {
    name: "CloudNativePG",
    kind: kinds::CLUSTER,
    selector: "app.kubernetes.io/name=cloudnative-pg",
    scope_variable: Some("WATCH_NAMESPACE"),
    oldest: Some((1, 26)),
    install: "see https://cloudnative-pg.io",
    needed_by: |component| managed(component, "postgres").is_some(),
};

const STRIMZI: Operator = Operator {
    name: "Strimzi",
    kind: kinds::KAFKA,
    selector: "app=strimzi",
    scope_variable: Some("STRIMZI_NAMESPACE"),
    oldest: Some((0, 47)),
    install: "see https://strimzi.io",
    needed_by: |component| managed(component, "kafka").is_some(),
};

const BARMAN: Operator = Operator {
    name: "Barman Cloud plugin",
    kind: Kind::known("barmancloud.cnpg.io", "ObjectStore"),
    selector: "app=barman-cloud",
    scope_variable: None,
    oldest: None,
    install: "see https://cloudnative-pg.io/plugin-barman-cloud",
    needed_by: |component| {
        managed(component, "postgres")
            .is_some_and(|body| body["backup"]["objectStore"].is_string() || body["restore"]["objectStore"].is_string())
    },
};

pub(crate) static OPERATORS: [Operator; 3] = [CNPG, BARMAN, STRIMZI];
pub(crate) const STATEFUL_KINDS: [Kind; 2] = [kinds::CLUSTER, kinds::KAFKA];
pub(crate) const KINDS_BELOW: [Kind; 2] = [kinds::STRIMZI_POD_SET, kinds::BACKUP];
pub(crate) const BACKUP_ADVICE: [&str; 2] = [
    "Check the backup's ObjectStore or snapshot class, and its credentials",
    "The Barman Cloud plugin gives its errors in full in the primary's container plugin-barman-cloud",
];

fn managed<'a>(component: &'a Value, type_: &str) -> Option<&'a Value> {
    component.get(type_).filter(|body| body.get("external").is_none())
}

pub(crate) fn stateful_body(component: &Value) -> Option<&Value> {
    managed(component, "postgres").or(managed(component, "kafka"))
}

pub(crate) fn owner_label(kind: &Kind) -> Option<&'static str> {
    let labels = [(kinds::CLUSTER, "cnpg.io/cluster"), (kinds::KAFKA, "strimzi.io/cluster")];
    labels.into_iter().find(|(known, _)| known == kind).map(|(_, label)| label)
}

/// What a running system would notice of a change.
pub(crate) fn disruptions(kind: &str, fields: &[Difference]) -> Vec<String> {
    let touches = |paths: &str| paths.split(' ').any(|path| fields.iter().any(|field| field.path.starts_with(path)));
    let number = |value: &Option<Value>| value.as_ref().and_then(Value::as_i64);
    let lowers =
        |path: &str| fields.iter().any(|it| it.path == path && it.to.is_some() && number(&it.to) < number(&it.from));
    let found: &[(bool, &str)] = match kind {
        "Deployment" | "StatefulSet" | "DaemonSet" | "Pooler" => &[(touches("spec.template"), "its pods restart")],
        "Cluster" => &[
            (
                touches(
                    "spec.image spec.resources spec.env spec.affinity spec.plugins spec.priorityClassName spec.topology",
                ),
                "PostgreSQL restarts, replicas first; connections to the primary break",
            ),
            (touches("spec.postgresql"), "PostgreSQL reloads its settings, and restarts if one of them needs that"),
            (lowers("spec.instances"), "the removed replicas lose their volumes"),
        ],
        "Kafka" | "KafkaNodePool" => &[
            (
                touches(
                    "spec.kafka.version spec.kafka.image spec.kafka.listeners spec.kafka.template.pod spec.resources spec.template",
                ),
                "Kafka's nodes restart one at a time",
            ),
            (touches("spec.kafka.config"), "Kafka's nodes restart unless the settings are dynamic"),
            (lowers("spec.replicas"), "Strimzi removes only brokers that hold no partitions"),
        ],
        "KafkaTopic" => {
            &[(touches("spec.partitions"), "keys map to other partitions, and the count can never be lowered")]
        }
        _ => &[],
    };
    found.iter().filter(|(applies, _)| *applies).map(|(_, text)| (*text).to_owned()).collect()
}

/// The operator behind a kind's group, if we know it.
pub(crate) fn of(kind: &Kind) -> Option<&'static Operator> {
    [&CONTROLLER].into_iter().chain(&OPERATORS).find(|operator| operator.kind.group == kind.group)
}

/// Why an operator does nothing in a namespace.
pub(crate) struct Outage {
    pub message: String,
    pub fix: Suggestion,
}

/// An operator's Deployments, as they concern one namespace.
pub(crate) struct Deployments<'a> {
    operator: &'a Operator,
    namespace: &'a str,
    all: Vec<Object>,
}

impl<'a> Deployments<'a> {
    pub fn read(cluster: &Cluster, operator: &'a Operator, namespace: &'a str) -> Result<Self> {
        Ok(Self { operator, namespace, all: cluster.list(&kinds::DEPLOYMENT, "", operator.selector, "")? })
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
