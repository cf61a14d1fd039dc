//! A component: what users write. It expands into steps, one Kubernetes object each.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Any, App, Approval, DeletionPolicy, Duration, Fields, GeneratedSecret, Job, Kafka, Postgres, Use, Version,
    is_default,
};

/// The fields of a component of which exactly one is set.
pub const COMPONENT_TYPES: [&str; 10] =
    ["postgres", "kafka", "app", "job", "secret", "resource", "existing", "helm", "operator", "use"];

/// Names that expressions use for something else.
pub const RESERVED_NAMES: [&str; 4] = ["platform", "params", "each", "self"];

/// One part of the product.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": COMPONENT_TYPES.map(|name| format!("(has(self.{name}) ? 1 : 0)")).join(" + ") + " == 1",
    "message": format!("set exactly one of {}", COMPONENT_TYPES.join(", ")),
}, {
    "rule": "!(self.name in ['platform', 'params', 'each', 'self'])",
    "message": "platform, params, each and self are reserved for expressions; choose another name",
    "fieldPath": ".name",
}]))]
pub struct Component {
    /// The component's name. Expressions refer to it with `_` for `-`.
    #[schemars(length(max = 63), regex(pattern = r"^[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// The name of the main object, in place of `<platform>-<component>`.
    pub object_name: Option<String>,
    /// The component's first name. Its objects keep that name, and so their data, for as long as this stays.
    pub renamed_from: Option<String>,
    /// Components to wait for, besides those that expressions refer to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<String>,
    /// An expression. While it is false the component is Skipped, which satisfies its dependents.
    pub when: Option<Any>,
    /// A list or a map, or an expression that gives one. The component is made once per item, read as `each`.
    pub for_each: Option<Any>,
    /// An expression over `self`, the main object. It replaces the usual readiness rule of a `resource` or
    /// `existing`, and adds to that of any other type and of CloudNativePG's and Strimzi's kinds.
    pub ready_when: Option<Any>,
    /// An expression over `self`. While it is true the step is Failed.
    pub failed_when: Option<Any>,
    /// How long a step may stay unready before the Platform is Stalled. It still recovers by itself.
    pub timeout: Option<Duration>,
    /// What becomes of the objects when the component or the Platform goes. The default is `Retain` for anything
    /// that may hold data and `Delete` for the rest.
    pub deletion_policy: Option<DeletionPolicy>,
    /// Take over objects that exist and belong to no other Platform. `Required` never creates the main object.
    /// On such an object, a field that is left unset stays as it runs.
    pub adopt: Option<Adopt>,
    /// `Required` holds each change to this component until someone approves that exact change.
    pub approval: Option<Approval>,
    /// Fields of the main object that are set at creation and then left to others, such as `spec.replicas` or
    /// `spec.template.spec.containers[name=main].resources`. Prefix `<step>:` for another step's object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_fields: Vec<String>,
    /// Delete an object and make it again when a change touches an immutable field. Never done to a retained one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recreate: bool,
    /// Merge patches of the generated objects, by step name (`cluster`, `deployment`, `topic.orders`).
    /// Lists merge by Kubernetes' keys, or else by name. `{$patch: delete}` removes a field. Our container is `main`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overrides: BTreeMap<String, Fields>,

    /// A PostgreSQL cluster, run by CloudNativePG.
    pub postgres: Option<Postgres>,
    /// A Kafka cluster with its topics and users, run by Strimzi.
    pub kafka: Option<Kafka>,
    /// A long-running service: a Deployment and what goes with it.
    pub app: Option<App>,
    /// A task that runs to completion, such as a migration.
    pub job: Option<Job>,
    /// A Secret of random values, and of texts that hold secret outputs.
    pub secret: Option<GeneratedSecret>,
    /// Any manifest. `metadata.name` may be left out. Expressions read the live object by the component's name.
    pub resource: Option<Fields>,
    /// An object that someone else makes: awaited and read, never written.
    pub existing: Option<Existing>,
    /// A Helm chart, installed by Flux. It needs `spec.serviceAccountName`.
    pub helm: Option<Helm>,
    /// Another operator: Ready once its kinds are served.
    pub operator: Option<Operator>,
    /// A component of a ComponentType. Its steps are `<component>.<inner>.<step>`.
    #[serde(rename = "use")]
    pub use_: Option<Use>,
}

/// Whether an existing object may be taken over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub enum Adopt {
    IfPresent,
    Required,
}

/// An object that someone else makes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Existing {
    /// Its API version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its namespace, if not the Platform's. That needs `spec.serviceAccountName`.
    pub namespace: Option<String>,
}

/// A Helm chart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Helm {
    /// The chart's name.
    pub chart: String,
    /// The repository's URL: `https://...` or `oci://...`.
    pub repository: String,
    /// The chart's version, or a semver range.
    pub version: Version,
    /// The chart's values. They may hold secret outputs.
    pub values: Option<Fields>,
}

/// Another operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Operator {
    /// Kinds that must be served, as `Kind.group`.
    #[schemars(length(min = 1, max = 50))]
    pub kinds: Vec<String>,
    /// Install it through an OLM Subscription. That needs `spec.serviceAccountName`.
    pub olm: Option<Olm>,
}

/// An OLM Subscription.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Olm {
    /// The package's name.
    pub package: String,
    /// The channel, if not the package's default.
    pub channel: Option<String>,
    /// The CatalogSource's name.
    pub source: String,
    /// The CatalogSource's namespace. OpenShift's is `openshift-marketplace`.
    #[serde(default = "default_source_namespace")]
    pub source_namespace: String,
    /// The Subscription's namespace, if not the Platform's. It must have an OperatorGroup.
    pub namespace: Option<String>,
}

fn default_source_namespace() -> String {
    "olm".into()
}
