//! A node's position in a key's two trees: finding it, following its changes, and reporting it.

use rootcast_base::{Rare, earliest};
use rootcast_overlay::{Edge, NextHop, TreeNode, TreeNodeOutput};

use super::Tree;
use crate::{
    TreePosition,
    context::Context,
    frame::{Control, RootInterest, Side},
};

impl Tree {
    /// Runs `act` on one side's tree node, and handles its outputs.
    pub(super) fn act(
        &mut self,
        side: Side,
        cx: &mut Context,
        act: impl FnOnce(
            &mut TreeNode,
            &mut Edge,
            &mut rootcast_overlay::OverlayContext<'_, TreeNodeOutput>,
        ),
    ) {
        self.is_stale = true;
        let tree_node = match side {
            Side::Subscribers => &mut self.subscribers,
            Side::Advertisers => &mut self.adverts.tree_node,
        };
        for output in cx.tree_node(|edges, inner_cx| act(tree_node, edges, inner_cx)) {
            match output {
                TreeNodeOutput::Send(to, edge, message) => {
                    cx.send(to, Control::Tree(self.key, side, edge, message));
                    continue;
                }
                TreeNodeOutput::ChildAdded(peer, _) | TreeNodeOutput::ParentAdded(peer) => {
                    cx.watch(peer)
                }
                TreeNodeOutput::ChildRemoved(id, _) | TreeNodeOutput::ParentRemoved(id) => {
                    cx.links.unwatch(id)
                }
                TreeNodeOutput::HoldEnded { is_given_up, .. } => {
                    cx.rare.note(if is_given_up { Rare::HoldGivenUp } else { Rare::HoldReleased });
                }
            }
            if let (Side::Subscribers, TreeNodeOutput::ParentRemoved(_)) = (side, &output) {
                self.deferred_offers.remove(None, cx);
            }
            match side {
                Side::Subscribers => {
                    self.subtree.follow(&output);
                    self.flows.follow(&output, |hold| self.subtree.is_unread(hold), cx);
                }
                Side::Advertisers => {
                    self.aggregated.follow(&output);
                    self.adverts.follow(&output);
                }
            }
        }
    }

    pub(super) fn is_root_by(&self, route: NextHop) -> bool {
        route == NextHop::Here && self.subscribers.parent().is_none()
    }

    fn is_interested(&self, side: Side) -> bool {
        match side {
            Side::Subscribers => !self.flows.readers.is_empty(),
            Side::Advertisers => self.publication.is_some() || self.lease.is_some(),
        }
    }

    pub(super) fn is_needed(&self, side: Side) -> bool {
        self.is_interested(side)
            || match side {
                Side::Subscribers => self.subscribers.serves_others(),
                Side::Advertisers => self.adverts.tree_node.serves_others(),
            }
    }

    /// `is_root` is left false, since the ring decides that.
    pub fn position(&self) -> TreePosition {
        TreePosition {
            is_root: false,
            is_in_tree: self.is_needed(Side::Subscribers),
            parent: self.parent(),
            subscriptions: self.flows.readers.len() as u64,
            publishes: self.is_advertising(),
        }
    }

    pub(super) fn reshape(&mut self, cx: &mut Context) {
        let (key, route) = (self.key, cx.membership.route(self.key));
        self.follow_successor(route, cx);
        while let Some((from, offer)) = self.deferred_offers.pop_due(cx) {
            self.flows.accept((from, false), &offer, &self.subscribers, cx);
        }
        if self.lease_deadline().is_some_and(|at| at <= cx.now) {
            self.end_lease(cx);
        }
        let expiry = Some(cx.now).filter(|now| cx.has_run_out(*now));
        for side in [Side::Subscribers, Side::Advertisers] {
            let is_interested = self.is_interested(side);
            self.act(side, cx, |tree_node, edges, inner_cx| {
                tree_node.attach_if_needed(route, is_interested, expiry, edges, inner_cx);
            });
        }
        let is_disconnected = self.subscribers.parent().is_some() && !self.is_connected();
        self.successor = match route {
            _ if !is_disconnected || (self.successor.is_none() && !self.is_root) => None,
            NextHop::Via(hop) => Some(hop.id),
            NextHop::Here | NextHop::Nowhere => self.successor.or(self.parent()),
        };
        let is_root = self.is_root_by(route);
        if std::mem::replace(&mut self.is_root, is_root) && !is_root {
            self.flows.decline_publishers(cx);
        }
        let grace_until =
            cx.ring(|ring, inner_cx| ring.grace_until(key, inner_cx)).filter(|_| is_root);
        if std::mem::replace(&mut self.grace_until, grace_until) != grace_until {
            self.flows.wake_all();
        }

        self.propagate_interest(cx);
        let own_interest = match (is_root, self.is_needed(Side::Subscribers), grace_until) {
            (false, ..) => RootInterest::Unknown,
            (true, true, Some(_)) => RootInterest::Provisional(cx.me),
            (true, true, None) => RootInterest::Everything(cx.me),
            (true, false, Some(_)) => RootInterest::Undecided,
            (true, false, None) => RootInterest::Nothing,
        };
        if self.is_needed(Side::Advertisers) {
            cx.rare.note_if(self.successor.is_some(), Rare::NoticeWithheld);
            cx.rare.note_if(own_interest == RootInterest::Undecided, Rare::InterestUndecided);
        }
        let before = self.adverts.interest_for_publisher();
        self.adverts.advance(own_interest, self.successor.is_some(), cx);
        cx.note_interest_change(
            self.lease.is_some() && before != self.adverts.interest_for_publisher(),
        );
    }

    /// A successor that is still joining may be slow to pass the tree on. A closer joiner takes
    /// this node's welcome to mean that the handover is done, and so must get the tree from here.
    fn follow_successor(&mut self, route: NextHop, cx: &mut Context) {
        if let (Some(successor), NextHop::Via(hop), Some(parent)) =
            (self.successor, route, self.parent())
            && self.key.rank(hop.id) < self.key.rank(successor).min(self.key.rank(parent))
        {
            cx.rare.note(Rare::SuccessorOvertaken);
            self.act(Side::Subscribers, cx, |tree_node, _, inner_cx| {
                tree_node.move_from(parent, inner_cx)
            });
        }
    }

    pub(super) fn report(&mut self, cx: &mut Context) {
        let is_established_root = self.is_root && self.grace_until.is_none();
        let confirms = is_established_root
            && self.adverts.tree_node.parent().is_none()
            && self.adverts.is_acked_by_all();
        let is_settled = !self.subscribers.awaits_subtree()
            || (!self.flows.is_tentative() && self.deferred_offers.is_empty());
        for (side, confirms, is_settled) in [
            (Side::Subscribers, confirms, is_settled),
            (Side::Advertisers, is_established_root, true),
        ] {
            if self.is_needed(side) {
                self.act(side, cx, |tree_node, _, inner_cx| {
                    tree_node.report(confirms, is_settled, inner_cx)
                });
            } else {
                self.act(side, cx, |tree_node, _, inner_cx| tree_node.prune(inner_cx));
            }
        }
        self.flows.expire(self.is_needed(Side::Subscribers), cx);
        self.attachment.report(self.subscribers.path_state(), &self.flows.readers, cx);
        self.propagate_grants(cx);
        self.update_worker_tracking(cx);
        if self.is_unused() {
            self.aggregated.clear((self.key, &self.adverts.tree_node), cx);
        }

        let node_deadlines = [self.subscribers.deadline(), self.adverts.tree_node.deadline()];
        let give_ups = [
            self.attachment.deadline(&self.flows.readers, cx),
            self.flows.expiry(),
            self.deferred_offers.deadline(),
        ];
        let give_up = earliest(node_deadlines.into_iter().chain(give_ups))
            .map(|at| at.max(cx.no_give_up_until));
        self.shape_deadline = earliest([give_up, self.grace_until, self.lease_deadline()]);
    }
}
