//! Eight threads call the whole API concurrently. `LAURELS_STRESS=100000000` sets the event count.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use fastrand::Rng;
use laurels::{Achievements, Definition, Effects, FileStorage, Persist, Problem, Rule, json};

use crate::support::*;

const THREADS: u64 = 8;
const PRIZES: u64 = 300;

/// Called by every callback. It occasionally re-enters the engine, blocks or panics.
#[derive(Clone)]
struct FaultInjector {
    engine: laurels::WeakAchievements,
    calls: Arc<AtomicU64>,
    echoes: Arc<AtomicU64>,
}

impl FaultInjector {
    fn inject_fault(&self) {
        match Rng::with_seed(self.calls.fetch_add(1, SeqCst)).u32(0..2000) {
            0 => std::thread::sleep(Duration::from_millis(1)),
            1..20 => panic_silently(),
            20..60 => {
                self.echoes.fetch_add(1, SeqCst);
                self.engine.upgrade().unwrap().play(&["echo"]);
            }
            _ => {}
        }
    }
}

fn define_total(revision: u64) -> Definition {
    Definition::new("total").title(revision.to_string()).trigger(Rule::event("e").count(1e15))
}

fn run_worker(
    engine: &Achievements,
    injector: &FaultInjector,
    events: u64,
    mut random: Rng,
) -> u64 {
    let (mut sent, mut wins, mut subscriptions) = (0, 0, Vec::new());
    while sent < events {
        let payload = |random: &mut Rng| json!({ "k": random.u32(..) });
        let inject_fault = with!(injector => move || injector.inject_fault());
        match random.u32(0..4000) {
            0 => engine.flush().unwrap(),
            1..10 => engine.register_achievements([define_total(random.u64(..))]).unwrap(),
            10..100 => {
                wins += u64::from(engine.unlock(&format!("prize-{}", random.u64(0..PRIZES))))
            }
            100..130 => subscriptions.push(engine.store().subscribe(move |_, _| inject_fault())),
            130..160 => {
                subscriptions.push(engine.store().watch("total", move |_, _| inject_fault()))
            }
            160..190 => subscriptions.push(engine.events().on_named("e", move |_| inject_fault())),
            190..400 => {
                let size = random.u64(1..50).min(events - sent);
                engine
                    .events()
                    .batch(|frame| (0..size).for_each(|_| frame.emit("e", &payload(&mut random))));
                sent += size;
            }
            _ => sent += (engine.emit("e", payload(&mut random)), 1).1,
        }
        if subscriptions.len() > 2 {
            drop(subscriptions.swap_remove(random.usize(..3)));
        }
    }
    wins
}

fn read_resident_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split("VmRSS:").nth(1)?.split_whitespace().next()?.parse().ok()
}

#[test]
fn totals_are_exact_and_each_unlock_is_paid_and_announced_once() {
    let long = std::env::var("LAURELS_STRESS").ok().map(|events| events.parse::<u64>().unwrap());
    let per_thread_and_round = long.unwrap_or(120_000) / THREADS / 10;
    let events = per_thread_and_round * THREADS * 10;

    let prizes = (0..PRIZES).map(|number| Definition::new(format!("prize-{number}")));
    let tiers = (1..=100).map(|tier| {
        Definition::new(format!("tier-{tier}"))
            .trigger(Rule::event("e").count((events / 100 * tier) as f64))
    });
    let others = [
        define_total(0),
        Definition::new("echo").trigger(Rule::event("echo").count(1e15)),
        Definition::new("keys").trigger(Rule::event("e").by("k").count(1e15)),
        Definition::new("rate")
            .trigger(Rule::event("e").count(1e15).within(Duration::from_millis(50))),
        Definition::new("meta").trigger(Rule::event("achievement:unlocked").count(1e15)),
    ];
    let definitions = Vec::from_iter(
        prizes.chain(tiers).map(|definition| definition.reward("gold", json!({}))).chain(others),
    );
    let (directory, paid, unexpected, mut effects) = (
        tempfile::tempdir().unwrap(),
        SharedLog::new(),
        SharedLog::new(),
        Effects::<SharedLog<String>>::new(),
    );
    effects.fallback(|owed, paid| {
        paid.push(owed.achievement_id.clone());
        Ok(())
    });
    let launch = || {
        let persist =
            Persist::new(FileStorage::new(directory.path())).interval(Duration::from_millis(200));
        let hook = with!(unexpected => move |problem: &Problem| match problem {
            Problem::Panic { message, .. } if message == "on purpose" => {}
            other => unexpected.push(other.to_string()),
        });
        Achievements::builder()
            .definitions(definitions.clone())
            .persist(persist)
            .effects(effects.clone(), paid.clone())
            .on_error(hook)
            .build()
            .unwrap()
    };
    let engine = launch();
    let injector =
        FaultInjector { engine: engine.downgrade(), calls: Arc::default(), echoes: Arc::default() };
    let toasts = engine.on_unlock(with!(injector => move |_| injector.inject_fault()));
    let (announced, _subscription_guard) = record_announcements(&engine);

    let (mut wins, mut memory) = (0, Vec::new());
    for round in 0..10 {
        let (engine, injector) = (&engine, &injector);
        wins += std::thread::scope(|scope| {
            let seeds = (0..THREADS).map(|thread| Rng::with_seed(round * THREADS + thread));
            let threads = Vec::from_iter(seeds.map(|random| {
                scope.spawn(move || run_worker(engine, injector, per_thread_and_round, random))
            }));
            threads.into_iter().map(|thread| thread.join().unwrap()).sum::<u64>()
        });
        memory.extend(read_resident_kib());
    }
    drop(toasts);
    engine.dispose().unwrap();

    let (engine, unlocked) = (launch(), engine.unlocked_ids());
    let is_unexpected = |problem: &String| !problem.contains("more than 10000 keys");
    assert_eq!(Vec::from_iter(unexpected.take().into_iter().filter(is_unexpected)), [""; 0]);
    assert_eq!(
        (engine.get_current("total"), engine.get_current("echo")),
        (events as f64, injector.echoes.load(SeqCst) as f64)
    );
    assert_eq!(
        (unlocked.len() as u64, engine.get_current("meta")),
        (wins + 100, (wins + 100) as f64)
    );
    assert_eq!(
        [announced.take(), paid.take(), engine.unlocked_ids()],
        [(); 3].map(|()| unlocked.clone())
    );
    // Other tests share the process in the short form.
    if let (Some(_), [_, _, early, .., last]) = (long, &memory[..]) {
        println!("resident KiB after each tenth: {memory:?}");
        assert!(*last < early + early / 2);
    }
}
