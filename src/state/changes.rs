//! The difference between two snapshots, computed without scanning every entry.

use std::convert::Infallible;

use smallvec::SmallVec;

use super::queries::Progress;
use super::snapshot::Snapshot;
use crate::catalog::{Index, Source};
use crate::definition::{Definition, Stat};
use crate::store::{Keyed, State, StoreView};
use crate::util::Subscription;

/// Holds the changes of a typical event without allocating.
type InlineVec<T> = SmallVec<[T; 16]>;

impl Snapshot {
    /// The ids whose progress, [detail](crate::Achievements::detail) or definition differs from
    /// `previous`, in definition order and with any that were removed last.
    ///
    /// It costs O(changes), unless the whole list was replaced in between.
    pub fn changed<'a>(&'a self, previous: &'a Self) -> impl Iterator<Item = &'a str> {
        let mut changed = InlineVec::new();
        self.for_each_changed_achievement(previous, |definition| changed.push(definition));
        changed.into_iter().map(|definition| definition.id.as_str())
    }

    /// As [`changed`](Self::changed), for the stats whose value, keys or definition differs.
    pub fn changed_stats<'a>(&'a self, previous: &'a Self) -> impl Iterator<Item = &'a str> {
        let mut changed = InlineVec::new();
        self.for_each_changed_stat(previous, |stat| changed.push(stat));
        changed.into_iter().map(|stat| stat.id.as_str())
    }

    fn for_each_changed_achievement<'a>(
        &'a self,
        previous: &'a Self,
        mut visit: impl FnMut(&'a Definition),
    ) {
        let Some((old, new)) = self.sort_by_version(previous) else {
            let old = previous.definitions().iter();
            let removed = old.filter(|definition| self.catalog.get_index(&definition.id).is_none());
            for definition in self.definitions().iter().chain(removed) {
                visit(definition);
            }
            return;
        };
        let mut changed = InlineVec::new();
        new.collect_changed_state_rules(old, &mut changed);
        new.statuses.for_each_difference(&old.statuses, old.version, |i| changed.push(i));
        changed.sort_unstable();
        for index in &changed {
            visit(new.catalog.definition(*index));
        }
    }

    fn for_each_changed_stat<'a>(&'a self, previous: &'a Self, mut visit: impl FnMut(&'a Stat)) {
        let Some((old, new)) = self.sort_by_version(previous) else {
            let old = previous.catalog.stats();
            let removed = old.filter(|stat| self.catalog.get_stat_index(&stat.id).is_none());
            for stat in self.catalog.stats().chain(removed) {
                visit(stat);
            }
            return;
        };
        new.stats.for_each_difference(&old.stats, old.version, |index| {
            visit(&new.catalog.stat(index).definition);
        });
    }

    /// Returns `(older, newer)`, or `None` if the snapshots have different lineages.
    fn sort_by_version<'a>(&'a self, other: &'a Self) -> Option<(&'a Self, &'a Self)> {
        let pair = if other.version <= self.version { (other, self) } else { (self, other) };
        (self.lineage == other.lineage).then_some(pair)
    }

    /// Fills `changed`, which must be empty, with the locked achievements whose trigger displays a
    /// changed stat or point total. No status is written for those, which keeps a family of tiers
    /// cheap.
    fn collect_changed_state_rules(&self, old: &Self, changed: &mut InlineVec<Index>) {
        let dependencies = self.catalog.get_dependencies();
        self.stats.for_each_difference(&old.stats, old.version, |stat| {
            if self.get_stat(stat).generation != old.get_stat(stat).generation {
                return changed.extend(dependencies.list_stat_dependents(stat));
            }
            let keys =
                self.breakdowns.get(stat).into_iter().flat_map(|b| b.written_after(old.version));
            for key in keys.map(|(key, _)| Some(key)).chain([None]) {
                let thresholds = dependencies.get_stat_thresholds(stat, key);
                changed.extend(thresholds.into_iter().flat_map(|thresholds| thresholds.list_all()));
            }
        });
        if self.earned.points != old.earned.points {
            changed.extend(dependencies.points.list_all());
        }
        changed.sort_unstable();
        changed.dedup();
        // A definition that was added or replaced since `old` has a new status.
        changed.retain(|&mut index| {
            let (trigger, status) = (self.catalog.trigger(index), self.get_status(index));
            let shows_state_rule = trigger.source == Source::State && !status.unlocked;
            shows_state_rule
                && status == old.get_status(index)
                && trigger.state_rule().is_some_and(|rule| rule.differs_between(old, self))
        });
    }
}

/// It has no action of its own, so that no unlock bypasses the engine and its rewards.
impl State for Snapshot {
    type Action = Infallible;

    fn reduce(&mut self, action: &Infallible) -> bool {
        match *action {}
    }
}

impl Keyed for Snapshot {
    type Value = Option<Progress>;

    fn value(&self, id: &str) -> Option<Progress> {
        self.progress(id)
    }

    /// Also visits former ids and stats, since those can be watched.
    fn for_each_changed(&self, previous: &Self, visit: &mut dyn FnMut(&str)) {
        let mut visit_all = |id: &str, former_ids: &[String]| {
            visit(id);
            for former in former_ids {
                visit(former);
            }
        };
        self.for_each_changed_achievement(previous, |d| visit_all(&d.id, &d.former_ids));
        self.for_each_changed_stat(previous, |stat| visit_all(&stat.id, &stat.former_ids));
    }
}

impl StoreView<Snapshot> {
    /// Calls `callback` with a stat's `(next, previous)` value when that changes. Changes to
    /// anything else cost this subscription nothing.
    pub fn watch_stat(
        &self,
        id: &str,
        mut callback: impl FnMut(Option<f64>, Option<f64>) + Send + 'static,
    ) -> Subscription {
        let value = |snapshot: &Snapshot, id: &str| snapshot.stat(id)?.value;
        self.watch_with(id, value, move |next, previous| callback(*next, *previous))
    }
}
