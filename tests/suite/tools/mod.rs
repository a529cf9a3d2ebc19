//! `laurels::tools`.

mod check_and_replay;
mod check_since;
mod explain;
#[cfg(feature = "schema")]
mod game_types;
mod lints;
mod playtest;
mod pools_and_seasons;
#[cfg(feature = "cli")]
mod show;
