//! Who talks to whom: the Pastry ring, and the Scribe trees that grow along its routes. It does no
//! I/O, and knows nothing of what the trees carry.
//!
//! It counts on links that deliver its messages once and in order, or else tell both ends that the
//! link broke.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

mod guest;
mod key;
mod membership;
mod ring;
mod tree;
mod turn;

pub use key::Key;
pub use membership::{Membership, Parting, Route, Start};
pub use ring::{Lookup, RingMessage};
pub use tree::{Branch, BranchOutput, Edge, HoldId, Standing, TreeMessage};
pub use turn::{OverlaySettings, Peers, RingOutput, Turn};
