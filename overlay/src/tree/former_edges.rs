//! The edges that a node has had to former parents, and the nodes that may have holds for them.
//!
//! Such a *holder* is the former parent or, if that has failed, its own parent or heir. A node that
//! lost its parent may have attached under a root that is only standing in for the true one. So its
//! release names its root, and counts only for a holder with the same root.

use rootcast_base::{Contact, NodeId, Time};

use super::{
    message::{Edge, RootTag, TreeMessage},
    output::EdgeContext,
};

#[derive(Debug, Default)]
pub(super) struct FormerEdges(Vec<Holder>);

#[derive(Debug)]
struct Holder {
    contact: Contact,
    edge: Edge,
    until: Time,
    /// Whether the edge was lost, and not left in good order.
    was_lost: bool,
    /// The root that the last release has named.
    told: Option<RootTag>,
    /// Whether a release is due, and could be sent.
    is_waiting: bool,
}

impl FormerEdges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, edge: Edge) -> bool {
        self.0.iter().any(|holder| holder.edge == edge)
    }

    pub fn has_holder(&self, peer: NodeId) -> bool {
        self.0.iter().any(|holder| holder.contact.id == peer)
    }

    /// Whether a holder waits for a release, as of the last [`review`](Self::review).
    pub fn has_waiting(&self) -> bool {
        self.0.iter().any(|holder| holder.is_waiting)
    }

    pub fn add(&mut self, contact: Contact, edge: Edge, was_lost: bool, cx: &EdgeContext<'_>) {
        self.0.retain(|holder| (holder.contact.id, holder.edge) != (contact.id, edge));
        let until = cx.now + cx.settings.doom_to_kill;
        self.0.push(Holder { contact, edge, until, was_lost, told: None, is_waiting: true });
    }

    /// The link to a peer has broken, so a release may not have reached it.
    pub fn handle_break(&mut self, peer: NodeId) {
        self.0.iter_mut().filter(|it| it.contact.id == peer).for_each(|it| it.told = None);
    }

    /// Forgets the holders whose holds have run out, and notes which of the others wait for a
    /// release that names this `root`. A doomed one would still have its hold after a pardon.
    pub fn review(&mut self, root: Option<RootTag>, cx: &EdgeContext<'_>) {
        self.0.retain_mut(|holder| {
            let is_due = holder.told.is_none() || root.is_some_and(|it| holder.told != Some(it));
            holder.is_waiting = is_due && cx.peers.is_usable(holder.contact.id);
            cx.now < holder.until
        });
    }

    /// Sends the releases that are due, now that this `root` accounts for the whole subtree.
    pub fn release(&mut self, root: RootTag, cx: &mut EdgeContext<'_>) {
        self.0.retain_mut(|holder| {
            if !std::mem::take(&mut holder.is_waiting) {
                return true;
            }
            holder.told = Some(root);
            let message =
                if holder.was_lost { TreeMessage::Rejoined(root) } else { TreeMessage::Leave };
            cx.send(holder.contact, holder.edge, message);
            holder.was_lost
        });
    }

    /// Releases every hold, since this node needs nothing more of the tree.
    pub fn leave(&mut self, cx: &mut EdgeContext<'_>) {
        for holder in self.0.drain(..) {
            if cx.peers.is_usable(holder.contact.id) {
                cx.send(holder.contact, holder.edge, TreeMessage::Leave);
            }
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        self.0.iter().map(|holder| holder.until).min()
    }
}
