//! An LRU cache of the Platforms that are changing, parsed, so that their next reconciles need not parse them again.

use std::hash::RandomState;
use std::num::NonZeroUsize;

use clru::{CLruCache, WeightScale};
use parking_lot::Mutex;

use crate::queue::Key;

/// The bytes of JSON that may be held. Parsed, they take about ten times as much.
const BUDGET: usize = 1 << 20;

/// Each value comes with the size of its JSON.
pub struct Warm<T>(Mutex<CLruCache<Key, (usize, T), RandomState, BySize>>);

struct BySize;

impl<T> WeightScale<Key, (usize, T)> for BySize {
    fn weight(&self, _: &Key, (size, _): &(usize, T)) -> usize {
        *size
    }
}

impl<T> Warm<T> {
    pub fn new() -> Self {
        Self(CLruCache::with_scale(const { NonZeroUsize::new(BUDGET).unwrap() }, BySize).into())
    }

    pub fn take(&self, key: &Key) -> Option<T> {
        self.0.lock().pop(key).map(|(_, value)| value)
    }

    pub fn keep(&self, key: &Key, size: usize, value: T) {
        _ = self.0.lock().put_with_weight(key.clone(), (size, value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_make_room_and_one_too_large_displaces_none() {
        let (warm, keys) = (Warm::new(), ["a", "b", "c", "huge"].map(Key::from));
        for (key, size) in keys.iter().zip([BUDGET / 2, BUDGET / 2, 1, BUDGET + 1]) {
            warm.keep(key, size, size);
        }
        assert_eq!(keys.each_ref().map(|key| warm.take(key)), [None, Some(BUDGET / 2), Some(1), None]);
        assert_eq!(warm.take(&keys[1]), None);
    }
}
