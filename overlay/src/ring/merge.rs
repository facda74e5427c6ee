//! Finding the rest of the cluster again.
//!
//! Rings that have split do not merge by themselves. So a member keeps calling, for ever and more
//! and more slowly, on its join addresses and on the members that it has lost. One that answers is
//! asked for this member's neighbours in its own ring, and greetings do the rest.

use std::{collections::VecDeque, time::Duration};

use rootcast_base::{Contact, NodeId, Time, earliest};

use super::{Ring, RingMessage, message::Find};
use crate::{RingOutput, Start, turn::RingTurn};

/// How many lost members, and how many members found at join addresses, are remembered.
const MEMORY: usize = 32;

/// The shortest and longest pause between two calls, in repair paces.
const PAUSE_PACES: (u32, u32) = (2, 120);

#[derive(Debug)]
pub(super) struct Search {
    has_join_list: bool,
    seeds: VecDeque<NodeId>,
    knocks: Option<Calls>,
    missing: VecDeque<Contact>,
    call_backs: Option<Calls>,
    earliest_find: Option<Time>,
}

/// Calls whose pause grows with the time since the trouble began, and so does the wait for a heal.
#[derive(Clone, Copy, Debug)]
struct Calls {
    trouble: Option<Time>,
    next: Time,
}

impl Calls {
    fn new(trouble: Option<Time>, turn: &RingTurn<'_>) -> Self {
        let pace = turn.settings.repair_pace;
        let pause = trouble.map_or(Duration::MAX, |since| (turn.now - since) / 16);
        Self { trouble, next: turn.now + pause.clamp(pace * PAUSE_PACES.0, pace * PAUSE_PACES.1) }
    }

    fn is_due(calls: &mut Option<Self>, turn: &RingTurn<'_>) -> bool {
        let due = calls.as_mut().filter(|calls| calls.next <= turn.now);
        due.map(|calls| *calls = Self::new(calls.trouble, turn)).is_some()
    }
}

impl Search {
    pub fn new(start: Start) -> Self {
        let (seeds, knocks, missing, call_backs, earliest_find) = Default::default();
        Self {
            has_join_list: start == Start::Join,
            seeds,
            knocks,
            missing,
            call_backs,
            earliest_find,
        }
    }

    pub fn begin(&mut self, turn: &RingTurn<'_>) {
        self.knocks = Some(Calls::new(None, turn));
    }

    /// Knocks often for a while.
    pub fn hurry(&mut self, turn: &RingTurn<'_>) {
        self.knocks = self.has_join_list.then(|| Calls::new(Some(turn.now), turn));
    }

    pub fn note_seed(&mut self, id: NodeId) {
        if !self.seeds.contains(&id) {
            self.seeds.push_front(id);
            self.seeds.truncate(MEMORY);
        }
    }

    pub fn miss(&mut self, member: Contact, turn: &RingTurn<'_>) {
        self.forget(member.id);
        self.missing.push_front(member);
        self.missing.truncate(MEMORY);
        let calls = Calls::new(Some(turn.now), turn);
        let next = self.call_backs.map_or(calls.next, |earlier| earlier.next.min(calls.next));
        self.call_backs = Some(Calls { next, ..calls });
    }

    /// A member at a join address may come back under another id, and know of nobody.
    pub fn note_absence(&mut self, id: NodeId, turn: &RingTurn<'_>) {
        if self.seeds.contains(&id) {
            self.seeds.retain(|seed| *seed != id);
            self.hurry(turn);
        }
    }

    pub fn forget(&mut self, id: NodeId) {
        self.missing.retain(|member| member.id != id);
    }

    pub fn handle_timeout(&mut self, turn: &mut RingTurn<'_>) {
        if Calls::is_due(&mut self.knocks, turn) {
            turn.output.push(RingOutput::Knock);
        }
        if Calls::is_due(&mut self.call_backs, turn) {
            match self.missing.pop_front() {
                Some(member) => {
                    turn.output.push(RingOutput::CallBack(member));
                    self.missing.push_back(member);
                }
                None => self.call_backs = None,
            }
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        earliest([self.knocks, self.call_backs].map(|calls| Some(calls?.next)))
    }
}

impl Ring {
    pub fn handle_recovery(&mut self, peer: Contact, turn: &mut RingTurn<'_>) {
        if peer.is_member() && !self.is_leaving() {
            if self.search.missing.iter().any(|member| member.id == peer.id) {
                // It wins back its place in the table, and this node its own in the peer's.
                turn.send(peer, RingMessage::Meet(None));
            }
            self.search.forget(peer.id);
            self.merge_with(peer, turn);
        }
    }

    /// Sees to it that this node and a member that answers are on one ring.
    pub(super) fn merge_with(&mut self, member: Contact, turn: &mut RingTurn<'_>) {
        self.consider([member], turn);
        let is_neighbour =
            self.leaves.get(member.id).is_some() || self.greeted.contains_key(&member.id);
        // When a split heals, dozens answer at once, and would all say the same.
        if !is_neighbour && self.search.earliest_find.is_none_or(|at| at <= turn.now) {
            self.search.earliest_find = Some(turn.now + self.repair.find_pause(turn));
            turn.send(member, RingMessage::Find(Find::new(turn.me, false)));
        }
    }
}
