//! The work queue: which key gets the next free worker.
//!
//! As in client-go, a key is queued at most once and is reconciled by at most one worker. Besides that:
//!
//! - Platforms that are under way come first, since finishing them saves status writes. Edits and retries have a fixed
//!   share of the workers, so nothing starves.
//! - A bulk of edits is let in only as Platforms finish ([`in_flight`]). Meanwhile changes of dependencies are handled
//!   in batches, so that several changes to one Platform share a reconcile.
//! - A key waits while its namespace has its share of the workers, or large Platforms theirs of memory ([`admission`]).
//! - Status writes that can wait are rate-limited. One costs the API server as much as three applies, and an empty
//!   queue does not mean that the server is idle.

mod admission;
mod in_flight;
mod rate_limit;
mod tracker;
mod workers;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use platform_engine::expr::Share;
use tokio::sync::Notify;
use tokio::time::Instant;

use self::admission::Admission;
pub use self::admission::SLOW;
use self::in_flight::InFlight;
pub use self::rate_limit::{Backoff, TokenBucket};
pub use self::tracker::{Changes, Dependency, Tracker};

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
    /// How much of a whole budget it may use.
    pub share: Share,
    pub changes: Changes,
}

impl Request {
    /// Goes on as soon as a larger share is free.
    pub fn again_with(&self, share: Share) -> Requeue {
        Requeue { status_at: self.status_due.then(Instant::now), backoff: self.backoff, share, ..Requeue::now() }
    }

    /// Requeues a reconcile that has failed. The delay starts at `first`, and doubles with each failure in a row.
    pub fn retry(&self, first: Duration) -> Requeue {
        let mut backoff = self.backoff;
        Requeue { at: Some(Instant::now() + backoff.next(first, MAX_RETRY_DELAY)), backoff, ..Requeue::default() }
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
    /// The share that the next reconcile gets.
    pub share: Share,
    /// It has more to do, and goes to the back of the Platforms that are under way.
    pub at_once: bool,
}

impl Requeue {
    pub fn now() -> Self {
        Self { at_once: true, ..Self::default() }
    }

    pub fn is_planned(&self) -> bool {
        self.at.or(self.status_at).is_some() || self.at_once
    }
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
    admission: Admission,
    /// While set, `dependencies` waits.
    next_batch_at: Option<Instant>,
    picks: usize,
    newest_edit_next: bool,
}

#[derive(Default)]
struct Item {
    /// Set if the key is queued. A running key that has one is dirty, and is queued again when it is done.
    priority: Option<Priority>,
    /// Why it is queued.
    changes: Changes,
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

    /// Queues a key because of a change to some things that it has read.
    pub fn add_for(&self, key: &Key, changed: &[Dependency]) {
        let mut state = self.state.lock();
        state.enqueue(key, Priority::Dependency);
        state.items.entry(key.clone()).or_default().changes.add(changed);
        self.changed.notify_one();
    }

    /// Why a running key has been added again, if it has. This clears that, so the caller must read everything afresh.
    pub fn take_dirty(&self, key: &Key) -> Option<Changes> {
        let mut state = self.state.lock();
        let item = state.items.get_mut(key)?;
        item.priority.take().map(|_| std::mem::take(&mut item.changes))
    }

    /// Waits for the next key to reconcile. Only one task may call this.
    pub async fn get(&self) -> Request {
        loop {
            let timer = {
                let (mut state, now) = (self.state.lock(), Instant::now());
                if let Some(request) = state.pick(now) {
                    return request;
                }
                // What is due and has not started waits for a reconcile to end or to turn slow.
                let status_write =
                    state.status_writes.iter().map(|(due, _)| state.status_allowed_at(*due)).find(|at| *at > now);
                let free_slot = state.in_flight.next_expiry().filter(|_| !state.edits.is_empty());
                let (requeue, slow) = (state.requeues.first().map(|(at, _)| *at), state.admission.next_slow_at(now));
                [requeue, status_write, free_slot, slow, state.next_batch_at].into_iter().flatten().min()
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
        self.state.lock().admission.longest_running_since()
    }
}

impl State {
    fn add(&mut self, key: &Key, priority: Priority) {
        self.items.entry(key.clone()).or_default().changes = Changes::Any;
        self.enqueue(key, priority);
    }

    fn enqueue(&mut self, key: &Key, priority: Priority) {
        let item = self.items.entry(key.clone()).or_default();
        // A key moves to the share of its latest writer, or a person's edit would wait in a tool's backlog.
        let new_writer = matches!((item.priority, priority), (Some(Priority::Edit(a)), Priority::Edit(b)) if a != b);
        if item.priority >= Some(priority) && !new_writer {
            return;
        }
        let is_running = self.admission.is_running(key);
        if item.priority.replace(priority).is_none() && !is_running {
            self.admission.enqueue(key);
        }
        if priority == Priority::Dependency {
            self.in_flight.set_idle_since(key, None);
        }
        match priority {
            _ if is_running => {}
            Priority::Dependency => self.dependencies.push_back(key.clone()),
            Priority::Background => self.background.push_back(key.clone()),
            Priority::Edit(writer) => match self.edits.iter_mut().find(|(other, _)| *other == writer) {
                Some((_, keys)) => keys.push_back(key.clone()),
                None => self.edits.push_front((writer, [key.clone()].into())),
            },
        }
    }

    fn done(&mut self, key: &Key, requeue: Requeue) {
        let Item { priority, changes, .. } = self.items.remove(key).unwrap_or_default();
        let dirty = priority.or(requeue.at_once.then_some(Priority::Dependency));
        self.admission.finish(key);
        if dirty.is_none() && !requeue.is_planned() {
            return self.in_flight.remove(key);
        }
        self.in_flight.set_idle_since(key, Some(Instant::now()));
        self.requeues.extend(requeue.at.map(|at| (at, key.clone())));
        self.status_writes.extend(requeue.status_at.map(|at| (at, key.clone())));
        self.items.insert(key.clone(), Item { priority: None, changes, requeue });
        if let Some(priority) = dirty {
            self.enqueue(key, priority);
        }
    }

    fn pick(&mut self, now: Instant) -> Option<Request> {
        while self.requeues.first().is_some_and(|(at, _)| *at <= now) {
            let (_, key) = self.requeues.pop_first()?;
            self.add(&key, Priority::Background);
        }
        self.in_flight.expire(now);
        self.admission.slow(now).for_each(|key| self.in_flight.remove(key));
        self.next_batch_at.take_if(|at| *at <= now);
        if !self.admission.has_free_worker(now) {
            return None;
        }
        // Of twelve picks, edits and background work each go first in one, and due status writes in three.
        let order: [fn(&mut Self) -> Option<Key>; 3] = match self.picks % 12 {
            5 => [Self::pop_edit, Self::pop_dependency, Self::pop_background],
            11 => [Self::pop_background, Self::pop_dependency, Self::pop_edit],
            _ => [Self::pop_dependency, Self::pop_edit, Self::pop_background],
        };
        let mut due = self.status_writes.iter().take_while(|(due, _)| self.status_allowed_at(*due) <= now);
        let status_write =
            due.find(|(_, key)| self.items.get(key).is_some_and(|it| self.admission.admits(key, it.requeue.share)));
        let key = match status_write.map(|(_, key)| key.clone()) {
            Some(key) if self.picks.is_multiple_of(4) || !self.admission.has_candidates() => key,
            None if !self.admission.has_candidates() => return None,
            status_write => order.into_iter().find_map(|pop| pop(self)).or(status_write)?,
        };
        self.picks = self.picks.wrapping_add(1);
        if self.dependencies.is_empty() && self.edits.iter().any(|(_, keys)| keys.len() > FEW_EDITS) {
            self.next_batch_at.get_or_insert(now + BATCH_DELAY);
        }

        let Item { priority, changes, requeue } = self.items.insert(key.clone(), Item::default())?;
        self.admission.start(&key, requeue.share, priority.is_some(), now);
        requeue.at.map(|at| self.requeues.remove(&(at, key.clone())));
        requeue.status_at.map(|at| self.status_writes.remove(&(at, key.clone())));
        let status_due = requeue.status_at.is_some_and(|due| self.status_allowed_at(due) <= now);
        if status_due {
            self.status_limit.take_without_debt(now);
        }
        Some(Request { key, status_due, backoff: requeue.backoff, share: requeue.share, changes })
    }

    fn status_allowed_at(&self, due: Instant) -> Instant {
        self.status_limit.next_token_at().unwrap_or(due).clamp(due, due + MAX_STATUS_DELAY)
    }

    fn pop_dependency(&mut self) -> Option<Key> {
        if self.next_batch_at.is_some() {
            return None;
        }
        pop(&mut self.dependencies, End::Oldest, Priority::Dependency, &self.items, &self.admission)
    }

    fn pop_background(&mut self) -> Option<Key> {
        pop(&mut self.background, End::Oldest, Priority::Background, &self.items, &self.admission)
    }

    /// Serves the writers round-robin. Of one writer's edits it takes the oldest, so that none waits for ever, and the
    /// newest, so that a late edit can pass a backlog, alternately.
    fn pop_edit(&mut self) -> Option<Key> {
        let (is_full, end) = (self.in_flight.is_full(), if self.newest_edit_next { End::Newest } else { End::Oldest });
        let mut open = self.edits.iter_mut().enumerate().filter(|(_, (_, keys))| !is_full || keys.len() <= FEW_EDITS);
        let found = open.find_map(|(place, (writer, keys))| {
            Some((place, pop(keys, end, Priority::Edit(*writer), &self.items, &self.admission)?))
        });
        if let Some((place, key)) = &found {
            let served = self.edits.remove(*place);
            self.edits.extend(served);
            self.newest_edit_next = !self.newest_edit_next;
            self.in_flight.insert(key, Instant::now());
        }
        self.edits.retain(|(_, keys)| !keys.is_empty());
        found.map(|(_, key)| key)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Oldest,
    Newest,
}

/// Takes from a priority's list the first key that may start, and drops the outdated entries on the way.
fn pop(
    keys: &mut VecDeque<Key>,
    end: End,
    priority: Priority,
    items: &HashMap<Key, Item>,
    admission: &Admission,
) -> Option<Key> {
    let mut passed = 0;
    while passed < keys.len() {
        let place = if end == End::Oldest { passed } else { keys.len() - 1 - passed };
        let key = &keys[place];
        match items.get(key).filter(|item| item.priority == Some(priority) && !admission.is_running(key)) {
            Some(item) if admission.admits(key, item.requeue.share) => return keys.remove(place),
            Some(_) => passed += 1,
            None => drop(keys.remove(place)),
        }
    }
    None
}

#[cfg(test)]
mod tests;
