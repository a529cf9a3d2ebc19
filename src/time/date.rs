//! The public date types.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Day, get_weekday, to_date};

/// A day of the week. As a number, and in JSON, it is 1 for Monday to 7 for Sunday.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Weekday {
    #[default]
    Monday = 1,
    Tuesday,
    Wednesday,
    Thursday,
    Friday,
    Saturday,
    Sunday,
}

impl Weekday {
    /// Returns the weekday with `number`, from 1 for Monday to 7, or `None` for any other number.
    pub fn from_number(number: u8) -> Option<Self> {
        use Weekday::*;
        let weekdays = [Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday];
        weekdays.into_iter().find(|weekday| *weekday as u8 == number)
    }
}

impl Serialize for Weekday {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u8(*self as u8)
    }
}

impl<'de> Deserialize<'de> for Weekday {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = u8::deserialize(deserializer)?;
        Self::from_number(number).ok_or_else(|| {
            de::Error::custom(format!("a weekday is 1 for Monday to 7 for Sunday, not {number}"))
        })
    }
}

/// A date in the player's calendar. It is displayed and serialised as `2027-10-25`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Date {
    /// The year.
    pub year: u16,
    /// The month, from 1 to 12.
    pub month: u8,
    /// The day of the month, from 1.
    pub day: u8,
    /// The day of the week.
    pub weekday: Weekday,
}

impl Date {
    pub(crate) fn from_day(day: Day) -> Self {
        let date = to_date(day);
        Self {
            year: date.year() as u16,
            month: date.month() as u8,
            day: date.day() as u8,
            weekday: Weekday::from_number(get_weekday(day) as u8).unwrap_or_default(),
        }
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04}-{:02}-{:02}", self.year, self.month, self.day)
    }
}

impl Serialize for Date {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
