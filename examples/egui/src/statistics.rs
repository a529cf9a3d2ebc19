//! The statistics page: every stat, with its keys.

use eframe::egui::{RichText, Ui};
use laurels::Snapshot;
use laurels::fluent::Translations;

use crate::panel::{show_card, show_row};
use crate::{FAINT, GOLD, INK};

pub fn show(ui: &mut Ui, snapshot: &Snapshot, translations: &Translations) {
    for stat in snapshot.stats() {
        // A record has no value before its first event.
        let value = stat
            .value
            .map_or_else(|| translations.format("no-value", []), |value| value.to_string());
        show_card(ui, |ui| {
            let title = RichText::new(translations.translate(&stat).title).size(16.0).color(INK);
            show_row(ui, title, RichText::new(value).size(16.0).color(GOLD));
            for (key, value) in stat.keys() {
                let name = translations.format(key.as_str().unwrap_or_default(), []);
                show_row(
                    ui,
                    RichText::new(name).color(FAINT),
                    RichText::new(value.to_string()).color(FAINT),
                );
            }
        });
    }
}
