//! Rule evaluation.
//!
//! A rule compiles to a tree of [`RuleNode`]s, and a player has a [`RuleState`] for it. `node.rs`
//! handles the guards. A file in `kinds/` has one kind's state, step, migration, merge and detail.

mod compile;
mod kinds;
mod node;
mod record;
mod saved;
mod state;
mod state_rule;
mod step;

pub(crate) use compile::{Leaf, compile, compile_stat};
pub(crate) use kinds::{Counter, ROUNDING, add};
pub(crate) use node::{CountPath, CountVisitor, MergeContext, RuleNode};
pub(crate) use record::RuleRecord;
pub(crate) use saved::SavedRule;
pub use state::Detail;
pub(crate) use state::RuleState;
pub(crate) use state_rule::{SelectorUse, StateRule, StateSubject, StateView};
pub(crate) use step::{Dates, EntryIndex, Expiry, GuardFired, Match, Step, StepChange};
