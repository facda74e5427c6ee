//! The few words that all of rootcast's protocol crates share: who a node is, and what time it is.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

mod id;
mod rare;
mod room;
mod time;

pub use id::{Contact, Incarnation, NodeId, ParseNodeIdError};
pub use rare::{Rare, RarePaths};
pub use time::{Age, Alarm, Alarms, Time, earliest};
