//! Who talks to whom: the Pastry ring, and the Scribe trees that grow along its routes. It does no
//! I/O, and knows nothing of what the trees carry.
//!
//! It counts on links that deliver its messages once and in order, or else tell both ends that the
//! link broke.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

mod context;
mod guest;
mod key;
mod membership;
mod ring;
mod tree;

pub use context::{LinkLoss, OverlayContext, OverlaySettings, Peers};
pub use key::{Key, NextHop};
pub use membership::Membership;
pub use ring::{Handover, KeyLookup, RingMessage, RingOutput, RootDoubts, StartMode};
pub use tree::{
    Dependents, Edge, EdgeBreak, EdgeNames, HoldId, OwnNeed, PathState, Side, TreeMessage,
    TreeNode, TreeNodeOutput, TreeReport,
};
