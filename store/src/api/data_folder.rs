//! A replica's folder, before the replica runs.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;

use super::{LockedFolder, check_name};
use crate::{
    Error, ErrorKind,
    database::{self, Folder, Opened},
    platform::RealPlatform,
    service::{SYSTEM_SERVICE, StateSnapshot},
};

/// The first release's database of tuple spaces, and the file that marks its migration.
const SPACE_FILES: [&str; 2] = ["spaces.db", "migrating"];

/// The folder in which one replica keeps its copy of a store. It is locked until this, or the
/// [`Replica`](crate::Replica) that is made of it, has ended. All of its functions block.
pub struct DataFolder {
    pub(super) name: String,
    pub(super) folder: Folder,
    pub(super) opened: Opened,
}

impl DataFolder {
    /// Opens the folder of a replica of the store `name`, or makes it.
    ///
    /// It fails, and changes nothing, if another process has the folder, if it holds another store or a
    /// newer format, or if it is damaged and was the store's only replica. Any other damaged folder
    /// opens, and its replica repairs it from the others.
    ///
    /// A store that a host of tuple spaces has founded takes the first name that it is opened with.
    pub fn open(path: impl AsRef<Path>, name: &str) -> Result<Self, Error> {
        let path = path.as_ref();
        check_name("store", name)?;
        Self::open_in(path, name)
            .map_err(|it| it.in_context(format_args!("cannot open {}", path.display())))
    }

    fn open_in(path: &Path, name: &str) -> Result<Self, Error> {
        if Self::holds_spaces(path) {
            return Err(ErrorKind::Storage.because(
                "it holds tuple spaces of the first release, which `rootcast_space::Store::open` migrates",
            ));
        }
        LockedFolder::lock(path)?.open(Some(name))
    }

    /// Whether a folder has a replica's files.
    pub fn exists(path: impl AsRef<Path>) -> bool {
        database::holds_store(path.as_ref())
    }

    /// Whether a folder has tuple spaces of the first release, which [`open`](Self::open) refuses until
    /// `rootcast_space::Store::open` has migrated them.
    pub fn holds_spaces(path: impl AsRef<Path>) -> bool {
        SPACE_FILES.iter().any(|file| path.as_ref().join(file).exists())
    }

    /// The store's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether its replica is the store's only voter, or `None` if damaged files do not tell.
    pub fn is_sole(&self) -> Option<bool> {
        match &self.opened {
            Opened::Whole(database) => Some(database.is_sole()),
            Opened::Damaged(damage) => damage.is_sole,
        }
    }

    /// Whether it belongs to no store yet.
    pub fn is_empty(&self) -> bool {
        matches!(&self.opened, Opened::Whole(database) if database.identity().store.is_none())
    }

    /// Where to keep the key of the replica's node, so that it has one id for good.
    pub fn key_file(&self) -> PathBuf {
        self.folder.path().join("key")
    }

    /// Copies the store in `from`, whose replica may be running, to a folder that has none. Every
    /// checksum is verified on the way. For a store with tuple spaces, `rootcast_space::Store::backup`
    /// also leaves out the text of the tuples that are gone.
    ///
    /// To restore the copy, start a replica on it. It is then the store's only voter, in a new *epoch*:
    /// clients follow it, and any replicas of the old epoch set their files aside and copy from it.
    pub fn backup(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<(), Error> {
        Self::backup_filtered(from.as_ref(), to.as_ref(), SYSTEM_SERVICE, |_, value| Some(value))
    }

    /// Makes a stopped replica start as a restored [backup](Self::backup) does. It is for when a
    /// majority is lost for good: what only the others had is then lost.
    pub fn recover(path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        database::recover(path, Arc::new(RealPlatform))
            .map_err(|it| it.in_context(format_args!("cannot recover {}", path.display())))
    }
}

/// For rootcast's own crates.
#[doc(hidden)]
impl DataFolder {
    /// `filter` gets one service's rows in the order of their keys, and says what the copy is to have.
    pub fn backup_filtered(
        from: &Path,
        to: &Path,
        service: u8,
        mut filter: impl FnMut(&[u8], Bytes) -> Option<Bytes>,
    ) -> Result<(), Error> {
        let filter = &mut |key: &[u8], value| match key.strip_prefix(&[service]) {
            Some(key) => filter(key, value),
            None => Some(value),
        };
        database::backup(from, to, Arc::new(RealPlatform), filter)
            .map_err(|it| match it.kind() {
                ErrorKind::Damaged => it.in_context("its files are damaged"),
                _ => it,
            })
            .map_err(|it| it.in_context(format_args!("cannot back up {}", from.display())))
    }

    /// Reads a service's map, which may lack the last changes before a crash.
    pub fn read<T>(
        &self,
        service: u8,
        read: impl FnOnce(StateSnapshot<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match &self.opened {
            Opened::Whole(it) => read(StateSnapshot { view: &it.readers().view()?, service }),
            Opened::Damaged(damage) => Err(damage.cause.clone()),
        }
    }
}

impl fmt::Debug for DataFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DataFolder")
            .field("path", &self.folder.path())
            .field("store", &self.name)
            .finish()
    }
}
