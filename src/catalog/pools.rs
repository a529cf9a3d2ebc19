//! A pool's members, and the rotation that selects among them.
//!
//! Players on different devices and releases must get the same selection, so its result must never
//! change. `tests/suite/rules/pools/rotation.rs` pins it.

use std::sync::Arc;

use smol_str::SmolStr;
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

use super::Index;
use crate::definition::{Definition, Pool};
use crate::time::Cycle;

#[derive(Clone)]
pub(crate) struct CompiledPool {
    pub definition: Arc<Pool>,
    /// Sorted by index.
    pub members: Vec<PoolMember>,
}

/// What a selection reads of each member. It is copied here to avoid a cache miss per member.
#[derive(Clone)]
pub(crate) struct PoolMember {
    pub index: Index,
    pub id: SmolStr,
    pub cycle: Option<Cycle>,
    /// `true` if it has neither `requires` nor `available`.
    pub is_always_eligible: bool,
}

impl CompiledPool {
    pub(super) fn insert_member(&mut self, index: Index, definition: &Definition) {
        let member = PoolMember {
            index,
            id: SmolStr::new(&definition.id),
            cycle: definition.get_cycle(),
            is_always_eligible: definition.requires.is_none() && definition.available.is_none(),
        };
        self.members.insert(self.members.partition_point(|other| other.index < index), member);
    }

    /// Returns the cycle that its members share, or `None` if it has no member.
    pub fn get_cycle(&self) -> Option<Cycle> {
        self.members.first()?.cycle
    }
}

/// An eligible member's id and index.
pub(crate) type Candidate<'a> = (&'a str, Index);

/// The selections of every period from one set of eligible members.
///
/// Periods form rounds of `ceil(n / pick)`. Each round deals out its own permutation of the `n`
/// members, so any two rounds' worth of consecutive periods contain every member.
pub(crate) struct Rotation<'a> {
    eligible: Vec<Candidate<'a>>,
    pick: usize,
    seed: u64,
}

impl<'a> Rotation<'a> {
    pub fn new(pool: &Pool, seed: u64, eligible: Vec<Candidate<'a>>) -> Self {
        let pick = eligible.len().min(pool.pick as usize);
        Self { eligible, pick, seed: hash(pool.id.as_bytes(), seed) }
    }

    /// Returns the selection of the period with the number `period`, in O(n log n).
    pub fn select(&self, period: i64) -> Vec<Candidate<'a>> {
        let (pick, count) = (self.pick, self.eligible.len());
        if count == 0 {
            return Vec::new();
        }
        let round_length = count.div_ceil(pick) as i64;
        let (round, offset) = (period.div_euclid(round_length), period.rem_euclid(round_length));
        let mut order = self.shuffle(round);
        let (start, tail_start) =
            (offset as usize * pick, count.saturating_sub(2 * pick).max(pick));
        if start + pick <= tail_start {
            return order[start..start + pick].to_vec();
        }
        // The round's last selection avoids the next round's first. That one is never adjusted, so
        // no round depends on an earlier one.
        let mut next = self.shuffle(round + 1);
        next[..pick].sort_unstable();
        let tail = &mut order[tail_start..];
        tail.sort_by_cached_key(|member| next[..pick].binary_search(member).is_err());
        if offset == round_length - 1 {
            return order.split_off(count - pick);
        }
        // If `pick` does not divide `count`, the last selection but one is filled from the first.
        let own = &order[start..count - pick];
        own.iter().chain(&order).take(pick).copied().collect()
    }

    /// Returns every eligible member, in the order in which they fill a vacancy in `period`: its
    /// own selection first, and those of the adjacent periods last.
    pub fn rank(&self, period: i64) -> Vec<Candidate<'a>> {
        let [mut own, mut adjacent] =
            [self.select(period), [self.select(period - 1), self.select(period + 1)].concat()];
        own.sort_unstable();
        adjacent.sort_unstable();
        // The complement keeps this permutation apart from that of the round with the same number.
        let mut ranked = self.shuffle(!period);
        ranked.sort_by_cached_key(|member| {
            (own.binary_search(member).is_err(), adjacent.binary_search(member).is_ok())
        });
        ranked
    }

    /// Returns the permutation with the number `round`. It does not depend on `eligible`'s order.
    fn shuffle(&self, round: i64) -> Vec<Candidate<'a>> {
        let seed = hash(&round.to_le_bytes(), self.seed);
        let with_key = |member: &Candidate<'a>| (hash(member.0.as_bytes(), seed), *member);
        let mut keyed = Vec::from_iter(self.eligible.iter().map(with_key));
        keyed.sort_unstable();
        keyed.into_iter().map(|(_, member)| member).collect()
    }
}
