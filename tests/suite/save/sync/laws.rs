//! The algebraic laws of the merge, for exports with no storage, within and beyond every limit.

use laurels::{Achievements, Catalog, SaveData, json, limits};

use super::device::{export_through_json, pay_all};
use crate::error_hook::create_strict_builder;
use crate::support::dates::DAY;
use crate::support::generate::{iterate_seeds, pick};
use crate::support::{EngineExt, parse_definitions};

struct Game {
    catalog: Catalog,
    now: u64,
}

/// A save, and the start time of each launch that it has.
#[derive(Clone, Default)]
struct Branch {
    save: SaveData,
    launches: std::collections::BTreeSet<u64>,
}

impl Game {
    fn new() -> Self {
        let list = json!({
            "stats": [{ "id": "net", "event": "kill", "netOf": "change" }],
            "achievements": [
                { "id": "count", "trigger": { "event": "kill", "count": 1e9 } },
                { "id": "daily", "repeat": "daily", "trigger": { "event": "visit" }, "rewards": [{ "type": "gold" }] },
            ],
        });
        Self { catalog: Catalog::new(parse_definitions(list)).unwrap(), now: 0 }
    }

    fn launch(&self, save: &SaveData) -> Achievements {
        let now = self.now;
        create_strict_builder()
            .catalog(&self.catalog)
            .clock(move || now)
            .restore(save.clone())
            .build()
            .unwrap()
    }

    /// Plays launches of one kill each, which are never disposed unless `disposes` is set.
    fn play(&mut self, start: &Branch, launch_count: usize, disposes: bool) -> Branch {
        let mut branch = start.clone();
        for _ in 0..launch_count {
            self.now += 1;
            let engine = self.launch(&branch.save);
            engine.emit("kill", json!({ "change": -1 }));
            if disposes {
                engine.dispose().unwrap();
            }
            branch.save = engine.export();
            branch.launches.insert(self.now);
        }
        Branch { save: SaveData::from_json(branch.save.to_json()).unwrap(), ..branch }
    }
}

fn merge(a: &SaveData, b: &SaveData) -> SaveData {
    let mut merged = SaveData::from_json(a.to_json()).unwrap();
    merged.merge(b);
    merged
}

/// Returns the merge of the three, having checked that no order or repetition changes it.
#[track_caller]
fn merge_in_every_order([a, b, c]: [&SaveData; 3]) -> SaveData {
    let all = merge(&merge(a, b), c);
    for other in [merge(a, &merge(b, c)), merge(&merge(c, a), b), merge(&all, b), merge(&all, &all)]
    {
        assert_eq!(other.to_json(), all.to_json());
    }
    all
}

#[test]
fn counts_are_exact_within_the_launch_limits_in_any_order() {
    for disposes in [false, true] {
        let mut game = Game::new();
        let start = game.play(&Branch::default(), 60, disposes);
        let [first, long, last] = [limits::EXACT_LAUNCHES, 200, limits::EXACT_LAUNCHES]
            .map(|count| game.play(&start, count, disposes));
        let all = merge_in_every_order([&first.save, &long.save, &last.save]);
        assert_eq!((all.progress("count"), all.stat("net")), (292.0, Some(-292.0)));

        let engine = game.launch(&first.save);
        for other in [last, start, long] {
            engine.merge(other.save).unwrap();
        }
        assert_eq!((engine.get_current("count"), engine.stat("net")), (292.0, Some(-292.0)));
    }
}

#[test]
fn past_the_launch_limits_the_laws_hold_and_no_count_is_invented_or_lowered() {
    for (seed, mut random) in iterate_seeds(2) {
        let (mut game, mut branches) = (Game::new(), vec![Branch::default()]);
        for step in 0..8 {
            let [a, b] = [(); 2].map(|()| pick(&mut random, &branches));
            let start =
                Branch { save: merge(&a.save, &b.save), launches: &a.launches | &b.launches };
            let count =
                if step == 3 { limits::LAUNCHES + 10 } else { pick(&mut random, &[1, 10, 20, 40]) };
            branches.push(game.play(&start, count, random.bool()));
        }
        for _ in 0..15 {
            let sides = [(); 3].map(|()| pick(&mut random, &branches));
            let count =
                merge_in_every_order(sides.each_ref().map(|side| &side.save)).progress("count");
            let played = (&(&sides[0].launches | &sides[1].launches) | &sides[2].launches).len();
            assert!(count <= played as f64, "seed {seed}");
            assert!(sides.iter().all(|side| side.save.progress("count") <= count), "seed {seed}");
        }
    }
}

#[test]
fn past_the_period_limit_the_laws_hold_and_no_day_is_paid_again() {
    let (game, clock) = (Game::new(), crate::support::Clock::default());
    let visit = |start: &SaveData, days: std::ops::Range<u64>, pays: bool| {
        clock.set(days.start * DAY);
        let builder = create_strict_builder().catalog(&game.catalog).clock(clock.reader());
        let engine = builder.restore(start.clone()).build().unwrap();
        for day in days {
            clock.set(day * DAY);
            engine.play(&["visit"]);
        }
        if pays {
            pay_all(&engine);
        }
        export_through_json(&engine)
    };
    let unpaid = visit(&SaveData::default(), 0..100, false);
    let paid = visit(&unpaid, 100..300, true);
    let [a, b] = [300..305, 303..310].map(|days| visit(&paid, days, true));
    let all = merge_in_every_order([&a, &unpaid, &b]);
    let engine = create_strict_builder()
        .catalog(&game.catalog)
        .clock(|| 309 * DAY)
        .restore(all)
        .build()
        .unwrap();
    assert_eq!((engine.progress("daily").unwrap().times, pay_all(&engine)), (310, vec![]));
}
