//! Everything that a node does for one key.
//!
//! Two Scribe trees share the key's root. Subscribers join one, and flows go down it. Publishers
//! advertise themselves in the other, and the root's interest goes down that.
//!
//! This file takes a tree's input, and each method returns the [`Work`] that its input calls for.
//! `advance` does that work, and `views` answers questions.

mod advance;
mod attachment;
mod deferred_offers;
mod departures;
mod flows;
mod publication;
mod views;

use std::time::Duration;

use rootcast_base::{Contact, NodeId, Rare, Time};
use rootcast_overlay::{Edge, EdgeBreak, HoldId, Key, NextHop, RootDoubts, TreeMessage, TreeNode};
use rootcast_reliability::{
    Epoch, FeedId, FlowId, SubscriptionId,
    flow::{Ack, Batch, BatchPayload, DataHeader, FeedOffer},
    link::BreakCause,
};

use super::{
    bundle::TreeKind,
    context::{MatchScope, TreeContext},
    index::TreeIndex,
    standby::StandbyCopy,
};
use crate::{
    context::Context,
    interest::{GroupSnapshot, SubscriptionEdit, TreeInterest},
    wire::{Control, DepartureMessage, Side},
};
use attachment::Attachment;
use deferred_offers::DeferredOffers;
use departures::DepartureWork;
use flows::Flows;
pub(super) use publication::CloseMode;
use publication::Publication;
pub use views::TreePosition;
pub(super) use views::TreeTotals;

#[derive(Debug)]
pub(super) struct Tree {
    key: Key,
    /// This node's edges among the subscribers, and among the advertisers.
    subscribers: TreeNode,
    advertisers: TreeNode,
    interest: TreeInterest,
    /// The flows that pass through this node, and its own.
    flows: Flows,
    publication: Option<Publication>,
    deferred_offers: DeferredOffers,
    departures: Option<Box<DepartureWork>>,
    attachment: Attachment,
    lease: Option<Box<Lease>>,
    is_root: bool,
    /// The next hop, if this node was the root and its subscribers have not yet reached the new
    /// root. No parent has a hold for them meanwhile, so this node's publishers must wait.
    successor: Option<NodeId>,
    /// What this node does not know of the tree, if it is the root and there is any such thing.
    doubts: Option<Box<RootDoubts>>,
    /// The hold that this node has made of its standby copy, when the last root failed.
    inherited: Option<HoldId>,
    /// The queue groups that the heir has been sent, and the edge to it.
    copied_groups: Option<Box<(Edge, GroupSnapshot)>>,
    /// When a timer next calls for [`Work::Reconcile`].
    reconcile_at: Option<Time>,
}

/// What a tree has to do after some input. Each kind includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub(super) enum Work {
    None,
    /// Send and deliver batches, and acknowledge them.
    Flows,
    /// Bring the edges and the interest in line with the ring, the links and the subscriptions. This
    /// builds a tree, and repairs it after a crash.
    Reconcile,
}

/// Keeps a node among a tree's advertisers while it has no flow there.
#[derive(Debug)]
struct Lease {
    /// When it ends, unless it has holders.
    until: Time,
    /// How often the application has advertised a topic of this tree, and not withdrawn it.
    holders: usize,
    /// Whether the tree is one topic's, and so counts against `max_topics`.
    is_topic: bool,
}

/// Input from this node.
impl Tree {
    pub fn new(key: Key, now: Time) -> Self {
        let [subscribers, advertisers] = Side::BOTH.map(|side| TreeNode::new(key, side, now));
        Self {
            key,
            subscribers,
            advertisers,
            interest: TreeInterest::default(),
            flows: Flows::new(key),
            publication: None,
            deferred_offers: DeferredOffers::default(),
            departures: None,
            attachment: Attachment::default(),
            lease: None,
            is_root: false,
            successor: None,
            doubts: None,
            inherited: None,
            copied_groups: None,
            reconcile_at: None,
        }
    }

    pub fn subscribe(
        &mut self,
        edit: &SubscriptionEdit,
        since: Duration,
        never_slows: bool,
        cx: &mut TreeContext<'_>,
    ) -> Work {
        let now = cx.now;
        self.flows.readers.insert(edit.id, now, since, never_slows.then(|| cx.overflow.clone()));
        if !edit.id.is_public() {
            self.flows.readers.put_in_force(edit.id, now);
        }
        self.flows.add_readers(now);
        if let Some(publication) = &self.publication {
            publication.source(cx).add_readers(&self.flows.readers, now);
        }
        self.interest.edit(edit, !since.is_zero());
        Work::Reconcile
    }

    pub fn edit(&mut self, edit: &SubscriptionEdit) -> Work {
        self.interest.edit(edit, false);
        Work::Reconcile
    }

    pub fn unsubscribe(&mut self, edit: &SubscriptionEdit, cx: &mut TreeContext<'_>) -> Work {
        self.interest.remove(edit);
        self.flows.remove_reader(edit.id);
        self.publication.iter().for_each(|it| it.source(cx).remove_reader(edit.id));
        Work::Reconcile
    }

    pub fn consumed(&mut self, id: SubscriptionId, cost: usize) -> Work {
        let were_flows_waiting = self.flows.readers.consumed(id, cost);
        if !were_flows_waiting {
            return Work::None;
        }
        self.flows.wake_all();
        Work::Flows
    }

    pub fn set_unattended(&mut self, id: SubscriptionId, is_unattended: bool) -> Work {
        self.flows.readers.set_unattended(id, is_unattended);
        Work::Flows
    }

    /// This node has not run since `since`, for so long that its peers may have given it up. It needs
    /// until `away` after that to be back in the tree.
    pub fn handle_pause(&mut self, since: Time, away: Duration, cx: &mut TreeContext<'_>) -> Work {
        // A subscription may have been confirmed without this node's ack, so its notice is stale.
        if let Some((parent, _)) = self.advertisers.parent() {
            self.with_edges(Side::Advertisers, cx, |edges, _, cx| edges.move_from(parent.id, cx));
        }
        self.interest.forget_notice();
        self.interest.invalidate_streams(&mut cx.interest.remote);
        if away >= cx.settings.retention_age {
            attachment::report_unknown_gap(&self.flows.readers, cx);
        } else {
            self.note_absence(since, cx);
        }
        Work::Reconcile
    }

    fn note_absence(&mut self, since: Time, cx: &TreeContext<'_>) {
        if since + cx.settings.grace < cx.now && self.flows.readers.ids().any(|id| id.is_public()) {
            self.departures.get_or_insert_default().note_absence(since, cx);
        }
    }

    /// This node's own flow on this tree, which is about to get a batch.
    pub fn flow_to_append(&mut self, kind: TreeKind, cx: &mut TreeContext<'_>) -> (Epoch, Work) {
        let work = if self.is_publishing() { Work::Flows } else { Work::Reconcile };
        let open = || Publication::new(self.key, kind, &self.flows.readers, cx);
        (self.publication.get_or_insert_with(open).append(cx), work)
    }

    /// Takes a copy of one of this node's own batches, in place of the slice that it may hold.
    pub fn replace(&mut self, flow: FlowId, copy: Batch) -> Work {
        self.flows.replace(flow, copy);
        Work::None
    }

    pub fn close_flow(&mut self, mode: CloseMode) -> Work {
        self.publication.iter_mut().for_each(|publication| publication.close(mode));
        Work::Flows
    }

    /// Advertises for the retention age or, if there are `holders`, until they release the lease.
    pub fn lease(
        &mut self,
        holders: usize,
        is_topic: bool,
        index: &mut TreeIndex,
        cx: &Context,
    ) -> Work {
        if !self.is_needed(Side::Advertisers) {
            self.interest.forget_notice();
        }
        let work = if self.has_lease() { Work::None } else { Work::Reconcile };
        let lease = self.lease.get_or_insert_with(|| {
            if is_topic {
                index.add_leased_topic();
            }
            Box::new(Lease { until: cx.now, holders: 0, is_topic })
        });
        lease.holders += holders;
        if holders == 0 {
            lease.until = cx.now + cx.settings.retention_age;
        }
        work
    }

    pub fn release_lease(&mut self) -> Work {
        self.lease.iter_mut().for_each(|lease| lease.holders = lease.holders.saturating_sub(1));
        Work::Reconcile
    }

    pub fn end_lease(&mut self, index: &mut TreeIndex) -> Work {
        if self.lease.take().is_some_and(|lease| lease.is_topic) {
            index.remove_leased_topic();
        }
        Work::Reconcile
    }

    pub fn handle_timeout(&mut self, now: Time) -> Work {
        self.flows.handle_timeout(now);
        if self.reconcile_at.is_some_and(|at| at <= now) { Work::Reconcile } else { Work::Flows }
    }
}

/// Input from peers.
impl Tree {
    /// Drops the edges and the feeds that were shared with a peer.
    pub fn handle_break(
        &mut self,
        broken: EdgeBreak,
        cause: BreakCause,
        cx: &mut TreeContext<'_>,
    ) -> Work {
        let peer = broken.peer.id;
        // A publisher that has crashed cannot report its own departure.
        for record in self.flows.unfinished_from(peer).filter(|_| cause != BreakCause::Reset) {
            self.departures.get_or_insert_default().report(record);
        }
        for side in Side::BOTH {
            self.with_edges(side, cx, |edges, _, cx| edges.handle_break(broken, cx));
        }
        self.flows.withdraw_from(peer, cx);
        self.publication.iter_mut().for_each(|it| it.handle_break(peer, cx));
        Work::Reconcile
    }

    /// Takes over from a root that has failed, by this node's standby copy.
    pub fn inherit(
        &mut self,
        broken: EdgeBreak,
        StandbyCopy { edge, dependents, groups }: StandbyCopy,
        cx: &mut TreeContext<'_>,
    ) -> Work {
        cx.rare.note(Rare::TreeInherited);
        self.with_edges(Side::Subscribers, cx, |edges, _, cx| {
            edges.inherit((broken, edge), dependents, cx)
        });
        groups.iter().for_each(|groups| self.interest.take_over_groups(groups, cx));
        Work::Reconcile
    }

    pub fn handle_suspicion(&mut self, peer: NodeId, cx: &mut TreeContext<'_>) -> Work {
        // A guest that keeps its host has no other parent to move to.
        let is_host =
            matches!(cx.transport.ring().route(self.key), NextHop::Via(it) if it.id == peer);
        if cx.me.is_member() || !is_host {
            for side in Side::BOTH {
                let mut has_moved = false;
                self.with_edges(side, cx, |edges, _, cx| {
                    has_moved = edges.handle_suspicion(peer, cx)
                });
                cx.counters.moves += u64::from(has_moved);
            }
        }
        Work::Reconcile
    }

    pub fn handle_recovery(&mut self, peer: NodeId, cx: &mut TreeContext<'_>) -> Work {
        for side in Side::BOTH {
            self.with_edges(side, cx, |edges, _, cx| edges.handle_recovery(peer, cx));
        }
        Work::Reconcile
    }

    pub fn handle_departures(
        &mut self,
        from: NodeId,
        message: DepartureMessage,
        cx: &mut TreeContext<'_>,
    ) -> Work {
        let is_from_parent = |edge| self.subscribers.is_parent(from, edge);
        self.departures.get_or_insert_default().handle(self.key, is_from_parent, message, cx);
        Work::Reconcile
    }

    pub fn move_from(&mut self, peer: NodeId, cx: &mut TreeContext<'_>) -> Work {
        for side in Side::BOTH {
            self.with_edges(side, cx, |edges, _, cx| edges.move_from(peer, cx));
        }
        Work::Reconcile
    }

    pub fn handle_edge(
        &mut self,
        from: Contact,
        (side, edge): (Side, Edge),
        message: TreeMessage,
        cx: &mut TreeContext<'_>,
    ) -> Work {
        self.with_edges(side, cx, |edges, names, cx| {
            edges.handle((from, edge), message, names, cx)
        });
        Work::Reconcile
    }

    pub fn handle_interest(
        &mut self,
        from: Contact,
        message: Control,
        cx: &mut TreeContext<'_>,
    ) -> Work {
        if self.with_interest(cx, |interest, cx| interest.handle(from, message, cx)) {
            self.report_interest_change(cx);
        }
        Work::Reconcile
    }

    /// Takes the offer of a feed: from the parent on an `edge` or, with none, from a publisher.
    pub fn handle_offer(
        &mut self,
        from: Contact,
        edge: Option<Edge>,
        offer: &FeedOffer,
        cx: &mut TreeContext<'_>,
    ) -> Work {
        match edge {
            Some(edge) if !self.subscribers.is_parent(from.id, edge) => {}
            Some(_) if self.flows.is_outdated(offer, cx.now) => {
                self.deferred_offers.add(self.key, from, offer, cx);
            }
            Some(_) => self.flows.accept((from, false), offer, &self.subscribers, cx),
            None if offer.flow.publisher == from.id
                && self.is_root_by(cx.transport.ring().route(self.key)) =>
            {
                self.flows.accept((from, true), offer, &self.subscribers, cx);
                self.is_root = true;
            }
            None => {
                cx.rare.note(Rare::OfferDeclined);
                cx.send(from, Control::Decline(offer.feed));
            }
        }
        Work::Reconcile
    }

    pub fn handle_batch(
        &mut self,
        flow: FlowId,
        header: DataHeader,
        payload: BatchPayload,
        cx: &mut TreeContext<'_>,
    ) -> Work {
        let scope = MatchScope { key: self.key, interest: &self.interest, is_upward: false };
        self.flows.handle_batch(flow, (header, payload), scope, cx);
        Work::Flows
    }

    pub fn handle_child_ack(
        &mut self,
        from: NodeId,
        flow: FlowId,
        ack: Ack,
        cx: &TreeContext<'_>,
    ) -> Work {
        self.flows.handle_ack(flow, from, ack, cx.ack_time(from));
        Work::Flows
    }

    pub fn note_activity(&mut self, flow: FlowId, cx: &Context) -> Work {
        self.flows.note_activity(flow, cx.now);
        Work::Flows
    }

    pub fn handle_root_ack(&mut self, from: NodeId, ack: Ack, cx: &mut TreeContext<'_>) -> Work {
        if let Some(publication) = &mut self.publication {
            publication.handle_ack(from, ack, cx);
        }
        Work::Flows
    }

    pub fn handle_withdrawal(
        &mut self,
        from: NodeId,
        feed: FeedId,
        flow: FlowId,
        cx: &mut TreeContext<'_>,
    ) -> Work {
        if !(self.parent() == Some(from) && self.deferred_offers.remove(Some(feed), cx.index)) {
            self.flows.withdraw(flow, cx);
        }
        Work::Reconcile
    }

    pub fn handle_decline(&mut self, from: NodeId, feed: FeedId, cx: &mut TreeContext<'_>) -> Work {
        self.publication.iter_mut().for_each(|it| it.handle_decline(from, feed, cx));
        Work::Flows
    }
}
