//! Compiled definitions, and the plan of each event.
//!
//! A [`Catalog`] is immutable, so an event is matched against it with no lock held.

mod calendar_tests;
mod contents;
mod dependencies;
mod entries;
mod filter;
mod matcher;
mod matches;
mod plan;
mod pools;
mod selectors;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use crate::definition::{
    Definition, DefinitionLookup, FieldLocation, Formula, Measure, Pool, Rule, Scope, Selector,
    Stat, find_closest_match,
};
use crate::events::EventEnvelope;
use crate::rules::{EntryIndex, RuleNode, SelectorUse};
use crate::util::text::hash_name;
use contents::Contents;
use dependencies::{DependencyIndex, UnlockDependent};

pub(crate) use calendar_tests::find_impossible_tests;
pub(crate) use contents::{CatalogBuilder, PointTotals, Registered};
pub(crate) use dependencies::NextThreshold;
pub(crate) use entries::{CompiledStat, Index, Source, Trigger};
pub(crate) use filter::{EvalContext, Operand};
pub(crate) use matcher::{Matcher, Rejection};
pub(crate) use matches::{MatchContext, Matches, RecordedInput};
pub(crate) use plan::{EventPlan, PrunedSet};
pub(crate) use pools::{CompiledPool, PoolMember, Rotation};

/// Definitions compiled once, for many engines to [share](crate::Builder::catalog). Cloning is
/// O(1).
#[derive(Clone)]
pub struct Catalog(Arc<Contents>);

impl Catalog {
    /// The definitions, in order.
    pub fn definitions(&self) -> &[Arc<Definition>] {
        &self.0.definitions
    }

    /// The stats, in order.
    pub fn stats(&self) -> impl ExactSizeIterator<Item = &Stat> {
        self.0.stats.iter().map(|stat| &*stat.definition)
    }

    /// The pools, in order.
    pub fn pools(&self) -> impl ExactSizeIterator<Item = &Pool> {
        self.0.pools.iter().map(|pool| &*pool.definition)
    }

    /// The id that `id` is most likely a misspelling of.
    pub fn similar_id(&self, id: &str) -> Option<&str> {
        find_closest_match(id, self.definitions().iter().map(|definition| definition.id.as_str()))
    }

    /// Returns `true` if `self` and `other` are clones of one catalog.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn definition(&self, index: Index) -> &Arc<Definition> {
        &self.0.definitions[index as usize]
    }

    #[inline]
    pub(crate) fn trigger(&self, index: Index) -> &Trigger {
        &self.0.triggers[index as usize]
    }

    #[inline]
    pub(crate) fn triggers(&self, indices: Range<Index>) -> &[Trigger] {
        &self.0.triggers[indices.start as usize..indices.end as usize]
    }

    #[inline]
    pub(crate) fn stat(&self, index: Index) -> &CompiledStat {
        &self.0.stats[index as usize]
    }

    /// Returns the plan for the name of `event`, or `None` if no rule has used that name.
    #[inline(always)]
    pub(crate) fn get_plan(&self, event: &EventEnvelope<'_>) -> Option<&EventPlan> {
        self.0.events.get(event.name, event.name_hash)
    }

    pub(crate) fn get_id(&self, entry: EntryIndex) -> &str {
        match entry {
            EntryIndex::Stat(index) => &self.stat(index).definition.id,
            EntryIndex::Achievement(index) => &self.definition(index).id,
        }
    }

    pub(crate) fn get_node(&self, entry: EntryIndex) -> &Arc<RuleNode> {
        match entry {
            EntryIndex::Stat(index) => &self.stat(index).node,
            EntryIndex::Achievement(index) => &self.trigger(index).node,
        }
    }

    /// Returns `true` if any of its state merges as a last-writer-wins register.
    #[inline]
    pub(crate) fn has_register(&self, entry: EntryIndex) -> bool {
        match entry {
            EntryIndex::Stat(index) => self.stat(index).has_register,
            EntryIndex::Achievement(index) => self.trigger(index).has_register,
        }
    }

    /// Returns `true` if its rounds follow from state that all replicas share, and so are numbered.
    pub(crate) fn has_derived_rounds(&self, index: Index) -> bool {
        let node = &self.trigger(index).node;
        self.definition(index).scope == Scope::Profile
            && (node.is_plain_sum() || (node.is_calendar_streak() && !node.is_register()))
    }

    /// Returns the stats that keep the highest value that the stat at `index` has had.
    pub(crate) fn list_records_of(&self, index: Index) -> impl Iterator<Item = Index> {
        let source = &self.stat(index).definition;
        let is_record = move |stat: &Stat| {
            let Measure::Max(path) = stat.rule.measure() else { return false };
            let Some(Formula::Stat(read_id)) = Formula::parse(path) else { return false };
            let matches_every_event = |rule: &Rule| {
                let unmeasured = Rule { max_of: None, ..rule.clone() };
                unmeasured == Rule::event(rule.event.as_deref().unwrap_or_default())
                    || unmeasured == Rule { streak_of: None, ..source.rule.clone() }
            };
            self.resolve_stat_id(&read_id) == Some(index)
                && stat.scope == source.scope
                && matches_every_event(&stat.rule)
        };
        (0..).zip(self.stats()).filter(move |(_, stat)| is_record(stat)).map(|(index, _)| index)
    }

    /// Returns `true` if any rule counts the event `name`.
    pub(crate) fn has_rules_for(&self, name: &str) -> bool {
        self.0.events.get(name, hash_name(name)).is_some()
    }

    #[inline]
    pub(crate) fn get_index(&self, id: &str) -> Option<Index> {
        self.0.ids.get(id)
    }

    /// Returns the index of the achievement with the current or former `id`.
    #[inline]
    pub(crate) fn resolve_id(&self, id: &str) -> Option<Index> {
        self.0.ids.resolve(id)
    }

    pub(crate) fn get_stat_index(&self, id: &str) -> Option<Index> {
        self.0.stat_ids.get(id)
    }

    /// Returns the index of the stat with the current or former `id`.
    pub(crate) fn resolve_stat_id(&self, id: &str) -> Option<Index> {
        self.0.stat_ids.resolve(id)
    }

    #[inline]
    pub(crate) fn get_dependencies(&self) -> &DependencyIndex {
        &self.0.dependencies
    }

    /// Returns the achievements with an `unlocked` rule that lists any id of the one at `index`, or
    /// has a selector that matches it.
    pub(crate) fn list_dependents(&self, index: Index) -> impl Iterator<Item = UnlockDependent> {
        let definition = self.definition(index);
        let selectors = self.0.selectors.iter().flat_map(|_| Selector::list_matching(definition));
        let owners = selectors.flat_map(|selector| self.get_selector_owners(&selector));
        let listers =
            definition.iter_ids().flat_map(|id| self.get_dependencies().get_unlock_dependents(id));
        listers.copied().chain(owners.map(|&index| UnlockDependent { index, is_trigger: false }))
    }

    /// Returns the sorted achievements that `usage` selects. For a pool, those are all its members.
    pub(crate) fn get_selector_matches(&self, usage: &SelectorUse) -> &[Index] {
        self.0.selectors.as_ref().map_or(&[], |index| index.get_matches(usage))
    }

    /// Returns the achievements that have `selector` in a rule.
    pub(crate) fn get_selector_owners(&self, selector: &Selector) -> &[Index] {
        self.0.selectors.as_ref().map_or(&[], |index| index.get_owners(selector))
    }

    /// Returns the achievements that have any selector in a rule.
    pub(crate) fn get_all_selector_owners(&self) -> &[Index] {
        self.0.selectors.as_ref().map_or(&[], |index| &index.owners)
    }

    pub(crate) fn pool(&self, index: Index) -> &CompiledPool {
        &self.0.pools[index as usize]
    }

    pub(crate) fn get_pool_index(&self, id: &str) -> Option<Index> {
        self.0.pool_ids.get(id)
    }

    /// Returns the first entry with a rule that reads `path` from the payload of `event`.
    pub(crate) fn find_path_reader(&self, event: &str, path: &str) -> Option<EntryIndex> {
        let has_path = |text: &str| {
            let Some(formula) = Formula::parse(text) else { return text == path };
            formula.has_term(|term| matches!(term, Formula::Path(other) if other == path))
        };
        let stats = (0..).map(EntryIndex::Stat).zip(self.stats().map(|stat| Some(stat.rule())));
        let triggers = self.definitions().iter().map(|definition| definition.trigger.as_ref());
        let mut rules = stats.chain((0..).map(EntryIndex::Achievement).zip(triggers));
        rules.find_map(|(entry, rule)| {
            let mut is_found = false;
            rule?.walk(&mut |visit| {
                if visit.rule.event_name() == Some(event) {
                    is_found |= visit.by.is_some_and(has_path);
                    visit.rule.for_each_path(&FieldLocation::ROOT, &mut |path| {
                        is_found |= path.lists.is_empty() && has_path(path.text);
                    });
                }
            });
            is_found.then_some(entry)
        })
    }

    /// Returns the entry, the event name and the message of each calendar test that can never pass.
    pub(crate) fn list_impossible_tests(&self) -> impl Iterator<Item = (EntryIndex, &str, &str)> {
        self.0.impossible_tests.iter().flat_map(|(entry, tests)| {
            tests.iter().map(|(event, message)| (*entry, event.as_str(), message.as_str()))
        })
    }

    /// Returns `true` if a formula has a `previous:` term.
    #[inline]
    pub(crate) fn reads_previous(&self) -> bool {
        self.0.reads_previous
    }

    /// Returns the achievement count and the points of the whole catalog.
    pub(crate) fn get_totals(&self) -> PointTotals {
        self.0.totals
    }

    /// Returns the index, name and totals of each group.
    pub(crate) fn groups(&self) -> impl Iterator<Item = (u32, &str, PointTotals)> {
        (0..).zip(&self.0.groups).map(|(index, (name, totals))| (index, name.as_str(), *totals))
    }

    pub(crate) fn group(&self, name: &str) -> Option<(u32, PointTotals)> {
        self.0.group_indices.get(name).map(|index| (*index, self.0.groups[*index as usize].1))
    }

    /// Returns the achievements and stats that a new day can change.
    pub(crate) fn list_date_dependents(&self) -> impl Iterator<Item = EntryIndex> {
        self.0.date_dependents.iter().copied()
    }

    pub(crate) fn uses_calendar(&self) -> bool {
        !self.0.calendar_dependents.is_empty()
    }

    pub(crate) fn list_with_state_rules(&self) -> impl Iterator<Item = Index> {
        self.0.with_state_rules.iter().copied()
    }

    pub(crate) fn has_timed_rule(&self) -> bool {
        self.0.has_timed_rule
    }
}

/// No definitions.
impl Default for Catalog {
    fn default() -> Self {
        static EMPTY: LazyLock<Catalog> = LazyLock::new(|| Catalog(Arc::default()));
        EMPTY.clone()
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("len", &self.definitions().len()).finish()
    }
}

impl DefinitionLookup for Catalog {
    fn owner(&self, id: &str) -> Option<&Definition> {
        Catalog::resolve_id(self, id).map(|index| &**self.definition(index))
    }

    fn is_prerequisite(&self, id: &str) -> bool {
        !self.get_dependencies().get_unlock_dependents(id).is_empty()
    }

    fn stat_owner(&self, id: &str) -> Option<&Stat> {
        Catalog::resolve_stat_id(self, id).map(|index| &*self.stat(index).definition)
    }

    fn find_key_dependents(&self, stat: &str) -> Vec<&Definition> {
        let dependents = self
            .get_stat_index(stat)
            .into_iter()
            .flat_map(|i| self.get_dependencies().list_key_dependents(i));
        dependents.map(|index| &**self.definition(index)).collect()
    }

    fn stat_ids(&self) -> Vec<&str> {
        self.stats().map(|stat| stat.id.as_str()).collect()
    }

    fn list_pool_ids(&self) -> Vec<&str> {
        self.pools().map(|pool| pool.id.as_str()).collect()
    }

    fn list_pool_members(&self, pool: &str) -> Vec<&Definition> {
        let members = self.get_pool_index(pool).into_iter().flat_map(|i| &self.pool(i).members);
        members.map(|member| &**self.definition(member.index)).collect()
    }
}
