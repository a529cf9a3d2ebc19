//! The compiled plan of an event name: the fields to capture, and the operations that they select.
//!
//! Each operation is indexed by one of its rule's tests. A payload's values lead to the operations
//! whose indexed test may pass, and only those have the rest of their tests evaluated.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use hashbrown::HashTable;
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::entries::Index;
use super::filter::to_scalar;
use super::matcher::{Extractor, Matcher};
use crate::definition::{Bound, Formula, Operator, Rule};
use crate::payload::{Field, Fields, IndexHit, PathId, Paths, Scalar};
use crate::rules::{EntryIndex, Leaf};
use crate::util::text::{are_equal, hash_name};
use crate::util::{HashMap, HashSet, lock};

/// The plan of each event name.
#[derive(Clone, Default)]
pub(super) struct EventPlans(HashTable<(Box<str>, Box<EventPlan>)>);

impl EventPlans {
    /// `name_hash` is the [`hash_name`] of `name`.
    #[inline(always)]
    pub fn get(&self, name: &str, name_hash: u64) -> Option<&EventPlan> {
        self.0.find(name_hash, |(key, _)| are_equal(key, name)).map(|(_, plan)| &**plan)
    }

    pub fn get_or_insert(&mut self, name: &str) -> &mut EventPlan {
        let entry =
            self.0.entry(hash_name(name), |(key, _)| **key == *name, |(key, _)| hash_name(key));
        &mut entry.or_insert_with(|| (name.into(), Box::default())).into_mut().1
    }
}

#[derive(Clone, Default)]
pub(crate) struct EventPlan {
    /// What the operations read from the payload.
    pub paths: Paths,
    /// The operations that have no test to be indexed by, in the order that they count.
    pub(super) unindexed: Vec<PlanOperation>,
    /// The operations that are indexed by an equality test, by the id of its value.
    by_value: Vec<Bucket>,
    /// By path, the operations that are indexed by any other test.
    by_path: Vec<Option<Box<PathIndex>>>,
    /// The operations of pool members, by achievement. Only those of selected members are run.
    pub(super) pooled: BTreeMap<Index, Bucket>,
    /// Whether `by_path` has a member or a prefix, or `pooled` has an operation.
    pub(super) has_secondary_index: bool,
    /// The paths whose mismatch with a payload has been reported.
    reported_paths: Arc<Mutex<HashSet<PathId>>>,
    last_matcher: Option<Arc<Matcher>>,
}

type Bucket = SmallVec<[PlanOperation; 1]>;

/// One event rule of a stat or an achievement.
#[derive(Clone)]
pub(super) struct PlanOperation {
    pub entry: EntryIndex,
    /// How many consecutive achievements have this same rule, from `entry` on.
    pub entry_count: u32,
    pub leaf: u32,
    /// `None` if every event that selects the operation passes, and adds 1.
    pub residual: Option<Arc<Residual>>,
}

/// What is left to test and measure once the index has selected an operation.
pub(super) struct Residual {
    pub matcher: Arc<Matcher>,
    pub extractor: Option<Extractor>,
    is_reported: SmallVec<[AtomicBool; 8]>,
}

impl Residual {
    /// Returns the flag that says whether an unusable field has been reported for `entry`.
    pub fn get_reported_flag(&self, entry: EntryIndex) -> &AtomicBool {
        // The entries are consecutive, so no two are the same modulo their count.
        &self.is_reported[entry.index() as usize % self.is_reported.len()]
    }
}

/// The operations that are indexed by a test of one path, other than equality.
#[derive(Clone, Default)]
struct PathIndex {
    by_member: HashMap<Scalar, Bucket>,
    by_prefix: HashMap<SmolStr, Bucket>,
    prefix_lengths: BTreeSet<usize>,
    /// Lower limits, and negated upper limits. Each list is in ascending order.
    by_limit: [Vec<(f64, PlanOperation)>; 2],
}

/// Where an operation is in the index of one path.
#[derive(Clone, PartialEq, Eq, Hash)]
enum IndexKey {
    /// For a field that equals this.
    Value(Scalar),
    /// For a list that contains this.
    Member(Scalar),
    Prefix(SmolStr),
    /// For a number that is at most, or at least, the limit with these bits.
    Limit {
        is_upper: bool,
        bits: u64,
    },
}

/// Integers of a smaller magnitude than this compare exactly as `f64`.
const MAX_EXACT_LIMIT: f64 = (1_u64 << 53) as f64;

/// Returns `true` if every value that has one of the keys of `test` passes it.
fn is_proven_by_index(test: &Operator) -> bool {
    match test {
        Operator::Compare(_, limit) => limit.as_f64().is_some_and(|n| n.abs() < MAX_EXACT_LIMIT),
        other => matches!(other, Operator::Equals(_) | Operator::In(_)),
    }
}

/// Returns keys of which every value that passes `test` has one. None if it cannot be indexed.
fn list_keys(test: &Operator) -> Vec<IndexKey> {
    let to_member = |value| IndexKey::Member(to_scalar(value));
    match test {
        Operator::Equals(value) => vec![IndexKey::Value(to_scalar(value))],
        Operator::In(values) => {
            values.iter().flat_map(|v| [IndexKey::Value(to_scalar(v)), to_member(v)]).collect()
        }
        Operator::Has(values) => values.iter().take(1).map(to_member).collect(),
        Operator::Prefix(text) => vec![IndexKey::Prefix(text.into())],
        Operator::Compare(bound, limit) => {
            let is_upper = matches!(bound, Bound::Lt | Bound::Lte);
            let bits = to_scalar(limit).as_f64().map(|limit| match bound {
                Bound::Gt if is_proven_by_index(test) => limit.next_up().to_bits(),
                Bound::Lt if is_proven_by_index(test) => limit.next_down().to_bits(),
                _ => limit.to_bits(),
            });
            Vec::from_iter(bits.map(|bits| IndexKey::Limit { is_upper, bits }))
        }
        _ => Vec::new(),
    }
}

/// Selecting operations.
impl EventPlan {
    /// Returns the plan of an event that no rule counts.
    pub fn empty() -> &'static Self {
        static EMPTY: LazyLock<EventPlan> = LazyLock::new(EventPlan::default);
        &EMPTY
    }

    /// Returns `true` on the first call for `path`.
    pub(super) fn is_first_report(&self, path: PathId) -> bool {
        lock(&self.reported_paths).insert(path)
    }

    /// Visits the operations that `hit` selects.
    #[inline(always)]
    pub(super) fn for_each_selected(&self, hit: IndexHit, mut visit: impl FnMut(&PlanOperation)) {
        match hit {
            IndexHit::Mismatch(..) => {}
            IndexHit::Value(value) => {
                for operation in &self.by_value[value] {
                    visit(operation);
                }
            }
            IndexHit::Number(path, number) => {
                let Some(Some(index)) = self.by_path.get(path) else { return };
                for (limits, number) in index.by_limit.iter().zip([number, -number]) {
                    for (_, operation) in limits.iter().take_while(|(limit, _)| *limit <= number) {
                        visit(operation);
                    }
                }
            }
        }
    }

    /// Visits the operations that the lists and the strings in `fields` select.
    pub(super) fn for_each_selected_by_stored(
        &self,
        fields: &Fields,
        visit: &mut dyn FnMut(&PlanOperation),
    ) {
        for path in fields.list_present() {
            if let Some(Some(index)) = self.by_path.get(path) {
                index.for_each_selected(fields.get(path), visit);
            }
        }
    }
}

impl PathIndex {
    fn for_each_selected(&self, field: Field<'_>, visit: &mut dyn FnMut(&PlanOperation)) {
        match field {
            Field::One(Scalar::String(text)) => {
                let lengths = self.prefix_lengths.iter().take_while(|n| **n <= text.len());
                let buckets = lengths.filter_map(|n| self.by_prefix.get(text.get(..*n)?));
                buckets.flatten().for_each(visit);
            }
            Field::List(list) => {
                let buckets = list.iter().filter_map(|member| self.by_member.get(&member));
                let mut operations = SmallVec::<[&PlanOperation; 16]>::from_iter(buckets.flatten());
                // Several members can select one operation, whose other tests should run once.
                operations.sort_unstable_by_key(|operation| (operation.entry, operation.leaf));
                operations.dedup_by_key(|operation| (operation.entry, operation.leaf));
                operations.into_iter().for_each(visit);
            }
            _ => {}
        }
    }
}

/// Adding and removing operations.
impl EventPlan {
    /// Adds a rule that `entry_count` consecutive entries have. Call [`sort`](Self::sort) afterwards.
    /// `is_member` says whether `entry` is in a pool.
    pub(super) fn add(
        &mut self,
        entry: EntryIndex,
        entry_count: u32,
        leaf: &Leaf<'_, '_>,
        is_member: bool,
    ) {
        let indexed = (leaf.rule.operators().enumerate().filter(|_| !is_member))
            .filter_map(|(at, (path, test))| {
                Some((self.estimate_cost(path, test)?, at, path, test))
            })
            .min_by_key(|(cost, ..)| *cost);
        let proven = indexed.filter(|(.., test)| is_proven_by_index(test)).map(|(_, at, ..)| at);
        let matcher = Matcher::new(leaf, proven, &mut self.paths);
        // Conditions are evaluated, and state is read, for each entry separately.
        if entry_count > 1 && (matcher.has_conditions() || matcher.reads_state) {
            return entry
                .consecutive(entry_count)
                .for_each(|entry| self.add(entry, 1, leaf, is_member));
        }
        let extractor = matcher.to_extractor();
        let residual = (extractor != Some(Extractor { amount: None, key: None })).then(|| {
            let is_reported = (0..entry_count).map(|_| AtomicBool::new(false)).collect();
            Arc::new(Residual { matcher: self.intern(matcher), extractor, is_reported })
        });
        let operation = PlanOperation { entry, entry_count, leaf: leaf.number, residual };
        if is_member {
            self.has_secondary_index = true;
            return self.pooled.entry(entry.index()).or_default().push(operation);
        }
        let Some((.., path, test)) = indexed else {
            let index =
                self.unindexed.partition_point(|o| (o.entry, o.leaf) < (entry, leaf.number));
            return self.unindexed.insert(index, operation);
        };
        for key in HashSet::<_>::from_iter(list_keys(test)) {
            self.insert(path, key, operation.clone());
        }
    }

    /// The rules of a family often differ only in their indexed test. One matcher for all of them
    /// stays in the processor's cache.
    fn intern(&mut self, matcher: Matcher) -> Arc<Matcher> {
        match &self.last_matcher {
            Some(last) if **last == matcher => Arc::clone(last),
            _ => Arc::clone(self.last_matcher.insert(Arc::new(matcher))),
        }
    }

    fn insert(&mut self, path: &str, key: IndexKey, operation: PlanOperation) {
        match key {
            IndexKey::Value(value) => {
                let id = self.paths.expect(path, &value);
                self.by_value.resize(self.by_value.len().max(id + 1), Bucket::new());
                self.by_value[id].push(operation);
            }
            IndexKey::Member(member) => {
                self.add_stored_index(path).by_member.entry(member).or_default().push(operation);
            }
            IndexKey::Prefix(prefix) => {
                let index = self.add_stored_index(path);
                index.prefix_lengths.insert(prefix.len());
                index.by_prefix.entry(prefix).or_default().push(operation);
            }
            IndexKey::Limit { is_upper, bits } => {
                let limit = f64::from_bits(bits);
                let id = self.paths.add_limit(path, limit, is_upper);
                let limits = &mut self.get_or_insert_index(id).by_limit[usize::from(is_upper)];
                limits.push((if is_upper { -limit } else { limit }, operation));
            }
        }
    }

    fn add_stored_index(&mut self, path: &str) -> &mut PathIndex {
        self.has_secondary_index = true;
        let id = self.paths.add(path);
        self.get_or_insert_index(id)
    }

    fn get_or_insert_index(&mut self, id: PathId) -> &mut PathIndex {
        self.by_path.resize(self.by_path.len().max(id + 1), None);
        self.by_path[id].get_or_insert_default()
    }

    /// Restores the order of the limits.
    pub(super) fn sort(&mut self) {
        for limits in self.by_path.iter_mut().flatten().flat_map(|index| &mut index.by_limit) {
            limits.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
    }

    /// Returns the bucket of `key`, if it has one. Limits have none.
    fn find_bucket(&mut self, path: &str, key: &IndexKey) -> Option<&mut Bucket> {
        let path_id = self.paths.get_id(path)?;
        match key {
            IndexKey::Value(value) => self.by_value.get_mut(self.paths.get_value_id(path, value)?),
            IndexKey::Member(member) => {
                self.by_path.get_mut(path_id)?.as_mut()?.by_member.get_mut(member)
            }
            IndexKey::Prefix(prefix) => {
                self.by_path.get_mut(path_id)?.as_mut()?.by_prefix.get_mut(prefix)
            }
            IndexKey::Limit { .. } => None,
        }
    }

    /// Estimates how many operations an event that passes `test` would visit, if a new one were
    /// indexed by it. `None` if it cannot be indexed.
    fn estimate_cost(&mut self, path: &str, test: &Operator) -> Option<usize> {
        // A formula's value is not in the payload, so nothing there could select it.
        let keys = if Formula::parse(path).is_some() { Vec::new() } else { list_keys(test) };
        // The more values pass a test, the more events select it.
        let breadth = match keys.first()? {
            IndexKey::Value(_) | IndexKey::Member(_) => usize::from(keys.len() > 1),
            IndexKey::Prefix(_) => 4,
            IndexKey::Limit { .. } => return Some(usize::MAX),
        };
        let sizes = keys.iter().filter_map(|key| Some(self.find_bucket(path, key)?.len()));
        Some(breadth + sizes.max().unwrap_or(0))
    }

    /// Removes the entries in `removed`, which is sorted. `rules` are their rules for this event.
    pub(super) fn remove(&mut self, removed: &[EntryIndex], rules: &[&Rule]) {
        let list_remaining = |operation: PlanOperation| {
            let entries = operation.entry.consecutive(operation.entry_count);
            let remaining = entries.filter(|entry| removed.binary_search(entry).is_err());
            if remaining.clone().count() == operation.entry_count as usize {
                return Bucket::from_buf([operation]);
            }
            remaining
                .map(|entry| PlanOperation { entry, entry_count: 1, ..operation.clone() })
                .collect()
        };
        let tests = rules.iter().flat_map(|rule| rule.operators());
        let keys =
            tests.flat_map(|(path, test)| list_keys(test).into_iter().map(move |k| (path, k)));
        let mut limit_paths = HashSet::default();
        for (path, key) in HashSet::<_>::from_iter(keys) {
            if let Some(bucket) = self.find_bucket(path, &key) {
                *bucket = bucket.drain(..).flat_map(list_remaining).collect();
            } else if let IndexKey::Limit { .. } = key {
                limit_paths.extend(self.paths.get_id(path));
            }
        }
        for path in limit_paths {
            let Some(Some(index)) = self.by_path.get_mut(path) else { continue };
            for limits in &mut index.by_limit {
                *limits = (limits.drain(..))
                    .flat_map(|(limit, old)| {
                        list_remaining(old).into_iter().map(move |o| (limit, o))
                    })
                    .collect();
            }
        }
        self.pooled
            .retain(|index, _| removed.binary_search(&EntryIndex::Achievement(*index)).is_err());
        self.unindexed = self.unindexed.drain(..).flat_map(list_remaining).collect();
    }
}

/// One player's achievements that are unlocked for good, whose operations matching skips.
///
/// A plan is shared by many players, so each has this bit set beside it. The reducer writes it under
/// the store's lock, and emitters read it with none. Clones share the bits.
#[derive(Clone, Default)]
pub(crate) struct PrunedSet(Arc<[AtomicU64]>);

impl PrunedSet {
    #[inline(always)]
    pub fn contains(&self, index: Index) -> bool {
        let word = self.0.get(index as usize / 64);
        word.is_some_and(|word| word.load(Ordering::Relaxed) & (1 << (index % 64)) != 0)
    }

    /// Adds or removes `index`, which must be below the reserved length.
    pub fn set(&self, index: Index, is_pruned: bool) {
        let (word, bit) = (&self.0[index as usize / 64], 1 << (index % 64));
        let others = word.load(Ordering::Relaxed) & !bit;
        word.store(if is_pruned { others | bit } else { others }, Ordering::Relaxed);
    }

    /// Returns a set with the same members and room for `length` indices, which shares nothing.
    pub fn to_detached(&self, length: usize) -> Self {
        let detached = Self((0..length.div_ceil(64)).map(|_| AtomicU64::new(0)).collect());
        detached.copy_from(self);
        detached
    }

    /// Makes room for `length` indices. Existing clones may then be left empty.
    pub fn reserve(&mut self, length: usize) {
        let capacity = self.0.len() * 64;
        if length > capacity {
            self.replace(self.to_detached(length.max(2 * capacity)));
        }
    }

    /// Becomes `new`, and leaves its clones empty, so that they prune nothing.
    pub fn replace(&mut self, new: Self) {
        std::mem::replace(self, new).copy_from(&Self::default());
    }

    pub fn copy_from(&self, source: &Self) {
        for (index, word) in self.0.iter().enumerate() {
            let bits = source.0.get(index).map_or(0, |word| word.load(Ordering::Relaxed));
            word.store(bits, Ordering::Relaxed);
        }
    }
}
