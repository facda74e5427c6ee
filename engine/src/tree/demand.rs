//! What a node and all below it want of one tree, and how far up that has been heard.
//!
//! An edge wants everything until it has carried a list, so plain subscriptions cost no frame here.
//! After that it carries changes, each with a revision. Batches that are thinned name the revision that
//! they were thinned for.
//!
//! A new subscription or an edit is owed only what is published after it is *granted*, which is when
//! every publisher has heard of it. A new edge, or a subscription with `since`, may be owed what was
//! skipped already. Such a change is *retroactive*: every node from there to the root drops the thinned
//! batches that it holds, and refuses those of earlier revisions.

mod lists;
mod waiting;

use std::collections::BTreeSet;

use rootcast_base::{Contact, NodeId};
use rootcast_overlay::{BranchOutput, Edge, HoldId};
use rootcast_reliability::{Revision, SubscriptionId};

use crate::{
    context::Context,
    subscription::Edits,
    wish::{Change, Piece, Wants, Wish},
};
use lists::Lists;
use waiting::Waiting;

/// Whose a wish is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    Reader(SubscriptionId),
    Child(NodeId),
    /// The whole tree's, as a publisher sees it.
    Root,
}

/// Who is told of a node's wishes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Uplink {
    Parent(Contact, Edge),
    /// The node is the root.
    Publishers,
}

#[derive(Debug, Default)]
pub(crate) struct Demand {
    /// The readers that want everything, and how many children and held places do without a list.
    plain_readers: BTreeSet<SubscriptionId>,
    plain_others: usize,
    lists: Option<Box<Lists>>,
    uplink: Option<Uplink>,
    /// Whether the uplink has had a list.
    is_listed: bool,
    /// Whether everything has been wanted since the last retroactive change, so that nothing is skipped.
    is_solid: bool,
    is_retroactive: bool,
    revision: Revision,
    /// Thinned batches of earlier revisions are refused.
    needed: Revision,
    granted: Revision,
    /// How many subscriptions the whole tree had by name, when that was granted.
    named: usize,
    waiting: Waiting,
}

/// What [`Demand::flush`] wants done.
#[derive(Default)]
pub(super) struct Flushed {
    pub change: Option<Change>,
    pub is_retroactive: bool,
}

impl Demand {
    pub fn plain_readers(&self) -> &BTreeSet<SubscriptionId> {
        &self.plain_readers
    }

    /// The wishes that are not for everything, if there have been any.
    pub fn wants(&self) -> Option<&Wants<Holder>> {
        self.lists.as_ref().map(|lists| &lists.wants)
    }

    pub fn accepts(&self, revision: Revision) -> bool {
        self.is_listed && (self.needed..=self.revision).contains(&revision)
    }

    /// The revision of a child's wishes, and whether they are for every message.
    pub fn width_of(&self, child: NodeId) -> (Revision, bool) {
        let width = self.lists.as_ref().and_then(|lists| lists.width_of(child));
        width.unwrap_or((Revision::default(), true))
    }

    /// Whether nobody behind a held place reads the streams.
    pub(super) fn is_unread(&self, hold: HoldId) -> bool {
        self.lists.as_ref().is_some_and(|lists| lists.is_unread(hold))
    }

    pub(super) fn is_listed(&self) -> bool {
        self.is_listed
    }

    pub(super) fn uplink(&self) -> Option<Uplink> {
        self.uplink
    }

    /// Changes a subscription's wishes. It waits for that `revision` of its own to be granted.
    pub(super) fn edit(&mut self, id: SubscriptionId, edits: &Edits, revision: Revision) {
        for (wish, is_in) in edits {
            match (wish, is_in) {
                (Wish::Some(want), _) => {
                    self.lists.get_or_insert_default().set(Holder::Reader(id), want, *is_in);
                }
                (_, true) => _ = self.plain_readers.insert(id),
                (_, false) => _ = self.plain_readers.remove(&id),
            }
        }
        self.waiting.add(Holder::Reader(id), revision);
    }

    pub(super) fn forget(&mut self, id: SubscriptionId) {
        self.waiting.remove(Holder::Reader(id));
    }

    pub(super) fn reach_back(&mut self) {
        self.is_retroactive = true;
    }

    pub(super) fn follow(&mut self, change: &BranchOutput) {
        match *change {
            BranchOutput::ChildAdded(..) => {
                self.plain_others += 1;
                self.reach_back();
            }
            BranchOutput::ChildRemoved(id, hold) => {
                self.waiting.remove(Holder::Child(id));
                let had_list = self.lists.as_mut().is_some_and(|it| it.remove_child(id, hold));
                self.plain_others -= usize::from(!had_list && hold.is_none());
            }
            BranchOutput::HoldEnded { hold, .. } => {
                let had_list = self.lists.as_mut().is_some_and(|lists| lists.end_hold(hold));
                self.plain_others -= usize::from(!had_list);
            }
            _ => {}
        }
    }

    pub(super) fn handle_piece(&mut self, child: NodeId, piece: &Piece) {
        let lists = self.lists.get_or_insert_default();
        let was_plain = lists.width_of(child).is_none();
        if let Some(change) = lists.handle_piece(child, piece) {
            self.plain_others -= usize::from(was_plain);
            self.is_retroactive |= change.is_retroactive;
            self.waiting.add(Holder::Child(child), change.revision);
        }
    }

    /// Gives the changes since the last call a revision. `uplink` is `None` if nobody is to hear.
    pub(super) fn flush(&mut self, uplink: Option<Uplink>, cx: &mut Context) -> Flushed {
        if std::mem::replace(&mut self.uplink, uplink) != uplink {
            (self.is_listed, self.is_solid, self.is_retroactive) = (false, false, true);
            self.granted = Revision::default();
        }
        if uplink.is_none() {
            self.lists.take_if(|lists| lists.is_empty());
            return Flushed::default();
        }
        let is_plain = !self.plain_readers.is_empty() || self.plain_others > 0;
        let is_reset = !self.is_listed;
        let (mut change, is_wide) = match &mut self.lists {
            Some(lists) => lists.flush(is_plain, cx),
            None => (Change::default(), true),
        };
        if let Some(added) = self.lists.as_ref().filter(|_| is_reset).and_then(|it| it.whole()) {
            (change, self.is_listed) = (Change { added, ..Change::default() }, true);
        }
        let is_retroactive =
            std::mem::take(&mut self.is_retroactive) && !(self.is_solid && is_wide);
        self.is_solid = is_wide && (self.is_solid || is_retroactive);
        let is_news =
            is_reset || is_retroactive || !change.added.is_empty() || !change.removed.is_empty();
        let is_news = is_news && self.is_listed;
        if is_news {
            self.revision = cx.next_revision();
            (change.revision, change.is_reset) = (self.revision, is_reset);
            change.is_retroactive = is_retroactive;
            if is_retroactive || is_reset {
                self.needed = self.revision;
            }
        }
        if !self.is_listed {
            (self.granted, self.named) = (self.revision, 0);
        }
        self.waiting.stamp(self.revision);
        Flushed { change: is_news.then_some(change), is_retroactive }
    }

    /// The parent's word.
    pub(super) fn handle_grant(&mut self, revision: Revision, named: usize) {
        (self.granted, self.named) = (self.granted.max(revision.min(self.revision)), named);
    }

    /// Every publisher has heard this revision of the root's, or has been given up on. What the latter
    /// still send must be refused.
    pub(super) fn grant(&mut self, heard: Revision) {
        self.handle_grant(heard, self.lists.as_ref().map_or(0, |lists| lists.named()));
        self.needed = self.needed.max(self.granted);
    }

    /// Those whose revisions have been granted, and how many subscriptions the tree has by name.
    pub(super) fn take_granted(&mut self) -> (Vec<(Holder, Revision)>, usize) {
        (self.waiting.take(self.granted), self.named)
    }
}
