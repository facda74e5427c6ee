//! What can be seen of a node from outside. Looking changes nothing.

use rootcast_base::{Contact, NodeId, RarePaths};
use rootcast_overlay::{Key, Route};
use rootcast_reliability::{
    Counters,
    link::{PeerInfo, PeerState},
};
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::Scope;

/// What a node is to one key's subscribers and publishers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Whether it takes itself for the root, even if the tree is empty.
    pub is_root: bool,
    /// Whether it subscribes or relays.
    pub is_in_tree: bool,
    /// Whom it gets the messages from.
    pub parent: Option<NodeId>,
    /// How many of its own subscriptions are in the tree.
    pub subscriptions: u64,
    /// Whether it publishes there, or has said that it will.
    pub publishes: bool,
}

impl Engine {
    /// What this node believes of a peer. It has no belief of a stranger, or of one that has left.
    pub fn peer_state(&self, id: NodeId) -> Option<PeerState> {
        self.cx.links.peer(id).map(|peer| peer.state)
    }

    /// The peers that are alive or doomed.
    pub fn peers(&self) -> Vec<PeerInfo> {
        self.cx.links.peers()
    }

    /// The leaf set, clockwise from this node.
    pub fn leaves(&self) -> Vec<NodeId> {
        self.cx.membership.leaves().iter().map(|leaf| leaf.id).collect()
    }

    /// Whether it knows of no member to route by or to hang off.
    pub fn is_alone(&self) -> bool {
        self.cx.membership.is_alone()
    }

    /// Whether it has a subscription to this scope.
    pub fn subscribes_to(&self, scope: &Scope) -> bool {
        self.cx.recipients.subscriptions.values().any(|own| own.selection.scope() == scope)
    }

    /// The next step from here towards a key.
    pub fn route(&self, key: Key) -> Route {
        self.cx.membership.route(key)
    }

    /// Whether this member is the closest that it knows to the scope's key.
    pub fn is_root(&self, scope: &Scope) -> bool {
        self.route(scope.key()) == Route::Here
    }

    /// The node that this one gets the scope's messages from, unless it is the root or no part of
    /// that tree.
    pub fn parent(&self, scope: &Scope) -> Option<NodeId> {
        self.trees.get(scope.key())?.parent()
    }

    /// How many keys this node keeps anything for. Its own inbox is one.
    pub fn tree_count(&self) -> usize {
        self.trees.len()
    }

    /// The rare paths that this node has taken.
    pub fn rare_paths(&self) -> RarePaths {
        self.cx.rare.union(self.cx.links.rare_paths())
    }

    /// What this node has done since it started.
    pub fn counters(&self) -> Counters {
        let retained_bytes = self.cx.publisher.retained() as u64;

        Counters { retained_bytes, resends: self.cx.links.resends(), ..self.cx.counters }
    }

    /// This node's place in a key's tree. Looking makes no tree.
    pub fn place(&self, key: Key) -> Place {
        let is_closest = self.route(key) == Route::Here;
        let place = self.trees.get(key).map_or(Place::default(), |tree| tree.place());
        Place { is_root: is_closest && place.parent.is_none(), ..place }
    }

    /// The peers that this node would soon miss: its leaves and its guests, or its host. Each node of a
    /// cluster is some other's neighbour, while a link with another peer may long outlast that peer.
    pub fn neighbours(&self) -> Vec<Contact> {
        self.cx.membership.neighbours().filter(|it| self.cx.links.knows(it.id)).collect()
    }
}
