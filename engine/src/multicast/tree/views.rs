//! Read-only views of a tree, and its invariants.

use std::collections::BTreeSet;

use rootcast_base::{NodeId, Time, invariant};
use rootcast_overlay::{Key, NextHop, PathState, RootDoubts, TreeNode};
use rootcast_reliability::{
    Epoch, IncompleteCause, SubscriptionId, flow::Backlog, publisher::Publisher,
};
use serde::{Deserialize, Serialize};

use super::{Tree, publication::Publication};
use crate::{
    context::Context,
    interest::TreeInterest,
    multicast::index::{IndexSizes, TreeIndex},
    wire::Side,
};

/// A node's position in one key's trees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreePosition {
    /// Whether it considers itself the root, even if the tree is empty.
    pub is_root: bool,
    /// Whether it subscribes or relays.
    pub is_in_tree: bool,
    /// Whom it gets the messages from.
    pub parent: Option<NodeId>,
    /// How many of its own subscriptions are in the tree.
    pub subscriptions: u64,
    /// Whether it publishes there, or has said that it will.
    pub publishes: bool,
}

/// What the trees hold between them, to be compared with what is counted for the whole node.
#[derive(Debug, Default)]
pub(in crate::multicast) struct TreeTotals {
    pub readers: BTreeSet<(SubscriptionId, Key)>,
    pub index: IndexSizes,
    pub cached_bytes: u64,
    pub overflow_bytes: usize,
}

impl Tree {
    pub fn interest(&self) -> &TreeInterest {
        &self.interest
    }

    pub fn position(&self) -> TreePosition {
        let is_advertised = self.lease.as_ref().is_some_and(|lease| lease.holders > 0);
        TreePosition {
            is_root: false,
            is_in_tree: self.is_needed(Side::Subscribers),
            parent: self.parent(),
            subscriptions: self.flows.readers.len() as u64,
            publishes: self.is_publishing() || is_advertised,
        }
    }

    /// What a subscription has yet to be given, of this node's own flow and the others.
    pub fn backlog(&self, id: SubscriptionId, publisher: &Publisher) -> Backlog {
        let own = self.own_flow().map(|epoch| publisher.backlog_of(id, epoch));
        self.flows.backlog(id).and(own.unwrap_or_default())
    }

    /// This node's parent among the subscribers.
    pub(super) fn parent(&self) -> Option<NodeId> {
        self.subscribers.parent().map(|(parent, _)| parent.id)
    }

    /// The parent among the advertisers, the children among the subscribers and, if
    /// `with_advertisers`, the children among the advertisers.
    pub fn neighbours(&self, with_advertisers: bool) -> impl Iterator<Item = NodeId> {
        let advertisers = self.advertisers.children().filter(move |_| with_advertisers);
        let children = self.subscribers.children().chain(advertisers);
        self.advertisers.parent().into_iter().chain(children).map(|(peer, _)| peer.id)
    }

    /// Whether this node has a path to the root as a subscriber.
    pub fn is_connected(&self) -> bool {
        !matches!(self.subscribers.path_state(), PathState::Disconnected(_))
    }

    pub(super) fn is_root_by(&self, route: NextHop) -> bool {
        route == NextHop::Here && self.subscribers.parent().is_none()
    }

    pub fn is_publishing(&self) -> bool {
        self.publication.is_some()
    }

    pub fn is_publishing_on_topics(&self) -> bool {
        self.publication.as_ref().is_some_and(|it| !it.is_direct())
    }

    /// Whether this node's own flow on this tree has messages with no delivery result.
    pub fn is_behind(&self, publisher: &Publisher) -> bool {
        self.publication.as_ref().is_some_and(|it| it.is_behind(publisher))
    }

    /// This node's own flow on this tree.
    pub fn own_flow(&self) -> Option<Epoch> {
        self.publication.as_ref().map(|it| it.epoch())
    }

    pub fn has_lease(&self) -> bool {
        self.lease.is_some()
    }

    pub(super) fn lease_deadline(&self) -> Option<Time> {
        self.lease.as_ref().filter(|lease| lease.holders == 0).map(|lease| lease.until)
    }

    pub fn reconcile_at(&self) -> Option<Time> {
        self.reconcile_at
    }

    pub fn owes_counts(&self) -> bool {
        self.flows.owes_counts()
    }

    /// Whether this node wants to be on a side for its own sake.
    pub(super) fn is_interested(&self, side: Side) -> bool {
        match side {
            Side::Subscribers => !self.flows.readers.is_empty() || self.interest.has_groups(),
            Side::Advertisers => self.is_publishing() || self.has_lease(),
        }
    }

    /// Whether this node must be on a side, for its own sake or for others'.
    pub(super) fn is_needed(&self, side: Side) -> bool {
        self.is_interested(side) || self.edges(side).serves_others()
    }

    fn edges(&self, side: Side) -> &TreeNode {
        match side {
            Side::Subscribers => &self.subscribers,
            Side::Advertisers => &self.advertisers,
        }
    }

    /// Whether there is nothing left to remember.
    pub fn is_unused(&self) -> bool {
        !Side::BOTH.into_iter().any(|side| self.is_needed(side))
            && self.flows.is_empty()
            && !self.has_reports()
    }

    pub fn has_reports(&self) -> bool {
        self.departures.as_ref().is_some_and(|it| it.has_reports())
    }

    /// Whether the tree is kept only for the absent nodes that it remembers.
    pub fn has_only_absent_nodes(&self) -> bool {
        let is_serving = self.subscribers.child_count() + self.subscribers.holds().count() > 0;
        !is_serving
            && !self.interest.has_groups()
            && !self.is_needed(Side::Advertisers)
            && !self.has_reports()
    }

    /// Whether this node is feeding a peer as the root, or has just had a flow from it as the parent.
    pub fn has_flow_through(&self, peer: NodeId, cx: &Context) -> bool {
        self.publication.as_ref().is_some_and(|it| it.feeds(peer) && it.was_used(cx))
            || (self.parent() == Some(peer)
                && self.flows.has_any_since(cx.now - cx.settings.heartbeat))
    }

    pub(super) fn doubts(&self) -> RootDoubts {
        self.doubts.as_deref().copied().unwrap_or_default()
    }

    /// Why this node, as the root, may lack subscribers that it has stopped waiting for.
    pub(super) fn incomplete_cause(&self) -> Option<IncompleteCause> {
        match self.doubts() {
            RootDoubts { lone_until: Some(_), .. } => Some(IncompleteCause::CutOff),
            RootDoubts { absent_until: Some(_), subscribers_until: None, .. } => {
                Some(IncompleteCause::RootChanged)
            }
            _ => None,
        }
    }

    /// Whether a change in this peer's state concerns the tree.
    pub fn involves(&self, peer: NodeId) -> bool {
        self.subscribers.involves(peer)
            || self.advertisers.involves(peer)
            || self.flows.is_fed_by(peer)
            || self.publication.as_ref().is_some_and(|publication| publication.feeds(peer))
    }

    /// Whether a change of routes or grace periods concerns the tree.
    pub fn follows_ring(&self) -> bool {
        let lacks_parent = |side| self.edges(side).parent().is_none() && self.is_needed(side);
        self.is_root
            || self.successor.is_some()
            || self.has_reports()
            || Side::BOTH.into_iter().any(lacks_parent)
    }

    /// The peers that this tree watches, each as often as it does.
    pub fn watched(&self) -> impl Iterator<Item = NodeId> {
        let sides = Side::BOTH.map(|side| self.edges(side)).into_iter();
        let edges = sides.flat_map(|edges| edges.parent().into_iter().chain(edges.children()));
        let roots = self.publication.iter().flat_map(Publication::root);
        edges.map(|(peer, _)| peer.id).chain(self.flows.upstreams()).chain(roots)
    }

    /// Checks this tree, and adds what it holds to `totals`.
    pub fn check_invariants(
        &self,
        index: &TreeIndex,
        publisher: &Publisher,
        totals: &mut TreeTotals,
    ) -> Result<(), String> {
        invariant!(!self.is_unused());
        invariant!(!self.is_root || self.parent().is_none());
        invariant!(self.is_root || self.doubts.is_none());
        self.subscribers.check_invariants()?;
        self.advertisers.check_invariants()?;
        self.interest.check_invariants([&self.subscribers, &self.advertisers])?;
        totals.readers.extend(self.flows.readers.ids().map(|id| (id, self.key)));
        totals.overflow_bytes += self.flows.readers.overflow_bytes();
        totals.cached_bytes += self.flows.cached_bytes();
        totals.index.incoming += self.deferred_offers.len();
        totals.index.leased_topics += self.lease.iter().filter(|lease| lease.is_topic).count();
        if let Some(publication) = &self.publication {
            publication.check_invariants(
                index,
                publisher,
                &self.flows.readers,
                &mut totals.index,
            )?;
        }
        self.flows.check_invariants(index, &self.subscribers, &mut totals.index)
    }
}
