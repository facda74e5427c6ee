//! Why a call on a store has failed.

use std::{fmt::Display, io};

use rusqlite::ErrorCode;

/// A failure, with a sentence that names its cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What a program can tell apart in an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, a pattern, a filter or a number is not valid.
    Invalid,
    /// No live store has this name, or this stream.
    NoStore,
    /// The store has answered, and has no such consumer or replica.
    NotFound,
    /// The call contradicts what exists, such as a stream of the same name with other patterns.
    Conflict,
    /// The store has as many streams, consumers or workers as it may have.
    Limit,
    /// No leader answered in time. A call that changes something may have taken effect.
    Timeout,
    /// The store's disks are full.
    Full,
    /// Another process has the data folder.
    InUse,
    /// The data folder's files are damaged.
    Damaged,
    /// The data folder cannot be read or written, or holds something else.
    Storage,
    /// This program's own node has stopped.
    ShutDown,
}

impl Error {
    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn in_context(self, context: impl Display) -> Self {
        self.kind.because(format_args!("{context}: {self}"))
    }
}

impl ErrorKind {
    /// An error of this kind.
    pub fn because(self, message: impl Display) -> Error {
        Error { kind: self, message: message.to_string() }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) fn damaged(what: impl Display) -> Error {
    ErrorKind::Damaged.because(what)
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::Full,
            _ => ErrorKind::Storage,
        }
        .because(error)
    }
}

/// Not a `From`, so that SQLite stays out of the public API.
pub(crate) trait SqlResult<T> {
    fn sql(self) -> Result<T>;
}

impl<T> SqlResult<T> for rusqlite::Result<T> {
    fn sql(self) -> Result<T> {
        self.map_err(|error| {
            let extended = error.sqlite_error().map(|error| error.extended_code.get());
            // Every statement is fixed, so SQLite's generic error means that the schema has changed.
            // So does a row that is missing, or of another type.
            let kind = match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => ErrorKind::Full,
                _ if extended == Some(rusqlite::ffi::SQLITE_IOERR_SHMSIZE) => ErrorKind::Full,
                Some(
                    ErrorCode::DatabaseCorrupt
                    | ErrorCode::NotADatabase
                    | ErrorCode::ConstraintViolation
                    | ErrorCode::TooBig
                    | ErrorCode::Unknown,
                )
                | None => ErrorKind::Damaged,
                Some(_) => ErrorKind::Storage,
            };
            kind.because(error)
        })
    }
}
