//! What we write on every child. The inventory can be rebuilt from it.

use std::collections::BTreeMap;

use platform_api::{Retention, names};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kube::{Object, ObjectKey};

/// A reference to one key of a Secret. It never holds the value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SecretKey {
    /// The Secret's name.
    pub secret: String,
    /// The key within it.
    pub key: String,
}

impl SecretKey {
    /// Stands for every key of the Secret. No real key has this name.
    pub const ALL: &str = "*";
}

/// A child's `record` annotation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The Platform, as `namespace/name`. Not its UID: a restored Platform has a new one.
    pub platform: String,
    /// The object itself, as `Kind/name`. Other operators copy annotations onto what they make.
    pub object: String,
    /// Its step.
    pub step: String,
    /// What becomes of it when it leaves.
    pub retention: Retention,
    /// The steps that it depends on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    /// The steps that only an earlier spec depended on. They stay listed until this spec has been Ready, because old pods
    /// may still be using them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depended_on: Vec<String>,
    /// The digest of the manifest.
    pub hash: String,
    /// The token of the change that was approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved: Option<String>,
    /// For a Job: which run this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// For a Job or Backup: the Platform's retry annotation when it was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<String>,
    /// Fields that are left to others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
    /// For an app: the secret values whose change replaces its pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secret_keys: Vec<SecretKey>,
    /// For an app that was taken over while running: the digest of the secret values that its pods had then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secrets: Option<String>,
    /// For a generated Secret: the keys that have been given a value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    /// For a generated Secret: the keys that have a format or have had a `rotate` id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub made: BTreeMap<String, Made>,
    /// For a Secret: the keys that are put together from others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub templates: Vec<String>,
    /// For an app: a digest of the `rotate` ids that its secret values have had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotations: Option<String>,
    /// For a step of a type: its component, which may be too long for a label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub component: Option<String>,
}

/// How a generated value came to be. It is written together with the value, so no crash can rotate twice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Made {
    /// Its format and length.
    pub shape: String,
    /// The digests of the `rotate` ids that have been acted on, the latest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rotations: Vec<String>,
}

impl Record {
    /// An object's record, unless it has none or carries a copy of another object's.
    pub fn of(object: &Object) -> Option<Self> {
        let record: Self = serde_json::from_str(object.annotation(names::RECORD)?).ok()?;
        (record.object.split_once('/') == Some((object.text("/kind"), object.name()))).then_some(record)
    }
}

/// The manifest that we last applied to an object. Secrets, Jobs and very large objects do not keep one.
pub fn last_applied(object: &Object) -> Option<Value> {
    let manifest: Value = serde_json::from_str(object.annotation(names::LAST_APPLIED)?).ok()?;
    // We apply this manifest with our own rights, so an edited or copied annotation must not be able to name another object.
    (ObjectKey::of(&manifest) == object.key()).then_some(manifest)
}

/// An annotation on an adopted object that hibernates: a merge patch with the values that it ran with. The spec may
/// leave them unset, so waking has nothing else to go back to.
pub(crate) const AWAKE: &[&str] = &["metadata", "annotations", "platform-operator.dev/awake"];
