//! Keeping the routing table full, and its entries near.
//!
//! A member asks its nearest peers for better entries, since what is near them is near it. It says
//! for each slot what would be better, and measures what it is told of. Where all round trips are
//! alike nothing could be, and nothing is asked.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use rootcast_base::{Contact, NodeId, Time};

use super::{
    Ring, RingMessage,
    message::{Nearness, RowQuery},
    table::COLUMNS,
};
use crate::turn::RingTurn;

/// How many of the nearest peers are asked in turn.
const ADVISERS: usize = 6;

/// How many rounds follow a join, and how many follow a gain.
const FIRST_ROUNDS: u32 = 6;
const ROUNDS_PER_GAIN: u32 = 2;

/// The pause between two rounds after the first ones, in repair paces.
const TUNING_PACES: u32 = 4;

/// A gain smaller than this is noise, on any network.
const LEAST_GAIN: Duration = Duration::from_millis(1);

const MAX_VISITORS: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Tuning {
    next_round: Option<Time>,
    rounds_left: u32,
    rounds_done: u32,
    /// Counts requests, to take advisers in turn.
    requests: usize,
    /// Members that have introduced themselves, and whose round trip is not known yet.
    visitors: VecDeque<NodeId>,
}

impl Tuning {
    pub fn deadline(&self) -> Option<Time> {
        self.next_round
    }

    fn want(&mut self, rounds: u32, turn: &RingTurn<'_>) {
        let paces = if self.rounds_done < FIRST_ROUNDS { 1 } else { TUNING_PACES };
        self.rounds_left = self.rounds_left.max(rounds);
        let next = (self.rounds_left > 0).then(|| turn.now + turn.settings.repair_pace * paces);
        self.next_round = self.next_round.or(next);
    }
}

/// The round trip below which a member is clearly nearer than one at this.
fn clearly_below(round_trip: Duration) -> Duration {
    (round_trip * 3 / 4).saturating_sub(LEAST_GAIN)
}

impl Ring {
    /// A joiner fills its table, and enters others' tables, by meeting those on its way in.
    pub(super) fn introduce(&mut self, members: Vec<Contact>, turn: &mut RingTurn<'_>) {
        let mut met = BTreeSet::from_iter(self.leaves.all().iter().map(|leaf| leaf.id));
        met.insert(self.me);
        for member in members {
            if member.is_member() && met.insert(member.id) {
                turn.send(member, RingMessage::Meet(None));
            }
        }
        self.tuning.want(FIRST_ROUNDS, turn);
    }

    pub(super) fn tune(&mut self, turn: &mut RingTurn<'_>) {
        if self.tuning.next_round.take_if(|at| *at <= turn.now).is_some() {
            let fills_holes = self.tuning.rounds_done == 0;
            (0..self.table.depth()).for_each(|row| self.ask_for_row(row, fills_holes, turn));
            self.tuning.rounds_done = self.tuning.rounds_done.saturating_add(1);
            self.tuning.rounds_left -= 1;
            self.tuning.want(0, turn);
        }
    }

    /// Asks a member whose id agrees with ours that far, and so has a row of the same kind.
    pub(super) fn ask_for_row(&mut self, row: usize, fills_holes: bool, turn: &mut RingTurn<'_>) {
        let round_trip = |member: Contact| turn.peers.round_trip(member.id);
        let members = (row..self.table.depth()).flat_map(|row| self.table.row(row));
        let mut advisers = Vec::from_iter(members.map(|member| (round_trip(member), member)));
        advisers.sort_by_key(|(round_trip, _)| round_trip.unwrap_or(Duration::MAX));
        advisers.truncate(ADVISERS);
        let turn_of = self.tuning.requests / self.table.depth().max(1);
        self.tuning.requests += 1;
        let Some(index) = turn_of.checked_rem(advisers.len()) else { return };
        let (distance, adviser) = advisers[index];

        let columns = self.table.slots(row).filter_map(|(column, held)| match held {
            None => fills_holes.then_some((column, Nearness::Any)),
            Some(held) => {
                let limit = clearly_below(round_trip(held)?);
                let micros = limit.as_micros().try_into().unwrap_or(u32::MAX);
                (distance? < limit).then_some((column, Nearness::Within(micros)))
            }
        });
        let query = RowQuery { row: row as u8, columns: columns.collect() };
        if !query.columns.is_empty() {
            turn.send(adviser, RingMessage::Meet(Some(query)));
        }
    }

    fn grant(&self, query: RowQuery, turn: &RingTurn<'_>) -> Vec<Contact> {
        let granted = query.columns.into_iter().filter_map(|(column, nearness)| {
            let member = self.table.get(query.row.into(), column.into())?;
            let is_near = match nearness {
                Nearness::Any => true,
                Nearness::Within(micros) => {
                    turn.peers.round_trip(member.id)?.as_micros() < micros.into()
                }
            };
            is_near.then_some(member)
        });
        granted.collect()
    }

    pub(super) fn handle_meet(
        &mut self,
        from: Contact,
        query: Option<RowQuery>,
        turn: &mut RingTurn<'_>,
    ) {
        let granted = query.map(|query| self.grant(query, turn)).unwrap_or_default();
        turn.send(from, RingMessage::Met(granted));
        if turn.peers.round_trip(from.id).is_none() {
            self.tuning.visitors.push_front(from.id);
            self.tuning.visitors.truncate(MAX_VISITORS);
        }
        self.take_in(from, turn);
    }

    pub(super) fn handle_met(
        &mut self,
        from: Contact,
        granted: Vec<Contact>,
        turn: &mut RingTurn<'_>,
    ) {
        self.take_in(from, turn);
        for member in granted.into_iter().take(COLUMNS) {
            let is_unknown = self.table.towards(member.id.into()).is_none()
                || turn.peers.round_trip(member.id).is_none();
            if is_unknown
                && member.id != self.me
                && member.is_member()
                && turn.peers.is_usable(member.id)
            {
                turn.send(member, RingMessage::Meet(None));
            }
        }
    }

    /// The round trip to a peer has been measured for the first time.
    pub fn handle_measurement(&mut self, peer: Contact, turn: &mut RingTurn<'_>) {
        let visitor = self.tuning.visitors.iter().position(|id| *id == peer.id);
        if visitor.and_then(|index| self.tuning.visitors.remove(index)).is_some()
            && !self.is_leaving()
        {
            self.take_in(peer, turn);
        }
    }

    pub(super) fn forget_visitor(&mut self, id: NodeId) {
        self.tuning.visitors.retain(|visitor| *visitor != id);
    }

    /// Gives a member that has just been heard from whatever place it has earned.
    fn take_in(&mut self, member: Contact, turn: &mut RingTurn<'_>) {
        let round_trip = |member: Contact| turn.peers.round_trip(member.id);
        let replaced = self.table.offer(member, turn.peers).and_then(round_trip);
        if replaced.zip(round_trip(member)).is_some_and(|(old, new)| new < clearly_below(old)) {
            self.tuning.want(ROUNDS_PER_GAIN, turn);
        }
        self.consider([member], turn);
    }
}
