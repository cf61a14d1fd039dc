//! What is stripped from an object before the engine sees it, and the compressed form in which it is cached.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use platform_api::names;
use platform_engine::kube::{Object, digest, field, kinds};
use platform_engine::kube::{managed_fields, secret, size};
use platform_engine::model::Record;
use platform_engine::operators::concerns_adoption;
use serde_json::Value;

use crate::client::Endpoint;
use crate::watch::{Compressed, version_of};

#[derive(Debug)]
pub struct Packed {
    pub version: u64,
    /// `None` if the caches had no room for it.
    json: Option<Compressed>,
    size: usize,
    owned_fields: Option<Box<str>>,
}

impl Packed {
    pub fn of(object: &Object) -> Arc<Self> {
        Arc::new(Self {
            version: version_of(&object.json),
            json: Compressed::of(&object.json).if_it_fits(),
            size: size::of(&object.json).bytes,
            owned_fields: object.owned_fields.as_deref().map(Into::into),
        })
    }

    /// Its memory once it is unpacked.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn unpack(&self) -> Option<Arc<Object>> {
        let json = self.json.as_ref()?.parse().ok()?;
        Some(Arc::new(Object { json, owned_fields: self.owned_fields.as_deref().map(Into::into) }))
    }
}

/// The objects that one Platform has unpacked, by the address of their packed form. Each entry holds that form too, or
/// another object could be given its address.
#[derive(Default)]
pub struct Unpacked {
    objects: HashMap<usize, (Arc<Packed>, Arc<Object>)>,
    size: usize,
}

impl Unpacked {
    pub fn has(&self, packed: &Arc<Packed>) -> bool {
        self.objects.contains_key(&Arc::as_ptr(packed).addr())
    }

    pub fn get(&mut self, packed: Arc<Packed>) -> Option<Arc<Object>> {
        let (_, object) = match self.objects.entry(Arc::as_ptr(&packed).addr()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let object = packed.unpack()?;
                self.size += packed.size;
                entry.insert((packed, object))
            }
        };
        Some(object.clone())
    }

    /// Drops the objects that no store holds any more.
    pub fn forget_replaced(&mut self) {
        let replaced = self.objects.extract_if(|_, (packed, _)| Arc::strong_count(packed) == 1);
        self.size -= replaced.map(|(_, (packed, _))| packed.size).sum::<usize>();
    }

    /// Their memory.
    pub fn size(&self) -> usize {
        self.size
    }
}

/// Replaces a Secret's values and our `managedFields` with digests. Every object that the engine sees passes through
/// here, so that no secret value gets further.
pub fn sanitize(endpoint: &Endpoint, mut json: Value) -> Object {
    let Some(fields) = json.as_object_mut() else { return Value::Null.into() };
    // The items of a list of a built-in kind have no apiVersion and no kind.
    fields.insert("apiVersion".into(), endpoint.kind.api_version(&endpoint.version).into());
    fields.insert("kind".into(), (*endpoint.kind.name).into());
    let managers = fields.get_mut("metadata").and_then(|metadata| metadata.as_object_mut()?.remove("managedFields"));
    let is_secret = endpoint.kind == kinds::SECRET;
    // Any foreign annotation of a Secret may hold a copy of its values, as kubectl's does.
    retain(&mut json, "/metadata/annotations", |key| {
        if is_secret {
            key.starts_with(names::GROUP) || concerns_adoption(key)
        } else {
            key != "kubectl.kubernetes.io/last-applied-configuration"
        }
    });
    if is_secret {
        secret::note_quoting(&mut json);
        // Salted, so that a digest on a pod cannot be used to guess a weak password.
        let salt = json["metadata"]["uid"].to_string();
        let values = json.get_mut("data").and_then(Value::as_object_mut).into_iter().flat_map(|data| data.values_mut());
        values.for_each(|value| *value = digest::of_bytes(format!("{salt}{value}")).into());
    }

    let mut object = Object::from(json);
    if let Some(Value::Array(managers)) = managers
        && let Some(mut ours) = managers.into_iter().find(managed_fields::is_ours)
    {
        let ignored = Record::of(&object).map(|record| record.ignore).unwrap_or_default();
        object.owned_fields = Some(field::digest_of_owned(ours["fieldsV1"].take(), &ignored));
    }
    object
}

/// Drops most of the spec of a pod that is not our child, to save memory. Readiness and diagnosis read only the rest.
pub fn trim_pod(mut object: Object) -> Object {
    if object.kind() != kinds::POD || Record::of(&object).is_some() {
        return object;
    }
    retain(&mut object.json, "/spec", |key| {
        matches!(key, "nodeName" | "restartPolicy" | "volumes" | "containers" | "initContainers")
    });
    for list in ["/spec/containers", "/spec/initContainers"] {
        for container in object.json.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            retain(container, "", |key| {
                matches!(key, "name" | "image" | "resources" | "restartPolicy") || key.ends_with("Probe")
            });
        }
    }
    object
}

fn retain(json: &mut Value, pointer: &str, keep: impl Fn(&str) -> bool) {
    if let Some(Value::Object(fields)) = json.pointer_mut(pointer) {
        fields.retain(|key, _| keep(key));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_keeps_its_keys_and_loses_its_values() {
        let secret = |uid: &str, value: &str| {
            let annotations = json!({"copy": value, names::RECORD: "{}"});
            let json = json!({"metadata": {"uid": uid, "annotations": annotations}, "data": {"password": value}});
            sanitize(&Endpoint::new(kinds::SECRET, "v1", "secrets"), json)
        };
        let sanitized = secret("1", "canary");
        assert!(!sanitized.json.to_string().contains("canary"));
        assert_eq!(sanitized.annotation(names::RECORD), Some("{}"));
        assert_eq!(sanitized, secret("1", "canary"));
        assert_ne!(sanitized.at("/data/password"), secret("1", "other").at("/data/password"));
        assert_ne!(sanitized.at("/data/password"), secret("2", "canary").at("/data/password"));
    }
}
