//! Save data: migrations, merges and slots.

mod merges;
mod migrations;
mod patches;
mod random_merges;
mod slots;
mod sync;
