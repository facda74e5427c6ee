//! What the applications of a run did and saw, and what was done to them. This is all that the
//! checkers get.

use std::collections::BTreeMap;

use rootcast_engine::{Key, Outcome, PeerChange, Scope, Selection, Time};

use crate::Cut;

/// A simulated host. It keeps its id and its address across restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node(pub usize);

/// A subscription, or the inbox of one run of a node, numbered across the whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reader(pub usize);

/// A message, numbered across the whole run. The number is in its payload, so the checkers need not
/// trust the engine's ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Message(pub usize);

/// One line of the trace.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// When.
    pub at: Time,
    /// What.
    pub seen: Seen,
}

/// Something that happened.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    /// A node has begun a run.
    Started(Node),
    /// Its `start` has returned, as a member or not.
    Joined(Node, bool),
    /// It has begun an orderly leave.
    Leaving(Node),
    /// It has finished one.
    Stopped(Node),
    /// It has stopped without a word.
    Crashed(Node),
    /// It has been suspended.
    Frozen(Node),
    /// It runs again.
    Thawed(Node),
    /// These nodes have been cut off from the rest, in one direction or both.
    Split(Cut, Vec<Node>),
    /// That cut is mended.
    Healed(Cut),
    /// The first node has news of the second.
    Peer(Node, Node, PeerChange),
    /// A node has asked for a subscription.
    Subscribing(Reader, Node, Selection),
    /// It is in force.
    Subscribed(Reader),
    /// It has been dropped.
    Unsubscribed(Reader),
    /// Its application has stopped reading, or has gone on.
    Reading(Reader, bool),
    /// It is out of touch.
    Detached(Reader),
    /// It is back.
    Attached(Reader),
    /// A node has published on a topic, or sent to an inbox, a payload of this size.
    Published(Message, Node, Scope, u32),
    /// A node's `publish` must wait for room.
    Full(Node),
    /// It may try again.
    Room(Node),
    /// A subscription has been handed a message, as from this publisher.
    Delivered(Reader, Message, Node),
    /// A subscription has been told of a gap: whose, and of how many messages.
    Gap(Reader, Option<Node>, Option<u64>),
    /// A publisher has its receipt, and the count on it.
    Receipt(Message, Outcome, u32),
}

/// Counts each publisher's messages to each topic or inbox from 0, on across restarts.
#[derive(Default)]
pub(crate) struct Ordinals(BTreeMap<(Node, Key), u64>);

impl Ordinals {
    pub fn next(&mut self, publisher: Node, scope: &Scope) -> u64 {
        let count = self.0.entry((publisher, scope.key())).or_default();
        std::mem::replace(count, *count + 1)
    }
}
