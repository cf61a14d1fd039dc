//! A watch reduced to what a copy of its objects needs, and such a copy for objects that are seldom read.

use std::collections::{HashMap, HashSet};

use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;

use crate::api::{Api, ApiError, Endpoint, version_of};
use crate::platforms::id_of;
use crate::watch::{self, Event, Query};

pub enum Change {
    /// An object, and whether it comes from a list. A list is believed whatever its versions.
    Put(Value, bool),
    /// The `namespace/name` of an object that is gone.
    Gone(String),
    /// Every object has been reported.
    Listed,
    Failed(ApiError),
}

/// All objects of a kind in the cluster that a label selector matches.
pub fn everywhere(endpoint: Endpoint, labels: &str) -> Query {
    Query { endpoint, namespace: String::new(), labels: labels.into(), metadata_only: false }
}

/// Reports changes for ever.
pub async fn follow(api: &Api, query: Query, mut report: impl FnMut(Change)) {
    let mut events = watch::watch(api, &query);
    let (mut known, mut unseen, mut failures) = (HashSet::new(), HashSet::new(), 0);
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => {
                unseen.clone_from(&known);
                continue;
            }
            Ok(Event::InitApply(json)) => {
                let id = id_of(&json);
                unseen.remove(&id);
                known.insert(id);
                report(Change::Put(json, true));
            }
            Ok(Event::InitDone) => {
                known.retain(|id| !unseen.contains(id));
                std::mem::take(&mut unseen).into_iter().for_each(|id| report(Change::Gone(id)));
                report(Change::Listed);
            }
            Ok(Event::Apply(json)) => {
                known.insert(id_of(&json));
                report(Change::Put(json, false));
            }
            Ok(Event::Delete(json)) => {
                known.remove(&id_of(&json));
                report(Change::Gone(id_of(&json)));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot watch {}", query.endpoint.plural);
                report(Change::Failed(error));
                watch::pause(failures).await;
                failures += 1;
                continue;
            }
        }
        failures = 0;
    }
}

/// An object's resource version, and the object as compact JSON.
type Packed = (u64, Box<[u8]>);

/// Objects by `namespace/name`.
#[derive(Default)]
pub struct Copies(Mutex<HashMap<String, Packed>>);

impl Copies {
    /// Says whether the object was news.
    pub fn put(&self, mut json: Value, listed: bool) -> bool {
        let (id, version) = (id_of(&json), version_of(&json));
        for (parent, field) in [("metadata", "managedFields"), ("status", "steps")] {
            json.get_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(field));
        }
        let mut all = self.0.lock();
        let is_news = listed || all.get(&id).is_none_or(|(known, _)| *known < version);
        if is_news {
            all.insert(id, (version, json.to_string().as_bytes().into()));
        }
        is_news
    }

    /// Takes in the answer to a write of ours, unless the watch has since seen the object go.
    pub fn learn(&self, json: Value) {
        if self.contains(&id_of(&json)) {
            self.put(json, false);
        }
    }

    pub fn remove(&self, id: &str) {
        self.0.lock().remove(id);
    }

    pub fn contains(&self, id: &str) -> bool {
        self.0.lock().contains_key(id)
    }

    pub fn get(&self, id: &str) -> Option<Value> {
        serde_json::from_slice(&self.0.lock().get(id)?.1).ok()
    }

    /// In order.
    pub fn ids(&self) -> Vec<String> {
        let mut ids: Vec<String> = self.0.lock().keys().cloned().collect();
        ids.sort();
        ids
    }
}
