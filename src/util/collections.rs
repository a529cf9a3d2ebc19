//! Hash maps and sets that work across dynamic libraries, and a copy-on-write map.
//!
//! The default hasher of `hashbrown` and `hashlink` reads part of its seed from a static. Each
//! dynamic library has its own, so a table that one library filled would miss its keys in another.
#![expect(clippy::disallowed_types, reason = "these aliases are their replacements")]

use std::hash::{BuildHasher, Hash};

use hashbrown::Equivalent;

use super::VersionedVec;

/// A randomly seeded hasher that stores its whole seed.
pub(crate) type RandomState = foldhash::fast::SeedableRandomState;

pub(crate) type HashMap<K, V> = hashbrown::HashMap<K, V, RandomState>;
pub(crate) type HashSet<T> = hashbrown::HashSet<T, RandomState>;
pub(crate) type LinkedHashMap<K, V> = hashlink::LinkedHashMap<K, V, RandomState>;

/// The mean number of entries per bucket above which the bucket count grows eightfold.
const MAX_LOAD_FACTOR: usize = 2;
const INITIAL_BUCKET_COUNT: usize = 16;

/// A hash map on a [`VersionedVec`]: writing to a clone copies only the neighbouring entries.
///
/// Its order of iteration differs between processes.
#[derive(Clone)]
pub(crate) struct SharedMap<K, V> {
    buckets: VersionedVec<Vec<(K, V)>>,
    /// A power of two.
    bucket_count: usize,
    len: usize,
    hasher: RandomState,
}

impl<K, V> Default for SharedMap<K, V> {
    fn default() -> Self {
        Self {
            buckets: VersionedVec::default(),
            bucket_count: INITIAL_BUCKET_COUNT,
            len: 0,
            hasher: RandomState::default(),
        }
    }
}

impl<K: Clone + Eq + Hash, V: Clone> SharedMap<K, V> {
    #[inline(always)]
    pub fn get<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Option<&V> {
        let bucket = self.buckets.get(self.get_bucket_index(key))?;
        // Unlike `find`, a loop is always inlined.
        for (other, value) in bucket {
            if key.equivalent(other) {
                return Some(value);
            }
        }
        None
    }

    pub fn insert(&mut self, key: K, value: V) {
        let bucket = self.buckets.get_mut(self.get_bucket_index(&key));
        if let Some((_, old)) = bucket.iter_mut().find(|(other, _)| *other == key) {
            *old = value;
            return;
        }
        bucket.reserve_exact(1);
        bucket.push((key, value));
        self.len += 1;
        if self.len > self.bucket_count * MAX_LOAD_FACTOR {
            let resized = Self { bucket_count: self.bucket_count * 8, ..Self::default() };
            for (key, value) in std::mem::replace(self, resized).iter() {
                self.insert(key.clone(), value.clone());
            }
        }
    }

    pub fn remove<Q: Hash + Equivalent<K> + ?Sized>(&mut self, key: &Q) -> Option<V> {
        let bucket_index = self.get_bucket_index(key);
        let position =
            self.buckets.get(bucket_index)?.iter().position(|(k, _)| key.equivalent(k))?;
        self.len -= 1;
        Some(self.buckets.get_mut(bucket_index).swap_remove(position).1)
    }

    pub fn retain(&mut self, predicate: impl Fn(&V) -> bool) {
        let retained = self.iter().filter(|(_, value)| predicate(value));
        *self = retained.map(|(key, value)| (key.clone(), value.clone())).collect();
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.buckets.iter().flat_map(|(_, bucket)| bucket).map(|(key, value)| (key, value))
    }

    #[inline(always)]
    fn get_bucket_index(&self, key: &(impl Hash + ?Sized)) -> u32 {
        (self.hasher.hash_one(key) as usize & (self.bucket_count - 1)) as u32
    }
}

impl<K: Clone + Eq + Hash, V: Clone> FromIterator<(K, V)> for SharedMap<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut map = Self::default();
        for (key, value) in entries {
            map.insert(key, value);
        }
        map
    }
}

impl<K: Clone + Eq + Hash, V: Clone + PartialEq> PartialEq for SharedMap<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.len == other.len && self.iter().all(|(key, value)| other.get(key) == Some(value))
    }
}
