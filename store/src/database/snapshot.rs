//! Copying the state into a new database, a few rows at a time. A snapshot is never built in
//! advance: it is read from a [`View`] while it is sent.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use bytes::Bytes;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::{
    blobs,
    connection::{create, pragma, sync_folder},
    log,
    meta::{LogState, MetaRecord},
    state,
    view::View,
};
use crate::{
    error::{ErrorKind, Result, SqlResult, damaged},
    records::{Applied, Identity, Value, checksum},
};

/// Above every key, since no service has the number 255.
pub(super) const END_OF_KEYS: &[u8] = &[u8::MAX];
const PART_BYTES: usize = 1 << 20;
/// A copy is synced after so many bytes, so that its last sync does not hold up the disk for long.
const SYNC_BYTES: usize = 32 << 20;

pub(super) fn key_after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SnapshotRow {
    pub(super) key: Bytes,
    blob: Option<i64>,
    pub(super) value: Value,
}

/// How far a snapshot has been read.
#[derive(Default)]
pub(crate) struct SnapshotCursor {
    next_key: Vec<u8>,
    digest: u64,
}

impl View {
    /// The next rows, or none after the last. It then fails if the state lacks some.
    pub fn snapshot_part(&self, cursor: &mut SnapshotCursor) -> Result<Vec<SnapshotRow>> {
        let rows = state::read(self.db(), &cursor.next_key[..]..END_OF_KEYS, PART_BYTES)?;
        match rows.last() {
            Some(last) => cursor.next_key = key_after(&last.key),
            None if cursor.digest == self.applied().digest => {}
            None => return Err(damaged("rows of the state are missing")),
        }
        cursor.digest =
            rows.iter().fold(cursor.digest, |sum, row| sum.wrapping_add(row.value.checksum));
        Ok(rows
            .into_iter()
            .map(|row| SnapshotRow { key: row.key, blob: row.blob, value: row.value })
            .collect())
    }

    /// The bytes in use, of the state and the log together.
    pub fn size(&self) -> Result<u64> {
        let pages =
            pragma(self.db(), "page_count")?.saturating_sub(pragma(self.db(), "freelist_count")?);
        Ok(pages * pragma(self.db(), "page_size")?)
    }
}

/// A database that is being filled. Its file is removed unless it is finished.
pub(crate) struct StagedSnapshot {
    db: Connection,
    file: RemovedOnDrop,
    applied: Applied,
    digest: u64,
    unsynced: usize,
}

struct RemovedOnDrop(PathBuf, File);

impl Drop for RemovedOnDrop {
    fn drop(&mut self) {
        // After the rename there is no such file.
        fs::remove_file(&self.0).ok();
    }
}

impl StagedSnapshot {
    /// For the state that `applied` describes.
    pub(super) fn begin(path: PathBuf, applied: Applied) -> Result<Self> {
        let db = create(&path)?;
        let file = File::options().write(true).open(&path)?;
        Ok(Self { db, file: RemovedOnDrop(path, file), applied, digest: 0, unsynced: 0 })
    }

    pub(super) fn copy_of(view: &View, path: PathBuf) -> Result<Self> {
        let (mut copy, mut cursor) =
            (Self::begin(path, view.applied().clone())?, SnapshotCursor::default());
        loop {
            match view.snapshot_part(&mut cursor)?.as_slice() {
                [] => return Ok(copy),
                rows => copy.add(rows)?,
            }
        }
    }

    pub fn applied(&self) -> &Applied {
        &self.applied
    }

    pub fn add(&mut self, rows: &[SnapshotRow]) -> Result<()> {
        for SnapshotRow { key, blob, value } in rows {
            if checksum(key, &value.bytes) != value.checksum {
                return Err(ErrorKind::Invalid.because("a part of a snapshot fails its checksum"));
            }
            self.insert(key, value, *blob)?;
        }
        Ok(())
    }

    /// Describes the rows that it has been given. Their digest is filled in.
    pub(super) fn set_applied(&mut self, applied: Applied) {
        self.applied = Applied { digest: self.digest, ..applied };
    }

    pub(super) fn insert(&mut self, key: &[u8], value: &Value, blob: Option<i64>) -> Result<()> {
        blob.iter().try_for_each(|id| blobs::insert(&self.db, *id, &value.bytes))?;
        state::insert(&self.db, key, value, blob)?;
        self.digest = self.digest.wrapping_add(value.checksum);
        self.unsynced += key.len() + value.bytes.len();
        if self.unsynced >= SYNC_BYTES {
            self.unsynced = 0;
            self.file.1.sync_data()?;
        }
        Ok(())
    }

    /// Fails if rows are missing.
    pub fn check_complete(&self) -> Result<()> {
        match self.digest == self.applied.digest {
            true => Ok(()),
            false => Err(damaged("rows of the state are missing")),
        }
    }

    /// Adds the vote of `source` and those of its entries that follow the snapshot, and makes it the
    /// database `target` in one atomic step.
    pub(super) fn finish(
        self,
        identity: &Identity,
        source: Option<&Connection>,
        target: &Path,
    ) -> Result<()> {
        let last = self.applied.last;
        let old = source.map(LogState::read).transpose()?.unwrap_or_default();
        let mut log = LogState { purged: last, last, bytes: 0, syncs: old.syncs + 1, ..old };
        if let Some(source) = source {
            log::for_each_after(source, last, |entry| log::append(&self.db, &mut log, entry))?;
        }
        identity.write(&self.db)?;
        log.write(&self.db)?;
        self.applied.write(&self.db)?;
        // A crash during a later change of mode would leave a journal that no reader can roll back.
        self.db.execute_batch("COMMIT; PRAGMA journal_mode = WAL").sql()?;
        self.db.close().map_err(|(_, error)| error).sql()?;
        self.file.1.sync_all()?;
        fs::rename(&self.file.0, target)?;
        target.parent().map_or(Ok(()), sync_folder)
    }
}
