//! Reading the first release's folder: one SQLite database, `spaces.db`. A file that is refused is never
//! written to.
//!
//! | Table | Columns |
//! |---|---|
//! | `store` | `id`, which is empty in a backup; `last_tuple` |
//! | `shelves` | One row for each version: `id`, `space`, `major`, `minor`, `author`, `description`, `created` |
//! | `tuples` | `shelf`, `id`, `expires`, `fields`; the checksum `draw`; the hashes `lead`, `pair` and `signature` |
//! | `users`, `grants` | `name`, `password_hash`; `space`, which is empty for the host, `user`, `kind` |
//! | `log`, `answers` | What watches and repeated calls needed. No client of that release can call this one. |

use std::{fmt::Display, fs, io, path::Path, time::Duration};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::{Error, ErrorKind};

pub(super) const FILE: &str = "spaces.db";
pub(super) const SIDE_FILES: [&str; 3] = [JOURNAL, "spaces.db-shm", "spaces.db.reserve"];
const JOURNAL: &str = "spaces.db-wal";

const APPLICATION: i32 = i32::from_be_bytes(*b"rcsp");
const FORMAT: i32 = 1;

/// A failure to read or migrate such a folder.
pub(super) struct FolderError(pub Error);

pub(super) type FolderResult<T> = Result<T, FolderError>;

pub(super) fn damaged(how: impl Display) -> FolderError {
    refuse(format_args!("the store is damaged ({how}); restore it from a backup"))
}

pub(super) fn refuse(why: impl Display) -> FolderError {
    FolderError(ErrorKind::Storage.because(why))
}

impl From<FolderError> for Error {
    fn from(FolderError(error): FolderError) -> Self {
        error
    }
}

impl From<io::Error> for FolderError {
    fn from(error: io::Error) -> Self {
        refuse(error)
    }
}

impl From<rootcast_store::Error> for FolderError {
    fn from(error: rootcast_store::Error) -> Self {
        match error.kind() {
            rootcast_store::ErrorKind::Full => refuse(
                "the disk is full; a folder of the first release needs room for a second copy, to be migrated",
            ),
            _ => Self(crate::error::from_store_error(error)),
        }
    }
}

impl From<rusqlite::Error> for FolderError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(error),
            Some(_) => refuse(error),
        }
    }
}

pub(super) fn is_in(folder: &Path) -> bool {
    folder.join(FILE).exists()
}

fn has_journal(folder: &Path) -> bool {
    fs::metadata(folder.join(JOURNAL)).is_ok_and(|journal| journal.len() > 0)
}

pub(super) fn refuse_lone_journal(folder: &Path) -> FolderResult<()> {
    match has_journal(folder) {
        true => Err(damaged(format_args!("{FILE} is missing, and its journal is there"))),
        false => Ok(()),
    }
}

/// A reader of a database of this format, in a transaction. A host of that release may be writing to it,
/// and it may be on read-only media.
pub(super) fn open(folder: &Path) -> FolderResult<Connection> {
    // SQLite would take a relative path that starts with `file:` for a URI.
    let file = std::path::absolute(folder.join(FILE))?;
    // Beside an empty file, SQLite would delete the journal.
    if fs::metadata(&file)?.len() == 0 {
        return Err(damaged(format_args!("{FILE} is empty")));
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let number =
        |db: &Connection, name| db.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    let mut db = Connection::open_with_flags(&file, flags)?;
    db.busy_timeout(Duration::from_secs(5))?;
    // SQLite makes two files beside a database to read it, unless it is told that nobody writes to it.
    if number(&db, "schema_version").is_err() && !has_journal(folder) {
        db = Connection::open_with_flags(rootcast_store::immutable_uri(&file), flags)?;
    }
    db.execute_batch("BEGIN")?;
    match (number(&db, "application_id")?, number(&db, "user_version")?) {
        (APPLICATION, FORMAT) => Ok(db),
        (APPLICATION, format @ FORMAT..) => Err(refuse(format_args!(
            "it has format {format}, and this release reads up to {FORMAT}; use a newer one"
        ))),
        _ => Err(refuse(format_args!("{FILE} is not a store of tuple spaces"))),
    }
}
