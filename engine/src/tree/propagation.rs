//! How interest passes through one node of a tree: up to the root, across to the advertisers'
//! edges, and back as grants.

use rootcast_base::NodeId;
use rootcast_overlay::{Edge, PathState};
use rootcast_reliability::{Revision, SubscriptionId};

use super::{InterestOwner, Tree, subtree_interest::Uplink};
use crate::{
    context::Context,
    frame::{Control, Side},
    interest::ChangeChunk,
    subscription::InterestEdits,
};

impl Tree {
    /// Changes a subscription's interest. `revision` is the subscription's own.
    pub fn edit(&mut self, id: SubscriptionId, edits: &InterestEdits, revision: Revision) {
        self.subtree.edit(id, edits, revision);
        self.is_stale = true;
    }

    pub fn handle_interest_change(
        &mut self,
        from: NodeId,
        (side, edge): (Side, Edge),
        chunk: &ChangeChunk,
        cx: &mut Context,
    ) {
        let adverts = &self.adverts.tree_node;
        match side {
            Side::Subscribers if self.subscribers.is_child(from, edge) => {
                self.subtree.handle_chunk(from, chunk)
            }
            Side::Advertisers if adverts.is_parent(from, edge) => {
                self.aggregated.handle_chunk(edge, chunk, (self.key, adverts), cx);
                cx.note_interest_change(self.lease.is_some());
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
                self.subtree.handle_grant(revision, named)
            }
            Side::Advertisers if self.adverts.tree_node.is_child(from, edge) => {
                self.aggregated.handle_ack(from, revision)
            }
            _ => {}
        }
        self.is_stale = true;
    }

    /// Tells the parent or, at the root, the advertisers what has changed.
    pub(super) fn propagate_interest(&mut self, cx: &mut Context) {
        let adverts = (self.key, &self.adverts.tree_node);
        let leads_adverts = self.is_root && adverts.1.parent().is_none();
        let uplink = match self.subscribers.parent() {
            _ if !self.is_needed(Side::Subscribers) => None,
            Some((parent, edge)) => Some(Uplink::Parent(parent, edge)),
            None => leads_adverts.then_some(Uplink::Publishers),
        };
        let flushed = self.subtree.flush(uplink, cx);
        if flushed.is_retroactive {
            self.flows.discard_filtered(cx);
        }
        match (uplink, flushed.change) {
            (Some(Uplink::Parent(parent, edge)), Some(change)) => {
                for chunk in change.chunks() {
                    cx.send(
                        parent,
                        Control::InterestChange(self.key, Side::Subscribers, edge, chunk),
                    );
                }
            }
            (Some(Uplink::Publishers), Some(change)) => {
                self.aggregated.apply(&change, None, adverts, cx);
                cx.note_interest_change(self.lease.is_some());
            }
            _ => {}
        }
        let has_own_list = uplink == Some(Uplink::Publishers) && self.subtree.is_listed();
        if !has_own_list && (leads_adverts || !self.is_needed(Side::Advertisers)) {
            self.aggregated.clear(adverts, cx);
        }
        self.aggregated.advance(adverts, cx);
    }

    /// Sends grants to the subscriptions and the children whose interest every publisher has
    /// received.
    pub(super) fn propagate_grants(&mut self, cx: &mut Context) {
        if self.subscribers.path_state() != PathState::Confirmed {
            return;
        }
        if self.subtree.uplink() == Some(Uplink::Publishers) {
            self.subtree.grant(self.aggregated.acked());
        }
        let (granted, named) = self.subtree.take_granted();
        for (owner, revision) in granted {
            match owner {
                InterestOwner::Reader(id) => {
                    self.attachment.confirm((id, revision), named, &mut self.flows.readers, cx)
                }
                InterestOwner::Child(child) => {
                    if let Some(edge) = self.subscribers.edge_to(child) {
                        cx.tell(
                            child,
                            Control::Granted(self.key, Side::Subscribers, edge, revision, named),
                        );
                    }
                }
                InterestOwner::Root => {}
            }
        }
    }
}
