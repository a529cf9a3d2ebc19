//! Days, weeks and months in the player's time zone.

use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::civil::{Date, Time};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

use super::Weekday;

/// A date, as the number of days since 1970-01-01.
pub(crate) type Day = i64;

/// The days that a clock can lead to in any zone, and the first days of their periods:
/// from 1969 to the end of the year 9999.
pub(crate) const DAYS: RangeInclusive<Day> = -366..=2_932_896;

const SECONDS_PER_HOUR: i64 = 3600;
const SECONDS_PER_DAY: i64 = 24 * SECONDS_PER_HOUR;
const EPOCH: Date = Date::constant(1970, 1, 1);

/// A time zone, with the hour at which the game's day begins there, and the first day of its week.
#[derive(Clone, PartialEq)]
pub(crate) struct Zone {
    time_zone: TimeZone,
    day_begins: u8,
    pub week_begins: Weekday,
}

/// An instant in a zone's local time.
#[derive(Clone, Copy)]
pub(crate) struct LocalTime {
    pub day: Day,
    /// The hour on the clock, which does not depend on when the game's day begins.
    pub hour: u8,
    /// East of UTC.
    pub offset_minutes: i32,
}

/// The game's time zone setting.
#[derive(Clone)]
pub(crate) enum ZoneChoice {
    System,
    Named(String),
    /// Minutes east of UTC.
    Offset(i32),
    Source(Arc<ZoneSource>),
}

/// Returns the current zone. The system's can change while the game runs.
pub(crate) type ZoneSource = Box<dyn Fn() -> Zone + Send + Sync>;

impl ZoneChoice {
    /// Returns the source of the zone, or a message if the name, offset or `day_begins` is invalid.
    pub fn resolve(self, day_begins: u8, week_begins: Weekday) -> Result<ZoneSource, String> {
        validate_hour(day_begins)?;
        let zone = match self {
            Self::System => {
                let get_zone =
                    move || Zone { time_zone: get_system_zone(), day_begins, week_begins };
                return Ok(Box::new(get_zone));
            }
            Self::Source(source) => return Ok(Box::new(move || source())),
            Self::Named(name) => {
                // The system's database is likely newer, but may lack zones or be missing.
                let result =
                    TimeZone::get(&name).or_else(|_| TimeZoneDatabase::bundled().get(&name));
                let time_zone = result.map_err(|_| {
                    format!("there is no time zone named {name:?}; use one like \"Europe/Berlin\"")
                })?;
                Zone { time_zone, day_begins, week_begins }
            }
            Self::Offset(minutes) => Zone::fixed(minutes, day_begins, week_begins)?,
        };
        Ok(Box::new(move || zone.clone()))
    }
}

/// Returns the system's zone, which `jiff` caches on these targets.
#[cfg(not(all(feature = "js", target_family = "wasm", target_os = "unknown")))]
fn get_system_zone() -> TimeZone {
    TimeZone::system()
}

/// Returns the browser's zone, cached for a second. Each lookup builds an `Intl.DateTimeFormat`,
/// which costs as much as twenty events.
#[cfg(all(feature = "js", target_family = "wasm", target_os = "unknown"))]
fn get_system_zone() -> TimeZone {
    use web_time::{Duration, Instant};

    static CACHE: std::sync::Mutex<Option<(Instant, TimeZone)>> = std::sync::Mutex::new(None);
    let (now, mut cache) = (Instant::now(), crate::util::lock(&CACHE));
    cache.take_if(|(expiry, _)| now >= *expiry);
    cache.get_or_insert_with(|| (now + Duration::from_secs(1), TimeZone::system())).1.clone()
}

fn validate_hour(day_begins: u8) -> Result<(), String> {
    if day_begins > 23 {
        return Err(format!("a day begins at an hour from 0 to 23, not at {day_begins}"));
    }
    Ok(())
}

impl Zone {
    pub const UTC: Self =
        Self { time_zone: TimeZone::UTC, day_begins: 0, week_begins: Weekday::Monday };

    /// Returns a message if `offset_minutes` or `day_begins` is out of range.
    pub fn fixed(
        offset_minutes: i32,
        day_begins: u8,
        week_begins: Weekday,
    ) -> Result<Self, String> {
        validate_hour(day_begins)?;
        let seconds = (-1440..=1440).contains(&offset_minutes).then(|| offset_minutes * 60);
        let Some(Ok(offset)) = seconds.map(Offset::from_seconds) else {
            return Err(format!(
                "an offset from UTC is at most 1440 minutes, not {offset_minutes}"
            ));
        };
        Ok(Self { time_zone: TimeZone::fixed(offset), day_begins, week_begins })
    }

    pub fn day_begins(&self) -> u8 {
        self.day_begins
    }

    /// A time past the year 9999 counts as the end of that year.
    pub fn to_local_time(&self, milliseconds: u64) -> LocalTime {
        let instant =
            Timestamp::from_second((milliseconds / 1000) as i64).unwrap_or(Timestamp::MAX);
        let offset = self.time_zone.to_offset(instant).seconds();
        let seconds = instant.as_second() + i64::from(offset);
        LocalTime {
            day: (seconds - i64::from(self.day_begins) * SECONDS_PER_HOUR)
                .div_euclid(SECONDS_PER_DAY),
            hour: (seconds.rem_euclid(SECONDS_PER_DAY) / SECONDS_PER_HOUR) as u8,
            offset_minutes: offset / 60,
        }
    }

    /// Returns the start of `day`, in milliseconds since 1970.
    pub fn get_day_start(&self, day: Day) -> u64 {
        let start = to_date(day).to_datetime(Time::constant(self.day_begins as i8, 0, 0, 0));
        let start = self.time_zone.to_ambiguous_timestamp(start);
        let is_skipped = matches!(start.offset(), AmbiguousOffset::Gap { .. });
        let mut instant = start.earlier().unwrap_or(Timestamp::MAX);
        // If a transition skips that hour, the day begins at the transition.
        if is_skipped && let Some(transition) = self.time_zone.following(instant).next() {
            instant = transition.timestamp();
        }
        instant.as_millisecond().max(0) as u64
    }
}

pub(crate) fn to_date(day: Day) -> Date {
    EPOCH.saturating_add(SignedDuration::from_secs(day.saturating_mul(SECONDS_PER_DAY)))
}

pub(super) fn to_day(date: Date) -> Day {
    date.duration_since(EPOCH).as_secs() / SECONDS_PER_DAY
}

/// Parses a date in the form `2027-10-25`. Returns `None` if it is invalid.
pub(crate) fn parse_day(text: &str) -> Option<Day> {
    // `jiff` reads other forms too, such as a date with a time, which would be silently dropped.
    let is_plain = text.len() == "2027-10-25".len() && text.as_bytes()[4] == b'-';
    text.parse().ok().filter(|_| is_plain).map(to_day)
}

/// From 1 for Monday to 7. 1970-01-01 was a Thursday.
pub(crate) fn get_weekday(day: Day) -> i64 {
    (day + 3).rem_euclid(7) + 1
}

/// The player's date. It follows the clock forwards, and back only from a clock that was far ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Today {
    pub day: Day,
    /// The clock's date at the last reading, if that was more than two days before `day`.
    pub doubted_by: Option<Day>,
    /// The setting at the last reading, with which the tools show a save.
    pub week_begins: Weekday,
}

impl Today {
    pub fn new(day: Day) -> Self {
        Self { day, doubted_by: None, week_begins: Weekday::Monday }
    }

    /// Returns the date after the clock has shown `date`. It moves back only if the clock is more
    /// than two days behind, and has advanced to a later date since that was first observed.
    pub fn advance_to(self, date: Day) -> Self {
        let is_far_behind = self.day - date > 2;
        let has_advanced = self.doubted_by.is_some_and(|first| date > first);
        if date >= self.day || (is_far_behind && has_advanced) {
            Self { day: date, doubted_by: None, ..self }
        } else {
            Self { doubted_by: is_far_behind.then_some(date), ..self }
        }
    }
}
