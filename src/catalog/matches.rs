//! Running an event's plan, and the list of matches that results.
//!
//! Matching runs the game's code and holds no lock, so its result is an owned value. That waits for
//! the store's lock, or for the end of a batch.

use std::mem;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::filter::EvalContext;
use super::matcher::{Matcher, Measurement, Rejection};
use super::plan::{EventPlan, PlanOperation, PrunedSet, Residual};
use super::{Catalog, Index};
use crate::definition::Condition;
use crate::payload::{Fields, IndexHit, Mismatch, PathId, ScalarList};
use crate::rules::{EntryIndex, Match};

/// What matching asks of the engine.
pub(crate) trait MatchContext {
    /// Returns `false` for an achievement that is unlocked for good.
    fn is_open(&self, entry: EntryIndex) -> bool;

    /// Evaluates `condition` before negation, and may add the result to `inputs`. `None` if it cannot
    /// be evaluated.
    fn evaluate_condition(
        &self,
        condition: &Condition,
        inputs: &mut Vec<RecordedInput>,
    ) -> Option<bool>;

    /// Reports that `entry` has lost an event, because the field at `path` has this `fault`.
    fn report_unusable_field(&self, entry: EntryIndex, path: &str, fault: &str);

    /// Reports that `path` cannot lead to a value in the event's payload.
    fn report_mismatch(&self, path: &str, mismatch: Mismatch);

    /// Returns the sorted pool members for which the event can count. `None` stands for all.
    fn get_selected_members(&self) -> Option<Arc<[Index]>>;
}

/// What a replay needs in order to find the same matches.
#[derive(Clone)]
pub(crate) enum RecordedInput {
    Event {
        name: String,
        payload: serde_json::Value,
    },
    Answer {
        condition: Condition,
        holds: bool,
    },
    /// An event whose payload is not JSON, with the reason.
    Unrecordable(String),
}

/// The matches of one or more events, in the order that they count: by event, entry and leaf.
/// It is reused between events, so it stops allocating.
#[derive(Clone, Default)]
pub(crate) struct Matches {
    pub list: Vec<Match>,
    /// The `by` keys and set members that the matches point into.
    pub values: ScalarList,
    /// The matchers that read a stat or the calendar, and so are evaluated under the lock. Each has
    /// the index of its event in `fields`.
    deferred: Vec<(Arc<Matcher>, usize)>,
    /// Those that `deferred` does not refer to are kept for their capacity.
    fields: Vec<Fields>,
    /// Filled only during a recording.
    pub inputs: Vec<RecordedInput>,
}

impl Matches {
    /// Fills an empty list with the matches of one event. It may swap `fields` for another buffer.
    #[inline(always)]
    pub fn run_plan(
        &mut self,
        plan: &EventPlan,
        fields: &mut Fields,
        pruned: &PrunedSet,
        context: &dyn MatchContext,
    ) {
        for operation in &plan.unindexed {
            self.run_operation(operation, fields, pruned, context);
        }
        let sorted_count = self.list.len().max(1);
        for hit in fields.list_index_hits() {
            if let IndexHit::Mismatch(path, mismatch) = hit {
                check_mismatch(plan, path, mismatch, fields, context);
            }
            plan.for_each_selected(
                hit,
                #[inline(always)]
                |operation| self.run_operation(operation, fields, pruned, context),
            );
        }
        if plan.has_secondary_index {
            self.run_secondary_index(plan, fields, pruned, context);
        }
        if !self.deferred.is_empty() {
            self.retain_fields(0, fields);
        }
        if self.list.len() > sorted_count {
            self.sort();
        }
    }

    /// Runs the operations that a list or a prefix selects, and those of selected pool members.
    #[inline(never)]
    fn run_secondary_index(
        &mut self,
        plan: &EventPlan,
        fields: &Fields,
        pruned: &PrunedSet,
        context: &dyn MatchContext,
    ) {
        let run: &mut dyn FnMut(&PlanOperation) =
            &mut |operation| self.run_operation(operation, fields, pruned, context);
        plan.for_each_selected_by_stored(fields, run);
        if plan.pooled.is_empty() {
            return;
        }
        match context.get_selected_members() {
            Some(members) => {
                members.iter().filter_map(|i| plan.pooled.get(i)).flatten().for_each(run)
            }
            None => plan.pooled.values().flatten().for_each(run),
        }
    }

    #[inline(always)]
    fn run_operation(
        &mut self,
        operation: &PlanOperation,
        fields: &Fields,
        pruned: &PrunedSet,
        context: &dyn MatchContext,
    ) {
        // Tiers unlock in order, so the last is the likeliest to be locked.
        if let EntryIndex::Achievement(first) = operation.entry
            && let last = first + operation.entry_count - 1
            && pruned.contains(last)
            && (first..last).all(|index| pruned.contains(index))
        {
            return;
        }
        let measurement = match &operation.residual {
            None => Measurement::ONE,
            Some(residual)
                if let Some(extractor) = residual.extractor
                    && let Some(measurement) = extractor.extract(fields, &mut self.values) =>
            {
                measurement
            }
            Some(residual) => return self.evaluate(operation, residual, fields, context),
        };
        self.push(operation, measurement, None);
    }

    #[inline(always)]
    fn push(
        &mut self,
        operation: &PlanOperation,
        measured: Measurement,
        deferred: Option<NonZeroU32>,
    ) {
        let (&PlanOperation { entry, entry_count, leaf, .. }, Measurement { amount, members }) =
            (operation, measured);
        self.list.push(Match { event: 0, entry, entry_count, leaf, amount, members, deferred });
    }

    #[inline(never)]
    fn evaluate(
        &mut self,
        operation: &PlanOperation,
        residual: &Residual,
        fields: &Fields,
        context: &dyn MatchContext,
    ) {
        let matcher = &residual.matcher;
        let result = if matcher.reads_state {
            // The rest is evaluated under the lock.
            matcher.evaluate_stateless_tests(fields).map(|()| Measurement::ONE)
        } else {
            matcher.evaluate(fields, &(), &mut self.values)
        };
        match result {
            Err(Rejection::Test(_)) => return,
            Ok(_) if !matcher.reads_state => {}
            _ => check_fields(operation, residual, fields, context),
        }
        let Ok(measurement) = result else { return };
        let evaluate = |condition: &_| context.evaluate_condition(condition, &mut self.inputs);
        if matcher.has_conditions()
            && !(context.is_open(operation.entry) && matcher.evaluate_conditions(evaluate).is_ok())
        {
            return;
        }
        if matcher.reads_state {
            self.deferred.push((Arc::clone(matcher), 0));
        }
        let deferred = NonZeroU32::new(self.deferred.len() as u32).filter(|_| matcher.reads_state);
        self.push(operation, measurement, deferred);
    }

    /// Swaps `fields` with the buffer at `index`.
    fn retain_fields(&mut self, index: usize, fields: &mut Fields) {
        if index == self.fields.len() {
            self.fields.push(Fields::default());
        }
        mem::swap(&mut self.fields[index], fields);
    }

    fn sort(&mut self) {
        let get_order = |found: &Match| (found.event, found.entry.get_order(found.leaf));
        if !self.list.is_sorted_by(|a, b| get_order(a) < get_order(b)) {
            self.list.sort_unstable_by_key(get_order);
            // A key that a payload repeats can select an operation twice, and it counts once.
            self.list.dedup_by_key(|found| get_order(found));
        }
    }

    /// Moves the matches of one later event to the end of this list.
    #[inline(never)]
    pub fn append(&mut self, later: &mut Self) {
        let event = self.list.last().map_or(0, |last| last.event + 1);
        let (value_count, deferred_count) = (self.values.len(), self.deferred.len() as u32);
        for found in &later.list {
            let members = found.members.start + value_count..found.members.end + value_count;
            let deferred = found.deferred.map(|number| number.saturating_add(deferred_count));
            self.list.push(Match { event, members, deferred, ..*found });
        }
        for index in 0..later.values.len() {
            self.values.push(later.values.get(index));
        }
        if !(later.deferred.is_empty() && later.inputs.is_empty()) {
            self.append_attachments(later);
        }
    }

    #[inline(never)]
    fn append_attachments(&mut self, later: &mut Self) {
        self.inputs.append(&mut later.inputs);
        if !later.deferred.is_empty() {
            let index = self.deferred.last().map_or(0, |(_, index)| index + 1);
            self.deferred.extend(later.deferred.drain(..).map(|(matcher, _)| (matcher, index)));
            self.retain_fields(index, &mut later.fields[0]);
        }
    }

    /// Returns `true` if there is nothing to dispatch.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.list.is_empty() && self.inputs.is_empty()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.list.clear();
        self.values.clear();
        if !(self.deferred.is_empty() && self.inputs.is_empty()) {
            std::hint::cold_path();
            self.deferred.clear();
            self.inputs.clear();
        }
    }

    /// Evaluates `found` in `context` if it was deferred, and adds its key and members to `values`.
    /// `None` if it does not count after all.
    pub fn resolve(
        &self,
        found: &Match,
        context: &dyn EvalContext,
        values: &mut ScalarList,
    ) -> Option<Match> {
        let Some(number) = found.deferred else {
            // Its key, if it has one, is just before its members.
            let Range { start, end } = found.members;
            (start.saturating_sub(1)..end).for_each(|index| values.push(self.values.get(index)));
            let members = values.len() - (end - start)..values.len();
            return Some(Match { members, ..*found });
        };
        let (matcher, fields_index) = &self.deferred[number.get() as usize - 1];
        let Measurement { amount, members } =
            matcher.evaluate(&self.fields[*fields_index], context, values).ok()?;
        Some(Match { amount, members, deferred: None, ..*found })
    }

    /// Readdresses matches that were found just before the definitions changed, so that they count
    /// as they would have, had they been counted first and then migrated.
    #[cold]
    pub fn migrate(&mut self, old: &Catalog, new: &Catalog) {
        let find_successor = |entry, leaf| {
            let successor = match entry {
                EntryIndex::Stat(index) => {
                    let successor = new.resolve_stat_id(old.get_id(entry))?;
                    let has_by = |catalog: &Catalog, i| catalog.stat(i).has_keys;
                    (has_by(old, index) || !has_by(new, successor))
                        .then_some(EntryIndex::Stat(successor))?
                }
                EntryIndex::Achievement(_) => {
                    EntryIndex::Achievement(new.resolve_id(old.get_id(entry))?)
                }
            };
            Some((successor, new.get_node(successor).migrate_leaf(old.get_node(entry), leaf)?))
        };
        for found in mem::take(&mut self.list) {
            for entry in found.entry.consecutive(found.entry_count) {
                if let Some((entry, leaf)) = find_successor(entry, found.leaf) {
                    self.list.push(Match { entry, entry_count: 1, leaf, ..found.clone() });
                }
            }
        }
        self.sort();
    }
}

/// Reports `mismatch` once for `path`, unless the payload has a value there after all.
#[cold]
fn check_mismatch(
    plan: &EventPlan,
    path: PathId,
    mismatch: Mismatch,
    fields: &Fields,
    context: &dyn MatchContext,
) {
    if fields.is_mismatched(path)
        && plan.is_first_report(path)
        && let Some(text) = plan.paths.find_path(path)
    {
        context.report_mismatch(text, mismatch);
    }
}

/// Reports a field that the operation needs and the payload lacks, once for each of its entries.
#[inline(never)]
fn check_fields(
    operation: &PlanOperation,
    residual: &Residual,
    fields: &Fields,
    context: &dyn MatchContext,
) {
    let entries = operation.entry.consecutive(operation.entry_count);
    let mut entries = entries.filter(|entry| {
        !residual.get_reported_flag(*entry).load(Ordering::Relaxed) && context.is_open(*entry)
    });
    let Some(first) = entries.next() else { return };
    let Some((path, fault)) = residual.matcher.find_unusable_field(fields) else { return };
    for entry in [first].into_iter().chain(entries) {
        if !residual.get_reported_flag(entry).swap(true, Ordering::Relaxed) {
            context.report_unusable_field(entry, path, fault);
        }
    }
}
