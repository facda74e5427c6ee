//! What a subscription yields.

use std::{fmt, ops::Deref};

use bytes::Bytes;
use rootcast_engine::{self as engine, Pattern, Topic};

use crate::{Content, MessageId, NodeId, runtime::response_handle::ResponseHandle};

/// One item of a [`Subscription`](crate::Subscription).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The next message of one publisher.
    Message(Message),
    /// Messages that can no longer be delivered. It comes before any later message of their
    /// publisher.
    Gap(Gap),
    /// The subscription has lost contact with its topic's tree. Nothing is known to be lost yet.
    Detached,
    /// The subscription is in contact again. What it missed follows, or a [`Gap`] for it.
    Attached,
}

/// A message that has arrived. It dereferences to its [`Content`], which has its payload and headers.
#[derive(Clone, PartialEq, Eq)]
pub struct Message {
    pub(crate) topic: Topic,
    /// `None` if the subscription is to this topic alone.
    pub(crate) pattern: Option<Pattern>,
    pub(crate) id: MessageId,
    pub(crate) content: Content,
    /// Set if the message is a request, or came through a queue group.
    pub(crate) response_handle: Option<ResponseHandle>,
}

impl Message {
    /// The topic that it was published on.
    pub fn topic(&self) -> &str {
        self.topic.as_str()
    }

    /// The first of the subscription's patterns that the topic matches.
    pub fn pattern(&self) -> &str {
        self.pattern.as_ref().map_or(self.topic(), Pattern::as_str)
    }

    /// Its [payload](Content::payload).
    pub fn payload(&self) -> &Bytes {
        self.content.payload()
    }

    /// Its payload and headers, which can be published again as they are.
    pub fn content(&self) -> &Content {
        &self.content
    }

    /// The node that published it.
    pub fn publisher(&self) -> NodeId {
        NodeId(self.id.0.publisher)
    }

    /// Its id.
    pub fn id(&self) -> MessageId {
        self.id
    }

    /// Whether another worker of the [queue group](crate::Interest::queue) had it first, and may
    /// have acted on it.
    pub fn is_redelivered(&self) -> bool {
        self.response_handle.as_ref().is_some_and(ResponseHandle::is_redelivered)
    }

    /// Tells the publisher that this worker of a [queue group](crate::Interest::queue) is done with
    /// the message. If it and its clones are dropped unconfirmed, it goes to another worker.
    ///
    /// For any other message, and the second time, this does nothing.
    pub fn confirm(&self) {
        self.response_handle.iter().for_each(ResponseHandle::confirm);
    }

    /// In place of [`confirm`](Self::confirm): gives the message to another worker of its group, as if
    /// this one were lost. In a handler, a message that is handed back is not confirmed on return.
    pub fn hand_back(&self) {
        self.response_handle.iter().for_each(ResponseHandle::hand_back);
    }

    /// As [`hand_back`](Self::hand_back), except that this worker may get the message again once every
    /// worker of the group has failed at it. The publisher gives it up after eight failures. It
    /// comes back at once, so a worker that wants a pause makes it before its next read.
    pub fn retry(&self) {
        self.response_handle.iter().for_each(ResponseHandle::retry);
    }
}

impl Deref for Message {
    type Target = Content;

    fn deref(&self) -> &Content {
        &self.content
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("topic", &self.topic())
            .field("id", &self.id)
            .field("content", &self.content)
            .finish_non_exhaustive()
    }
}

/// A hole in a subscription.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    publisher: Option<NodeId>,
    missed: Option<u64>,
}

impl Gap {
    pub(crate) fn new(gap: engine::Gap) -> Self {
        Self { publisher: gap.publisher.map(NodeId), missed: gap.missed }
    }

    /// Whose messages are missing, or `None` if they could be anyone's.
    pub fn publisher(&self) -> Option<NodeId> {
        self.publisher
    }

    /// How many are missing, or `None` if that is unknown. It may then be none at all.
    pub fn missed(&self) -> Option<u64> {
        self.missed
    }
}
