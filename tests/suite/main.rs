//! The library's tests, through its public API. They are one binary, which links faster than many.
//!
//! The directories mirror `src`. `guarantees`, `properties`, `fuzz` and `stress` span all of them.

mod definition;
mod engine;
#[path = "../error_hook/mod.rs"]
mod error_hook;
mod events;
mod fuzz;
mod guarantees;
mod integrations;
mod persist;
mod properties;
mod rules;
mod save;
mod store;
mod stress;
mod support;
mod tools;
