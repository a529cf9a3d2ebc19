//! The bus, readers, payloads and batches.

mod batches;
mod bus;
mod indices;
mod payloads;
mod plans;
mod readers;
