//! 100,000 players on one catalog. `cargo bench --bench server -- --check`

mod common;

use std::process::ExitCode;
use std::time::Instant;

use common::Targets;
use common::workload::{self, NEVER};
use laurels::{Achievements, Catalog, Persist, Storage, StorageError};

const PLAYERS: usize = 100_000;

/// Stands for a database on another machine, whose memory and time are not this process's.
struct Elsewhere;

impl Storage for Elsewhere {
    fn read(&mut self, _: &str) -> Result<Option<Vec<u8>>, StorageError> {
        Ok(None)
    }

    fn write(&mut self, _: &str, _: &[u8]) -> Result<(), StorageError> {
        Ok(())
    }
}

/// A figure of this process, from Linux.
fn status(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this benchmark needs Linux");
    status
        .split(field)
        .nth(1)
        .and_then(|rest| rest.split_whitespace().next()?.parse().ok())
        .expect("a number")
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    let subjects = workload::subjects(500);
    let catalog = Catalog::new(workload::definitions(&subjects, NEVER)).expect("valid");
    let log_in = |player: usize| {
        let persist = Persist::new(Elsewhere).name(player.to_string());
        Achievements::builder().catalog(&catalog).persist(persist).build().expect("built")
    };

    let start = Instant::now();
    let players = Vec::from_iter((0..PLAYERS).map(log_in));
    targets.at_most(
        "making a player's engine, in microseconds",
        start.elapsed().as_secs_f64() * 1e6 / PLAYERS as f64,
        5.0,
    );

    let mut random = fastrand::Rng::with_seed(3);
    for engine in &players {
        let started = random.choose_multiple(&subjects, 20);
        for subject in started.iter().chain(&started) {
            engine.events().send(&subject.event);
        }
        engine.flush().expect("saved");
    }
    targets.at_most(
        "peak memory with 20 of 500 started each, in GiB",
        status("VmHWM:") / (1 << 20) as f64,
        1.0,
    );
    targets.at_most("threads", status("Threads:"), 9.0);

    let save = players[0].export();
    let [restore] = common::race([&mut || {
        let engine = Achievements::builder().catalog(&catalog).restore(save.clone()).build();
        std::hint::black_box(engine).iter().count()
    }]);
    println!(
        "       making an engine, loading a save with 20 started and dropping it: {:.1} microseconds",
        restore / 1e3
    );
    targets.finish()
}
