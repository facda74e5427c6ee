//! What a child and its parent say to each other about their edge.

use std::fmt;

use rootcast_base::{Age, Contact, Incarnation};
use serde::{Deserialize, Serialize};

/// Names one attachment of a child to a parent. The child never uses a name twice, so what is said
/// about an earlier edge between the same two nodes is not mistaken for the present one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edge(u64);

impl Edge {
    /// Where a run of a node begins to count. A place may still be held for an earlier run's edge,
    /// which this one must not release. 27 bits encode in four bytes.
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
    /// Up: "take me as your child". It is also the edge's first question.
    Attach {
        /// Whether the child could not reach the node that it was pushed down to.
        insists: bool,
    },
    /// Up: a question with this number. It is answered when all that was said before it has had
    /// its effect as far as the root.
    Ask(u64),
    /// Up: "I am attaching elsewhere; hold my place until I say".
    Moving,
    /// Up: "I need nothing more of this edge".
    Leave,
    /// Down: the last question that is answered, and how the parent stands.
    Status(u64, Standing<Age>),
    /// Down: "I am full; attach to this child of mine".
    PushDown(Contact),
}

/// As people read it in a transcript.
impl fmt::Display for TreeMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Attach { insists: false } => write!(f, "Attach"),
            Self::Status(answered, Standing::Adrift(_)) => write!(f, "Status({answered}, Adrift)"),
            Self::PushDown(to) => write!(f, "PushDown({:?})", to.id),
            plain => write!(f, "{plain:?}"),
        }
    }
}

/// Whether a node is in its tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing<T> {
    /// It has had no known path to the root since then.
    Adrift(T),
    /// It has a path to the root.
    Placed,
    /// It has a path, and the root vouches for the tree.
    Confirmed,
}

impl<T> Standing<T> {
    pub(super) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Standing<U> {
        match self {
            Self::Adrift(since) => Standing::Adrift(convert(since)),
            Self::Placed => Standing::Placed,
            Self::Confirmed => Standing::Confirmed,
        }
    }

    /// Since when it has been adrift, if it is.
    pub fn adrift_since(self) -> Option<T> {
        match self {
            Self::Adrift(since) => Some(since),
            Self::Placed | Self::Confirmed => None,
        }
    }
}
