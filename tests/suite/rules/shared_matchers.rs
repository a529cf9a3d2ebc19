//! Consecutive achievements whose rules differ only in their counts, and so share a matcher.

use fastrand::Rng;
use laurels::{Achievements, Progress, Subscription, Value, json};

use crate::support::generate::{self, iterate_seeds, pick};
use crate::support::{
    EngineExt, Problems, SharedLog, build_with_problem_log, create_builder, parse_definitions, with,
};

fn generate_rule(random: &mut Rng) -> Value {
    let mut rule = json!({ "event": pick(random, &["hit", "loot"]) });
    let extras = [
        ("filter", json!({ "kind": "bat" })),
        ("filter", json!({ "tags": { "in": ["bat", "rat"] } })),
        ("filter", json!({ "n": { "lte": 1 } })),
        ("filter", json!({ "n": { "lt": "stat:moves" } })),
        ("amountFrom", json!("n")),
        ("amountFrom", json!("n / 3")),
        ("conditions", json!([{ "type": "rat" }])),
        ("resetOn", json!({ "event": "move" })),
    ];
    for _ in 0..random.u8(0..3) {
        let (key, value) = pick(random, &extras);
        rule[key] = value;
    }
    rule
}

/// Returns runs of tiers, long enough to span the chunks of a table. A few have a different rule.
fn generate_tiers(random: &mut Rng) -> Vec<Value> {
    let mut list = Vec::new();
    for _ in 0..4 {
        let trigger = generate_rule(random);
        for _ in 0..random.u8(1..24) {
            let mut tier = json!({ "id": list.len().to_string(), "trigger": trigger });
            tier["trigger"]["count"] = json!(random.u8(1..30));
            match random.u8(0..30) {
                0 => tier["repeat"] = json!("always"),
                1 => tier["requires"] = json!({ "stat": "moves", "count": 3 }),
                _ => {}
            }
            list.push(tier);
        }
    }
    list
}

/// An engine, with logs of the calls to its subscriber, listener and error hook.
struct Game {
    engine: Achievements,
    received: SharedLog<String>,
    problems: Problems,
    _subscriptions: [Subscription; 2],
}

impl Game {
    fn new(achievements: Vec<Value>) -> Self {
        let stats = json!([{ "id": "moves", "event": "move" }]);
        let file = json!({ "stats": stats, "achievements": achievements });
        let (engine, problems) = build_with_problem_log(create_builder(file).clock(|| 0));
        engine.register_condition("rat", |(), payload| payload["kind"] == "rat");
        let received = SharedLog::new();
        let changes = engine.store().subscribe(with!(received => move |next, previous| {
            for id in next.changed(previous) {
                received.push(format!("{id}: {:?} to {:?}", previous.progress(id), next.progress(id)));
            }
        }));
        let unlocks = engine.on_unlock(
            with!(received => move |unlocked| received.push(unlocked.achievement_id.clone())),
        );
        Self { engine, received, problems, _subscriptions: [changes, unlocks] }
    }

    fn make_random_call(&self, list: &[Value], random: &mut Rng) {
        let (engine, mut tier) = (&self.engine, pick(random, list));
        let id = tier["id"].as_str().unwrap().to_owned();
        tier["trigger"]["count"] = json!(random.u8(1..30));
        match random.u8(0..20) {
            0 => _ = engine.unlock(&id),
            1 => engine.reset(&id),
            2 => engine.register_achievements(parse_definitions(json!([tier]))).unwrap(),
            3..8 => engine.events().batch(|batch| {
                for _ in 0..4 {
                    let (name, payload) = generate::generate_event(random);
                    batch.emit(name, &payload);
                }
            }),
            _ => {
                let (name, payload) = generate::generate_event(random);
                engine.emit(name, payload);
            }
        }
    }

    fn get_outcome(&self, list: &[Value]) -> (Vec<Option<Progress>>, Vec<String>, Vec<String>) {
        let progress = |tier: &Value| self.engine.progress(tier["id"].as_str().unwrap());
        let mut problems = self.problems.take();
        problems.sort();
        (list.iter().map(progress).collect(), self.received.take(), problems)
    }
}

#[test]
fn tiers_in_a_row_give_what_they_give_with_others_between_them() {
    let mut unlocks = 0;
    for (seed, mut random) in iterate_seeds(40) {
        let list = generate_tiers(&mut random);
        let spaced =
            |tier: &Value| [tier.clone(), json!({ "id": format!("after {}", tier["id"]) })];
        let [together, apart] =
            [list.clone(), list.iter().flat_map(spaced).collect()].map(Game::new);
        for step in 0..80 {
            together.make_random_call(&list, &mut random.clone());
            apart.make_random_call(&list, &mut random);
            assert_eq!(
                together.get_outcome(&list),
                apart.get_outcome(&list),
                "seed {seed}, step {step}"
            );
        }
        unlocks += together.engine.snapshot().unlocked_count();
    }
    assert!(unlocks > 300, "too few tiers are reached to test much: {unlocks}");
}

#[test]
fn an_event_still_counts_for_every_tier_if_the_list_changes_while_it_is_matched() {
    let tier = |id: &str| json!({ "id": id, "trigger": { "event": "hit", "count": 9 } });
    let asks =
        json!({ "id": "asks", "trigger": { "event": "hit", "conditions": [{ "type": "patch" }] } });
    let engine = create_builder(json!([tier("a"), tier("b"), tier("c"), asks])).build().unwrap();
    let patched = parse_definitions(json!([tier("c"), tier("a")]));
    engine.register_condition(
        "patch",
        with!(engine => move |(), _| engine.replace_achievements(patched.clone()).is_ok()),
    );
    engine.play(&["hit"]);
    assert_eq!(["a", "c"].map(|id| engine.get_current(id)), [1.0, 1.0]);
    engine.dispose().unwrap();
}
