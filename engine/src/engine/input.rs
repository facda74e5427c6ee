//! What comes from the network, and which part of the engine it goes to.

use std::net::SocketAddr;

use bytes::Bytes;
use rootcast_base::{Contact, NodeId, Rare, Time};
use rootcast_overlay::{Parting, RingMessage, TreeMessage};
use rootcast_reliability::{
    link::{Break, Cause, LinkEvent},
    stream::{Cargo, Data},
};

use super::{Engine, early::Payload};
use crate::{
    Event, FrameError,
    context::{Local, Sender},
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
                // The member that passed it on is not to blame for what it holds.
                if let Some(inner) = decode(&body).ok().filter(|_| origin != self.cx.me.id) {
                    self.handle_link_frame(
                        origin,
                        origin_at,
                        Some(Contact { id: from, addr }),
                        inner,
                    );
                }
            }
            Header::Sound => self.signal(Contact { id: from, addr: None }, &Header::Sounded),
            Header::Sounded => self.cx.links.go_direct(from),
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
            Header::Payload(session, data, labels) => {
                self.admit_payload(Payload { from, session, data, labels, body });
            }
            _ => {}
        }
    }

    /// A join address has answered with this id, which may be this node's own.
    pub fn handle_seed(&mut self, now: Time, seed: Contact) {
        self.observe(now);
        self.cx.ring(|ring, turn| ring.handle_seed(seed, turn));
    }

    pub(super) fn drain_links(&mut self) {
        while let Some(event) = self.cx.links.poll_event() {
            match event {
                LinkEvent::Message(from, message) => self.handle_control(from, message),
                LinkEvent::Broken(broken) => self.handle_break(broken),
                LinkEvent::Recovered(peer) => {
                    self.cx.ring(|ring, turn| ring.handle_recovery(peer, turn));
                    self.trees.update_where(|tree| tree.involves(peer.id), Tree::refresh);
                }
                LinkEvent::Suspected(peer) => {
                    self.cx.ring(|ring, turn| ring.handle_suspicion(peer, turn));
                }
                LinkEvent::Measured(peer) => {
                    self.cx.ring(|ring, turn| ring.handle_measurement(peer, turn));
                }
                LinkEvent::Changed(id, change) => self.cx.events.push_back(Event::Peer(id, change)),
                LinkEvent::Silent(peer) => self.cx.events.push_back(Event::Redial(peer)),
                LinkEvent::Detoured(sounding) => self.sound(sounding),
                LinkEvent::Dropped(id) => {
                    self.cx.labels.forget(id);
                    self.cx.ring(|ring, turn| ring.handle_drop(id, turn));
                    self.cx.events.push_back(Event::Disconnect(id));
                }
            }
        }
    }

    /// Returns whether this node had anything to say to itself.
    pub(super) fn drain_loopback(&mut self) -> bool {
        let has_any = !self.cx.loopback.is_empty();
        while let Some(local) = self.cx.loopback.pop_front() {
            match local {
                Local::Control(message) => self.handle_control(self.cx.me, message),
                Local::Payload(data, cargo) => self.handle_payload(self.cx.me.id, data, cargo),
            }
        }
        has_any
    }

    fn admit_payload(&mut self, payload: Payload) {
        let Self { cx, early, .. } = self;
        let is_current = cx.links.admit_payload(cx.now, payload.from, payload.session);
        // Later frames count on the names that it spells, whatever becomes of this one.
        let labels =
            is_current.then(|| cx.labels.expand((payload.from, payload.session), &payload.labels));
        if !cx.receivers.contains_key(&(payload.from, payload.data.feed)) {
            early.keep(payload, cx.now + cx.settings.link().loss_time(), cx.settings.window_bytes);
        } else if let Some(labels) = labels {
            cx.rare.note_if(labels.is_none(), Rare::LabelUnknown);
            let (data, cargo) = match labels {
                Some(labels) => (payload.data, Cargo { labels, body: payload.body }),
                None => (payload.data.without_cargo(), Cargo::default()),
            };
            self.handle_payload(payload.from, data, cargo);
        }
    }

    fn handle_payload(&mut self, from: NodeId, data: Data, cargo: Cargo) {
        if let Some(&(key, stream)) = self.cx.receivers.get(&(from, data.feed))
            && let Some(tree) = self.trees.touch(key)
        {
            tree.handle_data(stream, data, cargo, &mut self.cx);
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
                trees.plant(key, cx.now).handle_edge(from, (side, edge), message, cx);
            }
            Control::Notice(key, edge, version, interest) => {
                trees.plant(key, cx.now).handle_notice((from, edge), version, interest, cx);
            }
            Control::Heard(key, edge, version) => {
                trees.plant(key, cx.now).handle_heard(from.id, edge, version);
            }
            Control::Wishes(key, side, edge, piece) => {
                trees.plant(key, cx.now).handle_wishes(from.id, (side, edge), &piece, cx);
            }
            Control::Granted(key, side, edge, revision, named) => {
                trees.plant(key, cx.now).handle_grant(from.id, (side, edge), revision, named);
            }
            Control::Offer(key, edge, offer)
                if !cx.receivers.contains_key(&(from.id, offer.feed)) =>
            {
                trees.plant(key, cx.now).handle_offer(from, edge, &offer, cx);
                while self.cx.receivers.contains_key(&(from.id, offer.feed))
                    && let Some(payload) = self.early.take(from.id, offer.feed)
                {
                    self.cx.rare.note(Rare::PayloadBeforeOffer);
                    self.admit_payload(payload);
                }
            }
            Control::Offer(..) => {}
            Control::Inquiry(inquiry) => self.handle_inquiry(from, inquiry),
            Control::Ack(ack) => {
                let (key, stream) = match cx.senders.get(&ack.feed) {
                    Some(&Sender::Publication(key)) => (key, None),
                    Some(&Sender::Relay(key, stream)) => (key, Some(stream)),
                    None => return,
                };
                trees.plant(key, cx.now).handle_ack(from.id, stream, ack, cx);
            }
            Control::Withdraw(feed) => {
                if let Some(&(key, stream)) = cx.receivers.get(&(from.id, feed)) {
                    trees.plant(key, cx.now).handle_withdrawal((from.id, feed), stream, cx);
                }
            }
            Control::Decline(feed) => {
                if let Some(&Sender::Publication(key)) = cx.senders.get(&feed) {
                    trees.plant(key, cx.now).handle_decline(from.id, feed, cx);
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
                cx.links.part(now, from.id);
                self.trees.update_where(is_concerned, |tree| {
                    tree.handle_break(from, Cause::Doomed, now, cx)
                });
            }
            _ => {}
        }
        cx.ring(|ring, turn| ring.handle_message(from, message, turn));
    }

    fn handle_break(&mut self, broken: Break<Control>) {
        let (Break { peer, cause, since, cancelled }, cx) = (broken, &mut self.cx);
        let is_concerned = |tree: &Tree| tree.involves(peer.id);
        cx.labels.forget(peer.id);
        let mut is_missed = false;
        self.trees.update_where(is_concerned, |tree| {
            is_missed = true;
            tree.handle_break(peer, cause, since, cx);
        });
        if is_missed && cause == Cause::Doomed {
            cx.ring(|ring, turn| ring.seek_detour(peer, turn));
        }
        let parting = match cause {
            Cause::Doomed | Cause::Restarted => Parting::Doomed,
            Cause::Reset => Parting::Reset,
        };
        let cancelled = cancelled.into_iter().filter_map(|message| match message {
            Control::Ring(message) => Some(message),
            _ => None,
        });
        cx.ring(|ring, turn| ring.handle_break(peer, parting, cancelled, turn));
    }
}
