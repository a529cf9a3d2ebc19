//! The embedded translations, and the language switch.

use eframe::egui::Ui;
use laurels::fluent::Translations;

pub fn load_translations() -> Translations {
    let sources = [
        ("en.ftl", include_str!("../locales/en.ftl")),
        ("de.ftl", include_str!("../locales/de.ftl")),
    ];
    Translations::from_sources(sources, "en")
}

/// Shows a button for each language, labelled in that language.
pub fn show_switch(ui: &mut Ui, translations: &Translations) {
    for language in translations.languages() {
        let name = translations.with_language(language).format("language-name", []);
        if ui.selectable_label(language == translations.language(), name).clicked() {
            translations.set_language(language);
        }
    }
}
