//! The debug window, which sets progress and stats, and explains why an achievement is locked.

use std::sync::mpsc::Receiver;

use eframe::egui::{DragValue, Grid, Label, RichText, Ui, Window};
use laurels::tools::Inspector;
use laurels::{Achievements, Snapshot};

use crate::{FAINT, INK, RED};

pub struct DebugWindow {
    pub is_open: bool,
    /// It converts every payload to JSON, so a shipped game should not create one.
    inspector: Inspector,
    /// The messages of the engine's error hook, such as why `set_progress` rejected a value.
    problems: Receiver<String>,
    last_problem: Option<String>,
}

impl DebugWindow {
    pub fn new(achievements: &Achievements, problems: Receiver<String>) -> Self {
        let inspector = Inspector::new(achievements);
        Self { is_open: false, inspector, problems, last_problem: None }
    }

    pub fn show(&mut self, ui: &Ui, achievements: &Achievements, snapshot: &Snapshot) {
        self.last_problem = self.problems.try_iter().last().or(self.last_problem.take());
        let window = Window::new("Debug window").open(&mut self.is_open).collapsible(false);
        let window = window.default_pos([48.0, 120.0]).default_size([500.0, 375.0]);
        window.vscroll(true).show(ui, |ui| {
            Grid::new("values").num_columns(3).striped(true).show(ui, |ui| {
                // `Snapshot::progress` includes the concealed achievements, unlike an entry's.
                for id in snapshot.entries().map(|entry| entry.id) {
                    let current = snapshot.progress(id).map_or(0.0, |progress| progress.current);
                    if let Some(current) = edit_number(ui, id, current) {
                        achievements.set_progress(id, current);
                    }
                    let cause = self.inspector.why_locked(id).unwrap_or("unlocked".to_owned());
                    ui.add(Label::new(RichText::new(cause).color(FAINT)).wrap());
                    ui.end_row();
                }
                for stat in snapshot.stats() {
                    let id = &stat.definition.id;
                    if let Some(value) = edit_number(ui, id, stat.value.unwrap_or(0.0)) {
                        achievements.set_stat(id, value);
                    }
                    ui.colored_label(FAINT, "stat");
                    ui.end_row();
                }
            });
            if let Some(problem) = &self.last_problem {
                ui.colored_label(RED, format!("Last problem: {problem}"));
            }
        });
    }
}

/// Shows `label` and a field for `value`. Returns the new value if the user changed it.
fn edit_number(ui: &mut Ui, label: &str, mut value: f64) -> Option<f64> {
    let label = ui.colored_label(INK, label);
    let field = DragValue::new(&mut value).range(0..=u32::MAX).max_decimals(0).speed(0.1);
    ui.add(field.update_while_editing(false)).labelled_by(label.id).changed().then_some(value)
}
