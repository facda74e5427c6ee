//! The context that each call into the overlay is given, and the ring's outputs.

use std::time::Duration;

use rootcast_base::{Contact, NodeId, RarePaths, Time};

use crate::RingMessage;

/// The overlay's times and sizes.
#[derive(Clone, Copy, Debug)]
pub struct OverlaySettings {
    /// The shortest pause between two rounds of repair. The slow upkeep runs in multiples of it.
    pub repair_pace: Duration,
    /// How long orphans have to attach elsewhere.
    pub grace: Duration,
    /// How long a doomed node's own key is kept open for it.
    pub inbox_grace: Duration,
    /// How many member children one node may have in one tree.
    pub max_fan_out: usize,
    /// How many guests one member may host.
    pub max_guests: usize,
}

/// What the links know of peers.
pub trait Peers {
    /// Whether the peer is neither doomed nor gone. An unknown peer is usable.
    fn is_usable(&self, id: NodeId) -> bool;

    /// The measured round trip.
    fn round_trip(&self, id: NodeId) -> Option<Duration>;

    /// Every usable peer that there is a link to, for whatever reason.
    fn usable_contacts(&self) -> Vec<Contact>;
}

/// The overlay's view of the world, and where its output goes.
pub struct OverlayContext<'a, O> {
    /// The time.
    pub now: Time,
    /// This node.
    pub me: Contact,
    /// The settings.
    pub settings: &'a OverlaySettings,
    /// The links.
    pub peers: &'a dyn Peers,
    /// The rare paths that the node has taken.
    pub rare: &'a mut RarePaths,
    /// Where the call puts its outputs.
    pub output: &'a mut Vec<O>,
}

/// What the ring, or a guest, wants done.
#[derive(Debug)]
pub enum RingOutput {
    /// Send this, after whatever the trees have to say to the same peer.
    Send(Contact, RingMessage),
    /// See whether this peer is still there.
    Check(Contact),
    /// Probe this killed peer once.
    ProbeKilled(Contact),
    /// Find out who answers at the join addresses.
    DialSeeds,
    /// This member has refused to be the host, because it has `max_guests` already.
    RefusedBy(Contact),
    /// A lookup has ended here.
    LookupArrived {
        /// The tag that it was started with.
        tag: u64,
        /// How many hops it took.
        hops: u8,
    },
    /// Routes, roots or graces may have changed.
    Changed,
}

pub(crate) type RingContext<'a> = OverlayContext<'a, RingOutput>;

impl RingContext<'_> {
    pub(crate) fn send(&mut self, to: Contact, message: RingMessage) {
        self.output.push(RingOutput::Send(to, message));
    }
}
