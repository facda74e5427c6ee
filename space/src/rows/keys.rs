//! The keys of all rows. They are part of the store's format. Numbers in keys are big-endian, and values
//! are in `postcard`.
//!
//! | Key | Value |
//! |---|---|
//! | `A` caller | The caller's last answer |
//! | `B` job, offset | A part of the log that a job has staged |
//! | `D` space, number | `VersionRecord` |
//! | `H` space | `LogHead` |
//! | `I` user | The user's name |
//! | `J` version | `JobRecord`, while a job works on that version |
//! | `K` job, step | `StagedIds` |
//! | `L` space, offset | The `LogEntry` that ends there |
//! | `M` | `Counters` |
//! | `N` name | `SpaceRecord` |
//! | `P` lease | `Prepared` |
//! | `S` | `Settings` |
//! | `U` name | `UserRecord` |
//! | `V` version, … | The rows below. A copy of a version is a copy of all these. |
//!
//! | The rest of the key | Value |
//! |---|---|
//! | `c` signature; `n` | The count of the tuples with these types, and of all |
//! | `e` time, id, kind | None. A tuple expires then, or its former page key is dropped. |
//! | `o` page key, id | None. The tuple is late. |
//! | `t`; `i` first field, 0; `i` first field, 1, first two; `s` signature | The `TupleList`s. `t` holds each `StoredTuple`. |
//! | `x` id | The page key of a late tuple that is gone |

use serde::{Deserialize, Serialize};

use crate::wire::{LeaseId, VersionNumber};

pub(crate) const COUNTERS: &[u8] = b"M";
pub(crate) const SETTINGS: &[u8] = b"S";
pub(crate) const SPACES: &[u8] = b"N";
pub(crate) const USERS: &[u8] = b"U";
pub(crate) const JOBS: &[u8] = b"J";
pub(crate) const PREPARED: &[u8] = b"P";
pub(crate) const LOG_HEADS: &[u8] = b"H";
pub(crate) const LOG_ENTRIES: &[u8] = b"L";
pub(crate) const STAGED_LOGS: &[u8] = b"B";
const VERSION_ROWS: &[u8] = b"V";

/// Counts from 1. No space is ever deleted.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct SpaceId(pub u16);

/// One version of one space.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct VersionId {
    pub space: SpaceId,
    /// How many versions the space had before this one.
    pub serial: u16,
}

/// No two jobs of a store have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct JobId(pub u64);

impl SpaceId {
    fn key(self, kind: &[u8]) -> Vec<u8> {
        [kind, &self.0.to_be_bytes()].concat()
    }

    pub fn log_head(self) -> Vec<u8> {
        self.key(LOG_HEADS)
    }

    pub fn log_entries(self) -> Vec<u8> {
        self.key(LOG_ENTRIES)
    }

    pub fn versions(self) -> Vec<u8> {
        self.key(b"D")
    }

    pub fn version(self, (major, minor): VersionNumber) -> Vec<u8> {
        [&self.versions()[..], &major.to_be_bytes(), &minor.to_be_bytes()].concat()
    }
}

impl VersionId {
    fn key(self, kind: &[u8], rest: &[u8]) -> Vec<u8> {
        [kind, &self.space.0.to_be_bytes(), &self.serial.to_be_bytes(), rest].concat()
    }

    /// Reads one from the front of the rest of a key.
    pub fn split(rest: &[u8]) -> Option<(Self, &[u8])> {
        let (&[a, b, c, d], rest) = rest.split_first_chunk()?;
        let (space, serial) = (SpaceId(u16::from_be_bytes([a, b])), u16::from_be_bytes([c, d]));
        Some((Self { space, serial }, rest))
    }

    /// The version of one of its rows, and the rest of that key.
    pub fn of_row(key: &[u8]) -> Option<(Self, &[u8])> {
        Self::split(key.strip_prefix(VERSION_ROWS)?)
    }

    pub fn job(self) -> Vec<u8> {
        self.key(JOBS, &[])
    }

    pub fn row(self, rest: &[u8]) -> Vec<u8> {
        self.key(VERSION_ROWS, rest)
    }
}

impl JobId {
    pub fn log_parts(self) -> Vec<u8> {
        [STAGED_LOGS, &self.0.to_be_bytes()].concat()
    }

    pub fn staged_ids(self) -> Vec<u8> {
        [&b"K"[..], &self.0.to_be_bytes()].concat()
    }
}

pub(crate) fn space(name: &str) -> Vec<u8> {
    [SPACES, name.as_bytes()].concat()
}

pub(crate) fn user(name: &str) -> Vec<u8> {
    [USERS, name.as_bytes()].concat()
}

pub(crate) fn user_name(user: u64) -> Vec<u8> {
    numbered(b"I", user)
}

pub(crate) fn prepared(LeaseId(client, number): LeaseId) -> Vec<u8> {
    [PREPARED, &client, &number.to_be_bytes()].concat()
}

pub(crate) fn numbered(prefix: &[u8], number: u64) -> Vec<u8> {
    [prefix, &number.to_be_bytes()].concat()
}

/// The number that ends a key.
pub(crate) fn last_number(key: &[u8]) -> u64 {
    key.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}
