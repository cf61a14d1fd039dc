//! One turn of one Platform: plan, write, and plan again until nothing is left to write.
//!
//! The newest status lives in memory, and is stored at once only when that matters: before a write that it must record,
//! and when the Platform turns Ready or Stalled or stops being so. Otherwise it is stored after a short delay, once the
//! queue allows. Losing it in a crash loses nothing that the children and the ledger do not say.

mod claim;
mod failure;
mod pass;
mod secret;
mod subject;
mod warm;
mod write;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use platform_api::PlatformStatus;
use platform_engine::plan::Memory;
use tokio::time::Instant;
use tracing::Instrument;

use self::pass::Pass;
use self::subject::Subject;
use self::warm::Warm;
use crate::api::ApiError;
use crate::cache::Unpacked;
use crate::observe::Observer;
use crate::queue::{Key, Lane, Timers, Turn};
use crate::topics::Topic;
use crate::{Context, watch, workers};

/// How long a status that is not urgent waits for the next change.
const REPORT_DELAY: Duration = Duration::from_millis(250);
/// A Platform stores its status once per interval on average, after a burst. This tames a flapping child.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
const REPORT_BURST: u32 = 30;

#[derive(Default)]
struct Kept {
    between: Mutex<HashMap<Key, Box<Between>>>,
    warm: Warm<(Subject, Unpacked)>,
}

/// What is kept of a Platform between its turns.
#[derive(Default)]
struct Between {
    uid: Option<String>,
    followed: Vec<Topic>,
    memory: Memory,
    unstored: Option<Box<Unstored>>,
    /// Turns in a row that were cut short.
    failures: u32,
    troubled_since: Option<Instant>,
    /// Until when the status writes so far would have lasted at their average rate.
    reports_until: Option<Instant>,
    /// Digests of the notes of the last plan, which the next may repeat.
    noted: Vec<String>,
    claim: Option<(Option<String>, Instant)>,
    /// Our finalizer is off, so its leaving the watch means that it is gone.
    released: bool,
}

struct Unstored {
    status: PlatformStatus,
    /// The stored status that it follows from.
    follows: u64,
    since: Instant,
}

/// Why a turn ended early.
enum Halt {
    /// Something that it follows is being read, and will wake it.
    Waiting,
    /// It has more to do at once.
    Yield,
    /// Something is no longer what the plan saw. The watch will soon say what.
    Outdated,
    Failed(ApiError),
}

impl From<ApiError> for Halt {
    fn from(error: ApiError) -> Self {
        if error.is_conflict() || error.is_not_found() { Self::Outdated } else { Self::Failed(error) }
    }
}

impl Between {
    fn retry(&mut self, first: u64) -> Option<Instant> {
        self.failures += 1;
        Some(Instant::now() + watch::backoff(self.failures - 1, Duration::from_millis(first), Duration::from_secs(30)))
    }

    fn may_report_at(&self) -> Option<Instant> {
        self.reports_until?.checked_sub(REPORT_INTERVAL * REPORT_BURST).filter(|at| *at > Instant::now())
    }
}

/// Gives the queued Platforms their turns, for ever.
pub async fn run(cx: Arc<Context>) {
    let kept = Arc::new(Kept::default());
    let take = |turn: Turn| {
        // At the highest level, so that the Platform is on each line whatever the filter.
        let (cx, kept, span) = (cx.clone(), kept.clone(), tracing::error_span!("reconcile", platform = &*turn.key));
        let taken = async move {
            let started = std::time::Instant::now();
            let between = kept.between.lock().remove(&turn.key).unwrap_or_default();
            let (between, timers) = reconcile(&cx, &turn, *between, &kept.warm).await;
            kept.between.lock().extend(between.map(|between| (turn.key, Box::new(between))));
            cx.metrics.reconciled(started.elapsed());
            timers
        };
        taken.instrument(span)
    };
    workers::dispatch(&cx.queue, cx.options.concurrency, take).await;
}

/// Runs a turn, and gives what to keep until the next one: nothing, if the Platform is no longer ours.
async fn reconcile(
    cx: &Arc<Context>,
    turn: &Turn,
    mut between: Between,
    warm: &Warm<(Subject, Unpacked)>,
) -> (Option<Between>, Timers) {
    let key = &turn.key;
    let (subject, unpacked) = warm.take(key).unzip();
    let Some(stored) = cx.platforms.get(key) else {
        between.followed.drain(..).for_each(|topic| cx.topics.unfollow(topic, key));
        if !between.released && claim::release(cx, key).await.is_err() {
            let retry = between.retry(100);
            return (Some(between), Timers { retry, report: None });
        }
        return (None, Timers::default());
    };
    let subject = subject.filter(|subject| subject.version == stored.version);
    let mut subject = match subject.map_or_else(|| Subject::new(cx, key, &stored), Ok) {
        Ok(subject) => subject,
        Err(error) => {
            tracing::error!(%error, "cannot read the Platform; are the CRDs of this release installed?");
            return (Some(between), Timers::default());
        }
    };
    if between.uid != subject.platform.metadata.uid {
        between =
            Between { uid: subject.platform.metadata.uid.clone(), followed: between.followed, ..Between::default() };
    }
    let unstored = between.unstored.take().filter(|it| it.follows == subject.status_mark());
    let (newest, unstored_since) = unstored.map(|it| (it.status, it.since)).unzip();
    subject.platform.status = newest.or_else(|| subject.stored_status.clone());

    let followed = std::mem::take(&mut between.followed);
    let view = Observer::new(cx, key, &subject.platform, &followed, unpacked.unwrap_or_default());
    let mut pass = Pass { cx, turn, subject, view, between: &mut between, unstored_since };
    let result = pass.run().await;
    let Pass { mut subject, view, unstored_since, .. } = pass;
    let (followed, unpacked) = view.finish(result.is_ok());
    between.followed = followed;

    let mut timers = Timers::default();
    match result {
        Ok(wake_at) => {
            between.failures = 0;
            timers.retry = wake_at;
            if subject.has_unstored_status() && !between.released {
                let due = unstored_since.unwrap_or_else(Instant::now) + REPORT_DELAY;
                timers.report = between.may_report_at().max(Some(due));
            }
        }
        // Only a safety net: while a large fleet is being listed, each earlier try would be a wasted plan.
        Err(Halt::Waiting) => timers.retry = between.retry(30_000),
        Err(Halt::Yield) => cx.queue.wake(key, Lane::Step),
        Err(Halt::Outdated) => timers.retry = between.retry(50),
        Err(Halt::Failed(error)) => {
            tracing::warn!(%error, "will try again");
            timers.retry = between.retry(250);
        }
    }
    if subject.has_unstored_status() {
        let (follows, since) = (subject.status_mark(), unstored_since.unwrap_or_else(Instant::now));
        between.unstored = subject.platform.status.take().map(|status| Box::new(Unstored { status, follows, since }));
    }
    if timers != Timers::default() {
        warm.keep(key, cx.platforms.get(key).map_or(0, |it| it.size()) + unpacked.size(), (subject, unpacked));
    }
    (Some(between), timers)
}
