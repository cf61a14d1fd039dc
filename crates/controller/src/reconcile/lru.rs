//! A cache that is bounded in bytes, and drops what was used least recently.

use std::hash::{Hash, RandomState};
use std::num::NonZeroUsize;

use clru::{CLruCache, WeightScale};
use parking_lot::Mutex;

/// Each value comes with its size.
pub struct Lru<K, V>(Mutex<CLruCache<K, (usize, V), RandomState, BySize>>);

struct BySize;

impl<K, V> WeightScale<K, (usize, V)> for BySize {
    fn weight(&self, _: &K, (size, _): &(usize, V)) -> usize {
        *size
    }
}

impl<K: Clone + Eq + Hash, V> Lru<K, V> {
    pub fn new(bytes: usize) -> Self {
        Self(CLruCache::with_scale(NonZeroUsize::new(bytes).unwrap_or(NonZeroUsize::MIN), BySize).into())
    }

    pub fn take(&self, key: &K) -> Option<V> {
        self.0.lock().pop(key).map(|(_, value)| value)
    }

    /// A value that is larger than the whole cache is dropped.
    pub fn keep(&self, key: K, size: usize, value: V) {
        _ = self.0.lock().put_with_weight(key, (size, value));
    }

    pub fn get_or_default(&self, key: K, size: usize) -> V
    where
        V: Clone + Default,
    {
        let mut all = self.0.lock();
        all.get(&key).map(|(_, value)| value.clone()).unwrap_or_else(|| {
            let value = V::default();
            _ = all.put_with_weight(key, (size, value.clone()));
            value
        })
    }

    pub fn retain(&self, keep: impl Fn(&V) -> bool) {
        self.0.lock().retain(|_, (_, value)| keep(value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_never_holds_more_than_its_bytes() {
        let cache = Lru::new(1000);
        (0..10).for_each(|key| cache.keep(key, 300, ()));
        cache.keep(10, 1001, ());
        assert_eq!(Vec::from_iter((0..=10).filter(|key| cache.take(key).is_some())), [7, 8, 9]);
    }
}
