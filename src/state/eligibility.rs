//! What may count towards an unlock: disqualified play, reset baselines and imported progress.
//!
//! - Disqualified play may fail an achievement, but never advances one. Its events reach the
//!   guards, and each stat counts them separately. A rule that reads a stat must hold both with and
//!   without them.
//! - A state rule is stateless, so it would still hold after a reset. The reset therefore stores a
//!   baseline. A count or a sum restarts from it. Any other rule is blocked until it stops holding,
//!   or until the record that it reads changes.
//! - Progress counts as imported if it depends on a save that was imported or merged and is not the
//!   account's own, on a guest's play, or on a value that a debug menu has set.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smol_str::SmolStr;

use super::player::Player;
use super::snapshot::Snapshot;
use crate::catalog::{EvalContext, Index, Matches};
use crate::definition::CalendarValue;
use crate::payload::{Scalar, ScalarList};
use crate::rules::{
    Counter, EntryIndex, Match, SelectorUse, StateRule, StateSubject, StateView, add,
};
use crate::save::{DisqualifiedPlay, Part, Unlock};

impl Snapshot {
    /// The latest reason that was given to [`disqualify`](crate::Achievements::disqualify) and has
    /// not been lifted.
    pub fn disqualification(&self) -> Option<&str> {
        self.disqualifications().next_back()
    }

    /// Every reason that has not been lifted, oldest first.
    pub fn disqualifications(&self) -> impl ExactSizeIterator<Item = &str> + DoubleEndedIterator {
        self.disqualifications.as_deref().unwrap_or_default().iter().map(SmolStr::as_str)
    }

    #[inline]
    pub(crate) fn is_disqualified(&self) -> bool {
        self.disqualifications.is_some()
    }

    #[inline]
    pub(crate) fn get_disqualified_play(&self, stat: Index) -> Option<&Arc<DisqualifiedPlay>> {
        self.disqualified_play.get(stat)?.as_ref()
    }

    /// Returns the value of `stat`, or of its `key`, including disqualified play. `value` excludes
    /// it.
    pub(crate) fn include_disqualified(
        &self,
        stat: Index,
        key: Option<&Scalar>,
        value: Option<f64>,
    ) -> Option<f64> {
        let Some(play) = self.get_disqualified_play(stat) else { return value };
        let Some(counter) = &self.catalog.stat(stat).counter else {
            return Some(value.unwrap_or(0.0) + play.keys.len() as f64);
        };
        let amount = key.map_or(play.value, |key| play.keys.get(key));
        amount.map(|amount| counter.count(value, amount)).or(value)
    }
}

/// An evaluation context whose stats include disqualified play.
struct WithDisqualifiedPlay<'a>(&'a Player);

impl EvalContext for WithDisqualifiedPlay<'_> {
    fn stat(&self, id: &str) -> Option<f64> {
        let snapshot = &self.0.snapshot;
        snapshot.get_stat_with_disqualified(snapshot.catalog.resolve_stat_id(id)?, None)
    }

    fn get_previous_stat(&self, id: &str) -> Option<f64> {
        self.0
            .find_previous_values(id)
            .map_or_else(|| self.stat(id), |values| values.with_disqualified)
    }

    fn calendar(&self, value: CalendarValue) -> Option<Scalar<&str>> {
        self.0.calendar(value)
    }
}

/// An evaluation context in which each imported stat is missing.
struct WithoutImportedStats<'a>(&'a Player);

impl EvalContext for WithoutImportedStats<'_> {
    fn stat(&self, id: &str) -> Option<f64> {
        self.0.stat(id).filter(|_| !self.0.snapshot.is_stat_imported(id))
    }

    fn get_previous_stat(&self, id: &str) -> Option<f64> {
        self.0.get_previous_stat(id).filter(|_| !self.0.snapshot.is_stat_imported(id))
    }

    fn calendar(&self, value: CalendarValue) -> Option<Scalar<&str>> {
        self.0.calendar(value)
    }
}

impl Player {
    /// Returns `true` if `matched` counts, and would count differently without the imported stats.
    pub(crate) fn reads_imported_stat(&self, matched: &Match, matches: &Matches) -> bool {
        let get_amount = |context: &dyn EvalContext| {
            matches.resolve(matched, context, &mut ScalarList::default()).map(|found| found.amount)
        };
        get_amount(self)
            .is_some_and(|amount| get_amount(&WithoutImportedStats(self)) != Some(amount))
    }

    /// Evaluates a match that reads stats. A guard fires if it passes with or without disqualified
    /// play, and any other rule counts only if it passes both ways.
    pub(crate) fn resolve_match(
        &self,
        matched: &Match,
        matches: &Matches,
        values: &mut ScalarList,
    ) -> Option<Match> {
        let qualified = matches.resolve(matched, self, values);
        if matched.deferred.is_none() || self.snapshot.disqualified_play.is_unallocated() {
            return qualified;
        }
        let actual = matches.resolve(matched, &WithDisqualifiedPlay(self), values);
        if self.snapshot.is_disqualified()
            || self.snapshot.catalog.get_node(matched.entry).is_guard_leaf(matched.leaf)
        {
            return actual.or(qualified);
        }
        let (qualified, actual) = qualified.zip(actual)?;
        let is_achievement = matches!(matched.entry, EntryIndex::Achievement(_));
        Some(if is_achievement && actual.amount < qualified.amount { actual } else { qualified })
    }
}

/// The reset baselines of achievements. Clones are copy-on-write.
#[derive(Clone, Default)]
pub(crate) struct Baselines(pub Option<Arc<BaselineIndex>>);

#[derive(Clone, Default)]
pub(crate) struct BaselineIndex {
    pub by_achievement: BTreeMap<Index, f64>,
    /// The stats that their triggers read, or have read.
    pub stats: BTreeSet<Index>,
}

impl Baselines {
    pub fn get(&self, index: Index) -> Option<f64> {
        self.0.as_ref()?.by_achievement.get(&index).copied()
    }

    /// Returns `true` if a change to `stat` may affect a baseline.
    #[inline]
    pub fn depends_on_stat(&self, stat: Index) -> bool {
        self.0.as_ref().is_some_and(|index| index.stats.contains(&stat))
    }

    pub fn list_achievements(&self) -> impl Iterator<Item = Index> {
        self.0.iter().flat_map(|index| index.by_achievement.keys().copied())
    }
}

impl Snapshot {
    /// Returns the counter and the value that `rule` compares, if it is one stat rule.
    pub(crate) fn read_counter(&self, rule: &StateRule) -> Option<(&Counter, f64)> {
        let StateSubject::Stat { stat, key, .. } = &rule.subject else { return None };
        Some((
            self.catalog.stat(*stat).counter.as_ref()?,
            self.get_stat_value(*stat, key.as_ref())?,
        ))
    }

    /// Returns the value of the count or sum that `rule` needs to reach its target.
    pub(crate) fn read_sum(&self, rule: &StateRule) -> Option<f64> {
        let is_upper_bound = matches!(rule.subject, StateSubject::Stat { at_most: Some(_), .. });
        self.read_counter(rule)
            .filter(|(counter, _)| **counter == Counter::Sum && !is_upper_bound)
            .map(|(_, sum)| sum)
    }

    /// Returns the `current` of an achievement that has a baseline, or `None` if it has none.
    pub(crate) fn get_progress_since_reset(&self, index: Index) -> Option<f64> {
        let (baseline, rule) =
            (self.baselines.get(index)?, self.catalog.trigger(index).state_rule()?);
        let get_progress = |sum: f64| add((sum - baseline).max(0.0), 0.0, rule.target);
        Some(self.read_sum(rule).map_or(0.0, get_progress))
    }
}

impl Snapshot {
    /// The [account](crate::Achievements::set_account) on a platform that this save belongs to.
    pub fn account(&self, platform: &str) -> Option<&str> {
        self.provenance.accounts.get(platform).map(SmolStr::as_str)
    }

    /// Whether an achievement's progress depends on an imported or merged save, through its own
    /// count or through the stats, points and unlocks that it reads or requires.
    ///
    /// A count stays imported until it is reset, and an unlock that needed it is
    /// [imported](Self::is_imported) too.
    pub fn is_progress_imported(&self, id: &str) -> bool {
        let view = WithoutImports(self, None);
        let differs = |rule: &StateRule| rule.current(self) != rule.current(&view);
        self.catalog.resolve_id(id).is_some_and(|index| {
            self.depends_on_import(index, None)
                || self.catalog.trigger(index).state_rule().is_some_and(differs)
        })
    }

    /// Whether a stat includes progress from an imported or merged save. A reset clears this.
    pub fn is_stat_imported(&self, id: &str) -> bool {
        self.catalog
            .resolve_stat_id(id)
            .is_some_and(|stat| WithoutImports(self, None).excludes_stat(stat))
    }

    /// Whether the id's unlock came from another account, a platform or a debug menu, and not from
    /// this account's play. One that needed [imported progress](Self::is_progress_imported) did too.
    pub fn is_imported(&self, id: &str) -> bool {
        self.find_unlock(id).is_some_and(|unlock| !WithoutImports(self, None).is_earned(id, unlock))
    }

    /// Returns `true` if the achievement's count is imported, or if its trigger or `requires` holds
    /// only with imported progress. The play of `also_own` does not count as imported.
    pub(crate) fn depends_on_import(&self, index: Index, also_own: Option<&SmolStr>) -> bool {
        let view = WithoutImports(self, also_own);
        let constraints = self.catalog.trigger(index).constraints.iter();
        let mut rules = constraints
            .flat_map(|constraints| constraints.trigger.iter().chain(&constraints.requires));
        view.has_mark(Part::Progress, &self.catalog.definition(index).id, false)
            || rules.any(|rule| !rule.is_met(&view) && rule.is_met(self))
    }
}

/// A view of a snapshot that excludes imported progress, except that of one more account.
struct WithoutImports<'a>(&'a Snapshot, Option<&'a SmolStr>);

impl WithoutImports<'_> {
    /// Returns `true` if `part` of the achievement `id` has a mark whose owner `is_own` or is not.
    fn has_mark(&self, part: Part, id: &str, is_own: bool) -> bool {
        let matches = |id| self.0.provenance.is_mark_own(part, id, self.1) == Some(is_own);
        self.0.definition(id).map_or_else(|| matches(id), |known| known.iter_ids().any(matches))
    }

    fn excludes_stat(&self, stat: Index) -> bool {
        let mut ids = self.0.catalog.stat(stat).definition.iter_ids();
        ids.any(|id| self.0.provenance.is_mark_own(Part::Stat, id, self.1) == Some(false))
    }

    fn is_earned(&self, id: &str, unlock: &Unlock) -> bool {
        !unlock.imported || self.has_mark(Part::Unlock, id, true)
    }

    /// Returns `true` if `unlock` was earned, or adopted from the player's own platform.
    fn is_own_unlock(&self, id: &str, unlock: &Unlock) -> bool {
        self.is_earned(id, unlock) || (unlock.adopted && !self.has_mark(Part::Adoption, id, false))
    }
}

impl StateView for WithoutImports<'_> {
    fn get_stat_value(&self, stat: Index, key: Option<&Scalar>) -> Option<f64> {
        self.0.get_stat_value(stat, key).filter(|_| !self.excludes_stat(stat))
    }

    fn get_stat_with_disqualified(&self, stat: Index, key: Option<&Scalar>) -> Option<f64> {
        self.0.get_stat_with_disqualified(stat, key)
    }

    fn is_sum(&self, stat: Index) -> bool {
        self.0.is_sum(stat)
    }

    fn points(&self) -> f64 {
        let Snapshot { catalog, unlocks, earned, .. } = self.0;
        let imported = unlocks.iter().filter_map(|(index, unlock)| {
            let unlock = unlock.as_ref().filter(|unlock| unlock.imported)?;
            let definition = catalog.definition(index);
            let is_counted = !catalog.trigger(index).is_periodic();
            (is_counted && !self.is_own_unlock(&definition.id, unlock))
                .then_some(u64::from(definition.points))
        });
        earned.points.saturating_sub(imported.sum()) as f64
    }

    fn is_unlocked(&self, id: &str) -> bool {
        self.0.find_unlock(id).is_some_and(|unlock| self.is_own_unlock(id, unlock))
    }

    fn is_unlocked_at(&self, index: Index) -> bool {
        let is_own = |unlock| self.is_own_unlock(self.get_id(index), unlock);
        self.0.is_unlocked_at(index) && self.0.get_unlock(index).is_some_and(is_own)
    }

    fn list_selected(&self, usage: &SelectorUse) -> Cow<'_, [Index]> {
        self.0.list_selected(usage)
    }

    fn get_id(&self, index: Index) -> &str {
        self.0.get_id(index)
    }
}
