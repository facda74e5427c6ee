//! Reading a database beside its writer.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use rusqlite::Connection;

use super::{
    connection::{execute, open_reader},
    log,
    meta::MetaRecord,
    state,
};
use crate::{
    error::Result,
    lock,
    records::{Applied, Entry},
};

const MAX_IDLE_CONNECTIONS: usize = 6;

/// Opens views of a replica's current database.
#[derive(Clone)]
pub(crate) struct Readers(Arc<Mutex<ConnectionPool>>);

struct ConnectionPool {
    file: Arc<PathBuf>,
    idle: Vec<Connection>,
}

impl Readers {
    pub(super) fn new(file: &Path) -> Self {
        Self(Arc::new(Mutex::new(ConnectionPool { file: Arc::new(file.into()), idle: Vec::new() })))
    }

    /// Closes the idle connections, and opens later views on this file.
    pub(super) fn switch_to(&self, file: &Path) {
        *lock(&self.0) = ConnectionPool { file: Arc::new(file.into()), idle: Vec::new() };
    }

    pub fn view(&self) -> Result<View> {
        // The lock is held until the view has begun, so that its file is not replaced meanwhile.
        let mut pool = lock(&self.0);
        let db = pool.idle.pop().map_or_else(|| open_reader(&pool.file), Ok)?;
        execute(&db, "BEGIN", [])?;
        let applied = Applied::read(&db)?;
        Ok(View { db: Some(db), applied, readers: self.clone(), file: pool.file.clone() })
    }
}

/// The database at one moment. While it is open, SQLite cannot reuse its write-ahead log.
pub(crate) struct View {
    /// `None` only while it is dropped.
    db: Option<Connection>,
    applied: Applied,
    readers: Readers,
    file: Arc<PathBuf>,
}

impl View {
    pub(super) fn db(&self) -> &Connection {
        self.db.as_ref().expect("it is taken only by `drop`")
    }

    pub fn applied(&self) -> &Applied {
        &self.applied
    }

    /// The rows in a range of keys, until they take `max_bytes`. That is at least one, if there is one.
    pub fn rows(&self, keys: Range<&[u8]>, max_bytes: usize) -> Result<Vec<(Bytes, Bytes)>> {
        let rows = state::read(self.db(), keys, max_bytes)?;
        Ok(rows.into_iter().map(|row| (row.key, row.value.bytes)).collect())
    }

    pub fn keys(&self, keys: Range<&[u8]>, limit: usize) -> Result<Vec<Bytes>> {
        state::keys(self.db(), keys, limit)
    }

    /// The log's entries in a range, until they take `max_bytes`.
    pub fn entries(&self, range: Range<u64>, max_bytes: usize) -> Result<Vec<Entry>> {
        log::read(self.db(), range, max_bytes)
    }
}

impl Drop for View {
    fn drop(&mut self) {
        let db = self.db.take().filter(|db| execute(db, "ROLLBACK", []).is_ok());
        let mut pool = lock(&self.readers.0);
        if Arc::ptr_eq(&pool.file, &self.file) && pool.idle.len() < MAX_IDLE_CONNECTIONS {
            pool.idle.extend(db);
        }
    }
}
