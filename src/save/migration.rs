//! Migrates saved state to the current definitions and the current date.
//!
//! A load, a merge and a registration all call [`migrate`], so they preserve the same progress.
//!
//! A patch can move counting from an achievement to a stat, or back. The count is then transferred
//! with its per-replica totals, so it still sums with those of devices that are patched later.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use smol_str::SmolStr;

use super::merge::{
    CausalContext, CounterMetadata, CounterSide, CounterSource, EntryMetadata, VersionVector,
    get_key_path,
};
use super::{EntryKind, Repeats, SaveData, SavedAchievement, SavedStat};
use crate::catalog::{Catalog, CompiledStat, Index, Source, Trigger};
use crate::definition::Repeat;
use crate::payload::Scalar;
use crate::rules::{Counter, Dates, RuleRecord, RuleState, StateSubject};
use crate::time::{Cycle, Day, Season, Weekday, Zone, get_weekday};

/// The definitions and the date that a save is migrated to.
#[derive(Clone, Copy)]
pub(crate) struct MigrationContext<'a> {
    pub catalog: &'a Catalog,
    /// `None` if the definitions do not use the calendar.
    pub calendar: Option<(Dates, &'a Zone)>,
    /// Returns `true` if an achievement is being registered for the first time in this launch. Its
    /// saved progress then raises the stat that it reads, even if the save already has that stat.
    pub is_newly_registered: &'a dyn Fn(&str) -> bool,
}

/// Migrates `data`. Returns the ids of the stats and achievements that lost progress.
pub(crate) fn migrate(data: &mut SaveData, context: MigrationContext<'_>) -> Vec<SmolStr> {
    let (catalog, dates) = (context.catalog, context.calendar.map(|(dates, _)| dates));
    let mut reset_ids = Vec::new();
    apply_renames(data, catalog);
    transfer_from_stats(data, catalog);
    for (id, saved) in &mut data.stats {
        let Some(index) = catalog.get_stat_index(id) else { continue };
        let migrate = |saved: &mut _, _: &mut _| migrate_stat(saved, catalog.stat(index), dates);
        if migrate_entry(saved, data.metadata.stats.get_mut(id), migrate).0 {
            reset_ids.push(id.clone());
        }
    }
    for stat in transfer_to_stats(data, context).into_iter().map(|index| catalog.stat(index)) {
        if let Some(saved) = data.stats.get_mut(stat.definition.id.as_str()) {
            raise_to_keys(saved, stat);
            migrate_stat(saved, stat, dates);
        }
    }
    for (id, metadata) in &mut data.metadata.stats {
        metadata.has_missed_play &= catalog.get_stat_index(id).is_none();
    }
    for (id, metadata) in &mut data.metadata.achievements {
        metadata.has_missed_play &= catalog.get_index(id).is_none();
    }
    // An entry with no state can still have the timestamps of an earlier period.
    for id in data.metadata.achievements.keys() {
        data.entries.entry(id.clone()).or_default();
    }
    for (id, saved) in &mut data.entries {
        let Some(index) = catalog.get_index(id) else { continue };
        let migrate = |saved: &mut _, metadata: &mut _| {
            migrate_achievement(saved, metadata, catalog.trigger(index), context)
        };
        let (has_lost_progress, new_metadata) =
            migrate_entry(saved, data.metadata.achievements.get_mut(id), migrate);
        data.metadata.achievements.extend(new_metadata.map(|metadata| (id.clone(), metadata)));
        if has_lost_progress {
            reset_ids.push(id.clone());
        }
    }
    reset_ids
}

/// Calls `migrate`, which returns `true` if progress was lost, and reconciles the entry's counters.
/// Returns that flag and, if `metadata` is `None`, any metadata that the entry has gained.
fn migrate_entry<T: CounterSource>(
    state: &mut T,
    metadata: Option<&mut EntryMetadata>,
    migrate: impl FnOnce(&mut T, &mut EntryMetadata) -> bool,
) -> (bool, Option<EntryMetadata>) {
    let Some(metadata) = metadata else {
        let mut new = EntryMetadata::default();
        return (migrate(state, &mut new), Some(new).filter(|new| !new.is_empty()));
    };
    let before = (!metadata.counters.is_empty()).then(|| metadata.list_gross_counts(state));
    let has_lost_progress = migrate(state, metadata);
    if has_lost_progress {
        metadata.absorb_totals();
        metadata.timestamps.clear();
    }
    if let Some(before) = before {
        metadata.reconcile(&before, state);
    }
    (has_lost_progress, None)
}

/// Returns `true` if an achievement that can still be completed has lost progress.
fn migrate_achievement(
    saved: &mut SavedAchievement,
    metadata: &mut EntryMetadata,
    trigger: &Trigger,
    context: MigrationContext<'_>,
) -> bool {
    migrate_deficit(saved, trigger);
    let can_complete = saved.unlock.is_none() || trigger.repeat().is_some();
    let stat = find_stat_reference(trigger).map(|(index, _)| context.catalog.stat(index));
    let is_stat_compatible =
        stat.zip(saved.record.as_ref()).is_none_or(|(s, r)| r.is_compatible_with(&s.node));
    migrate_repeats(saved, metadata, trigger, context.calendar);
    let has_lost_progress =
        migrate_record(saved, metadata, trigger, context.calendar.map(|(dates, _)| dates));
    can_complete && (has_lost_progress || !is_stat_compatible)
}

/// Moves the state that is saved under `formerIds` to the current ids.
fn apply_renames(data: &mut SaveData, catalog: &Catalog) {
    let unregistered = data.entries.keys().chain(data.metadata.achievements.keys());
    let unregistered = unregistered.filter(|id| catalog.get_index(id).is_none());
    for renamed in BTreeSet::from_iter(unregistered.filter_map(|id| catalog.resolve_id(id))) {
        let definition = catalog.definition(renamed);
        for former in &definition.former_ids {
            data.rename(former, &definition.id);
        }
    }
    let unregistered = data.stats.keys().chain(data.metadata.stats.keys());
    let unregistered = unregistered.filter(|id| catalog.get_stat_index(id).is_none());
    for renamed in BTreeSet::from_iter(unregistered.filter_map(|id| catalog.resolve_stat_id(id))) {
        let definition = &catalog.stat(renamed).definition;
        for former in &definition.former_ids {
            data.rename_stat(former, &definition.id);
        }
    }
}

/// Migrates a stat as an event rule is migrated, except that a change of `by` drops only its keys.
/// Returns `true` if progress was lost.
fn migrate_stat(saved: &mut SavedStat, stat: &CompiledStat, dates: Option<Dates>) -> bool {
    let (node, by) = (&stat.node, stat.definition.rule.by.as_deref());
    // A value that a migration step has set has no rule, and is compatible with any counter.
    let is_compatible =
        saved.record.as_ref().map_or(stat.counter.is_some(), |r| r.is_compatible_with(node));
    let mut has_lost_progress = !is_compatible && !saved.is_empty();
    if !is_compatible || saved.record.as_ref().is_some_and(|record| record.is_reset_by(node)) {
        *saved = SavedStat::default();
    }
    let mut state = saved.record.as_ref().map_or(RuleState::EMPTY, |record| record.migrate(node));
    if let Some(evaluated) = dates.and_then(|dates| node.evaluate_streak(&state, dates)) {
        state = evaluated;
    }
    if stat.counter.is_some() {
        state.current = saved.value.unwrap_or(0.0);
    } else {
        saved.value = Some(state.current).filter(|value| *value != 0.0);
    }
    if by.is_none() || saved.by.as_deref().is_some_and(|old| Some(old) != by) {
        has_lost_progress |= by.is_some() && saved.keys.len() > 0;
        saved.keys = Default::default();
    }
    (saved.by, saved.scope) = (by.map(SmolStr::new), stat.definition.scope);
    saved.record = Some(RuleRecord::Rule(Arc::clone(node), state.into()));
    has_lost_progress
}

/// Retains a [deficit](RuleRecord::get_deficit) only for a repeating plain count, and caps it at
/// `trigger.target` times the number of rounds after the first.
fn migrate_deficit(saved: &mut SavedAchievement, trigger: &Trigger) {
    let Some(deficit) = saved.record.as_ref().and_then(RuleRecord::get_deficit) else { return };
    let later_rounds = saved.unlock.as_ref().map_or(0, |unlock| unlock.times().saturating_sub(1));
    let deficit = deficit.min(later_rounds as f64 * trigger.target);
    let applies = trigger.repeats_always() && trigger.node.is_plain_sum();
    saved.record = (applies && deficit > 0.0).then_some(RuleRecord::Number(-deficit));
}

/// Converts an achievement's completions to the `repeat` mode of `trigger`.
fn migrate_repeats(
    saved: &mut SavedAchievement,
    metadata: &mut EntryMetadata,
    trigger: &Trigger,
    calendar: Option<(Dates, &Zone)>,
) {
    let did_repeat_always = saved.repeats_always();
    let Some(unlock) = saved.unlock.as_mut().filter(|_| trigger.repeat().is_some()) else { return };
    let mut repeats = Repeats { times: unlock.times(), ..Repeats::default() };
    repeats.set_repeat(trigger.repeat());
    if let Some(((dates, zone), cycle)) = calendar.zip(trigger.get_cycle()) {
        let periods = &mut repeats.periods;
        periods.extend(unlock.periods());
        if periods.is_empty() {
            periods.push((zone.to_local_time(unlock.at).day, unlock.at));
        }
        let old_repeat = unlock.repeats.as_ref().and_then(|repeats| repeats.repeat);
        let (mut moved_period, mut current_week) = (None, None);
        let get_start = |day| cycle.get_period(day, zone.week_begins).start;
        for (day, at) in periods.iter_mut() {
            // Format 2 saved no `repeat`, and its weeks began on Monday.
            let is_monday = get_weekday(*day) == Weekday::Monday as i64;
            let mut is_current_week = false;
            let first = match (old_repeat.or(is_monday.then_some(Repeat::Weekly)), cycle) {
                _ if get_start(*day) == *day => *day,
                (Some(Repeat::Weekly), Cycle::Week) => {
                    // The completion also occupies today's week if the old week includes today, or
                    // the new week includes the completion.
                    let completion_day = zone.to_local_time(*at).day.clamp(*day, *day + 6);
                    is_current_week = (*day..*day + 7).contains(&dates.today)
                        || get_start(completion_day) == get_start(dates.today);
                    migrate_week(*day, zone.week_begins)
                }
                (Some(Repeat::Yearly), Cycle::Year(_)) => {
                    migrate_year((*day, *at), cycle, trigger, zone)
                }
                _ => get_start(*day),
            };
            let current_start = is_current_week.then(|| get_start(dates.today));
            current_week = current_start.map(|start| (start, *at)).or(current_week);
            // The progress moves with its completion, or it would complete another period.
            if saved.period == Some(*day) {
                moved_period = current_start.or(Some(first));
            }
            *day = first;
        }
        saved.period = moved_period.or(saved.period);
        periods.extend(current_week);
        periods.sort_by_key(|(day, _)| *day);
        periods.dedup_by_key(|(day, _)| *day);
        // The progress of a previously non-repeating unlock belongs to that unlock's period.
        if unlock.repeats.is_none() {
            saved.period = Some(periods[0].0);
        }
        let evicted = unlock.repeats.as_ref().and_then(|repeats| repeats.evicted);
        repeats.evicted = evicted.min(Some(periods[0].0 - 1));
    } else if !did_repeat_always {
        // Convert the completions to rounds. The last completion has consumed its progress.
        let is_consumed = unlock.repeats.is_none()
            || saved.period.and_then(|d| unlock.get_completion_time(d)).is_some();
        let consumed = match saved.record.take_if(|_| is_consumed) {
            Some(RuleRecord::Number(count)) => count,
            _ => 0.0,
        };
        let times = unlock.times().saturating_sub(unlock.adopted.into());
        metadata.rounds = metadata.rounds.add(times, consumed);
    }
    unlock.repeats = Some(Arc::new(repeats));
}

/// Returns the first day of the week that has the same [number](Cycle::get_number) as the one that
/// began on `first`, when weeks begin on `week_begins`.
fn migrate_week(first: Day, week_begins: Weekday) -> Day {
    let thursday = Cycle::Week.get_period(first + 6, Weekday::Thursday).start;
    Cycle::Week.get_period(thursday, week_begins).start
}

/// Returns the first day of the year of `cycle` for a completion at the time `at`, in a year that
/// began on `first`. That is the year whose season contains the completion's day, or is nearest.
fn migrate_year((first, at): (Day, u64), cycle: Cycle, trigger: &Trigger, zone: &Zone) -> Day {
    let day = zone.to_local_time(at).day.clamp(first, first + 365);
    let year = cycle.get_period(day, zone.week_begins);
    let season =
        trigger.constraints.as_ref().and_then(|constraints| constraints.available.as_ref());
    let season_end = season
        .filter(|season| matches!(season, Season::Recurring { .. }))
        .and_then(|season| season.get_end(year.start));
    if season_end.is_some_and(|end| year.end - day <= day - end) { year.end } else { year.start }
}

/// Migrates an achievement's progress. Returns `true` if any was lost.
fn migrate_record(
    saved: &mut SavedAchievement,
    metadata: &mut EntryMetadata,
    trigger: &Trigger,
    dates: Option<Dates>,
) -> bool {
    if trigger.source == Source::Nothing {
        // Retain the record, in case a later patch restores the trigger.
        return false;
    }
    let period = dates.and_then(|dates| trigger.get_period(dates.today, dates.week_begins));
    let counted_in = saved.period.or(metadata.period);
    // A week that had another first day continues if it includes today, or has the current number.
    let weekly_dates = dates.filter(|_| trigger.get_cycle() == Some(Cycle::Week));
    let is_current = |days: &Range<Day>, counted: Day| {
        days.contains(&counted)
            || weekly_dates.is_some_and(|Dates { today, week_begins, .. }| {
                (counted..counted + 7).contains(&today)
                    || migrate_week(counted, week_begins) == days.start
            })
    };
    if period.as_ref().zip(counted_in).is_some_and(|(days, counted)| !is_current(days, counted)) {
        (saved.record, saved.baseline) = (None, None);
        metadata.clear_progress();
    }
    saved.period = period.map(|days| days.start);
    metadata.period = saved.period;
    if trigger.state_rule().is_some() {
        // `transfer_to_stats` has already moved any compatible progress to the stat.
        return saved.record.take().is_some() && find_stat_reference(trigger).is_none();
    }
    saved.baseline = None;
    let Some(record) = saved.record.take_if(|record| record.get_deficit().is_none()) else {
        return false;
    };
    let (mut state, has_lost_progress) = record.migrate_and_check(&trigger.node);
    let is_completed = saved.unlock.as_ref().is_some_and(|unlock| match saved.period {
        Some(day) => unlock.get_completion_time(day).is_some(),
        None => trigger.repeat().is_none(),
    });
    // A streak that reached its target in a merge completes, even if it has ended since.
    let is_met = record.is_met() && trigger.node.is_met(&state);
    let dates = dates.filter(|_| !is_completed && !is_met);
    if let Some(evaluated) = dates.and_then(|dates| trigger.node.evaluate_streak(&state, dates)) {
        state = evaluated;
    }
    if is_completed && trigger.repeat().is_none() {
        trigger.node.finish(&mut state);
    }
    saved.record = RuleRecord::new(&trigger.node, state);
    has_lost_progress
}

/// Returns the stat and key that `trigger` reads, if it is a single stat rule.
pub(crate) fn find_stat_reference(trigger: &Trigger) -> Option<(Index, Option<&Scalar>)> {
    match &trigger.state_rule()?.subject {
        StateSubject::Stat { stat, key, .. } => Some((*stat, key.as_ref())),
        _ => None,
    }
}

/// Initialises each locked achievement that read a stat, and now has its own rule, from the stat's
/// value.
fn transfer_from_stats(data: &mut SaveData, catalog: &Catalog) {
    for (id, saved) in &mut data.entries {
        let Some(trigger) = catalog.get_index(id).map(|index| catalog.trigger(index)) else {
            continue;
        };
        if trigger.source == Source::Nothing {
            continue;
        }
        let Some((stat_id, key)) = saved.reads.take() else { continue };
        let stat_index = catalog.resolve_stat_id(&stat_id);
        let stat_id = stat_index.map_or(&*stat_id, |index| &catalog.stat(index).definition.id);
        let Some(stat) = data.stats.get(stat_id) else { continue };
        // The same stat needs no transfer. Another may be new, as after a family's rename.
        let is_state_rule = trigger.source == Source::State;
        if (is_state_rule && find_stat_reference(trigger).map(|(index, _)| index) == stat_index)
            || ((saved.unlock.is_some() || saved.baseline.is_some()) && !is_state_rule)
        {
            continue;
        }
        let Some(record) = stat.to_record(key.as_ref()) else { continue };
        let source = data.metadata.stats.get(stat_id).cloned().unwrap_or_default();
        let count = TransferredCount::new(record.current(), &source, &get_key_path(key.as_ref()));
        let metadata = data.metadata.achievements.entry(id.clone()).or_default();
        match &mut saved.record {
            // A patched save was merged with an unpatched one.
            Some(RuleRecord::Number(own)) if record.counter() == Some(&Counter::Sum) => {
                *own = count.merge_into(Some(*own), metadata, "", &data.history);
            }
            Some(_) => {}
            empty => {
                count.merge_into(None, metadata, "", &data.history);
                *empty = Some(record);
            }
        }
    }
}

/// Raises each stat that has missed play to the progress that its achievements counted with their
/// own rules. Returns the indices of the stats that may have changed.
fn transfer_to_stats(data: &mut SaveData, context: MigrationContext<'_>) -> BTreeSet<Index> {
    let catalog = context.catalog;
    let mut transfers = Vec::new();
    for (id, saved) in &data.entries {
        let reference = catalog.get_index(id).and_then(|i| find_stat_reference(catalog.trigger(i)));
        let Some(((index, key), record)) = reference.zip(saved.record.as_ref()) else { continue };
        let stat_id = catalog.stat(index).definition.id.as_str();
        let has_missed_play = !data.stats.contains_key(stat_id)
            || data.metadata.stats.get(stat_id).is_some_and(|metadata| metadata.has_missed_play);
        if has_missed_play || (context.is_newly_registered)(id) {
            transfers.push((index, key, id.clone(), record.clone()));
        }
    }
    // A stat takes the maximum of several counts, because their events may overlap.
    transfers
        .sort_by(|a, b| (a.0, a.1).cmp(&(b.0, b.1)).then(b.3.current().total_cmp(&a.3.current())));
    let mut counted = BTreeSet::new();
    for (index, key, id, record) in &transfers {
        let stat = catalog.stat(*index);
        let saved = data.stats.entry(stat.definition.id.as_str().into()).or_default();
        if !record.is_compatible_with(&stat.node) {
            continue;
        }
        let mut number = record.current();
        if stat.counter == Some(Counter::Sum) {
            if !counted.insert((*index, *key)) {
                continue;
            }
            let source = data.metadata.get(EntryKind::Achievement, id).cloned().unwrap_or_default();
            let own = key.map_or(saved.value, |key| saved.keys.get(key));
            let metadata = data.metadata.get_or_default(EntryKind::Stat, &stat.definition.id);
            let count = TransferredCount::new(number, &source, "");
            number = count.merge_into(own, metadata, &get_key_path(*key), &data.history);
        }
        raise_stat(saved, stat, *key, record, number);
    }
    transfers.into_iter().map(|(index, ..)| index).collect()
}

/// A count in transfer between an achievement and a stat, with its metadata.
struct TransferredCount<'a> {
    value: f64,
    counter: CounterMetadata,
    source: &'a EntryMetadata,
}

impl<'a> TransferredCount<'a> {
    fn new(value: f64, source: &'a EntryMetadata, path: &str) -> Self {
        Self { value, counter: source.counters.get(path).cloned().unwrap_or_default(), source }
    }

    /// Merges it with `own`, the value at `path` of the entry whose metadata is `target`, as two
    /// replicas of one counter. Returns the merged value, which is at least `own`.
    fn merge_into(
        mut self,
        own: Option<f64>,
        target: &mut EntryMetadata,
        path: &str,
        history: &VersionVector,
    ) -> f64 {
        target.absorb_replicas(&self.source.absorbed);
        self.counter.totals.retain(|replica, _| !target.absorbed.contains(replica));
        let counter = target.counters.entry(path.into()).or_default();
        let sides = [(&*counter, own.unwrap_or(0.0)), (&self.counter, self.value)].map(
            |(metadata, value)| CounterSide { metadata, value, offset: 0.0, is_obsolete: false },
        );
        let context = CausalContext::new([history, history], history, false);
        let (value, merged) = CounterMetadata::merge(sides, 0.0, false, &context);
        if let Some(own) = own.filter(|own| *own > value) {
            return own;
        }
        *counter = merged;
        value
    }
}

/// Raises a stat, or its `key`, to `number`, or merges the set or streak of `record` into it.
fn raise_stat(
    saved: &mut SavedStat,
    stat: &CompiledStat,
    key: Option<&Scalar>,
    record: &RuleRecord,
    number: f64,
) {
    saved.by = stat.definition.rule.by.as_ref().map(SmolStr::new);
    let best = |counter: &Counter, old: Option<f64>| {
        old.map_or(number, |old| counter.select_best(old, number))
    };
    match (&stat.counter, key) {
        (Some(_), _) if number == 0.0 => {}
        (Some(counter), Some(key)) => {
            saved.keys.insert(key.clone(), best(counter, saved.keys.get(key)), 1)
        }
        (Some(counter), None) => saved.value = Some(best(counter, saved.value)),
        (None, _) => {
            let own = RuleRecord::new(&stat.node, record.migrate(&stat.node).without_guards());
            saved.record = match (saved.record.take(), own) {
                (Some(earlier), Some(own)) => Some(earlier.merge_unguarded(&own, &stat.node)),
                (earlier, own) => earlier.or(own),
            };
        }
    }
}

/// Raises a stat's own value to the aggregate of its keys.
fn raise_to_keys(saved: &mut SavedStat, stat: &CompiledStat) {
    let Some(counter) = &stat.counter else { return };
    let keys = saved.keys.sorted().into_iter();
    if let Some(total) = keys.fold(None, |total, (_, value)| Some(counter.count(total, value))) {
        saved.value = Some(saved.value.map_or(total, |own| counter.select_best(own, total)));
    }
}
