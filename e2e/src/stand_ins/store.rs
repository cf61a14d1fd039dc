//! The stand-ins' cache. Watches and the answers to their own writes both feed it, and the newer version wins, so a
//! pass always sees what the previous one wrote.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

use super::Shared;
use crate::value::Fields;

#[derive(Default)]
pub(super) struct Store(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    /// By namespace and kind, then by name.
    objects: HashMap<(String, String), BTreeMap<String, Arc<Value>>>,
    deleted: HashSet<String>,
    platform_history: HashMap<String, Vec<Arc<Value>>>,
}

fn shelf(object: &Value) -> (String, String) {
    (object.text("/metadata/namespace").into(), object.text("/kind").into())
}

/// Versions are opaque in general; here they are the revisions of one etcd.
fn version(object: &Value) -> u64 {
    object.text("/metadata/resourceVersion").parse().unwrap_or(0)
}

impl Store {
    pub fn get(&self, namespace: &str, kind: &str, name: &str) -> Option<Arc<Value>> {
        self.0.lock().objects.get(&(namespace.into(), kind.into()))?.get(name).cloned()
    }

    pub fn list(&self, namespace: &str, kind: &str) -> Vec<Arc<Value>> {
        let contents = self.0.lock();
        contents.objects.get(&(namespace.into(), kind.into())).into_iter().flat_map(BTreeMap::values).cloned().collect()
    }

    pub fn platform_history(&self, namespace: &str, from: usize) -> Vec<Arc<Value>> {
        self.0.lock().platform_history.get(namespace).into_iter().flatten().skip(from).cloned().collect()
    }

    pub fn put(&self, mut object: Value) -> Arc<Value> {
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("managedFields");
        }
        let object = Arc::new(object);
        let contents = &mut *self.0.lock();
        let (namespace, kind) = shelf(&object);
        let objects = contents.objects.entry((namespace.clone(), kind)).or_default();
        let is_newer = objects.get(object.name()).is_none_or(|known| version(known) < version(&object));
        if is_newer && !contents.deleted.contains(object.uid()) {
            objects.insert(object.name().into(), object.clone());
            if object["kind"] == "Platform" {
                contents.platform_history.entry(namespace).or_default().push(object.clone());
            }
        }
        object
    }

    fn remove(&self, object: &Value) {
        let mut contents = self.0.lock();
        contents.deleted.insert(object.uid().into());
        contents.objects.entry(shelf(object)).or_default().retain(|_, known| known.uid() != object.uid());
    }

    /// Drops what a list at `listed_at` should have held and did not.
    fn retain(&self, kind: &str, listed: &[Value], listed_at: u64) {
        let uids: HashSet<&str> = listed.iter().map(Fields::uid).collect();
        for (_, objects) in self.0.lock().objects.iter_mut().filter(|((_, shelved), _)| shelved == kind) {
            objects.retain(|_, known| uids.contains(known.uid()) || version(known) > listed_at);
        }
    }

    fn namespaces(&self) -> HashSet<String> {
        self.0.lock().objects.keys().map(|(namespace, _)| namespace.clone()).collect()
    }
}

/// Keeps one kind up to date, through restarts of the server and from whenever its CRD is installed.
pub(super) fn follow(shared: &Shared, kind: &str) {
    while !shared.stopped() {
        if let Some(resource) = shared.api.known(&|resource| resource.kind == kind)
            && let Ok((objects, listed_at)) = shared.api.list("", kind)
        {
            shared.store.retain(kind, &objects, listed_at.parse().unwrap_or(0));
            objects.into_iter().for_each(|object| drop(shared.store.put(object)));
            shared.store.namespaces().iter().for_each(|namespace| shared.wake(namespace, Duration::ZERO));
            let path = format!("{}?watch=true&resourceVersion={listed_at}", resource.collection(""));
            let _ = shared.api.watch(&path, &mut |event| take(shared, event));
        }
        thread::sleep(Duration::from_millis(200));
    }
}

fn take(shared: &Shared, mut event: Value) -> bool {
    let object = event["object"].take();
    let (namespace, kind) = shelf(&object);
    match event.text("/type") {
        "ADDED" | "MODIFIED" => drop(shared.store.put(object)),
        "DELETED" => shared.store.remove(&object),
        _ => return false,
    }
    match kind.as_str() {
        "Platform" => {}
        _ if namespace.is_empty() => {
            shared.store.namespaces().iter().for_each(|namespace| shared.wake(namespace, Duration::ZERO))
        }
        _ => shared.wake(&namespace, Duration::ZERO),
    }
    true
}
