//! Points on the ring, which node is closest to one, and the next hop towards it.

use std::fmt;

use rootcast_base::{Contact, NodeId};
use serde::{Deserialize, Serialize};

/// A point on the ring: the name of a tree, or a node's own position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(NodeId);

/// The next step towards a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextHop {
    /// This node is the closest that it knows of.
    Here,
    /// This member is closer.
    Via(Contact),
    /// This node is not in the cluster just now.
    Nowhere,
}

impl Key {
    /// The key with these bits.
    pub const fn new(bits: u128) -> Self {
        Self(NodeId::new(bits))
    }

    /// The key as a number.
    pub fn bits(self) -> u128 {
        self.0.bits()
    }

    /// Orders all nodes by their distance from this key, with no ties. Every hop of a route and
    /// every edge of a tree goes down in this order, which is why neither can loop.
    pub fn rank(self, node: NodeId) -> (u128, NodeId) {
        let clockwise = node.bits().wrapping_sub(self.bits());
        (clockwise.min(clockwise.wrapping_neg()), node)
    }

    /// How many leading hexadecimal digits it shares with a node's id.
    pub(crate) fn shared_digits(self, node: NodeId) -> usize {
        (self.bits() ^ node.bits()).leading_zeros() as usize / 4
    }
}

impl From<NodeId> for Key {
    fn from(id: NodeId) -> Self {
        Self(id)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
