//! Seeded random files with stats, state rules, families, pools and the calendar, and their patches.

use fastrand::Rng;
use laurels::{Value, json};

use crate::support::generate::{self, EVENTS, KINDS, pick};

/// These yield only multiples of 0.25, so no sum is within rounding error of its target.
const AMOUNTS: [&str; 8] = [
    "n",
    "n",
    "n - 1",
    "n? * 2 + who.id",
    "(n + 1) / 2",
    "who.id - n * 2 - 1",
    "n * 3 % (at.0 - 2)",
    "at.1",
];

pub fn generate_event(random: &mut Rng) -> (&'static str, Value) {
    let (name, mut payload) = generate::generate_event(random);
    let slots = random.u8(0..4);
    let slot = |_| json!({ "item": pick(random, &KINDS), "n": random.u8(1..4) });
    payload["bag"] = (0..slots).map(slot).collect();
    payload["at"] = json!([random.u8(0..5), random.u8(1..4)]);
    (name, payload)
}

fn generate_filter(random: &mut Rng) -> Value {
    let kind = pick(random, &KINDS);
    let tests = [
        ("kind", json!({ "suffix": "at" })),
        ("kind", json!({ "not": kind })),
        ("n", json!({ "lte": "stat:record" })),
        ("n", json!({ "gt": "who.id - 2" })),
        ("who.id", json!({ "sameAs": "stat:count" })),
        ("stat:count", json!({ "gte": 2 })),
        ("stat:net / stat:count", json!({ "lt": 1 })),
        ("n / (who.id - 1)", json!({ "gt": 0.5 })),
        ("bag", json!({ "size": { "gte": 2 } })),
        ("bag", json!({ "where": { "item": kind, "n": { "gte": 2 } } })),
        ("bag", json!({ "where": { "n": { "lt": "stat:count" } } })),
        ("bag", json!({ "where": { "item": kind }, "size": 0 })),
        ("bag.1.item", json!({ "not": kind })),
        ("bag.0.n + at.0", json!({ "gte": 3 })),
        ("n", json!({ "gt": "previous:record?" })),
        ("stat:count - previous:count", json!(0)),
        ("previous:set % 2", json!(0)),
        ("calendar:weekday", json!({ "lte": 5 })),
        ("calendar:hour", json!({ "lt": 12 })),
        ("calendar:date", json!({ "prefix": "01-" })),
    ];
    (0..pick(random, &[0, 0, 1, 1, 2])).map(|_| pick(random, &tests)).collect()
}

/// An event rule with one of these measures. An empty name stands for a plain count.
fn generate_measure_rule(random: &mut Rng, measures: &[&str]) -> Value {
    let mut rule =
        json!({ "event": pick(random, &EVENTS[..3]), "filter": generate_filter(random) });
    let measure = pick(random, measures);
    let paths: &[&str] = match measure {
        "" => return rule,
        "distinct" => &["kind", "tags", "calendar:day"],
        "streakOf" => &["who.id", "n", "calendar:day", "calendar:day", "calendar:week"],
        _ => &AMOUNTS,
    };
    let path = pick(random, paths);
    rule[measure] = json!(path);
    if measure == "streakOf" && path.starts_with("calendar:") && random.bool() {
        rule["grace"] = json!(random.u8(0..3));
    }
    rule
}

fn generate_event_rule(random: &mut Rng, depth: u8) -> Value {
    let parts = |random: &mut Rng| [(); 2].map(|()| generate_event_rule(random, depth - 1));
    let mut rule = match if depth == 0 { 9 } else { random.u8(0..8) } {
        0 => json!({ "all": parts(random) }),
        1 => json!({ "sequence": parts(random) }),
        _ => {
            let measures = ["", "", "amountFrom", "maxOf", "distinct", "streakOf"];
            let mut rule = generate_measure_rule(random, &measures);
            rule["count"] = json!(random.u8(2..5));
            if random.u8(0..6) == 0 {
                rule["by"] = json!(pick(random, &["kind", "calendar:day", "who.id + 1"]));
            }
            rule
        }
    };
    for guard in ["resetOn", "failOn"] {
        if depth > 0 && random.u8(0..5) == 0 {
            rule[guard] = generate_event_rule(random, 0);
        }
    }
    rule
}

/// A state rule that no new player meets. It lists only ids among `earlier`.
fn generate_state_rule(random: &mut Rng, earlier: &[&str], depth: u8) -> Value {
    let parts =
        |random: &mut Rng| [(); 2].map(|()| generate_state_rule(random, earlier, depth - 1));
    let (stat, count) = (pick(random, &["count", "net", "record", "set"]), random.u8(1..5));
    let selectors = [
        json!("all"),
        json!({ "group": "g" }),
        json!({ "family": "tier-{n}" }),
        json!({ "family": "each-{n}" }),
        json!({ "pool": "p" }),
    ];
    match random.u8(0..if depth == 0 { 8 } else { 10 }) {
        0 | 1 => json!({ "stat": stat, "count": count }),
        2 => json!({ "stat": pick(random, &["count", "net"]), "key": pick(random, &KINDS[..2]) }),
        3 => json!({ "stat": "record", "atMost": random.i8(-1..2) }),
        4 => json!({ "points": count * 5 }),
        5 | 6 => {
            json!({ "unlocked": random.choose_multiple(earlier, 2), "count": random.u8(1..3) })
        }
        7 if random.bool() => json!({ "unlocked": pick(random, &selectors) }),
        7 => json!({ "unlocked": pick(random, &selectors), "count": count }),
        8 => json!({ "all": parts(random) }),
        _ => json!({ "any": parts(random) }),
    }
}

fn generate_scope(random: &mut Rng) -> Value {
    json!(pick(random, &["profile", "profile", "slot", "slot", "session"]))
}

fn generate_stat(random: &mut Rng, id: &str) -> Value {
    let mut stat = match id {
        "net" => generate_measure_rule(random, &["netOf"]),
        "record" => generate_measure_rule(random, &["maxOf", "minOf", "latest"]),
        "set" => generate_measure_rule(random, &["distinct", "streakOf"]),
        _ => generate_measure_rule(random, &["", "amountFrom"]),
    };
    if id != "set" && (id != "record" || random.bool()) {
        stat["by"] = json!("kind");
    }
    if random.u8(0..3) == 0 {
        stat["resetOn"] = generate_event_rule(random, 0);
    }
    (stat["id"], stat["scope"]) = (json!(id), generate_scope(random));
    stat
}

const IDS: [&str; 16] = [
    "e0",
    "e1",
    "manual",
    "e2",
    "e3",
    "s0",
    "s1",
    "s2",
    "list",
    "announced",
    "p0",
    "p1",
    "p2",
    "sweep",
    "tier-{n}",
    "each-{n}",
];
/// How many of the `IDS` come before the pool's.
const PLAIN_ID_COUNT: usize = 10;

fn generate_achievement(random: &mut Rng, position: usize) -> Value {
    let (id, earlier) = (IDS[position], &IDS[..position.min(PLAIN_ID_COUNT)]);
    let mut definition = json!({ "id": id, "points": random.u8(0..6), "scope": generate_scope(random),
        "rewards": [{ "type": "gold" }] });
    let mut repeats: &[&str] = &["always", "daily", "daily", "weekly", "monthly", "yearly"];
    definition["group"] = json!(pick(random, &["g", "h", "h"]));
    definition["trigger"] = match id {
        "manual" => json!({ "manual": 5 }),
        "announced" => json!({ "event": "achievement:unlocked", "count": 3 }),
        "list" => {
            repeats = &repeats[1..];
            json!({ "unlocked": random.choose_multiple(earlier, 3), "count": 2 })
        }
        "s0" | "s1" | "s2" => {
            repeats = &[];
            generate_state_rule(random, earlier, 2)
        }
        // These are always eligible, so only the date and a reroll change the selection.
        "p0" | "p1" | "p2" => {
            (definition["pool"], definition["repeat"]) = (json!("p"), json!("daily"));
            definition["trigger"] = generate_event_rule(random, 1);
            return definition;
        }
        "sweep" => {
            repeats = &["daily"];
            json!({ "unlocked": { "pool": "p" } })
        }
        "tier-{n}" | "each-{n}" => {
            let mut rule = generate_measure_rule(random, &["", "amountFrom"]);
            rule["count"] = json!("{n}");
            let family = if id == "each-{n}" { "each" } else { "tiers" };
            (definition["trigger"], definition[family]) = (rule, json!([{ "n": 2 }, { "n": 6 }]));
            return definition;
        }
        _ => generate_event_rule(random, 2),
    };
    if !repeats.is_empty() && random.bool() {
        definition["repeat"] = json!(pick(random, repeats));
    }
    for field in ["requires", "revealWhen"] {
        if earlier.len() >= 2 && random.u8(0..3) == 0 {
            definition[field] = generate_state_rule(random, earlier, 1);
        }
    }
    if random.u8(0..5) == 0 {
        let [from, until] =
            [random.u8(1..12), random.u8(12..30)].map(|d| format!("1970-01-{d:02}"));
        let seasons = [[&*from, &until], [&from[5..], &until[5..]], [&until[5..], &from[5..]]];
        let [from, until] = pick(random, &seasons);
        definition["available"] = json!({ "from": from, "until": until });
    }
    definition
}

pub fn generate_file(random: &mut Rng) -> Value {
    let stats = ["count", "net", "record", "set"].map(|id| generate_stat(random, id));
    let achievements = Vec::from_iter((0..IDS.len()).map(|at| generate_achievement(random, at)));
    let pools = json!([{ "id": "p", "pick": 2, "rerolls": 1 }]);
    json!({ "stats": stats, "achievements": achievements, "achievementPools": pools })
}

/// Edits the file as an update of the game might.
pub fn apply_random_patch(random: &mut Rng, file: &mut Value) {
    let (stat, achievement) = (random.usize(..3), random.usize(..PLAIN_ID_COUNT));
    let fresh = self::generate_stat(random, file["stats"][stat]["id"].as_str().unwrap());
    let definition = &mut file["achievements"][achievement];
    match random.u8(0..8) {
        0 if definition["trigger"].get("event").is_some() => {
            definition["trigger"]["count"] = json!(random.u8(2..7));
        }
        0 | 1 => definition["points"] = json!(random.u8(0..12)),
        2 if achievement >= 2 => definition["requires"] = generate_state_rule(random, &IDS[..2], 1),
        2 | 3 => {
            let tiers = file["achievements"][IDS.len() - 2]["tiers"].as_array_mut().unwrap();
            if tiers.len() > 1 && random.bool() {
                tiers.pop();
            } else {
                tiers.push(json!({ "n": 2 + 4 * tiers.len() }));
            }
        }
        4 => file["stats"][stat]["by"] = json!(pick(random, &["kind", "who.id"])),
        5 => file["stats"][stat]["filter"] = generate_filter(random),
        6 => {
            // Removes or restores the last family. The engine ignores a pack's other keys.
            let removed = file["removed"].take();
            let list = file["achievements"].as_array_mut().unwrap();
            if removed.is_null() {
                file["removed"] = list.pop().unwrap();
            } else {
                list.push(removed);
            }
        }
        _ => {
            // It keeps its scope and its guard, and gets another event and measure.
            let old = std::mem::replace(&mut file["stats"][stat], fresh);
            let new = file["stats"][stat].as_object_mut().unwrap();
            new.remove("resetOn");
            for field in ["scope", "resetOn"] {
                new.extend(old.get(field).map(|value| (field.to_owned(), value.clone())));
            }
        }
    }
}
