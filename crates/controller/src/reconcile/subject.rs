//! The Platform whose turn it is, and our writes to it. Each carries its resource version.

use std::sync::Arc;

use platform_api::{Platform, PlatformStatus, names};
use platform_engine::ledger::{self, Ledger};
use serde_json::{Value, json};

use super::claim;
use crate::api::{ApiError, Verb};
use crate::platforms::{self, Stored};
use crate::queue::Key;
use crate::{Context, events};

pub struct Subject<'a> {
    cx: &'a Context,
    key: &'a Key,
    pub stored: Arc<Stored>,
    /// The status as the API server has it.
    pub stored_status: Option<PlatformStatus>,
    /// With its newest status, which may not be stored yet.
    pub platform: Platform,
}

impl<'a> Subject<'a> {
    pub fn new(cx: &'a Context, key: &'a Key, stored: Arc<Stored>) -> serde_json::Result<Self> {
        let stored_status = stored.status()?;
        let platform = Platform { status: stored_status.clone(), ..stored.head()? };
        Ok(Self { cx, key, stored, stored_status, platform })
    }

    pub fn is_deleted(&self) -> bool {
        self.platform.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.platform.metadata.finalizers.iter().flatten().any(|it| it == names::FINALIZER)
    }

    /// Whether the watch has shown another version since the turn began.
    pub fn is_outdated(&self) -> bool {
        self.cx.platforms.get(self.key).is_none_or(|latest| latest.version != self.stored.version)
    }

    pub fn has_unstored_status(&self) -> bool {
        self.platform.status != self.stored_status
    }

    /// Whether the stored status would mislead someone who waits for the Platform, or keep them waiting.
    pub fn has_urgent_status(&self) -> bool {
        let (Some(stored), Some(new)) = (&self.stored_status, &self.platform.status) else { return true };
        let verdict = |it: &PlatformStatus| {
            let current = it.observed_generation == new.observed_generation;
            (current && it.is("Ready"), current && it.is("Stalled"))
        };
        verdict(stored) != verdict(new)
            || (&stored.target_revision, &stored.revision) != (&new.target_revision, &new.revision)
            || stored.last_handled_retry != new.last_handled_retry
    }

    /// Stores the ledger, and with it our finalizer and claim, unless there is nothing to remember.
    pub async fn store_ledger(&mut self, ledger: &Ledger) -> Result<(), ApiError> {
        let held = self.has_finalizer();
        if ledger.kinds.is_empty() && ledger.revision.is_none() || held && *ledger == Ledger::of(&self.platform) {
            return Ok(());
        }
        let annotations = json!({names::LEDGER: json!(ledger).to_string(), names::SHARD: claim::mark(self.cx)});
        let mut metadata = json!({"annotations": annotations});
        if !held {
            metadata["finalizers"] = self.other_finalizers().chain([names::FINALIZER]).collect();
        }
        self.patch_metadata(metadata).await
    }

    pub async fn release(&mut self) -> Result<(), ApiError> {
        self.patch_metadata(json!({"finalizers": self.other_finalizers().collect::<Value>()})).await
    }

    fn other_finalizers(&self) -> impl Iterator<Item = &str> {
        self.platform.metadata.finalizers.iter().flatten().map(String::as_str).filter(|it| *it != names::FINALIZER)
    }

    pub async fn patch_metadata(&mut self, mut metadata: Value) -> Result<(), ApiError> {
        metadata["resourceVersion"] = json!(self.platform.metadata.resource_version);
        self.send(Verb::MergePatch, "", &json!({"metadata": metadata})).await
    }

    /// Stores the status, and publishes the Events for what it changes.
    pub async fn store_status(&mut self) -> Result<(), ApiError> {
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": self.platform.metadata.resource_version},
            {"op": "add", "path": "/status", "value": self.platform.status},
        ]);
        self.send(Verb::JsonPatch, "/status", &patch).await?;
        let before = std::mem::replace(&mut self.stored_status, self.platform.status.clone()).unwrap_or_default();
        for note in self.platform.status.iter().flat_map(|after| events::transitions(&before, after)) {
            self.cx.events.about_platform(&self.platform, &note);
        }
        Ok(())
    }

    async fn send(&mut self, verb: Verb, subresource: &str, body: &Value) -> Result<(), ApiError> {
        let path = format!("{}{subresource}?fieldManager={}", platforms::path(self.key), names::FIELD_MANAGER);
        let answer = self.cx.api.send(verb, &path, body).await?;
        self.platform.metadata.resource_version = answer["metadata"]["resourceVersion"].as_str().map(Into::into);
        self.stored = self.cx.platforms.learn(self.key, answer);
        if subresource.is_empty() {
            self.platform.metadata = self.stored.head().map_err(ApiError::unanswered)?.metadata;
        }
        Ok(())
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        ledger::annotation(&self.platform, key)
    }
}
