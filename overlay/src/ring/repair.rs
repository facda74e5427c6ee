//! Keeping the leaf set and the routing table full, and the table near.
//!
//! Failures only note what is wanted. One round then sees to all of it, and rounds are paced, so
//! that a burst of failures does not bring a burst of repair that causes more.

use std::collections::BTreeSet;

use rootcast_base::{Contact, Rare, Time, earliest};

use super::{Ring, RingMessage, leaf_set::SIDE};
use crate::{RingOutput, turn::RingTurn};

/// How often a short side is asked about, with growing pauses: neighbours need time to repair too.
const LEAF_ATTEMPTS: u32 = 4;

/// In repair paces: the pause between two sweeps, and between two steps of upkeep.
const SWEEP_PACES: u32 = 4;
const UPKEEP_PACES: u32 = 40;

/// How many members one step of upkeep measures in the hope that they are nearer.
const MEASUREMENTS: usize = 4;

#[derive(Debug)]
pub(super) struct Repair {
    next_round: Option<Time>,
    earliest_round: Time,
    earliest_sweep: Time,
    leaf_attempts: u32,
    rows: BTreeSet<usize>,
    wants_sweep: bool,
    wants_adjacent: bool,
    wants_spares: bool,
    next_upkeep: Time,
    /// Counts steps of upkeep and requests for rows, to take leaves and entries in turn.
    upkeeps: usize,
    requests: usize,
    measurements: usize,
}

impl Repair {
    pub fn new(now: Time) -> Self {
        Self {
            next_round: None,
            earliest_round: now,
            earliest_sweep: now,
            leaf_attempts: 0,
            rows: BTreeSet::new(),
            wants_sweep: false,
            wants_adjacent: false,
            wants_spares: false,
            next_upkeep: now,
            upkeeps: 0,
            requests: 0,
            measurements: 0,
        }
    }

    fn schedule(&mut self, at: Time) {
        self.next_round = earliest([self.next_round, Some(at.max(self.earliest_round))]);
    }

    pub fn want_leaves(&mut self, turn: &RingTurn<'_>) {
        (self.leaf_attempts, self.wants_adjacent) = (LEAF_ATTEMPTS, true);
        self.schedule(turn.now);
    }

    pub fn want_row(&mut self, row: usize, turn: &RingTurn<'_>) {
        self.rows.insert(row);
        self.schedule(turn.now);
    }

    /// Failures come in groups, and orphans cannot afford to find each dead hop by itself. The dooms
    /// that follow a sweep are its own findings, and call for no other.
    pub fn suspect_others(&mut self, turn: &RingTurn<'_>) {
        if self.earliest_sweep <= turn.now {
            self.want_sweep(turn);
        }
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

    pub fn next_round(&self) -> Option<Time> {
        self.next_round
    }

    pub fn deadline(&self) -> Option<Time> {
        earliest([self.next_round, Some(self.next_upkeep)])
    }
}

impl Ring {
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
            let known = self.leaves.all().iter().copied().chain(self.table.all());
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
            self.ask_for_row(row, turn);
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

    /// Asks a member whose ids agree with ours that far, and so has a row of the same kind.
    fn ask_for_row(&mut self, row: usize, turn: &mut RingTurn<'_>) {
        let peers = Vec::from_iter((row..self.table.depth()).flat_map(|row| self.table.row(row)));
        self.repair.requests += 1;
        if let Some(index) = self.repair.requests.checked_rem(peers.len()) {
            turn.send(peers[index], RingMessage::Meet { row: Some(row as u8) });
        }
    }

    /// The slow round that finds what no failure has pointed at: it compares leaf sets with one
    /// leaf, or one row of the table with one member, in turn.
    fn upkeep(&mut self, turn: &mut RingTurn<'_>) {
        self.repair.next_upkeep = turn.now + turn.settings.repair_pace * UPKEEP_PACES;
        self.repair.upkeeps += 1;
        let step = self.repair.upkeeps / 2;
        if self.repair.upkeeps % 2 == 1 {
            if let Some(index) = step.checked_rem(self.leaves.all().len()) {
                self.greet(self.leaves.all()[index], turn);
            }
        } else if let Some(row) = step.checked_rem(self.table.depth()) {
            self.repair.measurements = MEASUREMENTS;
            self.ask_for_row(row, turn);
        }
    }

    /// A joiner fills its table, and enters others' tables, by meeting those on its way in.
    pub(super) fn introduce(&mut self, members: Vec<Contact>, turn: &mut RingTurn<'_>) {
        self.repair.next_upkeep = turn.now + turn.settings.repair_pace * UPKEEP_PACES;
        let mut met = BTreeSet::from([self.me]);
        for member in self.leaves.all().iter().copied().chain(members) {
            if member.is_member() && met.insert(member.id) {
                turn.send(member, RingMessage::Meet { row: None });
            }
        }
    }

    pub(super) fn handle_meet(&mut self, from: Contact, row: Option<u8>, turn: &mut RingTurn<'_>) {
        let row = row.into_iter().flat_map(|row| self.table.row(row.into()));
        turn.send(from, RingMessage::Met(row.collect()));
        self.handle_met(from, Vec::new(), turn);
    }

    pub(super) fn handle_met(&mut self, from: Contact, row: Vec<Contact>, turn: &mut RingTurn<'_>) {
        self.table.offer(from, turn.peers);
        self.consider([from], turn);
        for member in row.into_iter().take(2 * SIDE) {
            if member.id == self.me || !member.is_member() || !turn.peers.is_usable(member.id) {
                continue;
            }
            if self.table.towards(member.id.into()).is_some() {
                if self.repair.measurements == 0 || turn.peers.round_trip(member.id).is_some() {
                    continue;
                }
                self.repair.measurements -= 1;
            }
            turn.send(member, RingMessage::Meet { row: None });
        }
    }
}
