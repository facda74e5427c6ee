//! Opening and creating SQLite files of this format.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, OpenFlags, Params};

use crate::error::{ErrorKind, Result, SqlResult, damaged};

const APPLICATION: i32 = i32::from_be_bytes(*b"rcst");
pub(super) const FORMAT: i32 = 1;

fn connect(file: &Path, flags: OpenFlags) -> Result<Connection> {
    let db = Connection::open_with_flags(file, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX).sql()?;
    db.set_prepared_statement_cache_capacity(32);
    db.busy_timeout(Duration::from_secs(5)).sql()?;
    Ok(db)
}

pub(super) fn open_reader(file: &Path) -> Result<Connection> {
    connect(file, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)
}

/// Names a database to SQLite as one that nobody writes to, so that it makes no side files.
pub fn immutable_uri(file: &Path) -> PathBuf {
    let escaped = file.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}"));
    format!("file:{}?immutable=1", String::from_iter(escaped)).into()
}

/// The write-ahead log is checkpointed when it passes `checkpoint_bytes`.
pub(super) fn open_writer(file: &Path, checkpoint_bytes: u64) -> Result<Connection> {
    let db = connect(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let pages = (checkpoint_bytes / pragma(&db, "page_size")?).max(1);
    db.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; PRAGMA fullfsync = ON; PRAGMA cache_size = -16384;
         PRAGMA wal_autocheckpoint = {pages}; PRAGMA journal_size_limit = {};",
        checkpoint_bytes * 2
    ))
    .sql()?;
    Ok(db)
}

/// A new database with no journal, in an open transaction. It is of no use until it is committed,
/// synced and renamed.
pub(super) fn create(file: &Path) -> Result<Connection> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).write(true).truncate(true).open(file)?;
    let db = connect(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    db.execute_batch(&format!(
        "PRAGMA page_size = 8192; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
         PRAGMA cache_size = -32768;
         PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT}; BEGIN; {}",
        include_str!("schema.sql")
    ))
    .sql()?;
    Ok(db)
}

/// The format that a database says it has.
pub(super) fn format_of(db: &Connection) -> Result<i32> {
    let number = |name| db.pragma_query_value(None, name, |row| row.get::<_, i32>(0)).sql();
    match (number("application_id")?, number("user_version")?) {
        (APPLICATION, format @ FORMAT..) => Ok(format),
        _ => Err(damaged("the database's header is not a store's")),
    }
}

pub(super) fn check_format(format: i32) -> Result<()> {
    match format {
        FORMAT => Ok(()),
        _ => Err(ErrorKind::Storage.because(format_args!(
            "it has format {format}, and this release reads up to {FORMAT}; use a newer one"
        ))),
    }
}

pub(super) fn pragma(db: &Connection, name: &str) -> Result<u64> {
    let mut statement = db.prepare_cached(&format!("PRAGMA {name}")).sql()?;
    statement.query_row([], |row| row.get(0)).sql().map(i64::cast_unsigned)
}

pub(super) fn execute(db: &Connection, sql: &str, parameters: impl Params) -> Result<()> {
    db.prepare_cached(sql).sql()?.execute(parameters).sql().map(drop)
}

/// The files that SQLite keeps beside a database.
pub(super) fn side_files(database: &Path) -> [PathBuf; 2] {
    ["db-wal", "db-shm"].map(|extension| database.with_extension(extension))
}

/// Removes a database that a newer one has replaced.
pub(super) fn remove(database: &Path) {
    for file in side_files(database).iter().map(PathBuf::as_path).chain([database]) {
        // The next start tries again.
        fs::remove_file(file).ok();
    }
}

/// Makes the folder's list of files durable.
pub(super) fn sync_folder(folder: &Path) -> Result<()> {
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}
