//! The bus, typed events and per-frame readers.

mod batch;
mod bus;
mod envelope;
mod reader;
mod routes;

use serde::Serialize;

pub use batch::Batch;
pub use bus::Events;
pub(crate) use envelope::{Announcement, EventEnvelope};
pub use reader::Reader;
pub(crate) use routes::Sink;

/// One of the game's own types, sent as an event.
///
/// Its serialised fields are the payload that rules read. To listen for it or read it, derive
/// `Deserialize` too, so that an event emitted by name can become one. A type that borrows is a
/// [`BorrowedEvent`].
///
/// ```
/// use laurels::Event;
///
/// #[derive(serde::Serialize)]
/// struct PlayerMoved {
///     distance: f32,
/// }
///
/// impl Event for PlayerMoved {
///     const NAME: &str = "player:moved";
/// }
/// ```
pub trait Event: Serialize + 'static {
    /// The name that definitions use, or [`BY_VARIANT`].
    const NAME: &'static str;
}

/// As [`Event`], for a type that borrows. Send it with
/// [`send_borrowed`](crate::Events::send_borrowed).
///
/// Listeners and readers get it as they get an event that was emitted by name.
///
/// ```
/// #[derive(serde::Serialize)]
/// struct Kill<'a> {
///     kind: &'a str,
/// }
///
/// impl laurels::BorrowedEvent for Kill<'_> {
///     const NAME: &'static str = "enemy:killed";
/// }
///
/// let kind = String::from("rat");
/// laurels::Events::new().send_borrowed(&Kill { kind: &kind });
/// ```
pub trait BorrowedEvent: Serialize {
    /// The name that definitions use, or [`BY_VARIANT`].
    const NAME: &'static str;
}

/// The [`Event::NAME`] of an enum whose variants are separate events.
///
/// Each is named as serde names the variant, and its payload is the variant's content. The enum
/// must not have `#[serde(tag)]` or `#[serde(untagged)]`.
///
/// ```
/// #[derive(serde::Serialize)]
/// enum GameEvent {
///     #[serde(rename = "enemy:killed")]
///     Killed { kind: String },
///     #[serde(rename = "run:started")]
///     RunStarted,
/// }
///
/// impl laurels::Event for GameEvent {
///     const NAME: &str = laurels::BY_VARIANT;
/// }
/// ```
pub const BY_VARIANT: &str = "";
