//! One player on several devices, each with a real directory: syncs, crashes and wrong clocks.

mod clocks;
mod device;
mod format_2;
mod laws;
mod patches;
mod resets;
mod rewards;
mod simulation;
mod storage;
