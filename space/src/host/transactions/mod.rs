//! Open transactions. Each keeps its changes in memory until it commits, and locks the stored tuples
//! that they are to. Nobody waits for a lock: readers see the stored tuple, and takers pass it by.

mod prepared;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use rootcast_clock::Instant;

use super::{
    activity::Deed,
    leases::{Holder, Leases},
    state::State,
    tuples::Place,
};
use crate::{
    Error, ErrorKind,
    limits::{MAX_PENDING_BYTES, MAX_TRANSACTIONS, OVERHEAD, past},
    store::{Change, Outcome, Row, Shelf},
    wire::{Answer, Handle, Stamp},
};

/// What a change costs beside its fields.
const ENTRY: usize = 4 * OVERHEAD;
/// How many of a transaction's calls show as activity.
const MAX_DEEDS: usize = 16;

pub(super) struct Transactions {
    open: Leases<Transaction>,
    locks: HashMap<(Shelf, i64), Handle>,
    /// The furthest place that a page of each shelf has reached.
    paged: HashMap<Shelf, i64>,
    /// The prepared transactions that have changed or ended in this batch.
    unsaved: BTreeSet<Handle>,
    bytes: usize,
}

struct Transaction {
    shelf: Shelf,
    /// What each tuple is to become. One that is not locked is new.
    changes: BTreeMap<i64, Option<Row>>,
    /// What it had written or updated and then removed, for a release to bring back.
    removed: BTreeMap<i64, Row>,
    answers: BTreeMap<u64, Vec<u8>>,
    floor: u64,
    deeds: Vec<Deed>,
    bytes: usize,
    is_prepared: bool,
}

fn aborted() -> Error {
    ErrorKind::Aborted.because(
        "the transaction is over: it was committed or aborted, its client was silent, its user \
         or its version was replaced, or the host restarted or failed",
    )
}

impl Transactions {
    pub fn new(lease: Duration) -> Self {
        let (locks, paged, unsaved) = Default::default();
        Self { open: Leases::new(lease), locks, paged, unsaved, bytes: 0 }
    }

    pub fn begin(&mut self, handle: Handle, holder: Holder, shelf: Shelf) -> Result<Answer, Error> {
        if self.open.renew(handle).is_none() {
            if self.open.len() >= MAX_TRANSACTIONS {
                return Err(past("the host's open transactions would be", MAX_TRANSACTIONS));
            }
            let (changes, removed, answers, floor, deeds, bytes, is_prepared) = Default::default();
            let new =
                Transaction { shelf, changes, removed, answers, floor, deeds, bytes, is_prepared };
            self.open.insert(handle, holder, new);
        }
        Ok(Answer::Done)
    }

    pub fn renew(&mut self, handle: Handle) -> Result<Shelf, Error> {
        self.open.renew(handle).map(|it| it.shelf).ok_or_else(aborted)
    }

    pub fn lapsed(&self, by: Instant) -> impl Iterator<Item = Handle> {
        self.open.lapsed(by)
    }

    /// What was said to a call before, and whether its client has done with it.
    pub fn recall(&self, handle: Handle, stamp: Stamp) -> Result<(Option<Vec<u8>>, bool), Error> {
        let own = self.open.get(handle).ok_or_else(aborted)?;
        Ok((own.answers.get(&stamp.number).cloned(), stamp.number < own.floor))
    }

    pub fn remember(&mut self, handle: Handle, stamp: Stamp, answer: &[u8]) {
        let Some(own) = self.open.renew(handle) else { return };
        own.floor = own.floor.max(stamp.floor);
        let done = own.answers.extract_if(..own.floor, |_, _| true);
        let freed: usize = done.map(|(_, answer)| ENTRY + answer.len()).sum();
        own.answers.insert(stamp.number, answer.into());
        let added = ENTRY + answer.len();
        (own.bytes, self.bytes) = (own.bytes + added - freed, self.bytes + added - freed);
    }

    pub fn has_changes(&self, handle: Handle) -> bool {
        self.open.get(handle).is_some_and(|own| !own.changes.is_empty())
    }

    pub fn holder(&self, shelf: Shelf, id: i64) -> Option<Handle> {
        self.locks.get(&(shelf, id)).copied()
    }

    /// The tuples that it has written or updated, oldest first, or just the one with that id.
    pub fn own_rows(&self, handle: Option<Handle>, id: Option<i64>) -> impl Iterator<Item = &Row> {
        let own = handle.and_then(|handle| self.open.get(handle));
        let ids = id.map_or(i64::MIN..=i64::MAX, |id| id..=id);
        own.into_iter().flat_map(move |own| own.changes.range(ids.clone())).flat_map(|(_, row)| row)
    }

    /// Before the first of several changes, so that a call is done whole or not at all.
    pub fn check_room(&self, count: usize, bytes: usize) -> Result<(), Error> {
        let has_room = self.bytes + count * ENTRY + bytes <= MAX_PENDING_BYTES;
        has_room
            .then_some(())
            .ok_or_else(|| past("the host's uncommitted changes would be", "256 MiB"))
    }

    pub fn record(&mut self, handle: Handle, id: i64, after: Option<Row>, is_new: bool) {
        let Some(own) = self.open.renew(handle) else { return };
        let cost = |row: &Option<Row>| ENTRY + row.as_ref().map_or(0, |row| row.fields.len());
        let (added, is_removal) = (cost(&after), after.is_none());
        let earlier = own.changes.insert(id, after);
        if earlier.is_none() && !is_new {
            self.locks.insert((own.shelf, id), handle);
        }
        let freed = match earlier {
            Some(Some(row)) if is_removal => {
                own.removed.insert(id, row);
                0
            }
            earlier => earlier.as_ref().map_or(0, cost),
        };
        (own.bytes, self.bytes) = (own.bytes + added - freed, self.bytes + added - freed);
    }

    /// Undoes the removal of all these tuples, or of none. No id may come twice.
    fn release(&mut self, handle: Handle, ids: &[i64]) -> Result<(), Error> {
        let own = self.open.renew(handle).ok_or_else(aborted)?;
        if let Some(id) = ids.iter().find(|id| !matches!(own.changes.get(id), Some(None))) {
            let why = format!("the transaction has not taken the tuple {id}");
            return Err(ErrorKind::NotFound.because(why));
        }
        for id in ids {
            if let Some(row) = own.removed.remove(id) {
                own.changes.insert(*id, Some(row));
            } else {
                own.changes.remove(id);
                self.locks.remove(&(own.shelf, *id));
            }
        }
        let freed = ids.len() * ENTRY;
        (own.bytes, self.bytes) = (own.bytes - freed, self.bytes - freed);
        Deed::discount(&mut own.deeds, ids);
        self.unsaved.extend(own.is_prepared.then_some(handle));
        Ok(())
    }

    pub fn note_page(&mut self, shelf: Shelf, reached: i64) {
        let furthest = self.paged.entry(shelf).or_default();
        *furthest = reached.max(*furthest);
    }

    pub fn paged(&self, shelf: Shelf) -> i64 {
        self.paged.get(&shelf).copied().unwrap_or_default()
    }

    pub fn held_by(&self, user: &str) -> impl Iterator<Item = Handle> {
        self.open.held_by(user)
    }

    /// Those on a shelf that follow the latest version.
    pub fn following(&mut self, shelf: Shelf) -> Vec<Handle> {
        self.open.following().filter(|(_, own)| own.shelf == shelf).map(|it| it.0).collect()
    }

    /// Moves those that follow the latest version to its copy, with their locks.
    pub fn move_to_copy(&mut self, from: Shelf, to: Shelf) {
        self.note_page(to, self.paged(from));
        for (handle, own) in self.open.following().filter(|(_, own)| own.shelf == from) {
            own.shelf = to;
            self.unsaved.extend(own.is_prepared.then_some(handle));
            for id in own.changes.keys() {
                if self.locks.remove(&(from, *id)).is_some() {
                    self.locks.insert((to, *id), handle);
                }
            }
        }
    }

    pub fn locked_ids(&self, shelf: Shelf) -> impl Iterator<Item = i64> {
        self.locks.keys().filter(move |key| key.0 == shelf).map(|key| key.1)
    }

    pub fn note(&mut self, handle: Handle, deed: Deed) {
        if let Some(own) = self.open.renew(handle).filter(|own| own.deeds.len() < MAX_DEEDS) {
            own.deeds.push(deed);
        }
    }

    /// Ends one, and returns it with the ids that it had locked, in order.
    fn end(&mut self, handle: Handle) -> Option<(Transaction, Vec<i64>)> {
        let own = self.open.remove(handle)?;
        self.bytes -= own.bytes;
        self.unsaved.extend(own.is_prepared.then_some(handle));
        let ids = own.changes.keys().copied();
        let locked = ids.filter(|id| self.locks.remove(&(own.shelf, *id)).is_some()).collect();
        Some((own, locked))
    }

    /// Returns the tuples that are free again.
    pub fn abort(&mut self, handle: Handle) -> Vec<(Shelf, i64)> {
        let Some((own, locked)) = self.end(handle) else { return Vec::new() };
        locked.into_iter().map(|id| (own.shelf, id)).collect()
    }
}

impl State {
    pub fn commit(&mut self, handle: Handle, place: Place) -> Outcome<Answer> {
        self.check_place(Place { transaction: Some(handle), ..place })?;
        let sizes = self.transactions.own_rows(Some(handle), None).map(|row| row.fields.len());
        let (count, bytes) = sizes.fold((0, 0), |(count, bytes), size| (count + 1, bytes + size));
        if count > 0 {
            self.store.require_room(count, bytes)?;
        }
        let (own, locked) = self.transactions.end(handle).ok_or_else(aborted)?;
        let paged = self.transactions.paged(own.shelf);
        for (id, after) in own.changes {
            let is_new = after.is_some() && locked.binary_search(&id).is_err();
            let before = self.store.row(own.shelf, id)?.filter(|row| row.is_live(place.now));
            let before = before.map(|row| row.fields);
            let expires = after.as_ref().and_then(|row| row.expires);
            // One that has expired meanwhile stays gone.
            if before.is_some() || is_new {
                self.put(own.shelf, (id, before, after.map(|row| row.fields)), expires)?;
            }
            if is_new && id <= paged {
                self.place_last(own.shelf, id, place.now)?;
            }
        }
        own.deeds.into_iter().for_each(|deed| self.recent.note(own.shelf, place.caller, deed));
        Ok(Answer::Done)
    }

    /// Makes a tuple come after all others in the order of pages.
    pub fn place_last(&mut self, shelf: Shelf, id: i64, at: i64) -> Outcome<()> {
        self.store.last_tuple += 1;
        self.store.apply(&Change::Late { shelf, id, place: self.store.last_tuple, at })
    }

    pub fn release_tuples(&mut self, mut ids: Vec<i64>, place: Place) -> Outcome<Answer> {
        ids.sort_unstable();
        ids.dedup();
        self.transactions.release(place.transaction.ok_or_else(aborted)?, &ids)?;
        ids.into_iter().try_for_each(|id| self.offer_again(place.shelf, id))?;
        Ok(Answer::Done)
    }

    /// Fails unless its transaction, if it has one, is open on its shelf.
    pub fn check_place(&mut self, place: Place) -> Result<(), Error> {
        let shelf = place.transaction.map(|handle| self.transactions.renew(handle)).transpose()?;
        shelf.is_none_or(|shelf| shelf == place.shelf).then_some(()).ok_or_else(aborted)
    }
}
