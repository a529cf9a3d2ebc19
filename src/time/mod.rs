//! The calendar, the clocks and retry delays.

mod calendar;
mod clock;
mod date;
mod period;

use std::time::Duration;

pub(crate) use calendar::*;
pub(crate) use clock::{ClockState, Clocks, Now, PlayClock, PlayTime, Reading, to_timestamp};
pub use date::{Date, Weekday};
pub(crate) use period::{Cycle, MonthDay, Season};

/// Returns the delay after `failure_count` consecutive failures: `initial`, doubled for each
/// further failure (at most 10 times) and capped at `max`.
pub(crate) fn compute_backoff(failure_count: u32, initial: Duration, max: Duration) -> Duration {
    max.min(initial * (1 << failure_count.saturating_sub(1).min(10)))
}
