//! Finds the tree that a frame is for, and counts the trees that have a limit. All of it could be
//! worked out from the trees, and their invariants check that it agrees with them.

use std::collections::{BTreeMap, HashMap};

use foldhash::fast::FixedState;
use rootcast_base::{Incarnation, NodeId, shrink_excess_capacity};
use rootcast_overlay::Key;
use rootcast_reliability::{Epoch, FeedId, FlowId};

#[derive(Debug)]
pub(super) struct TreeIndex {
    /// The feeds that this node sends, and those that it receives. These maps are read for every
    /// frame. Their iteration order must not affect any output.
    outgoing: HashMap<FeedId, FeedOwner, FixedState>,
    incoming: HashMap<(NodeId, FeedId), (Key, FlowId), FixedState>,
    last_feed: FeedId,
    /// The tree of each of this node's own flows.
    own_flows: BTreeMap<Epoch, Key>,
    destinations: usize,
    leased_topics: usize,
}

/// What an outgoing feed carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FeedOwner {
    /// This node's own flow on this tree.
    Publication(Key),
    /// A flow that passes through on this tree.
    Relay(Key, FlowId),
}

/// How many of each thing a [`TreeIndex`] has.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct IndexSizes {
    pub outgoing: usize,
    pub incoming: usize,
    pub own_flows: usize,
    pub destinations: usize,
    pub leased_topics: usize,
}

impl TreeIndex {
    pub fn new(incarnation: Incarnation) -> Self {
        Self {
            outgoing: HashMap::default(),
            incoming: HashMap::with_hasher(FixedState::with_seed(incarnation.0)),
            last_feed: FeedId(0),
            own_flows: BTreeMap::new(),
            destinations: 0,
            leased_topics: 0,
        }
    }

    pub fn outgoing(&self, feed: FeedId) -> Option<FeedOwner> {
        self.outgoing.get(&feed).copied()
    }

    pub fn add_outgoing(&mut self, owner: FeedOwner) -> FeedId {
        self.last_feed.0 += 1;
        self.outgoing.insert(self.last_feed, owner);
        self.last_feed
    }

    pub fn remove_outgoing(&mut self, feed: FeedId) {
        self.outgoing.remove(&feed);
    }

    pub fn incoming(&self, from: NodeId, feed: FeedId) -> Option<(Key, FlowId)> {
        self.incoming.get(&(from, feed)).copied()
    }

    pub fn add_incoming(&mut self, from: NodeId, feed: FeedId, key: Key, flow: FlowId) {
        self.incoming.insert((from, feed), (key, flow));
    }

    pub fn remove_incoming(&mut self, from: NodeId, feed: FeedId) {
        self.incoming.remove(&(from, feed));
    }

    pub fn own_flow(&self, epoch: Epoch) -> Option<Key> {
        self.own_flows.get(&epoch).copied()
    }

    pub fn has_own_flows(&self) -> bool {
        !self.own_flows.is_empty()
    }

    /// A flow `is_destination` if its tree is a topic's or an inbox, and not a prefix's.
    pub fn add_own_flow(&mut self, epoch: Epoch, key: Key, is_destination: bool) {
        self.own_flows.insert(epoch, key);
        self.destinations += usize::from(is_destination);
    }

    pub fn remove_own_flow(&mut self, epoch: Epoch, is_destination: bool) {
        self.own_flows.remove(&epoch);
        self.destinations -= usize::from(is_destination);
    }

    /// How many topics and inboxes this node publishes on.
    pub fn destinations(&self) -> usize {
        self.destinations
    }

    pub fn leased_topics(&self) -> usize {
        self.leased_topics
    }

    pub fn add_leased_topic(&mut self) {
        self.leased_topics += 1;
    }

    pub fn remove_leased_topic(&mut self) {
        self.leased_topics -= 1;
    }

    pub fn sizes(&self) -> IndexSizes {
        IndexSizes {
            outgoing: self.outgoing.len(),
            incoming: self.incoming.len(),
            own_flows: self.own_flows.len(),
            destinations: self.destinations,
            leased_topics: self.leased_topics,
        }
    }

    pub fn shrink(&mut self) {
        shrink_excess_capacity!(self.outgoing, self.incoming);
    }
}
