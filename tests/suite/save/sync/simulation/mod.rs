//! Three to five devices play, crash, reset, update and sync at random, with skewed clocks.
//!
//! The oracle is the log of all events. It tracks which of them each file and each launch must
//! have, and derives every expected value from such a set.

mod oracle;

use std::collections::BTreeSet;

use fastrand::Rng;
use laurels::{BuildError, SaveData, SaveError, Value, json};

use self::oracle::{Event, EventKind, EventSet, Oracle, RESETTABLE_IDS};
use super::device::*;
use crate::error_hook::allow_problems;
use crate::support::dates::{DAY, HOUR};
use crate::support::generate::{iterate_seeds, pick};
use crate::support::{Clock, EngineExt};

/// The first patch moves a count to a stat and renames another. The second raises the version.
const LAST_PATCH: u32 = 2;

fn create_list(patch: u32) -> Value {
    let (far, gold) = (1_000_000, json!([{ "type": "gold" }]));
    let count = json!({ "event": "hit", "count": far });
    let guarded = json!({ "event": "hit", "count": far, "resetOn": { "event": "died" } });
    let mut list = json!({
        "stats": [
            { "id": "sum", "event": "hit", "amountFrom": "n", "by": "k" },
            { "id": "net", "event": "hit", "netOf": "n - 5" },
            { "id": "max", "event": "hit", "maxOf": "n" },
            { "id": "latest", "event": "hit", "latest": "n" },
            { "id": "days", "event": "hit", "streakOf": "calendar:day" },
            { "id": "best", "event": "hit", "maxOf": "stat:days" },
            { "id": "completions", "event": "achievement:unlocked" },
        ],
        "achievements": [
            { "id": "moved", "trigger": count },
            { "id": "renamed", "trigger": count },
            { "id": "count", "trigger": count },
            { "id": "keyed", "trigger": { "event": "hit", "by": "k", "count": far } },
            { "id": "parts", "trigger": { "all": [count, { "event": "hit", "distinct": "n", "count": far }] } },
            { "id": "guarded", "trigger": guarded },
            { "id": "sequence", "trigger": { "sequence": [count, { "event": "died" }] } },
            { "id": "timed", "trigger": { "event": "hit", "count": far, "within": 1e15 } },
            { "id": "slot", "scope": "slot", "trigger": count },
            { "id": "bounty", "repeat": "always", "trigger": { "event": "hit", "amountFrom": "n", "count": 20 }, "rewards": gold },
            { "id": "daily", "repeat": "daily", "trigger": { "event": "hit", "count": 3 }, "rewards": gold },
            { "id": "tier", "trigger": { "stat": "sum", "count": 60 }, "rewards": gold },
            { "id": "secret", "rewards": gold },
        ],
    });
    if patch > 0 {
        list["stats"].as_array_mut().unwrap().push(json!({ "id": "hits", "event": "hit" }));
        list["achievements"][0]["trigger"] = json!({ "stat": "hits", "count": far });
        list["achievements"][1] =
            json!({ "id": "new", "formerIds": ["renamed"], "trigger": count });
    }
    list
}

/// What the local copies and logs in a directory hold.
#[derive(Clone, Default)]
struct LocalFiles {
    copied: EventSet,
    logged: EventSet,
    /// The saves that the logs build on. A log has only part of what its base has.
    bases: Vec<(Vec<u8>, EventSet)>,
}

impl LocalFiles {
    fn extend(&mut self, other: &Self) {
        self.copied.extend(&other.copied);
        self.logged.extend(&other.logged);
        self.bases.extend(other.bases.iter().cloned());
    }
}

struct Running {
    launch: Launch,
    events: EventSet,
    /// The save that it opened, until it has written a copy.
    base: Option<(Vec<u8>, EventSet)>,
    counts: [usize; 3],
}

struct Node {
    running: Option<Running>,
    device: Device,
    clock: Clock,
    skew: u64,
    patch: u32,
    saved: EventSet,
    local: LocalFiles,
    /// The files that a sync has brought since the launch began.
    arrived: LocalFiles,
    /// The highest patch that wrote any file in the directory but the save.
    newest_patch: u32,
}

struct Simulation {
    random: Rng,
    now: u64,
    nodes: Vec<Node>,
    oracle: Oracle,
}

impl Simulation {
    fn new(seed: u64, mut random: Rng) -> Self {
        let nodes = (0..random.usize(3..=5)).map(|index| Node {
            running: None,
            device: Device::new(),
            clock: Clock::default(),
            // Each device's clock has a residue of its own, so that no two readings are equal.
            skew: pick(&mut random, &[DAY, DAY, DAY + HOUR, DAY / 2, 2 * DAY]) + index as u64,
            patch: 0,
            saved: EventSet::new(),
            local: LocalFiles::default(),
            arrived: LocalFiles::default(),
            newest_patch: 0,
        });
        Self { nodes: nodes.collect(), random, now: 20_000 * DAY, oracle: Oracle::new(seed) }
    }

    fn advance_time(&mut self, duration: u64) {
        self.now += duration;
        self.nodes.iter().for_each(|node| node.clock.set(self.now + node.skew));
    }

    fn launch(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        node.patch = node.patch.max(node.newest_patch);
        node.newest_patch = node.patch;
        node.local.extend(&std::mem::take(&mut node.arrived));
        let builder =
            create_device_builder(&create_list(node.patch)).version(node.patch / LAST_PATCH);
        let builder = builder
            .clock(node.clock.reader())
            .on_error(allow_problems(&[SUPPRESSED, "game version 1"]));
        let base =
            std::fs::read(node.device.get_save_path()).ok().map(|save| (save, node.saved.clone()));
        // With no save, a copy is indistinguishable from that of a deleted save.
        if base.is_none() {
            node.local.copied.clear();
        }
        let launch = match node.device.try_launch(builder) {
            Err(BuildError::Save(SaveError::NewerVersion { .. })) if node.patch < LAST_PATCH => {
                node.patch = LAST_PATCH;
                return self.launch(index);
            }
            launch => launch.unwrap(),
        };
        let whole = &node.saved | &node.local.copied;
        for (save, _) in node.local.bases.iter().filter(|(_, events)| !events.is_subset(&whole)) {
            launch.merge(SaveData::from_json(save).unwrap()).unwrap();
        }
        let events = &whole | &node.local.logged;
        node.running = Some(Running { launch, events, base, counts: [0; 3] });
        self.run_call(index, None, |launch| launch.pump());
    }

    /// Makes a call on a running device, and checks its state afterwards.
    fn run_call(&mut self, index: usize, kind: Option<EventKind>, call: impl FnOnce(&Launch)) {
        let node = &mut self.nodes[index];
        let running = node.running.as_mut().unwrap();
        if let Some(kind) = kind {
            let event =
                Event { kind, time: self.now + node.skew, observed: running.events.clone() };
            running.events.insert(self.oracle.add_event(event));
        }
        call(&running.launch);
        self.record_writes(index);
        let running = self.nodes[index].running.as_mut().unwrap();
        self.oracle.check(&running.launch, &running.events);
    }

    /// Pays what is owed, and records what the launch has written since the last call.
    fn record_writes(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        let running = node.running.as_mut().unwrap();
        let is_alive = running.launch.activity.lock().unwrap().remaining_writes > 1000;
        let mut payments = EventSet::new();
        // Nothing is paid once the process counts as killed, since that could not be logged.
        for key in if is_alive { pay_all(&running.launch) } else { Vec::new() } {
            payments.insert(self.oracle.add_payment(key, &running.events));
        }
        let activity = running.launch.activity.lock().unwrap();
        let counts = [activity.state_record_count, activity.copy_count, activity.save_count];
        let [has_logged, has_copied, has_saved] = [0, 1, 2].map(|i| counts[i] > running.counts[i]);
        running.counts = counts;
        if has_saved {
            running.events.extend(&node.saved);
            node.saved = running.events.clone();
            node.local = LocalFiles::default();
        }
        if has_copied {
            node.local.copied.extend(&running.events);
            running.base = None;
        }
        running.events.extend(&payments);
        if has_logged || !payments.is_empty() {
            node.local.logged.extend(if has_logged { &running.events } else { &payments });
            node.local.bases.extend(running.base.clone());
        }
    }

    fn play(&mut self, index: usize) {
        let (key, amount) = (self.random.u8(..3), self.random.u32(1..10));
        let id = pick(&mut self.random, &RESETTABLE_IDS);
        let (kind, call): (_, &dyn Fn(&Launch)) = match self.random.u8(..30) {
            0 | 1 => (EventKind::Reset(id), &|launch| match launch.snapshot().stat(id) {
                Some(_) => launch.reset_stat(id),
                None => launch.reset(id),
            }),
            2 => (EventKind::Unlock, &|launch| _ = launch.unlock("secret")),
            3 | 4 => (EventKind::Death, &|launch| launch.play(&["died"])),
            _ => (EventKind::Hit { key, amount }, &|launch| {
                launch.emit("hit", json!({ "k": key, "n": amount }))
            }),
        };
        self.run_call(index, Some(kind), call);
    }

    /// Ends a launch after at most `remaining_writes` further writes.
    fn stop(&mut self, index: usize, remaining_writes: usize) {
        let Some(running) = &self.nodes[index].running else { return };
        running.launch.activity.lock().unwrap().remaining_writes = remaining_writes;
        _ = running.launch.flush();
        self.record_writes(index);
        self.nodes[index].running.take().unwrap().launch.kill();
    }

    fn sync(&mut self, target: usize, source: usize, copies_directory: bool) {
        let Ok([target, source]) = self.nodes.get_disjoint_mut([target, source]) else { return };
        if !source.device.get_save_path().exists() {
            return;
        }
        target.saved = source.saved.clone();
        if copies_directory {
            target.device.sync_directory_from(&source.device, self.random.bool());
            target.arrived.extend(&source.local);
            target.arrived.extend(&source.arrived);
            target.newest_patch =
                target.newest_patch.max(source.newest_patch / LAST_PATCH * LAST_PATCH);
        } else {
            target.device.sync_save_from(&source.device);
        }
    }

    fn run_step(&mut self) {
        let duration = pick(&mut self.random, &[1000, 1000, HOUR, 7 * HOUR]);
        self.advance_time(duration);
        let [index, other] = [(); 2].map(|()| self.random.usize(..self.nodes.len()));
        match (self.random.u8(..20), self.nodes[index].running.is_some()) {
            (0..3, _) => self.sync(index, other, false),
            (3, _) => self.sync(index, other, true),
            (4, false) => self.nodes[index].patch = LAST_PATCH.min(self.nodes[index].patch + 1),
            (_, false) => self.launch(index),
            (4 | 5, true) => self.stop(index, usize::MAX),
            (6, true) => self.stop(index, 0),
            (7, true) => self.stop(index, 1),
            (8 | 9, true) => self.run_call(index, None, |launch| _ = launch.flush()),
            (_, true) => (0..self.random.u8(1..4)).for_each(|_| self.play(index)),
        }
    }

    /// Passes the save round all devices twice, after which each must have every surviving event.
    fn converge(&mut self) {
        let node_count = self.nodes.len();
        (0..node_count).for_each(|index| self.stop(index, usize::MAX));
        let nodes = self.nodes.iter().filter(|node| node.device.get_save_path().exists());
        let surviving = nodes.flat_map(|node| [&node.local.copied, &node.local.logged]);
        let surviving = BTreeSet::from_iter(surviving.flatten().copied());
        let mut previous = None;
        for index in (0..node_count).cycle().take(2 * node_count) {
            self.advance_time(1000);
            self.nodes[index].patch = LAST_PATCH;
            if let Some(previous) = previous.replace(index) {
                self.sync(index, previous, false);
            }
            self.launch(index);
            self.play(index);
            self.stop(index, usize::MAX);
        }
        assert!(self.nodes.iter().all(|node| surviving.is_subset(&node.saved)));
    }
}

#[test]
fn devices_agree_with_the_event_log_through_syncs_crashes_patches_resets_and_skewed_clocks() {
    let mut payment_count = 0;
    for (seed, random) in iterate_seeds(12) {
        let mut simulation = Simulation::new(seed, random);
        (0..70).for_each(|_| simulation.run_step());
        simulation.converge();
        payment_count += simulation.oracle.count_payments();
    }
    assert!(payment_count > 100, "the simulation has stopped reaching completions");
}
