//! What the benchmarks share: a way to time on a noisy machine, and the standard workload.
#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod allocator;
pub mod mixed;
pub mod workload;

use std::process::ExitCode;
use std::time::{Duration, Instant};

/// How much more an item may cost in a job ten times the size. Caches account for this much, and
/// anything quadratic would show as 10.
pub const LINEAR: f64 = 2.0;

const ROUNDS: usize = 21;
const ROUND: Duration = Duration::from_millis(12);

/// Does some work, and says how many items that was.
pub type Work<'a> = &'a mut dyn FnMut() -> usize;

/// The median nanoseconds per item of each. They take turns, so that noise hits them alike.
pub fn race<const N: usize>(mut contestants: [Work<'_>; N]) -> [f64; N] {
    let mut times: [Vec<f64>; N] = std::array::from_fn(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (work, times) in contestants.iter_mut().zip(&mut times) {
            work();
            let (start, mut items) = (Instant::now(), 0);
            while start.elapsed() < ROUND {
                items += work();
            }
            times.push(start.elapsed().as_nanos() as f64 / items as f64);
        }
    }
    times.map(median)
}

/// The median nanoseconds of `run`, for work that needs a fresh, untimed start each time.
pub fn fresh<S, R>(mut set_up: impl FnMut() -> S, mut run: impl FnMut(&mut S) -> R) -> f64 {
    let once = |_| {
        let mut state = set_up();
        let start = Instant::now();
        let _dropped_untimed = std::hint::black_box(run(&mut state));
        start.elapsed().as_nanos() as f64
    };
    median((0..5).map(once).collect())
}

pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// Whether the command line asks for this case: it does if it names none.
pub fn is_selected(case: &str) -> bool {
    let mut filters = std::env::args().skip(1).filter(|word| !word.starts_with('-')).peekable();
    filters.peek().is_none() || filters.any(|filter| case.contains(&filter))
}

/// Prints each figure beside its target. With `--check`, a miss makes the exit status 1.
#[derive(Default)]
pub struct Targets {
    missed: usize,
}

impl Targets {
    pub fn at_least(&mut self, what: &str, figure: f64, target: f64) {
        self.judge(what, figure, format!("at least {target}"), figure >= target);
    }

    pub fn at_most(&mut self, what: &str, figure: f64, target: f64) {
        self.judge(what, figure, format!("at most {target}"), figure <= target);
    }

    fn judge(&mut self, what: &str, figure: f64, target: String, met: bool) {
        self.missed += usize::from(!met);
        println!("{} {what}: {figure:.2} ({target})", if met { "  ok  " } else { "MISSED" });
    }

    pub fn finish(self) -> ExitCode {
        let checking = std::env::args().any(|word| word == "--check");
        if checking && self.missed > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}
