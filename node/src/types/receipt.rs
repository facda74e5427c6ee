//! What a publisher is told of its message.

use std::fmt;

use arrayvec::ArrayString;
use rootcast_engine::{IncompleteCause, Role};

use crate::NodeId;

/// Whether a published message has reached its subscribers, how many nodes have it, and why it is
/// incomplete if it is. It never promises that nobody else will get the message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Receipt {
    pub(crate) status: ReceiptStatus,
    pub(crate) subscribers: u32,
    pub(crate) missing: Option<Missing>,
}

/// What an [`IncompleteReason`] is made from.
#[derive(Clone, Copy, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "a receipt is `Copy`, so it holds the name itself")]
pub(crate) enum Missing {
    Acks(IncompleteCause),
    Group(ArrayString<{ Role::MAX_GROUP }>),
}

impl Receipt {
    /// Whether everyone has it.
    pub fn status(&self) -> ReceiptStatus {
        self.status
    }

    /// How many nodes delivered it: exact, or a lower bound if the tree was repaired meanwhile.
    pub fn subscribers(&self) -> u32 {
        self.subscribers
    }

    /// Why it is incomplete, or `None` if it is not. Where there are several reasons, this is one of them.
    pub fn reason(&self) -> Option<IncompleteReason<'_>> {
        Some(match self.missing.as_ref()? {
            Missing::Group(name) => IncompleteReason::Group(name),
            Missing::Acks(cause) => match *cause {
                IncompleteCause::NotReading(node) => IncompleteReason::NotReading(NodeId(node)),
                IncompleteCause::Unreachable(node) => IncompleteReason::Unreachable(NodeId(node)),
                IncompleteCause::RootChanged => IncompleteReason::RootChanged,
                IncompleteCause::NoRoot => IncompleteReason::NoRoot,
                IncompleteCause::CutOff => IncompleteReason::CutOff,
                IncompleteCause::PublisherLeft => IncompleteReason::ShutDown,
            },
        })
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt")
            .field("status", &self.status)
            .field("subscribers", &self.subscribers)
            .field("reason", &self.reason())
            .finish()
    }
}

/// What became of a published message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReceiptStatus {
    /// Every subscription known to the reachable cluster has it. One that was given up on earlier
    /// does not count, so compare [`Receipt::subscribers`] with the number that you expect.
    Complete,
    /// Some subscriber was lost or did not confirm. It may have the message all the same.
    Incomplete,
    /// Nobody subscribes to the topic.
    NoSubscribers,
}

/// Why a [`Receipt`] is incomplete. It displays as a clause for a log or an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IncompleteReason<'a> {
    /// A subscription of this node has stalled, is a `never_slow` one that is behind, or is unattended.
    NotReading(NodeId),
    /// This node of the topic's tree stopped answering. It may subscribe, or relay to one that does.
    Unreachable(NodeId),
    /// No worker of the queue group with this name confirmed the message.
    Group(&'a str),
    /// The topic changed its root while the message was on its way, so it is unknown who has it.
    RootChanged,
    /// The topic's root could not be reached.
    NoRoot,
    /// The publisher has lost all its peers.
    CutOff,
    /// The publisher shut down before the message was confirmed.
    ShutDown,
}

impl fmt::Display for IncompleteReason<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotReading(node) => write!(f, "a subscription of node {node} is not reading"),
            Self::Unreachable(node) => {
                write!(f, "node {node}, which subscribes or relays, stopped answering")
            }
            Self::Group(name) => write!(f, "no worker of the queue group {name:?} confirmed"),
            Self::RootChanged => f.write_str("the topic changed its root meanwhile"),
            Self::NoRoot => f.write_str("the topic's root could not be reached"),
            Self::CutOff => f.write_str("this node has lost all its peers"),
            Self::ShutDown => f.write_str("this node shut down first"),
        }
    }
}
