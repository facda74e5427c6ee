//! A snapshot of what a node has done since it started.

use rootcast_engine::Counters;

use super::latency::Latency;

/// What the connections of a node have carried.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TrafficCounts {
    pub(crate) frames_sent: u64,
    pub(crate) bytes_sent: u64,
    pub(crate) frames_received: u64,
    pub(crate) bytes_received: u64,
    pub(crate) connections: u64,
}

/// A node's counters at one moment. They count from its start unless they say otherwise.
#[derive(Clone, Debug)]
pub struct Stats {
    pub(crate) counters: Counters,
    pub(crate) traffic: TrafficCounts,
    pub(crate) receipt_latency: Latency,
}

impl Stats {
    /// Messages accepted from the application.
    pub fn published(&self) -> u64 {
        self.counters.published
    }

    /// Messages handed to this node's subscriptions and inbox.
    pub fn delivered(&self) -> u64 {
        self.counters.delivered
    }

    /// Batches of messages that arrived again and were discarded.
    pub fn duplicates(&self) -> u64 {
        self.counters.duplicates
    }

    /// Control frames that were not acknowledged in time and were sent again.
    pub fn resends(&self) -> u64 {
        self.counters.resends
    }

    /// Batches of messages sent because a peer lacked them.
    pub fn replays(&self) -> u64 {
        self.counters.replays
    }

    /// Times that the node left its parent in a tree because that had fallen silent, without waiting
    /// for its doom.
    pub fn moves(&self) -> u64 {
        self.counters.moves
    }

    /// Gaps reported to this node's subscriptions.
    pub fn gaps(&self) -> u64 {
        self.counters.gaps
    }

    /// Receipts that said complete.
    pub fn complete(&self) -> u64 {
        self.counters.complete
    }

    /// Receipts that said incomplete.
    pub fn incomplete(&self) -> u64 {
        self.counters.incomplete
    }

    /// Receipts that said no subscribers.
    pub fn no_subscribers(&self) -> u64 {
        self.counters.no_subscribers
    }

    /// Bytes of its own messages that the node retains now.
    pub fn retained_bytes(&self) -> u64 {
        self.counters.retained_bytes
    }

    /// Bytes of other publishers' messages that the node holds now.
    pub fn cached_bytes(&self) -> u64 {
        self.counters.cached_bytes
    }

    /// Frames handed to QUIC.
    pub fn frames_sent(&self) -> u64 {
        self.traffic.frames_sent
    }

    /// Frames received.
    pub fn frames_received(&self) -> u64 {
        self.traffic.frames_received
    }

    /// Bytes of the frames sent, without what QUIC and UDP add.
    pub fn bytes_sent(&self) -> u64 {
        self.traffic.bytes_sent
    }

    /// Bytes of the frames received, without what QUIC and UDP add.
    pub fn bytes_received(&self) -> u64 {
        self.traffic.bytes_received
    }

    /// QUIC connections that are open now.
    pub fn connections(&self) -> u64 {
        self.traffic.connections
    }

    /// The time from a publish or a send to its receipt, or `None` before the first receipt.
    pub fn receipt_latency(&self) -> Option<&Latency> {
        Some(&self.receipt_latency).filter(|latency| latency.count() > 0)
    }
}
