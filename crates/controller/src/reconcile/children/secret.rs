//! The only code that holds secret values, for the length of one request.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use platform_engine::kube::edit;
use serde_json::Value;

/// The characters of a generated value. They are safe in a URL, a shell and a properties file.
const ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// Completes a Secret's manifest with the live values that the write keeps, and with random ones where it lacks any.
pub fn fill(
    manifest: &mut Value,
    live: &Value,
    keep: &[String],
    lengths: &BTreeMap<String, u32>,
) -> Result<(), getrandom::Error> {
    for key in keep.iter().chain(lengths.keys()).filter(|key| !live["data"][key].is_null()) {
        if manifest["data"][key].is_null() {
            edit::set(manifest, &["data", key], live["data"][key].clone());
        }
    }
    for (key, length) in lengths {
        if manifest["data"][key].is_null() {
            edit::set(manifest, &["data", key], BASE64_STANDARD.encode(random(*length as usize)?));
        }
    }
    Ok(())
}

fn random(length: usize) -> Result<Vec<u8>, getrandom::Error> {
    let mut value = Vec::with_capacity(length);
    while value.len() < length {
        let mut bytes = [0; 64];
        getrandom::fill(&mut bytes)?;
        // Dropping what falls outside the alphabet keeps every character equally likely.
        value.extend(bytes.iter().filter_map(|byte| ALPHABET.get(usize::from(byte & 63))));
    }
    value.truncate(length);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keeps_every_value_and_makes_only_the_missing() {
        let (mut manifest, live) = (json!({}), json!({"data": {"kept": "b2xk", "dropped": "eA=="}}));
        let keep = Vec::from_iter(live["data"].as_object().unwrap().keys().cloned());
        fill(&mut manifest, &live, &keep, &[("kept".into(), 40), ("new".into(), 300)].into()).unwrap();
        assert_eq!((&manifest["data"]["kept"], &manifest["data"]["dropped"]), (&json!("b2xk"), &json!("eA==")));
        let new = BASE64_STANDARD.decode(manifest["data"]["new"].as_str().unwrap()).unwrap();
        assert!(new.len() == 300 && new.iter().all(u8::is_ascii_alphanumeric));
    }
}
