//! An informer without a store: it turns a list-and-watch into the changes that keep the caller's store current.

use std::collections::HashSet;
use std::sync::Arc;

use futures::StreamExt;
use tokio::task::JoinSet;

use super::list_watch::{Event, Query, Raw, list_watch};
use crate::client::{ApiError, Client};
use crate::queue::Backoff;

pub enum Change {
    Applied(Raw, Origin),
    /// The `namespace/name` of an object that is gone, or no longer matches the query.
    Deleted(String),
    /// A list is complete.
    Synced,
    Failed(ApiError),
}

/// Where a copy of an object comes from, which decides whether it replaces the cached one.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// It replaces even a higher resource version: versions go back when etcd is restored.
    List,
    /// A watch event, or the response to a create.
    Event,
    /// The response to an update. It may arrive after the watch has shown a deletion, and must not undo that.
    Update,
}

impl Origin {
    pub fn replaces(self, cached_version: Option<u64>, version: u64) -> bool {
        self == Self::List || cached_version.map_or(self == Self::Event, |cached| cached < version)
    }
}

/// Whether a store can be trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SyncState {
    /// The first list is under way.
    #[default]
    Pending,
    Synced,
    Failed(ApiError),
}

/// A store with the task that fills it. Dropping this ends the task.
pub struct Running<T> {
    pub store: Arc<T>,
    pub _task: JoinSet<()>,
}

/// Reports changes for ever.
pub async fn run(client: Client, query: Query, mut handle: impl FnMut(Change)) {
    let mut events = list_watch(&client, &query);
    // `unlisted` holds the known objects that the current list has not shown yet.
    let (mut known, mut unlisted, mut backoff) = (HashSet::new(), HashSet::new(), Backoff::default());
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => {
                unlisted = std::mem::take(&mut known).into_iter().chain(unlisted).collect();
                continue;
            }
            Ok(Event::InitApply(object)) => {
                unlisted.remove(&object.key());
                known.insert(object.key());
                handle(Change::Applied(object, Origin::List));
            }
            Ok(Event::InitDone) => {
                std::mem::take(&mut unlisted).into_iter().for_each(|key| handle(Change::Deleted(key)));
                handle(Change::Synced);
            }
            Ok(Event::Apply(object)) => {
                known.insert(object.key());
                handle(Change::Applied(object, Origin::Event));
            }
            Ok(Event::Delete(object)) => {
                known.remove(&object.key());
                handle(Change::Deleted(object.key()));
            }
            Err(error) => {
                let hint = if error.is_not_found() { "; install its CRD" } else { "" };
                tracing::warn!(%error, "cannot watch {}{hint}", query.endpoint.kind);
                handle(Change::Failed(error));
                backoff.pause().await;
                continue;
            }
        }
        backoff.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_list_goes_back_and_an_update_revives_nothing() {
        for (origin, expected) in [
            (Origin::List, [true, true, true, true]),
            (Origin::Event, [true, true, false, false]),
            (Origin::Update, [false, true, false, false]),
        ] {
            assert_eq!([None, Some(4), Some(5), Some(6)].map(|cached| origin.replaces(cached, 5)), expected);
        }
    }
}
