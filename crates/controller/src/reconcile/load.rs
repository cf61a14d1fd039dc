//! Stage 1: load the Platform from the cache, with what its earlier reconciles left in memory.

use std::sync::OnceLock;

use http::StatusCode;
use platform_api::{Platform, PlatformStatus, names};
use platform_engine::expr::Share;
use platform_engine::model::Problem;
use platform_engine::plan::Memory;
use tokio::time::Instant;

use super::advance::Kept;
use super::shard::OtherShard;
use super::source::Source;
use super::status::PendingStatus;
use super::view::CacheView;
use super::{Reconcile, Reconciler};
use crate::client::{ApiError, ApiResult, PLATFORMS};
use crate::queue::{Dependency, Request, TokenBucket};
use crate::watch::platforms::{CachedPlatform, Platforms, hash};
use crate::watch::{typed, version_of};

/// One version of a Platform, parsed.
pub struct Loaded {
    pub version: u64,
    /// See [`CachedPlatform`] for these two.
    pub size: usize,
    pub problem: Option<Box<Problem>>,
    /// With its newest status, which may not be written yet.
    pub platform: Platform,
    /// The status as the API server has it.
    pub stored_status: Option<PlatformStatus>,
    /// The last result of the `source` stage. It holds until the Platform moves to another revision.
    pub source: Option<Source>,
    pub stored_status_hash: OnceLock<u64>,
    pub kept: Option<Box<Kept>>,
}

impl Loaded {
    fn new(mut platform: Platform, cached: &CachedPlatform) -> Self {
        let (stored_status, (source, stored_status_hash, kept)) = (platform.status.take(), Default::default());
        let (version, size, problem) = (cached.version, cached.size, cached.problem.clone());
        Self { version, size, problem, platform, stored_status, source, stored_status_hash, kept }
    }

    /// Caches the Platform as our write has left it, without the status that is still pending.
    pub fn cache_as_stored(&mut self, platforms: &Platforms, key: &str) {
        std::mem::swap(&mut self.platform.status, &mut self.stored_status);
        platforms.record_write(key, &self.platform, self.version);
        std::mem::swap(&mut self.platform.status, &mut self.stored_status);
    }

    pub fn stored_status_hash(&self) -> u64 {
        *self.stored_status_hash.get_or_init(|| hash(&self.stored_status))
    }

    pub fn has_finalizer(&self) -> bool {
        self.platform.metadata.finalizers.iter().flatten().any(|it| it == names::FINALIZER)
    }
}

/// What is kept of a Platform between its reconciles. A restart may lose all of it.
#[derive(Default)]
pub struct State {
    uid: Option<String>,
    /// What the tracker queues it for, sorted.
    pub dependencies: Vec<Dependency>,
    pub memory: Memory,
    pub pending_status: Option<Box<PendingStatus>>,
    /// Since when the stored status has been behind.
    pub pending_since: Option<Instant>,
    /// Keeps a flapping child from causing more than one status write a second.
    pub status_limit: TokenBucket<1000>,
    pub lookups_failing_since: Option<Instant>,
    /// Digests of the last plan's Events, so that the next plan does not publish them again.
    pub published: Vec<String>,
    /// How many rounds of writes in a row have met a conflict.
    pub conflicts: u32,
    /// The share of a budget that its last plan needed.
    pub share: Share,
    /// How the last writes to the Platform itself have failed, and how many in a row have failed so.
    pub failed_writes: (Option<StatusCode>, u32),
    pub other_shard: Option<OtherShard>,
    /// It is deleted and our finalizer is off, so nothing is left to do.
    pub finalized: bool,
}

impl Reconciler {
    async fn parse(&self, key: &str, cached: &CachedPlatform) -> ApiResult<Loaded> {
        let platform = match &cached.json {
            Some(json) => json.parse().map_err(ApiError::other)?,
            None => {
                let live = self.cache.client.get(&PLATFORMS.by_key(key)).await?;
                let current = Some(live).filter(|it| version_of(it) == cached.version).and_then(typed::platform);
                current.ok_or_else(|| ApiError::other("the watch has yet to show its latest version"))?.object
            }
        };
        Ok(Loaded::new(platform, cached))
    }

    pub(super) async fn load<'a>(&'a self, request: &'a Request, cached: &CachedPlatform) -> ApiResult<Reconcile<'a>> {
        let (warm, unpacked) = self.warm.take(&request.key).unzip();
        let mut loaded = match warm.filter(|warm| warm.version == cached.version) {
            Some(loaded) => loaded,
            None => self.parse(&request.key, cached).await?,
        };
        let mut state = *self.states.lock().remove(&request.key).unwrap_or_default();
        let dependencies = std::mem::take(&mut state.dependencies);
        let mut view = CacheView::new(&self.cache, request, &loaded.platform, dependencies);
        view.unpacked = unpacked.unwrap_or_default().into();
        let metadata = &loaded.platform.metadata;
        // A new Platform of an old name inherits nothing from the old one.
        if state.uid != metadata.uid {
            state = State { uid: metadata.uid.clone(), ..State::default() };
        }
        // Remembered, because the API server never stores the write that removes the last finalizer: the cache may
        // show the finalizer until the Platform is gone.
        state.finalized |= metadata.deletion_timestamp.is_some() && !loaded.has_finalizer();
        let pending = state.pending_status.take().filter(|pending| pending.base == loaded.stored_status_hash());
        state.pending_since.take_if(|_| pending.is_none());
        loaded.platform.status = pending.map(|pending| pending.status).or_else(|| loaded.stored_status.clone());
        Ok(Reconcile { shared: self, request, loaded, state, view, status_due: request.status_due, is_partial: false })
    }
}

impl Reconcile<'_> {
    /// Whether the watch has shown another version of the Platform since it was loaded.
    pub(super) fn is_outdated(&self) -> bool {
        self.shared.cache.platforms.get(&self.request.key).is_none_or(|latest| latest.version != self.loaded.version)
    }
}
