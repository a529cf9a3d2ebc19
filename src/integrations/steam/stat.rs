//! Moves one Steam stat to a target value, in steps that Steam accepts.
//!
//! A stat can have a maximum value and a maximum change, neither of which the API exposes. Steam
//! rejects a violation either when the value is set, or when it is stored, in which case it reverts
//! the stat. Both cases halve the step.

use steamworks::UserStats;

use super::is_valid_name;
use crate::platform::Keep;

/// The maximum number of `SetStat` calls per stat and store, which bounds the work per frame.
const MAX_SET_CALLS: usize = 1000;
/// The minimum step of a `FLOAT` stat.
const MIN_FLOAT_STEP: f64 = 0.01;

/// The reason that a stat cannot reach its target.
#[derive(Debug, thiserror::Error)]
pub(super) enum StatError {
    #[error("Steam has no INT or FLOAT stat named {0:?}; check its API name")]
    NotFound(String),
    #[error("Steam keeps the stat {name:?} at {value} instead of {target}; check its limits")]
    LimitExceeded { name: String, value: f64, target: f64 },
}

#[derive(Debug)]
pub(super) struct SteamStat {
    name: String,
    /// -1 while the stat is decreasing, and otherwise 1. The other values are multiplied by it, so
    /// that every step is positive.
    sign: f64,
    /// The value to reach. `None` once Steam has stored or rejected it.
    target: Option<f64>,
    /// The change whose store is in flight.
    unconfirmed: Option<StatChange>,
    /// The largest change to try in one store.
    max_change: f64,
}

#[derive(Clone, Copy, Debug)]
struct StatChange {
    from: f64,
    to: f64,
}

#[derive(Clone, Copy)]
pub(super) enum SteamStatKind {
    Int,
    Float,
}

impl SteamStatKind {
    /// Converts `value` to one that this kind can represent. `INT` truncates the fraction.
    fn round(self, value: f64) -> f64 {
        match self {
            Self::Int => (value as i32).into(),
            Self::Float => (value as f32).clamp(f32::MIN, f32::MAX).into(),
        }
    }

    /// Returns half of the rejected `step`, or `None` if that is below the minimum step.
    fn halve(self, step: f64) -> Option<f64> {
        let min_step = match self {
            Self::Int => 1.0,
            Self::Float => MIN_FLOAT_STEP,
        };
        Some(self.round(step / 2.0)).filter(|half| *half >= min_step)
    }
}

/// Returns the kind and the value of the stat `name`. Only the read of the matching type succeeds.
pub(super) fn read_stat(stats: &UserStats, name: &str) -> Option<(SteamStatKind, f64)> {
    if !is_valid_name(name) {
        return None;
    }
    let integer = stats.get_stat_i32(name).map(|value| (SteamStatKind::Int, value.into()));
    let read_float =
        |()| stats.get_stat_f32(name).map(|value| (SteamStatKind::Float, value.into()));
    integer.or_else(read_float).ok()
}

impl SteamStat {
    pub fn new(name: String) -> Self {
        Self { name, sign: 1.0, target: None, unconfirmed: None, max_change: f64::INFINITY }
    }

    pub fn is_behind(&self) -> bool {
        self.target.is_some()
    }

    pub fn raise_target(&mut self, target: f64) {
        if target.is_finite() {
            self.set_sign(1.0);
            self.target = Some(self.target.map_or(target, |previous| previous.max(target)));
        }
    }

    /// Sets the target to `value`, unless `keep` selects Steam's current value.
    pub fn update_target(
        &mut self,
        stats: &UserStats,
        value: f64,
        keep: Keep,
    ) -> Result<(), StatError> {
        let (kind, remote) = self.read_value(stats)?;
        let (remote, target) = (remote * self.sign, kind.round(value));
        let should_update = match keep {
            Keep::Highest => target > remote,
            // A stat that has never been set reads as 0.
            Keep::Lowest => target < remote || (remote == 0.0 && target != 0.0),
            Keep::Latest => target != remote,
        };
        // While a target is pending, `remote` may be an intermediate or unstored value.
        if !value.is_finite() || !(should_update || self.is_behind()) {
            return Ok(());
        }
        if keep == Keep::Highest {
            self.raise_target(target);
        } else if let (Keep::Lowest, Some(previous)) =
            (keep, self.target.filter(|_| self.sign < 0.0))
        {
            self.target = Some(previous.max(-target));
        } else {
            self.set_sign(if target < remote { -1.0 } else { 1.0 });
            self.target = Some(target * self.sign);
        }
        Ok(())
    }

    /// Sets the direction. Reversing it clears `target` and `unconfirmed`.
    fn set_sign(&mut self, sign: f64) {
        if self.sign != sign {
            (self.sign, self.target, self.unconfirmed) = (sign, None, None);
        }
    }

    /// Sets the stat as close to `target` as Steam allows, for the next store.
    pub fn set_next_value(&mut self, stats: &UserStats) -> Result<(), StatError> {
        let Some(target) = self.target else { return Ok(()) };
        let (kind, start) = self.read_value(stats)?;
        // After an unconfirmed store, the server may still hold the previous value.
        let from = self.unconfirmed.map_or(start, |change| change.from.min(start));
        let end = kind.round(target.min(from + self.max_change));
        let (mut value, mut step) = (start, end - start);
        for _ in 0..MAX_SET_CALLS {
            let next = kind.round(end.min(value + step));
            if next <= value {
                break;
            }
            if self.set_value(stats, kind, next) {
                value = next;
            } else if let Some(half) = kind.halve(next - value) {
                step = half;
            } else {
                break;
            }
        }
        if value == from && value < kind.round(target) {
            return Err(self.abandon_target(value, target));
        }
        self.unconfirmed = Some(StatChange { from, to: value });
        Ok(())
    }

    /// Rereads the stat after a store result, to detect whether Steam reverted it.
    pub fn verify_stored_value(&mut self, stats: &UserStats) -> Result<(), StatError> {
        let (Some(target), Some(change)) = (self.target, self.unconfirmed.take()) else {
            return Ok(());
        };
        let (kind, value) = self.read_value(stats)?;
        if value >= kind.round(target) {
            self.target = None;
        } else if value < change.to {
            match kind.halve(change.to - change.from) {
                Some(half) => self.max_change = half,
                None => return Err(self.abandon_target(value, target)),
            }
        }
        Ok(())
    }

    fn abandon_target(&mut self, value: f64, target: f64) -> StatError {
        let (value, target) = (value * self.sign, target * self.sign);
        *self = Self::new(self.name.clone());
        StatError::LimitExceeded { name: self.name.clone(), value, target }
    }

    /// Returns the kind and the signed value.
    fn read_value(&mut self, stats: &UserStats) -> Result<(SteamStatKind, f64), StatError> {
        let Some((kind, value)) = read_stat(stats, &self.name) else {
            self.target = None;
            return Err(StatError::NotFound(self.name.clone()));
        };
        Ok((kind, value * self.sign))
    }

    /// Returns `true` if Steam accepted `value`.
    fn set_value(&self, stats: &UserStats, kind: SteamStatKind, value: f64) -> bool {
        let value = value * self.sign;
        match kind {
            SteamStatKind::Int => stats.set_stat_i32(&self.name, value as i32).is_ok(),
            SteamStatKind::Float => stats.set_stat_f32(&self.name, value as f32).is_ok(),
        }
    }
}
