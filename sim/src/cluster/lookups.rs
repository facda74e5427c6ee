//! Keys that are routed through the cluster, and where each ended.

use rootcast_engine::{Key, Time};

use crate::{SimCluster, SimNode};

/// One key on its way to its root.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SimLookup {
    /// The member that began it.
    pub from: SimNode,
    /// What is looked for.
    pub key: Key,
    /// When it began.
    pub began: Time,
    /// Where it first ended, unless it is lost or still on its way.
    pub arrival: Option<LookupArrival>,
}

/// The end of a lookup.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LookupArrival {
    /// The member that took itself for the key's root.
    pub node: SimNode,
    /// When.
    pub at: Time,
    /// After how many hops.
    pub hops: u8,
    /// Whether a closer member was up and had joined.
    pub is_misrouted: bool,
}

impl SimCluster {
    /// Routes a key from a member.
    pub fn look_up(&mut self, from: SimNode, key: Key) {
        let tag = self.lookups.len() as u64;
        self.lookups.push(SimLookup { from, key, began: self.now, arrival: None });
        let (now, application) = self.application(from);
        application.engine.look_up(now, key, tag);
        self.drain(from);
    }

    /// All lookups, in the order in which they began.
    pub fn lookups(&self) -> &[SimLookup] {
        &self.lookups
    }

    pub(crate) fn note_arrival(&mut self, node: SimNode, tag: u64, hops: u8) {
        let key = self.lookups[tag as usize].key;
        let is_closer = |other| key.rank(self.id(other)) < key.rank(self.id(node));
        let is_misrouted = self.closest_to(key).is_some_and(is_closer);
        let arrival = LookupArrival { node, at: self.now, hops, is_misrouted };
        self.lookups[tag as usize].arrival.get_or_insert(arrival);
    }
}
