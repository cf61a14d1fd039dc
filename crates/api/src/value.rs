//! Small value types shared by the component types.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Any JSON value.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Any(pub Value);

/// A JSON object with any fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fields(pub Map<String, Value>);

/// A Kubernetes quantity such as `10Gi` or `500m`. A bare number is read as its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Quantity(pub String);

/// A length of time such as `90s`, `10m` or `1h30m`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Duration(pub String);

/// A version such as `17` or `"4.1.0"`. A number with a fraction is refused: YAML reads `16.10` as `16.1`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Version(pub String);

impl TryFrom<Value> for Quantity {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) => Ok(Self(number.to_string())),
            other => Err(format!("{other} is not a quantity; write one such as 10Gi or 500m")),
        }
    }
}

impl TryFrom<Value> for Version {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) if number.is_u64() => Ok(Self(number.to_string())),
            other => Err(format!("{other} is not a version; put it in quotes")),
        }
    }
}

impl Duration {
    /// The length of time, if the text is a positive one.
    pub fn parse(&self) -> Option<jiff::SignedDuration> {
        self.0.parse().ok().filter(jiff::SignedDuration::is_positive)
    }
}

macro_rules! inline_schema {
    ($type:ty, $schema:tt) => {
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

inline_schema!(Any, {"x-kubernetes-preserve-unknown-fields": true});
inline_schema!(Fields, {"type": "object", "x-kubernetes-preserve-unknown-fields": true});
inline_schema!(Version, {"x-kubernetes-int-or-string": true});
// No type, so that `cpu: 0.5` is accepted as it is in a Deployment.
inline_schema!(Quantity, {
    "x-kubernetes-preserve-unknown-fields": true,
    "minimum": 0,
    "pattern": r"^(([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?|.*\$\{.*)$"
});
inline_schema!(Duration, {"type": "string", "pattern": r"^(([0-9]+h)?([0-9]+m)?([0-9]+s)?|.*\$\{.*)$", "minLength": 2});

/// CPU and memory for a container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resources {
    /// What the scheduler reserves, such as `{cpu: 500m, memory: 1Gi}`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Quantity>,
    /// The most that the container may use.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Quantity>,
}

/// What becomes of an object when it leaves the Platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub enum DeletionPolicy {
    Retain,
    Delete,
}

/// Asks for a person's approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub enum Approval {
    Required,
}

pub(crate) const fn one() -> u32 {
    1
}

pub(crate) const fn yes() -> bool {
    true
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
