//! What a driver or an operator asks of the engine.

use std::net::SocketAddr;

use rootcast_base::{NodeId, Time};
use rootcast_overlay::{Key, KeyLookup};

use super::Engine;
use crate::Settings;

impl Engine {
    /// Changes the address that a member gives its peers. Call it before the first
    /// [`handle_seed`](Self::handle_seed) with another's id: those who have the old one keep it.
    pub fn set_address(&mut self, addr: SocketAddr) {
        self.cx.me.addr = self.cx.me.addr.and(Some(addr));
        self.cx.links.set_contact(self.cx.me);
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
        self.cx.ring(|ring, inner_cx| ring.look_up(KeyLookup::new(key, tag), inner_cx));
    }

    /// Kills a peer, and takes no frame from it until [`pardon`](Self::pardon).
    pub fn kill(&mut self, now: Time, peer: NodeId) {
        self.observe(now);
        if peer != self.cx.me.id {
            self.cx.links.bar(self.cx.now, peer);
            self.drain_links();
        }
    }

    /// Lets a peer come back that was given to [`kill`](Self::kill).
    pub fn pardon(&mut self, now: Time, peer: NodeId) {
        self.observe(now);
        self.cx.links.pardon(self.cx.now, peer);
    }

    /// Whether the application has killed this peer, and not pardoned it.
    pub fn is_barred(&self, peer: NodeId) -> bool {
        self.cx.links.is_barred(peer)
    }
}
