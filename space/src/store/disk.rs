//! Keeping enough room on the disk to remove tuples, which needs some for SQLite's journal.
//!
//! The journal file is allocated ahead of its contents, so no other program can take that room.
//! SQLite deletes the journal when it closes, and a reserve file holds the room until the next start.
//!
//! When disk space is low, the journal is checkpointed after every change, and the log is
//! truncated. A call that adds tuples is refused before it changes anything if it would leave less
//! than the reserve, so it neither uses that up nor makes its batch fail.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use super::{FILE, JOURNAL, Store, StoreResult, disk_full};

const RESERVE: &str = "spaces.db.reserve";
const MIN_RESERVE: u64 = 256 << 10;
const MAX_RESERVE: u64 = 48 << 20;
/// Below this much free space, disk space counts as low.
const LOW_SPACE: u64 = 32 << 20;
/// What a tuple takes beside its fields, in its table, its indexes and the log.
const ROW_BYTES: u64 = 256;
/// Extra room for B-tree page splits.
const SLACK: u64 = 16 << 10;
/// The end of the log is kept in any case, so that a watch which keeps up has no gap.
const KEPT_LOG: i64 = 32 << 10;

// From SQLite's file format.
const JOURNAL_HEADER: u64 = 32;
const FRAME_HEADER: u64 = 24;
/// The journal's index is a file of its own, which must grow once the journal is longer than this.
const INITIAL_INDEX_COVERAGE: u64 = 16 << 20;
const INDEX_ROOM: u64 = 128 << 10;

pub(super) struct DiskReserve {
    folder: PathBuf,
    free_space: fn(&Path) -> u64,
    /// How much to keep allocated beyond the journal's contents. It is zero until the store is open.
    reserve: u64,
    /// The bytes of the journal that cannot be written over yet.
    in_use: u64,
    batch: BatchUsage,
}

#[derive(Default)]
struct BatchUsage {
    /// The free space and the log's position at the start of the batch.
    free: u64,
    began_at: i64,
    has_changed: bool,
}

/// The database's size in bytes, once the journal is checkpointed.
#[derive(Clone, Copy)]
struct DatabaseSize {
    page: u64,
    all: u64,
    /// Without the free pages.
    used: u64,
}

/// The room that a take may need in a database of this size. At worst it writes every used page to
/// the journal, and its stored answer, a copy of the tuples, to both the journal and the database.
fn reserve_for(size: u64) -> u64 {
    (3 * size).clamp(MIN_RESERVE, MAX_RESERVE)
}

/// A file system that does not report its size counts as unlimited.
fn free_space(folder: &Path) -> u64 {
    let disk = fs4::statvfs(folder).ok().filter(|disk| disk.total_space() > 0);
    disk.map_or(u64::MAX, |disk| disk.available_space())
}

impl DiskReserve {
    /// Called before SQLite opens the database, and frees the little room that this needs.
    pub fn open(folder: PathBuf) -> Self {
        let disk = Self { folder, free_space, reserve: 0, in_use: 0, batch: BatchUsage::default() };
        disk.free_up(INDEX_ROOM, RESERVE, 0);
        disk
    }

    fn free(&self) -> u64 {
        (self.free_space)(&self.folder)
    }

    fn length_of(&self, file: &str) -> u64 {
        fs::metadata(self.folder.join(file)).map_or(0, |file| file.len())
    }

    /// Closing the file drops no POSIX lock of SQLite's, which has none on the journal or the
    /// reserve.
    fn writable(&self, file: &str) -> std::io::Result<File> {
        File::options()
            .write(true)
            .create(file == RESERVE)
            .truncate(false)
            .open(self.folder.join(file))
    }

    /// Shortens a file until `bytes` are free, but not below `kept`.
    fn free_up(&self, bytes: u64, file: &str, kept: u64) {
        let length = self.length_of(file);
        let shorter = length.saturating_sub(bytes.saturating_sub(self.free())).max(kept);
        if shorter < length {
            let _ = self.writable(file).and_then(|file| file.set_len(shorter));
        }
    }

    /// Extends a file as far as there is room. It goes in steps, as each is done whole or not at all,
    /// and another program may be filling the disk. Where a file system cannot allocate, nothing is held.
    fn allocate(&self, file: &str, target: u64) {
        let mut length = self.length_of(file);
        while length < target && self.free() >= SLACK {
            length += MIN_RESERVE.min(self.free() / SLACK * SLACK);
            if self.writable(file).and_then(|file| fs4::FileExt::allocate(&file, length)).is_err() {
                return;
            }
        }
    }

    /// The bytes that would be left for the journal if the database grew by `growth`.
    fn headroom(&self, size: DatabaseSize, growth: u64) -> u64 {
        let own = self.length_of(FILE) + self.length_of(JOURNAL).saturating_sub(self.in_use);
        self.free().saturating_add(own).saturating_sub(size.all.max(size.used + growth))
    }

    fn has_room(&self, size: DatabaseSize, growth: u64) -> bool {
        self.headroom(size, growth) >= reserve_for(size.used + growth).max(MIN_RESERVE + growth)
    }
}

impl Drop for DiskReserve {
    /// Runs after SQLite has closed the database.
    fn drop(&mut self) {
        if self.length_of(JOURNAL) == 0 {
            self.allocate(RESERVE, self.reserve);
        }
    }
}

impl Store {
    /// Fails, having changed no tuple, unless there is room for `count` more tuples of `bytes` in
    /// all.
    pub(crate) fn require_room(&mut self, count: usize, bytes: usize) -> StoreResult<()> {
        // The log has a copy of each.
        let growth = 2 * bytes as u64 + count as u64 * ROW_BYTES + SLACK;
        if self.make_room(growth)? { Ok(()) } else { Err(disk_full().into()) }
    }

    /// Whether the batch should end, so that the next can write over its part of the journal.
    pub(crate) fn needs_checkpoint(&self) -> bool {
        self.disk.batch.has_changed && self.disk.batch.free < LOW_SPACE
    }

    /// Once the database is open, its journal takes over from the reserve file.
    pub(super) fn take_over_reserve(&mut self) {
        let _ = fs::remove_file(self.folder.join(RESERVE));
        self.disk.batch.has_changed = true;
        self.before_batch();
    }

    pub(super) fn before_batch(&mut self) {
        let free = self.disk.free();
        let last = std::mem::replace(
            &mut self.disk.batch,
            BatchUsage { free, began_at: self.position, has_changed: false },
        );
        if last.has_changed || free < LOW_SPACE {
            // If this fails, reads still work, and the next batch tries again.
            let _ = self.restore_reserve(free < LOW_SPACE);
        }
    }

    /// A long batch may have used up the reserve, so that is restored before its calls are answered.
    /// Until the next batch, another program could fill the disk.
    pub(super) fn after_commit(&mut self) {
        if self.position.abs_diff(self.disk.batch.began_at) > MIN_RESERVE / 16 {
            self.before_batch();
        }
    }

    pub(super) fn before_change(&mut self) -> StoreResult<()> {
        if !self.disk.batch.has_changed && self.disk.batch.free < LOW_SPACE {
            // A removal is attempted even if this frees nothing.
            self.make_room(0)?;
        }
        self.disk.batch.has_changed = true;
        Ok(())
    }

    fn restore_reserve(&mut self, is_low: bool) -> StoreResult<()> {
        let size = self.size()?;
        let (length, mut is_checkpointed) = self.journal_length("NOOP", size.page)?;
        if is_low && !is_checkpointed {
            let growth = size.all.saturating_sub(self.disk.length_of(FILE));
            self.disk.free_up(growth, JOURNAL, length);
            is_checkpointed = self
                .journal_length("PASSIVE", size.page)
                .is_ok_and(|(_, is_checkpointed)| is_checkpointed);
        }
        // The reserve counts free pages too, so that they can be reused on a full disk.
        (self.disk.reserve, self.disk.in_use) =
            (reserve_for(size.all), if is_checkpointed { 0 } else { length });
        self.disk.allocate(JOURNAL, self.disk.in_use + self.disk.reserve);
        self.disk.free_up(INDEX_ROOM, JOURNAL, length.max(INITIAL_INDEX_COVERAGE));
        Ok(())
    }

    /// Truncates the log if necessary, and returns whether the database may grow by `growth`.
    fn make_room(&mut self, growth: u64) -> StoreResult<bool> {
        let BatchUsage { free, began_at, .. } = self.disk.batch;
        // Far more than the batch can need, which is the usual case.
        if free / 16 > MAX_RESERVE / 8 + growth + self.position.abs_diff(began_at) {
            return Ok(true);
        }
        let size = self.size()?;
        if self.disk.has_room(size, growth) {
            return Ok(true);
        }
        // Deleting log entries writes to the journal too, so only a third of the headroom is
        // dropped.
        if let Some(up_to) = self.log_to_drop(self.disk.headroom(size, 0) / 3)? {
            self.disk.batch.has_changed = true;
            self.trim_log(up_to)?;
        }
        Ok(self.disk.has_room(self.size()?, growth))
    }

    /// The position up to which about `bytes` of the log can be dropped, if any can.
    fn log_to_drop(&self, bytes: u64) -> StoreResult<Option<i64>> {
        let sql = "SELECT position FROM log ORDER BY position LIMIT 1";
        let (first, last) =
            (self.one(sql, [], |row| row.get::<_, i64>(0))?, self.position - KEPT_LOG);
        Ok(first
            .filter(|first| *first <= last)
            .map(|it| it.saturating_add_unsigned(bytes).min(last)))
    }

    /// The length of the journal's contents after a checkpoint of this mode, and whether they are all
    /// in the database.
    fn journal_length(&self, mode: &str, page: u64) -> StoreResult<(u64, bool)> {
        let mut checkpoint = self.db.prepare_cached(&format!("PRAGMA wal_checkpoint({mode})"))?;
        let (_, frames, checkpointed): (i64, i64, i64) =
            checkpoint.query_row([], |row| row.try_into())?;
        // SQLite returns -1 if it cannot tell.
        let count = u64::try_from(frames)
            .map_err(|_| rusqlite::Error::IntegralValueOutOfRange(1, frames))?;
        Ok((JOURNAL_HEADER + count * (FRAME_HEADER + page), frames == checkpointed))
    }

    fn size(&self) -> StoreResult<DatabaseSize> {
        let number = |sql| -> StoreResult<u64> {
            Ok(self.one(sql, [], |row| row.get::<_, i64>(0))?.unwrap_or(0).unsigned_abs())
        };
        let (page, all) = (number("PRAGMA page_size")?, number("PRAGMA page_count")?);
        let used = all.saturating_sub(number("PRAGMA freelist_count")?);
        Ok(DatabaseSize { page, all: all * page, used: used * page })
    }

    #[cfg(test)]
    pub(crate) fn measure_free_space_with(&mut self, free_space: fn(&Path) -> u64) {
        self.disk.free_space = free_space;
    }
}
