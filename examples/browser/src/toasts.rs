//! A stack of toasts for unlocks and milestones.

use laurels::Achievements;
use leptos::prelude::*;

#[component]
pub fn Toasts(achievements: Achievements) -> impl IntoView {
    // Each toast has a unique key, so that its element and its CSS animation outlast a removal.
    let toasts = RwSignal::new(Vec::<(u64, String)>::new());
    let push_toast = move |text| {
        toasts.update(|list| list.push((list.last().map_or(0, |(key, _)| key + 1), text)));
    };
    let subscriptions = [
        achievements.on_unlock(move |unlock| push_toast(format!("Unlocked: {}", unlock.title()))),
        achievements.on_milestone(2, move |milestone| {
            push_toast(format!("Halfway: {}", milestone.row.title().unwrap_or_default()));
        }),
    ];
    on_cleanup(move || drop(subscriptions));

    let remove_toast = move |key| toasts.write().retain(|toast| toast.0 != key);
    view! {
        <div id="toast" role="status">
            <For each=move || toasts.get() key=|toast| toast.0 let((key, text))>
                <p on:animationend=move |_| remove_toast(key)>{text}</p>
            </For>
        </div>
    }
}
