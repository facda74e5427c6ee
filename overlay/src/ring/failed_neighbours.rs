//! Neighbours that are gone, and what this node does not know of the trees whose root they were.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rootcast_base::{NodeId, Time, invariant};

use super::{RingContext, unknowns::Unknowns};
use crate::Key;

const MAX_FAILED_NEIGHBOURS: usize = 64;

/// This node's own id stands for an earlier incarnation of it, or for a time when the others routed
/// around it.
#[derive(Debug, Default)]
pub(super) struct FailedNeighbours {
    unknowns: BTreeMap<NodeId, Unknowns<Time>>,
    /// Those of them that are leaving in good order, and have yet to say how that has ended.
    leaving: BTreeSet<NodeId>,
    /// What is unknown because of those that there was no room for. It applies to every key.
    evicted: Unknowns<Time>,
}

impl FailedNeighbours {
    pub fn add(&mut self, id: NodeId, unknowns: Unknowns<Time>) {
        let known = self.unknowns.entry(id).or_default();
        *known = known.and(unknowns);
        if self.unknowns.len() > MAX_FAILED_NEIGHBOURS
            && let Some((&oldest, &unknowns)) =
                self.unknowns.iter().min_by_key(|(_, it)| it.latest())
        {
            self.evicted = self.evicted.and(unknowns);
            self.remove(oldest);
        }
    }

    pub fn set_leaving(&mut self, id: NodeId, is_leaving: bool) {
        if is_leaving && self.unknowns.contains_key(&id) {
            self.leaving.insert(id);
        } else {
            self.leaving.remove(&id);
        }
    }

    /// When a neighbour was lost.
    pub fn lost_at(&self, id: NodeId) -> Option<Time> {
        self.unknowns.get(&id)?.publishers
    }

    /// Forgets a neighbour, and returns when it was lost.
    pub fn remove(&mut self, id: NodeId) -> Option<Time> {
        self.leaving.remove(&id);
        self.unknowns.remove(&id)?.publishers
    }

    /// This node has taken over a whole standby copy of the neighbour's trees.
    pub fn note_inherited(&mut self, id: NodeId) {
        self.unknowns.entry(id).and_modify(|it| (it.subscribers, it.absent) = (None, None));
    }

    /// The neighbour has left in good order, and has passed its records of departures on.
    pub fn note_records_passed_on(&mut self, id: NodeId) {
        self.unknowns.entry(id).and_modify(|it| *it = it.after_leave());
    }

    /// Extends every grace by the time that this node was paused, since no orphan could attach meanwhile.
    pub fn extend(&mut self, lost: Duration) {
        for unknowns in self.unknowns.values_mut() {
            *unknowns =
                Unknowns { departures: unknowns.departures, ..unknowns.map(|it| it + lost) };
        }
    }

    /// What is unknown of a key, because of the neighbours that would be its root.
    pub fn of_key(&self, key: Key, cx: &RingContext<'_>) -> Unknowns<Time> {
        let me = cx.me.id;
        let mut unknowns = self.of(|failed| key.rank(failed) <= key.rank(me));
        // A member's inbox has no standby, and is kept open until the member is killed.
        let owner = self.unknowns.iter().find(|(failed, _)| key == (**failed).into());
        if let Some(lost_at) = owner.and_then(|(_, it)| it.publishers) {
            let since = lost_at + cx.settings.doom_to_kill - cx.settings.grace;
            unknowns = unknowns.and(Unknowns::of_live_nodes(since));
        }
        unknowns
    }

    /// What is unknown because of the selected neighbours.
    pub fn of(&self, is_selected: impl Fn(NodeId) -> bool) -> Unknowns<Time> {
        let selected = self.unknowns.iter().filter(|(failed, _)| is_selected(**failed));
        selected.fold(self.evicted, |all, (_, one)| all.and(*one))
    }

    /// The same, for a member that takes over some of their keys. A neighbour that is leaving will
    /// most likely hand everything over, and that member would not hear of it.
    pub fn to_pass_on(&self, is_selected: impl Fn(NodeId) -> bool) -> Unknowns<Time> {
        let leaving = self.of(|id| is_selected(id) && self.leaving.contains(&id));
        let others = self.of(|id| is_selected(id) && !self.leaving.contains(&id));
        others.and(Unknowns { absent: None, ..leaving.after_leave() })
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        invariant!(self.leaving.iter().all(|id| self.unknowns.contains_key(id)), self.leaving);
        invariant!(self.unknowns.len() <= MAX_FAILED_NEIGHBOURS);
        Ok(())
    }
}
