//! The `secret` component type, and texts that hold secret outputs.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Any, is_default};

/// A Secret of random values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GeneratedSecret {
    /// The keys. Each is a secret output. A key that is added gets a value, which only `rotate` changes.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("minProperties" = 1, "maxProperties" = 100))]
    pub keys: BTreeMap<String, GeneratedKey>,
    /// Each id that has not been here before gives every key a new value, once.
    pub rotate: Option<Any>,
    /// More keys. Each is text with secret outputs in it, or `{content, escape}`. `self.<key>` is one of `keys`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Any")]
    pub templates: BTreeMap<String, File>,
}

/// One random value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GeneratedKey {
    /// How many characters it has; for `Base64`, how many bytes it encodes.
    #[serde(default = "default_length")]
    #[schemars(range(min = 1, max = 4096))]
    pub length: u32,
    /// Unset: `Alphanumeric`. `RSA` and `Ed25519` give a private key in PEM, and `VAPID` one for Web Push. Their
    /// public keys are at `<key>.pub`.
    pub format: Option<KeyFormat>,
    /// The size of an `RSA` key: 2048, 3072 or 4096. Unset: 2048.
    pub bits: Option<u32>,
    /// Each id that has not been here before gives this key a new value, once.
    pub rotate: Option<Any>,
}

/// The `length` of a key that sets none.
pub const fn default_length() -> u32 {
    32
}

/// What a random value looks like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub enum KeyFormat {
    #[default]
    Alphanumeric,
    Hex,
    Base64,
    #[serde(rename = "UUID")]
    Uuid,
    #[serde(rename = "RSA")]
    Rsa,
    Ed25519,
    #[serde(rename = "VAPID")]
    Vapid,
}

impl KeyFormat {
    /// Whether its value is a private key, which has a public one.
    pub fn is_key_pair(self) -> bool {
        matches!(self, Self::Rsa | Self::Ed25519 | Self::Vapid)
    }
}

/// An entry of `files` or `templates`: text, or a map of these fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct File {
    /// The text.
    pub content: String,
    /// Its permissions, in octal.
    pub mode: Option<Any>,
    /// The language for which secret values are escaped. Unset: the one that the name ends with.
    pub escape: Option<Language>,
}

impl<'de> Deserialize<'de> for File {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(content) => Ok(Self { content, ..Self::default() }),
            fields @ Value::Object(_) => Self::deserialize(fields).map_err(serde::de::Error::custom),
            _ => Err(serde::de::Error::custom("invalid type: write text in quotes, or {content: ..., mode: ...}")),
        }
    }
}

impl Serialize for File {
    /// A file that is only text is written as that text: the id of a job's run is a digest of this form.
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (&self.mode, self.escape) {
            (None, None) => self.content.serialize(serializer),
            _ => Self::serialize(self, serializer),
        }
    }
}

// In 0.1.0 a file was a `String`. These keep code that reads, builds or compares one working.
impl Deref for File {
    type Target = String;

    fn deref(&self) -> &String {
        &self.content
    }
}

impl<T: Into<String>> From<T> for File {
    fn from(text: T) -> Self {
        Self { content: text.into(), ..Self::default() }
    }
}

impl PartialEq<&str> for File {
    fn eq(&self, text: &&str) -> bool {
        self.content == *text
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.content.fmt(f)
    }
}

/// The language of a text into which secret values are put.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Language {
    #[serde(rename = "JSON")]
    Json,
    #[serde(rename = "YAML")]
    Yaml,
    #[serde(rename = "XML")]
    Xml,
    Shell,
    Properties,
    /// Any other. A value in a URL or in double quotes is escaped for that.
    Text,
    /// Values are put in as they are.
    None,
}
