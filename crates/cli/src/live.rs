//! The engine's view of a real cluster. It answers each question at once with a request, and remembers the answer.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use anyhow::Result;
use platform_engine::object::{Kind, Object, ObjectKey, items};
use platform_engine::view::{Seen, Selection, Served, View};
use platform_engine::{digest, kinds};
use serde_json::Value;

use crate::cluster::{CRD, Cluster};
use crate::openapi;

type Memo<K, V> = RefCell<HashMap<K, Option<V>>>;

pub struct LiveView<'a> {
    cluster: &'a Cluster,
    served: Memo<Kind, Served>,
    objects: Memo<ObjectKey, Seen>,
    selections: Memo<Selection, Vec<Arc<Object>>>,
    schemas: Memo<(Kind, String), Arc<Value>>,
    failures: RefCell<BTreeSet<String>>,
}

impl<'a> LiveView<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let (served, objects, selections, schemas, failures) = Default::default();
        Self { cluster, served, objects, selections, schemas, failures }
    }

    /// The errors behind every Unknown so far, such as a missing permission.
    pub fn failures(&self) -> Vec<String> {
        self.failures.borrow().iter().cloned().collect()
    }

    fn noting<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failures.borrow_mut().insert(error.to_string())).ok()
    }

    fn once<K: Clone + Eq + Hash, V: Clone>(
        &self,
        memo: &Memo<K, V>,
        key: &K,
        ask: impl Fn() -> Result<V>,
    ) -> Option<V> {
        memo.borrow_mut().entry(key.clone()).or_insert_with(|| self.noting(ask())).clone()
    }
}

/// An object as the engine expects it.
fn observed(mut json: Value) -> Arc<Object> {
    if let Some(metadata) = json.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    if Kind::of(&json) == kinds::SECRET {
        let values = json.get_mut("data").and_then(Value::as_object_mut).into_iter().flat_map(|data| data.values_mut());
        values.for_each(|value| *value = digest::of(value).into());
    }
    Arc::new(json.into())
}

impl View for LiveView<'_> {
    fn served(&self, kind: &Kind) -> Served {
        let ask = || Ok(self.cluster.served(kind)?.map_or(Served::Missing, |info| Served::As(Arc::new(info))));
        self.once(&self.served, kind, ask).unwrap_or(Served::Unknown)
    }

    fn child(&self, key: &ObjectKey) -> Seen {
        self.get(key)
    }

    fn get(&self, key: &ObjectKey) -> Seen {
        let ask = || Ok(self.cluster.get(key)?.map_or(Seen::Absent, |json| Seen::Present(observed(json))));
        self.once(&self.objects, key, ask).unwrap_or(Seen::Unknown)
    }

    fn read(&self, key: &ObjectKey) -> Seen {
        self.get(key)
    }

    fn select(&self, selection: &Selection) -> Option<Vec<Arc<Object>>> {
        let Selection { kind, namespace, label, value } = selection;
        self.once(&self.selections, selection, || {
            Ok(self.cluster.list(kind, namespace, &format!("{label}={value}"), "")?.into_iter().map(observed).collect())
        })
    }

    fn warnings(&self, about: &Object) -> Option<Vec<Arc<Object>>> {
        let fields = format!("type=Warning,involvedObject.uid={}", about.uid());
        let events = self.noting(self.cluster.list(&kinds::EVENT, about.namespace(), "", &fields))?;
        let mut events: Vec<_> = events.into_iter().map(observed).collect();
        events.sort_by_key(|event| event.time("/lastTimestamp").or(event.time("/eventTime")));
        Some(events)
    }

    fn schema(&self, kind: &Kind, version: &str) -> Option<Arc<Value>> {
        let Served::As(info) = self.served(kind) else { return Some(Arc::default()) };
        let key = ObjectKey::new(CRD, "", &format!("{}.{}", info.plural, kind.group));
        let ask = || {
            // A CRD has the fuller schema, but built-in kinds have none, and few users may read one.
            if let Ok(Some(definition)) = self.cluster.get(&key) {
                let version = items(&definition, "/spec/versions").iter().find(|entry| entry["name"] == version);
                return Ok(Arc::new(version.map(|it| it["schema"]["openAPIV3Schema"].clone()).unwrap_or_default()));
            }
            Ok(Arc::new(openapi::schema(&self.cluster.openapi(&kind.group, version).unwrap_or_default(), kind)))
        };
        self.once(&self.schemas, &(kind.clone(), version.to_owned()), ask)
    }
}
