//! A cheaper heartbeat for an idle link, where the driver's transport acknowledges packets.
//!
//! A heartbeat takes three packets: itself, its ack, and the transport's ack of that. A keepalive is
//! an empty packet that the link does not answer, and the transport's ack shows that the peer is
//! there. It goes a little before the heartbeat is due, so a peer that is gone is doomed no later.

use rootcast_base::Time;

/// After this many comes a heartbeat, which also shows that the peer's engine runs.
const MAX_IN_A_ROW: u8 = 15;

#[derive(Debug, Default)]
pub(super) struct Keepalive {
    /// When the one that is out was sent, and the driver's count of the peer's packets then.
    sent: Option<(Time, u64)>,
    in_a_row: u8,
}

impl Keepalive {
    pub fn is_out(&self) -> bool {
        self.sent.is_some()
    }

    /// Returns whether to send one. A driver that has counted no `packets` acknowledges none.
    pub fn begin(&mut self, now: Time, packets: u64) -> bool {
        self.in_a_row = (self.in_a_row + 1) % (MAX_IN_A_ROW + 1);
        self.sent = (packets > 0 && self.in_a_row > 0).then_some((now, packets));
        self.is_out()
    }

    /// Ends the wait. Returns when the keepalive was sent, if packets have come since.
    pub fn end(&mut self, packets: u64) -> Option<Time> {
        self.sent.take().filter(|(_, earlier)| *earlier < packets).map(|(at, _)| at)
    }

    /// The peer has been heard from.
    pub fn cancel(&mut self) {
        self.sent = None;
    }
}
