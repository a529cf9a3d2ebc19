//! The calendar in UTC.

use jiff::ToSpan;
use jiff::civil::Date;
use laurels::{Value, json};

pub const DAY: u64 = 86_400_000;

fn to_date(time: u64) -> Date {
    jiff::civil::date(1970, 1, 1) + ((time / DAY) as i64).days()
}

fn get_week(time: u64) -> u64 {
    (time / DAY + 3) / 7
}

fn get_month(time: u64) -> u64 {
    let date = to_date(time);
    date.year() as u64 * 12 + date.month() as u64 - 1
}

/// Returns the month and the day, as in `10-25`.
fn format_month_day(time: u64) -> String {
    to_date(time).to_string().split_off(5)
}

/// The `calendar:` values at this time.
pub fn get_calendar_values(now: u64) -> Value {
    let day = now / DAY;
    json!({
        "calendar:day": day,
        "calendar:week": get_week(now),
        "calendar:month": get_month(now),
        "calendar:weekday": (day + 3) % 7 + 1,
        "calendar:date": format_month_day(now),
        "calendar:hour": now % DAY / 3_600_000,
    })
}

/// Returns the `from` and `until` of a season that recurs.
fn get_recurring_season(definition: &Value) -> Option<(&str, &str)> {
    let season = &definition["available"];
    season["from"].as_str().filter(|from| from.len() == 5).zip(season["until"].as_str())
}

/// The number of the period that this time is in, if the achievement has periods.
pub fn get_period(definition: &Value, time: u64) -> Option<u64> {
    match definition["repeat"].as_str()? {
        "daily" => Some(time / DAY),
        "weekly" => Some(get_week(time)),
        "monthly" => Some(get_month(time)),
        "yearly" => {
            let from = get_recurring_season(definition).map_or("01-01", |(from, _)| from);
            Some(to_date(time).year() as u64 - u64::from(*format_month_day(time) < *from))
        }
        _ => None,
    }
}

pub fn is_available(definition: &Value, now: u64) -> bool {
    if let Some((from, until)) = get_recurring_season(definition) {
        let today = &*format_month_day(now);
        let is_between = (from..=until).contains(&today);
        return is_between || (until < from && (today >= from || today <= until));
    }
    definition.get("available").is_none_or(|days| {
        let today = to_date(now).to_string();
        days["from"].as_str().is_none_or(|from| from <= today.as_str())
            && days["until"].as_str().is_none_or(|until| until >= today.as_str())
    })
}
