//! A replica's files from outside: what they hold, and what a power loss or damage does to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use rand::RngExt;
use rusqlite::{Connection, OpenFlags};
use serde::de::DeserializeOwned;

use super::Random;
use crate::{
    database::LogState,
    records::{Applied, Identity},
};

/// A service can end a value with this, to have it damaged by [`damage_long_values`].
pub const PADDING: [u8; 1500] = [0xA5; 1500];
const WAL_HEADER: u64 = 32;
const WAL_FRAME: u64 = 24 + 8192;

/// The bytes of each file in a folder, by its name, except the large one that only reserves room.
pub fn contents_of(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let files = paths.filter(|path| path.is_file() && !path.ends_with("reserve"));
    files.map(|path| (path.file_name().unwrap().into(), fs::read(path).unwrap())).collect()
}

/// A place in a write-ahead log, from the header of SQLite's index of it.
#[derive(Clone, Copy, Debug)]
pub struct WalPosition {
    /// It changes when SQLite begins the log anew.
    salt: [u32; 2],
    frames: u32,
    /// SQLite syncs the log before it copies from it.
    checkpointed_frames: u32,
}

impl WalPosition {
    pub fn end_of(database: &Path) -> Self {
        let mut header = [0; 132];
        File::open(database.with_extension("db-shm")).unwrap().read_exact(&mut header).unwrap();
        let word = |at: usize| u32::from_ne_bytes(*header[at..].first_chunk().unwrap());
        Self { salt: [word(32), word(36)], frames: word(16), checkpointed_frames: word(128) }
    }

    /// A length to which a power loss may cut the log, if it would lose anything. `self` was synced.
    pub fn unsynced_cut(self, database: &Path, random: &mut Random) -> Option<u64> {
        let end = Self::end_of(database);
        let synced =
            end.checkpointed_frames.max(if end.salt == self.salt { self.frames } else { 0 });
        let [synced, written] =
            [synced, end.frames].map(|it| WAL_HEADER + u64::from(it) * WAL_FRAME);
        (synced < written).then(|| random.random_range(synced..written))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreFile {
    Database,
    WriteAheadLog,
    Mark,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DamageKind {
    FlipBytes,
    Truncate,
    KeepOnlyHeader,
    Delete,
}

impl StoreFile {
    pub const ALL: [Self; 3] = [Self::Database, Self::WriteAheadLog, Self::Mark];

    pub fn has_name(self, name: &Path) -> bool {
        match self {
            Self::Database => name.extension().is_some_and(|it| it == "db"),
            Self::WriteAheadLog => name.extension().is_some_and(|it| it == "db-wal"),
            Self::Mark => name.ends_with("replica"),
        }
    }

    pub fn damage(self, folder: &Path, kind: DamageKind, random: &mut Random) {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let Some(path) = paths.filter(|path| self.has_name(path)).max() else { return };
        let mut bytes = fs::read(&path).unwrap();
        let length = bytes.len();
        match kind {
            DamageKind::Delete => return fs::remove_file(path).unwrap(),
            _ if length == 0 => {}
            DamageKind::KeepOnlyHeader => bytes.truncate(100),
            DamageKind::Truncate => bytes.truncate(random.random_range(0..length)),
            // A page's header and its last rows are at its ends, and most of the rest is unused.
            DamageKind::FlipBytes => (0..random.random_range(1..=8)).for_each(|_| {
                let at = random.random_range(0..length);
                let near_page_end = ((at & !8191) + at % 512).saturating_sub(400);
                let at = if random.random() { at } else { near_page_end };
                bytes[at % length] ^= 1 << random.random_range(0..8);
            }),
        }
        fs::write(path, bytes).unwrap();
    }
}

impl DamageKind {
    pub const ALL: [Self; 4] =
        [Self::FlipBytes, Self::Truncate, Self::KeepOnlyHeader, Self::Delete];
}

/// Changes a byte of each long value, and leaves SQLite's pages well-formed.
pub fn damage_long_values(folder: &Path) {
    for (name, mut bytes) in contents_of(folder) {
        let chunks = bytes.as_chunks_mut::<512>().0.iter_mut();
        chunks.filter(|chunk| PADDING.starts_with(*chunk)).for_each(|chunk| chunk[0] = 0);
        fs::write(folder.join(name), bytes).unwrap();
    }
}

/// What describes a database.
#[derive(Clone, Debug)]
pub struct Records {
    pub identity: Identity,
    pub log: LogState,
    pub applied: Applied,
}

/// All that a database holds besides.
#[derive(Debug, PartialEq, Eq)]
pub struct Tables {
    /// Each key, with its value and the id of its blob.
    pub state: Vec<(Vec<u8>, Vec<u8>, Option<i64>)>,
    pub blobs: BTreeSet<i64>,
    pub log_entries: i64,
}

fn open(database: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

fn record<T: DeserializeOwned>(db: &Connection, name: &str) -> Option<T> {
    let sql = "SELECT value FROM meta WHERE name = ?1";
    postcard::from_bytes(&db.query_row(sql, [name], |row| row.get::<_, Vec<u8>>(0)).ok()?).ok()
}

impl Records {
    pub fn read(database: &Path) -> Option<Self> {
        let db = &open(database).ok()?;
        let identity = record(db, "identity")?;
        Some(Self { identity, log: record(db, "log")?, applied: record(db, "applied")? })
    }
}

impl Tables {
    pub fn read(database: &Path) -> rusqlite::Result<Self> {
        let db = open(database)?;
        let mut state = db.prepare(
            "SELECT key, coalesce(state.value, blobs.value), blob
             FROM state LEFT JOIN blobs ON blob = id ORDER BY key",
        )?;
        let mut blobs = db.prepare("SELECT id FROM blobs")?;
        Ok(Self {
            state: state.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?,
            blobs: blobs.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?,
            log_entries: db.query_row("SELECT count(*) FROM log", [], |row| row.get(0))?,
        })
    }
}
