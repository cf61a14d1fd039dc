//! Stage 4: before any child is written, record it on the Platform. A crash in between then leaks nothing.

use kube::core::ObjectMeta;
use platform_api::names;
use platform_engine::kube::edit;
use platform_engine::model::Ledger;
use platform_engine::plan::Plan;
use serde_json::{Value, json};

use super::{Interrupt, Reconcile};
use crate::client::{ApiError, PLATFORMS, Verb};
use crate::watch::version_of;

impl Reconcile<'_> {
    /// Writes the ledger annotation with our finalizer, and the status if the plan's writes need it stored first.
    pub(super) async fn write_inventory(&mut self, Plan { ledger, writes, .. }: &Plan) -> Result<(), Interrupt> {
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

    pub(super) async fn remove_finalizer(&mut self) -> Result<(), Interrupt> {
        self.patch_metadata(json!({"finalizers": self.other_finalizers().collect::<Value>()})).await?;
        tracing::info!("released");
        self.state.finalized = true;
        Ok(())
    }

    fn other_finalizers(&self) -> impl Iterator<Item = &str> {
        let all = self.loaded.platform.metadata.finalizers.iter().flatten();
        all.map(String::as_str).filter(|it| *it != names::FINALIZER)
    }

    pub(super) async fn patch_metadata(&mut self, mut patch: Value) -> Result<(), Interrupt> {
        let (key, cache, loaded) = (&self.request.key, &self.shared.cache, &mut self.loaded);
        patch["resourceVersion"] = json!(loaded.platform.metadata.resource_version);
        let (path, patch) = (PLATFORMS.by_key(key), json!({"metadata": patch}));
        let mut response =
            cache.client.send(Verb::MergePatchForMetadata, &path, &patch).await.map_err(Interrupt::of_own_write)?;
        let version = version_of(&response);
        edit::take(&mut response, &["metadata", "managedFields"]);
        let written: ObjectMeta = serde_json::from_value(response["metadata"].take()).map_err(ApiError::other)?;
        // An admission webhook may have changed the spec on the way, which makes the plan stale.
        if written.generation != loaded.platform.metadata.generation {
            return Err(Interrupt::Conflict);
        }
        (loaded.version, loaded.platform.metadata) = (version, written);
        loaded.cache_as_stored(&cache.platforms, key);
        Ok(())
    }
}
