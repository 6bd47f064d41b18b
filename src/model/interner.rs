//! Keeps one copy of equal values, for as long as anything uses it.

use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Weak};

use foldhash::fast::RandomState;
use parking_lot::Mutex;

pub struct Interner<T> {
    hasher: RandomState,
    table: Mutex<Table<T>>,
}

struct Table<T> {
    by_hash: foldhash::HashMap<u64, Weak<T>>,
    sweep_at: usize,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { hasher: RandomState::default(), table: Mutex::new(Table { by_hash: Default::default(), sweep_at: 0 }) }
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub fn intern(&self, value: T) -> Arc<T> {
        let hash = self.hasher.hash_one(&value);
        let mut table = self.table.lock();
        if let Some(known) = table.by_hash.get(&hash).and_then(Weak::upgrade).filter(|known| **known == value) {
            return known;
        }
        if table.by_hash.len() >= table.sweep_at {
            table.by_hash.retain(|_, value| value.strong_count() > 0);
            table.sweep_at = table.by_hash.len() * 3 / 2 + 64;
        }
        let value = Arc::new(value);
        table.by_hash.insert(hash, Arc::downgrade(&value));
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_shared_and_unused_ones_forgotten() {
        let interner = Interner::default();
        let kept = interner.intern(-1);
        for number in 0..10_000 {
            interner.intern(number);
        }
        assert!(Arc::ptr_eq(&kept, &interner.intern(-1)));
        assert!(interner.table.lock().by_hash.len() < 100);
    }
}
