//! The outputs of a node's part in a tree, which the engine carries out.

use rootcast_base::{Contact, NodeId};

use super::message::{Edge, TreeMessage};
use crate::OverlayContext;

/// Names one hold of one `TreeNode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct HoldId(pub(super) u64);

/// What a [`TreeNode`](super::TreeNode) wants done, or has to tell.
#[derive(Debug)]
pub enum TreeNodeOutput {
    /// Send this about this edge.
    Send(Contact, Edge, TreeMessage),
    /// Send this to the heir, for its standby copy of the tree.
    SendToHeir(Contact, Edge, TreeMessage),
    /// There is a new child.
    ChildAdded(Contact, Edge),
    /// A child is gone, and there may be a hold for it.
    ChildRemoved(NodeId, Option<HoldId>),
    /// There is a hold for a root that has failed, whose heir this node was.
    HoldInherited(HoldId),
    /// There is a new parent.
    ParentAdded(Contact),
    /// The parent is gone.
    ParentRemoved(NodeId),
    /// No subscription that is left behind this hold reads the flows.
    HoldUnread(HoldId),
    /// A hold has ended.
    HoldEnded {
        /// Which hold.
        hold: HoldId,
        /// If the grace ran out, a node behind the hold that has not released it.
        missing: Option<NodeId>,
    },
}

pub(super) type EdgeContext<'a> = OverlayContext<'a, TreeNodeOutput>;

impl EdgeContext<'_> {
    pub(super) fn send(&mut self, to: Contact, edge: Edge, message: TreeMessage) {
        self.output.push(TreeNodeOutput::Send(to, edge, message));
    }
}
