//! Several devices fork, relaunch, reset and merge at random.

use std::collections::BTreeSet;

use fastrand::Rng;
use laurels::{Achievements, Catalog, SaveData, Value, json};

use crate::support::{Clock, EngineExt, parse_definitions};

fn create_catalog() -> Catalog {
    let far = 1_000_000;
    let guarded = json!({ "event": "hit", "count": far, "resetOn": { "event": "died" } });
    Catalog::new(parse_definitions(json!({
        "stats": [
            { "id": "sum", "event": "hit", "amountFrom": "n", "by": "k" },
            { "id": "net", "event": "hit", "netOf": "n - 3" },
            { "id": "best", "event": "hit", "maxOf": "n" },
            { "id": "last", "event": "hit", "latest": "n" },
            { "id": "life", "event": "hit", "by": "k", "resetOn": { "event": "died" } },
        ],
        "achievements": [
            { "id": "count", "trigger": { "event": "hit", "count": far } },
            { "id": "bounty", "repeat": "always", "trigger": { "event": "hit", "amountFrom": "n", "count": 10 } },
            { "id": "keyed", "trigger": { "event": "hit", "by": "k", "count": far } },
            { "id": "parts", "trigger": { "all": [{ "event": "hit", "count": far }, guarded] } },
            { "id": "set", "trigger": { "event": "hit", "distinct": "n", "count": far } },
            { "id": "streak", "trigger": guarded },
            { "id": "order", "trigger": { "sequence": [{ "event": "died", "count": 2 }, guarded] } },
            { "id": "slot", "scope": "slot", "trigger": { "event": "hit", "count": far } },
        ],
    })))
    .unwrap()
}

struct World {
    catalog: Catalog,
    clock: Clock,
    now: u64,
}

impl World {
    fn new() -> Self {
        Self { catalog: create_catalog(), clock: Clock::default(), now: 0 }
    }

    fn advance_time(&mut self) {
        self.now += 1;
        self.clock.set(self.now);
    }

    fn launch(&self, save: &SaveData) -> Achievements {
        let builder = Achievements::builder().catalog(&self.catalog).clock(self.clock.reader());
        builder.restore(round_trip_json(save)).build().unwrap()
    }
}

fn round_trip_json(save: &SaveData) -> SaveData {
    SaveData::from_json(save.to_json()).unwrap()
}

/// Returns all the state that a UI can read.
fn get_visible_state(engine: &Achievements) -> Value {
    let snapshot = engine.snapshot();
    let details = snapshot.definitions().iter().map(|d| {
        let mut detail = engine.detail(&d.id).unwrap();
        detail.key = None;
        json!(detail)
    });
    let save = engine.export();
    let stats = save.stat_ids().map(|id| json!([id, save.stat(id), save.stat_keys(id)]));
    details.chain(stats).collect()
}

/// A device, with the hits that have reached it and those of them that a reset of "count" has seen.
struct Device {
    engine: Achievements,
    hits: BTreeSet<usize>,
    removed: BTreeSet<usize>,
}

struct Hit {
    key: u8,
    amount: u32,
}

impl Device {
    fn check(&self, all: &[Hit], seed: u64) {
        let hits = || self.hits.iter().map(|hit| &all[*hit]);
        let of_key = |key| hits().filter(move |hit| hit.key == key);
        let sum: u32 = hits().map(|hit| hit.amount).sum();
        let expected = [
            (self.hits.len() - self.removed.len()) as f64,
            (0..3).map(|key| of_key(key).count()).max().unwrap() as f64,
            hits().count() as f64,
            BTreeSet::from_iter(hits().map(|hit| hit.amount)).len() as f64,
            sum.into(),
            f64::from(sum) - 3.0 * hits().count() as f64,
            hits().map(|hit| hit.amount).max().unwrap_or(0).into(),
            of_key(1).map(|hit| hit.amount).sum::<u32>().into(),
        ];
        let (engine, stat) = (&self.engine, |id| self.engine.stat(id).unwrap_or(0.0));
        let keys = engine.export().stat_keys("sum");
        let found = [
            engine.get_current("count"),
            engine.get_current("keyed"),
            engine.detail("parts").unwrap().parts[0].current,
            engine.get_current("set"),
            stat("sum"),
            stat("net"),
            stat("best"),
            keys.iter().find(|(key, _)| key == 1).map_or(0.0, |(_, value)| *value),
        ];
        assert_eq!(found, expected, "seed {seed}");

        let bounty = engine.progress("bounty").unwrap();
        assert_eq!(
            (bounty.times, bounty.current),
            ((sum / 10).into(), (sum % 10).into()),
            "seed {seed}"
        );
    }
}

#[test]
fn every_count_equals_the_number_of_events_in_any_order_of_merges() {
    for seed in 0..40 {
        let (mut world, mut random, mut hits) = (World::new(), Rng::with_seed(seed), Vec::new());
        let mut devices = [(); 4].map(|()| Device {
            engine: world.launch(&SaveData::default()),
            hits: BTreeSet::new(),
            removed: BTreeSet::new(),
        });
        let mut copies = vec![(SaveData::default(), BTreeSet::new(), BTreeSet::new())];
        for _ in 0..80 {
            world.advance_time();
            let device = &mut devices[random.usize(..4)];
            let (save, observed, removed) = copies[random.usize(..copies.len())].clone();
            match random.u8(..20) {
                0 => *device = Device { engine: world.launch(&save), hits: observed, removed },
                1 => {
                    device.engine.dispose().unwrap();
                    device.engine = world.launch(&device.engine.export());
                }
                2 => {
                    device.engine.reset("count");
                    device.removed = device.hits.clone();
                }
                3 => device.engine.play(&["died"]),
                4..8 => copies.push((
                    device.engine.export(),
                    device.hits.clone(),
                    device.removed.clone(),
                )),
                8..12 => {
                    device.engine.merge(round_trip_json(&save)).unwrap();
                    device.hits.extend(observed);
                    device.removed.extend(removed);
                }
                _ => {
                    let hit = Hit { key: random.u8(..3), amount: random.u32(1..9) };
                    device.engine.emit("hit", json!({ "k": hit.key, "n": hit.amount }));
                    device.hits.insert(hits.len());
                    hits.push(hit);
                }
            }
            device.check(&hits, seed);
        }
        let views = [(); 3].map(|()| {
            let mut saves =
                Vec::from_iter(devices.iter().chain(&devices).map(|d| d.engine.export()));
            random.shuffle(&mut saves);
            let mut all = SaveData::default();
            for save in saves {
                all.merge(&round_trip_json(&save));
            }
            get_visible_state(&world.launch(&all))
        });
        assert!(views[0] == views[1] && views[1] == views[2], "seed {seed}");
    }
}

#[test]
fn devices_that_take_turns_end_as_one_device_would() {
    for seed in 0..30 {
        let (mut world, mut random) = (World::new(), Rng::with_seed(seed));
        let alone = world.launch(&SaveData::default());
        let mut devices = [(); 3].map(|()| world.launch(&SaveData::default()));
        let mut copies = vec![SaveData::default()];
        for _ in 0..25 {
            world.advance_time();
            let device = &mut devices[random.usize(..3)];
            if random.bool() {
                *device = world.launch(&device.export());
            }
            device.merge(round_trip_json(copies.last().unwrap())).unwrap();
            for _ in 0..random.u8(..5) {
                let (what, payload) =
                    (random.u8(..24), json!({ "k": random.u8(..3), "n": random.u8(1..9) }));
                let id = ["count", "keyed", "parts", "set", "streak", "order", "slot"]
                    [random.usize(..7)];
                for engine in [&alone, &*device] {
                    match what {
                        0 => engine.reset_all(),
                        1 | 2 => engine.reset(id),
                        3 => engine.reset_stat("sum"),
                        4 => engine.restore_slot(SaveData::default()).unwrap(),
                        5 => drop(engine.unlock(id)),
                        6..10 => engine.play(&["died"]),
                        _ => engine.emit("hit", payload.clone()),
                    }
                }
            }
            let before = device.export();
            device.merge(round_trip_json(&copies[random.usize(..copies.len())])).unwrap();
            assert_eq!(device.export().to_json(), before.to_json(), "seed {seed}: an ancestor");
            assert_eq!(get_visible_state(device), get_visible_state(&alone), "seed {seed}");
            copies.push(before);
        }
    }
}
