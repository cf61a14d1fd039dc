//! Limits how many edited Platforms are under way at once.
//!
//! Starting a bulk of edits together would finish none sooner, and every later edit would wait behind a backlog in the
//! API server and the other operators. A Platform frees its slot when it is settled, or idle: waiting for an operator.
//! Lagging watches also make it look idle, so the idle time grows with the lag, or a slow server would get more work.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::Key;

/// The least time without an event after which a Platform frees its slot.
pub const MIN_IDLE: Duration = Duration::from_secs(1);
/// The same in multiples of the watch lag. Our write and the operator's answer each take one lag, and lag varies.
const IDLE_LAGS: u32 = 6;
/// A Platform frees its slot after this long even if it is busy, so that a flapping child cannot block edits.
pub const MAX_STAY: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct InFlight {
    limit: Option<usize>,
    slots: HashMap<Key, Slot>,
    /// How long our writes have lately taken to show on a watch.
    lag: Duration,
}

struct Slot {
    taken_at: Instant,
    idle_since: Option<Instant>,
}

impl Slot {
    fn expires_at(&self, lag: Duration) -> Instant {
        let latest = self.taken_at + MAX_STAY;
        self.idle_since.map_or(latest, |since| latest.min(since + MIN_IDLE.max(lag * IDLE_LAGS)))
    }
}

impl InFlight {
    pub fn up_to(limit: usize) -> Self {
        Self { limit: Some(limit), ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.limit.is_some_and(|limit| self.slots.len() >= limit)
    }

    pub fn insert(&mut self, key: &Key, now: Instant) {
        self.slots.insert(key.clone(), Slot { taken_at: now, idle_since: None });
    }

    /// `None` says that the Platform has work again.
    pub fn set_idle_since(&mut self, key: &Key, since: Option<Instant>) {
        if let Some(slot) = self.slots.get_mut(key) {
            slot.idle_since = since;
        }
    }

    pub fn remove(&mut self, key: &Key) {
        self.slots.remove(key);
    }

    /// The estimate rises at once and falls slowly, so that one quick write does not hide an overloaded server.
    pub fn record_watch_lag(&mut self, lag: Duration) {
        self.lag = lag.max(self.lag * 7 / 8).min(MAX_STAY);
    }

    pub fn expire(&mut self, now: Instant) {
        self.slots.retain(|_, slot| slot.expires_at(self.lag) > now);
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        self.slots.values().map(|slot| slot.expires_at(self.lag)).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_platform_frees_its_slot_later_while_the_server_lags() {
        let (short, long) = (Duration::from_millis(10), Duration::from_secs(2));
        let recovered = [vec![long], vec![short; 30]].concat();
        for (lags, idle, stay) in [
            (&[short][..], false, MAX_STAY),
            (&[short], true, MIN_IDLE),
            (&[short, long], true, long * IDLE_LAGS),
            (&recovered, true, MIN_IDLE),
            (&[Duration::MAX], true, MAX_STAY),
        ] {
            let (mut in_flight, key, now) = (InFlight::up_to(1), Key::from("a"), Instant::now());
            in_flight.insert(&key, now);
            in_flight.set_idle_since(&key, idle.then_some(now));
            lags.iter().for_each(|lag| in_flight.record_watch_lag(*lag));
            assert_eq!(in_flight.next_expiry(), Some(now + stay), "{lags:?}");
            let full = [stay - short, stay].map(|after| {
                in_flight.expire(now + after);
                in_flight.is_full()
            });
            assert_eq!(full, [true, false]);
        }
    }
}
