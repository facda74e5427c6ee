//! Direct messages, and the inbox where they wait.
//!
//! A node has one inbox however many streams read it. Messages leave it one at a time, so a stream
//! that is dropped takes none with it.

use std::{
    collections::VecDeque,
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_core::Stream;
use rootcast_engine::{Delivery, Record, SubscriptionId};
use tokio::{
    sync::{Notify, futures::OwnedNotified},
    task::coop,
};

use crate::{
    MessageId, NodeId,
    state::{Shared, State},
};

/// A message that was sent to this node alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirectMessage {
    id: MessageId,
    payload: Bytes,
}

impl DirectMessage {
    /// The node that sent it.
    pub fn from(&self) -> NodeId {
        NodeId(self.id.0.publisher)
    }

    /// The payload.
    pub fn payload(&self) -> &Bytes {
        &self.payload
    }

    /// Its id.
    pub fn id(&self) -> MessageId {
        self.id
    }
}

/// The messages sent to this node, each once and in its sender's order.
///
/// All such streams of a node share one inbox, and each message goes to one of them.
pub struct DirectMessages {
    shared: Arc<Shared>,
    arrival: Option<Pin<Box<OwnedNotified>>>,
}

impl DirectMessages {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, arrival: None }
    }

    /// Waits for the next message. `None` means that the node has stopped and its inbox is empty.
    ///
    /// Cancel-safe: a cancelled call takes no message.
    pub async fn next(&mut self) -> Option<DirectMessage> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// The next message, if one has already arrived.
    pub fn try_next(&mut self) -> Option<DirectMessage> {
        take_message(&mut self.shared.lock())
    }
}

impl Stream for DirectMessages {
    type Item = DirectMessage;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<DirectMessage>> {
        let budget = ready!(coop::poll_proceed(cx));
        let Self { shared, arrival } = self.get_mut();
        let mut state = shared.lock();
        loop {
            let message = take_message(&mut state);
            if message.is_some() || state.inbox.ended {
                budget.made_progress();
                return Poll::Ready(message);
            }
            let notified = || Box::pin(state.inbox.arrivals.clone().notified_owned());
            ready!(arrival.get_or_insert_with(notified).as_mut().poll(cx));
            *arrival = None;
        }
    }
}

impl fmt::Debug for DirectMessages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DirectMessages").finish_non_exhaustive()
    }
}

fn take_message(state: &mut State) -> Option<DirectMessage> {
    loop {
        let delivery = state.inbox.deliveries.front_mut()?;
        let message = delivery.next();
        let mut credit = 0;
        if delivery.len() == 0 {
            credit = delivery.cost();
            state.inbox.deliveries.pop_front();
        }
        state.input(|engine, now| engine.consumed(now, SubscriptionId::INBOX, credit));
        if let Some(Record { id, payload, .. }) = message {
            return Some(DirectMessage { id: MessageId(id), payload });
        }
    }
}

/// The direct messages that have not been read. The engine bounds it by credit.
#[derive(Default)]
pub(crate) struct Inbox {
    deliveries: VecDeque<Delivery>,
    arrivals: Arc<Notify>,
    ended: bool,
}

impl Inbox {
    pub(crate) fn push(&mut self, delivery: Delivery) {
        self.deliveries.push_back(delivery);
        self.arrivals.notify_waiters();
    }

    /// Ends every stream after what is queued.
    pub(crate) fn end(&mut self) {
        self.ended = true;
        self.arrivals.notify_waiters();
    }
}
