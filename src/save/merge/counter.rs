//! The metadata of one value that is summed across replicas: a counter with observed resets.
//!
//! The value itself is in the rule's state. It equals a base, plus each replica's total and each
//! counted announcement and any credit, minus what resets have removed. The base is never stored. It includes the
//! replicas of a [checkpoint](super::Checkpoint), and any value that an edit has set.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::credit::Credit;
use super::version_vector::{CausalContext, Dot, ReplicaId, VersionVector};
use crate::limits;
use crate::time::Day;
use crate::util::json::{Amount, is_default};

/// The relative error below which two sums of the same amounts count as equal.
const RELATIVE_TOLERANCE: f64 = 1e-13;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct CounterMetadata {
    /// Each replica's sum over all its launches. A total of 0 is omitted.
    pub totals: BTreeMap<ReplicaId, f64>,
    /// By checkpoint index, how much lower the value would be with that checkpoint as the base.
    /// Empty if all are 0.
    pub shortfalls: Vec<f64>,
    /// One for each concurrent reset.
    pub removals: Vec<Removal>,
    /// The amounts from announcements, by the key id of the announced achievement. Replicas can
    /// count the same completion, so these merge by maximum and are in no replica's total.
    pub announcements: BTreeMap<SmolStr, AnnouncementTally>,
    pub credit: Credit,
}

/// The state of a counter that one reset observed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Removal {
    pub at: Dot,
    /// The sum of all amounts up to the reset.
    total: Amount,
    /// The part of `total` that each replica had added, with that replica's version if the counter
    /// can fall, and 0 otherwise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    observed: Vec<(Dot, Amount)>,
}

/// The amounts that one achievement's announcements have added to a counter.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AnnouncementTally {
    /// The amount of the completions that are not in `periods`.
    #[serde(skip_serializing_if = "is_default")]
    sum: Amount,
    /// The amount of each completed period, sorted by its first day.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    periods: Vec<(Day, Amount)>,
    /// The last period that has been moved to `sum`.
    #[serde(skip_serializing_if = "Option::is_none")]
    evicted: Option<Day>,
}

impl AnnouncementTally {
    pub fn add(&mut self, period: Option<Day>, amount: f64) {
        let Some(period) = period.filter(|period| Some(*period) > self.evicted) else {
            self.sum.0 = clamp(self.sum.0 + amount);
            return;
        };
        match self.periods.binary_search_by_key(&period, |(day, _)| *day) {
            Ok(index) => self.periods[index].1.0 = clamp(self.periods[index].1.0 + amount),
            Err(index) => self.periods.insert(index, (period, Amount(amount))),
        }
        for (day, amount) in
            self.periods.drain(..self.periods.len().saturating_sub(limits::PERIODS))
        {
            (self.sum.0, self.evicted) = (clamp(self.sum.0 + amount.0), Some(day));
        }
    }

    fn get_total(&self) -> f64 {
        self.periods.iter().fold(self.sum.0, |total, (_, amount)| clamp(total + amount.0))
    }

    fn merge(&mut self, other: &Self) {
        (self.sum.0, self.evicted) = (self.sum.0.max(other.sum.0), self.evicted.max(other.evicted));
        self.periods.extend(&other.periods);
        self.periods.retain(|(day, _)| Some(*day) > self.evicted);
        self.periods.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.0.total_cmp(&a.1.0)));
        self.periods.dedup_by_key(|(day, _)| *day);
    }
}

/// One side of a counter's merge.
#[derive(Clone, Copy)]
pub(crate) struct CounterSide<'a> {
    pub metadata: &'a CounterMetadata,
    pub value: f64,
    /// See [`EntryMetadata::get_offset`](super::EntryMetadata::get_offset).
    pub offset: f64,
    /// Whether its value is obsolete, so that the merge must not start from it.
    pub is_obsolete: bool,
}

/// Clamps `number` to the finite range and maps NaN to 0, so that it can be serialised.
pub(super) fn clamp(number: f64) -> f64 {
    if number.is_nan() { 0.0 } else { number.clamp(f64::MIN, f64::MAX) }
}

fn sum(numbers: impl Iterator<Item = f64>) -> f64 {
    numbers.fold(0.0, |sum, number| clamp(sum + number))
}

impl CounterMetadata {
    pub fn get_total(&self, replica: ReplicaId) -> f64 {
        self.totals.get(&replica).copied().unwrap_or(0.0)
    }

    pub fn add_to_total(&mut self, replica: ReplicaId, amount: f64) {
        self.totals.insert(replica, clamp(self.get_total(replica) + amount));
        self.totals.retain(|_, total| *total != 0.0);
        self.credit.add_play(replica, amount);
    }

    /// Returns the part of the value that is in neither the base nor the replicas' totals.
    pub fn get_adjustment(&self) -> f64 {
        clamp(
            sum(self.announcements.values().map(AnnouncementTally::get_total)) - self.get_removed()
                + self.credit.amount.0,
        )
    }

    /// Returns the amount in the union of all removals. The part of a removal that is in no
    /// replica's total may overlap with another's, and is subtracted twice unless the two are
    /// equal.
    fn get_removed(&self) -> f64 {
        if let [] | [_] = self.removals[..] {
            return self.removals.first().map_or(0.0, |removal| removal.total.0);
        }
        let (mut latest, mut bases) = (BTreeMap::new(), Vec::new());
        for Removal { total, observed, .. } in &self.removals {
            bases.push(clamp(total.0 - sum(observed.iter().map(|(_, amount)| amount.0))));
            for (dot, Amount(amount)) in observed {
                let entry = latest.entry(dot.replica).or_insert((dot.timestamp, *amount));
                if (dot.timestamp, *amount) > *entry {
                    *entry = (dot.timestamp, *amount);
                }
            }
        }
        bases.sort_by(f64::total_cmp);
        bases.dedup();
        sum(latest.into_values().map(|(_, amount)| amount).chain(bases))
    }

    /// Records a reset at `dot`, which takes the number from `value` to 0.
    pub(super) fn reset(&mut self, dot: Dot, value: f64, can_fall: bool, history: &VersionVector) {
        let observe = |(id, total): (&ReplicaId, &f64)| {
            let replica = history.replicas.get(id).filter(|_| can_fall);
            (Dot::from((replica.map_or(0, |replica| replica.last), *id)), Amount(*total))
        };
        let mut observed = Vec::from_iter(self.totals.iter().map(observe));
        if can_fall {
            // A total that has returned to 0 must replace an earlier observation too.
            let others = history.to_delta_context().replicas.into_keys();
            let others = others.filter(|id| !self.totals.contains_key(id));
            observed.extend(others.map(|id| observe((&id, &0.0))));
        }
        let total =
            Amount(clamp(self.get_removed() + value - std::mem::take(&mut self.credit).amount.0));
        self.removals = vec![Removal { at: dot, total, observed }];
    }

    /// Returns the merged number and its metadata. `offset` is the merged entry's.
    ///
    /// Each checkpoint gives a candidate: a side's value, plus what the merge adds to the totals
    /// outside that checkpoint. No candidate counts an event twice. A grow-only counter takes the
    /// maximum, and one that `can_fall` takes the candidate of the largest checkpoint.
    pub fn merge(
        sides: [CounterSide<'_>; 2],
        offset: f64,
        can_fall: bool,
        context: &CausalContext<'_>,
    ) -> (f64, Self) {
        let mut merged = Self::merge_metadata(sides, can_fall, context);
        let adjustment = clamp(merged.get_adjustment() - offset);
        let rebase = |side: &CounterSide<'_>| {
            let own = clamp(side.metadata.get_adjustment() - side.offset);
            clamp(side.value + clamp(adjustment - own))
        };
        let mut candidates = vec![None::<(f64, f64)>; context.unfolded.len()];
        for (side, indices) in sides.iter().zip(&context.checkpoint_indices) {
            for (own_index, &index) in indices.iter().enumerate().filter(|_| !side.is_obsolete) {
                let totals =
                    merged.totals.iter().filter(|(id, _)| context.unfolded[index].contains(id));
                let added =
                    sum(totals.clone().map(|(id, total)| total - side.metadata.get_total(*id)));
                let shortfall = side.metadata.shortfalls.get(own_index).copied().unwrap_or(0.0);
                let value = clamp(rebase(side) - shortfall + added);
                let base = value - adjustment - sum(totals.map(|(_, total)| *total));
                let candidate = (if can_fall { base.abs() } else { value }, value);
                candidates[index] =
                    candidates[index].filter(|c| *c > candidate).or(Some(candidate));
            }
        }
        let candidates = Vec::from_iter(candidates.into_iter().map(|c| Some(c?.1)));
        let lower_bounds = sides.iter().filter(|side| !side.is_obsolete).map(rebase);
        let value = if can_fall {
            let checkpoints = context.merged.checkpoints.iter().zip(&candidates);
            let sized = checkpoints.filter_map(|(c, value)| Some(((c.get_size(), c), (*value)?)));
            sized
                .max_by_key(|(size, _)| *size)
                .map(|(_, value)| value)
                .or(lower_bounds.reduce(f64::max))
        } else {
            candidates.iter().flatten().copied().chain(lower_bounds).reduce(f64::max)
        };
        merged.totals.retain(|_, total| *total != 0.0);

        // A side's own number is kept where the result differs from it only by rounding.
        let value = value.unwrap_or(0.0);
        let tolerance = RELATIVE_TOLERANCE * clamp(value.abs() + adjustment.abs());
        let rank = |side: &CounterSide<'_>| (side.metadata.totals == merged.totals, side.value);
        let close_sides = sides.iter().filter(|side| (side.value - value).abs() <= tolerance);
        let value =
            close_sides.map(rank).reduce(|a, b| if b > a { b } else { a }).map_or(value, |r| r.1);
        let shortfalls = candidates.iter().map(|candidate| clamp(value - candidate.unwrap_or(0.0)));
        merged.shortfalls =
            shortfalls.map(|n| if n.abs() > 2.0 * tolerance { n } else { 0.0 }).collect();
        if candidates.len() == 1 || merged.shortfalls.iter().all(|shortfall| *shortfall == 0.0) {
            merged.shortfalls.clear();
        }
        // A reset removes a credit even if it has not observed it, since the play was earlier.
        let sides =
            sides.iter().filter(|s| !s.is_obsolete && s.metadata.removals == merged.removals);
        let (value, credit) = Credit::merge(sides.map(|s| (&s.metadata.credit, s.value)), value);
        (value, Self { credit, ..merged })
    }

    /// Merges every field except `shortfalls` and `credit`. A total of 0 is retained if either side has a
    /// non-zero one.
    fn merge_metadata(
        sides: [CounterSide<'_>; 2],
        can_fall: bool,
        context: &CausalContext<'_>,
    ) -> Self {
        let [a, b] = sides.map(|side| side.metadata);
        let select_total = |id: &ReplicaId| {
            let [first, second] = [0, 1].map(|side| {
                let version = context.sides[side].replicas.get(id).map(|replica| replica.last);
                let version = version.filter(|_| can_fall && !sides[side].is_obsolete);
                (version, sides[side].metadata.totals.get(id).copied())
            });
            (*id, if first > second { first.1 } else { second.1 }.unwrap_or(0.0))
        };
        let mut announcements = a.announcements.clone();
        for (id, tally) in &b.announcements {
            let entry = announcements.entry(id.clone());
            entry.and_modify(|own| own.merge(tally)).or_insert(tally.clone());
        }
        Self {
            totals: a.totals.keys().chain(b.totals.keys()).map(select_total).collect(),
            shortfalls: Vec::new(),
            removals: context.merge_multi_value([&a.removals, &b.removals], |removal| removal.at),
            announcements,
            credit: Credit::default(),
        }
    }
}
