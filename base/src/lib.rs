//! The few words that all of rootcast's crates share: who a node is, what time it is, and how bad input is quoted.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

pub mod bounded;
mod excerpt;
mod id;
mod rare;
mod room;
mod time;

pub use excerpt::excerpt;
pub use id::{Contact, Incarnation, NodeId, ParseNodeIdError};
pub use rare::{Rare, RarePaths};
pub use time::{Age, Alarm, Alarms, Time, earliest};
