//! Gives the keys of a queue their turns, a limited number at a time.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::queue::{Queue, Timers, Turn};

const AFTER_A_PANIC: Duration = Duration::from_secs(60);

/// Runs for ever.
pub async fn dispatch<F>(queue: &Arc<Queue>, workers: u16, take: impl Fn(Turn) -> F)
where
    F: Future<Output = Timers> + Send + 'static,
{
    let free = Arc::new(Semaphore::new(workers.into()));
    // The worker comes first, so that the queue chooses as late as it can.
    while let Ok(worker) = free.clone().acquire_owned().await {
        let turn = queue.next().await;
        let (queue, key) = (queue.clone(), turn.key.clone());
        // A bug that one object meets must not stop the others.
        tokio::spawn(AssertUnwindSafe(take(turn)).catch_unwind().map(move |timers| {
            let timers = timers.unwrap_or_else(|_| {
                tracing::error!(object = &*key, "the turn panicked; please report this");
                Timers { retry: Some(Instant::now() + AFTER_A_PANIC), report: None }
            });
            queue.done(&key, timers);
            drop(worker);
        }));
    }
}
