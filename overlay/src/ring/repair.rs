//! Mending the leaf set and the routing table after failures.
//!
//! Failures only note what is wanted. One round then sees to all of it, and rounds are paced, so
//! that a burst of failures does not bring a burst of repair that causes more.

use std::{collections::BTreeSet, time::Duration};

use rootcast_base::{Contact, NodeId, Rare, Time, earliest};

use super::{Ring, RingMessage, leaf_set::SIDE};
use crate::{Key, RingOutput, turn::RingTurn};

/// How often a short side is asked about, with growing pauses: neighbours need time to repair too.
const LEAF_ATTEMPTS: u32 = 4;

/// In repair paces: the least pause between two sweeps, what it grows to while failures keep coming,
/// and the pause between two steps of upkeep.
const SWEEP_PACES: u32 = 4;
const CHURN_SWEEP_PACES: u32 = 32;
const UPKEEP_PACES: u32 = 40;

/// The least pause between two sweeps on mere suspicion, in repair paces, and how many of a suspect's
/// neighbours are told.
const ALERT_PACES: u32 = 16;
const HEIRS: usize = 4;

#[derive(Debug)]
pub(super) struct Repair {
    next_round: Option<Time>,
    earliest_round: Time,
    earliest_sweep: Time,
    earliest_alert: Time,
    /// Until when a failure is taken for ordinary churn, and how many paces that was from the last.
    inured_until: Time,
    inured_paces: u32,
    leaf_attempts: u32,
    rows: BTreeSet<usize>,
    wants_sweep: bool,
    wants_adjacent: bool,
    wants_spares: bool,
    next_upkeep: Time,
    /// Counts steps of upkeep, to take leaves and rows in turn.
    upkeeps: usize,
}

impl Repair {
    pub fn new(now: Time) -> Self {
        Self {
            next_round: None,
            earliest_round: now,
            earliest_sweep: now,
            earliest_alert: now,
            inured_until: now,
            inured_paces: SWEEP_PACES / 2,
            leaf_attempts: 0,
            rows: BTreeSet::new(),
            wants_sweep: false,
            wants_adjacent: false,
            wants_spares: false,
            next_upkeep: now,
            upkeeps: 0,
        }
    }

    fn schedule(&mut self, at: Time) {
        self.next_round = earliest([self.next_round, Some(at.max(self.earliest_round))]);
    }

    pub fn want_leaves(&mut self, has_new_neighbour: bool, turn: &RingTurn<'_>) {
        self.leaf_attempts = LEAF_ATTEMPTS;
        self.wants_adjacent |= has_new_neighbour;
        self.schedule(turn.now);
    }

    pub fn want_row(&mut self, row: usize, turn: &RingTurn<'_>) {
        self.rows.insert(row);
        self.schedule(turn.now);
    }

    /// Has everyone checked that this node routes by.
    pub fn want_sweep(&mut self, turn: &RingTurn<'_>) {
        self.wants_sweep = true;
        self.schedule(turn.now.max(self.earliest_sweep));
    }

    pub fn want_adjacent(&mut self, turn: &RingTurn<'_>) {
        self.wants_adjacent = true;
        self.schedule(turn.now + turn.settings.repair_pace);
    }

    pub fn want_spares(&mut self, turn: &RingTurn<'_>) {
        self.wants_spares = true;
        self.schedule(turn.now);
    }

    pub fn postpone_upkeep(&mut self, turn: &RingTurn<'_>) {
        self.next_upkeep = turn.now + turn.settings.repair_pace * UPKEEP_PACES;
    }

    /// How long to wait before asking another returning member whether it is on this ring. Under
    /// steady churn they return all the time, and it is.
    pub fn find_pause(&self, turn: &RingTurn<'_>) -> Duration {
        turn.settings.repair_pace * if self.is_inured(turn) { CHURN_SWEEP_PACES } else { 1 }
    }

    fn is_inured(&self, turn: &RingTurn<'_>) -> bool {
        self.inured_paces == CHURN_SWEEP_PACES && turn.now < self.inured_until
    }

    pub fn next_round(&self) -> Option<Time> {
        self.next_round
    }

    pub fn deadline(&self) -> Option<Time> {
        earliest([self.next_round, Some(self.next_upkeep)])
    }
}

impl Ring {
    /// Failures come in groups, and orphans cannot afford to find each dead hop by itself. The dooms
    /// that follow a sweep are its own findings, and call for no other. Under steady churn sweeps
    /// would be most of the upkeep, so they thin out, unless the leaves show that it is worse.
    pub(super) fn suspect_others(&mut self, turn: &RingTurn<'_>) {
        let is_grave = self.lacks_many_leaves();
        let (repair, pace) = (&mut self.repair, turn.settings.repair_pace);
        if turn.now < repair.earliest_sweep || (turn.now < repair.inured_until && !is_grave) {
            return;
        }
        let is_steady = turn.now < repair.inured_until + pace * repair.inured_paces;
        repair.inured_paces =
            if is_steady { CHURN_SWEEP_PACES.min(repair.inured_paces * 2) } else { SWEEP_PACES };
        repair.inured_until = turn.now + pace * repair.inured_paces;
        repair.want_sweep(turn);
    }

    /// A member has fallen silent in mid-stream. If the search for other failures waited for its doom,
    /// the stream would stand still for two dooms in a row. The members that would take its keys may
    /// have only a quiet link to it, so they are told too, unless this `is_hearsay`.
    pub fn handle_suspicion(&mut self, id: NodeId, is_hearsay: bool, turn: &mut RingTurn<'_>) {
        if turn.now < self.repair.earliest_alert || self.repair.is_inured(turn) || !self.is_active()
        {
            return;
        }
        turn.rare.note(Rare::SweptOnSuspicion);
        self.repair.earliest_alert = turn.now + turn.settings.repair_pace * ALERT_PACES;
        let known = self.leaves.all().iter().copied().chain(self.table.all());
        turn.output.extend(known.map(RingOutput::Check));
        if !is_hearsay && self.leaves.get(id).is_some() {
            let mut heirs = Vec::from_iter(self.leaves.all().iter().filter(|leaf| leaf.id != id));
            heirs.sort_by_key(|leaf| Key::from(id).rank(leaf.id));
            heirs.iter().take(HEIRS).for_each(|heir| turn.send(**heir, RingMessage::Suspect(id)));
        }
    }

    fn lacks_many_leaves(&self) -> bool {
        self.leaves.all().len() <= SIDE * 3 / 2
    }

    pub(super) fn mend(&mut self, turn: &mut RingTurn<'_>) {
        if self.repair.next_round.take_if(|at| *at <= turn.now).is_some() {
            self.repair.earliest_round = turn.now + turn.settings.repair_pace;
            self.repair_round(turn);
        }
        if self.is_active() && self.repair.next_upkeep <= turn.now {
            self.upkeep(turn);
        }
    }

    fn repair_round(&mut self, turn: &mut RingTurn<'_>) {
        if self.repair.wants_sweep && self.repair.earliest_sweep <= turn.now {
            self.repair.wants_sweep = false;
            self.repair.earliest_sweep = turn.now + turn.settings.repair_pace * SWEEP_PACES;
            // Word of a lost leaf comes from its neighbours, unless those are lost too.
            let skips_leaves =
                self.repair.is_inured(turn) && self.is_active() && !self.lacks_many_leaves();
            let leaves = self.leaves.all().iter().copied().filter(|_| !skips_leaves);
            let known = leaves.chain(self.table.all());
            turn.output.extend(known.map(RingOutput::Check));
        } else if self.repair.wants_sweep {
            self.repair.want_sweep(turn);
        }
        if self.repair.leaf_attempts > 0 {
            self.refill_leaves(turn);
        }
        if std::mem::take(&mut self.repair.wants_adjacent) {
            self.leaves.adjacent().into_iter().flatten().for_each(|leaf| self.ask_leaf(leaf, turn));
        }
        for row in std::mem::take(&mut self.repair.rows) {
            self.ask_for_row(row, true, turn);
        }
        if std::mem::take(&mut self.repair.wants_spares) {
            for guest in self.guests.values() {
                turn.send(*guest, RingMessage::Spares(self.leaves.all().to_vec()));
            }
        }
    }

    fn refill_leaves(&mut self, turn: &mut RingTurn<'_>) {
        let short_sides = self.leaves.sides().into_iter().filter(|(count, _)| *count < SIDE);
        let mut is_short = false;
        for (count, farthest) in short_sides {
            is_short = true;
            farthest.into_iter().for_each(|leaf| self.ask_leaf(leaf, turn));
            // After a mass failure, the leaves that are left may know only each other.
            if count < SIDE / 2 {
                turn.rare.note(Rare::LeafSideLost);
                self.consider(turn.peers.acquaintances(), turn);
            }
        }
        self.repair.leaf_attempts = if is_short { self.repair.leaf_attempts - 1 } else { 0 };
        if self.repair.leaf_attempts > 0 {
            let paces = 1 << (LEAF_ATTEMPTS - self.repair.leaf_attempts);
            self.repair.schedule(turn.now + turn.settings.repair_pace * paces);
        }
    }

    fn ask_leaf(&mut self, leaf: Contact, turn: &mut RingTurn<'_>) {
        if !self.greeted.contains_key(&leaf.id) {
            self.greet(leaf, turn);
        }
    }

    /// The slow round that finds what no failure has pointed at: it compares leaf sets with one
    /// leaf, or one row of the table with one member, in turn.
    fn upkeep(&mut self, turn: &mut RingTurn<'_>) {
        self.repair.postpone_upkeep(turn);
        self.repair.upkeeps += 1;
        let step = self.repair.upkeeps / 2;
        if self.repair.upkeeps % 2 == 1 {
            if let Some(index) = step.checked_rem(self.leaves.all().len()) {
                self.greet(self.leaves.all()[index], turn);
            }
        } else if let Some(row) = step.checked_rem(self.table.depth()) {
            self.ask_for_row(row, true, turn);
        }
    }
}
