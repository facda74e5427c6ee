//! A look at the ring and the trees from outside, as no node can take it.

use rootcast_engine::{Key, NodeId, Route, Scope};

use crate::{Cluster, Node};

impl Cluster {
    /// The members that are ready, in the order of their ids.
    pub fn members(&self) -> Vec<Node> {
        let nodes = self.nodes_by_id.values().copied();
        nodes.filter(|node| self.is_member(*node) && self.is_ready(*node)).collect()
    }

    /// Whether every member that is ready has the next and the last one for its neighbours.
    pub fn is_one_ring(&self) -> bool {
        let members = self.members();
        (0..members.len()).all(|index| {
            let at = |offset| self.id(members[(index + offset) % members.len()]);
            let leaves = self.engine(members[index]).map(|it| it.leaves()).unwrap_or_default();
            let neighbours = (members.len() > 1).then(|| (at(1), at(members.len() - 1)));
            leaves.first().copied().zip(leaves.last().copied()) == neighbours
        })
    }

    /// The member that should be the scope's root.
    pub fn root_of(&self, scope: &Scope) -> Option<Node> {
        self.closest_to(scope.key())
    }

    /// The closest member that is ready.
    pub(crate) fn closest_to(&self, key: Key) -> Option<Node> {
        let (all, id) = (&self.nodes_by_id, NodeId::new(key.bits()));
        let is_fit = |(_, node): &(&NodeId, &Node)| self.is_member(**node) && self.is_ready(**node);
        let clockwise = all.range(id..).chain(all.range(..id));
        let nearest = [clockwise.clone().find(is_fit), clockwise.rev().find(is_fit)];
        nearest.into_iter().flatten().min_by_key(|(id, _)| key.rank(**id)).map(|(_, node)| *node)
    }

    /// The nodes on the route from one to a key, without the first.
    pub fn route(&self, from: Node, key: Key) -> Vec<Node> {
        let hop = |node: &Node| match self.engine(*node)?.route(key) {
            Route::Via(hop) => Some(self.node(hop.id)),
            Route::Here | Route::Nowhere => None,
        };
        std::iter::successors(hop(&from), hop).collect()
    }

    /// The node that one gets a scope's messages from.
    pub fn parent(&self, node: Node, scope: &Scope) -> Option<Node> {
        self.engine(node)?.parent(scope).map(|id| self.node(id))
    }
}
