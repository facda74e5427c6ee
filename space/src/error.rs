//! Why a call failed.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// A [kind](ErrorKind) for a program, and a sentence for a person.
///
/// After any kind but [`OutcomeUnknown`](ErrorKind::OutcomeUnknown), the call has changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    // Variants are encoded by index, so a new one goes last.
    /// A tuple, a template, a name or an option is malformed.
    Invalid,
    /// A limit was passed.
    Limit,
    /// No live host had the space within the timeout.
    NoHost,
    /// Two live hosts have the name.
    SeveralHosts,
    /// There is no such version or user.
    NotFound,
    /// The space or the version exists already.
    Exists,
    /// The password is wrong, or a user is needed.
    Unauthorized,
    /// The user lacks the right.
    Forbidden,
    /// A transaction held the tuple for the whole timeout.
    Locked,
    /// The host no longer has the transaction or the iterator. Nothing of a transaction was done.
    Aborted,
    /// A call that changes nothing had no answer within the timeout.
    Timeout,
    /// A call that changes something had no answer within the timeout. It may have taken effect, once.
    OutcomeUnknown,
    /// The disk is full, or the store is damaged or too new.
    Storage,
    /// The client's node has stopped.
    ShutDown,
    /// Another process has the store's folder.
    InUse,
    /// Several tuples match where only one may.
    SeveralMatches,
}

impl ErrorKind {
    pub(crate) fn because(self, message: impl Display) -> Error {
        Error { kind: self, message: message.to_string() }
    }
}

pub(crate) fn invalid(message: impl Display) -> Error {
    ErrorKind::Invalid.because(message)
}

/// Converts the failure of a replica, or of its folder.
pub(crate) fn from_store_error(error: rootcast_store::Error) -> Error {
    use rootcast_store::ErrorKind as Kind;
    let kind = match error.kind() {
        Kind::Invalid => ErrorKind::Invalid,
        Kind::InUse => ErrorKind::InUse,
        Kind::ShutDown => ErrorKind::ShutDown,
        Kind::NoStore => ErrorKind::NoHost,
        Kind::Conflict => ErrorKind::SeveralHosts,
        _ => ErrorKind::Storage,
    };
    kind.because(error)
}
