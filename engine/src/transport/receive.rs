//! Turns incoming frames, and what happens to links, into events for the layers above.

use std::{net::SocketAddr, sync::Arc};

use bytes::Bytes;
use rootcast_base::{Contact, NodeId};
use rootcast_overlay::RingMessage;
use rootcast_reliability::{
    flow::{BatchPayload, DataHeader},
    link::{LinkBreak, LinkEvent, LinkSession, PathProbe, PeerChange},
};

use super::{Transport, detours};
use crate::{
    context::Context,
    wire::{Control, Header, TopicAlias, decode},
};

#[derive(Debug)]
pub(crate) enum TransportEvent {
    /// A control message that is not for the ring. It may be from this node itself.
    Message(Contact, Control),
    /// A batch that this node has sent to itself.
    OwnBatch(DataHeader, BatchPayload),
    /// All that was shared with the peer is void. Drop it, and then call
    /// [`route_around`](Transport::route_around).
    Broken(LinkBreak<Control>),
    /// The peer has stopped answering. It is routed around, but not doomed yet.
    Suspected(NodeId),
    /// A doomed or killed peer answers again.
    Recovered(NodeId),
    /// The peer has begun an orderly leave, and still relays.
    Leaving(NodeId),
    /// The peer has finished an orderly leave.
    Left(Contact),
    // The others are for the driver. Each becomes the engine's `Event` of the same name.
    Peer(NodeId, PeerChange),
    Redial(Contact),
    Disconnect(NodeId),
    GuestRefused(Contact),
    DialSeeds,
    Arrived {
        tag: u64,
        hops: u8,
    },
}

/// A payload frame, before [`Transport::admit_payload`].
#[derive(Debug)]
pub(crate) struct PayloadFrame {
    pub from: NodeId,
    pub header: DataHeader,
    pub body: Bytes,
    session: LinkSession,
    aliases: Vec<TopicAlias>,
}

impl PayloadFrame {
    /// Its approximate size in memory.
    pub fn size(&self) -> usize {
        self.body.len() + self.aliases.iter().map(TopicAlias::size).sum::<usize>()
    }
}

/// What the link and its topic aliases make of a payload frame.
pub(crate) enum PayloadCheck {
    /// The frame is good, and its batch has these topics.
    Topics(Arc<[Arc<str>]>),
    UnknownAlias,
    /// The frame is not from the link's current session.
    OtherSession,
}

impl Transport {
    /// Takes a decoded frame, and returns it if it is payload for this node. The messages of a
    /// control frame come from [`poll_event`](Self::poll_event).
    pub fn handle_frame(
        &mut self,
        (from, seen_at): (NodeId, SocketAddr),
        (header, body): (Header, Bytes),
        cx: &mut Context,
    ) -> Option<PayloadFrame> {
        match header {
            _ if from == cx.me.id || self.links.is_barred(from) => {}
            Header::Forward(to) => {
                if cx.me.is_member() && to.id != cx.me.id && self.links.may_reach_directly(to.id) {
                    self.unlinked.extend(detours::forward((from, seen_at), to, &body, cx));
                }
            }
            Header::Forwarded { from: origin, seen_at: origin_at, by } => {
                let addr = by.map(|by| if by.ip().is_unspecified() { seen_at } else { by });
                // The forwarding member is not to blame if the inner frame is malformed.
                let inner = decode(&body).ok().filter(|_| origin != cx.me.id)?;
                let via = Some(Contact { id: from, addr });
                return self.handle_link_frame((origin, origin_at), via, inner, cx);
            }
            Header::PathProbe => {
                let from = Contact { id: from, addr: None };
                self.unlinked.push_back(detours::direct(from, &Header::PathProbeAck));
            }
            Header::PathProbeAck => self.links.handle_probe_answer(cx.now, from),
            header => return self.handle_link_frame((from, seen_at), None, (header, body), cx),
        }
        None
    }

    fn handle_link_frame(
        &mut self,
        (from, seen_at): (NodeId, SocketAddr),
        via: Option<Contact>,
        (header, body): (Header, Bytes),
        cx: &Context,
    ) -> Option<PayloadFrame> {
        match header {
            Header::Payload(session, header, aliases) => {
                return Some(PayloadFrame { from, header, body, session, aliases });
            }
            Header::Control(packet) => self.links.handle_packet(cx.now, from, seen_at, via, packet),
            _ => {}
        }
        None
    }

    /// Checks a frame's link session, and records the topic aliases that it defines. Later frames
    /// rely on those, so every payload frame must be admitted, even one that is then dropped.
    pub fn admit_payload(&mut self, frame: &PayloadFrame, cx: &Context) -> PayloadCheck {
        if !self.links.admit_payload(cx.now, frame.from, frame.session) {
            return PayloadCheck::OtherSession;
        }
        let topics = self.aliases.expand((frame.from, frame.session), &frame.aliases);
        topics.map_or(PayloadCheck::UnknownAlias, PayloadCheck::Topics)
    }

    /// The next event from the links. Those that concern only the ring are handled here.
    pub fn poll_event(&mut self, cx: &mut Context) -> Option<TransportEvent> {
        loop {
            let link_event = self.links.poll_event()?;
            if let Some(event) = self.handle_link_event(link_event, cx) {
                return Some(event);
            }
        }
    }

    /// The next thing that this node has sent to itself.
    pub fn poll_loopback(&mut self) -> Option<TransportEvent> {
        self.loopback.pop_front()
    }

    fn handle_link_event(
        &mut self,
        event: LinkEvent<Control>,
        cx: &mut Context,
    ) -> Option<TransportEvent> {
        match event {
            // The link has ended with an earlier message of the same frame.
            LinkEvent::Message(from, _) if !self.links.is_usable(from.id) => None,
            LinkEvent::Message(from, Control::Ring(message)) => {
                self.handle_ring_message(from, message, cx)
            }
            LinkEvent::Message(from, message) => Some(TransportEvent::Message(from, message)),
            LinkEvent::Broken(broken) => {
                self.aliases.forget(broken.peer.id);
                Some(TransportEvent::Broken(broken))
            }
            LinkEvent::Recovered(peer) => {
                self.with_ring(cx, |ring, cx| ring.handle_recovery(peer, cx));
                Some(TransportEvent::Recovered(peer.id))
            }
            LinkEvent::Overdue(peer) => {
                self.with_ring(cx, |ring, cx| ring.handle_overdue(peer, cx));
                None
            }
            LinkEvent::Ping { peer, unanswered } => {
                if unanswered == 1 {
                    self.with_ring(cx, |ring, cx| ring.handle_missed_ping(peer, cx));
                }
                self.unlinked.push_back(detours::direct(peer, &Header::PathProbe));
                None
            }
            LinkEvent::Suspected(peer, is_suspected) => {
                self.with_ring(cx, |ring, cx| ring.set_suspected(peer, is_suspected, cx));
                is_suspected.then_some(TransportEvent::Suspected(peer.id))
            }
            LinkEvent::Measured(peer) => {
                self.with_ring(cx, |ring, cx| ring.handle_measurement(peer, cx));
                None
            }
            LinkEvent::Changed(id, change) => Some(TransportEvent::Peer(id, change)),
            LinkEvent::Silent(peer) => Some(TransportEvent::Redial(peer)),
            LinkEvent::Detoured(PathProbe { peer, via, is_repeat }) => {
                self.links.check(cx.now, via);
                self.unlinked.push_back(detours::direct(peer, &Header::PathProbe));
                is_repeat.then_some(TransportEvent::Redial(peer))
            }
            LinkEvent::Dropped(id) => {
                self.aliases.forget(id);
                self.with_ring(cx, |ring, cx| ring.handle_drop(id, cx));
                Some(TransportEvent::Disconnect(id))
            }
        }
    }

    fn handle_ring_message(
        &mut self,
        mut from: Contact,
        message: RingMessage,
        cx: &mut Context,
    ) -> Option<TransportEvent> {
        let event = match message {
            RingMessage::Moved(addr) if from.is_member() => {
                from.addr = Some(addr);
                self.links.set_peer_contact(from);
                None
            }
            RingMessage::Leaving => Some(TransportEvent::Leaving(from.id)),
            RingMessage::Left { .. } => {
                self.links.mark_left(cx.now, from.id);
                Some(TransportEvent::Left(from))
            }
            _ => None,
        };
        self.with_ring(cx, |ring, cx| ring.handle_message(from, message, cx));
        event
    }
}
