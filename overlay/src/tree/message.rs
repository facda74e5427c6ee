//! What a child and its parent say to each other about their edge.

use std::fmt;

use rootcast_base::{Age, Contact, Incarnation, NodeId};
use serde::{Deserialize, Serialize};

/// Names one attachment of a child to a parent. The child never uses a name twice, so what is said
/// about an earlier edge between the same two nodes is not mistaken for the present one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Edge(u64);

/// Names the edges of one incarnation of a node.
#[derive(Debug)]
pub struct EdgeNames {
    first: Edge,
    last: Edge,
}

impl EdgeNames {
    /// Each incarnation counts from another start. A parent may still have a hold for an earlier
    /// incarnation's edge, which this one must not release. 27 bits encode in four bytes.
    pub fn new(incarnation: Incarnation) -> Self {
        let first = Edge(incarnation.0 % (1 << 27));
        Self { first, last: first }
    }

    pub(super) fn next(&mut self) -> Edge {
        self.last.0 += 1;
        self.last
    }

    pub(super) fn has_used(&self, edge: Edge) -> bool {
        self.first < edge && edge <= self.last
    }

    /// The tag of the trees whose root this incarnation is.
    pub(super) fn root_tag(&self) -> RootTag {
        RootTag(self.first.0)
    }
}

/// Tells one root of a key from another. Two nodes with the same tag are in the same tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RootTag(u64);

/// What a node's own subscriptions need of a tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum OwnNeed {
    /// It has none, and only relays.
    Nothing,
    /// They take tasks, and read no flow.
    Tasks,
    /// They read the flows. A parent assumes this until it is told otherwise.
    #[default]
    Flows,
}

/// A message about one edge of a tree.
///
/// A root has an edge to its *heir*, the member that is next closest to the key. That edge carries
/// only `Attach`, `Barrier`, `Own`, `Leave` and the dependents, and is answered by `Copied`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TreeMessage {
    /// Up: "take me as your child". It is also the edge's first barrier.
    Attach {
        /// Whether the parent must take the child even if it is full, because the child could not
        /// reach the node that it was pushed down to.
        is_forced: bool,
    },
    /// Up: a barrier with this number. It is acknowledged when all that was sent before it has had
    /// its effect as far as the root and its heir.
    Barrier(u64),
    /// Up: "I am attaching elsewhere; keep a hold for me until I release it".
    Moving,
    /// To a holder: "I need nothing more of this edge".
    Leave,
    /// To a holder: "in the tree of this root, I need nothing more of this edge".
    Rejoined(RootTag),
    /// From a holder: "release this edge of yours here too, when you can".
    AwaitRelease,
    /// Up: the sender has this child, or a hold for it.
    DependentAdded(Contact, Edge),
    /// Up: the sender has neither any more.
    DependentRemoved(Contact, Edge),
    /// Up: what the sender's own subscriptions need.
    Own(OwnNeed),
    /// Up: this member has stopped answering, and may be on the way to the root.
    Suspect(NodeId),
    /// Down: the last barrier that is acknowledged, and the parent's path state.
    Status(u64, PathState<Age>),
    /// Down, to a guest: the member that will have a hold for this edge if the sender fails. That
    /// member cannot dial a guest to send `AwaitRelease`.
    Backup(Contact),
    /// Down: "I am full; attach to this child of mine".
    PushDown(Contact),
    /// From a root's heir: it has all that was sent before this barrier.
    Copied(u64),
}

/// As people read it in a transcript.
impl fmt::Display for TreeMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Attach { is_forced: false } => write!(f, "Attach"),
            Self::Rejoined(_) => write!(f, "Rejoined"),
            Self::DependentAdded(child, _) => write!(f, "DependentAdded({:?})", child.id),
            Self::DependentRemoved(child, _) => write!(f, "DependentRemoved({:?})", child.id),
            Self::Status(acked, path_state) => {
                let state = match path_state {
                    PathState::Disconnected(_) => "Disconnected",
                    PathState::Connected(_) => "Connected",
                    PathState::Confirmed(_) => "Confirmed",
                };
                write!(f, "Status({acked}, {state})")
            }
            Self::Backup(member) => write!(f, "Backup({:?})", member.id),
            Self::PushDown(to) => write!(f, "PushDown({:?})", to.id),
            plain => write!(f, "{plain:?}"),
        }
    }
}

/// Whether a node has a path to its tree's root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PathState<T> {
    /// It has had no known path to the root since then.
    Disconnected(T),
    /// It has a path to this root.
    Connected(RootTag),
    /// It has a path, and the root has confirmed the tree.
    Confirmed(RootTag),
}

impl<T> PathState<T> {
    pub(super) fn map<U>(self, convert: impl FnOnce(T) -> U) -> PathState<U> {
        match self {
            Self::Disconnected(since) => PathState::Disconnected(convert(since)),
            Self::Connected(root) => PathState::Connected(root),
            Self::Confirmed(root) => PathState::Confirmed(root),
        }
    }

    /// Since when it has been disconnected, if it is.
    pub fn disconnected_since(self) -> Option<T> {
        match self {
            Self::Disconnected(since) => Some(since),
            Self::Connected(_) | Self::Confirmed(_) => None,
        }
    }

    pub(super) fn root(self) -> Option<RootTag> {
        match self {
            Self::Disconnected(_) => None,
            Self::Connected(root) | Self::Confirmed(root) => Some(root),
        }
    }
}
