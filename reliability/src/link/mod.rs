//! Control messages between two peers, and whether the peer is alive.
//!
//! While a link holds, its messages arrive once and in order. When it breaks, both ends are told,
//! each in its own time, and what was under way is cancelled. So the layers above need no resending
//! of their own: they drop what they shared with the peer, and begin again.

mod arrivals;
mod detour;
mod inbox;
mod keepalive;
mod links;
mod liveness;
mod outbox;
mod packet;
mod peer;
mod round_trip;
mod suspicion;

use std::time::Duration;

pub use arrivals::PathReport;
pub use detour::PathProbe;
pub use links::{Links, OutgoingPacket, PeerInfo};
pub use liveness::{PeerChange, PeerState};
pub use packet::{LinkSession, Packet};
use rootcast_base::{Contact, NodeId, Time};

/// The timeouts and retry limits of links.
#[derive(Clone, Copy, Debug)]
pub struct LinkSettings {
    /// The shortest wait for an ack.
    pub min_resend_timeout: Duration,
    /// The longest wait for an ack.
    pub max_resend_timeout: Duration,
    /// How often a frame is sent before the peer is doomed.
    pub max_tries: u32,
    /// How many frames in a row are lost before the peer is killed.
    pub fatal_lost_messages: u32,
    /// How long a watched link may be silent before a heartbeat is sent.
    pub heartbeat: Duration,
    /// How long an unused link is kept.
    pub idle_timeout: Duration,
}

impl LinkSettings {
    /// How long it takes to give a frame up for lost.
    pub fn loss_time(&self) -> Duration {
        self.max_resend_timeout * self.max_tries
    }

    /// How long a message that is not urgent may wait.
    pub fn coalesce_delay(&self) -> Duration {
        self.min_resend_timeout / 2
    }

    /// The longest round trip that is allowed for: a third of the time in which a peer is killed.
    fn longest_round_trip(&self) -> Duration {
        self.loss_time() * self.fatal_lost_messages / 3
    }

    /// How often a frame is tried on a path with a queue. A full queue drops packets, and the
    /// transport then waits several of its round trips before it sends again.
    fn tries_behind_queue(&self, queue_delay: Duration) -> u32 {
        let tries = (queue_delay * 10).div_duration_f64(self.max_resend_timeout) as u32;
        tries.min(self.max_tries * 2)
    }

    /// How long a link that carries payload may be silent before a heartbeat is sent.
    fn busy_heartbeat(&self) -> Duration {
        self.heartbeat / 8
    }

    /// How long an ack waits to be piggybacked on another frame.
    fn ack_delay(&self) -> Duration {
        self.min_resend_timeout / 5
    }
}

/// What [`Links`] tells the layer above.
#[derive(Debug)]
pub enum LinkEvent<M> {
    /// The peer's next message.
    Message(Contact, M),
    /// The link has broken, so the layers above must drop all state that they shared with the peer.
    Broken(LinkBreak<M>),
    /// A doomed or killed peer answers again.
    Recovered(Contact),
    /// The peer has missed two tries while payload was passing.
    Overdue(Contact),
    /// Send the peer a probe that it answers at once, and pass on the answer.
    Ping {
        /// Whom to ping.
        peer: Contact,
        /// How many pings have gone unanswered before this one.
        unanswered: u8,
    },
    /// The peer has stopped answering (`true`), or answers again before its doom.
    Suspected(Contact, bool),
    /// The round trip to the peer is known now.
    Measured(Contact),
    /// A change to report to the application.
    Changed(NodeId, PeerChange),
    /// The peer is slow to answer, and its connection may be the cause.
    Silent(Contact),
    /// Frames for the peer go through a third member, and the direct path may work again.
    Detoured(PathProbe),
    /// The link is forgotten.
    Dropped(NodeId),
}

/// A link that has broken.
#[derive(Debug)]
pub struct LinkBreak<M> {
    /// The other end.
    pub peer: Contact,
    /// What broke it.
    pub cause: BreakCause,
    /// When it was last known to work both ways.
    pub since: Time,
    /// What the peer had not acknowledged. It may have arrived all the same.
    pub cancelled: Vec<M>,
}

/// Why a link broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BreakCause {
    /// The peer does not answer. It takes no messages until it has recovered.
    Doomed,
    /// Another incarnation of the peer has sent a packet. It takes no messages until it has recovered.
    Restarted,
    /// The peer had doomed this node, and is reachable under a new session.
    Reset,
}

#[cfg(test)]
mod tests;
