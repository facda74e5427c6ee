//! What a publisher is told of its message.

use std::{collections::BTreeSet, fmt, sync::Mutex};

use rootcast_engine::{IncompleteCause, StreamFailure};

use crate::{NodeId, support::lock};

/// How many queue groups and streams a process names in its receipts. Their names take at most 1 MiB.
const MAX_NAMES: usize = 4096;

/// Whether a published message has reached its subscribers, how many nodes have it, and why it is
/// incomplete if it is. It never promises that nobody else will get the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub(crate) status: ReceiptStatus,
    pub(crate) subscribers: u32,
    pub(crate) storage: Storage,
    pub(crate) reason: Option<IncompleteReason<'static>>,
}

/// Whether a message's streams have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    NotStored,
    Stored,
    Repeat,
}

impl Receipt {
    /// Whether everyone has it.
    pub fn status(&self) -> ReceiptStatus {
        self.status
    }

    /// How many nodes delivered it: exact, or a lower bound if the tree was repaired meanwhile. Each
    /// store that has it counts as one.
    pub fn subscribers(&self) -> u32 {
        self.subscribers
    }

    /// Whether its topic has a stream, and every such stream has it on disk. The receipt may still be
    /// incomplete because of a subscriber.
    pub fn is_stored(&self) -> bool {
        self.storage != Storage::NotStored
    }

    /// Whether it [is stored](Self::is_stored) because every stream had it already, under its
    /// [key](crate::Node::publish_keyed).
    pub fn is_repeat(&self) -> bool {
        self.storage == Storage::Repeat
    }

    /// Why it is incomplete, or `None` if it is not. Where there are several reasons, this is one of
    /// them, and one about a stream if there is any.
    pub fn reason(&self) -> Option<IncompleteReason<'_>> {
        self.reason
    }
}

/// What became of a published message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReceiptStatus {
    /// Every subscription has it. One whose node has been silent for the
    /// [kill time](crate::Settings::kill_time) does not count, so compare [`Receipt::subscribers`]
    /// with the number that you expect.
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
    /// This node was lost from the topic's tree. It may subscribe, or relay to one that does.
    Unreachable(NodeId),
    /// No worker of the queue group with this name confirmed the message. A process names up to
    /// 4,096 different groups and streams, and gives any others as an empty name. So it does when the
    /// topic's root had no room to remember a group or a stream.
    Group(&'a str),
    /// The topic's root was lost, and its heir did not know all its subscribers.
    RootChanged,
    /// The topic's root could not be reached.
    NoRoot,
    /// The publisher has lost all its peers. Or its ring has one member, which has lost the others or
    /// has restarted without them, so the rest of the cluster may be running elsewhere.
    CutOff,
    /// The publisher shut down before the message was confirmed.
    ShutDown,
    /// The store of the stream with this name did not confirm the message. It may have it all the
    /// same, or get it later while this node runs.
    Stream(&'a str),
    /// The stream with this name has the message's key with another topic or payload. No stream of
    /// that store has the message.
    KeyReused(&'a str),
    /// The store of the stream with this name has no disk space left, and does not have the message.
    StoreFull(&'a str),
    /// The stream with this name is one of so many in its store that take the message, that their copies
    /// would pass 60 MiB. None of them has it.
    TooManyCopies(&'a str),
}

impl IncompleteReason<'_> {
    /// The node that it is about, whose name [`Node::name_of`](crate::Node::name_of) finds.
    pub fn node(&self) -> Option<NodeId> {
        match self {
            Self::NotReading(node) | Self::Unreachable(node) => Some(*node),
            _ => None,
        }
    }

    /// The same clause as it displays as, with the name of its node after the id.
    pub fn naming(&self, name: Option<&str>) -> String {
        let Some((node, name)) = self.node().zip(name) else { return self.to_string() };
        self.to_string().replacen(&node.to_string(), &format!("{node} ({name})"), 1)
    }
}

impl IncompleteReason<'static> {
    pub(crate) fn of_cause(cause: IncompleteCause) -> Self {
        match cause {
            IncompleteCause::NotReading(node) => Self::NotReading(NodeId(node)),
            IncompleteCause::Unreachable(node) => Self::Unreachable(NodeId(node)),
            IncompleteCause::RootChanged => Self::RootChanged,
            IncompleteCause::NoRoot => Self::NoRoot,
            IncompleteCause::CutOff => Self::CutOff,
            IncompleteCause::PublisherLeft => Self::ShutDown,
        }
    }

    pub(crate) fn of_group(name: &str) -> Self {
        Self::Group(intern(name))
    }

    pub(crate) fn of_stream(failure: &StreamFailure) -> Self {
        match failure {
            StreamFailure::Unconfirmed(name) => Self::Stream(intern(name)),
            StreamFailure::KeyReused(name) => Self::KeyReused(intern(name)),
            StreamFailure::StoreFull(name) => Self::StoreFull(intern(name)),
            StreamFailure::TooManyCopies(name) => Self::TooManyCopies(intern(name)),
        }
    }
}

/// A receipt is small and `Copy`, so a name is kept for the life of the process.
fn intern(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = lock(&NAMES);
    if !names.contains(name) && names.len() < MAX_NAMES {
        names.insert(name.to_owned().leak());
    }
    names.get(name).copied().unwrap_or_default()
}

/// A stream's name in a sentence.
fn the_stream(name: &str) -> String {
    if name.is_empty() { "some stream".into() } else { format!("the stream {name:?}") }
}

impl fmt::Display for IncompleteReason<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotReading(node) => write!(f, "a subscription of node {node} is not reading"),
            Self::Unreachable(node) => {
                write!(f, "node {node}, which subscribes or relays, was lost from the tree")
            }
            Self::Group("") => f.write_str("no worker of some queue group confirmed"),
            Self::Group(name) => write!(f, "no worker of the queue group {name:?} confirmed"),
            Self::RootChanged => f.write_str("the topic's root changed, or its link broke"),
            Self::NoRoot => f.write_str("the topic's root could not be reached"),
            Self::CutOff => {
                f.write_str("this node, or its host, is cut off from the other members")
            }
            Self::ShutDown => f.write_str("this node shut down first"),
            Self::Stream(name) => write!(f, "the store of {} did not confirm", the_stream(name)),
            Self::KeyReused(name) => {
                write!(f, "{} has this key with another topic or payload", the_stream(name))
            }
            Self::StoreFull(name) => write!(f, "the store of {} is full", the_stream(name)),
            Self::TooManyCopies(name) => {
                let stream = the_stream(name);
                write!(f, "its copies in {stream} and the others of that store would pass 60 MiB")
            }
        }
    }
}
