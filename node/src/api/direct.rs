//! Sending messages to one node, and reading those that were sent to this one.

use std::{
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_core::Stream;
use rootcast_engine::{DeliveredMessage, Refusal, SubscriptionId};
use tokio::{sync::futures::OwnedNotified, task::coop};

use super::node::Node;
use crate::{
    Error, MessageId, NodeId, PendingReceipt, ReceiptStatus,
    runtime::state::{NodeState, SharedNode},
};

impl Node {
    /// Sends a message to one node, member or guest, and returns once that node has it.
    ///
    /// After [`Error::Unconfirmed`] the message may have arrived. After any other error it has not.
    ///
    /// Not cancel-safe: the message of a cancelled call may still arrive, once and in order.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), rootcast::Error> {
    /// let member = rootcast::Node::builder().listen("127.0.0.1:0").start().await?;
    /// let address = member.local_addr().expect("a member listens");
    /// let guest = rootcast::Node::builder().join(address).start().await?;
    ///
    /// guest.send(member.id(), "hello").await?;
    /// let message = member.direct_messages().next().await.expect("the node runs");
    /// assert_eq!((message.sender(), &message.payload()[..]), (guest.id(), &b"hello"[..]));
    /// # guest.shutdown().await?;
    /// # member.shutdown().await
    /// # }
    /// ```
    pub async fn send(&self, peer: NodeId, payload: impl AsRef<[u8]>) -> Result<(), Error> {
        self.begin_send(peer, payload).await?.await
    }

    /// The first half of [`send`](Self::send): returns once the message is on its way, behind all sent
    /// to that node before. Await what it returns for the outcome, or drop that at no cost.
    ///
    /// Cancel-safe: a cancelled call has sent nothing.
    pub async fn begin_send(
        &self,
        peer: NodeId,
        payload: impl AsRef<[u8]>,
    ) -> Result<PendingSend, Error> {
        let payload = payload.as_ref();
        let accepted = self.inner.shared.until(|state| {
            match state.try_input(|engine, now| engine.send(now, peer.0, payload)) {
                Err(Refusal::Killed) => Some(Err(Error::PeerKilled { peer })),
                answer => {
                    Error::unless_full(answer.map(|number| state.pending_receipts.register(number)))
                }
            }
        });
        Ok(PendingSend { peer, receipt: accepted.await? })
    }

    /// The messages sent to this node, from its start. They wait in a bounded inbox until they are
    /// read, and senders wait while it is full.
    pub fn direct_messages(&self) -> DirectMessages {
        DirectMessages { shared: self.inner.shared.clone(), arrival: None }
    }
}

/// The outcome of a direct message that is on its way, as [`Node::send`] gives it.
///
/// Awaiting it is optional and cancel-safe; dropping it does not affect the message.
#[derive(Debug)]
pub struct PendingSend {
    peer: NodeId,
    receipt: PendingReceipt,
}

impl Future for PendingSend {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (peer, receipt) = (self.peer, ready!(Pin::new(&mut self.receipt).poll(cx)));
        Poll::Ready(match receipt.map(|receipt| receipt.status()) {
            Ok(ReceiptStatus::Complete) => Ok(()),
            Ok(ReceiptStatus::NoSubscribers) => Err(Error::NoSuchNode { peer }),
            Ok(ReceiptStatus::Incomplete) | Err(_) => Err(Error::Unconfirmed { peer }),
        })
    }
}

/// A message that was sent to this node alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirectMessage {
    id: MessageId,
    payload: Bytes,
}

impl DirectMessage {
    /// The node that sent it.
    pub fn sender(&self) -> NodeId {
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
#[must_use = "a stream does nothing unless it is read"]
pub struct DirectMessages {
    shared: Arc<SharedNode>,
    arrival: Option<Pin<Box<OwnedNotified>>>,
}

impl DirectMessages {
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
            if message.is_some() || state.phase.is_over() {
                budget.made_progress();
                return Poll::Ready(message);
            }
            let notified = || Box::pin(state.inbox.arrival());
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

fn take_message(state: &mut NodeState) -> Option<DirectMessage> {
    loop {
        let (message, credit) = state.inbox.pop()?;
        state.input(|engine, now| engine.consumed(now, SubscriptionId::INBOX, credit));
        if let Some(DeliveredMessage { id, payload, .. }) = message {
            return Some(DirectMessage { id: MessageId(id), payload });
        }
    }
}
