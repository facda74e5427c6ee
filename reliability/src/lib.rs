//! What turns frames that get lost, repeated and overtaken into delivery that is exactly once and
//! in order. It does no I/O, and does not know how peers are chosen.
//!
//! - [`link`] carries control messages to one peer in order, and dooms, kills and pardons it.
//! - [`flow`] passes one publisher's numbered messages on, and merges the acks that come back.
//! - [`publisher`] is where flows begin: retention, back-pressure and receipts.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

mod cause;
mod counters;
pub mod flow;
mod ids;
pub mod link;
pub mod publisher;

pub use cause::IncompleteCause;
pub use counters::Counters;
pub use ids::{Epoch, FeedId, FlowId, MessageId, MessageNumber, Revision, Seq, SubscriptionId};
