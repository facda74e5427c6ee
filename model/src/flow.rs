//! The one flow at a node of the tree, around a real `Relay`. It follows
//! `engine/src/multicast/tree/flows.rs`.

use std::collections::BTreeMap;

use rootcast_base::{NodeId, RarePaths};
use rootcast_overlay::{Edge, HoldId, TreeNode, TreeNodeOutput};
use rootcast_reliability::{
    FeedId, FlowId, IncompleteCause, Revision, SubscriptionId,
    flow::{
        Absences, Ack, Batch, BatchContent, BatchPayload, BatchRead, DataHeader, DeliveryKind,
        FeedOffer, FlowReaders, HeldFloor, Matcher, Relay,
    },
};

use crate::{
    context::Context,
    scenario::PlantedFault,
    wire::{Message, Rank, id, rank},
};

pub const SUBSCRIPTION: SubscriptionId = SubscriptionId(2);

/// What a node's subscription has yielded. It wants every message.
#[derive(Clone, Debug, Default)]
pub struct Yielded {
    /// The messages' numbers, in the order that they came.
    pub messages: Vec<u64>,
    pub has_gap: bool,
}

impl Matcher for Yielded {
    fn accepts(&self, _: Revision) -> bool {
        true
    }

    fn filter_for(
        &mut self,
        _: NodeId,
        _: FlowId,
        _: &Batch,
        _: &mut RarePaths,
    ) -> Option<BatchContent> {
        None
    }

    fn absent_reader(&self, _: FlowId, _: &Batch) -> Option<NodeId> {
        None
    }

    fn merge_skips(&self, _: &BatchPayload, _: &BatchPayload) -> BatchPayload {
        unreachable!("nothing is filtered")
    }

    fn deliver(&mut self, read: BatchRead<'_>, batch: &Batch) {
        if (read.admit)(SUBSCRIPTION, 0) {
            self.messages.push(batch.range.start.0);
            if read.is_first {
                (read.count)(batch.range.clone(), DeliveryKind::First);
            }
        }
    }

    fn wait(&mut self, _: SubscriptionId, _: FlowId) {
        unreachable!("a message takes no room")
    }

    fn gap(&mut self, _: SubscriptionId, _: NodeId, _: Option<u64>) {
        self.has_gap = true;
    }
}

#[derive(Debug, Default)]
pub struct Flow {
    pub readers: FlowReaders,
    pub yielded: Yielded,
    relay: Option<Relay>,
    is_from_publisher: bool,
    holds: BTreeMap<HoldId, HeldFloor>,
}

impl Flow {
    pub fn is_empty(&self) -> bool {
        self.relay.is_none()
    }

    pub fn is_tentative(&self) -> bool {
        self.relay.as_ref().is_some_and(Relay::is_tentative)
    }

    pub fn upstream(&self) -> Option<(Rank, FeedId)> {
        self.relay.as_ref()?.upstream().map(|(from, feed)| (rank(from), feed))
    }

    pub fn subscribe(&mut self, cx: &Context) {
        self.readers.insert(SUBSCRIPTION, cx.now, Default::default(), None);
        self.relay.iter_mut().for_each(|relay| relay.add_readers(&self.readers, cx.now));
    }

    pub fn accept(
        &mut self,
        (from, is_publisher): (Rank, bool),
        offer: &FeedOffer,
        edges: &TreeNode,
        cx: &mut Context,
    ) {
        self.withdraw(cx);
        self.is_from_publisher = is_publisher;
        let relay = self.relay.get_or_insert_with(|| {
            let relay = Relay::new(offer);
            self.holds = edges.holds().map(|hold| (hold, relay.held_floor(None))).collect();
            relay
        });
        if relay.accept(id(from), offer, offer.flow.publisher == cx.me.id, cx.now) {
            let floor = HeldFloor { is_tentative: false, ..relay.held_floor(None) };
            self.holds.values_mut().for_each(|held| *held = held.and(floor));
        }
        relay.add_readers(&self.readers, cx.now);
        edges.children().for_each(|(child, edge)| offer_to(rank(child.id), edge, relay, cx));
    }

    pub fn handle_data(&mut self, header: DataHeader, payload: BatchPayload, cx: &mut Context) {
        if let Some(relay) = &mut self.relay {
            let cached_bytes = relay.cached_bytes();
            cx.with_flow(cached_bytes, &mut self.yielded, |cx| {
                relay.handle_data(header, payload, cx);
            });
        }
    }

    pub fn handle_ack(&mut self, from: Rank, ack: Ack, cx: &Context) {
        let Some(relay) = &mut self.relay else { return };
        if cx.has(PlantedFault::AckCountedTwice) {
            relay.handle_ack(id(from), ack.clone(), cx.ack_time());
        }
        relay.handle_ack(id(from), ack, cx.ack_time());
    }

    pub fn follow(&mut self, change: &TreeNodeOutput, cx: &mut Context) {
        let Some(relay) = &mut self.relay else { return };
        match *change {
            TreeNodeOutput::ChildAdded(..) if cx.has(PlantedFault::NewChildNotOffered) => {}
            TreeNodeOutput::ChildAdded(child, edge) if relay.upstream().is_some() => {
                offer_to(rank(child.id), edge, relay, cx);
            }
            TreeNodeOutput::ChildRemoved(child, hold) => {
                let feed = relay.remove_feed(child);
                self.holds.extend(hold.map(|hold| (hold, relay.held_floor(feed.as_ref()))));
            }
            TreeNodeOutput::HoldInherited(hold) => {
                self.holds.insert(hold, relay.held_floor(None));
            }
            TreeNodeOutput::HoldEnded { hold, missing } => {
                if let Some((_, node)) = self.holds.remove(&hold).zip(missing) {
                    relay.mark_incomplete(IncompleteCause::Unreachable(node));
                }
            }
            TreeNodeOutput::ParentRemoved(parent) => self.withdraw_from(rank(parent), cx),
            _ => {}
        }
    }

    pub fn withdraw(&mut self, cx: &mut Context) {
        for feed in self.relay.iter_mut().flat_map(Relay::withdraw) {
            cx.send(rank(feed.to()), Message::Withdraw(feed.id()));
        }
    }

    pub fn withdraw_from(&mut self, peer: Rank, cx: &mut Context) {
        if self.upstream().is_some_and(|(from, _)| from == peer) {
            self.withdraw(cx);
        }
    }

    pub fn decline_publisher(&mut self, cx: &mut Context) {
        if let Some((from, feed)) = self.upstream().filter(|_| self.is_from_publisher) {
            cx.send(from, Message::Decline(feed));
            self.withdraw(cx);
        }
    }

    /// Forgets the flow if it has no upstream.
    pub fn expire(&mut self) {
        if self.upstream().is_none() {
            (self.relay, self.is_from_publisher, self.holds) = Default::default();
        }
    }

    /// A root that `is_waiting` for subscribers that it does not know raises no floor.
    pub fn advance(&mut self, is_waiting: bool, doubt: Option<IncompleteCause>, cx: &mut Context) {
        let Some(relay) = &mut self.relay else { return };
        let in_grace =
            is_waiting.then(|| HeldFloor { is_tentative: false, ..relay.held_floor(None) });
        let held = self.holds.values().copied().chain(in_grace).reduce(HeldFloor::and);
        cx.with_flow(relay.cached_bytes(), &mut self.yielded, |cx| {
            relay.advance(&mut self.readers, (held, Absences { of_all: doubt, of_some: None }), cx);
        });
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        let Some(relay) = &self.relay else { return Ok(()) };
        relay.check_invariants()?;
        relay.check_cursors(&self.readers)
    }
}

fn offer_to(child: Rank, edge: Edge, relay: &mut Relay, cx: &mut Context) {
    let offer = relay.add_feed(cx.open_feed(child), cx.now);
    cx.send(child, Message::Offer(Some(edge), offer));
}
