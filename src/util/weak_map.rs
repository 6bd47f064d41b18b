//! A map of weak references, for sharing a value for as long as anything uses it.

use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, LazyLock, Weak};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;

pub struct WeakMap<K, V>(Mutex<Table<K, V>>);

struct Table<K, V> {
    entries: HashMap<K, Weak<V>>,
    sweep_at: usize,
}

impl<K, V> Default for WeakMap<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Table { entries: HashMap::default(), sweep_at: 0 }))
    }
}

impl<K: Hash + Eq, V> WeakMap<K, V> {
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().entries.get(key)?.upgrade()
    }

    /// `new` runs with the map locked.
    pub fn get_or_insert_with(&self, key: K, new: impl FnOnce() -> Arc<V>) -> Arc<V> {
        let mut table = self.0.lock();
        if let Some(known) = table.entries.get(&key).and_then(Weak::upgrade) {
            return known;
        }
        if table.entries.len() >= table.sweep_at {
            table.entries.retain(|_, value| value.strong_count() > 0);
            table.sweep_at = table.entries.len() * 3 / 2 + 64;
        }
        let value = new();
        table.entries.insert(key, Arc::downgrade(&value));
        value
    }
}

/// Keeps one copy of equal values, by their hash.
pub type Interner<V> = WeakMap<u64, V>;

impl<V: Hash + Eq> Interner<V> {
    pub fn intern(&self, value: V) -> Arc<V> {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        let hash = HASHER.hash_one(&value);
        match self.get(&hash) {
            Some(known) if *known == value => known,
            _ => {
                let new = Arc::new(value);
                let kept = self.get_or_insert_with(hash, || new.clone());
                // Another value can have the same hash.
                if kept == new { kept } else { new }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn live_values_are_found_and_dropped_ones_are_removed() {
        let map = WeakMap::default();
        let kept = map.get_or_insert_with(-1, || Arc::new("kept"));
        for number in 0..10_000 {
            map.get_or_insert_with(number, || Arc::new("dropped"));
        }
        assert!(Arc::ptr_eq(&kept, &map.get_or_insert_with(-1, || Arc::new("another"))));
        assert!(map.get(&9_999).is_none() && map.0.lock().entries.len() < 100);
    }

    #[test]
    fn equal_values_are_shared_and_unused_ones_forgotten() {
        let interner = Interner::default();
        let kept = interner.intern(-1);
        for number in 0..10_000 {
            interner.intern(number);
        }
        assert!(Arc::ptr_eq(&kept, &interner.intern(-1)));
        assert!(interner.0.lock().entries.len() < 100);
    }
}
