//! What the applications of a run did and saw, and what was done to them. This is all that the
//! checkers get.

use std::collections::BTreeMap;

use rootcast_engine::{
    Census, Key, Outcome, PeerChange, Reach, Revision, Scope, Selection, Time, Topic,
};

use crate::{Choice, Cut, Filter, Marking};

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

/// A request, numbered as messages are, but apart from them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request(pub usize);

/// What a task is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    /// A worker's.
    Message(Message),
    /// A responder's.
    Request(Request),
}

/// What an asker is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    /// A responder of this node has replied.
    Done(Node),
    /// One has failed.
    Failed(Node),
    /// One is lost.
    Lost(Node),
    /// No responder matches.
    Nobody,
    /// So many do, and one was wanted.
    Several(usize),
}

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
    /// It has asked for more than every message from now on. This follows at once.
    Chose(Reader, Box<Choice>),
    /// It is in force.
    Subscribed(Reader),
    /// It never will be, since its tree has too many with a seat.
    Crowded(Reader),
    /// It has been given another filter.
    Editing(Reader, Revision, Filter),
    /// Its edits up to this one are in force.
    Edited(Reader, Revision),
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
    /// That message has an envelope. This follows at once.
    Marked(Message, Marking),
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
    /// A node has made a request.
    Asked(Request, Node, Topic, Marking, Reach),
    /// It has news of that.
    Answered(Request, Reply),
    /// It will have no more.
    Finished(Request),
    /// A worker or a responder has taken a task, which is marked as redelivered or not.
    Took(Reader, Work, bool),
    /// It has finished that, or failed if it is one that does.
    Responded(Reader, Work),
    /// Who is listening to a node may have changed.
    Word(Node),
    /// A node's census is over.
    Census(Node, Box<Census>),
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
