//! A queue of keys that are each due at one time. It reads no clock, so loops that use it can be simulated.

use std::collections::{BTreeMap, BTreeSet};

pub struct Timers<K, T> {
    by_time: BTreeSet<(T, K)>,
    by_key: BTreeMap<K, T>,
}

impl<K, T> Default for Timers<K, T> {
    fn default() -> Self {
        Self { by_time: BTreeSet::new(), by_key: BTreeMap::new() }
    }
}

impl<K: Ord + Clone, T: Ord + Copy> Timers<K, T> {
    /// Replaces the key's time.
    pub fn set(&mut self, key: K, at: T) {
        self.cancel(&key);
        self.by_time.insert((at, key.clone()));
        self.by_key.insert(key, at);
    }

    /// Sets the key's time, unless it has an earlier one.
    pub fn set_no_later(&mut self, key: &K, at: T) {
        if self.by_key.get(key).is_none_or(|known| at < *known) {
            self.set(key.clone(), at);
        }
    }

    pub fn cancel(&mut self, key: &K) {
        if let Some((key, at)) = self.by_key.remove_entry(key) {
            self.by_time.remove(&(at, key));
        }
    }

    /// The earliest time, with its key.
    pub fn first(&self) -> Option<(T, &K)> {
        self.by_time.first().map(|(at, key)| (*at, key))
    }

    /// Every time with its key, the earliest first.
    pub fn iter(&self) -> impl Iterator<Item = (T, &K)> {
        self.by_time.iter().map(|(at, key)| (*at, key))
    }

    pub fn next_time(&self) -> Option<T> {
        self.first().map(|(at, _)| at)
    }

    /// Removes the key with the earliest time, if that is no later than `now`.
    pub fn pop_due(&mut self, now: T) -> Option<K> {
        self.next_time().filter(|at| *at <= now)?;
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }

    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_is_due_once_at_its_last_time() {
        let mut timers = Timers::default();
        for (key, at) in [("moved", 1), ("moved", 4), ("cancelled", 2), ("hastened", 9), ("late", 6)] {
            timers.set(key, at);
        }
        timers.cancel(&"cancelled");
        timers.set_no_later(&"hastened", 3);
        timers.set_no_later(&"hastened", 8);
        let due: Vec<_> = std::iter::from_fn(|| timers.pop_due(4)).collect();
        assert_eq!(due, ["hastened", "moved"]);
        assert_eq!((timers.next_time(), timers.len()), (Some(6), 1));
    }
}
