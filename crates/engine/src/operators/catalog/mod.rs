//! The catalog: a KindRule for each of the operators that need no code, compiled in.
//!
//! An entry is `<name>.yaml`, and its cases are in `<name>.cases.yaml`. The annotations `source` and
//! `version` of its first rule say what it was written from, and its comments name the files that were read.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::rules::{Rule, RuleSet};

/// One operator's rules.
pub struct Entry {
    /// The name of its file.
    pub name: &'static str,
    /// One or more KindRules.
    pub yaml: &'static str,
}

macro_rules! entries {
    ($($name:literal)*) => { &[$(Entry { name: $name, yaml: include_str!(concat!($name, ".yaml")) }),*] };
}

/// Every entry. To add one, add its two files and list it here.
pub static ENTRIES: &[Entry] = entries![
    "aws" "azure" "cassandra" "cert-manager" "clickhouse" "contour" "crossplane" "crunchy-postgres" "dragonfly"
    "elastic" "external-secrets" "gateway-api" "google-cloud" "grafana" "istio" "karpenter" "keda" "keycloak" "knative"
    "mariadb" "minio" "mongodb" "nats" "object-bucket" "opensearch" "opentelemetry" "percona-mongodb" "percona-xtradb"
    "prometheus" "rabbitmq" "rabbitmq-topology" "redis" "rook" "sealed-secrets" "victoriametrics" "zalando-postgres"
];

impl Entry {
    /// Its KindRules. A test makes sure that every entry can be read.
    pub fn manifests(&self) -> Vec<Value> {
        serde_saphyr::from_multiple(self.yaml).unwrap_or_default()
    }
}

/// What an entry was written from.
#[derive(Debug, Serialize)]
pub struct Provenance {
    /// The operator's repository.
    pub source: String,
    /// The release that was read.
    pub version: String,
}

/// What the catalog's rule of a name was written from.
pub fn provenance(rule: &str) -> Option<Provenance> {
    let manifests =
        ENTRIES.iter().map(Entry::manifests).find(|all| all.iter().any(|it| it["metadata"]["name"] == rule))?;
    let noted = |key: &str| Some(manifests.first()?["metadata"]["annotations"][key].as_str()?.to_owned());
    Some(Provenance { source: noted("source")?, version: noted("version")? })
}

pub(crate) fn rules() -> RuleSet {
    ENTRIES.iter().flat_map(Entry::manifests).map(|manifest| Arc::new(Rule::new(&manifest))).collect()
}
