//! Parsing and validation of definitions.

pub mod families;
mod fingerprints;
mod formulas;
mod language;
mod parsing;
mod pools_and_seasons;
