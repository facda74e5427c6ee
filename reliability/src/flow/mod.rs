//! A flow: one publisher's numbered messages on their way down a tree.
//!
//! A flow crosses each edge as a [`Feed`]: the sender pushes batches in order, and the receiver
//! answers with cumulative [`Ack`]s. There is one way to repair anything, be it a lost frame, a new
//! parent or a reader that fell behind: a node asks its upstream for the ranges that it lacks, and
//! the upstream asks its own for what it lacks too, in the end from the publisher.
//!
//! Every node in the tree is a [`Relay`] for the flow. Its consumers are the feeds to its
//! children and the cursors of its own [`FlowReaders`].
//!
//! What is pushed may be filtered to what the receiver wants. What is replayed never is, so a
//! filtered batch that is not acceptable is repaired like a lost one.

mod backlog;
mod batch;
mod cursors;
mod delivery_counts;
mod describe;
mod feed;
mod held_floor;
mod matcher;
mod overflow;
mod pace;
mod readers;
mod receiver;
mod relay;
mod store;
mod time_marks;
mod window;
mod wire;

use std::time::Duration;

use rootcast_base::{NodeId, RarePaths, Time};

pub use backlog::Backlog;
pub use batch::{Batch, BatchContent, BatchPayload};
pub(crate) use cursors::{Cursors, FlowView};
pub(crate) use delivery_counts::DeliveryCounts;
pub use feed::Feed;
pub use held_floor::{Absences, HeldFloor};
pub use matcher::{BatchRead, DeliveryKind, Matcher};
pub use overflow::OverflowBuffer;
pub(crate) use readers::FlowReader;
pub use readers::FlowReaders;
pub use relay::Relay;
pub(crate) use store::BatchStore;
pub(crate) use time_marks::TimeMarks;
pub use wire::{Ack, DataHeader, FeedOffer};
pub(crate) use wire::{CountRound, PayloadNeed};

use crate::Counters;

/// How much memory flows may take.
#[derive(Clone, Copy, Debug)]
pub struct FlowSettings {
    /// The most bytes that a feed may send beyond what its receiver has passed on.
    pub window: usize,
    /// The bytes that a node may hold of all flows that pass through it.
    pub cache_bytes: usize,
    /// The bytes that may wait for the application in one subscription.
    pub queue_bytes: usize,
    /// A new cursor starts with no message older than this, and reports a gap instead. Only such a
    /// message can have been delivered under a cursor that is forgotten.
    pub oldest_start: Duration,
    /// How long a node remembers its deliveries, at least, to count them again after a repair.
    pub count_memory: Duration,
}

/// The context that each call into a flow is given.
#[derive(Debug)]
pub struct FlowContext<'a> {
    /// The time.
    pub now: Time,
    /// This node.
    pub me: NodeId,
    /// The limits.
    pub settings: FlowSettings,
    /// The node's counters, which also keep the account of its cache.
    pub counters: &'a mut Counters,
    /// The rare paths that the node has taken.
    pub rare: &'a mut RarePaths,
    /// Knows which messages are wanted in the tree.
    pub matcher: &'a mut dyn Matcher,
    /// What is to be sent.
    pub output: &'a mut Vec<FlowOutput>,
}

/// When an ack has come, and over how long a path.
#[derive(Clone, Copy, Debug)]
pub struct AckTime {
    /// The time.
    pub now: Time,
    /// The round trip to the ack's sender.
    pub round_trip: Duration,
}

/// A payload frame on its way out.
#[derive(Debug)]
pub struct OutboundBatch {
    /// The receiver of the feed.
    pub to: NodeId,
    /// Its header.
    pub header: DataHeader,
    /// The messages, which are empty in a probe.
    pub payload: BatchPayload,
    /// Whether it is a replay, and so must not depend on any earlier frame.
    pub is_replay: bool,
}

/// Something to send.
#[derive(Debug)]
pub enum FlowOutput {
    /// A frame for the receiver of a feed.
    Data(OutboundBatch),
    /// An ack for the sender of a feed.
    Ack {
        /// The sender.
        to: NodeId,
        /// The ack.
        ack: Ack,
        /// Whether to send it at once. Otherwise it may wait to share a packet.
        is_urgent: bool,
    },
}
