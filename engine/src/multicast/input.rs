//! Passes what the transport has received, and what has happened to peers, to the trees concerned.

use rootcast_base::{Contact, NodeId, Rare, Time};
use rootcast_overlay::{Edge, Key};
use rootcast_reliability::{
    flow::{BatchPayload, DataHeader, FeedOffer},
    link::BreakCause,
};

use super::{Multicast, index::FeedOwner, tree::Work};
use crate::{
    transport::{PayloadCheck, PayloadFrame, RouteChange},
    wire::Control,
};

impl Multicast<'_> {
    /// The link to a peer has broken, having last worked at `since`. Drops the edges and feeds that
    /// were shared with it, and schedules the repair of their trees. Returns whether there were any.
    pub fn handle_break(&mut self, peer: Contact, cause: BreakCause, since: Time) -> bool {
        let mut was_in_tree = false;
        self.update_where(
            |tree| tree.involves(peer.id),
            |tree, cx| {
                was_in_tree = true;
                tree.handle_break(peer, cause, since, cx)
            },
        );
        was_in_tree
    }

    /// A doomed or killed peer answers again.
    pub fn handle_recovery(&mut self, peer: NodeId) {
        self.update_where(|tree| tree.involves(peer), |_, _| Work::Reconcile);
    }

    /// A peer is leaving, so its children look for another parent.
    pub fn handle_leaving(&mut self, peer: NodeId) {
        self.update_where(|tree| tree.involves(peer), |tree, cx| tree.move_from(peer, cx));
    }

    /// Some trees may have another root, or another route to it.
    pub fn handle_route_change(&mut self, change: RouteChange) {
        let concerns_all = change.has_isolation_changed;
        self.update_where(|tree| concerns_all || tree.follows_ring(), |_, _| Work::Reconcile);
    }

    pub fn handle_control(&mut self, from: Contact, message: Control) {
        match message {
            Control::Tree(key, side, edge, message) => {
                self.update(key, |tree, cx| tree.handle_edge(from, (side, edge), message, cx));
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
