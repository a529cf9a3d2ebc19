//! The achievement list, with a progress bar in each row.

use laurels::{Achievements, Row, Snapshot};
use leptos::prelude::*;

use crate::bridge::use_selector;

#[component]
pub fn Panel(achievements: Achievements) -> impl IntoView {
    let totals = use_selector(&achievements, Snapshot::totals);
    let rows = use_selector(&achievements, Snapshot::rows);
    view! {
        <h2>{move || format!("{} of {} unlocked", totals.get().unlocked, totals.get().total)}</h2>
        <ul>{move || rows.read().iter().map(render_row).collect_view()}</ul>
    }
}

fn render_row(row: &Row) -> impl IntoView + use<> {
    let label = match row.title().zip(row.progress()) {
        Some((title, progress)) => format!("{title}: {} / {}", progress.current, progress.target),
        None => "(hidden)".to_owned(),
    };
    view! {
        <li class:unlocked=row.is_unlocked() title=row.description().map(str::to_owned)>
            <label>{label} <progress id=row.id().to_owned() value=row.fraction() /></label>
        </li>
    }
}
