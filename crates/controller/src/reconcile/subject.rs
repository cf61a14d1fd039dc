//! The Platform whose turn it is, and our writes to it. Each carries its resource version.

use std::sync::{Arc, OnceLock};

use http::StatusCode;
use platform_api::{Platform, PlatformStatus, names};
use platform_engine::ledger::{self, Ledger};
use platform_engine::render::Reuse;
use serde::Serialize;
use serde_json::{Value, json};

use super::claim;
use crate::api::{ApiError, Verb, version_of};
use crate::platforms::{self, Stored};
use crate::queue::Key;
use crate::source::Source;
use crate::{Context, events};

pub struct Subject {
    cx: Arc<Context>,
    key: Key,
    pub version: u64,
    /// The status as the API server has it.
    pub stored_status: Option<PlatformStatus>,
    /// With its newest status, which may not be stored yet.
    pub platform: Platform,
    pub source: Source,
    pub reuse: Reuse,
    mark: OnceLock<u64>,
}

impl Subject {
    /// Its newest status is for the caller to set.
    pub fn new(cx: &Arc<Context>, key: &Key, stored: &Stored) -> serde_json::Result<Self> {
        let (cx, key, mut platform) = (cx.clone(), key.clone(), stored.parse()?);
        let (stored_status, (source, reuse, mark)) = (platform.status.take(), Default::default());
        Ok(Self { cx, key, version: stored.version, stored_status, platform, source, reuse, mark })
    }

    /// Tells whether two versions have the same stored status.
    pub fn status_mark(&self) -> u64 {
        *self.mark.get_or_init(|| platforms::hash(&self.stored_status))
    }

    pub fn is_deleted(&self) -> bool {
        self.platform.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.platform.metadata.finalizers.iter().flatten().any(|it| it == names::FINALIZER)
    }

    /// Whether the watch has shown another version since the turn began.
    pub fn is_outdated(&self) -> bool {
        self.cx.platforms.get(&self.key).is_none_or(|latest| latest.version != self.version)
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
        let annotations = json!({names::LEDGER: json!(ledger).to_string(), names::SHARD: claim::mark(&self.cx)});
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
        let answer = self.cx.api.send(Verb::MergePatch, &self.path(""), &json!({"metadata": metadata})).await?;
        let (stored, platform) = Stored::of(answer);
        let metadata = platform.map_err(ApiError::unanswered)?.metadata;
        // An admission webhook may have changed the spec on the way. Then the watch brings the news.
        if metadata.generation == self.platform.metadata.generation {
            (self.version, self.platform.metadata) = (stored.version, metadata);
            self.cx.platforms.learn(&self.key, stored);
            return Ok(());
        }
        Err(ApiError { code: Some(StatusCode::CONFLICT), message: "the spec has changed".into() })
    }

    /// Stores the status, and publishes the Events for what it changes.
    pub async fn store_status(&mut self) -> Result<(), ApiError> {
        /// Replacing the status costs the server an eighth less than patching it, and needs no spec.
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Body<'a> {
            api_version: &'a str,
            kind: &'a str,
            metadata: Value,
            status: &'a Option<PlatformStatus>,
        }
        let Platform { metadata, status, .. } = &self.platform;
        let metadata = json!({"name": metadata.name, "resourceVersion": metadata.resource_version});
        let body = Body { api_version: names::API_VERSION, kind: "Platform", metadata, status };
        let answer = self.cx.api.send_for_metadata(Verb::Replace, &self.path("/status"), &body).await?;
        self.version = version_of(&answer);
        self.platform.metadata.resource_version = answer["metadata"]["resourceVersion"].as_str().map(Into::into);
        self.cx.platforms.learn(&self.key, Stored::written(&self.platform, self.version));
        self.mark = OnceLock::new();
        let before = std::mem::replace(&mut self.stored_status, self.platform.status.clone()).unwrap_or_default();
        for note in self.platform.status.iter().flat_map(|after| events::transitions(&before, after)) {
            self.cx.events.about_platform(&self.platform, &note);
        }
        Ok(())
    }

    fn path(&self, subresource: &str) -> String {
        format!("{}{subresource}?fieldManager={}", platforms::path(&self.key), names::FIELD_MANAGER)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        ledger::annotation(&self.platform, key)
    }
}
