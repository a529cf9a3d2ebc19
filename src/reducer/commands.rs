//! Executes the game's commands, including resets and their baselines.
//!
//! An unknown id is reported to the error hook. A reset records the state that it observed, so that
//! a merge removes only that state.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::action::{Command, CommandError, CommandResult, SavePriority};
use super::overrides::{NOT_SELECTED, Refusal};
use super::transaction::Transaction;
use super::unlocking::UnlockSource;
use crate::catalog::{Index, Source};
use crate::definition::find_closest_match;
use crate::rules::StateSubject;
use crate::save::{EntryKind, Part, SaveData, SavedAchievement, find_stat_reference};
use crate::state::{BaselineIndex, to_entry_index};
use crate::time::to_timestamp;
use crate::util::Problem;

impl Transaction<'_> {
    pub(super) fn run_command(&mut self, command: Command) -> CommandResult {
        if self.runtime.is_disposed {
            return Err(CommandError::Disposed);
        }
        let may_earn = !self.snapshot().is_disqualified();
        match command {
            Command::Unlock(ref id) => {
                let index = self.find_achievement("unlock", id).filter(|_| may_earn);
                let Some(index) = index else { return Ok(false) };
                let has_completed = self.complete(index, UnlockSource::Local, None);
                if !has_completed && self.snapshot().is_unselected(index) {
                    self.report_ignored_call("unlock", id, |_| NOT_SELECTED.into());
                }
                return Ok(has_completed);
            }
            Command::Adopt(ids) => {
                let mut any_was_locked = false;
                for (id, at) in ids {
                    if let Some(index) = self.catalog().resolve_id(&id) {
                        any_was_locked |= self.complete(index, UnlockSource::Platform(at), None);
                    }
                }
                return Ok(any_was_locked);
            }
            Command::Advance(ref id, amount) => {
                let index = self.find_manual_achievement("advance", id).filter(|_| may_earn);
                let Some(index) = index else { return Ok(false) };
                self.advance(index, |current| current + amount);
            }
            Command::AdvanceTo(ref id, value) => {
                let index = self.find_manual_achievement("advance_to", id).filter(|_| may_earn);
                let Some(index) = index else { return Ok(false) };
                if self.catalog().trigger(index).repeats_always() {
                    let reason = "it repeats, so its progress keeps starting over; use `advance`";
                    self.report_ignored_call("advance_to", id, |_| reason.to_owned());
                    return Ok(false);
                }
                self.advance(index, |_| value);
                self.player.replica.record_absolute_value(index);
            }
            Command::SetProgress(ref id, value) => {
                let Some(index) = self.find_achievement("set_progress", id) else {
                    return Ok(false);
                };
                let result = self.override_progress(index, value.max(0.0));
                return Ok(self.report_refusal("set_progress", id, result));
            }
            Command::SetStat(ref id, value) => {
                let Some(index) = self.find_stat("set_stat", id) else { return Ok(false) };
                let result = self.override_stat(index, None, value);
                return Ok(self.report_refusal("set_stat", id, result));
            }
            Command::Reset(ref id) => {
                if self.player.has_unregistered(id) || self.find_achievement("reset", id).is_some()
                {
                    self.reset(id);
                }
            }
            Command::ResetStat(ref id) => {
                let is_unregistered = self.player.unregistered_stats.get(id.as_str()).is_some();
                if is_unregistered || self.find_stat("reset_stat", id).is_some() {
                    self.reset_stat(id);
                }
            }
            Command::Reroll(ref id) => {
                let Some(index) = self.find_achievement("reroll", id) else { return Ok(false) };
                let Some(pool) = self.catalog().trigger(index).get_pool() else {
                    self.report_ignored_call("reroll", id, |_| "it has no \"pool\"".to_owned());
                    return Ok(false);
                };
                return Ok(self.reroll(pool, index));
            }
            Command::Disqualify(reason) => self.disqualify(reason),
            Command::Requalify(reason) => self.requalify(reason.as_deref()),
            Command::SetAccount(platform, account) => self.set_account(&platform, &account),
            Command::BeginGuestPlay(guest) => self.begin_guest_play(*guest),
            Command::ReadBack(remote) => self.read_back(&remote),
            Command::Pump => {
                self.sync_calendar();
                self.expire();
            }
            Command::Register(definitions) => self.register(*definitions)?,
            Command::Replace(definitions) => self.replace(*definitions)?,
            Command::Load(data) => self.load(*data),
            Command::Merge(other) => self.merge(*other),
            Command::RestoreSlot(slot) => self.restore_slot(*slot),
        }
        Ok(true)
    }

    /// Resolves a current or former `id`, and reports it if it is unknown.
    fn find_achievement(&mut self, call: &'static str, id: &str) -> Option<Index> {
        let index = self.catalog().resolve_id(id);
        if index.is_none() {
            self.report_ignored_call(call, id, |this| {
                describe_unknown_id("achievement", this.catalog().similar_id(id))
            });
        }
        index
    }

    fn find_manual_achievement(&mut self, call: &'static str, id: &str) -> Option<Index> {
        let index = self.find_achievement(call, id)?;
        if self.catalog().trigger(index).source != Source::Manual {
            self.report_ignored_call(call, id, |_| "it has no \"manual\" rule".to_owned());
            return None;
        }
        Some(index)
    }

    /// As [`find_achievement`](Self::find_achievement), for a stat.
    fn find_stat(&mut self, call: &'static str, id: &str) -> Option<Index> {
        let index = self.catalog().resolve_stat_id(id);
        if index.is_none() {
            self.report_ignored_call(call, id, |this| {
                let ids = this.catalog().stats().map(|stat| stat.id.as_str());
                describe_unknown_id("stat", find_closest_match(id, ids))
            });
        }
        index
    }

    /// Reports the error of `result`. Returns `true` if there is none.
    fn report_refusal(
        &mut self,
        call: &'static str,
        id: &str,
        result: Result<(), Refusal>,
    ) -> bool {
        result.map_err(|reason| self.report_ignored_call(call, id, |_| reason.to_owned())).is_ok()
    }

    /// Reports once per `call` and `id`. `reason` is lazy, since it may search all ids.
    fn report_ignored_call(
        &mut self,
        call: &'static str,
        id: &str,
        reason: impl FnOnce(&Self) -> String,
    ) {
        if self.is_first_report(format!("{call} {id}")) {
            self.report(Problem::Call { call, id: id.to_owned(), reason: reason(self) });
        }
    }
}

/// Resets.
impl Transaction<'_> {
    /// Clears the progress and completions of `id`, registered or not. Its owed rewards remain, and
    /// nothing unlocks.
    pub(super) fn reset(&mut self, id: &str) {
        self.sync_calendar();
        self.process_unlock_queue();
        let catalog = self.catalog().clone();
        if let Some(index) = catalog.resolve_id(id) {
            let definition = catalog.definition(index);
            self.record_reset(EntryKind::Achievement, &definition.id, Some(index));
            self.clear_imports(Part::of(EntryKind::Achievement), definition.iter_ids());
            let (was_unlocked, points) =
                (self.snapshot().get_status(index).unlocked, self.snapshot().earned.points);
            self.restore_achievement(index, SavedAchievement::default());
            if was_unlocked {
                self.notify_dependents(index, points);
            }
            self.start_baseline(index);
            self.reset_family_if_unused(index);
        } else {
            self.record_reset(EntryKind::Achievement, id, None);
            self.clear_imports(Part::of(EntryKind::Achievement), [id]);
            self.remove_achievement(id);
            let dependents = self.catalog().get_dependencies().get_unlock_dependents(id).iter();
            self.recount(dependents.map(|dependent| dependent.index).collect());
        }
        self.request_save(SavePriority::Immediate);
    }

    /// Resets the stat with the current or former `id`, registered or not.
    pub(super) fn reset_stat(&mut self, id: &str) {
        let catalog = self.catalog().clone();
        if let Some(index) = catalog.resolve_stat_id(id) {
            let definition = &catalog.stat(index).definition;
            self.record_reset(EntryKind::Stat, &definition.id, Some(index));
            self.clear_imports(Part::of(EntryKind::Stat), definition.iter_ids());
            self.restart_stat(index);
        } else {
            self.record_reset(EntryKind::Stat, id, None);
            self.clear_imports(Part::of(EntryKind::Stat), [id]);
            self.player.unregistered_stats.remove(id);
        }
        self.request_save(SavePriority::Immediate);
    }

    /// Clears all state except the accounts and the merge metadata.
    pub(super) fn reset_all(&mut self) {
        let (dot, now) = (self.replica().next_dot(), to_timestamp(self.now().wall()));
        let mut data = self.player.to_data();
        let achievements = data.entries.keys().map(|id| (EntryKind::Achievement, id.clone()));
        let stats = data.stats.keys().map(|id| (EntryKind::Stat, id.clone()));
        for (kind, id) in Vec::from_iter(achievements.chain(stats)) {
            data.record_reset(kind, &id, dot, now);
        }
        let SaveData { mut history, metadata, disqualifications, .. } = data;
        if !disqualifications.is_empty() {
            history.disqualification = now.max(history.disqualification.saturating_add(1));
        }
        self.restore_all(SaveData { history, metadata, ..SaveData::default() });
        self.request_save(SavePriority::Immediate);
    }

    /// Updates an entry's metadata for a reset. The caller then clears its state.
    pub(super) fn record_reset(&mut self, kind: EntryKind, id: &str, index: Option<Index>) {
        let (dot, now) = (self.replica().next_dot(), to_timestamp(self.now().wall()));
        let history = self.player.export_history().to_delta_context();
        let mut data = self.player.export_entries(BTreeSet::from([(kind, id)]), history);
        let has_state_rule = |index| self.catalog().trigger(index).state_rule().is_some();
        if kind == EntryKind::Achievement && index.is_some_and(has_state_rule) {
            // Its reset sets a baseline, and so is a change even if nothing has been earned.
            data.entries.entry(id.into()).or_default().baseline = Some(0.0);
        }
        data.record_reset(kind, id, dot, now);
        let SaveData { history, metadata, .. } = data;
        let replica = &mut self.player.replica;
        replica.remove_entry(kind, id, index);
        if let Some(index) = index {
            replica.record_change(to_entry_index(kind, index));
        }
        replica.load_entries(&mut SaveData { metadata, ..SaveData::default() });
        if history.generation_timestamp == dot.timestamp {
            replica.get_history_mut().generation_timestamp = dot.timestamp;
        }
    }
}

/// Baselines.
impl Transaction<'_> {
    pub(super) fn set_baseline(&mut self, index: Index, baseline: Option<f64>) {
        if self.snapshot().baselines.get(index) == baseline {
            return;
        }
        let (catalog, baselines) = (self.catalog().clone(), &mut self.write_fields().baselines.0);
        let BaselineIndex { by_achievement, stats } =
            Arc::make_mut(baselines.get_or_insert_default());
        if let Some((baseline, rule)) = baseline.zip(catalog.trigger(index).state_rule()) {
            by_achievement.insert(index, baseline);
            rule.for_each_leaf(&mut |leaf| {
                if let StateSubject::Stat { stat, .. } = leaf.subject {
                    stats.insert(stat);
                }
            });
        } else {
            by_achievement.remove(&index);
        }
        baselines.take_if(|index| index.by_achievement.is_empty());
        self.increment_revision(index);
    }

    /// Sets the baseline of an achievement that has just been reset, if it needs one.
    fn start_baseline(&mut self, index: Index) {
        let snapshot = self.snapshot();
        let Some(rule) = snapshot.catalog.trigger(index).state_rule() else { return };
        self.set_baseline(index, Some(snapshot.read_counter(rule).map_or(0.0, |(_, value)| value)));
        self.update_baseline(index);
    }

    /// Lowers or removes an achievement's baseline, after a change in what its trigger reads.
    pub(super) fn update_baseline(&mut self, index: Index) {
        let snapshot = self.snapshot();
        let rule = snapshot.catalog.trigger(index).state_rule();
        let Some((baseline, rule)) = snapshot.baselines.get(index).zip(rule) else { return };
        let has_new_record = snapshot
            .read_counter(rule)
            .is_some_and(|(counter, value)| !counter.is_additive() && value != baseline);
        let new_baseline = match snapshot.read_sum(rule) {
            Some(sum) => (baseline.min(sum) > 0.0).then(|| baseline.min(sum)),
            None => (rule.is_met(snapshot) && !has_new_record).then_some(baseline),
        };
        self.set_baseline(index, new_baseline);
    }

    /// Resets a family's stat, if the reset of the tier at `index` leaves no tier that uses it.
    fn reset_family_if_unused(&mut self, index: Index) {
        let catalog = self.catalog().clone();
        let Some((stat, _)) = find_stat_reference(catalog.trigger(index)) else { return };
        if !catalog.stat(stat).definition.is_shared_by_tiers() {
            return;
        }
        self.runtime.reset_tiers.insert(index);
        let is_reset = |tier| {
            self.runtime.reset_tiers.contains(&tier)
                || self.snapshot().baselines.get(tier).is_some()
        };
        if catalog.get_dependencies().list_stat_dependents(stat).all(is_reset) {
            catalog
                .get_dependencies()
                .list_stat_dependents(stat)
                .for_each(|tier| _ = self.runtime.reset_tiers.remove(&tier));
            self.reset_stat(&catalog.stat(stat).definition.id);
        }
    }
}

fn describe_unknown_id(kind: &str, closest: Option<&str>) -> String {
    match closest {
        Some(closest) => format!("no {kind} has that id; did you mean {closest:?}?"),
        None => format!("no {kind} has that id"),
    }
}
