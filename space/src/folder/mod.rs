//! A host's data folder. It is that of a store with one replica, or one of the first release, which is
//! migrated when it is opened.

mod audit;
mod first_format;
mod migration;

use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use rootcast_store::{DataFolder, LockedFolder};

use crate::{
    Error, ErrorKind,
    error::from_store_error,
    rows::{backup::BackupFilter, catalogue::space_names},
    wire::SPACE_SERVICE,
};

/// The spaces, users and rights of one [`Host`](crate::Host), in a folder that it has to itself.
pub struct Store {
    folder: DataFolder,
    names: BTreeSet<String>,
    is_new: bool,
}

impl Store {
    /// Opens the store in a folder, or makes both. A folder of the first release is migrated, which needs
    /// room for a second copy; if that is interrupted, the next call begins it anew. It blocks meanwhile.
    ///
    /// It fails, and changes nothing, if another process has the store, or that is damaged, of a newer
    /// format or one of several replicas. It also fails on read-only media, from which
    /// [`backup`](Self::backup) restores.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        Self::open_in(folder).map_err(|error| with_context("open the store in", folder, error))
    }

    fn open_in(path: &Path) -> Result<Self, Error> {
        let locked = lock(path)?;
        let is_new = !DataFolder::exists(path) && !DataFolder::holds_spaces(path);
        if is_new {
            first_format::refuse_lone_journal(path)?;
            locked
                .new_store(SPACE_SERVICE)
                .and_then(|new| new.finish())
                .map_err(from_store_error)?;
        }
        migration::migrate_in_place(path, &locked)?;
        let folder = locked.open(None).map_err(from_store_error)?;
        if folder.is_sole() != Some(true) {
            return Err(ErrorKind::Storage.because(format_args!(
                "it is one of the replicas of the store {0:?}; serve it with `rootcast store serve {0}`",
                folder.name()
            )));
        }
        let names =
            folder.read(SPACE_SERVICE, |map| space_names(&map)).map_err(from_store_error)?;
        Ok(Self { folder, names: names.into_iter().collect(), is_new })
    }

    /// Whether [`open`](Self::open) made it, as the folder had none.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Where to keep the key of the host's node, so that it has one id for good.
    pub fn key_file(&self) -> PathBuf {
        self.folder.key_file()
    }

    /// Checks the store in `folder` and copies it, as it is at one moment, to a folder that has no
    /// store. It may be any replica's, be served meanwhile, or be on read-only media. It blocks until the
    /// copy is on disk.
    ///
    /// The key is left out, so that a cluster can tell the copy's host from the original's, and so is the
    /// text of every tuple that has been removed or has expired. Once the copy is opened, its new tuples get
    /// ids far above those that the original has given since.
    pub fn backup(folder: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<(), Error> {
        let (folder, to) = (folder.as_ref(), to.as_ref());
        if DataFolder::exists(to) || DataFolder::holds_spaces(to) {
            let why = format!("{} has a store already", to.display());
            return Err(with_context("back up", folder, ErrorKind::Storage.because(why)));
        } else if first_format::is_in(folder) {
            return migration::migrate_copy(folder, to)
                .map_err(|it| with_context("back up", folder, it));
        }
        let mut rows = BackupFilter::new(now());
        DataFolder::backup_filtered(folder, to, SPACE_SERVICE, |key, value| rows.filter(key, value))
            .map_err(from_store_error)
    }

    /// It may lack those that were created just before a crash.
    pub(crate) fn names(&self) -> &BTreeSet<String> {
        &self.names
    }

    pub(crate) fn into_folder(self) -> DataFolder {
        self.folder
    }
}

fn lock(path: &Path) -> Result<LockedFolder, Error> {
    LockedFolder::lock(path).map_err(from_store_error)
}

fn with_context(action: &str, folder: &Path, cause: Error) -> Error {
    cause.kind().because(format_args!("cannot {action} {}: {cause}", folder.display()))
}

/// This machine's time, in milliseconds since 1970.
fn now() -> i64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_millis().try_into().unwrap_or(i64::MAX)
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.folder).finish()
    }
}
