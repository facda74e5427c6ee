//! Triggers, and what one can do to the message that it is run on.

use std::{error::Error, fmt};

use rootcast_engine::custom_filters::{Replacement, SharedFilter, TriggerEdit, TriggerRun};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    filter::{CustomFilter, downcast},
    parameters::encode,
};
use crate::{Content, NodeId, Value, types::error::abridged};

/// Code that a subscription has its publishers run, on each message that passes its filter and
/// before that is sent. A value of the type is the parameters that the subscription gave.
///
/// It runs within `publish`, at publishers that have [registered](crate::Builder::trigger) it, and
/// must not call into the node. If the message has to wait for room it runs again, and only its last
/// run counts. A run that panics changes nothing. It cannot stop the delivery.
///
/// While its tree is being repaired, a trigger may miss a message, which is still delivered, or run
/// on one that an edit had just excluded. The same holds after a [`Gap`](crate::Gap): see [`Firing`].
///
/// ```
/// use rootcast::{Content, Event, Firing, Interest, Node, Trigger};
///
/// /// Whoever speaks to the subscriber is heard from then on.
/// #[derive(serde::Deserialize)]
/// struct Follow;
///
/// impl Trigger for Follow {
///     fn fire(&self, firing: &mut Firing<'_>) {
///         if let Some(speaker) = firing.content().subject().map(str::to_owned) {
///             firing.add_value("subject", speaker);
///         }
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), rootcast::Error> {
/// let node = Node::builder().listen("127.0.0.1:0").trigger::<Follow>("follow").start().await?;
/// let interest = Interest::new("talk").pass_addressed_to("ada").trigger("follow", &());
/// let mut talk = node.subscribe(interest).await?;
///
/// node.publish("talk", Content::new("hello").with_subject("bo").with_target("ada")).await?;
/// node.publish("talk", Content::new("nice day").with_subject("bo")).await?;
/// for text in ["hello", "nice day"] {
///     let Some(Event::Message(message)) = talk.next().await else { panic!("no message") };
///     assert_eq!(message.payload(), text);
/// }
/// # node.shutdown().await
/// # }
/// ```
pub trait Trigger: DeserializeOwned + Send + Sync + 'static {
    /// Runs on one message.
    fn fire(&self, firing: &mut Firing<'_>);
}

/// One run of a [`Trigger`].
///
/// A change to the filter takes effect at this publisher from its next message on, and at the
/// subscriber once it has read this message. A change that is invalid or exceeds a limit is logged
/// and ignored.
///
/// If the subscriber gets a [`Gap`](crate::Gap) in place of this message, the change is lost. The
/// subscriber still gets what its own filter passes, and the publisher undoes the change once the
/// subscriber has read a later message from it.
pub struct Firing<'a>(pub(super) TriggerRun<'a, Content>);

impl Firing<'_> {
    /// The topic of the message.
    pub fn topic(&self) -> &str {
        self.0.topic
    }

    /// The message, as the triggers before this one left it.
    pub fn content(&self) -> &Content {
        self.0.replacement.as_ref().map_or(self.0.content, |it| &it.content)
    }

    /// The node whose subscription named the trigger.
    pub fn subscriber(&self) -> NodeId {
        NodeId(self.0.subscriber)
    }

    /// The subscription's custom filter, if it is an `F`.
    pub fn custom_filter<F: CustomFilter>(&self) -> Option<&F> {
        downcast(self.0.custom.as_ref()?)
    }

    /// Changes the message for all who get it. Subscriptions whose triggers run on it get it
    /// whatever it becomes; other filters evaluate it as it is sent.
    pub fn replace(&mut self, content: Content) {
        match content.check().and_then(|()| content.envelope()) {
            Ok(envelope) => {
                let payload = content.payload().clone();
                self.0.replacement = Some(Replacement { content, envelope, payload });
            }
            Err(error) => tracing::warn!("a trigger's change to a message was left out: {error}"),
        }
    }

    /// Gives the subscription's custom filter one of [its updates](CustomFilter::Update).
    pub fn update(&mut self, update: &impl Serialize) {
        self.record_edit(|custom| {
            let custom = custom.as_mut().ok_or("only a custom filter takes updates")?;
            let update = encode(update)?;
            *custom = custom.updated(&update).map_err(|reason| abridged(&reason))?;
            Ok(TriggerEdit::Update(update))
        });
    }

    /// Adds to [the values of `field`](crate::Interest::pass_values) in the subscription's filter.
    pub fn add_value(&mut self, field: &str, value: impl Into<Value>) {
        self.set_value(field, &value.into(), true);
    }

    /// Takes one of the values of `field` out of the subscription's filter.
    pub fn remove_value(&mut self, field: &str, value: impl Into<Value>) {
        self.set_value(field, &value.into(), false);
    }

    fn set_value(&mut self, field: &str, value: &Value, is_present: bool) {
        self.record_edit(|custom| match custom {
            Some(_) => Err("a custom filter has no values".into()),
            None => TriggerEdit::value(field, value, is_present),
        });
    }

    fn record_edit(
        &mut self,
        make: impl FnOnce(&mut Option<SharedFilter<Content>>) -> Result<TriggerEdit, Box<dyn Error>>,
    ) {
        match make(&mut self.0.custom) {
            Ok(edit) => self.0.edits.push(edit),
            Err(error) => tracing::warn!("a trigger's change to its filter was left out: {error}"),
        }
    }
}

impl fmt::Debug for Firing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Firing").field("topic", &self.0.topic).finish_non_exhaustive()
    }
}
