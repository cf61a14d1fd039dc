//! Fencing: a replica that has lost its lease must not write, or it would undo the new leader's work.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{RwLock, RwLockReadGuard};
use tokio::time::Instant;

/// How long a write may go on after its permit has ended. Another replica takes over later than that.
const GRACE: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Fence {
    permit: Mutex<Permit>,
    /// Held for reading by each write in flight.
    in_flight: RwLock<()>,
}

/// When this process may start a write.
#[derive(Clone, Copy, Default)]
pub enum Permit {
    #[default]
    Never,
    Until(Instant),
    /// The process runs without leader election.
    Always,
}

impl Fence {
    pub fn set(&self, permit: Permit) {
        *self.permit.lock() = permit;
    }

    /// Waits until no write is in flight.
    pub async fn drain(&self) {
        drop(self.in_flight.write().await);
    }

    pub(super) async fn begin_write(&self) -> RwLockReadGuard<'_, ()> {
        self.in_flight.read().await
    }

    /// How long a write that starts now may take; `None` if it may not start.
    pub(super) fn allowance(&self) -> Option<Duration> {
        match *self.permit.lock() {
            Permit::Never => None,
            Permit::Until(until) => Some(until.checked_duration_since(Instant::now())? + GRACE),
            Permit::Always => Some(super::DEADLINE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fence_is_closed_until_opened_and_lapses_by_itself() {
        let fence = Fence::default();
        assert_eq!(fence.allowance(), None);
        fence.set(Permit::Until(Instant::now() + Duration::from_secs(60)));
        assert!(fence.allowance().is_some());
        fence.set(Permit::Until(Instant::now() - Duration::from_millis(1)));
        assert_eq!(fence.allowance(), None);
    }
}
