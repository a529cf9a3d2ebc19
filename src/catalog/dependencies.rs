//! Maps each stat, each unlock and the point total to the achievements whose state rules read it.
//!
//! The dependents of a value are sorted by threshold, so a change visits only those whose threshold
//! it crosses.

use smol_str::SmolStr;

use super::entries::{Constraints, Index};
use crate::payload::Scalar;
use crate::rules::{StateRule, StateSubject};
use crate::util::{HashMap, HashSet};

/// How far below its target a sum may count as reaching it, plus a margin for rounding.
const ROUNDING_TOLERANCE: f64 = 0.002;

#[derive(Clone, Default)]
pub(crate) struct DependencyIndex {
    /// By stat.
    stats: Vec<StatDependents>,
    pub points: Thresholds,
    /// By the id that their `unlocked` rule lists.
    unlocks: HashMap<SmolStr, Vec<UnlockDependent>>,
}

#[derive(Clone, Default)]
struct StatDependents {
    own: Thresholds,
    by_key: HashMap<Scalar, Thresholds>,
    /// Every threshold that the stat or one of its keys has had, once each and in ascending order.
    values: Vec<f64>,
}

#[derive(Clone, Copy)]
pub(crate) struct UnlockDependent {
    pub index: Index,
    /// Whether the list is its whole trigger, so that the unlock adds 1 to its progress.
    pub is_trigger: bool,
}

/// `(threshold, achievement)` pairs, sorted by the threshold at which a rule's result changes.
#[derive(Clone, Default)]
pub(crate) struct Thresholds(Vec<(f64, Index)>);

impl Thresholds {
    pub fn list_all(&self) -> impl Iterator<Item = Index> {
        self.0.iter().map(|(_, index)| *index)
    }

    /// Returns the achievements whose result may change when the value moves from `from` to `to`.
    pub fn list_crossed(&self, from: Option<f64>, to: Option<f64>) -> impl Iterator<Item = Index> {
        let range = from.zip(to).map(|(from, to)| get_crossed_range(from, to));
        let (low, high) = range.unwrap_or((f64::NEG_INFINITY, f64::INFINITY));
        let rest = &self.0[self.0.partition_point(|(threshold, _)| *threshold < low)..];
        rest.iter().take_while(move |(threshold, _)| *threshold <= high).map(|(_, index)| *index)
    }
}

/// The index of the next threshold above a number, as of its last change. It is verified before use,
/// so it may be stale, and it is no part of the number's identity.
#[derive(Clone, Copy, Default)]
pub(crate) struct NextThreshold(u32);

impl NextThreshold {
    /// Returns `false` if a change from `old` to `new` crosses none of `thresholds`.
    #[inline(always)]
    pub fn may_cross(&mut self, thresholds: &[f64], old: f64, new: f64) -> bool {
        let (low, high) = get_crossed_range(old, new);
        if thresholds.get((self.0 as usize).wrapping_sub(1)).map_or(self.0 > 0, |last| *last >= low)
            || thresholds.get(self.0 as usize).is_some_and(|next| *next <= high)
        {
            std::hint::cold_path();
            self.0 = thresholds.partition_point(|threshold| *threshold < low) as u32;
            return thresholds.get(self.0 as usize).is_some_and(|next| *next <= high);
        }
        false
    }
}

impl PartialEq for NextThreshold {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Returns the lowest and highest threshold that a change from `from` to `to` may cross.
#[inline(always)]
fn get_crossed_range(from: f64, to: f64) -> (f64, f64) {
    if from < to { (from, to + ROUNDING_TOLERANCE) } else { (to, from + ROUNDING_TOLERANCE) }
}

/// Identifies a list of [`Thresholds`]: a stat with an optional key, or `None` for the points.
type ThresholdKey = Option<(Index, Option<Scalar>)>;

/// Returns the value that a leaf `rule` reads, and its threshold.
fn get_threshold(rule: &StateRule) -> Option<(ThresholdKey, f64)> {
    match &rule.subject {
        StateSubject::Stat { stat, key, at_most, .. } => {
            Some((Some((*stat, key.clone())), at_most.unwrap_or(rule.target)))
        }
        StateSubject::Points => Some((None, rule.target)),
        StateSubject::Unlocked(_) | StateSubject::Selected { .. } | StateSubject::Parts(_) => None,
    }
}

fn list_leaves(constraints: &Constraints) -> Vec<&StateRule> {
    let mut leaves = Vec::new();
    for rule in constraints.state_rules() {
        rule.for_each_leaf(&mut |leaf| leaves.push(leaf));
    }
    leaves
}

impl DependencyIndex {
    /// Returns the thresholds of `stat` and of all its keys, in ascending order.
    #[inline(always)]
    pub fn get_all_thresholds(&self, stat: Index) -> &[f64] {
        self.stats.get(stat as usize).map_or(&[], |dependents| &dependents.values)
    }

    /// Returns the thresholds on the value of `stat`, or on its `key`.
    pub fn get_stat_thresholds(&self, stat: Index, key: Option<&Scalar>) -> Option<&Thresholds> {
        let dependents = self.stats.get(stat as usize)?;
        key.map_or(Some(&dependents.own), |key| dependents.by_key.get(key))
    }

    /// Returns the dependents of `stat` and of all its keys.
    pub fn list_stat_dependents(&self, stat: Index) -> impl Iterator<Item = Index> {
        self.list_key_dependents(stat)
            .chain(self.get_stat_thresholds(stat, None).into_iter().flat_map(Thresholds::list_all))
    }

    /// Returns the dependents of any key of `stat`.
    pub fn list_key_dependents(&self, stat: Index) -> impl Iterator<Item = Index> {
        let dependents = self.stats.get(stat as usize).into_iter();
        dependents.flat_map(|dependents| dependents.by_key.values()).flat_map(Thresholds::list_all)
    }

    pub fn get_unlock_dependents(&self, id: &str) -> &[UnlockDependent] {
        self.unlocks.get(id).map_or(&[], Vec::as_slice)
    }

    pub(super) fn add<'a>(&mut self, achievements: impl Iterator<Item = (Index, &'a Constraints)>) {
        let mut unsorted = HashSet::default();
        for (index, constraints) in achievements {
            for leaf in list_leaves(constraints) {
                if let Some((threshold_key, value)) = get_threshold(leaf) {
                    self.get_thresholds_mut(threshold_key.clone()).0.push((value, index));
                    if let Some((stat, _)) = threshold_key {
                        let values = &mut self.stats[stat as usize].values;
                        if let Err(index) = values.binary_search_by(|other| other.total_cmp(&value))
                        {
                            values.insert(index, value);
                        }
                    }
                    unsorted.insert(threshold_key);
                } else if let StateSubject::Unlocked(ids) = &leaf.subject {
                    let is_trigger =
                        constraints.trigger.as_ref().is_some_and(|t| std::ptr::eq(t, leaf));
                    for id in ids {
                        let dependents = self.unlocks.entry(id.into()).or_default();
                        dependents.push(UnlockDependent { index, is_trigger });
                    }
                }
            }
        }
        for threshold_key in unsorted {
            self.get_thresholds_mut(threshold_key).0.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
    }

    /// Removes the achievements in `removed`, which must be sorted. `constraints` are theirs.
    pub(super) fn remove<'a>(
        &mut self,
        removed: &[Index],
        constraints: impl Iterator<Item = &'a Constraints>,
    ) {
        let is_retained = |index: &Index| removed.binary_search(index).is_err();
        let (mut threshold_keys, mut listed_ids) = (HashSet::default(), HashSet::default());
        for leaf in constraints.flat_map(list_leaves) {
            threshold_keys.extend(get_threshold(leaf).map(|(threshold_key, _)| threshold_key));
            if let StateSubject::Unlocked(ids) = &leaf.subject {
                listed_ids.extend(ids.iter().map(String::as_str));
            }
        }
        for threshold_key in threshold_keys {
            self.get_thresholds_mut(threshold_key).0.retain(|(_, index)| is_retained(index));
        }
        for id in listed_ids {
            if let Some(dependents) = self.unlocks.get_mut(id) {
                dependents.retain(|dependent| is_retained(&dependent.index));
            }
        }
    }

    fn get_thresholds_mut(&mut self, threshold_key: ThresholdKey) -> &mut Thresholds {
        let Some((stat, key)) = threshold_key else { return &mut self.points };
        self.stats.resize(self.stats.len().max(stat as usize + 1), StatDependents::default());
        let dependents = &mut self.stats[stat as usize];
        match key {
            None => &mut dependents.own,
            Some(key) => dependents.by_key.entry(key).or_default(),
        }
    }
}
