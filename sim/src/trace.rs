//! What the applications of a run did and saw, and what was done to them. This is all that the
//! checkers get.

use std::collections::BTreeMap;

use rootcast_engine::{
    Census, Key, PeerChange, ReceiptOutcome, RequestMode, Revision, Scope, Selection, Time, Topic,
    admission::AdmissionRefusal,
};

use crate::{MessageAttributes, SubjectEdit, SubjectFilter, SubscriptionSpec};

/// A simulated host. It keeps its id and its address across restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SimNode(pub usize);

/// A cut in the network, numbered across the whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cut(pub usize);

/// A subscription, or the inbox of one incarnation of a node, numbered across the whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SimSubscription(pub usize);

/// A message, numbered across the whole run. The number is in its payload, so the checkers need not
/// trust the engine's ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SimMessage(pub usize);

/// A request, numbered as messages are, but apart from them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SimRequest(pub usize);

/// The message or request that a task carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkItem {
    /// A worker's.
    Message(SimMessage),
    /// A responder's.
    Request(SimRequest),
}

/// What the caller of a request is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SimReply {
    /// A responder of this node has replied.
    Done(SimNode),
    /// A responder of this node has failed.
    Failed(SimNode),
    /// A responder of this node is lost.
    Lost(SimNode),
    /// No responder matches.
    Nobody,
    /// This many responders match, and the request was for one.
    Several(usize),
}

/// How a dial of a seed ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SeedAnswer {
    /// The seed let the node in.
    Admitted,
    /// It did not answer.
    Silent,
    /// It refused the node.
    Refused(Box<AdmissionRefusal>),
}

/// One line of the trace.
#[derive(Clone, Debug, PartialEq)]
pub struct TraceRecord {
    /// When.
    pub at: Time,
    /// What.
    pub event: TraceEvent,
}

/// Something that happened.
#[derive(Clone, Debug, PartialEq)]
pub enum TraceEvent {
    /// A node has started a new incarnation.
    Started(SimNode),
    /// It has dialled the second node as a seed. Only a start that seeds may refuse traces this.
    Dialled(SimNode, SimNode, SeedAnswer),
    /// Its `start` has failed.
    StartFailed(SimNode),
    /// Its `start` has returned, as a member or not.
    Joined(SimNode, bool),
    /// It has begun an orderly leave.
    Leaving(SimNode),
    /// It has finished one.
    Stopped(SimNode),
    /// It has stopped without telling its peers.
    Crashed(SimNode),
    /// It has been suspended.
    Frozen(SimNode),
    /// It runs again.
    Thawed(SimNode),
    /// These nodes have been cut off from the rest, in one direction or both.
    Split(Cut, Vec<SimNode>),
    /// That cut is healed.
    Healed(Cut),
    /// The first node has seen the second change state.
    Peer(SimNode, SimNode, PeerChange),
    /// A node has asked for a subscription.
    Subscribing(SimSubscription, SimNode, Selection),
    /// It has asked for more than every message from now on. This follows at once.
    Specified(SimSubscription, Box<SubscriptionSpec>),
    /// It is in force.
    Subscribed(SimSubscription),
    /// It never will be, since its tree has `max_named` named subscriptions already.
    TooManyNamed(SimSubscription),
    /// It has been given another filter.
    Editing(SimSubscription, Revision, SubjectFilter),
    /// Its edits up to this one are in force.
    Edited(SimSubscription, Revision),
    /// It has been dropped.
    Unsubscribed(SimSubscription),
    /// Its application has stopped reading, or has gone on.
    Reading(SimSubscription, bool),
    /// It has lost its path to the root.
    Detached(SimSubscription),
    /// It has that path again.
    Attached(SimSubscription),
    /// A node has published on a topic, or sent to an inbox, a payload of this size.
    Published(SimMessage, SimNode, Scope, u32),
    /// That message has an envelope. This follows at once.
    HasAttributes(SimMessage, MessageAttributes),
    /// Its publisher has run a subscription's trigger on that message. This follows at once too.
    Fired(SimSubscription, SimMessage, SubjectEdit),
    /// A node's `publish` must wait for room.
    Full(SimNode),
    /// It may try again.
    Room(SimNode),
    /// A subscription has been handed a message, as from this publisher.
    Delivered(SimSubscription, SimMessage, SimNode),
    /// A message has reached a subscription, whose opaque filter has rejected it.
    Rejected(SimSubscription, SimMessage),
    /// A subscription has been told of a gap: whose, and of how many messages.
    Gap(SimSubscription, Option<SimNode>, Option<u64>),
    /// A publisher has its receipt, and the count on it.
    Receipt(SimMessage, ReceiptOutcome, u32),
    /// A node has made a request.
    Asked(SimRequest, SimNode, Topic, MessageAttributes, RequestMode),
    /// That request has a result.
    Answered(SimRequest, SimReply),
    /// That request will have no more results.
    Finished(SimRequest),
    /// A worker or a responder has taken a task, which is marked as redelivered or not.
    Took(SimSubscription, WorkItem, bool),
    /// It has finished that task, with an error if its spec has `fails`.
    Responded(SimSubscription, WorkItem),
    /// The interest in a node's topics may have changed.
    InterestChanged(SimNode),
    /// A node's census is over.
    Census(SimNode, Box<Census>),
}

/// Counts each publisher's messages to each topic or inbox from 0, on across restarts.
#[derive(Default)]
pub(crate) struct Ordinals(BTreeMap<(SimNode, Key), u64>);

impl Ordinals {
    pub fn next(&mut self, publisher: SimNode, scope: &Scope) -> u64 {
        let count = self.0.entry((publisher, scope.key())).or_default();
        std::mem::replace(count, *count + 1)
    }
}
