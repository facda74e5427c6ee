//! The calls that wait for a tuple, in the order that they came, and the watches.
//!
//! A new tuple is shown to every reader that waits for it, and is set aside for the first taker. It is
//! taken only when that asks again, so none is ever lost to a client that has died while waiting.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use rootcast_clock::Instant;

use super::leases::{Holder, Leases};
use crate::{
    ChangeKind, Error,
    limits::{MAX_WAITERS, MAX_WAITING_BYTES, RENEWAL, past},
    store::{Row, Shelf},
    template::Wanted,
    wire::{Changed, Handle},
};

/// How long a tuple stays set aside: enough for a client whose bell did not ring.
const RESERVATION: Duration = RENEWAL.saturating_mul(2);

/// A shelf, and a place in its line.
type Turn = (Shelf, u64);
pub(super) type Watched = (Wanted, Vec<ChangeKind>);

pub(super) struct Waiters {
    turns: Leases<Turn>,
    /// Those that have been offered nothing.
    line: BTreeMap<Turn, Waiter>,
    offered: BTreeMap<Turn, (Waiter, Row, Instant)>,
    reserved: HashMap<(Shelf, i64), Handle>,
    last_turn: u64,
    /// Those that have read all, and are to be rung for the next change that they want.
    watches: Leases<(Shelf, Watched)>,
    bytes: usize,
    bells: Vec<Handle>,
}

struct Waiter {
    handle: Handle,
    wanted: Wanted,
    takes: bool,
}

/// How things stand for a call that may have waited.
pub(super) enum Standing {
    New,
    /// No match has come since it last looked.
    InLine,
    /// It is back in its place in the line, in case it finds this gone.
    Offered(Row),
}

pub(super) fn is_watched((wanted, kinds): &Watched, (id, before, after): &Changed) -> bool {
    kinds.contains(&ChangeKind::of(before, after))
        && before.iter().chain(after).any(|fields| wanted.matches(*id, fields))
}

impl Waiters {
    pub fn new(lease: Duration) -> Self {
        let (turns, watches) = (Leases::new(lease), Leases::new(lease));
        let (line, offered, reserved, last_turn, bytes, bells) = Default::default();
        Self { turns, line, offered, reserved, last_turn, watches, bytes, bells }
    }

    pub fn renew(&mut self, handle: Handle, shelf: Shelf) -> Standing {
        let Some(turn) = self.turns.renew(handle).copied().filter(|turn| turn.0 == shelf) else {
            return Standing::New;
        };
        let Some((waiter, row)) = self.withdraw_offer(turn) else { return Standing::InLine };
        self.line.insert(turn, waiter);
        Standing::Offered(row)
    }

    fn withdraw_offer(&mut self, turn: Turn) -> Option<(Waiter, Row)> {
        let (waiter, row, _) = self.offered.remove(&turn)?;
        if self.reserved.get(&(turn.0, row.id)) == Some(&waiter.handle) {
            self.reserved.remove(&(turn.0, row.id));
        }
        Some((waiter, row))
    }

    /// One that is in the line keeps its place.
    pub fn queue(
        &mut self,
        handle: Handle,
        holder: Holder,
        shelf: Shelf,
        wanted: Wanted,
        takes: bool,
    ) -> Result<(), Error> {
        if self.turns.get(handle).is_none() {
            self.charge(self.turns.len(), &wanted)?;
            self.last_turn += 1;
            self.turns.insert(handle, holder, (shelf, self.last_turn));
            self.line.insert((shelf, self.last_turn), Waiter { handle, wanted, takes });
        }
        Ok(())
    }

    fn charge(&mut self, count: usize, wanted: &Wanted) -> Result<(), Error> {
        if count >= MAX_WAITERS {
            return Err(past("the host's waiting calls, or its watches, would be", MAX_WAITERS));
        } else if self.bytes + wanted.size() > MAX_WAITING_BYTES {
            return Err(past("the templates that wait at the host would be", "64 MiB"));
        }
        self.bytes += wanted.size();
        Ok(())
    }

    /// Ends a wait or a watch, and returns the tuple that was set aside for it.
    pub fn remove(&mut self, handle: Handle) -> Option<(Shelf, i64)> {
        self.bytes -= self.watches.remove(handle).map_or(0, |(_, (wanted, _))| wanted.size());
        let turn = self.turns.remove(handle)?;
        let (waiter, row) = match self.withdraw_offer(turn) {
            Some((waiter, row)) => (waiter, Some(row)),
            None => (self.line.remove(&turn)?, None),
        };
        self.bytes -= waiter.wanted.size();
        row.filter(|_| waiter.takes).map(|row| (turn.0, row.id))
    }

    pub fn is_reserved(&self, shelf: Shelf, id: i64) -> bool {
        self.reserved.contains_key(&(shelf, id))
    }

    /// A tuple is new, has changed, or is free again.
    pub fn offer(&mut self, shelf: Shelf, row: &Row) {
        // An update does not take it from the waiter that it is set aside for.
        let holder = self.reserved.get(&(shelf, row.id)).and_then(|handle| self.turns.get(*handle));
        let holder = holder.and_then(|turn| self.offered.get(turn));
        let mut is_free = holder.is_none_or(|(it, ..)| !it.wanted.matches(row.id, &row.fields));
        if is_free {
            self.reserved.remove(&(shelf, row.id));
        }
        let is_for = |_: &Turn, waiter: &mut Waiter| {
            let is_for = (is_free || !waiter.takes) && waiter.wanted.matches(row.id, &row.fields);
            is_free &= !(is_for && waiter.takes);
            is_for
        };
        for (turn, waiter) in self.line.extract_if((shelf, 0)..=(shelf, u64::MAX), is_for) {
            self.bells.push(waiter.handle);
            self.reserved.extend(waiter.takes.then_some(((shelf, row.id), waiter.handle)));
            self.offered.insert(turn, (waiter, row.clone(), Instant::now() + RESERVATION));
        }
    }

    pub fn watch(
        &mut self,
        handle: Handle,
        holder: Holder,
        shelf: Shelf,
        watched: Watched,
    ) -> Result<(), Error> {
        if self.watches.renew(handle).is_none() {
            self.charge(self.watches.len(), &watched.0)?;
            self.watches.insert(handle, holder, (shelf, watched));
        }
        Ok(())
    }

    pub fn tell_watches(&mut self, shelf: Shelf, changed: &Changed) {
        let concerned =
            self.watches.iter().filter(|(_, it)| it.0 == shelf && is_watched(&it.1, changed));
        for handle in Vec::from_iter(concerned.map(|(handle, _)| handle)) {
            self.remove(handle);
            self.bells.push(handle);
        }
    }

    /// The waits and watches on a shelf that follow the latest version.
    pub fn following(&mut self, shelf: Shelf) -> Vec<Handle> {
        let waits = self.turns.following().filter(|(_, it)| it.0 == shelf).map(|it| it.0);
        let watches = self.watches.following().filter(|(_, it)| it.0 == shelf).map(|it| it.0);
        waits.chain(watches).collect()
    }

    /// Moves the waits and watches that follow the latest version to its copy. A wait keeps its
    /// place in line, and the tuple that is set aside for it.
    pub fn move_to_copy(&mut self, from: Shelf, to: Shelf) {
        for (handle, turn) in self.turns.following().filter(|(_, turn)| turn.0 == from) {
            let old = std::mem::replace(turn, (to, turn.1));
            if let Some(waiter) = self.line.remove(&old) {
                self.line.insert(*turn, waiter);
            } else if let Some(offer) = self.offered.remove(&old) {
                if self.reserved.get(&(from, offer.1.id)) == Some(&handle) {
                    self.reserved.remove(&(from, offer.1.id));
                    self.reserved.insert((to, offer.1.id), handle);
                }
                self.offered.insert(*turn, offer);
            }
        }
        self.watches.following().filter(|(_, it)| it.0 == from).for_each(|(_, it)| it.0 = to);
    }

    pub fn reserved_ids(&self, shelf: Shelf) -> impl Iterator<Item = i64> {
        self.reserved.keys().filter(move |key| key.0 == shelf).map(|key| key.1)
    }

    pub fn held_by(&self, user: &str) -> impl Iterator<Item = Handle> {
        self.turns.held_by(user).chain(self.watches.held_by(user))
    }

    /// Has its client ask again at once.
    pub fn ring(&mut self, handle: Handle) {
        self.bells.push(handle);
    }

    /// Those that were silent for their lease, or did not come for what was set aside.
    pub fn lapsed(&self, by: Instant) -> impl Iterator<Item = Handle> {
        let absent =
            self.offered.values().filter(move |(waiter, _, until)| waiter.takes && *until < by);
        absent
            .map(|(waiter, ..)| waiter.handle)
            .chain(self.turns.lapsed(by))
            .chain(self.watches.lapsed(by))
    }

    pub fn take_bells(&mut self) -> Vec<Handle> {
        std::mem::take(&mut self.bells)
    }
}
