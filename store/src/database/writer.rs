//! The one connection that changes a database.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use rusqlite::Connection;

use super::{
    connection::{self, execute, open_writer, pragma},
    folder::{Folder, database_file},
    log,
    mark::{MarkFile, SyncMark},
    meta::{LogState, MetaRecord},
    room::DiskRoom,
    snapshot::StagedSnapshot,
    state,
    view::Readers,
};
use crate::{
    error::{Error, Result, SqlResult},
    records::{Applied, Entry, EntryId, Identity, Membership, ReplicaNode, Vote},
};

/// Leaves room for the rest of the sync mark.
const MAX_DAMAGE_TEXT: usize = 200;

pub(crate) enum Operation {
    SetIdentity(Identity),
    SaveVote(Vote),
    Append(Vec<Entry>),
    TruncateAfter(Option<EntryId>),
    Purge(EntryId),
    Apply(Vec<Entry>),
}

impl Operation {
    /// What is applied or purged is not synced. If it is lost, the log still has it. A membership is,
    /// since the sync mark tells from it whether there are other replicas.
    fn needs_sync(&self) -> bool {
        match self {
            Self::Purge(_) => false,
            Self::Apply(entries) => entries.iter().any(Entry::is_membership),
            _ => true,
        }
    }
}

pub(crate) struct Database {
    /// Before `db`, since the last connection to close must be one that can checkpoint.
    readers: ClosedOnDrop,
    db: Connection,
    generation: u64,
    mark: MarkFile,
    records: MetaRecords,
    page_size: u64,
    is_syncing: Option<bool>,
    folder: Folder,
}

#[derive(Clone)]
struct MetaRecords {
    identity: Identity,
    log: LogState,
    applied: Applied,
}

impl MetaRecords {
    fn read(db: &Connection) -> Result<Self> {
        Ok(Self {
            identity: Identity::read(db)?,
            log: LogState::read(db)?,
            applied: Applied::read(db)?,
        })
    }
}

struct ClosedOnDrop(Readers);

impl Drop for ClosedOnDrop {
    fn drop(&mut self) {
        self.0.switch_to(&PathBuf::new());
    }
}

impl Database {
    pub(super) fn open(folder: Folder, generation: u64) -> Result<Self> {
        let file = database_file(folder.path(), generation);
        let db = open_writer(&file, folder.room().checkpoint_bytes())?;
        let mut database = Self {
            readers: ClosedOnDrop(Readers::new(&file)),
            records: MetaRecords::read(&db)?,
            page_size: pragma(&db, "page_size")?,
            mark: MarkFile::open(folder.path())?,
            is_syncing: None,
            db,
            generation,
            folder,
        };
        database.sync_write_ahead_log()?;
        database.note_synced()?;
        database.measure_free_pages()?;
        Ok(database)
    }

    /// After a crash of the process, the last transaction may be readable although it was never synced.
    fn sync_write_ahead_log(&self) -> Result<()> {
        let [write_ahead_log, _] = connection::side_files(&self.file());
        Ok(std::fs::File::options().write(true).open(write_ahead_log)?.sync_all()?)
    }

    fn file(&self) -> PathBuf {
        database_file(self.folder.path(), self.generation)
    }

    pub fn identity(&self) -> &Identity {
        &self.records.identity
    }

    pub fn log(&self) -> LogState {
        self.records.log
    }

    pub fn applied(&self) -> &Applied {
        &self.records.applied
    }

    pub fn readers(&self) -> Readers {
        self.readers.0.clone()
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    pub fn is_sole(&self) -> bool {
        let MetaRecords { identity, applied, .. } = &self.records;
        identity.is_restored || applied.membership.has_only(identity.replica)
    }

    /// Runs operations in one transaction, with one sync. If it fails, none has run.
    pub fn execute<'a>(
        &mut self,
        mut operations: impl Iterator<Item = &'a Operation> + Clone,
    ) -> Result<()> {
        let needs_sync = operations.clone().any(Operation::needs_sync);
        self.transact(needs_sync, |db, records| operations.try_for_each(|it| run(db, records, it)))
    }

    fn transact(
        &mut self,
        needs_sync: bool,
        work: impl FnOnce(&Connection, &mut MetaRecords) -> Result<()>,
    ) -> Result<()> {
        if self.is_syncing != Some(needs_sync) {
            let mode = if needs_sync {
                "PRAGMA synchronous = FULL"
            } else {
                "PRAGMA synchronous = NORMAL"
            };
            self.db.execute_batch(mode).sql()?;
            self.is_syncing = Some(needs_sync);
        }
        let (db, old, mut new) = (&self.db, &self.records, self.records.clone());
        new.log.syncs += u64::from(needs_sync);
        execute(db, "BEGIN IMMEDIATE", [])?;
        let outcome = work(db, &mut new).and_then(|()| {
            write_if_changed(db, &old.identity, &new.identity)?;
            write_if_changed(db, &old.log, &new.log)?;
            write_if_changed(db, &old.applied, &new.applied)?;
            execute(db, "COMMIT", [])
        });
        if !db.is_autocommit() {
            execute(db, "ROLLBACK", [])?;
        }
        outcome?;
        self.records = new;
        // The transaction stands, so what follows must not make the caller repeat it.
        let noted = if needs_sync { self.note_synced() } else { Ok(()) };
        if let Err(error) = noted.and_then(|()| self.measure_free_pages()) {
            tracing::debug!(%error, "the sync mark was not written");
        }
        Ok(())
    }

    fn note_synced(&mut self) -> Result<()> {
        self.folder.platform().note_synced(&self.file());
        self.write_mark(None)
    }

    fn write_mark(&mut self, damage: Option<String>) -> Result<()> {
        let (identity, syncs) = (self.records.identity.clone(), self.records.log.syncs);
        self.mark.write(SyncMark { identity, is_sole: self.is_sole(), damage, syncs })
    }

    fn measure_free_pages(&self) -> Result<()> {
        self.room().set_reusable(pragma(&self.db, "freelist_count")? * self.page_size);
        Ok(())
    }

    pub fn room(&self) -> &Arc<DiskRoom> {
        self.folder.room()
    }

    /// After a write has found the disk full. Returns whether some of the reserve was left to give up.
    pub fn make_room(&self) -> bool {
        let has_released = self.room().release_some_reserve();
        // If this fails too, so does the next write, which reports it.
        self.db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)").ok();
        has_released
    }

    /// Replaces the state. The vote and the entries after the snapshot are kept.
    pub fn install(&mut self, snapshot: StagedSnapshot) -> Result<()> {
        let (old, new) = (self.file(), database_file(self.folder.path(), self.generation + 1));
        snapshot.finish(&self.records.identity, Some(&self.db), &new)?;
        let db = open_writer(&new, self.room().checkpoint_bytes())?;
        self.records = MetaRecords::read(&db)?;
        self.readers.0.switch_to(&new);
        (self.db, self.generation, self.is_syncing) = (db, self.generation + 1, None);
        connection::remove(&old);
        self.note_synced()?;
        self.measure_free_pages()
    }

    /// Makes a restored replica the only one of a new epoch. Its whole log is applied, since any entry
    /// may have been acknowledged.
    pub fn begin_epoch(&mut self, node: ReplicaNode) -> Result<()> {
        let platform = self.folder.platform().clone();
        self.transact(true, |db, MetaRecords { identity, log, applied }| {
            log::for_each_after(db, applied.last, |entry| state::apply(db, log, applied, entry))?;
            applied.last.iter().try_for_each(|last| log::purge(db, log, *last))?;
            // The clock keeps two restores of one backup apart.
            let (epoch, replica) =
                (platform.wall_clock().max(identity.epoch + 1), platform.random());
            *identity = Identity { epoch, replica, is_restored: false, ..identity.clone() };
            let (voters, nodes) =
                (vec![BTreeSet::from([replica])], BTreeMap::from([(replica, node)]));
            (applied.membership, applied.membership_entry) =
                (Membership { voters, nodes }, applied.last);
            let term = applied.last.map_or(0, |last| last.term);
            log.vote = Some(Vote { term, candidate: replica, is_committed: false });
            Ok(())
        })
    }

    /// Closes a database that was found damaged, without a checkpoint. Unless it is the only replica,
    /// the next start knows of the damage at once.
    pub fn close_damaged(mut self, cause: Error) -> Error {
        let text = cause.to_string();
        if !self.is_sole() {
            self.write_mark(Some(text[..text.floor_char_boundary(MAX_DAMAGE_TEXT)].into())).ok();
        }
        self.db
            .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
            .ok();
        cause
    }
}

fn write_if_changed<R: MetaRecord + PartialEq>(db: &Connection, old: &R, new: &R) -> Result<()> {
    if old == new { Ok(()) } else { new.write(db) }
}

fn run(db: &Connection, records: &mut MetaRecords, operation: &Operation) -> Result<()> {
    let MetaRecords { identity, log, applied } = records;
    match operation {
        Operation::SetIdentity(new) => *identity = new.clone(),
        Operation::SaveVote(vote) => log.vote = Some(*vote),
        Operation::Append(entries) => entries.iter().try_for_each(|it| log::append(db, log, it))?,
        Operation::TruncateAfter(kept) => log::truncate_after(db, log, *kept)?,
        Operation::Purge(last) => log::purge(db, log, *last)?,
        Operation::Apply(entries) => {
            entries.iter().try_for_each(|entry| state::apply(db, log, applied, entry))?;
        }
    }
    Ok(())
}
