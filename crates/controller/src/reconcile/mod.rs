//! One reconcile of one Platform. [`Reconcile::run`] shows the stages, and each has a file of its own.

mod children;
mod inventory;
mod load;
mod plan;
mod requeue;
mod shard;
mod source;
mod status;
mod view;
mod warm;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use platform_engine::model::Access;
use tokio::time::Instant;
use tracing::Instrument;

use self::children::Next;
use self::load::{Loaded, State};
use self::requeue::Interrupt;
use self::view::CacheView;
use crate::events::Recorder;
use crate::metrics::Metrics;
use crate::queue::{Key, Request, Requeue, instant_of};
use crate::watch::Cache;
use crate::watch::objects::Unpacked;

/// After this many rounds of planning and writing, a Platform goes to the back of the queue.
const MAX_ROUNDS: usize = 16;

/// What all reconciles of Platforms share.
pub struct Reconciler {
    cache: Arc<Cache>,
    events: Recorder,
    metrics: Arc<Metrics>,
    access: Access,
    programs: source::Programs,
    states: Mutex<HashMap<Key, Box<State>>>,
    warm: warm::Warm<(Loaded, Unpacked)>,
}

impl Reconciler {
    pub fn new(cache: Arc<Cache>, events: Recorder, metrics: Arc<Metrics>) -> Self {
        let (access, programs) = (cache.options.access(), source::Programs::new());
        Self { cache, events, metrics, access, programs, states: Mutex::default(), warm: warm::Warm::new() }
    }

    /// Reconciles the queued Platforms for ever.
    pub async fn run(self) {
        let (queue, workers) = (self.cache.platform_queue.clone(), self.cache.options.concurrency);
        let shared = Arc::new(self);
        let reconcile = |request: Request| {
            // A span at the error level is never filtered out, so every log line names its Platform.
            let (shared, span) = (shared.clone(), tracing::error_span!("reconcile", platform = &*request.key));
            async move {
                let started = Instant::now();
                let requeue = shared.reconcile(&request).instrument(span).await;
                shared.metrics.reconcile_duration.observe(started.elapsed().as_secs_f64());
                requeue
            }
        };
        queue.run(workers, reconcile).await;
    }

    async fn reconcile(&self, request: &Request) -> Requeue {
        let Some(cached) = self.cache.platforms.get(&request.key) else { return self.forget(request).await };
        let Some(mut reconcile) = self.load(request, &cached) else { return Requeue::default() };
        let result = reconcile.run().await;
        reconcile.requeue(result)
    }
}

/// One reconcile.
struct Reconcile<'a> {
    shared: &'a Reconciler,
    request: &'a Request,
    loaded: Loaded,
    state: State,
    view: CacheView<'a>,
}

impl Reconcile<'_> {
    /// Gives the time at which to reconcile again even if nothing changes.
    async fn run(&mut self) -> Result<Option<Instant>, Interrupt> {
        if self.state.finalized {
            return Ok(None);
        }
        if let Some(retry_at) = self.take_over_from_other_shard().await? {
            return Ok(Some(retry_at));
        }
        let mut rounds = children::Rounds::default();
        for _ in 0..MAX_ROUNDS {
            self.view.forget_responses_if_dirty();
            let source = self.resolve_source()?;
            let plan = self.plan(&source).await?;
            if plan.release {
                self.remove_finalizer().await?;
                return Ok(None);
            }
            self.write_inventory(&plan).await?;
            if plan.writes.is_empty() {
                self.write_status_if_due().await?;
                return Ok(plan.wake_at.and_then(instant_of));
            }
            let next = self.write_children(plan.writes, &mut rounds).await?;
            // Another round would change only the status. The operators' updates queue the Platform again.
            if next == Next::AwaitOperators && self.has_pending_status() && !self.is_status_due() {
                return Ok(plan.wake_at.and_then(instant_of));
            }
        }
        if self.request.status_due && self.has_pending_status() {
            self.write_status().await?;
        }
        Err(rounds.endless_write().map_or(Interrupt::Requeue, Interrupt::Failed))
    }
}
