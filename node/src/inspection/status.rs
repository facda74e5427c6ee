//! The status that one node has reported.

use std::{net::SocketAddr, time::Duration};

use crate::{NodeId, Peer, Stats};

/// One node's answer to [`Node::status_of`](crate::Node::status_of) or to a
/// [survey](crate::Node::survey).
#[derive(Clone, Debug)]
pub struct NodeStatus {
    pub(super) id: NodeId,
    pub(super) addr: Option<SocketAddr>,
    pub(super) version: String,
    pub(super) uptime: Duration,
    pub(super) peers: Vec<Peer>,
    pub(super) stats: Stats,
}

impl NodeStatus {
    /// Its id.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// Where peers dial it, or `None` for a guest.
    pub fn addr(&self) -> Option<SocketAddr> {
        self.addr
    }

    /// The version of the `rootcast` library that it runs, in printable ASCII.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// How long ago it was started.
    pub fn uptime(&self) -> Duration {
        self.uptime
    }

    /// What its [`Node::peers`](crate::Node::peers) gave, in the order of their ids.
    pub fn peers(&self) -> &[Peer] {
        &self.peers
    }

    /// What its [`Node::stats`](crate::Node::stats) gave.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }
}
