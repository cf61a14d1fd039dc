//! Completing a Secret's manifest. Only this and `random` hold secret values, for the length of one request.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::StatusCode;
use platform_engine::kube::edit;
use platform_engine::model::recipe::{Part, public_key};
use platform_engine::model::{SecretKey, Write};
use serde_json::Value;

use super::random;
use crate::client::{ApiError, ApiResult};

/// Adds the live values that the write keeps, random ones where it lacks any, and then its templates. `sources` are the
/// other Secrets that those read, by name.
pub fn fill(manifest: &mut Value, write: &Write, live: &Value, sources: &BTreeMap<&str, Value>) -> ApiResult<()> {
    for key in write.keep.iter().chain(write.generate.keys()).filter(|key| !live["data"][key].is_null()) {
        if manifest["data"][key].is_null() {
            edit::set(manifest, &["data", key], live["data"][key].clone());
        }
    }
    for (key, length) in &write.generate {
        let format = write.recipe.formats.get(key).copied().unwrap_or_default();
        let is_new = manifest["data"][key].is_null() || write.renew.contains(key);
        if is_new {
            let value = random::value(format, *length as usize);
            put(manifest, key, value.map_err(|error| ApiError::other(format!("cannot make a random value: {error}")))?);
        }
        if format.is_key_pair() && (is_new || manifest["data"][public_key(key)].is_null()) {
            let private = value_of(manifest, key).and_then(|it| String::from_utf8(it).ok()).unwrap_or_default();
            random::public_key(format, &private).into_iter().for_each(|it| put(manifest, &public_key(key), it));
        }
    }
    for (name, parts) in &write.recipe.templates {
        let bytes = |part: &Part| match part {
            Part::Text(text) => Ok(text.clone().into_bytes()),
            Part::Value(SecretKey { secret, key }, escape) => {
                let value = value_of(sources.get(secret.as_str()).unwrap_or(manifest), key);
                let value = value.ok_or_else(|| ApiError::other(format!("Secret {secret} has no key {key}")))?;
                escape.apply(&value).map_err(|what| ApiError {
                    code: Some(StatusCode::UNPROCESSABLE_ENTITY),
                    message: format!(
                        "the {key} of Secret {secret} has {what}; put it in double quotes in the text, or set escape"
                    ),
                })
            }
        };
        let value = parts.iter().map(bytes).collect::<ApiResult<Vec<_>>>()?.concat();
        put(manifest, name, value);
    }
    Ok(())
}

fn value_of(secret: &Value, key: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()
}

fn put(secret: &mut Value, key: &str, value: impl AsRef<[u8]>) {
    edit::set(secret, &["data", key], BASE64_STANDARD.encode(value));
}
