//! The basic types that all of rootcast's crates share: node ids, time, and the quoting of bad input.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

pub mod bounded;
mod capacity;
mod excerpt;
mod id;
mod invariant;
mod rare;
mod time;

pub use excerpt::{abridge, excerpt, is_control};
pub use id::{Contact, Incarnation, NodeId, ParseNodeIdError};
pub use rare::{Rare, RarePaths};
pub use time::{Age, Alarm, Alarms, Time, earliest};

/// The longest name of a store, a stream or a consumer, in bytes.
pub const MAX_STORE_NAME: usize = 128;
