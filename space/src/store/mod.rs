//! A host's folder: one SQLite file, room in reserve for it, the node's key, and a lock.
//!
//! Only [`Store::apply`] writes. Text from a client is always a bound parameter, never part of the
//! SQL.

mod audit;
mod backup;
mod catalogue;
mod change;
mod disk;
mod folder;
mod keys;
mod paging;
mod prepared;
mod search;

use std::{
    fmt,
    fs::File,
    path::PathBuf,
    time::{SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, ffi};

pub(crate) use self::{
    catalogue::{HOST, SpaceVersionId},
    change::StoreChange,
    prepared::Prepared,
    search::Snapshot,
};
use crate::{Error, ErrorKind, limits::LOG_BYTES, wire};

const FILE: &str = "spaces.db";
/// SQLite's write-ahead log. It is called the journal here, since *the log* is the store's own [log of changes](change).
const JOURNAL: &str = "spaces.db-wal";

/// The spaces, users and rights of one [`Host`](crate::Host), in a folder that it has to itself.
pub struct Store {
    db: Connection,
    folder: PathBuf,
    /// Dropped after `db`.
    disk: disk::DiskReserve,
    pub(crate) id: [u8; 16],
    /// The end of the log.
    pub(crate) position: i64,
    /// The last tuple id that was given out, including those of uncommitted writes.
    pub(crate) last_tuple: i64,
    is_new: bool,
    _lock: File,
}

/// A tuple in the store.
#[derive(Clone, Debug)]
pub(crate) struct TupleRow {
    pub id: i64,
    pub fields: Bytes,
    pub expires: Option<i64>,
}

impl TupleRow {
    pub fn is_live(&self, now: i64) -> bool {
        self.expires.is_none_or(|expires| expires > now)
    }

    pub fn found(self, now: i64) -> wire::FoundTuple {
        let left = self.expires.map(|expires| expires.saturating_sub(now).max(1).unsigned_abs());
        (self.id, wire::WireTuple(self.fields, left))
    }
}

/// Why an operation on the store failed.
#[derive(Debug)]
pub(crate) enum StoreError {
    /// It failed before anything was changed.
    Refused(Error),
    /// Everything since the last commit must be rolled back.
    NeedsRollback(Error),
}

pub(crate) type StoreResult<T> = Result<T, StoreError>;

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        let Some(cause) = error.sqlite_error() else { return damaged(error) };
        Self::NeedsRollback(match cause.code {
            ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase => return damaged(error),
            ErrorCode::DiskFull => disk_full(),
            // The index of the journal could not grow.
            _ if cause.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE => disk_full(),
            _ if cause.extended_code.get() == ffi::SQLITE_IOERR_FSYNC => ErrorKind::OutcomeUnknown
                .because("the host's disk failed to sync; the outcome is unknown"),
            _ => ErrorKind::Storage.because(format_args!("the host's store failed: {error}")),
        })
    }
}

impl StoreError {
    pub fn into_error(self) -> Error {
        let (Self::Refused(error) | Self::NeedsRollback(error)) = self;
        error
    }
}

fn disk_full() -> Error {
    ErrorKind::Storage.because("the host's disk is full")
}

fn damaged(how: impl fmt::Display) -> StoreError {
    let why = format!("the store is damaged ({how}); restore it from a backup");
    StoreError::NeedsRollback(ErrorKind::Storage.because(why))
}

/// Milliseconds since 1970. It uses the wall clock, since a time to live outlasts the process.
pub(crate) fn now() -> i64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_millis().try_into().unwrap_or(i64::MAX)
}

impl Store {
    pub(crate) fn begin(&mut self) -> StoreResult<()> {
        self.before_batch();
        self.execute("BEGIN", [])
    }

    /// Returns once all is on disk.
    pub(crate) fn commit(&mut self, began_at: i64) -> StoreResult<()> {
        if self.position != began_at {
            self.execute("UPDATE store SET last_tuple = ?1", [self.last_tuple])?;
            self.trim_log(self.position - LOG_BYTES)?;
        }
        self.execute("COMMIT", []).inspect(|()| self.after_commit())
    }

    pub(crate) fn roll_back(&mut self, began_at: i64) {
        self.position = began_at;
        // After some errors SQLite has done so itself. If it cannot, the next `begin` says so.
        let _ = self.execute("ROLLBACK", []);
    }

    fn execute(&self, sql: &'static str, params: impl Params) -> StoreResult<()> {
        Ok(self.db.prepare_cached(sql)?.execute(params).map(drop)?)
    }

    fn one<T>(
        &self,
        sql: &'static str,
        params: impl Params,
        read: impl FnOnce(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> StoreResult<Option<T>> {
        Ok(self.db.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn all<T>(
        &self,
        sql: &'static str,
        params: impl Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> StoreResult<Vec<T>> {
        Ok(self.db.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.folder).finish()
    }
}
