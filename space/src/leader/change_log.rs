//! Appending to the spaces' logs, and trimming them. A round's changes to one version share an entry.

use std::collections::BTreeMap;

use crate::{
    rows::{
        Map, RowResult, encode,
        keys::{self, SpaceId, VersionId},
        load_all,
        log::{self, ENTRY_BYTES, LogEntry, LogHead},
    },
    wire::TupleChange,
};

/// The end of a log is kept, so that a watch which keeps up has no gap.
const KEPT_BYTES: u64 = 32 << 10;
/// About the most that a round adds without a job.
const MAX_ADDED_BYTES: u64 = 8 << 20;
/// One round trims at most so many entries, or so many bytes more than it has added.
const MAX_TRIM: (usize, u64) = (256, 1 << 20);

pub(super) struct ChangeLog {
    heads: BTreeMap<SpaceId, LogHead>,
    /// Of all logs together.
    bytes: u64,
    /// What that was after the last round.
    bytes_before_round: u64,
    unwritten: BTreeMap<SpaceId, OpenEntry>,
}

/// Changes to one version that are to become an entry.
pub(super) struct OpenEntry {
    serial: u16,
    changes: Vec<TupleChange>,
    pub bytes: u64,
}

impl OpenEntry {
    pub fn new(version_id: VersionId) -> Self {
        Self { serial: version_id.serial, changes: Vec::new(), bytes: 0 }
    }

    pub fn push(&mut self, change: TupleChange) {
        self.bytes += log::size_of(&change);
        self.changes.push(change);
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= ENTRY_BYTES
    }

    pub fn finish(self) -> LogEntry {
        LogEntry::Changes { serial: self.serial, changes: self.changes }
    }
}

impl ChangeLog {
    pub fn load(map: &dyn Map) -> RowResult<Self> {
        let head = |(key, head): (bytes::Bytes, LogHead)| {
            (SpaceId(key.first_chunk().map_or(0, |id| u16::from_be_bytes(*id))), head)
        };
        let heads = BTreeMap::from_iter(load_all(map, keys::LOG_HEADS)?.into_iter().map(head));
        let bytes = heads.values().map(|head| head.end - head.start).sum();
        Ok(Self { heads, bytes, bytes_before_round: bytes, unwritten: BTreeMap::new() })
    }

    pub fn push(&mut self, map: &mut dyn Map, version_id: VersionId, change: TupleChange) {
        let space = version_id.space;
        if self
            .unwritten
            .get(&space)
            .is_some_and(|it| it.is_full() || it.serial != version_id.serial)
        {
            self.head(map, space);
        }
        self.unwritten.entry(space).or_insert_with(|| OpenEntry::new(version_id)).push(change);
    }

    /// Writes all that was pushed, and returns the head after it.
    pub fn head(&mut self, map: &mut dyn Map, space: SpaceId) -> LogHead {
        if let Some(open) = self.unwritten.remove(&space) {
            self.append(map, space, open.bytes, |_| open.finish());
        }
        self.heads.get(&space).copied().unwrap_or_default()
    }

    /// Adds an entry of so many bytes. `entry` gets the offset at which it starts.
    pub fn append(
        &mut self,
        map: &mut dyn Map,
        space: SpaceId,
        bytes: u64,
        entry: impl FnOnce(u64) -> LogEntry,
    ) {
        let LogHead { start, end } = self.head(map, space);
        map.put(&keys::numbered(&space.log_entries(), end + bytes), encode(&entry(end)));
        self.bytes += bytes;
        self.set_head(map, space, LogHead { start, end: end + bytes });
    }

    fn set_head(&mut self, map: &mut dyn Map, space: SpaceId, head: LogHead) {
        map.put(&space.log_head(), encode(&head));
        self.heads.insert(space, head);
    }

    /// Ends a round. While the logs pass `limit`, it trims the longest, so that a busy space costs the
    /// watches of a quiet one nothing. Returns whether it has more to trim.
    pub fn finish_round(&mut self, map: &mut dyn Map, limit: u64) -> RowResult<bool> {
        while let Some(space) = self.unwritten.keys().next().copied() {
            self.head(map, space);
        }
        let has_more = self.trim(map, limit);
        self.bytes_before_round = self.bytes;
        has_more
    }

    /// What a round adds can go in the same round, and is then never written.
    fn trim(&mut self, map: &mut dyn Map, limit: u64) -> RowResult<bool> {
        let added = (self.bytes - self.bytes_before_round).min(MAX_ADDED_BYTES);
        let floor = self.bytes.saturating_sub(MAX_TRIM.1 + added);
        for _ in 0..MAX_TRIM.0 {
            if self.bytes <= limit || self.bytes < floor {
                return Ok(self.bytes > limit);
            }
            let longest = self.heads.iter().max_by_key(|(_, head)| head.end - head.start);
            let Some((&space, &LogHead { start, end })) = longest else { return Ok(false) };
            // On a full disk a large last entry goes too, or a removal would free nothing.
            let fits = end - start <= limit.max(2 * KEPT_BYTES);
            let (new_start, keys) = match log::entry_after(map, space, start)? {
                Some(oldest) if end - oldest.end < KEPT_BYTES && fits => return Ok(false),
                Some(oldest) => (oldest.end, oldest.keys),
                // A backup has no entries.
                None if start < end => (end, Vec::new()),
                None => return Ok(false),
            };
            keys.iter().for_each(|key| map.delete(key));
            self.bytes -= new_start - start;
            self.set_head(map, space, LogHead { start: new_start, end });
        }
        Ok(true)
    }
}
