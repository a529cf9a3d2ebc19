//! What saving to real files costs a game. `cargo bench --bench saves -- --check`

mod common;

use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use common::workload::{self, GameEvent, Item, NEVER, Subject, send_all};
use common::{Targets, fresh, median};
use laurels::{
    Achievements, Catalog, Definition, Event, FileStorage, MemoryStorage, Persist, Rule, SaveData,
    json,
};

/// Half are plain counts and half have rule memory, which costs more to save.
fn catalog(subjects: &[Subject]) -> Catalog {
    let guard = |(number, definition): (usize, Definition)| match definition.trigger.clone() {
        Some(rule) if number % 2 == 0 => definition.trigger(rule.reset_on(Rule::event("Died"))),
        _ => definition,
    };
    Catalog::new(workload::definitions(subjects, NEVER).into_iter().enumerate().map(guard))
        .expect("valid")
}

fn open(catalog: &Catalog, folder: &Path) -> Achievements {
    workload::subscribed(
        Achievements::builder().catalog(catalog).persist(Persist::new(FileStorage::new(folder))),
    )
}

fn start_all(engine: &Achievements, subjects: &[Subject]) {
    for subject in subjects {
        engine.events().send(&subject.event);
    }
}

/// The mean and not the median, which would leave out the emits that a save slows down. The two
/// engines take turns, each long enough to hold several saves.
fn emitting(targets: &mut Targets, folder: &Path) {
    const ROUNDS: usize = 8;
    const ROUND: Duration = Duration::from_millis(500);
    let subjects = workload::subjects(5000);
    let (catalog, events) = (catalog(&subjects), workload::events(&subjects));
    let persist = Persist::new(FileStorage::new(folder)).interval(Duration::from_millis(100));
    let saving = workload::subscribed(Achievements::builder().catalog(&catalog).persist(persist));
    let plain = workload::subscribed(Achievements::builder().catalog(&catalog));
    let mut totals = [(Duration::ZERO, 0); 2];
    for _ in 0..ROUNDS {
        for (engine, (time, emits)) in [&saving, &plain].into_iter().zip(&mut totals) {
            let start = Instant::now();
            while start.elapsed() < ROUND {
                *emits += send_all(engine, &events, 1);
            }
            *time += start.elapsed();
            // Otherwise the last save would run during the other engine's turn.
            engine.flush().expect("saved");
        }
    }
    let [with, without] = totals.map(|(time, emits)| time.as_nanos() as f64 / emits as f64);
    targets.at_most(
        &format!("the mean emit, {with:.0} ns saving every 100 ms and {without:.0} ns without"),
        with / without,
        1.2,
    );
}

/// What the recovery log costs the game's thread, in a chain where each unlock causes the next.
fn unlocking(_: &mut Targets, folder: &Path) {
    const CHAIN: usize = 100_000;
    let link = |number: usize| {
        let before = json!({ "achievementId": (number - 1).to_string() });
        let trigger = json!({ "event": "achievement:unlocked", "filter": before });
        Definition::new(number.to_string())
            .trigger(serde_json::from_value::<Rule>(trigger).expect("valid"))
    };
    let catalog = Catalog::new([Definition::new("0")].into_iter().chain((1..CHAIN).map(link)))
        .expect("valid");
    let plain = workload::subscribed(Achievements::builder().catalog(&catalog));
    let [with, without] = [open(&catalog, folder), plain].map(|engine| {
        let start = Instant::now();
        engine.unlock("0");
        let time = start.elapsed();
        assert_eq!(engine.unlocked_ids().len(), CHAIN);
        time.as_secs_f64() * 1e6 / CHAIN as f64
    });
    println!(
        "       an unlock in a chain of {CHAIN}: {with:.1} µs saving, {without:.1} µs without"
    );
}

/// In milliseconds, the median over 41 saves of the longest emit during each. That bounds how long
/// a save holds the emitter up.
fn longest_emit<E: Event>(engine: &Achievements, events: &[E]) -> f64 {
    send_all(engine, events, 1);
    let during_one_save = |_| {
        let (saved, mut longest) = (AtomicBool::new(false), Duration::ZERO);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(2));
                saved.store(engine.flush().is_ok(), Relaxed);
            });
            for event in events.iter().cycle().take(10_000_000).take_while(|_| !saved.load(Relaxed))
            {
                let start = Instant::now();
                engine.events().send(event);
                longest = longest.max(start.elapsed());
            }
        });
        longest.as_secs_f64() * 1e3
    };
    median((0..41).map(during_one_save).collect())
}

fn stalls(targets: &mut Targets, folder: &Path) {
    let subjects = workload::subjects(5000);
    let engine = open(&catalog(&subjects), folder);
    start_all(&engine, &subjects);
    targets.at_most(
        "the longest emit during a save of 5000, in ms",
        longest_emit(&engine, &workload::events(&subjects)),
        0.2,
    );

    // The first event to move a rule while it is being saved copies that rule's memory.
    let keys = Definition::new("keys").trigger(Rule::event("Killed").by("id").count(NEVER));
    let engine = open(&Catalog::new([keys]).expect("valid"), &folder.join("keys"));
    let kill = |subject: &Subject| GameEvent::Killed(Item { id: subject.item, amount: 1 });
    let events = Vec::from_iter(workload::subjects(10_000).iter().map(kill));
    println!(
        "       the same for one rule with 10,000 keys: {:.2} ms",
        longest_emit(&engine, &events)
    );
}

/// Another writer saves before each of the engine's saves, with every achievement moved.
fn conflicts(targets: &mut Targets, _: &Path) {
    let (subjects, storage) = (workload::subjects(5000), MemoryStorage::new());
    let catalog = catalog(&subjects);
    let [engine, other] = [(); 2].map(|()| {
        let persist = Persist::new(storage.clone()).interval(Duration::from_secs(3600));
        workload::subscribed(Achievements::builder().catalog(&catalog).persist(persist))
    });
    let events = workload::events(&subjects);
    let during_one_merge = |_| {
        start_all(&other, &subjects);
        other.flush().expect("saved");
        start_all(&engine, &subjects);
        let mut longest = Duration::ZERO;
        std::thread::scope(|scope| {
            let saving = scope.spawn(|| engine.flush().expect("saved"));
            // Fifty events in each millisecond.
            for frame in events.chunks(50).cycle().take_while(|_| !saving.is_finished()) {
                for event in frame {
                    let start = Instant::now();
                    engine.events().send(event);
                    longest = longest.max(start.elapsed());
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        longest.as_secs_f64() * 1e3
    };
    let longest = median((0..21).map(during_one_merge).collect());
    targets.at_most("the longest emit while a conflict of 5000 is merged, in ms", longest, 1.0);
}

fn unlock_latency(targets: &mut Targets, folder: &Path) {
    let subjects = workload::subjects(5000);
    let engine = open(&catalog(&subjects), folder);
    start_all(&engine, &subjects);
    let file = FileStorage::new(folder).path("overworld:achievements");
    let until_on_disk = |subject: &Subject| {
        engine.flush().expect("saved");
        let (size, start) = (|| file.metadata().expect("saved").len(), Instant::now());
        let before = size();
        engine.unlock(subject.achievement);
        while size() == before {
            std::thread::sleep(Duration::from_micros(200));
        }
        start.elapsed().as_secs_f64() * 1e3
    };
    targets.at_most(
        "from an unlock to its file at 5000, worst of 20, in ms",
        subjects[..20].iter().map(until_on_disk).fold(0.0, f64::max),
        100.0,
    );
}

fn growth(targets: &mut Targets, folder: &Path) {
    let [small, large] = [5000, 50_000].map(|size| {
        let (subjects, folder) = (workload::subjects(size), folder.join(size.to_string()));
        let catalog = catalog(&subjects);
        let engine = open(&catalog, &folder);
        let save = fresh(|| start_all(&engine, &subjects), |()| engine.flush());
        let other = SaveData::from_json(engine.export().to_json()).expect("valid");
        let merge =
            fresh(|| Some(other.clone()), |other| other.take().map(|other| engine.merge(other)));
        drop(engine);
        [save, fresh(|| (), |()| open(&catalog, &folder)), merge]
            .map(|nanoseconds| nanoseconds / 1e6)
    });
    for ((what, small), large) in ["save", "load", "merge"].into_iter().zip(small).zip(large) {
        targets.at_most(
            &format!("{what}, {small:.1} ms at 5000 and {large:.0} ms at 50,000, per item"),
            large / small / 10.0,
            common::LINEAR,
        );
    }
}

/// The save after this many more launches, each of which plays 50 subjects of its own choice.
fn after_launches(
    catalog: &Catalog,
    subjects: &[Subject],
    start: SaveData,
    launches: u64,
) -> SaveData {
    let mut random = fastrand::Rng::with_seed(launches);
    (0..launches).fold(start, |save, _| {
        let engine = workload::subscribed(Achievements::builder().catalog(catalog).restore(save));
        for _ in 0..50 {
            engine.events().send(&subjects[random.usize(..subjects.len())].event);
        }
        engine.export()
    })
}

/// Milliseconds to merge two devices that parted 16 launches ago on one, and `launches` on the other.
fn merge_of_diverged(size: usize, launches: u64) -> f64 {
    let subjects = workload::subjects(size);
    let catalog = catalog(&subjects);
    let first = workload::subscribed(Achievements::builder().catalog(&catalog));
    start_all(&first, &subjects);
    let [ours, theirs] =
        [16, launches].map(|n| after_launches(&catalog, &subjects, first.export(), n));
    let set_up = || {
        let builder = Achievements::builder().catalog(&catalog).restore(ours.clone());
        (workload::subscribed(builder), theirs.clone())
    };
    fresh(set_up, |(engine, theirs)| engine.merge(std::mem::take(theirs)).expect("merged")) / 1e6
}

fn histories(targets: &mut Targets, _: &Path) {
    let base = merge_of_diverged(500, 20);
    for (what, large) in [
        ("5000 achievements", merge_of_diverged(5000, 20)),
        ("200 launches", merge_of_diverged(500, 200)),
    ] {
        let what = format!(
            "a merge with history, {base:.1} ms at 500 achievements and 20 launches, \
             {large:.1} ms at {what}, per item"
        );
        targets.at_most(&what, large / base / 10.0, common::LINEAR);
    }
}

/// 150 achievements and 10 stats of 50 keys each. Every launch plays 300 events of its own choice.
fn measure_save_size(targets: &mut Targets, directory: &Path) {
    let stats = (0..10)
        .map(|n| json!({ "id": format!("stat-{n}"), "event": format!("event-{n}"), "by": "kind" }));
    let achievements = (0..150).map(|n| {
        let (event, kind) = (format!("event-{}", n % 10), format!("kind-{}", n / 10));
        let trigger = match n % 3 {
            0 => json!({ "stat": format!("stat-{}", n % 10), "key": kind, "count": NEVER }),
            1 => json!({ "event": event, "filter": { "kind": kind }, "count": NEVER }),
            _ => json!({ "event": event, "distinct": "kind", "count": NEVER }),
        };
        json!({ "id": format!("achievement-{n}"), "trigger": trigger })
    });
    let list =
        json!({ "stats": Vec::from_iter(stats), "achievements": Vec::from_iter(achievements) });
    let catalog = Catalog::new(laurels::Definitions::from_json(list.to_string()).expect("valid"))
        .expect("valid");
    let mut random = fastrand::Rng::with_seed(1);
    let mut play = |engine: &Achievements| {
        for _ in 0..300 {
            let payload = json!({ "kind": format!("kind-{}", random.u8(..50)) });
            engine.events().emit(&format!("event-{}", random.u8(..10)), &payload);
        }
    };
    let mut export = SaveData::default();
    for _ in 0..1000 {
        play(&open(&catalog, directory));
        let engine =
            workload::subscribed(Achievements::builder().catalog(&catalog).restore(export));
        play(&engine);
        export = engine.export();
    }
    let file = FileStorage::new(directory).path("overworld:achievements");
    for (name, byte_count) in [
        ("file", file.metadata().expect("saved").len() as f64),
        ("export", export.to_json().len() as f64),
    ] {
        targets.at_most(
            &format!("the {name} after 1,000 launches, in KB"),
            byte_count / 1e3,
            150.0,
        );
    }
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    for case in [
        emitting,
        unlocking,
        stalls,
        conflicts,
        unlock_latency,
        growth,
        histories,
        measure_save_size,
    ] {
        case(&mut targets, tempfile::tempdir().expect("a folder").path());
    }
    targets.finish()
}
