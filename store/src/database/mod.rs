//! A replica's files: Raft's log and the replicated state, in one SQLite database. All of it blocks.
//!
//! The state is an ordered map of bytes. Every row has a checksum, which is checked whenever the row is
//! read, so a damaged value is an error and never a wrong answer. Damage that hides a row is found by
//! [the check](check) of the whole database.

mod backup;
mod blobs;
mod check;
mod connection;
mod folder;
mod import;
mod log;
mod mark;
mod meta;
mod room;
mod snapshot;
mod state;
mod view;
mod writer;

pub(crate) use backup::{backup, recover};
pub(crate) use check::CheckProgress;
pub use connection::immutable_uri;
pub(crate) use folder::{Damage, Folder, Opened, holds_store};
pub(crate) use import::Import;
pub(crate) use meta::LogState;
pub(crate) use snapshot::{SnapshotCursor, SnapshotRow, StagedSnapshot};
pub(crate) use view::{Readers, View};
pub(crate) use writer::{Database, Operation};

/// The most writes in one change. A blob's id has this many values for each log entry.
pub(crate) const MAX_WRITES: usize = 1 << 20;
