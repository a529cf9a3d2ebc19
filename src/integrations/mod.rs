//! Adapters for game engines, platforms and storage.

#[cfg(feature = "bevy")]
pub mod bevy;
pub mod platform;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "steam")]
pub mod steam;
#[cfg(feature = "web")]
pub mod web;
