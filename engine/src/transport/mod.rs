//! The transport layer: this node's links to its peers, and the Pastry ring that it keeps over them.
//!
//! It turns frames into [`TransportEvent`]s, and control messages and batches into frames. What a
//! node sends to itself takes the same way through the layers above, but becomes no frame.

mod aliases;
mod detours;
mod receive;
mod ring;

use std::{collections::VecDeque, time::Duration};

use bytes::Bytes;
use rootcast_base::{
    Contact, NodeId, Time, earliest, invariant, invariant_eq, shrink_excess_capacity,
};
use rootcast_overlay::{Membership, StartMode};
use rootcast_reliability::{
    flow::{Ack, OutboundBatch},
    link::{Links, OutgoingPacket, PathReport},
};

use crate::{
    context::Context,
    wire::{Control, Header, TrafficClass, Transmit, encode},
};
use aliases::TopicAliases;
pub(crate) use receive::{PayloadCheck, PayloadFrame, TransportEvent};
pub(crate) use ring::RouteChange;

#[derive(Debug)]
pub(crate) struct Transport {
    links: Links<Control>,
    ring: ring::RingState,
    aliases: TopicAliases,
    /// The batches that wait to become frames.
    batches: VecDeque<OutboundBatch>,
    /// The frames that belong to no link of this node's: forwarded frames and path probes.
    unlinked: VecDeque<Transmit>,
    /// What this node has sent to itself, as when it is both publisher and root of a tree.
    loopback: VecDeque<TransportEvent>,
    /// Whether this node has told its peers that it has left. They ignore what it says after that.
    has_left: bool,
}

impl Transport {
    pub fn new(start: StartMode, cx: &Context) -> Self {
        let (aliases, batches, unlinked, loopback) = Default::default();
        let links = Links::new(cx.me, cx.incarnation, cx.settings.link());
        let ring = ring::RingState::new(start, cx);
        Self { links, ring, aliases, batches, unlinked, loopback, has_left: false }
    }

    pub fn links(&self) -> &Links<Control> {
        &self.links
    }

    pub fn ring(&self) -> &Membership {
        self.ring.membership()
    }

    /// Changes the address that later links are told.
    pub fn set_contact(&mut self, me: Contact) {
        self.links.set_contact(me);
    }

    /// Sends a message once and in order, or not at all if the link breaks.
    pub fn send(&mut self, to: Contact, message: Control, cx: &Context) {
        if to.id == cx.me.id {
            self.loopback.push_back(TransportEvent::Message(cx.me, message));
        } else if !self.has_left || matches!(message, Control::Ring(_)) {
            self.links.send(cx.now, to, message);
        }
    }

    /// Sends nothing more but the ring's answers, since the leave would wait for the acks.
    pub fn note_left(&mut self) {
        self.has_left = true;
    }

    /// Sends to a peer that this node has a link to, and so needs no address for.
    pub fn tell(&mut self, id: NodeId, message: Control, cx: &Context) {
        self.send(Contact { id, addr: None }, message, cx);
    }

    /// An ack that is not urgent waits briefly for others to share its packet.
    pub fn send_ack(&mut self, to: NodeId, ack: Ack, is_urgent: bool, cx: &Context) {
        if is_urgent || to == cx.me.id {
            self.tell(to, Control::Ack(ack), cx);
        } else {
            self.links.send_soon(cx.now, Contact { id: to, addr: None }, Control::Ack(ack));
        }
    }

    /// Sends a batch once. Its flow repairs a loss.
    pub fn send_batch(&mut self, batch: OutboundBatch, cx: &Context) {
        if batch.to == cx.me.id {
            self.loopback.push_back(TransportEvent::OwnBatch(batch.header, batch.payload));
        } else {
            self.batches.push_back(batch);
        }
    }

    /// Keeps heartbeats going to a peer, until as many calls of [`unwatch`](Self::unwatch).
    pub fn watch(&mut self, peer: Contact, cx: &Context) {
        if peer.id != cx.me.id {
            self.links.watch(cx.now, peer);
        }
    }

    pub fn unwatch(&mut self, peer: NodeId) {
        self.links.unwatch(peer);
    }

    /// The driver has measured the round trip to a peer.
    pub fn note_round_trip(&mut self, peer: NodeId, is_member: bool, round_trip: Duration) {
        self.links.note_round_trip(peer, is_member, round_trip);
    }

    /// Another node suspects this peer.
    pub fn share_suspicion(&mut self, peer: NodeId, cx: &Context) {
        self.links.share_suspicion(cx.now, peer);
    }

    /// Kills a peer, and takes no frame from it until it is pardoned.
    pub fn bar(&mut self, peer: NodeId, cx: &Context) {
        self.links.bar(cx.now, peer);
    }

    pub fn pardon(&mut self, peer: NodeId, cx: &Context) {
        self.links.pardon(cx.now, peer);
    }

    /// This node did not run for `lost`. Returns how long it may now take to doom a silent peer.
    pub fn handle_pause(&mut self, lost: Duration, cx: &mut Context) -> Duration {
        self.with_ring(cx, |ring, cx| ring.handle_pause(lost, cx));
        self.links.note_resumed(cx.now);
        if lost < cx.settings.idle_timeout {
            return cx.settings.doom_time();
        }
        // Every connection has timed out, and the delay of reconnecting is not the peers' fault.
        self.links.suspend_dooms_until(cx.now + cx.settings.grace);
        cx.settings.doom_time().max(cx.settings.grace)
    }

    /// Runs the links' timers: resends, heartbeats, dooms and kills.
    pub fn handle_link_timeout(&mut self, path_to: impl Fn(NodeId) -> PathReport, cx: &Context) {
        self.links.handle_timeout(cx.now, |id| self.ring.membership().routes_by(id), path_to);
    }

    pub fn poll_transmit(&mut self, cx: &Context) -> Option<Transmit> {
        loop {
            // Control first: payload must not overtake the offer of its feed.
            if let Some(OutgoingPacket { to, via, packet, copy_of }) =
                self.links.poll_packet(cx.now)
            {
                let head = encode(&Header::Control(packet), Vec::with_capacity(64));
                let frame = Transmit::new(to, TrafficClass::Control, head, Bytes::new());
                return Some(detours::wrap(Transmit { copy_of, ..frame }, via));
            }
            let Some(OutboundBatch { to, header, payload, is_replay }) = self.batches.pop_front()
            else {
                return self.unlinked.pop_front();
            };
            if let Some((to, via, session)) = self.links.stamp_payload(cx.now, to) {
                let (link, feed) = ((to.id, session), header.feed);
                let aliases = self.aliases.abbreviate(link, feed, &payload.topics, is_replay);
                let head =
                    encode(&Header::Payload(session, header, aliases), Vec::with_capacity(48));
                let frame = Transmit::new(to, TrafficClass::Bulk, head, payload.body);
                return Some(detours::wrap(Transmit { feed: Some(feed), is_replay, ..frame }, via));
            }
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        earliest([self.links.poll_deadline(), self.ring().poll_deadline()])
    }

    /// Forgets unused topic aliases, and frees the excess capacity that a burst has left behind.
    pub fn tidy(&mut self, cx: &Context) {
        shrink_excess_capacity!(self.batches, self.loopback);
        self.aliases.tidy(cx.now);
        self.links.shrink();
    }

    /// `watched` lists the peers that the layers above watch, each as often as they do.
    pub fn check_invariants(&self, watched: Vec<NodeId>, cx: &Context) -> Result<(), String> {
        invariant!(self.loopback.is_empty());
        self.ring.check_invariants()?;
        let by_ring = self.ring().watched().into_iter().flatten().map(|peer| peer.id);
        let mut watched = Vec::from_iter(by_ring.chain(watched).filter(|id| *id != cx.me.id));
        let mut counted = Vec::from_iter(self.links.watched());
        watched.sort_unstable();
        counted.sort_unstable();
        invariant_eq!(watched, counted);
        self.links.check_invariants()
    }
}
