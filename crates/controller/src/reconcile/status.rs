//! Stage 6: write the status.
//!
//! The newest status lives in memory. It is written at once when the Platform turns Ready or Stalled or stops being so.
//! Any other change is pending for a moment, so that several share one write. Losing a pending status in a crash loses
//! nothing that the children and the ledger do not say.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use platform_api::{PlatformStatus, names};
use platform_engine::plan;
use serde::Serialize;
use tokio::time::Instant;

use super::{Interrupt, Reconcile};
use crate::client::{ApiError, ApiResult, PLATFORMS, Verb};
use crate::events::{self, HICCUPS, REPORT_EVERY};
use crate::watch::version_of;

const LEAST_DELAY: Duration = Duration::from_millis(250);
const DELAY_PER_STEP: Duration = Duration::from_millis(8);
const LONGEST_DELAY: Duration = Duration::from_secs(4);
/// The least time for which a status waits while reconciles end early.
const OVERDUE: Duration = Duration::from_secs(1);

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
    status: &'a PlatformStatus,
}

impl Reconcile<'_> {
    pub(super) async fn write_status_if_due(&mut self) -> Result<(), Interrupt> {
        let is_rate_limited = self.state.status_limit.next_token_at() > Some(Instant::now());
        if !self.is_partial && self.is_status_due() && self.has_pending_status() && !is_rate_limited {
            self.write_status().await?;
        }
        Ok(())
    }

    /// For a reconcile that ends early. A Platform whose reconciles all do would otherwise never get a status.
    pub(super) async fn write_status_if_overdue(&mut self) -> Result<(), Interrupt> {
        if self.is_status_overdue() && !self.is_partial && self.has_pending_status() {
            self.write_status().await?;
        }
        Ok(())
    }

    pub(super) fn is_status_overdue(&self) -> bool {
        self.status_due
            || self.state.pending_since.is_some_and(|since| since.elapsed() > OVERDUE.max(self.status_delay()))
    }

    /// How long a status that is not urgent waits for further changes. One write of 500 steps costs the API server as
    /// much as a hundred applies.
    pub(super) fn status_delay(&self) -> Duration {
        let steps = self.loaded.platform.status.as_ref().map_or(0, |status| status.steps.len());
        LEAST_DELAY.max(DELAY_PER_STEP * steps as u32).min(LONGEST_DELAY)
    }

    /// Tells of a write to the Platform that keeps failing: in an Event, and in a smaller status if that is taken.
    pub(super) async fn report_cannot_store(&mut self, error: &ApiError) {
        let (code, count) = self.state.failed_writes;
        let count = if code == error.code { count.saturating_add(1) } else { 1 };
        self.state.failed_writes = (error.code, count);
        if count <= HICCUPS {
            return;
        }
        if count % REPORT_EVERY == HICCUPS + 1 {
            self.shared.events.publish(&self.loaded.platform, &events::cannot_store(error));
        }
        let stored = self.loaded.stored_status.clone().unwrap_or_default();
        let generation = self.loaded.platform.metadata.generation.unwrap_or(0);
        let stalled = plan::unwritable(&stored, generation, &error.message, Timestamp::now());
        if error.is_refusal() && stalled != stored {
            _ = self.store(stalled).await;
        }
    }

    pub(super) fn has_pending_status(&self) -> bool {
        self.loaded.platform.status != self.loaded.stored_status
    }

    /// Whether the delay is over, or the stored status would mislead or hold up someone who waits for the Platform.
    pub(super) fn is_status_due(&self) -> bool {
        let (Some(stored), Some(new)) = (&self.loaded.stored_status, &self.loaded.platform.status) else { return true };
        let is = |it: &PlatformStatus, type_| it.observed_generation == new.observed_generation && it.is(type_);
        self.status_due
            || ["Ready", "Stalled"].into_iter().any(|type_| is(stored, type_) != is(new, type_))
            || stored.revision != new.revision
            // A new Platform's ledger already names its revision.
            || stored.target_revision != new.target_revision && !stored.conditions.is_empty()
            || stored.last_handled_retry != new.last_handled_retry
    }

    /// Also publishes the Events for what the status changes.
    pub(super) async fn write_status(&mut self) -> Result<(), Interrupt> {
        let status = self.loaded.platform.status.clone().unwrap_or_default();
        let before = self.store(status).await.map_err(Interrupt::of_own_write)?;
        (self.state.pending_since, self.state.failed_writes, self.status_due) = Default::default();
        for note in self.loaded.stored_status.iter().flat_map(|after| events::transitions(&before, after)) {
            self.shared.events.publish(&self.loaded.platform, &note);
        }
        Ok(())
    }

    /// Gives the status that was stored before.
    async fn store(&mut self, status: PlatformStatus) -> ApiResult<PlatformStatus> {
        let Self { shared, request, loaded, state, .. } = self;
        let (metadata, path) = (&mut loaded.platform.metadata, PLATFORMS.by_key(&request.key) + "/status");
        let body = StatusUpdate { api_version: names::API_VERSION, kind: "Platform", metadata, status: &status };
        let response = shared.cache.client.send(Verb::ReplaceForMetadata, &path, &body).await?;
        metadata.resource_version = response["metadata"]["resourceVersion"].as_str().map(Into::into);
        loaded.version = version_of(&response);
        let before = loaded.stored_status.replace(status);
        loaded.stored_status_hash.take();
        loaded.cache_as_stored(&shared.cache.platforms, &request.key);
        state.status_limit.take(Instant::now());
        Ok(before.unwrap_or_default())
    }
}
