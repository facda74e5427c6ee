//! A replica's folder, before the replica runs.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::check_name;
use crate::{
    Error, ErrorKind,
    database::{self, Folder, Opened},
    platform::RealPlatform,
    replica::sole_damage,
};

/// The database of a host of tuple spaces.
const SPACES: &str = "spaces.db";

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
    pub fn open(path: impl AsRef<Path>, name: &str) -> Result<Self, Error> {
        let path = path.as_ref();
        check_name("store", name)?;
        Self::open_in(path, name)
            .map_err(|it| it.in_context(format_args!("cannot open {}", path.display())))
    }

    fn open_in(path: &Path, name: &str) -> Result<Self, Error> {
        if Self::holds_spaces(path) {
            return Err(
                ErrorKind::Storage.because("it holds tuple spaces, which `space serve` serves")
            );
        }
        let folder = Folder::lock(path, Arc::new(RealPlatform))?;
        let opened = folder.open(name)?;
        let identity = match &opened {
            Opened::Whole(database) => Some(database.identity()),
            Opened::Damaged(damage) if damage.is_sole == Some(true) => {
                return Err(sole_damage(&damage.cause));
            }
            Opened::Damaged(damage) => damage.identity.as_ref(),
        };
        match identity.filter(|it| it.store.is_some() && it.name != name) {
            Some(other) => {
                Err(ErrorKind::Storage.because(format_args!("it holds the store {:?}", other.name)))
            }
            None => Ok(Self { name: name.into(), folder, opened }),
        }
    }

    /// Whether a folder has a replica's files.
    pub fn exists(path: impl AsRef<Path>) -> bool {
        database::holds_store(path.as_ref())
    }

    /// Whether a folder has the files of a host of tuple spaces, which [`open`](Self::open) refuses.
    pub fn holds_spaces(path: impl AsRef<Path>) -> bool {
        path.as_ref().join(SPACES).exists()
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
    /// checksum is verified on the way.
    ///
    /// To restore the copy, start a replica on it. It is then the store's only voter, in a new *epoch*:
    /// clients follow it, and any replicas of the old epoch set their files aside and copy from it.
    pub fn backup(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<(), Error> {
        let from = from.as_ref();
        database::backup(from, to.as_ref(), Arc::new(RealPlatform))
            .map_err(|it| it.in_context(format_args!("cannot back up {}", from.display())))
    }

    /// Makes a stopped replica start as a restored [backup](Self::backup) does. It is for when a
    /// majority is lost for good: what only the others had is then lost.
    pub fn recover(path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        database::recover(path, Arc::new(RealPlatform))
            .map_err(|it| it.in_context(format_args!("cannot recover {}", path.display())))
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
