//! The context that each call into the overlay is given: the time, the settings, and what the links know.

use std::time::Duration;

use rootcast_base::{Contact, NodeId, RarePaths, Time};

/// The overlay's times and sizes.
#[derive(Clone, Copy, Debug)]
pub struct OverlaySettings {
    /// The shortest pause between two rounds of repair. The slow upkeep runs in multiples of it.
    pub repair_pace: Duration,
    /// How long orphans have to attach elsewhere.
    pub grace: Duration,
    /// How long a doomed node still counts as alive, and at least the grace. Its inbox is kept open
    /// for it that long.
    pub doom_to_kill: Duration,
    /// How long a member that has lost all the others allows for their running without it.
    pub retention_age: Duration,
    /// How many member children one node may have in one tree.
    pub max_fan_out: usize,
    /// How many guests one member may host.
    pub max_guests: usize,
}

/// How the link to a peer has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkLoss {
    /// The peer does not answer, or has restarted.
    Doomed,
    /// The peer had doomed us, and is there still.
    Reset,
}

/// What the links know of peers.
pub trait Peers {
    /// Whether the peer is neither doomed nor gone. An unknown peer is usable.
    fn is_usable(&self, id: NodeId) -> bool;

    /// Whether the peer has stopped answering, though it is not doomed yet.
    fn is_suspected(&self, id: NodeId) -> bool;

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
