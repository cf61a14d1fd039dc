//! The workers that drain a queue.
//!
//! Each reconcile has a thread to itself. Parsing and planning can take seconds, and on the runtime's own threads that
//! would hold up the watches and the renewal of the lease.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use platform_engine::expr::Share;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::{Request, Requeue, WorkQueue};

const RETRY_AFTER_PANIC: Duration = Duration::from_secs(60);

impl WorkQueue {
    /// Reconciles the queued keys for ever, with a number of `workers`.
    pub async fn run<F>(self: Arc<Self>, workers: u16, reconcile: impl Fn(Request) -> F)
    where
        F: Future<Output = Requeue> + Send + 'static,
    {
        self.state.lock().admission.workers = Some(workers.into());
        loop {
            let request = self.get().await;
            let (queue, key, share) = (self.clone(), request.key.clone(), request.share);
            // A bug that one object meets must not stop the others.
            let work = AssertUnwindSafe(reconcile(request)).catch_unwind();
            tokio::task::spawn_blocking(move || {
                let requeue = Handle::current().block_on(work).unwrap_or_else(|_| {
                    tracing::error!(object = &*key, "the turn panicked; please report this");
                    Requeue { at: Some(Instant::now() + RETRY_AFTER_PANIC), ..Requeue::default() }
                });
                // The allocator would hold freed memory for seconds, while the next large Platform takes its own.
                if share >= Share::QUARTER {
                    mimalloc::collect(true);
                }
                queue.done(&key, requeue);
            });
        }
    }
}
