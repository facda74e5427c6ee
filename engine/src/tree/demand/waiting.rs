//! The subscriptions and the children that wait for their wishes to be granted.

use std::collections::BTreeMap;

use rootcast_reliability::Revision;

use super::Holder;

#[derive(Debug, Default)]
pub(super) struct Waiting {
    /// Each holder's revision that has no revision of this node's yet.
    fresh: BTreeMap<Holder, Revision>,
    /// The first and the last of each. The first stands, so that a stream of edits cannot starve it.
    stamped: BTreeMap<Holder, [Stamp; 2]>,
}

#[derive(Clone, Copy, Debug)]
struct Stamp {
    ours: Revision,
    theirs: Revision,
}

impl Waiting {
    pub fn add(&mut self, holder: Holder, revision: Revision) {
        self.fresh.insert(holder, revision);
    }

    pub fn remove(&mut self, holder: Holder) {
        self.fresh.remove(&holder);
        self.stamped.remove(&holder);
    }

    /// All that was added is in this revision of the node's.
    pub fn stamp(&mut self, ours: Revision) {
        for (holder, theirs) in std::mem::take(&mut self.fresh) {
            let stamp = Stamp { ours, theirs };
            self.stamped.entry(holder).or_insert([stamp; 2])[1] = stamp;
        }
    }

    pub fn take(&mut self, granted: Revision) -> Vec<(Holder, Revision)> {
        let mut taken = Vec::new();
        self.stamped.retain(|holder, stamps| {
            let best = stamps.iter().rfind(|stamp| stamp.ours <= granted).copied();
            if let Some(best) = best {
                taken.push((*holder, best.theirs));
                stamps[0] = stamps[1];
            }
            granted < stamps[1].ours
        });
        if self.stamped.is_empty() {
            // An emptied map keeps a node's room, and a node may have very many trees.
            self.stamped = BTreeMap::new();
        }
        taken
    }
}
