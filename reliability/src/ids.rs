//! The names of messages, flows and their readers.

use std::{fmt, ops::RangeInclusive};

use rootcast_base::{Incarnation, NodeId};
use serde::{Deserialize, Serialize};

/// Numbers everything that one incarnation of a node has published or sent, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MessageNumber(pub u64);

/// Names a message wherever it is delivered. It does not depend on the payload, so equal payloads are
/// different messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId {
    /// Who published it.
    pub publisher: NodeId,
    /// In which incarnation.
    pub incarnation: Incarnation,
    /// Which of that incarnation's messages it is.
    pub number: MessageNumber,
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:016x}-{}", self.publisher, self.incarnation.0, self.number.0)
    }
}

/// Counts the flows that one incarnation of a node has opened, so that a flow which is forgotten and
/// opened again is another flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epoch(pub u64);

/// One publisher's messages on one tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FlowId {
    /// Who publishes it.
    pub publisher: NodeId,
    /// In which incarnation.
    pub incarnation: Incarnation,
    /// Which of that incarnation's flows it is.
    pub epoch: Epoch,
}

impl FlowId {
    /// Every flow that a publisher could have.
    pub fn all_of(publisher: NodeId) -> RangeInclusive<Self> {
        let id = |n| Self { publisher, incarnation: Incarnation(n), epoch: Epoch(n) };
        id(0)..=id(u64::MAX)
    }
}

/// A position in a flow: the number of messages before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seq(pub u64);

/// One flow on one edge, numbered by the node that sends it. Frames carry this in place of the
/// tree and the flow, and since it is never reused, those of an earlier edge mean nothing.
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
    /// The subscription that every node has to the service messages of other nodes.
    pub const SERVICES: Self = Self(1);

    /// Whether the application has made it.
    pub fn is_public(self) -> bool {
        self > Self::SERVICES
    }
}
