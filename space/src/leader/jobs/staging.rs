//! Staging a change of many tuples: first their rows and their part of the log, and then their index keys.
//! Those are written in order, so that each page of an index changes once.

use std::{cmp::Reverse, collections::BinaryHeap, mem};

use bytes::Bytes;

use super::ROWS_PER_STEP;
use crate::{
    Error,
    leader::{
        activity::{ActivityRecord, Actor},
        change_log::OpenEntry,
        page_order,
        round::Round,
    },
    rows::{
        Map, RowResult,
        catalogue::Counters,
        encode,
        index::IndexKey,
        keys::{self, JobId, VersionId},
        tuples::{TupleRow, TupleSlot},
        version::{JobRecord, StagedIds, VersionRows},
    },
    wire::{LeaseId, TupleChange},
};

pub(super) const TUPLES_PER_STEP: usize = 256;
/// A tuple counts once more for each so many bytes.
pub(super) const BYTES_PER_TUPLE: usize = 2048;

/// The changes of one call or one transaction, which take effect together.
pub(in crate::leader) struct ChangeSet {
    /// By rising id. `None` is a removal.
    pub changes: Box<dyn ExactSizeIterator<Item = (i64, Option<TupleRow>)> + Send>,
    /// The ids among them that are stored already, in order.
    pub existing: Vec<i64>,
    /// No id of a new tuple is below this one. `None` if there is no new tuple.
    pub first_new: Option<i64>,
    /// The bytes of the new forms.
    pub bytes: usize,
    /// Whether its new tuples were here before, and may have a page key from then.
    pub are_restored: bool,
    pub activity: Vec<ActivityRecord>,
    /// The prepared transaction that it ends.
    pub prepared: Option<LeaseId>,
}

pub(in crate::leader) struct Staging {
    pub id: JobId,
    pub set: ChangeSet,
    pub actor: Actor,
    /// How far pages had reached when it began.
    paged: i64,
    /// The first tuples that it writes, to be offered to waiters.
    pub first_written: Vec<i64>,
    pub log_bytes: u64,
    /// Set once the disk lacks the room for its part of the log, the rest of which is then a gap.
    is_log_cut: bool,
    steps: u64,
    index_keys: BinaryHeap<Reverse<IndexKey>>,
}

impl ChangeSet {
    /// Of tuples that are stored, by rising id.
    pub fn of_removals(ids: Vec<i64>) -> Self {
        let changes = Box::new(ids.clone().into_iter().map(|id| (id, None)));
        Self { changes, existing: ids, ..Self::of_new(Vec::new()) }
    }

    /// By rising id.
    pub fn of_new(rows: Vec<TupleRow>) -> Self {
        Self {
            existing: Vec::new(),
            first_new: rows.first().map(|row| row.id),
            bytes: rows.iter().map(|row| row.fields.len()).sum(),
            changes: Box::new(rows.into_iter().map(|row| (row.id, Some(row)))),
            are_restored: false,
            activity: Vec::new(),
            prepared: None,
        }
    }
}

/// The form that one change gives a stored tuple. `None` if it changes nothing, as when the tuple has
/// expired meanwhile.
pub(in crate::leader) fn plan(
    map: &mut dyn Map,
    slot: &TupleSlot<'_>,
    (id, mut after): (i64, Option<TupleRow>),
    set: &ChangeSet,
    (now, paged): (i64, i64),
) -> RowResult<Option<(TupleChange, Option<TupleRow>)>> {
    match (slot.row(), &mut after, set.existing.binary_search(&id).is_ok()) {
        (Some(before), after, true) if before.is_live(now) => {
            after.iter_mut().for_each(|after| after.page_key = before.page_key);
        }
        (None, Some(new), false) => {
            new.page_key = if set.are_restored { slot.page_key(map)? } else { None };
            page_order::place(map, new, paged)?;
        }
        _ => return Ok(None),
    }
    let [before, fields] = [slot.row(), after.as_ref()].map(|row| row.map(|it| it.fields.clone()));
    Ok(Some((TupleChange { id, before, after: fields, is_expiry: false }, after)))
}

impl Staging {
    pub fn begin(
        map: &mut dyn Map,
        version_id: VersionId,
        set: ChangeSet,
        actor: Actor,
        paged: i64,
    ) -> RowResult<Self> {
        let id = JobId(Counters::update(map, |it| {
            it.job += 1;
            it.job
        })?);
        VersionRows::set_job(map, version_id, Some(JobRecord::Staging(id)));
        let (first_written, log_bytes, is_log_cut, steps, index_keys) = Default::default();
        Ok(Self { id, set, actor, paged, first_written, log_bytes, is_log_cut, steps, index_keys })
    }

    pub fn locks(&self, id: i64) -> bool {
        self.set.existing.binary_search(&id).is_ok()
    }

    /// No page may pass this position until it has ended, since its new tuples follow.
    pub fn page_limit(&self) -> Option<i64> {
        self.set.first_new.map(|first| self.paged.max(first - 1))
    }

    pub(super) fn step(
        &mut self,
        round: &mut dyn Round,
        rows: &VersionRows,
    ) -> RowResult<Result<bool, Error>> {
        if self.set.changes.len() > 0 {
            return Ok(self.stage_some(round, rows)?.map(|()| false));
        }
        let count = self.index_keys.len().min(ROWS_PER_STEP);
        if let Err(full) = self.require_room(round, count / 4, 0) {
            return Ok(Err(full));
        }
        for Reverse(key) in std::iter::from_fn(|| self.index_keys.pop()).take(count) {
            rows.write(round, key.as_bytes(), Some(Bytes::new()));
        }
        Ok(Ok(self.index_keys.is_empty()))
    }

    /// Removals and the undoing of a take work on a full disk.
    fn require_room(&self, round: &mut dyn Round, count: usize, bytes: usize) -> Result<(), Error> {
        let is_exempt = self.set.bytes == 0 || self.set.are_restored;
        if is_exempt { Ok(()) } else { round.require_room(count, bytes) }
    }

    fn stage_some(
        &mut self,
        round: &mut dyn Round,
        rows: &VersionRows,
    ) -> RowResult<Result<(), Error>> {
        let (now, mut ids, mut entry) =
            (round.time(), StagedIds::default(), OpenEntry::new(rows.id));
        let (mut work, mut outcome) = (0, Ok(()));
        while work < TUPLES_PER_STEP
            && let Some((id, after)) = self.set.changes.next()
        {
            let (slot, bytes) =
                (TupleSlot::load(round, rows, id)?, after.as_ref().map_or(0, |it| it.fields.len()));
            work += 1 + (slot.size() + bytes) / BYTES_PER_TUPLE;
            outcome = self.require_room(round, 1, bytes);
            if outcome.is_err() {
                break;
            }
            let Some((change, after)) =
                plan(round, &slot, (id, after), &self.set, (now, self.paged))?
            else {
                continue;
            };
            if change.before.is_some() { &mut ids.existing } else { &mut ids.new }.push(id);
            let is_first = after.is_some() && self.first_written.len() < TUPLES_PER_STEP;
            self.first_written.extend(is_first.then_some(id));
            self.index_keys
                .extend(slot.stage(round, self.id, after, now)?.into_iter().map(Reverse));
            entry.push(change);
            if entry.is_full() {
                self.write_log(round, mem::replace(&mut entry, OpenEntry::new(rows.id)));
            }
        }
        self.write_log(round, entry);
        self.steps += 1;
        round.put(&keys::numbered(&self.id.staged_ids(), self.steps), encode(&ids));
        Ok(outcome)
    }

    fn write_log(&mut self, round: &mut dyn Round, entry: OpenEntry) {
        self.log_bytes += entry.bytes;
        self.is_log_cut |= round.room() < entry.bytes;
        if entry.bytes > 0 && !self.is_log_cut {
            round.put(
                &keys::numbered(&self.id.log_parts(), self.log_bytes),
                encode(&entry.finish()),
            );
        }
    }
}
