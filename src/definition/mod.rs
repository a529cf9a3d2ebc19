//! Achievement and stat definitions: the data model, parsing and validation.
//!
//! `parse` reads a file into a tree, expands its families and decodes each entry into the types of
//! `model`. `validate` checks the whole list. Both report `RawDiagnostic`s, which the source map
//! converts to `Fault`s with a file and a position.

mod diagnostic;
mod model;
mod parse;
#[cfg(feature = "schema")]
mod schema;
mod validate;

pub use diagnostic::{DefinitionError, Fault, Position};
pub(crate) use diagnostic::{
    DiagnosticSubject, FieldLocation, LONG_WORD_BYTES, LocationSegment, OwnedLocation,
    RawDiagnostic, RawDiagnostics, find_closest_match, quote_truncated,
};
pub use model::achievement::{Available, Definition, Repeat, Reward, Scope};
pub(crate) use model::extract_shareable_counter;
pub use model::family::Family;
pub use model::filter::Test;
pub(crate) use model::filter::{Bound, Operator};
pub(crate) use model::fingerprint::{fingerprint_steps, fingerprint_without_counts};
pub(crate) use model::formula::{CalendarValue, Formula, Operation};
pub(crate) use model::grammar::Measure;
pub use model::pool::Pool;
pub use model::rule::{Condition, Number, Rule};
pub(crate) use model::selector::AchievementSet;
pub use model::selector::Selector;
pub use model::stat::Stat;
pub(crate) use model::traversal::{PathRole, PathUse, RuleVariant, RuleVisit};
pub use model::{Definitions, IntoDefinitions};
pub(crate) use parse::Documents;
pub(crate) use validate::{DefinitionLookup, validate};
