//! Does a tree's work, in an order that the protocol relies on: first the edges and the interest,
//! then the flows and their acks, and last the reports that must not overtake those acks.

use rootcast_base::{Rare, Time, earliest};
use rootcast_overlay::{
    EdgeNames, NextHop, OverlayContext, OwnNeed, RootDoubts, TreeNode, TreeNodeOutput, TreeReport,
};
use rootcast_reliability::SubscriptionId;

use super::{
    Tree, Work,
    departures::{DeparturePosition, DepartureWork},
};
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
        let is_waiting = self.doubts.as_ref().is_some_and(|it| it.subscribers_until.is_some());
        let flows = self.flows.advance(MatchScope { is_upward: false, ..scope }, is_waiting, cx);
        let has_ended = ended.is_some();
        let record = ended.iter().chain(&self.publication).find_map(|it| it.record());
        if let Some(record) = record {
            self.publication.iter_mut().for_each(|it| it.note_reported());
            self.departures.get_or_insert_default().report(record);
            self.advance_departures(cx);
        }
        if reconciles || has_ended || record.is_some() {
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
        let heir = cx.transport.ring().heir(self.key).filter(|_| self.key != cx.me.id.into());
        for side in Side::BOTH {
            let is_interested = self.is_interested(side);
            self.with_edges(side, cx, |edges, names, cx| {
                edges.advance_holds(may_give_up, cx);
                edges.attach_if_needed(route, is_interested, names, cx);
                // As a new root, this node may have just found that some orphans are back.
                edges.advance_holds(may_give_up, cx);
                let is_copied =
                    side == Side::Subscribers && (is_interested || edges.serves_others());
                edges.follow_heir(heir.filter(|_| is_copied), names, cx);
            });
        }
        self.update_root_role(route, cx);
        self.with_interest(cx, TreeInterest::track_groups);
        self.copy_groups(cx);
        let doubt = self.incomplete_cause();
        cx.rare.note_if(doubt.is_some(), Rare::RootInDoubt);
        self.interest.follow_absent(&self.subscribers);
        self.flows.follow_doubts(&self.subscribers, &self.interest, doubt);
        self.advance_departures(cx);

        let has_subscribers = self.is_needed(Side::Subscribers);
        let standing = TreeStanding {
            is_root: self.is_root,
            is_in_grace: self.may_lack_interest(has_subscribers),
            doubt,
            is_handing_over: self.successor.is_some(),
            has_subscribers,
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

    /// Whether this node is a new root, and subscriptions may be on their way to it. That lasts for
    /// the grace or, if it had a standby copy, until the hold that it made of that copy has ended.
    fn may_lack_interest(&self, has_subscribers: bool) -> bool {
        let RootDoubts { publishers_until, subscribers_until, .. } = self.doubts();
        let has_ended = |inherited| self.subscribers.holds().all(|hold| hold != inherited);
        subscribers_until.is_some()
            || (publishers_until.is_some()
                && has_subscribers
                && !self.inherited.is_some_and(has_ended))
    }

    /// Sends the heir the queue groups that count, if they have changed.
    fn copy_groups(&mut self, cx: &mut TreeContext<'_>) {
        let Some((heir, edge)) = self.subscribers.heir() else { return self.copied_groups = None };
        self.copied_groups.take_if(|copied| copied.0 != edge);
        let groups = self.interest.groups();
        if self.copied_groups.as_ref().map(|copied| &copied.1) == groups {
            return;
        }
        let both = groups.zip(self.copied_groups.as_ref());
        let added = both.and_then(|(groups, copied)| groups.added_since(&copied.1));
        let reset = (self.copied_groups.is_some() && added.is_none()).then_some(None);
        let parts = added.as_ref().or(groups).map(|groups| groups.to_wire(cx.now));
        let parts = parts.into_iter().flatten().map(Some);
        reset
            .into_iter()
            .chain(parts)
            .for_each(|it| cx.send(heir, Control::StandbyGroups(self.key, it)));
        self.copied_groups = groups.map(|groups| (edge, groups.clone()).into());
    }

    fn advance_departures(&mut self, cx: &mut TreeContext<'_>) {
        let (is_root, lost_at) = (self.is_root, self.doubts().departures_lost_at);
        let has_logs = cx.departures.get(self.key).is_some();
        if self.departures.is_none() && !has_logs && lost_at.is_none() {
            return;
        }
        let (key, route) = (self.key, cx.transport.ring().route(self.key));
        let (subscribers, advertisers) = (&self.subscribers, &self.advertisers);
        let position = DeparturePosition { key, route, subscribers, advertisers, is_root, lost_at };
        self.departures.get_or_insert_default().advance(position, &mut self.flows, cx);
        self.departures.take_if(|work| work.is_empty());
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
            // A publisher that has just crashed will never reach the next root.
            for record in self.flows.unfinished() {
                self.departures.get_or_insert_default().report(record);
            }
            self.flows.decline_publishers(cx);
        }
        let doubts =
            is_root.then(|| cx.transport.with_ring(cx.context, |it, cx| it.doubts(self.key, cx)));
        let doubts = doubts.filter(|doubts| *doubts != RootDoubts::default());
        let was_waiting = self.doubts().subscribers_until.is_some();
        self.doubts = doubts.map(Box::new);
        if was_waiting != self.doubts().subscribers_until.is_some() {
            self.flows.wake_all();
        }
        if self.doubts().publishers_until.is_none() {
            self.inherited = None;
        }
    }

    /// Sends and acknowledges barriers on each side, or prunes this node from a side that does not
    /// need it.
    fn report_to_neighbours(&mut self, cx: &mut TreeContext<'_>) {
        let is_established_root = self.is_root && self.doubts().publishers_until.is_none();
        let confirms_subscribers = is_established_root
            && self.advertisers.parent().is_none()
            && self.interest.is_notice_acked();
        let is_subtree_ready = !self.subscribers.awaits_subtree()
            || (!self.flows.is_tentative() && self.deferred_offers.is_empty());
        let reads = |id: SubscriptionId| !id.is_public() || cx.interest.local.is_reader(id);
        let own = match self.flows.readers.is_empty() {
            true => OwnNeed::Nothing,
            false if self.flows.readers.ids().any(reads) => OwnNeed::Flows,
            false => OwnNeed::Tasks,
        };
        for (side, can_confirm, is_subtree_ready) in [
            (Side::Subscribers, confirms_subscribers, is_subtree_ready),
            (Side::Advertisers, is_established_root, self.interest.is_notice_answered()),
        ] {
            if self.is_needed(side) {
                let report = TreeReport { own, can_confirm, is_subtree_ready };
                self.with_edges(side, cx, |edges, _, cx| edges.report(report, cx));
            } else {
                self.with_edges(side, cx, |edges, _, cx| edges.prune(cx));
            }
        }
    }

    /// Drops what has expired, and passes the tree's state to the local subscriptions and to the
    /// layer above.
    fn finish_reconciling(&mut self, cx: &mut TreeContext<'_>) {
        self.flows.expire(self.is_needed(Side::Subscribers), cx);
        let path_state = self.subscribers.path_state();
        if let Some(since) = self.attachment.report(path_state, &self.flows.readers, cx) {
            self.note_absence(since, cx);
        }
        for grant in self.with_interest(cx, TreeInterest::take_grants) {
            self.attachment.confirm(&grant, &mut self.flows.readers, cx);
        }
        let publishes = self.publication.as_ref().map_or(self.has_lease(), |it| !it.is_direct());
        let has_ended_doubt = self.with_interest(cx, |it, cx| it.track_confidence(publishes, cx));
        cx.output.has_ended_doubt |= has_ended_doubt;
        if self.with_interest(cx, |it, cx| it.track_streams(publishes, cx)) {
            cx.output.validated_streams.push(self.key);
        }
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
            self.departures.as_ref().and_then(|work| work.deadline()),
        ]);
        let give_up_at = give_up_at.map(|at| cx.give_up_time(at));
        earliest([
            give_up_at,
            self.doubts().deadline(),
            self.lease_deadline(),
            self.interest.deadline(),
        ])
    }

    /// Only the holder of a lease waits for such a change. One event stands for all trees.
    pub(super) fn report_interest_change(&self, cx: &mut TreeContext<'_>) {
        if self.has_lease() && !std::mem::replace(&mut cx.output.has_interest_changed, true) {
            cx.events.push(MulticastEvent::InterestChanged);
        }
    }

    /// Runs `act` on one side's edges. The links, the interest and the flows then follow each change.
    pub(super) fn with_edges(
        &mut self,
        side: Side,
        cx: &mut TreeContext<'_>,
        act: impl FnOnce(&mut TreeNode, &mut EdgeNames, &mut OverlayContext<'_, TreeNodeOutput>),
    ) {
        let edges = match side {
            Side::Subscribers => &mut self.subscribers,
            Side::Advertisers => &mut self.advertisers,
        };
        let names = &mut *cx.edge_names;
        for change in cx.transport.with_overlay(cx.context, |cx| act(edges, names, cx)) {
            match change {
                TreeNodeOutput::Send(to, edge, message) => {
                    cx.send(to, Control::Tree(self.key, side, edge, message));
                    continue;
                }
                TreeNodeOutput::SendToHeir(to, edge, message) => {
                    cx.send(to, Control::Standby(self.key, edge, message));
                    continue;
                }
                TreeNodeOutput::ChildAdded(peer, _) | TreeNodeOutput::ParentAdded(peer) => {
                    cx.watch(peer);
                }
                TreeNodeOutput::ChildRemoved(id, _) | TreeNodeOutput::ParentRemoved(id) => {
                    cx.transport.unwatch(id);
                }
                TreeNodeOutput::HoldInherited(hold) => self.inherited = Some(hold),
                TreeNodeOutput::HoldUnread(_) | TreeNodeOutput::HoldEnded { .. } => {}
            }
            self.interest.follow(side, &change);
            if side == Side::Subscribers {
                match change {
                    TreeNodeOutput::ParentRemoved(_) => {
                        _ = self.deferred_offers.remove(None, cx.index)
                    }
                    TreeNodeOutput::ParentAdded(_) => {
                        self.departures.iter_mut().for_each(|work| work.forget_root());
                    }
                    TreeNodeOutput::ChildAdded(child, edge) => {
                        DepartureWork::send_all(
                            self.departures.as_deref(),
                            (child, edge),
                            self.key,
                            cx,
                        );
                    }
                    _ => {}
                }
                self.flows.follow(&change, (&self.subscribers, &self.interest), cx);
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
