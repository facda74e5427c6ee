//! One publisher's numbered messages on their way down a tree.
//!
//! A stream crosses each edge as a [`Feed`]: the sender pushes batches in order, and the receiver
//! answers with cumulative [`Ack`]s. There is one way to repair anything, be it a lost frame, a new
//! parent or a reader that fell behind: a node asks its source for the ranges that it lacks, and
//! the source asks its own for what it lacks too, in the end from the publisher.
//!
//! Every node in the tree is a [`Relay`] for the stream. Its consumers are the feeds to its
//! children and the cursors of its own [`Readers`].
//!
//! What is pushed may be thinned to what the receiver wants. What is replayed never is, so a thinned
//! batch that will not do is simply lacking.

mod batch;
mod cursors;
mod describe;
mod feed;
mod held;
mod intake;
mod marks;
mod matcher;
mod readers;
mod relay;
mod spare;
mod store;
mod tally;
mod wire;

use std::time::Duration;

use rootcast_base::{NodeId, RarePaths, Time};

pub use batch::{Batch, Cargo, Content};
pub(crate) use cursors::{Cursors, Shelf};
pub use feed::Feed;
pub use held::Held;
pub(crate) use marks::Marks;
pub use matcher::{Matcher, Novelty, Reading};
pub(crate) use readers::Reader;
pub use readers::Readers;
pub use relay::Relay;
pub use spare::Spare;
pub(crate) use store::Store;
pub(crate) use tally::Tally;
pub(crate) use wire::Need;
pub use wire::{Ack, Data, Offer};

use crate::Counters;

/// How much memory streams may take.
#[derive(Clone, Copy, Debug)]
pub struct StreamSettings {
    /// The bytes that a feed may send beyond what its receiver has passed on.
    pub window: usize,
    /// The bytes that a node may hold of all streams that pass through it.
    pub cache_bytes: usize,
    /// The bytes that may wait for the application in one subscription.
    pub queue_bytes: usize,
    /// A new cursor starts with no message older than this, and reports a gap instead. Only such a
    /// message can have been delivered under a cursor that is forgotten.
    pub oldest_start: Duration,
    /// Whether what is lacking is asked for, and not given up at once.
    pub replay: bool,
}

/// What streams are given when it is their turn to act.
#[derive(Debug)]
pub struct Turn<'a> {
    /// The time.
    pub now: Time,
    /// The limits.
    pub settings: StreamSettings,
    /// The node's counters, which also keep the account of its cache.
    pub counters: &'a mut Counters,
    /// The rare paths that the node has taken.
    pub rare: &'a mut RarePaths,
    /// Who knows what is wanted in the tree.
    pub matcher: &'a mut dyn Matcher,
    /// What is to be sent.
    pub output: &'a mut Vec<Output>,
}

/// A payload frame on its way out.
#[derive(Debug)]
pub struct Shipment {
    /// The receiver of the feed.
    pub to: NodeId,
    /// Its header.
    pub data: Data,
    /// What it carries.
    pub cargo: Cargo,
    /// Whether it was asked for, and so must count on no earlier frame.
    pub is_replay: bool,
}

/// Something to send.
#[derive(Debug)]
pub enum Output {
    /// A frame for the receiver of a feed.
    Data(Shipment),
    /// An ack for the sender of a feed.
    Ack {
        /// The sender.
        to: NodeId,
        /// What it is told.
        ack: Ack,
        /// Whether anyone is waiting for it.
        is_urgent: bool,
    },
}
