//! The `app` and `job` component types.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Any, Container, EnvFrom, Fields, File, Port, Probes, Resources, Volume, is_default, one, yes};

/// A long-running service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.port) || has(self.ports) || !(has(self.service) || has(self.ingress) || has(self.healthPath))",
    "message": "service, ingress and healthPath need a port",
}]))]
pub struct App {
    /// The container image.
    #[schemars(length(min = 1))]
    pub image: String,
    /// How many pods. With more than one, a PodDisruptionBudget lets one go at a time. Not for use with `autoscale`.
    #[serde(default = "one")]
    #[schemars(range(min = 0, max = 10_000))]
    pub replicas: u32,
    /// The port that it listens on. With one, the app gets a Service and is Ready only once the port is open.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<u16>,
    /// Named ports, all of which the Service has. Without `port`, the first takes its place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ports: Vec<Port>,
    /// Replaces the image's entry point.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command: Vec<Any>,
    /// Arguments to the entry point.
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<Any>,
    /// Environment variables. A value is text, a number or a boolean, may hold secret outputs, or is a pod's
    /// `valueFrom` such as `{fieldRef: {fieldPath: metadata.name}}`. The whole map may be one expression.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Any")]
    pub env: BTreeMap<String, Any>,
    /// Files by absolute path. A value is text, which may hold secret outputs, or `{content, mode, escape}`. The
    /// whole map may be one expression.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Any")]
    pub files: BTreeMap<String, File>,
    /// Secrets and ConfigMaps whose keys all become variables of the main container. `env` wins over them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env_from: Vec<EnvFrom>,
    /// Directories to mount in every container.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volumes: Vec<Volume>,
    /// Containers that run to completion, in order, before the main one starts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub init: Vec<Container>,
    /// Containers that run beside the main one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sidecars: Vec<Container>,
    /// The ServiceAccount of its pods. It must exist.
    pub service_account: Option<String>,
    /// The pods' security context, such as `{runAsUser: 999, fsGroup: 999}`. It wins over `podDefaults`, field by field.
    pub security_context: Option<Fields>,
    /// CPU and memory for the main container.
    pub resources: Option<Resources>,
    /// An HTTP path on `port` that answers with success when a pod is ready.
    pub health_path: Option<String>,
    /// Probes, each as in a pod's spec.
    pub probes: Option<Probes>,
    /// How pods are replaced: `RollingUpdate`, `Recreate`, or a map as in a Deployment. Unset: `Recreate` if a volume
    /// has a `size`, and otherwise `RollingUpdate`.
    pub strategy: Option<Any>,
    /// How the Service is exposed.
    pub service: Option<Service>,
    /// Let a HorizontalPodAutoscaler choose the number of pods.
    pub autoscale: Option<Autoscale>,
    /// Publish the Service through an Ingress.
    pub ingress: Option<Ingress>,
    /// Publish the Service through an HTTPRoute of the Gateway API.
    pub route: Option<Route>,
    /// Replace the pods when a secret value that they use changes.
    #[serde(default = "yes")]
    pub restart_on_secret_change: bool,
}

/// An app's Service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// The Service's type.
    #[serde(default, rename = "type")]
    pub type_: ServiceType,
    /// The Service's port. Unset: the app's.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<u16>,
    /// Annotations for the Service.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
}

/// A Service's type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

/// An app's HorizontalPodAutoscaler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self.min <= self.max", "message": "min must not exceed max"}]))]
pub struct Autoscale {
    /// The fewest pods.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 10_000))]
    pub min: u32,
    /// The most pods.
    #[schemars(range(min = 1, max = 10_000))]
    pub max: u32,
    /// The CPU use to aim for, in percent of `resources.requests.cpu`.
    #[serde(default = "default_cpu")]
    #[schemars(range(min = 1, max = 10_000))]
    pub cpu: u32,
}

const fn default_cpu() -> u32 {
    80
}

/// An app's Ingress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Ingress {
    /// The public host name.
    pub host: String,
    /// The path prefix.
    #[serde(default = "default_path")]
    pub path: String,
    /// The IngressClass.
    pub class_name: Option<String>,
    /// The Secret that holds the certificate for `host`.
    pub tls_secret_name: Option<String>,
    /// Annotations for the Ingress.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
}

/// An app's HTTPRoute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// The Gateway, as `name` or `namespace/name`.
    pub gateway: String,
    /// The public host name.
    pub host: String,
    /// The path prefix. Unset: `/`.
    pub path: Option<String>,
}

fn default_path() -> String {
    "/".into()
}

/// A task that runs to completion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Job {
    /// The container image.
    #[schemars(length(min = 1))]
    pub image: String,
    /// Replaces the image's entry point.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command: Vec<Any>,
    /// Arguments to the entry point.
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<Any>,
    /// Environment variables, as for an app.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Any")]
    pub env: BTreeMap<String, Any>,
    /// Files by absolute path, as for an app.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Any")]
    pub files: BTreeMap<String, File>,
    /// Secrets and ConfigMaps whose keys all become variables of the main container. `env` wins over them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env_from: Vec<EnvFrom>,
    /// Directories to mount in every container.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volumes: Vec<Volume>,
    /// Containers that run to completion, in order, before the main one starts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub init: Vec<Container>,
    /// Containers that run beside the main one. They start first, and are stopped when it ends.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sidecars: Vec<Container>,
    /// The ServiceAccount of its pods. It must exist.
    pub service_account: Option<String>,
    /// The pods' security context, such as `{runAsUser: 999, fsGroup: 999}`. It wins over `podDefaults`, field by field.
    pub security_context: Option<Fields>,
    /// CPU and memory for the main container.
    pub resources: Option<Resources>,
    /// How often a failed pod is tried again before the Job fails.
    #[serde(default = "default_retries")]
    #[schemars(range(min = 0, max = 1000))]
    pub retries: u32,
    /// When it runs: whenever its fields change, once in the Platform's life, before the Platform is deleted, or
    /// also for each revision of the Blueprint.
    #[serde(default)]
    pub run: Run,
    /// Once a revision has started this job, no rollback or pin takes the Platform to an earlier revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub irreversible: bool,
    /// Run once for each value of this, whatever else changes, so that going back to an earlier value reruns nothing.
    pub run_key: Option<Any>,
    /// Run on this cron schedule of five fields, as a CronJob. It is Ready once it exists, and its runs never overlap.
    pub schedule: Option<String>,
    /// The time zone of `schedule`, such as `Europe/Berlin`. Unset: that of the cluster's controller manager.
    pub time_zone: Option<String>,
    /// `postgres` components to back up before each run. Each needs `backup`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backup_first: Vec<String>,
}

const fn default_retries() -> u32 {
    2
}

/// When a job runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub enum Run {
    #[default]
    OnChange,
    Once,
    BeforeDelete,
    EveryRevision,
}
