//! The side panel with its achievement list, drawn from one snapshot.

use eframe::egui::{
    Align, Checkbox, Color32, Frame, Layout, ProgressBar, RichText, ScrollArea, Ui,
};
use laurels::Argument::Number;
use laurels::fluent::Translations;
use laurels::{Detail, DetailedSnapshot, Entry, Totals};

use crate::{BLUE, CARD, FAINT, GOLD, INK, NIGHT, RED, statistics};

#[derive(Clone, Copy, Default, PartialEq)]
enum Page {
    #[default]
    Achievements,
    Stats,
}

#[derive(Default)]
pub struct AchievementPanel {
    page: Page,
}

impl AchievementPanel {
    pub fn show(&mut self, ui: &mut Ui, snapshot: &DetailedSnapshot, translations: &Translations) {
        ui.horizontal(|ui| {
            for (page, key) in [(Page::Achievements, "achievements"), (Page::Stats, "statistics")] {
                let name = RichText::new(translations.format(key, [])).size(18.0);
                ui.selectable_value(&mut self.page, page, name);
            }
        });
        ui.add_space(4.0);
        ScrollArea::vertical().show(ui, |ui| match self.page {
            Page::Achievements => show_list(ui, snapshot, translations),
            Page::Stats => statistics::show(ui, snapshot, translations),
        });
    }
}

fn show_list(ui: &mut Ui, snapshot: &DetailedSnapshot, translations: &Translations) {
    let Totals { unlocked, total, points, max_points, .. } = snapshot.totals();
    let format_total = |key, count, total| {
        let arguments = [("count", Number(count)), ("total", Number(total))];
        RichText::new(translations.format(key, arguments)).size(15.0)
    };
    show_row(
        ui,
        format_total("total-unlocked", unlocked as f64, total as f64).color(INK),
        format_total("total-points", points as f64, max_points as f64).color(GOLD),
    );
    // A tier is concealed until the one before it is unlocked.
    for entry in snapshot.entries().filter(|entry| !entry.concealed) {
        show_card(ui, |ui| {
            show_entry(ui, &entry, translations);
            if let Some(detail) =
                snapshot.detail(entry.id).filter(|detail| !detail.missing.is_empty())
            {
                show_checklist(ui, &detail, translations);
            }
        });
    }
    let concealed_count = snapshot.entries().filter(|entry| entry.concealed).count();
    if concealed_count > 0 {
        let arguments = [("count", Number(concealed_count as f64))];
        ui.add_space(4.0);
        ui.colored_label(FAINT, translations.format("concealed", arguments));
    }
}

pub fn show_card(ui: &mut Ui, contents: impl FnOnce(&mut Ui)) {
    ui.add_space(3.0);
    Frame::new().fill(CARD).corner_radius(8).inner_margin(9).show(ui, contents);
}

pub fn show_row(ui: &mut Ui, left: RichText, right: RichText) {
    ui.horizontal(|ui| {
        ui.label(left);
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| ui.label(right));
    });
}

fn show_entry(ui: &mut Ui, entry: &Entry<'_>, translations: &Translations) {
    let Some(progress) = entry.progress else { return };
    let (color, status) = match progress {
        _ if progress.unlocked => (GOLD, translations.format("unlocked", [])),
        _ if progress.failed => (RED, translations.format("failed", [])),
        _ => (BLUE, format!("{} / {}", progress.current, progress.target)),
    };
    let text = translations.translate(entry);
    let points = translations.format("points", [("count", Number(entry.points.into()))]);
    show_row(
        ui,
        RichText::new(text.title).size(16.0).color(if progress.unlocked { GOLD } else { INK }),
        RichText::new(status).color(color),
    );
    show_row(ui, RichText::new(text.description).color(FAINT), RichText::new(points).color(FAINT));
    let fill = if entry.fraction() > 0.0 { color } else { Color32::TRANSPARENT };
    ui.visuals_mut().extreme_bg_color = NIGHT;
    ui.add(ProgressBar::new(entry.fraction()).desired_height(7.0).fill(fill));
}

fn show_checklist(ui: &mut Ui, detail: &Detail, translations: &Translations) {
    ui.add_space(3.0);
    ui.horizontal(|ui| {
        ui.visuals_mut().disabled_alpha = 1.0;
        for (members, mut is_found) in [(&detail.members, true), (&detail.missing, false)] {
            for key in members.iter().filter_map(|member| member.as_str()) {
                let color = if is_found { GOLD } else { INK };
                let name = RichText::new(translations.format(key, [])).color(color);
                ui.add_enabled(false, Checkbox::new(&mut is_found, name));
            }
        }
    });
}
