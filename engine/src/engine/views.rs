//! Read-only views of a node's state.

use rootcast_base::{Contact, NodeId, RarePaths};
use rootcast_overlay::{Key, NextHop};
use rootcast_reliability::{
    Counters, SubscriptionId,
    flow::Backlog,
    link::{PeerInfo, PeerState},
};

use super::Engine;
use crate::{
    interest::{Role, Selection},
    multicast::TreePosition,
    topic::Scope,
};

impl Engine {
    /// A peer's state as this node sees it. `None` for an unknown peer, or one that has left.
    pub fn peer_state(&self, id: NodeId) -> Option<PeerState> {
        self.transport.links().peer(id).map(|peer| peer.state)
    }

    /// What is known of a peer that has answered at some time, and has not left.
    pub fn peer(&self, id: NodeId) -> Option<PeerInfo> {
        self.transport.links().peer(id)
    }

    /// The peers that are alive or doomed.
    pub fn peers(&self) -> Vec<PeerInfo> {
        self.transport.links().peers()
    }

    /// The leaf set, clockwise from this node.
    pub fn leaves(&self) -> Vec<NodeId> {
        self.transport.ring().leaves().iter().map(|leaf| leaf.id).collect()
    }

    /// Whether it knows of no member to route through or to attach to.
    pub fn is_alone(&self) -> bool {
        self.transport.ring().is_alone()
    }

    /// Whether it has a subscription to this scope.
    pub fn subscribes_to(&self, scope: &Scope) -> bool {
        self.interest.local.iter().any(|(_, own)| own.selection.scope() == scope)
    }

    /// The application's subscriptions, workers and responders.
    pub fn subscriptions(&self) -> impl Iterator<Item = (SubscriptionId, &Selection, &Role)> {
        let public = self.interest.local.iter().filter(|(id, _)| id.is_public());
        public.map(|(id, own)| (id, &own.selection, &own.role))
    }

    /// The messages and tasks that a subscription has not been given yet. In a tree that has other
    /// topics too, or with a filter, that includes messages which it will not want.
    pub fn backlog(&self, id: SubscriptionId) -> Backlog {
        match self.interest.local.get(id) {
            Some(own) if own.role.reads() => self.multicast.backlog(id, own.key),
            _ => self.services.task_backlog(id),
        }
    }

    /// Whether a member of a queue group gets no tasks, because it has stopped taking them.
    pub fn is_stalled_worker(&self, id: SubscriptionId) -> bool {
        self.services.is_stalled(id)
    }

    /// The next hop from here towards a key.
    pub fn route(&self, key: Key) -> NextHop {
        self.transport.ring().route(key)
    }

    /// Whether this member is the closest that it knows to the scope's key.
    pub fn is_root(&self, scope: &Scope) -> bool {
        self.route(scope.key()) == NextHop::Here
    }

    /// The node that this one gets the scope's messages from, unless it is the root or no part of
    /// that tree.
    pub fn parent(&self, scope: &Scope) -> Option<NodeId> {
        self.multicast.position(scope.key()).parent
    }

    /// How many keys this node keeps anything for. Its own inbox is one.
    pub fn tree_count(&self) -> usize {
        self.multicast.tree_count()
    }

    /// The rare paths that this node has taken.
    pub fn rare_paths(&self) -> RarePaths {
        self.cx.rare.union(self.transport.links().rare_paths())
    }

    /// What this node has done since it started.
    pub fn counters(&self) -> Counters {
        let retained_bytes = self.multicast.retained_bytes() as u64;
        Counters { retained_bytes, resends: self.transport.links().resends(), ..self.cx.counters }
    }

    /// This node's position in a key's trees. Asking does not create a tree.
    pub fn tree_position(&self, key: Key) -> TreePosition {
        let is_closest = self.route(key) == NextHop::Here;
        let position = self.multicast.position(key);
        TreePosition { is_root: is_closest && position.parent.is_none(), ..position }
    }

    /// The peers that would soon notice this node's failure: its two adjacent members, or its host.
    pub fn monitors(&self) -> Vec<Contact> {
        let ring = self.transport.ring();
        match ring.leaves() {
            [first, .., last] => vec![*first, *last],
            [only] => vec![*only],
            [] => ring.neighbours().filter(Contact::is_member).collect(),
        }
    }

    /// The peers whose failure this node would soon notice: its leaves and its guests, or its host.
    /// Every node of a cluster is some other node's neighbour. A link with any other peer may long
    /// outlast that peer.
    pub fn neighbours(&self) -> Vec<Contact> {
        self.transport
            .ring()
            .neighbours()
            .filter(|it| self.transport.links().knows(it.id))
            .collect()
    }
}
