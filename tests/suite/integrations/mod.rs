//! Integrations that need no feature flag.

mod platform;
