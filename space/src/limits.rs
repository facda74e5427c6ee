//! All limits, and the validation of names.

use std::time::Duration;

use rootcast_store_client::append::REPEAT_WINDOW;
use serde::de::DeserializeOwned;

use crate::{Error, ErrorKind};

const MIB: usize = 1 << 20;

/// The size of a tuple or a template.
pub(crate) const MAX_BYTES: usize = MIB;
pub(crate) const MAX_FIELDS: usize = 256;
/// The nesting depth of a JSON or an XML field.
pub(crate) const MAX_DEPTH: usize = 100;
/// The total size of the tuples in one call or one answer, each with its [`OVERHEAD`].
pub(crate) const MAX_BATCH_BYTES: usize = 4 * MIB;
pub(crate) const OVERHEAD: usize = 32;
/// The length of any list in a call or an answer.
pub(crate) const MAX_ITEMS: usize = MAX_BATCH_BYTES / OVERHEAD;
pub(crate) const MAX_TTL: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

const MAX_NAME: usize = 128;
pub(crate) const MAX_TEXT: usize = 1024;
pub(crate) const MAX_SPACES: usize = 1000;
/// The number of versions of one space.
pub(crate) const MAX_VERSIONS: usize = 1000;
pub(crate) const MAX_USERS: usize = 10_000;

pub(crate) const MAX_TRANSACTIONS: usize = 10_000;
/// The memory of all open transactions together.
pub(crate) const MAX_PENDING_BYTES: usize = 256 * MIB;
pub(crate) const MAX_ITERATORS: usize = 64;
/// The number of waiting calls. Watches have a separate limit of the same size.
pub(crate) const MAX_WAITERS: usize = 10_000;
/// The total size of the templates of waiting calls and watches.
pub(crate) const MAX_WAITING_BYTES: usize = 64 * MIB;
/// How much of all spaces' logs together is kept for watches that are behind.
pub(crate) const LOG_BYTES: u64 = 64 << 20;

/// How long a client may repeat a call. The store keeps answers for twice as long.
pub(crate) const MAX_TIMEOUT: Duration = REPEAT_WINDOW;
/// How often a client renews the lease of a wait, a watch, an iterator or a transaction.
pub(crate) const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

/// Checks the name of a space or a user as a call would: it has 1 to 128 bytes, no control characters,
/// and no spaces at its ends.
pub fn check_name(name: &str) -> Result<(), Error> {
    check_name_of("space or a user", name)
}

pub(crate) fn check_name_of(what: &str, name: &str) -> Result<(), Error> {
    let is_plain = name.trim() == name && !name.contains(char::is_control);
    if (1..=MAX_NAME).contains(&name.len()) && is_plain {
        return Ok(());
    }
    Err(ErrorKind::Invalid.because(format_args!(
        "the name of a {what} has 1 to {MAX_NAME} bytes, no control characters, and no spaces at its ends"
    )))
}

/// The variant of an enum that has this name, in any case.
pub(crate) fn parse_name<T: DeserializeOwned>(name: &str) -> Option<T> {
    let name = Some(name.trim()).filter(|name| name.len() <= MAX_NAME)?;
    serde_json::from_value(name.to_lowercase().into()).ok()
}

pub(crate) fn limit_exceeded(what: &str, limit: impl std::fmt::Display) -> Error {
    ErrorKind::Limit.because(format_args!("{what} past the limit of {limit}"))
}

/// Fails unless there is room for one more, where there are `count` already.
pub(crate) fn check_count(what: &str, count: usize, limit: usize) -> Result<(), Error> {
    if count < limit { Ok(()) } else { Err(limit_exceeded(what, limit)) }
}
