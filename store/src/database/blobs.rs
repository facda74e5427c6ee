//! Long values, which the log and the state share. A blob is deleted when its entry has been purged
//! and no row of the state refers to it, whichever comes last.

use bytes::Bytes;
use rusqlite::Connection;

use super::{MAX_WRITES, connection::execute};
use crate::{
    error::{Result, SqlResult, damaged},
    records::checksum,
};

/// A value of up to this length is kept in its row.
pub(super) const MAX_INLINE: usize = 1024;

pub(super) fn id_of(entry_index: u64, position: usize) -> i64 {
    entry_index.wrapping_mul(MAX_WRITES as u64).wrapping_add(position as u64).cast_signed()
}

pub(super) fn entry_index_of(id: i64) -> u64 {
    id.cast_unsigned() / MAX_WRITES as u64
}

pub(super) fn insert(db: &Connection, id: i64, value: &[u8]) -> Result<()> {
    execute(db, "INSERT OR REPLACE INTO blobs VALUES (?1, ?2)", (id, value))
}

pub(super) fn delete(db: &Connection, id: i64) -> Result<()> {
    execute(db, "DELETE FROM blobs WHERE id = ?1", [id])
}

/// The value of `key`, whose checksum is `sum`.
pub(super) fn read(db: &Connection, id: i64, key: &[u8], sum: u64) -> Result<Bytes> {
    let mut select = db.prepare_cached("SELECT value FROM blobs WHERE id = ?1").sql()?;
    verified(key, select.query_row([id], |row| row.get(0)).sql()?, sum)
}

pub(super) fn verified(key: &[u8], value: Vec<u8>, sum: u64) -> Result<Bytes> {
    match checksum(key, &value) == sum {
        true => Ok(value.into()),
        false => Err(damaged("a stored value fails its checksum")),
    }
}
