//! What a driver or an operator asks of the engine.

use std::net::SocketAddr;

use bytes::Bytes;
use rootcast_base::{Contact, NodeId, Time};
use rootcast_overlay::{Key, KeyLookup, RingMessage};

use super::Engine;
use crate::{
    services::{InquiryRequest, inquiries},
    settings::Settings,
    transport::RouteChange,
};

impl Engine {
    /// Changes the address that a member gives its peers. Call it before the first
    /// [`handle_seed`](Self::handle_seed) with another's id: those who have the old one keep it.
    pub fn set_address(&mut self, addr: SocketAddr) {
        self.cx.me.addr = self.cx.me.addr.and(Some(addr));
        self.transport.set_contact(self.cx.me);
    }

    /// Changes the address of a member that is running, and tells its peers.
    pub fn announce_address(&mut self, now: Time, addr: SocketAddr) {
        self.observe(now);
        self.set_address(addr);
        self.tell_everyone(&RingMessage::Moved(addr));
        self.multicast().handle_route_change(RouteChange { has_isolation_changed: false });
    }

    /// What it was started with.
    pub fn settings(&self) -> &Settings {
        &self.cx.settings
    }

    /// Routes a key from this member to its root, which reports
    /// [`Event::Arrived`](crate::Event::Arrived) with the tag. Nobody does if a member crashes
    /// while it has the lookup, and two may if only the ack of a hop is lost.
    pub fn look_up(&mut self, now: Time, key: Key, tag: u64) {
        self.observe(now);
        self.transport
            .with_ring(&mut self.cx, |ring, cx| ring.look_up(KeyLookup::new(key, tag), cx));
    }

    /// Kills a peer, and takes no frame from it until [`pardon`](Self::pardon).
    pub fn kill(&mut self, now: Time, peer: NodeId) {
        self.observe(now);
        if peer != self.cx.me.id {
            self.transport.bar(peer, &self.cx);
            self.handle_link_events();
        }
    }

    /// Lets a peer come back that was given to [`kill`](Self::kill).
    pub fn pardon(&mut self, now: Time, peer: NodeId) {
        self.observe(now);
        self.transport.pardon(peer, &self.cx);
    }

    /// Whether the application has killed this peer, and not pardoned it.
    pub fn is_barred(&self, peer: NodeId) -> bool {
        self.transport.links().is_barred(peer)
    }

    /// Asks `subject` about itself. `to` is the subject, or a node that has a link with it. Either
    /// may be this node. The result is [`Event::InquiryReplied`](crate::Event::InquiryReplied) with
    /// the tag, or nothing.
    pub fn inquire(&mut self, now: Time, to: Contact, subject: NodeId, tag: u64, question: Bytes) {
        self.observe(now);
        self.with_services(|_, cx| inquiries::ask(to, subject, tag, question, cx));
    }

    /// Answers an [`Event::InquiryReceived`](crate::Event::InquiryReceived).
    pub fn answer(&mut self, now: Time, request: &InquiryRequest, answer: Bytes) {
        self.observe(now);
        self.with_services(|_, cx| inquiries::answer(request, answer, cx));
    }
}
