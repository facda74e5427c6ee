//! The publishers' tree: interest goes down it, and word that all have heard comes back up.
//!
//! A publisher that was told "nothing" answers "no subscribers" without asking. That is true only
//! because no subscription is confirmed until every publisher has heard of it, or is given up on.

use std::collections::BTreeMap;

use rootcast_base::{Contact, NodeId, Time};
use rootcast_overlay::{Branch, BranchOutput, Edge, Key};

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
    /// Whether everyone below has heard it. A newcomer cannot undo that, as it knows no better.
    is_heard_by_all: bool,
    /// The parent's last notice, and its version until it is answered.
    notice: Interest,
    unanswered: Option<Version>,
    /// The children that were sent the present version, and whether they have heard it.
    told: BTreeMap<NodeId, bool>,
}

impl Adverts {
    pub fn new(key: Key, now: Time) -> Self {
        Self {
            key,
            // A guest relays for nobody, so when it is doomed there is nobody left to wait for.
            branch: Branch::new(key, false, now),
            interest: Interest::Unknown,
            version: Version::default(),
            is_heard_by_all: false,
            notice: Interest::Unknown,
            unanswered: None,
            told: BTreeMap::new(),
        }
    }

    pub fn interest(&self) -> Interest {
        self.interest
    }

    /// Whether every publisher knows that the tree wants its messages.
    pub fn is_heard_by_all(&self) -> bool {
        self.is_heard_by_all && self.branch.parent().is_none()
    }

    pub fn follow(&mut self, change: &BranchOutput) {
        match change {
            BranchOutput::ChildRemoved(id) => drop(self.told.remove(id)),
            BranchOutput::ParentRemoved(_) => {
                (self.notice, self.unanswered) = (Interest::Unknown, None)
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
                other => other,
            };
        }
    }

    pub fn handle_heard(&mut self, from: NodeId, edge: Edge, version: Version) {
        if version == self.version && self.branch.is_child(from, edge) {
            self.told.insert(from, true);
        }
    }

    /// Passes on the parent's notice or, with no parent, this node's `own` interest. While it
    /// `withholds`, the notice waits here.
    pub fn advance(&mut self, own: Interest, withholds: bool, cx: &mut Context) {
        let parent = self.branch.parent();
        let interest = if parent.is_some() && !withholds { self.notice } else { own };
        if std::mem::replace(&mut self.interest, interest) != interest {
            self.version.0 += 1;
            self.is_heard_by_all = false;
            self.told.clear();
        }
        for (child, edge) in self.branch.children() {
            self.told.entry(child.id).or_insert_with(|| {
                cx.send(child, Control::Notice(self.key, edge, self.version, interest));
                false
            });
        }
        self.is_heard_by_all |= !self.branch.is_held() && self.told.values().all(|heard| *heard);
        // Only a subscription waits for the answer, and only when the interest has widened.
        if let (Some((parent, edge)), Interest::Everything(_)) = (parent, interest)
            && let Some(version) = self.unanswered.take_if(|_| self.is_heard_by_all)
        {
            cx.send(parent, Control::Heard(self.key, edge, version));
        }
    }
}
