//! The `ComponentType` and `ComponentModule` kinds, and the component that uses a type.

use std::collections::BTreeMap;
use std::fmt;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Any, Condition, Fields, is_default};

/// Label on a ComponentModule: the first 40 digits of the module's SHA-256.
pub const MODULE_LABEL: &str = "platform-operator.dev/module";

/// One version of a type. It cannot be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "platform-operator.dev",
    version = "v1alpha1",
    kind = "ComponentType",
    status = "ComponentTypeStatus",
    derive = "PartialEq",
    doc = "A component of your own, which Platforms, Blueprints and other types name in `use`.",
    printcolumn = r#"{"name":"Type","type":"string","jsonPath":".spec.type"}"#,
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".spec.version"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self == oldSelf", "message": "a version of a type never changes; apply this under a new name and version"},
    {"rule": "has(self.components) != has(self.wasm)", "message": "set exactly one of components and wasm"},
]))]
pub struct ComponentTypeSpec {
    /// The type's name.
    #[serde(rename = "type")]
    #[schemars(length(max = 63), regex(pattern = r"^[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    pub type_: String,
    /// The version, such as `1.0.0`.
    #[schemars(length(max = 63), regex(pattern = r"^[0-9A-Za-z][-+.0-9A-Za-z]*$"))]
    pub version: String,
    /// An OpenAPI v3 schema that defaults and checks the arguments, which expressions read as `params`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Fields>,
    /// Named values, which the type's expressions read as `vars.<name>`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vars: BTreeMap<String, Any>,
    /// Components as in a Blueprint. They may use other types.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 500))]
    pub components: Vec<Fields>,
    /// A WASI module that gives the components, in place of `components`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wasm: Option<Wasm>,
    /// What other components may read. An output may hold secret outputs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs: BTreeMap<String, Any>,
}

impl ComponentTypeSpec {
    /// What a component writes to use it.
    pub fn id(&self) -> TypeId {
        TypeId { type_: self.type_.clone(), version: self.version.clone() }
    }
}

/// A WASI module.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.sha256)",
    "message": "a module is uploaded with `kubectl platform type push -f FILE`, which sets sha256",
}]))]
pub struct Wasm {
    /// The module's file, relative to this manifest. Only the plugin reads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub file: Option<String>,
    /// The SHA-256 of the module, in hex. The plugin sets it from `file`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = r"^[0-9a-f]{64}$"))]
    pub sha256: String,
    /// The types that the module's components may use.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 50))]
    pub uses: Vec<TypeId>,
}

/// Names one version of a type.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TypeId {
    /// The type's name.
    #[serde(rename = "type")]
    pub type_: String,
    /// Its version.
    pub version: String,
}

impl fmt::Display for TypeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.type_, self.version)
    }
}

/// Whether the type can be used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ComponentTypeStatus {
    /// The generation that this status describes.
    #[serde(default)]
    #[schemars(extend("default" = -1))]
    pub observed_generation: i64,
    /// `Ready`, `Reconciling` and `Stalled`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

/// One part of a module. It cannot be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "platform-operator.dev",
    version = "v1alpha1",
    kind = "ComponentModule",
    derive = "PartialEq",
    doc = "A part of a ComponentType's WASI module. `kubectl platform type push` makes it, and it goes with the type.",
    printcolumn = r#"{"name":"Part","type":"integer","jsonPath":".spec.part"}"#,
    printcolumn = r#"{"name":"Parts","type":"integer","jsonPath":".spec.parts"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct ComponentModuleSpec {
    /// Which part this is, from 1.
    #[schemars(range(min = 1, max = 64))]
    pub part: u32,
    /// How many parts there are.
    #[schemars(range(min = 1, max = 64))]
    pub parts: u32,
    /// This part's bytes of the module, compressed with gzip, in base64.
    #[schemars(length(max = 250_000))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "a module never changes"}]))]
    pub data: String,
}

/// A component of a ComponentType.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Use {
    /// The type's name. It is not an expression.
    #[serde(rename = "type")]
    pub type_: String,
    /// The type's version. It is not an expression.
    pub version: String,
    /// The arguments. They may hold secret outputs, and the whole map may be one expression.
    pub with: Option<Any>,
}
