//! Open transactions. Each keeps its changes in memory until it commits, and locks the stored
//! tuples that it changes. Nobody waits for a lock: readers see the stored tuple, and takers skip
//! it.

mod prepared;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use bytes::Bytes;
use rootcast_store_client::wire::CallId;
use tokio::time::Instant;

use super::{
    activity::ActivityRecord,
    leases::{LeaseHolder, Leases},
};
use crate::{
    Error, ErrorKind,
    limits::{MAX_PENDING_BYTES, MAX_TRANSACTIONS, OVERHEAD, check_count, limit_exceeded},
    rows::{keys::VersionId, tuples::TupleRow},
    wire::{LeaseId, SpaceAnswer},
};

/// The memory that a change takes in addition to its fields.
const ENTRY_OVERHEAD: usize = 4 * OVERHEAD;
/// How many of a transaction's calls show as activity.
const MAX_ACTIVITY_RECORDS: usize = 16;

pub(super) struct Transactions {
    open: Leases<OpenTransaction>,
    locks: HashMap<(VersionId, i64), LeaseId>,
    /// The prepared transactions that have changed or ended in this round.
    unsaved: BTreeSet<LeaseId>,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct OpenTransaction {
    pub version_id: VersionId,
    /// The new value of each tuple, or `None` for a removal. A tuple that is not locked is new.
    pub changes: BTreeMap<i64, Option<TupleRow>>,
    /// The stored tuples that it has changed.
    pub locked: BTreeSet<i64>,
    /// The id of its first write.
    pub first_new: Option<i64>,
    /// The bytes of all that it has written or updated, even if it has replaced them since.
    pub written_bytes: usize,
    /// What it had written or updated and then removed, for a release to bring back.
    removed: BTreeMap<i64, TupleRow>,
    /// Each caller's last answer, with the number of its call.
    answers: BTreeMap<u128, (u64, Bytes)>,
    pub activity: Vec<ActivityRecord>,
    bytes: usize,
    pub is_prepared: bool,
}

pub(super) fn aborted() -> Error {
    ErrorKind::Aborted.because(
        "the transaction is over: it was committed or aborted, its client was silent, its user \
         or its version was replaced, or the host restarted or failed over",
    )
}

impl Transactions {
    pub fn new(lease: Duration, now: Instant) -> Self {
        let (locks, unsaved) = Default::default();
        Self { open: Leases::new(lease, now), locks, unsaved, bytes: 0 }
    }

    pub fn set_time(&mut self, now: Instant) {
        self.open.set_time(now);
    }

    pub fn get(&self, lease_id: LeaseId) -> Option<&OpenTransaction> {
        self.open.get(lease_id)
    }

    /// The version of each.
    pub fn versions(&self) -> impl Iterator<Item = VersionId> {
        self.open.iter().map(|(_, txn)| txn.version_id)
    }

    pub fn begin(
        &mut self,
        lease_id: LeaseId,
        holder: LeaseHolder,
        version_id: VersionId,
    ) -> Result<SpaceAnswer, Error> {
        if self.open.renew(lease_id).is_none() {
            check_count(
                "the host's open transactions would be",
                self.open.len(),
                MAX_TRANSACTIONS,
            )?;
            let new = OpenTransaction { version_id, ..OpenTransaction::default() };
            self.open.insert(lease_id, holder, new);
        }
        Ok(SpaceAnswer::Done)
    }

    pub fn renew(&mut self, lease_id: LeaseId) -> Result<VersionId, Error> {
        self.open.renew(lease_id).map(|it| it.version_id).ok_or_else(aborted)
    }

    pub fn expired(&self) -> impl Iterator<Item = LeaseId> {
        self.open.expired()
    }

    /// A caller's last answer, with the number of its call.
    pub fn saved_answer(
        &self,
        lease_id: LeaseId,
        id: CallId,
    ) -> Result<Option<(u64, Bytes)>, Error> {
        Ok(self.open.get(lease_id).ok_or_else(aborted)?.answers.get(&id.caller).cloned())
    }

    pub fn save_answer(&mut self, lease_id: LeaseId, id: CallId, answer: Bytes) {
        let Some(txn) = self.open.renew(lease_id) else { return };
        let added = ENTRY_OVERHEAD + answer.len();
        let earlier = txn.answers.insert(id.caller, (id.number, answer));
        let freed = earlier.map_or(0, |(_, answer)| ENTRY_OVERHEAD + answer.len());
        (txn.bytes, self.bytes) = (txn.bytes + added - freed, self.bytes + added - freed);
    }

    pub fn has_changes(&self, lease_id: LeaseId) -> bool {
        self.open.get(lease_id).is_some_and(|txn| !txn.changes.is_empty())
    }

    pub fn holder(&self, version_id: VersionId, id: i64) -> Option<LeaseId> {
        self.locks.get(&(version_id, id)).copied()
    }

    /// The tuples that it has written or updated, oldest first, or just the one with that id.
    pub fn own_rows(
        &self,
        lease_id: Option<LeaseId>,
        id: Option<i64>,
    ) -> impl Iterator<Item = &TupleRow> {
        let txn = lease_id.and_then(|lease_id| self.open.get(lease_id));
        let ids = id.map_or(i64::MIN..=i64::MAX, |id| id..=id);
        txn.into_iter().flat_map(move |txn| txn.changes.range(ids.clone())).flat_map(|(_, row)| row)
    }

    /// Called before the first of several changes, so that a call is done whole or not at all.
    pub fn check_room(&self, count: usize, bytes: usize) -> Result<(), Error> {
        let has_room = self.bytes + count * ENTRY_OVERHEAD + bytes <= MAX_PENDING_BYTES;
        has_room
            .then_some(())
            .ok_or_else(|| limit_exceeded("the host's uncommitted changes would be", "256 MiB"))
    }

    pub fn record(&mut self, lease_id: LeaseId, id: i64, after: Option<TupleRow>, is_new: bool) {
        let Some(txn) = self.open.renew(lease_id) else { return };
        let cost = |row: &Option<TupleRow>| {
            ENTRY_OVERHEAD + row.as_ref().map_or(0, |row| row.fields.len())
        };
        let (added, is_removal) = (cost(&after), after.is_none());
        txn.written_bytes += added - ENTRY_OVERHEAD;
        txn.first_new = txn.first_new.or(is_new.then_some(id));
        let earlier = txn.changes.insert(id, after);
        if earlier.is_none() && !is_new {
            self.locks.insert((txn.version_id, id), lease_id);
            txn.locked.insert(id);
        }
        let freed = match earlier {
            Some(Some(row)) if is_removal => {
                txn.removed.insert(id, row);
                0
            }
            earlier => earlier.as_ref().map_or(0, cost),
        };
        (txn.bytes, self.bytes) = (txn.bytes + added - freed, self.bytes + added - freed);
    }

    /// Undoes the removal of all these tuples, or of none. No id may come twice.
    pub fn release(&mut self, lease_id: LeaseId, ids: &[i64]) -> Result<(), Error> {
        let txn = self.open.renew(lease_id).ok_or_else(aborted)?;
        if let Some(id) = ids.iter().find(|id| !matches!(txn.changes.get(id), Some(None))) {
            let why = format!("the transaction has not taken the tuple {id}");
            return Err(ErrorKind::NotFound.because(why));
        }
        for id in ids {
            if let Some(row) = txn.removed.remove(id) {
                txn.changes.insert(*id, Some(row));
            } else {
                txn.changes.remove(id);
                txn.locked.remove(id);
                self.locks.remove(&(txn.version_id, *id));
            }
        }
        let freed = ids.len() * ENTRY_OVERHEAD;
        (txn.bytes, self.bytes) = (txn.bytes - freed, self.bytes - freed);
        ActivityRecord::discount(&mut txn.activity, ids);
        self.unsaved.extend(txn.is_prepared.then_some(lease_id));
        Ok(())
    }

    pub fn held_by(&self, user: &str) -> impl Iterator<Item = LeaseId> {
        self.open.held_by(user)
    }

    /// The transactions on a space version that follow the latest version.
    pub fn following(&mut self, version_id: VersionId) -> Vec<LeaseId> {
        self.open
            .following()
            .filter(|(_, txn)| txn.version_id == version_id)
            .map(|it| it.0)
            .collect()
    }

    /// Moves the transactions that follow the latest version to its copy, with their locks.
    pub fn move_to_copy(&mut self, from: VersionId, to: VersionId) {
        for (lease_id, txn) in self.open.following().filter(|(_, txn)| txn.version_id == from) {
            txn.version_id = to;
            self.unsaved.extend(txn.is_prepared.then_some(lease_id));
            for id in &txn.locked {
                self.locks.remove(&(from, *id));
                self.locks.insert((to, *id), lease_id);
            }
        }
    }

    pub fn locked_ids(&self, version_id: VersionId) -> impl Iterator<Item = i64> {
        self.locks.keys().filter(move |key| key.0 == version_id).map(|key| key.1)
    }

    pub fn record_activity(&mut self, lease_id: LeaseId, record: ActivityRecord) {
        if let Some(txn) =
            self.open.renew(lease_id).filter(|txn| txn.activity.len() < MAX_ACTIVITY_RECORDS)
        {
            txn.activity.push(record);
        }
    }

    /// Ends a transaction and frees its tuples. If it was prepared, it stays in the store until it is
    /// [forgotten](Self::forget_prepared).
    pub fn end(&mut self, lease_id: LeaseId) -> Option<OpenTransaction> {
        let txn = self.open.remove(lease_id)?;
        self.bytes -= txn.bytes;
        txn.locked.iter().for_each(|id| _ = self.locks.remove(&(txn.version_id, *id)));
        Some(txn)
    }
}
