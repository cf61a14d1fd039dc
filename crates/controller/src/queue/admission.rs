//! Which keys may start now, so that no namespace and no Platform takes all the workers or all the memory.
//!
//! A reconcile that waits, as for a webhook or a throttled account, cannot be interrupted. So once it is [`SLOW`] it
//! gives its worker back, and counts only against its own namespace.

use std::collections::HashMap;
use std::time::Duration;

use platform_engine::expr::Share;
use tokio::time::Instant;

use super::Key;

/// After this long, a reconcile no longer counts as holding a worker.
pub const SLOW: Duration = Duration::from_millis(500);
/// Once this many times `workers` reconciles run, slow ones included, a namespace may have only one.
const CROWDED: usize = 4;
/// No more than this many times `workers` ever run. Each takes a thread.
pub const MOST: usize = 16;

#[derive(Default)]
pub struct Admission {
    /// `None` for no limit.
    pub workers: Option<usize>,
    running: HashMap<Key, Running>,
    namespaces: HashMap<Box<str>, Load>,
    /// The sum over all namespaces.
    total: Load,
}

struct Running {
    since: Instant,
    share: Share,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Load {
    queued: usize,
    running: usize,
    /// The parts of a budget that the running reconciles hold, except those with the least share.
    parts: usize,
}

/// A key without its name. All Blueprints count as one namespace.
fn namespace(key: &str) -> &str {
    key.rsplit_once('/').map_or("", |(namespace, _)| namespace)
}

fn parts(share: Share) -> usize {
    if share == Share::LEAST { 0 } else { share.parts() }
}

impl Admission {
    pub fn enqueue(&mut self, key: &Key) {
        self.change(key, |load| load.queued += 1);
    }

    /// `was_queued` is false for a key that starts only to write its status.
    pub fn start(&mut self, key: &Key, share: Share, was_queued: bool, now: Instant) {
        self.running.insert(key.clone(), Running { since: now, share });
        self.change(key, |load| {
            *load = Load {
                queued: load.queued - usize::from(was_queued),
                running: load.running + 1,
                parts: load.parts + parts(share),
            };
        });
    }

    pub fn finish(&mut self, key: &Key) {
        if let Some(Running { share, .. }) = self.running.remove(key) {
            self.change(key, |load| (load.running, load.parts) = (load.running - 1, load.parts - parts(share)));
        }
    }

    fn change(&mut self, key: &Key, change: impl Fn(&mut Load)) {
        change(&mut self.total);
        let mut load =
            self.namespaces.remove_entry(namespace(key)).unwrap_or_else(|| (namespace(key).into(), Load::default()));
        change(&mut load.1);
        self.namespaces.extend((load.1 != Load::default()).then_some(load));
    }

    pub fn is_running(&self, key: &Key) -> bool {
        self.running.contains_key(key)
    }

    pub fn slow(&self, now: Instant) -> impl Iterator<Item = &Key> {
        self.running.iter().filter(move |(_, it)| it.since + SLOW <= now).map(|(key, _)| key)
    }

    /// When the next reconcile turns slow.
    pub fn next_slow_at(&self, now: Instant) -> Option<Instant> {
        self.running.values().map(|it| it.since + SLOW).filter(|at| *at > now).min()
    }

    pub fn longest_running_since(&self) -> Option<Instant> {
        self.running.values().map(|it| it.since).min()
    }

    pub fn has_free_worker(&self, now: Instant) -> bool {
        let running = self.total.running;
        self.workers.is_none_or(|workers| running < MOST * workers && running - self.slow(now).count() < workers)
    }

    /// Whether any queued key is in a namespace that has room. If none is, the queue need not be searched.
    pub fn has_candidates(&self) -> bool {
        let mut busy: Vec<&str> = self.running.keys().map(|key| namespace(key)).collect();
        busy.sort_unstable();
        busy.dedup();
        let full = busy.into_iter().filter_map(|it| self.namespaces.get(it)).filter(|load| !self.has_room(load));
        full.map(|load| load.queued).sum::<usize>() < self.total.queued
    }

    fn has_room(&self, namespace: &Load) -> bool {
        self.workers
            .is_none_or(|workers| namespace.running < if self.total.running < CROWDED * workers { workers } else { 1 })
    }

    /// One namespace holds at most a whole budget, and all together at most two.
    pub fn admits(&self, key: &Key, share: Share) -> bool {
        let (load, whole) = (self.namespaces.get(namespace(key)).copied().unwrap_or_default(), Share::WHOLE.parts());
        self.has_room(&load) && (parts(share) == 0 || load.parts + parts(share) <= whole && self.total.parts <= whole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Starts as many of a namespace's keys as are admitted, and gives their number.
    fn flood(admission: &mut Admission, namespace: &str, share: Share, now: Instant) -> usize {
        let keys = (0..).map(|_| Key::from(format!("{namespace}/{}", fastrand::u64(..))));
        let start = |key: &Key| {
            let is_admitted = admission.has_free_worker(now) && admission.admits(key, share);
            is_admitted.then(|| admission.start(key, share, false, now)).is_some()
        };
        keys.take_while(start).count()
    }

    #[test]
    fn slow_namespaces_give_their_workers_back() {
        let (mut admission, start) = (Admission { workers: Some(16), ..Admission::default() }, Instant::now());
        assert_eq!(flood(&mut admission, "a", Share::LEAST, start), 16);
        assert_eq!(flood(&mut admission, "b", Share::LEAST, start), 0);
        assert_eq!(flood(&mut admission, "a", Share::LEAST, start + SLOW), 0);
        let later = (1..=6).map(|n| flood(&mut admission, &format!("n{n}"), Share::LEAST, start + SLOW * n));
        assert_eq!(Vec::from_iter(later), [16, 16, 16, 1, 1, 1]);
    }

    #[test]
    fn large_platforms_take_turns_and_small_ones_pass_them() {
        let (mut admission, now) = (Admission { workers: Some(16), ..Admission::default() }, Instant::now());
        assert_eq!(["a", "b", "c"].map(|it| flood(&mut admission, it, Share::WHOLE, now)), [1, 1, 0]);
        assert_eq!(flood(&mut admission, "a", Share::LEAST, now), 14);
        Vec::from_iter(admission.running.keys().cloned()).iter().for_each(|key| admission.finish(key));
        assert!(admission.namespaces.is_empty() && admission.total == Load::default());
    }
}
