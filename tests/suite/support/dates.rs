//! Times in tests, written as dates.

pub const HOUR: u64 = 3_600_000;
pub const DAY: u64 = 24 * HOUR;

/// Returns the Unix time in milliseconds of `text`, a UTC time such as `"2027-03-28 01:00"`.
pub fn parse_utc(text: &str) -> u64 {
    let time: jiff::Timestamp = format!("{text}Z").parse().unwrap();
    time.as_millisecond().try_into().unwrap()
}
