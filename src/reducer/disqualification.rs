//! Disqualifying, and counting disqualified play.

use std::sync::Arc;

use smol_str::SmolStr;

use super::action::SavePriority;
use super::transaction::Transaction;
use crate::catalog::{Index, Matches};
use crate::limits;
use crate::payload::{Scalar, ScalarList};
use crate::rules::{EntryIndex, Match};
use crate::save::DisqualifiedPlay;
use crate::time::to_timestamp;

impl Transaction<'_> {
    /// Adds `reason`, or makes it the latest.
    pub(super) fn disqualify(&mut self, reason: SmolStr) {
        let others =
            self.snapshot().disqualifications().filter(|other| *other != reason).map(SmolStr::new);
        self.change_disqualifications(others.chain([reason.clone()]).collect());
    }

    /// Lifts `reason`, or with `None` every reason.
    pub(super) fn requalify(&mut self, reason: Option<&str>) {
        let others =
            self.snapshot().disqualifications().filter(|other| reason.is_some_and(|r| r != *other));
        self.change_disqualifications(others.map(SmolStr::new).collect());
    }

    fn change_disqualifications(&mut self, reasons: Vec<SmolStr>) {
        if !self.set_disqualifications(reasons) {
            return;
        }
        let now = to_timestamp(self.now().wall());
        let timestamp = &mut self.replica().get_history_mut().disqualification;
        *timestamp = now.max(timestamp.saturating_add(1));
        self.request_save(SavePriority::Immediate);
        // A merge, a patch or a season may have met a target while nothing could unlock.
        self.runtime.unlock_queue.extend(self.player.list_started());
    }

    /// Returns `true` if that changed them.
    pub(super) fn set_disqualifications(&mut self, reasons: Vec<SmolStr>) -> bool {
        let reasons = (!reasons.is_empty()).then(|| reasons.into());
        let has_changed = self.snapshot().disqualifications != reasons;
        if has_changed {
            self.write_fields().disqualifications = reasons;
        }
        has_changed
    }

    /// Takes disqualified events through the guards, and into each stat's disqualified play.
    #[cold]
    pub(super) fn count_disqualified(&mut self, list: &[Match], all: &Matches) {
        for matches in list.chunk_by(|a, b| (a.event, a.entry) == (b.event, b.entry)) {
            let EntryIndex::Stat(index) = matches[0].entry else {
                self.count_entry(matches, all, false);
                continue;
            };
            let (of_guard, own) = self.split_guard_matches(index, matches);
            self.count_entry(of_guard, all, false);
            self.with_resolved(own, all, |this, matches, values| {
                matches.iter().for_each(|found| this.add_disqualified_play(index, found, values));
            });
        }
        self.process_unlock_queue();
    }

    fn add_disqualified_play(&mut self, index: Index, found: &Match, values: &ScalarList) {
        let stat = self.catalog().stat(index);
        let old = self.snapshot().get_disqualified_play(index).map(|play| &**play);
        let mut play = old.cloned().unwrap_or_default();
        let mut set_key = |key: &Scalar, get_value: &dyn Fn(Option<f64>) -> f64| {
            if play.keys.len() < limits::KEYS || play.keys.get(key).is_some() {
                play.keys.insert(key.clone(), get_value(play.keys.get(key)), 1);
            }
        };
        if let Some(counter) = &stat.counter {
            let key = stat.has_keys.then(|| found.get_key(values).into_owned());
            if let Some(key) = key.filter(|key| *key != Scalar::Null) {
                set_key(&key, &|old| counter.count(old, found.amount));
            }
            play.value = Some(counter.count(play.value, found.amount));
        } else {
            let state = self.player.get_rule_state(found.entry);
            for member in found.list_members(values).map(Scalar::into_owned) {
                if !state.is_some_and(|state| state.has_member(&member)) {
                    set_key(&member, &|_| 1.0);
                }
            }
        }
        if play.value.is_some() || play.keys.len() > old.map_or(0, |old| old.keys.len()) {
            self.set_disqualified_play(index, Some(Arc::new(play)));
            self.record_write(found.entry, [found.leaf]);
        }
    }

    /// Forgets the disqualified value of a `latest` stat and of its `key`, which an event replaces.
    pub(super) fn overwrite_disqualified_play(&mut self, index: Index, key: Option<&Scalar>) {
        let Some(play) = self.snapshot().get_disqualified_play(index) else { return };
        let others = play.keys.sorted().into_iter().filter(|(other, _)| Some(*other) != key);
        let play =
            DisqualifiedPlay { value: None, keys: others.map(|(k, n)| (k.clone(), n)).collect() };
        self.set_disqualified_play(index, (play.keys.len() > 0).then(|| Arc::new(play)));
    }

    /// Sets what disqualified play has added to a stat, and refreshes the rules that read it.
    pub(super) fn set_disqualified_play(
        &mut self,
        index: Index,
        play: Option<Arc<DisqualifiedPlay>>,
    ) {
        if self.snapshot().get_disqualified_play(index) != play.as_ref() {
            self.write_snapshot().set_disqualified_play(index, play);
            self.refresh_stat_dependents(index);
        }
    }
}
