//! Dispatches input from the network to the parts of the engine.

use std::net::SocketAddr;

use bytes::Bytes;
use rootcast_base::{Contact, NodeId, Rare, Time};
use rootcast_overlay::{LinkLoss, RingMessage, TreeMessage};
use rootcast_reliability::{
    flow::{BatchPayload, DataHeader},
    link::{BreakCause, LinkBreak, LinkEvent},
};

use super::{Engine, early::PayloadFrame};
use crate::{
    Event, FrameError,
    context::{FeedOwner, LoopbackMessage},
    frame::{Control, Header, decode},
    tree::Tree,
};

impl Engine {
    /// Takes a frame from a peer whose id the transport has proved. After an error the engine is as
    /// it was, and the connection should be closed.
    pub fn handle_frame(
        &mut self,
        now: Time,
        from: NodeId,
        seen_at: SocketAddr,
        frame: Bytes,
    ) -> Result<(), FrameError> {
        let (header, body) = decode(&frame)?;
        self.observe(now);
        match header {
            _ if from == self.cx.me.id || self.is_barred(from) => {}
            Header::Forward(to) => self.forward(from, seen_at, to, body),
            Header::Forwarded { from: origin, seen_at: origin_at, by } => {
                let addr = by.map(|by| if by.ip().is_unspecified() { seen_at } else { by });
                // The forwarding member is not to blame if the inner frame is malformed.
                if let Some(inner) = decode(&body).ok().filter(|_| origin != self.cx.me.id) {
                    self.handle_link_frame(
                        origin,
                        origin_at,
                        Some(Contact { id: from, addr }),
                        inner,
                    );
                }
            }
            Header::PathProbe => {
                self.send_unlinked(Contact { id: from, addr: None }, &Header::PathProbeAck)
            }
            Header::PathProbeAck => self.cx.links.go_direct(from),
            header => self.handle_link_frame(from, seen_at, None, (header, body)),
        }
        Ok(())
    }

    fn handle_link_frame(
        &mut self,
        from: NodeId,
        seen_at: SocketAddr,
        via: Option<Contact>,
        (header, body): (Header, Bytes),
    ) {
        match header {
            Header::Control(packet) => {
                self.cx.links.handle_packet(self.cx.now, from, seen_at, via, packet);
                self.drain_links();
            }
            Header::Payload(session, data_header, aliases) => {
                self.admit_payload(PayloadFrame { from, session, data_header, aliases, body });
            }
            _ => {}
        }
    }

    /// A join address has answered with this id, which may be this node's own.
    pub fn handle_seed(&mut self, now: Time, seed: Contact) {
        self.observe(now);
        self.cx.ring(|ring, inner_cx| ring.handle_seed(seed, inner_cx));
    }

    pub(super) fn drain_links(&mut self) {
        while let Some(event) = self.cx.links.poll_event() {
            match event {
                LinkEvent::Message(from, message) => self.handle_control(from, message),
                LinkEvent::Broken(broken) => self.handle_break(broken),
                LinkEvent::Recovered(peer) => {
                    self.cx.ring(|ring, inner_cx| ring.handle_recovery(peer, inner_cx));
                    self.trees.update_where(|tree| tree.involves(peer.id), Tree::refresh);
                }
                LinkEvent::Suspected(peer) => {
                    self.cx.ring(|ring, inner_cx| ring.handle_suspicion(peer, inner_cx));
                }
                LinkEvent::Measured(peer) => {
                    self.cx.ring(|ring, inner_cx| ring.handle_measurement(peer, inner_cx));
                }
                LinkEvent::Changed(id, change) => self.cx.events.push_back(Event::Peer(id, change)),
                LinkEvent::Silent(peer) => self.cx.events.push_back(Event::Redial(peer)),
                LinkEvent::Detoured(probe) => self.probe_direct_path(probe),
                LinkEvent::Dropped(id) => {
                    self.cx.aliases.forget(id);
                    self.cx.ring(|ring, inner_cx| ring.handle_drop(id, inner_cx));
                    self.cx.events.push_back(Event::Disconnect(id));
                }
            }
        }
    }

    /// Returns whether this node had sent itself anything.
    pub(super) fn drain_loopback(&mut self) -> bool {
        let has_any = !self.cx.loopback.is_empty();
        while let Some(local) = self.cx.loopback.pop_front() {
            match local {
                LoopbackMessage::Control(message) => self.handle_control(self.cx.me, message),
                LoopbackMessage::Payload(data_header, payload) => {
                    self.handle_payload(self.cx.me.id, data_header, payload)
                }
            }
        }
        has_any
    }

    fn admit_payload(&mut self, frame: PayloadFrame) {
        let Self { cx, early, .. } = self;
        let is_current = cx.links.admit_payload(cx.now, frame.from, frame.session);
        // Later frames rely on the aliases that this one defines, even if it is dropped.
        let topics =
            is_current.then(|| cx.aliases.expand((frame.from, frame.session), &frame.aliases));
        if !cx.receivers.contains_key(&(frame.from, frame.data_header.feed)) {
            early.keep(frame, cx.now + cx.settings.link().loss_time(), cx.settings.window_bytes);
        } else if let Some(topics) = topics {
            cx.rare.note_if(topics.is_none(), Rare::TopicAliasUnknown);
            let (data_header, payload) = match topics {
                Some(topics) => (frame.data_header, BatchPayload { topics, body: frame.body }),
                None => (frame.data_header.without_payload(), BatchPayload::default()),
            };
            self.handle_payload(frame.from, data_header, payload);
        }
    }

    fn handle_payload(&mut self, from: NodeId, data_header: DataHeader, payload: BatchPayload) {
        if let Some(&(key, flow)) = self.cx.receivers.get(&(from, data_header.feed))
            && let Some(tree) = self.trees.schedule(key)
        {
            tree.handle_data(flow, data_header, payload, &mut self.cx);
        }
    }

    fn handle_control(&mut self, from: Contact, message: Control) {
        let (trees, cx) = (&mut self.trees, &mut self.cx);
        match message {
            // The link may have ended with an earlier message of the same frame.
            _ if !cx.links.is_usable(from.id) => {}
            Control::Ring(message) => self.handle_ring(from, message),
            Control::Tree(.., TreeMessage::Attach { .. })
                if !cx.me.is_member() || self.phase.has_left_ring() =>
            {
                cx.send(from, Control::Ring(RingMessage::Leaving));
            }
            Control::Tree(key, side, edge, message) => {
                trees.get_or_create(key, cx.now).handle_edge(from, (side, edge), message, cx);
            }
            Control::Notice(key, edge, version, interest) => {
                trees.get_or_create(key, cx.now).handle_notice((from, edge), version, interest, cx);
            }
            Control::NoticeAck(key, edge, version) => {
                trees.get_or_create(key, cx.now).handle_notice_ack(from.id, edge, version);
            }
            Control::InterestChange(key, side, edge, chunk) => {
                trees.get_or_create(key, cx.now).handle_interest_change(
                    from.id,
                    (side, edge),
                    &chunk,
                    cx,
                );
            }
            Control::Granted(key, side, edge, revision, named) => {
                trees.get_or_create(key, cx.now).handle_grant(
                    from.id,
                    (side, edge),
                    revision,
                    named,
                );
            }
            Control::Offer(key, edge, offer)
                if !cx.receivers.contains_key(&(from.id, offer.feed)) =>
            {
                trees.get_or_create(key, cx.now).handle_offer(from, edge, &offer, cx);
                while self.cx.receivers.contains_key(&(from.id, offer.feed))
                    && let Some(frame) = self.early.take(from.id, offer.feed)
                {
                    self.cx.rare.note(Rare::PayloadBeforeOffer);
                    self.admit_payload(frame);
                }
            }
            Control::Offer(..) => {}
            Control::Inquiry(inquiry) => self.handle_inquiry(from, inquiry),
            Control::Ack(ack) => {
                let (key, flow) = match cx.senders.get(&ack.feed) {
                    Some(&FeedOwner::Publication(key)) => (key, None),
                    Some(&FeedOwner::Relay(key, flow)) => (key, Some(flow)),
                    None => return,
                };
                trees.get_or_create(key, cx.now).handle_ack(from.id, flow, ack, cx);
            }
            Control::Withdraw(feed) => {
                if let Some(&(key, flow)) = cx.receivers.get(&(from.id, feed)) {
                    trees.get_or_create(key, cx.now).handle_withdrawal((from.id, feed), flow, cx);
                }
            }
            Control::Decline(feed) => {
                if let Some(&FeedOwner::Publication(key)) = cx.senders.get(&feed) {
                    trees.get_or_create(key, cx.now).handle_decline(from.id, feed, cx);
                }
            }
        }
    }

    fn handle_ring(&mut self, from: Contact, message: RingMessage) {
        let cx = &mut self.cx;
        let is_concerned = |tree: &Tree| tree.involves(from.id);
        match message {
            _ if from.id == cx.me.id => return,
            RingMessage::Leaving => {
                self.trees.update_where(is_concerned, |tree| tree.move_from(from.id, cx));
            }
            RingMessage::Left { .. } => {
                let now = cx.now;
                cx.links.mark_left(now, from.id);
                self.trees.update_where(is_concerned, |tree| {
                    tree.handle_break(from, BreakCause::Doomed, now, cx)
                });
            }
            _ => {}
        }
        cx.ring(|ring, inner_cx| ring.handle_message(from, message, inner_cx));
    }

    fn handle_break(&mut self, broken: LinkBreak<Control>) {
        let (LinkBreak { peer, cause, since, cancelled }, cx) = (broken, &mut self.cx);
        let is_concerned = |tree: &Tree| tree.involves(peer.id);
        cx.aliases.forget(peer.id);
        let mut is_missed = false;
        self.trees.update_where(is_concerned, |tree| {
            is_missed = true;
            tree.handle_break(peer, cause, since, cx);
        });
        if is_missed && cause == BreakCause::Doomed {
            cx.ring(|ring, inner_cx| ring.seek_detour(peer, inner_cx));
        }
        let loss = match cause {
            BreakCause::Doomed | BreakCause::Restarted => LinkLoss::Doomed,
            BreakCause::Reset => LinkLoss::Reset,
        };
        let cancelled = cancelled.into_iter().filter_map(|message| match message {
            Control::Ring(message) => Some(message),
            _ => None,
        });
        cx.ring(|ring, inner_cx| ring.handle_break(peer, loss, cancelled, inner_cx));
    }
}
