//! The global view of the ring and the trees, which no single node has.

use rootcast_engine::{Key, NextHop, NodeId, Scope};

use crate::{SimCluster, SimNode};

impl SimCluster {
    /// The members that are ready, in the order of their ids.
    pub fn members(&self) -> Vec<SimNode> {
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
    pub fn root_of(&self, scope: &Scope) -> Option<SimNode> {
        self.closest_to(scope.key())
    }

    /// The closest member that is ready.
    pub(crate) fn closest_to(&self, key: Key) -> Option<SimNode> {
        let (all, id) = (&self.nodes_by_id, NodeId::new(key.bits()));
        let is_eligible =
            |(_, node): &(&NodeId, &SimNode)| self.is_member(**node) && self.is_ready(**node);
        let clockwise = all.range(id..).chain(all.range(..id));
        let nearest = [clockwise.clone().find(is_eligible), clockwise.rev().find(is_eligible)];
        nearest.into_iter().flatten().min_by_key(|(id, _)| key.rank(**id)).map(|(_, node)| *node)
    }

    /// The nodes on the route from one to a key, without the first.
    pub fn route(&self, from: SimNode, key: Key) -> Vec<SimNode> {
        let hop = |node: &SimNode| match self.engine(*node)?.route(key) {
            NextHop::Via(hop) => Some(self.node(hop.id)),
            NextHop::Here | NextHop::Nowhere => None,
        };
        std::iter::successors(hop(&from), hop).collect()
    }

    /// The node that one gets a scope's messages from.
    pub fn parent(&self, node: SimNode, scope: &Scope) -> Option<SimNode> {
        self.engine(node)?.parent(scope).map(|id| self.node(id))
    }
}
