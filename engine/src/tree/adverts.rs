//! The publishers' tree: interest goes down it, and word that all have heard comes back up.
//!
//! A publisher that was told "nothing" answers "no subscribers" without asking. That is true only
//! because no subscription is confirmed until every publisher has heard of it, or is given up on.

use std::collections::BTreeSet;

use rootcast_base::{Contact, NodeId, Time, earliest};
use rootcast_overlay::{Branch, BranchOutput, Edge, HoldId, Key};

use crate::{
    context::Context,
    frame::{Control, Interest, Version},
};

#[derive(Debug)]
pub(super) struct Adverts {
    key: Key,
    pub branch: Branch,
    /// What this node passes on.
    interest: Interest,
    version: Version,
    /// The children that have been sent it.
    told: BTreeSet<NodeId>,
    /// The children, and the held places, that may still go by an older version. A newcomer is not
    /// among them, as it knows no better.
    unaware: BTreeSet<NodeId>,
    unaware_holds: BTreeSet<HoldId>,
    /// The parent's last notice, and its version until it is answered.
    notice: Interest,
    unanswered: Option<Version>,
    /// Whether the last root to decide wanted nothing, and every later one has had this node among
    /// its publishers from within its grace.
    had_no_subscribers: bool,
    adrift_since: Option<Time>,
}

impl Adverts {
    pub fn new(key: Key, now: Time) -> Self {
        Self {
            key,
            // A guest relays for nobody, so when it is doomed there is nobody left to wait for.
            branch: Branch::new(key, false, now),
            interest: Interest::Unknown,
            version: Version::default(),
            told: BTreeSet::new(),
            unaware: BTreeSet::new(),
            unaware_holds: BTreeSet::new(),
            notice: Interest::Unknown,
            unanswered: None,
            had_no_subscribers: false,
            adrift_since: None,
        }
    }

    /// What this node's own stream goes by. A root in grace confirms no subscription, so a tree that
    /// had none has none still. Without that, each crash of a prefix's root would hold up the
    /// receipts of every topic under it.
    pub fn interest_for_publisher(&self) -> Interest {
        match self.interest {
            Interest::Undecided if self.had_no_subscribers => Interest::Nothing,
            interest => interest,
        }
    }

    /// This node has not been among the advertisers, so what it last heard there is no word.
    pub fn forget(&mut self) {
        (self.interest, self.had_no_subscribers) = (Interest::Unknown, false);
    }

    /// Whether every publisher below knows what this node does.
    pub fn is_heard_by_all(&self) -> bool {
        self.unaware.is_empty() && self.unaware_holds.is_empty()
    }

    pub fn follow(&mut self, change: &BranchOutput) {
        match *change {
            BranchOutput::ChildRemoved(id, hold) => {
                self.told.remove(&id);
                if self.unaware.remove(&id) {
                    self.unaware_holds.extend(hold);
                }
            }
            BranchOutput::HoldEnded { hold, .. } => {
                self.unaware_holds.remove(&hold);
            }
            BranchOutput::ParentRemoved(_) => {
                (self.notice, self.unanswered) = (Interest::Unknown, None);
            }
            _ => {}
        }
    }

    pub fn handle_notice(
        &mut self,
        from: Contact,
        edge: Edge,
        version: Version,
        interest: Interest,
    ) {
        if self.branch.is_parent(from.id, edge) {
            self.unanswered = Some(version);
            self.notice = match interest {
                // A root on a wildcard address does not know its own; the link to it does.
                Interest::Everything(root) if root.id == from.id => Interest::Everything(from),
                Interest::Provisional(root) if root.id == from.id => Interest::Provisional(from),
                other => other,
            };
        }
    }

    pub fn handle_heard(&mut self, from: NodeId, edge: Edge, version: Version) {
        if version == self.version && self.branch.is_child(from, edge) {
            self.unaware.remove(&from);
        }
    }

    /// Passes on the parent's notice or, with no parent, this node's `own` interest. While it
    /// `withholds`, the notice waits here.
    pub fn advance(&mut self, own: Interest, withholds: bool, cx: &mut Context) {
        let parent = self.branch.parent();
        let interest = if parent.is_some() && !withholds { self.notice } else { own };
        self.remember(interest, cx);
        if std::mem::replace(&mut self.interest, interest) != interest {
            self.version.0 += 1;
            self.unaware = std::mem::take(&mut self.told);
            self.unaware_holds = self.branch.holds().collect();
        }
        if self.told.len() < self.branch.child_count() {
            for (child, edge) in self.branch.children().filter(|it| self.told.insert(it.0.id)) {
                cx.send(child, Control::Notice(self.key, edge, self.version, interest));
            }
        }
        let is_heard_by_all = self.is_heard_by_all();
        // Only a subscription waits for the answer, and only when the interest has widened.
        if let (Some((parent, edge)), Interest::Everything(_)) = (parent, interest)
            && let Some(version) = self.unanswered.take_if(|_| is_heard_by_all)
        {
            cx.send(parent, Control::Heard(self.key, edge, version));
        }
    }

    fn remember(&mut self, interest: Interest, cx: &Context) {
        let since = earliest([self.adrift_since, self.branch.standing().adrift_since()]);
        let was_given_up = since.is_some_and(|since| since + cx.settings.grace <= cx.now);
        self.adrift_since = since.filter(|_| interest == Interest::Unknown);
        self.had_no_subscribers = match interest {
            Interest::Nothing => true,
            Interest::Everything(_) | Interest::Provisional(_) => false,
            Interest::Unknown | Interest::Undecided => self.had_no_subscribers && !was_given_up,
        };
    }
}
