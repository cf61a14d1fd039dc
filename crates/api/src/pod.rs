//! The parts of a pod that an `app` and a `job` have in common.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Any, DeletionPolicy, Fields, Quantity, Resources, is_default};

/// A container beside the main one. It has the same `files` and `volumes`, and an environment of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Container {
    /// The container's name.
    pub name: String,
    /// The container image. Unset: the main container's.
    pub image: Option<String>,
    /// Replaces the image's entry point.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command: Vec<Any>,
    /// Arguments to the entry point.
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<Any>,
    /// Environment variables, as for the main container.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Any")]
    pub env: BTreeMap<String, Any>,
    /// CPU and memory.
    pub resources: Option<Resources>,
}

/// A Secret or ConfigMap whose keys all become variables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EnvFrom {
    /// A Secret. An app's pods are replaced when it changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<EnvSource>,
    /// A ConfigMap. A change of it replaces no pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_ref: Option<EnvSource>,
    /// Text to put before each variable's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
}

/// Names a Secret or ConfigMap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EnvSource {
    /// Its name, in the Platform's namespace.
    pub name: String,
    /// Start the pod even if it does not exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

/// A directory. Set exactly one of `size`, `claim` and `temporary`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Volume {
    /// Where it is mounted.
    pub path: String,
    /// Names the volume and its claim, so that `path` can change. Unset: `path` with dashes for slashes.
    pub name: Option<String>,
    /// Make a PersistentVolumeClaim of this size. It is data: it is retained, and may grow but not shrink.
    pub size: Option<Quantity>,
    /// With `size`: the StorageClass. Unset: the cluster's default.
    pub storage_class: Option<String>,
    /// With `size`: what becomes of the claim when it leaves the Platform. Unset: the component's policy, or `Retain`.
    pub deletion_policy: Option<DeletionPolicy>,
    /// Mount a PersistentVolumeClaim that exists.
    pub claim: Option<String>,
    /// Mount an empty directory that goes with the pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub temporary: bool,
    /// Mount it read-only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
}

/// A port of an app's pods and of its Service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Port {
    /// Its name, of up to 15 characters. Probes may use it, and other components read `ports.<name>`.
    pub name: String,
    /// Its number.
    #[schemars(range(min = 1, max = 65535))]
    pub port: u16,
    /// Unset: `TCP`.
    pub protocol: Option<Protocol>,
}

/// A port's protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[allow(missing_docs)]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

/// The probes of an app's main container, each as in a pod's spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Probes {
    /// When a pod gets traffic, and counts as ready. Unset: `healthPath` answers, or else the port is open.
    #[schemars(with = "Option<Fields>")]
    pub readiness: Option<Probe>,
    /// When the container is restarted.
    #[schemars(with = "Option<Fields>")]
    pub liveness: Option<Probe>,
    /// When the container has started. The other two wait for it.
    #[schemars(with = "Option<Fields>")]
    pub startup: Option<Probe>,
}

/// Kubernetes' `Probe`. Not k8s-openapi's type, which drops a misspelt field without a word.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Probe {
    pub http_get: Option<HttpGet>,
    pub tcp_socket: Option<TcpSocket>,
    pub exec: Option<Exec>,
    pub grpc: Option<Grpc>,
    pub initial_delay_seconds: Option<u32>,
    pub period_seconds: Option<u32>,
    pub timeout_seconds: Option<u32>,
    pub success_threshold: Option<u32>,
    pub failure_threshold: Option<u32>,
    pub termination_grace_period_seconds: Option<u32>,
}

/// A probe that makes an HTTP request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[allow(missing_docs)]
pub struct HttpGet {
    pub path: Option<String>,
    pub port: IntOrString,
    pub host: Option<String>,
    pub scheme: Option<Scheme>,
    pub http_headers: Option<Vec<HttpHeader>>,
}

/// The scheme of a probe's request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[allow(missing_docs)]
pub enum Scheme {
    Http,
    Https,
}

/// A header of a probe's request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct HttpHeader {
    pub name: String,
    pub value: String,
}

/// A probe that opens a connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct TcpSocket {
    pub port: IntOrString,
    pub host: Option<String>,
}

/// A probe that runs a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Exec {
    pub command: Vec<String>,
}

/// A probe that makes a gRPC health check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Grpc {
    pub port: u16,
    pub service: Option<String>,
}
