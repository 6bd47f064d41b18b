//! Finds values by key for as long as anything else holds them, so that none is in memory twice.

use std::hash::Hash;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_while_it_is_held_and_leaves_nothing_behind() {
        let map = WeakMap::default();
        let kept = map.get_or_insert_with(-1, || Arc::new("kept"));
        for number in 0..10_000 {
            map.get_or_insert_with(number, || Arc::new("dropped"));
        }
        assert!(Arc::ptr_eq(&kept, &map.get_or_insert_with(-1, || Arc::new("another"))));
        assert!(map.get(&9_999).is_none() && map.0.lock().entries.len() < 100);
    }
}
