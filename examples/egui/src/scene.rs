//! The game: a meadow of things to click. It knows nothing of achievements, and only sends events.

use std::collections::HashSet;

use eframe::egui::{
    Align, Color32, Layout, Painter, Pos2, Rect, RichText, Role, Sense, Shape, Stroke, Ui,
    WidgetInfo, vec2,
};
use laurels::fluent::Translations;
use laurels::{Argument, BY_VARIANT, Event, Events};
use serde::Serialize;

use crate::{FAINT, GOLD, INK, NIGHT};

const MEADOW: [&str; 6] = ["c..s.c.r", "..t...c.", "s.c.j..t", ".c...s.c", "o..tc..p", ".cs..c.c"];
const TILE: f32 = 70.0;

#[derive(Clone, Copy, Debug, Serialize)]
pub enum Happening {
    Coin,
    Slime,
    Thorns,
    Gem { kind: &'static str },
    NewRun,
}

impl Event for Happening {
    const NAME: &str = BY_VARIANT;
}

#[derive(Default)]
pub struct Scene {
    pub gold: u32,
    taken: HashSet<(usize, usize)>,
}

impl Scene {
    pub fn show(&mut self, ui: &mut Ui, events: &Events, translations: &Translations) {
        ui.horizontal(|ui| {
            ui.label(RichText::new(translations.format("meadow", [])).size(22.0).color(INK));
            ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                let new_run = RichText::new(translations.format("new-run", [])).size(15.0);
                if ui.button(new_run).clicked() {
                    self.taken.clear();
                    events.send(&Happening::NewRun);
                }
                let gold =
                    translations.format("gold", [("count", Argument::Number(self.gold.into()))]);
                ui.add_space(8.0);
                ui.label(RichText::new(gold).size(16.0).color(GOLD));
            });
        });
        ui.label(RichText::new(translations.format("instructions", [])).color(FAINT));
        ui.add_space(8.0);
        let (field, _) = ui.allocate_exact_size(vec2(8.0, 6.0) * TILE, Sense::hover());
        for (row, line) in MEADOW.iter().enumerate() {
            for (column, symbol) in line.chars().enumerate() {
                let corner = field.min + vec2(column as f32, row as f32) * TILE;
                self.tile(
                    ui,
                    events,
                    (row, column),
                    Rect::from_min_size(corner, vec2(TILE, TILE)),
                    symbol,
                );
            }
        }
    }

    fn tile(&mut self, ui: &Ui, events: &Events, place: (usize, usize), rect: Rect, symbol: char) {
        let shade =
            [Color32::from_rgb(38, 66, 54), Color32::from_rgb(43, 74, 60)][(place.0 + place.1) % 2];
        ui.painter().rect_filled(rect.shrink(1.5), 7.0, shade);
        let Some((thing, color)) = thing(symbol).filter(|_| !self.taken.contains(&place)) else {
            return;
        };
        let response = ui.interact(rect, ui.scope_id().with(place), Sense::click());
        response.widget_info(|| {
            WidgetInfo::labeled(Role::Button, true, format!("{thing:?} at {place:?}"))
        });
        draw(
            ui.painter(),
            thing,
            color,
            rect.center(),
            if response.hovered() { 1.15 } else { 1.0 },
        );
        if response.clicked() {
            self.gold += u32::from(matches!(thing, Happening::Coin));
            self.taken.extend((!matches!(thing, Happening::Thorns)).then_some(place));
            events.send(&thing);
        }
    }
}

fn thing(symbol: char) -> Option<(Happening, Color32)> {
    let gem = |kind, [r, g, b]: [u8; 3]| (Happening::Gem { kind }, Color32::from_rgb(r, g, b));
    Some(match symbol {
        'c' => (Happening::Coin, GOLD),
        's' => (Happening::Slime, Color32::from_rgb(116, 190, 240)),
        't' => (Happening::Thorns, Color32::from_rgb(170, 122, 150)),
        'r' => gem("ruby", [236, 84, 110]),
        'j' => gem("jade", [92, 220, 160]),
        'o' => gem("opal", [214, 200, 250]),
        'p' => gem("topaz", [250, 156, 72]),
        _ => return None,
    })
}

fn draw(painter: &Painter, thing: Happening, color: Color32, center: Pos2, scale: f32) {
    let at = |x: f32, y: f32| center + vec2(x, y) * scale;
    let polygon = |points: &[(f32, f32)], color| {
        painter.add(Shape::convex_polygon(
            points.iter().map(|&(x, y)| at(x, y)).collect(),
            color,
            Stroke::NONE,
        ));
    };
    painter.add(Shape::ellipse_filled(
        at(0.0, 20.0),
        vec2(18.0, 4.0),
        Color32::from_black_alpha(60),
    ));
    match thing {
        Happening::Coin => {
            painter.circle_filled(center, 14.0 * scale, color);
            painter.circle_stroke(
                center,
                9.0 * scale,
                Stroke::new(2.0, Color32::from_black_alpha(70)),
            );
        }
        Happening::Slime => {
            painter.add(Shape::ellipse_filled(at(0.0, 3.0), vec2(22.0, 17.0) * scale, color));
            for x in [-7.0, 7.0] {
                painter.circle_filled(at(x, 0.0), 3.0 * scale, NIGHT);
            }
        }
        Happening::Thorns => {
            for (x, tip) in [(-13.0, -8.0), (0.0, -20.0), (13.0, -10.0)] {
                polygon(&[(x - 8.0, 18.0), (x * 1.3, tip), (x + 8.0, 18.0)], color);
            }
        }
        Happening::Gem { .. } | Happening::NewRun => {
            polygon(
                &[(-10.0, -14.0), (10.0, -14.0), (18.0, -4.0), (0.0, 17.0), (-18.0, -4.0)],
                color,
            );
            polygon(
                &[(-10.0, -14.0), (10.0, -14.0), (18.0, -4.0), (-18.0, -4.0)],
                Color32::from_white_alpha(70),
            );
        }
    }
}
