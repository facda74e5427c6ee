//! The table of Raft's log. Each function that changes it keeps a [`LogState`] up to date.

use std::ops::Range;

use bytes::Bytes;
use rootcast_store_client::wire::encode;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::{
    blobs,
    connection::execute,
    meta::{LogState, MetaRecord},
    state,
};
use crate::{
    error::{Error, Result, SqlResult, damaged},
    records::{Entry, EntryId, Value, checksum},
};

/// A value as its log entry holds it.
#[derive(Serialize, Deserialize)]
enum LoggedValue {
    Inline(Value),
    Blob { length: usize, checksum: u64 },
}

fn size_of(entry: &Entry<LoggedValue>) -> u64 {
    entry.size_by(|value| match value {
        LoggedValue::Inline(value) => value.bytes.len(),
        LoggedValue::Blob { length, .. } => *length,
    }) as u64
}

/// The key and the id of each of an entry's blobs.
fn blobs_of(entry: &Entry<LoggedValue>) -> impl Iterator<Item = (&Bytes, i64)> {
    let writes = entry.writes().iter().enumerate();
    let long = writes.filter(|(_, (_, value))| matches!(value, Some(LoggedValue::Blob { .. })));
    long.map(|(position, (key, _))| (key, blobs::id_of(entry.id.index, position)))
}

pub(super) fn append(db: &Connection, log: &mut LogState, entry: &Entry) -> Result<()> {
    let index = entry.id.index;
    let logged = entry.map_values(|position, _, value| {
        let length = value.bytes.len();
        if length <= blobs::MAX_INLINE {
            return Ok::<_, Error>(LoggedValue::Inline(value.clone()));
        }
        blobs::insert(db, blobs::id_of(index, position), &value.bytes)?;
        Ok(LoggedValue::Blob { length, checksum: value.checksum })
    })?;
    let bytes = encode(&logged);
    let sum = checksum(&index.to_be_bytes(), &bytes).cast_signed();
    execute(
        db,
        "INSERT OR REPLACE INTO log VALUES (?1, ?2, ?3)",
        (index.cast_signed(), &bytes[..], sum),
    )?;
    log.last = Some(entry.id);
    log.bytes += size_of(&logged);
    Ok(())
}

/// The first entry in a range, without its blobs.
fn first_in(db: &Connection, range: Range<u64>) -> Result<Option<Entry<LoggedValue>>> {
    let sql = "SELECT position, entry, checksum FROM log WHERE position >= ?1 AND position < ?2
               ORDER BY position LIMIT 1";
    let bounds = [range.start, range.end].map(|index| index.min(i64::MAX as u64).cast_signed());
    let mut select = db.prepare_cached(sql).sql()?;
    let Some(row) = select.query_map(bounds, |row| row.try_into()).sql()?.next() else {
        return Ok(None);
    };
    let (position, bytes, sum): (i64, Vec<u8>, i64) = row.sql()?;
    let bytes = blobs::verified(&position.to_be_bytes(), bytes, sum.cast_unsigned())?;
    postcard::from_bytes(&bytes).map(Some).map_err(|_| damaged("a log entry cannot be read"))
}

/// The entries in a range, until they take `max_bytes`.
pub(super) fn read(db: &Connection, mut range: Range<u64>, max_bytes: usize) -> Result<Vec<Entry>> {
    let (mut entries, mut bytes) = (Vec::new(), 0);
    while bytes < max_bytes
        && let Some(logged) = first_in(db, range.clone())?
    {
        let index = logged.id.index;
        if !entries.is_empty() && index != range.start {
            return Err(missing(range.start));
        }
        let entry = logged.map_values(|position, key, value| match *value {
            LoggedValue::Inline(ref value) => Ok(value.clone()),
            LoggedValue::Blob { checksum, .. } => {
                blobs::read(db, blobs::id_of(index, position), key, checksum)
                    .map(|bytes| Value { bytes, checksum })
            }
        })?;
        bytes += entry.size();
        range.start = index + 1;
        entries.push(entry);
    }
    Ok(entries)
}

pub(super) fn missing(index: u64) -> Error {
    damaged(format_args!("entry {index} of the log is missing"))
}

/// Gives `visit` each entry after `after`, one at a time in memory.
pub(super) fn for_each_after(
    db: &Connection,
    after: Option<EntryId>,
    mut visit: impl FnMut(&Entry) -> Result<()>,
) -> Result<()> {
    let [first, end] = [after, LogState::read(db)?.last].map(|id| id.map_or(0, |id| id.index + 1));
    (first..end).try_for_each(|index| {
        visit(&read(db, index..index + 1, 1)?.pop().ok_or_else(|| missing(index))?)
    })
}

/// Deletes the entries in a range, and those of their blobs that the state does not refer to.
fn delete(db: &Connection, log: &mut LogState, mut range: Range<u64>) -> Result<()> {
    while let Some(entry) = first_in(db, range.clone())? {
        for (key, id) in blobs_of(&entry) {
            if state::stored_row(db, key)?.and_then(|row| row.blob) != Some(id) {
                blobs::delete(db, id)?;
            }
        }
        execute(db, "DELETE FROM log WHERE position = ?1", [entry.id.index.cast_signed()])?;
        log.bytes = log.bytes.saturating_sub(size_of(&entry));
        range.start = entry.id.index + 1;
    }
    Ok(())
}

pub(super) fn truncate_after(
    db: &Connection,
    log: &mut LogState,
    kept: Option<EntryId>,
) -> Result<()> {
    let first = kept.map_or(0, |id| id.index + 1);
    delete(db, log, first..u64::MAX)?;
    if log.last.is_some_and(|last| last.index >= first) {
        log.last = kept.max(log.purged);
    }
    Ok(())
}

pub(super) fn purge(db: &Connection, log: &mut LogState, last_purged: EntryId) -> Result<()> {
    delete(db, log, 0..last_purged.index + 1)?;
    log.purged = log.purged.max(Some(last_purged));
    if log.last.is_none_or(|last| last.index <= last_purged.index) {
        log.last = log.purged;
    }
    Ok(())
}
