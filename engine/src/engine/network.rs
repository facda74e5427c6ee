//! Takes input from the network, and passes the transport's events to the layers above.

use std::{net::SocketAddr, time::Duration};

use bytes::Bytes;
use rootcast_base::{Contact, NodeId, Time};
use rootcast_overlay::{RingMessage, TreeMessage};
use rootcast_reliability::{
    FeedId,
    link::{BreakCause, LinkBreak},
};

use super::{Engine, Event};
use crate::{
    services::inquiries,
    transport::TransportEvent,
    wire::{Control, FrameError, decode},
};

impl Engine {
    /// Takes a frame from a peer whose id the connection has proved. After an error the engine is
    /// as it was, and the connection should be closed.
    pub fn handle_frame(
        &mut self,
        now: Time,
        from: NodeId,
        seen_at: SocketAddr,
        frame: Bytes,
    ) -> Result<(), FrameError> {
        let frame = decode(&frame)?;
        self.observe(now);
        match self.transport.handle_frame((from, seen_at), frame, &mut self.cx) {
            Some(payload) => self.multicast().handle_payload(payload),
            None => self.handle_link_events(),
        }
        Ok(())
    }

    /// A join address has answered with this id, which may be this node's own.
    pub fn handle_seed(&mut self, now: Time, seed: Contact) {
        self.observe(now);
        self.transport.with_ring(&mut self.cx, |ring, cx| ring.handle_seed(seed, cx));
    }

    /// A packet has arrived that belongs to no connection of this node's. It was meant for an
    /// earlier member at this address, whose cluster may still be running.
    pub fn handle_stray_packet(&mut self, now: Time) {
        self.observe(now);
        self.transport.with_ring(&mut self.cx, |ring, cx| ring.handle_stray_packet(cx));
    }

    /// The driver has measured the round trip to a peer, as a rule before the link could.
    pub fn note_round_trip(
        &mut self,
        now: Time,
        peer: NodeId,
        is_member: bool,
        round_trip: Duration,
    ) {
        self.observe(now);
        self.transport.note_round_trip(peer, is_member, round_trip);
    }

    /// These feeds have payload waiting in the driver, and some of it has just been sent. Their
    /// publishers learn of that as [progress](Self::progress).
    pub fn note_moving_feeds(&mut self, now: Time, feeds: impl IntoIterator<Item = FeedId>) {
        self.observe(now);
        feeds.into_iter().for_each(|feed| self.multicast().note_moving(feed));
    }

    pub(super) fn handle_link_events(&mut self) {
        while let Some(event) = self.transport.poll_event(&mut self.cx) {
            self.handle_transport_event(event);
        }
    }

    /// Returns whether this node had sent itself anything.
    pub(super) fn handle_loopback(&mut self) -> bool {
        let mut has_any = false;
        while let Some(event) = self.transport.poll_loopback() {
            self.handle_transport_event(event);
            has_any = true;
        }
        has_any
    }

    pub(super) fn handle_transport_event(&mut self, event: TransportEvent) {
        let (now, me) = (self.cx.now, self.cx.me.id);
        match event {
            TransportEvent::Message(from, message) => self.handle_control(from, message),
            TransportEvent::OwnBatch(header, payload) => {
                self.multicast().handle_batch(me, header, payload);
            }
            // The trees drop the peer, and the ring routes around it. `advance_trees` then repairs
            // those trees along the new routes.
            TransportEvent::Broken(link) => {
                let LinkBreak { peer, cause, since, .. } = link;
                let was_in_tree = self.multicast().handle_break(peer, cause, since);
                self.multicast().reroute(&link.cancelled);
                self.transport.route_around(link, was_in_tree, &mut self.cx);
                self.multicast().take_over(peer, cause, since);
            }
            TransportEvent::Suspected(peer) => self.multicast().handle_suspicion(peer),
            TransportEvent::Recovered(peer) => self.multicast().handle_recovery(peer),
            TransportEvent::Leaving(peer) => self.multicast().handle_leaving(peer),
            TransportEvent::Left(peer) => {
                self.multicast().handle_break(peer, BreakCause::Doomed, now);
                self.multicast().take_over(peer, BreakCause::Doomed, now);
            }
            TransportEvent::Peer(peer, change) => self.events.push_back(Event::Peer(peer, change)),
            TransportEvent::Redial(peer) => self.events.push_back(Event::Redial(peer)),
            TransportEvent::Disconnect(peer) => {
                self.multicast().handle_drop(peer);
                self.events.push_back(Event::Disconnect(peer));
            }
            TransportEvent::GuestRefused(host) => self.events.push_back(Event::GuestRefused(host)),
            TransportEvent::DialSeeds => self.events.push_back(Event::DialSeeds),
            TransportEvent::Arrived { tag, hops } => {
                self.events.push_back(Event::Arrived { tag, hops });
            }
        }
    }

    fn handle_control(&mut self, from: Contact, message: Control) {
        let takes_children = self.cx.me.is_member() && !self.phase.has_left_ring();
        match message {
            // `Leaving` makes the child attach elsewhere, so a guest sends it too.
            Control::Tree(.., TreeMessage::Attach { .. }) | Control::Groups(..)
                if !takes_children =>
            {
                self.transport.send(from, Control::Ring(RingMessage::Leaving), &self.cx);
            }
            Control::Inquiry(inquiry) => {
                self.with_services(|_, cx| inquiries::handle(from, *inquiry, cx));
            }
            message => self.multicast().handle_control(from, message),
        }
    }
}
