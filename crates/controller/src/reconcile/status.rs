//! Stage 6: write the status.
//!
//! The newest status lives in memory. It is written at once when the Platform turns Ready or Stalled or stops being so.
//! Any other change is pending for a moment, so that several share one write. Losing a pending status in a crash loses
//! nothing that the children and the ledger do not say.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use platform_api::{PlatformStatus, names};
use serde::Serialize;
use tokio::time::Instant;

use super::Reconcile;
use crate::client::{ApiResult, PLATFORMS, Verb};
use crate::events;
use crate::watch::version_of;

/// How long a status that is not urgent waits for further changes.
pub const STATUS_DELAY: Duration = Duration::from_millis(250);

/// A status that is not written yet, between two reconciles.
pub struct PendingStatus {
    pub status: PlatformStatus,
    /// The hash of the stored status that it was planned from. If someone else replaces that, this one is dropped.
    pub base: u64,
}

/// Replacing the status costs the API server an eighth less than patching it, and needs no spec.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StatusUpdate<'a> {
    api_version: &'a str,
    kind: &'a str,
    /// All of it. The API server ignores it, except that it takes a label or annotation that is missing from its owner.
    metadata: &'a ObjectMeta,
    status: &'a Option<PlatformStatus>,
}

impl Reconcile<'_> {
    pub(super) async fn write_status_if_due(&mut self) -> ApiResult<()> {
        let is_rate_limited = self.state.status_limit.next_token_at() > Some(Instant::now());
        if self.is_status_due() && self.has_pending_status() && !is_rate_limited {
            self.write_status().await?;
        }
        Ok(())
    }

    pub(super) fn has_pending_status(&self) -> bool {
        self.loaded.platform.status != self.loaded.stored_status
    }

    /// Whether the delay is over, or the stored status would mislead or hold up someone who waits for the Platform.
    pub(super) fn is_status_due(&self) -> bool {
        let (Some(stored), Some(new)) = (&self.loaded.stored_status, &self.loaded.platform.status) else { return true };
        let is = |it: &PlatformStatus, type_| it.observed_generation == new.observed_generation && it.is(type_);
        self.request.status_due
            || ["Ready", "Stalled"].into_iter().any(|type_| is(stored, type_) != is(new, type_))
            || (&stored.target_revision, &stored.revision) != (&new.target_revision, &new.revision)
            || stored.last_handled_retry != new.last_handled_retry
    }

    /// Also publishes the Events for what the status changes.
    pub(super) async fn write_status(&mut self) -> ApiResult<()> {
        let Self { shared, request, loaded, state, .. } = self;
        let (platform, path) = (&mut loaded.platform, PLATFORMS.by_key(&request.key) + "/status");
        let metadata = &platform.metadata;
        let body =
            StatusUpdate { api_version: names::API_VERSION, kind: "Platform", metadata, status: &platform.status };
        let response = shared.cache.client.send(Verb::ReplaceForMetadata, &path, &body).await?;
        loaded.version = version_of(&response);
        platform.metadata.resource_version = response["metadata"]["resourceVersion"].as_str().map(Into::into);
        shared.cache.platforms.record_write(&request.key, platform, loaded.version);
        loaded.stored_status_hash.take();
        state.pending_since = None;
        state.status_limit.take(Instant::now());
        let before = std::mem::replace(&mut loaded.stored_status, platform.status.clone()).unwrap_or_default();
        for note in platform.status.iter().flat_map(|after| events::transitions(&before, after)) {
            shared.events.publish(platform, &note);
        }
        Ok(())
    }
}
