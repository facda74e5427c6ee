//! The publisher's view of a tree: its advertisement, and the subscriber interest that comes back.

use rootcast_base::{NodeId, Time};

use super::{AggregatedInterest, InterestOwner, Tree};
use crate::{
    context::Context,
    frame::{RootInterest, Side},
    interest::InterestIndex,
};

/// Keeps a node among a tree's advertisers.
#[derive(Debug)]
pub(super) struct AdvertLease {
    until: Time,
    /// How often the application has advertised a topic of this tree, and not withdrawn it.
    holders: usize,
    /// Whether the tree is one topic's, and so counts against the limit.
    is_topic: bool,
}

/// How sure a node is of a tree's interest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum InterestConfidence {
    Unknown,
    /// The root is in grace, and may not know every subscription.
    Provisional,
    Confirmed,
}

/// What a publisher knows of a tree's workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WorkerList {
    /// The worker list is confirmed, or this node does not publish on the tree.
    #[default]
    Known,
    /// The worker list is unconfirmed. The last confirmed list was empty. A new worker is in force
    /// only once this node has learnt of it.
    LastEmpty,
    /// No worker list has ever been confirmed.
    NeverConfirmed,
    /// The worker list is unconfirmed. There were workers, which may have been lost from it with
    /// the root.
    MaybeLost,
}

impl WorkerList {
    fn is_unconfirmed(self) -> bool {
        self >= Self::NeverConfirmed
    }
}

/// The current state of the [`WorkerList`], and the state that it takes if the interest is
/// unconfirmed.
#[derive(Debug)]
pub(super) struct WorkerTracking {
    now: WorkerList,
    if_unconfirmed: WorkerList,
}

impl Default for WorkerTracking {
    fn default() -> Self {
        Self { now: WorkerList::Known, if_unconfirmed: WorkerList::NeverConfirmed }
    }
}

impl Tree {
    pub fn workers(&self) -> WorkerList {
        self.worker_tracking.now
    }

    pub(super) fn update_worker_tracking(&mut self, cx: &mut Context) {
        let sends = self.publication.as_ref().map_or(self.has_lease(), |it| !it.is_direct());
        let is_confirmed = self.confidence() == InterestConfidence::Confirmed;
        self.worker_tracking.if_unconfirmed = match self.aggregated() {
            _ if !sends => WorkerList::NeverConfirmed,
            Some(aggregated) if aggregated.has_workers() => WorkerList::MaybeLost,
            _ if is_confirmed => WorkerList::LastEmpty,
            _ => self.worker_tracking.if_unconfirmed,
        };
        let now = if sends && !is_confirmed {
            self.worker_tracking.if_unconfirmed
        } else {
            WorkerList::Known
        };
        let was_unconfirmed =
            std::mem::replace(&mut self.worker_tracking.now, now).is_unconfirmed();
        cx.remote.unconfirmed_trees += usize::from(now.is_unconfirmed());
        cx.remote.unconfirmed_trees -= usize::from(was_unconfirmed);
        cx.remote.has_newly_confirmed |= was_unconfirmed && !now.is_unconfirmed();
    }

    /// Advertises for the retention age or, if there are `holders`, until they release the lease.
    /// Returns whether the tree must be advanced for that.
    pub fn lease(&mut self, holders: usize, is_topic: bool, cx: &mut Context) -> bool {
        if !self.is_needed(Side::Advertisers) {
            self.adverts.forget();
        }
        let is_new = self.lease.is_none();
        cx.leased_topics += usize::from(is_new && is_topic);
        let lease = self
            .lease
            .get_or_insert_with(|| AdvertLease { until: cx.now, holders: 0, is_topic }.into());
        lease.holders += holders;
        if holders == 0 {
            lease.until = cx.now + cx.settings.retention_age;
        }
        self.is_stale |= is_new;
        is_new
    }

    pub fn release(&mut self) {
        self.lease.iter_mut().for_each(|lease| lease.holders = lease.holders.saturating_sub(1));
        self.is_stale = true;
    }

    pub fn has_lease(&self) -> bool {
        self.lease.is_some()
    }

    pub fn end_lease(&mut self, cx: &mut Context) {
        cx.leased_topics -= usize::from(self.lease.take().is_some_and(|lease| lease.is_topic));
        self.is_stale = true;
    }

    pub(super) fn lease_deadline(&self) -> Option<Time> {
        self.lease.as_ref().filter(|lease| lease.holders == 0).map(|lease| lease.until)
    }

    /// Whether this node publishes here, or has said that it will.
    pub fn is_advertising(&self) -> bool {
        self.is_publishing() || self.lease.as_ref().is_some_and(|lease| lease.holders > 0)
    }

    pub fn confidence(&self) -> InterestConfidence {
        match self.adverts.interest_for_publisher() {
            RootInterest::Unknown => InterestConfidence::Unknown,
            RootInterest::Undecided | RootInterest::Provisional(_) => {
                InterestConfidence::Provisional
            }
            RootInterest::Nothing | RootInterest::Everything(_) => InterestConfidence::Confirmed,
        }
    }

    /// The tree's interest, unless it has no subscriber. With no root, it is the last that was
    /// received.
    pub fn aggregated(&self) -> Option<&AggregatedInterest> {
        let is_empty = matches!(
            self.adverts.interest_for_publisher(),
            RootInterest::Nothing | RootInterest::Undecided
        );
        (!is_empty).then_some(&self.aggregated)
    }

    /// The interest of this node's subscriptions and children.
    pub fn subtree_index(&self) -> Option<&InterestIndex<InterestOwner>> {
        self.subtree.index()
    }

    /// The parent among the advertisers, the children among the subscribers and, if
    /// `with_advertisers`, the children among the advertisers.
    pub fn neighbours(&self, with_advertisers: bool) -> impl Iterator<Item = NodeId> {
        let adverts = &self.adverts.tree_node;
        let children =
            self.subscribers.children().chain(adverts.children().filter(move |_| with_advertisers));
        adverts.parent().into_iter().chain(children).map(|(peer, _)| peer.id)
    }
}
