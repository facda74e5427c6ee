//! Everything that a node does for one key.
//!
//! Two Scribe trees share the key's root. Subscribers join one, and flows go down it. Publishers
//! advertise themselves in the other, and the root's interest goes down that.
//!
//! Input only changes state. [`Tree::advance`] then acts on all of it at once, in an order that the
//! protocol relies on: first the tree's shape, then acks, and last the barriers, status reports and
//! goodbyes that must not overtake those acks.

mod adverts;
mod aggregated_interest;
mod attachment;
mod deferred_offers;
mod flows;
mod propagation;
mod publication;
mod publisher_view;
mod shape;
mod subtree_interest;

use std::time::Duration;

use rootcast_base::{Alarm, Contact, NodeId, Rare, Time, earliest};
use rootcast_overlay::{Edge, Key, PathState, TreeMessage, TreeNode};
use rootcast_reliability::{
    Epoch, FeedId, FlowId, SubscriptionId,
    flow::{Ack, Batch, BatchPayload, DataHeader, FeedOffer},
    link::BreakCause,
};

use crate::{
    context::Context,
    frame::{Control, NoticeVersion, RootInterest, Side},
    matching::MatchContext,
};
use adverts::Adverts;
pub(crate) use aggregated_interest::AggregatedInterest;
use attachment::Attachment;
use deferred_offers::DeferredOffers;
use flows::Flows;
use publication::Publication;
pub(crate) use publication::TreeKind;
use publisher_view::{AdvertLease, WorkerTracking};
pub(crate) use publisher_view::{InterestConfidence, WorkerList};
pub(crate) use subtree_interest::{InterestOwner, SubtreeInterest};

#[derive(Debug)]
pub(crate) struct Tree {
    key: Key,
    subscribers: TreeNode,
    adverts: Adverts,
    flows: Flows,
    deferred_offers: DeferredOffers,
    attachment: Attachment,
    subtree: SubtreeInterest,
    aggregated: AggregatedInterest,
    lease: Option<Box<AdvertLease>>,
    worker_tracking: WorkerTracking,
    publication: Option<Publication>,
    /// Whether more than flows may have changed since the last advance.
    is_stale: bool,
    is_root: bool,
    /// The next hop, if this node was the root and its subscribers have not yet reached the new
    /// root. No parent has a hold for them meanwhile, so this node's publishers must wait.
    successor: Option<NodeId>,
    /// Until when this node, as the root, is in grace.
    grace_until: Option<Time>,
    /// The deadlines of all but flows and the publication, as of the last change of shape.
    shape_deadline: Option<Time>,
    pub is_queued: bool,
    pub alarm: Alarm,
}

impl Tree {
    pub fn new(key: Key, now: Time) -> Self {
        Self {
            key,
            subscribers: TreeNode::new(key, true, now),
            adverts: Adverts::new(key, now),
            flows: Flows::new(key),
            deferred_offers: DeferredOffers::default(),
            attachment: Attachment::default(),
            subtree: SubtreeInterest::default(),
            aggregated: AggregatedInterest::default(),
            lease: None,
            worker_tracking: WorkerTracking::default(),
            publication: None,
            is_stale: true,
            is_root: false,
            successor: None,
            grace_until: None,
            shape_deadline: None,
            is_queued: false,
            alarm: Alarm::default(),
        }
    }

    /// Adds a subscription, which also gets retained messages up to the age `since`. The caller
    /// adds its interest next.
    pub fn subscribe(
        &mut self,
        id: SubscriptionId,
        since: Duration,
        never_slows: bool,
        cx: &mut Context,
    ) {
        self.flows.readers.insert(id, cx.now, since, never_slows.then(|| cx.overflow.clone()));
        if !id.is_public() {
            self.flows.readers.put_in_force(id, cx.now);
        }
        if !since.is_zero() {
            self.subtree.mark_retroactive();
        }
        self.flows.add_readers(cx.now);
        if let Some(publication) = &self.publication {
            let now = cx.now;
            publication.source(cx).add_readers(&self.flows.readers, now);
        }
    }

    /// The caller has already removed the subscription's interest.
    pub fn unsubscribe(&mut self, id: SubscriptionId, cx: &mut Context) {
        self.subtree.forget(id);
        self.flows.remove_reader(id);
        self.publication.iter().for_each(|publication| publication.source(cx).remove_reader(id));
    }

    /// Returns whether flows were waiting for room in the subscription's queue.
    pub fn consumed(&mut self, id: SubscriptionId, cost: usize) -> bool {
        let were_waiting = self.flows.readers.consumed(id, cost);
        if were_waiting {
            self.flows.wake_all();
        }
        were_waiting
    }

    pub fn set_unattended(&mut self, id: SubscriptionId, is_unattended: bool) {
        self.flows.readers.set_unattended(id, is_unattended);
    }

    pub fn is_publishing(&self) -> bool {
        self.publication.is_some()
    }

    /// Whether this node's own flow on this tree has messages with no delivery result.
    pub fn is_behind(&self, cx: &Context) -> bool {
        self.publication.as_ref().is_some_and(|publication| publication.is_behind(cx))
    }

    /// This node's own flow on this tree, which is about to get a batch.
    pub fn flow_to_append(&mut self, kind: TreeKind, cx: &mut Context) -> Epoch {
        self.is_stale |= self.publication.is_none();
        let readers = &self.flows.readers;
        self.publication
            .get_or_insert_with(|| Publication::new(self.key, kind, readers, cx))
            .append(cx)
    }

    /// Ends this node's own flow once it is settled or, with `at_once`, without waiting.
    pub fn stop_publishing(&mut self, at_once: bool) {
        self.publication.iter_mut().for_each(|publication| publication.close(at_once));
    }

    pub fn handle_edge(
        &mut self,
        from: Contact,
        (side, edge): (Side, Edge),
        message: TreeMessage,
        cx: &mut Context,
    ) {
        self.act(side, cx, |tree_node, _, inner_cx| {
            tree_node.handle(from, edge, message, inner_cx)
        });
    }

    pub fn handle_notice(
        &mut self,
        (from, edge): (Contact, Edge),
        version: NoticeVersion,
        interest: RootInterest,
        cx: &mut Context,
    ) {
        if interest != RootInterest::Unknown && self.adverts.tree_node.is_parent(from.id, edge) {
            self.aggregated.keep_only_from(edge, (self.key, &self.adverts.tree_node), cx);
        }
        self.adverts.handle_notice(from, edge, version, interest);
        self.is_stale = true;
    }

    pub fn handle_notice_ack(&mut self, from: NodeId, edge: Edge, version: NoticeVersion) {
        self.adverts.handle_notice_ack(from, edge, version);
        self.is_stale = true;
    }

    pub fn handle_offer(
        &mut self,
        from: Contact,
        edge: Option<Edge>,
        offer: &FeedOffer,
        cx: &mut Context,
    ) {
        let is_welcome = match edge {
            Some(edge) => self.subscribers.is_parent(from.id, edge),
            None => {
                offer.flow.publisher == from.id && self.is_root_by(cx.membership.route(self.key))
            }
        };
        if is_welcome && edge.is_some() && self.flows.is_outdated(offer, cx.now) {
            self.deferred_offers.add(self.key, from, offer, cx);
        } else if is_welcome {
            self.flows.accept((from, edge.is_none()), offer, &self.subscribers, cx);
            self.is_root |= edge.is_none();
        } else if edge.is_none() {
            cx.rare.note(Rare::OfferDeclined);
            cx.send(from, Control::Decline(offer.feed));
        }
        self.is_stale = true;
    }

    pub fn handle_data(
        &mut self,
        flow: FlowId,
        header: DataHeader,
        payload: BatchPayload,
        cx: &mut Context,
    ) {
        let match_context = MatchContext {
            key: self.key,
            subtree: &self.subtree,
            aggregated: &self.aggregated,
            is_upward: false,
        };
        self.flows.handle_data(flow, (header, payload), match_context, cx);
    }

    /// Takes a copy of one of this node's own batches, in place of the slice that it may hold.
    pub fn replace(&mut self, flow: FlowId, copy: Batch) {
        self.flows.replace(flow, copy);
    }

    /// Takes an ack for a flow that passes through or, with none, for this node's own.
    pub fn handle_ack(&mut self, from: NodeId, flow: Option<FlowId>, ack: Ack, cx: &mut Context) {
        match (flow, &mut self.publication) {
            (Some(flow), _) => self.flows.handle_ack(flow, from, ack, cx.now),
            (None, Some(publication)) => publication.handle_ack(from, ack, cx),
            (None, None) => {}
        }
    }

    pub fn handle_withdrawal(
        &mut self,
        (from, feed): (NodeId, FeedId),
        flow: FlowId,
        cx: &mut Context,
    ) {
        if !(self.parent() == Some(from) && self.deferred_offers.remove(Some(feed), cx)) {
            self.flows.withdraw(flow, cx);
        }
        self.is_stale = true;
    }

    pub fn handle_decline(&mut self, from: NodeId, feed: FeedId, cx: &mut Context) {
        self.publication
            .iter_mut()
            .for_each(|publication| publication.handle_decline(from, feed, cx));
    }

    /// Whether a change in this peer's state concerns the tree.
    pub fn involves(&self, peer: NodeId) -> bool {
        let is_neighbour =
            |tree_node: &TreeNode| tree_node.is_moving() || tree_node.is_neighbour(peer);
        is_neighbour(&self.subscribers)
            || is_neighbour(&self.adverts.tree_node)
            || self.flows.is_fed_by(peer)
            || self.publication.as_ref().is_some_and(|publication| publication.involves(peer))
    }

    pub fn handle_break(
        &mut self,
        peer: Contact,
        cause: BreakCause,
        since: Time,
        cx: &mut Context,
    ) {
        for side in [Side::Subscribers, Side::Advertisers] {
            self.act(side, cx, |tree_node, _, inner_cx| {
                tree_node.handle_break(peer, since, inner_cx)
            });
        }
        self.flows.withdraw_from(peer.id, cx);
        self.publication
            .iter_mut()
            .for_each(|publication| publication.handle_break(peer.id, cause, cx));
    }

    pub fn move_from(&mut self, peer: NodeId, cx: &mut Context) {
        for side in [Side::Subscribers, Side::Advertisers] {
            self.act(side, cx, |tree_node, _, inner_cx| tree_node.move_from(peer, inner_cx));
        }
    }

    /// Whether a change of routes or graces concerns the tree.
    pub fn follows_ring(&self) -> bool {
        self.is_root
            || self.successor.is_some()
            || (self.subscribers.parent().is_none() && self.is_needed(Side::Subscribers))
            || (self.adverts.tree_node.parent().is_none() && self.is_needed(Side::Advertisers))
    }

    /// This node was paused for so long that publishers may have come and forgotten their flows.
    pub fn report_unknown_gap(&mut self, cx: &mut Context) {
        attachment::report_unknown_gap(&self.flows.readers, cx);
    }

    /// Makes the next advance recheck everything.
    pub fn refresh(&mut self) {
        self.is_stale = true;
    }

    pub fn handle_timeout(&mut self, now: Time) {
        self.is_stale |= self.shape_deadline.is_some_and(|at| at <= now);
        self.flows.handle_timeout(now);
    }

    /// Does all that can be done now, and returns when to do so again.
    pub fn advance(&mut self, cx: &mut Context) -> Option<Time> {
        self.is_stale |= self.subscribers.is_moving();
        if self.is_stale {
            self.reshape(cx);
        }
        let stall_timeout = cx.settings.stall_timeout;
        if self.flows.readers.mark_stalled(|since| cx.has_run_out(since + stall_timeout)) {
            cx.rare.note(Rare::SubscriptionStalled);
            self.flows.wake_all();
        }
        let (interest, readers) = (self.adverts.interest_for_publisher(), &mut self.flows.readers);
        let match_context = MatchContext {
            key: self.key,
            subtree: &self.subtree,
            aggregated: &self.aggregated,
            is_upward: true,
        };
        if self
            .publication
            .take_if(|it| it.advance(interest, (match_context, readers), cx))
            .is_some()
        {
            self.is_stale = true;
        }
        let is_in_grace = self.grace_until.is_some();
        let probe =
            self.flows.advance(MatchContext { is_upward: false, ..match_context }, is_in_grace, cx);
        if self.is_stale {
            self.report(cx);
            self.is_stale = false;
        }
        let publication =
            self.publication.as_ref().and_then(|publication| publication.deadline(cx));
        let stall = self.flows.readers.stuck_since().map(|since| since + stall_timeout);
        earliest([
            probe,
            publication,
            self.shape_deadline,
            stall.map(|at| at.max(cx.no_give_up_until)),
        ])
    }

    /// Whether this node has a path to the root as a subscriber.
    pub fn is_connected(&self) -> bool {
        !matches!(self.subscribers.path_state(), PathState::Disconnected(_))
    }

    pub fn owes_counts(&self) -> bool {
        self.flows.owes_counts()
    }

    /// Whether there is nothing left to remember.
    pub fn is_unused(&self) -> bool {
        !self.is_needed(Side::Subscribers)
            && !self.is_needed(Side::Advertisers)
            && self.flows.is_empty()
    }

    /// This node's parent among the subscribers.
    pub fn parent(&self) -> Option<NodeId> {
        self.subscribers.parent().map(|(parent, _)| parent.id)
    }
}
