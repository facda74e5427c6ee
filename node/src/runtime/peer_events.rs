//! Events for changes in a node's peers, and the channel that carries them to the application.

use std::{
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use rootcast_engine::{self as engine, PeerChange};
use tokio::sync::broadcast;
use tokio_stream::wrappers::{BroadcastStream, errors::BroadcastStreamRecvError};

use crate::NodeId;

/// How many events a listener may fall behind by.
const BACKLOG: usize = 1024;

/// A change in one peer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerEvent {
    peer: NodeId,
    name: Option<Arc<str>>,
    kind: PeerEventKind,
    missed: u64,
}

impl PeerEvent {
    /// The peer that changed.
    pub fn peer(&self) -> NodeId {
        self.peer
    }

    /// Its [name](crate::Builder::name), if that is known.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// What happened to it.
    pub fn kind(&self) -> PeerEventKind {
        self.kind
    }

    /// How many events just before this one were dropped because the listener fell behind. If any
    /// were, [`Node::peers`](crate::Node::peers) has the present state.
    pub fn missed(&self) -> u64 {
        self.missed
    }
}

/// What happened to a peer. It is displayed as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PeerEventKind {
    /// It answered for the first time.
    Joined,
    /// It stopped answering, or restarted.
    Doomed,
    /// It answered again after being doomed or killed.
    Pardoned,
    /// It was declared dead.
    Killed,
    /// It left the cluster in an orderly way.
    Left,
}

impl fmt::Display for PeerEventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Joined => "joined",
            Self::Doomed => "doomed",
            Self::Pardoned => "pardoned",
            Self::Killed => "killed",
            Self::Left => "left",
        })
    }
}

/// The changes in the peers that a node has links with, which are not all the nodes of a large cluster.
///
/// A listener never slows the node. One that falls more than 1,024 events behind loses the oldest,
/// and [`PeerEvent::missed`] says how many.
#[derive(Debug)]
#[must_use = "a stream does nothing unless it is read"]
pub struct PeerEvents {
    events: BroadcastStream<PeerEvent>,
    missed: u64,
}

impl PeerEvents {
    /// Waits for the next event. `None` means that the node has stopped.
    ///
    /// Cancel-safe: a cancelled call takes no event.
    pub async fn next(&mut self) -> Option<PeerEvent> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl Stream for PeerEvents {
    type Item = PeerEvent;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<PeerEvent>> {
        loop {
            match ready!(Pin::new(&mut self.events).poll_next(cx)) {
                Some(Ok(event)) => {
                    let missed = std::mem::take(&mut self.missed);
                    return Poll::Ready(Some(PeerEvent { missed, ..event }));
                }
                Some(Err(BroadcastStreamRecvError::Lagged(count))) => self.missed += count,
                None => return Poll::Ready(None),
            }
        }
    }
}

/// The sending side of all of a node's [`PeerEvents`].
pub(crate) struct PeerListeners {
    sender: Option<broadcast::Sender<PeerEvent>>,
    /// Listens from before the join, until the application asks for its first listener.
    first: Option<broadcast::Receiver<PeerEvent>>,
}

impl Default for PeerListeners {
    fn default() -> Self {
        let (sender, first) = broadcast::channel(BACKLOG);
        Self { sender: Some(sender), first: Some(first) }
    }
}

impl PeerListeners {
    pub(crate) fn listen(&mut self) -> PeerEvents {
        let receiver = self.first.take().or_else(|| Some(self.sender.as_ref()?.subscribe()));
        let ended = || broadcast::channel(1).1;
        PeerEvents { events: receiver.unwrap_or_else(ended).into(), missed: 0 }
    }

    pub(crate) fn notify(&self, peer: engine::NodeId, name: Option<Arc<str>>, change: PeerChange) {
        let kind = match change {
            PeerChange::Joined => PeerEventKind::Joined,
            PeerChange::Doomed => PeerEventKind::Doomed,
            PeerChange::Pardoned => PeerEventKind::Pardoned,
            PeerChange::Killed => PeerEventKind::Killed,
            PeerChange::Left => PeerEventKind::Left,
        };
        tracing::debug!(%peer, name = name.as_deref(), "peer {kind}");
        if let Some(sender) = &self.sender {
            // It fails only when nobody listens.
            sender.send(PeerEvent { peer: NodeId(peer), name, kind, missed: 0 }).ok();
        }
    }

    /// Ends every listener after what it has yet to read.
    pub(crate) fn end(&mut self) {
        self.sender = None;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;

    use super::*;

    #[tokio::test]
    async fn a_listener_that_falls_behind_is_told_how_many_events_it_missed() {
        let mut listeners = PeerListeners::default();
        for n in 0..BACKLOG + 5 {
            listeners.notify(engine::NodeId::new(n as u128), None, PeerChange::Joined);
        }
        listeners.end();

        let events: Vec<_> = listeners.listen().collect().await;
        assert_eq!(events.len(), BACKLOG);
        assert_eq!((events[0].peer().0.bits(), events[0].missed()), (5, 5));
        assert_eq!(events[1].missed(), 0);
        assert_eq!(listeners.listen().next().await, None);
    }
}
