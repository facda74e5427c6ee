//! Neighbours that are gone, but whose orphans and publishers may not have found the new root yet.
//! For a key that a ghost would be the root of, this node is in its grace period.

use std::{collections::BTreeMap, time::Duration};

use rootcast_base::{NodeId, Time};

use crate::{Key, turn::RingTurn};

const MAX_GHOSTS: usize = 64;

/// When each was lost. This node's own id stands for an earlier run of it, or for a time when the
/// others did without it.
#[derive(Debug, Default)]
pub(super) struct Ghosts(BTreeMap<NodeId, Time>);

impl Ghosts {
    pub fn add(&mut self, id: NodeId, since: Time) {
        let known = self.0.entry(id).or_insert(since);
        *known = since.max(*known);
        if self.0.len() > MAX_GHOSTS
            && let Some((&oldest, _)) = self.0.iter().min_by_key(|(_, since)| **since)
        {
            self.0.remove(&oldest);
        }
    }

    pub fn remove(&mut self, id: NodeId) -> Option<Time> {
        self.0.remove(&id)
    }

    /// Orphans could not be heard while this node did not run.
    pub fn extend(&mut self, lost: Duration) {
        self.0.values_mut().for_each(|since| *since = *since + lost);
    }

    pub fn grace_until(&self, key: Key, turn: &RingTurn<'_>) -> Option<Time> {
        let me = turn.me.id;
        if key == me.into() {
            return None;
        }
        let former_roots = self.0.iter().filter(|(ghost, _)| key.rank(**ghost) <= key.rank(me));
        let ends = former_roots.map(|(ghost, since)| {
            let is_inbox = key == (*ghost).into();
            *since + if is_inbox { turn.settings.inbox_grace } else { turn.settings.grace }
        });
        ends.max().filter(|until| turn.now < *until)
    }

    /// The ghosts whose grace is still running, and when it began.
    pub fn recent(&self, turn: &RingTurn<'_>) -> impl Iterator<Item = (NodeId, Time)> {
        let (now, grace) = (turn.now, turn.settings.grace);
        self.0
            .iter()
            .map(|(id, since)| (*id, *since))
            .filter(move |(_, since)| now < *since + grace)
    }
}
