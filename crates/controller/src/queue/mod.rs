//! The work queue: which key gets the next free worker.
//!
//! As in client-go, a key is queued at most once and is reconciled by at most one worker. Besides that:
//!
//! - Platforms that are under way come first, since finishing them saves status writes. Edits and retries have a fixed
//!   share of the workers, so nothing starves.
//! - A bulk of edits is let in only as Platforms finish ([`in_flight`]). Meanwhile changes of dependencies are handled
//!   in batches, so that several changes to one Platform share a reconcile.
//! - Status writes that can wait are rate-limited. One costs the API server as much as three applies, and an empty
//!   queue does not mean that the server is idle.

mod in_flight;
mod rate_limit;
mod tracker;
mod workers;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use self::in_flight::InFlight;
pub use self::rate_limit::{Backoff, TokenBucket};
pub use self::tracker::{Dependency, Tracker};

/// What to reconcile: for a Platform, its `namespace/name`.
pub type Key = Arc<str>;

/// Limits the delayed status writes of all Platforms together.
type StatusLimit = TokenBucket<500>;
/// A status that has been due for this long is written even if the token bucket is empty.
const MAX_STATUS_DELAY: Duration = Duration::from_secs(15);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
/// A writer with at most this many queued edits is no bulk, and need not wait for a slot in [`InFlight`].
const FEW_EDITS: usize = 4;
/// The pause between two batches of dependency changes.
const BATCH_DELAY: Duration = Duration::from_millis(40);

/// Why a key is queued, the most urgent last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A timer, or a change that concerns many Platforms at once.
    Background,
    /// Someone changed the object. Writers get equal shares, so a person's edit does not wait behind a tool's thousand.
    Edit(Writer),
    /// A child changed, or another object that the last reconcile read.
    Dependency,
}

/// The hash of the field manager that made an edit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Writer(pub u64);

/// A key to reconcile. End it with [`WorkQueue::done`].
#[derive(Debug, PartialEq, Eq)]
pub struct Request {
    pub key: Key,
    /// The status write that [`Requeue::status_at`] asked for may be made.
    pub status_due: bool,
    pub backoff: Backoff,
}

impl Request {
    /// Requeues a reconcile that has failed. The delay starts at `first`, and doubles with each failure in a row.
    pub fn retry(&self, first: Duration) -> Requeue {
        let mut backoff = self.backoff;
        Requeue { at: Some(Instant::now() + backoff.next(first, MAX_RETRY_DELAY)), status_at: None, backoff }
    }
}

/// When a key is reconciled again even if nothing changes. The default is never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requeue {
    pub at: Option<Instant>,
    /// To write a delayed status. The rate limit may make it later.
    pub status_at: Option<Instant>,
    /// Comes back in the next [`Request`].
    pub backoff: Backoff,
}

/// Converts a wall-clock time from the engine to the monotonic clock of [`Requeue`].
pub fn instant_of(at: jiff::Timestamp) -> Option<Instant> {
    Instant::now().checked_add(at.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
}

#[derive(Default)]
pub struct WorkQueue {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    items: HashMap<Key, Item>,
    // One list for each priority. A key whose priority has changed stays in its old list, and is skipped there.
    dependencies: VecDeque<Key>,
    edits: VecDeque<(Writer, VecDeque<Key>)>,
    background: VecDeque<Key>,
    requeues: BTreeSet<(Instant, Key)>,
    status_writes: BTreeSet<(Instant, Key)>,
    status_limit: StatusLimit,
    in_flight: InFlight,
    /// While set, `dependencies` waits.
    next_batch_at: Option<Instant>,
    picks: usize,
    newest_edit_next: bool,
}

#[derive(Default)]
struct Item {
    /// Set if the key is queued. A running key that has one is dirty, and is queued again when it is done.
    priority: Option<Priority>,
    running_since: Option<Instant>,
    requeue: Requeue,
}

impl WorkQueue {
    pub fn with_max_in_flight(limit: usize) -> Self {
        Self { state: State { in_flight: InFlight::up_to(limit), ..State::default() }.into(), ..Self::default() }
    }

    pub fn add(&self, key: &Key, priority: Priority) {
        self.state.lock().add(key, priority);
        self.changed.notify_one();
    }

    /// Whether a running key has been added again. This clears the flag, so the caller must read everything afresh.
    pub fn take_dirty(&self, key: &Key) -> bool {
        self.state.lock().items.get_mut(key).and_then(|item| item.priority.take()).is_some()
    }

    /// Waits for the next key to reconcile. Only one task may call this.
    pub async fn get(&self) -> Request {
        loop {
            let timer = {
                let mut state = self.state.lock();
                if let Some(request) = state.pick(Instant::now()) {
                    return request;
                }
                let status_write = state.status_writes.first().map(|(due, _)| state.status_allowed_at(*due));
                let free_slot = state.in_flight.next_expiry().filter(|_| !state.edits.is_empty());
                let requeue = state.requeues.first().map(|(at, _)| *at);
                [requeue, status_write, free_slot, state.next_batch_at].into_iter().flatten().min()
            };
            match timer {
                Some(timer) => drop(tokio::time::timeout_at(timer, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    pub fn done(&self, key: &Key, requeue: Requeue) {
        self.state.lock().done(key, requeue);
        self.changed.notify_one();
    }

    /// Records how long one of our writes took to show on a watch.
    pub fn record_watch_lag(&self, lag: Duration) {
        self.state.lock().in_flight.record_watch_lag(lag);
    }

    /// How many keys wait for a worker.
    pub fn depth(&self) -> usize {
        self.state.lock().items.values().filter(|item| item.priority.is_some()).count()
    }

    /// When the oldest running reconcile began.
    pub fn longest_running_since(&self) -> Option<Instant> {
        self.state.lock().items.values().filter_map(|item| item.running_since).min()
    }
}

impl State {
    fn add(&mut self, key: &Key, priority: Priority) {
        let item = self.items.entry(key.clone()).or_default();
        // A key moves to the share of its latest writer, or a person's edit would wait in a tool's backlog.
        let new_writer = matches!((item.priority, priority), (Some(Priority::Edit(a)), Priority::Edit(b)) if a != b);
        if item.priority >= Some(priority) && !new_writer {
            return;
        }
        item.priority = Some(priority);
        if priority == Priority::Dependency {
            self.in_flight.set_idle_since(key, None);
        }
        match priority {
            _ if item.running_since.is_some() => {}
            Priority::Dependency => self.dependencies.push_back(key.clone()),
            Priority::Background => self.background.push_back(key.clone()),
            Priority::Edit(writer) => match self.edits.iter_mut().find(|(other, _)| *other == writer) {
                Some((_, keys)) => keys.push_back(key.clone()),
                None => self.edits.push_front((writer, [key.clone()].into())),
            },
        }
    }

    fn done(&mut self, key: &Key, requeue: Requeue) {
        let dirty = self.items.remove(key).and_then(|item| item.priority);
        match dirty {
            None if requeue == Requeue::default() => self.in_flight.remove(key),
            _ => self.in_flight.set_idle_since(key, Some(Instant::now())),
        }
        if requeue != Requeue::default() {
            self.requeues.extend(requeue.at.map(|at| (at, key.clone())));
            self.status_writes.extend(requeue.status_at.map(|at| (at, key.clone())));
            self.items.insert(key.clone(), Item { requeue, ..Item::default() });
        }
        if let Some(priority) = dirty {
            self.add(key, priority);
        }
    }

    fn pick(&mut self, now: Instant) -> Option<Request> {
        while self.requeues.first().is_some_and(|(at, _)| *at <= now) {
            let (_, key) = self.requeues.pop_first()?;
            self.add(&key, Priority::Background);
        }
        self.in_flight.expire(now);
        self.next_batch_at.take_if(|at| *at <= now);
        // Of twelve picks, edits and background work each go first in one, and due status writes in three.
        let order: [fn(&mut Self) -> Option<Key>; 3] = match self.picks % 12 {
            5 => [Self::pop_edit, Self::pop_dependency, Self::pop_background],
            11 => [Self::pop_background, Self::pop_dependency, Self::pop_edit],
            _ => [Self::pop_dependency, Self::pop_edit, Self::pop_background],
        };
        let status_write = self.status_writes.first().filter(|(due, _)| self.status_allowed_at(*due) <= now);
        let key = match status_write.map(|(_, key)| key.clone()) {
            Some(key) if self.picks.is_multiple_of(4) => key,
            status_write => order.into_iter().find_map(|pop| pop(self)).or(status_write)?,
        };
        self.picks = self.picks.wrapping_add(1);
        if self.dependencies.is_empty() && self.edits.iter().any(|(_, keys)| keys.len() > FEW_EDITS) {
            self.next_batch_at.get_or_insert(now + BATCH_DELAY);
        }

        let requeue = self.items.insert(key.clone(), Item { running_since: Some(now), ..Item::default() })?.requeue;
        requeue.at.map(|at| self.requeues.remove(&(at, key.clone())));
        requeue.status_at.map(|at| self.status_writes.remove(&(at, key.clone())));
        let status_due = requeue.status_at.is_some_and(|due| self.status_allowed_at(due) <= now);
        if status_due {
            self.status_limit.take_without_debt(now);
        }
        Some(Request { key, status_due, backoff: requeue.backoff })
    }

    fn status_allowed_at(&self, due: Instant) -> Instant {
        self.status_limit.next_token_at().unwrap_or(due).clamp(due, due + MAX_STATUS_DELAY)
    }

    fn pop_dependency(&mut self) -> Option<Key> {
        if self.next_batch_at.is_some() {
            return None;
        }
        first_queued(&self.items, Priority::Dependency, || self.dependencies.pop_front())
    }

    fn pop_background(&mut self) -> Option<Key> {
        first_queued(&self.items, Priority::Background, || self.background.pop_front())
    }

    /// Serves the writers round-robin. Of one writer's edits it takes the oldest, so that none waits for ever, and the
    /// newest, so that a late edit can pass a backlog, alternately.
    fn pop_edit(&mut self) -> Option<Key> {
        let is_full = self.in_flight.is_full();
        while let Some(place) = self.edits.iter().position(|(_, keys)| !is_full || keys.len() <= FEW_EDITS) {
            let (writer, mut keys) = self.edits.remove(place)?;
            let pop = || if self.newest_edit_next { keys.pop_back() } else { keys.pop_front() };
            if let Some(key) = first_queued(&self.items, Priority::Edit(writer), pop) {
                self.edits.extend((!keys.is_empty()).then_some((writer, keys)));
                self.newest_edit_next = !self.newest_edit_next;
                self.in_flight.insert(&key, Instant::now());
                return Some(key);
            }
        }
        None
    }
}

fn first_queued(items: &HashMap<Key, Item>, priority: Priority, pop: impl FnMut() -> Option<Key>) -> Option<Key> {
    let is_queued = |item: &Item| item.priority == Some(priority) && item.running_since.is_none();
    std::iter::from_fn(pop).find(|key| items.get(key).is_some_and(is_queued))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(state: &mut State, prefix: &str, count: usize, priority: Priority) {
        (0..count).for_each(|n| state.add(&format!("{prefix}{n}").into(), priority));
    }

    /// How many reconciles come before that of a key, while every Platform that runs is queued again at once.
    fn reconciles_before(state: &mut State, key: &str) -> usize {
        let passed = (0..100_000).take_while(|_| {
            let request = state.pick(Instant::now()).unwrap();
            state.add(&request.key, Priority::Dependency);
            state.done(&request.key, Requeue::default());
            &*request.key != key
        });
        passed.count()
    }

    #[test]
    fn a_platform_runs_once_at_a_time_and_again_if_queued_meanwhile() {
        let (mut state, key, now) = (State::default(), Key::from("a"), Instant::now());
        [Priority::Background, Priority::Edit(Writer(1)), Priority::Dependency]
            .into_iter()
            .for_each(|priority| state.add(&key, priority));
        assert!(state.pick(now).is_some());
        state.add(&key, Priority::Dependency);
        assert_eq!(state.pick(now), None);
        state.done(&key, Requeue::default());
        assert!(state.pick(now).is_some());
        state.done(&key, Requeue::default());
        assert_eq!(state.pick(now), None);
        assert!(state.items.is_empty());
    }

    #[test]
    fn an_edit_passes_a_rollout_and_flapping_children() {
        for (writer, buried_under) in [(2, 1000), (1, 0)] {
            let mut state = State::default();
            fill(&mut state, "flapping", 50, Priority::Dependency);
            fill(&mut state, "rollout", 1000, Priority::Edit(Writer(1)));
            state.add(&"urgent".into(), Priority::Edit(Writer(writer)));
            fill(&mut state, "later", buried_under, Priority::Edit(Writer(1)));
            assert!(reconciles_before(&mut state, "urgent") < 24);
        }
    }

    #[test]
    fn no_priority_starves() {
        for (key, priority) in [("oldest0", Priority::Edit(Writer(1))), ("oldest0", Priority::Background)] {
            let mut state = State::default();
            fill(&mut state, "oldest", 1, priority);
            fill(&mut state, "flapping", 50, Priority::Dependency);
            fill(&mut state, "rollout", 1000, Priority::Edit(Writer(1)));
            assert!(reconciles_before(&mut state, key) < 24, "{priority:?}");
        }
    }

    #[test]
    fn a_bulk_of_edits_waits_for_a_free_slot_and_a_lone_one_does_not() {
        let mut state = State { in_flight: InFlight::up_to(3), ..State::default() };
        let (now, later) = (Instant::now(), Instant::now() + Duration::from_secs(3600));
        fill(&mut state, "bulk", 100, Priority::Edit(Writer(1)));
        let started: Vec<_> = std::iter::from_fn(|| state.pick(now)).collect();
        assert_eq!(started.len(), 3);
        state.add(&"lone".into(), Priority::Edit(Writer(2)));
        assert_eq!(state.pick(now).map(|request| request.key), Some("lone".into()));
        state.done(&"lone".into(), Requeue::default());

        // One is settled, and one waits for a slow operator.
        state.done(&started[0].key, Requeue::default());
        state.done(&started[1].key, Requeue { at: Some(later), ..Requeue::default() });
        let done_at = Instant::now();
        assert!(state.pick(done_at).is_some());
        assert!(state.pick(done_at + in_flight::MIN_IDLE).is_some());
        assert_eq!(state.pick(done_at + in_flight::MIN_IDLE), None);
        assert!(state.pick(done_at + in_flight::MAX_STAY).is_some());
    }

    #[test]
    fn dependency_changes_are_batched_only_behind_a_bulk_of_edits() {
        for (waiting_edits, wait) in [(FEW_EDITS + 2, BATCH_DELAY), (1, Duration::ZERO)] {
            let (mut state, now) = (State { in_flight: InFlight::up_to(1), ..State::default() }, Instant::now());
            fill(&mut state, "bulk", waiting_edits, Priority::Edit(Writer(1)));
            assert!(state.pick(now).is_some());
            fill(&mut state, "moving", 3, Priority::Dependency);
            state.add(&"lone".into(), Priority::Edit(Writer(2)));
            let mut started = |at| std::iter::from_fn(|| state.pick(at)).count();
            assert_eq!([started(now), started(now + wait)], if wait.is_zero() { [4, 0] } else { [1, 3] });
        }
    }

    #[test]
    fn status_writes_are_rate_limited_but_none_waits_for_ever() {
        let (mut state, now) = (State::default(), Instant::now());
        (0..100)
            .for_each(|n| state.done(&n.to_string().into(), Requeue { status_at: Some(now), ..Requeue::default() }));
        let mut writes = |at| std::iter::from_fn(|| state.pick(at)).filter(|request| request.status_due).count();
        assert_eq!([now, now + StatusLimit::INTERVAL * 4, now + MAX_STATUS_DELAY].map(&mut writes), [31, 4, 65]);
    }
}
