//! A headless achievement engine for games.
//!
//! Its goals, in order: never lose or invent what a player earned; let a game's whole list be data;
//! never stall a frame; be plain to use from any loop, thread or UI.
//!
//! ```
//! use laurels::{Achievements, Definition, Rule, json};
//!
//! let two_gems = Rule::event("item:added").filter("item", "gem").count(2);
//! let achievements = Achievements::builder()
//!     .definitions([Definition::new("jeweller").trigger(two_gems)])
//!     .build()?;
//! let _toasts = achievements.on_unlock(|unlocked| println!("Unlocked {}", unlocked.title()));
//!
//! for item in ["gem", "stick", "gem"] {
//!     achievements.events().emit("item:added", &json!({ "item": item }));
//! }
//! assert!(achievements.is_unlocked("jeweller"));
//! # Ok::<(), laurels::BuildError>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | learn how game code uses the engine | the [`guide`] |
//! | define achievements | [`Definitions`], or [`Definition`] and [`Rule`] |
//! | keep lifetime numbers | [`Stat`], [`StatEntry`] |
//! | rotate daily challenges | [`Pool`], [`PoolEntry`] |
//! | set up an engine | [`Builder`], [`Achievements`] |
//! | tell it what happens | [`Events`], [`Event`], [`Reader`] |
//! | draw it | [`Snapshot`], [`Row`], [`store::StoreView`] |
//! | pay rewards | [`Effects`] |
//! | save, and merge two devices' saves | [`Persist`], [`SaveData`] |
//!
//! The rest of the manual is in the package's
//! [`docs` folder](https://docs.rs/crate/laurels/latest/source/docs/).

#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "tools"), allow(dead_code, unused_imports, reason = "for `tools`"))]

mod catalog;
mod definition;
mod effects;
mod engine;
mod events;
#[cfg(feature = "fluent")]
pub mod fluent;
mod integrations;
#[cfg(feature = "tools")]
mod journal;
pub mod limits;
mod payload;
mod persist;
mod reducer;
mod rules;
mod save;
mod state;
pub mod store;
mod time;
#[cfg(feature = "tools")]
pub mod tools;
mod util;

pub use catalog::Catalog;
pub use definition::{
    Available, Condition, Definition, DefinitionError, Definitions, Family, Fault, IntoDefinitions,
    Number, Pool, Position, Repeat, Reward, Rule, Scope, Selector, Stat, Test,
};
pub use effects::{Effects, OwedReward};
#[cfg(feature = "tools")]
pub use engine::Recording;
pub use engine::{Achievements, BuildError, Builder, WeakAchievements};
pub use events::{BY_VARIANT, Batch, BorrowedEvent, Event, Events, Reader};
#[cfg(feature = "bevy")]
pub use integrations::bevy;
pub use integrations::platform;
#[cfg(feature = "redis")]
pub use integrations::redis::RedisStorage;
#[cfg(feature = "steam")]
pub use integrations::steam;
#[cfg(feature = "web")]
pub use integrations::web::LocalStorage;
#[cfg(not(target_family = "wasm"))]
pub use persist::FileStorage;
pub use persist::{Flusher, LocalCopies, LocalCopy, MemoryStorage, Persist, RecoveryLog, Storage};
pub use rules::Detail;
pub use save::SaveData;
#[doc(no_inline)]
pub use serde_json::{Value, json};
pub use state::{
    Argument, DetailedSnapshot, Entry, Milestone, Milestones, PoolEntry, Progress, ProgressChange,
    Restriction, Row, Snapshot, StatEntry, StatRow, Totals, Unlocked,
};
pub use time::{Date, Weekday};
pub use util::{BoxError, Problem, SaveError, StorageError, Subscription};

// The first definition of a link counts, so these replace the guide's own relative ones.
/// How game code uses the engine: events, the UI, rewards, threads and errors.
///
/// [ui]: https://docs.rs/crate/laurels/latest/source/docs/ui.md
/// [rules]: https://docs.rs/crate/laurels/latest/source/docs/rules.md
/// [stats]: https://docs.rs/crate/laurels/latest/source/docs/stats.md
/// [calendar]: https://docs.rs/crate/laurels/latest/source/docs/calendar.md
/// [saves]: https://docs.rs/crate/laurels/latest/source/docs/saves.md
///
#[doc = include_str!("../docs/guide.md")]
#[cfg(any(doc, doctest))]
pub mod guide {}

/// Has the manual's Rust code run as doctests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/ui.md")]
#[doc = include_str!("../docs/store.md")]
#[doc = include_str!("../docs/stats.md")]
#[doc = include_str!("../docs/calendar.md")]
#[doc = include_str!("../docs/saves.md")]
#[doc = include_str!("../docs/merging.md")]
#[doc = include_str!("../docs/save-format.md")]
#[cfg_attr(feature = "tools", doc = include_str!("../docs/tools.md"))]
#[cfg_attr(feature = "fluent", doc = include_str!("../docs/translations.md"))]
#[cfg_attr(feature = "bevy", doc = include_str!("../docs/bevy.md"))]
#[cfg_attr(feature = "steam", doc = include_str!("../docs/platforms.md"))]
#[cfg_attr(feature = "web", doc = include_str!("../docs/browser.md"))]
#[cfg_attr(feature = "redis", doc = include_str!("../docs/server.md"))]
mod manual {}
