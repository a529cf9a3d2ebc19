//! The contents of a catalog, and their incremental update.
//!
//! Each catalog is derived from an earlier one, in time proportional to the definitions that
//! change. Only selectors are resolved anew each time.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use smol_str::SmolStr;

use super::Catalog;
use super::calendar_tests::find_impossible_tests;
use super::dependencies::DependencyIndex;
use super::entries::{CompiledStat, Index, Trigger, for_each_term, have_equal_rules};
use super::plan::EventPlans;
use super::pools::CompiledPool;
use super::selectors::SelectorIndex;
use crate::definition::{
    Definition, DefinitionError, Definitions, Formula, IntoDefinitions, Operator, Pool, Rule,
    RuleVariant, Stat, validate,
};
use crate::rules::{EntryIndex, Leaf};
use crate::util::HashMap;

/// The maximum number of earlier versions that are kept for reuse.
const MAX_RETIRED: usize = 4;
/// The maximum number of registrations by which a kept version may lag.
const MAX_MISSED_REGISTRATIONS: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Contents {
    pub definitions: Vec<Arc<Definition>>,
    pub triggers: Vec<Trigger>,
    pub ids: IdIndex,
    pub stats: Vec<CompiledStat>,
    pub stat_ids: IdIndex,
    pub pools: Vec<CompiledPool>,
    pub pool_ids: IdIndex,
    /// `None` if no achievement has a selector.
    pub selectors: Option<Arc<SelectorIndex>>,
    pub events: EventPlans,
    /// The event names of the plans that the current registration must sort.
    unsorted_plans: BTreeSet<SmolStr>,
    pub dependencies: DependencyIndex,
    /// The achievement count and the points of the whole catalog.
    pub totals: PointTotals,
    /// The totals of each group, in order of first use.
    pub groups: Vec<(SmolStr, PointTotals)>,
    pub group_indices: HashMap<SmolStr, u32>,
    /// The achievements and stats that a new day can change.
    pub date_dependents: BTreeSet<EntryIndex>,
    /// `date_dependents`, and the entries with a rule that reads a `calendar:` value.
    pub calendar_dependents: BTreeSet<EntryIndex>,
    /// The achievements that have a state rule.
    pub with_state_rules: BTreeSet<Index>,
    pub has_timed_rule: bool,
    /// Whether a formula has a `previous:` term.
    pub reads_previous: bool,
    /// The event name and the message of each calendar test that can never pass.
    pub impossible_tests: BTreeMap<EntryIndex, Vec<(SmolStr, String)>>,
}

/// Maps the current and former ids of achievements, stats or pools to indices.
#[derive(Clone, Default)]
pub(super) struct IdIndex {
    current: HashMap<SmolStr, Index>,
    former: HashMap<SmolStr, Index>,
}

/// A number of achievements, and their points.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct PointTotals {
    pub achievements: usize,
    pub points: u64,
}

/// Pools, stats and definitions, each with the index that it replaces or the next free index.
struct Registration {
    pools: Vec<(Index, Arc<Pool>)>,
    stats: Vec<(Index, Arc<Stat>)>,
    definitions: Vec<(Index, Arc<Definition>)>,
}

impl IdIndex {
    #[inline]
    pub fn get(&self, id: &str) -> Option<Index> {
        self.current.get(id).copied()
    }

    /// Returns the index for a current or former `id`.
    pub fn resolve(&self, id: &str) -> Option<Index> {
        self.get(id).or_else(|| self.former.get(id).copied())
    }

    fn insert(&mut self, index: Index, id: &str, former_ids: &[String]) {
        self.current.insert(id.into(), index);
        self.former.extend(former_ids.iter().map(|id| (id.into(), index)));
    }

    fn remove_former(&mut self, former_ids: &[String]) {
        for id in former_ids {
            self.former.remove(id.as_str());
        }
    }
}

impl PointTotals {
    /// Adds or subtracts one achievement with `points`.
    pub fn adjust(&mut self, points: u32, is_added: bool) {
        if is_added {
            (self.achievements, self.points) =
                (self.achievements + 1, self.points + u64::from(points));
        } else {
            (self.achievements, self.points) =
                (self.achievements - 1, self.points - u64::from(points));
        }
    }
}

impl Contents {
    fn register(&mut self, Registration { pools, stats, definitions }: &Registration) {
        let old_stats =
            stats.iter().map(|(index, _)| *index).filter(|i| *i < self.stats.len() as u32);
        let old_achievements =
            definitions.iter().map(|(index, _)| *index).filter(|i| *i < self.triggers.len() as u32);
        self.remove(old_stats.collect(), old_achievements.collect());
        for (index, pool) in pools {
            self.pool_ids.insert(*index, &pool.id, &[]);
            let old = self.pools.get_mut(*index as usize);
            let members = old.map(|old| mem::take(&mut old.members)).unwrap_or_default();
            let compiled = CompiledPool { definition: Arc::clone(pool), members };
            replace_or_push(&mut self.pools, *index, compiled);
        }
        for (index, stat) in stats {
            self.insert_stat(*index, stat);
        }
        for run in definitions.chunk_by(|(i, a), (j, b)| i + 1 == *j && have_equal_rules(a, b)) {
            // The first achievement adds the event rules for the whole run.
            let mut shared_rule_count = Some(run.len() as u32);
            for (index, definition) in run {
                self.insert_achievement(*index, definition, shared_rule_count.take());
            }
        }
        let get_constraints =
            |index: Index| Some((index, self.triggers[index as usize].constraints.as_deref()?));
        self.dependencies.add(definitions.iter().filter_map(|(index, _)| get_constraints(*index)));
        for name in mem::take(&mut self.unsorted_plans) {
            self.events.get_or_insert(&name).sort();
        }
    }

    fn insert_stat(&mut self, index: Index, stat: &Arc<Stat>) {
        let entry = EntryIndex::Stat(index);
        self.stat_ids.insert(index, &stat.id, &stat.former_ids);
        let compiled = CompiledStat::new(stat, &mut |leaf| {
            self.add_operation(entry, 1, &leaf, false);
        });
        if compiled.node.is_calendar_streak() {
            self.date_dependents.insert(entry);
        }
        self.has_timed_rule |= compiled.node.is_timed();
        replace_or_push(&mut self.stats, index, compiled);
    }

    /// `shared_rule_count` is the number of consecutive achievements, from `index`, that share its
    /// event rules. It is `None` if an earlier achievement has added them.
    fn insert_achievement(
        &mut self,
        index: Index,
        definition: &Arc<Definition>,
        shared_rule_count: Option<u32>,
    ) {
        let entry = EntryIndex::Achievement(index);
        self.ids.insert(index, &definition.id, &definition.former_ids);
        let pool = definition.pool.as_ref().and_then(|id| self.pool_ids.get(id));
        if let Some(pool) = pool {
            self.pools[pool as usize].insert_member(index, definition);
        }
        // Compiling reads the stats' ids while it adds operations.
        let stat_ids = mem::take(&mut self.stat_ids);
        let trigger =
            Trigger::new(definition, index, pool, &|id| stat_ids.resolve(id), &mut |leaf| {
                if let Some(entry_count) = shared_rule_count {
                    self.add_operation(entry, entry_count, &leaf, pool.is_some());
                }
            });
        self.stat_ids = stat_ids;
        if trigger.depends_on_date() {
            self.date_dependents.insert(entry);
            self.calendar_dependents.insert(entry);
        }
        if trigger.constraints.iter().flat_map(|c| c.state_rules()).next().is_some() {
            self.with_state_rules.insert(index);
        }
        self.has_timed_rule |= trigger.node.is_timed();
        replace_or_push(&mut self.triggers, index, trigger);
        replace_or_push(&mut self.definitions, index, Arc::clone(definition));
        self.adjust_totals(index, true);
    }

    /// Adds an achievement to the totals, or subtracts it. Periodic achievements are excluded.
    fn adjust_totals(&mut self, index: Index, is_added: bool) {
        if self.triggers[index as usize].is_periodic() {
            return;
        }
        let Definition { points, group, .. } = &*self.definitions[index as usize];
        self.totals.adjust(*points, is_added);
        if let Some(name) = group {
            let group_index = *self.group_indices.entry(name.into()).or_insert_with(|| {
                self.groups.push((name.into(), PointTotals::default()));
                self.groups.len() as u32 - 1
            });
            self.groups[group_index as usize].1.adjust(*points, is_added);
        }
    }

    /// Removes `stats` and `achievements` from the indexes, visiting each affected list once.
    fn remove(&mut self, stats: Vec<Index>, mut achievements: Vec<Index>) {
        achievements.sort_unstable();
        for &index in &achievements {
            self.adjust_totals(index, false);
            self.with_state_rules.remove(&index);
        }
        let pools = achievements.iter().filter_map(|i| self.triggers[*i as usize].get_pool());
        for pool in BTreeSet::from_iter(pools) {
            let members = &mut self.pools[pool as usize].members;
            members.retain(|member| achievements.binary_search(&member.index).is_err());
        }
        let constraints =
            achievements.iter().filter_map(|i| self.triggers[*i as usize].constraints.as_deref());
        self.dependencies.remove(&achievements, constraints);

        let mut removed = Vec::from_iter(stats.into_iter().map(EntryIndex::Stat));
        removed.sort_unstable();
        removed.extend(achievements.into_iter().map(EntryIndex::Achievement));
        let mut by_event = HashMap::<&str, Vec<&Rule>>::default();
        for entry in &removed {
            self.date_dependents.remove(entry);
            self.calendar_dependents.remove(entry);
            self.impossible_tests.remove(entry);
            let rule = match *entry {
                EntryIndex::Stat(index) => {
                    let stat = &self.stats[index as usize].definition;
                    self.stat_ids.remove_former(&stat.former_ids);
                    Some(&stat.rule)
                }
                EntryIndex::Achievement(index) => {
                    let definition = &self.definitions[index as usize];
                    self.ids.remove_former(&definition.former_ids);
                    definition.trigger.as_ref()
                }
            };
            let Some(rule) = rule else { continue };
            rule.walk(&mut |visit| {
                if let RuleVariant::Event(name) = visit.rule.kind() {
                    by_event.entry(name).or_default().push(visit.rule);
                }
            });
        }
        for (name, rules) in by_event {
            self.events.get_or_insert(name).remove(&removed, &rules);
        }
    }

    /// Adds an event rule of `entry_count` consecutive entries to the plan of its event.
    /// `is_member` says whether `entry` is in a pool.
    fn add_operation(
        &mut self,
        entry: EntryIndex,
        entry_count: u32,
        leaf: &Leaf<'_, '_>,
        is_member: bool,
    ) {
        self.events.get_or_insert(leaf.event).add(entry, entry_count, leaf, is_member);
        if leaf.rule.operators().any(|(_, test)| matches!(test, Operator::Compare(..))) {
            self.unsorted_plans.insert(leaf.event.into());
        }
        let mut reads_calendar = false;
        for_each_term(leaf, |term| {
            reads_calendar |= matches!(term, Formula::Calendar(_));
            self.reads_previous |= matches!(term, Formula::Previous(_));
        });
        if reads_calendar {
            self.calendar_dependents.extend(entry.consecutive(entry_count));
            find_impossible_tests(leaf.rule, leaf.location, &mut |location, message| {
                let test = (leaf.event.into(), format!("{}: {message}", location.steps()));
                self.impossible_tests.entry(entry).or_default().push(test);
            });
        }
    }
}

/// Replaces an item, or adds the next one.
fn replace_or_push<T>(list: &mut Vec<T>, index: Index, item: T) {
    match list.get_mut(index as usize) {
        Some(old) => *old = item,
        None => list.push(item),
    }
}

impl Catalog {
    /// Checks and compiles the definitions.
    ///
    /// # Errors
    ///
    /// Returns a [`DefinitionError`] that lists the faults if any definition is invalid.
    pub fn new<Via>(definitions: impl IntoDefinitions<Via>) -> Result<Self, DefinitionError> {
        Self::default().with_definitions(definitions.into_definitions())
    }

    /// Returns this catalog with `definitions` added or replaced.
    pub(crate) fn with_definitions(
        self,
        definitions: Definitions,
    ) -> Result<Self, DefinitionError> {
        if definitions.is_empty()
            && definitions.stats().is_empty()
            && definitions.pools().is_empty()
        {
            return Ok(self);
        }
        let mut builder = CatalogBuilder::new(&self);
        builder.register(definitions)?;
        Ok(builder.catalog())
    }
}

/// Builds each catalog from an earlier version that is no longer referenced, by applying the
/// registrations that it missed. This avoids cloning the contents.
pub(crate) struct CatalogBuilder {
    current: Arc<Contents>,
    retired: Vec<(Arc<Contents>, Vec<Arc<Registration>>)>,
}

/// The stats and achievements that a registration added or changed.
pub(crate) struct Registered {
    pub stats: Vec<Index>,
    pub achievements: Vec<Index>,
}

impl CatalogBuilder {
    pub fn new(start: &Catalog) -> Self {
        Self { current: Arc::clone(&start.0), retired: Vec::new() }
    }

    pub fn catalog(&self) -> Catalog {
        Catalog(Arc::clone(&self.current))
    }

    /// Validates and applies `new`. Returns `None` if it changes nothing.
    pub fn register(&mut self, new: Definitions) -> Result<Option<Registered>, DefinitionError> {
        let catalog = self.catalog();
        validate(&new, &catalog)?;
        let (stats, definitions, pools) = new.into_parts();
        let pools = assign_indices(pools, catalog.pools().len(), |pool| {
            catalog.get_pool_index(&pool.id).map(|index| (index, &*catalog.pool(index).definition))
        });
        let stats = assign_indices(stats, catalog.stats().len(), |stat| {
            catalog.get_stat_index(&stat.id).map(|index| (index, &*catalog.stat(index).definition))
        });
        let definitions = assign_indices(definitions, catalog.definitions().len(), |definition| {
            catalog.get_index(&definition.id).map(|index| (index, &**catalog.definition(index)))
        });
        if stats.is_empty() && definitions.is_empty() && pools.is_empty() {
            return Ok(None);
        }
        let registered = Registered {
            stats: stats.iter().map(|(index, _)| *index).collect(),
            achievements: definitions.iter().map(|(index, _)| *index).collect(),
        };
        self.apply(Arc::new(Registration { pools, stats, definitions }));
        Ok(Some(registered))
    }

    fn apply(&mut self, registration: Arc<Registration>) {
        let free_index = self.retired.iter().rposition(|(old, _)| Arc::strong_count(old) == 1);
        let (mut next, missed) = match free_index {
            Some(index) => self.retired.remove(index),
            None => (Arc::clone(&self.current), Vec::new()),
        };
        for registration in missed.iter().chain([&registration]) {
            Arc::make_mut(&mut next).register(registration);
        }
        let mut has_selector = self.current.selectors.is_some();
        for (_, definition) in &registration.definitions {
            definition.walk(&mut |visit| has_selector |= visit.rule.selector().is_some());
        }
        let Contents { definitions, ids, selectors, .. } = Arc::make_mut(&mut next);
        *selectors =
            has_selector.then(|| SelectorIndex::new(definitions, ids)).flatten().map(Arc::new);
        self.retired.push((mem::replace(&mut self.current, next), Vec::new()));
        self.retired.drain(..self.retired.len().saturating_sub(MAX_RETIRED));
        self.retired.retain_mut(|(_, missed)| {
            missed.push(Arc::clone(&registration));
            missed.len() <= MAX_MISSED_REGISTRATIONS
        });
    }
}

/// Assigns each item the index of the one that it replaces, or the next free index. Unchanged items
/// are omitted.
fn assign_indices<'a, T: PartialEq + 'a>(
    items: Vec<T>,
    first_free: usize,
    find_existing: impl Fn(&T) -> Option<(Index, &'a T)>,
) -> Vec<(Index, Arc<T>)> {
    let mut free_indices = first_free as Index..;
    let assign_index = |item: T| match find_existing(&item) {
        Some((_, old)) if *old == item => None,
        Some((index, _)) => Some((index, Arc::new(item))),
        None => Some((free_indices.next()?, Arc::new(item))),
    };
    items.into_iter().filter_map(assign_index).collect()
}
