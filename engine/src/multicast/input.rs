//! Passes what the transport has received, and what has happened to peers, to the trees concerned.

use rootcast_base::{Contact, NodeId, Rare, Time};
use rootcast_overlay::{Edge, EdgeBreak, Key, NextHop, TreeMessage};
use rootcast_reliability::{
    FeedId,
    flow::{BatchPayload, DataHeader, FeedOffer},
    link::BreakCause,
};

use super::{Multicast, index::FeedOwner, tree::Work};
use crate::{
    interest::GroupSnapshot,
    transport::{PayloadCheck, PayloadFrame, RouteChange},
    wire::{Control, DepartureMessage, Side},
};

impl Multicast<'_> {
    /// The link to a peer has broken, having last worked at `since`. Drops the edges and feeds that
    /// were shared with it, and schedules the repair of their trees. Returns whether there were any.
    pub fn handle_break(&mut self, peer: Contact, cause: BreakCause, since: Time) -> bool {
        let (mut was_in_tree, broken) = (false, self.edge_break(peer, since));
        self.update_where(
            |tree| tree.involves(peer.id),
            |tree, cx| {
                was_in_tree = true;
                tree.handle_break(broken, cause, cx)
            },
        );
        was_in_tree
    }

    fn edge_break(&self, peer: Contact, since: Time) -> EdgeBreak {
        let was_killed = self.cx.was_killed() && self.stale_links.contains(&peer.id);
        EdgeBreak { peer, since, was_killed }
    }

    /// Sends the records of departed publishers that a broken link has cancelled by another route.
    pub fn reroute(&mut self, cancelled: &[Control]) {
        for message in cancelled {
            if let Control::Departures(_, body) = message
                && let DepartureMessage::Report(_) | DepartureMessage::Handover(_) = **body
            {
                self.handle_control(self.cx.me, message.clone());
            }
        }
    }

    /// Takes over the trees of a peer whose link has broken, if this node is their heir. The ring
    /// must have routed around the peer.
    pub fn take_over(&mut self, peer: Contact, cause: BreakCause, since: Time) {
        let broken = self.edge_break(peer, since);
        self.stale_links.remove(&peer.id);
        let copies = self.standby.handle_break(peer.id, self.cx.now);
        // A peer that has reset the link is alive, and sends its copies again.
        let Some(copies) = copies.filter(|_| cause != BreakCause::Reset) else { return };
        for (key, copy) in copies.trees {
            self.update(key, |tree, cx| tree.inherit(broken, copy, cx));
        }
        // If the other heir has gone, the copies of its trees may not have come here yet.
        let is_there = |id| id == self.cx.me.id || self.cx.transport.ring().has_leaf(id);
        // After a long pause, the copies are as old as the pause.
        if copies.complete_beside.is_some_and(is_there) && !broken.was_killed {
            self.cx
                .transport
                .with_ring(self.cx.context, |ring, cx| ring.note_inherited(peer.id, cx));
        }
    }

    /// The link to a peer has been dropped. An unwatched link can end this way without a break.
    pub fn handle_drop(&mut self, peer: NodeId) {
        self.standby.handle_break(peer, self.cx.now);
    }

    /// A peer has stopped answering, so the trees whose flows depend on it move. A guest that has
    /// left its host for that reason moves them all.
    pub fn handle_suspicion(&mut self, peer: NodeId) {
        let is_guest = !self.cx.me.is_member();
        let has_no_host = is_guest && self.cx.transport.ring().is_alone();
        self.update_where(
            |tree| tree.involves(peer),
            |tree, cx| match has_no_host || tree.has_flow_through(peer, cx) {
                true => tree.handle_suspicion(peer, cx),
                false => Work::None,
            },
        );
    }

    /// A doomed or killed peer answers again.
    pub fn handle_recovery(&mut self, peer: NodeId) {
        self.update_where(|tree| tree.involves(peer), |tree, cx| tree.handle_recovery(peer, cx));
    }

    /// A peer is leaving, so its children look for another parent.
    pub fn handle_leaving(&mut self, peer: NodeId) {
        self.update_where(|tree| tree.involves(peer), |tree, cx| tree.move_from(peer, cx));
    }

    /// Some trees may have another root, or another route to it.
    pub fn handle_route_change(&mut self, change: RouteChange) {
        let concerns_all = change.has_isolation_changed;
        self.update_where(|tree| concerns_all || tree.follows_ring(), |_, _| Work::Reconcile);
        let is_elsewhere = |key: &Key| self.cx.transport.ring().route(*key) != NextHop::Here;
        for key in Vec::from_iter(self.cx.departures.kept_keys().filter(is_elsewhere)) {
            self.update(key, |_, _| Work::Reconcile);
        }
        self.standby.follow_ring(&mut self.cx);
    }

    pub fn handle_control(&mut self, from: Contact, message: Control) {
        match message {
            Control::Tree(key, _, _, TreeMessage::Suspect(peer)) => {
                self.cx.transport.share_suspicion(peer, self.cx.context);
                self.update(key, |tree, cx| tree.handle_suspicion(peer, cx));
            }
            Control::Tree(key, side, edge, message) => {
                if let TreeMessage::Leave | TreeMessage::Rejoined(_) = message {
                    self.standby.release(from.id, (key, edge), &message);
                }
                self.update(key, |tree, cx| tree.handle_edge(from, (side, edge), message, cx));
            }
            Control::Standby(key, edge, message) => {
                if let Some(answer) = self.standby.handle(from.id, (key, edge), &message) {
                    self.cx.send(from, Control::Tree(key, Side::Subscribers, edge, answer));
                }
            }
            Control::StandbyGroups(key, part) => {
                let groups = part.map(|part| GroupSnapshot::from_wire(&part, self.cx.now));
                self.standby.handle_groups(from.id, key, groups);
            }
            Control::StandbyComplete(other_heir) => self.standby.set_complete(from.id, other_heir),
            Control::Departures(key, message) => {
                self.update(key, |tree, cx| tree.handle_departures(from.id, *message, cx));
            }
            Control::Notice(key, ..)
            | Control::NoticeAck(key, ..)
            | Control::InterestChange(key, ..)
            | Control::Groups(key, ..)
            | Control::GroupsAck(key, ..)
            | Control::Granted(key, ..) => {
                self.update(key, |tree, cx| tree.handle_interest(from, message, cx));
            }
            Control::Offer(key, edge, offer) => self.handle_offer(from, (key, edge), &offer),
            Control::Ack(ack) => match self.cx.index.outgoing(ack.feed) {
                Some(FeedOwner::Relay(key, flow)) => {
                    self.update(key, |tree, cx| tree.handle_child_ack(from.id, flow, ack, cx));
                }
                Some(FeedOwner::Publication(key)) => {
                    self.update(key, |tree, cx| tree.handle_root_ack(from.id, ack, cx));
                }
                None => {}
            },
            Control::Withdraw(feed) => {
                if let Some((key, flow)) = self.cx.index.incoming(from.id, feed) {
                    self.update(key, |tree, cx| tree.handle_withdrawal(from.id, feed, flow, cx));
                }
            }
            Control::Decline(feed) => {
                if let Some(FeedOwner::Publication(key)) = self.cx.index.outgoing(feed) {
                    self.update(key, |tree, cx| tree.handle_decline(from.id, feed, cx));
                }
            }
            // These are for other layers.
            Control::Ring(_) | Control::Inquiry(_) => {}
        }
    }

    /// The driver is sending a feed's payload, of which the receiver may not have a whole batch yet.
    pub fn note_moving(&mut self, feed: FeedId) {
        match self.cx.index.outgoing(feed) {
            Some(FeedOwner::Relay(key, flow)) => {
                self.update(key, |tree, cx| tree.note_activity(flow, cx));
            }
            Some(FeedOwner::Publication(_)) => self.cx.publisher.note_progress(),
            None => {}
        }
    }

    fn handle_offer(&mut self, from: Contact, (key, edge): (Key, Option<Edge>), offer: &FeedOffer) {
        let is_open = |this: &Self| this.cx.index.incoming(from.id, offer.feed).is_some();
        if is_open(self) {
            return;
        }
        self.update(key, |tree, cx| tree.handle_offer(from, edge, offer, cx));
        while is_open(self)
            && let Some(frame) = self.early.take(from.id, offer.feed)
        {
            self.cx.rare.note(Rare::PayloadBeforeOffer);
            self.handle_payload(frame);
        }
    }

    pub fn handle_payload(&mut self, frame: PayloadFrame) {
        let cx = &mut self.cx;
        // Even a frame of an unknown feed is admitted, for the aliases that it defines.
        let check = cx.transport.admit_payload(&frame, cx.context);
        match check {
            _ if cx.index.incoming(frame.from, frame.header.feed).is_none() => {
                let until = cx.now + cx.settings.link().loss_time();
                self.early.keep(frame, until, cx.settings.window_bytes);
            }
            PayloadCheck::Topics(topics) => {
                let payload = BatchPayload { topics, body: frame.body };
                self.handle_batch(frame.from, frame.header, payload);
            }
            // The header alone shows the flow what it has lost.
            PayloadCheck::UnknownAlias => {
                cx.rare.note(Rare::TopicAliasUnknown);
                let header = frame.header.without_payload();
                self.handle_batch(frame.from, header, BatchPayload::default());
            }
            PayloadCheck::OtherSession => {}
        }
    }

    pub fn handle_batch(&mut self, from: NodeId, header: DataHeader, payload: BatchPayload) {
        if let Some((key, flow)) = self.cx.index.incoming(from, header.feed) {
            self.update(key, |tree, cx| tree.handle_batch(flow, header, payload, cx));
        }
    }
}
