//! Whether a peer's packets still arrive while its answer is overdue.
//!
//! On a slow path a frame, or the answer to it, waits behind payload. The driver's transport sees
//! packets all the while, and counts them. A link reads that count only when an answer is late.

use std::time::Duration;

/// The driver's count of packets from a peer, as last read during the wait for one answer.
#[derive(Debug, Default)]
pub(super) struct ArrivalSample(Option<u64>);

impl ArrivalSample {
    /// Takes a new reading, and returns whether packets have arrived since the last. The first
    /// reading shows nothing, since what it counts may be older than the wait.
    pub fn has_grown_to(&mut self, count: u64) -> bool {
        self.0.replace(count).is_some_and(|earlier| earlier < count)
    }
}

/// What the driver's transport knows of the path to a peer.
#[derive(Clone, Copy, Debug, Default)]
pub struct PathReport {
    /// A count that grows while the peer's packets arrive.
    pub packets: u64,
    /// How much longer a round trip takes than on the empty path.
    pub queue_delay: Duration,
}
