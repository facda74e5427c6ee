//! Finding the rest of the cluster again.
//!
//! Rings that have split do not merge by themselves. So a member keeps dialling its join addresses
//! and probing the members that it has lost, for ever and more and more slowly. A member that answers
//! is asked for this member's neighbours in its own ring, and greetings do the rest.

use std::{collections::VecDeque, time::Duration};

use rootcast_base::{Contact, NodeId, Time, earliest, invariant};

use super::{Ring, RingContext, RingMessage, RingOutput, StartMode, message::Find};

/// How many lost members, and how many members found at join addresses, are remembered.
const MAX_REMEMBERED: usize = 32;

/// The shortest and longest pause between two attempts, in repair paces.
const PAUSE_PACES: (u32, u32) = (2, 120);

#[derive(Debug, Default)]
pub(super) struct MergeSearch {
    has_join_list: bool,
    seeds: VecDeque<NodeId>,
    seed_dials: Option<RetrySchedule>,
    missing: VecDeque<Contact>,
    missing_probes: Option<RetrySchedule>,
    earliest_find: Option<Time>,
}

/// Retries whose pause grows with the time since the failure. So does the time to notice that a split
/// has healed.
#[derive(Clone, Copy, Debug)]
struct RetrySchedule {
    failed_at: Option<Time>,
    next: Time,
}

impl RetrySchedule {
    fn new(failed_at: Option<Time>, cx: &RingContext<'_>) -> Self {
        let pace = cx.settings.repair_pace;
        let pause = failed_at.map_or(Duration::MAX, |since| (cx.now - since) / 16);
        Self { failed_at, next: cx.now + pause.clamp(pace * PAUSE_PACES.0, pace * PAUSE_PACES.1) }
    }

    fn is_due(schedule: &mut Option<Self>, cx: &RingContext<'_>) -> bool {
        let due = schedule.as_mut().filter(|schedule| schedule.next <= cx.now);
        due.map(|schedule| *schedule = Self::new(schedule.failed_at, cx)).is_some()
    }
}

impl MergeSearch {
    pub fn new(start: StartMode) -> Self {
        Self { has_join_list: start == StartMode::Join, ..Self::default() }
    }

    pub fn begin(&mut self, cx: &RingContext<'_>) {
        self.seed_dials = Some(RetrySchedule::new(None, cx));
    }

    /// Dials the seeds often for a while.
    pub fn dial_seeds_often(&mut self, cx: &RingContext<'_>) {
        self.seed_dials = self.has_join_list.then(|| RetrySchedule::new(Some(cx.now), cx));
    }

    pub fn note_seed(&mut self, id: NodeId) {
        if !self.seeds.contains(&id) {
            self.seeds.push_front(id);
            self.seeds.truncate(MAX_REMEMBERED);
        }
    }

    pub fn note_missing(&mut self, member: Contact, cx: &RingContext<'_>) {
        self.forget(member.id);
        self.missing.push_front(member);
        self.missing.truncate(MAX_REMEMBERED);
        let schedule = RetrySchedule::new(Some(cx.now), cx);
        let next =
            self.missing_probes.map_or(schedule.next, |earlier| earlier.next.min(schedule.next));
        self.missing_probes = Some(RetrySchedule { next, ..schedule });
    }

    /// Dials the seeds often if the lost member was one. It may restart under another id, and know
    /// no peers.
    pub fn note_absence(&mut self, id: NodeId, cx: &RingContext<'_>) {
        if self.seeds.contains(&id) {
            self.seeds.retain(|seed| *seed != id);
            self.dial_seeds_often(cx);
        }
    }

    pub fn forget(&mut self, id: NodeId) {
        self.missing.retain(|member| member.id != id);
    }

    pub fn handle_timeout(&mut self, cx: &mut RingContext<'_>) {
        if RetrySchedule::is_due(&mut self.seed_dials, cx) {
            cx.output.push(RingOutput::DialSeeds);
        }
        if RetrySchedule::is_due(&mut self.missing_probes, cx) {
            match self.missing.pop_front() {
                Some(member) => {
                    cx.output.push(RingOutput::ProbeKilled(member));
                    self.missing.push_back(member);
                }
                None => self.missing_probes = None,
            }
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        earliest([self.seed_dials, self.missing_probes].map(|schedule| Some(schedule?.next)))
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        invariant!(self.seeds.len().max(self.missing.len()) <= MAX_REMEMBERED);
        invariant!(self.missing.is_empty() || self.missing_probes.is_some(), self.missing);
        Ok(())
    }
}

impl Ring {
    pub fn handle_recovery(&mut self, peer: Contact, cx: &mut RingContext<'_>) {
        if peer.is_member() && !self.is_leaving() {
            if self.search.missing.iter().any(|member| member.id == peer.id) {
                // This puts the peer back in this node's routing table, and this node in the peer's.
                cx.send(peer, RingMessage::TableProbe(None));
            }
            self.search.forget(peer.id);
            self.merge_with(peer, cx);
        }
    }

    /// Makes sure that this node and a member that answers are on one ring.
    pub(super) fn merge_with(&mut self, member: Contact, cx: &mut RingContext<'_>) {
        self.consider([member], cx);
        let is_neighbour =
            self.leaves.get(member.id).is_some() || self.greeted.contains_key(&member.id);
        // Finds are rate-limited. When a split heals, dozens of members answer at once, and all
        // would name the same neighbours.
        if !is_neighbour && self.search.earliest_find.is_none_or(|at| at <= cx.now) {
            self.search.earliest_find = Some(cx.now + self.repair.find_pause(cx));
            cx.send(member, RingMessage::Find(Find::new(cx.me, false)));
        }
    }
}
