//! Does a tree's work, in an order that the protocol relies on: first the edges and the interest,
//! then the flows and their acks, and last the reports that must not overtake those acks.

use rootcast_base::{Rare, Time, earliest};
use rootcast_overlay::{Edge, NextHop, OverlayContext, TreeNode, TreeNodeOutput};

use super::{Tree, Work};
use crate::{
    interest::{InterestContext, TreeInterest, TreeStanding},
    multicast::{
        context::{MatchScope, TreeContext},
        output::MulticastEvent,
    },
    wire::{Control, Side},
};

impl Tree {
    /// Does the work, and returns when there is more.
    pub fn advance(&mut self, work: Work, cx: &mut TreeContext<'_>) -> Option<Time> {
        // A node that is moving to a new parent waits for acks from its subtree.
        let reconciles = work == Work::Reconcile || self.subscribers.is_moving();
        if reconciles {
            self.reconcile(cx);
        }
        let stall_timeout = cx.settings.stall_timeout;
        if self.flows.readers.mark_stalled(|since| cx.has_run_out(since + stall_timeout)) {
            cx.rare.note(Rare::SubscriptionStalled);
            self.flows.wake_all();
        }
        let scope = MatchScope { key: self.key, interest: &self.interest, is_upward: true };
        let ended = self.publication.take_if(|it| it.advance(scope, &mut self.flows.readers, cx));
        let is_in_grace = self.grace_until.is_some();
        let flows = self.flows.advance(MatchScope { is_upward: false, ..scope }, is_in_grace, cx);
        if reconciles || ended.is_some() {
            self.report_to_neighbours(cx);
            self.finish_reconciling(cx);
        }
        let publication = self.publication.as_ref().and_then(|it| it.deadline(cx));
        let stall = self.flows.readers.stuck_since().map(|at| cx.give_up_time(at + stall_timeout));
        earliest([flows, publication, self.reconcile_at, stall])
    }

    /// Attaches this node along its route wherever it lacks a parent, takes on or gives up the role
    /// of the root, and tells its neighbours what is wanted.
    fn reconcile(&mut self, cx: &mut TreeContext<'_>) {
        let route = cx.transport.ring().route(self.key);
        self.follow_successor(route, cx);
        while let Some((from, offer)) = self.deferred_offers.pop_due(cx) {
            self.flows.accept((from, false), &offer, &self.subscribers, cx);
        }
        if self.lease_deadline().is_some_and(|at| at <= cx.now) {
            _ = self.end_lease(cx.index);
        }
        let may_give_up = cx.may_give_up();
        for side in Side::BOTH {
            let is_interested = self.is_interested(side);
            self.with_edges(side, cx, |edges, last_edge, cx| {
                if may_give_up {
                    edges.expire_holds(cx);
                }
                edges.attach_if_needed(route, is_interested, last_edge, cx);
            });
        }
        self.update_root_role(route, cx);
        self.with_interest(cx, TreeInterest::track_groups);

        let standing = TreeStanding {
            is_root: self.is_root,
            is_in_grace: self.grace_until.is_some(),
            is_handing_over: self.successor.is_some(),
            has_subscribers: self.is_needed(Side::Subscribers),
            has_advertisers: self.is_needed(Side::Advertisers),
        };
        let propagated = self.with_interest(cx, |interest, cx| interest.propagate(standing, cx));
        if propagated.is_retroactive {
            self.flows.discard_filtered(cx);
        }
        if propagated.has_changed {
            self.report_interest_change(cx);
        }
    }

    /// A successor that is still joining may be slow to pass the tree on. A closer joiner takes
    /// this node's welcome to mean that the handover is done, and so must get the tree from here.
    fn follow_successor(&mut self, route: NextHop, cx: &mut TreeContext<'_>) {
        if let (Some(successor), NextHop::Via(hop), Some(parent)) =
            (self.successor, route, self.parent())
            && self.key.rank(hop.id) < self.key.rank(successor).min(self.key.rank(parent))
        {
            cx.rare.note(Rare::SuccessorOvertaken);
            self.with_edges(Side::Subscribers, cx, |edges, _, cx| edges.move_from(parent, cx));
        }
    }

    fn update_root_role(&mut self, route: NextHop, cx: &mut TreeContext<'_>) {
        // A handover lasts from when the root takes a parent until it has a path to the new root.
        let was_root = self.is_root || self.successor.is_some();
        let is_handing_over = was_root && self.parent().is_some() && !self.is_connected();
        self.successor = match route {
            _ if !is_handing_over => None,
            NextHop::Via(hop) => Some(hop.id),
            NextHop::Here | NextHop::Nowhere => self.successor.or(self.parent()),
        };
        let is_root = self.is_root_by(route);
        if std::mem::replace(&mut self.is_root, is_root) && !is_root {
            self.flows.decline_publishers(cx);
        }
        let grace_until =
            cx.transport.with_ring(cx.context, |ring, cx| ring.grace_until(self.key, cx));
        let grace_until = grace_until.filter(|_| is_root);
        if std::mem::replace(&mut self.grace_until, grace_until) != grace_until {
            self.flows.wake_all();
        }
    }

    /// Sends and acknowledges barriers on each side, or prunes this node from a side that does not
    /// need it.
    fn report_to_neighbours(&mut self, cx: &mut TreeContext<'_>) {
        let is_established_root = self.is_root && self.grace_until.is_none();
        let confirms_subscribers = is_established_root
            && self.advertisers.parent().is_none()
            && self.interest.is_notice_acked();
        let is_subtree_ready = !self.subscribers.awaits_subtree()
            || (!self.flows.is_tentative() && self.deferred_offers.is_empty());
        for (side, confirms, is_ready) in [
            (Side::Subscribers, confirms_subscribers, is_subtree_ready),
            (Side::Advertisers, is_established_root, true),
        ] {
            if self.is_needed(side) {
                self.with_edges(side, cx, |edges, _, cx| edges.report(confirms, is_ready, cx));
            } else {
                self.with_edges(side, cx, |edges, _, cx| edges.prune(cx));
            }
        }
    }

    /// Drops what has expired, and passes the tree's state to the local subscriptions and to the
    /// layer above.
    fn finish_reconciling(&mut self, cx: &mut TreeContext<'_>) {
        self.flows.expire(self.is_needed(Side::Subscribers), cx);
        self.attachment.report(self.subscribers.path_state(), &self.flows.readers, cx);
        for grant in self.with_interest(cx, TreeInterest::take_grants) {
            self.attachment.confirm(&grant, &mut self.flows.readers, cx);
        }
        let publishes = self.publication.as_ref().map_or(self.has_lease(), |it| !it.is_direct());
        let has_ended_doubt = self.with_interest(cx, |it, cx| it.track_confidence(publishes, cx));
        cx.output.has_ended_doubt |= has_ended_doubt;
        if self.is_unused() {
            self.with_interest(cx, TreeInterest::clear);
        }
        self.reconcile_at = self.next_reconcile(cx);
    }

    /// When a hold, a grace, a lease or another wait ends.
    fn next_reconcile(&self, cx: &TreeContext<'_>) -> Option<Time> {
        let give_up_at = earliest([
            self.subscribers.deadline(),
            self.advertisers.deadline(),
            self.attachment.deadline(&self.flows.readers, cx),
            self.flows.expiry(),
            self.deferred_offers.deadline(),
        ]);
        let give_up_at = give_up_at.map(|at| cx.give_up_time(at));
        earliest([give_up_at, self.grace_until, self.lease_deadline(), self.interest.deadline()])
    }

    /// Only the holder of a lease waits for such a change. One event stands for all trees.
    pub(super) fn report_interest_change(&self, cx: &mut TreeContext<'_>) {
        if self.has_lease() && !std::mem::replace(&mut cx.output.has_interest_changed, true) {
            cx.events.push(MulticastEvent::InterestChanged);
        }
    }

    /// Runs `act` on one side's edges. It is also given the number of the last edge that this node
    /// has made. The links, the interest and the flows then follow each change.
    pub(super) fn with_edges(
        &mut self,
        side: Side,
        cx: &mut TreeContext<'_>,
        act: impl FnOnce(&mut TreeNode, &mut Edge, &mut OverlayContext<'_, TreeNodeOutput>),
    ) {
        let edges = match side {
            Side::Subscribers => &mut self.subscribers,
            Side::Advertisers => &mut self.advertisers,
        };
        let last_edge = &mut *cx.last_edge;
        for change in cx.transport.with_overlay(cx.context, |cx| act(edges, last_edge, cx)) {
            match change {
                TreeNodeOutput::Send(to, edge, message) => {
                    cx.send(to, Control::Tree(self.key, side, edge, message));
                    continue;
                }
                TreeNodeOutput::ChildAdded(peer, _) | TreeNodeOutput::ParentAdded(peer) => {
                    cx.watch(peer);
                }
                TreeNodeOutput::ChildRemoved(id, _) | TreeNodeOutput::ParentRemoved(id) => {
                    cx.transport.unwatch(id);
                }
                TreeNodeOutput::HoldEnded { is_given_up, .. } => {
                    cx.rare.note(if is_given_up { Rare::HoldGivenUp } else { Rare::HoldReleased });
                }
            }
            self.interest.follow(side, &change);
            if side == Side::Subscribers {
                if let TreeNodeOutput::ParentRemoved(_) = change {
                    self.deferred_offers.remove(None, cx.index);
                }
                self.flows.follow(&change, |hold| self.interest.is_unread(hold), cx);
            }
        }
    }

    pub(super) fn with_interest<T>(
        &mut self,
        cx: &mut TreeContext<'_>,
        act: impl FnOnce(&mut TreeInterest, &mut InterestContext<'_>) -> T,
    ) -> T {
        let mut cx = InterestContext {
            context: cx.context,
            transport: cx.transport,
            local: &mut cx.interest.local,
            remote: &mut cx.interest.remote,
            key: self.key,
            subscribers: &self.subscribers,
            advertisers: &self.advertisers,
        };
        act(&mut self.interest, &mut cx)
    }
}
