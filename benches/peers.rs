//! Ordinary events beside the peers. `cargo bench --bench peers -- --check`
#![expect(clippy::disallowed_types, reason = "the baselines use hashbrown as a game would")]

mod common;

use std::fmt::Debug;
use std::hint::black_box;
use std::process::ExitCode;
use std::sync::{Arc, Barrier, Mutex};

use arc_swap::ArcSwap;
use common::mixed::{self, Play, Thing, Tiers};
use common::workload::{self, send_all, shuffled};
use common::{Targets, allocator, race};
use event_trigger_action_system as etas;
use hashbrown::HashMap;
use laurels::Achievements;

#[global_allocator]
static ALLOCATOR: allocator::Counting = allocator::Counting;

const FRAME: usize = 50;

/// An event for `event-trigger-action-system`. Its id is ready-made and stands for both the name
/// and the filter, so the peer neither allocates for it nor compares two strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Id<T>(T);

trait Key: Copy + Debug + Ord + 'static {}
impl<T: Copy + Debug + Ord + 'static> Key for T {}

impl<T: Key> etas::TriggerAction for Id<T> {}
impl<T: Key> etas::TriggerEventIdentifier for Id<T> {}
impl<T: Key> etas::TriggerEvent for Id<T> {
    type Action = Self;
    type Identifier = Self;

    fn identifier(&self) -> Self {
        *self
    }
}

/// The peer with triggers for `ids`, playing a random walk over `sent`.
fn etas<T: Key>(ids: &[T], tiers: Tiers, sent: &[T]) -> impl FnMut() -> usize + use<T> {
    let triggers = ids.iter().flat_map(|id| {
        tiers.targets().map(|(tier, count)| {
            let condition = etas::event_count(Id(*id), count as usize);
            etas::Trigger::new(format!("{:?}.{tier}", *id), condition, vec![Id(*id)])
        })
    });
    let mut triggers =
        etas::Triggers::new(triggers.collect()).compile(&|event| event, &|action| action);
    let events = Vec::from_iter(shuffled(sent).into_iter().map(Id));
    move || {
        for frame in events.chunks(FRAME) {
            triggers.execute_events(frame);
            for action in triggers.consume_all_actions() {
                black_box(action);
            }
        }
        events.len()
    }
}

fn text_ids(things: &[Thing]) -> Vec<&'static str> {
    things.iter().map(|thing| &*format!("{}:{}", thing.name, thing.id).leak()).collect()
}

fn events(things: &[Thing]) -> Vec<Play> {
    shuffled(things).iter().map(|thing| thing.event).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Subscribed,
    Polled,
    /// In batches, with a subscriber.
    Batched,
}

/// Our engine, playing frames. After each, a UI reads one achievement.
fn ours(things: &[Thing], tiers: Tiers, way: Way) -> impl FnMut() -> usize + use<> {
    let builder = Achievements::builder().definitions(mixed::definitions(things, tiers));
    let engine = match way {
        Way::Polled => builder.build().expect("valid"),
        Way::Subscribed | Way::Batched => workload::subscribed(builder),
    };
    let (events, shown) = (events(things), format!("{}.1", things[0].id));
    move || {
        let before = engine.progress(&shown).expect("registered").current;
        for frame in events.chunks(FRAME) {
            send_all(&engine, frame, if way == Way::Batched { FRAME } else { 1 });
            black_box(engine.snapshot().progress(&shown));
        }
        assert!(engine.progress(&shown).expect("registered").current > before);
        events.len()
    }
}

const WAYS: [Way; 3] = [Way::Subscribed, Way::Polled, Way::Batched];

/// `wanted` is how many times faster than the peer with text ids each of the [`WAYS`] should be.
fn beside_etas(targets: &mut Targets, name: &str, things: usize, tiers: Tiers, wanted: [f64; 3]) {
    let things = mixed::things(things);
    let (texts, numbers) = (text_ids(&things), Vec::from_iter(0..things.len() as u32));
    let [mut subscribed, mut polled, mut batched] = WAYS.map(|way| ours(&things, tiers, way));
    let [subscribed, polled, batched, text, number] = race([
        &mut subscribed,
        &mut polled,
        &mut batched,
        &mut etas(&texts, tiers, &texts),
        &mut etas(&numbers, tiers, &numbers),
    ]);
    println!("       {name}: ETAS {text:.0} ns with text ids, and {number:.0} ns with integer ids");
    for ((way, time), target) in WAYS.iter().zip([subscribed, polled, batched]).zip(wanted) {
        targets.at_least(
            &format!("{name}, {way:?}, {time:.0} ns, times faster"),
            text / time,
            target,
        );
    }
    targets.at_least(&format!("{name}, Batched, beside integer ids"), number / batched, 1.0);
}

fn lists(targets: &mut Targets) {
    beside_etas(targets, "500", 500, Tiers::OneByOne(1), [1.5, 2.0, 2.5]);
    beside_etas(targets, "5,000", 5000, Tiers::OneByOne(1), [2.0, 2.2, 3.0]);
    beside_etas(targets, "60 families of 10", 60, Tiers::Family(10), [2.5, 3.0, 4.0]);
    beside_etas(targets, "60 times 10 one by one", 60, Tiers::OneByOne(10), [1.2, 1.5, 2.0]);
}

/// As under a game engine's thread pool, sixteen live threads have each read a snapshot.
fn many_threads(targets: &mut Targets) {
    let (engine, barrier) = (Achievements::builder().build().expect("valid"), Barrier::new(17));
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                black_box(engine.snapshot());
                barrier.wait();
                barrier.wait();
            });
        }
        barrier.wait();
        beside_etas(targets, "500 with 16 threads", 500, Tiers::OneByOne(1), [1.3, 1.7, 2.2]);
        barrier.wait();
    });
}

/// The least that any engine of this shape must do: load its rules, look up a name and a value,
/// and add under a lock. To tell subscribers with no lock held, it must take the lock once more.
fn least_possible(_: &mut Targets) {
    let things = mixed::things(500);
    let mut rules = HashMap::<Box<str>, HashMap<Box<str>, usize>>::new();
    for (number, thing) in things.iter().enumerate() {
        rules.entry(thing.name.into()).or_default().insert(thing.id.into(), number);
    }
    let (rules, counts) = (ArcSwap::from_pointee(rules), Mutex::new(vec![0.0; things.len()]));
    let (walk, texts) = (shuffled(&things), text_ids(&things));
    let play = |has_subscribers: bool| {
        for thing in &walk {
            let number = rules.load()[thing.name][thing.id];
            counts.lock().expect("nothing panics")[number] += 1.0;
            if has_subscribers {
                black_box(&*counts.lock().expect("nothing panics"));
            }
        }
        walk.len()
    };
    let [subscribed, polled, peer] = race([
        &mut || play(true),
        &mut || play(false),
        &mut etas(&texts, Tiers::OneByOne(1), &texts),
    ]);
    println!(
        "       the least possible at 500: subscribed {subscribed:.0} ns, polled {polled:.0} ns; \
         ETAS {peer:.0} ns"
    );
}

/// The obvious snapshot store: a map in an `ArcSwap`, cloned for each change.
fn clone_on_write(targets: &mut Targets) {
    let things = mixed::things(500);
    let index = HashMap::<_, _>::from_iter(things.iter().map(|t| ((t.name, t.id), t.id)));
    let state =
        ArcSwap::from_pointee(HashMap::<_, _>::from_iter(things.iter().map(|t| (t.id, 0.0))));
    let walk = shuffled(&things);
    let mut store = || {
        for thing in &walk {
            let mut next = HashMap::clone(&state.load());
            *next.entry(index[&(thing.name, thing.id)]).or_default() += 1.0;
            let next = Arc::new(next);
            black_box((&next, state.swap(Arc::clone(&next))));
        }
        walk.len()
    };
    let [ours, store] = race([&mut ours(&things, Tiers::OneByOne(1), Way::Subscribed), &mut store]);
    let what = format!("{ours:.0} ns beside {store:.0} ns for clone-on-write, times faster");
    targets.at_least(&what, store / ours, 5.0);
}

fn unheard_events(targets: &mut Targets) {
    #[derive(serde::Serialize)]
    struct Jumped {
        from: &'static str,
    }
    impl laurels::Event for Jumped {
        const NAME: &str = "player:jumped";
    }

    let (things, tiers) = (mixed::things(500), Tiers::OneByOne(1));
    let engine = workload::subscribed(
        Achievements::builder().definitions(mixed::definitions(&things, tiers)),
    );
    let jumps = Vec::from_iter(shuffled(&things).iter().map(|thing| Jumped { from: thing.id }));
    let unheard = Vec::from_iter(things.iter().map(|t| &*format!("player:jumped:{}", t.id).leak()));
    let [ours, etas] = race([
        &mut || send_all(&engine, &jumps, 1),
        &mut etas(&text_ids(&things), tiers, &unheard),
    ]);
    let what = format!("an unheard event, {ours:.0} ns beside {etas:.0} ns for ETAS, times faster");
    targets.at_least(&what, etas / ours, 3.0);
}

fn reads_and_allocations(targets: &mut Targets) {
    let (things, tiers) = (mixed::things(500), Tiers::OneByOne(1));
    for way in WAYS {
        let mut play = ours(&things, tiers, way);
        play();
        let (before, sent) = (allocator::allocations(), play());
        let allocations = (allocator::allocations() - before) as f64 / sent as f64;
        targets.at_most(&format!("allocations per event, {way:?}"), allocations, 0.0);
    }

    let engine = workload::subscribed(
        Achievements::builder().definitions(mixed::definitions(&things, tiers)),
    );
    send_all(&engine, &events(&things), FRAME);
    let snapshot = engine.snapshot();
    let ids = shuffled(&Vec::from_iter(things.iter().map(|t| &*format!("{}.1", t.id).leak())));
    let progress = |id: &&str| (id.to_string(), snapshot.progress(id).expect("registered"));
    let map = HashMap::<_, _>::from_iter(ids.iter().map(progress));
    let [ours, map] = race([
        &mut || ids.iter().filter_map(|id| black_box(snapshot.progress(id))).count(),
        &mut || ids.iter().filter_map(|id| black_box(map.get(*id).copied())).count(),
    ]);
    let what = format!("progress(id), {ours:.1} ns beside {map:.1} ns for a map, times faster");
    targets.at_least(&what, map / ours, 1.5);
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    let cases: [(_, fn(&mut Targets)); 6] = [
        ("lists", lists),
        ("least", least_possible),
        ("clone", clone_on_write),
        ("unheard", unheard_events),
        ("reads", reads_and_allocations),
        ("threads", many_threads),
    ];
    for (_, case) in cases.into_iter().filter(|(name, _)| common::is_selected(name)) {
        case(&mut targets);
    }
    targets.finish()
}
