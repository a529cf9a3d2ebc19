//! Renders the progress of all achievements and stats as a text table.

use jiff::Timestamp;
use laurels::tools::{Escaped, Played};
use laurels::{Definition, PoolEntry, Progress, Repeat, Restriction, StatEntry, Totals};
use unicode_width::UnicodeWidthStr;

const BAR_WIDTH: usize = 20;
/// A longer cell overflows its column, instead of widening every row.
const MAX_COLUMN_WIDTH: usize = 48;
/// A time in 1973, in Unix milliseconds. An earlier time is an offset from the log's start.
const MIN_WALL_CLOCK_TIME: u64 = 100_000_000_000;
/// The number of keys shown per stat, highest value first. `--json` includes all keys.
const MAX_SHOWN_KEYS: usize = 10;

/// Renders the table. `has_time` returns `false` for an unlock that is not in the save, and will
/// occur when the game next loads it.
pub fn render(played: &Played, has_time: impl Fn(&Definition) -> bool) -> String {
    let snapshot = played.achievements.snapshot();
    let rows = snapshot.definitions().iter().filter_map(|definition| {
        let progress = snapshot.progress(&definition.id)?;
        let restriction = snapshot.entry(&definition.id)?.restriction;
        Some(format_achievement_row(
            definition,
            (progress, restriction),
            has_time(definition),
            played.last_day(&definition.id),
        ))
    });
    let mut text = align_columns(&Vec::from_iter(rows));
    for (group, group_totals) in snapshot.groups() {
        text += &format!("{}: {}\n", Escaped(group), format_totals(group_totals));
    }
    text += &format!("{}\n", format_totals(snapshot.totals()));
    text.extend(snapshot.pools().map(|pool| format_pool(&pool)));
    for reason in snapshot.disqualifications() {
        text += &format!("disqualified: {}\n", Escaped(reason));
    }
    let stats = Vec::from_iter(snapshot.stats().flat_map(|stat| format_stat_rows(&stat)));
    if !stats.is_empty() {
        text += &format!("\nStats\n{}", align_columns(&stats));
    }
    text
}

/// Aligns `rows` into columns, omitting empty columns.
fn align_columns<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].width()).max().unwrap_or(0).min(MAX_COLUMN_WIDTH)
    });
    let mut text = String::new();
    for row in rows {
        for (cell, width) in row.iter().zip(widths).filter(|(_, width)| *width > 0) {
            text.extend([cell.as_str(), &" ".repeat(width.saturating_sub(cell.width()) + 2)]);
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

fn format_achievement_row(
    definition: &Definition,
    (progress, restriction): (Progress, Option<Restriction>),
    has_time: bool,
    last_day: Option<String>,
) -> [String; 6] {
    let filled = (f64::from(progress.fraction()) * BAR_WIDTH as f64) as usize;
    [
        Escaped(&definition.id).to_string(),
        Escaped(definition.title.as_deref().unwrap_or_default()).to_string(),
        "█".repeat(filled) + &"░".repeat(BAR_WIDTH - filled),
        format!("{} / {}", round_down(progress.current), progress.target),
        if definition.points == 0 {
            String::new()
        } else {
            pluralize(definition.points.into(), "point")
        },
        format_notes(definition, (progress, restriction), has_time, last_day).join(", "),
    ]
}

fn format_notes(
    definition: &Definition,
    (progress, restriction): (Progress, Option<Restriction>),
    has_time: bool,
    last_day: Option<String>,
) -> Vec<String> {
    let mut notes = Vec::from_iter(match progress.unlocked_at {
        Some(at) if has_time => Some(format!("unlocked {}", format_time(at))),
        Some(_) => Some("unlocks at the next launch".to_owned()),
        None => None,
    });
    let can_count = !progress.unlocked || definition.repeat.is_some();
    let is_unselected = restriction == Some(Restriction::NotSelected);
    let states = [
        (progress.failed, "failed"),
        (is_unselected, "not selected"),
        (can_count && !progress.active && !is_unselected, "not active"),
        (progress.concealed && !is_unselected, "concealed"),
    ];
    notes.extend(
        states.into_iter().filter(|(is_set, _)| *is_set).map(|(_, label)| label.to_owned()),
    );
    if let Some(repeat) = definition.repeat {
        let name = match repeat {
            Repeat::Daily => "daily",
            Repeat::Weekly => "weekly",
            Repeat::Monthly => "monthly",
            Repeat::Yearly => "yearly",
            _ => "repeats",
        };
        let until =
            last_day.filter(|_| repeat != Repeat::Always).map(|day| format!(" through {day}"));
        notes.push(format!("{name}{}", until.unwrap_or_default()));
        notes.push(format!("completed {}", pluralize(progress.times, "time")));
    }
    if let Some(season) = definition.available.as_ref().filter(|_| can_count) {
        let from = season.from.as_ref().map(|day| format!(" from {day}")).unwrap_or_default();
        let until = season.until.as_ref().map(|day| format!(" until {day}")).unwrap_or_default();
        notes.push(format!("available{from}{until}"));
    }
    notes
}

fn format_pool(pool: &PoolEntry<'_>) -> String {
    let ids = Vec::from_iter(pool.member_ids());
    format!(
        "pool {}: {} of {} completed, {} left ({})\n",
        Escaped(&pool.definition.id),
        pool.completed,
        ids.len(),
        pluralize(pool.rerolls_left.into(), "reroll"),
        Escaped(&ids.join(", "))
    )
}

fn format_totals(Totals { unlocked, total, points, max_points, .. }: Totals) -> String {
    let points =
        if max_points > 0 { format!(", {points} of {max_points} points") } else { String::new() };
    format!("{unlocked} of {total} unlocked{points}")
}

fn format_stat_rows(stat: &StatEntry<'_>) -> Vec<[String; 3]> {
    let title = Escaped(stat.definition.title.as_deref().unwrap_or_default()).to_string();
    let value = stat.value.map_or("no value".to_owned(), |value| round_down(value).to_string());
    let mut rows = vec![[Escaped(&stat.definition.id).to_string(), title, value]];
    let mut keys = stat.keys();
    keys.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    for (key, value) in keys.iter().take(MAX_SHOWN_KEYS) {
        let label = format!("  {}", Escaped(&key.to_string()));
        rows.push([label, String::new(), round_down(*value).to_string()]);
    }
    if keys.len() > MAX_SHOWN_KEYS {
        let label = format!("  and {} more", keys.len() - MAX_SHOWN_KEYS);
        rows.push([label, String::new(), String::new()]);
    }
    rows
}

/// Rounds down to two decimal places, so that 999.999 of 1000 is not displayed as complete.
fn round_down(number: f64) -> f64 {
    if number.abs() < 1e15 { (number * 100.0 + 1e-6).floor() / 100.0 } else { number }
}

fn pluralize(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Formats `milliseconds` as a UTC timestamp or, below [`MIN_WALL_CLOCK_TIME`], as elapsed time.
fn format_time(milliseconds: u64) -> String {
    let seconds = milliseconds / 1000;
    if milliseconds >= MIN_WALL_CLOCK_TIME
        && let Ok(date) = Timestamp::from_second(seconds as i64)
    {
        return date.to_string();
    }
    format!(
        "{}:{:02}:{:02}.{:03}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60,
        milliseconds % 1000
    )
}
