//! A small game with an achievement panel, a statistics page, toasts, two languages and a debug
//! window.
//!
//! `cargo run --manifest-path examples/egui/Cargo.toml`

mod debug;
mod languages;
mod panel;
mod scene;
mod statistics;
#[cfg(test)]
mod tests;
mod toasts;

use std::sync::mpsc;

use eframe::egui::{self, Align, CentralPanel, Color32, Frame, Layout, Panel, Theme, Ui, vec2};
use laurels::fluent::Translations;
use laurels::{Achievements, BoxError, Definitions, DetailedSnapshot, Effects, Subscription};

const GOLD: Color32 = Color32::from_rgb(240, 196, 84);
const RED: Color32 = Color32::from_rgb(232, 104, 104);
const BLUE: Color32 = Color32::from_rgb(98, 160, 234);
const INK: Color32 = Color32::from_rgb(232, 234, 240);
const FAINT: Color32 = Color32::from_rgb(146, 153, 170);
const NIGHT: Color32 = Color32::from_rgb(20, 23, 31);
const CARD: Color32 = Color32::from_rgb(33, 38, 51);
const WINDOW: [f32; 2] = [960.0, 630.0];

struct App {
    achievements: Achievements,
    /// The state that every widget draws.
    snapshot: DetailedSnapshot,
    translations: Translations,
    effects: Effects<scene::Scene>,
    scene: scene::Scene,
    panel: panel::AchievementPanel,
    toasts: toasts::Toasts,
    debug_window: debug::DebugWindow,
    _repaint: Subscription,
}

impl App {
    fn new(context: &egui::Context) -> Result<Self, BoxError> {
        context.set_theme(Theme::Dark);
        let definitions = Definitions::from_json(include_str!("../achievements.json"))?;
        let (problem_sender, problems) = mpsc::channel();
        let achievements = Achievements::builder()
            .definitions(definitions)
            .on_error(move |problem| _ = problem_sender.send(problem.to_string()))
            .build()?;
        let mut effects = Effects::new();
        effects.register("gold", |amount: u32, scene: &mut scene::Scene| scene.gold += amount);

        // This takes the context's lock, so never emit from inside `context.input(..)`.
        let context = context.clone();
        let repaint = achievements.store().subscribe(move |_, _| context.request_repaint());
        Ok(Self {
            snapshot: achievements.detailed_snapshot(),
            translations: languages::load_translations(),
            effects,
            scene: scene::Scene::default(),
            panel: panel::AchievementPanel::default(),
            toasts: toasts::Toasts::new(&achievements),
            debug_window: debug::DebugWindow::new(&achievements, problems),
            achievements,
            _repaint: repaint,
        })
    }

    fn show(&mut self, ui: &mut Ui) {
        self.achievements.grant_rewards(&self.effects, &mut self.scene);
        if *self.snapshot != *self.achievements.snapshot() {
            self.snapshot = self.achievements.detailed_snapshot();
        }
        let menu_frame = Frame::new().fill(CARD).inner_margin(vec2(18.0, 5.0));
        Panel::top("menu").frame(menu_frame).show(ui, |ui| {
            ui.horizontal(|ui| {
                languages::show_switch(ui, &self.translations);
                ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                    ui.toggle_value(&mut self.debug_window.is_open, "Debug");
                });
            });
        });
        let frame = Frame::new().fill(NIGHT).inner_margin(18);
        let side = Panel::right("achievements").exact_size(360.0).resizable(false).frame(frame);
        side.show(ui, |ui| self.panel.show(ui, &self.snapshot, &self.translations));
        CentralPanel::default().frame(frame).show(ui, |ui| {
            self.scene.show(ui, self.achievements.events(), &self.translations);
            self.toasts.show(ui, &self.translations);
        });
        self.debug_window.show(ui, &self.achievements, &self.snapshot);
    }
}

impl eframe::App for App {
    fn ui(&mut self, ui: &mut Ui, _: &mut eframe::Frame) {
        self.show(ui);
    }
}

fn main() -> eframe::Result {
    let viewport = egui::ViewportBuilder::default().with_inner_size(WINDOW).with_resizable(false);
    let options = eframe::NativeOptions { viewport, ..Default::default() };
    eframe::run_native(
        "laurels",
        options,
        Box::new(|creation| Ok(Box::new(App::new(&creation.egui_ctx)?))),
    )
}
