//! The way of wishes through one node of a tree: up to the root, across to the advertisers' edges, and
//! back as grants.

use rootcast_base::NodeId;
use rootcast_overlay::{Edge, Standing};
use rootcast_reliability::{Revision, SubscriptionId};

use super::{Holder, Tree, demand::Uplink};
use crate::{
    context::Context,
    frame::{Control, Side},
    subscription::Edits,
    wish::Piece,
};

impl Tree {
    /// Changes the wishes of a subscription, to this revision of its own.
    pub fn edit(&mut self, id: SubscriptionId, edits: &Edits, revision: Revision) {
        self.demand.edit(id, edits, revision);
        self.is_stale = true;
    }

    pub fn handle_wishes(
        &mut self,
        from: NodeId,
        (side, edge): (Side, Edge),
        piece: &Piece,
        cx: &mut Context,
    ) {
        let adverts = &self.adverts.branch;
        match side {
            Side::Subscribers if self.subscribers.is_child(from, edge) => {
                self.demand.handle_piece(from, piece)
            }
            Side::Advertisers if adverts.is_parent(from, edge) => {
                self.tidings.handle_piece(edge, piece, (self.key, adverts), cx);
                cx.note_word(self.lease.is_some());
            }
            _ => {}
        }
        self.is_stale = true;
    }

    pub fn handle_grant(
        &mut self,
        from: NodeId,
        (side, edge): (Side, Edge),
        revision: Revision,
        named: usize,
    ) {
        match side {
            Side::Subscribers if self.subscribers.is_parent(from, edge) => {
                self.demand.handle_grant(revision, named)
            }
            Side::Advertisers if self.adverts.branch.is_child(from, edge) => {
                self.tidings.handle_answer(from, revision)
            }
            _ => {}
        }
        self.is_stale = true;
    }

    /// Tells the parent or, at the root, the advertisers what has changed.
    pub(super) fn pass_wishes_on(&mut self, cx: &mut Context) {
        let place = (self.key, &self.adverts.branch);
        let leads_adverts = self.is_root && place.1.parent().is_none();
        let uplink = match self.subscribers.parent() {
            _ if !self.is_needed(Side::Subscribers) => None,
            Some((parent, edge)) => Some(Uplink::Parent(parent, edge)),
            None => leads_adverts.then_some(Uplink::Publishers),
        };
        let flushed = self.demand.flush(uplink, cx);
        if flushed.is_retroactive {
            self.streams.discard_parts(cx);
        }
        match (uplink, flushed.change) {
            (Some(Uplink::Parent(parent, edge)), Some(change)) => {
                for piece in change.pieces() {
                    cx.send(parent, Control::Wishes(self.key, Side::Subscribers, edge, piece));
                }
            }
            (Some(Uplink::Publishers), Some(change)) => {
                self.tidings.apply(&change, None, place, cx);
                cx.note_word(self.lease.is_some());
            }
            _ => {}
        }
        let has_own_list = uplink == Some(Uplink::Publishers) && self.demand.is_listed();
        if !has_own_list && (leads_adverts || !self.is_needed(Side::Advertisers)) {
            self.tidings.clear(place, cx);
        }
        self.tidings.advance(place, cx);
    }

    /// Tells the subscriptions and the children whose wishes every publisher has heard.
    pub(super) fn pass_grants_on(&mut self, cx: &mut Context) {
        if self.subscribers.standing() != Standing::Confirmed {
            return;
        }
        if self.demand.uplink() == Some(Uplink::Publishers) {
            self.demand.grant(self.tidings.heard());
        }
        let (granted, named) = self.demand.take_granted();
        for (holder, revision) in granted {
            match holder {
                Holder::Reader(id) => {
                    self.touch.confirm((id, revision), named, &mut self.streams.readers, cx)
                }
                Holder::Child(child) => {
                    if let Some(edge) = self.subscribers.edge_to(child) {
                        cx.tell(
                            child,
                            Control::Granted(self.key, Side::Subscribers, edge, revision, named),
                        );
                    }
                }
                Holder::Root => {}
            }
        }
    }
}
