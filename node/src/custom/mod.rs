//! Filters and triggers that are the application's own code. No code is sent over the network.
//!
//! The engine lets every message pass such a filter. The subscriber runs it as it reads, and a
//! publisher that has it registered runs it first, to save bandwidth.

mod filter_groups;
mod firing;
mod publisher_filters;
mod registry;
mod replica;
mod wire;

pub use firing::{Firing, Trigger};
pub(crate) use publisher_filters::PublisherFilters;
pub(crate) use registry::{ErasedFilter, Registry};
use serde::{Serialize, de::DeserializeOwned};
pub(crate) use wire::{
    EncodedParameters, NamedParameters, OpaqueRuleBody, TriggerEdit, TriggerHeader, TriggerResult,
    TriggerResultId, encode,
};

use crate::{BoxError, Content};

/// A filter that is Rust code. A value of the type is its parameters, which take at most 64 KiB.
///
/// [Register](crate::Builder::custom_filter) it at the subscriber, and at each publisher that should not
/// send what it rejects. It runs within `publish`, `request` and `next`, so it should be quick, and
/// must not call into the node. A panic rejects that message for that subscription.
///
/// ```
/// use rootcast::{BoxError, Content, CustomFilter, Edit, Event, Interest, Node};
///
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Near {
///     x: i64,
/// }
///
/// impl CustomFilter for Near {
///     const GRAMMAR: &'static str = "near-1";
///     type Update = i64;
///
///     fn matches(&self, _topic: &str, content: &Content) -> bool {
///         content.json::<i64>().is_ok_and(|x| x.abs_diff(self.x) <= 10)
///     }
///
///     fn update(&mut self, step: i64) -> Result<(), BoxError> {
///         self.x = self.x.checked_add(step).ok_or("off the map")?;
///         Ok(())
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), rootcast::Error> {
/// let node = Node::builder().listen("127.0.0.1:0").custom_filter::<Near>("near").start().await?;
/// let mut heard = node.subscribe(Interest::new("noise").custom_filter("near", &Near { x: 0 })).await?;
/// heard.live_filter().edit(Edit::new().update(&100)).await?;
///
/// node.publish("noise", "5").await?;
/// node.publish("noise", "105").await?;
/// let Some(Event::Message(message)) = heard.next().await else { panic!("no message") };
/// assert_eq!(message.payload(), "105");
/// # node.shutdown().await
/// # }
/// ```
pub trait CustomFilter: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The name of the grammar of its parameters, which [`Filter::grammar`](crate::Filter::grammar)
    /// tells. Change it whenever their meaning changes: a publisher whose filter of the same name has
    /// another grammar does not run it, and leaves it to the subscriber.
    const GRAMMAR: &'static str;

    /// What [`Edit::update`](crate::Edit::update) and [`Firing::update`] take; `()` if it has no updates.
    type Update: DeserializeOwned;

    /// Whether a message passes. Every node must give the same answer.
    fn matches(&self, topic: &str, content: &Content) -> bool;

    /// Changes the parameters. After an error they are as before, whatever it did to `self`. By
    /// default it refuses every update.
    fn update(&mut self, _update: Self::Update) -> Result<(), BoxError> {
        Err("it takes no updates".into())
    }

    /// The topics or patterns that it cares about; none means all. On other topics, it is run only
    /// on [universal](Content::universal) messages.
    fn topics(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Finds, among a publisher's many filters of one kind, those that may match a message: a grid for
/// regions of a map, say. [Register](crate::Builder::indexed_custom_filter) it with its filter.
///
/// If the index panics, all filters of its kind are evaluated from then on.
pub trait FilterIndex<F>: Default + Send + 'static {
    /// Inserts a filter under a new key. An update is a removal and an insertion.
    fn insert(&mut self, key: u64, filter: &F);

    /// Removes a filter that was inserted.
    fn remove(&mut self, key: u64, filter: &F);

    /// The keys of all filters that match the message, and perhaps of others.
    fn candidates(&self, topic: &str, content: &Content) -> Vec<u64>;
}
