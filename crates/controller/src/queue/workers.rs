//! The workers that drain a queue.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::{Request, Requeue, WorkQueue};

const RETRY_AFTER_PANIC: Duration = Duration::from_secs(60);

impl WorkQueue {
    /// Reconciles the queued keys for ever, at most `workers` at a time.
    pub async fn run<F>(self: Arc<Self>, workers: u16, reconcile: impl Fn(Request) -> F)
    where
        F: Future<Output = Requeue> + Send + 'static,
    {
        let free = Arc::new(Semaphore::new(workers.into()));
        // Wait for a worker before picking a key, so that a more urgent key that comes meanwhile goes first.
        while let Ok(worker) = free.clone().acquire_owned().await {
            let request = self.get().await;
            let (queue, key) = (self.clone(), request.key.clone());
            // A bug that one object meets must not stop the others.
            tokio::spawn(AssertUnwindSafe(reconcile(request)).catch_unwind().map(move |requeue| {
                let requeue = requeue.unwrap_or_else(|_| {
                    tracing::error!(object = &*key, "the turn panicked; please report this");
                    Requeue { at: Some(Instant::now() + RETRY_AFTER_PANIC), ..Requeue::default() }
                });
                queue.done(&key, requeue);
                drop(worker);
            }));
        }
    }
}
