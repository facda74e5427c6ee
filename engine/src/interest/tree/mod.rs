//! How interest passes through one node of one tree.
//!
//! Entries go up the subscribers' edges to the root (`subtree`). The root sends their union down
//! the advertisers' edges (`aggregated`), with a notice of whether anything is wanted (`notices`).
//! The publishers' acks come back along the same path as grants. The root adds the entries of
//! queue groups whose workers have gone (`groups`).

mod aggregated;
mod context;
mod group_snapshot;
mod groups;
mod lists;
mod notices;
mod pending_grants;
mod streams;
mod subtree;
mod workers;

use rootcast_base::{Contact, Rare, Time, earliest, invariant};
use rootcast_overlay::{HoldId, TreeNode, TreeNodeOutput};
use rootcast_reliability::{IncompleteCause, Revision, SubscriptionId};

use super::{
    entry::{InterestEntry, InterestOwner, Role, StreamRef},
    index::MessageView,
    local::SubscriptionEdit,
    remote::RemoteInterest,
};
use crate::{
    context::Context,
    wire::{Control, Notice, Side},
};
pub(super) use aggregated::AggregatedInterest;
pub(crate) use context::InterestContext;
pub(crate) use group_snapshot::GroupSnapshot;
use groups::TreeGroups;
use notices::Notices;
pub(crate) use streams::StreamListValidity;
use subtree::{SubtreeInterest, Uplink};
pub(crate) use workers::WorkerList;
use workers::WorkerTracking;

#[derive(Debug, Default)]
pub(crate) struct TreeInterest {
    pub(super) subtree: SubtreeInterest,
    pub(super) aggregated: AggregatedInterest,
    notices: Notices,
    workers: WorkerTracking,
    stream_list_validity: StreamListValidity,
    groups: Option<Box<TreeGroups>>,
}

/// This node's part in a tree, as the layer above has decided it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TreeStanding {
    pub is_root: bool,
    /// As the root, it may not know all the subscriptions that are in reach yet.
    pub is_in_grace: bool,
    /// Why there may be subscriptions that it will not learn of.
    pub doubt: Option<IncompleteCause>,
    /// It was the root, and its subscribers have not yet reached the new root.
    pub is_handing_over: bool,
    /// Whether there are subscribers at or below this node, and whether there are advertisers.
    pub has_subscribers: bool,
    pub has_advertisers: bool,
}

/// What [`TreeInterest::propagate`] has changed.
pub(crate) struct Propagated {
    /// A subscription may now be owed messages that filtered batches have skipped.
    pub is_retroactive: bool,
    /// What this node knows as a publisher has changed.
    pub has_changed: bool,
}

/// Every publisher has received this revision of a local subscription.
pub(crate) struct Grant {
    pub id: SubscriptionId,
    pub revision: Revision,
    /// It is a named subscription, and the tree has more than `max_named`.
    pub is_past_limit: bool,
}

/// How sure a publisher is of a tree's interest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Confidence {
    Unknown,
    /// The root is in grace, and may not know every subscription.
    Provisional,
    Confirmed,
}

impl TreeInterest {
    /// Applies an edit. If it `is_retroactive`, it is also for messages that have been published.
    pub fn edit(&mut self, edit: &SubscriptionEdit, is_retroactive: bool) {
        self.subtree.edit(edit);
        if is_retroactive {
            self.subtree.mark_retroactive();
        }
    }

    /// Applies the edit that ends a subscription.
    pub fn remove(&mut self, edit: &SubscriptionEdit) {
        self.subtree.edit(edit);
        self.subtree.forget(edit.id);
    }

    /// Follows a change of this node's edges.
    pub fn follow(&mut self, side: Side, change: &TreeNodeOutput) {
        match side {
            Side::Subscribers => self.subtree.follow(change),
            Side::Advertisers => {
                self.aggregated.follow(change);
                self.notices.follow(change);
            }
        }
    }

    /// Takes a neighbour's message, unless its edge has ended. Returns whether the aggregated
    /// interest may have changed.
    pub fn handle(
        &mut self,
        from: Contact,
        message: Control,
        cx: &mut InterestContext<'_>,
    ) -> bool {
        let (subscribers, advertisers) = (cx.subscribers, cx.advertisers);
        match message {
            Control::InterestChange(_, Side::Subscribers, edge, chunk)
                if subscribers.is_child(from.id, edge) =>
            {
                self.subtree.handle_chunk(from.id, &chunk);
            }
            Control::InterestChange(_, Side::Advertisers, edge, chunk)
                if advertisers.is_parent(from.id, edge) =>
            {
                self.aggregated.handle_chunk(edge, &chunk, cx);
                return true;
            }
            Control::Notice(_, edge, version, notice) if advertisers.is_parent(from.id, edge) => {
                if notice != Notice::Unknown {
                    self.aggregated.keep_only_from(edge, cx);
                }
                self.notices.handle_notice(from, version, notice);
            }
            Control::NoticeAck(_, edge, version) if advertisers.is_child(from.id, edge) => {
                self.notices.handle_ack(from.id, version);
            }
            Control::Granted(_, Side::Advertisers, edge, revision, _)
                if advertisers.is_child(from.id, edge) =>
            {
                self.aggregated.handle_ack(from.id, revision);
            }
            Control::Granted(_, Side::Subscribers, edge, revision, named)
                if subscribers.is_parent(from.id, edge) =>
            {
                self.subtree.handle_grant(revision, named);
            }
            Control::Groups(key, handover, part) => {
                self.take_over_groups(&GroupSnapshot::from_wire(&part, cx.context.now), cx.context);
                cx.send(from, Control::GroupsAck(key, handover));
            }
            Control::GroupsAck(_, handover) => {
                self.groups.iter_mut().for_each(|groups| groups.handle_ack(from.id, handover));
            }
            _ => {}
        }
        false
    }

    /// The queue groups that count at this node: those with workers at or below it, and those that
    /// linger here. It is as of the last [`track_groups`](Self::track_groups), and is built only
    /// after a change.
    pub fn groups(&self) -> Option<&GroupSnapshot> {
        self.groups.as_deref().map(TreeGroups::snapshot)
    }

    /// Lets the groups of another node linger here until their workers are back: to their deadlines
    /// or, if they had workers, for the retention age. The tree must be reconciled next.
    pub fn take_over_groups(&mut self, snapshot: &GroupSnapshot, cx: &Context) {
        self.groups.get_or_insert_default().take_over(snapshot, cx);
    }

    /// Whether this node must stay among the subscribers for the sake of a queue group.
    pub fn has_groups(&self) -> bool {
        self.groups.is_some() || self.subtree.has_worker_changes()
    }

    /// Begins and ends the lingering of groups. It comes before [`propagate`](Self::propagate), and
    /// may change [`has_groups`](Self::has_groups).
    pub fn track_groups(&mut self, cx: &mut InterestContext<'_>) {
        if self.has_groups() {
            self.groups.get_or_insert_default().advance(&mut self.subtree, cx);
            self.groups.take_if(|groups| groups.is_empty());
        }
    }

    /// When a group stops lingering, or a stream is forgotten.
    pub fn deadline(&self) -> Option<Time> {
        let is_confirmed = self.confidence() == Confidence::Confirmed;
        let streams = self.aggregated.streams.as_ref().filter(|_| is_confirmed);
        let groups = self.groups.as_ref().and_then(|groups| groups.deadline());
        earliest([groups, streams.and_then(|streams| streams.deadline())])
    }

    /// Sends what has changed: entries to the parent among the subscribers, and the aggregated
    /// interest and the notice to the children among the advertisers.
    pub fn propagate(
        &mut self,
        standing: TreeStanding,
        cx: &mut InterestContext<'_>,
    ) -> Propagated {
        let leads_advertisers = standing.is_root && cx.advertisers.parent().is_none();
        let uplink = match cx.subscribers.parent() {
            _ if !standing.has_subscribers => None,
            Some((parent, edge)) => Some(Uplink::Parent(parent, edge)),
            None => leads_advertisers.then_some(Uplink::Publishers),
        };
        let (flushed, mut has_changed) = (self.subtree.flush(uplink, cx), false);
        match (uplink, flushed.change) {
            (Some(Uplink::Parent(parent, edge)), Some(change)) => {
                for chunk in change.chunks() {
                    cx.send(
                        parent,
                        Control::InterestChange(cx.key, Side::Subscribers, edge, chunk),
                    );
                }
            }
            (Some(Uplink::Publishers), Some(change)) => {
                self.aggregated.apply(&change, None, cx);
                has_changed = true;
            }
            _ => {}
        }
        self.groups.iter_mut().for_each(|groups| groups.hand_over(cx));
        let has_own_list = uplink == Some(Uplink::Publishers) && self.subtree.is_listed();
        if !has_own_list && (leads_advertisers || !standing.has_advertisers) {
            self.aggregated.clear(cx);
        }
        self.aggregated.advance(cx);
        has_changed |= self.send_notice(standing, cx);
        Propagated { is_retroactive: flushed.is_retroactive, has_changed }
    }

    /// Returns whether the notice that this node's own flow acts on has changed.
    fn send_notice(&mut self, standing: TreeStanding, cx: &mut InterestContext<'_>) -> bool {
        let own = match (standing.is_root, standing.has_subscribers, standing.is_in_grace) {
            (false, ..) => Notice::Unknown,
            (true, true, true) => Notice::Provisional(cx.context.me),
            (true, true, false) => Notice::Wanted(cx.context.me),
            (true, false, true) => Notice::Undecided,
            (true, false, false) => standing.doubt.map_or(Notice::Nothing, Notice::InDoubt),
        };
        if standing.has_advertisers {
            cx.context.rare.note_if(standing.is_handing_over, Rare::NoticeWithheld);
            cx.context.rare.note_if(own == Notice::Undecided, Rare::InterestUndecided);
        }
        let before = self.notice();
        self.notices.advance(own, standing.is_handing_over, cx);
        before != self.notice()
    }

    /// Sends the grants that are due to children, and returns those for local subscriptions.
    pub fn take_grants(&mut self, cx: &mut InterestContext<'_>) -> Vec<Grant> {
        if !cx.subscribers.is_confirmed() {
            return Vec::new();
        }
        if self.subtree.uplink() == Some(Uplink::Publishers) {
            self.subtree.grant(self.aggregated.acked());
        }
        let ((granted, named), mut local) = (self.subtree.take_granted(), Vec::new());
        for (owner, revision) in granted {
            if let InterestOwner::Reader(id) = owner
                && let Some(subscription) = cx.local.grant(id, cx.context.now)
            {
                let is_named = !matches!(subscription.role, Role::Reader | Role::Stream(_));
                let is_past_limit = is_named && named > cx.context.settings.max_named;
                local.push(Grant { id, revision, is_past_limit });
            } else if let InterestOwner::Child(child) = owner
                && let Some(edge) = cx.subscribers.edge_to(child)
            {
                let grant = Control::Granted(cx.key, Side::Subscribers, edge, revision, named);
                cx.transport.tell(child, grant, cx.context);
            }
        }
        local
    }

    /// Records how far the interest can be relied on, if this node `publishes` on the tree. Returns
    /// whether the tree could have workers that this node does not know, and no longer can.
    pub fn track_confidence(&mut self, publishes: bool, cx: &mut InterestContext<'_>) -> bool {
        let was_in_doubt = self.workers().may_hide_workers();
        let has_workers = self.current().is_some_and(AggregatedInterest::has_workers);
        let is_confirmed = self.confidence() == Confidence::Confirmed;
        if self.workers.update(publishes, has_workers, is_confirmed) {
            cx.remote.note_worker_change();
        }
        let is_in_doubt = self.workers().may_hide_workers();
        if is_in_doubt != was_in_doubt {
            cx.remote.set_in_doubt(is_in_doubt);
        }
        was_in_doubt && !is_in_doubt
    }

    /// Records whether the list of streams is valid, if this node `publishes` on the tree. Returns
    /// whether it has become so.
    pub fn track_streams(&mut self, publishes: bool, cx: &mut InterestContext<'_>) -> bool {
        let (before, confidence) = (self.stream_list_validity, self.confidence());
        let after = match confidence {
            _ if !publishes => StreamListValidity::Unknown,
            Confidence::Confirmed => StreamListValidity::Valid,
            _ => before.unconfirmed(confidence == Confidence::Provisional, cx),
        };
        if confidence == Confidence::Confirmed {
            self.aggregated.streams.iter_mut().for_each(|streams| streams.forget_removed(cx));
            self.aggregated.streams.take_if(|streams| streams.is_empty());
        }
        if after != before && after != StreamListValidity::Valid {
            cx.remote.note_stream_change();
        }
        self.stream_list_validity = after;
        after != before && after == StreamListValidity::Valid
    }

    pub fn stream_list_validity(&self) -> StreamListValidity {
        self.stream_list_validity
    }

    /// The streams that take a topic, as far as this node knows. They may be repeated.
    pub fn streams_on<'a>(&'a self, topic: &'a str) -> Vec<&'a StreamRef> {
        self.aggregated.streams.as_ref().map_or(Vec::new(), |streams| streams.on(topic))
    }

    /// Stops relying on the list of streams, since the root may have given up on this node.
    pub fn invalidate_streams(&mut self, remote: &mut RemoteInterest) {
        self.stream_list_validity = StreamListValidity::Unknown;
        remote.note_stream_change();
    }

    /// Drops the aggregated interest of a tree that is about to be forgotten.
    pub fn clear(&mut self, cx: &mut InterestContext<'_>) {
        self.aggregated.clear(cx);
    }

    /// Forgets the last notice, which is stale because this node has not been an advertiser.
    pub fn forget_notice(&mut self) {
        self.notices.forget();
    }

    /// The notice that this node's own flow acts on.
    pub fn notice(&self) -> Notice {
        self.notices.for_publisher()
    }

    /// Whether every publisher below has acknowledged this node's current notice.
    pub fn is_notice_acked(&self) -> bool {
        self.notices.is_acked_by_all()
    }

    /// Whether the parent among the advertisers has sent a notice, and is owed no ack.
    pub fn is_notice_answered(&self) -> bool {
        self.notices.is_parent_answered()
    }

    /// Whether no subscription behind a hold reads the flows.
    pub fn is_unread(&self, hold: HoldId) -> bool {
        self.subtree.is_unread(hold)
    }

    /// Whether the readers behind a hold that was given up are known to want only some messages.
    pub fn has_absent_list(&self, hold: HoldId) -> bool {
        self.subtree.has_absent_list(hold)
    }

    /// Drops the entries of the absent nodes that are back, or are forgotten.
    pub fn follow_absent(&mut self, subscribers: &TreeNode) {
        self.subtree.follow_absent(subscribers);
    }

    /// Whether a message matches one of a local subscription's entries that have a predicate or a
    /// role.
    pub fn is_wanted_by(&self, id: SubscriptionId, topic: &str, view: MessageView<'_>) -> bool {
        let met = self.subtree.index().map(|index| index.on(topic).met_by(view));
        met.iter().flatten().any(|(owner, _)| *owner == InterestOwner::Reader(id))
    }

    pub(super) fn confidence(&self) -> Confidence {
        match self.notice() {
            Notice::Unknown => Confidence::Unknown,
            Notice::Undecided | Notice::Provisional(_) => Confidence::Provisional,
            Notice::Nothing | Notice::InDoubt(_) | Notice::Wanted(_) => Confidence::Confirmed,
        }
    }

    pub(super) fn workers(&self) -> WorkerList {
        self.workers.list()
    }

    /// The aggregated interest, unless the tree has no subscriber. With no root, it is the last
    /// that was received.
    pub(super) fn current(&self) -> Option<&AggregatedInterest> {
        let is_empty =
            matches!(self.notice(), Notice::Nothing | Notice::InDoubt(_) | Notice::Undecided);
        (!is_empty).then_some(&self.aggregated)
    }

    pub(super) fn local_entries(&self) -> Vec<(SubscriptionId, InterestEntry)> {
        self.subtree.local_entries()
    }

    pub(super) fn aggregated_entries(&self) -> impl Iterator<Item = &InterestEntry> {
        self.aggregated.entries()
    }

    /// Checks the interest against this node's edges on the two sides.
    pub fn check_invariants(
        &self,
        [subscribers, advertisers]: [&TreeNode; 2],
    ) -> Result<(), String> {
        self.subtree.check_invariants(subscribers)?;
        invariant!(self.groups().is_none_or(GroupSnapshot::is_within_limit));
        let groups = self.groups.as_deref();
        groups.unwrap_or(&TreeGroups::default()).check_invariants(self.subtree.group_specs())?;
        self.aggregated.check_invariants(advertisers)?;
        self.notices.check_invariants(advertisers)
    }
}
