//! A map that does not keep its values alive.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

/// A value that is gone leaves its entry behind, so that dropping the value needs no lock on the
/// map. Such entries are cleared out each time that the map has doubled.
pub(super) struct WeakMap<K, V> {
    entries: BTreeMap<K, Weak<V>>,
    len_after_clearing: usize,
}

impl<K, V> Default for WeakMap<K, V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), len_after_clearing: 0 }
    }
}

impl<K: Ord, V> WeakMap<K, V> {
    pub(super) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<Arc<V>>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key)?.upgrade()
    }

    pub(super) fn insert(&mut self, key: K, value: &Arc<V>) {
        if self.entries.len() > 2 * self.len_after_clearing {
            self.entries.retain(|_, value| value.strong_count() > 0);
            self.len_after_clearing = self.entries.len();
        }
        self.entries.insert(key, Arc::downgrade(value));
    }

    pub(super) fn remove(&mut self, key: &K) {
        self.entries.remove(key);
    }

    pub(super) fn values(&self) -> impl Iterator<Item = Arc<V>> {
        self.entries.values().filter_map(Weak::upgrade)
    }
}
