//! The application's code, as a driver supplies it. `C` is a message's content in the form that
//! this code reads. The driver catches the code's panics, and reports each as `None`.

use std::{any::Any, sync::Arc};

use bytes::Bytes;

use super::wire::{NamedParameters, TriggerEdit};
use crate::{Envelope, NodeId, Pattern};

/// The code that a publisher has registered. `None` means that it cannot run what is named.
pub trait CodeRegistry<C>: Send {
    /// Builds a custom filter.
    fn filter(&self, named: &NamedParameters) -> Option<SharedFilter<C>>;
    /// Builds an empty index for the custom filters of this name.
    fn index(&self, name: &str) -> Option<Box<dyn IndexCode<C>>>;
    /// Builds a trigger.
    fn trigger(&self, named: &NamedParameters) -> Option<TriggerCode<C>>;
    /// Whether any trigger is registered.
    fn has_triggers(&self) -> bool;
}

/// A custom filter with its parameters. It is immutable: an update makes another.
pub trait FilterCode<C>: Any + Send + Sync {
    /// What a [`CodeRegistry`] builds it from.
    fn named(&self) -> &NamedParameters;
    /// The name of the grammar of its parameters.
    fn grammar(&self) -> &'static str;
    /// The topics that it cares about, sorted. An empty list means all topics.
    fn topics(&self) -> &[Pattern];
    /// Whether a message passes.
    fn matches(&self, topic: &str, content: &C) -> Option<bool>;
    /// The filter after an encoded update, or why the update is refused.
    fn updated(&self, update: &[u8]) -> Result<SharedFilter<C>, String>;
}

/// A custom filter of any type.
pub type SharedFilter<C> = Arc<dyn FilterCode<C>>;

/// An index over the custom filters of one name.
pub trait IndexCode<C>: Send {
    /// Inserts or removes a filter.
    fn set(&mut self, key: u64, filter: &SharedFilter<C>, is_present: bool) -> Option<()>;
    /// The keys of all filters that match a message, and perhaps of others.
    fn candidates(&self, topic: &str, content: &C) -> Option<Vec<u64>>;
}

/// A trigger with its parameters. It returns the run with its outputs filled in.
pub type TriggerCode<C> = Box<dyn Fn(TriggerRun<'_, C>) -> Option<TriggerRun<'_, C>> + Send>;

/// The inputs and outputs of one run of a trigger.
pub struct TriggerRun<'a, C> {
    /// The message's topic.
    pub topic: &'a str,
    /// The message, as earlier triggers left it.
    pub content: &'a C,
    /// The node whose subscription named the trigger.
    pub subscriber: NodeId,
    /// A copy of that subscription's custom filter.
    pub custom: Option<SharedFilter<C>>,
    /// Output: what to send in place of the message.
    pub replacement: Option<Replacement<C>>,
    /// Output: the edits of the subscription's filter.
    pub edits: Vec<TriggerEdit>,
}

/// A message that a trigger has made.
pub struct Replacement<C> {
    /// As the application's code reads it.
    pub content: C,
    /// The same content's envelope.
    pub envelope: Envelope,
    /// The same content's payload.
    pub payload: Bytes,
}
