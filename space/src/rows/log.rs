//! Each space's log of committed changes, which watches read. An *offset* counts the bytes of all of the
//! space's changes so far.

use bytes::Bytes;
use rootcast_store::service::ReadState;
use serde::{Deserialize, Serialize};

use super::{
    KeyRange, RowResult, decode,
    keys::{self, JobId, SpaceId},
};
use crate::wire::TupleChange;

/// The bytes that a change counts for in addition to its fields.
pub(crate) const CHANGE_OVERHEAD: u64 = 32;
/// An entry takes no further change once it has this many bytes.
pub(crate) const ENTRY_BYTES: u64 = 128 << 10;

/// The log has all that lies between these offsets.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct LogHead {
    pub start: u64,
    pub end: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum LogEntry {
    /// To the version of this serial.
    Changes { serial: u16, changes: Vec<TupleChange> },
    /// The version of this serial has become the latest. It counts for [`CHANGE_OVERHEAD`].
    NewLatest { serial: u16, copy_of: u16 },
    /// The entries that a job has staged belong here. Their own offsets count from `start`.
    Staged { job: JobId, start: u64 },
}

/// It is [`LogEntry::Staged`] only where that job had no room for the rest of its entries.
pub(crate) struct FoundEntry {
    pub entry: LogEntry,
    pub end: u64,
    /// The rows to delete with it.
    pub keys: Vec<Bytes>,
}

pub(crate) fn size_of(change: &TupleChange) -> u64 {
    let fields = change.before.iter().chain(&change.after);
    CHANGE_OVERHEAD + fields.map(|fields| fields.len() as u64).sum::<u64>()
}

/// The first entry that ends after an offset.
pub(crate) fn entry_after(
    map: &dyn ReadState,
    space: SpaceId,
    offset: u64,
) -> RowResult<Option<FoundEntry>> {
    let first_after = |prefix: Vec<u8>, offset: u64| {
        let range = KeyRange::under(&prefix).from(&offset.saturating_add(1).to_be_bytes());
        let Some((key, row)) = map.first(range.bounds())? else { return Ok(None) };
        let (entry, end) = (decode(&row)?, keys::last_number(&key));
        RowResult::Ok(Some(FoundEntry { entry, end, keys: vec![key] }))
    };
    let Some(found) = first_after(space.log_entries(), offset)? else { return Ok(None) };
    let LogEntry::Staged { job, start } = found.entry else { return Ok(Some(found)) };
    let Some(mut part) = first_after(job.log_parts(), offset.saturating_sub(start))? else {
        return Ok(Some(found));
    };
    part.end += start;
    part.keys.extend(found.keys.into_iter().filter(|_| part.end == found.end));
    Ok(Some(part))
}
