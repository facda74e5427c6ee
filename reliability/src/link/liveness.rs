//! The states that a peer goes through: alive, doomed, and killed or gone.

use rootcast_base::Time;

/// What a node believes of a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerState {
    /// It answers.
    Alive,
    /// It has stopped answering, and is routed around. It still counts as alive.
    Doomed,
    /// It has been silent for so long that sends to it fail at once.
    Killed,
}

/// A change in what a node believes of a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerChange {
    /// It has answered for the first time.
    Joined,
    /// A frame to it was given up for lost, or it has restarted.
    Doomed,
    /// It was doomed or killed, and answers again.
    Pardoned,
    /// Too many frames in a row were lost.
    Killed,
    /// It has left in good order.
    Left,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Liveness {
    Alive,
    /// One probe is out at a time, and counts as lost at `until`.
    Doomed {
        /// Whether it was watched. If not, most probes are not sent, but count as lost all the same.
        is_watched: bool,
        /// When the first probe went.
        since: Time,
        lost: u32,
        until: Time,
    },
    /// The link stays until `until`, to acknowledge the peer's last message and to outlast stale
    /// reports of it.
    Left {
        until: Time,
    },
    /// The application has killed it. Nothing is sent or taken, and the link stays until a pardon.
    Barred,
}
