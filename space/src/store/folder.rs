//! Opening and creating a store. A file that is refused is never written to.

use std::{
    fmt::Display,
    fs::{self, DirBuilder, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{
    FILE, JOURNAL, Store, StoreError, StoreResult, audit::audit, damaged, disk::DiskReserve, now,
};
use crate::{Error, ErrorKind, wire::random_id};

/// A new store is renamed from this only once it is complete, so an empty store is a damaged one.
const UNFINISHED: &str = "spaces.db.new";
const KEY: &str = "key";
pub(super) const LOCK: &str = "lock";

const APPLICATION: i32 = i32::from_be_bytes(*b"rcsp");
const FORMAT: i32 = 1;

/// Half the range of integers that JavaScript holds exactly. The time in microseconds reaches it in
/// 2112.
const MAX_RESTORED_ID: i64 = 1 << 52;
/// How far a backup's ids skip if they are ahead of the clock.
const RESTORE_ID_SKIP: i64 = 1 << 32;

impl Store {
    /// Opens the store in a folder, or makes both. It reads the whole file to check it, and blocks
    /// meanwhile.
    ///
    /// It fails, and changes nothing, if another process has the store, or that is damaged or of a
    /// newer format. It also fails on read-only media, from which [`backup`](Self::backup) restores.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        Self::open_in(folder).map_err(|failure| with_context("open the store in", folder, failure))
    }

    /// Whether [`open`](Self::open) made it, as the folder had none.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Where to keep the key of the host's node, so that it has one id for good.
    pub fn key_file(&self) -> PathBuf {
        self.folder.join(KEY)
    }

    fn open_in(folder: &Path) -> StoreResult<Self> {
        let lock = lock(folder)?;
        let disk = DiskReserve::open(std::path::absolute(folder)?);
        let is_new = !fs::exists(folder.join(FILE))?;
        if is_new {
            create(folder, |db| {
                db.execute_batch(concat!("BEGIN;", include_str!("schema.sql"), "COMMIT;"))?;
                Ok(db.execute("INSERT INTO store VALUES (?1, 0)", [random_id()]).map(drop)?)
            })?;
        }
        inspect(&open_to_inspect(folder)?)?;
        let db = connect(&folder.join(FILE), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        db.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             PRAGMA cache_size = -65536; PRAGMA wal_autocheckpoint = 4000;
             PRAGMA journal_size_limit = 67108864;",
        )?;
        add_optional_tables(&db)?;
        restore(&db)?;
        let sql = "SELECT id, last_tuple, (SELECT ifnull(max(position), 0) FROM log) FROM store";
        let (id, last_tuple, position) = db.query_row(sql, [], |row| row.try_into())?;
        let folder = std::path::absolute(folder)?;
        let mut store = Self { db, folder, disk, id, position, last_tuple, is_new, _lock: lock };
        store.take_over_reserve();
        Ok(store)
    }
}

/// Makes a backup a store of its own, whose tuple ids go on from the time in microseconds. No host
/// gives ids that fast, so they are above the original's, and those of an earlier restore of this backup.
fn restore(db: &Connection) -> StoreResult<()> {
    let sql = "UPDATE store SET id = ?1, last_tuple = iif(last_tuple < ?2, ?2, last_tuple + ?3)
               WHERE id = x''";
    let clock = now().saturating_mul(1000).min(MAX_RESTORED_ID);
    Ok(db.execute(sql, (random_id(), clock, RESTORE_ID_SKIP)).map(drop)?)
}

pub(super) fn with_context(action: &str, folder: &Path, failure: StoreError) -> Error {
    let cause = failure.into_error();
    cause.kind().because(format_args!("cannot {action} {}: {cause}", folder.display()))
}

fn refuse(why: impl Display) -> StoreError {
    ErrorKind::Storage.because(why).into()
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        refuse(error)
    }
}

pub(super) fn lock(folder: &Path) -> StoreResult<File> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    let lock = match File::options().create(true).append(true).open(folder.join(LOCK)) {
        Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => {
            return Err(refuse(
                "the folder is read-only; to serve a store from there, back it up to a folder that is not",
            ));
        }
        lock => lock?,
    };
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => {
            Err(ErrorKind::InUse.because("another host is using it").into())
        }
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

fn connect(file: &Path, flags: OpenFlags) -> StoreResult<Connection> {
    // SQLite would take a relative path that starts with `file:` for a URI.
    let file = std::path::absolute(file)?;
    let db = Connection::open_with_flags(file, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.set_prepared_statement_cache_capacity(64);
    db.busy_timeout(Duration::from_secs(5))?;
    Ok(db)
}

pub(super) fn has_journal(folder: &Path) -> bool {
    fs::metadata(folder.join(JOURNAL)).is_ok_and(|journal| journal.len() > 0)
}

pub(super) fn reader(folder: &Path) -> StoreResult<Connection> {
    connect(&folder.join(FILE), OpenFlags::SQLITE_OPEN_READ_ONLY)
}

pub(super) fn open_to_inspect(folder: &Path) -> StoreResult<Connection> {
    // Beside an empty file, SQLite would delete the journal.
    if fs::metadata(folder.join(FILE))?.len() == 0 {
        return Err(damaged(format_args!("{FILE} is empty")));
    }
    reader(folder)
}

/// Fails unless the store is whole and of this format.
pub(super) fn inspect(db: &Connection) -> StoreResult<()> {
    let number = |pragma| db.pragma_query_value(None, pragma, |row| row.get::<_, i32>(0));
    match (number("application_id")?, number("user_version")?) {
        (APPLICATION, FORMAT) => {}
        (APPLICATION, format @ FORMAT..) => {
            return Err(refuse(format_args!(
                "it has format {format}, and this release reads up to {FORMAT}; use a newer one"
            )));
        }
        _ => return Err(refuse(format_args!("{FILE} is not a store of tuple spaces"))),
    }
    audit(db)
}

pub(super) fn create(
    folder: &Path,
    fill: impl FnOnce(&mut Connection) -> StoreResult<()>,
) -> StoreResult<()> {
    if fs::exists(folder.join(FILE))? {
        return Err(refuse("it has a store already"));
    } else if has_journal(folder) {
        return Err(damaged(format_args!("{FILE} is missing, and its journal is there")));
    }
    let unfinished = folder.join(UNFINISHED);
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.create(true).write(true).truncate(true).open(&unfinished)?;
    let filled = connect(&unfinished, OpenFlags::SQLITE_OPEN_READ_WRITE).and_then(|mut db| {
        db.pragma_update(None, "application_id", APPLICATION)?;
        db.pragma_update(None, "user_version", FORMAT)?;
        fill(&mut db)?;
        Ok(db.close().map_err(|(_, error)| error)?)
    });
    filled.inspect_err(|_| drop(fs::remove_file(&unfinished)))?;
    file.sync_all()?;
    fs::rename(unfinished, folder.join(FILE))?;
    #[cfg(unix)]
    File::open(folder)?.sync_all()?;
    Ok(())
}

/// Adds the tables that a store of format 1 may lack. A store on a full disk must still open, so it
/// has them in memory until its next start.
fn add_optional_tables(db: &Connection) -> StoreResult<()> {
    let sql =
        concat!("BEGIN;", include_str!("paging.sql"), include_str!("prepared.sql"), "COMMIT;");
    match db.execute_batch(sql) {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::DiskFull) => {
            tracing::warn!("the host's disk is full; make room, and then restart the host");
            if !db.is_autocommit() {
                db.execute_batch("ROLLBACK")?;
            }
            db.execute_batch("PRAGMA temp_store = MEMORY")?;
            Ok(db.execute_batch(&sql.replace("IF NOT EXISTS ", "IF NOT EXISTS temp."))?)
        }
        result => Ok(result?),
    }
}
