//! Why a receipt is incomplete.

use rootcast_base::NodeId;
use serde::{Deserialize, Serialize};

/// One reason why acks were given up on. Where a message's trees give several, the greatest is
/// reported, since it tells the most. It is part of the wire format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum IncompleteCause {
    /// The tree's root has failed, and the new one does not know all that it knew.
    #[default]
    RootChanged,
    /// No root could be reached for the kill time.
    NoRoot,
    /// The publisher had to leave before the acks were in.
    PublisherLeft,
    /// This node was lost from the tree. It may subscribe, or relay to one that does.
    Unreachable(NodeId),
    /// A subscription of this node is stalled, lagging or unattended.
    NotReading(NodeId),
    /// The publisher has lost all its peers, or its ring has one member and there may be others.
    CutOff,
}
