//! The *sync mark*: a small file beside the database that says how far that was synced, and whose it is.
//!
//! SQLite takes a damaged write-ahead log for one that ends early, and would silently lose votes and
//! entries that were acknowledged. The mark is written after each sync and is itself not synced, so it
//! is never ahead of a sound database. A database that is behind it is therefore damaged. So is one
//! that has no mark, since nothing then shows how much it has lost.

use std::{
    fs::{self, File},
    io::{Seek, Write},
    path::Path,
};

use rootcast_store_client::wire::encode;
use serde::{Deserialize, Serialize};

use super::connection::{FORMAT, check_format, sync_folder};
use crate::{
    error::Result,
    records::{Identity, checksum},
};

pub(super) const FILE: &str = "replica";
/// One sector, so that it is overwritten in place, even on a full disk.
const LENGTH: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SyncMark {
    pub identity: Identity,
    /// Whether the replica is its store's only voter.
    pub is_sole: bool,
    /// Damage that was found while it ran, which a quick start might not find again.
    pub damage: Option<String>,
    pub syncs: u64,
}

impl SyncMark {
    /// The mark of a database that has not been opened yet.
    pub fn first(identity: &Identity) -> Self {
        Self { identity: identity.clone(), is_sole: identity.is_restored, damage: None, syncs: 0 }
    }

    /// Makes it the folder's mark in one atomic step, by way of the file `temporary`.
    pub fn install(self, folder: &Path, temporary: &Path) -> Result<()> {
        MarkFile::open_at(temporary)?.write(self)?;
        fs::rename(temporary, folder.join(FILE))?;
        sync_folder(folder)
    }

    /// `None` if it is missing or damaged.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let bytes = fs::read(folder.join(FILE)).unwrap_or_default();
        let Some((sum, body)) = bytes.split_first_chunk() else { return Ok(None) };
        match postcard::take_from_bytes(body) {
            Ok((format, mark)) if checksum(FILE.as_bytes(), body) == u64::from_be_bytes(*sum) => {
                check_format(format).map(|()| postcard::from_bytes(mark).ok())
            }
            _ => Ok(None),
        }
    }
}

pub(super) struct MarkFile {
    file: File,
    written: Option<SyncMark>,
}

impl MarkFile {
    pub fn open(folder: &Path) -> Result<Self> {
        Self::open_at(&folder.join(FILE))
    }

    fn open_at(path: &Path) -> Result<Self> {
        let file = File::options().create(true).write(true).truncate(false).open(path)?;
        Ok(Self { file, written: None })
    }

    /// It is synced only if more than its count has changed.
    pub fn write(&mut self, mark: SyncMark) -> Result<()> {
        let mut body = encode(&(FORMAT, &mark)).to_vec();
        body.resize(LENGTH - size_of::<u64>(), 0);
        self.file.rewind()?;
        self.file
            .write_all(&[&checksum(FILE.as_bytes(), &body).to_be_bytes()[..], &body].concat())?;
        let previous = self.written.take().map(|it| SyncMark { syncs: mark.syncs, ..it });
        if previous.as_ref() != Some(&mark) {
            self.file.set_len(LENGTH as u64)?;
            self.file.sync_all()?;
        }
        self.written = Some(mark);
        Ok(())
    }
}
