//! The status that one node has reported.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use super::{id::NodeId, peer::Peer, stats::Stats};

/// One node's answer to [`Node::status_of`](crate::Node::status_of) or to a
/// [survey](crate::Node::survey).
#[derive(Clone, Debug)]
pub struct NodeStatus {
    pub(crate) id: NodeId,
    pub(crate) name: Arc<str>,
    pub(crate) addr: Option<SocketAddr>,
    pub(crate) version: String,
    pub(crate) uptime: Duration,
    pub(crate) peers: Vec<Peer>,
    pub(crate) stats: Stats,
}

impl NodeStatus {
    /// Its id.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// Its [name](crate::Builder::name).
    pub fn name(&self) -> &str {
        &self.name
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
