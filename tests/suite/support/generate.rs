//! Seeded random definitions and events, drawn from few values so that they often match.

use fastrand::Rng;
use laurels::{Value, json};

pub const EVENTS: [&str; 4] = ["hit", "loot", "move", "an-event-with-a-rather-long-name"];
pub const KINDS: [&str; 4] =
    ["bat", "rat", "a-kind-with-a-long-name-1", "a-kind-with-a-long-name-2"];

/// `LAURELS_SEEDS=100000` runs for longer.
pub fn iterate_seeds(default: u64) -> impl Iterator<Item = (u64, Rng)> {
    let count = std::env::var("LAURELS_SEEDS").map_or(default, |count| count.parse().unwrap());
    (0..count).map(|seed| (seed, Rng::with_seed(seed)))
}

pub fn pick<T: Clone>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())].clone()
}

pub fn generate_event(random: &mut Rng) -> (&'static str, Value) {
    let mut payload = json!({
        "kind": pick(random, &KINDS),
        "n": pick(random, &[json!(1), json!(2.0), json!(0.5), json!(3), json!(-1), json!("2"), json!(null)]),
        "who": { "id": random.u8(1..4) },
        "tags": Vec::from_iter((0..random.u8(0..3)).map(|_| pick(random, &KINDS))),
    });
    if random.u8(0..5) == 0 {
        payload.as_object_mut().unwrap().remove(pick(random, &["kind", "n", "who", "tags"]));
    }
    (pick(random, &EVENTS), payload)
}

fn generate_filter(random: &mut Rng) -> Value {
    let (kind, other) = (pick(random, &KINDS), pick(random, &KINDS));
    let test = |random: &mut Rng| {
        let tests = [
            ("kind", json!(kind)),
            ("kind", json!({ "not": kind })),
            ("kind", json!({ "prefix": "a-kind" })),
            ("kind", json!({ "in": [kind, other] })),
            ("tags", json!({ "in": [kind, other] })),
            ("tags", json!({ "has": kind })),
            ("n", json!({ "gte": 1, "lt": 3 })),
            ("n", json!({ "lte": 1 })),
            ("n", json!({ "exists": random.bool() })),
            ("n", json!({ "sameAs": "who.id" })),
            ("who.id", json!(2)),
        ];
        pick(random, &tests)
    };
    (0..pick(random, &[0, 0, 1, 1, 2])).map(|_| test(random)).collect()
}

#[derive(Clone, Copy)]
struct RuleConstraints {
    depth: u8,
    for_by: bool,
    for_timed_sequence: bool,
}

fn generate_rule(random: &mut Rng, constraints: RuleConstraints) -> Value {
    let (by, timed) = (constraints.for_by && random.u8(0..5) == 0, random.u8(0..3) == 0);
    let beside = RuleConstraints { depth: constraints.depth.saturating_sub(1), ..constraints };
    let mut inside = RuleConstraints { for_by: constraints.for_by && !by, ..beside };
    let parts = |random: &mut Rng, constraints| {
        Vec::from_iter((0..random.u8(2..4)).map(|_| generate_rule(random, constraints)))
    };
    let mut rule = match if constraints.depth == 0 { 9 } else { random.u8(0..7) } {
        0 => json!({ "all": parts(random, inside) }),
        1 => json!({ "any": parts(random, inside), "count": random.u8(1..3) }),
        2 if timed && constraints.for_timed_sequence => {
            inside.for_timed_sequence = false;
            json!({ "sequence": parts(random, inside), "within": 400 })
        }
        2 => json!({ "sequence": parts(random, inside) }),
        _ => {
            let mut rule = json!({ "event": pick(random, &EVENTS), "filter": generate_filter(random), "count": random.u8(1..5) });
            let measures =
                [("amountFrom", "n"), ("maxOf", "n"), ("distinct", "kind"), ("distinct", "tags")];
            if let Some((measure, path)) = measures.get(random.usize(..7)) {
                rule[measure] = json!(path);
            }
            if timed && rule.get("maxOf").is_none() && rule["count"] != 1 {
                rule["within"] = json!(300);
            }
            rule
        }
    };
    if by {
        rule["by"] = json!(pick(random, &["who.id", "kind"]));
    }
    for guard in ["resetOn", "failOn"] {
        if constraints.depth > 0 && random.u8(0..4) == 0 {
            rule[guard] = self::generate_rule(random, beside);
        }
    }
    rule
}

pub fn generate_trigger(random: &mut Rng) -> Value {
    generate_rule(random, RuleConstraints { depth: 3, for_by: true, for_timed_sequence: true })
}

pub const IDS: [&str; 10] =
    ["a0", "a1", "a2", "a3", "a4", "a5", "manual", "secret", "meta", "platinum"];

/// Six random trees, and one of each kind that is not an event rule.
pub fn generate_definitions(random: &mut Rng) -> Value {
    let mut triggers = Vec::from_iter((0..6).map(|_| generate_trigger(random)));
    triggers.extend([
        json!({ "manual": 5 }),
        json!(null),
        json!({ "event": "achievement:unlocked", "count": 3 }),
        json!({ "unlocked": ["a0", "a1", "secret", "meta"], "count": 2 }),
    ]);
    let define =
        |(id, trigger)| json!({ "id": id, "trigger": trigger, "rewards": [{ "type": "gold" }] });
    IDS.into_iter().zip(triggers).map(define).collect()
}
