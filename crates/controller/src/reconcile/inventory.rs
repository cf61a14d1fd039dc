//! Stage 4: before any child is written, record it on the Platform. A crash in between then leaks nothing.

use http::StatusCode;
use platform_api::{Platform, names};
use platform_engine::model::Ledger;
use platform_engine::plan::Plan;
use serde_json::{Value, json};

use super::Reconcile;
use crate::client::{ApiError, ApiResult, PLATFORMS};
use crate::watch::platforms::trimmed;
use crate::watch::version_of;

impl Reconcile<'_> {
    /// Writes the ledger annotation with our finalizer, and the status if its steps do not yet cover the plan's writes.
    pub(super) async fn write_inventory(&mut self, Plan { ledger, writes, .. }: &Plan) -> ApiResult<()> {
        let is_empty = ledger.kinds.is_empty() && ledger.revision.is_none();
        let has_finalizer = self.loaded.has_finalizer();
        if !is_empty && (!has_finalizer || *ledger != Ledger::of(&self.loaded.platform)) {
            let shard = self.shared.shard_name();
            let mut patch = json!({"annotations": {names::LEDGER: json!(ledger).to_string(), names::SHARD: shard}});
            if !has_finalizer {
                patch["finalizers"] = self.other_finalizers().chain([names::FINALIZER]).collect();
            }
            self.patch_metadata(patch).await?;
        }
        if writes.iter().any(|write| write.needs_inventory(&self.loaded.platform, self.loaded.stored_status.as_ref())) {
            self.write_status().await?;
        }
        Ok(())
    }

    pub(super) async fn remove_finalizer(&mut self) -> ApiResult<()> {
        self.patch_metadata(json!({"finalizers": self.other_finalizers().collect::<Value>()})).await?;
        tracing::info!("released");
        self.state.finalized = true;
        Ok(())
    }

    fn other_finalizers(&self) -> impl Iterator<Item = &str> {
        let all = self.loaded.platform.metadata.finalizers.iter().flatten();
        all.map(String::as_str).filter(|it| *it != names::FINALIZER)
    }

    pub(super) async fn patch_metadata(&mut self, patch: Value) -> ApiResult<()> {
        let (key, metadata) = (&self.request.key, &self.loaded.platform.metadata);
        let version = metadata.resource_version.as_deref().unwrap_or_default();
        let response = self.shared.cache.client.patch_metadata(&PLATFORMS.by_key(key), version, patch).await?;
        let version = version_of(&response);
        let written: Platform = serde_json::from_value(trimmed(response)).map_err(ApiError::other)?;
        // An admission webhook may have changed the spec on the way, which makes the plan stale.
        if written.metadata.generation != metadata.generation {
            return Err(ApiError { code: Some(StatusCode::CONFLICT), message: "the spec has changed".into() });
        }
        self.shared.cache.platforms.record_write(key, &written, version);
        (self.loaded.version, self.loaded.platform.metadata) = (version, written.metadata);
        Ok(())
    }
}
