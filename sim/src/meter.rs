//! What the frames of a run add up to: bytes, connections, repeated payload, and a digest.

use foldhash::{HashMap, HashSet};
use rootcast_engine::Time;

use crate::{SimNode, network::SimFrame};

/// The IP and UDP headers that each frame is charged.
const PACKET_OVERHEAD: u64 = 28;

/// A batch's header and its first message's number lie within this many bytes, and identify the batch.
const IDENTIFYING_BYTES: usize = 64;

const HASHED_AT_ONCE: usize = 16 << 10;

#[derive(Debug, Default)]
pub(crate) struct Meter {
    pub totals: MeterTotals,
    digest: blake3::Hasher,
    /// What is yet to be hashed. The hash is several times faster on long input.
    unhashed: Vec<u8>,
    /// The incarnations of the two nodes between which each connection was opened.
    connections: HashMap<[u32; 2], [u32; 2]>,
    /// The batches that each incarnation of a node has received.
    received: HashSet<u64>,
}

/// The sums so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct MeterTotals {
    /// What each node has sent.
    pub sent: Vec<BytesSent>,
    pub connections: u64,
    pub repeated_payloads: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BytesSent {
    pub payload: u64,
    pub upkeep: u64,
}

impl SimFrame {
    pub fn wire_bytes(&self) -> u64 {
        (self.head.len() + self.body.len()) as u64 + PACKET_OVERHEAD
    }
}

impl Meter {
    pub fn note_sent(&mut self, now: Time, frame: &SimFrame, to: SimNode) {
        let sent = &mut self.totals.sent[frame.from.0];
        *if frame.body.is_empty() { &mut sent.upkeep } else { &mut sent.payload } +=
            frame.wire_bytes();
        self.add_to_digest(now, &[frame.from.0, to.0, frame.body.len()]);
        self.unhashed.extend_from_slice(&frame.head);
    }

    /// Adds to the digest.
    pub fn add_to_digest(&mut self, now: Time, numbers: &[usize]) {
        if self.unhashed.len() >= HASHED_AT_ONCE {
            self.digest.update(self.unhashed.drain(..HASHED_AT_ONCE).as_slice());
        }
        self.unhashed.extend(((now - Time::ZERO).as_micros() as u64).to_le_bytes());
        numbers.iter().for_each(|number| self.unhashed.extend((*number as u32).to_le_bytes()));
    }

    /// `incarnation` counts the receiver's starts.
    pub fn note_received(&mut self, frame: &SimFrame, to: SimNode, incarnation: u32) {
        let mut ends = [(frame.from.0 as u32, frame.incarnation), (to.0 as u32, incarnation)];
        ends.sort_unstable();
        let incarnations = ends.map(|end| end.1);
        let known = self.connections.entry(ends.map(|end| end.0)).or_default();
        if known[0] < incarnations[0] || known[1] < incarnations[1] {
            *known = [known[0].max(incarnations[0]), known[1].max(incarnations[1])];
            self.totals.connections += 1;
        }
        if !frame.body.is_empty() {
            let mut batch = [0; 8];
            blake3::Hasher::new()
                .update([to.0 as u32, incarnation].map(u32::to_le_bytes).as_flattened())
                .update(&frame.body[..frame.body.len().min(IDENTIFYING_BYTES)])
                .finalize_xof()
                .fill(&mut batch);
            self.totals.repeated_payloads +=
                u64::from(!self.received.insert(u64::from_le_bytes(batch)));
        }
    }

    pub fn note_closed(&mut self, one: SimNode, other: SimNode) {
        self.connections.remove(&[one.min(other).0 as u32, one.max(other).0 as u32]);
    }

    pub fn digest(&self) -> String {
        self.digest.clone().update(&self.unhashed).finalize().to_hex()[..32].into()
    }
}
