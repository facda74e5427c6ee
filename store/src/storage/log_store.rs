//! Raft's log. The newest entries are also in memory, which makes them readable before they are synced.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    io,
    ops::{Bound, Range, RangeBounds},
    sync::{Arc, Mutex},
};

use openraft::{
    RaftLogReader,
    storage::{IOFlushed, RaftLogStorage},
};

use super::disk::Disk;
use crate::{
    database::{LogState, Operation},
    lock,
    platform::PlantedFault,
    raft_types::{RaftEntry, RaftLogId, RaftTypes, RaftVote},
    records::{Entry, EntryId, Vote},
};

const CACHE_BYTES: usize = 8 << 20;
/// A request to a follower ends with the entry that passes this.
const REQUEST_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub(crate) struct LogStore {
    disk: Disk,
    tail: Arc<Mutex<LogTail>>,
}

/// The log as it will be once the writer has caught up.
struct LogTail {
    vote: Option<Vote>,
    purged: Option<EntryId>,
    last: Option<EntryId>,
    /// The last entries, with every one that is not written yet.
    cache: BTreeMap<u64, Entry>,
    cache_bytes: usize,
}

impl LogTail {
    fn evict(&mut self, range: impl RangeBounds<u64>) {
        let evicted = self.cache.extract_if(range, |_, _| true);
        self.cache_bytes -= evicted.map(|(_, entry)| entry.size()).sum::<usize>();
    }

    fn shrink(&mut self, written: u64) {
        while self.cache_bytes > CACHE_BYTES
            && let Some(oldest) = self.cache.first_entry().filter(|it| *it.key() <= written)
        {
            self.cache_bytes -= oldest.remove().size();
        }
    }
}

impl LogStore {
    pub fn new(disk: Disk, LogState { vote, purged, last, .. }: LogState) -> Self {
        let tail = LogTail { vote, purged, last, cache: BTreeMap::new(), cache_bytes: 0 };
        Self { disk, tail: Arc::new(Mutex::new(tail)) }
    }

    async fn execute(&self, operation: Operation) -> io::Result<()> {
        self.disk.execute(operation).await.map_err(io::Error::other)
    }

    async fn read(&self, range: Range<u64>, max_bytes: usize) -> io::Result<Vec<RaftEntry>> {
        let (cached, uncached) = {
            let tail = lock(&self.tail);
            let end = range.end.min(tail.last.map_or(0, |last| last.index + 1));
            let start = range.start.max(tail.purged.map_or(0, |purged| purged.index + 1)).min(end);
            let first_cached =
                tail.cache.keys().next().map_or(end, |first| (*first).clamp(start, end));
            let mut bytes = 0_usize;
            let has_room = |entry: &&Entry| {
                let before = bytes;
                bytes += entry.size();
                before < max_bytes
            };
            let cached = tail.cache.range(first_cached..end).map(|(_, entry)| entry);
            (Vec::from_iter(cached.take_while(has_room).cloned()), start..first_cached)
        };
        let mut entries = Vec::new();
        if !uncached.is_empty() {
            let read = self.disk.read(move |view| view.entries(uncached, max_bytes));
            entries = read.await.map_err(io::Error::other)?;
        }
        let is_limited = max_bytes != usize::MAX && !entries.is_empty();
        entries.extend(cached.into_iter().filter(|_| !is_limited));
        Ok(entries.into_iter().map(Into::into).collect())
    }
}

impl RaftLogReader<RaftTypes> for LogStore {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<RaftEntry>> {
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start..end, usize::MAX).await
    }

    async fn limited_get_log_entries(
        &mut self,
        start: u64,
        end: u64,
    ) -> io::Result<Vec<RaftEntry>> {
        self.read(start..end, REQUEST_BYTES).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<RaftVote>> {
        Ok(lock(&self.tail).vote.map(Into::into))
    }
}

impl RaftLogStorage<RaftTypes> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<openraft::LogState<RaftTypes>> {
        let tail = lock(&self.tail);
        let [last_purged_log_id, last_log_id] =
            [tail.purged, tail.last].map(|id| id.map(Into::into));
        Ok(openraft::LogState { last_purged_log_id, last_log_id })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &RaftVote) -> io::Result<()> {
        let vote = Vote::from(*vote);
        self.execute(Operation::SaveVote(vote)).await?;
        lock(&self.tail).vote = Some(vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<RaftTypes>) -> io::Result<()>
    where
        I: IntoIterator<Item = RaftEntry> + Send,
    {
        let entries = Vec::from_iter(entries.into_iter().map(Entry::from));
        let mut tail = lock(&self.tail);
        for entry in &entries {
            tail.evict(entry.id.index..);
            tail.cache_bytes += entry.size();
            tail.cache.insert(entry.id.index, entry.clone());
            tail.last = Some(entry.id);
        }
        let (shared, written) = (self.tail.clone(), tail.last.map_or(0, |last| last.index));
        drop(tail);
        let mut flushed = Some(flushed);
        if self.disk.platform().has_fault(PlantedFault::AckBeforeSync) {
            flushed.take().into_iter().for_each(|flushed| flushed.io_completed(Ok(())));
        }
        self.disk.submit(Operation::Append(entries), move || {
            lock(&shared).shrink(written);
            flushed.into_iter().for_each(|flushed| flushed.io_completed(Ok(())));
        });
        Ok(())
    }

    async fn truncate_after(&mut self, kept: Option<RaftLogId>) -> io::Result<()> {
        let kept = kept.map(EntryId::from);
        let first = kept.map_or(0, |id| id.index + 1);
        {
            let mut tail = lock(&self.tail);
            tail.evict(first..);
            if tail.last.is_some_and(|last| last.index >= first) {
                tail.last = kept.max(tail.purged);
            }
        }
        self.execute(Operation::TruncateAfter(kept)).await
    }

    /// Raft's core sends no heartbeat while it awaits this, so it does not wait for the writer.
    async fn purge(&mut self, last_purged: RaftLogId) -> io::Result<()> {
        let last_purged = EntryId::from(last_purged);
        let mut tail = lock(&self.tail);
        tail.evict(..=last_purged.index);
        tail.purged = tail.purged.max(Some(last_purged));
        if tail.last.is_none_or(|last| last.index <= last_purged.index) {
            tail.last = tail.purged;
        }
        self.disk.defer(Operation::Purge(last_purged));
        Ok(())
    }
}
