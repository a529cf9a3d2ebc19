//! The serialised fields of a save, which `docs/save-format.md` describes. Every later release must
//! read each field that any release has written.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use super::history::SavedHistory;
use crate::definition::{Repeat, Reward, Scope};
use crate::limits;
use crate::payload::Scalar;
use crate::rules::{RuleRecord, SavedRule};
use crate::save::merge::Dot;
use crate::save::{
    Completion, CompletionId, DisqualifiedPlay, Part, Repeats, RewardKey, SaveData,
    SavedAchievement, SavedStat, Selection, Unlock,
};
use crate::time::{DAYS, Day, Today, Weekday};
use crate::util::json::{self, Amount, Milliseconds, sparse_struct};
use crate::util::{LinkedHashMap, SaveError};

/// The format that is written, and the newest that is read.
const FORMAT: u32 = 3;

/// The envelope of the TypeScript original, so that each implementation opens the other's saves.
#[derive(Serialize, Deserialize)]
pub(super) struct SaveEnvelope<T> {
    pub state: T,
    #[serde(default)]
    pub version: u32,
}

sparse_struct! {
    #[derive(Default, Serialize, Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    pub(super) struct SavedState {
        progress: LinkedHashMap<SmolStr, Amount>,
        unlocked: LinkedHashMap<SmolStr, Milliseconds>,
        /// The format version, which is 0 in a save of the original.
        #[serde(default)]
        format: u32,
    } omit_defaults {
        /// Each unlock's [order](Unlock::order), where that differs from its time.
        order: BTreeMap<SmolStr, u64>,
        imported: Vec<SmolStr>,
        adopted: Vec<SmolStr>,
        owed: BTreeMap<SmolStr, Vec<(u32, SavedReward)>>,
        rules: BTreeMap<SmolStr, SavedRule>,
        slot: Vec<SmolStr>,
        clock: Option<i64>,

        // The remaining fields were added in format 2 or later.
        session: Vec<SmolStr>,
        stats: BTreeMap<SmolStr, StatFields>,
        reads: BTreeMap<SmolStr, StatReference>,
        repeats: BTreeMap<SmolStr, SavedCompletions>,
        deficit: BTreeMap<SmolStr, Amount>,
        period: BTreeMap<SmolStr, Day>,
        today: Option<Day>,
        earlier_date: Option<Day>,
        week_begins: Option<Weekday>,
        pools: Vec<SelectionFields>,
        disqualified: Option<SmolStr>,
        /// The reasons before the latest, which is `disqualified`.
        also_disqualified: Vec<SmolStr>,
        baselines: BTreeMap<SmolStr, Amount>,
        accounts: BTreeMap<SmolStr, SmolStr>,
        imported_progress: Vec<SmolStr>,
        imported_stats: Vec<SmolStr>,
        imported_adoptions: Vec<SmolStr>,
        /// The imported unlocks that several accounts have contributed to.
        imported_unlocks: Vec<SmolStr>,
        synced: bool,
        /// By account, the marks that stand for its play alone. They are in no list above.
        imported_from: BTreeMap<SmolStr, BTreeMap<Part, Vec<SmolStr>>>,
        history: Option<SavedHistory>,
        unmigrated: Vec<SaveData>,
    }
}

sparse_struct! {
    #[derive(Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct SavedReward {
        #[serde(rename = "type")]
        kind: String,
        #[serde(default = "json::empty_object", serialize_with = "json::serialize_portably")]
        params: Value,
    } omit_defaults {
        slot: bool,
        /// The number of the completion that earned the reward. `None` stands for 1.
        completion: Option<u64>,
        period: Option<Day>,
        launch: Option<u64>,
        round: Option<u64>,
        resets: u64,
    }
}

sparse_struct! {
    #[derive(Default, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    pub(super) struct StatFields omit_defaults {
        value: Option<Amount>,
        rule: Option<SavedRule>,
        by: Option<SmolStr>,
        keys: Vec<(Scalar, Amount)>,
        /// Only its `value` and `keys` are set.
        disqualified: Option<Box<StatFields>>,
        slot: bool,
        session: bool,
    }
}

sparse_struct! {
    #[derive(Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct SelectionFields {
        pool: SmolStr,
        period: Day,
        members: Vec<SmolStr>,
    } omit_defaults {
        rerolled: Vec<SmolStr>,
        removed: Vec<SmolStr>,
        revision: u64,
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StatReference {
    stat: SmolStr,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<Scalar>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SavedCompletions {
    times: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    periods: Vec<(Day, u64)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    evicted: Option<Day>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    repeat: Option<Repeat>,
}

impl SavedCompletions {
    pub fn new(unlock: &Unlock) -> Self {
        let (times, periods) = (unlock.times(), unlock.periods().to_vec());
        let repeat = unlock.repeats.as_ref().and_then(|repeats| repeats.repeat);
        let mut completions = Self { times, periods, evicted: None, repeat };
        let evicted = unlock.repeats.as_ref().and_then(|repeats| repeats.evicted);
        completions.evicted = evicted.filter(|day| Some(*day) != completions.get_evicted());
        completions
    }

    /// Returns `evicted`. If it is omitted and `periods` is full, it is the day before the first
    /// period.
    fn get_evicted(&self) -> Option<Day> {
        let is_full = self.periods.len() == limits::PERIODS && self.times > limits::PERIODS as u64;
        self.evicted.or_else(|| is_full.then(|| self.periods[0].0.saturating_sub(1)))
    }

    pub fn into_repeats(mut self) -> Repeats {
        self.periods.sort_unstable();
        let evicted = self.get_evicted();
        Repeats { times: self.times, evicted, periods: self.periods, repeat: self.repeat }
    }
}

sparse_struct! {
    /// The serialised fields of a [`Completion`], in a save or a recovery log.
    #[derive(Default, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    pub(crate) struct CompletionFields omit_defaults {
        pub resets: u64,
        pub period: Option<Day>,
        /// `None` stands for 1. With `launch`, it is a timestamp.
        pub number: Option<u64>,
        pub launch: Option<u64>,
        pub round: Option<u64>,
    }
}

impl From<Completion> for CompletionFields {
    fn from(Completion { epoch, id }: Completion) -> Self {
        let keys = Self { resets: epoch, ..Self::default() };
        match id {
            CompletionId::Number(1) => keys,
            CompletionId::Number(number) => Self { number: Some(number), ..keys },
            CompletionId::Period(day) => Self { period: Some(day), ..keys },
            CompletionId::Local(dot) => {
                Self { number: Some(dot.timestamp), launch: Some(dot.replica), ..keys }
            }
            CompletionId::Round(round) => Self { round: Some(round), ..keys },
        }
    }
}

impl From<CompletionFields> for Completion {
    fn from(CompletionFields { resets, period, number, launch, round }: CompletionFields) -> Self {
        let id = match (period, launch, round, number.unwrap_or(1)) {
            (Some(day), ..) => CompletionId::Period(day),
            (_, Some(replica), _, timestamp) => CompletionId::Local(Dot { timestamp, replica }),
            (_, _, Some(round), _) => CompletionId::Round(round),
            (.., number) => CompletionId::Number(number),
        };
        Self { epoch: resets, id }
    }
}

/// Fails if `format` is newer than [`FORMAT`].
pub(super) fn check_format(format: u32) -> Result<(), SaveError> {
    if format > FORMAT {
        Err(SaveError::NewerFormat { found: format, supported: FORMAT })
    } else {
        Ok(())
    }
}

impl SaveData {
    pub(super) fn to_envelope(&self) -> SaveEnvelope<SavedState> {
        let mut state = SavedState { format: FORMAT, clock: self.clock, ..SavedState::default() };
        state.also_disqualified.clone_from(&self.disqualifications);
        state.disqualified = state.also_disqualified.pop();
        if let Some(Today { day, doubted_by, week_begins }) = self.today {
            (state.today, state.earlier_date) = (Some(day), doubted_by);
            state.week_begins = Some(week_begins).filter(|weekday| *weekday != Weekday::Monday);
        }
        for ((pool, period), selection) in self.pools.iter() {
            let (Selection { members, rerolled, removed, revision }, pool) =
                (selection.clone(), pool.clone());
            state.pools.push(SelectionFields {
                pool,
                period: *period,
                members,
                rerolled,
                removed: removed.into_iter().collect(),
                revision,
            });
        }
        for (id, saved) in &self.entries {
            state.write_progress(id, saved);
        }
        // The original takes the order of unlocks from the order of their keys.
        let unlocks =
            self.entries.iter().filter_map(|(id, saved)| Some((id, saved.unlock.as_ref()?)));
        let mut unlocks = Vec::from_iter(unlocks);
        unlocks.sort_by_key(|(_, unlock)| unlock.order);
        for (id, unlock) in unlocks {
            state.write_unlock(id, unlock);
        }
        state.stats = self.stats.iter().map(|(id, saved)| (id.clone(), saved.into())).collect();
        state.synced = self.provenance.has_synced;
        state.accounts.clone_from(&self.provenance.accounts);
        for (part, id, owner) in self.provenance.imports.iter() {
            let ids = match (owner, part) {
                (Some(owner), _) => {
                    state.imported_from.entry(owner.clone()).or_default().entry(part).or_default()
                }
                (None, Part::Progress) => &mut state.imported_progress,
                (None, Part::Stat) => &mut state.imported_stats,
                (None, Part::Adoption) => &mut state.imported_adoptions,
                (None, Part::Unlock) => &mut state.imported_unlocks,
            };
            ids.push(id.clone());
        }
        state.history = SavedHistory::new(self);
        state.unmigrated.clone_from(&self.unmigrated);
        SaveEnvelope { state, version: self.version }
    }

    pub(super) fn from_envelope(
        SaveEnvelope { state, version }: SaveEnvelope<SavedState>,
    ) -> Result<Self, SaveError> {
        check_format(state.format)?;
        state.validate_ranges().map_err(SaveError::Invalid)?;
        let (doubted_by, week_begins) = (state.earlier_date, state.week_begins.unwrap_or_default());
        let today = state.today.map(|day| Today { day, doubted_by, week_begins });
        let mut data = Self { version, clock: state.clock, today, ..Self::default() };
        state.read_into(&mut data);
        Ok(data)
    }
}

impl SavedState {
    fn write_progress(&mut self, id: &SmolStr, saved: &SavedAchievement) {
        if let Some(record) = &saved.record {
            if record.current() > 0.0 {
                self.progress.insert(id.clone(), Amount(record.current()));
            }
            if let Some(deficit) = record.get_deficit() {
                self.deficit.insert(id.clone(), Amount(deficit));
            }
            if let Some(rule) = record.save() {
                self.rules.insert(id.clone(), rule);
            }
        }
        self.baselines.extend(saved.baseline.map(|baseline| (id.clone(), Amount(baseline))));
        if let Some(day) =
            saved.period.filter(|_| saved.record.is_some() || saved.baseline.is_some())
        {
            self.period.insert(id.clone(), day);
        }
        if let Some((stat, key)) = saved.reads.clone() {
            self.reads.insert(id.clone(), StatReference { stat, key });
        }
        match saved.scope {
            Scope::Slot if saved.has_progress() => self.slot.push(id.clone()),
            Scope::Session if saved.has_progress() => self.session.push(id.clone()),
            _ => {}
        }
        for (RewardKey { completion, position }, reward) in &saved.owed {
            let CompletionFields { resets, period, number, launch, round } = (*completion).into();
            let owed = SavedReward {
                kind: reward.kind.clone(),
                params: reward.params.clone(),
                slot: reward.scope == Scope::Slot,
                completion: number,
                period,
                launch,
                round,
                resets,
            };
            self.owed.entry(id.clone()).or_default().push((*position, owed));
        }
    }

    fn write_unlock(&mut self, id: &SmolStr, unlock: &Unlock) {
        self.unlocked.insert(id.clone(), Milliseconds(unlock.at));
        if unlock.order != unlock.at {
            self.order.insert(id.clone(), unlock.order);
        }
        if unlock.imported {
            self.imported.push(id.clone());
        }
        if unlock.adopted {
            self.adopted.push(id.clone());
        }
        if unlock.repeats.is_some() {
            self.repeats.insert(id.clone(), SavedCompletions::new(unlock));
        }
    }

    /// Fails if the clock, a progress value or a day is out of range.
    fn validate_ranges(&self) -> Result<(), String> {
        if self.clock.is_some_and(|clock| clock < 0) {
            return Err("the clock is below 0".to_owned());
        }
        let mut numbers = self.progress.iter().chain(&self.deficit);
        if let Some((id, _)) = numbers.find(|(_, n)| n.0 < 0.0 || !n.0.is_finite()) {
            return Err(format!("the progress of {id:?} is below 0"));
        }
        let completed =
            self.repeats.values().flat_map(|repeats| &repeats.periods).map(|(day, _)| day);
        let mut days =
            completed.chain(self.period.values()).chain(&self.today).chain(&self.earlier_date);
        match days.find(|day| !DAYS.contains(day)) {
            Some(day) => Err(format!("there is no day with the number {day}")),
            None => Ok(()),
        }
    }

    fn read_into(mut self, data: &mut SaveData) {
        data.disqualifications =
            self.also_disqualified.into_iter().chain(self.disqualified).collect();
        data.unmigrated = self.unmigrated;
        data.pools = (self.pools.into_iter())
            .map(|SelectionFields { pool, period, members, rerolled, removed, revision }| {
                (
                    (pool, period),
                    Selection {
                        members,
                        rerolled,
                        removed: removed.into_iter().collect(),
                        revision,
                    },
                )
            })
            .collect();
        // Before format 3, only a sync gave a save its account.
        data.provenance.has_synced = self.synced || (self.format < 3 && !self.accounts.is_empty());
        data.provenance.accounts = Arc::new(self.accounts);
        let unowned = BTreeMap::from([
            (Part::Progress, self.imported_progress),
            (Part::Stat, self.imported_stats),
            (Part::Adoption, self.imported_adoptions),
            (Part::Unlock, self.imported_unlocks),
        ]);
        let owned = self.imported_from.into_iter().map(|(owner, parts)| (Some(owner), parts));
        for (owner, parts) in owned.chain([(None, unowned)]) {
            for (part, ids) in parts {
                ids.iter().for_each(|id| data.provenance.imports.insert(part, id, owner.clone()));
            }
        }
        let entries = &mut data.entries;
        for (id, rule) in self.rules {
            entries.entry(id).or_default().record = Some(RuleRecord::restore(rule));
        }
        for (id, Amount(current)) in self.progress {
            let record = &mut entries.entry(id).or_default().record;
            record.get_or_insert(RuleRecord::Number(0.0)).set_current(current);
        }
        for (id, Amount(deficit)) in self.deficit {
            entries.entry(id).or_default().record.get_or_insert(RuleRecord::Number(-deficit));
        }
        for (id, Amount(baseline)) in self.baselines {
            entries.entry(id).or_default().baseline = Some(baseline);
        }
        for (id, StatReference { stat, key }) in self.reads {
            entries.entry(id).or_default().reads = Some((stat, key));
        }
        let mut next_order = 0;
        for (id, Milliseconds(at)) in self.unlocked {
            let written = self.order.get(&id).copied().unwrap_or(at);
            let order = if self.format == 0 { at.max(next_order) } else { written };
            next_order = order.saturating_add(1);
            let repeats = self.repeats.remove(&id).map(|r| Arc::new(r.into_repeats()));
            entries.entry(id).or_default().unlock =
                Some(Unlock { repeats, ..Unlock::new(at, order) });
        }
        for (id, owed) in self.owed {
            entries.entry(id).or_default().owed = owed.into_iter().map(read_reward).collect();
        }
        for (ids, scope) in [(self.slot, Scope::Slot), (self.session, Scope::Session)] {
            for id in ids {
                if let Some(saved) = entries.get_mut(&id) {
                    saved.scope = scope;
                }
            }
        }
        for id in self.imported {
            if let Some(SavedAchievement { unlock: Some(unlock), .. }) = entries.get_mut(&id) {
                unlock.imported = true;
            }
        }
        for id in self.adopted {
            if let Some(SavedAchievement { unlock: Some(unlock), .. }) = entries.get_mut(&id) {
                unlock.adopted = true;
            }
        }
        for (id, day) in self.period {
            if let Some(saved) = entries.get_mut(&id) {
                saved.period = Some(day);
            }
        }
        data.stats = self.stats.into_iter().map(|(id, stat)| (id, stat.into())).collect();
        self.history.unwrap_or_default().read_into(data);
    }
}

fn read_reward((position, owed): (u32, SavedReward)) -> (RewardKey, Reward) {
    let SavedReward { resets, period, completion: number, launch, round, .. } = owed;
    let completion = CompletionFields { resets, period, number, launch, round }.into();
    let scope = if owed.slot { Scope::Slot } else { Scope::Profile };
    (RewardKey { completion, position }, Reward { kind: owed.kind, params: owed.params, scope })
}

impl From<&SavedStat> for StatFields {
    fn from(saved: &SavedStat) -> Self {
        let keys = saved.keys.sorted().into_iter().map(|(key, value)| (key.clone(), Amount(value)));
        Self {
            value: saved.value.map(Amount),
            rule: saved.record.as_ref().filter(|_| !saved.is_empty()).and_then(RuleRecord::save),
            by: saved.by.clone().filter(|_| saved.keys.len() > 0),
            keys: keys.collect(),
            disqualified: saved.disqualified.as_deref().cloned().map(
                |DisqualifiedPlay { value, keys }| {
                    Box::new(Self::from(&SavedStat { value, keys, ..SavedStat::default() }))
                },
            ),
            slot: saved.scope == Scope::Slot,
            session: saved.scope == Scope::Session,
        }
    }
}

impl From<StatFields> for SavedStat {
    fn from(StatFields { value, rule, by, keys, disqualified, slot, session }: StatFields) -> Self {
        let scope = match (slot, session) {
            (true, _) => Scope::Slot,
            (_, true) => Scope::Session,
            _ => Scope::Profile,
        };
        let keys = keys.into_iter().map(|(key, Amount(value))| (key, value)).collect();
        Self {
            value: value.map(|value| value.0),
            record: rule.map(RuleRecord::restore),
            by,
            keys,
            disqualified: disqualified.map(|stat| {
                let Self { value, keys, .. } = Self::from(*stat);
                Arc::new(DisqualifiedPlay { value, keys })
            }),
            scope,
        }
    }
}
