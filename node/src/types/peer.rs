//! What a node knows of one peer.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use rootcast_engine::{self as engine, PeerInfo};

use super::id::NodeId;

/// A node that this one has a link with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    id: NodeId,
    name: Option<Arc<str>>,
    addr: Option<SocketAddr>,
    state: PeerState,
    round_trip: Option<Duration>,
}

impl Peer {
    pub(crate) fn new(info: PeerInfo, name: Option<Arc<str>>) -> Option<Self> {
        let state = match info.state {
            engine::PeerState::Alive => PeerState::Alive,
            engine::PeerState::Doomed => PeerState::Doomed,
            engine::PeerState::Killed => return None,
        };
        let PeerInfo { contact, round_trip, .. } = info;
        Some(Self { id: NodeId(contact.id), name, addr: contact.addr, state, round_trip })
    }

    /// Its id.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// Its [name](crate::Builder::name), if that is known.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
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
