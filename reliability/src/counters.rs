//! What a node has done since it started.

/// Running totals, and the two gauges that end in `_bytes`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Messages accepted for publishing or direct sending.
    pub published: u64,
    /// Messages handed to subscriptions.
    pub delivered: u64,
    /// Batches that arrived a second time, and were dropped.
    pub duplicates: u64,
    /// Control frames sent again after a timeout.
    pub resends: u64,
    /// Batches sent because a neighbour lacked them.
    pub replays: u64,
    /// Times that this node left its parent in a tree on suspicion, without waiting for a doom.
    pub moves: u64,
    /// Gaps reported to subscriptions.
    pub gaps: u64,
    /// Messages with a complete receipt.
    pub complete: u64,
    /// Messages with an incomplete receipt.
    pub incomplete: u64,
    /// Messages that had no subscriber.
    pub no_subscribers: u64,
    /// What retention holds of this node's own messages.
    pub retained_bytes: u64,
    /// What this node holds of the flows that pass through it.
    pub cached_bytes: u64,
}
