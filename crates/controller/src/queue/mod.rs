//! Which Platform gets the next free worker.
//!
//! A Platform is queued at most once and runs on at most one worker. Work under way comes first, since finishing it
//! saves status writes, but edits and retries have a fixed share, so nothing starves. Writing a status that is not
//! urgent is rationed: a lull in our queue does not mean one in the API server, where a status costs three applies.
//!
//! A bulk of edits is let in through a window. Starting them all at once would finish none sooner, and would put every
//! later edit behind a backlog in the API server and in the other operators. While such a bulk waits, steps take their
//! turns in batches: changes to one Platform then share a turn, and the planner runs with warm processor caches.

mod window;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use self::window::Window;

/// A Platform's `namespace/name`.
pub type Key = Arc<str>;

/// All Platforms together store one such status in this time, after a burst.
const REPORT_INTERVAL: Duration = Duration::from_millis(500);
const REPORT_BURST: u32 = 30;
/// A status that has been due for this long is stored whatever the ration.
const REPORT_PATIENCE: Duration = Duration::from_secs(15);

/// A writer with no more waiting edits than this passes a full window.
const FEW: usize = 4;
/// How long the changes for one batch of steps gather.
const GATHER: Duration = Duration::from_millis(40);

/// Why a Platform is queued, the most pressing last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// A timer, or something that concerns many Platforms at once.
    Background,
    /// Someone changed the Platform. The number stands for who: each writer gets an equal share, so that a person's
    /// edit does not queue behind a tool's thousand.
    Edit(u64),
    /// An object that it depends on changed.
    Step,
}

/// When a Platform wants to run again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timers {
    pub retry: Option<Instant>,
    /// To store its status.
    pub report: Option<Instant>,
}

/// A time of the engine's, on the clock of timers.
pub fn instant_of(at: jiff::Timestamp) -> Option<Instant> {
    Instant::now().checked_add(at.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
}

/// A turn for a Platform. End it with [`Queue::done`].
#[derive(Debug, PartialEq, Eq)]
pub struct Turn {
    pub key: Key,
    /// Its status is due.
    pub report: bool,
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    items: HashMap<Key, Item>,
    // A lane may hold keys that have since moved to another; they are dropped when they come up.
    steps: VecDeque<Key>,
    edits: VecDeque<(u64, VecDeque<Key>)>,
    background: VecDeque<Key>,
    retries: BTreeSet<(Instant, Key)>,
    reports: BTreeSet<(Instant, Key)>,
    /// Until when the statuses so far would have lasted at the ration's rate.
    rationed_until: Option<Instant>,
    window: Window,
    /// Set from the end of one batch of steps until the next may begin.
    gathering_until: Option<Instant>,
    picks: usize,
    newest_edit_next: bool,
}

#[derive(Default)]
struct Item {
    /// While it runs: where it goes afterwards.
    lane: Option<Lane>,
    running_since: Option<Instant>,
    timers: Timers,
}

impl Queue {
    pub fn with_window(size: usize) -> Self {
        Self { state: State { window: Window::of(size), ..State::default() }.into(), ..Self::default() }
    }

    pub fn wake(&self, key: &Key, lane: Lane) {
        self.state.lock().wake(key, lane);
        self.changed.notify_one();
    }

    /// Whether a running Platform has been woken. The caller takes that over, and must look at everything afresh.
    pub fn take_wake(&self, key: &Key) -> bool {
        self.state.lock().items.get_mut(key).and_then(|item| item.lane.take()).is_some()
    }

    /// Waits for the next turn. Only one task may call this.
    pub async fn next(&self) -> Turn {
        loop {
            let timer = {
                let mut state = self.state.lock();
                if let Some(turn) = state.pick(Instant::now()) {
                    return turn;
                }
                let report = state.reports.first().map(|(due, _)| state.report_time(*due));
                let opening = state.window.opens_at().filter(|_| !state.edits.is_empty());
                let retry = state.retries.first().map(|(at, _)| *at);
                [retry, report, opening, state.gathering_until].into_iter().flatten().min()
            };
            match timer {
                Some(timer) => drop(tokio::time::timeout_at(timer, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    pub fn done(&self, key: &Key, timers: Timers) {
        self.state.lock().done(key, timers);
        self.changed.notify_one();
    }

    /// Takes in how long a write took to show on a watch.
    pub fn note_lag(&self, lag: Duration) {
        self.state.lock().window.note_lag(lag);
    }

    /// How many Platforms wait for a worker.
    pub fn depth(&self) -> usize {
        self.state.lock().items.values().filter(|item| item.lane.is_some()).count()
    }

    /// When the oldest running turn began.
    pub fn oldest_turn(&self) -> Option<Instant> {
        self.state.lock().items.values().filter_map(|item| item.running_since).min()
    }
}

impl State {
    fn wake(&mut self, key: &Key, lane: Lane) {
        let item = self.items.entry(key.clone()).or_default();
        // The latest writer's share applies, so that editing a Platform again never leaves it at the back.
        let edited_again = matches!((item.lane, lane), (Some(Lane::Edit(before)), Lane::Edit(now)) if before != now);
        if item.lane >= Some(lane) && !edited_again {
            return;
        }
        item.lane = Some(lane);
        if lane == Lane::Step {
            self.window.set_silent(key, None);
        }
        match lane {
            _ if item.running_since.is_some() => {}
            Lane::Step => self.steps.push_back(key.clone()),
            Lane::Background => self.background.push_back(key.clone()),
            Lane::Edit(writer) => match self.edits.iter_mut().find(|(other, _)| *other == writer) {
                Some((_, keys)) => keys.push_back(key.clone()),
                None => self.edits.push_front((writer, [key.clone()].into())),
            },
        }
    }

    fn done(&mut self, key: &Key, timers: Timers) {
        let again = self.items.remove(key).and_then(|item| item.lane);
        match again {
            None if timers == Timers::default() => self.window.leave(key),
            _ => self.window.set_silent(key, Some(Instant::now())),
        }
        if timers != Timers::default() {
            self.retries.extend(timers.retry.map(|at| (at, key.clone())));
            self.reports.extend(timers.report.map(|at| (at, key.clone())));
            self.items.insert(key.clone(), Item { timers, ..Item::default() });
        }
        if let Some(lane) = again {
            self.wake(key, lane);
        }
    }

    fn pick(&mut self, now: Instant) -> Option<Turn> {
        while self.retries.first().is_some_and(|(at, _)| *at <= now) {
            let (_, key) = self.retries.pop_first()?;
            self.wake(&key, Lane::Background);
        }
        self.window.expire(now);
        self.gathering_until.take_if(|until| *until <= now);
        let order: [fn(&mut Self) -> Option<Key>; 3] = match self.picks % 12 {
            5 => [Self::edit, Self::step, Self::background],
            11 => [Self::background, Self::step, Self::edit],
            _ => [Self::step, Self::edit, Self::background],
        };
        let report = self.reports.first().filter(|(due, _)| self.report_time(*due) <= now).map(|(_, key)| key.clone());
        let key = match report {
            Some(key) if self.picks.is_multiple_of(4) => key,
            _ => order.into_iter().find_map(|lane| lane(self)).or(report)?,
        };
        self.picks = self.picks.wrapping_add(1);
        if self.steps.is_empty() && self.edits.iter().any(|(_, keys)| keys.len() > FEW) {
            self.gathering_until.get_or_insert(now + GATHER);
        }

        let timers = self.items.insert(key.clone(), Item { running_since: Some(now), ..Item::default() })?.timers;
        for (set, at) in [(&mut self.retries, timers.retry), (&mut self.reports, timers.report)] {
            if let Some(at) = at {
                set.remove(&(at, key.clone()));
            }
        }
        let report = timers.report.is_some_and(|due| self.report_time(due) <= now);
        if report {
            let spent = self.rationed_until.map_or(now, |until| until.max(now)) + REPORT_INTERVAL;
            self.rationed_until = Some(spent.min(now + REPORT_INTERVAL * (REPORT_BURST + 1)));
        }
        Some(Turn { key, report })
    }

    /// When a status that is due at some time may be stored.
    fn report_time(&self, due: Instant) -> Instant {
        let allowed = self.rationed_until.and_then(|until| until.checked_sub(REPORT_INTERVAL * REPORT_BURST));
        allowed.unwrap_or(due).clamp(due, due + REPORT_PATIENCE)
    }

    fn step(&mut self) -> Option<Key> {
        if self.gathering_until.is_some() {
            return None;
        }
        first_waiting(&self.items, Lane::Step, || self.steps.pop_front())
    }

    fn background(&mut self) -> Option<Key> {
        first_waiting(&self.items, Lane::Background, || self.background.pop_front())
    }

    /// Takes writers in turn. Of one writer's edits it takes the oldest and the newest alternately: the first bounds
    /// every wait, and the second lets a late edit pass a backlog.
    fn edit(&mut self) -> Option<Key> {
        let is_full = self.window.is_full();
        while let Some(place) = self.edits.iter().position(|(_, keys)| !is_full || keys.len() <= FEW) {
            let (writer, mut keys) = self.edits.remove(place)?;
            let take = || if self.newest_edit_next { keys.pop_back() } else { keys.pop_front() };
            if let Some(key) = first_waiting(&self.items, Lane::Edit(writer), take) {
                self.edits.extend((!keys.is_empty()).then_some((writer, keys)));
                self.newest_edit_next = !self.newest_edit_next;
                self.window.enter(&key, Instant::now());
                return Some(key);
            }
        }
        None
    }
}

fn first_waiting(items: &HashMap<Key, Item>, lane: Lane, take: impl FnMut() -> Option<Key>) -> Option<Key> {
    let waits = |key: &Key| items.get(key).is_some_and(|item| item.lane == Some(lane) && item.running_since.is_none());
    std::iter::from_fn(take).find(waits)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(state: &mut State, prefix: &str, count: usize, lane: Lane) {
        (0..count).for_each(|n| state.wake(&format!("{prefix}{n}").into(), lane));
    }

    /// How many turns pass before a key's, while every Platform that runs is woken again at once.
    fn turns_until(state: &mut State, key: &str) -> usize {
        let passed = (0..100_000).take_while(|_| {
            let turn = state.pick(Instant::now()).unwrap();
            state.wake(&turn.key, Lane::Step);
            state.done(&turn.key, Timers::default());
            &*turn.key != key
        });
        passed.count()
    }

    #[test]
    fn a_platform_runs_once_at_a_time_and_again_if_woken_meanwhile() {
        let (mut state, key, now) = (State::default(), Key::from("a"), Instant::now());
        [Lane::Background, Lane::Edit(1), Lane::Step].into_iter().for_each(|lane| state.wake(&key, lane));
        assert!(state.pick(now).is_some());
        state.wake(&key, Lane::Step);
        assert_eq!(state.pick(now), None);
        state.done(&key, Timers::default());
        assert!(state.pick(now).is_some());
        state.done(&key, Timers::default());
        assert_eq!(state.pick(now), None);
        assert!(state.items.is_empty());
    }

    #[test]
    fn an_edit_passes_a_rollout_and_flapping_children() {
        for (writer, buried_under) in [(2, 1000), (1, 0)] {
            let mut state = State::default();
            fill(&mut state, "flapping", 50, Lane::Step);
            fill(&mut state, "rollout", 1000, Lane::Edit(1));
            state.wake(&"urgent".into(), Lane::Edit(writer));
            fill(&mut state, "later", buried_under, Lane::Edit(1));
            assert!(turns_until(&mut state, "urgent") < 24);
        }
    }

    #[test]
    fn no_lane_starves() {
        for (key, lane) in [("oldest0", Lane::Edit(1)), ("oldest0", Lane::Background)] {
            let mut state = State::default();
            fill(&mut state, "oldest", 1, lane);
            fill(&mut state, "flapping", 50, Lane::Step);
            fill(&mut state, "rollout", 1000, Lane::Edit(1));
            assert!(turns_until(&mut state, key) < 24, "{lane:?}");
        }
    }

    #[test]
    fn a_bulk_of_edits_waits_for_the_window_and_a_lone_one_does_not() {
        let mut state = State { window: Window::of(3), ..State::default() };
        let (now, later) = (Instant::now(), Instant::now() + Duration::from_secs(3600));
        fill(&mut state, "bulk", 100, Lane::Edit(1));
        let started: Vec<_> = std::iter::from_fn(|| state.pick(now)).collect();
        assert_eq!(started.len(), 3);
        state.wake(&"lone".into(), Lane::Edit(2));
        assert_eq!(state.pick(now).map(|turn| turn.key), Some("lone".into()));
        state.done(&"lone".into(), Timers::default());

        // One is settled, and one waits for a slow operator.
        state.done(&started[0].key, Timers::default());
        state.done(&started[1].key, Timers { retry: Some(later), report: None });
        let done_at = Instant::now();
        assert!(state.pick(done_at).is_some());
        assert!(state.pick(done_at + window::QUIET).is_some());
        assert_eq!(state.pick(done_at + window::QUIET), None);
        assert!(state.pick(done_at + window::LONGEST).is_some());
    }

    #[test]
    fn steps_gather_only_behind_a_bulk_of_edits() {
        for (waiting_edits, wait) in [(FEW + 2, GATHER), (1, Duration::ZERO)] {
            let (mut state, now) = (State { window: Window::of(1), ..State::default() }, Instant::now());
            fill(&mut state, "bulk", waiting_edits, Lane::Edit(1));
            assert!(state.pick(now).is_some());
            fill(&mut state, "moving", 3, Lane::Step);
            state.wake(&"lone".into(), Lane::Edit(2));
            let mut turns = |at| std::iter::from_fn(|| state.pick(at)).count();
            assert_eq!([turns(now), turns(now + wait)], if wait.is_zero() { [4, 0] } else { [1, 3] });
        }
    }

    #[test]
    fn reports_are_rationed_but_none_waits_for_ever() {
        let (mut state, now) = (State::default(), Instant::now());
        (0..100).for_each(|n| state.done(&n.to_string().into(), Timers { retry: None, report: Some(now) }));
        let mut reports = |at| std::iter::from_fn(|| state.pick(at)).filter(|turn| turn.report).count();
        assert_eq!([now, now + REPORT_INTERVAL * 4, now + REPORT_PATIENCE].map(&mut reports), [31, 4, 65]);
    }
}
