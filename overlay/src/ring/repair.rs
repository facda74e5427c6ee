//! Repairing the leaf set and the routing table after failures.
//!
//! A failure only notes which repairs are needed. One round then does them all. Rounds are paced, so
//! that a burst of failures does not bring a burst of repair that causes more failures.

use std::{collections::BTreeSet, time::Duration};

use rootcast_base::{Contact, NodeId, Rare, Time, earliest, invariant};

use super::{Ring, RingContext, RingMessage, RingOutput, leaf_set::SIDE};
use crate::Key;

/// How often leaves are requested for a side that has too few. The pauses grow, because neighbours
/// need time to repair too.
const LEAF_ATTEMPTS: u32 = 4;

/// In repair paces: the least pause between two sweeps, what it grows to while failures keep coming,
/// and the pause between two steps of upkeep.
const SWEEP_PACES: u32 = 4;
const CHURN_SWEEP_PACES: u32 = 32;
const UPKEEP_PACES: u32 = 40;

/// The least pause between two sweeps on mere suspicion, in repair paces, and how many of a suspect's
/// neighbours are told.
const SUSPICION_PACES: u32 = 16;
const SUCCESSORS: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Repair {
    next_round: Option<Time>,
    earliest_round: Time,
    earliest_sweep: Time,
    earliest_suspicion: Time,
    /// Until then a failure counts as ordinary churn and starts no sweep. `churn_paces` is the
    /// length of that period, which doubles while failures keep coming.
    churn_until: Time,
    churn_paces: u32,
    leaf_attempts: u32,
    rows: BTreeSet<usize>,
    wants_sweep: bool,
    wants_adjacent: bool,
    wants_fallback_update: bool,
    next_upkeep: Time,
    /// Counts steps of upkeep, to take leaves and rows in turn.
    upkeeps: usize,
}

impl Repair {
    pub fn new(now: Time) -> Self {
        Self {
            earliest_round: now,
            earliest_sweep: now,
            earliest_suspicion: now,
            churn_until: now,
            churn_paces: SWEEP_PACES / 2,
            next_upkeep: now,
            ..Self::default()
        }
    }

    fn schedule(&mut self, at: Time) {
        self.next_round = earliest([self.next_round, Some(at.max(self.earliest_round))]);
    }

    pub fn want_leaves(&mut self, has_new_neighbour: bool, cx: &RingContext<'_>) {
        self.leaf_attempts = LEAF_ATTEMPTS;
        self.wants_adjacent |= has_new_neighbour;
        self.schedule(cx.now);
    }

    pub fn want_row(&mut self, row: usize, cx: &RingContext<'_>) {
        self.rows.insert(row);
        self.schedule(cx.now);
    }

    /// Schedules a sweep: a check of every member that this node routes by.
    pub fn want_sweep(&mut self, cx: &RingContext<'_>) {
        self.wants_sweep = true;
        self.schedule(cx.now.max(self.earliest_sweep));
    }

    pub fn want_adjacent(&mut self, cx: &RingContext<'_>) {
        self.wants_adjacent = true;
        self.schedule(cx.now + cx.settings.repair_pace);
    }

    pub fn want_fallback_update(&mut self, cx: &RingContext<'_>) {
        self.wants_fallback_update = true;
        self.schedule(cx.now);
    }

    pub fn postpone_upkeep(&mut self, cx: &RingContext<'_>) {
        self.next_upkeep = cx.now + cx.settings.repair_pace * UPKEEP_PACES;
    }

    /// How long to wait before asking another returning member whether it is on this ring. Under
    /// steady churn, members return all the time and are on this ring, so the pause is longer.
    pub fn find_pause(&self, cx: &RingContext<'_>) -> Duration {
        cx.settings.repair_pace * if self.is_under_churn(cx) { CHURN_SWEEP_PACES } else { 1 }
    }

    fn is_under_churn(&self, cx: &RingContext<'_>) -> bool {
        self.churn_paces == CHURN_SWEEP_PACES && cx.now < self.churn_until
    }

    pub fn next_round(&self) -> Option<Time> {
        self.next_round
    }

    pub fn deadline(&self) -> Option<Time> {
        earliest([self.next_round, Some(self.next_upkeep)])
    }

    /// Checks that a round is scheduled while any repair is wanted.
    pub fn check_invariants(&self) -> Result<(), String> {
        let is_wanted = self.wants_sweep
            || self.wants_adjacent
            || self.wants_fallback_update
            || self.leaf_attempts > 0
            || !self.rows.is_empty();
        invariant!(!is_wanted || self.next_round.is_some(), self);
        Ok(())
    }
}

impl Ring {
    /// Schedules a sweep, because failures come in groups and orphans cannot afford to find each dead
    /// hop in turn. Dooms that follow a sweep are its own results, and start no other. Under steady
    /// churn sweeps would be most of the upkeep, so they become rarer, unless many leaves are
    /// missing.
    pub(super) fn suspect_others(&mut self, cx: &RingContext<'_>) {
        let is_severe = self.lacks_many_leaves();
        let (repair, pace) = (&mut self.repair, cx.settings.repair_pace);
        if cx.now < repair.earliest_sweep || (cx.now < repair.churn_until && !is_severe) {
            return;
        }
        let is_steady = cx.now < repair.churn_until + pace * repair.churn_paces;
        repair.churn_paces =
            if is_steady { CHURN_SWEEP_PACES.min(repair.churn_paces * 2) } else { SWEEP_PACES };
        repair.churn_until = cx.now + pace * repair.churn_paces;
        repair.want_sweep(cx);
    }

    /// Checks all routes at once, because a member has stopped answering while payload was passing.
    /// If the search for further failures waited for its doom, the flow would stop for two doom
    /// times in a row.
    ///
    /// The members that would take over its keys may have only an idle link to it. So they are told
    /// too, unless this report `is_second_hand`.
    pub fn handle_overdue(&mut self, id: NodeId, is_second_hand: bool, cx: &mut RingContext<'_>) {
        if cx.now < self.repair.earliest_suspicion
            || self.repair.is_under_churn(cx)
            || !self.is_active()
        {
            return;
        }
        cx.rare.note(Rare::SweptOnSuspicion);
        self.repair.earliest_suspicion = cx.now + cx.settings.repair_pace * SUSPICION_PACES;
        cx.output.extend(self.known().map(RingOutput::Check));
        if !is_second_hand && self.leaves.get(id).is_some() {
            let mut successors =
                Vec::from_iter(self.leaves.all().iter().filter(|leaf| leaf.id != id));
            successors.sort_by_key(|leaf| Key::from(id).rank(leaf.id));
            successors
                .iter()
                .take(SUCCESSORS)
                .for_each(|successor| cx.send(**successor, RingMessage::Overdue(id)));
        }
    }

    fn lacks_many_leaves(&self) -> bool {
        self.leaves.all().len() <= SIDE * 3 / 2
    }

    pub(super) fn run_repairs(&mut self, cx: &mut RingContext<'_>) {
        if self.repair.next_round.take_if(|at| *at <= cx.now).is_some() {
            self.repair.earliest_round = cx.now + cx.settings.repair_pace;
            self.repair_round(cx);
        }
        if self.is_active() && self.repair.next_upkeep <= cx.now {
            self.upkeep(cx);
        }
    }

    fn repair_round(&mut self, cx: &mut RingContext<'_>) {
        if self.repair.wants_sweep && self.repair.earliest_sweep <= cx.now {
            self.repair.wants_sweep = false;
            self.repair.earliest_sweep = cx.now + cx.settings.repair_pace * SWEEP_PACES;
            // A lost leaf is reported by its neighbours, unless those are lost too.
            let skips_leaves =
                self.repair.is_under_churn(cx) && self.is_active() && !self.lacks_many_leaves();
            let leaves = self.leaves.all().iter().copied().filter(|_| !skips_leaves);
            let known = leaves.chain(self.table.all());
            cx.output.extend(known.map(RingOutput::Check));
        } else if self.repair.wants_sweep {
            self.repair.want_sweep(cx);
        }
        if self.repair.leaf_attempts > 0 {
            self.refill_leaves(cx);
        }
        if std::mem::take(&mut self.repair.wants_adjacent) {
            self.leaves.adjacent().into_iter().flatten().for_each(|leaf| self.ask_leaf(leaf, cx));
        }
        for row in std::mem::take(&mut self.repair.rows) {
            self.ask_for_row(row, true, cx);
        }
        if std::mem::take(&mut self.repair.wants_fallback_update) {
            for guest in self.guests.values() {
                cx.send(*guest, RingMessage::FallbackPeers(self.leaves.all().to_vec()));
            }
        }
    }

    fn refill_leaves(&mut self, cx: &mut RingContext<'_>) {
        let short_sides = self.leaves.sides().into_iter().filter(|(count, _)| *count < SIDE);
        let mut is_short = false;
        for (count, farthest) in short_sides {
            is_short = true;
            farthest.into_iter().for_each(|leaf| self.ask_leaf(leaf, cx));
            // After a mass failure, the leaves that are left may know only each other.
            if count < SIDE / 2 {
                cx.rare.note(Rare::LeafSideLost);
                self.consider(cx.peers.usable_contacts(), cx);
            }
        }
        self.repair.leaf_attempts = if is_short { self.repair.leaf_attempts - 1 } else { 0 };
        if self.repair.leaf_attempts > 0 {
            let paces = 1 << (LEAF_ATTEMPTS - self.repair.leaf_attempts);
            self.repair.schedule(cx.now + cx.settings.repair_pace * paces);
        }
    }

    fn ask_leaf(&mut self, leaf: Contact, cx: &mut RingContext<'_>) {
        if !self.greeted.contains_key(&leaf.id) {
            self.greet(leaf, cx);
        }
    }

    /// The periodic step that finds faults which no failure has revealed. In turn, it compares leaf
    /// sets with one leaf, or one row of the routing table with one member.
    fn upkeep(&mut self, cx: &mut RingContext<'_>) {
        self.repair.postpone_upkeep(cx);
        self.repair.upkeeps += 1;
        let step = self.repair.upkeeps / 2;
        if self.repair.upkeeps % 2 == 1 {
            if let Some(index) = step.checked_rem(self.leaves.all().len()) {
                self.greet(self.leaves.all()[index], cx);
            }
        } else if let Some(row) = step.checked_rem(self.table.depth()) {
            self.ask_for_row(row, true, cx);
        }
    }
}
