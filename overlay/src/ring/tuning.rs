//! Keeping the routing table full, and its entries near.
//!
//! A member asks its nearest peers for better entries, since what is near them is near it. It says
//! for each slot what round trip would be better, and measures the members that it is told of. Where
//! all round trips are alike, no entry could be better, and nothing is asked.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use rootcast_base::{Contact, NodeId, Time, invariant, invariant_eq};

use super::{
    Ring, RingContext, RingMessage,
    message::{Proximity, RowQuery},
    table::COLUMNS,
};

/// How many of the nearest peers are asked in turn.
const PEERS_ASKED: usize = 6;

/// How many rounds follow a join, and how many follow a gain.
const FIRST_ROUNDS: u32 = 6;
const ROUNDS_PER_GAIN: u32 = 2;

/// The pause between two rounds after the first ones, in repair paces.
const TUNING_PACES: u32 = 4;

/// A gain smaller than this is noise, on any network.
const LEAST_GAIN: Duration = Duration::from_millis(1);

const MAX_UNMEASURED: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Tuning {
    next_round: Option<Time>,
    rounds_left: u32,
    rounds_done: u32,
    /// Counts requests, to ask the nearest peers in turn.
    requests: usize,
    /// Members that have introduced themselves, and whose round trip is not known yet.
    unmeasured: VecDeque<NodeId>,
}

impl Tuning {
    pub fn deadline(&self) -> Option<Time> {
        self.next_round
    }

    fn want(&mut self, rounds: u32, cx: &RingContext<'_>) {
        let paces = if self.rounds_done < FIRST_ROUNDS { 1 } else { TUNING_PACES };
        self.rounds_left = self.rounds_left.max(rounds);
        let next = (self.rounds_left > 0).then(|| cx.now + cx.settings.repair_pace * paces);
        self.next_round = self.next_round.or(next);
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        invariant_eq!(self.next_round.is_some(), self.rounds_left > 0);
        invariant!(self.unmeasured.len() <= MAX_UNMEASURED);
        Ok(())
    }
}

/// The round trip below which a member is clearly nearer than one at `round_trip`.
fn clearly_below(round_trip: Duration) -> Duration {
    (round_trip * 3 / 4).saturating_sub(LEAST_GAIN)
}

impl Ring {
    /// A joiner fills its table, and enters others' tables, by probing the members that its `Find`
    /// collected.
    pub(super) fn introduce(&mut self, members: Vec<Contact>, cx: &mut RingContext<'_>) {
        let mut probed = BTreeSet::from_iter(self.leaves.all().iter().map(|leaf| leaf.id));
        probed.insert(self.me);
        for member in members {
            if member.is_member() && probed.insert(member.id) {
                cx.send(member, RingMessage::TableProbe(None));
            }
        }
        self.tuning.want(FIRST_ROUNDS, cx);
    }

    pub(super) fn tune(&mut self, cx: &mut RingContext<'_>) {
        if self.tuning.next_round.take_if(|at| *at <= cx.now).is_some() {
            let fills_holes = self.tuning.rounds_done == 0;
            (0..self.table.depth()).for_each(|row| self.ask_for_row(row, fills_holes, cx));
            self.tuning.rounds_done = self.tuning.rounds_done.saturating_add(1);
            self.tuning.rounds_left -= 1;
            self.tuning.want(0, cx);
        }
    }

    /// Asks for better entries for a row. The member that is asked shares at least `row` digits
    /// with this node, so its entries fit the same slots.
    pub(super) fn ask_for_row(&mut self, row: usize, fills_holes: bool, cx: &mut RingContext<'_>) {
        let round_trip = |member: Contact| cx.peers.round_trip(member.id);
        let members = (row..self.table.depth()).flat_map(|row| self.table.row(row));
        let mut nearest = Vec::from_iter(members.map(|member| (round_trip(member), member)));
        nearest.sort_by_key(|(round_trip, _)| round_trip.unwrap_or(Duration::MAX));
        nearest.truncate(PEERS_ASKED);
        let rotation = self.tuning.requests / self.table.depth().max(1);
        self.tuning.requests += 1;
        let Some(index) = rotation.checked_rem(nearest.len()) else { return };
        let (distance, asked) = nearest[index];

        let columns = self.table.slots(row).filter_map(|(column, held)| match held {
            None => fills_holes.then_some((column, Proximity::Any)),
            Some(held) => {
                let limit = clearly_below(round_trip(held)?);
                let micros = limit.as_micros().try_into().unwrap_or(u32::MAX);
                (distance? < limit).then_some((column, Proximity::Within(micros)))
            }
        });
        let query = RowQuery { row: row as u8, columns: columns.collect() };
        if !query.columns.is_empty() {
            cx.send(asked, RingMessage::TableProbe(Some(query)));
        }
    }

    fn select_entries(&self, query: RowQuery, cx: &RingContext<'_>) -> Vec<Contact> {
        let entries = query.columns.into_iter().filter_map(|(column, proximity)| {
            let member = self.table.get(query.row.into(), column.into())?;
            let is_near = match proximity {
                Proximity::Any => true,
                Proximity::Within(micros) => {
                    cx.peers.round_trip(member.id)?.as_micros() < micros.into()
                }
            };
            is_near.then_some(member)
        });
        entries.collect()
    }

    pub(super) fn handle_table_probe(
        &mut self,
        from: Contact,
        query: Option<RowQuery>,
        cx: &mut RingContext<'_>,
    ) {
        let entries = query.map(|query| self.select_entries(query, cx)).unwrap_or_default();
        cx.send(from, RingMessage::TableReply(entries));
        if cx.peers.round_trip(from.id).is_none() {
            self.tuning.unmeasured.push_front(from.id);
            self.tuning.unmeasured.truncate(MAX_UNMEASURED);
        }
        self.offer_member(from, cx);
    }

    pub(super) fn handle_table_reply(
        &mut self,
        from: Contact,
        entries: Vec<Contact>,
        cx: &mut RingContext<'_>,
    ) {
        self.offer_member(from, cx);
        for member in entries.into_iter().take(COLUMNS) {
            let is_unknown = self.table.towards(member.id.into()).is_none()
                || cx.peers.round_trip(member.id).is_none();
            if is_unknown
                && member.id != self.me
                && member.is_member()
                && cx.peers.is_usable(member.id)
            {
                cx.send(member, RingMessage::TableProbe(None));
            }
        }
    }

    /// The round trip to a peer has been measured for the first time.
    pub fn handle_measurement(&mut self, peer: Contact, cx: &mut RingContext<'_>) {
        let pending = self.tuning.unmeasured.iter().position(|id| *id == peer.id);
        if pending.and_then(|index| self.tuning.unmeasured.remove(index)).is_some()
            && !self.is_leaving()
        {
            self.offer_member(peer, cx);
        }
    }

    pub(super) fn forget_unmeasured(&mut self, id: NodeId) {
        self.tuning.unmeasured.retain(|pending| *pending != id);
    }

    /// Offers a member that has just been heard from to the routing table and to the leaf set.
    fn offer_member(&mut self, member: Contact, cx: &mut RingContext<'_>) {
        let round_trip = |member: Contact| cx.peers.round_trip(member.id);
        let replaced = self.table.offer(member, cx.peers).and_then(round_trip);
        if replaced.zip(round_trip(member)).is_some_and(|(old, new)| new < clearly_below(old)) {
            self.tuning.want(ROUNDS_PER_GAIN, cx);
        }
        self.consider([member], cx);
    }
}
