//! What the Platforms that are moving have parsed, so that their next turns need not parse it again.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::queue::Key;

/// The bytes of JSON that may be held. Parsed, they take about ten times as much.
const BUDGET: usize = 1 << 20;

/// The entries with their sizes, the oldest first.
pub struct Warm<T>(Mutex<VecDeque<(Key, usize, T)>>);

impl<T> Default for Warm<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Warm<T> {
    pub fn take(&self, key: &Key) -> Option<T> {
        let mut entries = self.0.lock();
        let place = entries.iter().rposition(|(other, ..)| other == key)?;
        entries.remove(place).map(|(.., value)| value)
    }

    pub fn keep(&self, key: &Key, size: usize, value: T) {
        let Some(room) = BUDGET.checked_sub(size) else { return };
        let mut entries = self.0.lock();
        let mut used: usize = entries.iter().map(|(_, size, _)| size).sum();
        while used > room
            && let Some((_, size, _)) = entries.pop_front()
        {
            used -= size;
        }
        entries.push_back((key.clone(), size, value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_make_room_and_one_too_large_displaces_none() {
        let (warm, keys) = (Warm::default(), ["a", "b", "c", "huge"].map(Key::from));
        for (key, size) in keys.iter().zip([BUDGET / 2, BUDGET / 2, 1, BUDGET + 1]) {
            warm.keep(key, size, size);
        }
        assert_eq!(keys.each_ref().map(|key| warm.take(key)), [None, Some(BUDGET / 2), Some(1), None]);
        assert_eq!(warm.take(&keys[1]), None);
    }
}
