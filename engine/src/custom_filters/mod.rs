//! Live filters, and the replication of those that are custom or have a trigger.
//!
//! The [`Engine`](crate::Engine) cannot run the application's code, so it carries such a filter to
//! publishers as opaque rules. Two state machines stand beside it. A driver calls them outside the
//! engine's lock, since they call that code:
//!
//! - A subscriber's [`FilterDefinition`] turns edits into rules, and has the last word on each
//!   message that is read.
//! - A publisher's [`PublisherFilters`] rebuilds the filters from the rules. It runs them to save
//!   bandwidth, and runs the triggers.
//!
//! A trigger's edit travels to the subscriber in the message that caused it, as a numbered
//! [`TriggerResult`]. The subscriber applies it, and acknowledges the number in its next rules.
//! That message may be lost in a gap, so until then the publisher's later messages ask for the
//! acknowledgement too.

mod code;
mod definition;
mod dormant;
mod encoder;
mod evaluator;
mod filter_groups;
mod publisher;
mod replica;
#[cfg(test)]
mod tests;
mod wire;

pub use code::{
    CodeRegistry, FilterCode, IndexCode, Replacement, SharedFilter, TriggerCode, TriggerRun,
};
pub use definition::{EditError, EditStep, FilterDefinition, ValuesOp};
pub use evaluator::FilterInput;
pub use publisher::PublisherFilters;
pub use rootcast_filter::Truth;
pub use wire::{NamedParameters, TriggerEdit, TriggerResult};
