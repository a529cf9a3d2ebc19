//! The engine's handle, rewards and error reporting.

mod background_errors;
mod callback_limit;
mod debug_menu;
mod error_reports;
mod handle;
mod resets;
mod rewards;
