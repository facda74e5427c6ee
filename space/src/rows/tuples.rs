//! The rows that hold tuples, and how each change keeps the indexes and the counts in step.
//!
//! A change of many tuples is *staged*: a job writes each new form beside the old, over many rounds.
//! Readers see the old forms until one write commits the job, and the new forms from then on. The old
//! forms are then *settled* away. If the job is never committed, the new ones are.

use std::time::Duration;

use bytes::Bytes;
use rootcast_store::service::ReadState;
use serde::{Deserialize, Serialize};

use super::{
    Map, RowResult, counts, encode,
    index::{self, Deadline, IndexKey, TupleList},
    keys::{self, JobId},
    version::VersionRows,
};
use crate::wire;

/// For this long after a late tuple is gone, a client can still ask for the page after it.
const FORMER_PAGE_KEY_AGE: Duration = Duration::from_secs(6 * 3600);

/// One form of a tuple.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TupleRow {
    pub id: i64,
    pub fields: Bytes,
    pub expires: Option<i64>,
    /// Set if it is *late*: a page had passed its id before it was committed, so pages have it here.
    pub page_key: Option<i64>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct StoredTuple {
    pub current: Option<TupleRow>,
    /// The form that it has once this job is committed. `None` is a removal.
    pub staged: Option<(JobId, Option<TupleRow>)>,
}

impl TupleRow {
    pub fn is_live(&self, now: i64) -> bool {
        self.expires.is_none_or(|expires| expires > now)
    }

    /// Its place in the order of pages.
    pub fn page_position(&self) -> i64 {
        self.page_key.unwrap_or(self.id)
    }

    pub fn found(self, now: i64) -> wire::FoundTuple {
        let left = self.expires.map(|expires| expires.saturating_sub(now).max(1).unsigned_abs());
        (self.id, wire::WireTuple(self.fields, left))
    }
}

impl StoredTuple {
    pub fn plain(current: Option<TupleRow>) -> Self {
        Self { current, staged: None }
    }

    /// The committed form, even if it has expired.
    pub fn visible(&self, uncommitted: Option<JobId>) -> Option<&TupleRow> {
        match &self.staged {
            Some((job, form)) if Some(*job) != uncommitted => form.as_ref(),
            _ => self.current.as_ref(),
        }
    }

    pub fn forms_mut(&mut self) -> impl Iterator<Item = &mut TupleRow> {
        self.current.iter_mut().chain(self.staged.iter_mut().flat_map(|(_, form)| form))
    }

    fn forms(&self) -> impl Iterator<Item = &TupleRow> {
        self.current.iter().chain(self.staged.iter().flat_map(|(_, form)| form))
    }

    pub fn index_keys(&self) -> Vec<IndexKey> {
        let keys = |it: &TupleRow| index::keys_of(it.id, &it.fields, it.expires, it.page_key);
        self.forms().flat_map(keys).collect()
    }
}

pub(crate) fn former_page_key_row(id: i64) -> Vec<u8> {
    keys::numbered(b"x", id.cast_unsigned())
}

/// The tuple with one id, which may be absent, as it was read in order to change it.
pub(crate) struct TupleSlot<'a> {
    rows: &'a VersionRows,
    id: i64,
    stored: StoredTuple,
}

impl<'a> TupleSlot<'a> {
    pub fn load(map: &dyn ReadState, rows: &'a VersionRows, id: i64) -> RowResult<Self> {
        let stored = rows.load(map, TupleList::all().entry(id).as_bytes())?.unwrap_or_default();
        Ok(Self { rows, id, stored })
    }

    /// The committed form, even if it has expired.
    pub fn row(&self) -> Option<&TupleRow> {
        self.stored.visible(self.rows.uncommitted_job())
    }

    pub fn has_uncommitted_form(&self) -> bool {
        self.stored.staged.as_ref().is_some_and(|it| Some(it.0) == self.rows.uncommitted_job())
    }

    /// The bytes of all its forms.
    pub fn size(&self) -> usize {
        self.stored.forms().map(|form| form.fields.len()).sum()
    }

    /// The page key that it has, or had when it was removed.
    pub fn page_key(&self, map: &dyn ReadState) -> RowResult<Option<i64>> {
        match self.last_committed() {
            Some(row) => Ok(row.page_key),
            None => self.rows.load(map, &former_page_key_row(self.id)),
        }
    }

    fn last_committed(&self) -> Option<&TupleRow> {
        self.row().or(self.stored.current.as_ref())
    }

    /// Changes it at once. What a job has staged here and not committed is dropped.
    pub fn set(self, map: &mut dyn Map, after: Option<TupleRow>, now: i64) -> RowResult<()> {
        self.settle_counts(map)?;
        self.count(map, [self.row(), after.as_ref()], None)?;
        self.write_with_index(map, StoredTuple::plain(after), now);
        Ok(())
    }

    /// Leaves only its committed form.
    pub fn settle(self, map: &mut dyn Map, now: i64) -> RowResult<()> {
        if self.stored.staged.is_some() {
            self.settle_counts(map)?;
            self.write_with_index(map, StoredTuple::plain(self.row().cloned()), now);
        }
        Ok(())
    }

    /// Returns the index keys that must be written before the job is committed.
    pub fn stage(
        self,
        map: &mut dyn Map,
        job: JobId,
        after: Option<TupleRow>,
        now: i64,
    ) -> RowResult<Vec<IndexKey>> {
        self.count(map, [self.row(), after.as_ref()], Some(job))?;
        Ok(self.write(
            map,
            StoredTuple { current: self.row().cloned(), staged: Some((job, after)) },
            now,
        ))
    }

    fn settle_counts(&self, map: &mut dyn Map) -> RowResult<()> {
        let StoredTuple { current, staged: Some((job, form)) } = &self.stored else {
            return Ok(());
        };
        match current {
            _ if self.has_uncommitted_form() => {
                self.count(map, [form.as_ref(), current.as_ref()], Some(*job))
            }
            // This deletes a count that the job has brought to zero.
            Some(replaced) => counts::add(map, self.rows, &replaced.fields, 0, None),
            None => Ok(()),
        }
    }

    fn count(
        &self,
        map: &mut dyn Map,
        before_and_after: [Option<&TupleRow>; 2],
        job: Option<JobId>,
    ) -> RowResult<()> {
        for (row, added) in before_and_after.into_iter().zip([-1, 1]) {
            row.map_or(Ok(()), |row| counts::add(map, self.rows, &row.fields, added, job))?;
        }
        Ok(())
    }

    fn write_with_index(&self, map: &mut dyn Map, new: StoredTuple, now: i64) {
        for key in self.write(map, new, now) {
            self.rows.write(map, key.as_bytes(), Some(Bytes::new()));
        }
    }

    /// Deletes the index keys that it has lost, and returns those that it has gained.
    fn write(&self, map: &mut dyn Map, new: StoredTuple, now: i64) -> Vec<IndexKey> {
        let (old_keys, mut keys) = (self.stored.index_keys(), new.index_keys());
        for lost in old_keys.iter().filter(|key| !keys.contains(key)) {
            self.rows.write(map, lost.as_bytes(), None);
        }
        // An uncommitted job may not have written the keys of its form.
        if !self.has_uncommitted_form() {
            keys.retain(|key| !old_keys.contains(key));
        }
        let is_gone = new.forms().next().is_none();
        let row = (!is_gone).then(|| encode(&new));
        self.rows.write(map, TupleList::all().entry(self.id).as_bytes(), row);
        if let Some(page_key) = self.last_committed().and_then(|it| it.page_key).filter(|_| is_gone)
        {
            self.rows.write(map, &former_page_key_row(self.id), Some(encode(&page_key)));
            let deadline = now + FORMER_PAGE_KEY_AGE.as_millis() as i64;
            keys.push(Deadline::FormerPageKey.key(deadline, self.id));
        }
        keys
    }
}
