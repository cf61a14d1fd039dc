//! A copy of what etcd holds, from which another control plane can start.
//!
//! It goes past the API server, which would give each object a new UID, generation and `managedFields`. Remapping the
//! UIDs would not do: a Secret's UID salts a digest in the pod templates that use it, and so their manifests' digests.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Api, Verb};
use crate::stand_ins::Hold;
use crate::value::Fields;

/// The objects of a control plane at one moment, and the holds on its stand-ins.
#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot {
    taken: Timestamp,
    pub(crate) holds: Vec<Hold>,
    /// The objects, by their keys in etcd.
    #[serde(skip)]
    pub objects: BTreeMap<String, Value>,
}

impl Snapshot {
    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut lines = text.lines();
        let header = serde_json::from_str(lines.next().unwrap_or_default())?;
        Ok(Self { objects: lines.map(serde_json::from_str).collect::<Result<_, _>>()?, ..header })
    }

    /// Writes JSON Lines: the time and the holds, then `[key, object]` for each object.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut text = serde_json::to_string(self)? + "\n";
        for entry in &self.objects {
            text += &(serde_json::to_string(&entry)? + "\n");
        }
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
    }

    pub(crate) fn take(etcd: &Api, holds: Vec<Hold>) -> Result<Self> {
        // `0` is the character after `/`, so this range is every key with the prefix.
        let range = json!({"key": BASE64.encode("/registry/"), "range_end": BASE64.encode("/registry0")});
        let mut objects = BTreeMap::new();
        for entry in etcd.send(Verb::Create, "/v3/kv/range", &range)?.items("/kvs") {
            let key = String::from_utf8(BASE64.decode(entry.text("/key"))?)?;
            let object = serde_json::from_slice(&BASE64.decode(entry.text("/value"))?);
            objects.insert(key.clone(), object.with_context(|| format!("{key} is not stored as JSON"))?);
        }
        Ok(Self { taken: Timestamp::now(), holds, objects })
    }

    /// Stores the objects as if the snapshot had just been taken, so that no soak or timeout has run out meanwhile.
    pub(crate) fn restore(&self, etcd: &Api) -> Result<()> {
        let now = Timestamp::now();
        for (key, object) in &self.objects {
            let mut object = object.clone();
            move_times(&mut object, self.taken, now);
            let entry = json!({"key": BASE64.encode(key), "value": BASE64.encode(object.to_string())});
            etcd.send(Verb::Create, "/v3/kv/put", &entry).with_context(|| format!("cannot store {key}"))?;
        }
        Ok(())
    }
}

/// Moves the times that lie within a day of `from` to as near `to`. Others, such as a certificate's expiry, stay.
fn move_times(value: &mut Value, from: Timestamp, to: Timestamp) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| move_times(field, from, to)),
        Value::Array(items) => items.iter_mut().for_each(|item| move_times(item, from, to)),
        Value::String(text) => {
            let offset = text.parse::<Timestamp>().ok().map(|time| time.duration_since(from));
            if let Some(offset) = offset.filter(|offset| offset.abs() < SignedDuration::from_hours(24)) {
                *text = format!("{:.0}", to + offset);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_times_near_the_snapshot_move() {
        let mut object = json!({"a": [{"at": "2020-01-01T11:59:00Z"}], "expiry": "2099-01-01T00:00:00Z", "b": "1.4.0"});
        move_times(&mut object, "2020-01-01T12:00:00Z".parse().unwrap(), "2021-06-01T08:00:00.5Z".parse().unwrap());
        assert_eq!(
            object,
            json!({"a": [{"at": "2021-06-01T07:59:00Z"}], "expiry": "2099-01-01T00:00:00Z", "b": "1.4.0"})
        );
    }
}
