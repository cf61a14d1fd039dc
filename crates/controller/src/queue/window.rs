//! The Platforms that edits have set going, and that still keep the API server busy.
//!
//! A Platform leaves when it is settled, or when it has come to wait for another operator. Silence shows that only if
//! the API server keeps up. If its lag counted as waiting, a slow server would be given ever more work.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::Key;

/// How long a Platform must be silent to count as waiting, at the least.
pub const QUIET: Duration = Duration::from_secs(1);
/// And in multiples of the lag: our write and the operator's answer each take one, and it varies.
const QUIET_LAGS: u32 = 6;
/// It leaves after this long whatever it does.
pub const LONGEST: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Window {
    /// `None` for no limit.
    size: Option<usize>,
    places: HashMap<Key, Place>,
    /// How long our writes have lately taken to show on a watch.
    lag: Duration,
}

struct Place {
    entered_at: Instant,
    silent_since: Option<Instant>,
}

impl Place {
    fn leaves_at(&self, lag: Duration) -> Instant {
        let latest = self.entered_at + LONGEST;
        self.silent_since.map_or(latest, |since| latest.min(since + QUIET.max(lag * QUIET_LAGS)))
    }
}

impl Window {
    pub fn of(size: usize) -> Self {
        Self { size: Some(size), ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.size.is_some_and(|size| self.places.len() >= size)
    }

    pub fn enter(&mut self, key: &Key, now: Instant) {
        self.places.insert(key.clone(), Place { entered_at: now, silent_since: None });
    }

    /// `None` says that it has work again.
    pub fn set_silent(&mut self, key: &Key, since: Option<Instant>) {
        if let Some(place) = self.places.get_mut(key) {
            place.silent_since = since;
        }
    }

    pub fn leave(&mut self, key: &Key) {
        self.places.remove(key);
    }

    /// A longer lag counts at once, and fades slowly.
    pub fn note_lag(&mut self, lag: Duration) {
        self.lag = lag.max(self.lag * 7 / 8).min(LONGEST);
    }

    pub fn expire(&mut self, now: Instant) {
        self.places.retain(|_, place| place.leaves_at(self.lag) > now);
    }

    /// When the next place falls free by itself.
    pub fn opens_at(&self) -> Option<Instant> {
        self.places.values().map(|place| place.leaves_at(self.lag)).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_frees_a_place_later_while_the_server_lags() {
        let (short, long) = (Duration::from_millis(10), Duration::from_secs(2));
        let recovered = [vec![long], vec![short; 30]].concat();
        for (lags, silent, stay) in [
            (&[short][..], false, LONGEST),
            (&[short], true, QUIET),
            (&[short, long], true, long * QUIET_LAGS),
            (&recovered, true, QUIET),
            (&[Duration::MAX], true, LONGEST),
        ] {
            let (mut window, key, now) = (Window::of(1), Key::from("a"), Instant::now());
            window.enter(&key, now);
            window.set_silent(&key, silent.then_some(now));
            lags.iter().for_each(|lag| window.note_lag(*lag));
            assert_eq!(window.opens_at(), Some(now + stay), "{lags:?}");
            let full = [stay - short, stay].map(|after| {
                window.expire(now + after);
                window.is_full()
            });
            assert_eq!(full, [true, false]);
        }
    }
}
