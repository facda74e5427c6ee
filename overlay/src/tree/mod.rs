//! One node's part in one Scribe tree.
//!
//! A node that needs the tree, for itself or for a child, attaches to its next hop towards the
//! tree's key, and stays there for as long as that parent lasts. Every parent is closer to the key
//! than its member children, pushed down or not, so no loop can form.
//!
//! A node that changes parents leaves a hold behind at the old one. It releases that hold only when
//! the root has acknowledged a barrier that was sent after the whole subtree had stated its needs. So
//! at every moment, some path from the root accounts for every subscriber.

mod children;
mod message;

use rootcast_base::{Contact, NodeId, Rare, Time, earliest, invariant};

use crate::{Key, NextHop, OverlayContext};
use children::Children;
pub use children::HoldId;
pub use message::{Edge, PathState, TreeMessage};

/// What a [`TreeNode`] wants done, or has to tell.
#[derive(Debug)]
pub enum TreeNodeOutput {
    /// Send this about this edge.
    Send(Contact, Edge, TreeMessage),
    /// There is a new child.
    ChildAdded(Contact, Edge),
    /// A child is gone, and there may be a hold for it.
    ChildRemoved(NodeId, Option<HoldId>),
    /// There is a new parent.
    ParentAdded(Contact),
    /// The parent is gone.
    ParentRemoved(NodeId),
    /// A hold has ended.
    HoldEnded {
        /// Which hold.
        hold: HoldId,
        /// Whom it was for.
        child: NodeId,
        /// Whether the grace ran out, so that whoever was below it may have missed something.
        is_given_up: bool,
    },
}

type EdgeContext<'a> = OverlayContext<'a, TreeNodeOutput>;

impl EdgeContext<'_> {
    fn send(&mut self, to: Contact, edge: Edge, message: TreeMessage) {
        self.output.push(TreeNodeOutput::Send(to, edge, message));
    }
}

/// A node's parent and children in one tree.
#[derive(Debug)]
pub struct TreeNode {
    key: Key,
    /// Whether a lost guest gets a hold.
    holds_guests: bool,
    placement: Placement,
    path_state: PathState<Time>,
    children: Children,
    former_parents: Vec<FormerParent>,
    /// Where the last parent has pushed this node, and whether the attach there is forced.
    pushed_to: Option<(Contact, bool)>,
}

#[derive(Debug)]
enum Placement {
    Nowhere,
    Root,
    Below(Parent),
}

#[derive(Debug)]
struct Parent {
    contact: Contact,
    edge: Edge,
    /// The last barrier sent. One is pending at a time, and those of the children share the next.
    sent: u64,
    acked: u64,
    wants_barrier: bool,
    /// The barrier whose acknowledgement releases the holds at former parents.
    release_barrier: Option<u64>,
}

/// A former parent that may have a hold for this node.
#[derive(Debug)]
struct FormerParent {
    contact: Contact,
    edge: Edge,
    until: Time,
    /// Whether it was doomed, and not left in good order.
    was_lost: bool,
}

impl TreeNode {
    /// A node that is not in its tree yet.
    pub fn new(key: Key, holds_guests: bool, now: Time) -> Self {
        Self {
            key,
            holds_guests,
            placement: Placement::Nowhere,
            path_state: PathState::Disconnected(now),
            children: Children::default(),
            former_parents: Vec::new(),
            pushed_to: None,
        }
    }

    /// Whether it has a path to the root.
    pub fn path_state(&self) -> PathState<Time> {
        self.path_state
    }

    /// Its parent, and the edge to it.
    pub fn parent(&self) -> Option<(Contact, Edge)> {
        match &self.placement {
            Placement::Below(parent) => Some((parent.contact, parent.edge)),
            Placement::Nowhere | Placement::Root => None,
        }
    }

    /// Whether this is the edge to its parent.
    pub fn is_parent(&self, id: NodeId, edge: Edge) -> bool {
        self.parent().is_some_and(|parent| (parent.0.id, parent.1) == (id, edge))
    }

    /// Its children, and the edges to them.
    pub fn children(&self) -> impl Iterator<Item = (Contact, Edge)> {
        self.children.edges()
    }

    /// Its holds for children that have gone.
    pub fn holds(&self) -> impl Iterator<Item = HoldId> {
        self.children.holds()
    }

    /// How many children it has.
    pub fn child_count(&self) -> usize {
        self.children.count()
    }

    /// The edge to a child.
    pub fn edge_to(&self, id: NodeId) -> Option<Edge> {
        self.children.edge(id)
    }

    /// Whether this is the edge to a child.
    pub fn is_child(&self, id: NodeId, edge: Edge) -> bool {
        self.children.edge(id) == Some(edge)
    }

    /// Whether this is its parent or one of its children.
    pub fn is_neighbour(&self, id: NodeId) -> bool {
        self.children.edge(id).is_some() || self.parent().is_some_and(|(it, _)| it.id == id)
    }

    /// Whether it has a child, or a hold for one.
    pub fn serves_others(&self) -> bool {
        !self.children.is_empty()
    }

    /// Whether it has yet to release a hold at a former parent.
    pub fn is_moving(&self) -> bool {
        !self.former_parents.is_empty()
    }

    /// Whether it is moving, and waits for everything below to state its needs.
    pub fn awaits_subtree(&self) -> bool {
        self.is_moving()
            && matches!(&self.placement, Placement::Below(it) if it.release_barrier.is_none())
    }

    /// Takes a neighbour's message about an edge. [`attach_if_needed`](Self::attach_if_needed) and
    /// [`report`](Self::report) come next, though not necessarily after each.
    pub fn handle(
        &mut self,
        from: Contact,
        edge: Edge,
        message: TreeMessage,
        cx: &mut EdgeContext<'_>,
    ) {
        let (is_child, is_parent) = (self.is_child(from.id, edge), self.is_parent(from.id, edge));
        match message {
            TreeMessage::Attach { is_forced } => {
                self.lose_child(from, cx);
                let cap = if is_forced { usize::MAX } else { cx.settings.max_fan_out };
                if self.children.add(self.key, (from, edge), cap, cx) {
                    self.forward_barrier(from.id, 1);
                }
            }
            TreeMessage::Barrier(barrier) if is_child => self.forward_barrier(from.id, barrier),
            TreeMessage::Moving if is_child => self.lose_child(from, cx),
            TreeMessage::Leave if is_child => self.children.remove(from.id, None, cx),
            TreeMessage::Leave => self.children.release(from.id, edge, cx),
            TreeMessage::Status(acked, path_state) if is_parent => {
                if let Placement::Below(parent) = &mut self.placement {
                    parent.acked = acked.min(parent.sent);
                }
                self.set_path_state(path_state.map(|age| cx.now - age));
            }
            TreeMessage::PushDown(to) if is_parent => {
                self.move_from(from.id, cx);
                let is_closer = self.key.rank(to.id) < self.key.rank(cx.me.id);
                let is_good = is_closer && to.is_member() && cx.peers.is_usable(to.id);
                cx.rare.note_if(!is_good, Rare::PushDownRefused);
                self.pushed_to = Some(if is_good { (to, false) } else { (from, true) });
            }
            // A repeated frame from before a link broke can make a peer believe that it is the parent.
            TreeMessage::Status(..)
                if self.former_parents.iter().all(|former| former.edge != edge) =>
            {
                cx.rare.note(Rare::StaleParent);
                cx.send(from, edge, TreeMessage::Leave);
            }
            _ => {}
        }
    }

    fn forward_barrier(&mut self, child: NodeId, barrier: u64) {
        let ours = match &mut self.placement {
            Placement::Below(parent) => parent.request_barrier(),
            Placement::Nowhere | Placement::Root => 1,
        };
        self.children.note_barrier(child, barrier, ours);
    }

    /// Sets the path state. A node that stays disconnected keeps the time at which it lost its own
    /// path, whatever times its later parents report.
    fn set_path_state(&mut self, path_state: PathState<Time>) {
        self.path_state = match (self.path_state, path_state) {
            (PathState::Disconnected(since), PathState::Disconnected(_)) => {
                PathState::Disconnected(since)
            }
            _ => path_state,
        };
    }

    fn lose_child(&mut self, child: Contact, cx: &mut EdgeContext<'_>) {
        let is_inbox = self.key == child.id.into();
        let grace = if is_inbox { cx.settings.doom_to_kill } else { cx.settings.grace };
        let until = (self.holds_guests || child.is_member()).then_some(cx.now + grace);
        self.children.remove(child.id, until, cx);
    }

    fn lose_parent(&mut self, id: NodeId, lost_since: Option<Time>, cx: &mut EdgeContext<'_>) {
        if let Some((contact, edge)) = self.parent().filter(|(parent, _)| parent.id == id) {
            self.former_parents.push(FormerParent {
                contact,
                edge,
                until: cx.now + cx.settings.doom_to_kill,
                was_lost: lost_since.is_some(),
            });
            self.placement = Placement::Nowhere;
            self.set_path_state(PathState::Disconnected(lost_since.unwrap_or(cx.now)));
            cx.output.push(TreeNodeOutput::ParentRemoved(id));
        }
    }

    /// The link to a peer, which last worked at `since`, has broken.
    pub fn handle_break(&mut self, peer: Contact, since: Time, cx: &mut EdgeContext<'_>) {
        self.lose_child(peer, cx);
        self.lose_parent(peer.id, Some(since), cx);
    }

    /// Leaves this peer in good order, if it is the parent.
    pub fn move_from(&mut self, id: NodeId, cx: &mut EdgeContext<'_>) {
        if let Some((parent, edge)) = self.parent().filter(|(parent, _)| parent.id == id) {
            cx.send(parent, edge, TreeMessage::Moving);
            self.lose_parent(id, None, cx);
        }
    }

    /// Gives up the holds whose time has run out.
    pub fn expire_holds(&mut self, cx: &mut EdgeContext<'_>) {
        self.children.expire(cx.now, cx);
    }

    /// Attaches if the tree is needed, for children or because this node `is_interested`. `edges`
    /// names the node's new edges.
    pub fn attach_if_needed(
        &mut self,
        route: NextHop,
        is_interested: bool,
        edges: &mut Edge,
        cx: &mut EdgeContext<'_>,
    ) {
        let pushed_to = self.pushed_to.take().filter(|(to, _)| cx.peers.is_usable(to.id));
        if self.parent().is_some() || !(is_interested || self.serves_others()) {
            return;
        }
        let (contact, is_forced) = match (pushed_to, route) {
            (_, NextHop::Nowhere) => {
                self.placement = Placement::Nowhere;
                return self.set_path_state(PathState::Disconnected(cx.now));
            }
            (Some(pushed_to), _) => pushed_to,
            (None, NextHop::Via(hop)) => (hop, false),
            (None, NextHop::Here) => return self.placement = Placement::Root,
        };
        let edge = edges.next();
        let (sent, acked) = (1, 0);
        let parent =
            Parent { contact, edge, sent, acked, wants_barrier: false, release_barrier: None };
        self.placement = Placement::Below(parent);
        self.set_path_state(PathState::Disconnected(cx.now));
        self.children.restart_barriers();
        cx.output.push(TreeNodeOutput::ParentAdded(contact));
        cx.send(contact, edge, TreeMessage::Attach { is_forced });
    }

    /// Sends and acknowledges barriers, and releases holds. Call it after everything that the
    /// barriers must follow has been sent. `can_confirm` counts at the root only. `is_subtree_ready`
    /// says that everything below has stated its needs to the present parent.
    pub fn report(&mut self, can_confirm: bool, is_subtree_ready: bool, cx: &mut EdgeContext<'_>) {
        let (acked, may_release) = match &mut self.placement {
            Placement::Nowhere => (0, false),
            Placement::Root => {
                self.path_state =
                    if can_confirm { PathState::Confirmed } else { PathState::Connected };
                (u64::MAX, true)
            }
            Placement::Below(parent) => {
                let is_connected = self.path_state.disconnected_since().is_none();
                if is_connected
                    && is_subtree_ready
                    && parent.release_barrier.is_none()
                    && !self.former_parents.is_empty()
                {
                    parent.release_barrier = Some(parent.request_barrier());
                }
                if parent.wants_barrier && parent.sent == parent.acked {
                    (parent.sent, parent.wants_barrier) = (parent.sent + 1, false);
                    cx.send(parent.contact, parent.edge, TreeMessage::Barrier(parent.sent));
                }
                let is_acked =
                    parent.release_barrier.is_some_and(|release| release <= parent.acked);
                (parent.acked, is_connected && is_acked)
            }
        };
        self.children.report(acked, self.path_state, cx);
        // A doomed parent may be alive after all, and lead to the true root. A root that is in
        // grace may only be standing in for that one, so the hold there is kept until the tree is
        // confirmed.
        let is_confirmed = self.path_state == PathState::Confirmed;
        let parent = self.parent().map(|(parent, _)| parent.id);
        let is_safe =
            |it: &FormerParent| is_confirmed || !it.was_lost || parent == Some(it.contact.id);
        self.release_former_parents(|former| may_release && is_safe(former), cx);
    }

    /// Releases the holds that `may_release` selects. A doomed former parent is remembered until
    /// `until`, since after a pardon it would still have its hold.
    fn release_former_parents(
        &mut self,
        may_release: impl Fn(&FormerParent) -> bool,
        cx: &mut EdgeContext<'_>,
    ) {
        self.former_parents.retain(|former| {
            let is_released = may_release(former) && cx.peers.is_usable(former.contact.id);
            if is_released {
                cx.send(former.contact, former.edge, TreeMessage::Leave);
            }
            !is_released && cx.now < former.until
        });
    }

    /// Leaves the tree. Nobody here or below needs it any more.
    pub fn prune(&mut self, cx: &mut EdgeContext<'_>) {
        if let Some((parent, _)) = self.parent() {
            self.lose_parent(parent.id, None, cx);
        }
        self.release_former_parents(|_| true, cx);
        *self = Self::new(self.key, self.holds_guests, cx.now);
    }

    /// When a hold is given up, or a former parent forgotten.
    pub fn deadline(&self) -> Option<Time> {
        earliest([
            self.children.deadline(),
            self.former_parents.iter().map(|former| former.until).min(),
        ])
    }

    /// Checks the barriers, and the order of ranks that rules out loops. [`report`](Self::report) or
    /// [`prune`](Self::prune) must have been called since the last input.
    pub fn check_invariants(&self) -> Result<(), String> {
        let is_connected = self.path_state.disconnected_since().is_none();
        let open_barriers = match &self.placement {
            Placement::Nowhere => {
                invariant!(!is_connected);
                1..u64::MAX
            }
            Placement::Root => {
                invariant!(is_connected);
                0..0
            }
            Placement::Below(parent) => {
                let is_pending = parent.sent == parent.acked + 1;
                invariant!(
                    is_pending || (parent.sent == parent.acked && !parent.wants_barrier),
                    parent
                );
                let last = parent.sent + u64::from(parent.wants_barrier);
                invariant!(parent.release_barrier <= Some(last), parent);
                for (child, _) in self.children().filter(|(child, _)| child.is_member()) {
                    invariant!(
                        self.key.rank(parent.contact.id) < self.key.rank(child.id),
                        parent,
                        child
                    );
                }
                parent.acked + 1..last + 1
            }
        };
        self.children.check_invariants(open_barriers)
    }
}

impl Parent {
    /// Requests a barrier, and returns the number that it will be sent with.
    fn request_barrier(&mut self) -> u64 {
        self.wants_barrier = true;
        self.sent + 1
    }
}

#[cfg(test)]
mod tests;
