//! Stage 7: decide when to reconcile the Platform again, and keep what the next reconcile needs.

use std::time::Duration;

use platform_engine::expr::Share;
use platform_engine::kube::limits;
use tokio::time::Instant;

use super::source::Source;
use super::status::PendingStatus;
use super::{Reconcile, Reconciler};
use crate::client::ApiError;
use crate::queue::{Request, Requeue};

/// Why a reconcile ended early.
pub enum Interrupt {
    /// A cache that it needs is still being filled, and will queue it when that is done.
    NotSynced,
    /// The Platform is new, and lacks something that may have been applied with it.
    Early,
    /// It has more to do at once.
    Requeue,
    /// An object is no longer what the plan saw. The watch will soon show what it is.
    Conflict,
    /// It needs this larger share of a budget.
    Outgrown(Share),
    /// A write to the Platform itself has failed.
    CannotStore(ApiError),
    Failed(ApiError),
}

impl Interrupt {
    pub fn of_own_write(error: ApiError) -> Self {
        match error.into() {
            Self::Failed(error) => Self::CannotStore(error),
            other => other,
        }
    }
}

impl From<ApiError> for Interrupt {
    fn from(error: ApiError) -> Self {
        if error.is_conflict() || error.is_not_found() { Self::Conflict } else { Self::Failed(error) }
    }
}

impl Reconcile<'_> {
    pub(super) fn requeue(self, result: Result<Option<Instant>, Interrupt>) -> Requeue {
        let (has_pending_status, delay) = (self.has_pending_status(), self.status_delay());
        let Self { shared, request, mut loaded, mut state, mut view, is_partial, .. } = self;
        // Any other end may have lost changes or the results of writes, which a partial pass must know of.
        loaded.kept.take_if(|_| !matches!(result, Ok(_) | Err(Interrupt::Requeue)));
        let (mut status_at, least_share) = (None, Share::covering(loaded.size, limits::RENDERED_MEMORY));
        if has_pending_status {
            let due = *state.pending_since.get_or_insert_with(Instant::now) + delay;
            status_at = state.status_limit.next_token_at().filter(|at| *at > Instant::now()).max(Some(due));
            let base = loaded.stored_status_hash();
            state.pending_status = loaded.platform.status.take().map(|status| Box::new(PendingStatus { status, base }));
        }
        let requeue = match result {
            Ok(at) => {
                // Only a full pass that ran to its end shows which dependencies the Platform no longer has.
                if !is_partial {
                    view.untrack_unread();
                }
                Requeue { at, status_at: status_at.filter(|_| !state.finalized), ..Requeue::default() }
            }
            // Only a safety net, and a late one: while a large fleet is being listed, each retry is a wasted plan.
            Err(Interrupt::NotSynced) => request.retry(Duration::from_secs(30)),
            Err(Interrupt::Early) => request.retry(Duration::from_secs(1)),
            Err(Interrupt::Conflict) => request.retry(Duration::from_millis(50)),
            Err(Interrupt::Failed(error) | Interrupt::CannotStore(error)) => {
                tracing::warn!(%error, "will try again");
                request.retry(Duration::from_millis(250))
            }
            Err(Interrupt::Requeue) => Requeue { backoff: request.backoff, ..Requeue::now() },
            Err(Interrupt::Outgrown(share)) => request.again_with(share),
        };
        let requeue = Requeue { share: requeue.share.max(state.share).max(least_share), ..requeue };
        let mut unpacked = std::mem::take(view.unpacked.get_mut());
        if requeue.is_planned() {
            unpacked.forget_replaced();
            let size = loaded.size + loaded.source.as_ref().map_or(0, Source::own_size) + unpacked.size();
            let size = size + loaded.kept.as_ref().map_or(0, |kept| kept.size);
            shared.warm.keep(request.key.clone(), size, (loaded, unpacked));
        }
        state.dependencies = view.dependencies();
        shared.states.lock().insert(request.key.clone(), Box::new(state));
        requeue
    }
}

impl Reconciler {
    /// Drops what is kept of a Platform that is gone, or has moved to another shard.
    pub(super) async fn forget(&self, request: &Request) -> Requeue {
        self.warm.take(&request.key);
        let state = self.states.lock().remove(&request.key).unwrap_or_default();
        state.dependencies.iter().for_each(|dependency| self.cache.tracker.untrack(*dependency, &request.key));
        let is_done = state.finalized || self.hand_over(&request.key, state.pending_status.as_deref()).await.is_ok();
        if is_done { Requeue::default() } else { request.retry(Duration::from_millis(100)) }
    }
}
