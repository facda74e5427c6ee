//! What a child and its parent say to each other about their edge.

use std::fmt;

use rootcast_base::{Age, Contact, Incarnation};
use serde::{Deserialize, Serialize};

/// Names one attachment of a child to a parent. The child never uses a name twice, so what is said
/// about an earlier edge between the same two nodes is not mistaken for the present one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edge(u64);

impl Edge {
    /// Where an incarnation begins to count. A parent may still have a hold for an earlier
    /// incarnation's edge, which this one must not release. 27 bits encode in four bytes.
    pub fn first(incarnation: Incarnation) -> Self {
        Self(incarnation.0 % (1 << 27))
    }

    pub(super) fn next(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

/// A message about one edge of a tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TreeMessage {
    /// Up: "take me as your child". It is also the edge's first barrier.
    Attach {
        /// Whether the parent must take the child even if it is full, because the child could not
        /// reach the node that it was pushed down to.
        is_forced: bool,
    },
    /// Up: a barrier with this number. It is acknowledged when all that was sent before it has had
    /// its effect as far as the root.
    Barrier(u64),
    /// Up: "I am attaching elsewhere; keep a hold for me until I release it".
    Moving,
    /// Up: "I need nothing more of this edge".
    Leave,
    /// Down: the last barrier that is acknowledged, and the parent's path state.
    Status(u64, PathState<Age>),
    /// Down: "I am full; attach to this child of mine".
    PushDown(Contact),
}

/// As people read it in a transcript.
impl fmt::Display for TreeMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Attach { is_forced: false } => write!(f, "Attach"),
            Self::Status(acked, PathState::Disconnected(_)) => {
                write!(f, "Status({acked}, Disconnected)")
            }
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
    /// It has a path to the root.
    Connected,
    /// It has a path, and the root has confirmed the tree.
    Confirmed,
}

impl<T> PathState<T> {
    pub(super) fn map<U>(self, convert: impl FnOnce(T) -> U) -> PathState<U> {
        match self {
            Self::Disconnected(since) => PathState::Disconnected(convert(since)),
            Self::Connected => PathState::Connected,
            Self::Confirmed => PathState::Confirmed,
        }
    }

    /// Since when it has been disconnected, if it is.
    pub fn disconnected_since(self) -> Option<T> {
        match self {
            Self::Disconnected(since) => Some(since),
            Self::Connected | Self::Confirmed => None,
        }
    }
}
