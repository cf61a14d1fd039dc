//! Handing a Platform from one shard to another, so that it never has two writers.
//!
//! Each shard has a lease of its own, and both see a changed label at the same moment. So an annotation names the shard
//! that owns a Platform. The old owner gives it up after its last reconcile, and the new one waits for that.

use std::time::Duration;

use platform_api::names::{FINALIZER, SHARD};
use platform_engine::kube::{items, text};
use platform_engine::model::ledger;
use serde_json::json;
use tokio::time::Instant;

use super::status::PendingStatus;
use super::{Interrupt, Reconcile, Reconciler};
use crate::client::{ApiResult, PLATFORMS, Verb};
use crate::options::DEFAULT_LEASE;

/// How long to wait for an owner that may be down. It is longer than any request that the owner may have in flight.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(35);
/// The annotation's value while no shard owns the Platform. No lease can have this name.
const NO_OWNER: &str = "(none)";

/// The owner that we wait for.
pub struct OtherShard {
    name: Option<String>,
    timeout_at: Instant,
}

impl Reconcile<'_> {
    /// Makes this shard the Platform's owner, or gives the time until which it has to wait for that.
    pub(super) async fn take_over_from_other_shard(&mut self) -> Result<Option<Instant>, Interrupt> {
        let (ours, name) =
            (self.shared.shard_name(), ledger::annotation(&self.loaded.platform, SHARD).map(String::from));
        let known = self.state.other_shard.take().filter(|known| known.name == name).map(|known| known.timeout_at);
        if name == ours || !self.loaded.has_finalizer() {
            return Ok(None);
        }
        let timeout_at = known.unwrap_or_else(|| Instant::now() + HANDOVER_TIMEOUT);
        let must_wait = name.as_deref() != Some(NO_OWNER) && timeout_at > Instant::now();
        self.state.other_shard = Some(OtherShard { name, timeout_at });
        if must_wait {
            if known.is_none() {
                tracing::info!("waiting for another shard to let go");
            }
            // The status is the owner's to write, so ours must not stay pending.
            self.loaded.platform.status.clone_from(&self.loaded.stored_status);
            return Ok(Some(timeout_at));
        }
        tracing::info!("taking over from another shard");
        self.patch_metadata(json!({"annotations": {SHARD: ours}})).await.map(|()| None)
    }
}

impl Reconciler {
    /// This controller's value of the annotation: the name of its lease, or none for the default lease.
    pub(super) fn shard_name(&self) -> Option<String> {
        Some(self.cache.options.lease_name()).filter(|name| name != DEFAULT_LEASE)
    }

    /// Gives up a Platform that has left this shard's watch, if it still exists.
    pub(super) async fn hand_over(&self, key: &str, pending: Option<&PendingStatus>) -> ApiResult<()> {
        if self.cache.options.watch_label_selector.is_none() {
            return Ok(());
        }
        let path = PLATFORMS.by_key(key);
        let mut live = self.cache.client.get_opt(&path).await?.unwrap_or_default();
        let metadata = &live["metadata"];
        let has_finalizer = items(metadata, "/finalizers").contains(&FINALIZER.into());
        if has_finalizer && metadata["annotations"][SHARD] == json!(self.shard_name()) {
            // Without an inventory the next owner would rebuild it from its caches, which may lack our last writes.
            if let Some(pending) = pending.filter(|_| items(&live, "/status/steps").is_empty()) {
                live["status"] = json!(pending.status);
                live = self.cache.client.send(Verb::ReplaceForMetadata, &format!("{path}/status"), &live).await?;
            }
            let patch = json!({"annotations": {SHARD: NO_OWNER}});
            self.cache.client.patch_metadata(&path, text(&live, "/metadata/resourceVersion"), patch).await?;
        }
        Ok(())
    }
}
