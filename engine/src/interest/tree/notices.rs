//! Notices say whether a tree has subscribers at all, and who its root is. They go down the
//! advertisers' edges, and their acks come back up.
//!
//! A publisher that was told "nothing" answers "no subscribers" without asking. That is true only
//! because no subscription is confirmed until every publisher has learnt of it, or is given up on.

use std::collections::BTreeSet;

use rootcast_base::{Contact, NodeId, Time, earliest, invariant, invariant_eq};
use rootcast_overlay::{HoldId, TreeNode, TreeNodeOutput};
use rootcast_reliability::IncompleteCause;

use super::context::InterestContext;
use crate::wire::{Control, Notice, NoticeVersion};

#[derive(Debug, Default)]
pub(super) struct Notices {
    /// What this node passes on.
    current: Notice,
    version: NoticeVersion,
    /// The children that have been sent it.
    notified: BTreeSet<NodeId>,
    /// The children and the holds that may still act on an older version, or on a former root's
    /// notice. A child that comes later is not among them: its hold at its former parent is.
    unacked: BTreeSet<NodeId>,
    unacked_holds: BTreeSet<HoldId>,
    /// The parent's last notice, and its version until that is acknowledged.
    received: Notice,
    unanswered: Option<NoticeVersion>,
    /// Whether the last root to decide wanted nothing, and every later one has had this node among
    /// its publishers from within its grace.
    had_no_subscribers: bool,
    disconnected_since: Option<Time>,
}

impl Notices {
    /// The notice that this node's own flow acts on. A root in grace confirms no subscription, so
    /// a tree that had none still has none. Without that rule, each crash of a prefix's root would
    /// hold up the receipts of every topic under it.
    pub fn for_publisher(&self) -> Notice {
        match self.current {
            Notice::Undecided | Notice::InDoubt(IncompleteCause::RootChanged)
                if self.had_no_subscribers =>
            {
                Notice::Nothing
            }
            notice => notice,
        }
    }

    /// Forgets the last notice, which is stale because this node has not been among the
    /// advertisers.
    pub fn forget(&mut self) {
        (self.current, self.had_no_subscribers) = (Notice::Unknown, false);
    }

    /// Whether every publisher below has acknowledged this node's current notice.
    pub fn is_acked_by_all(&self) -> bool {
        self.unacked.is_empty() && self.unacked_holds.is_empty()
    }

    /// Whether the present parent has sent a notice, and is owed no ack. Until then a publisher below
    /// may still act on a former parent's "nothing", so this node must keep its hold there.
    pub fn is_parent_answered(&self) -> bool {
        match self.received {
            Notice::Unknown => false,
            Notice::Wanted(_) => self.unanswered.is_none(),
            _ => true,
        }
    }

    pub fn follow(&mut self, change: &TreeNodeOutput) {
        match *change {
            TreeNodeOutput::ChildRemoved(id, hold) => {
                self.notified.remove(&id);
                if self.unacked.remove(&id) {
                    self.unacked_holds.extend(hold);
                }
            }
            TreeNodeOutput::HoldEnded { hold, .. } => {
                self.unacked_holds.remove(&hold);
            }
            TreeNodeOutput::ParentRemoved(_) => {
                (self.received, self.unanswered) = (Notice::Unknown, None);
            }
            _ => {}
        }
    }

    /// Takes a notice from the parent.
    pub fn handle_notice(&mut self, from: Contact, version: NoticeVersion, notice: Notice) {
        self.unanswered = Some(version);
        self.received = match notice {
            // A root on a wildcard address does not know its own; the link to it does.
            Notice::Wanted(root) if root.id == from.id => Notice::Wanted(from),
            Notice::Provisional(root) if root.id == from.id => Notice::Provisional(from),
            other => other,
        };
    }

    pub fn handle_ack(&mut self, child: NodeId, version: NoticeVersion) {
        if version == self.version {
            self.unacked.remove(&child);
        }
    }

    /// Passes on the parent's notice or, with no parent, this node's `own`. While it
    /// `withholds`, the notice waits here.
    pub fn advance(&mut self, own: Notice, withholds: bool, cx: &mut InterestContext<'_>) {
        let parent = cx.advertisers.parent();
        let notice = if parent.is_some() && !withholds { self.received } else { own };
        self.remember(notice, cx);
        if std::mem::replace(&mut self.current, notice) != notice {
            self.version.0 += 1;
            self.notified.clear();
            self.unacked = cx.advertisers.children().map(|(child, _)| child.id).collect();
            self.unacked_holds = cx.advertisers.holds().collect();
        }
        if self.notified.len() < cx.advertisers.child_count() {
            for (child, edge) in
                cx.advertisers.children().filter(|it| self.notified.insert(it.0.id))
            {
                cx.send(child, Control::Notice(cx.key, edge, self.version, notice));
            }
        }
        let is_acked_by_all = self.is_acked_by_all();
        // Only a subscription waits for the ack, and only when the interest has widened.
        if let (Some((parent, edge)), Notice::Wanted(_)) = (parent, notice)
            && let Some(version) = self.unanswered.take_if(|_| is_acked_by_all)
        {
            cx.send(parent, Control::NoticeAck(cx.key, edge, version));
        }
    }

    fn remember(&mut self, notice: Notice, cx: &InterestContext<'_>) {
        let since =
            earliest([self.disconnected_since, cx.advertisers.path_state().disconnected_since()]);
        let was_given_up =
            since.is_some_and(|since| since + cx.context.settings.grace * 2 / 3 <= cx.context.now);
        self.disconnected_since = since.filter(|_| notice == Notice::Unknown);
        self.had_no_subscribers = match notice {
            Notice::Nothing => true,
            Notice::Wanted(_) | Notice::Provisional(_) => false,
            Notice::Unknown | Notice::Undecided | Notice::InDoubt(_) => {
                self.had_no_subscribers && !was_given_up
            }
        };
    }

    pub fn check_invariants(&self, advertisers: &TreeNode) -> Result<(), String> {
        let children = BTreeSet::from_iter(advertisers.children().map(|(child, _)| child.id));
        invariant_eq!(self.notified, children);
        let is_awaited = self.unacked.is_subset(&children)
            && self.unacked_holds.is_subset(&advertisers.holds().collect());
        invariant!(is_awaited);
        Ok(())
    }
}
