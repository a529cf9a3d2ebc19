//! Setting progress and stats directly, for a debug menu.
//!
//! What is set this way is marked as imported, so that no platform is sent it.

use super::action::SavePriority;
use super::transaction::Transaction;
use super::unlocking::UnlockSource;
use crate::catalog::{Index, Source};
use crate::payload::Scalar;
use crate::rules::{EntryIndex, RuleRecord, StateSubject};
use crate::save::EntryKind;

/// Why a value cannot be set.
pub(super) type Refusal = &'static str;

const UNSUPPORTED_RULE: Refusal = "its rule has no state with that value; set 0 or its target";
pub(super) const NOT_SELECTED: Refusal = "its pool has not selected it";

impl Transaction<'_> {
    /// Sets an achievement's `current`, or the stat that it reads. It locks or unlocks to match.
    pub(super) fn override_progress(&mut self, index: Index, value: f64) -> Result<(), Refusal> {
        self.sync_calendar();
        if self.snapshot().is_unselected(index) {
            return Err(NOT_SELECTED);
        }
        let catalog = self.catalog().clone();
        let (trigger, id) = (catalog.trigger(index), &catalog.definition(index).id);
        let is_complete = value >= self.snapshot().get_progress(index).target;
        match trigger.state_rule().map(|rule| &rule.subject) {
            Some(StateSubject::Stat { stat, key, at_most: None, .. }) => {
                // A stat that has no such value must leave the achievement as it is.
                let result = self.create_stat_state(*stat, value);
                if !is_complete {
                    result?;
                    if !self.snapshot().is_open(index) {
                        self.reset(id);
                    }
                }
                _ = self.override_stat(*stat, key.as_ref(), value);
                self.set_baseline(index, None);
                self.process_unlock_queue();
            }
            _ if is_complete => {}
            _ if value == 0.0 => self.reset(id),
            None if trigger.source != Source::Nothing => {
                let state = trigger.node.create_state(value).ok_or(UNSUPPORTED_RULE)?;
                // Without a reset, a merge would bring back a higher value, or add a set's members.
                if !self.snapshot().is_open(index)
                    || trigger.node.counter().is_none()
                    || value < self.snapshot().get_status(index).current
                {
                    self.reset(id);
                }
                self.set_record(index, RuleRecord::new(&trigger.node, state));
                self.record_change(EntryIndex::Achievement(index), trigger.node.list_leaves());
                self.mark_imported(EntryIndex::Achievement(index), None);
            }
            _ => return Err(UNSUPPORTED_RULE),
        }
        if is_complete {
            self.complete(index, UnlockSource::Override, None);
        }
        self.request_save(SavePriority::Immediate);
        Ok(())
    }

    /// Sets the value of a stat or of its `key`, and leaves its other numbers.
    pub(super) fn override_stat(
        &mut self,
        index: Index,
        key: Option<&Scalar>,
        value: f64,
    ) -> Result<(), Refusal> {
        let (catalog, record) = (self.catalog().clone(), self.create_stat_state(index, value)?);
        let (stat, entry) = (catalog.stat(index), EntryIndex::Stat(index));
        let mut saved = self.player.export_stat(&stat.definition.id).unwrap_or_default();
        match key {
            Some(key) => saved.keys.insert(key.clone(), value, 1),
            None if stat.counter.is_some() => saved.value = Some(value),
            None => {
                (saved.value, saved.record) = (record.as_ref().map(RuleRecord::current), record)
            }
        }
        // A merge must replace the old value, not add to it or prefer it.
        self.record_reset(EntryKind::Stat, &stat.definition.id, Some(index));
        self.restore_stat(index, saved);
        self.record_change(entry, stat.node.list_leaves());
        self.mark_imported(entry, None);
        self.refresh_stat_dependents(index);
        self.request_save(SavePriority::Immediate);
        Ok(())
    }

    /// Returns the state in which the stat's rule has `value`.
    fn create_stat_state(&self, index: Index, value: f64) -> Result<Option<RuleRecord>, Refusal> {
        let node = &self.catalog().stat(index).node;
        let state = node.create_state(value).ok_or("the stat has no state with that value")?;
        Ok(RuleRecord::new(node, state))
    }
}
