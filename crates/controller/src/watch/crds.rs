//! When a CRD comes, changes or goes, its API group is discovered again, and the Platforms that use it are queued.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;

use super::{Cache, Event, Query, Raw, list_watch};
use crate::client::CRDS;
use crate::queue::{Backoff, Dependency};

/// The API server's discovery shows a change of a CRD up to this much later.
const DISCOVERY_LAG: Duration = Duration::from_secs(1);

impl Cache {
    /// Runs for ever, unless the controller has no right to CRDs.
    pub async fn watch_crds(self: Arc<Self>) {
        let mut events = list_watch(&self.client, &Query { metadata_only: true, ..Query::new(CRDS, "", "") });
        let (mut backoff, mut synced) = (Backoff::default(), false);
        while let Some(event) = events.next().await {
            let crd = match event {
                Ok(Event::Apply(crd) | Event::Delete(crd)) => crd,
                Ok(Event::InitApply(crd)) if synced => crd,
                Ok(Event::InitDone) => {
                    (backoff.failures, synced) = (0, true);
                    continue;
                }
                Ok(_) => continue,
                Err(error) if error.is_forbidden() && !synced && backoff.failures > 4 => {
                    return tracing::warn!(%error, "cannot watch CRDs, so a new one is noticed only at the next retry");
                }
                Err(_) => {
                    backoff.pause().await;
                    continue;
                }
            };
            backoff.failures = 0;
            tokio::spawn(self.clone().on_crd_change(crd));
        }
    }

    async fn on_crd_change(self: Arc<Self>, crd: Raw) {
        let key = crd.key();
        let (plural, group) = key.trim_start_matches('/').split_once('.').unwrap_or_default();
        for lag in [Duration::ZERO, DISCOVERY_LAG] {
            tokio::time::sleep(lag).await;
            self.discovery.invalidate(group);
            self.objects.stop_failed_watches(group);
            self.tracker.enqueue_dependents(Dependency::api_group(group));
        }
        if crd.json()["metadata"]["generation"] != 1 {
            self.objects.relist(group, plural);
        }
    }
}
