//! The subscriptions and the children that wait for their interest to be granted.

use std::collections::BTreeMap;

use rootcast_reliability::Revision;

use crate::interest::entry::InterestOwner;

#[derive(Debug, Default)]
pub(super) struct PendingGrants {
    /// Each owner's revision that is not yet part of a revision of this node's.
    fresh: BTreeMap<InterestOwner, Revision>,
    /// Each owner's oldest and newest pending revision. The oldest is kept, so that continual edits
    /// cannot starve the owner of grants.
    stamped: BTreeMap<InterestOwner, [RevisionPair; 2]>,
}

#[derive(Clone, Copy, Debug)]
struct RevisionPair {
    ours: Revision,
    theirs: Revision,
}

impl PendingGrants {
    pub fn add(&mut self, owner: InterestOwner, revision: Revision) {
        self.fresh.insert(owner, revision);
    }

    pub fn remove(&mut self, owner: InterestOwner) {
        self.fresh.remove(&owner);
        self.stamped.remove(&owner);
    }

    /// Records that all fresh revisions are part of this node's revision `ours`.
    pub fn stamp(&mut self, ours: Revision) {
        for (owner, theirs) in std::mem::take(&mut self.fresh) {
            let stamp = RevisionPair { ours, theirs };
            self.stamped.entry(owner).or_insert([stamp; 2])[1] = stamp;
        }
    }

    pub fn take(&mut self, granted: Revision) -> Vec<(InterestOwner, Revision)> {
        let mut taken = Vec::new();
        self.stamped.retain(|owner, stamps| {
            let best = stamps.iter().rfind(|stamp| stamp.ours <= granted).copied();
            if let Some(best) = best {
                taken.push((*owner, best.theirs));
                stamps[0] = stamps[1];
            }
            granted < stamps[1].ours
        });
        if self.stamped.is_empty() {
            // An emptied `BTreeMap` keeps an allocation, and a node may have very many trees.
            self.stamped = BTreeMap::new();
        }
        taken
    }
}
