//! The children that are unreachable or moving, as one flow sees them.

use rootcast_base::NodeId;

use crate::{IncompleteCause, Seq};

/// The subscribers that a relay has stopped waiting for, though they count as alive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Absences {
    /// Why no message can be called complete, if none can.
    pub of_all: Option<IncompleteCause>,
    /// The first of those that want only some messages. The [`Matcher`](super::Matcher) knows which.
    pub of_some: Option<NodeId>,
}

/// The floor that a relay keeps for departed children while they have a hold, so that the publisher
/// retains what their subtrees lack.
#[derive(Clone, Copy, Debug)]
pub struct HeldFloor {
    /// Their subtrees have all that is before this position.
    pub floor: Seq,
    /// Whether they left before they had confirmed that floor, so that they may need earlier
    /// messages too.
    pub is_tentative: bool,
}

impl HeldFloor {
    /// The held floor that covers both.
    pub fn and(self, other: Self) -> Self {
        let is_tentative = self.is_tentative || other.is_tentative;
        Self { floor: self.floor.min(other.floor), is_tentative }
    }
}
