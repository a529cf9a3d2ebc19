//! Re-evaluates state rules, completes the achievements whose trigger is met, and queues their
//! rewards.

use std::mem;
use std::sync::Arc;

use super::action::{Effect, SavePriority};
use super::transaction::Transaction;
use crate::catalog::{Index, Source};
use crate::definition::{Definition, Reward, Scope};
use crate::limits;
use crate::rules::{Counter, EntryIndex, RuleRecord, RuleState, StateRule, StateSubject, add};
use crate::save::{Completion, CompletionId, EntryKind, Part, Unlock};
use crate::state::{AchievementStatus, RewardLease, Unlocked};
use crate::time::to_timestamp;
use crate::util::{HashSet, Problem};

/// The maximum number of rounds of one achievement that a load or a merge completes.
const MAX_MERGED_ROUNDS: usize = 100 * limits::COMPLETIONS_PER_EVENT;

/// Where a completion was earned.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum UnlockSource {
    Local,
    /// Locally, but dependent on imported progress.
    Imported,
    /// By `set_progress`.
    Override,
    /// On a platform, at this time if it is known. It is neither paid nor announced.
    Platform(Option<u64>),
}

/// State rules and the unlock queue.
impl Transaction<'_> {
    /// Evaluates an achievement's `requires` and `revealWhen`, and adds it to `unlock_queue`.
    fn evaluate_constraints(&mut self, index: Index) {
        let (snapshot, old) = (self.snapshot(), self.snapshot().get_status(index));
        if let Some(constraints) = &snapshot.catalog.trigger(index).constraints {
            let is_met = |rule: &Option<_>| {
                rule.as_ref().is_some_and(|rule: &StateRule| rule.is_met(snapshot))
            };
            let (meets_requires, is_revealed) =
                (is_met(&constraints.requires), is_met(&constraints.reveal_when));
            let pool = constraints.pool.and_then(|pool| snapshot.get_pool_state(pool));
            let fills_vacancy = meets_requires
                && !old.meets_requires
                && pool.is_some_and(|p| !p.waiting.is_empty());
            self.runtime.has_stale_pools |= fills_vacancy;
            if (meets_requires, is_revealed) != (old.meets_requires, old.is_revealed) {
                *self.write_status(index) =
                    AchievementStatus { meets_requires, is_revealed, ..old };
            }
        }
        self.update_baseline(index);
        self.runtime.unlock_queue.push(index);
    }

    /// Refreshes the achievements in `refresh_queue`. `is_changed` selects the subjects that
    /// changed.
    pub(super) fn process_refresh_queue(&mut self, is_changed: &dyn Fn(&StateSubject) -> bool) {
        // Any change can affect a baseline, not only one that crosses a threshold.
        let snapshot = &self.player.snapshot;
        self.runtime.refresh_queue.extend(snapshot.baselines.list_achievements().filter(|index| {
            let mut is_affected = false;
            if let Some(rule) = snapshot.catalog.trigger(*index).state_rule() {
                rule.for_each_leaf(&mut |leaf| is_affected |= is_changed(&leaf.subject));
            }
            is_affected
        }));
        while let Some(index) = self.runtime.refresh_queue.pop() {
            self.evaluate_constraints(index);
        }
    }

    /// Updates the state rules that depend on the unlock at `index`, or on the points, which were
    /// `old_points` before it changed.
    pub(super) fn notify_dependents(&mut self, index: Index, old_points: u64) {
        let catalog = self.catalog().clone();
        let delta = if self.snapshot().get_status(index).unlocked { 1.0 } else { -1.0 };
        for dependent in catalog.list_dependents(index) {
            let status = self.snapshot().get_status(dependent.index);
            if dependent.is_trigger {
                self.set_progress(dependent.index, status.current + delta, false);
            } else if let trigger = catalog.trigger(dependent.index)
                && trigger.source == Source::State
                && (!status.unlocked || trigger.state_rule().is_some_and(StateRule::is_selector))
            {
                self.increment_revision(dependent.index);
            }
            self.runtime.refresh_queue.push(dependent.index);
        }
        let points = [old_points, self.snapshot().earned.points].map(|points| Some(points as f64));
        let have_points_changed = points[0] != points[1];
        if have_points_changed {
            let crossed = catalog.get_dependencies().points.list_crossed(points[0], points[1]);
            self.runtime.refresh_queue.extend(crossed);
        }
        let definition = catalog.definition(index);
        self.process_refresh_queue(&|subject| match subject {
            StateSubject::Unlocked(ids) => {
                ids.iter().any(|id| definition.iter_ids().any(|own_id| own_id == id))
            }
            other => have_points_changed && matches!(other, StateSubject::Points),
        });
    }

    /// Recounts the `unlocked` rules of `achievements` and re-evaluates their constraints, after an
    /// arbitrary change.
    pub(super) fn recount(&mut self, mut achievements: Vec<Index>) {
        achievements.sort_unstable();
        achievements.dedup();
        for index in achievements {
            let trigger = self.catalog().trigger(index);
            if let (Source::Unlocks, Some(rule)) = (trigger.source, trigger.state_rule()) {
                self.set_progress(index, rule.current(self.snapshot()), false);
            }
            self.evaluate_constraints(index);
        }
    }

    /// Completes each achievement in `unlock_queue` that is met, in passes until the queue is
    /// empty.
    pub(super) fn process_unlock_queue(&mut self) {
        while !self.runtime.unlock_queue.is_empty() {
            let has_constraints = |index: &_| self.catalog().trigger(*index).constraints.is_some();
            if self.runtime.unlock_queue.iter().any(has_constraints) {
                self.sync_calendar();
                if self.runtime.has_stale_pools {
                    self.update_pools();
                }
            }
            let mut pass = mem::take(&mut self.runtime.unlock_queue);
            pass.retain(|index| self.is_met(*index));
            pass.sort_unstable();
            pass.dedup();
            for index in pass.drain(..) {
                self.complete_met_trigger(index);
            }
            // Reuse the allocation, so that crossing a threshold allocates nothing.
            pass.append(&mut self.runtime.unlock_queue);
            self.runtime.unlock_queue = pass;
        }
    }

    fn is_met(&self, index: Index) -> bool {
        let (snapshot, trigger) = (self.snapshot(), self.catalog().trigger(index));
        let status = snapshot.get_status(index);
        let has_reached_target = !status.failed && status.current >= trigger.target;
        snapshot.is_open(index)
            && !snapshot.is_disqualified()
            && !snapshot.is_unselected(index)
            && snapshot.get_progress_since_reset(index).is_none_or(|n| n >= trigger.target)
            && match (trigger.source, trigger.state_rule()) {
                (Source::Nothing, _) => false,
                (Source::State, Some(rule)) => snapshot.is_active(index) && rule.is_met(snapshot),
                (Source::Unlocks, _) => snapshot.is_active(index) && has_reached_target,
                _ => has_reached_target,
            }
    }
}

/// Completions and rewards.
impl Transaction<'_> {
    /// Completes an achievement whose trigger is met.
    fn complete_met_trigger(&mut self, index: Index) {
        let source = if self.snapshot().depends_on_import(index, None) {
            UnlockSource::Imported
        } else {
            UnlockSource::Local
        };
        let trigger = self.catalog().trigger(index);
        if !trigger.repeats_always() {
            self.complete(index, source, None);
            return;
        }
        let (keeps_surplus, target) =
            (trigger.node.counter() == Some(&Counter::Sum), trigger.target);
        let mut remaining =
            if keeps_surplus { self.snapshot().get_status(index).current } else { target };
        // A merge may complete the rounds of many events at once.
        let max_times =
            if self.is_load { MAX_MERGED_ROUNDS } else { limits::COMPLETIONS_PER_EVENT };
        let mut times = 0;
        while remaining >= target && times < max_times {
            (remaining, times) = (add(remaining - target, 0.0, target), times + 1);
        }
        if remaining >= target {
            let id = self.catalog().definition(index).id.clone();
            self.report(Problem::SurplusDropped { id, amount: remaining });
        }
        let is_only_rounding = add(target - remaining, 0.0, target) >= target;
        let has_surplus = remaining < target && !is_only_rounding;
        self.restart_rule(index, if has_surplus { remaining } else { 0.0 });
        let used_amount = if keeps_surplus { target } else { 0.0 };
        let round = self.catalog().has_derived_rounds(index).then_some(used_amount);
        for _ in 0..times {
            self.complete(index, source, round);
        }
        // The round has consumed the imported progress, unless a load left a surplus.
        if source == UnlockSource::Imported && !(self.is_load && has_surplus && remaining > 0.0) {
            let definition = Arc::clone(self.catalog().definition(index));
            self.clear_imports(&[Part::Progress], definition.iter_ids());
        }
    }

    /// Begins the next round of an `"always"` achievement from `surplus`, with its guards cleared.
    fn restart_rule(&mut self, index: Index, surplus: f64) {
        let (catalog, entry) = (self.catalog().clone(), EntryIndex::Achievement(index));
        let (node, id) = (catalog.get_node(entry), catalog.get_id(entry));
        let mut state =
            self.player.get_rule_state(entry).map_or(RuleState::EMPTY, |s| node.restart(s));
        state.current = surplus;
        self.set_record(index, RuleRecord::new(node, state));
        // A merge must not combine the progress of two rounds, unless the rounds are derived.
        if catalog.definition(index).scope == Scope::Profile
            && !node.is_register()
            && !catalog.has_derived_rounds(index)
        {
            let now = to_timestamp(self.now().wall());
            self.replica().clear_progress(id, index);
            self.replica().update_metadata(EntryKind::Achievement, id, |metadata| {
                metadata.restarted_at = now.max(metadata.restarted_at.saturating_add(1));
            });
        }
    }

    /// Completes an achievement once. Returns `false` if it cannot be completed.
    ///
    /// If the completion is a [derived round](crate::catalog::Catalog::has_derived_rounds), `round`
    /// is how much of the total it uses.
    pub(super) fn complete(
        &mut self,
        index: Index,
        source: UnlockSource,
        round: Option<f64>,
    ) -> bool {
        let catalog = self.catalog().clone();
        let repeats = catalog.trigger(index).repeat().is_some();
        if repeats {
            self.sync_calendar();
        }
        let was_unlocked = self.snapshot().get_status(index).unlocked;
        let adopted = matches!(source, UnlockSource::Platform(_));
        if !self.snapshot().is_open(index)
            || self.snapshot().is_unselected(index)
            || (was_unlocked && adopted)
        {
            return false;
        }
        let at = self.now().record_unlock_time(catalog.has_timed_rule());
        let period = self.snapshot().get_period(index).map(|days| days.start);
        let mut unlock = Unlock::new(at, at.max(self.player.next_order));
        // A completion with a period must be dated within it.
        if let (UnlockSource::Platform(Some(unlocked_at)), None) = (source, period) {
            unlock = Unlock::new(unlocked_at, unlocked_at.min(unlock.order));
        }
        let previous = self.snapshot().get_unlock(index);
        let is_foreign =
            !adopted && (source != UnlockSource::Local || self.runtime.guest.is_some());
        let is_imported = is_foreign && previous.is_none_or(|e| e.imported);
        let has_owner = is_imported && source != UnlockSource::Override;
        let owner = has_owner.then(|| self.find_unlock_owner(index)).flatten();
        if repeats {
            if let (Some(first), None) = (previous, period) {
                (unlock.at, unlock.order) = (first.at, first.order);
            }
            let mut repeats =
                previous.and_then(|e| e.repeats.as_deref()).cloned().unwrap_or_default();
            repeats.times = previous.map_or(0, Unlock::times);
            repeats.set_repeat(catalog.trigger(index).repeat());
            repeats.add_completion(period, at);
            unlock.repeats = Some(Arc::new(repeats));
        } else {
            self.finish_rule(index);
        }
        (unlock.imported, unlock.adopted) = (adopted || is_imported, adopted);

        let (times, points) = (unlock.times(), self.snapshot().earned.points);
        self.assign_key_id(index);
        self.set_unlock(index, Some(unlock));
        if owner.is_some() {
            self.add_mark(Part::Unlock, &catalog.definition(index).id, owner.as_ref());
        }
        self.set_baseline(index, None);
        self.runtime.reset_tiers.remove(&index);
        let dot = self.replica().next_dot();
        self.request_save(SavePriority::Immediate);
        if !adopted {
            let definition = catalog.definition(index);
            let (replica, id) = (self.replica(), &definition.id);
            let round_number = replica.update_metadata(EntryKind::Achievement, id, |metadata| {
                metadata.completions = vec![dot];
                let types = definition.rewards.iter().map(|reward| &reward.kind);
                if types.clone().min() != types.clone().max() {
                    metadata.reward_types.extend(types.map(Into::into));
                }
                metadata.rounds = metadata.rounds.add(round.is_some().into(), round.unwrap_or(0.0));
                round.map(|_| metadata.rounds.0)
            });
            let id = match (period, round_number) {
                (Some(day), _) => CompletionId::Period(day),
                (_, Some(number)) => CompletionId::Round(number),
                _ if repeats => CompletionId::Local(dot),
                _ => CompletionId::Number(1),
            };
            let completion = self.queue_rewards(definition, id, |_| true);
            let unlocked = Unlocked::new(self.snapshot(), index, times, is_foreign);
            self.announce(unlocked, completion, dot);
        }
        if !was_unlocked {
            self.notify_dependents(index, points);
        }
        true
    }

    /// Before an achievement's first completion, puts its oldest id in its payment keys, as devices
    /// that do not have the rename will.
    fn assign_key_id(&mut self, index: Index) {
        let definition = Arc::clone(self.catalog().definition(index));
        let metadata = self.player.replica.get_metadata(EntryKind::Achievement, &definition.id);
        let is_first = self.snapshot().get_unlock(index).is_none()
            && self.player.outbox.get_rewards(&definition.id).is_none()
            && metadata.is_none_or(|metadata| metadata.epoch == 0);
        if let Some(oldest) = definition.former_ids.first().filter(|_| is_first) {
            self.replica().update_metadata(EntryKind::Achievement, &definition.id, |metadata| {
                metadata.key_id.get_or_insert(oldest.into());
            });
        }
    }

    /// Adds the rewards that match `predicate` to the outbox. Returns their completion.
    pub(super) fn queue_rewards(
        &mut self,
        definition: &Definition,
        id: CompletionId,
        predicate: fn(&Reward) -> bool,
    ) -> Completion {
        let selected = (0..).zip(&definition.rewards).filter(|(_, reward)| predicate(reward));
        // Round numbers continue through a reset, so they need no epoch.
        let is_round = matches!(id, CompletionId::Round(_));
        let epoch = if is_round { 0 } else { self.player.replica.get_epoch(&definition.id) };
        let completion = Completion { epoch, id };
        self.player.outbox.insert(&definition.id, completion, selected.collect());
        self.runtime.payments.reset_attempts(&definition.id, completion, definition.rewards.len());
        completion
    }

    /// Drops the keys and attempts that did not lead to an unlock.
    fn finish_rule(&mut self, index: Index) {
        let entry = EntryIndex::Achievement(index);
        if self.player.get_rule_state(entry).is_some() {
            let (node, state) = self.player.get_rule_mut(entry);
            node.finish(state);
        }
    }

    /// Sets or clears an achievement's completions. Nothing is owed, announced or checked.
    pub(super) fn set_unlock(&mut self, index: Index, unlock: Option<Unlock>) {
        if let Some(unlock) = &unlock {
            self.player.raise_next_order(unlock);
        }
        let has_periods = unlock.is_some() && self.catalog().trigger(index).is_periodic();
        if self.snapshot().get_unlock(index) != unlock.as_ref() || has_periods {
            let is_done = unlock.is_some() && self.catalog().trigger(index).repeat().is_none();
            self.runtime.pruned.set(index, is_done);
            self.write_snapshot().set_unlock(index, unlock);
        }
    }

    /// Removes the reward of `lease` from the outbox. It is the only way in which a running engine
    /// marks a reward as paid.
    pub(super) fn mark_paid(&mut self, lease: &RewardLease) {
        if self.runtime.payments.record_success(lease) {
            self.player.outbox.remove(&lease.owed.achievement_id, lease.reward_key);
        }
        self.request_save(SavePriority::Immediate);
    }

    /// Queues a retry of the automatic rewards that are still owed. An unlock that is yet to be
    /// announced is left out, since its announcement pays it.
    pub(super) fn retry_rewards(&mut self) {
        if !self.runtime.pays_automatically || self.player.outbox.is_empty() {
            return;
        }
        let mut effects = mem::take(self.effects());
        effects.retain(|effect| !matches!(effect, Effect::Retry(_)));
        let unannounced_ids =
            HashSet::<_>::from_iter(effects.iter().filter_map(|effect| match effect {
                Effect::Announce(unlocked, ..) => Some(unlocked.achievement_id.as_str()),
                _ => None,
            }));
        let mut rewards = self.runtime.payments.list_ready(&self.player.outbox);
        rewards.retain(|(id, _)| !unannounced_ids.contains(id.as_str()));
        let retry = Effect::Retry(rewards);
        drop(unannounced_ids);
        effects.insert(0, retry);
        *self.effects() = effects;
    }
}
