//! The `KindRule` kind.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, is_default};

/// How to judge the objects of some kinds.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "platform-operator.dev",
    version = "v1alpha1",
    kind = "KindRule",
    status = "KindRuleStatus",
    derive = "PartialEq",
    doc = "Teaches the controller another operator's kind, for every Platform: when it is Ready, and which edits to refuse.",
    printcolumn = r#"{"name":"Kinds","type":"string","jsonPath":".spec.kinds"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct KindRuleSpec {
    /// The kinds that it is for, each as `Kind.group`, or `*.group` for a whole API group. `*.*.domain` is for
    /// every group under a domain.
    #[schemars(length(min = 1, max = 64), inner(length(max = 320)))]
    pub kinds: Vec<String>,
    /// An expression over `self` that is true once the object is Ready. A missing field means "not yet".
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub ready_when: Option<String>,
    /// An expression over `self` that is true when the object will not go on by itself. It is tried first.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub failed_when: Option<String>,
    /// The object is Ready once it exists. For kinds that only hold settings, in place of `readyWhen`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub statusless: bool,
    /// The step's message, such as `${self.status.detail}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub message: Option<String>,
    /// How long Ready must last before it counts, such as `5s`. Unset: 2 s after an edit, if the object reports no
    /// `observedGeneration`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub settle: Option<String>,
    /// The labels of the object's pods, such as `app: ${self.metadata.name}`. Root causes are looked for there.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("maxProperties" = 8))]
    pub pods: BTreeMap<String, String>,
    /// Fields whose quantity may not get smaller, such as `spec.storage.size`. `[*]` stands for each item of a list.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 32), inner(length(max = 512)))]
    pub grow_only: Vec<String>,
    /// Fields that may not change once the object exists, such as `spec.storageClass`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 32), inner(length(max = 512)))]
    pub immutable: Vec<String>,
}

/// Whether the rule is in effect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KindRuleStatus {
    /// The generation that this status describes.
    #[serde(default)]
    #[schemars(extend("default" = -1))]
    pub observed_generation: i64,
    /// `Ready`, `Reconciling` and `Stalled`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}
