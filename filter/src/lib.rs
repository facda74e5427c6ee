//! Which messages a subscription wants: topic patterns, and the index that matches them. It has no
//! I/O, and knows nothing of trees or streams.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

mod pattern;
mod patterns;

pub use pattern::{MisplacedWildcard, Pattern};
pub use patterns::Patterns;
