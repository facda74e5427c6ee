//! Who depends on one node of a tree: its own subscriptions, and its children.
//!
//! The node's parent has a copy of this, and so has a root's heir. If the node fails, the copy says
//! whom to wait for.

use std::collections::BTreeMap;

use rootcast_base::{Contact, NodeId};

use super::message::{Edge, OwnNeed, RootTag, TreeMessage};

/// A copy of who depends on one node.
#[derive(Debug, Default)]
pub struct Dependents {
    own: OwnNeed,
    /// The edges to its children, including those that it has holds for. Each has the root under
    /// which that child has said that it no longer needs the edge.
    edges: BTreeMap<(NodeId, Edge), (Contact, Option<RootTag>)>,
}

impl Dependents {
    /// Takes the node's `Dependent` or `Own`.
    pub fn update(&mut self, message: &TreeMessage) {
        match *message {
            TreeMessage::DependentAdded(child, edge) => {
                self.edges.insert((child.id, edge), (child, None));
            }
            TreeMessage::DependentRemoved(child, edge) => _ = self.edges.remove(&(child.id, edge)),
            TreeMessage::Own(own) => self.own = own,
            _ => {}
        }
    }

    /// Takes a `Leave` or a `Rejoined` from one of the node's children.
    pub fn release(&mut self, child: NodeId, edge: Edge, message: &TreeMessage) {
        match (message, self.edges.get_mut(&(child, edge))) {
            (TreeMessage::Leave, _) => _ = self.edges.remove(&(child, edge)),
            (TreeMessage::Rejoined(root), Some((_, rejoined))) => *rejoined = Some(*root),
            _ => {}
        }
    }

    /// Forgets the children that are in the tree of this root by other edges.
    pub(super) fn forget_rejoined(&mut self, root: RootTag) {
        self.edges.retain(|_, (_, rejoined)| *rejoined != Some(root));
    }

    pub(super) fn own(&self) -> OwnNeed {
        self.own
    }

    pub(super) fn edges(&self) -> impl Iterator<Item = (Contact, Edge)> {
        self.edges.iter().map(|((_, edge), (child, _))| (*child, *edge))
    }
}
