//! A game's ordinary events: each kind has fields of its own, and ids have the usual lengths.

use laurels::{BY_VARIANT, Definitions, Event, Value, json};
use serde::Serialize;

use super::workload::NEVER;

#[derive(Clone, Copy, Serialize)]
pub enum Play {
    #[serde(rename = "enemy:killed")]
    Killed { enemy: &'static str, damage: f32, headshot: bool, weapon: u16 },
    #[serde(rename = "item:looted")]
    Looted { slot: u8, item: &'static str, value: u32 },
    #[serde(rename = "quest:completed")]
    Completed { quest: &'static str },
    #[serde(rename = "place:discovered")]
    Discovered { x: f32, y: f32, place: &'static str },
    #[serde(rename = "fish:caught")]
    Caught { fish: &'static str, grams: u32 },
}

impl Event for Play {
    const NAME: &str = BY_VARIANT;
}

/// Something that achievements are about, and the event that advances them.
#[derive(Clone, Copy)]
pub struct Thing {
    pub id: &'static str,
    pub name: &'static str,
    field: &'static str,
    pub event: Play,
}

pub fn things(count: usize) -> Vec<Thing> {
    const WORDS: [&str; 7] = ["red", "swamp", "clockwork", "bone", "sunken", "winter", "oak"];
    let thing = |number: usize| {
        let id: &str = format!("{}-{}-{number}", WORDS[number % 7], WORDS[number / 7 % 7]).leak();
        let (name, field, event) = match number % 5 {
            0 => (
                "enemy:killed",
                "enemy",
                Play::Killed { enemy: id, damage: 8.5, headshot: false, weapon: 3 },
            ),
            1 => ("item:looted", "item", Play::Looted { slot: 2, item: id, value: 40 }),
            2 => ("quest:completed", "quest", Play::Completed { quest: id }),
            3 => ("place:discovered", "place", Play::Discovered { x: 3.0, y: 7.5, place: id }),
            _ => ("fish:caught", "fish", Play::Caught { fish: id, grams: 900 }),
        };
        Thing { id, name, field, event }
    };
    (0..count).map(thing).collect()
}

/// How many achievements each thing has, and how they are written.
#[derive(Clone, Copy)]
pub enum Tiers {
    OneByOne(usize),
    Family(usize),
}

impl Tiers {
    pub fn targets(self) -> impl Iterator<Item = (usize, f64)> {
        let (Self::OneByOne(count) | Self::Family(count)) = self;
        (1..=count).map(|tier| (tier, NEVER + tier as f64))
    }
}

/// The ids are each thing's, with a dot and the tier.
pub fn definitions(things: &[Thing], tiers: Tiers) -> Definitions {
    let mut list = Vec::new();
    for Thing { id, name, field, .. } in things {
        let entry = |tier: &str, count: Value| {
            let trigger = json!({ "event": name, "filter": { *field: id }, "count": count });
            json!({ "id": format!("{id}.{tier}"), "trigger": trigger })
        };
        if let Tiers::Family(_) = tiers {
            let mut family = entry("{tier}", json!("{count}"));
            family["tiers"] = tiers
                .targets()
                .map(|(tier, count)| json!({ "tier": tier, "count": count }))
                .collect();
            list.push(family);
        } else {
            list.extend(
                tiers.targets().map(|(tier, count)| entry(&tier.to_string(), json!(count))),
            );
        }
    }
    Definitions::from_json(Value::from(list).to_string()).expect("valid")
}
