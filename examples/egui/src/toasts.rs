//! Toasts for unlocks and milestones, one at a time.

use std::sync::mpsc::{self, Receiver};

use eframe::egui::{Align, Frame, Layout, RichText, Stroke, Ui};
use laurels::fluent::{Translated, Translations};
use laurels::{Achievements, Argument, Row, Subscription, Unlocked};

use crate::{BLUE, CARD, GOLD, INK};

const DURATION_SECONDS: f64 = 3.0;

enum Toast {
    Unlock(Unlocked),
    Milestone(Row),
}

pub struct Toasts {
    queue: Receiver<Toast>,
    /// The visible toast, and its deadline on egui's clock.
    visible: Option<(Toast, f64)>,
    _subscriptions: [Subscription; 2],
}

impl Toasts {
    pub fn new(achievements: &Achievements) -> Self {
        let (unlocks, queue) = mpsc::channel();
        let milestones = unlocks.clone();
        let subscriptions = [
            achievements.on_unlock(move |unlock| _ = unlocks.send(Toast::Unlock(unlock.clone()))),
            achievements.on_milestone(2, move |milestone| {
                _ = milestones.send(Toast::Milestone(milestone.row.clone()));
            }),
        ];
        Self { queue, visible: None, _subscriptions: subscriptions }
    }

    pub fn show(&mut self, ui: &mut Ui, translations: &Translations) {
        let now = ui.input(|input| input.time);
        self.visible.take_if(|(_, deadline)| *deadline <= now);
        // A milestone never delays the next toast.
        while !matches!(self.visible, Some((Toast::Unlock(_), _)))
            && let Ok(toast) = self.queue.try_recv()
        {
            self.visible = Some((toast, now + DURATION_SECONDS));
        }
        let Some((toast, deadline)) = &self.visible else { return };
        // No subscriber requests the repaint that removes the toast.
        ui.ctx().request_repaint_after_secs((deadline - now) as f32);

        let (color, Translated { title, description, .. }) = match toast {
            Toast::Unlock(unlock) => (GOLD, translations.translate(unlock)),
            Toast::Milestone(row) => (BLUE, translations.translate(row)),
        };
        let title = ("title", Argument::String(&title));
        let heading = match toast {
            Toast::Unlock(_) => translations.format("unlock-toast", [title]),
            Toast::Milestone(row) => {
                let current = row.progress().map_or(0.0, |progress| progress.current);
                let arguments =
                    row.arguments().chain([title, ("count", Argument::Number(current))]);
                translations.format("milestone-toast", arguments)
            }
        };
        ui.add_space(14.0);
        let frame = Frame::new().fill(CARD).stroke(Stroke::new(1.5, color));
        frame.corner_radius(10).inner_margin(16).show(ui, |ui| {
            ui.with_layout(Layout::top_down(Align::Center), |ui| {
                ui.label(RichText::new(heading).size(19.0).color(color));
                ui.colored_label(INK, description);
            });
        });
    }
}
