//! Exponential backoff for failures, and a token bucket for status writes.

use std::time::Duration;

use tokio::time::Instant;

/// Counts failures in a row. The delay doubles with each, with jitter, up to a limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backoff {
    pub failures: u32,
}

impl Backoff {
    pub(super) fn next(&mut self, first: Duration, limit: Duration) -> Duration {
        let delay = first.saturating_mul(1 << self.failures.min(16)).min(limit);
        self.failures = self.failures.saturating_add(1);
        delay.mul_f64(0.75 + fastrand::f64() / 4.0)
    }

    /// Waits before a watch that has failed is polled again.
    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next(Duration::from_millis(100), Duration::from_secs(10))).await;
    }
}

/// Allows a burst of 30, and then one for each `INTERVAL_MS`. It keeps only the time at which it is full again.
#[derive(Default)]
pub struct TokenBucket<const INTERVAL_MS: u64> {
    full_at: Option<Instant>,
}

impl<const INTERVAL_MS: u64> TokenBucket<INTERVAL_MS> {
    pub const INTERVAL: Duration = Duration::from_millis(INTERVAL_MS);
    const BURST: u32 = 30;

    /// A time in the past, or `None`, if a token is free.
    pub fn next_token_at(&self) -> Option<Instant> {
        self.full_at?.checked_sub(Self::INTERVAL * Self::BURST)
    }

    /// Takes a token even from an empty bucket, which delays the next one further.
    pub fn take(&mut self, now: Instant) {
        self.full_at = Some(self.full_at.map_or(now, |at| at.max(now)) + Self::INTERVAL);
    }

    /// Like [`Self::take`], but the next token is never more than one interval away.
    pub fn take_without_debt(&mut self, now: Instant) {
        self.take(now);
        self.full_at = self.full_at.min(Some(now + Self::INTERVAL * (Self::BURST + 1)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_doubles_up_to_its_limit() {
        let mut backoff = Backoff::default();
        for full in [1, 2, 4, 8].into_iter().chain([10; 40]).map(Duration::from_secs) {
            let delay = backoff.next(Duration::from_secs(1), Duration::from_secs(10));
            assert!((full * 3 / 4..=full).contains(&delay), "{delay:?} for {full:?}");
        }
    }

    #[test]
    fn tokens_taken_beyond_the_burst_are_owed_unless_debt_is_waived() {
        let now = Instant::now();
        for (taken, wait, wait_without_debt) in [(30, 0, 0), (31, 1, 1), (40, 10, 1)] {
            let [mut owing, mut waived] = <[TokenBucket<1000>; 2]>::default();
            for _ in 0..taken {
                owing.take(now);
                waived.take_without_debt(now);
            }
            let expected = [wait, wait_without_debt].map(|seconds| Some(now + Duration::from_secs(seconds)));
            assert_eq!([owing.next_token_at(), waived.next_token_at()], expected, "{taken}");
        }
    }
}
