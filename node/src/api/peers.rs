//! The calls that list a node's peers, watch them, and bar one.

use rootcast_engine::PeerInfo;

use super::node::Node;
use crate::{NodeId, Peer, PeerEvents};

impl Node {
    /// Whether this node has a link with `peer` and has not killed it; a doomed peer still counts
    /// as alive. Nodes have links with only some of a large cluster, so `false` is no proof of death.
    pub fn is_alive(&self, peer: NodeId) -> bool {
        let state = self.inner.shared.lock();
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
        self.inner.shared.lock().input(|engine, now| engine.kill(now, peer.0));
        self.inner.store_network.channels.close_barred(peer.0);
    }

    /// Lifts the [bar](Self::bar) on a peer, which then comes back by itself and is pardoned.
    pub fn unbar(&self, peer: NodeId) {
        self.inner.shared.lock().input(|engine, now| engine.pardon(now, peer.0));
    }

    /// The peers that this node has links with now. Those that were killed or left are not listed.
    pub fn peers(&self) -> Vec<Peer> {
        let state = self.inner.shared.lock();
        let peers = if state.phase.is_over() { Vec::new() } else { state.engine.peers() };
        let peer = |info: PeerInfo| {
            let name = state.names.get(info.contact.id);
            Peer::new(info, name)
        };
        peers.into_iter().filter_map(peer).collect()
    }

    /// Listens for changes in this node's neighbours. A node's first listener gets the changes
    /// since the node started, and later listeners get those since they were created.
    pub fn peer_events(&self) -> PeerEvents {
        self.inner.shared.lock().listeners.listen()
    }
}
