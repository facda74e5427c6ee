//! Custom filters and their indexes: the application's traits, and their adapters to the engine's.

use std::{any::Any, collections::BTreeSet, fmt::Display, marker::PhantomData, sync::Arc};

use rootcast_engine::{
    Pattern, Settings,
    custom_filters::{FilterCode, IndexCode, NamedParameters, SharedFilter},
    excerpt,
};
use serde::{Serialize, de::DeserializeOwned};

use super::parameters::{decode, encode};
use crate::{BoxError, Content, support::panics::catch_panic};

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

    /// What [`Edit::update`](crate::Edit::update) and [`Firing::update`](crate::Firing::update)
    /// take; `()` if it has no updates.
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

struct TypedFilter<F> {
    filter: F,
    named: NamedParameters,
    topics: Vec<Pattern>,
}

/// Erases the type of the filter that `make` returns. An error or a panic becomes a reason.
pub(super) fn erase<F: CustomFilter>(
    name: &str,
    make: impl FnOnce() -> Result<F, BoxError>,
) -> Result<SharedFilter<Content>, String> {
    let build = || -> Result<SharedFilter<Content>, BoxError> {
        let (filter, settings) = (make()?, Settings::lan());
        let named = NamedParameters { name: name.into(), parameters: encode(&filter)? };
        let topics = filter.topics().into_iter().map(|text| settings.pattern(&text));
        let topics = Vec::from_iter(topics.collect::<Result<BTreeSet<_>, _>>()?);
        Ok(Arc::new(TypedFilter { filter, named, topics }))
    };
    let built = catch_panic("a custom filter", build).unwrap_or_else(|| Err("it panicked".into()));
    built.map_err(|cause| describe_failure(name, cause))
}

pub(super) fn describe_failure(name: &str, cause: impl Display) -> String {
    format!("the custom filter \"{}\": {cause}", excerpt(name))
}

pub(crate) fn downcast<F: CustomFilter>(filter: &SharedFilter<Content>) -> Option<&F> {
    (&**filter as &dyn Any).downcast_ref().map(|typed: &TypedFilter<F>| &typed.filter)
}

impl<F: CustomFilter> FilterCode<Content> for TypedFilter<F> {
    fn named(&self) -> &NamedParameters {
        &self.named
    }

    fn grammar(&self) -> &'static str {
        F::GRAMMAR
    }

    fn topics(&self) -> &[Pattern] {
        &self.topics
    }

    fn matches(&self, topic: &str, content: &Content) -> Option<bool> {
        catch_panic("a custom filter", || self.filter.matches(topic, content))
    }

    fn updated(&self, update: &[u8]) -> Result<SharedFilter<Content>, String> {
        erase(&self.named.name, || {
            let mut filter = self.filter.clone();
            filter.update(decode(update)?)?;
            Ok(filter)
        })
    }
}

pub(super) struct TypedIndex<I, F>(pub(super) I, pub(super) PhantomData<F>);

impl<F: CustomFilter, I: FilterIndex<F>> IndexCode<Content> for TypedIndex<I, F> {
    fn set(&mut self, key: u64, filter: &SharedFilter<Content>, is_present: bool) -> Option<()> {
        let filter = downcast(filter)?;
        catch_panic("a filter's index", || match is_present {
            true => self.0.insert(key, filter),
            false => self.0.remove(key, filter),
        })
    }

    fn candidates(&self, topic: &str, content: &Content) -> Option<Vec<u64>> {
        catch_panic("a filter's index", || self.0.candidates(topic, content))
    }
}
