//! What a node knows of its peers, and the bar that keeps one out.

use std::{net::SocketAddr, time::Duration};

use rootcast_engine::{self as engine, PeerInfo};

use crate::{Node, NodeId};

impl Node {
    /// Whether this node has a link with `peer` and has not killed it; a doomed peer still counts
    /// as alive. Nodes have links with only some of a large cluster, so `false` is no proof of death.
    pub fn is_alive(&self, peer: NodeId) -> bool {
        let state = self.0.shared.lock();
        !state.phase.is_over() && (peer == self.id() || state.is_alive(peer.0))
    }

    /// Bars a peer from this node until [`unbar`](Self::unbar): it counts as killed here, its
    /// connections are refused, and sends to it fail at once. The id need not be known yet, and this
    /// node's own is ignored.
    ///
    /// The bar is this node's alone, and only between the two. To put a member out of the cluster,
    /// bar it at every member: topics that are rooted at it do not work for a node that bars it
    /// while others do not.
    pub fn bar(&self, peer: NodeId) {
        self.0.shared.lock().input(|engine, now| engine.kill(now, peer.0));
    }

    /// Lifts the [bar](Self::bar) on a peer, which then comes back by itself and is pardoned.
    pub fn unbar(&self, peer: NodeId) {
        self.0.shared.lock().input(|engine, now| engine.pardon(now, peer.0));
    }

    /// The peers that this node has links with now. Those that were killed or left are not listed.
    pub fn peers(&self) -> Vec<Peer> {
        let state = self.0.shared.lock();
        let peers = if state.phase.is_over() { Vec::new() } else { state.engine.peers() };
        peers.into_iter().filter_map(Peer::new).collect()
    }
}

/// A node that this one has a link with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    id: NodeId,
    addr: Option<SocketAddr>,
    state: PeerState,
    round_trip: Option<Duration>,
}

impl Peer {
    pub(crate) fn new(info: PeerInfo) -> Option<Self> {
        let state = match info.state {
            engine::PeerState::Alive => PeerState::Alive,
            engine::PeerState::Doomed => PeerState::Doomed,
            engine::PeerState::Killed => return None,
        };
        let PeerInfo { contact, round_trip, .. } = info;
        Some(Self { id: NodeId(contact.id), addr: contact.addr, state, round_trip })
    }

    /// Its id.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// Where it listens, or `None` for a guest.
    pub fn addr(&self) -> Option<SocketAddr> {
        self.addr
    }

    /// Whether it answers.
    pub fn state(&self) -> PeerState {
        self.state
    }

    /// The round-trip time, once it has been measured.
    pub fn round_trip(&self) -> Option<Duration> {
        self.round_trip
    }
}

/// Whether a peer answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PeerState {
    /// It answers.
    Alive,
    /// It has stopped answering and is routed around, but still counts as alive.
    Doomed,
}
