//! Everything that a node does for one key.
//!
//! Two Scribe trees share the key's root. Subscribers join one, and streams flow down it. Publishers
//! advertise themselves in the other, and the root's interest flows down that.
//!
//! Input only changes state. [`Tree::advance`] then acts on all of it at once, in an order that the
//! protocol counts on: first the tree's shape, then acks, and last the questions, answers and
//! goodbyes that must not overtake those acks.

mod adverts;
mod audience;
mod demand;
mod probation;
mod publication;
mod shape;
mod streams;
mod tidings;
mod touch;
mod wishing;

use std::time::Duration;

use rootcast_base::{Alarm, Contact, NodeId, Rare, Time, earliest};
use rootcast_overlay::{Branch, Edge, Key, Standing, TreeMessage};
use rootcast_reliability::{
    Epoch, FeedId, StreamId, SubscriptionId,
    link::Cause,
    stream::{Ack, Batch, Cargo, Data, Offer},
};

use crate::{
    context::Context,
    frame::{Control, Interest, Side, Version},
    matching::Scene,
};
use adverts::Adverts;
use audience::{Lease, Staff};
pub(crate) use audience::{Word, Workers};
pub(crate) use demand::{Demand, Holder};
use probation::Probation;
pub(crate) use publication::Kind;
use publication::Publication;
use streams::Streams;
pub(crate) use tidings::Tidings;
use touch::Touch;

#[derive(Debug)]
pub(crate) struct Tree {
    key: Key,
    subscribers: Branch,
    adverts: Adverts,
    streams: Streams,
    probation: Probation,
    touch: Touch,
    demand: Demand,
    tidings: Tidings,
    lease: Option<Box<Lease>>,
    staff: Staff,
    publication: Option<Publication>,
    /// Whether more than streams may have changed since the last advance.
    is_stale: bool,
    is_root: bool,
    /// The next hop, if it was the root and its subscribers have not reached the new one. No parent
    /// holds their place meanwhile, so its publishers must wait.
    heir: Option<NodeId>,
    /// Until when this node, as the root, is in grace.
    grace_until: Option<Time>,
    /// The deadlines of all but streams and the publication, as of the last change of shape.
    shape_deadline: Option<Time>,
    pub is_queued: bool,
    pub alarm: Alarm,
}

impl Tree {
    pub fn new(key: Key, now: Time) -> Self {
        Self {
            key,
            subscribers: Branch::new(key, true, now),
            adverts: Adverts::new(key, now),
            streams: Streams::new(key),
            probation: Probation::default(),
            touch: Touch::default(),
            demand: Demand::default(),
            tidings: Tidings::default(),
            lease: None,
            staff: Staff::default(),
            publication: None,
            is_stale: true,
            is_root: false,
            heir: None,
            grace_until: None,
            shape_deadline: None,
            is_queued: false,
            alarm: Alarm::default(),
        }
    }

    /// Adds a subscription, which also wants what is retained from so long ago. Its wishes come next.
    pub fn subscribe(
        &mut self,
        id: SubscriptionId,
        since: Duration,
        never_slows: bool,
        cx: &mut Context,
    ) {
        self.streams.readers.insert(id, cx.now, since, never_slows.then(|| cx.spare.clone()));
        if !id.is_public() {
            self.streams.readers.put_in_force(id, cx.now);
        }
        if !since.is_zero() {
            self.demand.reach_back();
        }
        self.streams.add_readers(cx.now);
        if let Some(publication) = &self.publication {
            let now = cx.now;
            publication.outlet(cx).add_readers(&self.streams.readers, now);
        }
    }

    /// Its wishes have gone already.
    pub fn unsubscribe(&mut self, id: SubscriptionId, cx: &mut Context) {
        self.demand.forget(id);
        self.streams.remove_reader(id);
        self.publication.iter().for_each(|publication| publication.outlet(cx).remove_reader(id));
    }

    /// Returns whether streams were waiting for that.
    pub fn consumed(&mut self, id: SubscriptionId, cost: usize) -> bool {
        let were_waiting = self.streams.readers.consumed(id, cost);
        if were_waiting {
            self.streams.wake_all();
        }
        were_waiting
    }

    pub fn set_unattended(&mut self, id: SubscriptionId, is_unattended: bool) {
        self.streams.readers.set_unattended(id, is_unattended);
    }

    pub fn is_publishing(&self) -> bool {
        self.publication.is_some()
    }

    /// Whether this node's own stream on this tree has messages with no verdict.
    pub fn is_behind(&self, cx: &Context) -> bool {
        self.publication.as_ref().is_some_and(|publication| publication.is_behind(cx))
    }

    /// This node's own stream on this tree, which is about to get a batch.
    pub fn stream_to_append(&mut self, kind: Kind, cx: &mut Context) -> Epoch {
        self.is_stale |= self.publication.is_none();
        let readers = &self.streams.readers;
        self.publication
            .get_or_insert_with(|| Publication::new(self.key, kind, readers, cx))
            .append(cx)
    }

    /// Ends this node's own stream once it is settled or, with `at_once`, without waiting.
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
        self.act(side, cx, |branch, _, turn| branch.handle(from, edge, message, turn));
    }

    pub fn handle_notice(
        &mut self,
        (from, edge): (Contact, Edge),
        version: Version,
        interest: Interest,
        cx: &mut Context,
    ) {
        if interest != Interest::Unknown && self.adverts.branch.is_parent(from.id, edge) {
            self.tidings.keep_only_from(edge, (self.key, &self.adverts.branch), cx);
        }
        self.adverts.handle_notice(from, edge, version, interest);
        self.is_stale = true;
    }

    pub fn handle_heard(&mut self, from: NodeId, edge: Edge, version: Version) {
        self.adverts.handle_heard(from, edge, version);
        self.is_stale = true;
    }

    pub fn handle_offer(
        &mut self,
        from: Contact,
        edge: Option<Edge>,
        offer: &Offer,
        cx: &mut Context,
    ) {
        let is_welcome = match edge {
            Some(edge) => self.subscribers.is_parent(from.id, edge),
            None => {
                offer.stream.publisher == from.id && self.is_root_by(cx.membership.route(self.key))
            }
        };
        if is_welcome && edge.is_some() && self.streams.is_outdated(offer, cx.now) {
            self.probation.add(self.key, from, offer, cx);
        } else if is_welcome {
            self.streams.accept((from, edge.is_none()), offer, &self.subscribers, cx);
            self.is_root |= edge.is_none();
        } else if edge.is_none() {
            cx.rare.note(Rare::OfferDeclined);
            cx.send(from, Control::Decline(offer.feed));
        }
        self.is_stale = true;
    }

    pub fn handle_data(&mut self, stream: StreamId, data: Data, cargo: Cargo, cx: &mut Context) {
        let scene =
            Scene { key: self.key, demand: &self.demand, tidings: &self.tidings, is_upward: false };
        self.streams.handle_data(stream, (data, cargo), scene, cx);
    }

    /// Takes a copy of one of this node's own batches, in place of the slice that it may hold.
    pub fn replace(&mut self, stream: StreamId, copy: Batch) {
        self.streams.replace(stream, copy);
    }

    /// Takes an ack for a stream that passes through or, with none, for this node's own.
    pub fn handle_ack(
        &mut self,
        from: NodeId,
        stream: Option<StreamId>,
        ack: Ack,
        cx: &mut Context,
    ) {
        match (stream, &mut self.publication) {
            (Some(stream), _) => self.streams.handle_ack(stream, from, ack, cx.now),
            (None, Some(publication)) => publication.handle_ack(from, ack, cx),
            (None, None) => {}
        }
    }

    pub fn handle_withdrawal(
        &mut self,
        (from, feed): (NodeId, FeedId),
        stream: StreamId,
        cx: &mut Context,
    ) {
        if !(self.parent() == Some(from) && self.probation.remove(Some(feed), cx)) {
            self.streams.withdraw(stream, cx);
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
        let is_neighbour = |branch: &Branch| branch.is_moving() || branch.is_neighbour(peer);
        is_neighbour(&self.subscribers)
            || is_neighbour(&self.adverts.branch)
            || self.streams.is_fed_by(peer)
            || self.publication.as_ref().is_some_and(|publication| publication.involves(peer))
    }

    pub fn handle_break(&mut self, peer: Contact, cause: Cause, since: Time, cx: &mut Context) {
        for side in [Side::Subscribers, Side::Advertisers] {
            self.act(side, cx, |branch, _, turn| branch.handle_break(peer, since, turn));
        }
        self.streams.withdraw_from(peer.id, cx);
        self.publication
            .iter_mut()
            .for_each(|publication| publication.handle_break(peer.id, cause, cx));
    }

    pub fn move_from(&mut self, peer: NodeId, cx: &mut Context) {
        for side in [Side::Subscribers, Side::Advertisers] {
            self.act(side, cx, |branch, _, turn| branch.move_from(peer, turn));
        }
    }

    /// Whether a change of routes or graces concerns the tree.
    pub fn follows_ring(&self) -> bool {
        self.is_root
            || self.heir.is_some()
            || (self.subscribers.parent().is_none() && self.is_needed(Side::Subscribers))
            || (self.adverts.branch.parent().is_none() && self.is_needed(Side::Advertisers))
    }

    /// This node has not run for so long that publishers may have come and forgotten their streams.
    pub fn miss_everything(&mut self, cx: &mut Context) {
        touch::miss_everything(&self.streams.readers, cx);
    }

    /// Has everything looked at again on the next advance.
    pub fn refresh(&mut self) {
        self.is_stale = true;
    }

    pub fn handle_timeout(&mut self, now: Time) {
        self.is_stale |= self.shape_deadline.is_some_and(|at| at <= now);
        self.streams.handle_timeout(now);
    }

    /// Does all that can be done now, and returns when to do so again.
    pub fn advance(&mut self, cx: &mut Context) -> Option<Time> {
        self.is_stale |= self.subscribers.is_moving();
        if self.is_stale {
            self.reshape(cx);
        }
        let stall_timeout = cx.settings.stall_timeout;
        if self.streams.readers.cut_loose(|since| cx.has_run_out(since + stall_timeout)) {
            cx.rare.note(Rare::SubscriptionCutLoose);
            self.streams.wake_all();
        }
        let (interest, readers) =
            (self.adverts.interest_for_publisher(), &mut self.streams.readers);
        let scene =
            Scene { key: self.key, demand: &self.demand, tidings: &self.tidings, is_upward: true };
        if self.publication.take_if(|it| it.advance(interest, (scene, readers), cx)).is_some() {
            self.is_stale = true;
        }
        let is_in_grace = self.grace_until.is_some();
        let probe = self.streams.advance(Scene { is_upward: false, ..scene }, is_in_grace, cx);
        if self.is_stale {
            self.report(cx);
            self.is_stale = false;
        }
        let publication =
            self.publication.as_ref().and_then(|publication| publication.deadline(cx));
        let stall = self.streams.readers.stuck_since().map(|since| since + stall_timeout);
        earliest([probe, publication, self.shape_deadline, stall.map(|at| at.max(cx.calm_until))])
    }

    /// Whether this node has a path to the root as a subscriber.
    pub fn is_placed(&self) -> bool {
        !matches!(self.subscribers.standing(), Standing::Adrift(_))
    }

    pub fn owes_counts(&self) -> bool {
        self.streams.owes_counts()
    }

    /// Whether there is nothing left to remember.
    pub fn is_spent(&self) -> bool {
        !self.is_needed(Side::Subscribers)
            && !self.is_needed(Side::Advertisers)
            && self.streams.is_empty()
    }

    /// This node's parent among the subscribers.
    pub fn parent(&self) -> Option<NodeId> {
        self.subscribers.parent().map(|(parent, _)| parent.id)
    }
}
