//! The advertisers' tree. Notices of the root's interest go down it, and their acks come back up.
//!
//! A publisher that was told "nothing" answers "no subscribers" without asking. That is true only
//! because no subscription is confirmed until every publisher has learnt of it, or is given up on.

use std::collections::BTreeSet;

use rootcast_base::{Contact, NodeId, Time, earliest};
use rootcast_overlay::{Edge, HoldId, Key, TreeNode, TreeNodeOutput};

use crate::{
    context::Context,
    frame::{Control, NoticeVersion, RootInterest},
};

#[derive(Debug)]
pub(super) struct Adverts {
    key: Key,
    pub tree_node: TreeNode,
    /// What this node passes on.
    interest: RootInterest,
    version: NoticeVersion,
    /// The children that have been sent it.
    notified: BTreeSet<NodeId>,
    /// The children and the holds that may still act on an older version. A new child is not among
    /// them, as it has never had an older one.
    unacked: BTreeSet<NodeId>,
    unacked_holds: BTreeSet<HoldId>,
    /// The parent's last notice, and its version until that is acknowledged.
    notice: RootInterest,
    unanswered: Option<NoticeVersion>,
    /// Whether the last root to decide wanted nothing, and every later one has had this node among
    /// its publishers from within its grace.
    had_no_subscribers: bool,
    disconnected_since: Option<Time>,
}

impl Adverts {
    pub fn new(key: Key, now: Time) -> Self {
        Self {
            key,
            // A guest relays for nobody, so when it is doomed there is nobody left to wait for.
            tree_node: TreeNode::new(key, false, now),
            interest: RootInterest::Unknown,
            version: NoticeVersion::default(),
            notified: BTreeSet::new(),
            unacked: BTreeSet::new(),
            unacked_holds: BTreeSet::new(),
            notice: RootInterest::Unknown,
            unanswered: None,
            had_no_subscribers: false,
            disconnected_since: None,
        }
    }

    /// The interest that this node's own flow acts on. A root in grace confirms no subscription, so
    /// a tree that had none still has none. Without that rule, each crash of a prefix's root would
    /// hold up the receipts of every topic under it.
    pub fn interest_for_publisher(&self) -> RootInterest {
        match self.interest {
            RootInterest::Undecided if self.had_no_subscribers => RootInterest::Nothing,
            interest => interest,
        }
    }

    /// Forgets the last notice, which is stale because this node has not been among the
    /// advertisers.
    pub fn forget(&mut self) {
        (self.interest, self.had_no_subscribers) = (RootInterest::Unknown, false);
    }

    /// Whether every publisher below has acknowledged this node's current notice.
    pub fn is_acked_by_all(&self) -> bool {
        self.unacked.is_empty() && self.unacked_holds.is_empty()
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
                (self.notice, self.unanswered) = (RootInterest::Unknown, None);
            }
            _ => {}
        }
    }

    pub fn handle_notice(
        &mut self,
        from: Contact,
        edge: Edge,
        version: NoticeVersion,
        interest: RootInterest,
    ) {
        if self.tree_node.is_parent(from.id, edge) {
            self.unanswered = Some(version);
            self.notice = match interest {
                // A root on a wildcard address does not know its own; the link to it does.
                RootInterest::Everything(root) if root.id == from.id => {
                    RootInterest::Everything(from)
                }
                RootInterest::Provisional(root) if root.id == from.id => {
                    RootInterest::Provisional(from)
                }
                other => other,
            };
        }
    }

    pub fn handle_notice_ack(&mut self, from: NodeId, edge: Edge, version: NoticeVersion) {
        if version == self.version && self.tree_node.is_child(from, edge) {
            self.unacked.remove(&from);
        }
    }

    /// Passes on the parent's notice or, with no parent, this node's `own` interest. While it
    /// `withholds`, the notice waits here.
    pub fn advance(&mut self, own: RootInterest, withholds: bool, cx: &mut Context) {
        let parent = self.tree_node.parent();
        let interest = if parent.is_some() && !withholds { self.notice } else { own };
        self.remember(interest, cx);
        if std::mem::replace(&mut self.interest, interest) != interest {
            self.version.0 += 1;
            self.unacked = std::mem::take(&mut self.notified);
            self.unacked_holds = self.tree_node.holds().collect();
        }
        if self.notified.len() < self.tree_node.child_count() {
            for (child, edge) in
                self.tree_node.children().filter(|it| self.notified.insert(it.0.id))
            {
                cx.send(child, Control::Notice(self.key, edge, self.version, interest));
            }
        }
        let is_acked_by_all = self.is_acked_by_all();
        // Only a subscription waits for the ack, and only when the interest has widened.
        if let (Some((parent, edge)), RootInterest::Everything(_)) = (parent, interest)
            && let Some(version) = self.unanswered.take_if(|_| is_acked_by_all)
        {
            cx.send(parent, Control::NoticeAck(self.key, edge, version));
        }
    }

    fn remember(&mut self, interest: RootInterest, cx: &Context) {
        let since =
            earliest([self.disconnected_since, self.tree_node.path_state().disconnected_since()]);
        let was_given_up = since.is_some_and(|since| since + cx.settings.grace <= cx.now);
        self.disconnected_since = since.filter(|_| interest == RootInterest::Unknown);
        self.had_no_subscribers = match interest {
            RootInterest::Nothing => true,
            RootInterest::Everything(_) | RootInterest::Provisional(_) => false,
            RootInterest::Unknown | RootInterest::Undecided => {
                self.had_no_subscribers && !was_given_up
            }
        };
    }
}
