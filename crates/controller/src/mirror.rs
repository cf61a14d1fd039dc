//! A watch reduced to what a copy of its objects needs.

use std::collections::HashSet;

use futures::StreamExt;
use platform_engine::object::text;
use serde_json::Value;

use crate::api::{Api, ApiError, Endpoint};
use crate::watch::{self, Event, Query, Raw};

pub enum Change {
    /// An object, and whether it comes from a list. A list is believed whatever its versions.
    Put(Raw, bool),
    /// The `namespace/name` of an object that is gone.
    Gone(String),
    /// Every object has been reported.
    Listed,
    Failed(ApiError),
}

/// An object's `namespace/name`.
pub fn id_of(json: &Value) -> String {
    format!("{}/{}", text(json, "/metadata/namespace"), text(json, "/metadata/name"))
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
            Ok(Event::InitApply(object)) => {
                let id = object.id();
                unseen.remove(&id);
                known.insert(id);
                report(Change::Put(object, true));
            }
            Ok(Event::InitDone) => {
                known.retain(|id| !unseen.contains(id));
                std::mem::take(&mut unseen).into_iter().for_each(|id| report(Change::Gone(id)));
                report(Change::Listed);
            }
            Ok(Event::Apply(object)) => {
                known.insert(object.id());
                report(Change::Put(object, false));
            }
            Ok(Event::Delete(object)) => {
                known.remove(&object.id());
                report(Change::Gone(object.id()));
            }
            Err(error) => {
                let hint = if error.is_not_found() { "; install its CRD" } else { "" };
                tracing::warn!(%error, "cannot watch {}{hint}", query.endpoint.kind);
                report(Change::Failed(error));
                watch::pause(failures).await;
                failures += 1;
                continue;
            }
        }
        failures = 0;
    }
}
