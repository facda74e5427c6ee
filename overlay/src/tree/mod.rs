//! One node's part in one Scribe tree.
//!
//! A node that needs the tree, for itself or for a child, attaches to its next hop towards the
//! tree's key, and stays there for as long as that parent lasts. Every parent is closer to the key
//! than its member children, pushed down or not, so no loop can form.
//!
//! A node that changes parents leaves a hold behind at the old one. It releases that hold only when
//! the root has acknowledged a barrier that was sent after the whole subtree had stated its needs. So
//! at every moment, some path from the root accounts for every subscriber.
//!
//! This file has the state, and takes input. `advance` acts on it.

mod advance;
mod children;
mod dependents;
mod former_edges;
mod holds;
mod message;
mod output;
mod uplink;

use rootcast_base::{Contact, NodeId, Rare, Time, earliest};

use crate::Key;
pub use advance::TreeReport;
use children::Children;
pub use dependents::Dependents;
use former_edges::FormerEdges;
use holds::{HoldTimes, Holds};
pub use message::{Edge, EdgeNames, OwnNeed, PathState, TreeMessage};
use output::EdgeContext;
pub use output::{HoldId, TreeNodeOutput};
use uplink::Uplink;

/// Each key has two trees with one root: messages go down the first, and interest down the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Side {
    /// The subscribers' tree. Only here are dependents copied, and absent nodes remembered.
    Subscribers,
    /// The publishers' tree.
    Advertisers,
}

impl Side {
    /// Both of them.
    pub const BOTH: [Self; 2] = [Self::Subscribers, Self::Advertisers];
}

/// How a link that may carry edges has broken.
#[derive(Clone, Copy, Debug)]
pub struct EdgeBreak {
    /// The other end.
    pub peer: Contact,
    /// When the link last worked.
    pub since: Time,
    /// Whether this node has been paused for so long that its peers have killed it. Those have then
    /// remembered its subtree for long enough.
    pub was_killed: bool,
}

/// A node's parent and children in one tree.
#[derive(Debug)]
pub struct TreeNode {
    key: Key,
    side: Side,
    placement: Placement,
    path_state: PathState<Time>,
    /// The edge to the heir, while this node has no parent and is the closest member to the key.
    heir: Option<Box<Uplink>>,
    children: Children,
    holds: Holds,
    /// The changes of children and holds that the parent or the heir has yet to be sent.
    dependent_changes: Vec<TreeMessage>,
    former_edges: FormerEdges,
    /// Where the last parent has pushed this node, and whether the attach there is forced.
    pushed_to: Option<(Contact, bool)>,
    /// A member that this node suspects, until this node has a path again. Each new parent is told
    /// of it once, and the edge names the last that was.
    suspect: Option<(NodeId, Option<Edge>)>,
}

#[derive(Debug)]
enum Placement {
    Nowhere,
    Root,
    Below(Box<Parent>),
}

#[derive(Debug)]
struct Parent {
    uplink: Uplink,
    /// The barrier whose acknowledgement releases the holds for former edges.
    release_barrier: Option<u64>,
    /// The nodes other than the parent that have a hold for this edge, or will if the parent fails.
    holders: Vec<Contact>,
}

/// How many of those are remembered.
const MAX_HOLDERS: usize = 2;

/// What the tree looks like from here.
impl TreeNode {
    /// A node that is not in its tree yet.
    pub fn new(key: Key, side: Side, now: Time) -> Self {
        Self {
            key,
            side,
            placement: Placement::Nowhere,
            path_state: PathState::Disconnected(now),
            heir: None,
            children: Children::default(),
            holds: Holds::default(),
            dependent_changes: Vec::new(),
            former_edges: FormerEdges::default(),
            pushed_to: None,
            suspect: None,
        }
    }

    /// Whether it has a path to the root.
    pub fn path_state(&self) -> PathState<Time> {
        self.path_state
    }

    /// Whether the root has confirmed the tree, and this node's failure would not hide its own
    /// subscriptions.
    pub fn is_confirmed(&self) -> bool {
        matches!(self.path_state, PathState::Confirmed(_))
            && self.uplink().is_none_or(Uplink::knows_own)
    }

    /// Its parent, and the edge to it.
    pub fn parent(&self) -> Option<(Contact, Edge)> {
        match &self.placement {
            Placement::Below(parent) => Some((parent.uplink.contact, parent.uplink.edge)),
            Placement::Nowhere | Placement::Root => None,
        }
    }

    /// The member that has a standby copy of this tree, and the edge to it.
    pub fn heir(&self) -> Option<(Contact, Edge)> {
        self.heir.as_ref().map(|heir| (heir.contact, heir.edge))
    }

    fn uplink(&self) -> Option<&Uplink> {
        match &self.placement {
            Placement::Below(parent) => Some(&parent.uplink),
            Placement::Nowhere | Placement::Root => self.heir.as_deref(),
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

    /// Its holds for children that have gone, while publishers wait for them.
    pub fn holds(&self) -> impl Iterator<Item = HoldId> {
        self.holds.awaited()
    }

    /// The holds that have been given up, each with a node that still counts as alive.
    pub fn absent(&self) -> impl Iterator<Item = (HoldId, NodeId)> {
        self.holds.absent()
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

    /// Whether it has an edge to this peer, or either may have a hold for the other.
    pub fn involves(&self, id: NodeId) -> bool {
        self.children.edge(id).is_some()
            || self.uplink().is_some_and(|uplink| uplink.contact.id == id)
            || self.holds.awaits(id)
            || self.former_edges.has_holder(id)
    }

    /// Whether it has a child, a hold, or an absent node to remember.
    pub fn serves_others(&self) -> bool {
        !self.children.is_empty() || !self.holds.is_empty()
    }

    /// Whether it has yet to release a hold for a former edge.
    pub fn is_moving(&self) -> bool {
        self.former_edges.has_waiting()
    }

    /// Whether it may have holds to release, and waits for everything below to state its needs.
    pub fn awaits_subtree(&self) -> bool {
        !self.former_edges.is_empty()
            && matches!(&self.placement, Placement::Below(it) if it.release_barrier.is_none())
    }

    /// When a hold is given up or forgotten, or a former edge is forgotten.
    pub fn deadline(&self) -> Option<Time> {
        earliest([self.holds.deadline(), self.former_edges.deadline()])
    }
}

/// Input. [`attach_if_needed`](Self::attach_if_needed) and [`report`](Self::report) come next,
/// though not necessarily after each.
impl TreeNode {
    /// Takes a peer's message about an edge.
    pub fn handle(
        &mut self,
        (from, edge): (Contact, Edge),
        message: TreeMessage,
        names: &EdgeNames,
        cx: &mut EdgeContext<'_>,
    ) {
        let (is_child, is_parent) = (self.is_child(from.id, edge), self.is_parent(from.id, edge));
        match message {
            TreeMessage::Attach { is_forced } => self.add_child((from, edge), is_forced, cx),
            TreeMessage::Barrier(barrier) if is_child => {
                // The heir has been sent nothing on this barrier's account.
                let ours = self.heir.as_deref().map(Uplink::last_barrier);
                let ours = ours.unwrap_or_else(|| self.request_barrier());
                self.children.note_barrier(from.id, barrier, ours);
            }
            TreeMessage::Moving if is_child => self.lose_child(from.id, None, cx),
            TreeMessage::Leave if is_child => {
                self.children.remove(from.id);
                self.dependent_changes.push(TreeMessage::DependentRemoved(from, edge));
                cx.output.push(TreeNodeOutput::ChildRemoved(from.id, None));
            }
            TreeMessage::Leave | TreeMessage::Rejoined(_) => {
                self.holds.release(from.id, edge, &message);
                self.children.release(from.id, edge, &message);
            }
            TreeMessage::AwaitRelease => self.add_holder((from, edge), names, cx),
            TreeMessage::Backup(member) if is_parent => self.add_holder((member, edge), names, cx),
            TreeMessage::DependentAdded(..)
            | TreeMessage::DependentRemoved(..)
            | TreeMessage::Own(_)
                if is_child =>
            {
                self.children.update_dependents(from.id, &message);
            }
            TreeMessage::Status(acked, path_state) if is_parent => {
                if let Placement::Below(parent) = &mut self.placement {
                    parent.uplink.handle_ack(acked);
                    // A barrier tells only of the path that it took.
                    parent.release_barrier.take_if(|_| path_state.root() != self.path_state.root());
                }
                self.set_path_state(path_state.map(|age| cx.now - age));
            }
            TreeMessage::Copied(barrier) => {
                let heir =
                    self.heir.as_mut().filter(|it| (it.contact.id, it.edge) == (from.id, edge));
                heir.into_iter().for_each(|heir| heir.handle_ack(barrier));
            }
            TreeMessage::PushDown(to) if is_parent => {
                self.move_from(from.id, cx);
                let is_closer = self.key.rank(to.id) < self.key.rank(cx.me.id);
                // An orphan may be sent to the parent that it has just left, before its grandparent
                // suspects that too.
                let may_answer = cx.peers.is_usable(to.id) && !cx.peers.is_suspected(to.id);
                let is_good = is_closer && to.is_member() && may_answer;
                cx.rare.note_if(!is_good, Rare::PushDownRefused);
                self.pushed_to = Some(if is_good { (to, false) } else { (from, true) });
            }
            // A repeated frame from before a link broke can make a peer believe that it is the parent.
            TreeMessage::Status(..) if !self.former_edges.has(edge) => {
                cx.rare.note(Rare::StaleParent);
                cx.send(from, edge, TreeMessage::Leave);
            }
            _ => {}
        }
    }

    fn add_child(&mut self, child: (Contact, Edge), is_forced: bool, cx: &mut EdgeContext<'_>) {
        self.lose_child(child.0.id, None, cx);
        let cap = if is_forced { usize::MAX } else { cx.settings.max_fan_out };
        if self.children.add(self.key, child, cap, cx) {
            self.dependent_changes.push(TreeMessage::DependentAdded(child.0, child.1));
            let ours = self.request_barrier();
            self.children.note_barrier(child.0.id, 1, ours);
        }
    }

    fn request_barrier(&mut self) -> u64 {
        match (&mut self.placement, &mut self.heir) {
            (Placement::Below(parent), _) => parent.uplink.request_barrier(),
            (_, Some(heir)) => heir.request_barrier(),
            (_, None) => 1,
        }
    }

    /// Notes a node that has a hold for an edge of this one, or may come to have.
    fn add_holder(
        &mut self,
        (holder, edge): (Contact, Edge),
        names: &EdgeNames,
        cx: &mut EdgeContext<'_>,
    ) {
        match &mut self.placement {
            Placement::Below(parent) if parent.uplink.edge == edge => {
                parent.holders.retain(|known| known.id != holder.id);
                parent.holders.insert(0, holder);
                parent.holders.truncate(MAX_HOLDERS);
            }
            // If the node is not in the tree, `prune` releases the edge. What an earlier incarnation
            // had below it is unknown, so its edges are never released.
            _ if names.has_used(edge) => self.former_edges.add(holder, edge, true, cx),
            _ => {}
        }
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

    /// The times of a hold for a child whose link has `broken` or, with none, that is moving.
    fn hold_times(
        &self,
        child: Contact,
        broken: Option<EdgeBreak>,
        cx: &EdgeContext<'_>,
    ) -> HoldTimes {
        let (grace, doom_to_kill) = (cx.settings.grace, cx.settings.doom_to_kill);
        let wait = match self.side {
            Side::Subscribers if self.key == child.id.into() => doom_to_kill,
            // A guest relays for nobody. It is waited for only until it has doomed this node too,
            // and so has stopped acting on the last notice.
            Side::Advertisers if !child.is_member() => grace * 2 / 3,
            Side::Subscribers | Side::Advertisers => grace,
        };
        let is_remembered =
            self.side == Side::Subscribers && !broken.is_some_and(|it| it.was_killed);
        HoldTimes {
            // A child that is moving releases the hold itself, unless it fails on the way.
            ask_at: Some(if broken.is_some() { cx.now } else { cx.now + grace / 2 }),
            wait_until: Some(cx.now + wait),
            forget_at: cx.now + if is_remembered { doom_to_kill } else { wait },
        }
    }

    fn lose_child(&mut self, id: NodeId, broken: Option<EdgeBreak>, cx: &mut EdgeContext<'_>) {
        if let Some((child, dependents)) = self.children.remove(id) {
            let hold = self.holds.add(child, dependents, self.hold_times(child.0, broken, cx));
            cx.output.push(TreeNodeOutput::ChildRemoved(id, Some(hold)));
        }
    }

    /// Takes over from a root that has failed, as if that had been a child. `edge` is the one by
    /// which it has sent its `dependents`.
    pub fn inherit(
        &mut self,
        (broken, edge): (EdgeBreak, Edge),
        dependents: Dependents,
        cx: &mut EdgeContext<'_>,
    ) {
        let times = self.hold_times(broken.peer, Some(broken), cx);
        let hold = self.holds.add((broken.peer, edge), dependents, times);
        self.dependent_changes.push(TreeMessage::DependentAdded(broken.peer, edge));
        cx.output.push(TreeNodeOutput::HoldInherited(hold));
    }

    fn lose_parent(&mut self, lost_since: Option<Time>, cx: &mut EdgeContext<'_>) {
        let Placement::Below(parent) = &self.placement else { return };
        let Uplink { contact, edge, .. } = parent.uplink;
        self.former_edges.add(contact, edge, lost_since.is_some(), cx);
        // The others need a release only if the parent may be dead.
        for holder in parent.holders.iter().filter(|it| lost_since.is_some() && it.id != contact.id)
        {
            self.former_edges.add(*holder, edge, true, cx);
        }
        self.placement = Placement::Nowhere;
        self.set_path_state(PathState::Disconnected(lost_since.unwrap_or(cx.now)));
        cx.output.push(TreeNodeOutput::ParentRemoved(contact.id));
    }

    /// Drops the edges that were shared with a peer.
    pub fn handle_break(&mut self, broken: EdgeBreak, cx: &mut EdgeContext<'_>) {
        let peer = broken.peer.id;
        self.former_edges.handle_break(peer);
        self.lose_child(peer, Some(broken), cx);
        if self.parent().is_some_and(|(parent, _)| parent.id == peer) {
            self.lose_parent(Some(broken.since), cx);
            self.suspect = (!cx.peers.is_usable(peer)).then_some((peer, None));
        }
        // If the heir is alive, it may have taken this node for dead and inherited the tree.
        if let Some(heir) = self.heir.take_if(|heir| heir.contact.id == peer) {
            self.former_edges.add(heir.contact, heir.edge, true, cx);
        }
        if cx.peers.is_usable(peer) {
            self.handle_recovery(peer, cx);
        }
    }

    /// A peer whose link had broken answers again.
    pub fn handle_recovery(&mut self, peer: NodeId, cx: &mut EdgeContext<'_>) {
        self.holds.ask_again(peer, cx);
    }

    /// A member has stopped answering this node, or one below it. If that is the parent, and this
    /// node suspects it too, the node moves. The nodes above are told. Returns whether it moved.
    pub fn handle_suspicion(&mut self, id: NodeId, cx: &mut EdgeContext<'_>) -> bool {
        self.suspect = Some((id, None));
        if let Some((parent, edge)) = self.parent().filter(|(parent, _)| parent.id == id)
            && cx.peers.is_suspected(id)
        {
            cx.rare.note(Rare::MovedOnSuspicion);
            cx.send(parent, edge, TreeMessage::Moving);
            self.lose_parent(Some(cx.now), cx);
            return true;
        }
        false
    }

    /// Leaves this peer in good order, if it is the parent.
    pub fn move_from(&mut self, id: NodeId, cx: &mut EdgeContext<'_>) {
        if let Some((parent, edge)) = self.parent().filter(|(parent, _)| parent.id == id) {
            cx.send(parent, edge, TreeMessage::Moving);
            self.lose_parent(None, cx);
        }
    }
}

#[cfg(test)]
mod tests;
