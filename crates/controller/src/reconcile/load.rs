//! Stage 1: load the Platform from the cache, with what its earlier reconciles left in memory.

use std::sync::OnceLock;

use platform_api::{Platform, PlatformStatus, names};
use platform_engine::plan::Memory;
use tokio::time::Instant;

use super::shard::OtherShard;
use super::source::Source;
use super::status::PendingStatus;
use super::view::CacheView;
use super::{Reconcile, Reconciler};
use crate::queue::{Dependency, Request, TokenBucket};
use crate::watch::platforms::{CachedPlatform, hash};

/// One version of a Platform, parsed.
pub struct Loaded {
    pub version: u64,
    /// With its newest status, which may not be written yet.
    pub platform: Platform,
    /// The status as the API server has it.
    pub stored_status: Option<PlatformStatus>,
    /// The last result of the `source` stage. It holds until the Platform moves to another revision.
    pub source: Option<Source>,
    pub stored_status_hash: OnceLock<u64>,
}

impl Loaded {
    fn parse(cached: &CachedPlatform) -> Option<Self> {
        let hint = "are the CRDs of this release installed?";
        let log = |error: &_| tracing::error!(%error, "cannot read the Platform; {hint}");
        let mut platform: Platform = cached.json.parse().inspect_err(log).ok()?;
        let (stored_status, (source, stored_status_hash)) = (platform.status.take(), Default::default());
        Some(Self { version: cached.version, platform, stored_status, source, stored_status_hash })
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
    pub other_shard: Option<OtherShard>,
    /// It is deleted and our finalizer is off, so nothing is left to do.
    pub finalized: bool,
}

impl Reconciler {
    /// `None` if the Platform cannot be parsed.
    pub(super) fn load<'a>(&'a self, request: &'a Request, cached: &CachedPlatform) -> Option<Reconcile<'a>> {
        let (warm, unpacked) = self.warm.take(&request.key).unzip();
        let mut loaded = warm.filter(|warm| warm.version == cached.version).or_else(|| Loaded::parse(cached))?;
        let mut state = *self.states.lock().remove(&request.key).unwrap_or_default();
        let dependencies = std::mem::take(&mut state.dependencies);
        let mut view = CacheView::new(&self.cache, &request.key, &loaded.platform, dependencies);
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
        Some(Reconcile { shared: self, request, loaded, state, view })
    }
}

impl Reconcile<'_> {
    /// Whether the watch has shown another version of the Platform since it was loaded.
    pub(super) fn is_outdated(&self) -> bool {
        self.shared.cache.platforms.get(&self.request.key).is_none_or(|latest| latest.version != self.loaded.version)
    }
}
