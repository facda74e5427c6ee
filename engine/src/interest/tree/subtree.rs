//! The interest of a node and all below it in one tree, and how much of that has been granted.
//!
//! An edge wants everything until it has carried a list, so plain subscriptions cost no frame here.
//! After that it carries changes, each with a revision. A filtered batch names the revision that it
//! was filtered for.
//!
//! A new subscription or an edit is owed only what is published after it is *granted*, which is
//! when every publisher has received it. A new edge, or a subscription with `since`, may be owed
//! what was skipped already. Such a change is *retroactive*: every node from there to the root
//! drops the filtered batches that it holds, and refuses those of earlier revisions.

use std::{collections::BTreeSet, sync::Arc};

use rootcast_base::{Contact, NodeId, invariant, invariant_eq};
use rootcast_overlay::{Edge, HoldId, TreeNode, TreeNodeOutput};
use rootcast_reliability::{Revision, SubscriptionId};

use super::{context::InterestContext, lists::InterestLists, pending_grants::PendingGrants};
use crate::{
    interest::{
        change::InterestChange,
        entry::{InterestEntry, InterestOwner, InterestSpec, SubscriptionAddress},
        index::InterestIndex,
        local::SubscriptionEdit,
    },
    wire::ChangeChunk,
};

/// Where a node sends its subtree's interest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Uplink {
    Parent(Contact, Edge),
    /// The node is the root.
    Publishers,
}

#[derive(Debug, Default)]
pub(in crate::interest) struct SubtreeInterest {
    /// The readers that want everything, and how many children and holds have no list.
    plain_readers: BTreeSet<SubscriptionId>,
    plain_others: usize,
    lists: Option<Box<InterestLists>>,
    uplink: Option<Uplink>,
    /// Whether the uplink has had a list.
    is_listed: bool,
    /// Whether everything has been wanted since the last retroactive change, so that nothing is
    /// skipped.
    has_wanted_all: bool,
    is_retroactive: bool,
    revision: Revision,
    /// Filtered batches of earlier revisions are refused.
    needed: Revision,
    granted: Revision,
    /// How many named subscriptions the whole tree had at the last grant.
    named: usize,
    pending_grants: PendingGrants,
}

/// What [`SubtreeInterest::flush`] wants done.
#[derive(Default)]
pub(super) struct Flushed {
    pub change: Option<InterestChange>,
    pub is_retroactive: bool,
}

impl SubtreeInterest {
    pub fn plain_readers(&self) -> &BTreeSet<SubscriptionId> {
        &self.plain_readers
    }

    /// The entries that are not for everything, if there have been any.
    pub fn index(&self) -> Option<&InterestIndex> {
        self.lists.as_ref().map(|lists| &lists.index)
    }

    pub fn accepts(&self, revision: Revision) -> bool {
        self.is_listed && (self.needed..=self.revision).contains(&revision)
    }

    /// The revision of a child's interest, and whether it covers every message.
    pub fn coverage_of(&self, child: NodeId) -> (Revision, bool) {
        let coverage = self.lists.as_ref().and_then(|lists| lists.coverage_of(child));
        coverage.unwrap_or((Revision::default(), true))
    }

    /// Whether no subscription behind a hold reads the flows.
    pub(super) fn is_unread(&self, hold: HoldId) -> bool {
        self.lists.as_ref().is_some_and(|lists| lists.is_unread(hold))
    }

    pub(super) fn has_absent_list(&self, hold: HoldId) -> bool {
        self.lists.as_ref().is_some_and(|lists| lists.has_absent_list(hold))
    }

    /// What the absent nodes want, of those that do not want everything.
    pub fn absent_indexes(&self) -> impl Iterator<Item = (NodeId, &InterestIndex)> {
        self.lists.iter().flat_map(|lists| lists.absent_indexes())
    }

    pub(super) fn follow_absent(&mut self, subscribers: &TreeNode) {
        if let Some(lists) = &mut self.lists {
            lists.retain_absent(&subscribers.absent().collect());
        }
    }

    pub(super) fn is_listed(&self) -> bool {
        self.is_listed
    }

    pub(super) fn uplink(&self) -> Option<Uplink> {
        self.uplink
    }

    /// Changes a subscription's interest. The subscription then waits for its own revision to be
    /// granted.
    pub(super) fn edit(&mut self, edit: &SubscriptionEdit) {
        let id = edit.id;
        for (entry, is_in) in &edit.changes {
            match (entry, is_in) {
                (InterestEntry::Matching(spec), _) => {
                    self.lists.get_or_insert_default().set(InterestOwner::Reader(id), spec, *is_in);
                }
                (_, true) => _ = self.plain_readers.insert(id),
                (_, false) => _ = self.plain_readers.remove(&id),
            }
        }
        self.pending_grants.add(InterestOwner::Reader(id), edit.revision);
    }

    /// Whether a named subscription has an entry here.
    pub(super) fn has_address(&self, address: SubscriptionAddress) -> bool {
        self.lists.as_ref().is_some_and(|lists| lists.has_address(address))
    }

    pub(super) fn has_worker_changes(&self) -> bool {
        self.lists.as_ref().is_some_and(|lists| lists.has_worker_changes())
    }

    /// The workers' entries that were added (`true`) or removed since the last call, in order.
    pub(super) fn take_worker_changes(&mut self) -> Vec<(Arc<InterestSpec>, bool)> {
        self.lists.as_mut().map_or(Vec::new(), |lists| lists.take_worker_changes())
    }

    /// The entries of workers and of lingering groups.
    pub(super) fn group_specs(&self) -> impl Iterator<Item = &Arc<InterestSpec>> {
        self.lists.iter().flat_map(|lists| lists.group_specs())
    }

    /// Replaces the entries of the groups that linger at this node.
    pub(super) fn set_lingering(&mut self, entries: BTreeSet<InterestEntry>) {
        self.lists.get_or_insert_default().set_lingering(entries);
    }

    pub(super) fn forget(&mut self, id: SubscriptionId) {
        self.pending_grants.remove(InterestOwner::Reader(id));
    }

    pub(super) fn mark_retroactive(&mut self) {
        self.is_retroactive = true;
    }

    pub(super) fn follow(&mut self, change: &TreeNodeOutput) {
        match *change {
            TreeNodeOutput::ChildAdded(..) | TreeNodeOutput::HoldInherited(_) => {
                self.plain_others += 1;
                self.mark_retroactive();
            }
            TreeNodeOutput::ChildRemoved(id, hold) => {
                self.pending_grants.remove(InterestOwner::Child(id));
                let had_list = self.lists.as_mut().is_some_and(|it| it.remove_child(id, hold));
                self.plain_others -= usize::from(!had_list && hold.is_none());
            }
            TreeNodeOutput::HoldEnded { hold, missing } => {
                let had_list =
                    self.lists.as_mut().is_some_and(|lists| lists.end_hold(hold, missing));
                self.plain_others -= usize::from(!had_list);
            }
            _ => {}
        }
    }

    pub(super) fn handle_chunk(&mut self, child: NodeId, chunk: &ChangeChunk) {
        let lists = self.lists.get_or_insert_default();
        let was_plain = lists.coverage_of(child).is_none();
        if let Some(change) = lists.handle_chunk(child, chunk) {
            self.plain_others -= usize::from(was_plain);
            self.is_retroactive |= change.is_retroactive;
            self.pending_grants.add(InterestOwner::Child(child), change.revision);
        }
    }

    /// Gives the changes since the last flush a revision. `uplink` is `None` if there is nobody to
    /// send them to.
    pub(super) fn flush(
        &mut self,
        uplink: Option<Uplink>,
        cx: &mut InterestContext<'_>,
    ) -> Flushed {
        if std::mem::replace(&mut self.uplink, uplink) != uplink {
            (self.is_listed, self.has_wanted_all, self.is_retroactive) = (false, false, true);
            self.granted = Revision::default();
        }
        if uplink.is_none() {
            self.lists.take_if(|lists| lists.is_empty());
            return Flushed::default();
        }
        let is_plain = !self.plain_readers.is_empty() || self.plain_others > 0;
        // The uplink's first list is sent whole, and only once there is more to say than "everything".
        let is_reset = !self.is_listed;
        let (mut change, wants_all) = match &mut self.lists {
            Some(lists) => lists.flush(is_plain, cx.context),
            None => (InterestChange::default(), true),
        };
        if let Some(added) = self.lists.as_ref().filter(|_| is_reset).and_then(|it| it.whole()) {
            (change, self.is_listed) =
                (InterestChange { added, ..InterestChange::default() }, true);
        }
        // If everything was wanted and still is, nothing was skipped, so nothing is owed.
        let is_retroactive =
            std::mem::take(&mut self.is_retroactive) && !(self.has_wanted_all && wants_all);
        self.has_wanted_all = wants_all && (self.has_wanted_all || is_retroactive);
        let has_changed =
            is_reset || is_retroactive || !change.added.is_empty() || !change.removed.is_empty();
        let has_changed = has_changed && self.is_listed;
        if has_changed {
            self.revision = cx.local.next_revision();
            (change.revision, change.is_reset) = (self.revision, is_reset);
            change.is_retroactive = is_retroactive;
            if is_retroactive || is_reset {
                self.needed = self.revision;
            }
        }
        // With no list, the notice alone tells the publishers, so the interest needs no grant.
        if !self.is_listed {
            (self.granted, self.named) = (self.revision, 0);
        }
        self.pending_grants.stamp(self.revision);
        Flushed { change: has_changed.then_some(change), is_retroactive }
    }

    /// Handles a grant from the parent.
    pub(super) fn handle_grant(&mut self, revision: Revision, named: usize) {
        (self.granted, self.named) = (self.granted.max(revision.min(self.revision)), named);
    }

    /// Every publisher has received this revision of the root's, or has been given up on. Batches
    /// from those that were given up on must be refused.
    pub(super) fn grant(&mut self, acked: Revision) {
        self.handle_grant(acked, self.lists.as_ref().map_or(0, |lists| lists.named()));
        self.needed = self.needed.max(self.granted);
    }

    /// The owners whose revisions have been granted, and how many named subscriptions the tree has.
    pub(super) fn take_granted(&mut self) -> (Vec<(InterestOwner, Revision)>, usize) {
        (self.pending_grants.take(self.granted), self.named)
    }

    /// The entries of this node's own subscriptions.
    pub(super) fn local_entries(&self) -> Vec<(SubscriptionId, InterestEntry)> {
        let plain = self.plain_readers.iter().map(|id| (*id, InterestEntry::Everything));
        let specs = self.lists.iter().flat_map(|lists| lists.local_specs());
        plain.chain(specs.map(|(id, spec)| (id, InterestEntry::Matching(spec.clone())))).collect()
    }

    pub(super) fn check_invariants(&self, subscribers: &TreeNode) -> Result<(), String> {
        let listed = self.lists.as_ref().map_or(0, |lists| lists.listed_others());
        let others = subscribers.child_count() + subscribers.holds().count();
        invariant_eq!(self.plain_others + listed, others);
        invariant!(self.needed.max(self.granted) <= self.revision);
        self.lists.as_ref().map_or(Ok(()), |lists| lists.check_invariants())
    }
}
