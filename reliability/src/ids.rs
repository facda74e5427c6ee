//! The names of messages, streams and their readers.

use std::{fmt, ops::RangeInclusive};

use rootcast_base::{Incarnation, NodeId};
use serde::{Deserialize, Serialize};

/// Counts everything that one run of a node has published or sent, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MessageNumber(pub u64);

/// Names a message wherever it is delivered. It owes nothing to the payload, so equal payloads are
/// different messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId {
    /// Who published it.
    pub publisher: NodeId,
    /// In which run.
    pub incarnation: Incarnation,
    /// Which of that run's messages it is.
    pub number: MessageNumber,
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:016x}-{}", self.publisher, self.incarnation.0, self.number.0)
    }
}

/// Counts the streams that one run of a node has opened, so that a stream which is forgotten and
/// opened again is another stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epoch(pub u64);

/// One publisher's messages on one tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StreamId {
    /// Who publishes it.
    pub publisher: NodeId,
    /// In which run.
    pub incarnation: Incarnation,
    /// Which of that run's streams it is.
    pub epoch: Epoch,
}

impl StreamId {
    /// Every stream that a publisher could have.
    pub fn all_of(publisher: NodeId) -> RangeInclusive<Self> {
        let id = |n| Self { publisher, incarnation: Incarnation(n), epoch: Epoch(n) };
        id(0)..=id(u64::MAX)
    }
}

/// A position in a stream: the number of messages before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seq(pub u64);

/// One stream on one edge, numbered by the node that sends it. Frames carry this in place of the
/// tree and the stream, and since it is never reused, those of an earlier edge mean nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FeedId(pub u64);

/// Counts the changes of what a node or a subscription wants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Revision(pub u64);

/// A subscription of this node.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct SubscriptionId(pub u64);

impl SubscriptionId {
    /// The subscription that every node has to its direct messages.
    pub const INBOX: Self = Self(0);
    /// The one that it has to the calls of other nodes.
    pub const CALLS: Self = Self(1);

    /// Whether the application has made it.
    pub fn is_public(self) -> bool {
        self > Self::CALLS
    }
}
