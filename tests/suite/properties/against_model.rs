//! Seeded random play, in which the engine must agree with the model after every step.

use std::collections::BTreeMap;

use fastrand::Rng;
use laurels::{Achievements, Effects, MemoryStorage, Persist, SaveData, Snapshot, Value, json};

use crate::support::generate::{self, IDS, iterate_seeds, pick};
use crate::support::generate_language;
use crate::support::model::{self, DAY, Model};
use crate::support::{Clock, SharedLog, create_strict_builder, parse_definitions, with};

type MakeEvent = fn(&mut Rng) -> (&'static str, Value);

/// An engine and a model that receive the same operations.
struct Pair {
    file: Value,
    engine: Achievements,
    model: Model,
    clock: Clock,
    storage: MemoryStorage,
    announced: SharedLog<String>,
    paid: SharedLog<String>,
}

impl Pair {
    fn new(file: Value) -> Self {
        let (engine, model) = (create_strict_builder().build().unwrap(), Model::new(&file));
        let (clock, storage) = (Clock::default(), MemoryStorage::new());
        let (announced, paid) = (SharedLog::new(), SharedLog::new());
        let mut pair = Self { file, engine, model, clock, storage, announced, paid };
        pair.relaunch(0);
        pair
    }

    /// Closes the game, and opens it again at the time `now`.
    fn relaunch(&mut self, now: u64) {
        self.engine.dispose().unwrap();
        self.clock.set(now);
        let mut effects = Effects::<SharedLog<String>>::new();
        effects.fallback(|owed, paid| {
            paid.push(owed.achievement_id.clone());
            Ok(())
        });
        let builder = super::create_random_builder(self.file.clone()).clock(self.clock.reader());
        let builder = builder.effects(effects, self.paid.clone());
        self.engine = builder.persist(Persist::new(self.storage.clone())).build().unwrap();
        let announced = &self.announced;
        self.engine
            .on_unlock(with!(announced => move |new| announced.push(new.achievement_id.clone())))
            .detach();
        self.engine.flush().unwrap();
        self.model.clear_reset_tiers();
        self.copy_selection();
        self.model.relaunch(now);
    }

    fn copy_selection(&mut self) {
        let snapshot = self.engine.snapshot();
        let ids = snapshot.pools().flat_map(|pool| pool.member_ids());
        self.model.select_members(ids.map(str::to_owned).collect());
    }

    /// Registers the file. The new title makes it differ from what is there.
    fn patch(&mut self, title: usize, replaces: bool) {
        let list =
            if self.file.is_array() { &mut self.file } else { &mut self.file["achievements"] };
        list[title % IDS.len()]["title"] = json!(title.to_string());
        let new = parse_definitions(self.file.clone());
        if replaces || self.engine.definitions().iter().map(|d| &d.id).ne(new.iter().map(|d| &d.id))
        {
            self.engine.replace_achievements(new).unwrap();
            self.model.clear_reset_tiers();
        } else {
            self.engine.register_achievements(new).unwrap();
        }
        self.model.patch(&self.file);
    }

    /// Performs one random operation that is valid for any list, at the time `now`.
    fn play(&mut self, random: &mut Rng, event: MakeEvent, now: u64) {
        let id = pick(random, &self.model.ids()).to_owned();
        match random.u8(0..40) {
            0 => assert_eq!(self.engine.unlock(&id), self.model.unlock(&id)),
            1 | 2 => {
                self.engine.advance("manual", 2);
                self.model.advance("manual", 2.0);
            }
            3 | 4 => {
                self.engine.reset(&id);
                self.model.reset(&id);
            }
            5..=7 => self.relaunch(now),
            8 => {
                let save = SaveData::from_json(self.engine.export().to_json()).unwrap();
                self.engine.import(save).unwrap();
                self.model.relaunch(now);
            }
            9..=14 => {
                let events = Vec::from_iter((0..4).map(|_| event(random)));
                self.engine.events().batch(|frame| {
                    for (name, payload) in &events {
                        frame.emit(name, payload);
                    }
                });
                self.model.batch(&events);
            }
            _ => {
                let (name, payload) = event(random);
                self.engine.events().emit(name, &payload);
                self.model.batch(&[(name, payload)]);
            }
        }
    }

    fn assert_agreement(&self, seed: u64, step: usize) {
        let (snapshot, file) = (self.engine.snapshot(), &self.file);
        let stats = snapshot.stats().map(|stat| {
            let keys = stat.keys().into_iter().map(|(key, n)| (model::to_key(&key).unwrap(), n));
            (stat.definition.id.clone(), stat.value, BTreeMap::from_iter(keys))
        });
        assert_eq!(Vec::from_iter(stats), self.model.stats(), "seed {seed}, step {step}: {file}");
        for id in self.model.ids() {
            let (local, expected) = (snapshot.progress(id).unwrap(), self.model.progress(id));
            let local = model::Progress {
                current: expected.current.map(|_| local.current),
                target: local.target,
                unlocked_at: local.unlocked_at,
                failed: local.failed,
                times: local.times,
                active: local.active,
                concealed: local.concealed,
            };
            assert_eq!(local, expected, "seed {seed}, step {step}: {id} in {file}");
        }
        let all = snapshot.totals();
        let totals = [all.unlocked as u64, all.total as u64, all.points, all.max_points];
        assert_eq!(totals, self.model.totals(), "seed {seed}, step {step}");
    }

    /// Returns how many completions there were.
    fn assert_each_completion_was_announced_and_paid(&self, seed: u64) -> usize {
        assert_eq!(self.announced.take(), self.model.announced, "seed {seed}");
        assert_eq!(self.paid.take(), self.model.announced, "seed {seed}");
        self.model.announced.len()
    }
}

#[test]
fn event_rules_agree_with_the_model_whenever_the_game_restarts() {
    let mut unlocks = 0;
    for (seed, mut random) in iterate_seeds(150) {
        let (mut pair, mut now) = (Pair::new(generate::generate_definitions(&mut random)), 0);
        for step in 0..120 {
            now += pick(&mut random, &[0, 0, 50, 100, 300]);
            pair.clock.set(now);
            pair.model.wait_until(now);
            match random.u8(0..40) {
                0 => pair.patch(step, random.bool()),
                _ => pair.play(&mut random, generate::generate_event, now),
            }
            pair.assert_agreement(seed, step);
        }
        assert_eq!(pair.engine.unlocked_ids(), pair.model.unlocked_ids(), "seed {seed}");
        unlocks += pair.assert_each_completion_was_announced_and_paid(seed);
    }
    assert!(unlocks > 500, "the generator has stopped reaching unlocks");
}

#[test]
fn stats_and_the_calendar_agree_with_the_model_through_saves_slots_and_patches() {
    let mut completions = 0;
    for (seed, mut random) in iterate_seeds(40) {
        let (mut pair, mut now) = (Pair::new(generate_language::generate_file(&mut random)), 0);
        let mut slot = (SaveData::default(), pair.model.clone());
        for step in 0..120 {
            let before = pair.engine.snapshot();
            match random.u8(0..40) {
                0..=4 => {
                    now += pick(&mut random, &[DAY / 3, DAY, DAY, 2 * DAY, 6 * DAY]);
                    pair.clock.set(now);
                    pair.engine.pump();
                    pair.copy_selection();
                    pair.model.wait_until(now);
                }
                5 => {
                    now += pick(&mut random, &[DAY, 3 * DAY, 350 * DAY]);
                    pair.relaunch(now);
                }
                6..=8 => {
                    generate_language::apply_random_patch(&mut random, &mut pair.file);
                    pair.patch(step, random.bool());
                }
                9 => {
                    let saved = SaveData::from_json(pair.engine.export_slot().to_json()).unwrap();
                    slot = (saved, pair.model.clone());
                }
                10 => {
                    pair.engine.restore_slot(slot.0.clone()).unwrap();
                    pair.model.restore_slot(&slot.1);
                }
                11 => {
                    let id = pick(&mut random, &["count", "net", "record", "set", "tier-{n}"]);
                    pair.engine.reset_stat(id);
                    pair.model.reset_stat(id);
                }
                12 => {
                    pair.engine.reroll(pick(&mut random, &["p0", "p1", "p2"]));
                    pair.copy_selection();
                    pair.model.wait_until(now);
                }
                _ => pair.play(&mut random, generate_language::generate_event, now),
            }
            pair.assert_agreement(seed, step);
            assert_changes_are_named(&before, &pair.engine.snapshot(), seed);
        }
        completions += pair.assert_each_completion_was_announced_and_paid(seed);
    }
    assert!(completions > 500, "the generator has reached only {completions} completions");
}

/// A panel that redraws only what `changed` and `changed_stats` name is never out of date.
fn assert_changes_are_named(before: &Snapshot, after: &Snapshot, seed: u64) {
    for id in after.entries().map(|entry| entry.id) {
        let is_named = after.changed(before).any(|named| named == id);
        assert!(is_named || before.progress(id) == after.progress(id), "seed {seed}: {id}");
    }
    for id in after.stats().map(|stat| stat.definition.id.as_str()) {
        let [old, new] = [before, after].map(|s| s.stat(id).map(|stat| (stat.value, stat.keys())));
        let is_named = after.changed_stats(before).any(|named| named == id);
        assert!(is_named || old == new, "seed {seed}: the stat {id}");
    }
}
