//! Records of flows that a subscription which was out of touch may never have been offered.

use std::time::Duration;

use rootcast_base::{Age, Time, bounded};
use rootcast_overlay::Edge;
use rootcast_reliability::{FlowId, Seq};
use serde::{Deserialize, Serialize};

/// How many records one log keeps.
pub(crate) const MAX_RECORDS: usize = 64;

/// How often a publisher that feeds no root renews its record, while it publishes.
const RECORD_RENEWAL: Duration = Duration::from_secs(30);

/// One such flow. `T` is a time, or on the wire an age.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct FlowRecord<T> {
    pub flow: FlowId,
    /// When the last message that the record knows of was published.
    pub published: T,
    /// The end of its messages, if it has ended in order. Otherwise its publisher may be alive.
    pub end: Option<Seq>,
    /// Its publisher feeds no root, and reports later messages only at the next renewal.
    pub is_unfed: bool,
}

impl<T> FlowRecord<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> FlowRecord<U> {
        let Self { flow, published, end, is_unfed } = self;
        FlowRecord { flow, published: convert(published), end, is_unfed }
    }
}

impl FlowRecord<Time> {
    /// The latest time at which the flow may have had a message that no other record covers.
    pub fn latest_message(&self) -> Time {
        if self.is_unfed { self.published + RECORD_RENEWAL } else { self.published }
    }
}

/// Names the log that one root has kept for one tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogId(pub u64);

/// The latest records of a log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LogTail {
    pub log: LogId,
    /// How many records come before these.
    pub skipped: u64,
    /// The age of the last message in any of those.
    pub skipped_published: Option<Age>,
    #[serde(deserialize_with = "bounded::list::<MAX_RECORDS, _, _>")]
    pub records: Vec<FlowRecord<Age>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum DepartureMessage {
    /// Towards the root, for its log.
    Report(FlowRecord<Age>),
    /// Towards the root, from a former root.
    Handover(LogTail),
    /// Down this edge of the subscribers' tree. Each continues the last on the same edge.
    Log(Edge, LogTail),
    /// Down this edge: the root may lack the records from before this long ago.
    Unrecorded(Edge, Option<Age>),
}
