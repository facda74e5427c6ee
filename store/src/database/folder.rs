//! A replica's data folder: locking it, telling a whole database from a damaged one, and setting
//! damaged files aside. Files that are refused are never written to.
//!
//! The database is `store-N.db`. A snapshot is received into a new file, and takes the next `N` when it
//! is complete, so the highest one is always the current one.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use rootcast_store_client::wire::StoreId;

use super::{
    check::check_whole,
    connection::{self, FORMAT, check_format, format_of, open_reader, side_files, sync_folder},
    mark::{self, SyncMark},
    meta::{LogState, MetaRecord},
    room::DiskRoom,
    snapshot::StagedSnapshot,
    view::{Readers, View},
    writer::Database,
};
use crate::{
    error::{Error, ErrorKind, Result, damaged},
    platform::Platform,
    records::{Applied, Identity},
};

pub(super) const LOCK: &str = "lock";
const UNFINISHED: &str = "unfinished";
/// A database up to this size is checked before it is used, and a larger one in the background.
const MAX_CHECKED_AT_START: u64 = 32 << 20;

/// A data folder that this process has locked. The lock lasts as long as any clone, or until
/// [`unlock`](Self::unlock).
#[derive(Clone)]
pub(crate) struct Folder {
    path: Arc<Path>,
    platform: Arc<dyn Platform>,
    room: Arc<DiskRoom>,
    lock: Arc<File>,
}

pub(crate) enum Opened {
    Whole(Box<Database>),
    Damaged(Damage),
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Start,
    /// The operator accepts that the last writes may be lost, so it needs no sync mark.
    Recover,
}

/// What is known of a replica whose files cannot be used.
pub(crate) struct Damage {
    pub cause: Error,
    pub identity: Option<Identity>,
    /// `None` if the files do not tell.
    pub is_sole: Option<bool>,
}

pub(super) fn database_file(folder: &Path, generation: u64) -> PathBuf {
    folder.join(format!("store-{generation}.db"))
}

/// The number in the name of a database, or of one of its side files.
fn generation_of(file: &Path) -> Option<u64> {
    file.file_stem()?.to_str()?.strip_prefix("store-")?.parse().ok()
}

fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

pub(super) fn current_generation(folder: &Path) -> io::Result<Option<u64>> {
    Ok(files_in(folder)?.iter().filter_map(|file| generation_of(file)).max())
}

/// Whether a folder has a replica's files, whole or not.
pub(crate) fn holds_store(folder: &Path) -> bool {
    folder.join(mark::FILE).exists() || matches!(current_generation(folder), Ok(Some(_)))
}

/// A view of a database, unless it is of another format or has lost what was synced.
pub(super) fn inspect(file: &Path, mark: Option<&SyncMark>) -> Result<View> {
    inspect_at(file, file, mark)
}

/// `location` is how SQLite is to open the file.
pub(super) fn inspect_at(file: &Path, location: &Path, mark: Option<&SyncMark>) -> Result<View> {
    // Beside an empty database, SQLite would delete the write-ahead log.
    if !file.exists() || file.metadata()?.len() == 0 {
        return Err(damaged("the database is missing or empty"));
    }
    match format_of(&open_reader(location)?)? {
        FORMAT => {}
        _ if mark.is_some() => return Err(damaged("the database's header has changed")),
        format => check_format(format)?,
    }
    let view = Readers::new(location).view()?;
    let log = LogState::read(view.db())?;
    match mark {
        Some(SyncMark { damage: Some(cause), .. }) => Err(damaged(cause)),
        Some(mark) if mark.syncs > log.syncs => {
            Err(damaged("the database has lost writes that were synced"))
        }
        _ => Ok(view),
    }
}

impl Folder {
    /// Makes the folder if there is none.
    pub fn lock(path: &Path, platform: Arc<dyn Platform>) -> Result<Self> {
        // SQLite would take a relative path that starts with `file:` for a URI.
        let path = std::path::absolute(path)?;
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        if !path.exists() {
            builder.recursive(true).create(&path)?;
            path.ancestors().skip(1).for_each(|parent| drop(sync_folder(parent)));
        }
        let lock = match File::options().create(true).append(true).open(path.join(LOCK)) {
            Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => {
                return Err(ErrorKind::Storage.because(
                    "the folder is read-only; to serve a store from there, back it up to a folder that is not",
                ));
            }
            lock => lock?,
        };
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                return Err(ErrorKind::InUse.because("another process is using it"));
            }
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        let room = Arc::new(DiskRoom::new(&path, platform.clone()));
        Ok(Self { path: path.into(), platform, room, lock: Arc::new(lock) })
    }

    /// Once the database is closed. Raft's tasks may hold a clone until their last calls have failed.
    pub fn unlock(&self) {
        self.room.hold_room_to_reopen();
        self.lock.unlock().ok();
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn platform(&self) -> &Arc<dyn Platform> {
        &self.platform
    }

    pub fn room(&self) -> &Arc<DiskRoom> {
        &self.room
    }

    /// Opens the database. If the folder is empty, it makes one for a replica of the store `name`.
    pub fn open(&self, name: &str) -> Result<Opened> {
        let was_never_made = current_generation(&self.path)?.is_none()
            && SyncMark::read(&self.path)?.is_some_and(|mark| mark.identity.store.is_none());
        if holds_store(&self.path) && !was_never_made {
            return self.open_existing(Purpose::Start);
        }
        let identity = self.new_identity(name, None);
        self.set_mark(SyncMark::first(&identity))?;
        Ok(Opened::Whole(self.create(&identity)?.into()))
    }

    pub(super) fn open_existing(&self, purpose: Purpose) -> Result<Opened> {
        let mark = SyncMark::read(&self.path)?;
        let generation = current_generation(&self.path)?.unwrap_or(0);
        let file = database_file(&self.path, generation);
        let absent = Vec::from_iter(side_files(&file).into_iter().filter(|it| !it.exists()));
        let [_, index_file] = side_files(&file);
        let index = fs::read(&index_file);
        let checked = inspect(&file, mark.as_ref()).and_then(|view| match purpose {
            Purpose::Start if mark.is_none() => Err(damaged(format_args!(
                "the file {:?} is missing or damaged; if no other is, `store recover` replaces it",
                mark::FILE
            ))),
            Purpose::Start if view.size()? > MAX_CHECKED_AT_START => {
                Identity::read(view.db()).map(drop)
            }
            Purpose::Start | Purpose::Recover => {
                Identity::read(view.db()).and_then(|_| check_whole(&view))
            }
        });
        if checked.is_err() {
            // Even to read, SQLite rebuilds its index of the write-ahead log.
            index.iter().for_each(|index| drop(fs::write(&index_file, index)));
            absent.iter().for_each(|made_by_sqlite| drop(fs::remove_file(made_by_sqlite)));
        }
        match checked.and_then(|()| Database::open(self.clone(), generation)) {
            Ok(database) => {
                self.remove_leftovers(generation)?;
                Ok(Opened::Whole(database.into()))
            }
            Err(cause) if cause.kind() == ErrorKind::Damaged => {
                let (identity, is_sole) = mark.map(|mark| (mark.identity, mark.is_sole)).unzip();
                Ok(Opened::Damaged(Damage { cause, identity, is_sole }))
            }
            Err(error) => Err(error),
        }
    }

    /// What a crash during a snapshot's transfer or installation has left.
    fn remove_leftovers(&self, generation: u64) -> Result<()> {
        for file in files_in(&self.path)? {
            if file.extension().is_some_and(|it| it.to_string_lossy().starts_with(UNFINISHED)) {
                fs::remove_file(file)?;
            } else if let Some(older) = generation_of(&file).filter(|it| *it < generation) {
                connection::remove(&database_file(&self.path, older));
            }
        }
        Ok(())
    }

    /// Deletes the files of a store that has never run.
    pub fn discard_store(&self) -> Result<()> {
        fs::remove_file(self.path.join(mark::FILE)).ok();
        self.remove_leftovers(u64::MAX)
    }

    fn unfinished_file(&self) -> PathBuf {
        self.path.join(format!("{:016x}.{UNFINISHED}", self.platform.random()))
    }

    /// Begins to receive the state that `applied` describes.
    pub fn stage(&self, applied: Applied) -> Result<StagedSnapshot> {
        StagedSnapshot::begin(self.unfinished_file(), applied)
    }

    pub fn stage_copy(&self, view: &View) -> Result<StagedSnapshot> {
        StagedSnapshot::copy_of(view, self.unfinished_file())
    }

    pub(super) fn set_mark(&self, mark: SyncMark) -> Result<()> {
        mark.install(&self.path, &self.unfinished_file())
    }

    fn new_identity(&self, name: &str, store: Option<(StoreId, u64)>) -> Identity {
        let (store, epoch) = store.map_or((None, 0), |(store, epoch)| (Some(store), epoch));
        let replica = self.platform.random();
        Identity { name: name.into(), replica, store, epoch, is_restored: false }
    }

    fn create(&self, identity: &Identity) -> Result<Database> {
        self.stage(Applied::default())?.finish(identity, None, &database_file(&self.path, 1))?;
        Database::open(self.clone(), 1)
    }

    /// Moves the files into a new subfolder, and makes the database of a new replica of this store and
    /// epoch. Meanwhile the sync mark reports damage, so after a crash the folder looks neither empty
    /// nor whole.
    pub fn start_over(&self, name: &str, store: (StoreId, u64)) -> Result<(Database, PathBuf)> {
        let named = |time| self.path.join(format!("set-aside-{time}"));
        let mut time = self.platform.wall_clock();
        while named(time).exists() {
            time += 1;
        }
        let (aside, mark) = (named(time), self.path.join(mark::FILE));
        fs::create_dir(&aside)?;
        if mark.exists() {
            fs::copy(&mark, aside.join(mark::FILE))?;
        }
        let identity = self.new_identity(name, Some(store));
        let damage = Some("its files were being set aside".into());
        self.set_mark(SyncMark { damage, ..SyncMark::first(&identity) })?;
        for file in files_in(&self.path)?.iter().filter(|file| generation_of(file).is_some()) {
            file.file_name().map_or(Ok(()), |name| fs::rename(file, aside.join(name)))?;
        }
        sync_folder(&aside)?;
        Ok((self.create(&identity)?, aside))
    }
}
