//! Periods and seasons: the ranges of days in which an achievement repeats or is active.

use std::fmt;
use std::ops::{Range, RangeInclusive};

use jiff::civil::Date;

use super::{DAYS, Day, Weekday, get_weekday, parse_day, to_date, to_day};

/// A date without a year.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MonthDay {
    month: i8,
    day: i8,
}

impl MonthDay {
    pub const FIRST: Self = Self { month: 1, day: 1 };
    pub const LAST: Self = Self { month: 12, day: 31 };
    const LEAP_YEAR: i16 = 2000;

    pub fn from_day(day: Day) -> Self {
        let date = to_date(day);
        Self { month: date.month(), day: date.day() }
    }

    /// Parses a date in the form `10-25`. Returns `None` if no year has it.
    pub fn parse(text: &str) -> Option<Self> {
        parse_day(&format!("{}-{text}", Self::LEAP_YEAR)).map(Self::from_day)
    }

    /// Returns all 366 dates, in order.
    pub fn list_all() -> impl Iterator<Item = Self> {
        (Self::FIRST.to_day(Self::LEAP_YEAR)..).take(366).map(Self::from_day)
    }

    /// Returns the first day of `year` that is not before this date. For `02-29` in a common year,
    /// that is 1 March.
    fn to_day(self, year: i16) -> Day {
        let first_of_month = Date::new(year, self.month, 1);
        first_of_month.map_or(DAYS.end() + 1, |first| {
            to_day(first) + i64::from(first.days_in_month().min(self.day - 1))
        })
    }

    /// Returns the year of this date's last occurrence up to `day`.
    fn get_last_year(self, day: Day) -> i16 {
        to_date(day).year() - i16::from(Self::from_day(day) < self)
    }
}

impl fmt::Display for MonthDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}-{:02}", self.month, self.day)
    }
}

/// A division of the calendar into consecutive periods.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cycle {
    Day,
    Week,
    Month,
    /// Years that begin on this date.
    Year(MonthDay),
}

impl Cycle {
    /// Returns the days of the period that contains `day`.
    pub fn get_period(self, day: Day, week_begins: Weekday) -> Range<Day> {
        let (first, length) = match self {
            Self::Day => (day, 1),
            Self::Week => (day - (get_weekday(day) - week_begins as i64).rem_euclid(7), 7),
            Self::Month => {
                (day + 1 - i64::from(to_date(day).day()), to_date(day).days_in_month().into())
            }
            Self::Year(first) => {
                let year = first.get_last_year(day);
                return first.to_day(year)..first.to_day(year + 1);
            }
        };
        first..first + length
    }

    /// Returns the number of the period that contains `day`. It rises by 1 with each period.
    #[inline]
    pub fn get_number(self, day: Day, week_begins: Weekday) -> i64 {
        match self {
            Self::Day => day,
            // A week is numbered by its Thursday, so `week_begins` changes the fewest days' numbers.
            Self::Week => (self.get_period(day, week_begins).end - 1).div_euclid(7),
            Self::Month => {
                let date = to_date(day);
                i64::from(date.year()) * 12 + i64::from(date.month()) - 1
            }
            Self::Year(first) => first.get_last_year(day).into(),
        }
    }
}

/// The days on which an achievement is active.
#[derive(Clone, PartialEq)]
pub(crate) enum Season {
    /// An absent bound is `Day::MIN` or `Day::MAX`.
    Once(RangeInclusive<Day>),
    /// These dates of every year, both included. If `until < from`, it spans the new year.
    Recurring { from: MonthDay, until: MonthDay },
}

impl Season {
    #[inline]
    pub fn contains(&self, day: Day) -> bool {
        match self {
            Self::Once(days) => days.contains(&day),
            Self::Recurring { from, until } => {
                let date = MonthDay::from_day(day);
                let (has_begun, has_not_ended) = (*from <= date, date <= *until);
                if from <= until { has_begun && has_not_ended } else { has_begun || has_not_ended }
            }
        }
    }

    /// Returns the day after the season's last. If it recurs, that is the first such after `today`.
    pub fn get_end(&self, today: Day) -> Option<Day> {
        match self {
            Self::Once(days) => days.end().checked_add(1),
            Self::Recurring { until, .. } => {
                let year = to_date(today).year() + i16::from(MonthDay::from_day(today) > *until);
                Some(MonthDay { day: until.day + 1, ..*until }.to_day(year))
            }
        }
    }
}
