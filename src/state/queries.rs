//! The public read API of a snapshot, and the types that it returns to UIs.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::snapshot::{AchievementStatus, Snapshot};
use crate::catalog::{Index, PointTotals, Source};
use crate::definition::Definition;
use crate::events::Event;
use crate::save::Unlock;
use crate::util::json::serialize_number;

/// The progress of one achievement.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Progress {
    /// What has been counted. Once unlocked, it is at least `target`, but for an achievement that
    /// repeats `"always"`, where it is that of the round under way.
    #[serde(serialize_with = "serialize_number")]
    pub current: f64,
    /// What `current` must reach.
    #[serde(serialize_with = "serialize_number")]
    pub target: f64,
    /// Whether it is unlocked. A periodic achievement is, if it is completed in this period.
    pub unlocked: bool,
    /// The clock's time at the unlock, in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlocked_at: Option<u64>,
    /// Whether it cannot be earned until its rule is reset.
    pub failed: bool,
    /// How often it has been completed: 0 or 1, unless it repeats.
    pub times: u64,
    /// Whether its `requires` holds, its season is on and its pool, if any, has selected it. While
    /// it is not active, it counts nothing.
    pub active: bool,
    /// Whether a list should keep it from the player, by `hidden`, `revealWhen` or its pool.
    pub concealed: bool,
    /// When its period or season ends, in milliseconds on the clock, if that is ahead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<u64>,
    /// Its fraction, if that is not `current / target`.
    #[serde(skip)]
    pub(crate) fraction: Option<f32>,
}

impl Progress {
    /// Returns the progress of an unconstrained achievement that has never been completed.
    pub(crate) fn locked(current: f64, target: f64, failed: bool, concealed: bool) -> Self {
        let (unlocked_at, ends_at) = (None, None);
        Self {
            current,
            target,
            unlocked: false,
            unlocked_at,
            failed,
            times: 0,
            active: true,
            concealed,
            ends_at,
            fraction: None,
        }
    }

    /// From 0 to 1, for a bar. It is 1.0 only when unlocked, and 0 while it has failed.
    ///
    /// It includes the current step of a sequence and the unfinished parts of an `all` or `any`,
    /// each as an equal share of the bar. A step that only starts a run has no share.
    pub fn fraction(&self) -> f32 {
        match self.fraction {
            _ if self.failed => 0.0,
            Some(fraction) => fraction,
            None => to_locked_fraction(self.current / self.target),
        }
    }
}

/// Converts `fraction` for the bar of a locked achievement, which is never full.
pub(crate) fn to_locked_fraction(fraction: f64) -> f32 {
    (fraction as f32).clamp(0.0, 1.0_f32.next_down())
}

/// How much of a list, or of a group, is unlocked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Totals {
    /// How many achievements are unlocked.
    pub unlocked: usize,
    /// How many there are.
    pub total: usize,
    /// The points of those that are unlocked.
    pub points: u64,
    /// The points of all.
    pub max_points: u64,
}

impl Totals {
    fn new(earned: PointTotals, available: PointTotals) -> Self {
        let (unlocked, total) = (earned.achievements, available.achievements);
        Self { unlocked, total, points: earned.points, max_points: available.points }
    }
}

/// The announcement of an unlock: the event `achievement:unlocked`, with `{ "achievementId": id }`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unlocked {
    /// The achievement's id.
    pub achievement_id: String,
    #[serde(skip)]
    definition: Option<Arc<Definition>>,
    #[serde(skip)]
    times: u64,
    #[serde(skip)]
    pub(super) target: f64,
    /// Whether it was earned with the help of an imported save.
    #[serde(skip)]
    pub(crate) is_imported: bool,
}

impl Event for Unlocked {
    const NAME: &str = "achievement:unlocked";
}

impl Unlocked {
    pub(crate) fn new(snapshot: &Snapshot, index: Index, times: u64, is_imported: bool) -> Self {
        let definition = snapshot.catalog.definition(index);
        Self {
            achievement_id: definition.id.clone(),
            definition: Some(Arc::clone(definition)),
            times,
            target: snapshot.get_progress(index).target,
            is_imported,
        }
    }

    /// What was unlocked. `None` only if something other than an engine emitted the event.
    pub fn definition(&self) -> Option<&Definition> {
        self.definition.as_deref()
    }

    /// Which completion this is, counted from 1. It is above 1 only for an achievement that
    /// repeats.
    pub fn times(&self) -> u64 {
        self.times.max(1)
    }

    /// The achievement's title, or its id if it has none.
    pub fn title(&self) -> &str {
        self.definition()
            .and_then(|definition| definition.title.as_ref())
            .unwrap_or(&self.achievement_id)
    }
}

impl Snapshot {
    /// `None` if the id is not registered. It may be a former id, and nothing is withheld for a
    /// concealed achievement.
    #[inline]
    pub fn progress(&self, id: &str) -> Option<Progress> {
        self.catalog.resolve_id(id).map(|index| self.get_progress(index))
    }

    /// Whether the id is unlocked. It may be a former id, or a saved one that is not registered.
    pub fn is_unlocked(&self, id: &str) -> bool {
        self.find_unlock(id).is_some()
    }

    /// The unlocked ids in the order they were unlocked, those that are not registered included.
    pub fn unlocked_ids(&self) -> Vec<&str> {
        let is_current =
            |(id, unlock): &(&str, &Unlock)| unlock.periods().is_empty() || self.is_unlocked(id);
        let unlocks = self.list_unlocks().filter(is_current);
        let mut unlocks = Vec::from_iter(unlocks.map(|(id, unlock)| (unlock.order, id)));
        unlocks.sort_unstable();
        unlocks.into_iter().map(|(_, id)| id).collect()
    }

    /// How many of the registered achievements are unlocked, as in [`totals`](Self::totals).
    pub fn unlocked_count(&self) -> usize {
        self.earned.achievements
    }

    /// How many achievements are registered, as in [`totals`](Self::totals).
    pub fn total(&self) -> usize {
        self.catalog.get_totals().achievements
    }

    /// The unlocks and points of the whole list. Periodic achievements are left out.
    pub fn totals(&self) -> Totals {
        Totals::new(self.earned, self.catalog.get_totals())
    }

    /// The [totals](Self::totals) of one `group`. `None` if no achievement counts towards it.
    pub fn group(&self, name: &str) -> Option<Totals> {
        let (group_index, available) = self.catalog.group(name)?;
        self.get_group_totals(group_index, available)
    }

    /// Each [group](Self::group) with its totals, in the order that they were first named.
    pub fn groups(&self) -> impl Iterator<Item = (&str, Totals)> {
        let groups = self.catalog.groups();
        groups.filter_map(|(group_index, name, available)| {
            Some((name, self.get_group_totals(group_index, available)?))
        })
    }

    /// The definition that has this id, or had it.
    pub fn definition(&self, id: &str) -> Option<&Arc<Definition>> {
        self.catalog.resolve_id(id).map(|index| self.catalog.definition(index))
    }

    /// All definitions, in the order they were first registered.
    pub fn definitions(&self) -> &[Arc<Definition>] {
        self.catalog.definitions()
    }

    fn get_group_totals(&self, group_index: u32, available: PointTotals) -> Option<Totals> {
        let earned = self.earned_in_group.get(group_index).copied().unwrap_or_default();
        (available.achievements > 0).then(|| Totals::new(earned, available))
    }

    #[inline]
    pub(crate) fn get_progress(&self, index: Index) -> Progress {
        let AchievementStatus { current, failed, unlocked, .. } = self.get_status(index);
        let trigger = self.catalog.trigger(index);
        let mut progress = Progress::locked(current, trigger.target, failed, trigger.is_hidden);
        if trigger.is_composite {
            progress.fraction = Some(self.get_fraction(index));
        }
        if unlocked || trigger.constraints.is_some() {
            self.apply_constraints(index, &mut progress);
        }
        progress
    }

    /// Updates `progress` for the achievement's unlock and constraints.
    fn apply_constraints(&self, index: Index, progress: &mut Progress) {
        let (status, trigger) = (self.get_status(index), self.catalog.trigger(index));
        let (unlock, period) = (self.get_unlock(index), self.get_period(index));
        // A deficit shows as an empty bar.
        progress.current = progress.current.max(0.0);
        if let Some(constraints) = &trigger.constraints {
            if let (Source::State, Some(rule)) = (trigger.source, &constraints.trigger) {
                progress.target = rule.get_target(self);
                let is_final = status.unlocked && !rule.is_selector();
                progress.current = if is_final { rule.target } else { rule.current(self) };
                progress.fraction = rule.get_parts_fraction(self).map(to_locked_fraction);
            }
            if let Some(current) = self.get_progress_since_reset(index) {
                (progress.current, progress.fraction) = (current, None);
            }
            progress.concealed |= constraints.reveal_when.is_some() && !status.is_revealed;
            progress.concealed |= self.is_unselected(index);
            progress.active = self.is_active(index);
            progress.times =
                unlock.filter(|_| constraints.repeat.is_some()).map_or(0, |u| u.times());
            if let Some((today, zone)) = &self.today {
                let season = constraints.available.as_ref().and_then(|days| days.get_end(*today));
                let end = season.into_iter().chain(period.as_ref().map(|days| days.end)).min();
                progress.ends_at = end.filter(|day| day > today).map(|day| zone.get_day_start(day));
            }
        }
        if let Some(unlock) = unlock.filter(|_| status.unlocked) {
            (progress.unlocked, progress.concealed) = (true, false);
            progress.unlocked_at =
                period.map_or(Some(unlock.at), |days| unlock.get_completion_time(days.start));
            progress.times = progress.times.max(1);
            if !trigger.repeats_always() {
                progress.current = progress.current.max(progress.target);
                (progress.failed, progress.fraction) = (false, Some(1.0));
            }
        }
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let definitions = (0..).zip(self.definitions());
        f.debug_map().entries(definitions.map(|(i, d)| (&d.id, self.get_progress(i)))).finish()
    }
}
