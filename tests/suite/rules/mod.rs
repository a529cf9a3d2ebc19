//! Evaluation of rules, stats and the calendar.

mod calendar;
mod conformance;
mod details;
mod disqualified;
mod formula_values;
mod keys;
mod kinds;
mod pools;
pub mod recipes;
mod repeats;
mod seasons;
mod selectors;
mod shared_matchers;
mod stats;
