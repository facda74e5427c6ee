//! The text that the command line and the gateway both read and write: JSON, headers and durations.
//!
//! This crate is internal to rootcast and may change in any release. The formats themselves are
//! stable, so a field keeps its name and meaning.

mod duration;
pub mod inspection;
pub mod json;
pub mod metadata;
pub mod streams;
pub mod usage;

pub use duration::{parse_duration, parse_wait};
