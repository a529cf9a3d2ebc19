//! Progress between two snapshots, and the milestones that it crosses.

use serde::Serialize;

use super::queries::Progress;
use super::rows::Row;
use super::snapshot::Snapshot;
use crate::util::HashMap;

/// An achievement that has made progress between two snapshots.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ProgressChange {
    /// Its row in the later snapshot. It is never concealed.
    pub row: Row,
    /// Its progress in the earlier snapshot.
    pub previous: Progress,
}

impl Snapshot {
    /// The achievements that have been completed or whose bar has risen since `previous`, in
    /// definition order, as for an end-of-run screen. Concealed ones are left out. It costs O(changes).
    pub fn progress_since<'a>(
        &'a self,
        previous: &'a Self,
    ) -> impl Iterator<Item = ProgressChange> {
        // `current` tells apart two counts whose fractions round to the same `f32`.
        let rank = |p: Progress| (p.times, p.fraction(), p.fraction.is_none().then_some(p.current));
        self.changed(previous).filter_map(move |id| {
            let (row, previous) = (self.row(id)?, previous.progress(id)?);
            let has_risen = rank(row.progress()?) > rank(previous);
            has_risen.then_some(ProgressChange { row, previous })
        })
    }
}

/// A locked achievement's bar has reached `part / part_count`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Milestone {
    /// The achievement. It is never concealed.
    pub row: Row,
    /// The highest milestone that it has reached, in `1..part_count`.
    pub part: u32,
    /// The number of equal parts of the bar.
    pub part_count: u32,
}

/// Finds the milestones for progress toasts in the changes that a subscriber or a watcher gets.
/// [`on_milestone`](crate::Achievements::on_milestone) is the short form.
///
/// Each milestone is found once, even if a `resetOn` empties the bar. A new round or period of a
/// repeating achievement has its own.
#[derive(Clone, Debug)]
pub struct Milestones {
    part_count: u32,
    /// By id, the highest part that has been reached, and the round that it was reached in.
    reached: HashMap<String, (Round, u32)>,
}

/// An achievement's completion count, and the end of its period.
type Round = (u64, Option<u64>);

impl Milestones {
    /// Divides each bar into `part_count` equal parts. With 4, milestones are at 25%, 50% and 75%.
    pub fn new(part_count: u32) -> Self {
        Self { part_count, reached: HashMap::default() }
    }

    /// Returns the milestones that were crossed from `previous` to `next`, at most one for each
    /// achievement. It costs O(changes).
    pub fn update(&mut self, next: &Snapshot, previous: &Snapshot) -> Vec<Milestone> {
        let crossed = next.changed(previous).filter_map(|id| {
            let part = self.record_change(id, next.progress(id)?, previous.progress(id)?)?;
            Some(Milestone { row: next.row(id)?, part, part_count: self.part_count })
        });
        // What a save or a patch brings is recorded, but is not shown.
        crossed.filter(|_| next.load_count == previous.load_count).collect()
    }

    /// Returns the part that `id` has newly reached, if that is to be shown.
    fn record_change(&mut self, id: &str, next: Progress, previous: Progress) -> Option<u32> {
        let [round, previous_round] = [next, previous].map(|p| (p.times, p.ends_at));
        let part = self.get_part(&next);
        let previous_part = if round == previous_round { self.get_part(&previous) } else { 0 };
        if part == previous_part {
            return None;
        }
        let (recorded_round, highest) = self.reached.entry_ref(id).or_insert((round, 0));
        let reached = previous_part.max(if *recorded_round == round { *highest } else { 0 });
        (*recorded_round, *highest) = (round, reached.max(part));
        // A completion has its own toast, and so has the unlock that reveals a tier.
        let is_shown = next.times == previous.times && !next.concealed && !previous.concealed;
        (is_shown && part > reached).then_some(part)
    }

    /// Returns the number of whole parts in the bar, or 0 if it is full.
    fn get_part(&self, progress: &Progress) -> u32 {
        let (fraction, part_count) = (progress.fraction(), f64::from(self.part_count));
        // Comparing as `f32` makes 7 of 10 reach 0.7.
        let nearest = (f64::from(fraction) * part_count).round();
        let part = nearest - f64::from((nearest / part_count) as f32 > fraction);
        if part < part_count { part as u32 } else { 0 }
    }
}
