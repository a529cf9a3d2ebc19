//! A stat's value for each key of its `by`.

use crate::catalog::NextThreshold;
use crate::payload::Scalar;
use crate::util::{SharedMap, VersionedVec};

/// Keys are only ever added, so each keeps its index. Clones share structure.
#[derive(Clone, Default)]
pub(crate) struct Breakdown {
    indices: SharedMap<Scalar, u32>,
    keys: VersionedVec<Option<Scalar>>,
    values: VersionedVec<(f64, NextThreshold)>,
    len: u32,
}

impl Breakdown {
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Returns the index and the value of `key`.
    pub fn find(&self, key: Scalar<&str>) -> Option<(u32, f64)> {
        self.indices.get(&key).map(|index| (*index, self.get_value(*index)))
    }

    /// Returns the index of `key`, and its slot for writing at `version`.
    #[inline(always)]
    pub fn find_mut(
        &mut self,
        key: Scalar<&str>,
        version: u64,
    ) -> Option<(u32, &mut (f64, NextThreshold))> {
        let index = *self.indices.get(&key)?;
        Some((index, self.values.write(index, version)))
    }

    pub fn get(&self, key: &Scalar) -> Option<f64> {
        self.find(key.borrowed()).map(|(_, value)| value)
    }

    /// Sets the value of `key` at `version`, which must be above 0 and never decrease.
    pub fn insert(&mut self, key: Scalar, value: f64, version: u64) {
        let index = self.indices.get(&key).copied().unwrap_or_else(|| self.push_key(key));
        self.set_value(index, value, version);
    }

    fn push_key(&mut self, key: Scalar) -> u32 {
        self.indices.insert(key.clone(), self.len);
        *self.keys.get_mut(self.len) = Some(key);
        self.len += 1;
        self.len - 1
    }

    #[inline]
    pub fn get_value(&self, index: u32) -> f64 {
        self.values.get(index).map_or(0.0, |(value, _)| *value)
    }

    /// As [`insert`](Self::insert), for the key at `index`.
    #[inline]
    pub fn set_value(&mut self, index: u32, value: f64, version: u64) {
        self.values.write(index, version).0 = value;
    }

    /// Makes this clone, taken at the version `since`, equal to `source` at `version`.
    pub fn refresh_from(&mut self, source: &Self, since: u64, version: u64) {
        for key in (self.len..source.len).filter_map(|index| source.get_key(index)) {
            self.push_key(key.clone());
        }
        self.values.refresh_from(&source.values, since, version);
    }

    fn get_key(&self, index: u32) -> Option<&Scalar> {
        self.keys.get(index)?.as_ref()
    }

    /// Returns the keys that were set after the version `since`, and the others of their chunks.
    pub fn written_after(&self, since: u64) -> impl Iterator<Item = (&Scalar, f64)> {
        let values = self.values.written_after(since);
        values.filter_map(|(index, (value, _))| Some((self.get_key(index)?, *value)))
    }

    /// Returns every key with its value, sorted by key so that the insertion order does not show.
    pub fn sorted(&self) -> Vec<(&Scalar, f64)> {
        let mut entries = Vec::from_iter(self.written_after(0));
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries
    }
}

impl FromIterator<(Scalar, f64)> for Breakdown {
    fn from_iter<I: IntoIterator<Item = (Scalar, f64)>>(entries: I) -> Self {
        let mut breakdown = Self::default();
        for (key, value) in entries {
            breakdown.insert(key, value, 1);
        }
        breakdown
    }
}

impl PartialEq for Breakdown {
    fn eq(&self, other: &Self) -> bool {
        self.len == other.len && self.written_after(0).all(|(key, n)| other.get(key) == Some(n))
    }
}
