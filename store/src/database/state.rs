//! The table of the replicated state.

use std::ops::Range;

use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, Params, Row};

use super::{blobs, connection::execute, meta::LogState};
use crate::{
    error::{Result, SqlResult},
    records::{Applied, Entry, EntryPayload, Value},
};

/// What a row has besides its key and its value.
pub(super) struct StoredRow {
    pub blob: Option<i64>,
    checksum: u64,
}

/// A row whose value has been checked.
pub(super) struct StateRow {
    pub key: Bytes,
    pub blob: Option<i64>,
    pub value: Value,
}

pub(super) fn stored_row(db: &Connection, key: &[u8]) -> Result<Option<StoredRow>> {
    let read = |row: &Row<'_>| {
        Ok(StoredRow { blob: row.get(0)?, checksum: row.get::<_, i64>(1)?.cast_unsigned() })
    };
    let mut select = db.prepare_cached("SELECT blob, checksum FROM state WHERE key = ?1").sql()?;
    select.query_row([key], read).optional().sql()
}

/// A `blob` must hold the value already.
pub(super) fn insert(db: &Connection, key: &[u8], value: &Value, blob: Option<i64>) -> Result<()> {
    execute(db, "INSERT OR REPLACE INTO state VALUES (?1, ?2, ?3, ?4)", columns(key, value, blob))
}

/// Returns whether the key was new. Most are, and this spares them a lookup.
fn insert_if_new(db: &Connection, key: &[u8], value: &Value, blob: Option<i64>) -> Result<bool> {
    execute(db, "INSERT OR IGNORE INTO state VALUES (?1, ?2, ?3, ?4)", columns(key, value, blob))?;
    Ok(db.changes() > 0)
}

fn columns<'a>(key: &'a [u8], value: &'a Value, blob: Option<i64>) -> impl Params + 'a {
    (key, blob.is_none().then_some(&value.bytes[..]), blob, value.checksum.cast_signed())
}

/// The rows in a range of keys, until they take `max_bytes`.
pub(super) fn read(db: &Connection, keys: Range<&[u8]>, max_bytes: usize) -> Result<Vec<StateRow>> {
    let sql =
        "SELECT key, value, blob, checksum FROM state WHERE key >= ?1 AND key < ?2 ORDER BY key";
    let mut select = db.prepare_cached(sql).sql()?;
    let (mut rows, mut bytes) = (Vec::new(), 0);
    for row in select.query_map([keys.start, keys.end], |row| row.try_into()).sql()? {
        let (key, inline, blob, sum): (Vec<u8>, Option<Vec<u8>>, Option<i64>, i64) = row.sql()?;
        let checksum = sum.cast_unsigned();
        let value = match blob {
            Some(id) => blobs::read(db, id, &key, checksum)?,
            None => blobs::verified(&key, inline.unwrap_or_default(), checksum)?,
        };
        bytes += size_of::<StateRow>() + key.len() + value.len();
        rows.push(StateRow { key: key.into(), blob, value: Value { bytes: value, checksum } });
        if bytes >= max_bytes {
            break;
        }
    }
    Ok(rows)
}

/// The first `limit` keys in a range.
pub(super) fn keys(db: &Connection, keys: Range<&[u8]>, limit: usize) -> Result<Vec<Bytes>> {
    let sql = "SELECT key FROM state WHERE key >= ?1 AND key < ?2 ORDER BY key";
    let mut select = db.prepare_cached(sql).sql()?;
    let rows = select.query_map([keys.start, keys.end], |row| row.get::<_, Vec<u8>>(0)).sql()?;
    rows.take(limit).map(|key| key.sql().map(Bytes::from)).collect()
}

/// The wrapping sum of all rows' checksums.
pub(super) fn digest(db: &Connection) -> Result<u64> {
    let mut select = db.prepare_cached("SELECT checksum FROM state").sql()?;
    let mut sums = select.query_map([], |row| row.get::<_, i64>(0)).sql()?;
    sums.try_fold(0, |digest: u64, sum| Ok(digest.wrapping_add(sum.sql()?.cast_unsigned())))
}

/// Applies an entry that is in the log.
pub(super) fn apply(
    db: &Connection,
    log: &LogState,
    applied: &mut Applied,
    entry: &Entry,
) -> Result<()> {
    applied.last = Some(entry.id);
    let change = match &entry.payload {
        EntryPayload::Blank => return Ok(()),
        EntryPayload::Membership(membership) => {
            (applied.membership, applied.membership_entry) = (membership.clone(), Some(entry.id));
            return Ok(());
        }
        EntryPayload::Change(_) if !entry.advance(&mut applied.version) => return Ok(()),
        EntryPayload::Change(change) => change,
    };
    applied.time = change.time;
    for (position, (key, value)) in change.writes.iter().enumerate() {
        let is_long = value.as_ref().is_some_and(|it| it.bytes.len() > blobs::MAX_INLINE);
        let blob = is_long.then(|| blobs::id_of(entry.id.index, position));
        applied.digest = applied.digest.wrapping_add(value.as_ref().map_or(0, |it| it.checksum));
        if value.as_ref().map_or(Ok(false), |value| insert_if_new(db, key, value, blob))? {
            continue;
        }
        let Some(old) = stored_row(db, key)? else { continue };
        applied.digest = applied.digest.wrapping_sub(old.checksum);
        if let Some(id) = old.blob.filter(|id| blobs::entry_index_of(*id) < log.first_index()) {
            blobs::delete(db, id)?;
        }
        match value {
            Some(value) => insert(db, key, value, blob)?,
            None => execute(db, "DELETE FROM state WHERE key = ?1", [&key[..]])?,
        }
    }
    Ok(())
}
