//! Everything that a node does for one key.
//!
//! Two Scribe trees share the key's root. Subscribers join one, and streams flow down it. Publishers
//! advertise themselves in the other, and the root's interest flows down that.
//!
//! Input only changes state. [`Tree::advance`] then acts on all of it at once, in an order that the
//! protocol counts on: first the tree's shape, then acks, and last the questions, answers and
//! goodbyes that must not overtake those acks.

mod adverts;
mod probation;
mod publication;
mod readers;
mod streams;

use bytes::Bytes;
use rootcast_base::{Alarm, Contact, NodeId, Rare, Time, earliest};
use rootcast_overlay::{Branch, BranchOutput, Edge, Key, Route, Standing, TreeMessage};
use rootcast_reliability::{
    Epoch, FeedId, StreamId, SubscriptionId,
    link::Cause,
    stream::{Ack, Data, Offer},
};

use crate::{
    context::Context,
    frame::{Control, Interest, Side, Version},
};
use adverts::Adverts;
use probation::Probation;
pub(crate) use publication::Kind;
use publication::Publication;
use readers::Readers;
use streams::Streams;

#[derive(Debug)]
pub(crate) struct Tree {
    key: Key,
    subscribers: Branch,
    adverts: Adverts,
    streams: Streams,
    probation: Probation,
    readers: Readers,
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
            readers: Readers::default(),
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

    pub fn subscribe(&mut self, id: SubscriptionId, cx: &mut Context) {
        self.readers.add(id, cx.now);
        self.streams.add_readers(&self.readers.subscriptions, cx.now);
        self.is_stale = true;
    }

    pub fn unsubscribe(&mut self, id: SubscriptionId) {
        self.readers.subscriptions.remove(&id);
        self.streams.remove_reader(id);
        self.is_stale = true;
    }

    /// Returns whether streams were waiting for that.
    pub fn consumed(&mut self, id: SubscriptionId, cost: usize) -> bool {
        let reader = self.readers.subscriptions.get_mut(&id);
        let were_waiting = reader.is_some_and(|reader| reader.consumed(cost));
        if were_waiting {
            self.streams.wake_all();
        }
        were_waiting
    }

    pub fn is_publishing(&self) -> bool {
        self.publication.is_some()
    }

    /// This node's own stream on this tree, which is about to get a batch.
    pub fn stream_to_append(&mut self, kind: Kind, cx: &mut Context) -> Epoch {
        self.is_stale |= self.publication.is_none();
        self.publication.get_or_insert_with(|| Publication::new(self.key, kind, cx)).append(cx)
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
        from: Contact,
        edge: Edge,
        version: Version,
        interest: Interest,
    ) {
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
            let (branch, readers) = (&self.subscribers, &self.readers.subscriptions);
            self.streams.accept((from, edge.is_none()), offer, branch, readers, cx);
            self.is_root |= edge.is_none();
        } else if edge.is_none() {
            cx.rare.note(Rare::OfferDeclined);
            cx.send(from, Control::Decline(offer.feed));
        }
        self.is_stale = true;
    }

    pub fn handle_data(&mut self, stream: StreamId, data: Data, body: Bytes, cx: &mut Context) {
        self.streams.handle_data(stream, data, body, cx);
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
        let is_neighbour = |branch: &Branch| {
            let mut neighbours = branch.children().chain(branch.parent());
            branch.is_moving() || neighbours.any(|(contact, _)| contact.id == peer)
        };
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
        self.readers.miss_everything(cx);
    }

    /// Has everything looked at again on the next advance.
    pub fn refresh(&mut self) {
        self.is_stale = true;
    }

    pub fn handle_timeout(&mut self, now: Time) {
        self.is_stale |= self.shape_deadline.is_some_and(|at| at <= now);
        self.streams.wake_all();
    }

    /// Lets a branch act, and follows up on what it did.
    fn act(
        &mut self,
        side: Side,
        cx: &mut Context,
        act: impl FnOnce(&mut Branch, &mut Edge, &mut rootcast_overlay::Turn<'_, BranchOutput>),
    ) {
        self.is_stale = true;
        let branch = match side {
            Side::Subscribers => &mut self.subscribers,
            Side::Advertisers => &mut self.adverts.branch,
        };
        for output in cx.branch(|edges, turn| act(branch, edges, turn)) {
            match output {
                BranchOutput::Send(to, edge, message) => {
                    cx.send(to, Control::Tree(self.key, side, edge, message));
                    continue;
                }
                BranchOutput::ChildAdded(peer, _) | BranchOutput::ParentAdded(peer) => {
                    cx.watch(peer)
                }
                BranchOutput::ChildRemoved(id, _) | BranchOutput::ParentRemoved(id) => {
                    cx.links.unwatch(id)
                }
                BranchOutput::HoldEnded { is_given_up, .. } => {
                    cx.rare.note(if is_given_up { Rare::HoldGivenUp } else { Rare::HoldReleased });
                }
            }
            if let (Side::Subscribers, BranchOutput::ParentRemoved(_)) = (side, &output) {
                self.probation.remove(None, cx);
            }
            match side {
                Side::Subscribers => self.streams.follow(&output, cx),
                Side::Advertisers => self.adverts.follow(&output),
            }
        }
    }

    fn is_root_by(&self, route: Route) -> bool {
        route == Route::Here && self.subscribers.parent().is_none()
    }

    fn is_interested(&self, side: Side) -> bool {
        match side {
            Side::Subscribers => !self.readers.subscriptions.is_empty(),
            Side::Advertisers => self.publication.is_some(),
        }
    }

    fn is_needed(&self, side: Side) -> bool {
        self.is_interested(side)
            || match side {
                Side::Subscribers => self.subscribers.serves_others(),
                Side::Advertisers => self.adverts.branch.serves_others(),
            }
    }

    /// Does all that can be done now, and returns when to do so again.
    pub fn advance(&mut self, cx: &mut Context) -> Option<Time> {
        self.is_stale |= self.subscribers.is_moving();
        if self.is_stale {
            self.reshape(cx);
        }
        let interest = self.adverts.interest_for_publisher();
        if self.publication.take_if(|publication| publication.advance(interest, cx)).is_some() {
            self.is_stale = true;
        }
        self.readers.cut_stalled(cx, || self.streams.wake_all());
        let is_in_grace = self.grace_until.is_some();
        let probe = self.streams.advance(&mut self.readers.subscriptions, is_in_grace, cx);
        if self.is_stale {
            self.report(cx);
            self.is_stale = false;
        }
        let publication =
            self.publication.as_ref().and_then(|publication| publication.deadline(cx));
        earliest([probe, publication, self.shape_deadline, self.readers.stall_deadline(cx)])
    }

    fn reshape(&mut self, cx: &mut Context) {
        let (key, route) = (self.key, cx.membership.route(self.key));
        self.follow_heir(route, cx);
        while let Some((from, offer)) = self.probation.pop_due(cx) {
            let (branch, readers) = (&self.subscribers, &self.readers.subscriptions);
            self.streams.accept((from, false), &offer, branch, readers, cx);
        }
        let expiry = Some(cx.now).filter(|now| cx.has_run_out(*now));
        for side in [Side::Subscribers, Side::Advertisers] {
            let is_interested = self.is_interested(side);
            self.act(side, cx, |branch, edges, turn| {
                branch.place(route, is_interested, expiry, edges, turn);
            });
        }
        let is_adrift = self.subscribers.parent().is_some() && !self.is_placed();
        self.heir = match route {
            _ if !is_adrift || (self.heir.is_none() && !self.is_root) => None,
            Route::Via(hop) => Some(hop.id),
            Route::Here | Route::Nowhere => self.heir.or(self.parent()),
        };
        let is_root = self.is_root_by(route);
        if std::mem::replace(&mut self.is_root, is_root) && !is_root {
            self.streams.decline_publishers(cx);
        }
        let grace_until = cx.ring(|ring, turn| ring.grace_until(key, turn)).filter(|_| is_root);
        if std::mem::replace(&mut self.grace_until, grace_until) != grace_until {
            self.streams.wake_all();
        }

        let own_interest = match (is_root, self.is_needed(Side::Subscribers), grace_until) {
            (false, ..) => Interest::Unknown,
            (true, true, _) => Interest::Everything(cx.me),
            (true, false, Some(_)) => Interest::Undecided,
            (true, false, None) => Interest::Nothing,
        };
        if self.is_needed(Side::Advertisers) {
            cx.rare.note_if(self.heir.is_some(), Rare::NoticeWithheld);
            cx.rare.note_if(own_interest == Interest::Undecided, Rare::InterestUndecided);
        }
        self.adverts.advance(own_interest, self.heir.is_some(), cx);
    }

    /// An heir that is still joining may be slow to pass the tree on. A closer joiner takes this node's
    /// welcome for the handover, and so must get the tree from here.
    fn follow_heir(&mut self, route: Route, cx: &mut Context) {
        if let (Some(heir), Route::Via(hop), Some(parent)) = (self.heir, route, self.parent())
            && self.key.rank(hop.id) < self.key.rank(heir).min(self.key.rank(parent))
        {
            cx.rare.note(Rare::HeirOvertaken);
            self.act(Side::Subscribers, cx, |branch, _, turn| branch.move_from(parent, turn));
        }
    }

    fn report(&mut self, cx: &mut Context) {
        let is_sure = self.is_root && self.grace_until.is_none();
        let vouches =
            is_sure && self.adverts.branch.parent().is_none() && self.adverts.is_heard_by_all();
        let is_settled = !self.subscribers.is_moving()
            || (!self.streams.is_tentative() && self.probation.is_empty());
        for (side, vouches, is_settled) in
            [(Side::Subscribers, vouches, is_settled), (Side::Advertisers, is_sure, true)]
        {
            if self.is_needed(side) {
                self.act(side, cx, |branch, _, turn| branch.report(vouches, is_settled, turn));
            } else {
                self.act(side, cx, |branch, _, turn| branch.prune(turn));
            }
        }
        self.streams.expire(self.is_needed(Side::Subscribers), cx);
        self.readers.report(self.subscribers.standing(), cx);

        let branches = [self.subscribers.deadline(), self.adverts.branch.deadline()];
        let give_ups =
            [self.readers.deadline(cx), self.streams.expiry(), self.probation.deadline()];
        let give_up =
            earliest(branches.into_iter().chain(give_ups)).map(|at| at.max(cx.calm_until));
        self.shape_deadline = earliest([give_up, self.grace_until]);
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
