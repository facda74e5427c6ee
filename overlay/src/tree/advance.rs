//! Acts on a tree's input: attaches, ends holds, and reports to the neighbours.

use rootcast_base::{Contact, invariant};

use super::{
    Parent, Placement, Side, TreeNode,
    message::{EdgeNames, OwnNeed, PathState, TreeMessage},
    output::{EdgeContext, TreeNodeOutput},
    uplink::Uplink,
};
use crate::NextHop;

/// What the layer above knows of a tree when it [reports](TreeNode::report).
#[derive(Clone, Copy, Debug)]
pub struct TreeReport {
    /// What this node's own subscriptions need.
    pub own: OwnNeed,
    /// Whether this node confirms the tree, if it is the root.
    pub can_confirm: bool,
    /// Whether everything below has stated its needs to the present parent.
    pub is_subtree_ready: bool,
}

impl TreeNode {
    /// Ends the holds that are released and, if this node `may_give_up`, those that have run out.
    pub fn advance_holds(&mut self, may_give_up: bool, cx: &mut EdgeContext<'_>) {
        let ended = self.holds.advance(self.path_state.root(), may_give_up, cx).into_iter();
        let changes = ended.map(|(child, edge)| TreeMessage::DependentRemoved(child, edge));
        self.dependent_changes.extend(changes);
    }

    /// Attaches if the tree is needed, for children or because this node `is_interested`.
    pub fn attach_if_needed(
        &mut self,
        route: NextHop,
        is_interested: bool,
        names: &mut EdgeNames,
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
            (None, NextHop::Here) => {
                self.placement = Placement::Root;
                return self.set_path_state(PathState::Connected(names.root_tag()));
            }
        };
        self.follow_heir(None, names, cx);
        let edge = names.next();
        let (uplink, holders) = (Uplink::new(contact, edge), Vec::new());
        self.placement = Placement::Below(Parent { uplink, release_barrier: None, holders }.into());
        self.set_path_state(PathState::Disconnected(cx.now));
        self.children.restart_barriers();
        cx.output.push(TreeNodeOutput::ParentAdded(contact));
        cx.send(contact, edge, TreeMessage::Attach { is_forced });
    }

    /// Keeps a standby copy of the tree at this member, and at no other.
    pub fn follow_heir(
        &mut self,
        heir: Option<Contact>,
        names: &mut EdgeNames,
        cx: &mut EdgeContext<'_>,
    ) {
        let heir = heir.filter(|_| self.parent().is_none());
        if self.heir.as_ref().map(|old| old.contact.id) == heir.map(|new| new.id) {
            return;
        }
        self.leave_heir(cx);
        if let Some(contact) = heir {
            let edge = names.next();
            self.heir = Some(Uplink::new(contact, edge).into());
            self.children.restart_barriers();
            let attach = TreeMessage::Attach { is_forced: false };
            cx.output.push(TreeNodeOutput::SendToHeir(contact, edge, attach));
        }
    }

    fn leave_heir(&mut self, cx: &mut EdgeContext<'_>) {
        if let Some(heir) = self.heir.take() {
            cx.output.push(TreeNodeOutput::SendToHeir(heir.contact, heir.edge, TreeMessage::Leave));
        }
    }

    /// Sends and acknowledges barriers, and releases holds. Call it after everything that the
    /// barriers must follow has been sent.
    pub fn report(&mut self, report: TreeReport, cx: &mut EdgeContext<'_>) {
        let root = self.path_state.root();
        self.former_edges.review(root, cx);
        let is_moving = self.is_moving();
        let is_accounted_for = match (&mut self.placement, root) {
            (Placement::Root, Some(root)) => {
                self.path_state = match report.can_confirm {
                    true => PathState::Confirmed(root),
                    false => PathState::Connected(root),
                };
                true
            }
            (Placement::Below(parent), Some(_)) => {
                if is_moving && report.is_subtree_ready && parent.release_barrier.is_none() {
                    parent.release_barrier = Some(parent.uplink.request_barrier());
                }
                parent.release_barrier.is_some_and(|barrier| barrier <= parent.uplink.acked())
            }
            _ => false,
        };
        self.report_upward(report.own, cx);
        let acked = match self.placement {
            Placement::Nowhere => 0,
            _ => self.uplink().map_or(u64::MAX, Uplink::acked),
        };
        let backup = self.uplink().filter(|_| self.side == Side::Subscribers);
        self.children.report((acked, self.path_state), backup.map(|it| it.contact), cx);
        if let Some(root) = root.filter(|_| is_accounted_for) {
            self.former_edges.release(root, cx);
        }
    }

    /// Tells the parent or the heir what has changed, and then sends the barrier that is due.
    fn report_upward(&mut self, own: OwnNeed, cx: &mut EdgeContext<'_>) {
        let mut messages = std::mem::take(&mut self.dependent_changes);
        let edge = self.parent().map(|(_, edge)| edge);
        let suspect = self.suspect.filter(|(_, told_on)| *told_on != edge).map(|(id, _)| id);
        let is_disconnected = self.path_state.root().is_none();
        self.suspect = self.suspect.filter(|_| is_disconnected).map(|(id, _)| (id, edge));
        let (uplink, is_heir) = match (&mut self.placement, &mut self.heir) {
            (Placement::Below(parent), _) => (&mut parent.uplink, false),
            (_, Some(heir)) => (&mut **heir, true),
            (_, None) => return,
        };
        if self.side == Side::Advertisers {
            messages.clear();
        } else {
            if uplink.is_new() {
                let all = self.children.edges().chain(self.holds.edges());
                messages =
                    all.map(|(child, edge)| TreeMessage::DependentAdded(child, edge)).collect();
            }
            messages.extend(uplink.set_own(own));
        }
        let is_above = |id: &_| !is_heir && self.key.rank(*id) < self.key.rank(uplink.contact.id);
        messages.extend(suspect.filter(is_above).map(TreeMessage::Suspect));
        messages.extend(uplink.poll_barrier());
        let send = if is_heir { TreeNodeOutput::SendToHeir } else { TreeNodeOutput::Send };
        cx.output.extend(messages.into_iter().map(|it| send(uplink.contact, uplink.edge, it)));
    }

    /// Leaves the tree. Nobody here or below needs it any more.
    pub fn prune(&mut self, cx: &mut EdgeContext<'_>) {
        self.lose_parent(None, cx);
        self.leave_heir(cx);
        self.former_edges.leave(cx);
        *self = Self::new(self.key, self.side, cx.now);
    }

    /// Checks the barriers, and the order of ranks that rules out loops. [`report`](Self::report) or
    /// [`prune`](Self::prune) must have been called since the last input.
    pub fn check_invariants(&self) -> Result<(), String> {
        invariant!(self.dependent_changes.is_empty());
        let is_connected = self.path_state.root().is_some();
        match &self.placement {
            Placement::Nowhere => invariant!(!is_connected),
            Placement::Root => invariant!(is_connected),
            Placement::Below(parent) => {
                invariant!(self.heir.is_none());
                invariant!(parent.release_barrier <= Some(parent.uplink.last_barrier()), parent);
                let rank = self.key.rank(parent.uplink.contact.id);
                for (child, _) in self.children().filter(|(child, _)| child.is_member()) {
                    invariant!(rank < self.key.rank(child.id), parent, child);
                }
            }
        }
        let open_barriers = match (&self.placement, self.uplink()) {
            (Placement::Nowhere, _) => 1..u64::MAX,
            (_, Some(uplink)) => uplink.acked() + 1..uplink.last_barrier() + 1,
            (_, None) => 0..0,
        };
        self.uplink().into_iter().try_for_each(Uplink::check_invariants)?;
        self.holds.check_invariants()?;
        self.children.check_invariants(open_barriers)
    }
}
