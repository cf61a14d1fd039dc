//! Gives queued Platforms their turns, a limited number at a time.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tracing::Instrument;

use crate::Context;
use crate::queue::{Key, Timers, Turn};
use crate::reconcile::{Between, reconcile};

pub struct Workers {
    free: Arc<Semaphore>,
    between: Mutex<HashMap<Key, Box<Between>>>,
}

impl Workers {
    pub fn new(count: u16) -> Self {
        Self { free: Arc::new(Semaphore::new(count.into())), between: Mutex::default() }
    }
}

pub async fn dispatch(cx: Arc<Context>) {
    // The worker comes first, so that the queue chooses as late as it can.
    while let Ok(worker) = cx.workers.free.clone().acquire_owned().await {
        let turn = cx.queue.next().await;
        // At the highest level, so that the Platform is on each line whatever the filter.
        let span = tracing::error_span!("reconcile", platform = &*turn.key);
        tokio::spawn(take(cx.clone(), turn).instrument(span).map(|()| drop(worker)));
    }
}

async fn take(cx: Arc<Context>, turn: Turn) {
    let started = Instant::now();
    let between = cx.workers.between.lock().remove(&turn.key).unwrap_or_default();
    // A bug that one Platform meets must not stop the others.
    let (between, timers) =
        AssertUnwindSafe(reconcile(&cx, &turn, *between)).catch_unwind().await.unwrap_or_else(|_| {
            tracing::error!("the turn panicked; please report this");
            (None, Timers { retry: Some(Instant::now() + Duration::from_secs(60)), report: None })
        });
    cx.workers.between.lock().extend(between.map(|between| (turn.key.clone(), Box::new(between))));
    cx.metrics.reconciled(started.elapsed());
    cx.queue.done(&turn.key, timers);
}
