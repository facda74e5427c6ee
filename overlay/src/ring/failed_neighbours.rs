//! Neighbours that are gone, but whose orphans and publishers may not have found the new root yet.
//! This node is in grace for each key that such a neighbour would be the root of.

use std::{collections::BTreeMap, time::Duration};

use rootcast_base::{NodeId, Time, invariant};

use super::RingContext;
use crate::Key;

const MAX_FAILED_NEIGHBOURS: usize = 64;

/// When each neighbour was lost. This node's own id stands for an earlier incarnation of it, or for a
/// time when the others routed around it.
#[derive(Debug, Default)]
pub(super) struct FailedNeighbours(BTreeMap<NodeId, Time>);

impl FailedNeighbours {
    pub fn add(&mut self, id: NodeId, since: Time) {
        let known = self.0.entry(id).or_insert(since);
        *known = since.max(*known);
        if self.0.len() > MAX_FAILED_NEIGHBOURS
            && let Some((&oldest, _)) = self.0.iter().min_by_key(|(_, since)| **since)
        {
            self.0.remove(&oldest);
        }
    }

    pub fn remove(&mut self, id: NodeId) -> Option<Time> {
        self.0.remove(&id)
    }

    /// Extends every grace by the time that this node was paused, since no orphan could attach meanwhile.
    pub fn extend(&mut self, lost: Duration) {
        self.0.values_mut().for_each(|since| *since = *since + lost);
    }

    pub fn grace_until(&self, key: Key, cx: &RingContext<'_>) -> Option<Time> {
        let me = cx.me.id;
        if key == me.into() {
            return None;
        }
        let former_roots = self.0.iter().filter(|(failed, _)| key.rank(**failed) <= key.rank(me));
        let ends = former_roots.map(|(failed, since)| {
            let is_inbox = key == (*failed).into();
            *since + if is_inbox { cx.settings.doom_to_kill } else { cx.settings.grace }
        });
        ends.max().filter(|until| cx.now < *until)
    }

    /// The failed neighbours whose grace is still running, and when it began.
    pub fn recent(&self, cx: &RingContext<'_>) -> impl Iterator<Item = (NodeId, Time)> {
        let (now, grace) = (cx.now, cx.settings.grace);
        self.0
            .iter()
            .map(|(id, since)| (*id, *since))
            .filter(move |(_, since)| now < *since + grace)
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        invariant!(self.0.len() <= MAX_FAILED_NEIGHBOURS);
        Ok(())
    }
}
