//! The recipes of `docs/rules.md`, `docs/stats.md` and `docs/calendar.md`, read from those pages.

use laurels::{Achievements, Definitions, Value, json};

use crate::support::dates::{DAY, parse_utc};
use crate::support::{Clock, EngineExt, create_strict_builder};

pub const PAGES: [&str; 3] = [
    include_str!("../../../docs/rules.md"),
    include_str!("../../../docs/stats.md"),
    include_str!("../../../docs/calendar.md"),
];

/// Every file of definitions on the pages, as one list.
fn parse_recipes() -> Definitions {
    let files = PAGES.into_iter().flat_map(|page| page.split("```jsonc").skip(1));
    let load = |rest: &str| Definitions::from_json(rest.split_once("```").unwrap().0).unwrap();
    files.map(load).fold(Definitions::default(), Definitions::join)
}

/// Plays each `(time, times, event, payload)`. Only the very last event may unlock the recipe.
#[track_caller]
fn assert_unlocks_on_last_event(id: &str, script: &[(u64, usize, &str, Value)]) -> Achievements {
    let clock = Clock::default();
    let engine =
        create_strict_builder().definitions(parse_recipes()).clock(clock.reader()).build().unwrap();
    for (at, times, name, payload) in script {
        clock.set(*at);
        engine.pump();
        for _ in 0..*times {
            assert!(!engine.is_unlocked(id), "too early, before {name} at {at}");
            engine.emit(name, payload.clone());
        }
    }
    assert!(engine.is_unlocked(id));
    engine
}

fn create_step(times: usize, name: &str) -> (u64, usize, &str, Value) {
    (0, times, name, Value::Null)
}

#[test]
fn winning_streak() {
    let matches = |times, won| (0, times, "match:ended", json!({ "won": won }));
    assert_unlocks_on_last_event(
        "streak",
        &[matches(4, true), matches(1, false), matches(5, true)],
    );
}

#[test]
fn per_run() {
    let gold = |times| (0, times, "gold:found", json!({ "amount": 250 }));
    assert_unlocks_on_last_event("per-run", &[gold(3), create_step(1, "run:started"), gold(4)]);
}

#[test]
fn conduct() {
    let script =
        ["boss:killed", "run:started", "player:hurt", "boss:killed", "run:started", "boss:killed"];
    assert_unlocks_on_last_event("conduct", &script.map(|name| create_step(1, name)));
}

#[test]
fn allowance() {
    let script = [
        (112, "item:crafted"),
        (1, "game:won"),
        (1, "run:started"),
        (111, "item:crafted"),
        (1, "game:won"),
    ];
    assert_unlocks_on_last_event(
        "allowance",
        &script.map(|(times, name)| create_step(times, name)),
    );
}

#[test]
fn conduct_per_world() {
    let script = [("meat:eaten", "first"), ("game:won", "first"), ("game:won", "second")];
    assert_unlocks_on_last_event(
        "per-world",
        &script.map(|(name, world)| (0, 1, name, json!({ "world": world }))),
    );
}

#[test]
fn deadline() {
    let script = [
        (0, "enemy:spotted", 1),
        (1, "enemy:spotted", 2),
        (2, "enemy:killed", 3),
        (5001, "enemy:killed", 1),
        (5001, "enemy:killed", 2),
    ];
    assert_unlocks_on_last_event(
        "deadline",
        &script.map(|(at, name, enemy)| (at, 1, name, json!({ "enemyId": enemy }))),
    );
}

#[test]
fn rate() {
    let script = [
        (0, 19, "plate"),
        (3_600_001, 19, "plate"),
        (3_600_001, 5, "gear"),
        (7_200_001, 1, "plate"),
    ];
    assert_unlocks_on_last_event(
        "rate",
        &script.map(|(at, times, item)| {
            (at, times, "item:produced", json!({ "item": item, "amount": 1000 }))
        }),
    );
}

fn create_biome_steps() -> [(u64, usize, &'static str, Value); 5] {
    ["desert", "ocean", "desert", "forest", "tundra"]
        .map(|biome| (0, 1, "biome:entered", json!({ "biome": biome })))
}

#[test]
fn collect_them_all() {
    assert_unlocks_on_last_event("collect", &create_biome_steps());
}

fn create_kill_step(times: usize, kind: &str) -> (u64, usize, &'static str, Value) {
    (0, times, "enemy:killed", json!({ "kind": kind }))
}

#[test]
fn dragon_slayer() {
    assert_unlocks_on_last_event(
        "dragon-slayer",
        &[create_kill_step(10, "rat"), create_kill_step(10, "dragon")],
    );
}

#[test]
fn platinum() {
    let engine = create_strict_builder().definitions(parse_recipes()).build().unwrap();
    for id in engine.detail("platinum").unwrap().missing {
        assert!(!engine.is_unlocked("platinum") && id != "daily" && id != "season");
        engine.unlock(id.as_str().unwrap());
    }
    assert!(engine.is_unlocked("platinum") && engine.is_unlocked("dragon-slayer"));
}

#[test]
fn every_member_of_a_list() {
    let parties = [
        json!([]),
        json!([{ "hp": 5 }, { "hp": 0 }]),
        json!([{ "hp": 5 }, {}]),
        json!([{ "hp": 5 }, { "hp": 1 }]),
    ];
    let script = parties.map(|party| (0, 1, "battle:won", json!({ "party": party })));
    assert_unlocks_on_last_event("all-alive", &script);
}

#[test]
fn a_sequence_with_nothing_in_between() {
    let moves = "jab hook kick uppercut jab kick hook uppercut jab hook hook uppercut \
        jab hook jab uppercut jab jab hook uppercut";
    let create_move = |name| (0, 1, "move", json!({ "name": name }));
    assert_unlocks_on_last_event("combo", &Vec::from_iter(moves.split(' ').map(create_move)));
}

#[test]
fn carry_ten_of_one_item() {
    let bag = |moths, clay| {
        let slots = json!([{ "item": "moth", "n": moths }, { "item": "clay", "n": clay }]);
        (0, 1, "bag:changed", json!({ "slots": slots }))
    };
    assert_unlocks_on_last_event("moths", &[bag(9, 10), bag(10, 1)]);
}

#[test]
fn under_par() {
    let level = |par| (0, 1, "level:won", json!({ "seconds": 60, "par": par }));
    assert_unlocks_on_last_event("under-par", &[level(59), level(60)]);
}

#[test]
fn a_stat_its_key_and_a_record() {
    assert_unlocks_on_last_event(
        "slayer",
        &[create_kill_step(999, "rat"), create_kill_step(1, "bat")],
    );
    assert_unlocks_on_last_event(
        "dragons",
        &[create_kill_step(50, "rat"), create_kill_step(50, "dragon")],
    );
    assert_unlocks_on_last_event(
        "swift",
        &[601, 600].map(|s| (0, 1, "run:won", json!({ "seconds": s }))),
    );
}

#[test]
fn tiers_and_points() {
    let engine = assert_unlocks_on_last_event("angler-10", &[create_step(10, "fish:caught")]);
    assert_eq!(engine.snapshot().entry("angler-100").unwrap().title, Some("Gold angler"));
    assert_unlocks_on_last_event("angler-100", &[create_step(100, "fish:caught")]);
    assert_unlocks_on_last_event("veteran", &[create_step(100, "fish:caught")]);
}

#[test]
fn accuracy() {
    let mission = |(hits, misses)| {
        let shots = |times, hit| (0, times, "shot", json!({ "hit": hit }));
        let (started, won) = (create_step(1, "mission:started"), create_step(1, "mission:won"));
        [started, shots(hits, true), shots(misses, false), won]
    };
    assert_unlocks_on_last_event(
        "marksman",
        &[(0, 0), (9, 0), (9, 1), (10, 1)].map(mission).concat(),
    );
}

#[test]
fn a_count_that_goes_down() {
    let towns = |times, change| (0, times, "towns:changed", json!({ "change": change }));
    assert_unlocks_on_last_event("warlord", &[towns(4, 1), towns(2, -1), towns(3, 1)]);
}

#[test]
fn a_quest_chain() {
    let talk = (0, 1, "talked", json!({ "to": "hunter" }));
    let engine = assert_unlocks_on_last_event(
        "cull-wolves",
        &[create_kill_step(5, "wolf"), talk, create_kill_step(3, "wolf")],
    );
    assert_eq!(engine.unlocked_ids(), ["meet-hunter", "cull-wolves"]);
}

#[test]
fn a_personal_best() {
    let races = [70, 70, 80, 75, 69].map(|s| (0, 1, "race:won", json!({ "seconds": s })));
    assert_unlocks_on_last_event("personal-best", &races);
}

/// Events on a day that is counted from Monday 18 October 2027.
fn create_step_on_day(day: u64, times: usize, name: &str) -> (u64, usize, &str, Value) {
    (parse_utc("2027-10-18 12:00") + day * DAY, times, name, Value::Null)
}

#[test]
fn daily() {
    let script =
        [(0, 2), (1, 3), (2, 3)].map(|(day, fish)| create_step_on_day(day, fish, "fish:caught"));
    assert_eq!(assert_unlocks_on_last_event("daily", &script).owed_rewards().len(), 2);
}

#[test]
fn weekly() {
    assert_unlocks_on_last_event(
        "weekly",
        &[5, 6, 7, 7, 9, 13].map(|day| create_step_on_day(day, 1, "played")),
    );
}

#[test]
fn a_streak_of_days() {
    let days = (0..6).chain(7..14).map(|day| create_step_on_day(day, 1, "played"));
    assert_unlocks_on_last_event("seven-days", &Vec::from_iter(days));
}

#[test]
fn a_streak_with_freezes() {
    let days = (0..29).chain((32..).step_by(3).take(30));
    let script = Vec::from_iter(days.map(|day| create_step_on_day(day, 1, "played")));
    assert_unlocks_on_last_event("freezes", &script);
}

#[test]
fn a_weekday_streak() {
    let days = (0..10).chain([11, 12, 14, 15, 16, 17, 18, 21, 22, 23, 24]);
    let script = Vec::from_iter(days.map(|day| create_step_on_day(day, 1, "played")));
    assert_unlocks_on_last_event("weekdays", &script);
}

#[test]
fn season() {
    let script = [(6, 9), (7, 4), (15, 9), (373, 4), (380, 1)]
        .map(|(day, times)| create_step_on_day(day, times, "pumpkin:carved"));
    assert_unlocks_on_last_event("season", &script);
}

#[test]
fn a_pool_with_a_clean_sweep() {
    let engine = create_strict_builder().definitions(parse_recipes()).clock(|| 0).build().unwrap();
    let snapshot = engine.snapshot();
    let hunts = Vec::from_iter(snapshot.pool("hunts").unwrap().members());
    assert_eq!(hunts.len(), 3);
    for hunt in hunts {
        assert!(!engine.is_unlocked("clean-sweep"));
        let kill = json!({ "kind": hunt.id.strip_prefix("hunt-") });
        (0..hunt.progress.unwrap().target as u32)
            .for_each(|_| engine.emit("enemy:killed", kill.clone()));
    }
    assert_eq!(engine.progress("clean-sweep").unwrap().times, 1);
}

#[test]
fn bounty() {
    let engine =
        assert_unlocks_on_last_event("bounty", &[(0, 1, "pelt:sold", json!({ "amount": 35 }))]);
    let progress = engine.progress("bounty").unwrap();
    assert_eq!((progress.times, progress.current), (3, 5.0));
}
